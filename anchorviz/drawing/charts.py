"""Tables, histograms, bar charts and code listings: panels that are laid out in screen pixels."""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from ..matching.match import Match
from ..utils.i18n import gettext, pgettext
from .arrays import as_numpy, expand_boxes
from .marks import Tag, Tags
from .match_view import STATE_NAMES, MatchView, as_match
from .panel import Panel
from .style import (
    BLACK,
    GRAY,
    HIGHLIGHT_COLOR,
    LIGHT_GRAY,
    LINE_HEIGHT,
    SMALL_FONT_SIZE,
    WARNING_COLOR,
    WHITE,
    measure_text,
    truncate_text,
)

#: Solid grays for bars, where a line style would not be visible.
BAR_COLORS = {
    "foreground": BLACK,
    "ignored": "#8d949e",
    "background": LIGHT_GRAY,
    "anchor": "#b4bac3",
}
BIN_COUNT = 50


def compute_table_cells(widths: Sequence[float], row_count: int, row_height: float) -> np.ndarray:
    """Return the (rows, columns, 4) boxes of a table's cells."""
    xs, ys = np.cumsum([1, *widths]), 1 + row_height * np.arange(row_count)
    return np.array([[[x1, y, x2, y + row_height] for x1, x2 in zip(xs, xs[1:])] for y in ys])


def get_cell_center(box: np.ndarray) -> tuple[float, float]:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def make_table(
    title: str, rows: Sequence[str], columns: Sequence[str], cells: Sequence[Sequence[str]]
) -> tuple[Panel, Tensor]:
    """Return a text table, and the (rows + 1, columns + 1, 4) boxes of its cells and headers."""
    lines = [["", *columns], *([name, *row] for name, row in zip(rows, cells))]
    widths = [max(36, 14 + max(map(measure_text, column))) for column in zip(*lines)]
    boxes = compute_table_cells(widths, len(lines), 24)
    panel = Panel((boxes[-1, -1, 2:] + 2).tolist(), title, chart=True)
    for line, line_boxes in zip(lines, boxes):
        for text, box in zip(line, line_boxes):
            panel.text(*get_cell_center(box), text)
    return panel.boxes(boxes, "ink", color=LIGHT_GRAY), torch.from_numpy(boxes).float()


def add_gt_headers(
    panel: Panel, boxes: np.ndarray, gt_indices: list[int], names: list[str]
) -> None:
    """Fill (N, 4) header cells with their GT boxes' colors and names."""
    tags = [("object", g) for g in gt_indices]
    panel.boxes(boxes, "object", fill=1, bare=True, of=np.array(gt_indices, int), tags=tags)
    for box, name, g in zip(boxes, names, gt_indices):
        panel.text(*get_cell_center(box), name, of=g, bold=True, size=SMALL_FONT_SIZE)


def matrix(match: Match, title: str | None = None) -> Panel:
    """Return the (A, G) matrix of the matching metric, with the assigned pairs filled.

    Raises ValueError above 40 anchors or 20 GT boxes.
    """
    match_view = MatchView(as_match(match, "matrix"))
    A, G, metric = len(match_view.gt), len(match_view.gt_boxes), match_view.metric_name
    if A > 40 or G > 20:
        raise ValueError(f"A {A:,} x {G:,} matrix is too large to read; the limit is 40 x 20.")
    values = as_numpy(match.values())
    texts = [
        [match.format_value(value, 2) if value else "0" for value in row] for row in values.tolist()
    ]
    names = [
        truncate_text(f"{g} {match.scene.label(g)}".strip(), 66, SMALL_FONT_SIZE) for g in range(G)
    ]
    padding = np.flatnonzero(as_numpy(match.scene.padding)).tolist()
    for g in padding:
        names[g] = gettext("{index} padding", index=g)
    widths = [
        max(52, 12 + max(measure_text(text, SMALL_FONT_SIZE, True) for text in column))
        for column in zip(names, *texts)
    ]
    gt_column_width = max(60, 12 + int(measure_text(gettext("ignored"))))
    widths = [36, *widths, *([gt_column_width] if match.steps else [])]
    boxes = compute_table_cells(widths, A + 1, np.clip(380 // (A + 1), 22, 36))
    footer_height = 22 if match_view.unmatched else 0
    title = gettext("{metric}: anchors x GT boxes", metric=metric) if title is None else title
    panel = Panel((boxes[-1, -1, 2:] + (2, 2 + footer_height)).tolist(), title, chart=True)
    match_view.attach_to(panel)
    body, is_assigned = boxes[1:, 1 : G + 1], match_view.gt[:, None] == np.arange(G)
    is_excluded = np.zeros_like(is_assigned)
    if len(match.steps) <= match.picks:  # a greedy step excludes its row and its column
        is_excluded = (is_assigned.any(1, keepdims=True) | is_assigned.any(0)) & ~is_assigned
    panel.boxes(body, "ink", color=LIGHT_GRAY)
    for a, g in np.ndindex(A, G):
        center = get_cell_center(body[a, g])
        if is_assigned[a, g]:
            panel.boxes(body[a, g], "foreground", fill=1, bare=True, of=g)
            panel.text(*center, texts[a][g], of=g, bold=True)
            continue
        if values[a, g] and not is_excluded[a, g]:
            panel.boxes(body[a, g], "ink", fill=0.42 * values[a, g], bare=True)
        panel.text(*center, texts[a][g], color=GRAY if is_excluded[a, g] else BLACK)
    panel.lines(make_hatching(body[is_excluded]), color=LIGHT_GRAY)
    valid = [g for g in range(G) if g not in padding]
    add_gt_headers(panel, boxes[0, 1:][valid], valid, [names[g] for g in valid])
    for g in padding:
        panel.boxes(boxes[0, g + 1], "ink", fill=1, bare=True, color=LIGHT_GRAY)
        panel.text(*get_cell_center(boxes[0, g + 1]), names[g], size=SMALL_FONT_SIZE)
    for a in range(A):
        panel.text(*get_cell_center(boxes[a + 1, 0]), f"A{a}")
    for g in match_view.unmatched:
        x, y = get_cell_center(boxes[0, g + 1])[0], boxes[-1, 0, 3] + 12
        panel.text(x, y, "×", color=WARNING_COLOR, bold=True, size=18)
    if match_view.unmatched:
        panel.note(gettext("× marks an unmatched GT box."))
    if match.steps:
        add_gt_column(panel, match_view, boxes[:, -1])
    panel.boxes(boxes[1:, 0], "ink", bare=True, tags=[("anchor", a) for a in range(A)])
    return panel.boxes(body, "ink", bare=True, tags=[("pair", a, g) for a, g in np.ndindex(A, G)])


def make_hatching(boxes: np.ndarray) -> np.ndarray:
    """Return parallel diagonal segments across each of (N, 4) `boxes`."""
    upper_half = np.array([[0, k, k, 0] for k in (0.25, 0.5, 0.75, 1)])
    fractions = np.vstack([upper_half, 1 - upper_half[:-1]])
    origin, size = np.tile(boxes[:, :2], 2), np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    return origin[:, None] + fractions * size[:, None]


def add_gt_column(panel: Panel, match_view: MatchView, boxes: np.ndarray) -> None:
    """Write the matrix's last column: each anchor's GT index, or -1."""
    panel.text(*get_cell_center(boxes[0]), "gt", mono=True, bold=True)
    for a, (box, g) in enumerate(zip(boxes[1:], match_view.gt.tolist())):
        style = match_view.get_style(a)
        if style == "foreground":
            panel.text(*get_cell_center(box), f" {g} ", of=g, bold=True)
        else:
            text = gettext("ignored") if style == "ignored" else "-1"
            panel.text(*get_cell_center(box), text, color=GRAY if style == "anchor" else BLACK)
    tags = [("anchor", a) for a in range(len(match_view.gt))]
    panel.boxes(expand_boxes(boxes[1:], (-4, 0, -1, 0)), "ink", bare=True, tags=tags)


def histogram(match: Match) -> Panel:
    """Return a log-scale histogram of each anchor's highest matching metric, with thresholds."""
    match_view = MatchView(as_match(match, "histogram"))
    metric = match_view.metric_name
    panel = match_view.attach_to(
        Panel((250, 306), gettext("anchors by best {metric}", metric=metric), chart=True)
    )
    names_by_threshold: dict[float, list[str]] = {}
    for name, value in sorted(match.thresholds.items(), key=lambda item: item[1]):
        label = pgettext("control", name) if name == "threshold" else name  # fg and bg are short
        names_by_threshold.setdefault(value, []).append(label)
    left, right, top, bottom = 36, 240, 60, 264
    decades = max(1, math.ceil(math.log10(len(match_view.gt) + 1))) + 0.3
    best_values = as_numpy(match.best_value)

    def value_to_x(value: float | np.ndarray) -> float | np.ndarray:
        return left + (right - left) * value

    def count_to_y(count: int | np.ndarray) -> np.ndarray:
        return np.asarray(bottom - (bottom - top) * (np.log10(count) + 0.3) / decades)

    bins = (best_values * BIN_COUNT).astype(np.int16).clip(0, BIN_COUNT - 1)
    for index, mask in enumerate(match_view.masks.values()):  # each state has its own bins
        bins += mask * np.int16(index * BIN_COUNT)
    counts = np.bincount(bins, minlength=len(STATE_NAMES) * BIN_COUNT).reshape(-1, BIN_COUNT)
    stacked = counts[::-1].cumsum(0)[::-1]  # positives are at the bottom
    legend_x = 2.0
    for style, state_counts, totals in zip(STATE_NAMES, counts, stacked):
        filled = np.flatnonzero(state_counts)
        if not len(filled):
            continue
        x1, x2 = value_to_x(filled / BIN_COUNT), value_to_x((filled + 1) / BIN_COUNT)
        rects = np.c_[x1, count_to_y(totals[filled]), x2, np.full(len(filled), bottom)]
        swatch = [legend_x, bottom + 29, legend_x + 10, bottom + 39]
        panel.boxes(np.vstack([rects, swatch]), style, fill=1, bare=True, color=BAR_COLORS[style])
        state_name = gettext(STATE_NAMES[style])
        panel.text(legend_x + 13, bottom + 34, state_name, "left", size=SMALL_FONT_SIZE)
        legend_x += measure_text(state_name, SMALL_FONT_SIZE) + 21
    for power in range(int(decades) + 1):
        tick = f"{10 ** (power % 3)}{' kMG'[power // 3]}".strip()
        panel.text(left - 5, float(count_to_y(10**power)), tick, "right", size=SMALL_FONT_SIZE)
    for value in (0, 0.25, 0.5, 0.75, 1):
        panel.text(float(value_to_x(value)), bottom + 16, f"{value:g}", size=SMALL_FONT_SIZE)
    for row, (value, names) in enumerate(names_by_threshold.items()):
        text, x, y = f"{', '.join(names)} {value:g}", float(value_to_x(value)), 10 + 18 * (row % 3)
        margin = measure_text(text, SMALL_FONT_SIZE) / 2 + 3
        panel.lines([x, y, x, bottom], dash=(4, 3))
        if len(names_by_threshold) > 1:  # beside its own line, away from the next one
            x += margin - 8 if row else 8 - margin
        panel.text(min(max(x, margin), 250 - margin), y, text, chip=WHITE, size=SMALL_FONT_SIZE)

    def mark_focused_values(panel: Panel, tag: Tag | None) -> None:
        if tag and match_view.has_tag(tag):
            anchors = (
                np.flatnonzero(match_view.gt == tag[1])[:500] if tag[0] == "object" else [tag[1]]
            )
            xs = np.outer(value_to_x(best_values[anchors]), [1, 0, 1, 0])
            panel.lines(xs + [0, bottom + 1, 0, bottom + 10], width=2.5, of=match_view.gt[anchors])

    panel.lines([[left, top, left, bottom], [left, bottom, right, bottom]])
    return panel.pointable(overlay=mark_focused_values)


def bars(title: str, rows: Mapping[str, tuple[float, str]], style: str = "lost") -> Panel:
    """Return a bar chart. `rows` maps each label to (bar length from 0 to 1, text on the bar)."""
    panel = Panel((290, 26 * max(len(rows), 1) + 10), title, chart=True)
    fills = {
        "lost": (WARNING_COLOR, 0.45),
        "foreground": (BLACK, 0.38),
        "background": (BLACK, 0.16),
    }
    label_styles = {"unmatched": "lost", "positive": "foreground", "negative": "background"}
    label_styles |= {gettext(label): style for label, style in label_styles.items()}
    for row, (label, (length, text)) in enumerate(rows.items()):
        y = 14 + 26 * row
        color, opacity = fills.get(label_styles.get(label, label)) or fills.get(
            style, (BLACK, 0.27)
        )
        label = truncate_text(str(label), 150, SMALL_FONT_SIZE)
        panel.text(150, y, label, "right", size=SMALL_FONT_SIZE)
        panel.boxes([156, y - 10, 286, y + 10], "ink", color=LIGHT_GRAY)
        bar = [156, y - 10, 156 + 130 * length, y + 10]
        panel.boxes(bar, style, fill=opacity, bare=True, color=color)
        panel.text(161, y, text, "left", size=SMALL_FONT_SIZE)
    return panel


def listing(
    text: str | Sequence[str],
    title: str = "",
    marked: Collection[int] = (),
    faded: Collection[int] = (),
    first: int | None = None,
    tags: Tags | None = None,
) -> Panel:
    """Return lines of code or arithmetic in a monospaced font, numbered from `first` if given.

    `marked` and `faded` hold line indices, from 0.
    """
    lines = text.strip("\n").expandtabs(4).splitlines() if isinstance(text, str) else list(text)
    if first is not None:
        digits = len(str(first + len(lines) - 1))
        lines = [f"{number:>{digits}} {line}" for number, line in enumerate(lines, first)]
    lines = [truncate_text(line, 860, SMALL_FONT_SIZE, mono=True) for line in lines]
    width = 12 + max((measure_text(line, SMALL_FONT_SIZE, mono=True) for line in lines), default=0)
    panel = Panel((math.ceil(width), LINE_HEIGHT * len(lines) + 4), title, chart=True)
    tops = [2 + LINE_HEIGHT * row for row in range(len(lines))]
    boxes = [[0, top, width, top + LINE_HEIGHT] for top in tops]
    marked_boxes = [box for row, box in enumerate(boxes) if row in marked]
    panel.boxes(marked_boxes, "ink", fill=0.55, bare=True, color=HIGHLIGHT_COLOR)
    for row, line in enumerate(lines):
        y, color = tops[row] + LINE_HEIGHT / 2, GRAY if row in faded else BLACK
        panel.text(5, y, line, "left", color=color, mono=True, size=SMALL_FONT_SIZE)
    return panel.boxes(boxes, "ink", bare=True, tags=tags)
