"""Diagnosing datasets. The broken datasets are in ../puzzles.py."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from ...auditing.audit import audit
from ...drawing.plots import draw
from ...geometry.anchors import Grid
from ...geometry.scene import Scene
from ...geometry.validation import to_size
from ...utils.i18n import gettext, gettext_noop, join_sentences
from ..grading.exercise import Exercise, Puzzle
from ..grading.feedback import Feedback
from ..grading.values import are_equal
from ..puzzles import create_correct_dataset

DIAGNOSE = Exercise(
    "diagnose",
    [4, 2, 5, 1, 3],
    hint=gettext_noop("Look at the drawn GT boxes first, and then at their sizes."),
)


def evaluate_scenes(letter: str, answer: object) -> Feedback | None:
    expected_scenes = create_correct_dataset(letter)
    scenes, count = list(answer) if isinstance(answer, Iterable) else [], len(expected_scenes)
    if len(scenes) != count or not all(isinstance(scene, Scene) for scene in scenes):
        return Feedback(
            gettext("The answer must be a list of all {count} scenes, in their order.", count=count)
        )
    for index, (scene, expected) in enumerate(zip(scenes, expected_scenes)):
        pixels, expected_pixels = np.asarray(scene.image), np.asarray(expected.image)
        size, expected_size = scene.size, expected.size
        if not are_equal(scene.boxes, expected.boxes):
            message = gettext("The GT boxes of scene {index} are incorrect.", index=index)
        elif size != expected_size:
            message = gettext(
                "The image of scene {index} has size {size} instead of {expected_size}.",
                index=index,
                size=size,
                expected_size=expected_size,
            )
        elif np.array_equal(pixels, expected_pixels[::-1, ::-1]):
            message = gettext("The image of scene {index} is upside down.", index=index)
        elif not np.array_equal(pixels, expected_pixels):
            message = gettext("The image of scene {index} is incorrect.", index=index)
        else:
            continue
        return Feedback(
            message, [draw(scene, gettext("yours")), draw(expected, gettext("expected"))]
        )
    return None


def evaluate_anchors(letter: str, max_count: int, anchors: object) -> Feedback | None:
    if not isinstance(anchors, Grid) or to_size(anchors.scene) != (576, 320):
        return Feedback(
            gettext(
                "The answer must be av.grid((576, 320), stride, shapes), "
                "or a suggestion's .anchors."
            )
        )
    if (count := len(anchors)) > max_count:
        return Feedback(
            gettext(
                "Your grid has {count:,} anchors, but the limit is {max_count:,}.",
                count=count,
                max_count=max_count,
            )
        )
    if (anchors.boxes[:, 2:] == anchors.boxes[:, :2]).all():
        return Feedback(
            gettext("Points have no area, so their IoU is 0. Use av.grid to make anchor boxes.")
        )
    report = audit(create_correct_dataset(letter), anchors)
    if report.coverage < 0.9:
        sentences = [report.verdict, gettext("At most 10% of the GT boxes may be unmatched.")]
        return Feedback(join_sentences(sentences), [report.scatter()])
    return None


EXERCISES = [
    DIAGNOSE,
    Puzzle("mend_A", partial(evaluate_scenes, "A")),
    Puzzle("mend_B", partial(evaluate_scenes, "B")),
    Puzzle("mend_C", partial(evaluate_anchors, "C", 16_000)),
    Puzzle("mend_D", partial(evaluate_anchors, "D", 200_000)),
    Puzzle("mend_E", partial(evaluate_scenes, "E")),
]
