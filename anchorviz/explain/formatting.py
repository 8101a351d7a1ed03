"""Numbers and names as they appear in sentences."""

from collections.abc import Iterable

import numpy as np
from torch import Tensor

from ..geometry.scene import Scene
from ..utils.i18n import gettext, gettext_noop

BUILT_IN_RULE_NAMES = {
    gettext_noop("greedy"),
    gettext_noop("Hungarian"),
    gettext_noop("my rule"),
    gettext_noop("targets"),
    gettext_noop("task-aligned"),
    gettext_noop("threshold"),
    gettext_noop("threshold + low-quality matches"),
}
BUILT_IN_METRIC_NAMES = {gettext_noop("alignment"), gettext_noop("predicted IoU")}


def format_value(value: float | Tensor, thresholds: Iterable[float] = (), digits: int = 3) -> str:
    """`digits` decimals; more if 0.4997 would read as a threshold of 0.5, or 0.0004 as 0."""
    value = float(value)
    if 0 < value < 1e-6:
        return f"{value:.1e}"
    limits = np.array([0, *thresholds], np.float32)  # rules compare in float32
    side = np.sign(np.float32(value) - limits)
    is_exact = (side == 0).any()  # then a threshold of 1/3 needs no endless digits
    while not is_exact and (np.sign(np.float32(round(value, digits)) - limits) != side).any():
        digits += 1
    return f"{value:.{digits}f}"


def format_gt_name(scene: Scene, index: int) -> str:
    label = scene.label(index)
    if not label:
        return f"GT {index}"
    return gettext("GT {gt_index} ({class_name})", gt_index=index, class_name=label)


def format_rule_name(rule: str) -> str:
    """Return `match.rule` for display. A user's name for an assigner is not translated."""
    return gettext(rule) if rule in BUILT_IN_RULE_NAMES else rule


def format_metric_name(measure: str) -> str:
    """Return `match.measure` for display. A user's name for a metric is not translated."""
    return gettext(measure) if measure in BUILT_IN_METRIC_NAMES else measure
