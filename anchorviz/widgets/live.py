"""`Live`: a figure that redraws when a control changes, and handles pointer and keyboard input."""

import contextlib
import inspect
import io
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import anywidget
import ipywidgets
import numpy as np
import torch
import traitlets
from PIL import Image

from ..drawing.arrays import as_array, as_tag
from ..drawing.frame import HEIGHT, WIDTH, Frame, JsonObject, SerializedFrame
from ..drawing.hit_testing import Focus
from ..drawing.layout import Row
from ..drawing.marks import Tag
from ..drawing.panel import Panel
from ..drawing.plots import Drawable, arrange_rows
from ..drawing.still import Still, render_to_figure
from ..drawing.style import GRAY, SMALL_FONT_SIZE
from ..geometry.types import BoxesLike
from ..geometry.validation import to_boxes
from ..utils.i18n import gettext, gettext_noop, pgettext
from .controls import make_button, make_control, make_debounced_button
from .pointer_events import Click, Gestures

WIDGET_VIEW_MIME_TYPE = "application/vnd.jupyter.widget-view+json"
STATIC_NOTICE = gettext_noop("This is a static image. Run the cell to make it interactive.")
SCRIPTS = [Path(__file__).with_name(name) for name in ("paint.js", "live.js")]


class Canvas(anywidget.AnyWidget):
    _esm = "\n".join(script.read_text(encoding="utf-8") for script in SCRIPTS)
    frame = traitlets.Unicode().tag(sync=True)  # JSON text, which ipywidgets does not traverse
    photos = traitlets.Dict().tag(sync=True)  # sent only when they change
    texts = traitlets.Dict().tag(sync=True)  # the fixed texts of live.js, sent once


def get_canvas_texts() -> dict[str, str]:
    return {
        "disconnected": gettext(
            "No response: Python is busy or has stopped. "
            "If no cell is running, run this cell again."
        ),
        "working": gettext("Python is still running the action of the button that you pressed."),
        "zoomOut": gettext("Zoom out"),
        "zoomIn": gettext("Zoom in (or double-click the image)"),
        "fullScreen": gettext("Full screen"),
    }


class Viewport(NamedTuple):
    """The size available to the figure, in screen pixels, and the device pixel ratio."""

    width: float = WIDTH
    height: float = HEIGHT - 40
    ratio: float = 1


@contextlib.contextmanager
def limit_torch_threads() -> Iterator[None]:
    """Leave two cores to the browser: if it preempts one torch thread, all the others wait."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(max(1, min(thread_count, (os.cpu_count() or 1) - 2)))
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


class Live(ipywidgets.VBox):
    """Controls over a canvas. `draw` gets each control's value, and returns what av.show takes.

    Each of `controls` is (low, high, step), a list, a bool or an ipywidget. With (N, 4) xyxy `drag`
    boxes, `draw` also gets `boxes`, as the user has moved and resized them in the first panel.
    A parameter `click` gets the latest Click or None, and `focus` the hovered or pinned tag.
    """

    _ipython_display_ = None  # that of ipywidgets 7 would omit the static image

    def __init__(
        self, draw: Callable[..., Drawable], drag: BoxesLike | None = None, **controls: object
    ) -> None:
        if not callable(draw):
            raise ValueError("draw must be a function. For a fixed figure, use av.point_at.")
        self.draw = draw
        parameters = inspect.signature(draw).parameters
        self.parameters: Mapping[str, object] = parameters
        defaults = {name: parameter.default for name, parameter in parameters.items()}
        self.controls = {
            name: make_control(name, spec, defaults.get(name, inspect.Parameter.empty))
            for name, spec in controls.items()
        }
        self.initial_boxes = self.boxes = None if drag is None else to_boxes(drag, "drag")
        self.gestures, self.viewport = Gestures(self), Viewport()
        self.hint: str | None = None  # replaces the default help text
        self.stepper: str | None = None  # the name of the slider that has Back and Next buttons
        self.reveal_control: str | None = None  # see `asks`
        self.button_labels: list[str] = []
        self.views_by_size: dict[tuple[int, int], np.ndarray] = {}
        self.error, self.serial, self.is_paused = "", 0, False
        self.has_browser = False
        self.canvas = Canvas(texts=get_canvas_texts())
        self.bar = ipywidgets.Box(list(self.controls.values()), layout={"flex_flow": "row wrap"})
        super().__init__([self.bar, self.canvas])
        self.add_class("anchorviz-live")
        if drag is not None:
            self.bar.children += (
                make_button(gettext("Reset boxes"), lambda: self.refresh(self.reset_boxes)),
            )
        self.redraw()  # an error in the first call is raised in the cell
        self.update_layout()
        self.send_frame()
        for widget in self.controls.values():
            widget.observe(self.handle_control_change, "value")
        self.canvas.on_msg(lambda _, message, buffers: self.handle_message(message))

    def values(self) -> dict[str, Any]:
        """Return each control's value, by name."""
        return {name: widget.value for name, widget in self.controls.items()}

    def add_button(self, text: str, action: Callable[[], object]) -> None:
        """Add a button that runs `action` and redraws. A double click runs it once."""

        def run_action() -> None:
            self.canvas.send({"working": True})  # so that a timeout is not reported as a crash
            self.refresh(action)
            self.canvas.send({"working": False})

        self.button_labels.append(text)
        self.bar.children += (make_debounced_button(text, run_action),)

    def stepped(self, name: str) -> Self:
        """Add Back and Next buttons for slider `name`. Moving that slider clears the selection."""
        slider, self.stepper = self.controls[name], name

        def add_step(delta: int) -> None:
            slider.value += delta

        self.bar.children += (make_button(gettext("◀ Back"), lambda: add_step(-1)),)
        self.bar.children += (make_button(gettext("Next ▶"), lambda: add_step(1)),)
        return self

    def asks(self, name: str) -> Self:
        """Clear checkbox `name` whenever another control changes, so that readers predict first."""
        if not isinstance(self.controls.get(name), ipywidgets.Checkbox):
            raise ValueError(f"{name} must be a checkbox: pass {name}=False to Live.")
        self.reveal_control = name
        return self

    @property
    def click(self) -> Click | None:
        return self.gestures.click

    @property
    def pinned(self) -> Tag | None:
        return self.gestures.pin.tag if self.gestures.pin else None

    def pin(self, tag: Tag | None, panel: int = 0) -> Self:
        """Select `tag`, such as ("object", 3), as a click would. None clears the selection."""
        self.gestures.pin, self.gestures.hover = Focus(panel, as_tag(tag)) if tag else None, None
        self.refresh()
        return self

    def on_click(self, action: Callable[[Click], object]) -> None:
        self.gestures.listeners["click"] = action

    def on_drag(self, action: Callable[[int, list[float]], object]) -> None:
        """Call `action(index, box)` when the drag of one of `boxes` ends."""
        self.gestures.listeners["drag"] = action

    def on_sketch(self, action: Callable[[list[float]], object]) -> None:
        """Call `action(box)` for a box drawn by dragging on the background, or with Shift."""
        self.gestures.listeners["sketch"] = action
        self.send_frame()

    def on_key(self, action: Callable[[str], object]) -> None:
        """Call `action(key)` for keys that the figure does not use: "Delete", "n", "Ctrl+z"."""
        self.gestures.listeners["key"] = action
        self.send_frame()

    @property
    def unrecordable(self) -> list[str]:
        """The displayed names of the interactions that need a running kernel."""
        features = {
            pgettext("interaction", "dragging"): self.boxes is not None,
            pgettext("interaction", "clicking"): "click" in self.parameters,
            pgettext("interaction", "drawing"): "sketch" in self.gestures.listeners,
        }
        return [name for name, is_enabled in features.items() if is_enabled] + self.button_labels

    def reset_boxes(self) -> None:
        self.boxes = self.initial_boxes
        self.gestures.clear_selection()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """In this context, controls change and constrain each other, but nothing is redrawn."""
        was_paused, self.is_paused = self.is_paused, True
        try:
            yield
        finally:
            self.is_paused = was_paused

    def handle_control_change(self, change: traitlets.Bunch) -> None:
        if self.is_paused or self.values() == self.drawn_values:  # linked controls redraw once
            return
        if self.stepper and change.owner is self.controls[self.stepper]:
            self.gestures.clear_selection()
        if self.reveal_control and change.owner is not self.controls[self.reveal_control]:
            with self.paused():
                self.controls[self.reveal_control].value = False
        self.gestures.hover = None
        self.refresh()

    def call_draw(self, values: Mapping[str, object], focus: Focus | None) -> tuple[list[Row], str]:
        """Return the rows and the caption from `draw`. `values` override the controls."""
        inputs = {"click": self.click, "focus": focus.tag if focus else None}
        inputs = {name: value for name, value in inputs.items() if name in self.parameters}
        boxes = {} if self.boxes is None else {"boxes": self.boxes.clone()}
        result = self.draw(**inputs | self.values() | dict(values) | boxes)
        rows, caption = arrange_rows(result, crop=self.boxes is None)
        first = rows[0][0]
        if self.boxes is not None and isinstance(first, Panel) and not first.has_custom_view:
            # The initial view is kept, so that the image does not move during a drag.
            first.view = self.views_by_size.setdefault(first.size, first.view)
        return rows, caption

    def redraw(self) -> None:
        self.drawn_values = self.values()
        self.rows, self.default_caption = self.call_draw({}, self.gestures.focus)
        self.explanation_cache: tuple[object, str] = (None, "")

    def make_frame(self, rows: list[Row], viewport: Viewport, focus: Focus | None) -> Frame:
        initial_boxes = None if self.initial_boxes is None else as_array(self.initial_boxes, 4)
        handles = None if self.boxes is None else as_array(self.boxes, 4)[:, 2:]
        return Frame(rows, *viewport, focus, self.gestures.zoom_state, initial_boxes, handles)

    def update_layout(self, defer_explanation: bool = False) -> None:
        self.is_deferred = False
        self.frame = self.make_frame(self.rows, self.viewport, self.gestures.focus)
        explanation = self.explain_pin(defer_explanation)
        self.caption = self.frame.append_warnings(explanation or self.default_caption)
        self.tooltip_index = len(self.frame.primitives)  # live.js inserts its handles here
        self.tip = self.frame.add_tooltip() if self.gestures.hover else ""

    def explain_pin(self, defer_explanation: bool) -> str:
        """With `defer_explanation`, a slow explanation waits for live.js's "idle" message."""
        pin = self.gestures.pin
        if pin and defer_explanation and self.frame.query_hooks("is_slow", pin):
            self.is_deferred = True
            return self.frame.get_summary(pin)
        key = pin and pin[:2]
        if self.explanation_cache[0] != key:
            self.explanation_cache = key, self.frame.get_explanation(pin)
        return self.explanation_cache[1]

    def refresh(self, action: Callable[[], object] = lambda: None, redraw: bool = True) -> None:
        """Run `action` and send a frame. An error becomes the caption: notebooks would hide it."""
        if self.is_paused:
            action()
            return
        try:
            with self.paused():
                action()
            with limit_torch_threads():
                if redraw:
                    self.redraw()
                    self.error = ""
                self.update_layout(redraw and self.has_browser)
        except KeyboardInterrupt:
            self.error = gettext("The kernel was interrupted before the figure was updated.")
        except Exception as error:
            self.error = f"{type(error).__name__}: {error}"
        self.send_frame()

    def handle_message(self, message: JsonObject) -> None:
        """Handle a message from live.js, and acknowledge it so that the next one is sent."""
        try:
            if message["kind"] == "viewport":
                self.viewport = Viewport(message["width"], message["height"], message["ratio"])
                self.has_browser = True
                self.refresh(redraw=False)
            else:
                self.gestures.dispatch(**message)
        finally:
            self.canvas.send({"done": True})

    def send_frame(self) -> None:
        data, photos = self.frame.serialize()
        self.serial += 1
        data |= {"caption": self.error or self.caption, "failed": bool(self.error)}
        data |= {"tip": self.tip, "serial": self.serial} | self.gestures.get_client_state()
        data |= {"isDeferred": self.is_deferred, "tooltipIndex": self.tooltip_index}
        if self.hint:
            data["hint"] = self.hint
        with self.canvas.hold_sync():
            self.canvas.photos = photos
            self.canvas.frame = json.dumps(data, separators=(",", ":"))

    def record(
        self,
        values: Mapping[str, object] | None = None,
        viewports: Sequence[Viewport] = (Viewport(),),
    ) -> list[SerializedFrame]:
        """Return the serialized frame for these control `values`, once for each viewport."""
        pin = None if self.stepper else self.gestures.pin
        rows, caption = self.call_draw(values or {}, pin)
        frames = [self.make_frame(rows, viewport, pin) for viewport in viewports]
        caption = frames[0].get_explanation(pin) or caption
        return [frame.serialize_for_replay(caption) for frame in frames]

    def figure(self, **values: object) -> Still:
        """Return the current state as a matplotlib figure. `values` override the controls."""
        return render_to_figure(self.make_static_frame(values, self.gestures.pin), Still())

    def make_static_frame(self, values: Mapping[str, object], pin: Focus | None) -> Frame:
        rows, caption = self.call_draw(values, pin)
        frame = self.make_frame(rows, self.viewport._replace(ratio=3), pin)
        frame.add_caption(frame.append_warnings(frame.get_explanation(pin) or caption))
        return frame

    def savefig(self, path: str | os.PathLike[str], **options: object) -> None:
        """Save the current state as PNG or PDF. `options` are passed to matplotlib."""
        self.figure().savefig(path, **options)

    def save_gif(self, path: str | os.PathLike[str], seconds: float = 1.8) -> None:
        """Save an animation over the first slider's range, with `seconds` per frame.

        Raises ValueError if the figure has no slider.
        """
        slider_names = (name for name, widget in self.controls.items() if hasattr(widget, "step"))
        name = self.stepper or next(slider_names, "")
        if not name:
            raise ValueError("save_gif needs a slider, but this figure has none.")
        slider, images, original_values = self.controls[name], [], self.values()
        with self.paused():  # the slider itself is set, so that its constraints apply
            try:
                for value in np.arange(slider.min, slider.max + slider.step / 2, slider.step):
                    slider.value = type(slider.value)(round(value, 6))
                    figure = render_to_figure(self.make_static_frame({}, None), Still())
                    figure.savefig(buffer := io.BytesIO(), dpi=100)
                    images.append(Image.open(buffer))
            finally:
                for key in (name, *original_values):
                    self.controls[key].value = original_values[key]
        size = max(image.width for image in images), max(image.height for image in images)
        first, *rest = padded_images = [Image.new("RGB", size, "white") for _ in images]
        for padded, image in zip(padded_images, images):
            padded.paste(image)
        first.save(path, "gif", save_all=True, append_images=rest, duration=seconds * 1000, loop=0)

    def _repr_mimebundle_(self, **options: object) -> tuple[JsonObject, JsonObject]:
        frame = self.make_static_frame({}, self.gestures.pin)  # shown when there is no kernel
        frame.add_caption(gettext(STATIC_NOTICE), GRAY, SMALL_FONT_SIZE)
        data, metadata = render_to_figure(frame, Still()).bundle()
        canvas_data, colab_metadata = self.canvas._repr_mimebundle_() or ({}, {})
        data[WIDGET_VIEW_MIME_TYPE] = canvas_data[WIDGET_VIEW_MIME_TYPE] | {
            "model_id": self.model_id
        }
        return data | {"text/plain": repr(self)}, metadata | colab_metadata

    def __repr__(self) -> str:
        return "Interactive figure. Run this cell to use it."
