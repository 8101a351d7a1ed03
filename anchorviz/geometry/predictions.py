"""A network's output, for the assigners that read it."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .scene import Scene
from .types import ArrayLike, BoxesLike
from .validation import MAX_COORDINATE, to_tensor, to_xyxy


class Predictions(NamedTuple):
    """What the network predicts at each anchor."""

    boxes: Tensor  # (A, 4) xyxy pixels
    scores: Tensor  # (A, classes) probabilities, or (A, 1) if one score serves every class

    def get_scores(self, anchor_index: Tensor | int, class_ids: Tensor) -> Tensor:
        """The arguments broadcast. Padding, of class -1, reads class 0."""
        return self.scores[anchor_index, class_ids.clamp(0, self.scores.shape[1] - 1)]


def to_predictions(
    boxes: BoxesLike, scores: ArrayLike, anchor_count: int, scene: Scene, allow_nan: bool = False
) -> Predictions:
    """A validated copy. An untrained network can predict an inverted box, so that is allowed."""
    boxes = to_xyxy(boxes, "boxes", scene.device).detach()
    scores = to_tensor(scores, "scores", scene.device).detach()
    if len(boxes) != anchor_count or scores.shape[:1] != (anchor_count,) or scores.ndim > 2:
        raise ValueError(
            f"boxes and scores need one row for each of the {anchor_count} anchors, got shapes "
            f"{tuple(boxes.shape)} and {tuple(scores.shape)}."
        )
    boxes, scores = boxes.clone(), scores.clone()
    class_count = scores.shape[1] if scores.ndim == 2 else math.inf
    if anchor_count and not are_valid_on_cpu(boxes, scores, scene.classes, class_count):
        checked = (
            (boxes.nan_to_num(0, 0, 0), scores.nan_to_num(0)) if allow_nan else (boxes, scores)
        )
        validate_predictions(*checked, scene.classes, class_count)
    return Predictions(boxes, scores if scores.ndim == 2 else scores[:, None])


def are_valid_on_cpu(boxes: Tensor, scores: Tensor, classes: Tensor, class_count: float) -> bool:
    """A quick test. If it is False, `validate_predictions` decides, and names the cause."""
    return bool(
        scores.is_cpu
        and classes.numpy().max(initial=0) < class_count
        and np.abs(boxes.numpy()).max() < MAX_COORDINATE
        # As unsigned integers, negative floats and NaN are also above 1.0, so one pass is enough.
        and scores.numpy().view(np.uint32).max() <= np.float32(1).view(np.uint32)
    )


def validate_predictions(
    boxes: Tensor, scores: Tensor, classes: Tensor, class_count: float
) -> None:
    if not class_count:
        raise ValueError("scores has 0 columns, but needs one for each class.")
    statistics = [*boxes.aminmax(), *scores.aminmax()]
    statistics += [classes.amax().float()] if len(classes) else []
    low, high, min_score, max_score, *max_class = torch.stack(statistics).tolist()
    if not -MAX_COORDINATE < low <= high < MAX_COORDINATE:
        row = int((~(boxes.abs() < MAX_COORDINATE)).nonzero()[0, 0])
        raise ValueError(f"boxes row {row}, {boxes[row].tolist()}, is not finite.")
    if math.isnan(min_score):
        row = int(scores.isnan().nonzero()[0, 0])
        raise ValueError(f"scores row {row} is NaN. Has the network diverged?")
    if min_score < 0 or max_score > 1:
        raise ValueError(
            f"scores must lie in [0, 1], got [{min_score:.3g}, {max_score:.3g}]. If they are "
            "logits, apply a sigmoid or a softmax."
        )
    if max_class and max_class[0] >= class_count:
        raise ValueError(f"scores has {class_count} columns: too few for class {max_class[0]:.0f}.")
