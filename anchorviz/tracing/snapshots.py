"""Immutable copies of a variable's tensors, numbers and text at one step."""

import dataclasses
import numbers
import reprlib
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from types import SimpleNamespace

import numpy as np
import torch

from ..matching.match import Match
from ..utils.i18n import gettext
from ..utils.timeout import LIBRARY_PACKAGES

MAX_ELEMENTS = 2_000_000  # a larger tensor is truncated
TRUNCATED_SIZE = 12  # per axis
MAX_ITEMS, MAX_DEPTH = 64, 4  # of nested containers and attributes
MAX_TEXT_LENGTH = 160  # a list of numbers with a longer repr becomes a table

SHORT_REPR = reprlib.Repr(maxlevel=3, maxlist=64, maxtuple=64, maxset=64, maxdict=32, maxstring=160)


@dataclasses.dataclass(eq=False)
class Snapshot:
    """The elements of a tensor or number, or the text of any other value."""

    name: str  # an expression, such as `gt`, `state.boxes` or `maps[0]`
    array: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    shape: tuple[int, ...] = ()  # larger than `array.shape` if it was truncated
    text: str = ""
    is_list: bool = False

    @property
    def is_complete(self) -> bool:
        return self.array.shape == self.shape

    def get_change_mask(self, previous: "Snapshot | None") -> np.ndarray | None:
        """Return which elements differ from `previous`, or None if they are not comparable."""
        if previous is None or previous.text or self.text or previous.shape != self.shape:
            return None
        both_nan = np.isnan(self.array) & np.isnan(previous.array)
        return (self.array != previous.array) & ~both_nan

    def is_identical(self, other: "Snapshot") -> bool:
        if (self.text, self.shape, self.array.dtype) != (
            other.text,
            other.shape,
            other.array.dtype,
        ):
            return False
        return self.array.tobytes() == other.array.tobytes()


def snapshot_array(name: str, array: torch.Tensor | np.ndarray) -> Snapshot:
    if isinstance(array, torch.Tensor):
        if array.layout != torch.strided or array.is_nested or array.is_quantized:
            return Snapshot(name, text=gettext("<sparse, nested or quantized tensor>"))
        array = array.detach()
    elif array.dtype.kind not in "biufc":
        return Snapshot(name, text=SHORT_REPR.repr(array.tolist()))
    shape = tuple(array.shape)
    if np.prod(shape, dtype=float) > MAX_ELEMENTS:
        longest_axes = np.argsort(shape)[-2:]
        sizes = [TRUNCATED_SIZE if axis in longest_axes else 1 for axis in range(len(shape))]
        array = array[tuple(map(slice, sizes))]
    if isinstance(array, torch.Tensor):
        is_half_precision = array.is_floating_point() and array.element_size() < 4
        array = (array.float() if is_half_precision else array).cpu().numpy(force=True)
    return Snapshot(name, np.array(array), shape)


def get_children(value: object, used_attributes: Collection[str]) -> dict[str, object]:
    """Return a container's last items or an object's attributes, keyed by their accessor."""
    if isinstance(value, Mapping):
        return {f"[{key!r}]": value[key] for key in list(value)[-MAX_ITEMS:]}
    if isinstance(value, list | tuple | deque):
        return {f"[{index}]": value[index] for index in range(len(value))[-MAX_ITEMS:]}
    if isinstance(value, Match):
        return {".gt": value.gt}
    slots = [name for base in type(value).__mro__ for name in vars(base).get("__slots__", ())]
    attributes = {name: getattr(value, name) for name in slots if hasattr(value, name)}
    attributes |= getattr(value, "__dict__", {})
    is_library_type = type(value).__module__.partition(".")[0] in LIBRARY_PACKAGES
    if isinstance(value, torch.nn.Module):
        attributes |= dict(value.named_parameters()) | dict(value.named_buffers())
    if callable(value) or (is_library_type and not isinstance(value, SimpleNamespace)):
        attributes = {name: attributes[name] for name in used_attributes if name in attributes}
    return {f".{name}": attribute for name, attribute in attributes.items()}


def is_plain_data(value: object, depth: int = 0) -> bool:
    """Return whether `value` is a scalar, a string, or nested containers of only those."""
    if isinstance(value, Mapping | list | tuple | deque):
        items = value.values() if isinstance(value, Mapping) else value
        return depth < MAX_DEPTH and all(is_plain_data(item, depth + 1) for item in items)
    return isinstance(value, numbers.Number | np.bool_ | str | set | range | torch.device | None)


def snapshot_plain_data(name: str, value: object) -> Snapshot:
    text = SHORT_REPR.repr(value)
    if isinstance(value, list | tuple) and (len(text) > MAX_TEXT_LENGTH or "..." in text):
        try:
            array = np.array(value)
        except ValueError:  # ragged
            return Snapshot(name, text=text)
        if array.dtype.kind in "biuf":
            return dataclasses.replace(snapshot_array(name, array), is_list=True)
    return Snapshot(name, text=text)


def take_snapshots(
    name: str, value: object, used_attributes: Collection[str] = (), depth: int = 0
) -> Iterator[Snapshot]:
    """Yield one snapshot, or one per item or attribute. Library objects give `used_attributes`."""
    if isinstance(value, torch.Tensor | np.ndarray):
        yield snapshot_array(name, value)
    elif isinstance(value, int | float | np.generic) and np.array(value).dtype.kind in "biufc":
        yield Snapshot(name, np.array(value))
    elif is_plain_data(value):
        yield snapshot_plain_data(name, value)
    elif depth < MAX_DEPTH and (children := get_children(value, used_attributes)):
        for accessor, child in children.items():
            yield from take_snapshots(name + accessor, child, used_attributes, depth + 1)
    else:
        yield Snapshot(name, text=f"<{type(value).__name__}>")
