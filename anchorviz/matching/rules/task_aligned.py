"""The task-aligned assigner of Ultralytics' YOLO models, after TOOD (Feng et al., 2021)."""

import math
from functools import partial
from typing import Annotated

import torch
from torch import Tensor

from ...backends import get_backend
from ...backends.pairs import Pairs, sort_by_gt_and_value
from ...backends.reference import Candidates
from ...explain.metrics import AlignmentMetric
from ...explain.steps import describe_task_aligned
from ...geometry.anchors import Anchors, Grid, get_anchor_boxes
from ...geometry.boxes import create_boxes, get_centers, get_sizes
from ...geometry.device import to_float64
from ...geometry.predictions import Predictions, to_predictions
from ...geometry.scene import Scene
from ...geometry.types import ArrayLike, BoxesLike
from ...geometry.validation import validate_count, validate_limit
from ..match import Match
from ..rule_decorator import rule
from ..settings import CandidateCount, Setting


@rule
def task_aligned(
    anchors: Anchors,
    scene: Scene,
    boxes: BoxesLike | None = None,
    scores: ArrayLike | None = None,
    k: CandidateCount = 10,
    alpha: Annotated[float, Setting(0, 2)] = 0.5,
    beta: Annotated[float, Setting(0, 12)] = 6.0,
    k2: int | None = None,
) -> Match:
    """Of the anchors centered inside it, a GT box selects the k of highest alignment metric.

    The metric is score^alpha * CIoU^beta of the anchor's prediction. An anchor that is selected
    twice goes to the GT box with which it has the highest CIoU. `match.weights` has soft targets.

    Args:
        anchors: a Grid, (A, 4) xyxy boxes or (A, 2) points.
        scene: a Scene, or (G, 4) GT boxes.
        boxes: (A, 4) predicted xyxy pixels. By default, each anchor box predicts itself.
        scores: (A, classes) or (A,) predicted probabilities; 1 by default.
        k2: if given, each GT box finally keeps only its k2 highest metrics.

    Raises:
        ValueError: for an invalid GT box, a prediction that is not finite, scores outside [0, 1],
            or more than 10,000,000 selected anchors in all.
    """
    validate_count("k", k)
    validate_count("k2", 1 if k2 is None else k2)
    if not (0 <= alpha < math.inf and 0 <= beta < math.inf):
        raise ValueError(f"alpha and beta must be 0 or more, got {alpha} and {beta}.")
    A, G, k = len(anchors), len(scene.boxes), min(k, len(anchors))
    validate_limit("candidates", G, k)
    boxes = get_anchor_boxes(anchors) if boxes is None else boxes
    predictions = to_predictions(
        boxes, scene.boxes.new_ones(A) if scores is None else scores, A, scene
    )
    if not A or not G:
        return Match.from_empty(anchors, scene, "task-aligned", predictions)

    backend = get_backend(scene.device)
    regions = backend.evaluate(partial(widen_small_boxes, anchors=anchors), scene.boxes)
    candidates = Candidates(anchors, regions, scene.boxes, predictions.boxes)
    evaluate = partial(compute_alignment, predictions, scene.classes, alpha, beta)
    selected, max_overlap, best_index = backend.select_topk_candidates(candidates, evaluate, k)
    pairs = reassign_contested_anchors(selected, max_overlap, best_index)  # (G * k,)
    alignment = evaluate(pairs)
    gt_index = before_k2 = scatter_gt_index(pairs, A)
    if k2 is not None:
        pairs = keep_topk_per_gt(pairs, alignment, k2)
        gt_index, alignment = scatter_gt_index(pairs, A), alignment * (pairs.value > 0)

    # The soft target: the metric, scaled so that each GT's maximum equals its maximum overlap.
    max_metric, gt_overlap = (
        values.new_zeros(G).scatter_reduce_(0, pairs.gt_index, values, "amax")
        for values in (alignment, pairs.value)
    )
    soft_targets = alignment * (gt_overlap / (max_metric + 1e-9)).index_select(0, pairs.gt_index)
    weights = alignment.new_zeros(A).scatter_reduce_(0, pairs.anchor_index, soft_targets, "amax")
    listed = selected.anchor_index.view(G, k), selected.value.view(G, k) > 0
    terms = candidates, evaluate, predictions, scene.classes, (alpha, beta)
    return Match.from_validated(
        anchors,
        scene,
        gt_index,
        rule="task-aligned",
        weights=weights,
        metric=AlignmentMetric("alignment", anchors, scene.boxes, *terms),
        predictions=predictions,
        describe=partial(describe_task_aligned, *listed, gt_index, before_k2, k, k2),
    )


def compute_alignment(
    predictions: Predictions, classes: Tensor, alpha: float, beta: float, pairs: Pairs
) -> Tensor:
    """score^alpha * overlap^beta, where each pair's value is its overlap."""
    score = predictions.get_scores(pairs.anchor_index, classes[pairs.gt_index])
    # A float32 power can round equal inputs differently, which would break ties at random.
    alignment = to_float64(score) ** alpha * to_float64(pairs.value) ** beta
    return alignment.float().to(score.device).masked_fill_(pairs.value == 0, 0)


def widen_small_boxes(gt_boxes: Tensor, anchors: Anchors) -> Tensor:
    """Sides shorter than the second level's stride grow to it, so tiny boxes have candidates."""
    if not isinstance(anchors, Grid):
        return gt_boxes
    min_side = sorted(level.stride for level in anchors.levels)[:2][-1]
    return create_boxes(get_centers(gt_boxes), get_sizes(gt_boxes).clamp(min=min_side))


def reassign_contested_anchors(selected: Pairs, max_overlap: Tensor, best_index: Tensor) -> Pairs:
    """An anchor that several GT boxes selected goes to its highest overlap among *all* of them."""
    gt_index, anchor_index, overlap = selected
    is_selected = overlap > 0
    selection_count = torch.zeros_like(max_overlap).index_add_(0, anchor_index, is_selected.float())
    is_contested = is_selected & (selection_count.index_select(0, anchor_index) > 1)
    gt_index = best_index.index_select(0, anchor_index).where(is_contested, gt_index)
    return Pairs(
        gt_index,
        anchor_index,
        max_overlap.index_select(0, anchor_index).where(is_contested, overlap),
    )


def keep_topk_per_gt(pairs: Pairs, alignment: Tensor, k: int) -> Pairs:
    """Zero the overlap of all but each GT's k best pairs. A contested anchor counts once."""
    by_anchor = pairs.anchor_index.where(pairs.value > 0, -1).sort(stable=True)
    is_first = by_anchor.values.diff(prepend=by_anchor.values.new_full((1,), -1)) != 0
    values = alignment[by_anchor.indices].where(is_first, -1)
    order, rank = sort_by_gt_and_value(pairs.gt_index[by_anchor.indices], values)
    is_kept = torch.zeros_like(is_first).scatter_(
        0, by_anchor.indices[order], (rank < k) & is_first[order]
    )
    return pairs._replace(value=pairs.value * is_kept)


def scatter_gt_index(pairs: Pairs, anchor_count: int) -> Tensor:
    """(A,) each anchor's GT index or -1. Pairs with overlap 0 go to a spare entry."""
    anchor_index = pairs.anchor_index.where(pairs.value > 0, anchor_count)
    gt_index = anchor_index.new_full((anchor_count + 1,), -1)
    return gt_index.scatter_(0, anchor_index, pairs.gt_index)[:-1]
