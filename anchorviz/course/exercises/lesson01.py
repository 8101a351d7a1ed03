"""Bounding boxes and IoU."""

from functools import partial
from random import Random

import torch
from torch import Tensor

from ...drawing.panel import Panel
from ...geometry.boxes import convert
from ...matching.box_ops import iou
from ...matching.match import Match
from ...utils.i18n import gettext, gettext_noop
from ..grading.exercise import Exercise
from ..grading.mistakes import combined
from .cases import SWAPPED_AXES, make_matrix, sample_boxes, sample_cases
from .panels import create_panel


def convert_boxes(bugs: set[str], boxes: Tensor) -> Tensor:
    center, size = boxes[:, :2], boxes[:, 2:]
    if "swap_axes" in bugs:
        size = size.flip(1)
    if "xywh" in bugs:
        return torch.cat([center, center + size], dim=1)
    half_size = size // 2 if "floor_division" in bugs else size / 2
    if "full_size" in bugs:
        half_size = size
    return torch.cat([center - half_size, center + half_size], dim=1)


def draw_converted_boxes(title: str, boxes: Tensor, result: Tensor) -> Panel:
    panel = create_panel(title, result, boxes[:, :2])
    panel.boxes(result, "object", [f"{x2 - x1:.4g} x {y2 - y1:.4g}" for x1, y1, x2, y2 in result])
    return panel.dots(boxes[:, :2], "focus", gettext("input center (cx, cy)"))


CONVERT = Exercise(
    "convert",
    partial(convert_boxes, set()),
    {
        gettext_noop("a tall box"): (make_matrix([[6, 8, 4, 10]]),),
        gettext_noop("odd sizes"): (make_matrix([[6, 8, 3, 5]]),),
        gettext_noop("normalized coordinates"): (make_matrix([[0.5, 0.4, 0.25, 0.1]]),),
        **sample_cases(lambda rng: (make_matrix(sample_boxes(rng, rng.randint(2, 5))),)),
        gettext_noop("no boxes"): (make_matrix([]),),
    },
    combined(
        convert_boxes,
        {
            gettext_noop(
                "The input is read as xywh. In cxcywh, the first two values are the center."
            ): "xywh",
            gettext_noop(
                "The size is not halved. A corner is half the size away from the center."
            ): "full_size",
            gettext_noop("Half the size is rounded down. Use / instead of //."): "floor_division",
            SWAPPED_AXES: "swap_axes",
        },
    ),
    names=["x1", "y1", "x2", "y2"],
    rows=[[0]],
    picture=draw_converted_boxes,
    forbidden=[convert, "torchvision.ops.boxes.box_convert"],
)

PREDICT_IOU = Exercise(
    "predict_iou",
    1 / 3,
    mistakes={
        gettext_noop(
            "That is the intersection divided by the area of one box. Divide by the union."
        ): 0.5,
        gettext_noop("The union counts the intersection only once."): 0.25,
    },
    hint=gettext_noop(
        "Sketch both boxes. Count the unit squares in their intersection and in their union."
    ),
    tolerance=0.005,
)


def compute_iou(bugs: set[str], a: Tensor, b: Tensor) -> Tensor:
    if "transpose" in bugs:
        a, b = b, a
    if "swap_axes" in bugs:
        b = b[:, [1, 0, 3, 2]]
    size = torch.minimum(a[:, None, 2:], b[:, 2:]) - torch.maximum(a[:, None, :2], b[:, :2])
    size = size + ("intersection+1" in bugs)
    area_a = (a[:, 2:] - a[:, :2] + ("a+1" in bugs)).prod(dim=1)
    area_b = (b[:, 2:] - b[:, :2] + ("b+1" in bugs)).prod(dim=1)
    intersection = (size if "no_clamp" in bugs else size.clamp(min=0)).prod(dim=2)
    if "clamp_area" in bugs:
        intersection = intersection.clamp(min=0)
    union = area_a[:, None] + area_b - (0 if "sum_of_areas" in bugs else intersection)
    return intersection / (union if "no_epsilon" in bugs else union.clamp(min=1e-9))


IOU_BUGS: dict[str, str | list[str]] = {
    gettext_noop(
        "Widths and heights include a +1. Coordinates are continuous, so the width is x2 - x1."
    ): [
        "intersection+1 a+1 b+1",
        "intersection+1 a+1",
        "intersection+1 b+1",
        "intersection+1",
        "a+1 b+1",
        "a+1",
        "b+1",
    ],
    gettext_noop(
        "The intersection has a negative width or height when the boxes do not overlap. "
        "Clamp both at 0 before you multiply them."
    ): ["no_clamp", "no_clamp clamp_area"],
    gettext_noop("The union counts the intersection twice. Subtract it once."): "sum_of_areas",
    gettext_noop("The result is transposed. Rows correspond to a, and columns to b."): "transpose",
    SWAPPED_AXES: "swap_axes",
}
ZERO_UNION = gettext_noop(
    "Two boxes with no area give 0 / 0. Clamp the union at 1e-9, so that their IoU is 0."
)


def make_case(a: list, b: list) -> tuple[Tensor, Tensor]:
    return make_matrix(a), make_matrix(b)


def sample_case(rng: Random) -> tuple[Tensor, Tensor]:
    return make_case(sample_boxes(rng, 4), sample_boxes(rng, rng.randint(3, 5)))


BOX = [0, 0, 4, 6]
IOU_CASES = {
    gettext_noop("overlapping boxes"): make_case([BOX], [[1, 3, 7, 8]]),
    gettext_noop("1 box against 2"): make_case([BOX], [[2, 1, 6, 4], [1, 2, 3, 5]]),
    gettext_noop("touching boxes"): make_case([BOX], [[4, 0, 8, 6]]),
    gettext_noop("no overlap along x"): make_case([BOX], [[6, 1, 9, 5]]),
    gettext_noop("no overlap along x or y"): make_case([[0, 0, 2, 2]], [[4, 4, 6, 6]]),
    gettext_noop("normalized coordinates"): make_case(
        [[0.1, 0.1, 0.5, 0.6]], [[0.3, 0.1, 0.9, 0.4]]
    ),
    gettext_noop("identical tiny boxes"): make_case([[0, 0, 0.09, 0.09]], [[0, 0, 0.09, 0.09]]),
    gettext_noop("negative coordinates"): make_case([[-3, -2, 2, 2]], [[-2, -4, 4, 1]]),
    gettext_noop("identical boxes and a padding box"): make_case([BOX], [BOX, BOX, [0, 0, 0, 0]]),
    **sample_cases(sample_case),
    gettext_noop("no boxes in b"): make_case([BOX], []),
    gettext_noop("no boxes in a"): make_case([], [BOX]),
}


def draw_box_pairs(title: str, a: Tensor, b: Tensor, _: Tensor) -> Panel:
    """Draw only the input. The tables under this picture compare the IoUs."""
    panel = create_panel(gettext("input boxes"), a, b)
    top_left = torch.maximum(a[:, None, :2], b[:, :2])
    bottom_right = torch.minimum(a[:, None, 2:], b[:, 2:])
    intersections = torch.cat([top_left, bottom_right], dim=2)[(bottom_right > top_left).all(dim=2)]
    panel.boxes(intersections, "focus", legend=gettext("intersection"), fill=0.6, bare=True)
    for name, boxes, style in (("a", a, "anchor"), ("b", b, "object")):
        panel.boxes(boxes, style, [f"{name}[{row}]" for row in range(len(boxes))])
        has_no_area = (boxes[:, 2:] == boxes[:, :2]).all(dim=1)
        panel.dots(boxes[has_no_area, :2], "focus", gettext("box with no area"))
    return panel


create_iou_exercise = partial(
    Exercise,
    solution=iou,
    rows=[[0], [1]],
    picture=draw_box_pairs,
    forbidden=[Match.values, "torchvision.ops.boxes.box_iou"],
)
IOU = create_iou_exercise(
    "iou", cases=IOU_CASES, mistakes=combined(compute_iou, IOU_BUGS, styles=["", "no_epsilon"])
)
IOU_BUG = create_iou_exercise(
    "iou_bug",
    cases={
        **IOU_CASES,
        gettext_noop("two boxes with no area"): make_case([[3, 3, 3, 3]], [[3, 3, 3, 3]]),
    },
    mistakes=combined(compute_iou, {**IOU_BUGS, ZERO_UNION: "no_epsilon"}, max_bug_count=3),
)

EXERCISES = [CONVERT, PREDICT_IOU, IOU, IOU_BUG]
