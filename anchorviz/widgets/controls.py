"""The ipywidgets controls above an interactive figure."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import ipywidgets
from traitlets import Bunch

from ..drawing.style import measure_text
from ..matching.settings import Setting, get_settings
from ..utils.i18n import pgettext

DOUBLE_CLICK_SECONDS = 0.4


def make_control(name: str, spec: object, default: object) -> ipywidgets.Widget:
    """As in `interact`: (low, high, step) is a slider, a list a menu, and a bool a checkbox."""
    is_widget = isinstance(spec, ipywidgets.Widget)
    widget: Any = spec if is_widget else ipywidgets.interactive.widget_from_abbrev(spec, default)
    if widget is None:
        raise ValueError(f"{name} must be (low, high, step), a list or a bool, got {spec!r}.")
    label = pgettext("control", name)
    widget.description, widget.style.description_width = widget.description or label, "initial"
    if isinstance(widget, ipywidgets.Checkbox):
        widget.layout.width = "auto"
    else:
        # A translated label may be wider than the name, and must not shorten the slider.
        extra_width = max(0, round(measure_text(label) - measure_text(name)))
        layout, width = widget.layout, f"{230 + extra_width}px"
        layout.width, layout.flex, layout.max_width = width, "1 0 auto", "min(420px, 98%)"
    return widget


def make_button(text: str, action: Callable[[], object]) -> ipywidgets.Button:
    widget = ipywidgets.Button(description=text, layout={"width": "auto"})
    widget.on_click(lambda _: action())
    return widget


def make_debounced_button(text: str, action: Callable[[], object]) -> ipywidgets.Button:
    """Return a button that ignores clicks made while `action` runs, or just after it."""
    finish_time = -DOUBLE_CLICK_SECONDS

    def run_once() -> None:
        nonlocal finish_time
        if widget.disabled or time.monotonic() - finish_time < DOUBLE_CLICK_SECONDS:
            return
        widget.disabled = True
        try:
            action()
        finally:
            widget.disabled, finish_time = False, time.monotonic()

    widget = make_button(text, run_once)
    return widget


def make_setting_control(default: float, setting: Setting, value: Any) -> ipywidgets.Widget:
    """`value` is the initial value, or (low, high, step)."""
    if isinstance(value, tuple):
        return ipywidgets.interactive.widget_from_abbrev(value, default)
    if isinstance(default, bool):
        return ipywidgets.Checkbox(value)
    limits = {"min": min(setting.low, value), "max": max(setting.high, value)}
    if isinstance(default, int) and value == int(value):
        return ipywidgets.IntSlider(value, **limits)
    return ipywidgets.FloatSlider(value, step=0.01, **limits)


def make_setting_controls(
    assigner: Callable[..., object], values: Mapping[str, object]
) -> dict[str, ipywidgets.Widget]:
    """Return a control for each setting of `assigner`, initialized from `values`."""
    settings = get_settings(assigner)
    controls = {
        name: make_setting_control(default, setting, values.get(name, default))
        for name, (default, setting) in settings.items()
    }
    for name, (default, setting) in settings.items():
        if setting.at_most in controls:
            constrain_order(controls[name], controls[setting.at_most], name in values)
        if setting.follows in controls:
            if name not in values and default == settings[setting.follows][0]:
                controls[name].value = controls[setting.follows].value
            link_while_equal(controls[name], controls[setting.follows])
    return controls


def constrain_order(lower: ipywidgets.Widget, upper: ipywidgets.Widget, keep_lower: bool) -> None:
    """Keep `lower <= upper` by moving the other slider. Initially, `keep_lower` moves `upper`."""

    def clamp_lower(_: object) -> None:
        lower.value = min(lower.value, upper.value)

    def clamp_upper(_: object) -> None:
        upper.value = max(lower.value, upper.value)

    (clamp_upper if keep_lower else clamp_lower)(None)
    upper.observe(clamp_lower, "value")
    lower.observe(clamp_upper, "value")


def link_while_equal(target: ipywidgets.Widget, source: ipywidgets.Widget) -> None:
    """Copy changes of `source` to `target`, for as long as their values are equal."""

    def copy_value(change: Bunch) -> None:
        if abs(target.value - change.old) < 1e-6:
            target.value = change.new

    source.observe(copy_value, "value")
