"""A feature map drawn over the image, with a thumbnail for each of its slices."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..drawing.arrays import expand_boxes, get_bounds
from ..drawing.colormaps import compute_cell_intensity
from ..drawing.layout import GAP, Row, Tiles, get_aspect_ratio
from ..drawing.marks import Cells, Tag
from ..drawing.panel import Panel
from ..drawing.style import HIGHLIGHT_COLOR, LINE_HEIGHT
from ..utils.i18n import gettext
from .elements import (
    compute_saliency,
    format_element,
    format_pair,
    format_title,
    get_flat_change_mask,
    get_mode,
)
from .feature_maps import FeatureLevel, MapSlice
from .image_view import draw_anchor
from .semantics import Semantics
from .snapshots import Snapshot

CELL_SIZE = 30  # screen pixels, enough for any number
THUMBNAIL_HEIGHT, MAX_THUMBNAILS = 52, 12


class MapSelection(NamedTuple):
    """What the shape menu and the last click on a thumbnail selected."""

    shape_index: int | None = None
    slice_index: int | None = None
    point: tuple[float, float] | None = None  # image pixels


def get_cell_range(level: FeatureLevel, box: np.ndarray) -> tuple[int, int, int, int]:
    """Return (row, col, rows, cols) of the smallest block of cells that covers an xyxy box."""
    corners = box.reshape(2, 2) / level.stride - level.offset + 0.5
    size = np.array([level.cols, level.rows])
    start = np.floor(corners[0] + 1e-6).clip(0, size - 1).astype(int)
    stop = np.ceil(corners[1] - 1e-6).clip(start + 1, size).astype(int)
    (col, row), (cols, rows) = start.tolist(), (stop - start).tolist()
    return row, col, rows, cols


class MapView:
    def __init__(self, tensor: Snapshot, previous: Snapshot | None, semantics: Semantics) -> None:
        self.tensor, self.previous, self.semantics = tensor, previous, semantics
        self.slices = semantics.get_map_slices(tensor)
        self.elements = elements = tensor.array.ravel()
        self.saliency = compute_saliency(tensor, previous)
        self.is_changed = get_flat_change_mask(tensor, previous)
        self.gt_indices = np.full(len(elements), -1)
        for value, gt_index in semantics.gt_lookups.get(tensor, {}).items():
            self.gt_indices[elements == value] = gt_index
        if elements.dtype.kind == "f":
            intensity = compute_cell_intensity(elements, "", None, None)[0]
        elif (self.gt_indices >= 0).any():
            intensity = np.where(self.gt_indices >= 0, 0.7, 0)
        else:
            intensity = np.where(elements < 0, -1.0, elements / max(1, int(elements.max())))
        is_mode = elements == get_mode(elements)  # drawn faintly, so that the image stays visible
        self.intensity = np.where(is_mode, intensity.clip(0, 0.15), 0.85 * intensity)

    def select_slice(self, selection: MapSelection) -> int:
        """Return the clicked slice, or the most salient slice of the selected anchor shape."""
        if selection.slice_index is not None:
            return min(selection.slice_index, len(self.slices) - 1)
        scores = np.sqrt([self.saliency[part.flat_indices].sum() for part in self.slices])
        is_selected = [part.shape_index == selection.shape_index for part in self.slices]
        if selection.shape_index is not None and any(is_selected):
            return int(np.where(is_selected, scores, -1).argmax())
        # Prefer the shape with the maximum IoU, so that consecutive steps show the same slice.
        ious, max_ious = self.semantics.ious, np.zeros(len(scores))
        for index, part in enumerate(self.slices):
            if ious is not None and (first := part.get_anchor_index(0, 0)) is not None:
                max_ious[index] = ious[first:][: part.level.rows * part.level.cols].max(initial=0)
        preferred = int(max_ious.argmax())
        return preferred if scores[preferred] >= 0.4 * scores.max() else int(scores.argmax())

    def select_channel(self, part: MapSlice) -> int:
        return int(self.saliency[part.flat_indices].sum((0, 1)).argmax())

    def score_box(self, part: MapSlice, box: np.ndarray) -> float:
        row, col, rows, cols = get_cell_range(part.level, box)
        return self.saliency[part.flat_indices[row : row + rows, col : col + cols]].sum()

    def draw_cells(
        self, panel: Panel, part: MapSlice, channel: int, get_tag: Callable[[int, int], Tag]
    ) -> None:
        indices, level = part.flat_indices[..., channel], part.level
        arrays = self.elements[indices], self.intensity[indices], self.gt_indices[indices]
        panel.marks.append(
            Cells(level.get_cell_box(0, 0, level.rows, level.cols), *arrays, get_tag)
        )
        panel.gt_boxes = self.semantics.gt_boxes

    def format_slice(self, part: MapSlice, channel: int) -> str:
        """Return the expression that selects one channel of a slice."""
        indices = [part.index_text] if part.index_text else []
        if part.level.count_map_axes(self.tensor.shape) == 3:
            indices += [":", ":", str(channel)]
        expression = self.tensor.name + (f"[{', '.join(indices)}]" if indices else "")
        shape_index = part.shape_index
        if shape_index is None or part.flat_indices.shape[2] > 1:
            return expression
        return gettext(
            "{expression}: shape {shape_index}", expression=expression, shape_index=shape_index
        )

    def draw_slice(self, part: MapSlice, channel: int, view: np.ndarray) -> Panel:
        semantics, level = self.semantics, part.level
        panel = Panel(semantics.scene, self.format_slice(part, channel), view)
        first_anchor = part.get_anchor_index(0, 0)

        def get_tag(row: int, col: int) -> Tag:
            anchor_index = part.get_anchor_index(row, col)
            return (
                ("map_cell", level, row, col) if anchor_index is None else ("anchor", anchor_index)
            )

        def find_cell(tag: Tag | None) -> tuple[int, int] | None:
            if tag and tag[0] == "anchor" and first_anchor is not None:
                row, col = divmod(tag[1] - first_anchor, level.cols)
                return (row, col) if 0 <= row < level.rows else None
            return (tag[2], tag[3]) if tag and tag[:2] == ("map_cell", level) else None

        def get_tooltip(tag: Tag) -> str:
            if not (cell := find_cell(tag)):
                return ""
            indices = part.flat_indices[cell]
            lines = [format_element(self.tensor, index, self.previous) for index in indices]
            gt_index = None if self.gt_indices[indices[0]] < 0 else self.gt_indices[indices[0]]
            pair = format_pair(semantics.scene, part.get_anchor_index(*cell), gt_index)
            return "\n".join([*lines, pair]).strip()

        def draw_overlay(panel: Panel, tag: Tag | None) -> None:
            if tag and tag[0] == "anchor" and find_cell(tag):
                draw_anchor(panel, semantics, tag[1])

        self.draw_cells(panel, part, channel, get_tag)
        panel.boxes(panel.gt_boxes, "object", of=np.arange(len(panel.gt_boxes)), width=1.8)
        changed_cells = np.argwhere(self.is_changed[part.flat_indices[..., channel]])
        boxes = np.reshape([level.get_cell_box(*cell) for cell in changed_cells], (-1, 4))
        boxes = expand_boxes(boxes, -level.stride / 24)
        panel.boxes(boxes, "focus", legend=gettext("changed by this line"), color=HIGHLIGHT_COLOR)
        return panel.pointable(get_tooltip, overlay=draw_overlay)

    def draw_thumbnails(self, selected: int, view: np.ndarray) -> list[Panel]:
        assert self.semantics.scene is not None
        start, panels = selected // MAX_THUMBNAILS * MAX_THUMBNAILS, []
        for index, part in list(enumerate(self.slices))[start : start + MAX_THUMBNAILS]:
            shape_index = part.shape_index
            is_shape_slice = shape_index is not None and len(self.slices) == part.level.shape_count
            title = (
                gettext("shape {index}", index=shape_index)
                if is_shape_slice
                else f"[{part.index_text}]"
            )
            panel = Panel(self.semantics.scene.size, title if len(self.slices) <= 4 else str(index))
            tag = "slice", index, shape_index
            self.draw_cells(panel, part, self.select_channel(part), lambda *_, tag=tag: tag)  # type: ignore[misc]
            if is_shape_slice:  # for recorded frames, where no kernel receives the click
                tags = [("set", "shape", shape_index)]
                panel.boxes([0, 0, *panel.size], "object", bare=True, tags=tags)
            panels.append(panel.boxes(view if index == selected else [], "ink", width=2))
        return panels


def select_region(
    level: FeatureLevel, boxes: np.ndarray, selection: MapSelection, size: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Return the xyxy region for a panel of `size`, and whether its cells can hold numbers.

    The region contains all of `boxes`, unless a click zooms in to make the numbers readable.
    """
    full_region = level.get_cell_box(0, 0, level.rows, level.cols)
    region = get_bounds(boxes).clip(0, np.tile(full_region[2:], 2) + level.stride)
    region = get_bounds(np.array([region, level.get_cell_box(*get_cell_range(level, region))]))
    is_readable = (size / (region[2:] - region[:2])).min() * level.stride >= CELL_SIZE
    if selection.point and not is_readable:
        region, is_readable = np.tile(selection.point, 2), True
    # Extend a small region, so that its cells are no larger than necessary.
    cell_counts = (size // CELL_SIZE).clip(1, (level.cols, level.rows))
    start = ((region[:2] + region[2:]) / 2 - full_region[:2]) / level.stride - cell_counts / 2
    col, row = start.round().clip(0, (level.cols, level.rows) - cell_counts)
    window = level.get_cell_box(row, col, *cell_counts[::-1])
    return get_bounds(np.array([region, window])), bool(is_readable)


def lay_out_maps(maps: list[MapView], selection: MapSelection, width: float, height: float) -> Row:
    """Return one map, or several maps or channels side by side, and then any thumbnails."""
    first, boxes = maps[0], maps[0].semantics.gt_boxes
    slice_index = first.select_slice(selection)
    first_part, parts = first.slices[slice_index], []
    for view in maps:
        part = view.slices[view.select_slice(selection._replace(slice_index=slice_index))]
        if len(view.slices) != len(first.slices):
            part = view.slices[view.select_slice(MapSelection(first_part.shape_index))]
        all_channels = range(part.flat_indices.shape[2])
        channels = all_channels if len(maps) == 1 else [view.select_channel(part)]
        parts += [(view, part, channel) for channel in channels]
    size = np.array(
        [(width + GAP / 2) / len(parts) - GAP / 2, height - LINE_HEIGHT * min(len(parts), 2)]
    )
    note = ""
    if not len(boxes):
        boxes = first_part.level.get_cell_box(0, 0, *first_part.flat_indices.shape[:2])[None]
    elif len(parts) > 1:  # narrow panels show the most salient GT box
        gt_index = int(np.argmax([first.score_box(first_part, box) for box in boxes]))
        boxes, note = (
            boxes[[gt_index]],
            "" if selection.point else gettext("zoomed to GT {gt_index}", gt_index=gt_index),
        )
    panels = []
    for view, part, channel in parts:
        region, is_readable = select_region(part.level, boxes, selection, size)
        panels.append(view.draw_slice(part, channel, region))
    thumbnails = first.draw_thumbnails(slice_index, panels[0].view) if len(first.slices) > 1 else []
    if thumbnails and not is_readable:
        note = gettext("Click a thumbnail to zoom in.")
    if note:
        panels[0].note(note)
    panel_width = min(size[0], size[1] * get_aspect_ratio(panels[0]))
    title = ",  ".join(format_title(view.tensor) for view in maps)
    if len(panels) == 1:
        title, panels[0].title = "", f"{title},  {panels[0].title}"
    row: Row = [Tiles(panels, len(panels), title, len(panels) * (panel_width + GAP / 2) - GAP / 2)]
    if thumbnails:
        full_width = len(thumbnails) * (
            THUMBNAIL_HEIGHT * get_aspect_ratio(thumbnails[0]) + GAP / 2
        )
        row.append(Tiles(thumbnails, len(thumbnails), width=min(width, full_width)))
    return row
