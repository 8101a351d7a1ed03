"""Conversion and validation of inputs. Every failure is a ValueError that names the argument."""

import math
from collections.abc import Sequence
from numbers import Integral

import numpy as np
import torch
from torch import Tensor

from .device import CPU, select_device
from .types import ArrayLike, BoxesLike, SizeLike

MAX_COORDINATE = 1e18  # an area must fit in a float32
MAX_NUMPY_COORDINATES = 4096  # for fewer, the cost of a call matters most, and NumPy's is lower
LIMITS = {
    "anchors in a grid": 25_000_000,
    "anchor-GT pairs": 5_000_000_000,
    "GT boxes": 10_000_000,
    "anchors in a batch": 100_000_000,
    "entries in an IoU matrix": 500_000_000,
    "entries in a metric matrix": 250_000_000,
    "pairs in center regions": 25_000_000,
    "candidates": 10_000_000,
    "entries in a cost matrix": 100_000_000,
}


def to_tensor(
    values: BoxesLike,
    name: str,
    device: torch.device | None = None,
    dtype: torch.dtype = torch.float32,
) -> Tensor:
    """Convert numbers in any container. A Scene or a Grid gives its boxes."""
    data = getattr(values, "boxes", values)
    try:
        if isinstance(data, np.ndarray):
            data = data.copy()  # torch rejects a reversed array, and shares any other's memory
        if isinstance(data, list | tuple) and data and torch.is_tensor(data[0]):
            data = torch.stack(list(data))
        return torch.as_tensor(data, dtype=dtype, device=device or select_device(data))
    except (TypeError, ValueError, RuntimeError) as error:
        raise ValueError(f"{name} must be numbers in rows of equal length: {error}") from None


def to_exact_tensor(values: ArrayLike, name: str) -> Tensor:
    """Convert a table that holds class or identity numbers, which float32 would round."""
    if isinstance(values, Tensor):
        return values.detach()
    return to_tensor(values, name, CPU, torch.float64).detach()


def to_xyxy(
    values: BoxesLike, name: str, device: torch.device | None = None, allow_batch: bool = False
) -> Tensor:
    """Convert to (N, 4) boxes, or (B, N, 4) if allowed. The coordinates are not validated."""
    boxes = to_tensor(values, name, device)
    if boxes.shape == (0,):
        boxes = boxes.view(0, 4)
    if not 2 <= boxes.ndim <= 2 + allow_batch or boxes.shape[-1] != 4:
        raise ValueError(
            f"{name} must have shape (N, 4), one [x1, y1, x2, y2] per row, got "
            f"{tuple(boxes.shape)}. Wrap a single box in a list; drop class or score columns."
        )
    if hasattr(values, "canvas_size") and hasattr(values, "format"):  # torchvision's BoundingBoxes
        from torchvision.ops import box_convert

        return box_convert(boxes.as_subclass(Tensor), values.format.name.lower(), "xyxy")
    return boxes


def to_boxes(values: BoxesLike, name: str = "boxes", device: torch.device | None = None) -> Tensor:
    """A validated copy of (N, 4) xyxy boxes."""
    on_host = isinstance(values, list | tuple | np.ndarray)  # validated before they go to a GPU
    boxes = to_xyxy(values, name, CPU if on_host else None)
    validate_boxes(**{name: boxes})
    return boxes.to(device or select_device(values), copy=True)


def validate_boxes(**named_boxes: Tensor) -> dict[str, float]:
    """Reject inverted and non-finite boxes, with one host synchronization for all tensors.

    Returns the largest coordinate of each tensor that is not empty.
    """
    named_boxes = {name: boxes.detach() for name, boxes in named_boxes.items() if boxes.numel()}
    rows = measure_boxes([*named_boxes.values()])
    for (name, boxes), (min_side, low, high) in zip(named_boxes.items(), rows):
        if not (min_side >= 0 and -MAX_COORDINATE < low <= high < MAX_COORDINATE):
            raise ValueError(describe_invalid_box(name, boxes))
    return {name: high for name, (_, _, high) in zip(named_boxes, rows)}


def measure_boxes(tensors: list[Tensor]) -> list[list[float]]:
    """Each tensor's shortest side, lowest coordinate and highest coordinate."""
    if all(boxes.is_cpu and boxes.numel() <= MAX_NUMPY_COORDINATES for boxes in tensors):
        with np.errstate(all="ignore"):
            return [
                [float(x) for x in ((b[..., 2:] - b[..., :2]).min(), b.min(), b.max())]
                for b in map(Tensor.numpy, tensors)
            ]
    statistics = []
    for boxes in tensors:
        statistics += [(boxes[..., 2:] - boxes[..., :2]).amin(), *boxes.aminmax()]
    return torch.stack(statistics).view(-1, 3).tolist()


def describe_invalid_box(name: str, boxes: Tensor) -> str:
    is_finite = (boxes.abs() < MAX_COORDINATE).all(-1)
    is_ordered = (boxes[..., 2:] >= boxes[..., :2]).all(-1)
    *image, row = index = (~(is_finite & is_ordered)).nonzero()[0].tolist()
    location = f"{name} image {image[0]}, row {row}" if image else f"{name} row {row}"
    location += f", {boxes[*index].tolist()},"
    if is_finite[*index]:
        return f"{location} is inverted: x2 < x1 or y2 < y1. If it is xywh, use av.convert."
    return f"{location} is not finite, or far too large. Was something divided by zero?"


def validate_units(name: str, boxes: Tensor, max_coordinate: float, other_max: float) -> None:
    """Reject boxes that are fractions of the image, when the other boxes are in pixels."""
    if max_coordinate <= 2 and other_max >= 10 and (boxes % 1 != 0).any():
        raise ValueError(
            f"{name} look normalized: their largest coordinate is {max_coordinate:.3g}, but the "
            f"boxes that they are matched with reach {other_max:.4g} pixels. Multiply x by the "
            "image's width and y by its height."
        )


def to_size(size: SizeLike) -> tuple[int, int]:
    """A validated (width, height). A Scene gives its own."""
    sides = getattr(size, "size", size) if hasattr(size, "boxes") else size
    values = sides.tolist() if isinstance(sides, Tensor | np.ndarray) else sides
    if not (isinstance(values, Sequence) and [1 <= n < 2**24 for n in values] == [True, True]):
        raise ValueError(f"size must be (width, height) in pixels, got {size!r}.")
    return int(values[0]), int(values[1])


def to_shapes(sides: ArrayLike, name: str) -> list[list[float]]:
    """A validated list of (width, height)."""
    table = to_tensor(sides, name, CPU)
    shapes = table.tolist()
    if table.shape[1:] != (2,) or not shapes or not all(0 < n < 1e9 for s in shapes for n in s):
        raise ValueError(f"{name} must be a list of positive (width, height), got {shapes}.")
    return shapes


def validate_thresholds(**thresholds: float) -> None:
    """Each must lie in [0, 1], and the second (background) must not exceed the first."""
    for name, value in thresholds.items():
        if not 0 <= value <= 1:
            raise ValueError(f"{name} is an IoU, so it must be from 0 to 1, got {value}.")
    if len(thresholds) > 1:
        (fg_name, fg), (bg_name, bg), *_ = thresholds.items()
        if bg > fg:
            raise ValueError(
                f"{bg_name}={bg} is above {fg_name}={fg}. Lower {bg_name} too, to {fg} or less."
            )


def validate_count(name: str, count: int) -> None:
    if not isinstance(count, Integral) or count < 1:
        raise ValueError(f"{name} must be an integer >= 1, got {count!r}.")


def validate_limit(limit_name: str, *factors: int) -> None:
    """Reject a size, the product of `factors`, that exceeds an entry of LIMITS."""
    if math.prod(factors) > LIMITS[limit_name]:
        size = " x ".join(f"{factor:,}" for factor in factors)
        raise ValueError(f"{size} exceeds the limit of {LIMITS[limit_name]:,} {limit_name}.")


def validate_problem_size(anchor_count: int, gt_count: int, batch_size: int = 1) -> None:
    validate_limit("GT boxes", gt_count)
    validate_limit("anchor-GT pairs", anchor_count, gt_count)
    validate_limit("anchors in a batch", batch_size, anchor_count)
