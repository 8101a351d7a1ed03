"""Single elements of a tensor: their tags, their text, and their display priority."""

from typing import NamedTuple

import numpy as np

from ..drawing.marks import Tag
from ..geometry.scene import Scene
from ..utils.i18n import gettext
from .snapshots import Snapshot
from .text import join_phrases


class ElementTag(NamedTuple):
    """The tag of a table cell."""

    kind: str  # always "element"
    tensor_name: str
    flat_index: int
    anchor_index: int | None
    gt_index: int | None


def get_tag_indices(tag: Tag | None) -> tuple[int | None, int | None]:
    """Return the anchor index and the GT index that a tag refers to."""
    match tag:
        case ("element", _, _, anchor_index, gt_index) | ("pair", anchor_index, gt_index):
            return anchor_index, gt_index
        case ("anchor", anchor_index):
            return anchor_index, None
        case ("object", gt_index):
            return None, gt_index
    return None, None


def format_title(tensor: Snapshot) -> str:
    return f"{tensor.name}  {tensor.shape}"


def format_number(number: np.number | np.bool_) -> str:
    """Format a number for a table cell. Only an exact zero becomes "0"."""
    value = number.item()
    if isinstance(value, bool):
        return "T" if value else "F"
    if isinstance(value, int):
        return str(value)
    if isinstance(value, complex) or not abs(value) < 1e6:
        return f"{value:.3g}"
    if value == int(value):
        return str(int(value))
    if abs(value) < 0.005:
        return f"{value:.1g}"
    return f"{value:.2f}" if abs(value) < 100 else f"{value:.1f}"


def format_element(tensor: Snapshot, flat_index: int, previous: Snapshot | None) -> str:
    """Return `iou_map[1, 10, 3] = 0.6642357`, with the previous value if it changed."""
    index = np.unravel_index(flat_index, tensor.array.shape)
    subscript = ("][" if tensor.is_list else ", ").join(map(str, index))
    element, value = f"{tensor.name}[{subscript}]", str(tensor.array[index])
    if previous and get_flat_change_mask(tensor, previous)[flat_index]:
        previous_value = str(previous.array[index])
        return gettext(
            "{element} = {value} (was {previous_value})",
            element=element,
            value=value,
            previous_value=previous_value,
        )
    return f"{element} = {value}"


def format_pair(scene: Scene | None, anchor_index: int | None, gt_index: int | None) -> str:
    """Return a comma-separated list of the labels of an anchor and a GT box."""
    labels = [] if anchor_index is None else [gettext("anchor {index}", index=anchor_index)]
    if scene and gt_index is not None:
        class_name = scene.label(gt_index)
        labels.append(
            gettext("GT {gt_index} ({class_name})", gt_index=gt_index, class_name=class_name)
            if class_name
            else f"GT {gt_index}"
        )
    return join_phrases(labels)


def get_flat_change_mask(tensor: Snapshot, previous: Snapshot | None) -> np.ndarray:
    change_mask = tensor.get_change_mask(previous)
    return np.zeros(tensor.array.size, bool) if change_mask is None else change_mask.ravel()


def get_mode(array: np.ndarray) -> np.ndarray:
    values, counts = np.unique(array, return_counts=True)
    return values[counts.argmax()]


def compute_saliency(tensor: Snapshot, previous: Snapshot | None) -> np.ndarray:
    """Score each flat element: up to 1 for its distance from the mode, plus 4 if it changed."""
    elements = np.abs(tensor.array) if tensor.array.dtype.kind == "c" else tensor.array
    elements = np.nan_to_num(elements.ravel().astype(float), nan=1e30, posinf=1e30, neginf=-1e30)
    scores = np.abs(elements - get_mode(elements))
    if tensor.array.dtype.kind == "f":
        scores = (scores / (scores.max() or 1)) ** 2
    else:  # the magnitude of an index or an identity is irrelevant
        scores = np.where(scores > 0, np.where(elements > 0, 1, 0.3), 0)
    return scores + 4 * get_flat_change_mask(tensor, previous)
