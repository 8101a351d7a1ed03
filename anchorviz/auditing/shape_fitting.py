"""New anchor shapes, fitted to some images and evaluated on others."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..backends.windows import compute_nearby_ious
from ..geometry.anchors import Grid, Level
from ..geometry.boxes import compute_area, get_sizes
from ..geometry.device import CPU
from ..geometry.scene import Scene
from ..utils.i18n import gettext, join_sentences
from .adapters.grid import GridAdapter
from .batches import iter_batches
from .findings import Findings
from .summary import summarize_dataset

MAX_SAMPLE_SIZE = 3000
MAX_CANDIDATE_SHAPES = 100


class Suggestion(NamedTuple):
    anchors: Grid | None  # the new grid if it is better, else the old one; None for a model
    before: float  # the fraction of matched GT boxes, on the held-out images
    after: float
    verdict: str

    def __repr__(self) -> str:
        anchors, before, after, verdict = self
        if anchors is None or math.isnan(after):
            return verdict
        lines = [
            gettext(
                "Matched GT boxes on held-out images: {before:.1%} -> {after:.1%}",
                before=before,
                after=after,
            )
        ]
        for stride, shapes, _, _ in anchors.levels if after > before else []:
            sizes = " ".join(f"{width:.0f}x{height:.0f}" for width, height in shapes)
            lines.append(gettext("stride {stride:g}: {sizes}", stride=stride, sizes=sizes))
        return "\n".join([*lines, verdict])


def suggest_shapes(findings: Findings) -> Suggestion:
    """Fit anchor shapes to the first half of the images, and evaluate them on the second."""
    adapter, split_index = findings.adapter, len(findings.scenes) // 2
    is_held_out = findings.table["image"] >= split_index
    if not isinstance(adapter, GridAdapter):
        message = gettext(
            "No suggestion: shapes are fitted only for an av.grid, and not for a model."
        )
        return Suggestion(None, math.nan, math.nan, message)
    if not findings.shapes.any():
        message = gettext("No suggestion: these anchors are points, which have no shape.")
        return Suggestion(adapter.grid, math.nan, math.nan, message)
    if is_held_out.all() or not is_held_out.any():
        message = gettext(
            "No suggestion: both halves of the images need GT boxes, to fit and to evaluate."
        )
        return Suggestion(adapter.grid, math.nan, math.nan, message)

    thresholds = findings.thresholds.values() if findings.measure == "IoU" else []
    grid = fit_shapes(findings.scenes[:split_index], adapter.grid, next(iter(thresholds), 0.5))
    held_out, fitted = (
        findings.scenes[split_index:],
        GridAdapter(grid, adapter.rule, adapter.settings),
    )
    before = float(1 - findings.lost[is_held_out].mean())
    after = Findings(held_out, fitted, summarize_dataset(held_out, fitted))
    if after.coverage > before:
        return Suggestion(grid, before, after.coverage, after.verdict)
    sentences = [gettext("The new shapes are no better: keep the old ones.")]
    if after.causes["between grid points"] > after.lost.sum() / 4:
        sentences.append(
            gettext("Many GT boxes fall between their anchor centers: try a smaller stride.")
        )
    return Suggestion(adapter.grid, before, after.coverage, join_sentences(sentences))


def fit_shapes(scenes: Sequence[Scene], grid: Grid, iou_threshold: float) -> Grid:
    """Return a grid with the same strides and shape counts, whose shapes match most GT boxes.

    The search is greedy: it adds the candidate with the highest score, until every level is full.
    """
    gt_boxes = torch.cat([batch.gt_boxes[batch.is_real] for batch in iter_batches(scenes, grid)])
    gt_boxes = gt_boxes[compute_area(gt_boxes) > 0]
    order = torch.randperm(len(gt_boxes), generator=torch.Generator().manual_seed(0), device=CPU)
    gt_boxes = gt_boxes[order[:MAX_SAMPLE_SIZE].to(grid.device)]
    candidates = list_candidate_shapes(grid.levels, gt_boxes[:MAX_CANDIDATE_SHAPES])
    grids = [replace_levels(grid, [grid.levels[n]._replace(shapes=[s])]) for n, s in candidates]
    ious = torch.cat([compute_nearby_ious(g, gt_boxes) for g in grids], 1).T.cpu()  # (C, G)
    best_iou = ious.new_zeros(len(gt_boxes))
    selected: list[list[list[float]]] = [[] for _ in grid.levels]
    for _ in range(grid.shapes.shape[1]):
        new_ious = torch.maximum(ious, best_iou)
        # A soft count of the GT boxes above the threshold, plus a small reward for any IoU gain.
        scores = (((new_ious - iou_threshold) * 30).sigmoid() + new_ious / 10).sum(1).tolist()
        priorities = {
            index: (shape not in selected[level], scores[index])
            for index, (level, shape) in enumerate(candidates)
            if len(selected[level]) < len(grid.levels[level].shapes)
        }
        best_index = max(priorities, key=priorities.__getitem__)
        level, shape = candidates[best_index]
        selected[level].append(shape)
        best_iou = new_ious[best_index]
    levels = [level._replace(shapes=sorted(s)) for level, s in zip(grid.levels, selected)]
    return replace_levels(grid, levels)


def list_candidate_shapes(levels: list[Level], gt_boxes: Tensor) -> list[tuple[int, list[float]]]:
    """(level, shape): the current shapes, and each GT's on the two coarsest levels it spans."""
    candidates = [(index, shape) for index, level in enumerate(levels) for shape in level.shapes]
    by_stride = sorted(range(len(levels)), key=lambda index: levels[index].stride)
    for shape in get_sizes(gt_boxes).round().clamp(min=1).tolist():
        spanned = [index for index in by_stride if levels[index].stride <= min(shape)]
        candidates += [(index, shape) for index in spanned[-2:] or by_stride[:1]]
    return candidates


def replace_levels(grid: Grid, levels: list[Level]) -> Grid:
    return Grid(grid.scene, levels, grid.offset, grid.device)
