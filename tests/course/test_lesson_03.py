"""Lesson 03's functions, its invited edits, and the claims of its prose."""

import inspect
import itertools
import random

import oracles
import pytest
import torch
from looking import get_frame_texts
from PIL import Image
from student import Student

import anchorviz as av
from anchorviz.course.editions import SHORT_CLASS, build_edition
from anchorviz.course.resources import get_resource_directory

ASTRONAUT_GT = [-1, 2, 0, -1, 3, -1, 0, -1, 1]


pytestmark = pytest.mark.usefixtures("reset_kernel_state")


def run_cells(*texts):
    """Return a student who has run the setup cells, and the cells that contain `texts`."""
    student = Student("03")
    for text in ("import anchorviz", "# (9, 4): x1", "X = av.iou(anchors, scene.boxes)", *texts):
        student.run(text)
    return student


def run_assigner_cells(*texts):
    steps = "def run_greedy_step", "def run_threshold_step"
    batch = "pad_sequence", "def compute_masked_iou", "def assign_gtbox_to_anchor"
    return run_cells(*steps, *batch, *texts)


def test_batched_function_has_the_package_signature():
    functions = run_assigner_cells().names["assign_gtbox_to_anchor"], av.assign_gtbox_to_anchor
    actual, expected = (inspect.signature(function).parameters.values() for function in functions)
    assert [(p.name, p.default) for p in actual] == [(p.name, p.default) for p in expected]


@pytest.mark.parametrize("threshold", [0, 0.25, 0.5, 1])
def test_batched_function_equals_the_package_with_ties_and_padding(threshold):
    assign, rng = run_assigner_cells().names["assign_gtbox_to_anchor"], random.Random(0)
    for A, G, device in itertools.product((1, 3, 12), (0, 1, 6), (None, "cpu")):
        anchors = oracles.generate_tied_boxes(rng, 3 * A).view(3, A, 4)
        classes = torch.tensor([rng.randint(-1, 2) for _ in range(3 * G)]).view(3, G, 1)
        gtboxs = torch.cat([classes, oracles.generate_tied_boxes(rng, 3 * G).view(3, G, 4)], dim=2)
        actual = torch.stack(assign(anchors, gtboxs, device, threshold))
        expected = torch.stack(av.assign_gtbox_to_anchor(anchors, gtboxs, device, threshold))
        assert actual.dtype == expected.dtype and actual.equal(expected)


def test_matches_are_those_of_the_d2l_illustration():
    names = run_cells().names
    gt, matches = oracles.assign_greedy(names["anchors"], names["scene"].boxes, 0.5)
    assert gt == ASTRONAUT_GT
    assert [f"x{a + 1}{g + 1}" for a, g in matches] == ["x23", "x71", "x54", "x92"]


def test_d2l_worked_example():
    assert run_assigner_cells().run("d2l_gtboxs = ") == [[-1, 0, 1, -1, 1]]


def test_threshold_cell_does_not_depend_on_its_previous_run():
    student, text = run_cells("def run_greedy_step", "def run_threshold_step"), "threshold = 0.5\n"
    assert min(student.execute(student.cell(text).replace("0.5", "0.05"))) == 0
    assert student.run(text) == ASTRONAUT_GT


@pytest.mark.parametrize("solved", [False, True])
def test_lesson_runs_with_three_gt_boxes_and_another_threshold(solved):
    student, call_counter = Student("03", solved), itertools.count()

    def divmod_with_call_limit(*numbers):
        assert next(call_counter) < 2000, "The greedy step does not terminate."
        return divmod(*numbers)

    student.names["divmod"] = divmod_with_call_limit
    student.edit("av.show(scene)", "scene = scene.subset([0, 1, 2])")
    student.edit("threshold = 0.5\n", "threshold = 0.05\n")
    student.run_all()
    assert student.names["gt"].tolist() == [0, 2, 0, 2, -1, -1, 0, 0, 1]


def test_flag_overwrites_person_if_rows_are_not_discarded():
    student = run_cells()
    student.edit("column\n        remaining[anchor_index, :] = -1\n", "column\n")
    student.run("def run_greedy_step")
    assert student.execute("run_greedy_step(X).tolist()") == [-1, 2, -1, -1, 3, -1, 1, -1, -1]


def test_listing_has_the_published_bugs_on_every_device():
    student = run_cells("pad_sequence", "cases = {", "def run_case")
    assert student.run("def run_listing") == ASTRONAUT_GT
    results = [student.names["run_case"](*case) for case in student.names["cases"].values()]
    actual, expected = ([match.gt.tolist() for match in matches] for matches in zip(*results))
    assert actual == [[0, 1, 1], [1, 0, -1], [1, 0, -1], [0, 0]]
    assert expected == [[0, 1, 0], [0, 0, -1], [0, 0, -1], [1, 0]]


def test_no_label_covers_the_boxes_of_the_fourth_case():
    student = run_cells("pad_sequence", "def run_listing", "cases = {", "def run_case")
    live = student.run("def draw_case")
    live.controls["case"].value = "case 4"
    assert "GT 2" in get_frame_texts(live) and "unmatched" not in get_frame_texts(live)


def test_no_gt_box_is_unmatched_on_the_grid_at_threshold_1():
    student = run_cells("rocket = ")
    assert student.execute("av.greedy(grid, rocket, 1.0).lost") == []


def test_short_class_cells_run_without_the_rest_of_the_lesson():
    edition = build_edition(get_resource_directory("notebooks"), solved=True)
    class_sources = {cell.source for cell in edition[SHORT_CLASS].cells}
    student = Student("03", solved=True)
    student.cells = [source for source in student.cells if source in class_sources]
    student.run_all()
    assert student.names["gt"].tolist() == ASTRONAUT_GT


@pytest.mark.parametrize("size, count", [((40, 900), 0), ((3000, 2000), 1), ((640, 480), 45)])
def test_own_photo_of_any_size(size, count):
    student = run_cells()
    boxes = [[7 * n, 5 * n, 7 * n + 60, 5 * n + 90] for n in range(count)]
    student.names["mine"] = av.label(av.Scene(boxes, image=Image.new("RGB", size, "teal")))
    live = student.run("mine.scene")
    assert len(student.names["photo"].boxes) == count
    first_texts = get_frame_texts(live)
    live.controls["threshold"].value = 0.1
    assert not live.error and (get_frame_texts(live) != first_texts or count == 0)
