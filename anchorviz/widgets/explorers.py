"""Ready-made widgets: `point_at`, the step-through `play`, and `explore`."""

import textwrap
from collections.abc import Callable, Sequence

import ipywidgets
from torch import Tensor

from ..drawing.charts import histogram, listing, matrix
from ..drawing.match_view import MatchView, as_match
from ..drawing.panel import Panel
from ..drawing.plots import DEFAULT_OUTLINES, MAX_LABELED_ANCHORS, Drawable, draw
from ..explain.formatting import format_rule_name
from ..geometry.types import BoxesLike
from ..matching.match import Match
from ..matching.rule_decorator import run_rule
from ..matching.validation import prepare_inputs
from ..utils.i18n import gettext
from .controls import make_setting_controls
from .live import Live


def has_small_matrix(match: Match) -> bool:
    return 0 < len(match.gt) <= MAX_LABELED_ANCHORS and 0 < len(match.scene.boxes) <= 6


def point_at(*things: Drawable) -> Live:
    """Return the figure of `av.show(*things)` as a widget with tooltips and explanations."""
    return Live(lambda: things)


def play(match: Match, step: int = 0, code: Sequence[str] = ()) -> Live:
    """Return a widget that steps through `match`, from `step`. A small match shows its matrix.

    `code` holds source blocks, and the current one is highlighted: the first for all greedy steps,
    if there are any, then one per later step. Raises ValueError if `step` is out of range.
    """
    last_step = len(as_match(match, "play").steps)
    if not 0 <= step <= last_step:
        raise ValueError(f"step must be from 0 to {last_step}, got {step}.")
    sources = [code] if isinstance(code, str) else code
    blocks = [textwrap.dedent(source).strip("\n").splitlines() for source in sources]

    def draw_step(step: int) -> Drawable:
        state, assigner, focus = match.at(step), format_rule_name(match.rule), None
        caption = state.steps[-1] if step else gettext("No anchor is assigned yet.")
        if 0 < step <= match.picks:
            anchor = int((match.step == step).nonzero()[0])
            focus = "pair", anchor, int(match.gt[anchor])
            equation = MatchView(state).format_metric(*focus[1:])
            caption += "\n" + gettext("{equation}.", equation=equation)
        hides_undecided = focus is not None and has_small_matrix(match)  # the matrix shows them
        only = state.foreground if hides_undecided else None
        panels = [
            draw(
                state,
                gettext(
                    "{assigner}: step {step} of {last_step}",
                    assigner=assigner,
                    step=step,
                    last_step=last_step,
                ),
                focus=focus,
                only=only,
            )
        ]
        if hides_undecided:
            count = int(state.undecided.sum())
            panels[0].note(gettext("undecided anchors: {count} (not drawn)", count=count))
        if has_small_matrix(match):
            panels.append(matrix(state))
            panels[-1].focus = focus
        if blocks:
            panels.append(draw_code(blocks, step, match.picks))
        return *panels, caption

    return Live(draw_step, step=ipywidgets.IntSlider(step, 0, last_step)).stepped("step")


def draw_code(blocks: list[list[str]], step: int, greedy_step_count: int) -> Panel:
    current = max(step - greedy_step_count, 0) if greedy_step_count else step - 1
    block_indices = [index for index, block in enumerate(blocks) for _ in block]
    marked = [row for row, index in enumerate(block_indices) if step and index == current]
    return listing([line for block in blocks for line in block], marked=marked)


def explore(
    rule: Callable[..., object],
    anchors: BoxesLike,
    scene: BoxesLike,
    outlines: int = DEFAULT_OUTLINES,
    **settings: object,
) -> Live:
    """Return a widget for `rule(anchors, scene)`, with draggable GT boxes and a slider per setting.

    Each of `settings` is a slider's initial value, or its (low, high, step); one that has no slider
    is passed to `rule`. Raises ValueError if `rule` is not callable.
    """
    if not callable(rule):
        raise ValueError("rule must be an assigner function: av.explore(av.jde, anchors, scene).")
    controls = make_setting_controls(rule, settings)
    fixed = {name: value for name, value in settings.items() if name not in controls}
    anchors, first_scene = prepare_inputs(anchors, scene)

    def draw_match(boxes: Tensor, **values: object) -> Drawable:
        match = run_rule(rule, anchors, first_scene.with_boxes(boxes), **values, **fixed)
        chart = matrix(match) if has_small_matrix(match) else histogram(match)
        return draw(match, outlines=outlines), chart

    return Live(draw_match, first_scene.boxes, **controls)
