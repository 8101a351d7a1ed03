"""The interactive figures of an audit."""

import ipywidgets
import numpy as np

from ..drawing.panel import Panel
from ..drawing.plots import draw
from ..utils.i18n import gettext, join_sentences
from ..widgets.controls import make_setting_controls
from ..widgets.live import Live
from .adapters.grid import GridAdapter
from .batches import MIN_SLIDER_THRESHOLD, IouHistogram, get_thresholds
from .figures import (
    describe_image,
    draw_label_counts,
    draw_unmatched_by_size,
    remove_unreadable_image,
)
from .findings import Findings, describe_unmatched
from .summary import summarize_dataset


def create_settings_explorer(findings: Findings) -> Live:
    adapter, scenes = findings.adapter, findings.scenes
    controls, histogram = {}, None
    if isinstance(adapter, GridAdapter):  # a model has no settings
        controls = make_setting_controls(adapter.rule, adapter.settings)
        if thresholds := get_thresholds(adapter.rule, adapter.settings):
            controls = {name: controls[name] for name in ("fg", "bg")}  # the others change no count
            histogram = IouHistogram(scenes, adapter.grid, thresholds)
    for slider in controls.values():
        slider.continuous_update = bool(histogram)  # otherwise each move matches every image again
        if histogram:
            slider.min, slider.value = MIN_SLIDER_THRESHOLD, round(slider.value, 2)
    initial_values = {name: slider.value for name, slider in controls.items()}

    def count_labels(values: dict[str, float]) -> tuple[np.ndarray, int, int]:
        if histogram:
            return histogram.count_labels(**values)
        if not isinstance(adapter, GridAdapter) or values == initial_values:
            return findings.lost, findings.per_level.sum(), findings.ignored
        changed = GridAdapter(adapter.grid, adapter.rule, {**adapter.settings, **values})
        summary = summarize_dataset(scenes, changed, with_causes=False)[0].summary
        return summary.table["positives"] == 0, summary.per_level.sum(), summary.ignored_count

    def draw_totals(**values: float) -> tuple[Panel, Panel, str]:
        is_unmatched, positive_count, ignored_count = count_labels(values)
        return (
            draw_unmatched_by_size(findings, is_unmatched),
            draw_label_counts(findings, positive_count, ignored_count),
            describe_unmatched(is_unmatched, findings.rule_name),
        )

    return Live(draw_totals, **controls)


def create_image_browser(findings: Findings) -> Live:
    def draw_image(image: int) -> tuple[Panel, str]:
        match, warning = remove_unreadable_image(findings.match(image))
        if not match.scene.has_image and not warning:
            warning = gettext("There is no image file, so only the boxes are drawn.")
        return draw(match), join_sentences([describe_image(image, match.scene.name), warning])

    worst_image = np.bincount(findings.table["image"][findings.lost], minlength=1).argmax()
    slider = ipywidgets.IntSlider(int(worst_image), 0, len(findings.scenes) - 1)
    return Live(draw_image, image=slider).stepped("image")
