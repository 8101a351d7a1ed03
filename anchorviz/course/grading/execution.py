"""Calls a student's function once, and records its result, output, error and last line."""

import contextlib
import io
import linecache
import sys
import traceback
from collections.abc import Callable, Collection
from dataclasses import dataclass
from types import CodeType, FrameType

from ...utils.i18n import gettext
from ...utils.timeout import ExecutionTimeout, call_with_timeout
from .values import are_equal, copy_value, normalize_value

MAX_OUTPUT_LINES, MAX_OUTPUT_CHARACTERS = 20, 10_000  # per call


class BoundedOutput(io.StringIO):
    """Stores only the start of stdout, since an infinite loop may print without limit."""

    def write(self, text: str) -> int:
        return super().write(text) if self.tell() <= MAX_OUTPUT_CHARACTERS else len(text)

    def get_truncated_text(self) -> str:
        lines = self.getvalue()[:MAX_OUTPUT_CHARACTERS].splitlines()[:MAX_OUTPUT_LINES]
        text = "".join(line + "\n" for line in lines)
        return text + gettext("… (output truncated)") + "\n" if len(text) < self.tell() else text


@dataclass
class Execution:
    result: object = None  # normalized
    error: BaseException | None = None
    modified_arguments: bool = False
    forbidden_call: str = ""  # the name of a forbidden function that was called
    stdout: str = ""
    location: tuple[str, int] | None = None  # the file and line number to show to the student

    def format_location(self) -> str:
        if not self.location or not (code := linecache.getline(*self.location).strip()):
            return ""
        line_number = self.location[1]
        return gettext("See line {line_number}: {code}", line_number=line_number, code=code)


def execute_answer(
    answer: Callable,
    arguments: tuple,
    timeout_seconds: float,
    forbidden_code: Collection[CodeType | str] = (),
    locate_modification: bool = False,
) -> Execution:
    """Call `answer` on a copy of `arguments`, and detect calls to `forbidden_code`.

    `forbidden_code` holds code objects, or "module.function" names.
    The location is the line that raised, or else the last line that ran. With
    `locate_modification`, it is the line that first modified the arguments.
    """
    execution, output = Execution(), BoundedOutput()
    copied_arguments = copy_value(arguments)
    student_globals = None

    def are_arguments_modified() -> bool:
        return not are_equal(copied_arguments, arguments, tolerance=0)

    def record_location(frame: FrameType, event: str) -> None:
        nonlocal student_globals
        student_globals = student_globals or frame.f_globals
        is_student_line = event == "line" and frame.f_globals is student_globals
        if is_student_line and not (locate_modification and are_arguments_modified()):
            execution.location = frame.f_code.co_filename, frame.f_lineno

    def detect_forbidden_call(frame: FrameType, event: str, _: object) -> None:
        if event != "call" or execution.forbidden_call:
            return
        code, module_name = frame.f_code, frame.f_globals.get("__name__")
        if code in forbidden_code or f"{module_name}.{code.co_qualname}" in forbidden_code:
            execution.forbidden_call = code.co_qualname

    previous_profiler = sys.getprofile()
    sys.setprofile(detect_forbidden_call)
    try:
        with contextlib.redirect_stdout(output):
            # A generator runs during normalization, so the timeout must cover that too.
            execution.result = call_with_timeout(
                lambda: normalize_value(answer(*copied_arguments)), timeout_seconds, record_location
            )
        execution.modified_arguments = are_arguments_modified()
    except (Exception, SystemExit, ExecutionTimeout) as error:
        execution.error = error
        for frame, line_number in traceback.walk_tb(error.__traceback__):
            if frame.f_globals is student_globals and line_number != frame.f_code.co_firstlineno:
                execution.location = frame.f_code.co_filename, line_number
    except KeyboardInterrupt:
        print(output.get_truncated_text(), end="")
        raise
    finally:
        sys.setprofile(previous_profiler)
    execution.stdout = output.get_truncated_text()
    return execution
