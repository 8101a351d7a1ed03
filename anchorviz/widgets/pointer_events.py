"""Applies the pointer and keyboard events that live.js sends to an interactive figure."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

import ipywidgets
import numpy as np
from torch import Tensor

from ..drawing.arrays import as_array, get_center
from ..drawing.frame import Frame, JsonObject, Zoom
from ..drawing.hit_testing import Focus, list_focusable, move_focus
from ..drawing.marks import Boxes, Tag
from ..utils.i18n import gettext, join_sentences

ARROW_DIRECTIONS = {
    "ArrowLeft": (-1, 0),
    "ArrowRight": (1, 0),
    "ArrowUp": (0, -1),
    "ArrowDown": (0, 1),
}
ZOOM_FACTORS = {"+": 2, "=": 2, "-": 0.5, "0": 0}
MAX_ZOOM = 16


class Click(NamedTuple):
    x: float  # in the image pixels of the clicked panel
    y: float
    panel: int
    tag: Tag | None  # what was hit, or dragged


class GestureTarget(Protocol):
    """The part of `Live` that `Gestures` uses."""

    frame: Frame
    boxes: Tensor | None
    controls: dict[str, ipywidgets.Widget]
    parameters: Mapping[str, object]  # of its `draw` function

    def refresh(self, action: Callable[[], object] = ..., redraw: bool = ...) -> None: ...


class Gestures:
    """Hover, pin, zoom and drag state. `on_KIND` handles a message, which is in screen pixels."""

    def __init__(self, live: GestureTarget) -> None:
        self.live = live
        self.listeners: dict[str, Callable[..., object]] = {}
        self.zoom_state: Zoom | None = None
        self.drag_start_box: np.ndarray | None = None
        self.clear_selection()

    def clear_selection(self) -> None:
        self.hover: Focus | None = None
        self.pin: Focus | None = None
        self.click: Click | None = None

    @property
    def focus(self) -> Focus | None:
        return self.hover or self.pin

    def dispatch(self, kind: str, **fields: object) -> None:
        getattr(self, f"on_{kind}")(**fields)

    def notify_listener(self, event: str, *args: object) -> None:
        """Call the listener for `event`, if there is one, and redraw."""
        self.live.refresh(lambda: self.listeners.get(event, lambda *_: None)(*args))

    def refresh_focus(self) -> None:
        self.live.refresh(redraw="focus" in self.live.parameters)

    def get_client_state(self) -> JsonObject:
        """Return what live.js needs to interpret events, and the help texts."""
        frame, boxes = self.live.frame, self.live.boxes
        transform, takes_clicks = frame.transforms[0], "click" in self.live.parameters
        drag_boxes = [] if boxes is None else transform(as_array(boxes, 4)).round(1).tolist()
        has_tags = any(
            display_list.maps or any(any(regions.tags) for regions in display_list.hit_regions)
            for display_list in frame.display_lists
        )
        can_zoom = any(not panel.chart for panel in frame.panels)
        hints = {
            gettext("Hover for details; click for an explanation."): has_tags and not self.pin,
            gettext("Click it again to deselect it."): self.pin,
            gettext("Drag a box to move it, or its lower right corner to resize it."): drag_boxes,
        }
        key_hints = {
            gettext("Arrow keys select, Enter explains, Esc deselects."): has_tags,
            gettext("Arrow keys move the selection."): takes_clicks and not has_tags,
            gettext("Shift + arrow keys move a box."): drag_boxes,
            gettext("+ and - zoom."): can_zoom,
        }
        return {
            "dragBoxes": drag_boxes,
            "dragClip": [float(value) for value in transform.clip],
            "selectedBox": self.get_selected_box_index(),
            "canSketch": "sketch" in self.listeners,
            "canType": "key" in self.listeners,
            "canZoom": can_zoom,
            "isZoomed": self.zoom_state is not None,
            "isPinned": self.pin is not None,
            "isClickable": self.hover is not None or takes_clicks,
            "hint": join_sentences(text for text, applies in hints.items() if applies),
            "keyHint": join_sentences(text for text, applies in key_hints.items() if applies),
        }

    def get_selected_box_index(self) -> int | None:
        """Return the index of the draggable box that the keyboard moves."""
        count = 0 if self.live.boxes is None else len(self.live.boxes)
        if self.focus and self.focus.tag[0] == "object" and self.focus.tag[1] < count:
            return self.focus.tag[1]
        return 0 if count == 1 else None

    def on_ping(self) -> None:
        """The browser only checks that the kernel replies."""

    def on_idle(self) -> None:
        """No frame was sent for a moment, so a deferred explanation can be computed."""
        self.live.refresh(redraw=False)

    def on_hover(self, at: list[float] | None, tolerance: float = 4) -> None:
        hit = self.live.frame.hit_test(np.array(at), tolerance) if at else None
        if (hit and hit[:2]) != (self.hover and self.hover[:2]):
            self.hover = hit
            self.refresh_focus()

    def on_click(self, at: list[float], tolerance: float = 4) -> None:
        frame, point = self.live.frame, np.array(at)
        index = frame.find_panel(point)
        hit = frame.hit_test(point, tolerance, use_nearest=self.pin is None)
        if index is not None:
            x, y = frame.transforms[index].to_image(point).tolist()
            self.click = Click(x, y, index, hit.tag if hit else None)
        self.toggle_pin(hit, notify=index is not None)

    def toggle_pin(self, hit: Focus | None, notify: bool = True) -> None:
        """Pin `hit`, or unpin it if it is pinned. A "set" tag sets a control instead."""
        self.hover = None
        if hit and hit.tag[0] == "set":
            self.live.controls[hit.tag[1]].value = hit.tag[2]
            return
        self.pin = None if hit and self.pin and hit.tag == self.pin.tag else hit
        if notify and ("click" in self.live.parameters or "click" in self.listeners):
            self.notify_listener("click", self.click)
        else:
            self.refresh_focus()

    def on_drag(self, index: int, corner: bool, shift: list[float]) -> None:
        """`shift` is the pointer's total displacement since the drag of box `index` started."""
        if self.live.boxes is None or index >= len(self.live.boxes):
            return
        if self.drag_start_box is None:
            self.drag_start_box = as_array(self.live.boxes[index], 4)[0]
        zoom = self.live.frame.transforms[0].zoom
        self.move_box(index, self.drag_start_box, np.array(shift) / zoom, corner)
        self.live.refresh()

    def on_drop(self, index: int) -> None:
        self.drag_start_box = None
        if "drag" in self.listeners and self.live.boxes is not None:
            self.notify_listener("drag", index, self.live.boxes[index].tolist())

    def move_box(self, index: int, start: np.ndarray, shift: np.ndarray, corner: bool) -> None:
        """Move box `start`, or its lower right `corner`, by `shift` image pixels, within view."""
        assert self.live.boxes is not None
        transform = self.live.frame.transforms[0]
        low, high = transform.visible_corners
        if corner:
            min_corner = start[:2] + 4 / transform.zoom
            shift = np.maximum(np.minimum(start[2:] + shift, high), min_corner) - start[2:]
        else:
            center = get_center(start)
            shift = (center + shift).clip(low, high) - center
        snaps = self.snaps_to_pixels(start)
        shift = shift.round() if snaps else shift
        box = start + np.r_[(0, 0) if corner else shift, shift]
        if snaps:
            box[2:] = np.maximum(box[2:], box[:2] + 1)
        self.live.boxes = self.live.boxes.clone()
        self.live.boxes[index] = self.live.boxes.new_tensor(box.tolist())
        self.hover, self.pin = None, Focus(0, ("object", index))
        self.click = Click(box[0], box[1], 0, ("object", index))

    def snaps_to_pixels(self, box: np.ndarray) -> bool:
        return bool((box == box.round()).all()) and max(self.live.frame.panels[0].size) >= 30

    def on_sketch(self, box: list[float]) -> None:
        frame = self.live.frame
        corners = frame.transforms[0].to_image(np.reshape(box, (2, 2)))
        corners = np.sort(corners, axis=0).clip(0, frame.panels[0].size).round()
        if (corners[1] > corners[0]).all():
            self.notify_listener("sketch", corners.ravel().tolist())

    def on_zoom(self, factor: float, at: list[float] | None = None) -> None:
        """Zoom about the point `at`; without one, about the focus."""
        frame = self.live.frame
        index = frame.find_panel(np.array(at)) if at else frame.find_zoom_panel()
        if index is None or frame.panels[index].chart:
            return
        transform, old_factor = (
            frame.transforms[index],
            self.zoom_state.factor if self.zoom_state else 1,
        )
        factor = float(np.clip(old_factor * factor, 1, MAX_ZOOM))
        center = transform.visible_corners.mean(0)
        if at:  # the image point under the pointer stays fixed
            point = transform.to_image(np.array(at))
            center = point + (center - point) * old_factor / factor
        elif self.focus:
            center = transform.to_image(get_center(frame.get_focus_box(frame.display_lists[index])))
        self.zoom_state = Zoom(frame.panels[index].size, factor, center) if factor > 1 else None
        self.live.refresh(redraw=False)

    def on_pan(self, at: list[float], shift: list[float]) -> None:
        frame = self.live.frame
        index = frame.find_panel(np.array(at))
        if self.zoom_state and index is not None and not frame.panels[index].chart:
            transform = frame.transforms[index]
            center = transform.to_image(get_center(transform.clip) - shift)
            self.zoom_state = self.zoom_state._replace(center=center)
            self.live.refresh(redraw=False)

    def on_key(self, key: str, shift: bool = False, ctrl: bool = False) -> None:
        if key in ARROW_DIRECTIONS and shift:
            self.nudge_box(np.array(ARROW_DIRECTIONS[key]), corner=ctrl)
        elif key in ARROW_DIRECTIONS:
            self.move_selection(*ARROW_DIRECTIONS[key])
        elif key == "Enter" and self.hover:
            self.click = Click(self.hover.x, self.hover.y, self.hover.panel, self.hover.tag)
            self.toggle_pin(self.hover)
        elif key == "Escape":
            self.hover = self.pin = self.zoom_state = None
            self.refresh_focus()
        elif key in ZOOM_FACTORS:
            self.on_zoom(ZOOM_FACTORS[key])
        elif "key" in self.listeners:
            self.notify_listener("key", f"Ctrl+{key}" if ctrl else key)

    def on_text(self, text: str) -> None:
        """Pass `text`, which an input method has committed, to the key listener by character."""

        def type_characters() -> None:
            for character in text:
                self.listeners["key"](character)

        self.live.refresh(type_characters)

    def move_selection(self, dx: int, dy: int) -> None:
        display_lists = enumerate(self.live.frame.display_lists)
        items = [item for index, each in display_lists for item in list_focusable(each, index)]
        if items or "click" not in self.live.parameters:
            self.hover = move_focus(items, self.focus, dx, dy)
            self.refresh_focus()
        else:
            self.move_click(np.array([dx, dy]))

    def move_click(self, direction: np.ndarray) -> None:
        """Move the click by one cell. It starts at the highlighted box, else at the center."""
        panel = self.live.frame.panels[0]
        boxes = [m.xy[0] for m in panel.marks if isinstance(m, Boxes) and m.style == "focus"]
        start = (self.click.x, self.click.y) if self.click else get_center([*boxes, panel.view][0])
        step = panel.cell_size or max(panel.size) / 20
        x, y = (start + direction * step).clip(0, np.subtract(panel.size, 1)).tolist()
        self.click = Click(x, y, 0, None)
        self.notify_listener("click", self.click)

    def nudge_box(self, direction: np.ndarray, corner: bool) -> None:
        index = self.get_selected_box_index()
        if index is not None and self.live.boxes is not None:
            start = as_array(self.live.boxes[index], 4)[0]
            step = max(
                2 / self.live.frame.transforms[0].zoom, 1 if self.snaps_to_pixels(start) else 0
            )
            self.move_box(index, start, direction * step, corner)
            self.notify_listener("drag", index, self.live.boxes[index].tolist())
