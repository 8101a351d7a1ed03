"""The result of label assignment: every anchor's label, and the step that decided it."""

import copy
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import torch
from torch import Tensor

from ..backends import get_backend
from ..explain.causes import RuleCall
from ..explain.diagnostics import LazyText, decode_targets, get_assignment_warnings
from ..explain.formatting import format_value
from ..explain.metrics import Metric
from ..explain.steps import ALL_OTHERS, UNDECIDED, Steps, list_step_sentences, number_steps
from ..explain.why import explain
from ..geometry.anchors import Anchors, Grid, get_anchor_boxes
from ..geometry.boxes import encode
from ..geometry.predictions import Predictions
from ..geometry.scene import Scene
from ..geometry.types import ArrayLike, BoxesLike, Index
from ..geometry.validation import to_tensor, validate_limit
from ..utils.i18n import get_language
from .validation import (
    TORCHVISION_IGNORED,
    prepare_inputs,
    to_gt_index,
    to_metric,
    validate_length,
    validate_reasons,
)

ALL = slice(None)
UNNAMED_RULE = "my rule"


class Targets(NamedTuple):
    """The training targets, per anchor. Use the match's masks to select the anchors."""

    classes: Tensor  # (A,) -1 unless positive
    offsets: Tensor  # (A, 4) 0 unless positive
    ids: Tensor  # (A,) -1 where no identity is learned


class Match:
    """Every anchor's label: positive (`foreground`), `ignored`, or negative (`background`).

    Args:
        anchors: a Grid, (A, 4) xyxy boxes or (A, 2) points.
        scene: a Scene, or (G, 4) GT boxes.
        gt: (A,) each anchor's GT index, or -1. Without it, all anchors are undecided.
        ignored: (A,) mask of anchors that contribute no loss.
        rule: the assigner's name.
        reasons: its steps, as {sentence: the anchors that it decides, a mask or indices}. An anchor
            belongs to the first step that lists it, and `otherwise` covers the rest.
        measure: (name, values), if the matching metric is not IoU. Values are (A, G), from 0 for
            no candidate to 1 for the best.
        thresholds: {name: value} on that metric. `object_thresholds` is (G,), one for each GT box.
        identity: (A,) like `gt`: the GT box whose id an anchor learns, if that can differ.
        picks: how many of the first steps discard a row and a column of the matrix.

    Raises:
        ValueError: for invalid boxes, or an argument of the wrong shape or range.
    """

    object_thresholds: Tensor | None = None
    predictions: Predictions | None = None  # of the rules that read the network's output
    rule_call: RuleCall | None = None  # `av.rule` records it
    _warnings: Sequence[LazyText] = ()
    _step_limit: int | None = None  # `at` sets it

    def __init__(
        self,
        anchors: BoxesLike,
        scene: BoxesLike,
        gt: ArrayLike | None = None,
        ignored: ArrayLike | None = None,
        rule: str = UNNAMED_RULE,
        *,
        reasons: Mapping[str, Index | int] | None = None,
        otherwise: str = ALL_OTHERS,
        measure: tuple[str, ArrayLike] | None = None,
        thresholds: Mapping[str, float] | None = None,
        object_thresholds: ArrayLike | None = None,
        identity: ArrayLike | None = None,
        picks: int = 0,
    ) -> None:
        anchors, scene = prepare_inputs(anchors, scene)
        A, device = len(anchors), scene.device
        validate_reasons(reasons or {}, thresholds or {}, A)
        given = (
            torch.full((A,), -1, device=device) if gt is None else to_gt_index(gt, "gt", A, scene)
        )
        is_ignored = given == TORCHVISION_IGNORED
        if ignored is not None:
            mask = to_tensor(ignored, "ignored", device, torch.bool)
            validate_length(mask, "ignored", A)
            is_ignored |= mask & (given < 0)
        describe = None if gt is None else partial(Steps, dict(reasons or {}), otherwise, picks)
        self._initialize(anchors, scene, given.clamp(min=-1), is_ignored, rule, describe)
        self.thresholds = dict(thresholds or {})
        if measure is not None:
            self.metric = to_metric(measure, anchors, scene)
        if identity is not None:
            self.identity = to_gt_index(identity, "identity", A, scene).clamp(min=-1)
        if object_thresholds is not None:
            self.object_thresholds = to_tensor(object_thresholds, "object_thresholds", device)
            if self.object_thresholds.shape != (len(scene.boxes),):
                raise ValueError(f"object_thresholds must have shape ({len(scene.boxes)},).")
        if reasons:
            self._timeline  # noqa: B018 - now, because the caller may change its masks
        elif gt is not None and not measure:  # a bare gt may be some other tensor
            self._warnings = get_assignment_warnings(self.anchors, scene.boxes, self.gt)
            for warning in self.warnings:
                warnings.warn(warning, stacklevel=2)

    def _initialize(
        self,
        anchors: Anchors,
        scene: Scene,
        gt: Tensor,
        ignored: Tensor | None,
        rule: str,
        describe: Callable[[], Steps] | None,
    ) -> None:
        self._anchors, self._describe = anchors, describe
        self.scene, self.rule = scene, rule
        self.grid = anchors if isinstance(anchors, Grid) else None
        self.gt = self.identity = gt  # (A,)
        self.ignored = torch.zeros_like(gt, dtype=torch.bool) if ignored is None else ignored
        self.thresholds = {}
        self._in_crowd = None
        if len(scene.crowd) and describe:
            (in_crowd,) = get_backend(scene.device).find_crowd_anchors(anchors, scene.crowd[None])
            self._in_crowd = in_crowd & (gt < 0) & ~self.ignored
            self.ignored = self.ignored | self._in_crowd

    @classmethod
    def from_validated(
        cls,
        anchors: Anchors,
        scene: Scene,
        gt: Tensor,
        ignored: Tensor | None = None,
        *,
        rule: str,
        describe: Callable[[], Steps],
        **attributes: object,
    ) -> "Match":
        """For the built-in rules: nothing is validated, and `describe` runs only on request."""
        match = cls.__new__(cls)
        match._initialize(anchors, scene, gt, ignored, rule, describe)
        vars(match).update(attributes)
        return match

    @classmethod
    def from_empty(
        cls, anchors: Anchors, scene: Scene, rule: str, predictions: Predictions | None = None
    ) -> "Match":
        """All anchors are negative, because there is no GT box or no anchor."""
        gt, describe = torch.full((len(anchors),), -1, device=scene.device), partial(Steps, {})
        return cls.from_validated(
            anchors, scene, gt, rule=rule, describe=describe, predictions=predictions
        )

    @classmethod
    def from_targets(
        cls, grid: Grid, scene: BoxesLike, tconf: ArrayLike, tbox: ArrayLike, tid: ArrayLike
    ) -> "Match":
        """The match behind one image's JDE targets. For a pyramid, give a list of each.

        `.strays` lists the positive anchors whose `tbox` decodes to no GT box.
        """
        anchors, scene = prepare_inputs(grid, scene)
        if not isinstance(anchors, Grid):
            raise ValueError("from_targets needs a grid, such as av.jde_grid(scene, [16]).")
        decoded = decode_targets(anchors, scene, tconf, tbox, tid)
        match = cls.from_validated(
            anchors, scene, *decoded[:2], rule="targets", describe=decoded.describe
        )
        match.identity, match.strays = decoded.identity, decoded.strays
        match._warnings = decoded.warnings
        return match

    @property
    def warnings(self) -> list[str]:
        """Sentences about likely mistakes in the tensors that the match was made from."""
        return [get_text() for get_text in self._warnings]

    @cached_property
    def strays(self) -> Tensor:
        """See `from_targets`."""
        return self.gt[:0]

    @cached_property
    def anchors(self) -> Tensor:
        """(A, 4) xyxy. An anchor point is a box with no size."""
        return self.grid.boxes if self.grid is not None else get_anchor_boxes(self._anchors)

    @property
    def foreground(self) -> Tensor:
        """(A,) the positive anchors."""
        return self.gt >= 0

    @property
    def background(self) -> Tensor:
        """(A,) the negative anchors."""
        return ~(self.foreground | self.ignored | self.undecided)

    @cached_property
    def undecided(self) -> Tensor:
        """(A,) the anchors whose step is still to come, in a match that is replayed with `at`."""
        return torch.full_like(self.ignored, self._describe is None)

    @cached_property
    def weights(self) -> Tensor:
        """(A,) the soft targets: 0 unless positive, and 1 for a rule that has none."""
        return self.foreground.float()

    @property
    def positives(self) -> Tensor:
        """(G,) how many positive anchors each GT box has."""
        return torch.bincount(self.gt + 1, minlength=len(self.scene.boxes) + 1)[1:]

    @property
    def lost(self) -> list[int]:
        """The indices of the unmatched GT boxes."""
        return ((self.positives == 0) & ~self.scene.padding).nonzero()[:, 0].tolist()

    @cached_property
    def metric(self) -> Metric:
        return Metric("IoU", self._anchors, self.scene.masked_boxes)

    @property
    def measure(self) -> str:
        """The name of the matching metric."""
        return self.metric.name

    @cached_property
    def has_metric(self) -> bool:
        """False if the metric is the IoU of anchor points, which is always 0."""
        return self.measure != "IoU" or not self._has_points

    @cached_property
    def _has_points(self) -> bool:
        boxes = get_anchor_boxes(self._anchors)
        return len(boxes) > 0 and boxes[:, :2].equal(boxes[:, 2:])

    def values(self, anchors: Index = ALL, objects: Index = ALL) -> Tensor:
        """Some rows and columns of the (A, G) matrix of the matching metric."""
        anchor_index = torch.arange(len(self.gt), device=self.gt.device)[anchors]
        gt_index = torch.arange(len(self.scene.boxes), device=self.gt.device)[objects]
        validate_limit("entries in a metric matrix", anchor_index.numel(), gt_index.numel())
        return self.metric.compute(anchor_index.view(-1), gt_index.view(-1))

    @cached_property
    def _best(self) -> tuple[Tensor, Tensor]:
        return self.metric.compute_max()

    @property
    def best_value(self) -> Tensor:
        """(A,) each anchor's highest value of the matching metric."""
        return self._best[0]

    @property
    def best_object(self) -> Tensor:
        """(A,) the GT box with which it has that value, or -1 if the value is 0."""
        return self._best[1]

    @cached_property
    def best_iou(self) -> Tensor:
        """(A,) each anchor's highest IoU with any GT box."""
        if type(self.metric) is Metric:
            return self.best_value
        return Metric("IoU", self._anchors, self.scene.masked_boxes).compute_max()[0]

    @cached_property
    def _steps_by_language(self) -> dict[str, Steps]:
        return {}

    @property
    def rule_steps(self) -> Steps:
        if (language := get_language()) not in self._steps_by_language:
            self._steps_by_language[language] = self._describe() if self._describe else Steps({})
        return self._steps_by_language[language]

    @cached_property
    def _timeline(self) -> tuple[list[str], Tensor]:
        if self._describe is None:
            return [], torch.full_like(self.gt, UNDECIDED)
        return number_steps(self.rule_steps, self.gt, self.ignored, self._in_crowd)

    @property
    def steps(self) -> list[str]:
        """A sentence per step."""
        if self._describe is None:
            return []
        return list_step_sentences(self.rule_steps, self._timeline[0])[: self._step_limit]

    @property
    def step(self) -> Tensor:
        """(A,) the step that decided each anchor, counted from 1."""
        return self._timeline[1]

    @property
    def picks(self) -> int:
        return self.rule_steps.picks

    def at(self, step: int) -> "Match":
        """The match as it stood after `step` steps; 0 is before the first."""
        if not 0 <= step <= len(self.steps):
            raise ValueError(f"step must be from 0 to {len(self.steps)}, got {step}.")
        is_decided, weights, match = self.step <= step, self.weights, copy.copy(self)
        match.gt, match.identity = (
            self.gt.where(is_decided, -1),
            self.identity.where(is_decided, -1),
        )
        match.ignored, match.weights = self.ignored & is_decided, weights * is_decided
        match.undecided, match._step_limit = ~is_decided, step
        return match

    def why(self, anchor: int | None = None, object: int | None = None) -> str:
        """The reason for one anchor's label, or for the anchors that one GT box got."""
        return explain(self, anchor, object)

    def describe_prediction(self, anchor: int, gt_index: int) -> str:
        """What an anchor predicted, and each term of its metric or cost; "" for a static rule."""
        return self.metric.describe(anchor, gt_index)

    def format_value(self, value: float | Tensor, digits: int = 3) -> str:
        """A value as text, with enough decimals to show on which side of a threshold it lies."""
        per_gt = [] if self.object_thresholds is None else self.object_thresholds.tolist()
        return format_value(value, [*self.thresholds.values(), *per_gt], digits)

    def targets(self) -> Targets:
        """Every anchor's class, regression targets and identity. Points raise ValueError."""
        if self._has_points:
            raise ValueError(
                "targets() gives offsets in units of the anchor's size, and anchor points have no "
                "size. Regress the distances to the edges of match.scene.boxes[match.gt] instead."
            )
        positive, offsets = self.foreground, torch.zeros_like(self.anchors)
        offsets[positive] = encode(self.anchors[positive], self.scene.boxes[self.gt[positive]])
        none = self.gt.new_full((1,), -1)  # goes last, which is where index -1 reads
        classes, ids = torch.cat([self.scene.classes, none]), torch.cat([self.scene.ids, none])
        return Targets(classes[self.gt], offsets, ids[self.identity])

    def __copy__(self) -> "Match":
        """The default copy, without its overhead: every call of a rule makes one."""
        match = object.__new__(type(self))
        vars(match).update(vars(self))
        return match

    def __repr__(self) -> str:
        masks = self.foreground, self.ignored, self.background
        positive, ignored, negative = (f"{int(mask.sum()):,}" for mask in masks)
        counts = f"{positive} positive, {ignored} ignored, {negative} negative"
        return "\n".join(
            [f"Match({self.rule}: {counts}; unmatched GT: {self.lost})", *self.warnings]
        )
