"""The (A, G) matrix that a rule judges by. It is computed in parts, on request."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from ..backends import get_backend
from ..backends.pairs import Pairs
from ..backends.reference import Candidates, PairMetric
from ..geometry.anchors import Anchors, Grid, get_anchor_boxes
from ..geometry.boxes import collapse_inverted
from ..geometry.predictions import Predictions
from ..utils.i18n import gettext, join_sentences
from .formatting import format_value


@dataclass
class Metric:
    """IoU. Subclasses define the other matching metrics."""

    name: str
    anchors: Anchors
    gt_boxes: Tensor

    def compute(self, anchor_index: Tensor, gt_index: Tensor) -> Tensor:
        """The matrix's (n,) rows and (m,) columns, as (n, m)."""
        anchors, gt_boxes = get_anchor_boxes(self.anchors)[anchor_index], self.gt_boxes[gt_index]
        return get_backend(gt_boxes.device).compute_iou_matrix(anchors[None], gt_boxes[None])[0]

    def compute_max(self) -> tuple[Tensor, Tensor]:
        """Each row's maximum and its column, (A,) each; the column is -1 if the maximum is 0."""
        backend = get_backend(self.gt_boxes.device)
        (max_iou,), (gt_index,) = backend.compute_max_iou(self.anchors, self.gt_boxes[None])
        return max_iou, gt_index

    def describe(self, anchor: int, gt_index: int) -> str:
        """The anchor's prediction and the terms of its metric or cost, if the rule uses any."""
        return ""


@dataclass
class StoredMetric(Metric):
    """A matrix that a user's rule supplied."""

    matrix: Tensor

    def compute(self, anchor_index: Tensor, gt_index: Tensor) -> Tensor:
        return self.matrix[anchor_index[:, None], gt_index]

    def compute_max(self) -> tuple[Tensor, Tensor]:
        if not len(self.gt_boxes):
            return super().compute_max()
        value, gt_index = self.matrix.max(1)
        return value, gt_index.where(value > 0, -1)


@dataclass
class AlignmentMetric(Metric):
    """The task-aligned assigner's metric."""

    candidates: Candidates
    evaluate: PairMetric
    predictions: Predictions
    classes: Tensor
    exponents: tuple[float, float]

    def compute_pairs(self, anchor_index: Tensor, gt_index: Tensor) -> Pairs:
        anchors, regions, gt_boxes, boxes = self.candidates
        anchors, boxes = get_anchor_boxes(anchors)[anchor_index], boxes[anchor_index]
        subset = Candidates(anchors, regions[gt_index], gt_boxes[gt_index], boxes)
        rows = slice(0, len(gt_index))
        overlap = get_backend(boxes.device).compute_candidate_overlaps(subset, rows)
        return Pairs(gt_index[:, None], anchor_index, overlap)

    def compute(self, anchor_index: Tensor, gt_index: Tensor) -> Tensor:
        matrix = self.gt_boxes.new_empty(len(anchor_index), len(gt_index))
        for rows in get_backend(matrix.device).split(len(anchor_index), len(gt_index)):
            matrix[rows] = self.evaluate(self.compute_pairs(anchor_index[rows], gt_index)).T
        return matrix

    def compute_max(self) -> tuple[Tensor, Tensor]:
        return get_backend(self.gt_boxes.device).compute_max_metric(self.candidates, self.evaluate)

    def describe(self, anchor: int, gt_index: int) -> str:
        overlap = float(self.compute_pairs(*self.classes.new_tensor([[anchor], [gt_index]])).value)
        score = float(self.predictions.get_scores(anchor, self.classes[gt_index]))
        alpha, beta = self.exponents
        metric, ciou = format_value(score**alpha * overlap**beta), format_value(overlap)
        terms = gettext(
            "The alignment metric is {score:.3g}^{alpha:g} x {ciou}^{beta:g} = {metric}.",
            score=score,
            alpha=alpha,
            ciou=ciou,
            beta=beta,
            metric=metric,
        )
        return join_sentences([describe_prediction(self.predictions.boxes[anchor], score), terms])


@dataclass
class SimOtaMetric(Metric):
    """Its matrix is the IoU of the predictions, because figures need values in [0, 1]."""

    compute_costs: Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]
    predictions: Predictions
    classes: Tensor
    grid: Grid
    radius: float

    @cached_property
    def iou(self) -> Metric:
        return Metric(self.name, collapse_inverted(self.predictions.boxes), self.gt_boxes)

    def compute(self, anchor_index: Tensor, gt_index: Tensor) -> Tensor:
        return self.iou.compute(anchor_index, gt_index)

    def compute_max(self) -> tuple[Tensor, Tensor]:
        return self.iou.compute_max()

    def describe(self, anchor: int, gt_index: int) -> str:
        anchor_index, rows = self.classes.new_tensor([[anchor], [gt_index]])
        scores, iou = self.predictions.scores[anchor_index], self.compute(anchor_index, rows)
        class_cost, iou_cost = map(float, self.compute_costs(scores, self.classes[rows], iou))
        score = float(self.predictions.get_scores(anchor, self.classes[gt_index]))
        cost, backend = class_cost + iou_cost, get_backend(rows.device)
        sentences = [
            describe_prediction(self.predictions.boxes[anchor], score),
            gettext(
                "The cost is {class_cost:.2f} (class) + {iou_cost:.2f} (IoU) = {cost:.2f}.",
                class_cost=class_cost,
                iou_cost=iou_cost,
                cost=cost,
            ),
        ]
        nearby, (is_near,) = backend.find_center_anchors(
            self.grid, self.gt_boxes[rows], self.radius
        )
        if anchor not in nearby[is_near].tolist():
            sentences.append(
                gettext("It is outside this GT box's center region, which adds 1,000,000.")
            )
        return join_sentences(sentences)


@dataclass
class DetrMetric(Metric):
    """Its matrix is the IoU of the predictions, because figures need values in [0, 1]."""

    terms: tuple[Tensor, Tensor, Tensor]  # probability, L1 and GIoU, (G, Q) each
    weights: tuple[float, float, float]

    def describe(self, anchor: int, gt_index: int) -> str:
        values = [float(term[gt_index, anchor]) for term in self.terms]
        class_cost, l1_cost, giou_cost = (x * weight for x, weight in zip(values, self.weights))
        score, cost = values[0], class_cost + l1_cost + giou_cost
        terms = gettext(
            "The cost is {class_cost:.2f} (class) + {l1_cost:.2f} (L1) + {giou_cost:.2f} (GIoU) "
            "= {cost:.2f}.",
            class_cost=class_cost,
            l1_cost=l1_cost,
            giou_cost=giou_cost,
            cost=cost,
        )
        return join_sentences(
            [describe_prediction(get_anchor_boxes(self.anchors)[anchor], score), terms]
        )


def describe_prediction(box: Tensor, score: float) -> str:
    x1, y1, x2, y2 = box.tolist()
    return gettext(
        "It predicts the box [{x1:.0f}, {y1:.0f}, {x2:.0f}, {y2:.0f}], "
        "with score {score:.3g} for the GT class.",
        x1=x1,
        y1=y1,
        x2=x2,
        y2=y2,
        score=score,
    )
