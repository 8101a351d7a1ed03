"""The exercise types: a function to write, a value to predict, and an open-ended puzzle."""

import dis
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from numbers import Real
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from ...drawing.panel import Panel
from ...utils.i18n import gettext, join_sentences
from ..messages import translate_message
from .case_result import CaseResult
from .feedback import NOT_ATTEMPTED, Feedback
from .figures import draw_comparison
from .mistakes import Mistakes, find_likely_cause, list_mutants
from .values import (
    MAX_TEXT_LENGTH,
    are_equal,
    convert_to_array,
    find_difference,
    format_value,
    normalize_value,
)

type Cases = Iterable[tuple] | Mapping[str, tuple]


class Puzzle(NamedTuple):
    """An exercise with many correct answers. `evaluate(answer)` returns None for a pass."""

    name: str
    evaluate: Callable[[Any], Feedback | None]


class Exercise:
    """An exercise for `av.check`: a function to write or, without `cases`, a value to predict.

    Args:
        name: The name in progress reports and grades.
        solution: The correct function, or the correct value.
        cases: Argument tuples, smallest first, or a dict that maps a name to each tuple.
        mistakes: Maps a hint to the incorrect function or value that it explains.
        hint: Shown for an incorrect answer that matches none of `mistakes`.
        tolerance: The allowed absolute error. By default, only rounding error is allowed.
        names: The names of the items of a tuple result, or of one result's columns.
        rows: Groups of argument indices. To shrink a failing case, the same row is removed from
            every argument of a group.
        picture: `picture(title, *arguments, result)` returns a Panel that shows a result.
        forbidden: Python functions that an answer must not call, even indirectly. A `solution`
            from anchorviz is always forbidden. A function that is not imported can be given as
            "module.function", with the module that defines it.

    Raises:
        TypeError: `cases` or `mistakes` does not have the form above.
        ValueError: `name` is not text, or a function has no `cases`.
    """

    def __init__(
        self,
        name: str,
        solution: Any,
        cases: Cases | None = None,
        mistakes: Mistakes | None = None,
        *,
        hint: str = "",
        tolerance: float | None = None,
        names: Sequence[str] = (),
        rows: Sequence[Sequence[int]] = (),
        picture: Callable[..., Panel] | None = None,
        forbidden: Sequence[Callable | str] = (),
    ) -> None:
        if not isinstance(name, str) or not name.strip():
            raise ValueError(f"name must be a non-empty string, got {name!r}.")
        self.name, self.solution = name, solution
        self.mistakes = {} if mistakes is None else mistakes
        self.hint, self.tolerance = hint, tolerance
        self.names, self.rows, self.picture = names, rows, picture
        if not isinstance(self.mistakes, Mapping):
            raise TypeError("mistakes must be a dict that maps each hint to an incorrect answer.")
        if not callable(solution):
            if cases is not None:
                raise TypeError("With cases, solution must be a function. Pass it uncalled.")
            return
        self.cases = validate_cases(cases)
        for hints, function in list_mutants(self.mistakes):
            if not callable(function) or not all(isinstance(text, str) for text in hints):
                raise TypeError("mistakes must map each hint to a function: {hint: function}.")
        if inspect.isfunction(solution) and str(solution.__module__).startswith("anchorviz."):
            forbidden = [solution, *forbidden]
        self.forbidden_code = set(map(get_forbidden_code, forbidden))

    def __repr__(self) -> str:
        return f"<Exercise {self.name!r}>"

    def evaluate(self, answer: object) -> Feedback | None:
        """Return the feedback on an incorrect answer, or None for a correct one."""
        if not callable(self.solution):
            return self.evaluate_prediction(normalize_value(answer))
        if not callable(answer):
            return Feedback(
                gettext("Pass the function itself, without parentheses after its name.")
            )
        results = self.run_cases(answer)
        for result in results.values():
            if function_name := result.execution.forbidden_call:
                return Feedback(
                    gettext(
                        "Your answer uses the existing function {function_name}, directly or "
                        "indirectly. In this exercise, write that computation yourself.",
                        function_name=function_name,
                    )
                )
        case_name = next((name for name, result in results.items() if result.failure), None)
        if case_name is None:
            print(next(iter(results.values())).execution.stdout, end="")
            return None
        if is_stub(answer):
            return NOT_ATTEMPTED
        all_results = list(results.values())
        shown = self.shrink_failing_case(results[case_name], all_results)
        print(shown.execution.stdout, end="")
        name = translate_message(case_name)
        heading = gettext("Failed test case: {name}", name=name)
        if shown is not results[case_name]:
            heading = gettext('Failed test case: simplified from the case "{name}"', name=name)
        lines = [heading, self.format_arguments(shown.arguments)]
        lines += shown.describe_failure(self.names)
        cause_lines = []
        if shown.failure in ("value", "shape", "exception"):
            cause_lines = find_likely_cause(self.mistakes, shown, all_results)
        hint = gettext(self.hint)
        lines += cause_lines or [hint and gettext("Hint: {hint}", hint=hint)]
        panels = draw_comparison(shown, self.names, self.picture)
        return Feedback("\n".join(filter(None, lines)), panels, "\n".join(cause_lines))

    def run_case(self, answer: Callable, arguments: tuple) -> CaseResult:
        return CaseResult(self.solution, answer, arguments, self.tolerance, self.forbidden_code)

    def run_cases(self, answer: Callable) -> dict[str, CaseResult]:
        """Run `answer` on every case. Raise ValueError if the solution itself is unusable."""
        results = {}
        for name, arguments in self.cases.items():
            try:
                results[name] = self.run_case(answer, arguments)
            except Exception as error:
                raise ValueError(f"The solution of {self.name!r} fails on case {name}.") from error
            if results[name].failure == "timeout":  # every other case could time out too
                return {name: results[name]}
        if all(result.expected is None for result in results.values()):
            raise ValueError(f"The solution of {self.name!r} returns None for every case.")
        failed_names = [name for name, result in results.items() if result.failure]
        if failed_names and self.run_case(self.solution, self.cases[failed_names[0]]).failure:
            raise ValueError(
                f"The solution of {self.name!r} gives two different results on case "
                f"{failed_names[0]}. It must be deterministic, and its result must support ==."
            )
        return results

    def shrink_failing_case(self, failed: CaseResult, results: list[CaseResult]) -> CaseResult:
        """Remove rows while the failure category stays the same. Append each run to `results`."""
        if failed.failure == "timeout":
            return failed
        for arguments in iter_smaller_cases(failed.arguments, self.rows):
            try:
                result = self.run_case(failed.answer, arguments)
            except Exception:  # the solution rejects these arguments
                continue
            results.append(result)
            if result.failure == "timeout":
                break
            if result.failure == failed.failure:
                return self.shrink_failing_case(result, results)
        return failed

    def format_arguments(self, arguments: tuple) -> str:
        texts = [format_value(normalize_value(value)) for value in arguments]
        try:
            bound = inspect.signature(self.solution).bind(*texts).arguments
            text = ", ".join(f"{name} = {value}" for name, value in bound.items())
        except ValueError:  # a built-in function without a signature
            text = ", ".join(texts)
        is_displayed = 0 < len(text) < 2 * MAX_TEXT_LENGTH
        return gettext("Input: {arguments}", arguments=text) if is_displayed else ""

    def evaluate_prediction(self, answer: object) -> Feedback | None:
        def matches_answer(value: object) -> bool:
            value = normalize_value(value)
            actual, expected = coerce_prediction(answer, value), coerce_prediction(value, value)
            return are_equal(actual, expected, self.tolerance)

        if matches_answer(self.solution):
            return None
        for hint, value in self.mistakes.items():
            if matches_answer(value):
                return Feedback(join_sentences([gettext("Incorrect."), gettext(hint)]))
        expected = normalize_value(self.solution)
        expected = coerce_prediction(expected, expected)
        difference = find_difference(coerce_prediction(answer, expected), expected, self.tolerance)
        assert difference is not None
        if difference.category != "value":
            return Feedback(describe_expected_type(expected))
        sentences = [gettext("Incorrect."), gettext(self.hint)]
        # With two items, the index of the first incorrect one would reveal too much.
        if difference.path and isinstance(expected, list) and len(expected) > 2:
            index = difference.path[0]
            sentences.append(gettext("The first incorrect item is answer[{index}].", index=index))
        return Feedback(join_sentences(sentences))


def get_forbidden_code(function: Callable | str) -> CodeType | str:
    """Return the code object of `function`, or a "module.function" name unchanged."""
    if isinstance(function, str) and "." in function:
        return function
    if callable(function) and (code := getattr(inspect.unwrap(function), "__code__", None)):
        return code
    raise TypeError(
        'forbidden must list functions written in Python, or their "module.function" names, '
        f"got {function!r}."
    )


def validate_cases(cases: Cases | None) -> dict[str, tuple]:
    """Return the cases by name. Unnamed cases are numbered from 1."""
    items = cases.items() if isinstance(cases, Mapping) else enumerate(cases or [], start=1)
    named_cases = {name if isinstance(name, str) else str(name): case for name, case in items}
    if not named_cases:
        raise ValueError("cases must list at least one tuple of arguments, such as [(1, 2)].")
    for name, arguments in named_cases.items():
        if not isinstance(arguments, tuple):
            raise TypeError(f"Case {name} must be a tuple of arguments, such as (x,).")
    return named_cases


def iter_smaller_cases(arguments: tuple, groups: Sequence[Sequence[int]]) -> Iterator[tuple]:
    for group in groups:
        row_count = len(arguments[group[0]])
        for row in range(row_count if row_count > 1 else 0):
            yield tuple(remove_row(v, row) if i in group else v for i, v in enumerate(arguments))


def remove_row(values: Any, index: int) -> object:
    if isinstance(values, list | tuple | str):
        return values[:index] + values[index + 1 :]  # type: ignore[operator]
    return values[[row for row in range(len(values)) if row != index]]


def is_stub(answer: Callable) -> bool:
    """Return whether `answer` reads no argument, and only returns None or raises."""
    code = getattr(answer, "__code__", None)
    if code is None or not set(code.co_names) <= {"NotImplementedError"}:
        return False
    instructions = list(dis.get_instructions(code))
    if any("FAST" in item.opname or "DEREF" in item.opname for item in instructions):
        return False
    constants = [i.argval for i in instructions if "CONST" in i.opname or "INT" in i.opname]
    returns_none = bool(constants) and all(value in (None, ...) for value in constants)
    return returns_none or bool(code.co_names)


def coerce_prediction(answer: object, expected: object) -> object:
    """Remove differences in letter case, surrounding whitespace and list nesting."""
    if isinstance(expected, str):
        name = getattr(answer, "__name__", answer)  # accept av.threshold for "threshold"
        return str(name).strip().lower().removeprefix("av.")
    if isinstance(expected, list):
        array = convert_to_array(answer)
        if array is not None and array.ndim > 1 and array.size == len(expected):
            return answer if np.ndim(expected) > 1 else array.reshape(-1)
        if isinstance(answer, list) and len(answer) == len(expected):
            return [coerce_prediction(*pair) for pair in zip(answer, expected)]
    return answer


def describe_expected_type(expected: object) -> str:
    if isinstance(expected, bool):
        return gettext("The answer must be True or False.")
    if isinstance(expected, Real):
        return gettext("The answer must be a number.")
    if isinstance(expected, np.ndarray):
        return gettext("The answer must be a tensor of shape {shape}.", shape=expected.shape)
    if isinstance(expected, list):
        length = len(expected)
        if all(isinstance(item, Real) for item in expected):
            return gettext(
                "The answer must be a list of numbers, of length {length}.", length=length
            )
        return gettext("The answer must be a list of length {length}.", length=length)
    return gettext("The answer must have type {name}.", name=type(expected).__name__)
