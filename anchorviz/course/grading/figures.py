"""Draws an incorrect result beside the expected result."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from ...drawing.charts import make_table
from ...drawing.panel import Panel
from ...drawing.style import measure_text
from ...utils.i18n import gettext
from .case_result import CaseResult
from .values import are_equal, convert_to_array, format_value, is_close

MAX_TABLE_ROWS, MAX_TABLE_COLUMNS = 5, 8


def draw_comparison(
    case: CaseResult, names: Sequence[str], picture: Callable[..., Panel] | None
) -> list[list[Panel]]:
    """Return a row of pictures, if the exercise has a `picture` function, and a row of tables."""
    if case.failure not in ("value", "shape"):
        return []
    rows = [draw_pictures(case, picture) if picture else [], draw_tables(case, names)]
    for panel in rows[0] + rows[1]:
        if panel.chart:  # a narrow table would wrap its title
            panel.view[2] = max(panel.view[2], measure_text(panel.title) + 20)
    return [row for row in rows if row]


def draw_pictures(case: CaseResult, picture: Callable[..., Panel]) -> list[Panel]:
    """Draw both results, or only the expected one if the picture cannot show the difference."""
    with torch.device("cpu"):
        result = convert_to_tensors(case.expected, case)
        expected = picture(gettext("expected"), *case.arguments, result)
        actual = expected
        with contextlib.suppress(Exception):  # an incorrect result may be impossible to draw
            result = convert_to_tensors(case.execution.result, case)
            actual = picture(gettext("yours"), *case.arguments, result)
    if are_equal(list_drawn_values(actual), list_drawn_values(expected)):
        return [expected]
    if not actual.chart:  # use one scale for both
        views = np.array([actual.view, expected.view])
        actual.view = np.concatenate([views[:, :2].min(axis=0), views[:, 2:].max(axis=0)])
        expected.view = actual.view.copy()
    return [actual, expected]


def list_drawn_values(panel: Panel) -> list[object]:
    return [value for mark in panel.marks for value in mark if not callable(value)]


def convert_to_tensors(result: Any, case: CaseResult) -> object:
    """Convert a normalized result to a tensor wherever the expected result has an array."""

    def convert_item(actual: object, expected: object) -> object:
        if not isinstance(expected, np.ndarray):
            return actual
        array = np.asarray(actual, dtype=np.float32)
        if array.ndim != expected.ndim or array.shape[1:] != expected.shape[1:]:
            raise ValueError(f"Cannot draw shape {array.shape}; expected {expected.shape}.")
        return torch.from_numpy(array)

    if case.returns_tuple:
        return tuple(convert_item(*pair) for pair in zip(result, case.expected, strict=True))
    return convert_item(result, case.expected)


def draw_tables(case: CaseResult, names: Sequence[str]) -> list[Panel]:
    assert case.difference is not None
    result: Any = case.execution.result
    solution, name = case.expected, "result"
    if case.returns_tuple:
        if not case.difference.path:
            return []
        index = case.difference.path[0]
        name = names[index] if index < len(names) else f"result[{index}]"
        result, solution, names = result[index], solution[index], ()
    actual, expected = convert_to_array(result), convert_to_array(solution)
    if actual is None or expected is None or expected.ndim == 0:
        return []
    if actual.shape != expected.shape:  # the message gives both shapes, or both short lists
        return []
    if expected.ndim > 2 and expected.shape[-1] == 1:
        actual, expected = actual[..., 0], expected[..., 0]
    mismatches = ~is_close(actual, expected, case.tolerance)
    return [
        draw_table(side, name, values, mismatches, names)
        for side, values in ((gettext("yours"), actual), (gettext("expected"), expected))
    ]


def draw_table(
    side: str, name: str, values: np.ndarray, mismatches: np.ndarray, names: Sequence[str]
) -> Panel:
    """Draw the values around the first mismatch, and highlight every visible mismatch."""
    first_mismatch = np.unravel_index(mismatches.argmax(), np.atleast_2d(mismatches).shape)
    *plane, row, column = map(int, first_mismatch)
    if plane:
        name += str(plane)
    is_vector = values.ndim == 1
    values, mismatches = np.atleast_2d(values)[*plane], np.atleast_2d(mismatches)[*plane]
    rows = select_window(row, MAX_TABLE_ROWS, values.shape[0])
    columns = select_window(column, MAX_TABLE_COLUMNS, values.shape[1])
    is_complete = (len(rows), len(columns)) == values.shape
    # Translators: {side} is "yours" or "expected", and {name} is the name of a variable.
    title = gettext("{side}: {name}", side=side, name=name)
    if not is_complete:
        title = gettext("{side}: part of {name}", side=side, name=name)
    panel, cell_boxes = make_table(
        title,
        [gettext("value") if is_vector else f"[{r}]" for r in rows],
        [names[c] if len(names) == values.shape[1] else f"[{c}]" for c in columns],
        [[format_value(values[r, c].item()) for c in columns] for r in rows],
    )
    highlighted = torch.from_numpy(mismatches[np.ix_(rows, columns)])
    return panel.boxes(cell_boxes[1:, 1:][highlighted], "focus", fill=1, bare=True)


def select_window(center: int, max_length: int, length: int) -> range:
    start = max(0, min(center - max_length // 2, length - max_length))
    return range(start, min(start + max_length, length))
