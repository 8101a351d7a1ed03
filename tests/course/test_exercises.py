"""The course's exercises: solutions pass, and plausible edits to them fail with the right hint."""

import copy
import re
import subprocess
import sys

import fake_gpu
import oracles
import pytest
import torch
from exercise_cells import get_cell_sources, get_edits, run_exercise_cell
from torchvision.ops import (
    batched_nms,
    box_convert,
    box_iou,
    generalized_box_iou,
    generalized_box_iou_loss,
    nms,
    sigmoid_focal_loss,
)
from wrong_answers.greedy_attempts import ATTEMPTS
from wrong_answers.lesson04 import CLAMPED_CENTERS

import anchorviz as av
from anchorviz.course.exercises import EXERCISES, LESSONS
from anchorviz.course.grading import check as check_module
from anchorviz.course.grading.case_result import CaseResult
from anchorviz.course.grading.figures import draw_pictures, list_drawn_values
from anchorviz.course.grading.mistakes import list_mutants
from anchorviz.course.grading.values import are_equal
from anchorviz.geometry.device import get_default_device

RELEASED = """
    convert predict_iou iou iou_bug predict_count grid index_bug predict_greedy greedy greedy_bug
    cells_bug masks predict_gap build_targets_thres predict_offsets encode decode loss_bug diagnose
    mend_A mend_B mend_C mend_D mend_E predict_rescue separate mystery nms predict_thresholds
"""
FUNCTION_EXERCISES = [
    name for name, item in EXERCISES.items() if callable(getattr(item, "solution", None))
]
# The mistakes of these two are among those of "greedy" and "where_targets".
WITH_MISTAKES = [
    name
    for name in FUNCTION_EXERCISES
    if EXERCISES[name].mistakes and name not in ("greedy_bug", "padded_targets")
]


def test_released_names_exist_and_are_unique():
    assert set(RELEASED.split()) <= set(EXERCISES)
    assert sum(len(names) for names in LESSONS.values()) == len(EXERCISES)


def test_every_exercise_has_a_cell_and_wrong_answers():
    assert set(get_cell_sources()) == set(EXERCISES)
    names = [row[0] for row in get_edits("WRONG")]
    assert [name for name in EXERCISES if names.count(name) < 2] == []


@pytest.mark.parametrize("name", EXERCISES)
def test_solution_passes_and_starter_code_fails(name):
    assert run_exercise_cell(name, get_cell_sources()[name]).passed
    starter = run_exercise_cell(name, get_cell_sources(solved=False)[name])
    assert not starter.passed
    assert ("Likely cause" if name.endswith("_bug") else "Not attempted") in starter.message


@pytest.mark.parametrize("name, old, new, expected_text", get_edits("WRONG"))
def test_wrong_answer_gets_expected_feedback(name, old, new, expected_text):
    assert old in get_cell_sources()[name]
    result = run_exercise_cell(name, get_cell_sources()[name].replace(old, new))
    assert not result.passed
    assert expected_text in result.message.split("Likely cause:")[-1]
    if "Incorrect output" in result.message:
        assert result.panels


def test_missing_clamp_is_reported_as_one_bug():
    name = "build_targets_thres"
    source = get_cell_sources()[name].replace(CLAMPED_CENTERS, "t[:, 2:4] * grid_size")
    assert run_exercise_cell(name, source).cause.endswith("0 to nGh - 1.")


@pytest.mark.parametrize("name, old, new", get_edits("RIGHT"))
def test_alternative_correct_answer_passes(name, old, new):
    assert old in get_cell_sources()[name]
    assert run_exercise_cell(name, get_cell_sources()[name].replace(old, new)).message == "Correct."


TORCHVISION_WRAPPERS = [
    ("convert", lambda boxes: box_convert(boxes, "cxcywh", "xyxy")),
    ("iou", box_iou),
    ("iou", lambda a, b: [[box_iou(x[None], y[None]).item() for y in b] for x in a]),
    ("iou", lambda a, b: box_iou(a.double(), b.double()).cpu().numpy()),
    ("iou_bug", lambda a, b: box_iou(a, b).nan_to_num(0)),
    ("nms", nms),
    ("nms", lambda boxes, scores, t: batched_nms(boxes, scores, (scores * 0).long(), t)),
    ("focal_loss", sigmoid_focal_loss),
    ("giou", generalized_box_iou),
    ("giou", lambda a, b: 1 - generalized_box_iou_loss(*torch.broadcast_tensors(a[:, None], b))),
]


@pytest.mark.parametrize("name, answer", TORCHVISION_WRAPPERS)
def test_torchvision_function_is_correct_but_rejected(name, answer, monkeypatch):
    result = av.check(name, answer)
    assert not result.passed and "write that computation yourself" in result.message
    monkeypatch.setattr(EXERCISES[name], "forbidden_code", set())
    assert av.check(name, answer).passed


def test_student_function_may_have_a_torchvision_name():
    source = get_cell_sources()["convert"]
    function_name = re.search(r"def (\w+)", source)[1]
    source = re.sub(rf'(?<!")\b{function_name}\b', "box_convert", source)
    assert run_exercise_cell("convert", source).passed


@pytest.mark.parametrize("name", WITH_MISTAKES)
def test_cases_identify_each_known_mistake(name):
    unshrunk = copy.copy(EXERCISES[name])
    unshrunk.rows = unshrunk.picture = ()
    first_variants = {hints: wrong for hints, wrong in list_mutants(EXERCISES[name].mistakes)[::-1]}
    for hints, wrong in first_variants.items():
        if len(hints) == 1:
            assert av.check(unshrunk, wrong).message.endswith(f"Likely cause: {hints[0]}")


@pytest.mark.parametrize("name", WITH_MISTAKES)
def test_unrelated_result_gets_no_cause(name):
    for result in (lambda: 1 / 0, lambda: torch.zeros(2), lambda: "text"):
        message = av.check(name, lambda *args, result=result: result()).message
        assert message.startswith("Failed test case") and "Likely cause" not in message


@pytest.mark.parametrize("name", FUNCTION_EXERCISES)
def test_every_case_can_be_drawn(name):
    exercise = EXERCISES[name]
    for args in exercise.cases.values():
        case = CaseResult(exercise.solution, lambda *args: 0, args, None)
        assert not exercise.picture or draw_pictures(case, exercise.picture)[-1].title


@pytest.mark.parametrize("name", WITH_MISTAKES)
def test_compared_panels_differ(name):
    mutants = {mutant.hints: mutant for mutant in list_mutants(EXERCISES[name].mistakes)}
    figures = [av.check(name, m.function).panels for m in mutants.values() if len(m.hints) == 1]
    pairs = [row for rows in figures for row in rows if len(row) == 2]
    assert pairs
    for actual, expected in pairs:
        assert actual.title.startswith("yours") and expected.title.startswith("expected")
        assert not are_equal(list_drawn_values(actual), list_drawn_values(expected))
    assert av.show(*figures[0]).axes


@pytest.mark.parametrize("default", ["cpu", fake_gpu.DEVICE])
@pytest.mark.parametrize("name", FUNCTION_EXERCISES)
def test_feedback_is_independent_of_device(name, default, monkeypatch, request):
    """Lessons make the GPU torch's default device. Older copies of them do not."""
    exercise = EXERCISES[name]
    monkeypatch.setattr(exercise, "cases", dict(list(exercise.cases.items())[:2]))
    sources = [get_cell_sources()[name]]
    sources += [
        get_cell_sources()[name].replace(*row[1:3]) for row in get_edits("WRONG") if row[0] == name
    ][:1]
    expected = [run_exercise_cell(name, source).message for source in sources]
    monkeypatch.setenv("ANCHORVIZ_DEVICE", str(fake_gpu.DEVICE))
    get_default_device.cache_clear()
    request.addfinalizer(get_default_device.cache_clear)
    with fake_gpu.activate(), torch.device(default):
        assert [run_exercise_cell(name, source).message for source in sources] == expected


def test_check_imports_no_widget_library_or_torchvision():
    code = """if True:
        import sys, anchorviz as av
        assert not av.check("iou", lambda a, b: av.iou(a, b) / 2)
        assert not av.check("mend_C", av.grid((576, 320), 32, [(9, 9)]))
        av.progress()
        assert not {"ipywidgets", "anywidget", "torchvision"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_nms_solution_equals_torchvision(device):
    for boxes, _ in oracles.generate_scenes(30):
        boxes = boxes + torch.tensor([0, 0, 1, 1])
        scores = torch.randperm(len(boxes), generator=torch.Generator().manual_seed(0)).float()
        assert av.nms(boxes.to(device), scores, 0.5).tolist() == nms(boxes, scores, 0.5).tolist()


@pytest.mark.parametrize("answer, cause", ATTEMPTS)
def test_student_style_greedy_attempt_gets_its_cause(answer, cause):
    assert f"Likely cause: {cause}" in av.check("greedy", answer).message


PACKAGE_WRAPPERS = [
    ("convert", lambda boxes: av.convert(boxes, "cxcywh", "xyxy")),
    ("iou", av.iou),
    ("iou", lambda a, b: av.iou(b, a).T),
    ("iou", lambda a, b: av.Match(a, b).values()),
    ("iou_bug", av.iou),
    ("grid", lambda r, c, stride, shapes: av.grid((c * stride, r * stride), stride, shapes).boxes),
    ("index_bug", lambda i, r, c: av.grid((c, r), 1, [(2, 2)] * 9).locate(i)[:3]),
    ("greedy", lambda a, g, t: av.assign_gtbox_to_anchor(a, g[None], threshold=t)[0][0]),
    ("greedy_bug", lambda a, g, t: av.greedy(a, g[:, 1:], t).gt),
    ("build_targets_thres", av.build_targets_thres),
    ("encode", av.encode),
    ("decode", lambda anchors, offsets: av.decode(anchors, offsets)),
    ("nms", av.nms),
]


@pytest.mark.parametrize("name, answer", PACKAGE_WRAPPERS)
def test_package_function_is_rejected_as_an_answer(name, answer):
    profiler = sys.getprofile()
    result = av.check(name, answer)
    assert not result.passed and "write that computation yourself" in result.message
    assert sys.getprofile() is profiler


@pytest.mark.parametrize("name", [n for n in EXERCISES if n not in FUNCTION_EXERCISES])
def test_answer_of_wrong_type_fails_without_raising(name):
    points, scene = av.points((576, 320), 8), av.Scene([[0, 0, 9, 9]], (9, 9))
    answers = [
        points,
        scene,
        [scene] * 8,
        (points, scene),
        torch.tensor(7),
        torch.eye(2).to_sparse(),
    ]
    for answer in [*answers, "text", {"a": 1}, [[1], [2, 3]], abs, 1j]:
        assert not av.check(name, answer).passed


def test_points_are_rejected_as_anchor_boxes():
    assert "Points have no area" in av.check("mend_C", av.points((576, 320), 8)).message


def test_a_find_the_bug_exercise_folds_its_cause(monkeypatch):
    outputs = []
    monkeypatch.setattr(check_module, "publish_record", lambda _, data: outputs.append(data))
    monkeypatch.setattr(check_module, "display", lambda _: None)
    for name in ("sign_bug", "sign"):
        mistakes = {"It keeps the sign.": lambda x: x}
        av.check(
            av.Exercise(name, abs, [(-1,), (2,)], mistakes=mistakes), lambda x: x
        )._ipython_display_()
    visible_texts = [data["text/html"].partition("<details>")[0] for data in outputs]
    assert ["keeps the sign" in text for text in visible_texts] == [False, True]
    assert "keeps the sign" in outputs[0]["text/html"]
