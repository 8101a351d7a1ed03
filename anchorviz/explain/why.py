"""`match.why`: the reason for an anchor's label or a GT box's anchors. True of any rule."""

from typing import Protocol

from torch import Tensor

from ..geometry.boxes import compute_area
from ..geometry.scene import Scene
from ..geometry.types import Index
from ..utils.i18n import gettext, join_sentences
from .causes import RuleCall, describe_cause
from .formatting import format_gt_name, format_metric_name, format_value
from .steps import Steps


class MatchResult(Protocol):
    """The part of a Match that an explanation reads."""

    scene: Scene
    gt: Tensor
    ignored: Tensor
    thresholds: dict[str, float]
    object_thresholds: Tensor | None
    rule_call: RuleCall | None

    @property
    def measure(self) -> str: ...
    @property
    def has_metric(self) -> bool: ...
    @property
    def steps(self) -> list[str]: ...
    @property
    def step(self) -> Tensor: ...
    @property
    def undecided(self) -> Tensor: ...
    def values(self, anchors: Index = ..., objects: Index = ...) -> Tensor: ...
    def format_value(self, value: float | Tensor) -> str: ...
    def describe_prediction(self, anchor: int, gt_index: int) -> str: ...
    @property
    def rule_steps(self) -> Steps: ...


def explain(match: MatchResult, anchor: int | None, gt_index: int | None) -> str:
    if anchor is not None and gt_index is None:
        sentences = explain_anchor(match, to_index("anchor", anchor, len(match.gt)))
    elif gt_index is not None and anchor is None:
        sentences = explain_gt(match, to_index("object", gt_index, len(match.scene.boxes)))
    else:
        raise ValueError("Give exactly one argument: why(anchor=17) or why(object=3).")
    return join_sentences(sentences)


def to_index(name: str, index: int, count: int) -> int:
    if isinstance(index, str) or not 0 <= index < count or index % 1:
        raise ValueError(f"There is no {name} {index}: this match has {count}, numbered from 0.")
    return int(index)


def explain_anchor(match: MatchResult, anchor: int) -> list[str]:
    row, metric = match.values([anchor])[0].tolist(), format_metric_name(match.measure)
    gt_index, step, max_value = int(match.gt[anchor]), int(match.step[anchor]), max(row, default=0)
    sentences = [describe_label(match, anchor, row)]
    if max_value and (gt_index < 0 or row[gt_index] < max_value):
        name, value = (
            format_gt_name(match.scene, row.index(max_value)),
            match.format_value(max_value),
        )
        sentences.append(
            gettext(
                "Its highest {metric} is {value}, with {name}.",
                metric=metric,
                value=value,
                name=name,
            )
        )
    elif gt_index < 0 and match.has_metric:
        sentences.append(gettext("Its {metric} is 0 with every GT box.", metric=metric))
    if gt_index >= 0 or max_value:
        related_gt = gt_index if gt_index >= 0 else row.index(max_value)
        sentences.append(match.describe_prediction(anchor, related_gt))
    if step > len(match.steps):
        return sentences
    sentences.append(quote_step(match, anchor))
    if max_value and not match.describe_prediction(anchor, related_gt):
        if row.index(max_value) == gt_index and row.count(max_value) > 1:
            name = format_gt_name(match.scene, row.index(max_value, gt_index + 1))
            sentences += [
                gettext("It ties on {metric} with {name}.", metric=metric, name=name),
                describe_tie_break(match),
            ]
        column = match.values(objects=[related_gt])[:, 0]
        sentences.append(describe_tie(match, anchor, related_gt, column))
    return sentences


def describe_label(match: MatchResult, anchor: int, row: list[float]) -> str:
    gt_index, metric = int(match.gt[anchor]), format_metric_name(match.measure)
    if gt_index >= 0:
        name, value = format_gt_name(match.scene, gt_index), match.format_value(row[gt_index])
        if not match.has_metric:
            return gettext(
                "Anchor {anchor} is positive, assigned to {name}.", anchor=anchor, name=name
            )
        return gettext(
            "Anchor {anchor} is positive, assigned to {name} with {metric} {value}.",
            anchor=anchor,
            name=name,
            metric=metric,
            value=value,
        )
    if match.undecided[anchor]:
        return gettext("Anchor {anchor} is undecided.", anchor=anchor)
    if match.ignored[anchor]:
        return gettext("Anchor {anchor} is ignored.", anchor=anchor)
    return gettext("Anchor {anchor} is negative.", anchor=anchor)


def quote_step(match: MatchResult, anchor: int) -> str:
    step = int(match.step[anchor])
    sentence = match.steps[step - 1]
    return gettext("Step {step}: {sentence}", step=step, sentence=sentence)


def describe_tie(match: MatchResult, anchor: int, gt_index: int, column: Tensor) -> str:
    """If the GT box got some anchors with this very value and not others, say so."""
    is_equal = (column == column[anchor]) & ~match.undecided
    won, lost = ((is_equal & (match.gt == gt)).nonzero()[:, 0].tolist() for gt in (gt_index, -1))
    if not won or not lost or won[-1] > lost[0] or not column[anchor]:
        return ""
    first, second = (anchor, lost[0]) if anchor in won else (won[0], anchor)
    metric = format_metric_name(match.measure)
    sentence = gettext(
        "Anchors {first} and {second} tie on {metric}.", first=first, second=second, metric=metric
    )
    return join_sentences([sentence, describe_tie_break(match)])


def describe_tie_break(match: MatchResult) -> str:
    return gettext("The lower index wins a tie.") if match.rule_steps.ties_by_index else ""


def explain_gt(match: MatchResult, gt_index: int) -> list[str]:
    name = format_gt_name(match.scene, gt_index)
    column, is_positive = match.values(objects=[gt_index])[:, 0], match.gt == gt_index
    if is_positive.any():
        return explain_matched_gt(match, gt_index, column, is_positive)
    if match.scene.padding[gt_index]:
        return [gettext("Row {gt_index} is padding, not a GT box.", gt_index=gt_index)]
    if not len(column):
        return [gettext("{name} is unmatched, because there are no anchors.", name=name)]
    if match.undecided.any():
        return [gettext("{name} is unmatched so far.", name=name)]
    cause, cause_sentences = describe_cause(match.rule_call, match.scene, gt_index)
    sentences = [gettext("{name} is unmatched.", name=name), cause_sentences]
    if not match.has_metric and match.rule_call and match.rule_call.is_built_in:
        return [
            sentences[0],
            gettext("This assigner needs anchor boxes: anchor points have no area, so no IoU."),
        ]
    if compute_area(match.scene.boxes[gt_index]) == 0 and cause != "no area":
        sentences.append(gettext("It has no area."))
    if match.rule_steps.one_per_gt:
        sentences.append(match.steps[gt_index])
    return [*sentences, *describe_best_anchor(match, column)]


def explain_matched_gt(
    match: MatchResult, gt_index: int, column: Tensor, is_positive: Tensor
) -> list[str]:
    name, metric = format_gt_name(match.scene, gt_index), format_metric_name(match.measure)
    count, anchor = int(is_positive.sum()), int(column.where(is_positive, -1).argmax())
    if count == 1:
        sentences = [
            gettext("{name} has 1 positive anchor: anchor {anchor}.", name=name, anchor=anchor)
        ]
    else:
        sentences = [gettext("{name} has {count:,} positive anchors.", name=name, count=count)]
    if match.has_metric:
        value = match.format_value(column[anchor])
        if count == 1:
            sentences.append(gettext("Their {metric} is {value}.", metric=metric, value=value))
        else:
            sentences.append(
                gettext(
                    "The best of them is anchor {anchor}, with {metric} {value}.",
                    anchor=anchor,
                    metric=metric,
                    value=value,
                )
            )
    prediction = match.describe_prediction(anchor, gt_index)
    sentences.append("" if prediction else describe_tie(match, anchor, gt_index, column))
    if count == 1:
        sentences.append(quote_step(match, anchor))
    if column.max() > column[anchor]:
        sentences += describe_best_anchor(match, column)
    return sentences


def describe_best_anchor(match: MatchResult, column: Tensor) -> list[str]:
    """Facts about the anchor that fits a GT box best, and which was not assigned to it."""
    if not match.has_metric:
        return []
    anchor, metric = int(column.argmax()), format_metric_name(match.measure)
    max_value, competitor = float(column[anchor]), int(match.gt[anchor])
    if not max_value:
        return [gettext("Its {metric} is 0 with every anchor.", metric=metric)]
    value = match.format_value(max_value)
    sentence = gettext(
        "Its highest {metric} is {value}, with anchor {anchor}.",
        metric=metric,
        value=value,
        anchor=anchor,
    )
    if competitor >= 0:
        name = format_gt_name(match.scene, competitor)
        return [sentence, gettext("That anchor is assigned to {name}.", name=name)]
    if match.thresholds:
        parameter, limit = next(iter(match.thresholds.items()))
        threshold = format_value(limit, [max_value]).rstrip("0").rstrip(".")
        return [
            sentence,
            gettext(
                "The assigner has {parameter}={threshold}.",
                parameter=parameter,
                threshold=threshold,
            ),
        ]
    if match.undecided[anchor]:
        return [sentence]
    reason = match.steps[int(match.step[anchor]) - 1]
    return [sentence, gettext("For that anchor: {reason}", reason=reason)]
