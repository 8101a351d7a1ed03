"""Runs in a lesson's kernel, and attaches a recording to each displayed figure."""

import time

import matplotlib.pyplot as plt
from IPython import get_ipython
from IPython.display import publish_display_data

from ...drawing.frame import HEIGHT
from ...drawing.still import Still, show
from ...utils.i18n import pgettext
from ...widgets.live import Live, Viewport
from .recording import RECORDING_TYPE, FigureRecording, JsonObject, RecordedFrame, encode_json
from .sweep import MAX_STATES, ControlSweep

WIDE, NARROW = Viewport(900, HEIGHT, 1.5), Viewport(360, HEIGHT, 2)  # a laptop and a phone
MAX_RECORDING_SECONDS = 60  # a figure that is slow to draw gets fewer states


def record_frames(live: Live) -> list[RecordedFrame]:
    """Return the current narrow and wide frames. An exception becomes their caption."""
    try:
        recorded = live.record(viewports=(NARROW, WIDE))
    except Exception as error:
        blank: JsonObject = {"width": 1, "height": 1, "marks": [], "photos": []}
        return [(blank | {"caption": f"{type(error).__name__}: {error}", "failed": True}, {})] * 2
    for frame, _ in recorded:
        frame["actions"] = [encode_action(live, action) for action in frame.get("actions", [])]
    return recorded


def encode_action(live: Live, action: JsonObject) -> JsonObject:
    """Replace the value that a click gives a menu with its index, which the page uses."""
    if values := getattr(live.controls[action["control"]], "_options_values", None):
        return action | {"value": values.index(action["value"])}
    return action


def record_widget(live: Live) -> FigureRecording:
    sweep = ControlSweep(live)
    fixed_controls = [name for name in live.controls if name not in sweep.controls]
    record_frames(live)  # warm the caches before timing
    start_time = time.process_time()
    initial_frames = record_frames(live)
    max_states = MAX_RECORDING_SECONDS / max(time.process_time() - start_time, 1e-3)
    with live.paused():
        try:
            controls = [sweep.describe_control(name) for name in sweep.controls]
            unsupported = [pgettext("interaction", "pointing"), *live.unrecordable]
            unsupported += [live.controls[name].description or name for name in fixed_controls]
            recording = FigureRecording(controls, unsupported)
            recording.add_state(list(sweep.initial_state.values()), initial_frames)
            for state in sweep.iter_states(min(MAX_STATES, max_states)):
                if state != sweep.initial_state:
                    recording.add_state(list(state.values()), record_frames(live))
        finally:
            sweep.set_state(sweep.initial_state)
    for axis, name in enumerate(sweep.controls):
        if name in sweep.sliders and len(recording.get_values(axis)) == 1:
            recording.unsupported.append(f"moving {name}")
    return recording


def display_live(live: Live) -> None:
    data, metadata = live.figure().bundle()
    publish_display_data(data | {RECORDING_TYPE: encode_json(vars(record_widget(live)))}, metadata)


def display_still(still: Still) -> None:
    """Add a layout for phones, unless the user drew on the figure with matplotlib."""
    data, metadata = still.bundle()
    plt.close(still)
    if hasattr(still, "contents"):
        rows, caption = still.contents
        redrawn = show(*map(list, rows), caption)
        if isinstance(redrawn, Still) and redrawn.bundle()[0] == data:
            recording = FigureRecording(controls=[], unsupported=[])
            recording.add_state([], [still.record(*NARROW)])
            data[RECORDING_TYPE] = encode_json(vars(recording))
        plt.close(redrawn.figure)  # type: ignore[arg-type]
    publish_display_data(data, metadata)


def register_formatters() -> None:
    formatter = get_ipython().display_formatter.ipython_display_formatter
    formatter.for_type(Live, display_live)
    formatter.for_type(Still, display_still)
