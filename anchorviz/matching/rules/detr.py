"""The bipartite matching of DETR (Carion et al., 2020)."""

from functools import partial
from typing import Annotated

import numpy as np
import torch
from torch import Tensor

from ...backends import get_backend
from ...explain.metrics import DetrMetric
from ...explain.steps import describe_detr
from ...geometry.anchors import Anchors, get_anchor_boxes
from ...geometry.boxes import collapse_inverted, compute_giou, get_centers, get_sizes
from ...geometry.device import upload
from ...geometry.predictions import to_predictions
from ...geometry.scene import Scene, find_padding
from ...geometry.types import ArrayLike
from ...geometry.validation import validate_limit
from ..match import Match
from ..rule_decorator import prediction_rule
from ..settings import Setting

DIVERGED_COST = 1e9  # above any real cost, and small enough to leave the sums exact

type Weight = Annotated[float, Setting(0, 10)]


@prediction_rule
def detr(
    boxes: Anchors,
    scene: Scene,
    scores: ArrayLike,
    class_weight: Weight = 1.0,
    l1_weight: Weight = 5.0,
    giou_weight: Weight = 2.0,
) -> Match:
    """Give each GT box one query, so that the total cost is the lowest possible.

    The cost is 5 * L1 - probability - 2 * GIoU. There are min(Q, G) pairs, even at zero overlap.
    A query whose prediction is not finite is used last.

    Args:
        boxes: (Q, 4) predicted xyxy pixels. DETR has no anchors, and its queries stand in.
        scene: a Scene, whose size turns the L1 distance into fractions of the image.
        scores: (Q, classes) probabilities. A last column for "no object" is allowed.

    Raises:
        ValueError: for an invalid GT box, scores outside [0, 1], or over 10,000,000 pairs.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import

    if not all(0 <= weight < 1e6 for weight in (class_weight, l1_weight, giou_weight)):
        raise ValueError("class_weight, l1_weight and giou_weight must be in [0, 1e6).")
    Q = len(boxes)
    validate_limit("candidates", Q, len(scene.boxes))
    predictions = to_predictions(get_anchor_boxes(boxes), scores, Q, scene, allow_nan=True)
    boxes, scores = predictions
    evaluate = get_backend(scene.device).evaluate
    probability = scores.index_select(1, scene.classes.clamp(0, scores.shape[1] - 1)).T  # (G, Q)
    gt_boxes = scene.boxes[:, None]
    l1 = evaluate(partial(compute_l1_distance, image_size=scene.size), gt_boxes, boxes)
    giou = evaluate(compute_giou, boxes, gt_boxes)
    total = (l1_weight * l1).sub_(probability, alpha=class_weight).sub_(giou, alpha=giou_weight)
    cost = total.cpu().numpy()

    real = (~evaluate(find_padding, scene.boxes, scene.classes).cpu().numpy()).nonzero()[0]
    cost = np.where(np.isfinite(cost), cost, DIVERGED_COST)[real]
    rows, columns = linear_sum_assignment(cost)
    matched = np.full(Q, -1)
    matched[columns] = real[rows]
    gt_index = upload(torch.from_numpy(matched), scene.device)
    queries = evaluate(collapse_inverted, boxes.nan_to_num(0, 0, 0))
    terms = (probability, l1, giou), (-class_weight, l1_weight, -giou_weight)
    return Match.from_validated(
        queries,
        scene,
        gt_index,
        rule="DETR",
        metric=DetrMetric("IoU", queries, scene.boxes, *terms),
        predictions=predictions,
        describe=partial(describe_detr, gt_index, float(cost[rows, columns].sum())),
    )


def compute_l1_distance(a: Tensor, b: Tensor, image_size: tuple[int, int]) -> Tensor:
    """Between the boxes' cx, cy, w, h, as fractions of the image."""
    difference = a - b  # centers and sizes are linear in the corners
    horizontal, vertical = (abs(get_centers(difference)) + abs(get_sizes(difference))).unbind(-1)
    return horizontal / image_size[0] + vertical / image_size[1]
