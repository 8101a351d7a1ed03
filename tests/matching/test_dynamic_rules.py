"""Task-aligned, SimOTA and DETR give their originals' results, and explain them truly."""

import json
import math
import pickle
import re
from pathlib import Path

import pytest
import torch
from every_rule import create_dynamic_rules, generate_predictions
from torchvision.ops import box_iou, complete_box_iou, generalized_box_iou

import anchorviz as av

CASES = json.loads((Path(__file__).parent / "cases/assigners.json").read_text())
ASSIGNERS = {
    "task_aligned": av.task_aligned,
    "task_aligned_one_to_one": lambda *inputs: av.task_aligned(*inputs, k=7, k2=1),
    "simota": av.simota,
    "detr": lambda _, scene, boxes, scores: av.detr(boxes, scene, scores),
}


def load_inputs(case, device="cpu"):
    scene = av.Scene(case["gt_boxes"], case["size"], classes=case["classes"]).to(device)
    boxes, scores = (torch.tensor(case[name], device=device) for name in ("boxes", "scores"))
    return av.points(scene, case["strides"]), scene, boxes, scores


def generate_scene(seed, gt_count, side=256):
    """GT boxes from 3 to 150 pixels, which overlap each other."""
    generator = torch.Generator().manual_seed(seed)
    sizes = 3 * 50 ** torch.rand(gt_count, 1, generator=generator)
    sizes = sizes * (0.6 + torch.rand(gt_count, 2, generator=generator))
    centers = side * torch.rand(gt_count, 2, generator=generator)
    boxes = av.convert(torch.cat([centers, sizes], 1), "cxcywh", "xyxy")
    return av.Scene(boxes, (side, side), classes=torch.randint(3, (gt_count,), generator=generator))


@pytest.mark.parametrize("case", CASES, ids=lambda case: str(len(case["classes"])))
@pytest.mark.parametrize("name", ASSIGNERS)
def test_stored_outputs_of_the_originals(name, case, device):
    match, expected = ASSIGNERS[name](*load_inputs(case, device)), case["expected"][name]
    assert match.foreground.nonzero()[:, 0].tolist() == expected["foreground"]
    assert match.gt[match.foreground].tolist() == expected["gt"]
    weights = expected.get("weights", [1] * len(expected["gt"]))
    assert match.weights[match.foreground].tolist() == pytest.approx(weights, abs=2e-5)
    assert not match.weights[~match.foreground].any()


@pytest.mark.parametrize("k, k2", [(10, None), (7, 1), (7, 3), (1, None)])
def test_task_aligned_equals_ultralytics(k, k2, device, ultralytics):
    tal = pytest.importorskip("ultralytics.utils.tal")
    assigner = tal.TaskAlignedAssigner(k, 3, 0.5, 6.0, stride=[8, 16, 32], topk2=k2)
    for seed in range(25):
        scene = generate_scene(seed, 1 + 2 * seed)
        grid = av.points(scene, [8, 16, 32])
        boxes, scores = generate_predictions(grid, scene, seed)
        labels = scene.classes[None, :, None].float()
        inputs = scores[None], boxes[None], grid.centres, labels, scene.boxes[None]
        _, _, targets, _, gt_index = assigner(*inputs, torch.ones_like(labels))
        weights = targets[0].sum(1)
        match = av.task_aligned(grid, scene.to(device), boxes, scores, k=k, k2=k2)
        # Where a GT box has under k positive metrics, the original adds anchors of weight 0.
        assert match.gt.tolist() == gt_index[0].where(weights > 0, -1).tolist(), seed
        torch.testing.assert_close(match.weights.cpu(), weights, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("query_count", [5, 100])
def test_detr_equals_transformers(query_count):
    losses = pytest.importorskip("transformers.loss.loss_for_object_detection")
    matcher = losses.HungarianMatcher(class_cost=1, bbox_cost=5, giou_cost=2)
    for seed in range(20):
        scene, generator = generate_scene(seed, 1 + seed), torch.Generator().manual_seed(seed)
        fractions = torch.rand(query_count, 4, generator=generator)
        logits = 3 * torch.randn(query_count, 4, generator=generator)
        target = {"class_labels": scene.classes, "boxes": av.convert(scene, "xyxy", "cxcywh") / 256}
        outputs = {"logits": logits[None], "pred_boxes": fractions[None]}
        ((queries, gt_index),) = matcher(outputs, [target])
        match = av.detr(av.convert(fractions * 256, "cxcywh", "xyxy"), scene, logits.softmax(1))
        assert match.foreground.nonzero()[:, 0].equal(queries) and match.gt[queries].equal(gt_index)


def test_a_tiny_box_has_candidates_only_by_widening():
    scene = av.Scene([[5, 13, 11, 19]], (64, 64))
    grid = av.points(scene, [8, 16, 32])
    boxes = scene.boxes.expand(len(grid), 4)
    assert av.task_aligned(grid, scene, boxes).positives.tolist() == [4]
    assert av.task_aligned(grid.centres, scene, boxes).lost == [0]


def test_simota_and_detr_match_at_zero_overlap():
    scene = av.Scene([[40, 40, 60, 60]], (64, 64))
    grid = av.points(scene, [8, 16])
    boxes, scores = [[0, 0, 5, 5]] * len(grid), [0.5] * len(grid)
    assert av.simota(grid, scene, boxes, scores).positives.tolist() == [1]
    assert av.detr(boxes, scene, scores).positives.tolist() == [1]
    assert "predictions of its candidates" in av.task_aligned(grid, scene, boxes).why(object=0)


def test_detr_uses_a_diverged_query_last():
    boxes, scores = [[math.nan] * 4, [0, 0, 9, 9], [50, 50, 60, 60]], [0.9, math.nan, 0.1]
    gt_boxes = [[0, 0, 9, 9], [1, 1, 9, 9], [2, 2, 9, 9]]
    assert av.detr(boxes, av.Scene(gt_boxes[:1], (64, 64)), scores).gt.tolist() == [-1, -1, 0]
    assert av.detr(boxes, av.Scene(gt_boxes, (64, 64)), scores).lost == []


def test_padding_empty_images_and_pickling():
    scene = generate_scene(0, 6)
    grid = av.points(scene, [8, 16, 32])
    padded = av.Scene(
        scene.boxes[[0, *range(6)]], scene.size, classes=[-1, *scene.classes.tolist()]
    )
    for rule in create_dynamic_rules(grid, scene):
        match = rule(grid, scene)
        assert rule(grid, padded).gt.equal(match.gt + match.foreground)
        empty = rule(grid, scene.subset([]))
        assert empty.background.all() and empty.predictions.boxes.equal(match.predictions.boxes)
        assert pickle.loads(pickle.dumps(match)).why(object=0) == match.why(object=0)
        assert match.at(0).weights.sum() == 0 < match.at(len(match.steps)).weights.sum()


def test_an_inverted_prediction_has_overlap_zero():
    grid, scene, boxes, scores = load_inputs(CASES[0])
    for rule in (av.task_aligned, av.simota):
        best = int(rule(grid, scene, boxes, scores).weights.argmax())
        inverted = boxes.clone()
        inverted[best] = boxes[best, [2, 3, 0, 1]]
        match = rule(grid, scene, inverted, scores)
        assert match.gt[best] == -1 and not match.values([best]).any() and match.foreground.any()


@pytest.mark.parametrize("rule", [av.task_aligned, av.simota])
@pytest.mark.parametrize(
    "name, value, message",
    [
        ("scores", math.nan, "scores row 5 is NaN"),
        ("scores", 3.0, "sigmoid"),
        ("boxes", math.inf, "boxes row 5.*not finite"),
    ],
)
def test_invalid_predictions(rule, name, value, message):
    grid, scene, boxes, scores = load_inputs(CASES[0])
    {"boxes": boxes, "scores": scores}[name][5, 1] = value
    with pytest.raises(ValueError, match=message):
        rule(grid, scene, boxes, scores)


def find_numbers(pattern, sentence):
    found = re.search(pattern.replace("#", r"(-?[\d.]*\d(?:e-\d+)?)"), sentence)
    return [float(number) for number in found.groups()]


def test_why_gives_each_term():
    grid, scene, boxes, scores = load_inputs(CASES[2])
    matches = [ASSIGNERS[name](grid, scene, boxes, scores) for name in ASSIGNERS]
    for match in matches:
        for anchor in match.foreground.nonzero()[:, 0].tolist():
            gt_index, sentence = int(match.gt[anchor]), match.why(anchor=anchor)
            pair = boxes[[anchor]], scene.boxes[[gt_index]]
            score = float(scores[anchor, scene.classes[gt_index]])
            if match.rule == "task-aligned":
                ciou = float(complete_box_iou(*pair))
                actual = find_numbers(r"metric is #\^0.5 x #\^6 = #", sentence)
                expected = [score, ciou, score**0.5 * ciou**6]
            elif match.rule == "SimOTA":
                one_hot = torch.eye(3)[scene.classes[gt_index]]
                bce = torch.nn.BCELoss(reduction="sum")(scores[anchor].sqrt(), one_hot)
                actual = find_numbers(r"cost is # \(class\) \+ # \(IoU\)", sentence)
                expected = [float(bce), -3 * math.log(box_iou(*pair))]
            else:
                first, second = (av.convert(box, "xyxy", "cxcywh") for box in pair)
                l1 = float(((first - second) / torch.tensor(scene.size * 2)).abs().sum())
                actual = find_numbers(r"cost is # \(class\) \+ # \(L1\) \+ # \(GIoU\)", sentence)
                expected = [-score, 5 * l1, -2 * float(generalized_box_iou(*pair))]
            assert actual == pytest.approx(expected, abs=6e-3)


def test_simota_steps_give_the_dynamic_k():
    grid, scene, boxes, scores = load_inputs(CASES[3])
    match = av.simota(grid, scene, boxes, scores)
    offsets = grid.centres - av.convert(scene, "xyxy", "cxcywh")[:, None, :2]
    takes_part = (offsets.abs().amax(2) < 1.5 * grid.strides).any(0)
    sums = box_iou(scene.boxes, boxes[takes_part]).topk(10).values.sum(1).tolist()
    for gt_index, total in enumerate(sums):
        actual = find_numbers(r"sum to #\..* is #\. Assigned to it: #", match.steps[gt_index])
        expected = [total, max(1, int(total)), int(match.positives[gt_index])]
        assert actual == pytest.approx(expected, abs=6e-3)


@pytest.mark.parametrize("rule", [av.task_aligned, av.simota])
def test_explanations_survive_changes_to_the_callers_tensors(rule):
    scene = av.Scene([[8, 8, 40, 40]] * 2, (64, 64), classes=[3, 3])
    grid = av.points(scene, [32])
    boxes = scene.boxes[:1].repeat(len(grid), 1)
    scores = torch.full_like(boxes[:, 0], 0.5)
    match = rule(grid, scene, boxes, scores)
    expected = match.why(object=1), match.why(anchor=0)
    assert match.lost == [1] and "Alone" in expected[0]
    boxes.fill_(torch.nan)
    scores.fill_(7)
    assert (match.why(object=1), match.why(anchor=0)) == expected


def test_inputs_may_be_given_by_their_own_names():
    scene = av.Scene([[0, 0, 9, 9]], (64, 64))
    boxes = [[30, 30, 40, 40], [0, 0, 9, 8]]
    assert av.detr(boxes=boxes, scene=scene, scores=[0.5, 0.5]).gt.tolist() == [-1, 0]
    assert av.greedy(scene=scene, anchors=boxes).gt.tolist() == [-1, 0]
    with pytest.raises(TypeError, match="two inputs: boxes and scene"):
        av.detr(scene=scene, scores=[0.5, 0.5])


def test_negative_zero_is_a_valid_score():
    scene = av.Scene([[0, 0, 9, 9]], (64, 64))
    assert av.detr(scene.boxes, scene, [-0.0]).gt.tolist() == [0]
