"""A student's copy of a lesson, run in this process: no kernel to start, and no stills to paint."""

import json
import re
from functools import cache
from pathlib import Path
from unittest import mock

from lesson_cells import evaluate
from looking import get_sent_frame

from anchorviz.course.editions import build_edition
from anchorviz.course.resources import get_resource_directory
from anchorviz.widgets.live import Live


@cache
def editions(solved, language="en"):
    notebooks = build_edition(get_resource_directory("notebooks"), solved, language)
    return {Path(name).name[:2]: notebook for name, notebook in notebooks.items()}


def shown(live):
    """The frame that was last sent to the canvas, less its serial number."""
    return json.dumps(get_sent_frame(live) | {"serial": None})


class Student:
    """Cells are found by a piece of their text, and running one returns its value."""

    def __init__(self, lesson, solved=False, language="en"):
        cells = editions(solved, language)[lesson].cells
        self.cells = [cell.source for cell in cells if cell.cell_type == "code"]
        self.names = {"__name__": "__main__"}
        self.widgets = []  # each with its cell, and the frame that it had when that cell ended

    def cell(self, text):
        [found] = [source for source in self.cells if text in source]
        return found

    def edit(self, old, new):
        source = self.cell(old)
        self.cells[self.cells.index(source)] = source.replace(old, new)

    def shorten_training(self, step_count=4):
        """A lesson that trains sets `STEPS = n`. nbval runs it at full length."""
        pattern = re.compile(r"^STEPS = \d+", re.MULTILINE)
        self.cells = [pattern.sub(f"STEPS = {step_count}", source) for source in self.cells]

    def execute(self, source):
        with mock.patch.object(Live, "__init__", autospec=True, side_effect=Live.__init__) as made:
            value = evaluate(source, self.names)
        lives = [call.args[0] for call in made.call_args_list]
        self.widgets += [(live, source, shown(live)) for live in lives]
        return value

    def run(self, text):
        return self.execute(self.cell(text))

    def run_to(self, text):
        for source in self.cells[: self.cells.index(self.cell(text))]:
            self.execute(source)
        return self.run(text)

    def run_all(self):
        for source in self.cells:
            self.execute(source)
