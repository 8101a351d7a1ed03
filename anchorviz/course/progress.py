"""`av.progress`: prints the status of each exercise."""

import os
from pathlib import Path, PurePosixPath

from ..utils.i18n import gettext, gettext_noop
from .exercises import EXERCISES, LESSONS
from .grading.record import Record, latest_records
from .messages import translate_message
from .submissions import Notebook, Status, Submission, merge_statuses

STATUS_LABELS = {
    Status.NOT_PASSED: "○ {name}",
    Status.CHANGED: gettext_noop("△ {name} (changed since)"),
    Status.PASSED: "✓ {name}",
}


def progress(path: str | os.PathLike[str] | None = None) -> None:
    """Print which exercises have passed.

    Args:
        path: A notebook, a zip archive, or a directory, which is read recursively. By default,
            the notebooks in the working directory and the checks run in this kernel.

    Raises:
        FileNotFoundError: `path` does not exist.
        ValueError: `path` contains no readable notebook.
    """
    root = Path("." if path is None else path).expanduser()
    if not root.exists():
        raise FileNotFoundError(f"There is no directory, zip archive or notebook at {root}.")
    submission = Submission(root, recursive=path is not None)
    if path is not None and not submission.notebooks:
        raise ValueError(" ".join([f"Found no notebooks to read in {root}.", *submission.errors]))
    for error in submission.errors:
        print(translate_message(error))

    # Directories are reported separately, because they may belong to different students.
    directories: dict[PurePosixPath, list[Notebook]] = {}
    for notebook in select_notebooks(submission.notebooks):
        directories.setdefault(notebook.path.parent, []).append(notebook)
    kernel_records = list(latest_records.values()) if path is None else []
    for directory, notebooks in directories.items() or [(PurePosixPath(), [])]:
        if len(directories) > 1:
            print("\n" + gettext("In {directory}/", directory=directory))
        print_report(notebooks, submission.names_by_variable, kernel_records)


def select_notebooks(notebooks: list[Notebook]) -> list[Notebook]:
    """Return the notebooks with exercises, without the solved edition unless it is alone."""
    notebooks = [notebook for notebook in notebooks if merge_statuses([notebook], {})]
    if not any(notebook.is_solved_edition for notebook in notebooks):
        return notebooks
    if all(notebook.is_solved_edition and len(notebook.path.parts) == 1 for notebook in notebooks):
        print(gettext("This is the solved edition, in which every exercise is already solved."))
        return notebooks
    print(gettext("Notebooks of the solved edition are not counted."))
    return [notebook for notebook in notebooks if not notebook.is_solved_edition]


def print_report(
    notebooks: list[Notebook], names_by_variable: dict[str, str], kernel_records: list[Record]
) -> None:
    statuses = merge_statuses(notebooks, names_by_variable)
    saved_records = [record for notebook in notebooks for record in notebook.records]
    for record in kernel_records:
        statuses.setdefault(record.exercise, Status.NOT_PASSED)
        if record.passed and record not in saved_records:  # only a saved file shows later edits
            statuses[record.exercise] = Status.PASSED
    if not statuses:
        print(gettext("There are no exercises here."))
        return

    # Group the course's exercises by lesson, and the others by the first notebook that has them.
    labels = {name: lesson for lesson, names in LESSONS.items() for name in names}
    for notebook in notebooks:
        for name in merge_statuses([notebook], names_by_variable):
            labels.setdefault(name, notebook.path.stem)
    rows: dict[str, list[str]] = {}
    for name in filter(statuses.__contains__, dict.fromkeys([*EXERCISES, *statuses])):
        text = gettext(STATUS_LABELS[statuses[name]], name=name)
        rows.setdefault(labels.get(name, gettext("unsaved")), []).append(text)
    for label, texts in rows.items():
        print(label, "  ".join(texts))
    passed_count, total_count = list(statuses.values()).count(Status.PASSED), len(statuses)
    print(gettext("{count} of {total} passed.", count=passed_count, total=total_count))
    if Status.CHANGED in statuses.values():
        print(
            gettext("△ marks an answer that was edited after it passed. Check it again, then save.")
        )
