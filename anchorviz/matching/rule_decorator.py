"""`av.rule`, which makes an assigner of one function. It may be yours:

    @av.rule
    def max_iou(anchors, scene, iou_threshold=0.3):
        iou, gt_index = av.iou(anchors, scene).max(dim=1)  # (A,) each
        return torch.where(iou > iou_threshold, gt_index, -1)

To explain its steps, the function returns a Match instead. `anchors` may be a Grid or a tensor;
`av.iou` and `av.convert(anchors, "xyxy", "cxcywh")` take either.
"""

import copy
import functools
from collections.abc import Callable
from typing import Any, Concatenate, Protocol

from ..explain.causes import RuleCall
from ..geometry.anchors import Anchors
from ..geometry.scene import Scene
from ..geometry.types import BoxesLike
from .match import UNNAMED_RULE, Match
from .settings import get_settings, get_signature
from .validation import prepare_inputs


class Rule[**P](Protocol):
    __name__: str

    def __call__(
        self, anchors: BoxesLike, scene: BoxesLike, *args: P.args, **kwargs: P.kwargs
    ) -> Match: ...


def rule[**P](function: Callable[Concatenate[Any, Scene, P], Any]) -> Rule[P]:
    """Validate the function's inputs, and turn its result into a Match.

    The function gets anchors (a Grid, (A, 4) boxes or (A, 2) points) and a Scene, whose padding
    rows have zero area. It returns (A,) GT indices or -1, or a Match. The match records the call,
    so that `why` can repeat it to find the cause of an unmatched GT box.
    """
    return decorate(function, prepare_inputs)


def prediction_rule[**P](function: Callable[Concatenate[Any, Scene, P], Any]) -> Rule[P]:
    """`rule`, for a function whose anchors are predicted boxes, and so may be invalid."""
    return decorate(function, functools.partial(prepare_inputs, are_predictions=True))


def decorate(function: Callable, prepare: Callable[..., tuple[Anchors, Scene]]) -> Rule:
    names, known = list(get_signature(function).parameters), get_settings(function)

    def run_validated(anchors: Anchors, scene: Scene, *args: Any, **kwargs: Any) -> Match:
        masked_scene = scene._replace(boxes=scene.masked_boxes)
        try:
            result = function(anchors, masked_scene, *args, **kwargs)
        except IndexError:
            if len(scene.boxes):
                raise
            return Match.from_empty(anchors, scene, UNNAMED_RULE)  # torch has no max of nothing
        if result is None:
            raise ValueError("The rule returned None. Return a Match, or each anchor's GT index.")
        match = copy.copy(result) if isinstance(result, Match) else Match(anchors, scene, result)
        if match.scene is masked_scene:
            match.scene = scene
        return match

    @functools.wraps(function)
    def decorated(*args: Any, **kwargs: Any) -> Match:
        args += tuple(kwargs.pop(name) for name in names[len(args) : 2] if name in kwargs)
        if len(args) < 2:
            raise TypeError(f"The rule needs two inputs: {' and '.join(names[:2])}.")
        (anchors, scene), args = prepare(*args[:2]), args[2:]
        match = run_validated(anchors, scene, *args, **kwargs)
        if match.rule == UNNAMED_RULE and getattr(function, "__name__", "").isidentifier():
            match.rule = function.__name__
        settings = kwargs | dict(zip(names[2:], args))
        default_counts = {
            name: int(default)
            for name, (default, setting) in known.items()
            if setting.counts_candidates and settings.get(name, default) < default
        }
        has_predictions = match.predictions is not None
        if match.predictions and match.rule_call is None:  # the caller may change its own tensors
            copies = {
                "boxes": match.predictions.boxes,
                "scores": match.predictions.scores.squeeze(1),
            }
            settings |= {name: copies[name] for name in copies if name in settings}
        match.rule_call = RuleCall(decorated, anchors, settings, default_counts, has_predictions)
        return match

    # functools.wraps copies these to a user's wrapper, so `decorated` identifies the real one.
    vars(decorated).update(run_validated=run_validated, decorated=decorated)
    return decorated


def run_rule(function: Callable, anchors: BoxesLike, scene: BoxesLike, **settings: object) -> Match:
    """Call any function as a rule."""
    if not callable(function):
        raise ValueError("Give the rule itself, such as av.jde, and not the match that it made.")
    is_decorated = getattr(function, "decorated", None) is function
    return (function if is_decorated else rule(function))(anchors, scene, **settings)
