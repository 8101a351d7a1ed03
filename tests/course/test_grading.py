"""A teacher's own exercises, and the feedback that every exercise shares."""

import math
import random
import re
import sys
import threading
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pytest
import torch

import anchorviz as av
from anchorviz.course.grading import case_result
from anchorviz.course.grading.mistakes import combined


@dataclass
class Pair:
    first: object
    second: object


def check_value(expected, answer):
    return av.check(av.Exercise("own", lambda x: expected, [(1,)]), lambda x: x and answer)


@pytest.mark.parametrize(
    "expected, answer",
    [
        (3, 3.0),
        (0.1 + 0.2, torch.tensor([[0.3]])),
        (0.5, Fraction(1, 2)),
        (math.factorial(30), math.factorial(30)),
        (math.nan, np.float32("nan")),
        (True, torch.tensor(True)),
        ("a b", "a b"),
        ([1, 2], (1, 2)),
        ([0, 1], range(2)),
        ([[1], [2, 3]], [torch.tensor([1]), np.array([2, 3])]),
        (["a", None], np.array(["a", None])),
        ((torch.ones(2), "x"), ([1, 1], "x")),
        (torch.ones(2, 2), [torch.ones(2, requires_grad=True)] * 2),
        (torch.ones(2), torch.ones(2, dtype=torch.bfloat16)),
        (torch.zeros(0, 4), []),
        ({"a": torch.ones(2)}, {"a": [1, 1]}),
        ({1, 2}, frozenset([2, 1])),
        (Pair(torch.ones(2), 1), Pair(torch.ones(2), 1)),
    ],
)
def test_correct_value_passes_in_any_container(expected, answer):
    assert check_value(expected, answer).message == "Correct."


@pytest.mark.parametrize(
    "expected, answer, expected_text",
    [
        (3, 4, "returned 4, but it should return 3."),
        (100_000, 100_001.0, "returned 100001, but it should return 100000"),
        (math.factorial(30), math.factorial(30) + 1, "should return"),
        (2e-5, 7e-5, "returned 7e-05, but it should return 2e-05."),
        pytest.param(1.0, 10**400, "should return 1.", id="huge"),
        (1.0, math.nan, "returned nan"),
        (1, "1", "returned '1', but it should return 1."),
        ("cat", "Cat", "returned 'Cat', but it should return 'cat'."),
        ("cat", torch.ones(2), "should return 'cat'"),
        (["a", "b"], "ab", "returned 'ab'"),
        ([1, 2], [1], "returned [1], but it should return [1, 2]."),
        ([[1], [2, 3]], [[1], [2, 4]], "result[1][1] is 4, but it should be 3."),
        ((1, "x"), (1, "y"), "result[1] is 'y', but it should be 'x'."),
        (torch.eye(2), torch.ones(2, 2), "result[0, 1] is 1, but it should be 0."),
        (torch.eye(2), torch.ones(4), "should return a tensor of shape (2, 2)."),
        (torch.eye(2), [[1, 0], [0]], "should return a tensor of shape (2, 2)."),
        (torch.zeros(2), torch.zeros(2, 1), "returned a tensor of shape (2, 1)"),
        ({"a": 1}, {"a": 2}, "result['a'] is 2, but it should be 1."),
        ({"a": 1}, {"b": 1}, "returned {'b': 1}, but it should return {'a': 1}."),
        ({1, 2}, {1}, "returned {1}, but it should return {1, 2}."),
        (Pair(1, 2), Pair(1, 3), "result['second'] is 3"),
    ],
)
def test_incorrect_value_is_described(expected, answer, expected_text):
    result = check_value(expected, answer)
    assert not result.passed and expected_text in result.message


@pytest.mark.parametrize(
    "create, expected_text",
    [
        (lambda: av.Exercise(abs, "abs", [(1,)]), "non-empty string"),
        (lambda: av.Exercise("a", abs, [(1,)], forbidden=[abs]), "written in Python"),
        (lambda: av.Exercise("a", abs), "at least one tuple"),
        (lambda: av.Exercise("a", abs, [1, 2]), "Case 1 must be"),
        (lambda: av.Exercise("a", abs(1), [(1,)]), "must be a function"),
        (lambda: av.Exercise("a", abs, [(1,)], {abs: "hint"}), "hint to a function"),
        (lambda: av.check(av.Exercise("a", abs, [(1,), ("x",)]), abs), "fails on case 2"),
        (lambda: av.check(av.Exercise("a", list.sort, [([1],)]), sorted), "returns None"),
        (
            lambda: av.check(av.Exercise("a", random.random, [()]), lambda: 2),
            "two different results",
        ),
        (lambda: av.check("area", abs), "pass the object"),
        (lambda: av.check(abs, "iou"), "first argument"),
    ],
)
def test_invalid_exercise_raises(create, expected_text):
    with pytest.raises((TypeError, ValueError), match=expected_text):
        create()


def compute_total(values):
    return sum(values)


def compute_total_with_bugs(bugs, values):
    values = values[1:] if "first" in bugs else values
    return sum(abs(value) if "sign" in bugs else value for value in values)


TOTAL = av.Exercise(
    "total",
    compute_total,
    [([0, 1],), ([0, -2],), ([4, 5, 6],), ([],)],
    combined(compute_total_with_bugs, {"it skips the first.": "first", "it drops signs.": "sign"}),
    hint="Add them all.",
    rows=[[0]],
)


def test_failing_case_is_shrunk_and_cause_is_named():
    assert av.check(TOTAL, lambda values: sum(values[1:])).message == (
        'Failed test case: simplified from the case "3"\n'
        "Input: values = [6]\n"
        "Your function returned 0, but it should return 6.\n"
        "Likely cause: it skips the first."
    )


def test_cause_must_reproduce_every_case():
    message = av.check(TOTAL, lambda values: sum(map(abs, values)) if values else -1).message
    assert "Likely cause" not in message and message.endswith("Hint: Add them all.")


def test_bug_that_affects_shown_case_is_named():
    exercise = av.Exercise("total", compute_total, [([0, -2],), ([4, 5],)], TOTAL.mistakes)
    message = av.check(exercise, lambda values: sum(map(abs, values[1:]))).message
    assert message.endswith("Likely cause: it drops signs.\nThere is at least one more bug.")


def test_ambiguous_cause_is_not_named():
    exercise = av.Exercise(
        "a", abs, [(2,)], {"doubled": lambda x: 2 * x, "squared": lambda x: x**2}
    )
    assert "Likely cause" not in av.check(exercise, lambda x: x + 2).message


def raise_index_error(values):
    try:
        return values[9]  # the bug
    finally:
        values = None


def omit_return(values):
    sum(values)  # the bug


def modify_input(values):
    result = sum(values)
    values.append(0)  # the bug
    return result


def call_exit(values):
    sys.exit(len(values))  # the bug


def recurse_forever(values):
    return recurse_forever(values)  # the bug


@pytest.mark.parametrize(
    "answer, expected_text",
    [
        (raise_index_error, "raised IndexError"),
        (omit_return, "returned None"),
        (modify_input, "modified its input"),
        (call_exit, "raised SystemExit"),
        (recurse_forever, "raised RecursionError"),
    ],
)
def test_failure_shows_student_line(answer, expected_text):
    message = av.check(TOTAL, answer).message
    assert expected_text in message and re.search(r"See line \d+: .*# the bug", message)
    assert av.check(TOTAL, compute_total).passed  # the cases are unharmed


def test_input_may_be_modified_if_solution_does():
    exercise = av.Exercise("pop", lambda values: values.pop(), [([1, 2],)])
    assert av.check(exercise, list.pop).passed


def test_only_stub_is_not_attempted():
    def return_nothing(values): ...

    def raise_not_implemented(values):
        raise NotImplementedError

    for answer in (return_nothing, raise_not_implemented, ..., None):
        assert av.check(TOTAL, answer).message == "Not attempted yet."
    assert "returned 7" in av.check(TOTAL, lambda values: 7).message
    assert "without parentheses" in av.check(TOTAL, 7).message


def get_step():
    return 1


def print_forever(values):
    while len(values) < 9:  # the bug
        print("at", get_step())


def catch_all_exceptions(values):
    while len(values) < 9:  # the bug
        try:
            for _ in range(3):
                get_step()
        except BaseException:
            continue


def yield_forever(values):
    while len(values) < 9:  # the bug
        yield get_step()


@pytest.mark.parametrize("answer", [print_forever, catch_all_exceptions, yield_forever])
def test_infinite_loop_times_out_outside_main_thread(answer, monkeypatch, capsys):
    monkeypatch.setattr(case_result, "CASE_TIMEOUT_SECONDS", 0.4)
    results = []
    thread = threading.Thread(target=lambda: results.append(av.check(TOTAL, answer)), daemon=True)
    thread.start()
    thread.join(60)
    assert re.search(r"infinite loop\.\nSee line \d+: while .*# the bug", results[0].message)
    if answer is print_forever:
        assert capsys.readouterr().out == "at 1\n" * 20 + "… (output truncated)\n"


def test_stdout_is_printed_once_for_shown_case(capsys):
    tracer = sys.gettrace()
    av.check(TOTAL, lambda values: print(values) or sum(values[1:]))
    assert capsys.readouterr().out == "[6]\n"
    assert sys.gettrace() is tracer


def test_prediction_feedback():
    exercise = av.Exercise("prediction", ["near", 2, 0.5], mistakes={"Closer.": ["far", 2, 0.5]})
    assert av.check(exercise, (" Near", torch.tensor(2), 1 / 2)).passed
    assert av.check(exercise, ["far", 2, 0.5]).message == "Incorrect. Closer."
    assert av.check(exercise, ["near", 2, 0.51]).message.endswith("incorrect item is answer[2].")
    assert av.check(exercise, "near").message.endswith("a list of length 3.")


def test_tables_highlight_first_mismatch():
    expected = torch.arange(2 * 20 * 20).view(2, 20, 20)
    result = check_value(expected, expected.where(expected != 727, -7))
    assert "result[1, 16, 7] is -7, but it should be 727" in result.message
    ((actual_panel, expected_panel),) = result.panels
    for panel, number in ((actual_panel, "-7"), (expected_panel, "727")):
        assert panel.title.endswith("part of result[1]")
        texts = {mark.text: (mark.x, mark.y) for mark in panel.marks if hasattr(mark, "text")}
        assert texts[number] == (texts["[7]"][0], texts["[16]"][1])
        ((x1, y1, x2, y2),) = panel.marks[-1].xy  # the one highlight
        assert texts[number] == pytest.approx(((x1 + x2) / 2, (y1 + y2) / 2))


def test_forbidden_function_fails_and_own_solution_passes():
    exercise = av.Exercise("a", compute_total, [([1, 2],)], forbidden=[get_step])
    assert av.check(exercise, compute_total).passed
    assert "function get_step" in av.check(exercise, lambda v: sum(v) * get_step()).message


def test_picture_that_cannot_show_the_difference_is_drawn_once():
    def draw_input(title, x, result):
        return av.Panel((9, 9), title).boxes([[0, 0, x, x]])

    exercise = av.Exercise("a", lambda x: [x, x], [(2,)], picture=draw_input)
    pictures, tables = av.check(exercise, lambda x: [x, 0]).panels
    assert [panel.title for panel in pictures] == ["expected"] and len(tables) == 2
