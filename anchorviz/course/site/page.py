"""An executed notebook, converted to the blocks that a page shows."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from markupsafe import Markup
from nbconvert.filters import strip_ansi
from nbformat import NotebookNode
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from ...utils.i18n import gettext
from ..editions import WIDGET_VIEW
from .markdown import MarkdownRenderer
from .recording import RECORDING_TYPE, FigureRecording, convert_to_webp


@dataclass
class PageBlock:
    kind: str  # "html", "code", "text", "error", "note" or "figure"
    content: str  # for a figure, a data URL
    width: int | None = None
    recording: FigureRecording | None = None


@dataclass
class PageCell:
    source: PageBlock
    outputs: list[PageBlock]
    flags: list[str]
    slide_type: str
    summary: str  # the label of a folded source, or "" if the source is visible


class LessonPage:
    def __init__(self, notebook: NotebookNode, renderer: MarkdownRenderer, solved: bool) -> None:
        self.renderer, self.solved = renderer, solved
        self.path = renderer.page_paths[renderer.name]
        self.cells = [self.convert_cell(cell) for cell in notebook.cells if cell.cell_type != "raw"]
        html = "".join(cell.source.content for cell in self.cells if cell.source.kind == "html")
        headings = re.findall(r'<h([12]) id="(.*?)">(.*?)(?:<a class="anchor-link"|</h)', html)
        headings = [[Markup(group).striptags() for group in heading] for heading in headings]
        titles = [text for level, _, text in headings if level == "1"]
        self.title = titles[0] if titles else Path(renderer.name).stem
        self.sections = [(anchor, text) for level, anchor, text in headings if level == "2"]
        subtitle = re.search(r"</h1>\s*<p><strong>(.*?)</strong>", html)
        self.subtitle = Markup(subtitle[1]).striptags() if subtitle else ""

    def convert_cell(self, cell: NotebookNode) -> PageCell:
        flags, summary = cell.metadata.get("anchorviz", []), ""
        if cell.cell_type == "markdown":
            source = PageBlock("html", self.renderer.render(cell.source, cell.get("attachments")))
        else:
            source = PageBlock(
                "code", Markup(highlight(cell.source, PythonLexer(), HtmlFormatter()))
            )
        if cell.metadata.get("jupyter", {}).get("source_hidden"):
            comment = re.match(r"# (.+)", cell.source)
            summary = comment[1] if comment else gettext("Show the source")
        outputs = [self.convert_output(output) for output in cell.get("outputs", [])]
        if "exercise" in flags and not self.solved:  # the check's feedback would be a spoiler
            outputs = [
                PageBlock("note", gettext("To have your answer checked, you need the notebook."))
            ]
        slide_type = cell.metadata.get("slideshow", {}).get("slide_type", "")
        return PageCell(source, outputs, flags, slide_type, summary)

    def convert_output(self, output: NotebookNode) -> PageBlock:
        if output.output_type == "stream":
            lines = strip_ansi(output.text).rstrip().split("\n")
            return PageBlock("text", "\n".join(line.rstrip("\r").split("\r")[-1] for line in lines))
        if output.output_type == "error":
            return PageBlock("error", f"{output.ename}: {output.evalue}")
        data = output.data
        for media_type in ("image/jpeg", "image/png", "image/gif"):
            if media_type in data:
                figure = PageBlock("figure", f"data:{media_type};base64,{data[media_type].strip()}")
                figure.width = output.metadata.get(media_type, {}).get("width")
                if RECORDING_TYPE in data:
                    figure.recording = FigureRecording(**json.loads(data[RECORDING_TYPE]))
                return figure
        if WIDGET_VIEW in data:
            return PageBlock("note", gettext("This part is interactive only in the notebook."))
        if "text/markdown" in data:
            return PageBlock("html", self.renderer.render(data["text/markdown"]))
        if html := data.get("text/html") or data.get("image/svg+xml"):
            return PageBlock("html", Markup(html))
        return PageBlock("text", strip_ansi(data.get("text/plain", "")))

    def get_figures(self) -> list[PageBlock]:
        return [block for cell in self.cells for block in cell.outputs if block.kind == "figure"]

    def create_thumbnail(self) -> str | None:
        """Return the figure of the `# cover` cell, or else the first one that is not folded."""
        for cell in sorted(self.cells, key=lambda cell: "cover" not in cell.flags):
            for block in cell.outputs:
                if block.kind == "figure" and "spoiler output" not in cell.flags:
                    return convert_to_webp(block.content, (720, 450))
        return None
