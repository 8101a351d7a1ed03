"""Run a lesson's cells without Jupyter, and compare what they print with the stored text."""

import ast
import contextlib
import io
import json
import linecache
import re
from pathlib import Path

import matplotlib.pyplot as plt
import torch

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))


def code_cells(path):
    cells = json.loads(Path(path).read_text(encoding="utf-8"))["cells"]
    return [cell for cell in cells if cell["cell_type"] == "code"]


def evaluate(source, names):
    """Run a cell's source, and return the value of its last line."""
    file = f"<cell {hash(source)}>"
    linecache.cache[file] = len(source), None, source.splitlines(True), file  # for av.trace
    tree = ast.parse(source)
    last = tree.body.pop() if isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, file, "exec"), names)
    value = eval(compile(ast.Expression(last.value), file, "eval"), names) if last else None
    plt.close("all")
    return value


def run_cell(cell, names):
    source = "".join(cell["source"])
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        value = evaluate(source, names)
    assert getattr(value, "passed", True), f"{value!r}\n{source}"
    if torch.is_tensor(value):
        assert repr(value) == "".join(cell["outputs"][-1]["data"]["text/plain"]), source
    if printed.getvalue() and not re.search(r"av\.progress|av\.check|display\(", source):
        stored = "".join(line for output in cell["outputs"] for line in output.get("text", []))
        assert printed.getvalue() == stored, f"{printed.getvalue()}\nis not\n{stored}"
