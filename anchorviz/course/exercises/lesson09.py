"""Anchor-free assigners."""

from functools import partial
from random import Random

import torch
from torch import Tensor

from ...drawing.panel import Panel
from ...utils.i18n import gettext, gettext_noop
from ..grading.exercise import Exercise
from ..grading.mistakes import combined
from .cases import make_matrix, sample_boxes, sample_cases
from .panels import create_panel

PREDICT_RATIO = Exercise(
    "predict_ratio",
    [1, 0, 1, 0],
    mistakes={
        gettext_noop("An anchor also fails if its width or height is 4 times too large."): (
            [1, 0, 1, 1]
        ),
        gettext_noop("The first shape passes: both of its ratios are below 4."): [0, 0, 1, 0],
    },
    hint=gettext_noop(
        "Divide the larger width by the smaller width, and do the same for the heights. "
        "Both ratios must be below 4."
    ),
)

PREDICT_LEVEL = Exercise(
    "predict_level",
    16,
    mistakes={
        gettext_noop("Use the distance to the farthest edge, not the height of the GT box."): 32
    },
    hint=gettext_noop(
        "Find the distance from the center to the farthest edge. "
        "Which pyramid level's range contains it?"
    ),
)


def decode_distances(bugs: set[str], points: Tensor, edges: Tensor) -> Tensor:
    left_top, right_bottom = edges[:, :2], edges[:, 2:]
    if "swap_axes" in bugs:
        left_top, right_bottom = left_top.flip(1), right_bottom.flip(1)
    top_left = points + left_top if "wrong_sign" in bugs else points - left_top
    bottom_right = (left_top if "return_xywh" in bugs else points) + right_bottom
    return torch.cat([top_left, bottom_right], dim=1)


def sample_edges_case(rng: Random) -> tuple:
    count = rng.randint(1, 4)
    points = [[rng.randint(5, 12), rng.randint(5, 12)] for _ in range(count)]
    return make_matrix(points, 2), make_matrix([rng.randint(1, 5) for _ in range(4 * count)])


def draw_decoded_boxes(title: str, points: Tensor, _: Tensor, boxes: Tensor) -> Panel:
    indices = list(range(len(points)))
    panel = create_panel(title, points, boxes).boxes(boxes, "object", of=indices)
    return panel.dots(points, "foreground", gettext("input point"), of=indices)


EDGES = Exercise(
    "edges",
    partial(decode_distances, set()),
    {
        gettext_noop("one point"): (make_matrix([6, 8], 2), make_matrix([1, 2, 3, 5])),
        gettext_noop("a box that leaves the image"): (
            make_matrix([2, 2], 2),
            make_matrix([4.5, 3, 1, 0.5]),
        ),
        **sample_cases(sample_edges_case),
        gettext_noop("no points"): (make_matrix([], 2), make_matrix([])),
    },
    combined(
        decode_distances,
        {
            gettext_noop(
                "The left and top distances are added to the point. Subtract them."
            ): "wrong_sign",
            gettext_noop(
                "The result is xywh. x2 and y2 must be coordinates, not sizes."
            ): "return_xywh",
            gettext_noop(
                "x and y are swapped. Left and right go with x; top and bottom go with y."
            ): "swap_axes",
        },
    ),
    names=["x1", "y1", "x2", "y2"],
    rows=[[0, 1]],
    picture=draw_decoded_boxes,
)


def encode_centers(bugs: set[str], boxes: Tensor, stride: int) -> tuple:
    corners = boxes.view(-1, 2, 2) / stride
    center = corners[:, 0] if "use_corner" in bugs else corners.mean(dim=1)
    cell = center.round() if "round" in bugs else center.floor()
    offset = center - cell - (0.5 if "from_cell_center" in bugs else 0)
    return cell.flip(1) if "row_first" in bugs else cell, offset * (
        stride if "pixels" in bugs else 1
    )


def sample_center_case(rng: Random) -> tuple:
    return make_matrix(sample_boxes(rng, 3)) * 3, rng.choice([2, 4, 8])


CENTER = Exercise(
    "centre",
    partial(encode_centers, set()),
    {
        gettext_noop("one box"): (make_matrix([6, 10, 16, 32]), 4),
        gettext_noop("a center on a cell border"): (make_matrix([4, 0, 12, 32]), 8),
        **sample_cases(sample_center_case),
        gettext_noop("no boxes"): (make_matrix([]), 4),
    },
    combined(
        encode_centers,
        {
            gettext_noop(
                "The cell index is rounded to the nearest integer. Round it down."
            ): "round",
            gettext_noop("The offset is in pixels. It must be in cells, from 0 to 1."): "pixels",
            gettext_noop(
                "The offset starts at the cell's center. Use its top-left corner."
            ): "from_cell_center",
            gettext_noop(
                "The cell is returned as (row, column). Return (column, row)."
            ): "row_first",
            gettext_noop(
                "The top-left corner of the box is used. Compute its center."
            ): "use_corner",
        },
    ),
    hint=gettext_noop("Divide the centers by stride, and return two tensors: cell, offset."),
    names=["cell", "offset"],
    rows=[[0]],
)

EXERCISES = [PREDICT_RATIO, PREDICT_LEVEL, EDGES, CENTER]
