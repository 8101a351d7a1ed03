"""Rows of panels as one flat list of primitives, which matplotlib and the canvas both render."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..utils.i18n import gettext, join_sentences
from .arrays import clip_boxes, expand_boxes, get_bounds, intersects_view, sort_corners
from .colormaps import compute_opacity
from .display_list import DisplayList
from .dots import make_dot_shapes
from .hit_testing import Focus, collect_regions, compute_depth, find_cell, find_tag
from .images import encode_image, get_cached
from .label_placement import make_leader_line, position_tooltip
from .layout import PanelLayout, Row, Tiles, ViewTransform, flatten_panels
from .marks import LegendEntry, Primitive, Shapes, Tag, TextRun
from .panel import Panel
from .style import (
    BLACK,
    FONT_SIZE,
    GRAY,
    HIGHLIGHT_COLOR,
    LIGHT_GRAY,
    LINE_HEIGHT,
    NEGATIVE_COLOR,
    SMALL_FONT_SIZE,
    STYLES,
    WHITE,
    apply_opacity,
    assign_colors,
    measure_text,
    wrap_text,
)

WIDTH, HEIGHT = 900, 500
HANDLE_RADIUS = 7  # screen pixels around a resize handle that labels avoid

type JsonObject = dict[str, Any]
#: A frame for paint.js, and its photos' data URLs by name.
type SerializedFrame = tuple[JsonObject, dict[str, str]]


class Zoom(NamedTuple):
    """Magnifies every image panel whose image has this size."""

    image_size: tuple[int, int]
    factor: float
    center: np.ndarray


def shares_tag(a: Panel, b: Panel, tag: Tag) -> bool:
    """Return whether `tag` identifies the same GT box or anchor in both panels."""
    if tag[0] not in ("object", "anchor", "pair"):
        return True
    if len(a.gt_boxes) and len(b.gt_boxes) and not np.array_equal(a.gt_boxes, b.gt_boxes):
        return False
    return tag[0] == "object" or len({a.anchor_count, b.anchor_count} - {None}) < 2


class Frame:
    """Panels, titles and one legend, in about `width` x `height` screen pixels.

    `ratio` is the device pixel ratio. Draggable GT boxes keep the colors of `initial_boxes`, and
    labels avoid the (N, 2) resize `handles`, which are in the first panel's image pixels.
    """

    def __init__(
        self,
        rows: Sequence[Row],
        width: float = WIDTH,
        height: float = HEIGHT,
        ratio: float = 2,
        focus: Focus | None = None,
        zoom: Zoom | None = None,
        initial_boxes: np.ndarray | None = None,
        handles: np.ndarray | None = None,
    ) -> None:
        base_panels = flatten_panels(rows)
        self.focus = focus if focus and focus.panel < len(base_panels) else None
        tags = [self.get_focus_tag(panel, base_panels) for panel in base_panels]
        self.panels = [panel.apply_overlays(tag) for panel, tag in zip(base_panels, tags)]
        layout = PanelLayout(replace_panels(rows, self.panels), width, height - LINE_HEIGHT)
        self.width, self.height = max(layout.width, min(width, 640)), layout.height
        self.transforms: list[ViewTransform] = []
        self.display_lists: list[DisplayList] = []
        self.primitives: list[Primitive] = [*layout.titles]
        for index, (panel, tag, transform) in enumerate(zip(self.panels, tags, layout.transforms)):
            can_zoom = not panel.chart and index not in layout.thumbnail_indices
            if zoom and can_zoom and panel.size == zoom.image_size:
                transform = transform.magnify(zoom.factor, zoom.center)
            color_boxes = panel.gt_boxes
            if initial_boxes is not None and initial_boxes.shape == color_boxes.shape:
                color_boxes = initial_boxes
            corners = transform(handles) if handles is not None and index == 0 else np.zeros((0, 2))
            reserved = expand_boxes(np.tile(corners, 2), HANDLE_RADIUS)
            colors, highlighted = assign_colors(color_boxes), get_highlighted_tags(panel, tag)
            display_list = DisplayList(panel, transform, colors, highlighted, ratio, reserved)
            self.transforms.append(transform)
            self.display_lists.append(display_list)
            self.primitives += display_list.primitives
            self.outline_focused_cell(display_list)
        self.warnings = dict.fromkeys(text for panel in self.panels for text in panel.warnings)
        self.add_legend()

    def get_focus_tag(self, panel: Panel, panels: list[Panel]) -> Tag | None:
        if self.focus and shares_tag(panels[self.focus.panel], panel, self.focus.tag):
            return self.focus.tag
        return panel.focus

    def outline_focused_cell(self, display_list: DisplayList) -> None:
        if not self.focus:
            return
        for cells in display_list.maps:
            cell = find_cell(cells, self.focus.x, self.focus.y)
            if cell and cells.tags(*cell) in display_list.highlighted:
                box, clip = (
                    display_list.get_cell_boxes(cells, np.array([cell])),
                    display_list.transform.clip,
                )
                self.primitives.append(Shapes("rects", box, BLACK, width=2.2, clip=clip))

    def collect_legend_entries(self) -> list[tuple[LegendEntry, str]]:
        """Return the distinct entries of all panels, each with its color. Notes come last."""
        entries: dict[tuple[str, str], tuple[LegendEntry, str]] = {}
        for display_list in self.display_lists:
            view = display_list.panel.view
            for entry in display_list.panel.legend_entries:
                if (
                    entry.boxes is not None
                    and not intersects_view(sort_corners(entry.boxes), view).any()
                ):
                    continue
                key = entry.kind, entry.text
                color = display_list.get_color(entry.of, entry.appearance.color)
                if key in entries and entries[key][1] != color:
                    color = entry.appearance.color  # it describes the marks of several GT boxes
                entries[key] = entry, color
        notes = []
        if count := sum(display_list.omitted_label_count for display_list in self.display_lists):
            notes.append(gettext("labels that do not fit: {count:,}", count=count))
        if any(display_list.has_culled_dots for display_list in self.display_lists):
            notes.append(gettext("Some overlapping dots are not drawn."))
        ordered = sorted(entries.values(), key=lambda pair: pair[0].kind == "note")
        return ordered + [(LegendEntry("note", STYLES["ink"], note), GRAY) for note in notes]

    def add_legend(self) -> None:
        x = np.inf
        for entry, color in self.collect_legend_entries():
            indent = {"note": 0, "dot": 18}.get(entry.kind, 34)
            lines = wrap_text(entry.text, self.width - indent - 4, SMALL_FONT_SIZE)
            for index, line in enumerate(lines):
                width = indent + measure_text(line, SMALL_FONT_SIZE)
                if x + width > self.width:
                    x, self.height = 2, self.height + LINE_HEIGHT
                y, text_color = self.height - LINE_HEIGHT / 2, BLACK if indent else GRAY
                if index == 0:
                    self.primitives += make_swatch(entry, color, x, y)
                self.primitives.append(TextRun(x + indent, y, line, text_color, SMALL_FONT_SIZE))
                x += width + 20

    def add_caption(self, text: str, color: str = BLACK, size: float = FONT_SIZE + 1) -> None:
        """Write `text` under the figure. A widget's caption is an HTML element instead."""
        self.height += 3 if text else 0
        for line in wrap_text(text, self.width - 4, size):
            self.height += LINE_HEIGHT
            self.primitives.append(TextRun(2, self.height - LINE_HEIGHT / 2, line, color, size))

    def find_panel(self, point: np.ndarray) -> int | None:
        """Return the index of the panel at a screen `point`."""
        clips = np.array([transform.clip for transform in self.transforms])
        return next(iter(np.flatnonzero(compute_depth(clips, point) >= 0).tolist()), None)

    def hit_test(
        self, point: np.ndarray, tolerance: float, use_nearest: bool = False
    ) -> Focus | None:
        """Return the item at a screen `point`; if there is none and `use_nearest`, the nearest."""
        index = self.find_panel(point)
        if index is None:
            return None
        x, y = self.transforms[index].to_image(point).tolist()
        tag = find_tag(self.display_lists[index], point, tolerance)
        if tag is None and use_nearest:
            tag = next(self.panels[index].call_hooks("nearest", x, y), None)
        return None if tag is None else Focus(index, tag, x, y)

    def query_hooks(self, hook_name: str, focus: Focus) -> str:
        """Return the first hook result for `focus`, from its panel or one that shares its tag."""
        if focus.panel >= len(self.panels):
            return ""
        source = self.panels[focus.panel]
        panels = [source, *(panel for panel in self.panels if shares_tag(source, panel, focus.tag))]
        return next(
            (text for panel in panels for text in panel.call_hooks(hook_name, focus.tag)), ""
        )

    def get_explanation(self, pin: Focus | None) -> str:
        return self.query_hooks("why", pin) or self.get_summary(pin) if pin else ""

    def get_summary(self, pin: Focus) -> str:
        summary, *lines = self.query_hooks("tip", pin).split("\n")
        for line in lines:
            # Translators: joins the lines of a tooltip.
            summary = gettext("{first}; {second}", first=summary, second=line)
        return summary

    def append_warnings(self, caption: str) -> str:
        return join_sentences([caption, *self.warnings]).strip()

    def find_zoom_panel(self) -> int | None:
        """Return the index of the image panel that best shows the focus."""
        indices = [index for index, panel in enumerate(self.panels) if not panel.chart]
        focus = self.focus
        if focus and focus.panel in indices and not self.display_lists[focus.panel].is_small:
            return focus.panel
        return next(iter(indices), None)

    def get_focus_box(self, display_list: DisplayList) -> np.ndarray:
        """Return the screen box of the focus in `display_list`."""
        assert self.focus
        tag, transform = self.focus.tag, display_list.transform
        if tag[0] == "pair" and not display_list.panel.chart:
            tag = "anchor", tag[1]
        boxes, tags = collect_regions(display_list, "area", "outline", "dot")
        box = expand_boxes(np.tile(transform(np.array([self.focus.x, self.focus.y])), 2), 8)
        if tag in tags:
            box = get_bounds(boxes[[other == tag for other in tags]])
        elif np.isnan(box).any():
            box = np.array(transform.clip)
        return clip_boxes(box, transform.clip)

    def add_tooltip(self) -> str:
        """Draw the focus's tooltip, on an image panel if one shows the focus. Return its text."""
        text = self.query_hooks("tip", self.focus) if self.focus else ""
        if not (self.focus and text):
            return ""
        host = self.display_lists[self.focus.panel]
        if host.panel.chart or host.is_small:
            host = next(
                (other for other in self.display_lists if other.is_faded and not other.is_small),
                host,
            )
        box, clip = self.get_focus_box(host), host.transform.clip
        lines = wrap_text(text, min(self.width - 20, 420))
        size = np.array([max(map(measure_text, lines)) + 14, LINE_HEIGHT * len(lines) + 6])
        if size[0] > host.width or host.panel.chart or host.is_small:
            clip = (1, 1, self.width - 1, self.height - 1)
        rect = position_tooltip(box, size, clip, get_tooltip_obstacles(host))
        self.primitives.append(Shapes("lines", make_leader_line(rect, box)[None], BLACK, width=1.2))
        self.primitives.append(Shapes("rects", rect[None], BLACK, WHITE, 1.2))
        for row, line in enumerate(lines):
            self.primitives.append(
                TextRun(rect[0] + 7, rect[1] + 3 + LINE_HEIGHT * (row + 0.5), line)
            )
        return text

    def serialize(self) -> SerializedFrame:
        """Return JSON data for paint.js, and the photos, which it names by a content hash."""
        photos: dict[str, str] = {}
        marks = [serialize_primitive(primitive, photos) for primitive in self.primitives]
        size = {"width": round(self.width), "height": round(self.height)}
        return size | {"marks": marks, "photos": list(photos)}, photos

    def serialize_for_replay(self, caption: str) -> SerializedFrame:
        """Like `serialize`, with the caption and the regions where a click sets a control."""
        data, photos = self.serialize()
        actions = [
            {"box": box.round(1).tolist(), "control": tag[1], "value": tag[2]}
            for display_list in self.display_lists
            for box, tag in zip(*collect_regions(display_list, "area"))
            if tag[0] == "set"
        ]
        return data | {"caption": self.append_warnings(caption), "actions": actions}, photos


def get_tooltip_obstacles(display_list: DisplayList) -> np.ndarray:
    """Return the boxes that a tooltip should not cover. A repeated box has a higher weight."""
    boxes, tags = collect_regions(display_list, "area", "outline")
    labels, label_tags = collect_regions(display_list, "label")
    focus_labels = labels[[tag in display_list.highlighted for tag in label_tags]]
    focus_boxes = boxes[[tag in display_list.highlighted for tag in tags]]
    gt_boxes = display_list.transform(display_list.panel.gt_boxes)
    gt_boxes = gt_boxes[: 50 if display_list.maps else 0]  # a map's numbers are mostly in these
    return np.vstack([focus_boxes[:50], *[gt_boxes] * 5, *[labels] * 3, *[focus_labels] * 20])


def replace_panels(rows: Sequence[Row], panels: list[Panel]) -> list[Row]:
    """Return the structure of `rows`, filled with `panels` in reading order."""
    remaining = iter(panels)

    def replace_item(item: Panel | Tiles) -> Panel | Tiles:
        if isinstance(item, Panel):
            return next(remaining)
        return Tiles([next(remaining) for _ in item.panels], item.across, item.title, item.width)

    return [[replace_item(item) for item in row] for row in rows]


def get_highlighted_tags(panel: Panel, tag: Tag | None) -> set[Tag]:
    if tag is None:
        return set()
    tags = {tag, ("anchor", tag[1]), ("object", tag[2])} if tag[0] == "pair" else {tag}
    return tags.union(*panel.call_hooks("links", tag))


def make_swatch(entry: LegendEntry, color: str, x: float, y: float) -> list[Shapes]:
    appearance, box = entry.appearance, np.array([[x, y - 6, x + 28, y + 6]])
    if color != appearance.color:
        appearance = appearance._replace(color=color, fill_color=None)
    match entry.kind:
        case "dot":
            return [make_dot_shapes(np.array([[x + 7, y]]), appearance, appearance.radius)]
        case "line":
            outline = Shapes("rects", box, color, None, min(appearance.width, 2.2), appearance.dash)
            halo = Shapes("rects", box, HIGHLIGHT_COLOR, width=4.5)
            return [halo, outline] if appearance.fill_color == HIGHLIGHT_COLOR else [outline]
        case "fill":
            fill = apply_opacity(appearance.fill_color or color, entry.fill)
            return [Shapes("rects", box, LIGHT_GRAY, fill)]
        case "hollow":
            return [Shapes("rects", box, GRAY, WHITE)]
        case "ramp":
            segments = []
            for left, value in zip(x + 4 * np.arange(7), np.linspace(entry.fill, 1, 7)):
                fill = apply_opacity(
                    color if value > 0 else NEGATIVE_COLOR, float(compute_opacity(value))
                )
                segments.append(
                    Shapes("rects", np.array([[left, y - 6, left + 4, y + 6]]), fill=fill)
                )
            return segments
    return []


def serialize_primitive(primitive: Primitive, photos: dict[str, str]) -> JsonObject:
    """Return JSON data for paint.js. A photo's data URL is added to `photos`."""
    data = {name: value for name, value in primitive._asdict().items() if value is not None}
    if primitive.clip:
        data["clip"] = [round(float(value), 1) for value in primitive.clip]
    if isinstance(primitive, TextRun):
        width = measure_text(primitive.text, primitive.size, primitive.bold, primitive.mono)
        position = {"x": round(float(primitive.x), 1), "y": round(float(primitive.y), 1)}
        return data | position | {"kind": "text", "maxWidth": round(width + 1)}
    # Integer tenths of a pixel are much faster to encode as JSON than floats.
    data["xy"] = (primitive.xy.ravel() * 10).round().astype(int).tolist()
    if isinstance(primitive, Shapes):
        return data
    del data["image"], data["is_photo"]
    if not primitive.is_photo:
        return data | {"kind": "map", "url": encode_image(primitive.image, "png")}

    def encode_photo() -> tuple[str, str]:
        url = encode_image(primitive.image, "jpeg")
        return hashlib.sha256(url.encode()).hexdigest()[:20], url

    name, photos[name] = get_cached(primitive.image, "url", encode_photo)
    return data | {"kind": "photo", "name": name}
