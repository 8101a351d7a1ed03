"""Greedy label assignment."""

from collections.abc import Callable
from functools import partial
from random import Random

from torch import Tensor

from ...drawing.charts import make_table
from ...drawing.panel import Panel
from ...matching.box_ops import iou
from ...matching.rules.greedy import greedy
from ...matching.training import assign_gtbox_to_anchor
from ...utils.i18n import gettext, gettext_noop
from ..grading.case_result import CaseResult
from ..grading.exercise import Exercise
from ..grading.mistakes import combined
from .cases import make_boxes, make_matrix, sample_boxes, sample_cases

PREDICT_GREEDY = Exercise(
    "predict_greedy",
    [0, 1, -1],
    mistakes={
        gettext_noop(
            "The greedy step gives GT 1 an anchor even if its IoU is below the threshold."
        ): [0, -1, -1],
        gettext_noop(
            "The greedy step runs first, and has no threshold: any IoU above 0 is enough. "
            "The threshold step does not change its matches."
        ): [0, 0, -1],
        gettext_noop("After A0, the greedy step takes the largest IoU that remains for GT 1."): (
            [0, 0, 1]
        ),
    },
    hint=gettext_noop("Take the largest IoU, remove its row and its column, and repeat."),
)


def assign_anchors(anchors: Tensor, gtboxs: Tensor, threshold: float) -> Tensor:
    gt_indices, _ = assign_gtbox_to_anchor(anchors, gtboxs[None], threshold=threshold)
    return gt_indices[0]


def assign_with_bugs(bugs: set[str], anchors: Tensor, gtboxs: Tensor, threshold: float) -> list:
    if "drop_padding" in bugs:
        gtboxs = gtboxs[gtboxs[:, 0] >= 0]
    gt = [-1] * len(anchors)
    if len(gtboxs) == 0:
        return gt
    classes = gtboxs[:, 0].tolist()
    masked = [g for g, c in enumerate(classes) if c < 0 or (c == 0 and "mask_class_0" in bugs)]
    if "mask_first" in bugs or "mask_last" in bugs:
        masked = masked[:1] if "mask_first" in bugs else masked[-1:]
    iou_matrix = iou(anchors, gtboxs[:, 1:])
    if "no_mask" not in bugs:
        iou_matrix[:, masked] = -1 if "mask_with_-1" in bugs else 0
    ious = iou_matrix.tolist()
    if "no_greedy_step" not in bugs:
        run_greedy_step(bugs, ious, gt)
    if "no_threshold_step" not in bugs:
        run_threshold_step(bugs, ious, gt, 0.5 if "fixed_threshold" in bugs else threshold)
    return [classes[g] if g >= 0 and "return_class" in bugs else g for g in gt]


def run_greedy_step(bugs: set[str], ious: list[list[float]], gt: list[int]) -> None:
    remaining = {(a, g): value for a, row in enumerate(ious) for g, value in enumerate(row)}
    anchor_order = 1 if "last_anchor" in bugs else -1
    gt_order = 1 if "last_gt" in bugs else -1
    for step in range(len(ious[0])):
        pairs = [(a, g) for a, g in remaining if g == step or "gt_order" not in bugs]
        pair = max(pairs, key=lambda p: (remaining[p], anchor_order * p[0], gt_order * p[1]))
        if remaining[pair] == 0 and "match_zero" not in bugs:
            continue
        if remaining[pair] < 0 and "match_removed" not in bugs:
            continue
        gt[pair[0]] = pair[1]
        for a, g in remaining:
            if a == pair[0] and "keep_row" not in bugs or g == pair[1] and "keep_col" not in bugs:
                remaining[a, g] = 0 if "remove_with_0" in bugs else -1


def run_threshold_step(
    bugs: set[str], ious: list[list[float]], gt: list[int], threshold: float
) -> None:
    for anchor_index, row in enumerate(ious):
        candidates = [g for g, value in enumerate(row) if value >= threshold]
        if "pass_zero" not in bugs:
            candidates = [g for g in candidates if row[g] > 0]
        if "strict" in bugs:
            candidates = [g for g in candidates if row[g] > threshold]
        if bugs & {"last_candidate", "last_tied"}:
            candidates.reverse()
        if bugs & {"first_candidate", "last_candidate"}:
            candidates = candidates[:1]
        if candidates and (gt[anchor_index] < 0 or "reassign" in bugs):
            gt[anchor_index] = max(candidates, key=row.__getitem__)


NO_GREEDY_STEP = gettext_noop(
    "Only the threshold decides your result. The greedy step must first give each GT box an "
    "anchor, even if their IoU is below the threshold."
)
# A missing threshold step gives the same result as one that reads the overwritten matrix.
NO_THRESHOLD_STEP = gettext_noop(
    "The threshold step assigns no anchor. Run it after the greedy step, on the original IoU "
    "matrix. Let the greedy step remove rows and columns from a copy."
)
LISTING_BUGS: dict[str, str | list[str]] = {  # those of the published listing in the lesson
    gettext_noop(
        "The threshold step takes the last GT box that passes the threshold. "
        "It must take the one with the highest IoU."
    ): "last_candidate",
    gettext_noop("Padding rows are treated as GT boxes. Exclude every row of class -1."): "no_mask",
    gettext_noop("The greedy step matches a pair with IoU 0. Stop when no IoU above 0 remains."): [
        "match_zero",
        "match_zero match_removed",
        "match_zero remove_with_0",
    ],
    gettext_noop(
        "The greedy step continues after every pair is removed, and overwrites anchor 0. "
        "Stop when no IoU above 0 remains."
    ): "match_removed",
}
OTHER_BUGS: dict[str, str | list[str]] = {
    gettext_noop(
        "The threshold step takes the first GT box that passes the threshold. "
        "It must take the one with the highest IoU."
    ): "first_candidate",
    gettext_noop("Only one padding row is excluded. There can be several."): [
        "mask_first",
        "mask_last",
    ],
    gettext_noop("Class 0 is treated as padding. Only class -1 is padding."): "mask_class_0",
    gettext_noop(
        "Removing the padding rows changes the GT indices. "
        "Keep those rows, and set their IoUs to 0."
    ): "drop_padding",
    gettext_noop(
        "The result holds each GT box's class. Return its row index in gtboxs."
    ): "return_class",
    gettext_noop("An IoU equal to the threshold must be positive. Use >= instead of >."): "strict",
    gettext_noop("The threshold is fixed at 0.5. Use the threshold argument."): "fixed_threshold",
    NO_GREEDY_STEP: "no_greedy_step",
    NO_THRESHOLD_STEP: "no_threshold_step",
    gettext_noop(
        "The threshold step overwrites the greedy step. Apply it only to unassigned anchors."
    ): "reassign",
    gettext_noop(
        "The GT boxes are matched in index order. "
        "Each greedy step must take the largest IoU in the whole remaining matrix."
    ): "gt_order",
    gettext_noop(
        "Each GT box takes its best anchor independently, so one can overwrite another. Take the "
        "largest IoU in the whole matrix, remove its row and column, and repeat."
    ): "gt_order keep_row",
    gettext_noop(
        "The greedy step matches one anchor twice. Remove its row after a match."
    ): "keep_row",
    gettext_noop(
        "The greedy step matches one GT box twice. Remove its column after a match."
    ): "keep_col",
    gettext_noop(
        "A tie goes to the last anchor. It must go to the lowest anchor index."
    ): "last_anchor",
    gettext_noop("A tie goes to the last GT box. It must go to the lowest GT index."): [
        "last_gt",
        "last_tied",
        "last_gt last_tied",
    ],
}
STYLES = ["", "mask_with_-1"]  # a correct answer may set the IoUs of padding to 0 or to -1
MISTAKES = combined(assign_with_bugs, LISTING_BUGS | OTHER_BUGS, 3, STYLES)
# Without both steps the result is all -1, which any early return gives too.
MISTAKES = {k: v for k, v in MISTAKES.items() if not {NO_GREEDY_STEP, NO_THRESHOLD_STEP} <= set(k)}


def make_case(anchors: list, boxes: list, threshold: float = 0.5, class_id: int = 3) -> tuple:
    """None in `boxes` is a padding row, with a box that matches if it is not excluded."""
    rows = [[-1, 0, 0, 10, 10] if box is None else [class_id, *box] for box in boxes]
    return make_matrix(anchors), make_matrix(rows, 5), threshold


def make_1d_case(anchors: list, boxes: list, threshold: float = 0.5, class_id: int = 3) -> tuple:
    """Like `make_case`, with each box given as (x1, x2)."""
    boxes = [box and make_boxes(box)[0] for box in boxes]
    return make_case(make_boxes(*anchors), boxes, threshold, class_id)


def sample_case(rng: Random) -> tuple:
    anchors, boxes = sample_boxes(rng, 8), [*sample_boxes(rng, 4), *[None] * rng.randint(1, 4)]
    rng.shuffle(boxes)
    return make_case(anchors, boxes, 0.25, class_id=rng.randrange(3))


ONE, TWO = [(0, 10)], [(0, 10), (4, 14)]
CASES = {
    gettext_noop("a GT box with only a low IoU"): make_1d_case([(6, 16), (30, 40)], ONE),
    gettext_noop("two GT boxes pass the threshold"): make_1d_case([*TWO, (1, 11)], TWO),
    gettext_noop("the second GT box has the higher IoU"): make_1d_case([*TWO, (3, 13)], TWO),
    gettext_noop("one padding row"): make_1d_case([(1, 11), (0, 10), (20, 30)], [*ONE, None]),
    gettext_noop("a GT box of class 0"): make_1d_case([(1, 11)], ONE, class_id=0),
    gettext_noop("a GT box overlaps no anchor"): make_1d_case(
        [(0, 10), (1, 11), (40, 50)], [(1, 11), (60, 70)]
    ),
    gettext_noop("more GT boxes than anchors"): make_1d_case(
        [(0, 10), (20, 30)], [(20, 30), (0, 10), (5, 25)]
    ),
    gettext_noop("an IoU of exactly 0.5"): make_1d_case([(0, 10), (0, 5)], ONE),
    gettext_noop("a threshold of 0.25"): make_1d_case([(0, 10), (5, 15)], ONE, 0.25),
    gettext_noop("a threshold of 0.75"): make_1d_case([(0, 10), (2, 12)], ONE, 0.75),
    gettext_noop("two anchors tie"): make_1d_case([(0, 10), (10, 20)], [(5, 15)]),
    gettext_noop("two GT boxes tie in the greedy step"): make_1d_case(
        [(5, 15)], [(0, 10), (10, 20)]
    ),
    gettext_noop("two GT boxes tie in the threshold step"): make_1d_case([*TWO, (2, 12)], TWO),
    gettext_noop("a shared best anchor"): make_1d_case([(0, 10), (8, 18)], [(2, 11), (0, 9)]),
    gettext_noop("the two steps disagree"): make_1d_case([(0, 10), (1, 11)], [(0, 10), (6, 16)]),
    gettext_noop("an IoU just above 0"): make_1d_case([(0, 100)], [(99, 200)]),
    gettext_noop("padding comes first"): make_1d_case([(0, 10), (20, 30)], [None, (20, 30)]),
    gettext_noop("several padding rows"): make_1d_case(
        [(0, 10), (20, 30)], [None, None, (20, 30), None, None]
    ),
    **sample_cases(sample_case),
    gettext_noop("only padding"): make_1d_case(ONE, [None]),
    gettext_noop("no GT boxes"): make_1d_case(ONE, []),
}


def draw_assignment(
    title: str, anchors: Tensor, gtboxs: Tensor, threshold: float, gt: Tensor
) -> Panel:
    """Draw the IoU matrix, and fill each assigned pair with the color of its GT box."""
    gt_indices, is_valid = gt.long().tolist(), (gtboxs[:, 0] >= 0).tolist()
    rows = [f"A{a} → {g}" for a, g in zip(range(len(anchors)), gt_indices, strict=True)]
    columns = [
        f"GT {g}" if valid else gettext("padding {index}", index=g)
        for g, valid in enumerate(is_valid)
    ]
    cells = [[f"{value:.3g}" for value in row] for row in iou(anchors, gtboxs[:, 1:]).tolist()]
    title = gettext("{title}: IoUs, threshold {threshold}", title=title, threshold=threshold)
    panel, cell_boxes = make_table(title, rows, columns, cells)
    panel.gt_boxes = gtboxs[:, 1:].numpy()
    for a, g in enumerate(gt_indices):
        if 0 <= g < len(gtboxs):
            panel.boxes(cell_boxes[a + 1, g + 1], "object", fill=0.3, of=g if is_valid[g] else -1)
    return panel


ZERO_THRESHOLD_CASE = gettext_noop("a threshold of 0")
PASS_ZERO = gettext_noop(
    "At a threshold of 0, the threshold step assigns an anchor with IoU 0. "
    "Require an IoU above 0 as well."
)


class GreedyExercise(Exercise):
    """ZERO_THRESHOLD_CASE counts only if every other case passes.

    Most first attempts fail it too, so their bugs would match none of the mutants in MISTAKES.
    """

    def run_cases(self, answer: Callable) -> dict[str, CaseResult]:
        results = super().run_cases(answer)
        others = {name: result for name, result in results.items() if name != ZERO_THRESHOLD_CASE}
        return others if any(result.failure for result in others.values()) else results


create_greedy_exercise = partial(
    GreedyExercise,
    solution=assign_anchors,
    cases=CASES | {ZERO_THRESHOLD_CASE: make_1d_case([(0, 10), (5, 15), (20, 30)], ONE, 0)},
    mistakes=MISTAKES | combined(assign_with_bugs, {PASS_ZERO: "pass_zero"}),
    hint=gettext_noop(
        "Return one GT index per anchor, or -1. Exclude the padding rows, run the greedy step "
        "while an IoU above 0 remains, then run the threshold step on the unassigned anchors. "
        "With no GT boxes, `max(dim=1)` fails: return -1 for every anchor."
    ),
    rows=[[0], [1]],
    picture=draw_assignment,
    forbidden=[greedy, assign_gtbox_to_anchor],
)

GREEDY = create_greedy_exercise("greedy")
GREEDY_BUG = create_greedy_exercise("greedy_bug")

EXERCISES = [PREDICT_GREEDY, GREEDY, GREEDY_BUG]
