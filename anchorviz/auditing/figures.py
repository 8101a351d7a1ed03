"""The static figures of an audit."""

import copy
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..datasets.dataset import Dataset
from ..drawing.arrays import as_array, as_numpy, get_bounds
from ..drawing.charts import bars
from ..drawing.layout import Tiles
from ..drawing.panel import Panel
from ..drawing.still import show
from ..drawing.style import BLACK, HIGHLIGHT_COLOR, LIGHT_GRAY, PALETTE, SMALL_FONT_SIZE
from ..explain.causes import CAUSE_IDS, CAUSES
from ..explain.formatting import format_gt_name, format_metric_name
from ..matching.box_ops import iou
from ..matching.match import Match
from ..utils.i18n import gettext, gettext_noop, join_sentences
from ..utils.images import LazyImage
from .findings import Findings, format_assigner, format_percentage, get_bin_masks

POSITIVE_BINS = {
    gettext_noop("unmatched"): 0,
    "1": 1,
    gettext_noop("2 or 3"): 2,
    gettext_noop("4 to 7"): 4,
    gettext_noop("8 or more"): 8,
}
PLOT_AREA = np.array([46, 8, 560, 350])  # the scatter plot's axes, within its panel
MAX_CLASSES = 5
MAX_CENTERS_PER_CROP = 250
CROPS_PER_ROW = 4


def translate_keys[Value](mapping: Mapping[str, Value]) -> dict[str, Value]:
    return {gettext(key): value for key, value in mapping.items()}


def draw_rates(title: str, groups: Mapping[str, np.ndarray], is_unmatched: np.ndarray) -> Panel:
    """A bar per group of GT boxes: the fraction of them that is unmatched."""
    rows = {}
    for name, mask in groups.items():
        percentage, count = format_percentage(is_unmatched[mask], 0), mask.sum()
        # Translators: {percentage} of the {count} GT boxes in a group are unmatched.
        rows[name] = (
            is_unmatched[mask].mean(),
            gettext("{percentage} of {count:,}", percentage=percentage, count=count),
        )
    return bars(title, rows)


def draw_counts(title: str, counts: Mapping[str, int], style: str) -> Panel:
    total = max(1, sum(counts.values()))
    return bars(title, {name: (n / total, f"{n:,}") for name, n in counts.items()}, style)


def draw_unmatched_by_size(findings: Findings, is_unmatched: np.ndarray) -> Panel:
    return draw_rates(
        gettext("unmatched, by size (√area)"), translate_keys(findings.size_masks), is_unmatched
    )


def draw_unmatched_by_class(findings: Findings) -> Panel:
    """Groups by class name, because scenes from different sources may use different numbers."""
    scenes, table = findings.scenes, findings.table
    is_dataset = isinstance(scenes, Dataset)  # it would build a Scene on each access
    names = [scenes[0].names] * len(scenes) if is_dataset else [scene.names for scene in scenes]
    rows = zip(table["image"].tolist(), table["class"].tolist())
    unnamed = {n: gettext("class {index}", index=n) for n in np.unique(table["class"]).tolist()}
    labels = [names[image].get(class_id) or unnamed[class_id] for image, class_id in rows]
    classes, class_index = np.unique(labels, return_inverse=True)
    order = np.lexsort((-np.bincount(class_index), -np.bincount(class_index, findings.lost)))
    groups = {str(classes[index]): class_index == index for index in order[:MAX_CLASSES]}
    title = (
        gettext("unmatched, by class")
        if len(classes) <= MAX_CLASSES
        else gettext("classes with most unmatched")
    )
    return draw_rates(title, groups, findings.lost)


def draw_label_counts(findings: Findings, positive_count: int, ignored_count: int) -> Panel:
    negative_count = findings.anchor_count - positive_count - ignored_count
    counts = {
        gettext("positive"): positive_count,
        gettext("ignored"): ignored_count,
        gettext("negative"): negative_count,
    }
    return draw_counts(gettext("all anchors"), counts, "anchor")


def draw_positives_per_level(findings: Findings) -> Panel:
    names = [gettext("level {index}", index=index) for index in range(len(findings.per_level))]
    if findings.grid:
        strides = [
            gettext("stride {stride:.3g}", stride=stride) for stride, *_ in findings.grid.levels
        ]
        names = strides if len(set(strides)) == len(strides) else names
    counts = dict(zip(names, findings.per_level))
    return draw_counts(gettext("positives per pyramid level"), counts, "foreground")


def draw_means_by_size(findings: Findings) -> list[Panel]:
    """Both charts have one scale, so that they show how much weight the positives carry."""
    by_size, panels = translate_keys(findings.by_size), []
    scale = max([1, *(row.positives for row in by_size.values())])
    for column, title in [
        ("positives", gettext("mean positives per GT box, by size")),
        ("soft_target_sum", gettext("mean summed soft target, by size")),
    ]:
        means = {name: getattr(row, column) for name, row in by_size.items()}
        rows = {name: (mean / scale, f"{mean:.3g}") for name, mean in means.items()}
        panels.append(bars(title, rows, "foreground"))
    return panels


def draw_scatter(findings: Findings) -> Panel:
    """GT width against height, on logarithmic axes, with the anchor shapes."""
    panel = Panel(
        (580, 374), gettext("GT box width (x) and height (y), in input pixels"), chart=True
    )
    gt_sizes = np.c_[findings.table["width"], findings.table["height"]]
    shapes = findings.shapes[findings.shapes.all(1)]  # points have none
    exponents = np.log2(np.vstack([gt_sizes, shapes]).clip(min=1))
    low = np.floor(exponents.min(0, initial=4) - 0.1).clip(min=-0.3)
    high = np.ceil(exponents.max(0, initial=5) + 0.1)
    left, top, right, bottom = PLOT_AREA.tolist()

    def to_plot_coordinates(sizes: np.ndarray) -> np.ndarray:
        fraction = (np.log2(sizes.clip(min=1)) - low) / (high - low)
        return [left, bottom] + fraction * [right - left, top - bottom]

    for exponent in range(0, int(high.max()) + 1, 1 + int(high.max()) // 13):
        x, y = to_plot_coordinates(np.full(2, 2.0**exponent)).tolist()
        tick = f"{2**exponent:,}" if exponent else "≤1"
        if low[0] <= exponent <= high[0]:
            panel.lines([x, top, x, bottom], color=LIGHT_GRAY)
            panel.text(x, bottom + 13, tick, size=SMALL_FONT_SIZE)
        if low[1] <= exponent <= high[1]:
            panel.lines([left, y, right, y], color=LIGHT_GRAY)
            panel.text(left - 5, y, tick, "right", size=SMALL_FONT_SIZE)
    panel.boxes(PLOT_AREA, "ink")
    positives = findings.table["positives"]
    for style, mask, legend in [
        ("background", positives > 2, gettext_noop("3 or more positives: {count:,}")),
        (
            "ignored",
            (positives > 0) & (positives <= 2),
            gettext_noop("1 or 2 positives: {count:,}"),
        ),
        ("lost", findings.lost, gettext_noop("unmatched: {count:,}")),
    ]:
        panel.dots(to_plot_coordinates(gt_sizes[mask]), style, gettext(legend, count=mask.sum()))
    markers = np.tile(to_plot_coordinates(shapes), 2) + [-5, -5, 5, 5]
    return panel.boxes(
        markers, "ink", (), gettext("anchor shape"), 0.75, color=HIGHLIGHT_COLOR, edge=BLACK
    )


def draw_charts(findings: Findings) -> Figure | Axes:
    top_row = [draw_unmatched_by_size(findings, findings.lost), draw_unmatched_by_class(findings)]
    if findings.lost.any():
        causes = sorted(findings.causes.items(), key=lambda item: -item[1])
        counts = {gettext(cause): count for cause, count in causes if count}
        top_row.insert(0, draw_counts(gettext("unmatched, by cause"), counts, "lost"))
    positives, assigner = findings.table["positives"], format_assigner(findings.rule_name)
    histogram = {
        name: mask.sum()
        for name, mask in get_bin_masks(positives, translate_keys(POSITIVE_BINS)).items()
    }
    tiles = [
        draw_counts(gettext("GT boxes, by number of positives"), histogram, "foreground"),
        draw_positives_per_level(findings),
        draw_label_counts(findings, positives.sum(), findings.ignored),
    ]
    if len(findings.per_level) == 1 and not findings.grid:  # DETR has no pyramid
        del tiles[1]
    bottom_row: list[Panel | Tiles] = [draw_scatter(findings), Tiles(tiles)]
    if findings.uses_predictions:
        return show(
            draw_means_by_size(findings),
            top_row,
            bottom_row,
            gettext("Assigner: {assigner}.", assigner=assigner),
        )
    return show(top_row, bottom_row)


def remove_unreadable_image(match: Match) -> tuple[Match, str]:
    """If the image cannot be read, return the match without it, and a sentence that says why."""
    try:
        _ = match.scene.image
    except (ValueError, OSError) as error:
        match = copy.copy(match)
        match.scene = match.scene._replace(_image=LazyImage(None), _sharp_image=LazyImage(None))
        return match, gettext("The image is not shown: {error}", error=error)
    return match, ""


def describe_image(index: int, name: str) -> str:
    return (
        gettext("Image {index} ({name}).", index=index, name=name)
        if name
        else gettext("Image {index}.", index=index)
    )


def select_worst_rows(findings: Findings, count: int) -> list[int]:
    """Each cause's unmatched GT box with the lowest metric, then each one's second, and so on."""
    rows = np.flatnonzero(findings.lost)
    rows = rows[np.argsort(findings.table["best_value"][rows], kind="stable")]
    causes = findings.table["cause"][rows]
    rank = np.zeros(len(rows), int)
    for cause in np.unique(causes):
        rank[causes == cause] = np.arange((causes == cause).sum())
    cause_counts = np.bincount(causes)[causes]
    return rows[np.lexsort((-cause_counts, rank))][:count].tolist()


def find_anchor_if_centered(match: Match, gt_index: int) -> int | None:
    """The anchor that a GT box between grid points would match. It may not be its best one."""
    if match.rule_call is None or match.measure != "IoU":
        return None
    cause, centered = match.rule_call.find_causes(match.scene, [gt_index])
    if cause != CAUSE_IDS["between grid points"]:
        return None
    return int(iou(match.anchors, centered).argmax())


def draw_crop(match: Match, gt_index: int, level_counts: list[int], title: str) -> Panel:
    """An unmatched GT box, its best anchor, that anchor's GT box, and its level's centers."""
    gt_box, anchors = as_array(match.scene.boxes[gt_index], 4), as_numpy(match.anchors)
    centers = (anchors[:, :2] + anchors[:, 2:]) / 2
    values = as_numpy(match.values(objects=[gt_index]))[:, 0]
    best_anchor = int(values.argmax())
    has_candidate = values[best_anchor] > 0
    view = get_square_view(np.vstack([gt_box, anchors[best_anchor]]) if has_candidate else gt_box)
    panel = Panel(match.scene, title, view)

    offsets = np.cumsum([0, *level_counts])
    missed_anchor = find_anchor_if_centered(match, gt_index)
    level = np.searchsorted(
        offsets, best_anchor if missed_anchor is None else missed_anchor, "right"
    )
    visible = centers[offsets[level - 1] : offsets[level]]
    visible = visible[((visible > view[:2]) & (visible < view[2:])).all(1)]
    visible = np.unique(visible.round(2), axis=0)
    if len(visible) <= MAX_CENTERS_PER_CROP:
        panel.dots(visible, "anchor", gettext("anchor centers on one level"))
    if missed_anchor not in (None, best_anchor):
        legend = gettext("the anchor that it would match if centered")
        panel.boxes(anchors[missed_anchor], "ink", legend=legend, width=1.5)
    if has_candidate:
        if (competitor := int(match.gt[best_anchor])) >= 0:
            name, legend = format_gt_name(match.scene, competitor), gettext("GT box of that anchor")
            panel.boxes(
                match.scene.boxes[competitor], "object", [name], legend, color=BLACK, width=1.5
            )
        label = f"{format_metric_name(match.measure)} {match.format_value(values[best_anchor], 2)}"
        box, legend = anchors[best_anchor], gettext("its best anchor")
        if (box[2:] > box[:2]).any():
            panel.boxes(box, "anchor", [label], legend, fill=0.2, color=PALETTE[0], width=2.4)
        else:
            panel.dots(centers[best_anchor], "focus", legend)
            panel.title += f" ({label})"
    return panel.boxes(gt_box, "lost", legend=gettext("unmatched GT box"), of=-1)


def get_square_view(boxes: np.ndarray) -> np.ndarray:
    low, high = get_bounds(boxes).reshape(2, 2)
    center, half_side = (low + high) / 2, max(16, 0.68 * (high - low).max())
    return np.r_[center - half_side, center + half_side]


def draw_worst(findings: Findings, count: int) -> Figure | Axes | None:
    panels, captions, table = [], [], findings.table
    for row in select_worst_rows(findings, count):
        image, gt_index = int(table["image"][row]), int(table["object"][row])
        assignment = findings.adapter.assign(findings.scenes[image])[findings.head_index]
        match, warning = remove_unreadable_image(assignment.match)
        cause = gettext(list(CAUSES)[table["cause"][row]])
        title = gettext(
            "image {image}, GT {gt_index}:\n{cause}", image=image, gt_index=gt_index, cause=cause
        )
        panels.append(draw_crop(match, gt_index, assignment.level_counts, title))
        sentences = describe_image(image, match.scene.name), match.why(object=gt_index), warning
        captions.append(join_sentences(sentences) + "\n")
    rows = [panels[start : start + CROPS_PER_ROW] for start in range(0, len(panels), CROPS_PER_ROW)]
    return show(*rows, *captions) if panels else None
