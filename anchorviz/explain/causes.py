"""Why a GT box is unmatched, found by experiment.

A cause is stated only if undoing it gets the GT box an anchor, so it is true of any rule.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor

from ..backends.windows import find_similar_anchors
from ..geometry.anchors import Anchors, get_anchor_boxes
from ..geometry.boxes import (
    compute_area,
    compute_iou,
    contains_points,
    convert,
    create_boxes,
    get_centers,
    get_sizes,
)
from ..geometry.scene import Scene
from ..utils.i18n import gettext, gettext_noop

#: x, y, width and height are those of the changed box that got an anchor. The keys are data,
#: which stays English: pass a key to `gettext` to display it.
CAUSES = {
    gettext_noop("anchors taken"): gettext_noop(
        "Its anchors are assigned to other GT boxes. Alone, it would be matched."
    ),
    gettext_noop("outside the image"): gettext_noop(
        "Its center lies outside the image. Centered on ({x}, {y}), it would be matched."
    ),
    gettext_noop("no shape fits"): gettext_noop(
        "No anchor shape fits it, even when it is centered on an anchor. "
        "With size {width} x {height}, it would be matched."
    ),
    gettext_noop("between grid points"): gettext_noop(
        "It falls between anchor centers. Centered on ({x}, {y}), it would be matched."
    ),
    gettext_noop("no area"): gettext_noop(
        "It has no area. With size {width} x {height}, it would be matched."
    ),
    gettext_noop("too few candidates"): gettext_noop(
        "It has too few candidates. With {counts}, it would be matched."
    ),
    gettext_noop("position and rivals"): gettext_noop(
        "Both its position and other GT boxes prevent a match. "
        "Alone and centered on ({x}, {y}), it would be matched."
    ),
    gettext_noop("poor predictions"): gettext_noop(
        "The predictions of its candidates are too poor. If they were exact, it would be matched."
    ),
    gettext_noop("unknown"): gettext_noop(
        "The assigner did not select it, and no single cause could be shown."
    ),
}
# Two special cases of "between grid points". The audit counts them under that name.
NO_OVERLAP = gettext_noop("It overlaps no anchor. Centered on ({x}, {y}), it would be matched.")
NO_CENTER_INSIDE = gettext_noop(
    "It fails the center-inside test, because no anchor center lies inside it. "
    "Centered on ({x}, {y}), it would be matched."
)
CAUSE_IDS = {name: cause_id for cause_id, name in enumerate(CAUSES)}
POSITIONS_TRIED, SHAPES_TRIED = 5, 12

type Condition = Literal["unchanged", "alone", "more candidates", "exact predictions"]
#: Takes (n,) positions in the list of unmatched GT boxes, (n, options, 4) boxes to try instead of
#: each, and a condition. Returns the first option that is matched, (n,), or -1.
type Experiment = Callable[[Tensor, Tensor, Condition], Tensor]


def find_causes(
    anchors: Anchors, boxes: Tensor, bounds: Tensor, experiment: Experiment
) -> tuple[Tensor, Tensor]:
    """For (n, 4) unmatched GT boxes and their images' bounds: CAUSE_IDS, and the changed boxes."""
    centers, sizes = get_centers(boxes), get_sizes(boxes)
    clamped_centers = centers.clamp(bounds[..., :2], bounds[..., 2:])
    similar = find_similar_anchors(anchors, create_boxes(clamped_centers, sizes), SHAPES_TRIED)
    centered = create_boxes(get_centers(similar[:, :POSITIONS_TRIED]), sizes[:, None])
    trials: list[tuple[str, Tensor, Condition]] = [
        ("anchors taken", boxes[:, None], "alone"),
        ("too few candidates", boxes[:, None], "more candidates"),
        ("poor predictions", boxes[:, None], "exact predictions"),
        ("between grid points", centered, "unchanged"),
        ("position and rivals", centered, "alone"),
    ]
    if compute_area(similar).any():  # anchor points have no shape to try
        resized = create_boxes(centers[:, None], get_sizes(similar))
        trials.append(("no shape fits", resized, "unchanged"))
    cause = torch.full((len(boxes),), CAUSE_IDS["unknown"], device=boxes.device)
    changed = boxes.clone()
    for name, options, condition in trials:
        pending = (cause == CAUSE_IDS["unknown"]).nonzero()[:, 0]
        choice = experiment(pending, options[pending], condition)
        cause[pending] = cause[pending].masked_fill(choice >= 0, CAUSE_IDS[name])
        changed[pending] = options[pending, choice]
    for general, specific, applies in [
        ("between grid points", "outside the image", (clamped_centers != centers).any(1)),
        ("no shape fits", "no area", compute_area(boxes) == 0),
    ]:
        cause.masked_fill_((cause == CAUSE_IDS[general]) & applies, CAUSE_IDS[specific])
    return cause, changed


@dataclass
class RuleCall:
    """The call that made a match, so that it can be repeated with one thing changed."""

    rule: Any  # decorated by av.rule
    anchors: Anchors
    settings: dict[str, Any]
    default_counts: dict[str, int]  # the defaults of settings that allowed fewer candidates
    has_predictions: bool

    def find_causes(self, scene: Scene, unmatched: list[int]) -> tuple[Tensor, Tensor]:
        bounds = scene.boxes.new_tensor(scene.bounds)
        experiment = partial(self.run_experiment, scene, unmatched)
        return find_causes(self.anchors, scene.boxes[unmatched], bounds, experiment)

    def run_experiment(
        self, scene: Scene, unmatched: list[int], pending: Tensor, options: Tensor, how: Condition
    ) -> Tensor:
        trials = zip(pending.tolist(), options.tolist())
        choices = [self.find_first_match(scene, unmatched[n], boxes, how) for n, boxes in trials]
        return pending.new_tensor(choices)

    def find_first_match(self, scene: Scene, gt_index: int, options: list, how: Condition) -> int:
        changes: dict[str, Any] = {}
        if how == "alone":
            scene, gt_index = scene.subset([gt_index]), 0
        elif how == "more candidates" and self.default_counts:
            changes = self.default_counts
        elif how == "exact predictions" and self.has_predictions and "boxes" in self.settings:
            boxes = scene.boxes[gt_index].expand(len(self.anchors), 4)
            changes = {"boxes": boxes, "scores": boxes.new_ones(len(boxes))}
        elif how != "unchanged":
            return -1
        for choice, box in enumerate(options):
            if box in options[:choice]:
                continue
            changed = scene._replace(boxes=scene.boxes.clone())
            changed.boxes[gt_index] = changed.boxes.new_tensor(box)
            try:
                match = self.rule.run_validated(self.anchors, changed, **self.settings | changes)
            except Exception:  # a user's rule may work on its own scene only, which shows nothing
                return -1
            if (match.gt == gt_index).any():
                return choice
        return -1

    @property
    def is_built_in(self) -> bool:
        return self.rule.__module__.startswith("anchorviz.matching.")

    def get_position_template(self, gt_box: Tensor) -> str:
        """The most specific sentences for a GT box that would be matched at another position."""
        anchors = get_anchor_boxes(self.anchors)
        if compute_area(anchors).any() and not compute_iou(gt_box, anchors).any():
            return NO_OVERLAP
        is_atss = self.rule.__module__ == "anchorviz.matching.rules.atss"
        if is_atss and not contains_points(gt_box, get_centers(anchors)).any():
            return NO_CENTER_INSIDE
        return CAUSES["between grid points"]

    def __reduce__(self) -> tuple:
        """Pickle only built-in rules. Where the match is loaded, another may not exist."""
        return (RuleCall, tuple(vars(self).values())) if self.is_built_in else (type(None), ())


def describe_cause(call: RuleCall | None, scene: Scene, gt_index: int) -> tuple[str, str]:
    """The name of an unmatched GT box's cause, and its sentences."""
    if call is None:  # only the result is known, so nothing can be tried
        return "unknown", gettext(CAUSES["unknown"])
    cause_id, changed = call.find_causes(scene, [gt_index])
    x, y, width, height = (f"{n:.4g}" for n in convert(changed[0], "xyxy", "cxcywh").tolist())
    counts = ", ".join(f"{name}={count}" for name, count in call.default_counts.items())
    name = list(CAUSES)[int(cause_id)]
    template = CAUSES[name]
    if name == "between grid points":
        template = call.get_position_template(scene.boxes[gt_index])
    return name, gettext(template, x=x, y=y, width=width, height=height, counts=counts)
