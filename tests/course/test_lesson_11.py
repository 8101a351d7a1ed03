"""Lesson 11's assigners, compared with the originals' outputs; and the claims in its prose."""

import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from student import Student
from torchvision.ops import complete_box_iou, generalized_box_iou

import anchorviz as av
from anchorviz.course.samples import load_detr_outputs

ROOT = Path(__file__).parents[2]
CASES = json.loads((ROOT / "tests/matching/cases/assigners.json").read_text())


@pytest.fixture(scope="module")
def student():
    student = Student("11", solved=True)
    student.shorten_training()
    student.run_all()
    yield student  # the lesson's functions need its default device
    torch.set_default_device(None)


@pytest.fixture(scope="module")
def lesson(student):
    return SimpleNamespace(**student.names)


def list_positives(match, gt_index):
    return (match.gt == gt_index).nonzero()[:, 0].tolist()


@pytest.mark.parametrize("case", CASES, ids=lambda case: str(len(case["classes"])))
@pytest.mark.parametrize("name", ["task_aligned", "simota", "detr"])
def test_assigner_equals_stored_outputs_of_the_original(lesson, name, case):
    scene = av.Scene(case["gt_boxes"], case["size"], classes=case["classes"])
    inputs, expected = (
        (scene, *map(torch.tensor, (case["boxes"], case["scores"]))),
        case["expected"],
    )
    if name == "detr":
        gt = lesson.assign_detr(*inputs)
    else:
        gt, weights = getattr(lesson, f"assign_{name}")(av.points(scene, case["strides"]), *inputs)
        assert weights[gt >= 0].tolist() == pytest.approx(expected[name]["weights"], abs=1e-4)
    assert (gt >= 0).nonzero()[:, 0].tolist() == expected[name]["foreground"]
    assert gt[gt >= 0].tolist() == expected[name]["gt"]


def test_overlaps_equal_torchvision(lesson):
    a, b = lesson.street_boxes[::20], lesson.street.boxes
    assert torch.allclose(lesson.compute_ciou(a, b), complete_box_iou(a, b), atol=1e-5)
    assert torch.allclose(lesson.my_giou(a, b), generalized_box_iou(a, b), atol=1e-5)


def test_one_to_one_exercise_equals_k2(lesson):
    inputs = lesson.examples[1]
    match = av.task_aligned(*inputs, k=7)
    metric = (match.values() * lesson.to_mask(match.gt, match.scene)).sum(1)
    assert torch.equal(lesson.keep_best(match.gt, metric), av.task_aligned(*inputs, k=7, k2=1).gt)


def test_small_example_claims_hold(lesson):
    inputs = _, scene, boxes, scores = lesson.examples[0]
    iou = av.iou(boxes, scene.boxes)
    assert (iou[:, 0].argmax(), scores[:, 0].argmax()) == (1, 5)
    for cost in (1 - iou, -lesson.metric):
        assert lesson.select_lowest(cost, 3).all(1).nonzero().tolist() == [[6]]
    assert list_positives(av.task_aligned(*inputs, k=3), 0) == [1, 5, 6]
    assert list_positives(av.task_aligned(*inputs, k=1), 0) == [1]
    assert list_positives(av.task_aligned(*inputs, k=1, alpha=2), 0) == [5]
    assert list_positives(av.simota(*inputs), 0) == [1, 4, 5]
    assert list_positives(av.simota(*inputs, iou_weight=6), 0) == [1, 5, 6]
    assert list_positives(av.detr(boxes, scene, scores), 0) == [5]
    assert list_positives(av.detr(boxes, scene, scores, class_weight=0), 0) == [1]


def test_only_simota_and_detr_match_at_zero_overlap(lesson):
    boxes, scene = lesson.distant_boxes, lesson.distant_scene
    assert not av.iou(boxes, scene.boxes).any()
    assert [match.positives.item() for match in lesson.distant_matches] == [0, 1, 1]
    assert all(assign(boxes, scene).lost for assign in (av.greedy, av.hungarian, av.jde))


def test_class_cost_decides_for_the_cup(lesson):
    class_cost, l1_cost, giou_cost = lesson.compute_detr_costs(*lesson.photos["coffee"])
    assigned, *others = (class_cost + l1_cost + giou_cost)[:, 0].argsort()[:5].tolist()
    assert assigned == 71 and l1_cost[others, 0].max() < l1_cost[assigned, 0]
    photo, _, scores = lesson.photos["coffee"]
    assert photo.label(0) == "cup"
    assert scores[others].argmax(1).tolist() == [scores.shape[1] - 1] * 4  # "no object"


def test_ap50_equals_the_shared_evaluation(lesson):
    net = lesson.networks["static"]
    with torch.no_grad():
        net.head.bias[:4] += 1.2  # after 4 steps, no score reaches the threshold of 0.05
    lesson.outputs["static"] = lesson.toy_detector.predict(net, lesson.test_set.images)
    expected = lesson.toy_detector.evaluate_detector(net).ap50
    assert expected > 0
    assert lesson.measure_ap50("static", nms=True) == pytest.approx(expected, rel=0.01)


def test_training_runs_with_the_detr_assigner(student):
    student.edit(
        "partial(av.task_aligned, grid, k=7, k2=1),",
        "lambda scene, boxes, scores: av.detr(boxes, scene, scores),",
    )
    for source in student.cells[student.cells.index(student.cell("assigners = {")) :]:
        student.execute(source)
    assert student.names["assign_snapshot"]("one-to-one", 4).rule == "DETR"


def test_stored_detr_outputs_equal_the_pretrained_model():
    pytest.importorskip("transformers")
    with torch.device("cpu"):
        script = runpy.run_path(ROOT / "data/make_detr_outputs.py")
        expected = script["compute_outputs"](("coffee",))
    boxes, scores, class_names = load_detr_outputs("coffee")
    expected_scores = torch.from_numpy(expected["coffee_logits"]).float().softmax(dim=1)
    np.testing.assert_allclose(boxes.cpu(), expected["coffee_boxes"], atol=0.5)
    np.testing.assert_allclose(scores.cpu(), expected_scores, atol=0.01)
    assert class_names == expected["class_names"].tolist()
