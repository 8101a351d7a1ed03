"""JDE's build_targets_thres. The argument names are JDE's."""

from functools import partial
from itertools import product
from random import Random
from typing import Any

import torch
from torch import Tensor

from ...drawing.panel import Panel
from ...geometry.boxes import convert, encode
from ...matching.box_ops import iou
from ...matching.rules.jde import jde
from ...matching.training import build_targets_thres
from ...utils.i18n import gettext, gettext_noop
from ..grading.exercise import Exercise
from ..grading.mistakes import combined
from .cases import SWAPPED_AXES, make_matrix, sample_cases
from .panels import create_grid_panel, draw_mask_table

ROWS, COLS = 4, 8
INCLUSIVE = gettext_noop(
    "An IoU equal to a threshold gets the wrong label. In JDE it is in no mask: positive means "
    "above fg, negative below bg, and ignored above bg and below fg. None of them uses >= or <=."
)


def sample_labels(rng: Random) -> list[list[float]]:
    ranges = (0, 1), (0, 1), (0.2, 0.9), (0.2, 0.9)
    return [[0, 20 - row, *(rng.uniform(*bounds) for bounds in ranges)] for row in range(3)]


LABELS: dict[str, list[list[float]]] = {
    gettext_noop("one person"): [[0, 7, 0.53, 0.45, 0.3, 0.6]],
    gettext_noop("an IoU of exactly 0.5"): [[0, 7, 0.5, 0.5, 0.25, 0.5]],
    gettext_noop("an IoU of exactly 0.4"): [[0, 7, 0.5, 0.5, 0.625, 1]],
    gettext_noop("a center past the last grid point"): [[0, 7, 0.97, 0.9, 0.25, 0.9]],
    gettext_noop("a center before the first grid point"): [[0, 7, -0.04, -0.1, 0.25, 0.9]],
    gettext_noop("a GT box larger than the image"): [[0, 7, 0.5, 0.5, 0.25, 1.2]],
    gettext_noop("identity -1"): [[0, -1, 0.5, 0.5, 0.25, 0.9]],
    gettext_noop("identity 0"): [[0, 0, 0.5, 0.5, 0.25, 0.9]],
    gettext_noop("class 2"): [[2, 7, 0.5, 0.5, 0.25, 0.9]],
    **sample_cases(sample_labels),
}


def scale_labels(bugs: set[str], labels: Tensor, nGh: int, nGw: int) -> Tensor:
    grid_size = labels.new_tensor([nGh, nGw] if "swap_axes" in bugs else [nGw, nGh])
    centers = labels[:, 2:4] * grid_size
    if "no_lower_clamp" not in bugs:
        centers = centers.clamp(min=0)
    if "no_upper_clamp" not in bugs:
        centers = centers.minimum(grid_size if "off_by_one" in bugs else grid_size - 1)
    return torch.cat([centers, labels[:, 4:6] * grid_size], dim=1)


def draw_scaled_labels(title: str, _: Tensor, nGh: int, nGw: int, result: Tensor) -> Panel:
    boxes = convert(result, "cxcywh", "xyxy")
    panel = create_grid_panel(title, nGh, nGw, 1, boxes).boxes(boxes, "object")
    panel.dots(list(product(range(nGw), range(nGh))), "background", gettext("grid point"))
    return panel.dots(result[:, :2], "focus", gettext("GT box center"))


SCALING_BUGS: dict[str, str | list[str]] = {
    SWAPPED_AXES: "swap_axes",
    gettext_noop("The centers are not clamped to the last grid points, nGw - 1 and nGh - 1."): [
        "off_by_one",
        "no_upper_clamp",
    ],
    gettext_noop("The centers are not clamped at 0."): "no_lower_clamp",
    gettext_noop(
        "The centers are not clamped. Clamp x to the range 0 to nGw - 1, and y to 0 to nGh - 1."
    ): "no_lower_clamp no_upper_clamp",
}
CELLS_BUG = Exercise(
    "cells_bug",
    partial(scale_labels, set()),
    {
        **{name: (make_matrix(rows, 6), ROWS, COLS) for name, rows in LABELS.items()},
        gettext_noop("a tall feature map"): (make_matrix([[0, 7, 0.9, 0.95, 0.3, 0.6]], 6), 9, 5),
    },
    combined(scale_labels, SCALING_BUGS, max_bug_count=3),
    names=["x", "y", "w", "h"],
    rows=[[0]],
    picture=draw_scaled_labels,
)


def compute_masks(bugs: set[str], iou_map: Tensor, fg: float, bg: float) -> tuple:
    if "fixed_thresholds" in bugs:
        fg, bg = 0.5, 0.4
    positive = iou_map >= fg if ">=fg" in bugs else iou_map > fg
    negative = iou_map <= bg if "<=bg" in bugs else iou_map < bg
    above_bg = iou_map >= bg if ">=bg" in bugs else iou_map > bg
    below_fg = iou_map <= fg if "<=fg" in bugs else iou_map < fg
    ignored = above_bg | below_fg if "or" in bugs else above_bg & below_fg
    return (positive, ignored, negative) if "swap_masks" in bugs else (positive, negative, ignored)


def sample_mask_case(rng: Random) -> tuple:
    return make_matrix([rng.randrange(9) / 8 for _ in range(12)], 4), 0.75, 0.375


def draw_masks(title: str, iou_map: Tensor, fg: float, bg: float, result: tuple) -> Panel:
    title = gettext("{title}: fg {fg}, bg {bg}", title=title, fg=fg, bg=bg)
    return draw_mask_table(title, {"IoU": iou_map}, MASK_NAMES, result)


MASK_NAMES = [gettext_noop("positive"), gettext_noop("negative"), gettext_noop("ignored")]
INCLUSIVE_FLAGS = product(["", ">=fg"], ["", "<=bg"], ["", ">=bg"], ["", "<=fg"])
MASKS = Exercise(
    "masks",
    partial(compute_masks, set()),
    {
        gettext_noop("IoUs far from the thresholds"): (make_matrix([0.1, 0.3, 0.7], 3), 0.5, 0.25),
        gettext_noop("IoUs equal to the thresholds"): (make_matrix([0.25, 0.5], 2), 0.5, 0.25),
        gettext_noop("IoUs near the thresholds"): (
            make_matrix([0.249, 0.251, 0.499, 0.501], 4),
            0.5,
            0.25,
        ),
        **sample_cases(sample_mask_case),
    },
    combined(
        compute_masks,
        {
            INCLUSIVE: [" ".join(flags) for flags in INCLUSIVE_FLAGS if any(flags)],
            gettext_noop(
                "The thresholds are fixed at 0.5 and 0.4. Use fg and bg."
            ): "fixed_thresholds",
            gettext_noop("An ignored anchor must meet both conditions. Use & instead of |."): "or",
            gettext_noop(
                "The masks are in the wrong order. Return positive, negative, ignored."
            ): "swap_masks",
        },
    ),
    names=MASK_NAMES,
    picture=draw_masks,
)

PREDICT_GAP = Exercise(
    "predict_gap",
    [0, 0, -1, 0, 1],
    hint=gettext_noop("tconf is initialized to 0, and every comparison is strict (> or <)."),
)


def build_targets(
    bugs: set[str], target: list[Tensor], anchor_wh: Tensor, nA: int, _: int, nGh: int, nGw: int
) -> tuple:
    offset = 0.5 if "cell_centers" in bugs else 0
    indices = product(anchor_wh.tolist(), range(nGh), range(nGw))
    anchors = anchor_wh.new_tensor([[x + offset, y + offset, w, h] for (w, h), y, x in indices])
    anchors = convert(anchors, "cxcywh", "xyxy")
    tconf = anchors.new_zeros(len(target), len(anchors))
    tbox = anchors.new_zeros(len(target), len(anchors), 4)
    tid = tconf - 1
    for image_index, labels in enumerate(target):
        if len(labels) == 0:
            if "stop_at_empty_image" in bugs:
                break
            continue
        tconf_row, tbox_row, tid_row = (
            tensor[0 if f"{name}[0]" in bugs else image_index]
            for name, tensor in {"tconf": tconf, "tbox": tbox, "tid": tid}.items()
        )
        gt_boxes = convert(scale_labels(bugs, labels, nGh, nGw), "cxcywh", "xyxy")
        max_iou, gt_index = iou(anchors, gt_boxes).max(dim=1)
        positive, negative, ignored = compute_masks(bugs, max_iou, 0.5, 0.4)
        if "write_negatives" in bugs:  # matters only if several images write to one row
            tconf_row[negative] = 0
        tconf_row[ignored] = 0 if "no_ignored" in bugs else -1
        tconf_row[positive] = 1
        tbox_row[positive] = encode(anchors[positive], gt_boxes[gt_index[positive]])
        identities = labels[gt_index, 0 if "class_as_id" in bugs else 1]
        if "index_as_id" in bugs:
            identities = gt_index.float()
        tid_row[positive] = identities[positive]
    shape = len(target), nA, nGh, nGw
    return tconf.view(shape), tbox.view(*shape, 4), tid.view(*shape, 1)


def make_batch(*images: list, shapes: tuple = (2, 4, 4, 2), size: tuple = (ROWS, COLS)) -> tuple:
    anchor_wh = make_matrix(shapes, 2)
    return [make_matrix(rows, 6) for rows in images], anchor_wh, len(anchor_wh), 1, *size


def draw_tconf(title: str, target: list[Tensor], *arguments: Any) -> Panel:
    """Draw tconf and the GT centers, with a column per anchor shape and a row per image."""
    *_, nA, _, nGh, nGw, (tconf, _, _) = arguments
    tiled = torch.cat([torch.cat(list(shapes), dim=1) for shapes in tconf]).long()
    title = gettext("{title}: tconf, one map per anchor shape", title=title)
    panel = Panel(tiled.shape[::-1], title).cells(tiled)
    for (image_index, labels), shape_index in product(enumerate(target), range(nA)):
        origin = torch.tensor([shape_index * nGw, image_index * nGh] * 2)
        panel.boxes(origin + torch.tensor([0, 0, nGw, nGh]), "ink", width=2)
        # Each cell is drawn centered on its grid point. A dot would cover the cell's value.
        points = scale_labels(set(), labels, nGh, nGw)[:, :2].round()
        cell_boxes = origin + torch.cat([points, points + 1], dim=1)
        legend = gettext("grid point nearest to a GT center")
        panel.boxes(cell_boxes, "focus", legend=legend, width=1.5)
    return panel


TARGETS = Exercise(
    "build_targets_thres",
    build_targets_thres,
    {
        **{name: make_batch(rows) for name, rows in LABELS.items()},
        gettext_noop("a batch of two images"): make_batch(LABELS["one person"], LABELS["random 0"]),
        gettext_noop("a batch with an empty image"): make_batch(
            LABELS["one person"], [], LABELS["random 0"]
        ),
        gettext_noop("several empty images"): make_batch(
            [], LABELS["random 1"], [], LABELS["random 3"], []
        ),
        gettext_noop("three anchor shapes"): make_batch(
            LABELS["random 2"], shapes=(1, 1, 2, 4, 5, 3)
        ),
        gettext_noop("a tall feature map"): make_batch(
            [[0, 7, 0.35, 0.6, 0.3, 0.55]], shapes=(1, 3), size=(5, 3)
        ),
    },
    combined(
        build_targets,
        {
            **SCALING_BUGS,
            INCLUSIVE: [">=fg", "<=fg", ">=fg >=bg", ">=bg <=fg"],
            gettext_noop(
                "An IoU of exactly 0.4 is ignored, but it must be negative. Use > instead of >=, "
                "and compare tensors: .item() turns a float32 0.4 into 0.40000001."
            ): ">=bg",
            gettext_noop(
                "No anchor is ignored. Set tconf to -1 between the two thresholds."
            ): "no_ignored",
            gettext_noop(
                "The anchor centers include a +0.5. JDE uses integer grid points."
            ): "cell_centers",
            gettext_noop(
                "tid holds the GT class. The identity is column 1 of target."
            ): "class_as_id",
            gettext_noop(
                "tid holds the GT index. The identity is column 1 of target."
            ): "index_as_id",
            gettext_noop(
                "The images after an empty image are not processed. "
                "Skip only the empty image: use `continue` instead of `break` or `return`."
            ): "stop_at_empty_image",
            gettext_noop(
                "A later image's targets are written at batch index 0. "
                "Index tconf, tbox and tid with the index of the current image."
            ): [
                "tconf[0]",
                "tconf[0] write_negatives",
                "tbox[0]",
                "tid[0]",
                "tbox[0] tid[0]",
                "tconf[0] tbox[0] tid[0]",
                "tconf[0] tbox[0] tid[0] write_negatives",
            ],
        },
    ),
    names=["tconf", "tbox", "tid"],
    picture=draw_tconf,
    forbidden=[jde],
)

EXERCISES = [CELLS_BUG, MASKS, PREDICT_GAP, TARGETS]
