"""Label assignment of a whole dataset, reduced to one table row per GT box."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..backends import get_backend
from ..backends.pairs import rank_in_group
from ..backends.windows import compute_nearby_ious
from ..explain.causes import CAUSE_IDS
from ..geometry.anchors import Anchors, Grid
from ..geometry.boxes import compute_shape_iou, get_centers, get_sizes
from ..geometry.scene import Scene
from ..utils.i18n import gettext
from ..utils.progress import create_progress_bar
from .adapters.base import Adapter, ImageAssignment
from .adapters.grid import GridAdapter
from .batches import (
    Batch,
    BatchAssignment,
    assign_batch,
    create_batch,
    get_thresholds,
    iter_batches,
    validate_gt_units,
)


class Summary(NamedTuple):
    table: dict[str, np.ndarray]  # a row per GT box
    per_level: np.ndarray  # the number of positive anchors on each pyramid level
    ignored_count: int
    anchor_count: int


class HeadResult(NamedTuple):
    head_index: int
    first_image: ImageAssignment  # gives the assigner's name, metric, thresholds and anchor shapes
    summary: Summary


def summarize_dataset(
    scenes: Sequence[Scene], adapter: Adapter, with_causes: bool = True
) -> list[HeadResult]:
    """Return a result per head. Causes are slow, because each one reruns the assigner."""
    if isinstance(adapter, GridAdapter) and (
        thresholds := get_thresholds(adapter.rule, adapter.settings)
    ):
        grid, summaries = adapter.grid, []
        for batch in iter_batches(scenes, grid):
            result = assign_batch(batch, grid, thresholds)
            summaries.append(summarize_batch(batch, result, grid, grid.counts, grid.shapes.T))
        return [HeadResult(0, adapter.assign(scenes[0])[0], merge_summaries(summaries))]

    if adapter.needs_images:
        validate_images_exist(scenes)
    first_image: list[ImageAssignment] = []
    per_image = []
    # Without a total, even a few images get a bar: a forward pass can take seconds.
    total = None if adapter.needs_images else len(scenes)
    with create_progress_bar(description=gettext("Matching"), total=total) as bar:
        bar.total = len(scenes)
        for index, scene in enumerate(scenes):
            validate_gt_units(index, [scene], scene.device)
            try:
                heads = adapter.assign(scene)
            except Exception as error:
                error.add_note(f"The audit stopped at image {index} {scene.name}".strip())
                raise
            first_image = first_image or heads
            per_image.append([summarize_image(index, scene, head, with_causes) for head in heads])
            bar.update()
    merged = map(merge_summaries, zip(*per_image))
    return [HeadResult(index, *pair) for index, pair in enumerate(zip(first_image, merged))]


def validate_images_exist(scenes: Sequence[Scene]) -> None:
    if missing := [index for index, scene in enumerate(scenes) if not scene.has_image]:
        raise ValueError(
            "This model assigns labels from its predictions, so it needs the images. Missing: "
            f"{len(missing):,} of {len(scenes):,}. The first is image {missing[0]}, "
            f"{scenes[missing[0]].name!r}."
        )


def merge_summaries(summaries: Sequence[Summary]) -> Summary:
    tables, per_level, ignored_counts, anchor_counts = zip(*summaries)
    table = {name: np.concatenate([part[name] for part in tables]) for name in tables[0]}
    return Summary(table, np.sum(per_level, axis=0), sum(ignored_counts), sum(anchor_counts))


def summarize_image(
    index: int, original: Scene, assignment: ImageAssignment, with_causes: bool
) -> Summary:
    match, level_counts, shapes = assignment
    scene, unmatched = match.scene, match.lost
    cause = torch.full_like(scene.classes, CAUSE_IDS["unknown"])
    if with_causes and match.rule_call and unmatched:
        cause[unmatched], _ = match.rule_call.find_causes(scene, unmatched)
    (positives,) = match.foreground.nonzero(as_tuple=True)
    result = BatchAssignment(positives, match.gt[positives], int(match.ignored.sum()), cause)
    sums = scene.boxes.new_zeros(len(cause)).index_add_(
        0, result.gt_index, match.weights[positives]
    )
    columns = {"class": original.classes, "soft_target_sum": sums}
    if match.measure != "IoU":
        chunks = get_backend(scene.device).split(len(cause), len(match.gt))
        columns["best_value"] = torch.cat([match.values(objects=chunk).amax(0) for chunk in chunks])
    batch = create_batch(index, [scene], scene.device)
    anchors = match.grid or match.anchors
    return summarize_batch(batch, result, anchors, level_counts, shapes, **columns)


def summarize_batch(
    batch: Batch,
    result: BatchAssignment,
    anchors: Anchors,
    level_counts: list[int],
    shapes: Tensor,
    **overrides: Tensor,
) -> Summary:
    """`overrides` are (G,) columns that replace those of an assigner that uses only IoU."""
    sizes, centers = get_sizes(batch.gt_boxes), get_centers(batch.gt_boxes)
    best_iou = compute_best_iou(anchors, batch.gt_boxes)
    positives = torch.bincount(result.gt_index, minlength=len(sizes))
    columns = {
        "image": batch.image_index + batch.first_index,
        "object": rank_in_group(batch.image_index),
        "class": batch.classes,
        "width": sizes[:, 0],
        "height": sizes[:, 1],
        "positives": positives,
        "soft_target_sum": positives.float(),
        "best_value": best_iou,
        "best_iou": best_iou,
        "best_shape_iou": compute_shape_iou(sizes[:, None], shapes).amax(1),
        "outside": (centers != centers.clamp(batch.bounds[:, :2], batch.bounds[:, 2:])).any(1),
        "cause": result.cause,
    }
    is_real = batch.is_real.cpu().numpy()
    table = {name: column.cpu().numpy()[is_real] for name, column in (columns | overrides).items()}
    per_level, _ = np.histogram(result.anchor_index.cpu().numpy(), np.cumsum([0, *level_counts]))
    return Summary(table, per_level, result.ignored_count, len(batch.scenes) * sum(level_counts))


def compute_best_iou(anchors: Anchors, gt_boxes: Tensor) -> Tensor:
    """Return (G,) each GT box's highest IoU with any anchor."""
    if isinstance(anchors, Grid):
        return compute_nearby_ious(anchors, gt_boxes).amax(1)
    return get_backend(gt_boxes.device).select_topk_anchors(anchors, gt_boxes[None], 1)[0].flatten()
