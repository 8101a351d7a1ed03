"""Tensors that depend only on a Grid, computed once for each."""

from collections.abc import Callable
from functools import wraps
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from ..geometry.anchors import Anchors, Grid, get_anchor_boxes, get_anchor_centers
from ..geometry.device import upload


def cache_per_grid[AnchorsT, T](function: Callable[[AnchorsT], T]) -> Callable[[AnchorsT], T]:
    """Keep the result for as long as the Grid lives. Plain tensors are not cached."""
    results: WeakKeyDictionary[Grid, T] = WeakKeyDictionary()

    @wraps(function)
    def get_result(anchors: AnchorsT) -> T:
        if not isinstance(anchors, Grid):
            return function(anchors)
        if anchors not in results:
            results[anchors] = function(anchors)
        return results[anchors]

    return get_result


@cache_per_grid
def get_rounded_centers(anchors: Anchors) -> Tensor:
    """(A, 2) without the corners' rounding error, so that shapes which share a center tie."""
    unit = torch.exp2(get_anchor_boxes(anchors).abs().max().clamp(min=1e-9).log2().ceil() - 20)
    return (get_anchor_centers(anchors) / unit).round() * unit


@cache_per_grid
def get_points(grid: Grid) -> Tensor:
    """(A, 3) each anchor's x, y and stride."""
    return torch.stack([*grid.centres.unbind(1), grid.strides], 1)


class Planes(NamedTuple):
    """A plane is one shape on one level. A Grid has K."""

    shape: Tensor  # (K, 2) width, height
    cell_count: Tensor  # (K, 2) columns, rows
    stride: Tensor  # (K, 1)
    start: Tensor  # (K,) the index of the plane's first anchor
    column_count: Tensor  # (K,) as integers


class HostPlanes(NamedTuple):
    """`Planes` in NumPy, shaped to broadcast with (2, G, K) arrays of x and y."""

    shape: np.ndarray  # (2, 1, K)
    cell_count: np.ndarray  # (2, 1, K)
    stride: np.ndarray  # (K,)
    start: np.ndarray  # (K,)


@cache_per_grid
def get_host_planes(grid: Grid) -> HostPlanes:
    rows = [(*shape, v.cols, v.rows, v.stride) for v in grid.levels for shape in v.shapes]
    table = np.array(rows, float).T[:, None]
    cell_count = table[2:4].astype(int)
    sizes = cell_count.prod(0)[0]
    return HostPlanes(table[:2], cell_count, table[4, 0], sizes.cumsum() - sizes)


@cache_per_grid
def get_planes(grid: Grid) -> Planes:
    shape, cell_count, stride, start = get_host_planes(grid)
    floats = [x.astype(np.float32) for x in (shape[:, 0].T, cell_count[:, 0].T, stride[:, None])]
    arrays = *floats, start, cell_count[0, 0]
    return Planes(*(upload(torch.from_numpy(array), grid.device) for array in arrays))
