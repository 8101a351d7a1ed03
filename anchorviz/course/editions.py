"""The student and solved editions, both generated from notebooks whose answers are marked."""

import copy
from pathlib import Path
from urllib.parse import unquote

import nbformat
from nbformat import NotebookNode

from ..utils.files import compute_digest
from ..utils.i18n import SOURCE_LANGUAGE, load_translations
from .markers import process_code, process_text
from .resources import get_resource_directory
from .translation import translate_code, translate_text

KERNELSPEC = {"name": "python3", "display_name": "Python 3", "language": "python"}
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
GLOSSARY = "glossary.md"
TEACHERS_DIRECTORY = "teachers"
SHORT_CLASS = "class_90_minutes.ipynb"
SHORT_CLASS_TAG, SHORT_CLASS_ONLY_TAG = "short-class", "short-class-only"


def is_for_teachers(relative_path: str) -> bool:
    return relative_path.lower().startswith(f"{TEACHERS_DIRECTORY}/")


def has_unmarked_answer(cell: NotebookNode, source_edition: str | None) -> bool:
    """Whether the metadata of a cell without markers, ours or another tool's, reveals an answer."""
    metadata = cell.metadata
    if "stub_digest" in metadata:
        return bool(metadata.stub_digest != compute_digest(cell.source.encode()))
    if "exercise" in metadata.get("anchorviz", []):
        return source_edition != "student" or bool(cell.get("outputs"))
    tags = {tag.lower() for tag in metadata.get("tags", [])}
    return bool(metadata.get("nbgrader", {}).get("solution") or tags & {"solution", "answer"})


def process_cell(cell: NotebookNode, solved: bool, source_edition: str | None) -> None:
    if cell.cell_type == "code":
        source, flags = process_code(cell.source, solved)
        is_marked = "exercise" in flags
    else:
        source, flags = process_text(cell.source, solved, cell.cell_type == "markdown"), []
        is_marked = "<details>" in source
    if not solved and source and not is_marked and has_unmarked_answer(cell, source_edition):
        raise ValueError("its metadata says that it holds an answer, but the answer is not marked")
    cell.source = source.strip("\n")
    if flags:
        cell.metadata.anchorviz = flags
    if cell.cell_type == "code" and not solved:
        cell.update(outputs=[], execution_count=None)
    for output in cell.get("outputs", []):
        output.get("data", {}).pop(WIDGET_VIEW, None)  # so that viewers show the static image
    for name in list(cell.get("attachments", {})):  # an attachment outlives its deleted link
        if f"attachment:{name}" not in source + unquote(source):
            del cell.attachments[name]


def translate_cells(notebook: NotebookNode, language: str, domain: str) -> None:
    """Call this after `process_cell`: no translation can then change which text is removed."""
    translations = load_translations(language, domain)
    display_words = notebook.metadata.get("anchorviz", {}).get("display_words", [])
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.source = translate_code(cell.source, translations, display_words, language)
            cell.update(outputs=[], execution_count=None)  # the stored figures are in English
        else:
            cell.source = translate_text(cell.source, translations)


def load_notebook(path: Path, solved: bool, language: str = SOURCE_LANGUAGE) -> NotebookNode:
    """Return one edition of the notebook at `path`. Raises ValueError if it could leak answers."""
    try:
        notebook = nbformat.reads(path.read_text(encoding="utf-8-sig"), 4)
    except (
        ValueError,
        AssertionError,
        AttributeError,
        TypeError,
        nbformat.ValidationError,
    ) as error:
        raise ValueError(f"{path} is not a notebook: {error}") from None
    source_edition = notebook.metadata.get("anchorviz", {}).get("edition")
    if source_edition == "solved" and not solved:
        raise ValueError(
            f"{path} is a solved edition, whose answers are no longer marked. Use the original "
            f"notebooks: those of the course are in {get_resource_directory('notebooks')}."
        )
    for number, cell in enumerate(notebook.cells, 1):
        cell.id = f"cell-{number}"  # nbformat generates missing IDs at random
        try:
            process_cell(cell, solved, source_edition)
        except ValueError as error:
            raise ValueError(f"{path.name}, cell {number}: {error}.") from None
    notebook.cells = [cell for cell in notebook.cells if cell.source]
    if language != SOURCE_LANGUAGE:
        translate_cells(notebook, language, domain=path.stem)
    for cell in notebook.cells:
        if "exercise" in cell.metadata.get("anchorviz", []) and not solved:
            cell.metadata.stub_digest = compute_digest(cell.source.encode())
    notebook.nbformat_minor = 5
    notebook.metadata.pop("widgets", None)
    notebook.metadata.kernelspec = KERNELSPEC
    notebook.metadata.anchorviz = {"edition": "solved" if solved else "student"}
    return notebook


def extract_short_class(notebooks: list[NotebookNode]) -> NotebookNode:
    """Return a notebook of the tagged cells. `notebooks` lose the tags and the class-only cells."""
    short_class = nbformat.v4.new_notebook(metadata=copy.deepcopy(notebooks[0].metadata))
    class_tags = {SHORT_CLASS_TAG, SHORT_CLASS_ONLY_TAG}
    for notebook in notebooks:
        for cell in list(notebook.cells):
            tags = cell.metadata.get("tags", [])
            if class_tags.intersection(tags):
                cell.metadata.tags = [tag for tag in tags if tag not in class_tags]
                short_class.cells.append(copy.deepcopy(cell))
                short_class.cells[-1].id = f"cell-{len(short_class.cells)}"
            if SHORT_CLASS_ONLY_TAG in tags:
                notebook.cells.remove(cell)
    return short_class


def build_edition(
    source_directory: Path, solved: bool, language: str = SOURCE_LANGUAGE
) -> dict[str, NotebookNode]:
    """Return the lessons, the short class and the teachers' notebooks, by relative path."""
    paths = sorted(source_directory.glob("[!.]*.ipynb"))
    if not paths:
        raise ValueError(f"there are no notebooks in {source_directory}")
    notebooks = {path.name: load_notebook(path, solved, language) for path in paths}
    short_class = extract_short_class(list(notebooks.values()))
    if short_class.cells:
        if SHORT_CLASS in notebooks:
            raise ValueError(f"{SHORT_CLASS} is generated from tagged cells. Rename your own.")
        notebooks[SHORT_CLASS] = short_class
    if solved:
        for path in sorted(source_directory.glob(f"{TEACHERS_DIRECTORY}/[!.]*.ipynb")):
            notebooks[f"{TEACHERS_DIRECTORY}/{path.name}"] = load_notebook(path, solved, language)
    return notebooks


def load_lessons(solved: bool) -> dict[str, NotebookNode]:
    """Return the course's numbered lessons, by file name."""
    notebooks = build_edition(get_resource_directory("notebooks"), solved)
    return {name: notebook for name, notebook in notebooks.items() if name[0].isdigit()}
