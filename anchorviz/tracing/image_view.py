"""The image beside a step's tables, with the boxes, centers and offsets that they hold."""

from collections.abc import Callable

import numpy as np

from ..drawing.arrays import get_bounds
from ..drawing.colormaps import make_grid_lines
from ..drawing.marks import Boxes, Tag
from ..drawing.panel import Panel
from ..drawing.style import BLACK
from ..utils.i18n import gettext
from .coordinates import Coordinates, convert_to_cxcywh, convert_to_xyxy
from .elements import ElementTag, format_number, format_pair, get_tag_indices
from .semantics import Semantics
from .snapshots import Snapshot
from .step_summary import StepSummary

MAX_OUTLINES = 40  # more boxes are drawn as their centers
MAX_LABELS = 9
MAX_CROPS, CROP_ASPECT = 4, 0.72


def draw_anchor(panel: Panel, semantics: Semantics, anchor_index: int, label: str = "") -> None:
    assert semantics.anchors is not None
    box, tags = semantics.anchors[anchor_index], [("anchor", anchor_index)]
    if (box[2:] > box[:2]).all():
        panel.boxes(box, "foreground", [label], width=2.2, color=BLACK, tags=tags)
    else:
        panel.dots(box[:2], "focus", tags=tags)


def get_row_tag(name: str, coordinates: Coordinates, row: int, col: int = 0) -> ElementTag:
    anchor_index, gt_index = (
        None if indices is None else int(indices[row])
        for indices in (coordinates.anchor_indices, coordinates.gt_indices)
    )
    flat_index = int(coordinates.flat_indices[row, col])
    return ElementTag("element", name, flat_index, anchor_index, gt_index)


def draw_assignment(panel: Panel, semantics: Semantics, tensor: Snapshot) -> None:
    assert semantics.anchors is not None
    name, lookup = tensor.name, semantics.gt_lookups[tensor]
    indices = np.flatnonzero(np.isin(tensor.array, list(lookup))).tolist()
    boxes, tags = semantics.anchors[indices], [("anchor", index) for index in indices]
    gt_indices = np.array([lookup[value] for value in tensor.array[indices]], int)
    legend = gettext("anchor that {name} assigns to a GT box", name=name)
    if len(boxes) > MAX_OUTLINES or (boxes[:, 2:] == boxes[:, :2]).all():
        panel.dots(
            (boxes[:, :2] + boxes[:, 2:]) / 2, "foreground", legend, of=gt_indices, tags=tags
        )
    else:
        labels = [f"A{index}" for index in indices if len(indices) <= MAX_LABELS]
        panel.boxes(boxes, "foreground", labels, legend, of=gt_indices, tags=tags, width=1.8)


def draw_centers(panel: Panel, summary: StepSummary, tensor: Snapshot) -> None:
    name, coordinates, level = tensor.name, summary.coordinates[tensor], summary.inference.level
    centers, old_centers = coordinates.boxes[:, :2], summary.get_previous_centers(tensor)
    panel.dots(centers, "focus", gettext("center in {name}", name=name))
    if old_centers is None:
        return
    panel.include(np.tile(old_centers, 2))
    is_moved = (old_centers != centers).any(1)
    if is_moved.any():
        panel.arrows(old_centers[is_moved], centers[is_moved], "ink")
        panel.note(gettext("arrow: from the old center to the new center"))
    if level and coordinates.unit == "cells":
        max_x, max_y = level.cols - 1, level.rows - 1
        legend = gettext(
            "grid range: x from 0 to {max_x}, y from 0 to {max_y}", max_x=max_x, max_y=max_y
        )
        panel.boxes(np.array([0, 0, max_x, max_y]) * level.stride, "anchor", legend=legend)


def draw_boxes(panel: Panel, summary: StepSummary, tensor: Snapshot) -> None:
    name, coordinates = tensor.name, summary.coordinates[tensor]
    rows, style = np.arange(len(coordinates.boxes)), "anchor"
    if len(rows) > MAX_OUTLINES:
        panel.dots(
            coordinates.boxes[:, :2], "anchor", gettext("center of a box in {name}", name=name)
        )
        is_all_anchors = len(rows) == summary.semantics.anchor_count
        rows, style = summary.example_anchors if is_all_anchors else rows[:0], "focus"
    labels = []
    if len(rows) <= MAX_LABELS and coordinates.kind == "anchor_sizes":
        labels = [gettext("shape {index}", index=row) for row in rows]
    elif len(rows) <= MAX_LABELS and coordinates.anchor_indices is not None:
        labels = [f"A{index}" for index in coordinates.anchor_indices[rows]]
    boxes = convert_to_xyxy(coordinates.boxes[rows])
    tags = [get_row_tag(name, coordinates, row) for row in rows.tolist()]
    panel.boxes(boxes, style, labels, gettext("box in {name}", name=name), tags=tags, width=1.6)


def draw_sizes(panel: Panel, summary: StepSummary, tensor: Snapshot) -> None:
    name, boxes = tensor.name, summary.coordinates[tensor].boxes
    (x, y), (x1, y1, x2, y2) = boxes[:, :2].T, convert_to_xyxy(boxes).T
    panel.lines(np.vstack([np.c_[x1, y, x2, y], np.c_[x, y1, x, y2]]), "focus", width=1.6)
    panel.note(gettext("yellow lines: the width and height in {name}", name=name))


def draw_offsets(
    panel: Panel, summary: StepSummary, tensor: Snapshot, gt_index: int | None = None
) -> np.ndarray:
    """Draw an arrow per row, or per row of one GT box, and return their (N, 2) end points."""
    coordinates = summary.coordinates[tensor]
    assert coordinates.anchor_indices is not None
    rows = np.flatnonzero((coordinates.gt_indices == gt_index) | (gt_index is None))
    starts = summary.inference.anchors[coordinates.anchor_indices[rows], :2]
    tags = [get_row_tag(tensor.name, coordinates, row) for row in rows.tolist()]
    panel.dots(starts, "anchor", tags=tags)
    panel.arrows(starts, coordinates.boxes[rows, :2], "ink")
    panel.note(gettext("arrow: from the anchor center to the GT center"))
    return np.vstack([starts, coordinates.boxes[rows, :2]])


DRAW_FUNCTIONS: dict[str, Callable[[Panel, StepSummary, Snapshot], object]] = {
    "centers": draw_centers,
    "sizes": draw_sizes,
    "offsets": draw_offsets,
}


def get_gt_labels(summary: StepSummary) -> list[str] | None:
    """Label each GT box with its row, if the step shows one tensor of centers or sizes."""
    if len(summary.coordinates) != 1 or len(summary.semantics.gt_boxes) > MAX_LABELS:
        return None
    [(tensor, coordinates)] = summary.coordinates.items()
    if coordinates.kind not in ("centers", "sizes") or coordinates.gt_indices is None:
        return None
    labels = [""] * len(summary.semantics.gt_boxes)
    for gt_index, row in zip(coordinates.gt_indices, tensor.array.reshape(-1, 2)):
        x, y = map(format_number, row)
        labels[gt_index] = f"({x}, {y})" if coordinates.kind == "centers" else f"{x} × {y}"
    return labels


def add_pointer_hooks(panel: Panel, summary: StepSummary) -> Panel:
    semantics = summary.semantics
    outlines = [mark for mark in panel.marks if isinstance(mark, Boxes) and mark.labels]
    labeled_anchors = {get_tag_indices(tag)[0] for mark in outlines for tag in mark.tags}

    def draw_overlay(panel: Panel, tag: Tag | None) -> None:
        anchor_index, gt_index = get_tag_indices(tag)
        if anchor_index is not None and semantics.anchors is not None:
            if gt_index is not None:
                pair = np.array([semantics.anchors[anchor_index], semantics.gt_boxes[gt_index]])
                intersection = np.r_[pair[:, :2].max(0), pair[:, 2:].min(0)]
                if (intersection[2:] > intersection[:2]).all():
                    panel.boxes(intersection, "ink", fill=0.35, of=gt_index, bare=True)
            label = "" if anchor_index in labeled_anchors else f"A{anchor_index}"
            draw_anchor(panel, semantics, anchor_index, label)
            return
        for tensor, coordinates in summary.coordinates.items():
            if isinstance(tag, ElementTag) and tag.tensor_name == tensor.name:
                is_selected = (coordinates.flat_indices == tag.flat_index).any(1)
                panel.boxes(convert_to_xyxy(coordinates.boxes[is_selected]), "focus", tags=[tag])

    def get_linked_tags(tag: Tag) -> list[Tag]:
        anchor_index, gt_index = get_tag_indices(tag)
        return [("anchor", anchor_index), ("object", gt_index)]

    def get_tooltip(tag: Tag) -> str:
        return format_pair(None, tag[1], None) if tag[0] == "anchor" else ""

    return panel.pointable(get_tooltip, overlay=draw_overlay, links=get_linked_tags)


def get_crop(boxes: np.ndarray) -> np.ndarray:
    """Return an xyxy region of `CROP_ASPECT` around `boxes`, with a margin."""
    [(x, y, width, height)] = convert_to_cxcywh(get_bounds(boxes)[None])
    height = 1.3 * max(height, width / CROP_ASPECT)
    return convert_to_xyxy(np.array([[x, y, height * CROP_ASPECT, height]]))[0]


def draw_image(summary: StepSummary) -> Panel:
    """Draw the GT boxes, the assigned anchors, and every tensor that holds coordinates."""
    panel, level = Panel(summary.semantics.scene), summary.inference.level
    if level and any(coordinates.unit == "cells" for coordinates in summary.coordinates.values()):
        stride, rows, cols = level[:3]
        cell_borders = make_grid_lines(np.array([0, 0, cols, rows]) * stride, rows, cols)
        panel.lines(cell_borders, color="#a9aeb6", width=0.6).note(
            gettext("1 cell = {stride:g} pixels", stride=stride)
        )
    visible_boxes = [convert_to_xyxy(item.boxes) for item in summary.coordinates.values()]
    if level and list(map(len, visible_boxes)) == [level.anchor_count]:
        examples = visible_boxes[0][summary.inference.get_central_anchors()]
        panel.view = get_crop(examples)  # a grid repeats, so one cell's anchors show all of it
    else:
        boxes = np.vstack([panel.gt_boxes, *visible_boxes])
        panel.objects(get_gt_labels(summary))
        if visible_boxes:
            panel.include(boxes).crop(boxes)
    for tensor, coordinates in summary.coordinates.items():
        DRAW_FUNCTIONS.get(coordinates.kind, draw_boxes)(panel, summary, tensor)
    for tensor in summary.assignments:
        draw_assignment(panel, summary.semantics, tensor)
    return add_pointer_hooks(panel, summary)


def draw_offset_crops(summary: StepSummary) -> list[Panel]:
    """Draw one magnified crop per GT box, because an offset is only a few pixels long."""
    [tensor], panels = summary.tensors, []
    coordinates = summary.coordinates.get(tensor)
    if coordinates is None or coordinates.kind != "offsets" or coordinates.gt_indices is None:
        return []
    for gt_index in np.unique(coordinates.gt_indices).tolist():
        panel = Panel(summary.semantics.scene, f"GT {gt_index}")
        gt_box = panel.gt_boxes[gt_index]
        points = draw_offsets(panel.boxes(gt_box, "object", of=gt_index), summary, tensor, gt_index)
        gt_midline = [gt_box[0], points[-1, 1], gt_box[2], points[-1, 1]]
        panel.view = get_crop(np.vstack([np.tile(points, 2), gt_midline]))
        panels.append(add_pointer_hooks(panel, summary))
    return panels if len(panels) <= MAX_CROPS else []
