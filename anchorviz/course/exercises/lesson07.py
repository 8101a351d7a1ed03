"""Comparing assigners. The mystery assigner is in ../puzzles.py."""

from typing import Any

from ...drawing.plots import disagreements, draw
from ...matching.rules.greedy import greedy
from ...matching.rules.threshold import threshold
from ...utils.i18n import gettext, gettext_noop
from ..grading.exercise import Exercise, Puzzle
from ..grading.feedback import Feedback

PREDICT_RESCUE = Exercise(
    "predict_rescue",
    [0, -1],
    hint=gettext_noop(
        "A low-quality match makes an anchor positive, but that anchor is assigned to the GT box "
        "with which it has the highest IoU."
    ),
)


def evaluate_separating_scene(answer: Any) -> Feedback | None:
    try:
        anchors, gt_boxes = answer
        first, second = greedy(anchors, gt_boxes), threshold(anchors, gt_boxes, rescue=True)
    except (TypeError, ValueError) as error:
        message = gettext("The answer must be two lists of xyxy boxes: anchors, GT boxes.")
        return Feedback(f"{message}\n{error}")
    if first.gt.tolist() == second.gt.tolist():
        message = gettext("Both assigners give the same assignment on this scene.")
        return Feedback(message, [draw(first), draw(second)])
    if len(first.gt) + len(first.scene.boxes) > 3:
        message = gettext(
            "The assignments differ. Now find such a scene with only three boxes in total."
        )
        return Feedback(message, [disagreements(first, second)])
    return None


MYSTERY = Exercise(
    "mystery", "threshold", hint=gettext_noop("Test it on a scene where the assigners disagree.")
)

EXERCISES = [PREDICT_RESCUE, Puzzle("separate", evaluate_separating_scene), MYSTERY]
