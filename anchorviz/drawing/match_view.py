"""A match's tensors as NumPy arrays, with the tooltips and explanations of its panels."""

from functools import cached_property

import numpy as np

from ..explain.formatting import format_gt_name, format_metric_name
from ..matching.match import Match
from ..utils.i18n import gettext, gettext_noop, join_sentences
from .arrays import as_array, as_numpy, as_points
from .marks import Tag
from .panel import Panel

#: The style of each anchor state, in drawing order, and its untranslated display name.
STATE_NAMES = {
    "anchor": gettext_noop("undecided"),
    "background": gettext_noop("negative"),
    "ignored": gettext_noop("ignored"),
    "foreground": gettext_noop("positive"),
}


def as_match(value: object, caller: str) -> Match:
    if isinstance(value, Match):
        return value
    if callable(value):
        name = getattr(value, "__name__", "assigner")
        raise ValueError(f"{caller} takes a Match, got an assigner. Pass {name}(anchors, scene).")
    raise ValueError(f"{caller} takes a Match, such as av.jde(grid, scene), got {type(value)}.")


def intersect_boxes(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    top_left = np.maximum(a[:2], b[:2])
    return np.r_[top_left, np.maximum(top_left, np.minimum(a[2:], b[2:]))]


def compute_area(box: np.ndarray) -> float:
    return float((box[2:] - box[:2]).prod())


class MatchView:
    """What every panel of a match needs, copied to the CPU once."""

    def __init__(self, match: Match) -> None:
        self.match, self.metric_name = match, format_metric_name(match.measure)
        self.gt, self.anchors = as_numpy(match.gt), as_numpy(match.anchors)
        self.gt_boxes = as_array(match.scene.boxes, 4)
        positive, ignored = self.gt >= 0, as_numpy(match.ignored)
        undecided = as_numpy(match.undecided)
        negative = ~(positive | ignored | undecided)
        self.masks = dict(zip(STATE_NAMES, (undecided, negative, ignored, positive)))
        self.is_complete = not undecided.any() and (len(undecided) > 0 or bool(match.steps))

    @cached_property
    def unmatched(self) -> list[int]:
        return self.match.lost if self.is_complete else []

    def get_centers(self, anchor_indices: np.ndarray) -> np.ndarray:
        return as_points(self.anchors.take(anchor_indices, 0))

    def get_style(self, anchor: int) -> str:
        return next(style for style, mask in self.masks.items() if mask[anchor])

    def has_tag(self, tag: Tag | None) -> bool:
        """Return whether `tag` is valid for this match. It may come from another match."""
        A, G = len(self.gt), len(self.gt_boxes)
        limits = {"anchor": [A], "object": [G], "pair": [A, G]}
        if tag is None or tag[0] not in limits or len(tag) != 1 + len(limits[tag[0]]):
            return False
        return all(0 <= index < count for index, count in zip(tag[1:], limits[tag[0]]))

    def find_gt(self, anchor: int) -> int:
        """Return the anchor's assigned GT index, else that of its highest value, else -1."""
        if self.gt[anchor] >= 0 or not len(self.gt_boxes):
            return int(self.gt[anchor])
        values = as_numpy(self.match.values([anchor]))[0]
        return int(values.argmax()) if values.max() > 0 else -1

    def format_metric(self, anchor: int, gt_index: int) -> str:
        """Format a pair's matching metric; an IoU is shown as intersection / union."""
        value, metric = float(self.match.values([anchor], [gt_index])), self.metric_name
        result = self.match.format_value(value) if value else "0"
        if prediction := self.match.describe_prediction(anchor, gt_index):
            return f"{metric} = {result}\n{prediction}"
        if self.match.measure != "IoU" or not value:
            return f"{metric} = {result}"
        box, gt_box = self.anchors[anchor].astype(float), self.gt_boxes[gt_index]
        overlap = compute_area(intersect_boxes(box, gt_box))
        areas = overlap, compute_area(box) + compute_area(gt_box) - overlap
        intersection, union = (f"{n:,.0f}" if n >= 1000 else f"{n:.4g}" for n in areas)
        return f"IoU = {intersection} / {union} = {result}"

    def get_tooltip(self, tag: Tag) -> str:
        if not self.has_tag(tag):
            return ""
        if tag[0] == "object":
            return self.describe_gt(tag[1])
        if tag[0] == "anchor":
            return self.describe_anchor(tag[1])
        _, anchor, gt_index = tag
        name, equation = (
            format_gt_name(self.match.scene, gt_index),
            self.format_metric(anchor, gt_index),
        )
        return gettext(
            "A{anchor} and {name}\n{equation}", anchor=anchor, name=name, equation=equation
        )

    def describe_gt(self, gt_index: int) -> str:
        name, metric = format_gt_name(self.match.scene, gt_index), self.metric_name
        if gt_index in self.unmatched:
            best = as_numpy(self.match.values(objects=[gt_index])).max(initial=0)
            value = self.match.format_value(best) if best else "0"
            return gettext(
                "{name} is unmatched\nhighest {metric}: {value}",
                name=name,
                metric=metric,
                value=value,
            )
        count = int((self.gt == gt_index).sum())
        if self.is_complete:
            return gettext("{name}\npositive anchors: {count:,}", name=name, count=count)
        return gettext("{name}\npositive anchors so far: {count:,}", name=name, count=count)

    def describe_anchor(self, anchor: int) -> str:
        style, gt_index, metric = self.get_style(anchor), self.find_gt(anchor), self.metric_name
        state = {
            "anchor": gettext("A{anchor} is undecided", anchor=anchor),
            "background": gettext("A{anchor} is negative", anchor=anchor),
            "ignored": gettext("A{anchor} is ignored", anchor=anchor),
        }.get(style)
        if gt_index < 0:
            return gettext("{state}\n{metric} = 0 with every GT box", state=state, metric=metric)
        name, equation = (
            format_gt_name(self.match.scene, gt_index),
            self.format_metric(anchor, gt_index),
        )
        if style == "foreground":
            return gettext(
                "A{anchor} is positive, assigned to {name}\n{equation}",
                anchor=anchor,
                name=name,
                equation=equation,
            )
        return gettext(
            "{state}\nbest GT box: {name}\n{equation}", state=state, name=name, equation=equation
        )

    def is_unmatched_gt(self, tag: Tag) -> bool:
        """Explaining an unmatched GT box is slow, because it reruns the assigner many times."""
        return tag[0] == "object" and tag[1] in self.unmatched

    def get_explanation(self, tag: Tag) -> str:
        if not self.has_tag(tag):
            return ""
        if tag[0] != "pair":
            return self.match.why(**{tag[0]: tag[1]})
        pair, equation = self.get_tooltip(tag).splitlines()[:2]
        # Translators: for example, "A6 and GT 3: IoU = 1 / 4 = 0.250."
        sentence = gettext("{pair}: {equation}.", pair=pair, equation=equation)
        return join_sentences([sentence, self.match.why(anchor=tag[1])])

    def get_linked_tags(self, tag: Tag) -> list[Tag]:
        """A GT box highlights its anchors, and an anchor its GT box."""
        if not self.has_tag(tag) or tag[0] == "pair":
            return []
        if tag[0] == "anchor":
            gt_index = self.find_gt(tag[1])
            return [("object", gt_index), ("pair", tag[1], gt_index)]
        anchors = np.flatnonzero(self.gt == tag[1])[:5000].tolist()
        return [("anchor", a) for a in anchors] + [("pair", a, tag[1]) for a in anchors]

    def attach_to(self, panel: Panel) -> Panel:
        """Give `panel` this match's pointer callbacks and warnings."""
        panel.gt_boxes, panel.anchor_count = self.gt_boxes, len(self.gt)
        panel.warnings += self.match.warnings
        return panel.pointable(
            self.get_tooltip,
            self.get_explanation,
            links=self.get_linked_tags,
            is_slow=self.is_unmatched_gt,
        )
