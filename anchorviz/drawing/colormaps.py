"""The colors, grid lines and numbers of a map's cells."""

import numpy as np

from ..utils.i18n import gettext
from .marks import LegendEntry
from .style import GRAY, POSITIVE_COLOR, Style

MAX_OPACITY = 0.72  # the photo stays visible under the highest value


def compute_cell_intensity(
    values: np.ndarray, legend: str, limit: float | None, of: np.ndarray | None
) -> tuple[np.ndarray, list[LegendEntry]]:
    """Return each cell's color intensity, from -1 to 1, and the legend entries for the map."""
    appearance = Style(POSITIVE_COLOR if of is None else GRAY, 0)
    if values.dtype.kind == "f":
        finite = np.nan_to_num(values, posinf=0, neginf=0)
        limit = limit or max(1, float(np.abs(finite).max()))
        low, name = -limit if finite.min() < 0 else 0, legend or gettext("value")
        text = gettext("{name} from {low:.3g} to {limit:.3g}", name=name, low=low, limit=limit)
        if of is not None:
            text = gettext(
                "{name} from {low:.3g} to {limit:.3g} (color of its GT box)",
                name=name,
                low=low,
                limit=limit,
            )
        return (finite / limit).clip(-1, 1), [LegendEntry("ramp", appearance, text, low / limit)]
    if values.dtype.kind == "b":
        intensity, name = values * (0.3 if values.mean() > 0.4 else 0.8), legend or "True"
    elif values.min() >= -1 and values.max() <= 1 and (of is None or (of != values).any()):
        intensity, name = values * 1.0, gettext("positive")  # JDE's tconf
    else:
        intensity, name = (values != -1) * 1.0, legend or gettext("not -1")
    entries = []
    has_gt = np.zeros(values.shape, bool) if of is None else of >= 0
    if (intensity[has_gt] > 0).any():
        entries.append(
            LegendEntry(
                "fill", appearance, gettext("{name} (color of its GT box)", name=name), 0.55
            )
        )
    if (intensity[~has_gt] > 0).any():
        text, opacity = (
            name if of is None else gettext("{name} (no GT box)", name=name),
            0.7 * float(intensity.max()),
        )
        entries.append(LegendEntry("fill", Style(POSITIVE_COLOR, 0), text, opacity))
    if (intensity < 0).any():
        entries.append(LegendEntry("hollow", appearance, gettext("ignored")))
    return intensity, entries


def make_grid_lines(bounds: np.ndarray, rows: int, cols: int) -> np.ndarray:
    """Return the (rows + cols + 2, 4) segments that divide xyxy `bounds` into cells."""
    x1, y1, x2, y2 = bounds
    vertical = [[x, y1, x, y2] for x in np.linspace(x1, x2, cols + 1)]
    return np.array(vertical + [[x1, y, x2, y] for y in np.linspace(y1, y2, rows + 1)])


def format_value(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float | np.floating) else str(value)


def compute_opacity(intensity: np.ndarray | float) -> np.ndarray:
    return MAX_OPACITY * np.abs(np.asarray(intensity)) ** 0.8


def format_cell(value: float | int | bool) -> str:
    """Format `value` in as few characters as possible."""
    if not isinstance(value, float) or value == 0:
        return str(int(value))
    if abs(value) < 0.995:
        return f"{value:.2f}".replace("0.", ".", 1)
    return f"{value:.1f}" if abs(value) < 10 else f"{value:.3g}"
