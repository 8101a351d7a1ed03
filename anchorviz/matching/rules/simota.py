"""SimOTA, the assigner of YOLOX (Ge et al., 2021)."""

from functools import partial
from typing import Annotated

import torch
from torch import Tensor

from ...backends import get_backend
from ...explain.metrics import SimOtaMetric
from ...explain.steps import describe_simota
from ...geometry.anchors import Anchors, Grid
from ...geometry.boxes import collapse_inverted
from ...geometry.predictions import to_predictions
from ...geometry.scene import Scene, find_padding
from ...geometry.types import ArrayLike, BoxesLike
from ..match import Match
from ..rule_decorator import rule
from ..settings import Setting

OUTSIDE_COST = 1e6
IOUS_SUMMED = 10


@rule
def simota(
    anchors: Anchors,
    scene: Scene,
    boxes: BoxesLike,
    scores: ArrayLike,
    radius: Annotated[float, Setting(0.5, 4.5)] = 1.5,
    iou_weight: Annotated[float, Setting(0, 6)] = 3.0,
) -> Match:
    """A GT box selects its k anchors of lowest cost, where k is the sum of its 10 highest IoUs.

    Only anchors near some GT box's center take part. An anchor that is selected twice goes to its
    lowest cost. k is at least 1, even at zero overlap. `match.weights` has the IoUs.

    Args:
        anchors: a Grid, whose strides set the center regions.
        scene: a Scene, or (G, 4) GT boxes.
        boxes: (A, 4) predicted xyxy pixels.
        scores: (A, classes) or (A,) class probability times objectness.
        radius: half the side of a center region, in strides.
        iou_weight: the weight of -log(IoU) in the cost, beside the class cost.

    Raises:
        ValueError: for an invalid GT box, a prediction that is not finite, scores outside [0, 1],
            or more than 25,000,000 pairs of a GT box and an anchor that may take part.
    """
    if not isinstance(anchors, Grid):
        raise ValueError("simota needs each anchor's stride: give av.points(scene, [8, 16, 32]).")
    if not (0 < radius <= 16 and 0 <= iou_weight < OUTSIDE_COST):
        raise ValueError(
            f"radius must be in (0, 16] and iou_weight in [0, 1e6), got {radius}, {iou_weight}."
        )
    A, G, backend = len(anchors), len(scene.boxes), get_backend(scene.device)
    predictions = to_predictions(boxes, scores, A, scene)
    if not G:
        return Match.from_empty(anchors, scene, "SimOTA", predictions)

    is_valid = ~backend.evaluate(find_padding, scene.boxes, scene.classes)[:, None]
    candidates, in_center = backend.find_center_anchors(anchors, scene.boxes, radius)
    takes_part = (in_center & is_valid).any(0) & is_valid  # (G, C)
    near_boxes, near_scores = (values.index_select(0, candidates) for values in predictions)
    near_boxes = backend.evaluate(collapse_inverted, near_boxes)
    (iou,) = backend.compute_iou_matrix(scene.boxes[None], near_boxes[None])
    get_costs = partial(compute_costs, iou_weight=iou_weight)
    class_cost, iou_cost = get_costs(near_scores, scene.classes, iou)
    cost = torch.add(class_cost + iou_cost, ~in_center, alpha=OUTSIDE_COST)
    cost.masked_fill_(~takes_part, torch.inf)

    max_k = min(IOUS_SUMMED, len(candidates))
    iou_sums = (iou * takes_part).topk(max_k).values.sum(1, keepdim=True)  # (G, 1)
    lowest = backend.select_topk(-cost, max_k)  # (G, 10)
    rank = torch.arange(1, max_k + 1, device=scene.device)
    is_selected = (rank <= iou_sums.clamp(min=1)) & takes_part.gather(1, lowest)
    selected = torch.zeros_like(takes_part).scatter_(1, lowest, is_selected)  # (G, C)
    selection_count = selected.sum(0)
    # An anchor that is selected twice goes to its lowest cost among *all* GT boxes.
    _, matched = cost.where(selected | (selection_count > 1), torch.inf).min(0)  # (C,)

    positives = candidates.where(selection_count > 0, A)  # the others go to a spare entry
    gt_index = matched.new_full((A + 1,), -1).scatter_(0, positives, matched)[:A]
    weights = iou.new_zeros(A + 1).scatter_(0, positives, iou.gather(0, matched[None])[0])[:A]
    facts = candidates, lowest, is_selected, iou_sums, takes_part, gt_index, radius
    terms = get_costs, predictions, scene.classes, anchors, radius
    return Match.from_validated(
        anchors,
        scene,
        gt_index,
        rule="SimOTA",
        weights=weights,
        metric=SimOtaMetric("predicted IoU", predictions.boxes, scene.boxes, *terms),
        predictions=predictions,
        describe=partial(describe_simota, *facts),
    )


def compute_costs(
    scores: Tensor, classes: Tensor, iou: Tensor, iou_weight: float
) -> tuple[Tensor, Tensor]:
    """(G, C) each: binary cross-entropy with the one-hot class, and the weighted -log(IoU)."""
    probability = scores.sqrt()  # (C, classes)
    classes = classes.clamp(0, probability.shape[1] - 1)
    # Logarithms are clamped as in torch's binary_cross_entropy.
    log_negative = (-probability).log1p_().clamp_(min=-100)
    log_positive = probability.T.index_select(0, classes).log_().clamp_(min=-100)
    class_cost = log_negative.T.index_select(0, classes) - log_negative.sum(1) - log_positive
    return class_cost, (iou + 1e-8).log_() * -iou_weight
