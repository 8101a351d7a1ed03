"""The result of one test case, and the description of its failure."""

import contextlib
import io
import time
from collections.abc import Callable, Collection, Sequence
from types import CodeType

import numpy as np

from ...utils.i18n import gettext
from ...utils.timeout import ExecutionTimeout
from .execution import execute_answer
from .values import (
    Difference,
    are_equal,
    copy_value,
    describe_tensor,
    find_difference,
    format_value,
    normalize_value,
    summarize_value,
)

CASE_TIMEOUT_SECONDS = 3.0  # extended if the solution itself is slow


class CaseResult:
    """Runs `solution` and `answer` on the same arguments. An error in `solution` propagates."""

    def __init__(
        self,
        solution: Callable,
        answer: Callable,
        arguments: tuple,
        tolerance: float | None,
        forbidden_code: Collection[CodeType | str] = (),
    ) -> None:
        self.answer, self.arguments, self.tolerance = answer, arguments, tolerance
        solution_arguments, start_time = copy_value(arguments), time.monotonic()
        with contextlib.redirect_stdout(io.StringIO()):
            result = solution(*solution_arguments)
            self.expected = normalize_value(result)
        self.timeout_seconds = CASE_TIMEOUT_SECONDS + 5 * (time.monotonic() - start_time)
        self.returns_tuple = isinstance(result, tuple)
        self.allows_modification = not are_equal(solution_arguments, arguments, tolerance=0)
        self.execution = execute_answer(answer, arguments, self.timeout_seconds, forbidden_code)
        self.difference = find_difference(self.execution.result, self.expected, tolerance)

    @property
    def failure(self) -> str:
        """The category of the failure, or "" if the case passed."""
        if isinstance(self.execution.error, ExecutionTimeout):
            return "timeout"
        if self.execution.error is not None:
            return "exception"
        if self.execution.modified_arguments and not self.allows_modification:
            return "modification"
        if self.difference is None:
            return ""
        if self.execution.result is None or self.execution.result is ...:
            return "no_result"
        return self.difference.category

    def describe_failure(self, names: Sequence[str]) -> list[str]:
        """Return the lines of feedback. `names` label the results, or one result's columns."""
        execution, seconds = self.execution, self.timeout_seconds
        if self.failure == "timeout":
            text = gettext(
                "Your function timed out after {seconds:.0f} s. Look for an infinite loop.",
                seconds=seconds,
            )
        elif execution.error is not None:
            return [*describe_error(execution.error), execution.format_location()]
        elif self.failure == "modification":
            text = gettext(
                "Your function modified its input. Work on a copy, or avoid in-place operations."
            )
            execution = execute_answer(self.answer, self.arguments, seconds, (), True)
        elif self.failure == "no_result":
            text = gettext("Your function returned None. Check its return statement.")
        else:
            assert self.difference is not None
            text = describe_difference(self.difference, names)
        # The line that returns an incorrect value is rarely the line with the bug.
        return [text] if self.failure == "value" else [text, execution.format_location()]


def describe_error(error: BaseException) -> list[str]:
    if isinstance(error, NotImplementedError) and not error.args:  # torch's have a message
        return [
            gettext("Your function reached `raise NotImplementedError`. Return your result there.")
        ]
    error_text = f"{type(error).__name__}: {error}".rstrip(":. ")
    lines = [gettext("Your function raised {error_text}.", error_text=error_text)]
    if "bitwise_and" in error_text or "bitwise_or" in error_text:
        lines.append(gettext("Put parentheses around each comparison, as in (a > b) & (a < c)."))
    if "Boolean value of Tensor with more than one value" in error_text:
        lines.append(
            gettext(
                "Python's `and`, `or`, `not`, `if`, `min`, `max` and `a < b < c` do not work "
                "element by element. To combine masks, use & or |, with parentheses: "
                "(a > b) & (a < c). To choose values, use torch.where, torch.minimum or "
                "torch.maximum."
            )
        )
    return lines


def describe_difference(difference: Difference, names: Sequence[str]) -> str:
    actual, expected = summarize_value(difference.actual), summarize_value(difference.expected)
    if difference.category == "type" and isinstance(difference.expected, np.ndarray):
        expected = describe_tensor(difference.expected)
    elif actual == expected:  # two long values of equal size
        actual, expected = format_value(difference.actual), format_value(difference.expected)
    if not difference.path:
        # Translators: {actual} and {expected} are values, or phrases such as "3 items".
        return gettext(
            "Your function returned {actual}, but it should return {expected}.",
            actual=actual,
            expected=expected,
        )
    element = format_path(difference.path, names)
    return gettext(
        "Incorrect output: {element} is {actual}, but it should be {expected}.",
        element=element,
        actual=actual,
        expected=expected,
    )


def format_path(path: tuple, names: Sequence[str]) -> str:
    """Format the location of a mismatch, such as "result[2, 0]" or "tconf[0, 1, 2, 3]"."""
    subscripts = [repr(key) if isinstance(key, list) else f"[{key!r}]" for key in path]
    first_key = path[0]
    if isinstance(first_key, int) and 0 <= first_key < len(names):
        return "".join([names[first_key], *subscripts[1:]])
    text = "".join(["result", *subscripts])
    if isinstance(first_key, list) and first_key[-1] < len(names):
        return f"{text} ({names[first_key[-1]]})"
    return text
