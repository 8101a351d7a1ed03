"""Run the Colab edition with Colab's package versions: try_colab.py PYTHON_3_13 WORK_DIR [NAME...]

It installs the last commit, through a git URL. It caches several GB in WORK_DIR.
COURSE_LANG=zh runs the Chinese edition.
"""

import os
import subprocess
import sys
from pathlib import Path

from anchorviz.course.cli import main

ROOT = Path(__file__).parents[2]
PINS = Path(__file__).with_name("colab_pins.txt")


def list_packages(python):
    listing = subprocess.check_output([python, "-m", "pip", "freeze", "--all"], text=True)
    return set(listing.splitlines())


def try_colab(base_python, work_directory, names):
    os.environ.pop("PYTHONPATH", None)  # or the lessons would find this checkout
    python = work_directory / "colab/bin/python"
    if not python.exists():
        subprocess.run([base_python, "-m", "venv", work_directory / "colab"], check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", "-r", PINS], check=True)
    subprocess.run([python, "-m", "pip", "uninstall", "-qy", "anchorviz"], check=True)
    before = list_packages(python)
    options = ["--solved", "--lang", os.environ.get("COURSE_LANG", "en")]
    main([str(work_directory / "lessons"), *options, "--colab", f"git+{ROOT.resolve().as_uri()}"])
    failed = []
    for path in sorted((work_directory / "lessons").glob("*.ipynb")):
        if not names or path.name.startswith(tuple(names)):
            command = [python, "-m", "nbconvert", "--execute", "--to=notebook"]
            if subprocess.run([*command, "--output-dir=../ran", path], cwd=path.parent).returncode:
                failed.append(path.name)
    after = list_packages(python)
    print("Added:", *sorted(after - before))
    assert before <= after, f"These were changed: {before - after}"
    assert not failed, f"These failed: {failed}"


if __name__ == "__main__":
    try_colab(sys.argv[1], Path(sys.argv[2]).resolve(), sys.argv[3:])
