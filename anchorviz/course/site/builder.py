"""Executes the notebooks, and writes a self-contained page for each and a contents page."""

import base64
import hashlib
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

import jinja2
import nbformat
from markupsafe import Markup
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbconvert.filters import strip_ansi
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from ...utils.i18n import get_language, get_language_name, get_language_tag, gettext, pgettext
from ..editions import GLOSSARY
from ..output_directory import OutputDirectory
from .execution import execute_notebook
from .markdown import MarkdownRenderer
from .page import LessonPage

MAX_PAGE_BYTES = 4_900_000
CONTENTS_PAGE = "index.html"
SETUP_CODE = (
    "__import__('anchorviz.course.site.recorder').course.site.recorder.register_formatters()"
)
SCRIPTS = ["widgets/paint.js", "course/site/player.js", "course/site/slides.js"]
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "."),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    extensions=["jinja2.ext.i18n"],  # for {% trans %}
)
TEMPLATES.globals.update(gettext=gettext, pgettext=pgettext)


def record_notebook(path: Path, notebook: NotebookNode, solved: bool) -> None:
    """Fill in the outputs. Errors are fatal only if `solved`: a stub may break later cells."""
    print(f"running  {path.name}", flush=True)
    notebook.cells.insert(0, new_code_cell(SETUP_CODE))
    try:
        execute_notebook(notebook, path.parent, allow_errors=not solved)
    except (CellExecutionError, DeadKernelError) as error:
        raise ValueError(f"{path.name} does not run. {strip_ansi(str(error))}") from None
    for number, cell in enumerate(notebook.cells):
        for output in cell.get("outputs", []):
            if output.output_type == "error" and output.ename != "NotImplementedError":
                message = f"{output.ename}: {output.evalue}"
                print(f"Warning: {path.name}, cell {number}, fails. {message}", file=sys.stderr)
    del notebook.cells[0]


def render_page(page: LessonPage, **context: object) -> bytes:
    """Return the HTML. The largest recording is downsampled until it fits `MAX_PAGE_BYTES`."""
    script = "\n".join(files("anchorviz").joinpath(name).read_text("utf-8") for name in SCRIPTS)
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    context |= {"page": page, "script": Markup(script), "script_hash": script_hash}
    template = TEMPLATES.get_template("lesson.html")
    recordings = [figure.recording for figure in page.get_figures() if figure.recording]
    while True:
        payloads = [recording.compress() for recording in recordings]
        images = [recording.get_used_images() for recording in recordings]
        shared_images = {name: url for used in images for name, url in used.items()}
        html = template.render(context, payloads=payloads, images=shared_images).encode()
        if len(html) <= MAX_PAGE_BYTES:
            return html
        sizes = [len(text) + sum(map(len, used.values())) for text, used in zip(payloads, images)]
        largest_first = sorted(range(len(sizes)), key=sizes.__getitem__, reverse=True)
        if not any(recordings[index].downsample() for index in largest_first):
            print(f"Warning: {page.path} is over 5 MB, even when downsampled.", file=sys.stderr)
            return html


def write_site(
    notebooks: dict[str, NotebookNode],
    assets: dict[str, bytes],
    output: OutputDirectory,
    title: str | None,
    solved: bool,
    other_sites: dict[str, str],
) -> None:
    """Write the site in the active language. `title` is None for the built-in course.

    `other_sites` maps each other language to the relative URL of its site's directory.
    """
    sources = assets | {name: nbformat.writes(value).encode() for name, value in notebooks.items()}
    if GLOSSARY in assets:
        cell = new_markdown_cell(assets[GLOSSARY].decode("utf-8-sig"))
        notebooks = notebooks | {GLOSSARY: new_notebook(cells=[cell])}
    page_names: dict[str, str] = {}
    for name in notebooks:
        stem = name.rpartition(".")[0]
        is_taken = f"{stem}.html" in (CONTENTS_PAGE, *page_names.values())
        page_names[name] = f"{stem}_.html" if is_taken else f"{stem}.html"
    page_paths = {
        name: output.find_writable_path(page_name).relative_to(output.path).as_posix()
        for name, page_name in page_names.items()
    }
    pages = []
    with tempfile.TemporaryDirectory() as directory:  # so that a lesson leaves no files behind
        root = Path(directory).resolve()
        for name, content in sources.items():  # av.progress reads the notebooks
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content)
        for name, notebook in notebooks.items():
            if any(cell.cell_type == "code" for cell in notebook.cells):
                record_notebook(root / name, notebook, solved)
            pages.append(LessonPage(notebook, MarkdownRenderer(root, name, page_paths), solved))
    contents = output.find_writable_path(CONTENTS_PAGE)
    language_links = [
        {"tag": get_language_tag(language), "name": get_language_name(language), "url": url}
        for language, url in other_sites.items()
    ]
    context = {
        "course": title,
        "solved": solved,
        "pages": pages,
        "contents": contents.name,
        "language_tag": get_language_tag(get_language()),
        "language_links": language_links,
    }
    site_files = {CONTENTS_PAGE: TEMPLATES.get_template("contents.html").render(context).encode()}
    for index, (page_name, page) in enumerate(zip(page_names.values(), pages)):
        site_files[page_name] = render_page(page, index=index, **context)
        site_files |= {name: assets[name] for name in page.renderer.linked_files if name in assets}
    output.write_files(site_files, skip_repeats=False)
    print(f"Open {contents.resolve().as_uri()}")
