"""Checks of tensors that a user computed elsewhere: a bare `gt`, and JDE's three targets."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from ..geometry.anchors import Grid
from ..geometry.boxes import compute_area, compute_iou, create_boxes, decode, get_centers, get_sizes
from ..geometry.scene import Scene
from ..geometry.types import ArrayLike
from ..geometry.validation import to_tensor, validate_limit
from ..utils.i18n import gettext, gettext_noop
from .steps import Steps, describe_targets

MIN_DECODED_IOU = 0.99  # a decoded target with this IoU is its GT box, up to rounding

#: Returns a message in the language that is active when it is called.
type LazyText = Callable[[], str]


def get_assignment_warnings(anchors: Tensor, gt_boxes: Tensor, gt_index: Tensor) -> list[LazyText]:
    """What suggests that a bare `gt` is not what its author thinks."""
    anchors, gt_boxes = anchors[gt_index >= 0], gt_boxes[gt_index[gt_index >= 0]]
    is_disjoint = ((anchors[:, :2] > gt_boxes[:, 2:]) | (anchors[:, 2:] < gt_boxes[:, :2])).any(1)
    disjoint_count, count = int(is_disjoint.sum()), len(anchors)
    if disjoint_count <= count / 4 or disjoint_count < 3 or not compute_area(anchors).any():
        return []
    message = gettext_noop(
        "{disjoint_count:,} of these {count:,} positive anchors do not touch their GT box. "
        "gt must hold each anchor's GT index. If it is JDE's tconf, use av.Match.from_targets. "
        "Or it may be in another anchor order: ours is level, shape, row, column, and "
        "torchvision's is level, row, column, shape."
    )
    return [partial(gettext, message, disjoint_count=disjoint_count, count=count)]


class DecodedTargets(NamedTuple):
    gt_index: Tensor
    ignored: Tensor
    identity: Tensor
    strays: Tensor
    describe: Callable[[], Steps]
    warnings: list[LazyText]


def flatten_target(name: str, target: ArrayLike, grid: Grid, width: int) -> Tensor:
    """One image's target, or a list with one for each level, as (A, width)."""
    dtype = torch.float32 if name == "tbox" else torch.long
    levels = target if isinstance(target, Sequence) else [target]
    values = torch.cat([to_tensor(v, name, grid.device, dtype).detach().flatten() for v in levels])
    if len(values) != len(grid) * width:
        raise ValueError(
            f"{name} has {len(values):,} numbers, but {grid} needs {len(grid) * width:,}. "
            f"Give one image, as in {name}[0], and the grid of the same level or levels."
        )
    return values.view(-1, width)


def decode_targets(
    grid: Grid, scene: Scene, tconf: ArrayLike, tbox: ArrayLike, tid: ArrayLike
) -> DecodedTargets:
    """Find each positive anchor's GT box, by decoding its regression targets."""
    labels = flatten_target("tconf", tconf, grid, 1)[:, 0]
    ids = flatten_target("tid", tid, grid, 1)[:, 0]
    positives, gt_boxes = (labels > 0).nonzero()[:, 0], scene.boxes
    if len(positives) and not len(gt_boxes):
        raise ValueError(f"tconf has {len(positives)} positives, but this scene has no GT boxes.")
    validate_limit("candidates", len(positives), len(gt_boxes))
    decoded = decode(grid[positives], flatten_target("tbox", tbox, grid, 4)[positives])[:, None]
    # JDE clamps a GT box's center to the level's last grid point, which is not an error.
    last_points = [[(v.cols - 1) * v.stride, (v.rows - 1) * v.stride] for v in grid.levels]
    last_point = decoded.new_tensor(last_points)[grid.level_of[positives], None]
    clamped_centers = get_centers(gt_boxes).clamp(min=0).minimum(last_point)
    clamped_iou = compute_iou(decoded, create_boxes(clamped_centers, get_sizes(gt_boxes)))
    iou = compute_iou(decoded, gt_boxes).maximum(clamped_iou).nan_to_num(0)  # (positives, G)
    has_same_id = (ids[positives, None] == scene.ids).float()
    distance = (get_centers(grid[positives])[:, None] - get_centers(gt_boxes)).norm(dim=2)
    rank = torch.where(iou >= MIN_DECODED_IOU, 2 + has_same_id, iou.where(iou > 0, -distance))
    gt_index = torch.full_like(labels, -1)
    gt_index[positives] = rank.argmax(1) if len(positives) else positives

    strays = positives[~(iou >= MIN_DECODED_IOU).any(1)]
    is_wrong_id = (ids[positives] >= 0) & (ids[positives] != scene.ids[gt_index[positives]])
    wrong_ids = positives[is_wrong_id & (scene.ids >= 0).any()]
    warnings = describe_wrong_targets(strays.tolist(), wrong_ids.tolist(), len(positives))
    identity = gt_index.where(ids >= 0, -1)
    describe = partial(describe_targets, strays, positives, labels < 0)
    return DecodedTargets(gt_index, labels < 0, identity, strays, describe, warnings)


def describe_wrong_targets(strays: list[int], wrong_ids: list[int], total: int) -> list[LazyText]:
    if strays:
        count, anchor = len(strays), strays[0]
        message = gettext_noop(
            "Targets that decode to no GT box: {count:,} of {total:,}, first at anchor {anchor}. "
            "Each is drawn with the GT box that it comes nearest to."
        )
        return [partial(gettext, message, count=count, total=total, anchor=anchor)]
    if wrong_ids:
        count, anchor = len(wrong_ids), wrong_ids[0]
        message = gettext_noop(
            "Targets whose tid is not their GT box's identity: {count:,} of {total:,}, first at "
            "anchor {anchor}."
        )
        return [partial(gettext, message, count=count, total=total, anchor=anchor)]
    return []
