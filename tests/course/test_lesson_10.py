"""Lesson 10's losses, compared with torchvision, and the claims of its figures."""

import re
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from student import Student, editions
from torchvision.models.detection.ssd import SSD
from torchvision.ops import sigmoid_focal_loss

import anchorviz as av
from anchorviz.course import toy_detector


@pytest.fixture(scope="module")
def student():
    student = Student("10", solved=True)
    student.shorten_training()
    student.run_all()
    yield student
    torch.set_default_device(None)


@pytest.fixture
def lesson(student):
    return SimpleNamespace(**student.names)


@pytest.fixture
def logits(lesson):
    """Random logits for the anchors of the first 12 training images."""
    generator = torch.Generator().manual_seed(0)
    return 3 * torch.randn(12, len(lesson.grid), generator=generator, device="cpu").to(av.device)


@pytest.mark.parametrize("alpha, gamma", [(0.25, 2), (0.5, 0), (0.9, 0.5), (0.25, 5)])
def test_focal_losses_equal_torchvision(lesson, logits, alpha, gamma):
    labels = lesson.labels[:12]
    targets = (labels == 1).float()
    expected = sigmoid_focal_loss(logits, targets, alpha, gamma)
    torch.testing.assert_close(lesson.my_focal_loss(logits, targets, alpha, gamma), expected)
    torch.testing.assert_close(
        lesson.compute_focal_loss(logits, labels, alpha, gamma),
        expected[labels >= 0].sum() / targets.sum(),
    )


def test_mined_loss_equals_torchvision_ssd(lesson, logits):
    labels = lesson.labels[:12].clamp(min=0)  # SSD has no ignored anchors
    anchors = lesson.grid.boxes
    box_coder = SimpleNamespace(encode_single=lambda gt_boxes, _: torch.zeros_like(gt_boxes))
    outputs = {
        "cls_logits": torch.stack([torch.zeros_like(logits), logits], dim=2),
        "bbox_regression": torch.zeros(*logits.shape, 4),
    }
    targets = [{"boxes": anchors[:1], "labels": torch.ones(1, dtype=torch.long)}] * 12
    model = SimpleNamespace(box_coder=box_coder, neg_to_pos_ratio=3)
    expected = SSD.compute_loss(model, targets, outputs, [anchors] * 12, list(labels - 1))
    torch.testing.assert_close(
        lesson.compute_mined_loss(logits, labels), expected["classification"]
    )


@pytest.mark.parametrize("ratio", [1, 3, 1000])
def test_batched_selection_equals_both_exercises(lesson, logits, ratio):
    selected = lesson.select_negatives(lesson.labels[:12], logits, ratio)
    for labels, priority, actual in zip(lesson.labels, logits, selected):
        order = priority.argsort(descending=True)
        assert actual.equal(lesson.sample_negatives(labels, order, ratio))
        assert actual.equal(lesson.mine_hard_negatives(labels, priority, ratio))


def test_random_sampling_draws_new_negatives_at_each_step(lesson, logits):
    labels, logits = lesson.labels[:12], logits.requires_grad_()
    first, second = (
        torch.autograd.grad(lesson.compute_sampled_loss(logits, labels), logits)[0] != 0
        for _ in range(2)
    )
    assert not first.equal(second) and first[labels == 1].all()
    assert first.sum(dim=1).equal(4 * (labels == 1).sum(dim=1))


@pytest.mark.parametrize("method", ["mean", "baseline", "sampled", "mined", "focal"])
def test_ignored_anchors_have_no_gradient_and_no_positives_give_a_finite_loss(
    lesson, logits, method
):
    compute_loss, labels = getattr(lesson, f"compute_{method}_loss"), lesson.labels[:12]
    (gradient,) = torch.autograd.grad(compute_loss(logits.requires_grad_(), labels), logits)
    assert not gradient[labels == -1].any() and (gradient[labels == 1] < 0).all()
    assert compute_loss(logits, torch.zeros_like(labels)).isfinite()


@pytest.mark.parametrize("gamma", [0, 2])
def test_square_areas_are_proportional_to_the_loss_of_each_cell(student, lesson, logits, gamma):
    with mock.patch.dict(student.names, trained_logits=logits):
        panel, chart = lesson.draw_loss_sources(gamma, image=3)
    labels, is_easy = lesson.labels[3], logits[3].sigmoid() < lesson.EASY_SCORE
    losses = sigmoid_focal_loss(logits[3], (labels == 1).float(), -1, gamma) * (labels >= 0)
    masks = labels == 1, (labels == 0) & ~is_easy, (labels == 0) & is_easy
    percentages = [mark.text for mark in chart.marks if getattr(mark, "text", "").endswith("%")]
    marks = {mark.appearance.color: mark for mark in panel.marks}
    for color, mask, percentage in zip(lesson.COLORS.values(), masks, percentages, strict=True):
        expected = (losses * mask / losses.sum()).view(4, 14, 24).sum(dim=0).cpu()
        actual = torch.zeros_like(expected)
        for x1, y1, x2, y2 in marks[color].xy.tolist() if color in marks else []:
            actual[round((y1 + y2) / 16), round((x1 + x2) / 16)] = (x2 - x1) * (y2 - y1) / 28**2
        torch.testing.assert_close(actual, expected, atol=1.1e-5, rtol=1e-3)
        assert percentage == f"{expected.sum():.0%}"


def test_suggested_runs_train_and_are_drawn(student):
    prose = next(cell.source for cell in editions(True)["10"].cells if "Your turn" in cell.source)
    lines = re.findall(r"`(train\(.*?\))`:", prose)
    assert len(lines) == 3
    with mock.patch.dict(student.names, nets={}):
        student.execute("\n".join(lines))
        student.run("results = {")
        student.run("def draw_metric(")
        assert list(student.names["results"]) == ["mining, no prior", "prior only", "gamma 5"]


def test_training_is_reproducible_and_uses_the_initial_logit(student, lesson):
    with mock.patch.dict(student.names, nets={}):
        lesson.train("repeat", lesson.compute_sampled_loss)
        actual = student.names["nets"]["repeat"].head.bias
    expected = lesson.nets["random sampling"].head.bias
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=0)
    net = toy_detector.train_detector(None, steps=0, initial_logit=-1)
    assert net.head.bias[:4].tolist() == [-1] * 4
