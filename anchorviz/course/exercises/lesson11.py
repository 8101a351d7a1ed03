"""Dynamic label assignment."""

from functools import partial
from random import Random

import torch
from torch import Tensor

from ...geometry.boxes import (
    compute_area,
    compute_enclosing_size,
    compute_giou,
    compute_intersection,
)
from ...utils.i18n import gettext_noop
from ..grading.exercise import Exercise
from ..grading.mistakes import combined
from .cases import make_matrix, make_vector, sample_boxes, sample_cases

PREDICT_GIOU = Exercise(
    "predict_giou",
    -0.6,
    mistakes={
        gettext_noop(
            "That is the IoU. GIoU also subtracts the empty fraction of the enclosing box."
        ): 0,
        gettext_noop(
            "The empty fraction of the enclosing box is subtracted, so the result is negative."
        ): 0.6,
        gettext_noop(
            "That uses the covered fraction of the enclosing box. Use the empty fraction."
        ): -0.4,
        gettext_noop(
            "Divide the empty area by the area of the enclosing box, not by the union."
        ): -1.5,
    },
    hint=gettext_noop(
        "The enclosing box is [0, 0, 10, 2]. Which fraction of it is covered by neither box?"
    ),
    tolerance=0.005,
)


def compute_giou_matrix(bugs: set[str], a: Tensor, b: Tensor) -> Tensor:
    a = a[:, None]
    intersection = compute_intersection(a, b)
    union = compute_area(a) + compute_area(b) - (0 if "area_sum" in bugs else intersection)
    width, height = compute_enclosing_size(a, b)
    penalty = (width * height - union) / (union if "divide_by_union" in bugs else width * height)
    giou = intersection / union + (penalty if "add_penalty" in bugs else -penalty)
    return giou.clamp(min=0) if "clamp" in bugs else giou


def sample_giou_case(rng: Random) -> tuple:
    return make_matrix(sample_boxes(rng, 3)), make_matrix(sample_boxes(rng, 2))


GIOU = Exercise(
    "giou",
    partial(compute_giou_matrix, set()),
    {
        gettext_noop("two separate boxes"): (make_matrix([0, 0, 2, 2]), make_matrix([8, 0, 10, 2])),
        gettext_noop("two overlapping boxes"): (
            make_matrix([0, 0, 4, 4]),
            make_matrix([1, 2, 5, 6]),
        ),
        gettext_noop("one box inside the other"): (
            make_matrix([0, 0, 4, 4]),
            make_matrix([1, 1, 3, 3]),
        ),
        **sample_cases(sample_giou_case),
    },
    combined(
        compute_giou_matrix,
        {
            gettext_noop("The union counts the intersection twice. Subtract it once."): "area_sum",
            gettext_noop(
                "The empty area is divided by the union. Divide it by the area of the enclosing "
                "box."
            ): "divide_by_union",
            gettext_noop("The empty fraction is added to the IoU. Subtract it."): "add_penalty",
            gettext_noop("The result is clamped at 0. GIoU can be as low as -1."): "clamp",
        },
    ),
    hint=gettext_noop(
        "The enclosing box has the smaller x1 and y1, and the larger x2 and y2, of each pair."
    ),
    rows=[[0], [1]],
    forbidden=[
        compute_giou,
        "torchvision.ops.boxes.generalized_box_iou",
        "torchvision.ops.giou_loss.generalized_box_iou_loss",
    ],
)

PREDICT_SOFT_TARGETS = Exercise(
    "predict_soft_targets",
    [0.8, 0.4],
    mistakes={
        gettext_noop("Those are the overlaps. The soft targets are proportional to the metrics."): (
            [0.8, 0.7]
        ),
        gettext_noop("The highest soft target equals the highest overlap, not 1."): [1, 0.5],
        gettext_noop("Multiply both ratios by the highest overlap, not by each anchor's own."): (
            [0.8, 0.35]
        ),
    },
    hint=gettext_noop(
        "Divide each metric by the highest metric, then multiply by the highest overlap."
    ),
    tolerance=0.005,
)

PREDICT_DYNAMIC_K = Exercise(
    "predict_dynamic_k",
    [2, 1],
    mistakes={
        gettext_noop("The sum is rounded down, not to the nearest integer."): [3, 1],
        gettext_noop("k is at least 1, even if the sum is below 1."): [2, 0],
    },
    hint=gettext_noop(
        "Add the IoUs of one GT box, round the sum down, and use 1 if the result is 0."
    ),
)


def keep_best_positives(bugs: set[str], gt: Tensor, metric: Tensor) -> Tensor:
    kept = torch.full_like(gt, -1)
    for gt_index in gt[gt >= 0].unique().tolist():
        is_candidate = gt >= 0 if "all_positives" in bugs else gt == gt_index
        values = (-metric if "lowest" in bugs else metric).where(is_candidate, -torch.inf)
        best = values[is_candidate].argmax() if "subset_index" in bugs else values.argmax()
        kept[best] = gt[best] if "all_positives" in bugs else gt_index
    return kept


def sample_one_to_one_case(rng: Random) -> tuple:
    gt = [rng.randint(-1, 2) for _ in range(7)]
    return make_vector(gt), make_vector([value / 10 for value in rng.sample(range(1, 10), 7)])


ONE_TO_ONE = Exercise(
    "one_to_one",
    partial(keep_best_positives, set()),
    {
        gettext_noop("one GT box"): (make_vector([0, 0, -1]), make_vector([0.2, 0.6, 0])),
        gettext_noop("two GT boxes"): (
            make_vector([0, 0, 1, 1]),
            make_vector([0.9, 0.8, 0.1, 0.3]),
        ),
        gettext_noop("an unmatched GT box"): (make_vector([-1, 1, 1]), make_vector([0, 0.5, 0.4])),
        **sample_cases(sample_one_to_one_case),
        gettext_noop("no positives"): (make_vector([-1, -1]), make_vector([0.0, 0.0])),
    },
    combined(
        keep_best_positives,
        {
            gettext_noop("The anchor with the lowest metric is kept. Keep the highest."): "lowest",
            gettext_noop(
                "Only the best positive of the whole image is kept. Keep one for each GT box."
            ): "all_positives",
            gettext_noop(
                "The index from argmax counts only one GT box's positives. Convert it to an index "
                "among all anchors."
            ): "subset_index",
        },
        max_bug_count=1,
    ),
    hint=gettext_noop(
        "Start with -1 for every anchor. For each GT index in gt, restore its best anchor."
    ),
    rows=[[0, 1]],
)

EXERCISES = [PREDICT_GIOU, GIOU, PREDICT_SOFT_TARGETS, PREDICT_DYNAMIC_K, ONE_TO_ONE]
