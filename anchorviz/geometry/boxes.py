"""Bounding boxes: formats, IoU and its variants, and regression targets.

A box is four float32 numbers, [x1, y1, x2, y2], on a tensor's last axis. The other axes broadcast,
so `compute_iou(anchors[:, None], gt_boxes)` is the (A, G) matrix of A anchors and G GT boxes.
"""

import math

import torch
from torch import Tensor

from .device import select_device
from .types import ArrayLike, BoxesLike
from .validation import to_boxes, to_tensor

BOX_FORMATS = ("xyxy", "xywh", "cxcywh")
EPSILON = 1e-30  # the smallest area or IoU that counts as nonzero
CIOU_EPSILON = 1e-7  # as in Ultralytics


def get_centers(boxes: Tensor) -> Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def get_sizes(boxes: Tensor) -> Tensor:
    return boxes[..., 2:] - boxes[..., :2]


def create_boxes(centers: Tensor, sizes: Tensor) -> Tensor:
    """xyxy boxes from (..., 2) centers and (..., 2) sizes."""
    half_sizes = sizes / 2
    return torch.cat([centers - half_sizes, centers + half_sizes], -1)


def collapse_inverted(boxes: Tensor) -> Tensor:
    """The same (N, 4) boxes, except that an inverted side gets length 0."""
    return torch.cat([boxes[:, :2], boxes[:, 2:].maximum(boxes[:, :2])], 1)


def compute_area(boxes: Tensor) -> Tensor:
    x1, y1, x2, y2 = boxes.unbind(-1)
    return (x2 - x1) * (y2 - y1)


def compute_intersection(a: Tensor, b: Tensor) -> Tensor:
    """The area that a and b share: the area of a, with its edges clamped into b."""
    ax1, ay1, ax2, ay2 = a.unbind(-1)
    bx1, by1, bx2, by2 = b.unbind(-1)
    width = ax2.clamp(bx1, bx2)
    width -= ax1.clamp(bx1, bx2)
    height = ay2.clamp(by1, by2)
    height -= ay1.clamp(by1, by2)
    return width * height


def compute_iou(a: Tensor, b: Tensor) -> Tensor:
    """Intersection over union. EPSILON makes it 0, and not 0 / 0, for two boxes with no area."""
    intersection = compute_intersection(a, b)
    union = compute_area(a).clamp(min=EPSILON) + compute_area(b)
    union -= intersection
    return intersection / union


def compute_shape_iou(a: Tensor, b: Tensor) -> Tensor:
    """The IoU that boxes of these (..., 2) sizes would have if they shared a center."""
    return compute_iou(create_boxes(torch.zeros_like(a), a), create_boxes(torch.zeros_like(b), b))


def compute_enclosing_size(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The width and height of the smallest box that contains both a and b."""
    ax1, ay1, ax2, ay2 = a.unbind(-1)
    bx1, by1, bx2, by2 = b.unbind(-1)
    return ax2.maximum(bx2) - ax1.minimum(bx1), ay2.maximum(by2) - ay1.minimum(by1)


def compute_giou(a: Tensor, b: Tensor) -> Tensor:
    """Generalized IoU (Rezatofighi et al., 2019): IoU minus the enclosing box's empty fraction."""
    intersection = compute_intersection(a, b)
    union = (compute_area(a) + compute_area(b) - intersection).clamp(min=EPSILON)
    width, height = compute_enclosing_size(a, b)
    enclosing_area = (width * height).clamp(min=EPSILON)
    return intersection / union - (enclosing_area - union) / enclosing_area


def compute_squared_distance(a: Tensor, b: Tensor) -> Tensor:
    """Between (..., 2) points."""
    (ax, ay), (bx, by) = a.unbind(-1), b.unbind(-1)
    return (ax - bx).square_() + (ay - by).square_()


def compute_aspect_angle(boxes: Tensor) -> Tensor:
    """atan(width / height), scaled to [0, 1]."""
    width, height = get_sizes(boxes).unbind(-1)
    return (width / (height + CIOU_EPSILON)).atan() * (2 / math.pi)


def compute_ciou(a: Tensor, b: Tensor) -> Tensor:
    """Complete IoU (Zheng et al., 2020): IoU minus penalties for distance and aspect ratio."""
    iou = compute_iou(a, b)
    width, height = compute_enclosing_size(a, b)
    squared_diagonal = width.square() + height.square() + CIOU_EPSILON
    distance_penalty = compute_squared_distance(get_centers(a), get_centers(b)) / squared_diagonal
    v = (compute_aspect_angle(a) - compute_aspect_angle(b)).square()
    return iou - (distance_penalty + v * (v / (v - iou + (1 + CIOU_EPSILON))))


def contains_points(boxes: Tensor, points: Tensor) -> Tensor:
    """Whether (..., 2) points lie strictly inside boxes."""
    x1, y1, x2, y2 = boxes.unbind(-1)
    x, y = points.unbind(-1)
    return (x1 < x) & (x < x2) & (y1 < y) & (y < y2)


def compute_offsets(anchors: Tensor, boxes: Tensor) -> Tensor:
    """dx, dy: the center's shift, in anchor sizes. dw, dh: the logarithm of the size ratio."""
    anchor_sizes = get_sizes(anchors)
    shift = (get_centers(boxes) - get_centers(anchors)) / anchor_sizes
    return torch.cat([shift, torch.log(get_sizes(boxes) / anchor_sizes)], -1)


def convert(boxes: BoxesLike, source: str, target: str) -> Tensor:
    """Convert (..., 4) boxes between the formats "xyxy", "xywh" and "cxcywh".

    Returns a new float32 tensor. Raises ValueError for another format or shape.
    """
    values = to_tensor(boxes, "boxes")
    if source not in BOX_FORMATS or target not in BOX_FORMATS:
        raise ValueError(f"The formats are {BOX_FORMATS}; got {source!r} and {target!r}.")
    if values.shape[-1:] != (4,):
        raise ValueError(f"boxes must have shape (..., 4), got {tuple(values.shape)}.")
    if source == target:
        return values.clone()
    position, sizes = values[..., :2], values[..., 2:]
    if source == "xyxy":
        xyxy, sizes = values, get_sizes(values)
    elif source == "xywh":
        xyxy = torch.cat([position, position + sizes], -1)
    else:
        xyxy = create_boxes(position, sizes)
    if target == "xyxy":
        return xyxy
    return torch.cat([xyxy[..., :2] if target == "xywh" else get_centers(xyxy), sizes], -1)


def encode(anchors: BoxesLike, boxes: BoxesLike) -> Tensor:
    """The (N, 4) regression targets dx, dy, dw, dh from N xyxy anchors to N xyxy boxes, unscaled.

    Raises ValueError if the counts differ, or if a box is invalid or has no area.
    """
    device = select_device(anchors, boxes)
    anchors, boxes = to_boxes(anchors, "anchors", device), to_boxes(boxes, "boxes", device)
    if len(anchors) != len(boxes):
        raise ValueError(f"encode needs a box per anchor, got {len(boxes)} for {len(anchors)}.")
    offsets = compute_offsets(anchors, boxes)
    if not offsets.isfinite().all():
        row = int((~offsets.isfinite()).nonzero()[0, 0])
        raise ValueError(f"The anchor or the box in row {row} has no area, so no offsets.")
    return offsets


def decode(anchors: BoxesLike, offsets: ArrayLike) -> Tensor:
    """The inverse of `encode`: (N, 4) anchors and (..., N, 4) offsets give (..., N, 4) xyxy boxes.

    Raises ValueError for invalid anchors, or offsets of another shape.
    """
    device = select_device(anchors, offsets)
    anchors, offsets = to_boxes(anchors, "anchors", device), to_tensor(offsets, "offsets", device)
    if offsets.shape[-2:] != anchors.shape:
        raise ValueError(f"offsets must be {tuple(anchors.shape)}, got {tuple(offsets.shape)}.")
    centers = get_centers(anchors) + offsets[..., :2] * get_sizes(anchors)
    return create_boxes(centers, get_sizes(anchors) * offsets[..., 2:].exp())
