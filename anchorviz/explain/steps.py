"""Each built-in rule's steps, as sentences with the anchors that they decide."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from ..geometry.anchors import Anchors, get_anchor_boxes
from ..geometry.boxes import compute_iou
from ..geometry.types import Index
from ..utils.i18n import gettext, gettext_noop, join_sentences
from .formatting import format_value

UNDECIDED = 2**31 - 1
ALL_OTHERS = gettext_noop("Every other anchor is negative.")


class Steps(NamedTuple):
    """An anchor belongs to the first reason that lists it, or else to `otherwise`."""

    reasons: Mapping[str, Index | int]
    otherwise: str = ALL_OTHERS
    picks: int = 0  # how many of the first steps discard a row and a column of the matrix
    one_per_gt: bool = False  # whether step g + 1 is about GT g
    ties_by_index: bool = False  # whether nothing but the index decides between equal values


def number_steps(
    steps: Steps, gt_index: Tensor, ignored: Tensor, in_crowd: Tensor | None
) -> tuple[list[str], Tensor]:
    """The untranslated steps that `steps` omits, and each anchor's step, (A,), counted from 1."""
    step, reason_count = torch.full_like(gt_index, UNDECIDED), len(steps.reasons)
    for number, anchors in reversed(list(enumerate(steps.reasons.values(), 1))):
        step[anchors] = number
    implicit_steps = []
    for sentence, mask in [
        (gettext_noop("The assigner selects its positive anchors."), gt_index >= 0),
        (
            gettext_noop("The assigner ignores some anchors."),
            ignored if in_crowd is None else ignored & ~in_crowd,
        ),
    ]:
        if (mask := mask & (step == UNDECIDED)).any():
            implicit_steps.append(sentence)
            step.masked_fill_(mask, reason_count + len(implicit_steps))
    if in_crowd is not None:
        implicit_steps.append(
            gettext_noop("Unassigned anchors that lie mostly in a crowd region are ignored.")
        )
        step.masked_fill_(in_crowd, reason_count + len(implicit_steps))
    return implicit_steps, step.clamp_(max=reason_count + len(implicit_steps) + 1)


def list_step_sentences(steps: Steps, implicit_steps: list[str]) -> list[str]:
    """A sentence per step, in the active language. A user's own sentences are not translated."""
    otherwise = gettext(ALL_OTHERS) if steps.otherwise == ALL_OTHERS else steps.otherwise
    return [*steps.reasons, *map(gettext, implicit_steps), otherwise]


def describe_targets(strays: Tensor, positives: Tensor, ignored: Tensor) -> Steps:
    reasons: dict[str, Index] = {}
    if len(strays):
        reasons[gettext("Here tconf is 1, but tbox decodes to no GT box.")] = strays
    reasons[gettext("Where tconf is 1, tbox decodes to the anchor's GT box.")] = positives
    reasons[gettext("Where tconf is -1, the anchor is ignored.")] = ignored
    return Steps(reasons)


def describe_jde(positive: Tensor, ignored: Tensor, fg: float, bg: float) -> Steps:
    reasons = {
        gettext("Anchors whose highest IoU is above {fg:g} are positive.", fg=fg): positive,
        gettext(
            "Anchors with an IoU strictly between {bg:g} and {fg:g} are ignored.", bg=bg, fg=fg
        ): ignored,
    }
    return Steps(
        reasons,
        gettext(
            "The rest are negative: their IoU is at most {bg:g}, or exactly {fg:g}.", bg=bg, fg=fg
        ),
        ties_by_index=True,
    )


def describe_threshold(
    positive: Tensor, low_quality_index: Tensor | None, ignored: Tensor, fg: float, bg: float
) -> Steps:
    reasons = {
        gettext("Anchors whose highest IoU is {fg:g} or more are positive.", fg=fg): positive
    }
    if low_quality_index is not None:
        sentence = gettext(
            "Low-quality matches: each GT box's best anchors become positive, for the GT box that "
            "they overlap most."
        )
        reasons[sentence] = low_quality_index >= 0
    reasons[
        gettext(
            "Unassigned anchors with an IoU from {bg:g} up to {fg:g} are ignored.", bg=bg, fg=fg
        )
    ] = ignored
    return Steps(
        reasons,
        gettext("The rest are negative: their IoU is below {bg:g}, or is 0.", bg=bg),
        ties_by_index=True,
    )


def describe_greedy(
    anchors: Anchors, gt_boxes: Tensor, greedy_index: Tensor, gt_index: Tensor, threshold: float
) -> Steps:
    matched = (greedy_index >= 0).nonzero()[:, 0]
    ious = compute_iou(gt_boxes[greedy_index[matched]], get_anchor_boxes(anchors)[matched])
    pairs = zip(ious.tolist(), matched.tolist(), greedy_index[matched].tolist())
    reasons: dict[str, Index | int] = {}
    for value, anchor, gt in sorted(pairs, key=lambda pair: -pair[0]):
        iou = format_value(value, [threshold])
        sentence = gettext(
            "The largest remaining IoU is {iou}, so anchor {anchor} is assigned to GT {gt}. "
            "Their row and column are discarded.",
            iou=iou,
            anchor=anchor,
            gt=gt,
        )
        reasons[sentence] = anchor
    sentence = gettext(
        "Threshold step: each unassigned anchor is assigned to the GT box that it overlaps most, "
        "if that IoU is at least {threshold:g}.",
        threshold=threshold,
    )
    reasons[sentence] = gt_index >= 0
    otherwise = gettext(
        "The rest are negative: their IoU is below {threshold:g}, or is 0.", threshold=threshold
    )
    return Steps(reasons, otherwise, picks=len(matched), ties_by_index=True)


def describe_hungarian(gt_index: Tensor, total_iou: float) -> Steps:
    sentence = gettext(
        "All pairs are chosen at once, for the largest total IoU: {total_iou:.3f}.",
        total_iou=total_iou,
    )
    otherwise = gettext("Every other anchor is negative, because a GT box gets at most one.")
    return Steps({sentence: gt_index >= 0}, otherwise)


def describe_detr(gt_index: Tensor, total_cost: float) -> Steps:
    sentence = gettext(
        "All pairs are chosen at once, for the lowest total cost: {total_cost:.3f}.",
        total_cost=total_cost,
    )
    otherwise = gettext(
        'Every other query is trained as "no object", because a GT box gets at most one.'
    )
    return Steps({sentence: gt_index >= 0}, otherwise)


def describe_selections(
    sentences: list[str], selected: Tensor, is_selected: Tensor, gt_index: Tensor
) -> dict[str, Index | int]:
    """A step per GT box: its sentence, then what became of its (G, k) selected anchors."""
    own_index = torch.arange(len(selected), device=selected.device)[:, None]
    lost_counts = (is_selected & (gt_index[selected] != own_index)).sum(1).tolist()
    sorted_gt_index, order = gt_index.sort(stable=True)
    counts = (sorted_gt_index + 1).bincount(minlength=len(selected) + 1).tolist()
    reasons: dict[str, Index | int] = {}
    for sentence, lost_count, positives in zip(sentences, lost_counts, order.split(counts)[1:]):
        count = len(positives)
        paragraph = [sentence, gettext("Assigned to it: {count}.", count=count)]
        if lost_count:
            paragraph.append(
                gettext("Assigned to a competing GT box: {lost_count}.", lost_count=lost_count)
            )
        reasons[join_sentences(paragraph)] = positives
    return reasons


def describe_atss(
    candidates: Tensor,
    ious: Tensor,
    iou_thresholds: Tensor,
    is_selected: Tensor,
    gt_index: Tensor,
    k: int,
) -> Steps:
    passing_counts = ((ious >= iou_thresholds[:, None]) & (ious > 0)).sum(1).tolist()
    sentences, candidate_count = [], candidates.shape[1]
    rows = zip(iou_thresholds.tolist(), ious.tolist(), passing_counts, is_selected.sum(1).tolist())
    for gt, (value, row, passing_count, inside_count) in enumerate(rows):
        threshold = format_value(value, row)
        sentences.append(
            gettext(
                "GT {gt}'s threshold is {threshold}, the mean plus the standard deviation of its "
                "candidates' IoUs. Candidates that reach it: {passing_count} of {candidate_count}. "
                "Of those, with the center inside the GT box: {inside_count}.",
                gt=gt,
                threshold=threshold,
                passing_count=passing_count,
                candidate_count=candidate_count,
                inside_count=inside_count,
            )
        )
    reasons = describe_selections(sentences, candidates, is_selected, gt_index)
    sentence = gettext(
        "The other candidates are negative: their IoU is below the GT box's threshold, or their "
        "center is not inside it."
    )
    reasons[sentence] = candidates.flatten()
    otherwise = gettext(
        "The rest are negative: they are not among any GT box's {k} nearest on their level.", k=k
    )
    return Steps(reasons, otherwise, one_per_gt=True)


def describe_task_aligned(
    selected: Tensor,
    is_selected: Tensor,
    gt_index: Tensor,
    before_k2: Tensor,
    k: int,
    k2: int | None,
) -> Steps:
    sentences = [
        gettext(
            "GT {gt} selects its candidates of highest alignment metric: {count} of at most {k}.",
            gt=gt,
            count=count,
            k=k,
        )
        for gt, count in enumerate(is_selected.sum(1).tolist())
    ]
    is_dropped = (before_k2 >= 0) & (gt_index < 0)
    own_index = torch.arange(len(selected), device=selected.device)[:, None]
    is_kept = is_selected & ~(is_dropped[selected] & (before_k2[selected] == own_index))
    reasons = describe_selections(sentences, selected, is_kept, gt_index)
    if k2 is not None:
        reasons[
            gettext("Each GT box keeps only its top {k2}, so these become negative.", k2=k2)
        ] = is_dropped
    otherwise = gettext(
        "The rest are negative: they are not among any GT box's top {k}. An anchor has metric 0 "
        "if its center is outside the GT box, or if its predicted box has no positive CIoU "
        "with it.",
        k=k,
    )
    return Steps(reasons, otherwise, one_per_gt=True)


def describe_simota(
    candidates: Tensor,
    lowest: Tensor,
    is_selected: Tensor,
    iou_sums: Tensor,
    takes_part: Tensor,
    gt_index: Tensor,
    radius: float,
) -> Steps:
    sentences = []
    for gt, (value, k) in enumerate(zip(iou_sums[:, 0].tolist(), is_selected.sum(1).tolist())):
        iou_sum = format_value(value, [int(value) + 1], 2)
        sentences.append(
            gettext(
                "GT {gt}'s 10 highest IoUs sum to {iou_sum}. "
                "Its dynamic k, the number of lowest-cost anchors that it selects, is {k}.",
                gt=gt,
                iou_sum=iou_sum,
                k=k,
            )
        )
    reasons = describe_selections(sentences, candidates[lowest], is_selected, gt_index)
    sentence = gettext(
        "The other anchors in a center region are negative: no GT box selected them."
    )
    reasons[sentence] = candidates[takes_part.any(0)]
    otherwise = gettext(
        "The rest are negative: they are {radius:g} strides or more from every GT box's center.",
        radius=radius,
    )
    return Steps(reasons, otherwise, one_per_gt=True)
