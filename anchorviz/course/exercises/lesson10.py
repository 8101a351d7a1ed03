"""Class imbalance."""

from functools import partial
from random import Random

import torch
import torch.nn.functional as F
from torch import Tensor

from ...utils.i18n import gettext_noop
from ..grading.exercise import Exercise
from ..grading.mistakes import combined
from .cases import make_vector, sample_cases

SELECTION_BUGS: dict[str, str | list[str]] = {
    gettext_noop("Ignored anchors are selected. A negative has the label 0."): "select_ignored",
    gettext_noop(
        "The mask includes the positives. It must be true for negatives only."
    ): "include_positives",
    gettext_noop(
        "Positive anchors are candidates too. Select among the negatives only."
    ): "select_positives",
    gettext_noop(
        "The count is ratio. It must be ratio times the number of positives."
    ): "fixed_count",
    gettext_noop("The ignored anchors change the count. Count only the labels that equal 1."): [
        "count_nonzero",
        "count_sum",
    ],
    gettext_noop(
        "The first anchors are taken before the non-negatives are removed. "
        "Remove them first, and then take the slice."
    ): "slice_first",
}
SELECTION_HINT = gettext_noop(
    "Select ratio negatives per positive, or all negatives if there are fewer."
)


def sample_negatives(bugs: set[str], labels: Tensor, order: Tensor, ratio: int) -> Tensor:
    counted = labels != 0 if "count_nonzero" in bugs else labels == 1
    positive_count = int((labels if "count_sum" in bugs else counted).sum())
    count = ratio if "fixed_count" in bugs else ratio * positive_count
    is_candidate = labels <= 0 if "select_ignored" in bugs else labels == 0
    if "select_positives" in bugs:
        is_candidate |= labels == 1
    if "index_order" in bugs:
        order = order.sort().values
    if "slice_first" in bugs:
        order = order[:count]
    selected = (labels == 1) & ("include_positives" in bugs)
    selected[order[is_candidate[order]][:count]] = True
    return selected


def mine_hard_negatives(bugs: set[str], labels: Tensor, losses: Tensor, ratio: int) -> Tensor:
    order = losses.argsort(descending="ascending" not in bugs)
    selected = sample_negatives(bugs, labels, order, ratio)
    if "filtered_indices" in bugs:
        indices = selected[labels == 0].nonzero()[:, 0]
        return torch.zeros_like(selected).index_fill(0, indices, True)
    return selected


def sample_selection_case(rng: Random) -> tuple[list[int], list[int], int]:
    labels = [1] * rng.randint(1, 3) + [-1] * rng.randint(1, 3) + [0] * 10
    return rng.sample(labels, len(labels)), rng.sample(range(len(labels)), len(labels)), 2


#: Each case is (labels, a permutation of the anchor indices, ratio).
SELECTION_CASES = {
    gettext_noop("one positive"): ([0, 1, 0, 0, 0], [4, 1, 2, 0, 3], 2),
    gettext_noop("ignored anchors"): ([1, -1, 0, 0, 1, 0, -1], [1, 5, 0, 3, 6, 2, 4], 1),
    gettext_noop("too few negatives"): ([1, 0, 1, -1, 0], [3, 0, 4, 2, 1], 3),
    **sample_cases(sample_selection_case),
    gettext_noop("no positives"): ([0, -1, 0], [2, 1, 0], 3),
}

RANDOM_SAMPLING = Exercise(
    "random_sampling",
    partial(sample_negatives, set()),
    {
        name: (make_vector(labels), make_vector(order), ratio)
        for name, (labels, order, ratio) in SELECTION_CASES.items()
    },
    combined(
        sample_negatives,
        SELECTION_BUGS
        | {gettext_noop("The negatives are taken by index. Follow order."): "index_order"},
    ),
    hint=SELECTION_HINT,
)

HARD_NEGATIVE_MINING = Exercise(
    "hard_negative_mining",
    partial(mine_hard_negatives, set()),
    {
        name: (make_vector(labels), (len(order) - make_vector(order).argsort()) / 4, ratio)
        for name, (labels, order, ratio) in SELECTION_CASES.items()
    },
    combined(
        mine_hard_negatives,
        SELECTION_BUGS
        | {
            gettext_noop("The lowest losses are selected. Sort in descending order."): "ascending",
            gettext_noop(
                "The indices refer to the list of negatives. Convert them to anchor indices."
            ): "filtered_indices",
        },
    ),
    hint=SELECTION_HINT,
    rows=[[0, 1]],
)

PREDICT_FOCAL = Exercise(
    "predict_focal",
    0.01,
    mistakes={
        gettext_noop("The anchor is negative, so p_t is 1 minus its score."): 0.81,
        gettext_noop("That is 1 - p_t. Raise it to the power gamma."): 0.1,
        gettext_noop("The modulating factor does not include the class weight."): 0.0075,
    },
    hint=gettext_noop("Compute p_t, and then (1 - p_t) ** gamma."),
)


def compute_focal_loss(
    bugs: set[str], logits: Tensor, targets: Tensor, alpha: float, gamma: float
) -> Tensor:
    is_positive, p = targets == 1, logits.sigmoid()
    p_t = torch.where(is_positive, p, 1 - p)
    cross_entropy = F.binary_cross_entropy_with_logits(
        logits, targets, reduction="mean" if "mean_reduction" in bugs else "none"
    )
    if "log_of_probability" in bugs:
        cross_entropy = -p_t.log()
    error = 1 - p if "use_score" in bugs else p_t if "use_p_t" in bugs else 1 - p_t
    alpha = 1 - alpha if "swap_alpha" in bugs else alpha
    alpha_t = torch.where(is_positive | ("constant_alpha" in bugs), alpha, 1 - alpha)
    losses = error ** (2 if "fixed_gamma" in bugs else gamma) * cross_entropy
    return losses if "no_alpha" in bugs else alpha_t * losses


def make_focal_case(logits: list[float], targets: list[int], alpha: float, gamma: float) -> tuple:
    return make_vector(logits).float(), make_vector(targets).float(), alpha, gamma


def sample_focal_case(rng: Random) -> tuple:
    logits = [rng.randint(-8, 8) / 2 for _ in range(6)]
    return make_focal_case(logits, rng.choices([0, 1], k=6), 0.4, rng.choice([0.5, 1, 3]))


FOCAL_LOSS = Exercise(
    "focal_loss",
    partial(compute_focal_loss, set()),
    {
        gettext_noop("a positive and a negative"): make_focal_case([-1, 2], [1, 0], 0.25, 2),
        gettext_noop("a gamma of 0"): make_focal_case([-2, -2, 1, 1], [1, 0, 1, 0], 0.5, 0),
        **sample_cases(sample_focal_case),
        gettext_noop("large logits"): make_focal_case([30, -30, 30, -30], [0, 1, 1, 0], 0.25, 2),
    },
    combined(
        compute_focal_loss,
        {
            gettext_noop(
                "The modulating factor uses the score p. For a negative, p_t is 1 - p."
            ): "use_score",
            gettext_noop(
                "The modulating factor is p_t ** gamma. It must be (1 - p_t) ** gamma."
            ): "use_p_t",
            gettext_noop("gamma is fixed at 2. Use the gamma argument."): "fixed_gamma",
            gettext_noop("The class weight alpha_t is missing."): "no_alpha",
            gettext_noop(
                "Every anchor has the weight alpha. A negative has 1 - alpha."
            ): "constant_alpha",
            gettext_noop(
                "The class weights are swapped. A positive has the weight alpha."
            ): "swap_alpha",
            gettext_noop(
                'The cross-entropy is averaged over the anchors. Pass reduction="none".'
            ): ("mean_reduction"),
            gettext_noop(
                "p_t rounds to 0 for a large logit, so its logarithm is infinite. "
                "Use F.binary_cross_entropy_with_logits."
            ): "log_of_probability",
        },
    ),
    hint=gettext_noop(
        "Return alpha_t * (1 - p_t) ** gamma * CE for each anchor. Compute CE from the logits."
    ),
    tolerance=1e-4,
    rows=[[0, 1]],
    forbidden=["torchvision.ops.focal_loss.sigmoid_focal_loss"],
)

EXERCISES = [RANDOM_SAMPLING, HARD_NEGATIVE_MINING, PREDICT_FOCAL, FOCAL_LOSS]
