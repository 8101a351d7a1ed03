"""Training a detector."""

from random import Random

from torch import Tensor

from ...drawing.panel import Panel
from ...matching.box_ops import iou, nms
from ...utils.i18n import gettext, gettext_noop
from ..grading.exercise import Exercise
from ..grading.mistakes import combined
from .cases import make_boxes, make_matrix, make_vector, sample_boxes, sample_cases
from .panels import create_panel


def run_nms(bugs: set[str], boxes: Tensor, scores: Tensor, threshold: float) -> list[int]:
    if "fixed_threshold" in bugs:
        threshold = 0.5
    ious = iou(boxes, boxes)
    overlaps = (ious >= threshold if "inclusive" in bugs else ious > threshold).tolist()
    order = scores.argsort(descending="ascending" not in bugs).tolist()
    if "unsorted" in bugs:
        order.sort()
    kept: list[int] = []
    for rank, index in enumerate(order):
        suppressors = order[:rank] if "all_suppress" in bugs else kept
        if not any(overlaps[index][other] for other in suppressors):
            kept.append(index)
    if "return_ranks" in bugs:
        kept = [order.index(index) for index in kept]
    return sorted(kept) if "sort_by_index" in bugs else kept


def make_case(boxes: list, scores: list[float], threshold: float = 0.5) -> tuple:
    return make_matrix(boxes), make_vector(scores), threshold


def sample_case(rng: Random) -> tuple:
    return make_case(sample_boxes(rng, 12), [rank / 12 for rank in rng.sample(range(12), 12)], 0.25)


def draw_nms(title: str, boxes: Tensor, scores: Tensor, threshold: float, kept: Tensor) -> Panel:
    indices = kept.long().tolist()
    panel = create_panel(gettext("{title}: keeps {indices}", title=title, indices=indices), boxes)
    for index, score in enumerate(scores.tolist()):
        label = gettext("{index}: score {score:.2f}", index=index, score=score)
        if index in indices:
            panel.boxes(boxes[index], "focus", label, gettext("kept"), fill=0.3)
        else:
            panel.boxes(boxes[index], "anchor", label, gettext("suppressed"))
    if len(boxes) == 2:
        pair_iou = iou(boxes, boxes)[0, 1].item()
        panel.note(
            gettext(
                "IoU {pair_iou:.3g}, threshold {threshold}", pair_iou=pair_iou, threshold=threshold
            )
        )
    return panel


NMS = Exercise(
    "nms",
    nms,
    {
        gettext_noop("a duplicate"): make_case(
            [[0, 0, 10, 10], [1, 1, 11, 11], [20, 0, 30, 10]], [0.6, 0.9, 0.7]
        ),
        gettext_noop("a chain"): make_case(
            [[0, 0, 10, 10], [2, 1, 12, 11], [4, 2, 14, 12]], [0.9, 0.8, 0.7]
        ),
        gettext_noop("an IoU of exactly 0.5"): make_case(make_boxes((0, 10), (0, 5)), [0.9, 0.8]),
        gettext_noop("a threshold of 0.75"): make_case(
            make_boxes((0, 10), (2, 12)), [0.9, 0.8], 0.75
        ),
        gettext_noop("one box"): make_case(make_boxes((0, 10)), [0.5]),
        **sample_cases(sample_case),
        gettext_noop("no boxes"): make_case([], []),
    },
    combined(
        run_nms,
        {
            gettext_noop(
                "A box is suppressed at an IoU equal to the threshold. "
                "Suppress it only above the threshold."
            ): "inclusive",
            gettext_noop(
                "The threshold is fixed at 0.5. Use the threshold argument."
            ): "fixed_threshold",
            gettext_noop(
                "A suppressed box suppresses others. Compare only with kept boxes."
            ): "all_suppress",
            gettext_noop(
                "The lowest score goes first. Sort the scores in descending order."
            ): "ascending",
            gettext_noop("The boxes are processed in input order. Sort them by score."): "unsorted",
            gettext_noop(
                "The result is sorted by index. Return the highest score first."
            ): "sort_by_index",
            gettext_noop(
                "The indices refer to the sorted list. They must refer to boxes."
            ): "return_ranks",
        },
    ),
    hint=gettext_noop("Return the indices of the boxes that you keep, highest score first."),
    rows=[[0, 1]],
    picture=draw_nms,
    forbidden=["torchvision.ops.boxes.nms"],
)

PREDICT_THRESHOLDS = Exercise(
    "predict_thresholds",
    "assignment",
    hint=gettext_noop("Which threshold is used to build the training targets?"),
)

EXERCISES = [NMS, PREDICT_THRESHOLDS]
