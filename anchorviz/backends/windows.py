"""On a Grid, only a window of cells around a GT box can matter in each plane.

The CPU backend is built on this, and so are the searches that explain an unmatched GT box. The
windows are small arrays, so they are computed on the host in NumPy, whose calls cost a fraction of
torch's. There are G GT boxes, K planes and P pairs.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..geometry.anchors import Anchors, Grid, get_anchor_boxes
from ..geometry.boxes import (
    EPSILON,
    compute_iou,
    compute_shape_iou,
    compute_squared_distance,
    get_centers,
    get_sizes,
)
from ..geometry.device import upload
from .grid_cache import get_host_planes, get_planes
from .pairs import Pairs

PAIRS_PER_CHUNK = 2**19


class Windows(NamedTuple):
    """A rectangle of cells for each GT box and plane. Each field is (G, K)."""

    first_anchor: np.ndarray
    width: np.ndarray
    pair_count: np.ndarray


def find_center_windows(grid: Grid, low: np.ndarray, high: np.ndarray) -> Windows:
    """Windows that hold every anchor centered between `low` and `high`, (2, G, K or 1) each."""
    _, cell_count, stride, start = get_host_planes(grid)
    # The extra 0.01 of a cell keeps rounding from losing an anchor.
    first = np.minimum(np.maximum(np.ceil(low / stride - (grid.offset + 0.01)), 0), cell_count)
    end = np.minimum(np.floor(high / stride - (grid.offset - 1.01)), cell_count)
    (column, row), (width, height) = first.astype(int), np.maximum(end - first, 0).astype(int)
    return Windows(start + row * cell_count[0] + column, width, width * height)


def to_corners(boxes: Tensor) -> np.ndarray:
    """(2, 2, G, 1) on the host: the low and the high corner, each as x and y."""
    return boxes.cpu().numpy().T.astype(float, order="C").reshape(2, 2, -1, 1)


def find_intersection_windows(grid: Grid, corners: np.ndarray, min_area: np.ndarray) -> Windows:
    """Windows that hold every anchor whose intersection reaches `min_area`, (G or 1, K)."""
    (low, high), shape = corners, get_host_planes(grid).shape
    max_overlap = np.minimum(high - low, shape)  # (2, G, K)
    # What one axis must supply if the other supplies its maximum; a little less, for rounding.
    min_overlap = 0.995 * min_area / np.maximum(max_overlap[::-1], EPSILON)
    # How far past the box's edge an anchor's center may lie; -inf gives an empty window.
    margin = np.where(min_overlap > max_overlap, -np.inf, shape / 2 - min_overlap)
    return find_center_windows(grid, low - margin, high + margin)


def find_iou_windows(grid: Grid, gt_boxes: Tensor, floor: float | np.ndarray) -> Windows:
    """Windows that hold every anchor whose IoU reaches `floor`, a number or (G, 1)."""
    corners, shape = to_corners(gt_boxes), get_host_planes(grid).shape
    width, height = corners[1] - corners[0]
    # intersection / (both areas - intersection) >= floor, solved for the intersection.
    min_area = (width * height + shape[0] * shape[1]) * (floor / (1 + floor))
    return find_intersection_windows(grid, corners, min_area)


def iter_window_arrays(grid: Grid, windows: Windows) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """(P,) GT indices and anchor indices, in ascending order of both, a chunk at a time."""
    (column_count,), _ = get_host_planes(grid).cell_count
    gt_index, plane = windows.pair_count.nonzero()
    first_anchor, width, counts = (field[gt_index, plane] for field in windows)
    row_gap = column_count[plane] - width
    # With the windows laid end to end, a position in that list gives a window and a cell in it.
    ends = counts.cumsum()
    starts, total = ends - counts, int(counts.sum())
    for low in range(0, max(1, total), PAIRS_PER_CHUNK):
        high = min(low + PAIRS_PER_CHUNK, total)
        repeats = np.maximum(np.minimum(ends, high) - np.maximum(starts, low), 0)
        cell = np.arange(low, high) - starts.repeat(repeats)
        row = (cell / width.repeat(repeats)).astype(int)  # faster than an integer division
        anchor_index = first_anchor.repeat(repeats) + cell + row * row_gap.repeat(repeats)
        yield gt_index.repeat(repeats), anchor_index


def iter_window_indices(grid: Grid, windows: Windows) -> Iterator[list[Tensor]]:
    """`iter_window_arrays`, as tensors on the grid's device."""
    for arrays in iter_window_arrays(grid, windows):
        yield [upload(torch.from_numpy(array), grid.device) for array in arrays]


def iter_window_ious(grid: Grid, gt_boxes: Tensor, windows: Windows) -> Iterator[Pairs]:
    anchors = get_anchor_boxes(grid)
    for gt_index, anchor_index in iter_window_indices(grid, windows):
        iou = compute_iou(gt_boxes.index_select(0, gt_index), anchors.index_select(0, anchor_index))
        yield Pairs(gt_index, anchor_index, iou)


def find_nearby_anchors(grid: Grid, centers: Tensor, side: int = 1) -> tuple[Tensor, Tensor]:
    """The side x side cells around (G, 2) centers, moved into the grid where it ends.

    Returns (G, K * side * side) anchor indices, and a mask that is False where a plane has fewer
    cells than `side`. In a plane, a GT box's nearest anchor also has its highest IoU.
    """
    _, cell_count, stride, start, column_count = get_planes(grid)
    first = (centers[:, None] / stride - (grid.offset + (side - 1) / 2)).round()
    first = torch.minimum(first, cell_count - side).clamp(min=0).long()  # (G, K, 2)
    ticks = first[..., None] + torch.arange(side, device=grid.device)  # (G, K, 2, side)
    exists = ticks < cell_count[..., None]
    column, row = (ticks * exists).unbind(2)
    index = (start[:, None] + row * column_count[:, None])[..., None] + column[:, :, None]
    return index.flatten(1), (exists[:, :, 1, :, None] & exists[:, :, 0, None]).flatten(1)


def compute_nearby_ious(grid: Grid, gt_boxes: Tensor, side: int = 1) -> Tensor:
    """(G, K * side * side) the IoUs of `find_nearby_anchors`."""
    index, exists = find_nearby_anchors(grid, get_centers(gt_boxes), side)
    return compute_iou(gt_boxes[:, None], get_anchor_boxes(grid)[index]) * exists


def find_similar_anchors(anchors: Anchors, gt_boxes: Tensor, count: int) -> Tensor:
    """(G, up to count, 4) the nearest anchor of each shape, the most similar shape first."""
    boxes = get_anchor_boxes(anchors)
    if isinstance(anchors, Grid):
        similarity = compute_shape_iou(get_sizes(gt_boxes)[:, None], get_planes(anchors).shape)
        order = similarity.argsort(dim=1, descending=True, stable=True)[:, :count]
        return boxes[find_nearby_anchors(anchors, get_centers(gt_boxes))[0].gather(1, order)]
    sizes, centers, selected = get_sizes(boxes), get_centers(boxes), []
    for gt_box in gt_boxes:
        similarity = compute_shape_iou(get_sizes(gt_box), sizes)
        distance = compute_squared_distance(centers, get_centers(gt_box))
        for _ in range(count):
            has_best_shape = similarity >= similarity.max() - 1e-4
            selected.append(distance.where(has_best_shape, math.inf).argmin())
            similarity = similarity.masked_fill(has_best_shape, -1)
    return boxes[torch.stack(selected)].view(len(gt_boxes), count, 4)
