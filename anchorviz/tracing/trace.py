"""`av.trace`: a widget that steps through a torch function and draws its tensors."""

import operator
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import ipywidgets

from ..drawing.plots import Drawable
from ..geometry.anchors import Grid, get_anchor_boxes
from ..geometry.device import select_device
from ..geometry.scene import Scene
from ..matching.validation import to_anchors
from ..utils.i18n import gettext, join_sentences
from ..widgets.live import Click, Live, Viewport
from .coordinates import CoordinateInference, parse_box_formats
from .map_view import MapSelection
from .recorder import Step, record_steps
from .semantics import Semantics
from .source import Source
from .step_layout import lay_out_step
from .step_summary import Recording, StepSummary
from .text import join_names

MAX_CASES, MAX_OMITTED_NAMES = 12, 6
AUTO_SHAPE = "auto"
TITLE_AND_LEGEND_HEIGHT = 45


class TraceWidget(Live):
    """A step slider over the recorded calls of one function, keyed by case name."""

    def __init__(self, recordings: dict[Hashable, Recording], step: int | str) -> None:
        self.recordings = recordings
        self.click_selection = MapSelection()
        first_case = next(iter(recordings))
        last_step = max(len(recording.steps) for recording in recordings.values()) - 1
        initial_step = find_step_index(recordings[first_case].steps, step)
        controls = {"step": ipywidgets.IntSlider(initial_step, 0, last_step)}
        if first_case is not None:
            controls["case"] = ipywidgets.Dropdown(options=list(recordings))
        levels = [
            level for recording in recordings.values() for level in recording.semantics.levels
        ]
        if (shape_count := max((level.shape_count for level in levels), default=0)) > 1:
            options = {gettext("auto"): AUTO_SHAPE} | {str(n): n for n in range(shape_count)}
            controls["shape"] = ipywidgets.Dropdown(options=list(options.items()))
        super().__init__(self.draw_step, **controls)
        self.stepped("step")
        self.on_click(self.select_thumbnail)
        slider, *menus, back_button, next_button = self.bar.children
        self.bar.children = slider, back_button, next_button, *menus
        for menu in menus:
            menu.layout.width, menu.layout.flex, menu.layout.margin = "auto", "none", "2px 8px"

    def draw_step(
        self, step: int, case: Hashable = None, shape: int | str = AUTO_SHAPE
    ) -> Drawable:
        recording = self.recordings[case]
        name, last_step = recording.semantics.source.code.co_name, len(recording.steps) - 1
        step = min(step, last_step)
        shape_index = shape if isinstance(shape, int) else None
        summary = StepSummary(recording, step, shape_index)
        # Translators: {name} is the traced function, and {step} is a step number.
        title = gettext("{step} of {last_step}: {name}", step=step, last_step=last_step, name=name)
        if case is not None:
            title = gettext(
                "{step} of {last_step}: {name}, {case}",
                step=step,
                last_step=last_step,
                name=name,
                case=case,
            )
        self.drawn_viewport = self.viewport
        height = min(max(self.viewport.height - TITLE_AND_LEGEND_HEIGHT, 370), 560)
        selection = self.click_selection._replace(shape_index=shape_index)
        rows, omitted = lay_out_step(summary, title, selection, self.viewport.width, height)
        sentences = list(summary.iter_caption_sentences())
        if omitted:
            listed = [snapshot.name for snapshot in omitted[:MAX_OMITTED_NAMES]]
            names = join_names([*listed, "…"] if len(omitted) > MAX_OMITTED_NAMES else listed)
            sentences.append(gettext("There is no space to show {names}.", names=names))
        return *rows, join_sentences(sentences)

    def update_layout(self, defer_explanation: bool = False) -> None:
        if self.drawn_viewport != self.viewport:  # the numbers of rows and cells depend on it
            self.redraw()
        super().update_layout(defer_explanation)

    def record(self, values: Any = None, viewports: Sequence[Viewport] = (Viewport(),)) -> Any:
        original_viewport, frames = self.viewport, []
        try:
            for viewport in viewports:  # each viewport has its own layout
                self.viewport = viewport
                frames += super().record(values, [viewport])
        finally:
            self.viewport = original_viewport
        return frames

    def handle_control_change(self, change: Any) -> None:
        if not self.is_paused:
            point = None if change.new == AUTO_SHAPE else self.click_selection.point
            self.click_selection = MapSelection(point=point)
        super().handle_control_change(change)

    def select_thumbnail(self, click: Click) -> None:
        """Show the slice of a clicked thumbnail, and set the shape menu to its anchor shape."""
        if click.tag and click.tag[0] == "slice":
            _, slice_index, shape_index = click.tag
            if "shape" in self.controls:
                self.controls["shape"].value = AUTO_SHAPE if shape_index is None else shape_index
            self.click_selection = MapSelection(shape_index, slice_index, (click.x, click.y))
            self.gestures.clear_selection()


def find_step_index(steps: list[Step], step: int | str) -> int:
    if not isinstance(step, str):
        index = operator.index(step)
        return max(0, len(steps) + index) if index < 0 else min(index, len(steps) - 1)
    for index, candidate in enumerate(steps):
        if any(output.name == step for output in candidate.outputs):
            return index
    if steps[-1].error:  # the function stopped before it assigned the variable
        return len(steps) - 1
    names = ", ".join(steps[-1].variables)
    raise ValueError(f"step must be an index or a variable name ({names}), got {step!r}.")


def find_unique_instance[Instance](
    cls: type[Instance], values: Iterable[object]
) -> Instance | None:
    instances = [value for value in values if isinstance(value, cls)]
    return instances[0] if len(instances) == 1 else None


def trace(
    function: Callable[..., object],
    /,
    *args: object,
    scene: Scene | None = None,
    anchors: Any = None,
    boxes: Mapping[str, str] | None = None,
    menu: Mapping[Any, object] | None = None,
    step: int | str | None = None,
    **kwargs: object,
) -> Live:
    """Run `function(*args, **kwargs)` on copies of the arguments, and step through its statements.

    Args:
        function: A Python function, method, partial or module, defined in a cell or a file.
        scene: The image and its GT boxes. Defaults to a Scene argument, or to the grid's scene.
        anchors: A Grid, or (A, 4) xyxy pixels. Defaults to a Grid argument, or to the argument
            whose IoUs the function computes.
        boxes: The format and unit of variables that hold boxes, as in {"a b": "cxcywh cells"}.
            Variables that equal GT boxes or anchors are recognized without it.
        menu: {case name: further positional arguments}. The function runs once per case.
        step: The initial step, as an index or a variable name. Defaults to 0, or to the error.

    Returns:
        A widget. An exception that `function` raises is shown at its last step.

    Raises:
        TypeError: `function` cannot be traced, or the arguments do not match its signature.
        ValueError: Its source is unavailable, or `boxes`, `menu` or `step` is invalid.
    """
    if not isinstance(scene, Scene | None):
        raise TypeError(f"scene must be an av.Scene, got {type(scene).__name__}.")
    if menu is not None and not (isinstance(menu, Mapping) and 0 < len(menu) <= MAX_CASES):
        raise ValueError(f'menu must be a dict of 1 to {MAX_CASES} cases, such as {{"a": (x, 1)}}.')
    source, box_formats = Source(function), parse_box_formats(boxes or {})
    if unknown_names := sorted(box_formats.keys() - source.names - {"result"}):
        raise ValueError(f"boxes names variables that the function does not have: {unknown_names}.")
    if anchors is not None:
        anchors = to_anchors(anchors, select_device(anchors))
        anchors = anchors if isinstance(anchors, Grid) else get_anchor_boxes(anchors)
    recordings: dict[Hashable, Recording] = {}
    for case, extra_args in (menu or {None: ()}).items():
        case_args = (*args, *(extra_args if isinstance(extra_args, tuple) else [extra_args]))
        values = [*case_args, *kwargs.values()]
        case_anchors = find_unique_instance(Grid, values) if anchors is None else anchors
        grid_scene = find_unique_instance(Scene, [getattr(case_anchors, "scene", None)])
        case_scene = scene or find_unique_instance(Scene, values) or grid_scene
        if box_formats and case_scene is None:
            raise ValueError("boxes requires scene, the image to draw them on.")
        steps = record_steps(function, source, case_args, kwargs)
        semantics = Semantics(steps, source, case_scene, case_anchors)
        uses_cells = any(unit == "cells" for _, unit in box_formats.values())
        if uses_cells and len(semantics.levels) != 1 and not steps[-1].error:
            raise ValueError(
                'The unit "cells" requires a stride: pass anchors= a grid with only the pyramid '
                "level that the function uses."
            )
        recordings[case] = Recording(steps, semantics, CoordinateInference(semantics, box_formats))
    if step is None:
        step = -1 if next(iter(recordings.values())).steps[-1].error else 0
    return TraceWidget(recordings, step)
