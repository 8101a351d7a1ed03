"""Copying, comparing and formatting the arguments and results of a function."""

import copy
import dataclasses
import math
import sys
from collections.abc import Iterator, Mapping, Set
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from ...utils.i18n import gettext

RELATIVE_TOLERANCE = 1e-4  # well above float32 rounding error
MAX_TEXT_LENGTH = 400


class Difference(NamedTuple):
    """The first mismatch between two values."""

    category: Literal["type", "shape", "value"]
    path: tuple  # the indices and keys of the mismatch; an array index is a list
    actual: object
    expected: object


def copy_value(value: Any) -> Any:
    """Return a deep copy, with CPU tensors moved to torch's default device."""
    if torch.is_tensor(value):
        device = torch.get_default_device() if value.is_cpu else value.device
        return value.detach().to(device, copy=True).requires_grad_(value.requires_grad)
    if type(value) in (list, tuple):
        return type(value)(copy_value(item) for item in value)
    if type(value) is dict:
        return {key: copy_value(item) for key, item in value.items()}
    return copy.deepcopy(value)


def normalize_value(value: Any) -> Any:
    """Convert tensors to arrays, other sequences to lists, and dataclasses to dicts."""
    if torch.is_tensor(value):
        value = value.detach().cpu()
        value = (value.double() if value.is_floating_point() else value).numpy()
    if isinstance(value, np.ndarray | np.generic):
        is_numeric_array = value.ndim > 0 and value.dtype.kind in "biuf"
        return np.array(value) if is_numeric_array else value.tolist()
    if isinstance(value, list | tuple | range | Iterator):
        return [normalize_value(item) for item in value]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: normalize_value(item) for key, item in value.items()}
    return value


def convert_to_array(value: object) -> np.ndarray | None:
    """Return a normalized value as a numeric array, or None if it is ragged or not numeric."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError):
        return None
    return array if array.dtype.kind in "biuf" else None


def is_close(actual: np.ndarray, expected: np.ndarray, tolerance: float | None) -> np.ndarray:
    """Compare elementwise. Without an absolute `tolerance`, integers must be exact."""
    if tolerance is not None:
        return np.isclose(actual, expected, rtol=0, atol=tolerance, equal_nan=True)
    if expected.dtype.kind != "f":
        return np.isclose(actual, expected, rtol=0, atol=1e-6)
    max_magnitude = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    atol = np.clip(max_magnitude * RELATIVE_TOLERANCE, 1e-6, 1e-4)  # for values near 0
    return np.isclose(actual, expected, rtol=RELATIVE_TOLERANCE, atol=atol, equal_nan=True)


def find_difference(
    actual: Any, expected: object, tolerance: float | None = None, path: tuple = ()
) -> Difference | None:
    """Compare two normalized values, ignoring the type of their containers."""
    if isinstance(expected, np.ndarray):
        return find_array_difference(actual, expected, tolerance, path)
    if isinstance(expected, Real):
        return find_number_difference(actual, expected, tolerance, path)
    if isinstance(expected, list):
        if not isinstance(actual, list | np.ndarray):
            return Difference("type", path, actual, expected)
        if len(actual) != len(expected):
            return Difference("shape", path, actual, expected)
        expected = dict(enumerate(expected))
    elif not isinstance(expected, dict):
        is_equal = not isinstance(actual, np.ndarray) and (actual == expected) is True
        return None if is_equal else Difference("value", path, actual, expected)
    elif not isinstance(actual, dict):
        return Difference("type", path, actual, expected)
    elif actual.keys() != expected.keys():
        return Difference("shape", path, actual, expected)
    for key, item in expected.items():
        difference = find_difference(normalize_value(actual[key]), item, tolerance, (*path, key))
        if difference:
            return difference
    return None


def find_array_difference(
    actual: object, expected: np.ndarray, tolerance: float | None, path: tuple
) -> Difference | None:
    array = convert_to_array(actual)
    if array is None:
        return Difference("type", path, actual, expected)
    if array.size == 0 and expected.size == 0:  # an empty list has no column count
        return None
    if array.shape != expected.shape:
        return Difference("shape", path, array, expected)
    mismatches = np.argwhere(~is_close(array, expected, tolerance))
    if len(mismatches) == 0:
        return None
    index = tuple(mismatches[0].tolist())
    return Difference("value", (*path, list(index)), array[index].item(), expected[index].item())


def find_number_difference(
    actual: object, expected: Real, tolerance: float | None, path: tuple
) -> Difference | None:
    array = convert_to_array(actual)
    if array is not None and array.size == 1:  # such as a 1 x 1 matrix
        actual = array.item()
    if not isinstance(actual, Real):
        return Difference("type", path, actual, expected)
    is_integer = isinstance(expected, Integral)
    if tolerance is None and is_integer and isinstance(actual, Integral):
        is_equal = actual == expected
    elif isinstance(actual, Integral) and abs(int(actual)) > sys.float_info.max:
        is_equal = False
    else:
        pair = np.array(float(actual)), np.array(expected if is_integer else float(expected))
        is_equal = pair[1].dtype != object and bool(is_close(*pair, tolerance))
    return None if is_equal else Difference("value", path, actual, expected)


def are_equal(actual: object, expected: object, tolerance: float | None = None) -> bool:
    """Compare two values of any supported type."""
    return find_difference(normalize_value(actual), normalize_value(expected), tolerance) is None


def describe_tensor(array: np.ndarray) -> str:
    return gettext("a tensor of shape {shape}", shape=array.shape)


def format_value(value: object) -> str:
    """Format a normalized value, with enough digits to show any `is_close` mismatch."""
    if isinstance(value, np.ndarray):
        if value.size > MAX_TEXT_LENGTH:
            return describe_tensor(value)
        value = value.tolist()
    if isinstance(value, list):
        text = "[" + ", ".join(map(format_value, value[:MAX_TEXT_LENGTH])) + "]"
    elif isinstance(value, dict):
        text = "{" + ", ".join(f"{k!r}: {format_value(v)}" for k, v in value.items()) + "}"
    elif isinstance(value, float) and math.isfinite(value):
        digit_count = 15 if value.is_integer() else 5
        text = f"{value + 0.0:.{digit_count}g}"  # adding 0.0 turns -0 into 0
    else:
        text = repr(value)
    return text if len(text) <= MAX_TEXT_LENGTH else text[:MAX_TEXT_LENGTH] + "…"


def summarize_value(value: object) -> str:
    """Format a normalized value if it is short, and otherwise its size."""
    text = format_value(value)
    if isinstance(value, np.ndarray) and (value.ndim > 1 or len(text) > 60):
        return describe_tensor(value)
    if isinstance(value, list | dict | Set) and len(text) > 60:
        return gettext("{count} items", count=len(value)) if len(value) > 1 else gettext("1 item")
    return text
