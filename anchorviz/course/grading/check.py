"""`av.check`, and the result that a notebook displays."""

import html

from IPython.display import display

from ...drawing.still import show
from ...utils.i18n import gettext
from ..exercises import EXERCISES
from .exercise import Exercise, Puzzle
from .feedback import NOT_ATTEMPTED, Feedback
from .record import CUSTOM_NAME, Record, create_record, publish_record

SYMBOL_COLORS = {"✓": "#1a9e72", "○": "#8a919c", "✗": "#d8569f"}


class CheckResult:
    """The outcome of `av.check`. It is true if the answer passed."""

    def __init__(self, record: Record, feedback: Feedback) -> None:
        self.record, self.name, self.passed = record, record.exercise, record.passed
        self.message, self.panels, self.cause = feedback
        if feedback is NOT_ATTEMPTED:
            self.message = gettext(feedback.message)
        self.symbol = "✓" if self.passed else "○" if feedback is NOT_ATTEMPTED else "✗"

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"{self.symbol} {self.name}: {self.message}"

    def _ipython_display_(self) -> None:
        text = repr(self)
        style = f"border-left:6px solid {SYMBOL_COLORS[self.symbol]};padding:4px 9px;"
        style += "white-space:pre-wrap;font-size:15px"
        content = html.escape(text)
        if self.name.endswith("_bug") and self.cause:  # finding the cause is the exercise
            visible, cause = html.escape(text.removesuffix(self.cause)), html.escape(self.cause)
            summary = html.escape(gettext("Open this after you have tried to find the bug."))
            content = f"{visible}<details><summary>{summary}</summary>{cause}</details>"
        banner = f'<div style="{style}">{content}</div>'
        publish_record(self.record, {"text/plain": text, "text/html": banner})
        if self.panels:
            display(show(*self.panels))


def check(name: str | Exercise | Puzzle, answer: object) -> CheckResult:
    """Check an answer, and record the outcome in the running notebook.

    Args:
        name: An `Exercise`, or the name of an exercise of the course.
        answer: The function or the value that the exercise asks for.

    Returns:
        A result with `.passed` and `.message`. An incorrect answer never raises.

    Raises:
        ValueError: The name is unknown, or the exercise's own solution fails.
    """
    exercise = get_exercise(name)
    feedback: Feedback | None = NOT_ATTEMPTED
    try:
        if answer is not ... and answer is not None:
            feedback = exercise.evaluate(answer)
    except Exception as error:
        if callable(getattr(exercise, "solution", None)):  # the error is not the student's
            raise
        error_text = f"{type(error).__name__}: {error}"
        feedback = Feedback(
            gettext(
                "Your answer could not be evaluated. It caused {error_text}", error_text=error_text
            )
        )
    record_name = exercise.name
    if EXERCISES.get(record_name, exercise) is not exercise:
        record_name = CUSTOM_NAME.format(name=record_name)
    record = create_record(record_name, feedback is None, answer)
    return CheckResult(record, feedback or Feedback(gettext("Correct.")))


def get_exercise(name: object) -> Exercise | Puzzle:
    if isinstance(name, Exercise | Puzzle):
        return name
    if not isinstance(name, str):
        raise TypeError("The first argument must be an exercise or the name of one.")
    if name not in EXERCISES:
        known_names = ", ".join(EXERCISES)
        raise ValueError(
            f"The course has no exercise {name!r}. Its exercises are: {known_names}. "
            "To check your own av.Exercise, pass the object instead of its name."
        )
    return EXERCISES[name]
