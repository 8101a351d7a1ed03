"""The numbers of an audit, its verdict and its CSV file."""

import csv
import math
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from ..explain.causes import CAUSES
from ..explain.formatting import format_rule_name
from ..geometry.scene import Scene
from ..matching.match import Match
from ..utils.i18n import gettext, gettext_noop, join_sentences, pgettext
from ..utils.spreadsheet import escape_cell
from .adapters.base import YOLO_HEAD_NAMES, Adapter
from .summary import HeadResult

SIZE_BINS = {
    gettext_noop("under 16 px"): 0,
    gettext_noop("16 to 32 px"): 16,
    gettext_noop("32 to 96 px"): 32,
    gettext_noop("96 px or more"): 96,
}
NEGLIGIBLE_SOFT_TARGET = 0.01


class SizeStatistics(NamedTuple):
    gt_count: int
    positives: float  # the mean per GT box
    soft_target_sum: float  # the mean per GT box


def get_bin_masks(values: np.ndarray, lower_edges: Mapping[str, int]) -> dict[str, np.ndarray]:
    bin_index = np.digitize(values, list(lower_edges.values())) - 1
    return {name: bin_index == index for index, name in enumerate(lower_edges)}


def format_percentage(mask: np.ndarray, digits: int = 1) -> str:
    """The fraction of `mask` that is True. It is never rounded to 0% or to 100%."""
    fraction, resolution = mask.mean(), 10 ** -(digits + 2)
    if 0 < fraction <= resolution / 2:
        return f"<{resolution:.{digits}%}"
    if 1 - resolution / 2 <= fraction < 1:
        return f">{1 - resolution:.{digits}%}"
    return f"{fraction:.{digits}%}"


def format_assigner(rule_name: str) -> str:
    is_yolo_head = rule_name in YOLO_HEAD_NAMES.values()
    return gettext(rule_name) if is_yolo_head else format_rule_name(rule_name)


def describe_unmatched(is_unmatched: np.ndarray, assigner: str) -> str:
    count, total = is_unmatched.sum(), len(is_unmatched)
    if not total:
        return gettext("These images have no objects, so there are no GT boxes to audit.")
    percentage, assigner = format_percentage(is_unmatched), format_assigner(assigner)
    if total == 1:
        return gettext(
            "The {assigner} assigner leaves {count} of 1 GT box unmatched ({percentage}).",
            assigner=assigner,
            count=count,
            percentage=percentage,
        )
    return gettext(
        "The {assigner} assigner leaves {count:,} of {total:,} GT boxes unmatched ({percentage}).",
        assigner=assigner,
        count=count,
        total=total,
        percentage=percentage,
    )


class Findings:
    """The result for the first of `heads`. `table` has a row per GT box; see docs/audit.md."""

    one_to_one: Self | None  # the second head of an end-to-end YOLO

    def __init__(
        self: Self, scenes: Sequence[Scene], adapter: Adapter, heads: list[HeadResult]
    ) -> None:
        self.scenes, self.adapter = scenes, adapter
        self.head_index, (match, _, shapes), summary = heads[0]
        self.table, self.per_level, self.ignored, self.anchor_count = summary
        self.rule_name, self.measure, self.thresholds = match.rule, match.measure, match.thresholds
        self.grid, self.shapes = match.grid, shapes.cpu().numpy()
        self.uses_predictions = match.predictions is not None
        self.lost = self.table["positives"] == 0
        self.coverage = float(1 - self.lost.mean()) if len(self.lost) else math.nan
        counts = np.bincount(self.table["cause"][self.lost], minlength=len(CAUSES))
        self.causes = dict(zip(CAUSES, counts.tolist()))
        self.one_to_one = type(self)(scenes, adapter, heads[1:]) if heads[1:] else None
        self._match_warnings = match.warnings

    @property
    def verdict(self) -> str:
        """The summary, on one line, in the active language."""
        sentences = [format_warning() for format_warning in self.adapter.warnings.values()]
        sentences += self._describe_head()
        if self.one_to_one and len(self.lost):
            sentences += self.one_to_one._describe_head()
        if outside_count := self.table["outside"].sum():
            sentences.append(
                gettext(
                    "GT boxes whose center is outside the image: {outside_count:,}.",
                    outside_count=outside_count,
                )
            )
        return join_sentences([*sentences, *self._match_warnings])

    @property
    def size_masks(self) -> dict[str, np.ndarray]:
        """The rows of each size range that has any. Size is sqrt(area), in input pixels."""
        masks = get_bin_masks(np.sqrt(self.table["width"] * self.table["height"]), SIZE_BINS)
        return {name: mask for name, mask in masks.items() if mask.any()}

    @property
    def by_size(self) -> dict[str, SizeStatistics]:
        """For each size range: its GT boxes, and their mean positives and summed soft target."""
        columns = self.table["positives"], self.table["soft_target_sum"]
        return {
            name: SizeStatistics(int(mask.sum()), *(float(c[mask].mean()) for c in columns))
            for name, mask in self.size_masks.items()
        }

    def _describe_head(self) -> list[str]:
        sentences = [describe_unmatched(self.lost, self.rule_name)]
        ranked = sorted(self.causes, key=self.causes.__getitem__, reverse=True)
        max_count, second = self.causes[ranked[0]], ranked[1]
        main_causes = [gettext(cause) for cause in ranked if self.causes[cause] == max_count]
        names = pgettext("between causes", "; ").join(main_causes)
        if self.causes[second] == max_count > 0:
            sentences.append(gettext("The main causes, equally frequent: {names}.", names=names))
        elif max_count:
            sentences.append(gettext("The main cause: {names}.", names=names))
            if self.causes[second] > max_count / 2:
                sentences.append(gettext("The second cause: {name}.", name=gettext(second)))
        sums, limit = self.table["soft_target_sum"], NEGLIGIBLE_SOFT_TARGET
        if count := (sums[~self.lost] < limit).sum():
            sentences.append(
                gettext(
                    "Matched GT boxes with a summed soft target under {limit}: {count:,}.",
                    limit=limit,
                    count=count,
                )
            )
        return sentences

    def match(self, image: int) -> Match:
        """Return the Match of the image with this index, in input pixels."""
        return self.adapter.assign(self.scenes[image])[self.head_index].match

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write a row per GT box. Its coordinates are in the original image's pixels."""
        table = self.table
        columns = {"width_input_px": table["width"], "height_input_px": table["height"]}
        columns["positives"] = table["positives"]
        if self.shapes.any():
            columns |= {name: table[name] for name in ("best_iou", "best_shape_iou")}
        if self.measure != "IoU":
            name = self.adapter.metric_column or f"best_{self.measure.replace(' ', '_')}"
            columns[name] = table["best_value"]
        columns["outside"] = table["outside"]
        columns["cause"] = np.where(self.lost, np.array(list(CAUSES))[table["cause"]], "")
        if self.uses_predictions:
            columns["soft_target_sum"] = table["soft_target_sum"]
        corners = [f"{corner}_image_px" for corner in ("x1", "y1", "x2", "y2")]
        header = ["image", "image_name", "object", "class", "class_name", *corners, *columns]
        images, starts = np.unique(table["image"], return_index=True)
        rows_per_image = np.split(np.arange(len(self.lost)), starts[1:])
        with open(os.path.expanduser(path), "w", newline="", encoding="utf-8-sig") as file:
            writer = csv.writer(file)
            writer.writerow(header)
            for image, rows in zip(images.tolist(), rows_per_image):
                scene = self.scenes[image]
                boxes, image_name = scene.boxes.cpu().numpy(), escape_cell(scene.name)
                for row in rows:
                    gt_index, class_id = table["object"][row], int(table["class"][row])
                    class_name = escape_cell(scene.names.get(class_id, ""))
                    key = image, image_name, gt_index, class_id, class_name
                    values = [column[row] for column in columns.values()]
                    writer.writerow([*key, *boxes[gt_index], *values])
