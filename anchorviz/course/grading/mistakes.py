"""Finds the known mistake that reproduces an incorrect answer."""

import contextlib
import io
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import combinations, product
from typing import Any, NamedTuple

from ...utils.i18n import gettext
from .case_result import CaseResult
from .values import are_equal, copy_value, normalize_value

#: Maps a hint, or a tuple of hints for several bugs, to an incorrect answer or a list of them.
type Mistakes = Mapping[Any, Any]


class Mutant(NamedTuple):
    """An incorrect implementation, with one hint per bug."""

    hints: tuple[str, ...]
    function: Callable


def list_mutants(mistakes: Mistakes) -> list[Mutant]:
    return [
        Mutant(hints if isinstance(hints, tuple) else (hints,), function)
        for hints, functions in mistakes.items()
        for function in (functions if isinstance(functions, list) else [functions])
    ]


def combined(
    model: Callable,
    faults: Mapping[str, str | list[str]],
    max_bug_count: int = 2,
    styles: Sequence[str] = ("",),
) -> dict[tuple[str, ...], list[Callable]]:
    """Build the `mistakes` for every combination of up to `max_bug_count` bugs.

    Args:
        model: `model(flags, *arguments)` is a solution with the bugs that the set `flags` names.
        faults: Maps each hint to its space-separated flags, or to a list of such variants.
        styles: Flags for correct implementation choices that change the effect of a bug.
    """
    variants = {hint: [f] if isinstance(f, str) else f for hint, f in faults.items()}
    mistakes: dict[tuple[str, ...], list[Callable]] = {}
    for bug_count in range(1, max_bug_count + 1):
        for hints in combinations(faults, bug_count):
            choices = product(styles, *(variants[hint] for hint in hints))
            mistakes[hints] = [partial(model, set(" ".join(flags).split())) for flags in choices]
    return mistakes


def run_mutant(mutant: Mutant, case: CaseResult) -> object:
    """Return the normalized result of `mutant` on `case`, or the exception that it raised."""
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            return normalize_value(mutant.function(*copy_value(case.arguments)))
    except Exception as error:
        return error


def reproduces_answer(mutant: Mutant, case: CaseResult) -> bool:
    result = run_mutant(mutant, case)
    if case.execution.error is not None:
        return isinstance(result, Exception)
    return are_equal(case.execution.result, result, case.tolerance)


def find_likely_cause(mistakes: Mistakes, shown: CaseResult, cases: list[CaseResult]) -> list[str]:
    """Return the lines that name the bug behind the failure `shown`, or [] if it is uncertain.

    The cause is the mutant with the fewest bugs that reproduces the answer on `cases`.
    """
    completed = [case for case in cases if case.execution.error is None]
    if not completed:  # code that always raises would match any mutant that does
        return []
    # An exception on a few edge cases, such as an empty input, is a separate bug.
    if shown in completed and len(completed) >= 0.75 * len(cases):
        cases = completed
    # Failures go first, because they eliminate most mutants.
    cases = [shown, *sorted(cases, key=lambda case: not case.failure)]
    mutants = sorted(list_mutants(mistakes), key=lambda mutant: len(mutant.hints))
    matches: list[tuple[str, ...]] = []
    for mutant in mutants:
        if matches and len(mutant.hints) > len(matches[0]):
            break
        if all(reproduces_answer(mutant, case) for case in cases):
            matches.append(mutant.hints)
    # If several mutants match, only the bugs that they share are certain.
    shared_hints = [h for h in matches[0] if all(h in m for m in matches)] if matches else []
    if not shared_hints:
        return []

    def affects_shown_case(hint: str) -> bool:
        results = (run_mutant(mutant, shown) for mutant in mutants if mutant.hints == (hint,))
        return not all(are_equal(result, shown.expected, shown.tolerance) for result in results)

    cause = gettext(next(filter(affects_shown_case, shared_hints), shared_hints[0]))
    lines = [gettext("Likely cause: {cause}", cause=cause)]
    return lines if len(matches[0]) == 1 else [*lines, gettext("There is at least one more bug.")]
