"""Reads the status of each exercise from a notebook, a directory or a zip archive."""

import json
import os
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from enum import IntEnum
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

import msgspec

from ..utils.i18n import gettext_noop
from .exercises import EXERCISES
from .grading.record import CUSTOM_NAME, Record, compute_fingerprint
from .messages import DeferredMessage

MB = 1_000_000
MAX_FILE_BYTES = 100 * MB
MAX_ZIP_BYTES = 500 * MB  # of its notebooks and modules, uncompressed
MAX_ZIP_NOTEBOOKS = 1_000
EXCLUDED_DIRECTORIES = {"__MACOSX", "site-packages", "node_modules"}
ARCHIVE_SUFFIX = re.compile(r"\.(zipx?|rar|7z|tar|t?(gz|bz2?|xz|zst)|lzma|z\d\d)", re.IGNORECASE)

NAME_ARGUMENT = r"""\(\s*(?:name\s*=\s*)?(?P<quote>["'])(?P<name>.+?)(?P=quote)"""
CHECK_BY_NAME = re.compile(rf"\bcheck{NAME_ARGUMENT}")
CHECK_BY_VARIABLE = re.compile(r"\b(?:av|anchorviz)\.check\(\s*(?:name\s*=\s*)?([\w.]+)\s*,")
DEFINITION = re.compile(rf"(?:(?P<variable>\w+)\s*=\s*(?:\w+\.)?)?\bExercise{NAME_ARGUMENT}")
IMPORT_LIST = re.compile(r"\bimport +(\([^)]*\)|.*)")
COMMENT_LINE = re.compile(r"^[ \t]*#.*", re.MULTILINE)
SOLUTION_MARKER = re.compile(r"^ *# solution$", re.MULTILINE)

DAMAGED_FILE = gettext_noop("{name} is damaged or has an unknown format: {error}.")
UNREADABLE_FILE = gettext_noop("{name} cannot be read: {reason}.")
UNREAD_ARCHIVE = gettext_noop("{name} was not read. Extract this archive first.")


class Status(IntEnum):
    """If a submission has several copies of an exercise, the highest status counts."""

    NOT_PASSED = 0
    CHANGED = 1  # edited after it passed
    PASSED = 2


class OutputMetadata(msgspec.Struct):
    anchorviz: Record | None = None


class CellOutput(msgspec.Struct):
    metadata: OutputMetadata | None = None


class NotebookCell(msgspec.Struct):
    cell_type: str
    source: str | list[str]
    outputs: list[CellOutput] = []


class NotebookFile(msgspec.Struct):
    cells: list[NotebookCell]
    metadata: dict[str, object] = {}


class Notebook:
    """The exercises and records of one saved notebook."""

    def __init__(self, path: PurePosixPath, content: bytes) -> None:
        self.path = path
        self.records: list[Record] = []
        self.statuses: dict[str, Status] = {}
        #: Maps the variable of each imported exercise to its name, or to "" if it never ran.
        self.imported_exercises: dict[str, str] = {}
        file = msgspec.convert(json.loads(content), NotebookFile)
        cells = [cell for cell in file.cells if cell.cell_type == "code"]
        sources = ["".join(cell.source) for cell in cells]
        fingerprints = set(map(compute_fingerprint, sources))
        code = COMMENT_LINE.sub("", "\n".join(sources))
        defined_names = [match["name"] for match in DEFINITION.finditer(code)]
        for name in defined_names:
            self.update_status(get_custom_name(name), Status.NOT_PASSED)
        for cell, source in zip(cells, sources):
            source = COMMENT_LINE.sub("", source)
            checked_names = [match["name"] for match in CHECK_BY_NAME.finditer(source)]
            for name in filter(EXERCISES.__contains__, checked_names):  # ignore mistyped names
                self.update_status(name, Status.NOT_PASSED)
            metadata = [output.metadata for output in cell.outputs if output.metadata]
            records = [item.anchorviz for item in metadata if item.anchorviz]
            for record in records:
                # Earlier versions recorded a user's Exercise("iou", ...) as the course's "iou".
                if record.exercise in defined_names and record.exercise not in checked_names:
                    record.exercise = get_custom_name(record.exercise)
                status = Status.PASSED if fingerprints >= set(record.cells) else Status.CHANGED
                self.update_status(record.exercise, status if record.passed else Status.NOT_PASSED)
            self.records += records
            names = {record.exercise for record in records}
            variables = CHECK_BY_VARIABLE.findall(source)
            for variable in (v for v in variables if is_imported(v, code)):
                key = variable.rpartition(".")[2]
                self.imported_exercises.setdefault(key, "")
                if len(names) == len(set(variables)) == 1:
                    self.imported_exercises[key] = min(names)
        checks = [source for source in sources if "av.check(" in source]
        has_markers = bool(checks) and all(SOLUTION_MARKER.search(source) for source in checks)
        edition = file.metadata.get("anchorviz")
        is_labeled_solved = isinstance(edition, dict) and edition.get("edition") == "solved"
        self.is_solved_edition = has_markers or is_labeled_solved

    def update_status(self, name: str, status: Status) -> None:
        self.statuses[name] = max(status, self.statuses.get(name, status))


def is_imported(variable: str, code: str) -> bool:
    """Return whether `code` imports `variable`, such as AREA or lab.AREA, from a module."""
    root = variable.partition(".")[0]
    imported_names = re.findall(r"\w+|\*", " ".join(IMPORT_LIST.findall(code)))
    is_assigned = re.search(rf"\b{root}\s*=(?!=)|\bfor [\w, ]*\b{root}\b", code)
    return root in imported_names or ("*" in imported_names and not is_assigned)


def get_custom_name(name: str) -> str:
    return CUSTOM_NAME.format(name=name) if name in EXERCISES else name


def merge_statuses(
    notebooks: Iterable[Notebook], names_by_variable: Mapping[str, str]
) -> dict[str, Status]:
    """Return each exercise's best status. An imported one of unknown name gets its variable's."""
    statuses: dict[str, Status] = {}
    for notebook in notebooks:
        for name, status in notebook.statuses.items():
            statuses[name] = max(status, statuses.get(name, status))
        for variable, name in notebook.imported_exercises.items():
            name = name or names_by_variable.get(variable, variable)
            statuses.setdefault(name, Status.NOT_PASSED)
    return statuses


def is_excluded(name: str) -> bool:
    return (name.startswith(".") and name not in (".", "..")) or name in EXCLUDED_DIRECTORIES


class Submission:
    """The notebooks at `path`, and an error message for each file that could not be read.

    `path` is a notebook, a zip archive or a directory. Without `recursive`, the subdirectories
    and archives of a directory are not read.
    """

    def __init__(self, path: Path, recursive: bool = True) -> None:
        self.notebooks: list[Notebook] = []
        self.errors: list[str] = []  # in English, for the grades; `av.progress` translates them
        self.names_by_variable: dict[str, str] = {}  # of the exercises that modules define
        if not path.is_dir():
            files, path = [path], path.parent
        elif recursive:
            files = list(self.iter_files(path))
        else:
            files = sorted([*path.glob("[!.]*.ipynb"), *path.glob("[!.]*.py")])
        for file in files:
            name = PurePosixPath(file.relative_to(path).as_posix())
            if name.suffix.lower() == ".zip":
                with self.record_error(name):
                    self.read_zip(file, name)
            else:
                self.read_file(partial(file.open, "rb"), name)

    @contextmanager
    def record_error(self, name: PurePosixPath) -> Iterator[None]:
        try:
            yield
        except (json.JSONDecodeError, UnicodeError, msgspec.ValidationError) as error:
            self.errors.append(DeferredMessage(DAMAGED_FILE, name=name, error=str(error)))
        except Exception as error:  # each decompressor of zipfile has its own exception type
            reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
            self.errors.append(DeferredMessage(UNREADABLE_FILE, name=name, reason=reason))

    def iter_files(self, directory: Path) -> Iterator[Path]:
        def record_walk_error(error: OSError) -> None:
            with self.record_error(PurePosixPath(Path(error.filename).name)):
                raise error

        for parent, subdirectories, names in os.walk(directory, onerror=record_walk_error):
            subdirectories[:] = sorted(name for name in subdirectories if not is_excluded(name))
            yield from (Path(parent, name) for name in sorted(names) if not is_excluded(name))

    def read_zip(self, file: Path, name: PurePosixPath) -> None:
        with zipfile.ZipFile(file) as archive:
            members = {}
            for member in sorted(archive.infolist(), key=lambda member: member.filename):
                member_name = member.filename.replace("\\", "/").lstrip("/")  # from Windows
                if not member.is_dir() and not any(map(is_excluded, member_name.split("/"))):
                    members[name / member_name] = member
            if sum(path.suffix.lower() == ".ipynb" for path in members) > MAX_ZIP_NOTEBOOKS:
                raise ValueError(f"it contains more than {MAX_ZIP_NOTEBOOKS:,} notebooks")
            sources = [member for path, member in members.items() if is_source_file(path)]
            if sum(member.file_size for member in sources) > MAX_ZIP_BYTES:
                raise ValueError(f"its notebooks are larger than {MAX_ZIP_BYTES // MB} MB in total")
            if any(member.flag_bits & 1 for member in sources):  # bit 0 marks encryption
                raise ValueError("it is protected by a password")
            for path, member in members.items():
                self.read_file(partial(archive.open, member), path)

    def read_file(self, open_file: Callable[[], IO], name: PurePosixPath) -> None:
        if ARCHIVE_SUFFIX.fullmatch(name.suffix):
            self.errors.append(DeferredMessage(UNREAD_ARCHIVE, name=name))
        if not is_source_file(name):
            return
        with self.record_error(name), open_file() as file:
            content = file.read(MAX_FILE_BYTES + 1)
            if len(content) > MAX_FILE_BYTES:
                raise ValueError(f"it is larger than {MAX_FILE_BYTES // MB} MB")
            if name.suffix.lower() == ".ipynb":
                self.notebooks.append(Notebook(name, content))
                return
            for match in DEFINITION.finditer(content.decode(errors="replace")):
                self.names_by_variable[match["variable"]] = get_custom_name(match["name"])


def is_source_file(name: PurePosixPath) -> bool:
    return name.suffix.lower() in (".ipynb", ".py")
