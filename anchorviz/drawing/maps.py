"""One value per anchor, over the image: a large map, and a thumbnail for each anchor shape."""

import math
from collections.abc import Callable

import numpy as np

from ..geometry.anchors import Grid
from ..geometry.scene import Scene
from ..geometry.types import ArrayLike, SizeLike
from ..matching.match import Match
from ..utils.i18n import gettext, pgettext
from .arrays import as_numpy, flatten_per_anchor
from .colormaps import format_value
from .frame import HEIGHT
from .layout import THUMBNAIL_WIDTH, Row, Tiles, get_aspect_ratio
from .marks import Tag
from .match_view import MatchView, as_match
from .panel import Panel, View
from .style import BLACK, LINE_HEIGHT


def maps(
    grid: Grid,
    values: ArrayLike,
    name: str | None = None,
    *,
    scene: Scene | None = None,
    of: ArrayLike | None = None,
    view: View = "objects",
) -> list[Row]:
    """Return panels that show `values`, one element per anchor of `grid`, over the scene.

    `of` (A,) colors each cell by a GT index. Hovering over a thumbnail enlarges its anchor shape.
    Raises ValueError if `grid` is not a Grid, or `values` has another number of elements.
    """
    if not isinstance(grid, Grid):
        raise ValueError(f"grid must come from av.grid, got {type(grid).__name__}.")
    gt_indices = None if of is None else flatten_per_anchor(of, grid)
    name = gettext("value") if name is None else name
    return make_map_rows(grid, as_numpy(values), name, scene or grid.scene, gt_indices, view)


def make_map_rows(
    grid: Grid,
    values: np.ndarray,
    name: str,
    scene: SizeLike,
    gt_indices: np.ndarray | None,
    view: View,
    postprocess: Callable[[Panel], Panel] = lambda panel: panel,
    counts_positives: bool = False,
) -> list[Row]:
    flat = flatten_per_anchor(values, grid)
    planes = [(k, n) for n, level in enumerate(grid.levels) for k in range(len(level.shapes))]
    starts = [grid.index(shape, 0, 0, level) for shape, level in planes]
    if flat.dtype.kind == "f":
        scores = [part.max() for part in np.split(flat, starts[1:])]
        limit = max(1, float(np.abs(np.nan_to_num(flat, posinf=0, neginf=0)).max()))
        title = gettext("maximum per map")
    else:
        empty_value = 0 if flat.max() <= 1 else -1  # a mask or JDE's tconf; else indices
        scores = [(part > empty_value).sum() for part in np.split(flat, starts[1:])]
        limit = None
        title = gettext("positives per map") if counts_positives else gettext("count per map")
    if len(grid.levels) > 1:
        strides = ", ".join(f"{level.stride:g}" for level in grid.levels)
        title = gettext("{title}\nstrides {strides}", title=title, strides=strides)

    def select_plane(tag: Tag | None) -> int:
        if tag and tag[0] == "anchor" and 0 <= tag[1] < len(flat):
            return int(np.searchsorted(starts, tag[1], "right")) - 1
        return int(np.argmax(scores))

    def format_anchor_size(index: int) -> str:
        shape, level = planes[index]
        width, height = grid.levels[level].shapes[shape]
        return f"{width:.0f}x{height:.0f}" if width else pgettext("anchor size", "points")

    def add_plane(panel: Panel, index: int) -> Panel:
        return postprocess(
            panel.map(values, grid, *planes[index], name, of=gt_indices, limit=limit)
        )

    def add_selected_plane(panel: Panel, tag: Tag | None) -> None:
        index = select_plane(tag)
        shape, level = planes[index]
        stride, size = grid.levels[level].stride, format_anchor_size(index)
        panel.title = gettext(
            "{name}: stride {stride:g}, shape {shape} ({size})",
            name=name,
            stride=stride,
            shape=shape,
            size=size,
        )
        add_plane(panel, index)

    def make_thumbnail(index: int) -> Panel:
        score = f"{scores[index]:.2f}" if limit == 1 else format_value(scores[index])
        panel = add_plane(
            Panel(large.size, f"{format_anchor_size(index)}: {score}", large.view), index
        )
        panel.legend_entries, panel.gt_boxes = [], large.gt_boxes

        def outline_if_selected(panel: Panel, tag: Tag | None) -> None:
            if select_plane(tag) == index:
                panel.boxes(panel.view, "ink", color=BLACK, width=6)

        return panel.pointable(overlay=outline_if_selected)

    large = Panel(scene, view=view)
    large.has_custom_view, large.anchor_count = True, len(grid)
    if large.scene:
        large.boxes(large.gt_boxes, "object", of=np.arange(len(large.gt_boxes)), width=1.2)
    large.pointable(overlay=add_selected_plane)
    if len(planes) == 1:
        return [[large]]
    thumbnail_height = int(THUMBNAIL_WIDTH / get_aspect_ratio(large) + LINE_HEIGHT + 2)
    row_count = max(1, (HEIGHT - 40) // thumbnail_height)
    column_count = min(4, math.ceil(len(planes) / row_count))
    return [[large, Tiles([*map(make_thumbnail, range(len(planes)))], column_count, title)]]


def mosaic(match: Match, of: str = "iou", view: View = "objects") -> list[Row]:
    """Return maps of each anchor's highest matching metric (`of="iou"`) or of its `"state"`.

    Raises ValueError unless the match's anchors came from `av.grid`.
    """
    match_view = MatchView(as_match(match, "mosaic"))
    if not match.grid or of not in ("iou", "state"):
        raise ValueError('mosaic needs a match made on av.grid, and of="iou" or of="state".')
    if of == "iou":
        metric = match_view.metric_name
        name, values, gt_indices = (
            gettext("best {metric}", metric=metric),
            match.best_value,
            as_numpy(match.best_object),
        )
    else:
        name, gt_indices = pgettext("anchor", "state"), match_view.gt
        values = match.foreground.long() - match.ignored.long()

    def attach_match(panel: Panel) -> Panel:
        get_map_tooltip = panel.hooks[-1].tip

        def get_tooltip(tag: Tag) -> str:
            element = get_map_tooltip(tag).partition("\n")[0] if get_map_tooltip else ""
            return f"{element}\n{match_view.get_tooltip(tag)}" if element else ""

        return match_view.attach_to(panel).pointable(get_tooltip)

    return make_map_rows(
        match.grid,
        as_numpy(values),
        name,
        match.scene,
        gt_indices,
        view,
        attach_match,
        of == "state",
    )
