"""`jde` and `threshold` read only each anchor's highest IoU, so they can match many images at once.

A GPU is then synchronized a fixed number of times per batch, and not per image.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..backends import get_backend
from ..backends.pairs import Pairs, rank_in_group
from ..backends.windows import find_iou_windows, iter_window_ious
from ..explain.causes import CAUSE_IDS, Condition, find_causes
from ..geometry.anchors import Grid, get_anchor_boxes
from ..geometry.boxes import compute_iou
from ..geometry.device import CPU
from ..geometry.scene import Scene
from ..geometry.validation import (
    to_size,
    validate_problem_size,
    validate_thresholds,
    validate_units,
)
from ..matching.rules.jde import jde, label_jde
from ..matching.rules.threshold import label_threshold, threshold
from ..matching.settings import get_settings
from ..utils.i18n import gettext
from ..utils.progress import create_progress_bar

MIN_SLIDER_THRESHOLD = 0.1


class Batch(NamedTuple):
    first_index: int  # of its first scene in the dataset
    scenes: list[Scene]  # in input pixels
    gt_boxes: Tensor  # (G, 4), numbered through the batch; padding rows are zeros
    classes: Tensor  # (G,)
    image_index: Tensor  # (G,) the scene that each is in
    bounds: Tensor  # (G, 4) that scene's image, without the letterbox's padding

    @property
    def is_real(self) -> Tensor:
        """(G,) False for the rows that are padding."""
        return (self.gt_boxes != 0).any(1) & (self.gt_boxes != -1).any(1)

    def pad_gt_boxes(self) -> Tensor:
        return pad_boxes(self.gt_boxes, [len(scene.boxes) for scene in self.scenes])


class BatchAssignment(NamedTuple):
    anchor_index: Tensor  # (P,) the positive anchors, each numbered within its image
    gt_index: Tensor  # (P,) their GT boxes, numbered through the batch
    ignored_count: int
    cause: Tensor  # (G,) CAUSE_IDS, for the GT boxes that are unmatched


class Thresholds(NamedTuple):
    """A rule's two thresholds, and its function from IoUs to positive and ignored masks."""

    label: Callable[[Tensor, float, float], tuple[Tensor, Tensor]]
    fg: float
    bg: float


def pad_boxes(boxes: Tensor, counts: list[int]) -> Tensor:
    """(B, max(counts), 4) from the concatenated boxes of B images; shorter lists end in zeros."""
    width = max([1, *counts])
    rows = torch.from_numpy(np.flatnonzero(np.arange(width) < np.array(counts)[:, None]))
    padded = boxes.new_zeros(len(counts) * width, 4).index_copy_(0, rows.to(boxes.device), boxes)
    return padded.view(len(counts), width, 4)


def create_batch(first_index: int, scenes: list[Scene], device: torch.device) -> Batch:
    boxes = torch.cat([scene.boxes.to(device) for scene in scenes])
    classes = torch.cat([scene.classes.to(device) for scene in scenes])
    images = np.arange(len(scenes)).repeat([len(scene.boxes) for scene in scenes])
    image_index = torch.from_numpy(images).to(device)
    bounds = boxes.new_tensor([scene.bounds for scene in scenes])[image_index]
    gt_boxes = boxes.masked_fill(classes[:, None] < 0, 0)
    return Batch(first_index, scenes, gt_boxes, classes, image_index, bounds)


def validate_gt_units(first_index: int, scenes: list[Scene], device: torch.device) -> None:
    """Reject normalized GT boxes before resizing and padding hide them from the assigner."""
    batch = create_batch(first_index, scenes, device)
    maxima = batch.gt_boxes.new_zeros(len(scenes))
    maxima.scatter_reduce_(0, batch.image_index, batch.gt_boxes.amax(1), "amax")
    for index, (scene, maximum) in enumerate(zip(scenes, maxima.tolist()), first_index):
        if maximum:
            validate_units(f"The GT boxes of image {index}", scene.boxes, maximum, max(scene.size))


def iter_batches(scenes: Sequence[Scene], grid: Grid) -> Iterator[Batch]:
    batch_size, size = max(1, min(64, 2**21 // len(grid))), to_size(grid.scene)
    with create_progress_bar(description=gettext("Matching"), total=len(scenes)) as bar:
        for start in range(0, len(scenes), batch_size):
            originals = list(scenes[start : start + batch_size])
            validate_gt_units(start, originals, grid.device)
            resized = [scene.letterbox(size) for scene in originals]
            validate_problem_size(len(grid), max(len(s.boxes) + len(s.crowd) for s in resized))
            yield create_batch(start, resized, grid.device)
            bar.update(len(resized))


def find_crowd_anchors(batch: Batch, grid: Grid) -> Tensor:
    """(B * A,) the anchors that lie inside a crowd region."""
    regions = torch.cat([scene.crowd.to(grid.device) for scene in batch.scenes])
    padded = pad_boxes(regions, [len(scene.crowd) for scene in batch.scenes])
    return get_backend(grid.device).find_crowd_anchors(grid, padded).flatten()


def list_best_pairs(batch: Batch, grid: Grid, floor: float) -> Pairs:
    """Each anchor's best GT box, where their IoU reaches `floor`. Both are numbered by batch."""
    overlaps = get_backend(grid.device).list_overlaps(grid, batch.pad_gt_boxes(), floor)
    images = torch.arange(len(batch.scenes), device=grid.device)
    first_gt = torch.searchsorted(batch.image_index, images)[overlaps.image_index]
    anchor_index = torch.arange(len(grid), device=grid.device)[overlaps.anchor_index]
    flat_index = overlaps.image_index * len(grid) + anchor_index
    columns = overlaps.gt_index + first_gt, flat_index, overlaps.max_iou
    return Pairs(*(column.flatten() for column in columns)).filter(overlaps.max_iou.flatten() > 0)


def get_thresholds(rule: Callable, settings: dict) -> Thresholds | None:
    """None unless this rule, with these settings, can be run in batches."""
    if rule not in (jde, threshold) or not set(settings) <= {"fg", "bg", "identity", "rescue"}:
        return None
    if settings.get("rescue"):
        return None
    fg, bg = (settings.get(name, get_settings(rule)[name][0]) for name in ("fg", "bg"))
    validate_thresholds(fg=fg, bg=bg)
    return Thresholds(label_jde if rule is jde else label_threshold, fg, bg) if bg > 0 else None


def assign_batch(batch: Batch, grid: Grid, thresholds: Thresholds) -> BatchAssignment:
    label, fg, bg = thresholds
    best = list_best_pairs(batch, grid, bg)
    positive, between = label(best.value, fg, bg)
    ignored = find_crowd_anchors(batch, grid)
    ignored[best.anchor_index] = (ignored[best.anchor_index] | between) & ~positive
    gt_index, anchor_index, _ = best.filter(positive)
    cause = torch.full_like(batch.image_index, CAUSE_IDS["unknown"])
    unmatched = batch.is_real.scatter_(0, gt_index, False).nonzero()[:, 0]
    experiment = partial(run_experiment, batch, grid, thresholds, unmatched)
    boxes, bounds = batch.gt_boxes[unmatched], batch.bounds[unmatched]
    cause[unmatched], _ = find_causes(grid, boxes, bounds, experiment)
    return BatchAssignment(anchor_index % len(grid), gt_index, int(ignored.count_nonzero()), cause)


def run_experiment(
    batch: Batch,
    grid: Grid,
    thresholds: Thresholds,
    unmatched: Tensor,
    pending: Tensor,
    options: Tensor,
    condition: Condition,
) -> Tensor:
    """`find_causes`'s experiment, for all the unmatched GT boxes at once.

    A changed box is matched if it passes with an anchor that no other GT box overlaps more.
    """
    count, option_count = options.shape[:2]
    if condition not in ("alone", "unchanged") or not count:
        return torch.full_like(pending, -1)
    (label, fg, bg), backend = thresholds, get_backend(grid.device)
    boxes, gt_index = options.flatten(0, 1), unmatched[pending].repeat_interleave(option_count)
    competitors, index_in_image = batch.pad_gt_boxes(), rank_in_group(batch.image_index)
    win_counts = boxes.new_zeros(len(boxes))
    for pairs in iter_window_ious(grid, boxes, find_iou_windows(grid, boxes, fg)):
        pairs = pairs.filter(label(pairs.value, fg, bg)[0])
        for chunk in backend.split(len(pairs.value), competitors.shape[1]):
            option, anchor_index, iou = (column[chunk] for column in pairs)
            wins = torch.ones_like(iou)
            if condition != "alone":
                own_column = index_in_image[gt_index[option], None]
                anchors = get_anchor_boxes(grid)[anchor_index, None]
                row = compute_iou(anchors, competitors[batch.image_index[gt_index[option]]])
                wins = (
                    row.scatter_(1, own_column, iou[:, None]).argmax(1) == own_column[:, 0]
                ).float()
            win_counts.index_add_(0, option, wins)
    is_matched, choice = win_counts.view(count, option_count).clamp(max=1).max(1)
    return choice.where(is_matched > 0, -1)


class IouHistogram:
    """Answers any thresholds from MIN_SLIDER_THRESHOLD, in steps of 0.01, without rematching."""

    def __init__(self, scenes: Sequence[Scene], grid: Grid, thresholds: Thresholds) -> None:
        self.label = thresholds.label
        #: A bin holds the IoUs that lie on one step of 0.01, or between the same two steps.
        self.bin_ious = torch.tensor([n / 200 for n in range(201)], dtype=torch.float32, device=CPU)
        steps = self.bin_ious[::2].contiguous().to(grid.device)
        counts = torch.zeros(2 * len(self.bin_ious), dtype=torch.long, device=grid.device)
        gt_ious = []
        for batch in iter_batches(scenes, grid):
            gt_index, anchor_index, iou = list_best_pairs(batch, grid, MIN_SLIDER_THRESHOLD)
            zeros = steps.new_zeros(len(batch.gt_boxes))
            gt_ious.append(zeros.scatter_reduce(0, gt_index, iou, "amax")[batch.is_real])
            in_crowd = find_crowd_anchors(batch, grid)
            bins = torch.bucketize(iou, steps) + torch.bucketize(iou, steps, right=True) - 1
            bins = 2 * bins.clamp(max=len(self.bin_ious) - 1) + in_crowd[anchor_index]
            counts += torch.bincount(bins, minlength=len(counts))
            counts[1] += in_crowd.sum() - in_crowd[anchor_index].sum()  # far from any GT box
        self.gt_ious = torch.cat(gt_ious).cpu()  # (G,) the best IoU among anchors that prefer it
        self.outside_crowds, self.in_crowds = counts.view(-1, 2).cpu().unbind(1)  # anchors per bin

    def count_labels(self, fg: float, bg: float) -> tuple[np.ndarray, int, int]:
        """Which GT boxes are unmatched, and how many anchors are positive and ignored."""
        is_matched, _ = self.label(self.gt_ious, fg, bg)
        positive, between = self.label(self.bin_ious, fg, bg)
        positive_count = self.outside_crowds[positive].sum() + self.in_crowds[positive].sum()
        ignored_count = self.outside_crowds[between].sum() + self.in_crowds[~positive].sum()
        return ~is_matched.numpy(), int(positive_count), int(ignored_count)
