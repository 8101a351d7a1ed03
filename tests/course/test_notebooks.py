"""The gaps that nbval leaves: it moves no control, makes no edit, and runs only solved lessons."""

import base64
import io
import re
import subprocess
import sys

import nbformat
import numpy as np
import pytest
from lesson_cells import NOTEBOOKS
from PIL import Image
from student import Student, shown

import anchorviz as av
from anchorviz.course.editions import WIDGET_VIEW
from anchorviz.course.grading import record

FIGURE = re.compile(r"^av\.(show|compare|Live|explore|play|point_at|trace)\(", re.MULTILINE)


pytestmark = pytest.mark.usefixtures("reset_kernel_state")


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_lesson_is_stored_run_and_readable(path):
    text, notebook = path.read_text(encoding="utf-8"), nbformat.read(path, 4)
    assert path.stat().st_size < 3_000_000
    assert WIDGET_VIEW not in text and "widgets" not in notebook.metadata
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    for cell in code:
        assert "nbval" not in cell.source.lower()
        assert set(cell.metadata.get("tags", ())) <= {"short-class", "short-class-only"}
        assert all(o.output_type != "error" and o.get("name") != "stderr" for o in cell.outputs)
        data = [output.get("data", {}) for output in cell.outputs]
        pictures = [d[kind] for d in data for kind in ("image/jpeg", "image/png") if kind in d]
        assert pictures or not FIGURE.search(cell.source), cell.source
        assert all(np.std(Image.open(io.BytesIO(base64.b64decode(p)))) > 8 for p in pictures)
        if "av.check(" in cell.source:
            assert cell.outputs[-1].metadata["anchorviz"]["passed"]


def test_nbval_fails_a_stale_output(tmp_path):
    cell = nbformat.v4.new_code_cell("print(2)", execution_count=1)
    cell.outputs = [nbformat.v4.new_output("stream", name="stdout", text="3\n")]
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "canary.ipynb")
    command = [sys.executable, "-m", "pytest", "--nbval", "--nbval-current-env", "canary.ipynb"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1 and "Cell outputs differ" in done.stdout


def list_values(control):
    """Every entry of a menu, both states of a checkbox, or a slider's ends and middle."""
    if hasattr(control, "options"):
        return list(control._options_values)
    if hasattr(control, "max"):
        middle = control.min + (control.max - control.min) // control.step // 2 * control.step
        return list(dict.fromkeys([control.min, middle, control.max]))
    return [False, True]


def move_controls(live, values):
    for name, value in values.items():
        live.controls[name].value = value
        assert not live.error, f"{name} = {value}: {live.error}"


def changes_the_frame(live, name, others):
    frames = set()
    for value in list_values(live.controls[name]):
        move_controls(live, others | {name: value})
        frames.add(shown(live))
    return len(frames) > 1


def find_idle_controls(live):
    """Those that change nothing, neither at the start nor with any one other control moved."""
    start, idle = live.values(), []
    for name, control in live.controls.items():
        others = {other: value for other, value in start.items() if other != name}
        moved = [others | {o: value} for o in others for value in list_values(live.controls[o])]
        works = any(changes_the_frame(live, name, values) for values in [others, *moved])
        if not works and len(list_values(control)) > 1:
            idle.append(name)
        move_controls(live, start)
    return idle


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_the_student_edition_runs_and_every_control_works(path):
    student = Student(path.name[:2])
    student.shorten_training()
    student.run_all()
    assert not any(result.passed for result in record.latest_records.values())
    assert student.widgets
    for live, source, first_frame in student.widgets:
        assert not find_idle_controls(live), source
        assert shown(live) == first_frame, f"A later cell has changed what this draws:\n{source}"


def test_a_control_that_is_disconnected_or_unused_is_noticed():
    def draw(used=1, unused=1):
        return av.listing(str(used))

    live = av.Live(draw, used=(0, 4), unused=(0, 4))
    assert find_idle_controls(live) == ["unused"]
    for control in live.controls.values():
        control.unobserve(live.handle_control_change, "value")
    assert find_idle_controls(live) == ["used", "unused"]
