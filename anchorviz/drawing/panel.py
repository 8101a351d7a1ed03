"""The contents of one panel, in image pixels. Nothing here renders."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from matplotlib.colors import to_hex

from ..explain.formatting import format_gt_name
from ..geometry.anchors import Grid
from ..geometry.scene import Scene
from ..geometry.types import ArrayLike, BoxesLike, SizeLike
from ..geometry.validation import to_size
from ..utils.i18n import gettext, gettext_noop
from .arrays import (
    as_array,
    as_gt_indices,
    as_labels,
    as_numpy,
    as_points,
    clip_boxes,
    expand_boxes,
    flatten_per_anchor,
    get_bounds,
    get_center,
    pad_to_count,
)
from .colormaps import compute_cell_intensity, format_value, make_grid_lines
from .marks import Boxes, Cells, Dots, LegendEntry, Lines, Mark, Tag, Tags, Text
from .style import BLACK, FONT_SIZE, GRAY, MAX_HIGHLIGHTED, STYLES, Style

MAX_OUTLINES = 3000  # above this count, boxes are drawn as their centers
MAX_NUMBERED = 30  # above this count, GT boxes have no default labels
TOO_MANY_TO_NUMBER = gettext_noop("There are too many GT boxes to number.")

#: An xyxy region, "objects" to crop to the GT boxes, or None for the whole image.
type View = ArrayLike | str | None


class Hooks(NamedTuple):
    """A panel's pointer callbacks. See `Panel.pointable`."""

    tip: Callable[[Tag], str] | None = None
    why: Callable[[Tag], str] | None = None
    overlay: Callable[["Panel", Tag | None], object] | None = None
    links: Callable[[Tag], Iterable[Tag]] | None = None
    nearest: Callable[[float, float], Tag | None] | None = None
    is_slow: Callable[[Tag], bool] | None = None


def resolve_style(
    name: str,
    color: str | None = None,
    width: float | None = None,
    dash: Sequence[float] | None = None,
) -> Style:
    if name not in STYLES:
        raise ValueError(f"style must be one of {list(STYLES)}, got {name!r}.")
    style = STYLES[name] if width is None else STYLES[name]._replace(width=width)
    style = style if dash is None else style._replace(dash=tuple(dash))
    return style if color is None else style._replace(color=to_hex(color), fill_color=None)


class Panel:
    """One panel of a figure: a scene's image, or a blank of (width, height), to draw on.

    `view` is the xyxy region shown, or "objects" to crop to the GT boxes. A `chart` is laid out
    in screen pixels; other coordinates are image pixels, in tensors on any device.

    Methods return the panel, so they chain. `style` is a key of STYLES, `legend` is the marks'
    legend entry, and `of` gives them the colors of those GT indices: one index, or one per mark,
    with -1 for none. A wrong shape or an unknown style raises ValueError.
    """

    def __init__(
        self, scene: SizeLike | None, title: str = "", view: View = None, chart: bool = False
    ) -> None:
        self.scene = scene if isinstance(scene, Scene) else None
        self.size = to_size((1, 1) if scene is None else scene)
        self.title, self.chart = "" if title is None else str(title), chart
        self.has_background = scene is not None and not chart
        self.gt_boxes = as_array(self.scene.boxes if self.scene else [], 4)  # what `of` indexes
        self.anchor_count: int | None = None  # anchor tags link panels that agree on this
        self.cell_size: float | None = None  # how far an arrow key moves a click
        self.marks: list[Mark] = []
        self.overlay_marks: list[Mark] = []  # those of `marks` that depend on the focus
        self.legend_entries: list[LegendEntry] = []
        self.warnings: list[str] = []  # sentences for the caption
        self.hooks: list[Hooks] = []
        self.focus: Tag | None = None  # highlighted while nothing is hovered or pinned
        self.view = np.array([0, 0, *self.size], dtype=float)
        self.has_custom_view = view is not None
        if isinstance(view, str):
            if view != "objects":
                raise ValueError(f'view must be an xyxy box or "objects", got {view!r}.')
            self.include(self.gt_boxes).crop(self.gt_boxes)
        elif view is not None and not chart:
            self.view = as_array(view, 4)[0]
            if not np.isfinite(self.view).all() or (self.view[2:] <= self.view[:2]).any():
                raise ValueError(f"view must be an xyxy box with a positive area, got {view}.")
        elif not chart:
            self.include(self.gt_boxes)

    @property
    def mutes_photo(self) -> bool:
        """Whether the photo is desaturated. With at most its annotations, it keeps its color."""
        return self.anchor_count is not None or not all(
            isinstance(mark, Text)
            or (isinstance(mark, Boxes) and mark.style in ("object", "crowd"))
            for mark in self.marks
        )

    def include(self, boxes: BoxesLike) -> Self:
        """Show the whole image and (N, 4) `boxes`, up to one image size outside the image."""
        size = np.tile(self.size, 2)
        bounds = get_bounds(np.vstack([[0, 0, *self.size], as_array(boxes, 4)]))
        margin = 0.01 if self.scene and self.scene.has_image else 0.035
        self.view = expand_boxes(bounds.clip(-size, 2 * size), margin * size.mean())
        return self

    def crop(self, boxes: BoxesLike) -> Self:
        """Narrow the view to (N, 4) `boxes` and a margin."""
        xy = as_array(boxes, 4)
        if len(xy):
            bounds = get_bounds(xy)
            margin = max(0.07 * (bounds[2:] - bounds[:2]).max(), 0.04 * max(self.size))
            view = clip_boxes(expand_boxes(bounds, margin), self.view)
            if (view[2:] > view[:2]).all():
                self.view, self.has_custom_view = view, True
        return self

    def note(self, text: str) -> Self:
        """Add `text` to the legend."""
        self.legend_entries.append(LegendEntry("note", STYLES["ink"], text))
        return self

    def _add_mark(
        self, mark: Boxes | Dots | Lines, kind: str, legend: str | None, fill: float = 0
    ) -> Self:
        if not len(mark.xy):
            return self
        self.marks.append(mark)
        if legend:
            gt_index = int(mark.of[0]) if (mark.of == mark.of[0]).all() else -1
            appearance = (
                mark.appearance if (mark.of < 0).all() else mark.appearance._replace(color=BLACK)
            )
            if kind == "line" and len(mark.xy) > MAX_HIGHLIGHTED:
                appearance = appearance._replace(fill_color=None)
            boxes = mark.xy if isinstance(mark, Boxes) else None
            self.legend_entries.append(LegendEntry(kind, appearance, legend, fill, gt_index, boxes))
        return self

    def boxes(
        self,
        boxes: BoxesLike,
        style: str = "anchor",
        labels: Iterable[object] = (),
        legend: str | None = None,
        fill: float = 0,
        *,
        of: ArrayLike | None = None,
        tags: Tags | None = None,
        width: float | None = None,
        dash: Sequence[float] | None = None,
        color: str | None = None,
        edge: str | None = None,
        bare: bool = False,
    ) -> Self:
        """Outline (N, 4) xyxy boxes, with a label each and a `fill` opacity from 0 to 1.

        `edge` is the outline's color, and `bare` omits the outline. Over 3,000 become dots.
        """
        xy = as_array(boxes, 4)
        count = len(xy)
        if count > MAX_OUTLINES and not self.chart:
            return self.dots(as_points(xy), style, legend, of=of)
        if of is None and color is None and style in ("object", "lost") and not self.chart:
            of = self._find_gt_indices(xy)
        appearance, gt_indices = resolve_style(style, color, width, dash), as_gt_indices(of, count)
        tags, texts = pad_to_count(tags, count, "tags"), as_labels(labels, count)
        mark = Boxes(
            xy, style, appearance, gt_indices, tags, texts, fill, edge and to_hex(edge), bare
        )
        return self._add_mark(mark, "fill" if fill else "line", legend, fill)

    def _find_gt_indices(self, xy: np.ndarray) -> np.ndarray | None:
        """Return the index of the GT box that equals each box, or -1."""
        if not 0 < len(self.gt_boxes) * len(xy) <= 100_000:
            return None
        is_equal = np.abs(xy[:, None] - self.gt_boxes).max(2) < 1e-4 * max(self.size)
        return np.where(is_equal.any(1), is_equal.argmax(1), -1)

    def dots(
        self,
        points: ArrayLike,
        style: str = "anchor",
        legend: str | None = None,
        *,
        of: ArrayLike | None = None,
        tags: Tags | None = None,
        apart: bool = False,
    ) -> Self:
        """Draw (N, 2) points. Coincident points are drawn once, or side by side if `apart`."""
        xy = as_array(points, 2)
        gt_indices, tags = as_gt_indices(of, len(xy)), pad_to_count(tags, len(xy), "tags")
        mark = Dots(xy, style, resolve_style(style), gt_indices, tags, apart)
        return self._add_mark(mark, "dot", legend)

    def lines(
        self,
        ends: ArrayLike,
        style: str = "ink",
        legend: str | None = None,
        *,
        of: ArrayLike | None = None,
        width: float | None = None,
        dash: Sequence[float] | None = None,
        color: str | None = None,
    ) -> Self:
        """Draw (N, 4) segments, each x1, y1, x2, y2."""
        xy, appearance = as_array(ends, 4), resolve_style(style, color, width, dash)
        mark = Lines(xy, style, appearance, as_gt_indices(of, len(xy)), (), False)
        return self._add_mark(mark, "line", legend)

    def arrows(
        self,
        starts: ArrayLike,
        ends: ArrayLike,
        style: str = "focus",
        legend: str | None = None,
        *,
        of: ArrayLike | None = None,
        labels: Iterable[object] = (),
    ) -> Self:
        """Draw arrows between (N, 2) points, or between the centers of (N, 4) boxes."""
        tails, tips = as_points(starts), as_points(ends)
        if len(tails) != len(tips):
            raise ValueError(f"starts has {len(tails)} points, but ends has {len(tips)}.")
        xy, appearance = np.hstack([tails, tips]), resolve_style(style, width=3, dash=())
        gt_indices, texts = as_gt_indices(of, len(xy)), as_labels(labels, len(xy))
        return self._add_mark(Lines(xy, style, appearance, gt_indices, texts, True), "line", legend)

    def text(
        self,
        x: float,
        y: float,
        text: object,
        align: str = "center",
        *,
        color: str | None = None,
        chip: str | None = None,
        of: int = -1,
        bold: bool = False,
        mono: bool = False,
        size: float = FONT_SIZE,
    ) -> Self:
        """Write `text` at a point, on a background of color `chip` or of GT `of`'s color."""
        if align not in ("left", "center", "right"):
            raise ValueError(f'align must be "left", "center" or "right", got {align!r}.')
        color, chip = color and to_hex(color), chip and to_hex(chip)
        mark = Text(float(x), float(y), str(text), align, color, chip, int(of), bold, mono, size)
        self.marks.append(mark)
        return self

    def objects(
        self,
        labels: Iterable[object] | None = None,
        lost: Sequence[int] = (),
        *,
        of: ArrayLike | None = None,
    ) -> Self:
        """Draw the scene's GT boxes, labeled by index and class. `lost` lists the unmatched."""
        if self.scene is None:
            raise ValueError("This panel has no GT boxes, because it was not made from a Scene.")
        # `get_tooltip` must not refer to `self`: the cycle would keep every old frame in memory.
        scene, boxes, count = self.scene, self.gt_boxes, len(self.gt_boxes)
        unmatched = set(as_numpy(lost).tolist())
        valid = np.flatnonzero(~as_numpy(scene.padding)).tolist()
        texts = (
            self._make_gt_labels(scene, unmatched) if labels is None else as_labels(labels, count)
        )
        colors = as_gt_indices(np.arange(count) if of is None else of, count)
        self.boxes(scene.crowd, "crowd", legend=gettext("crowd region"), fill=0.25)
        for style, legend in (("object", None), ("lost", gettext("unmatched GT box"))):
            indices = [g for g in valid if (g in unmatched) == (style == "lost")]
            style_labels = [texts[g] for g in indices] if texts else ()
            tags = [("object", g) for g in indices]
            self.boxes(boxes[indices], style, style_labels, legend, of=colors[indices], tags=tags)

        def get_tooltip(tag: Tag) -> str:
            if tag[0] != "object" or not 0 <= tag[1] < count:
                return ""
            corners = ", ".join(f"{round(value, 1):g}" for value in boxes[tag[1]])
            return f"{format_gt_name(scene, tag[1])}\n[{corners}]"

        self.hooks.insert(0, Hooks(get_tooltip))  # the lowest priority
        return self

    def _make_gt_labels(self, scene: Scene, unmatched: set[int]) -> list[str]:
        count, classes = len(self.gt_boxes), scene.classes.tolist()
        labels = [str(g) if count <= MAX_NUMBERED else "" for g in range(count)]
        if count > MAX_NUMBERED:
            self.note(gettext(TOO_MANY_TO_NUMBER))
        elif count < 3 or (count <= 12 and len(set(classes)) > 1):
            labels = [f"{g} {scene.names.get(c, '')}".strip() for g, c in enumerate(classes)]
        for g in unmatched:
            name = labels[g] or g
            if len(unmatched) <= 4:
                labels[g] = gettext("GT {name}: unmatched", name=name)
            elif len(unmatched) <= MAX_NUMBERED:
                labels[g] = f"GT {g}"
        return labels

    def cells(
        self,
        values: ArrayLike,
        stride: float = 1,
        offset: float = 0.5,
        legend: str = "",
        *,
        of: ArrayLike | None = None,
        tags: Callable[[int, int], Tag | None] | None = None,
        limit: float | None = None,
    ) -> Self:
        """Overlay (rows, cols) `values`; cell (0, 0) is centered at `offset * stride` pixels.

        Floats are colored from 0 to `limit`, booleans where true, and integers where they are not
        -1. A map of only 1, -1 and 0 is read as JDE's positive, ignored and negative.
        """
        array = as_numpy(values)
        if array.ndim != 2 or not array.size:
            raise ValueError(
                f"values must have shape (rows, cols), got {array.shape}. See Panel.map."
            )
        gt_indices = None if of is None else as_gt_indices(of, array.size).reshape(array.shape)
        intensity, entries = compute_cell_intensity(array, legend, limit, gt_indices)
        xy = (np.array([0, 0, *array.shape[::-1]]) + offset - 0.5) * stride
        if not self.has_custom_view:
            self.view = get_bounds(np.array([xy, [0, 0, *self.size]]))
        get_tag = tags or (lambda row, col: ("cell", row, col))
        self.marks.append(Cells(xy, array, intensity, gt_indices, get_tag))
        self.legend_entries += entries

        def get_tooltip(tag: Tag) -> str:
            if tag[0] != "cell" or tag[1] >= len(array) or tag[2] >= array.shape[1]:
                return ""
            _, row, col = tag
            value = format_value(array[row, col])
            return gettext("row {row}, column {col}: {value}", row=row, col=col, value=value)

        return self if tags else self.pointable(get_tooltip)

    def map(
        self,
        values: ArrayLike,
        grid: Grid,
        shape: int = 0,
        level: int = 0,
        legend: str = "",
        *,
        of: ArrayLike | None = None,
        limit: float | None = None,
    ) -> Self:
        """Overlay one anchor shape's part of `values`, which has one element per anchor of `grid`.

        `values` may have any shape, such as (A,) or (1, nA, rows, cols); tooltips index that shape.
        """
        if not isinstance(grid, Grid):
            raise ValueError(
                f"grid must be the av.grid of these values, got {type(grid).__name__}."
            )
        array, feature_map = as_numpy(values), grid.levels[level]
        flat, rows, cols = flatten_per_anchor(array, grid), feature_map.rows, feature_map.cols
        start, stride = grid.index(shape, 0, 0, level), feature_map.stride
        stop = start + rows * cols
        gt_indices = None if of is None else flatten_per_anchor(of, grid)[start:stop]
        self.anchor_count = len(grid)

        def is_on_map(tag: Tag) -> bool:
            return tag[0] == "anchor" and start <= tag[1] < stop

        def get_tooltip(tag: Tag) -> str:
            if not is_on_map(tag):
                return ""
            anchor, name = tag[1], legend or "values"
            row, col = divmod(anchor - start, cols)
            index = ", ".join(map(str, np.unravel_index(anchor, array.shape)))
            value = format_value(flat[anchor])
            location = gettext(
                "A{anchor}: shape {shape}, row {row}, column {col}",
                anchor=anchor,
                shape=shape,
                row=row,
                col=col,
            )
            return f"{name}[{index}] = {value}\n{location}"

        def outline_anchor(panel: Panel, tag: Tag | None) -> None:
            if tag and is_on_map(tag):
                box = as_array(grid[tag[1]], 4)[0]
                cell = expand_boxes(np.tile(get_center(box), 2), stride / 2)
                panel.boxes(cell, "ink", width=2.2).boxes(box, "anchor", width=1.3, tags=[tag])

        def get_tag(row: int, col: int) -> Tag:
            return "anchor", start + row * cols + col

        cells = flat[start:stop].reshape(rows, cols)
        self.cells(cells, stride, grid.offset, legend, of=gt_indices, tags=get_tag, limit=limit)
        return self.pointable(get_tooltip, overlay=outline_anchor)

    def cell_lines(self, grid: Grid, level: int = 0) -> Self:
        """Draw the cell borders of one pyramid level of `grid`."""
        feature_map = grid.levels[level]
        rows, cols, self.cell_size = feature_map.rows, feature_map.cols, feature_map.stride
        bounds = (np.array([0, 0, cols, rows]) + grid.offset - 0.5) * feature_map.stride
        return self.lines(make_grid_lines(bounds, rows, cols), color=GRAY, width=0.7)

    def pointable(
        self,
        tip: Callable[[Tag], str] | None = None,
        why: Callable[[Tag], str] | None = None,
        overlay: Callable[["Panel", Tag | None], object] | None = None,
        links: Callable[[Tag], Iterable[Tag]] | None = None,
        nearest: Callable[[float, float], Tag | None] | None = None,
        is_slow: Callable[[Tag], bool] | None = None,
    ) -> Self:
        """Add pointer callbacks. Each may receive a tag from another panel.

        `tip` returns the tooltip, and `why` the caption after a click. `overlay` draws on a copy
        of the panel. `links` lists other tags to highlight. `nearest` returns the tag for a click
        that hits nothing. Where `is_slow` is true, `why` waits until a slider or a drag is idle.
        """
        self.hooks.append(Hooks(tip, why, overlay, links, nearest, is_slow))
        return self

    def call_hooks(self, hook_name: str, *args: object) -> Iterator[Any]:
        """Yield the nonempty results of the hooks of one name, the most recently added first."""
        callbacks = (getattr(hooks, hook_name) for hooks in reversed(self.hooks))
        return filter(None, (callback(*args) for callback in callbacks if callback))

    def apply_overlays(self, tag: Tag | None) -> Self:
        """Return a copy with what the overlays draw for `tag`."""
        panel = copy.copy(self)
        panel.marks, panel.hooks = [*self.marks], [*self.hooks]
        panel.legend_entries = [*self.legend_entries]
        for hooks in panel.hooks:  # an overlay may append hooks, which run too
            if hooks.overlay:
                hooks.overlay(panel, tag)
        panel.overlay_marks = panel.marks[len(self.marks) :]
        return panel
