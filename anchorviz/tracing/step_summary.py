"""The variables that one step displays, and its caption."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..drawing.marks import Tag
from ..utils.i18n import gettext
from .coordinates import CoordinateInference, Coordinates
from .recorder import Step
from .semantics import Semantics
from .snapshots import Snapshot
from .text import join_names


class Recording(NamedTuple):
    """One recorded call, and what its tensors represent."""

    steps: list[Step]
    semantics: Semantics
    inference: CoordinateInference


def describe_values(tensor: Snapshot) -> str:
    """Summarize all elements, because a view may show only some."""
    array, count = tensor.array, tensor.array.size
    if not (tensor.shape and tensor.is_complete) or array.dtype.kind == "c":
        return ""
    if not count:
        return gettext("It is empty.")
    if array.dtype.kind == "b":
        true_count = array.sum()
        return gettext(
            "True elements: {true_count:,} of {count:,}.", true_count=true_count, count=count
        )
    if nan_count := np.isnan(array).sum():
        return gettext(
            "NaN elements: {nan_count:,} of {count:,}.", nan_count=nan_count, count=count
        )
    number_format = ".4g" if array.dtype.kind == "f" else "d"
    low, high = format(array.min(), number_format), format(array.max(), number_format)
    is_constant = array.min() == array.max()
    return (
        gettext("Every element is {low}.", low=low)
        if is_constant
        else gettext("Its values are from {low} to {high}.", low=low, high=high)
    )


def describe_coordinates(coordinates: Coordinates) -> str:
    if coordinates.kind == "centers":
        return gettext("Each row is the center of a GT box.")
    if coordinates.kind == "sizes":
        return gettext("Each row is the width and height of a GT box.")
    if coordinates.kind == "anchor_sizes":
        return gettext("Each row is the width and height of an anchor shape.")
    if coordinates.kind == "offsets":
        return gettext(
            "Each row holds the regression targets of one anchor: "
            "dx and dy move its center to the GT center, and dw and dh scale it to the GT size."
        )
    if coordinates.gt_indices is not None:
        return gettext("Each row is a GT box.")
    return "" if coordinates.anchor_indices is None else gettext("Each row is an anchor.")


class StepSummary:
    """Step `index` of a recording."""

    def __init__(self, recording: Recording, index: int, shape_index: int | None) -> None:
        self.steps, self.semantics, self.inference = recording
        self.index, self.step = index, self.steps[index]
        semantics, variables, outputs = self.semantics, self.step.variables, self.step.outputs
        inputs = [variables[name] for name in self.step.statement.reads if name in variables]
        self.scalars = [value for value in dict.fromkeys(outputs + inputs) if not value.shape]
        self.tensors = [value for value in outputs if value.shape]
        # Without feature maps, the matrix and the assignment stay visible throughout a loop.
        last_matrix = (
            [] if semantics.levels else self.find_last_used(semantics.matrices.__contains__)
        )
        if not self.tensors:  # a condition, a loop header or an error: show its inputs
            self.tensors = [value for value in inputs if value.shape]
            matrices = [value for value in inputs if value in semantics.matrices] or last_matrix
            if matrices and not self.step.error:
                self.tensors = [*matrices]
        self.assignments = self.find_last_used(self.is_assignment)
        if not semantics.levels:
            if all(len(tensor.shape) == 1 for tensor in self.tensors):
                self.tensors += last_matrix
            self.tensors += [tensor for tensor in self.assignments if tensor not in self.tensors]
        self.coordinates = {
            tensor: coordinates
            for tensor in self.tensors
            if (coordinates := self.inference.get_coordinates(tensor))
        }
        examples = self.inference.get_central_anchors()  # outlined, out of all anchors
        self.example_anchors = examples if shape_index is None else examples[shape_index:][:1]
        self.anchor_index = self.find_index("anchor", semantics.anchor_count)
        self.gt_index = self.find_index("gt", len(semantics.gt_boxes))

    def is_assignment(self, tensor: Snapshot) -> bool:
        if tensor not in self.semantics.gt_lookups or tensor.shape != (
            self.semantics.anchor_count,
        ):
            return False
        return tensor.name == "gt" or tensor.array.min() < 0

    def find_last_used(self, predicate: Callable[[Snapshot], bool]) -> list[Snapshot]:
        """Return the most recently used variable that satisfies `predicate`, or []."""
        for step in reversed(self.steps[: self.index + 1]):
            for name in [*(output.name for output in step.outputs), *step.statement.reads]:
                if (snapshot := self.step.variables.get(name)) and predicate(snapshot):
                    return [snapshot]
        return []

    def find_index(self, role: str, count: int) -> int | None:
        """Return the anchor index or GT index that this statement's integers hold."""
        roles = self.semantics.index_roles
        names = {scalar.name for scalar in self.scalars} & roles.keys()
        for step in reversed(self.steps[: self.index + 1]):  # `anchor, gt = ...` form a pair
            if names & (assigned_names := {output.name for output in step.outputs}):
                names |= assigned_names & roles.keys()
                break
        for name in sorted(names):
            scalar = self.step.variables.get(name)
            is_integer = scalar and scalar.array.dtype.kind == "i" and not scalar.shape
            if scalar and is_integer and roles[name] == role and 0 <= scalar.array < count:
                return int(scalar.array)
        return None

    def get_previous(self, snapshot: Snapshot) -> Snapshot | None:
        is_output = snapshot in self.step.outputs
        return self.step.previous_variables.get(snapshot.name) if is_output else None

    def get_previous_centers(self, tensor: Snapshot) -> np.ndarray | None:
        """Return the old (N, 2) pixels if this step overwrites GT centers, as a clamp does."""
        previous, new = self.get_previous(tensor), self.coordinates[tensor]
        old = self.inference.get_coordinates(previous) if previous else None
        if not (old and old.kind == new.kind == "centers" and old.unit == new.unit):
            return None
        return old.boxes[:, :2] if np.array_equal(old.boxes[:, 2:], new.boxes[:, 2:]) else None

    def get_focus_tag(self) -> Tag | None:
        if self.anchor_index is None:
            return None if self.gt_index is None else ("object", self.gt_index)
        if self.gt_index is None:
            return "anchor", self.anchor_index
        return "pair", self.anchor_index, self.gt_index

    def iter_caption_sentences(self) -> Iterator[str]:
        step, source = self.step, self.semantics.source
        if self.index == 0:
            name, step_count = source.code.co_name, len(self.steps) - 1
            yield gettext("These are the arguments of {name}.", name=name)
            yield (
                gettext("It runs in 1 step.")
                if step_count == 1
                else gettext("It runs in {step_count} steps.", step_count=step_count)
            )
            return
        yield source.get_leading_comment(step.statement)
        if step.error:
            yield step.error
            return
        if step.statement.condition and step.entered_body is not None:
            yield (
                gettext("The condition is True.")
                if step.entered_body
                else gettext("The condition is False.")
            )
        elif step.entered_body is False:
            yield gettext("The loop ends.")
        elif not step.outputs and not step.returned_names:
            yield gettext("This line changes no recorded value.")
        if step.returned_names:
            names = join_names(step.returned_names)
            yield gettext("The function returns {names}.", names=names)
            return
        yield from self.iter_output_sentences()
        anchor_index, gt_index = self.anchor_index, self.gt_index
        if anchor_index is not None and gt_index is not None:
            yield gettext(
                "The current pair is anchor {anchor_index} and GT {gt_index}.",
                anchor_index=anchor_index,
                gt_index=gt_index,
            )

    def iter_output_sentences(self) -> Iterator[str]:
        outputs = self.step.outputs
        masks = {output: output.get_change_mask(self.get_previous(output)) for output in outputs}
        changes = {
            output.name: (mask.sum(), mask.size)
            for output, mask in masks.items()
            if mask is not None and output.shape and output.is_complete
        }
        if names := join_names(output.name for output in outputs if output.name not in changes):
            yield gettext("This line sets {names}.", names=names)
        for name, (changed_count, count) in changes.items():
            yield gettext(
                "This line changes {changed_count:,} of the {count:,} elements of {name}.",
                changed_count=changed_count,
                count=count,
                name=name,
            )
        if len(outputs) != 1:
            return
        if coordinates := self.coordinates.get(outputs[0]):
            old_centers = self.get_previous_centers(outputs[0])
            is_unmoved = old_centers is not None and (old_centers == coordinates.boxes[:, :2]).all()
            yield (
                gettext("No GT center moves.") if is_unmoved else describe_coordinates(coordinates)
            )
            if self.inference.has_clamped_center(coordinates):
                yield gettext("A GT center outside the grid range has been clamped to that range.")
        elif not changes:
            yield describe_values(outputs[0])
