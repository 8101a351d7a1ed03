"""Panels for scenes, grids and matches. Nothing here depends on a particular assigner."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..explain.formatting import format_rule_name
from ..geometry.anchors import Grid
from ..geometry.scene import Scene
from ..matching.match import Match
from ..utils.i18n import gettext, gettext_noop, join_sentences, pgettext
from .arrays import as_numpy, as_points, as_tag, expand_boxes, get_bounds, get_center
from .charts import add_gt_headers, make_table
from .layout import Row, Tiles
from .marks import AnchorTags, Tag
from .match_view import STATE_NAMES, MatchView, as_match, compute_area, intersect_boxes
from .panel import MAX_NUMBERED, TOO_MANY_TO_NUMBER, Panel, View
from .style import GRAY, LIGHT_GRAY, SMALL_FONT_SIZE, WARNING_COLOR, WHITE

MAX_LABELED_ANCHORS = 16  # up to this count, all anchors are outlined and labeled
DEFAULT_OUTLINES = 8  # above this count, positive and ignored anchors are drawn only as dots

#: What `av.show` takes. A nested sequence is a row, and a string is the caption.
type Drawable = Match | Scene | Grid | Panel | Tiles | str | Sequence[Drawable]

#: Legend texts by anchor style: without a count, with a count, and if the anchors are not drawn.
ANCHOR_LEGENDS = {
    "foreground": (
        gettext_noop("positive (color of its GT box)"),
        gettext_noop("positive anchors: {count:,} (color of their GT box)"),
        gettext_noop("Positive anchors are not drawn."),
    ),
    "ignored": (
        gettext_noop("ignored"),
        gettext_noop("ignored anchors: {count:,}"),
        gettext_noop("Ignored anchors are not drawn."),
    ),
    "background": (
        gettext_noop("negative"),
        gettext_noop("negative anchors: {count:,}"),
        gettext_noop("Negative anchors are not drawn."),
    ),
    "anchor": (
        gettext_noop("undecided"),
        gettext_noop("undecided anchors: {count:,}"),
        gettext_noop("Undecided anchors are not drawn."),
    ),
}


def draw(
    thing: Match | Scene | Grid | Panel,
    title: str | None = None,
    *,
    focus: Tag | None = None,
    outlines: int = DEFAULT_OUTLINES,
    only: Tensor | None = None,
    view: View = None,
    labels: Sequence[str] | None = None,
    counts: bool = True,
) -> Panel:
    """Return a panel for a scene, a grid or a match. Raises ValueError for anything else.

    `focus` is highlighted until something else is hovered: ("object", 3), ("anchor", 6), or
    ("pair", 6, 3), whose intersection is shaded. Up to `outlines` anchors are outlined. `only` is
    an (A,) bool mask of the anchors to draw, `view` the xyxy region shown, and `labels` has one
    text per GT box. `counts` puts the number of anchors in the legend.
    """
    if isinstance(thing, Panel):
        return thing
    focus = None if focus is None else as_tag(focus)
    if isinstance(thing, Scene):
        name = pgettext("sample", thing.name)
        default_title = (
            gettext("{name} (image not found)", name=name) if name and not thing.has_image else name
        )
        panel = Panel(thing, default_title, view).objects(labels)
    elif isinstance(thing, Grid):
        panel = draw_grid(thing, view)
    elif isinstance(thing, Match):
        match_view = MatchView(thing)
        if focus and not match_view.has_tag(focus):
            raise ValueError(f"focus is {focus}, which this match does not have.")
        panel = draw_gt_boxes(match_view, view, labels)
        is_drawn = draw_anchors(panel, match_view, outlines, only, counts and only is None)
        overlay = partial(draw_focus, match_view, is_drawn)
        panel.pointable(overlay=overlay, nearest=partial(find_nearest_anchor, match_view))
    elif thing is None:
        raise ValueError("Cannot draw None. Check that the drawing function has a `return`.")
    elif callable(thing):
        return draw(as_match(thing, "A figure"))
    else:
        raise ValueError(f"Cannot draw a {type(thing).__name__}. For boxes, use av.Scene.")
    panel.title, panel.focus = panel.title if title is None else title, focus
    return panel


def has_few_anchors(match: Match) -> bool:
    return len(match.gt) <= MAX_LABELED_ANCHORS


def draw_grid(grid: Grid, view: View) -> Panel:
    count, levels = len(grid), grid.maps(grid.boxes)
    panel = Panel(grid.scene, gettext("{count:,} anchors", count=count), view).cell_lines(grid, -1)
    dot_legend, box_legend = gettext("anchor centers"), gettext("the anchors of one cell")
    if len(levels) > 1:
        dot_legend = gettext("anchor centers of the last pyramid level")
        box_legend = gettext("the anchors of one cell on each pyramid level")
    panel.dots(as_points(levels[-1][0]), legend=dot_legend)
    central = torch.cat([boxes[:, boxes.shape[1] // 2, boxes.shape[2] // 2] for boxes in levels])
    if not (central[:, 2:] > central[:, :2]).any():  # the anchors are points
        return panel
    return panel.boxes(central, "focus", legend=box_legend, width=2)


def draw_gt_boxes(match_view: MatchView, view: View, labels: Sequence[str] | None) -> Panel:
    match, unmatched = match_view.match, match_view.unmatched
    title = assigner = format_rule_name(match.rule)
    gt_count, unmatched_count = int((~match.scene.padding).sum()), len(unmatched)
    if match_view.is_complete and gt_count == 1:
        title = gettext(
            "{assigner}: {unmatched_count} of 1 GT box unmatched",
            assigner=assigner,
            unmatched_count=unmatched_count,
        )
    elif match_view.is_complete:
        title = gettext(
            "{assigner}: {unmatched_count} of {gt_count:,} GT boxes unmatched",
            assigner=assigner,
            unmatched_count=unmatched_count,
            gt_count=gt_count,
        )
    panel = Panel(match.scene, title, view)
    if view is None and has_few_anchors(match):
        panel.include(np.vstack([match_view.gt_boxes, match_view.anchors]))
    if labels is None and match.object_thresholds is not None and gt_count <= MAX_NUMBERED:
        thresholds = enumerate(match.object_thresholds.tolist())
        labels = [f"{g}: {value:.2f}" for g, value in thresholds]
        panel.note(gettext("Each label shows a GT box's index and its threshold."))
    return match_view.attach_to(panel.objects(labels, unmatched))


def draw_anchors(
    panel: Panel, match_view: MatchView, outlines: int, only: Tensor | None, counts: bool
) -> np.ndarray:
    """Outline a few anchors; of many, dot the positive and ignored. Return the (A,) drawn mask."""
    has_few, anchor_count = has_few_anchors(match_view.match), len(match_view.gt)
    is_drawn = match_view.masks["foreground"] | match_view.masks["ignored"] | has_few
    if only is not None:
        is_drawn = as_numpy(only)
        if is_drawn.shape != (anchor_count,) or is_drawn.dtype != bool:
            raise ValueError(f"only must be a bool mask of shape ({anchor_count},).")
    sample = match_view.anchors[:: 1 + anchor_count // 100]
    are_points = not (sample[:, 2:] > sample[:, :2]).any()
    uses_dots = are_points or not has_few
    for style, mask in reversed(match_view.masks.items()):
        plain_legend, counted_legend, hidden_note = map(gettext, ANCHOR_LEGENDS[style])
        legend = counted_legend.format(count=mask.sum()) if counts else plain_legend
        indices = np.flatnonzero(mask & is_drawn)
        if not len(indices):
            if only is None and mask.any():
                panel.note(
                    gettext("{legend} (not drawn)", legend=legend) if counts else hidden_note
                )
            continue
        of, tags = match_view.gt[indices], AnchorTags(indices)
        if has_few:
            labels = [format_anchor_label(match_view, a) for a in indices.tolist()]
            box_legend = None if uses_dots else legend
            panel.boxes(match_view.anchors[indices], style, labels, box_legend, of=of, tags=tags)
        elif not are_points and is_drawn.sum() <= outlines:
            panel.boxes(match_view.anchors[indices], style, of=of, tags=tags, width=1.4)
        if uses_dots:
            panel.dots(match_view.get_centers(indices), style, legend, of=of, tags=tags, apart=True)
    if not has_few and not are_points and is_drawn.any():
        panel.note(gettext("Dots are anchor centers, spread out where they coincide."))
    if only is None:
        mark_identity_mismatches(panel, match_view)
    return is_drawn


def mark_identity_mismatches(panel: Panel, match_view: MatchView) -> None:
    """Ring the anchors that have a box target or an identity target, but not both."""
    match = match_view.match
    if match.identity is match.gt or match.rule == "targets":
        return
    indices = np.flatnonzero((as_numpy(match.identity) >= 0) != match_view.masks["foreground"])
    legend = gettext("has a box target or an identity target, but not both")
    panel.dots(match_view.get_centers(indices), "identity", legend)


def format_anchor_label(match_view: MatchView, anchor: int) -> str:
    gt_index = match_view.gt[anchor]
    return f"A{anchor}→{gt_index}" if gt_index >= 0 else f"A{anchor}"


def draw_focus(match_view: MatchView, is_drawn: np.ndarray, panel: Panel, tag: Tag | None) -> None:
    """Outline a GT box's anchors; or outline one anchor, and shade its intersection."""
    if not tag or not match_view.has_tag(tag):
        return
    has_few = has_few_anchors(match_view.match)
    if tag[0] == "object":
        if not has_few and tag[1] in match_view.unmatched:
            outline_best_anchor(match_view, panel, tag[1])
        elif not has_few:
            boxes = match_view.anchors[match_view.gt == tag[1]]
            sample = boxes[:: 1 + len(boxes) // 200]
            panel.boxes(sample, "foreground", of=tag[1], width=0.9, dash=())
        return
    anchor, box = tag[1], match_view.anchors[tag[1]]
    gt_index = tag[2] if tag[0] == "pair" else match_view.find_gt(anchor)
    if gt_index >= 0 and match_view.match.measure == "IoU":
        intersection = intersect_boxes(box, match_view.gt_boxes[gt_index])
        panel.boxes(intersection, "object", fill=0.33, bare=True, of=gt_index)
    style, of, tags = match_view.get_style(anchor), match_view.gt[anchor], [("anchor", anchor)]
    if not (has_few and is_drawn[anchor]):
        labels = [format_anchor_label(match_view, anchor)] if has_few else ()
        panel.boxes(box, style, labels, of=of, tags=tags, width=2)
    predictions = match_view.match.predictions
    predicted = box if predictions is None else as_numpy(predictions.boxes[anchor])
    if np.abs(predicted - box).max() > 0:
        panel.boxes(predicted, "focus", [gettext("prediction")], width=2)
    if not (has_few or is_drawn[anchor]):
        panel.dots(as_points(box), style, of=of, tags=tags)


def outline_best_anchor(match_view: MatchView, panel: Panel, gt_index: int) -> None:
    match = match_view.match
    values = as_numpy(match.values(objects=[gt_index]))[:, 0]
    if values.max() > 0:
        box, metric, value = (
            match_view.anchors[values.argmax()],
            match_view.metric_name,
            match.format_value(values.max(), 2),
        )
        panel.boxes(
            box,
            "focus",
            [gettext("best anchor: {metric} {value}", metric=metric, value=value)],
            width=1.6,
        )
        panel.dots(as_points(box), "focus")


def find_nearest_anchor(match_view: MatchView, x: float, y: float) -> Tag | None:
    """Of the anchors centered nearest to (x, y), return the one with the highest metric."""
    if has_few_anchors(match_view.match):
        return None
    distances = np.abs(as_points(match_view.anchors) - (x, y)).max(1)
    nearest = np.flatnonzero(distances <= distances.min() + 1e-3).tolist()
    values = as_numpy(match_view.match.values(nearest)).max(1, initial=0)
    return "anchor", nearest[int(values.argmax())]


def one_by_one(match: Match, across: int = 5) -> list[list[Panel]]:
    """Return a small panel per anchor, in rows of `across`. Raises ValueError above 40 anchors."""
    match_view = MatchView(as_match(match, "one_by_one"))
    if len(match_view.gt) > 40:
        raise ValueError(f"one_by_one shows at most 40 anchors, got {len(match_view.gt):,}.")
    panels = []
    for anchor, (box, of) in enumerate(zip(match_view.anchors, match_view.gt)):
        panel = Panel(match.scene, format_anchor_label(match_view, anchor)).objects([])
        panel.include(np.vstack([match_view.gt_boxes, match_view.anchors]))
        panel.boxes(box, "focus", fill=0.3, dash=(9, 4), of=of, tags=[("anchor", anchor)])
        panels.append(match_view.attach_to(panel))
    return [panels[start : start + across] for start in range(0, len(panels), across)]


def lanes(match: Match, title: str | None = None) -> Panel:
    """Return a chart of each box's x range, one box per row, for boxes that hide each other.

    Raises ValueError unless there are 1 to 40 anchors and GT boxes in total.
    """
    match_view = MatchView(as_match(match, "lanes"))
    valid = np.flatnonzero(~as_numpy(match.scene.padding)).tolist()
    boxes = np.vstack([match_view.gt_boxes[valid], match_view.anchors])
    if not 0 < len(boxes) <= 40:
        raise ValueError(f"lanes shows 1 to 40 boxes, got {len(boxes):,}.")
    min_x, _, max_x, _ = get_bounds(boxes)
    xs = 90 + (boxes[:, ::2] - min_x) / max(max_x - min_x, 1e-6) * 220
    ys = 16 + 28.0 * np.arange(len(boxes))
    spans = np.c_[xs[:, 0], ys - 9, xs[:, 1], ys + 9]
    title = gettext("the x range of each box") if title is None else title
    panel = match_view.attach_to(Panel((330, int(ys[-1]) + 38), title, chart=True))
    last_tick_x = -np.inf
    for x, value in sorted(set(zip(xs.ravel().tolist(), boxes[:, ::2].ravel().tolist()))):
        panel.lines([x, 2, x, ys[-1] + 18], color=LIGHT_GRAY)
        if x - last_tick_x > 24:
            panel.text(x, ys[-1] + 27, f"{value:.3g}", color=GRAY, size=SMALL_FONT_SIZE)
            last_tick_x = x
    for g, span, y in zip(valid, spans, ys.tolist()):
        panel.text(82, y, f"GT {g}", "right")
        panel.boxes(span, "object", fill=0.85, of=g, tags=[("object", g)])
        if g in match_view.unmatched:
            x = span[2] + 48 if span[2] < 235 else max(span[0] - 48, 130)
            panel.text(
                x,
                y,
                gettext("unmatched"),
                color=WARNING_COLOR,
                chip=WHITE,
                size=SMALL_FONT_SIZE,
                bold=True,
            )
    for a, (span, y) in enumerate(zip(spans[len(valid) :], ys[len(valid) :].tolist())):
        style, of = match_view.get_style(a), match_view.gt[a]
        panel.text(82, y, format_anchor_label(match_view, a), "right")
        panel.boxes(span, style, (), gettext(STATE_NAMES[style]), of=of, tags=[("anchor", a)])
        panel.boxes(span, style, fill=0.25 if of >= 0 else 0, bare=True, of=of)
    return panel


def disagreements(*matches: Match) -> list[list[Panel] | str]:
    """Return a panel per match with the anchors on which they differ, a table and a caption.

    Raises ValueError unless all matches have the same anchors and GT boxes.
    """
    if any(isinstance(match, list | tuple) for match in matches):
        raise ValueError("Pass the matches as separate arguments: av.compare(*matches).")
    views = [MatchView(as_match(match, "A comparison")) for match in matches]
    if not views or not all(
        np.array_equal(view.anchors, views[0].anchors)
        and np.array_equal(view.gt_boxes, views[0].gt_boxes)
        for view in views
    ):
        raise ValueError("The matches must have the same anchors and the same GT boxes.")
    assignments = np.stack([view.gt - view.masks["ignored"] for view in views])
    differs = (assignments != assignments[0]).any(0)
    panels = [draw_disagreement(view, differs) for view in views]
    column_count = 2 if len(panels) == 4 else 3
    rows = [panels[start : start + column_count] for start in range(0, len(panels), column_count)]
    if len(views[0].gt_boxes):
        if len(panels) != 5:  # with five panels, the table fills the second row
            rows.append([])
        rows[-1].append(make_positives_table(views))
    count, total = differs.sum(), len(differs)
    if has_few_anchors(matches[0]):
        return [
            *rows,
            gettext(
                "The assigners disagree on {count} of {total} anchors. Only those are labeled.",
                count=count,
                total=total,
            ),
        ]
    return [
        *rows,
        gettext(
            "The assigners disagree on {count:,} of {total:,} anchors. Only those are drawn.",
            count=count,
            total=total,
        ),
    ]


def draw_disagreement(match_view: MatchView, differs: np.ndarray) -> Panel:
    match, gt_count = match_view.match, len(match_view.gt_boxes)
    numbered = range(gt_count if gt_count <= 16 else 0)
    labels = [f"GT {g}" if g in match_view.unmatched else str(g) for g in numbered]
    panel = draw(match, format_rule_name(match.rule), only=torch.from_numpy(differs), labels=labels)
    if gt_count > 16:
        panel.note(gettext(TOO_MANY_TO_NUMBER))
    if not has_few_anchors(match):
        centers = np.tile(match_view.get_centers(np.flatnonzero(differs)), 2)
        return panel.crop(np.vstack([match_view.gt_boxes, centers]))
    agreed = ~differs & match_view.masks["foreground"]  # without these, a GT box appears unmatched
    boxes, legend = match_view.anchors[agreed], gettext("positive for every assigner")
    return panel.boxes(boxes, "foreground", (), legend, of=match_view.gt[agreed], width=0.8)


def make_positives_table(views: list[MatchView]) -> Panel:
    """Tabulate the positives of up to 16 GT boxes, preferring those on which the counts differ."""
    counts = np.stack([as_numpy(view.match.positives) for view in views])
    gt_indices = sorted((counts == counts[0]).all(0).argsort(kind="stable")[:16].tolist())
    count, total, title = len(gt_indices), counts.shape[1], gettext("positives per GT box")
    if count < total:
        title = gettext("positives per GT box ({count} of {total})", count=count, total=total)
    cells = [list(map(str, row)) for row in counts[:, gt_indices].tolist()]
    names = [format_rule_name(view.match.rule) for view in views]
    panel, cell_boxes = make_table(title, names, [""] * count, cells)
    boxes, panel.gt_boxes = cell_boxes.numpy(), views[0].gt_boxes
    add_gt_headers(panel, boxes[0, 1:], gt_indices, list(map(str, gt_indices)))
    return panel.boxes(boxes[1:, 1:][counts[:, gt_indices] == 0], "lost", fill=0.3, bare=True)


def draw_cropped(match: Match, **options: Any) -> Panel:
    """Like `draw`, but cropped to the GT boxes if they leave most of the image empty."""
    panel = draw(match, **options)
    if options.get("view") is None and not has_few_anchors(match) and len(panel.gt_boxes):
        full_view, center = panel.view, get_center(get_bounds(panel.gt_boxes))
        min_view = expand_boxes(np.tile(center, 2), np.tile(panel.size, 2) / 5)
        panel.crop(np.vstack([min_view, panel.gt_boxes]))
        if compute_area(panel.view) > 0.6 * compute_area(full_view):
            panel.view = full_view
    return panel


def arrange_rows(items: Drawable, crop: bool = True, **options: Any) -> tuple[list[Row], str]:
    """Return rows of panels and a caption. Raises ValueError if there is no panel."""
    rows, caption = _collect_rows(
        items if isinstance(items, list | tuple) else [items], crop, options
    )
    if not rows:
        raise ValueError("There is nothing to show. Pass a Scene, a Grid, a Match or a Panel.")
    return rows, caption


def _collect_rows(
    items: Sequence[Any], crop: bool, options: dict[str, Any]
) -> tuple[list[Row], str]:
    rows: list[Row] = [[]]
    captions = []
    if sum(isinstance(item, Match) for item in items) > 1:  # they share one legend
        options = {"counts": False} | options
    for item in items:
        if isinstance(item, list | tuple):
            nested_rows, caption = _collect_rows(item, crop, options)
            rows += [*nested_rows, []]
            captions.append(caption)
        elif isinstance(item, str):
            captions.append(item)
        elif isinstance(item, Match) and crop:
            rows[-1].append(draw_cropped(item, **options))
        else:
            rows[-1].append(item if isinstance(item, Tiles) else draw(item, **options))
    return [row for row in rows if row], join_sentences(captions)
