"""Run a function once, and take snapshots of its variables after each statement."""

import dataclasses
import functools
import inspect
import traceback
from collections.abc import Callable, Mapping, Sequence
from types import FrameType

from ..utils.i18n import gettext
from ..utils.timeout import ExecutionTimeout, call_with_timeout
from .arguments import copy_arguments
from .snapshots import Snapshot, take_snapshots
from .source import Source, Statement

MAX_STEPS = 300
MAX_BYTES = 500_000_000
TIMEOUT_SECONDS = 20


@dataclasses.dataclass
class Step:
    statement: Statement
    variables: dict[str, Snapshot]  # after the statement
    previous_variables: dict[str, Snapshot]
    outputs: list[Snapshot]  # what the statement assigned, modified or returned
    entered_body: bool | None = None  # the result of an `if`, `while` or `for` header
    returned_names: list[str] | None = None
    error: str = ""  # the exception that it raised, or the limit that it reached


class RecordingLimitReached(BaseException):
    """Not an `Exception`, so that `except Exception` in the traced function does not catch it."""


class Recorder:
    """Receives trace events, and steps over calls as a debugger does."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.steps: list[Step] = []
        self.frame: FrameType | None = None
        self.current_statement = source.signature
        self.byte_count = 0
        self.limit_message = ""

    def handle_event(self, frame: FrameType, event: str) -> None:
        if self.frame is None and frame.f_code is self.source.code:
            self.frame = frame
            self.append_step()
        elif frame is self.frame and event == "line":
            self.start_statement(self.source.get_statement(frame.f_lineno))
        elif frame is self.frame and event == "return" and not self.limit_message:
            self.append_step()

    def start_statement(self, statement: Statement) -> None:
        if statement != self.current_statement and not self.limit_message:
            if self.current_statement != self.source.signature:
                self.append_step(statement)
            self.current_statement = statement
            megabytes = MAX_BYTES // 10**6
            if len(self.steps) > MAX_STEPS:
                self.limit_message = gettext(
                    "The trace stops here, at the limit of {count} steps.", count=MAX_STEPS
                )
            elif self.byte_count > MAX_BYTES:
                self.limit_message = gettext(
                    "The trace stops here, at the limit of {megabytes} MB.", megabytes=megabytes
                )
        # Raise at a loop header: no bare `except:` in the loop body covers that line.
        line = self.source.lines[statement.lines.start].lstrip()
        if self.limit_message and line.startswith(("for ", "while ")):
            raise RecordingLimitReached

    def append_step(self, next_statement: Statement | None = None) -> None:
        assert self.frame is not None
        statement, code = self.current_statement, self.source.code
        namespace = {
            name: value
            for name in code.co_names
            if name in self.source.names and name in self.frame.f_globals
            if not callable(value := self.frame.f_globals[name]) and not inspect.ismodule(value)
        }
        step = Step(statement, {}, self.steps[-1].variables if self.steps else {}, [])
        for name, value in (namespace | dict(self.frame.f_locals)).items():
            for snapshot in take_snapshots(name, value, code.co_names):
                previous = step.previous_variables.get(snapshot.name)
                if previous and snapshot.is_identical(previous):
                    snapshot = previous
                else:
                    self.byte_count += snapshot.array.nbytes
                step.variables[snapshot.name] = snapshot
                if snapshot is not previous or snapshot.name in statement.writes:
                    step.outputs.append(snapshot)
        ranks = {name: rank for rank, name in enumerate(statement.writes)}
        step.outputs.sort(key=lambda snapshot: ranks.get(snapshot.name, len(ranks)))
        if statement.body_lines:
            next_line = next_statement.lines.start if next_statement else -1
            step.entered_body = next_line in statement.body_lines
        self.steps.append(step)

    def record_result(self, result: object) -> None:
        step = self.steps[-1]
        names = step.statement.returns
        operands = {names[0] if len(names) == 1 and names[0].isidentifier() else "result": result}
        if isinstance(result, tuple) and len(result) == len(names) > 1:
            operands = {
                name if name.isidentifier() else f"result[{index}]": result[index]
                for index, name in enumerate(names)
            }
        snapshots = []
        for name, value in operands.items() if result is not None else ():
            for snapshot in take_snapshots(name, value):
                known = step.variables.get(snapshot.name)
                snapshots.append(known if known and snapshot.is_identical(known) else snapshot)
        step.returned_names = ["None"] if result is None else list(operands)
        step.outputs = list(dict.fromkeys(snapshots + step.outputs))

    def record_error(self, error: Exception) -> None:
        """End at the statement that raised, even if a `finally` or `with` block ran after it."""
        line_numbers = dict(traceback.walk_tb(error.__traceback__))
        if self.frame in line_numbers:
            statement = self.source.get_statement(line_numbers[self.frame])
            while len(self.steps) > 1 and self.steps[-1].statement != statement:
                self.steps.pop()
        step = self.steps[-1]
        unchanged = step.previous_variables.values()
        step.outputs = [snapshot for snapshot in step.outputs if snapshot not in unchanged]
        step.error = f"{type(error).__name__}: {error}"


def record_steps(
    function: Callable[..., object],
    source: Source,
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> list[Step]:
    """Return the steps of one call on copies of the arguments. Step 0 holds the arguments."""
    call = copy_arguments(functools.partial(function, *args, **kwargs))
    recorder, name = Recorder(source), source.code.co_name
    try:
        result = call_with_timeout(call, TIMEOUT_SECONDS, recorder.handle_event, source.code)
    except RecordingLimitReached:
        pass
    except ExecutionTimeout:
        if recorder.steps and not recorder.limit_message:
            recorder.append_step()
            recorder.limit_message = gettext(
                "The trace stops here, at the timeout of {seconds} s.", seconds=TIMEOUT_SECONDS
            )
    except Exception as error:
        if not recorder.steps:  # the arguments do not match the signature
            raise
        if not recorder.limit_message:
            recorder.record_error(error)
    else:
        if recorder.steps and not recorder.limit_message:
            recorder.record_result(result)
    if not recorder.steps:
        raise ValueError(f"The body of {name} did not run. Its result may be cached.")
    recorder.steps[-1].error = recorder.limit_message or recorder.steps[-1].error
    return recorder.steps
