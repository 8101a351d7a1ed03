"""Regression targets and identities."""

from functools import partial
from random import Random

import torch
from torch import Tensor

from ...drawing.panel import Panel
from ...drawing.style import PALETTE
from ...geometry.boxes import convert, decode, encode
from ...matching.match import Match
from ...utils.i18n import gettext, gettext_noop
from ..grading.exercise import Exercise
from ..grading.mistakes import combined
from .cases import make_matrix, make_vector, sample_boxes, sample_cases
from .panels import create_panel, draw_mask_table

PREDICT_OFFSETS = Exercise(
    "predict_offsets",
    [0.5, 0, 0, 0.693],
    mistakes={
        gettext_noop("dh is the logarithm of the height ratio."): [0.5, 0, 0, 2],
        gettext_noop("dw and dh are the logarithms of the size ratios."): [0.5, 0, 1, 2],
        gettext_noop("Use the natural logarithm, not base 10."): [0.5, 0, 0, 0.301],
    },
    hint=gettext_noop(
        "dx and dy are divided by the anchor's size. dw and dh are natural logarithms."
    ),
    tolerance=0.0075,  # 0.69 and 0.7 both pass
)


def split_boxes(bugs: set[str], boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Return the centers and the sizes of xyxy boxes."""
    if "no_conversion" not in bugs:
        boxes = convert(boxes, "xyxy", "xywh" if "use_corners" in bugs else "cxcywh")
    return boxes[:, :2], boxes[:, 2:]


def encode_boxes(bugs: set[str], anchors: Tensor, boxes: Tensor) -> Tensor:
    if "swap_arguments" in bugs:
        anchors, boxes = boxes, anchors
    anchor_center, anchor_size = split_boxes(bugs, anchors)
    gt_center, gt_size = split_boxes(bugs, boxes)
    shift, ratio = gt_center - anchor_center, gt_size / anchor_size
    if "no_division" not in bugs:
        shift = shift / (gt_size if "use_gt_size" in bugs else anchor_size)
    return torch.cat([shift, ratio if "no_log" in bugs else ratio.log()], dim=1)


def decode_boxes(bugs: set[str], anchors: Tensor, offsets: Tensor) -> Tensor:
    anchor_center, anchor_size = split_boxes(bugs, anchors)
    shift, scale = offsets[:, :2], offsets[:, 2:]
    size = anchor_size * (scale if "no_exp" in bugs else scale.exp())
    if "no_multiplication" not in bugs:
        shift = shift * (size if "use_decoded_size" in bugs else anchor_size)
    center = anchor_center + shift
    if "return_cxcywh" in bugs:
        return torch.cat([center, size], dim=1)
    return torch.cat([center - size / 2, center + size / 2], dim=1)


def sample_encode_case(rng: Random) -> tuple:
    count = rng.randint(1, 5)
    return make_matrix(sample_boxes(rng, count)), make_matrix(sample_boxes(rng, count))


def sample_decode_case(rng: Random) -> tuple:
    count = rng.randint(1, 5)
    offsets = [rng.randint(-5, 5) / 10 for _ in range(4 * count)]
    return make_matrix(sample_boxes(rng, count)), make_matrix(offsets)


def draw_decoded(title: str, anchors: Tensor, _: Tensor, boxes: Tensor) -> Panel:
    panel = create_panel(title, anchors, boxes).boxes(anchors, legend=gettext("anchor"))
    return panel.boxes(boxes, "focus", legend=gettext("decoded box"), fill=0.4).arrows(
        anchors, boxes
    )


def draw_encoded(title: str, anchors: Tensor, boxes: Tensor, offsets: Tensor) -> Panel:
    panel = draw_decoded(title, anchors, offsets, decode_boxes(set(), anchors, offsets))
    return panel.boxes(boxes, "object", [gettext("GT box")] * len(boxes), color=PALETTE[0])


ANCHOR, NORMALIZED_ANCHOR = make_matrix([2, 2, 6, 10]), make_matrix([0.1, 0.1, 0.5, 0.6])
ENCODE = Exercise(
    "encode",
    encode,
    {
        gettext_noop("one pair"): (ANCHOR, make_matrix([3, 5, 11, 11])),
        gettext_noop("normalized coordinates"): (
            NORMALIZED_ANCHOR,
            make_matrix([0.3, 0.1, 0.9, 0.4]),
        ),
        gettext_noop("distant boxes"): (ANCHOR, make_matrix([90, 140, 91, 300])),
        **sample_cases(sample_encode_case),
        gettext_noop("no anchors"): (make_matrix([]), make_matrix([])),
    },
    combined(
        encode_boxes,
        {
            gettext_noop(
                "dx and dy are divided by the GT box's size. Use the anchor's size."
            ): "use_gt_size",
            gettext_noop("dx and dy are not divided by the anchor's size."): "no_division",
            gettext_noop(
                "dx and dy are measured between top-left corners. Use the centers."
            ): "use_corners",
            gettext_noop(
                "dw and dh are the size ratios. They must be the logarithms of the ratios."
            ): "no_log",
            gettext_noop("The inputs are xyxy. Convert both to cxcywh first."): "no_conversion",
            gettext_noop("The anchor and the GT box are swapped."): "swap_arguments",
        },
    ),
    names=["dx", "dy", "dw", "dh"],
    rows=[[0, 1]],
    picture=draw_encoded,
    forbidden=[Match.targets],
)

DECODE = Exercise(
    "decode",
    decode,
    {
        gettext_noop("one anchor"): (ANCHOR, make_matrix([0.5, 0.25, 0.7, 0.2])),
        gettext_noop("large offsets"): (ANCHOR, make_matrix([-2, 1.5, 1.5, -1.5])),
        gettext_noop("normalized coordinates"): (
            NORMALIZED_ANCHOR,
            make_matrix([0.5, 0.25, 0.7, 0.2]),
        ),
        **sample_cases(sample_decode_case),
        gettext_noop("no anchors"): (make_matrix([]), make_matrix([])),
    },
    combined(
        decode_boxes,
        {
            gettext_noop("The result is cxcywh. Convert it to xyxy."): "return_cxcywh",
            gettext_noop("The anchors are xyxy. Convert them to cxcywh first."): "no_conversion",
            gettext_noop("dw and dh are logarithms. Invert them with .exp()."): "no_exp",
            gettext_noop("dx and dy are not multiplied by the anchor's size."): "no_multiplication",
            gettext_noop(
                "dx and dy are multiplied by the decoded size. Use the anchor's."
            ): "use_decoded_size",
        },
    ),
    names=["x1", "y1", "x2", "y2"],
    rows=[[0, 1]],
    picture=draw_decoded,
)


def compute_loss_masks(bugs: set[str], tconf: Tensor, tid: Tensor) -> tuple:
    box_mask = tconf != 0 if "nonzero" in bugs else tconf > 0
    identity_mask = tid > 0 if "skip_id_0" in bugs else tid >= 0
    return tconf >= 0, box_mask, box_mask if "reuse_box_mask" in bugs else identity_mask


def draw_loss_masks(title: str, tconf: Tensor, tid: Tensor, result: tuple) -> Panel:
    return draw_mask_table(title, {"tconf": tconf, "tid": tid}, LOSS_NAMES, result)


LOSS_NAMES = [gettext_noop("confidence"), gettext_noop("box"), gettext_noop("identity")]
LOSS_BUG = Exercise(
    "loss_bug",
    partial(compute_loss_masks, set()),
    {
        gettext_noop("positive, negative and ignored"): (
            make_vector([1, 0, -1]),
            make_vector([5, -1, -1]),
        ),
        gettext_noop("identities 0 and -1"): (make_vector([1, 1]), make_vector([0, -1])),
        gettext_noop("no positive anchors"): (make_vector([0, -1, 0]), make_vector([-1, -1, -1])),
    },
    combined(
        compute_loss_masks,
        {
            gettext_noop(
                "The box mask includes ignored anchors, because -1 converts to True."
            ): "nonzero",
            gettext_noop(
                "Identity 0 is valid. Only -1 means that there is no identity."
            ): "skip_id_0",
            gettext_noop(
                "The identity mask equals the box mask, but a positive anchor can have identity -1."
            ): "reuse_box_mask",
        },
    ),
    names=LOSS_NAMES,
    picture=draw_loss_masks,
)

EXERCISES = [PREDICT_OFFSETS, ENCODE, DECODE, LOSS_BUG]
