"""The translatable parts of a cell, and their replacement from a catalog."""

import ast
import io
import json
import re
import tokenize
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import NamedTuple

FORMAT_FIELD = re.compile(r"(\{(?:[^{}]|\{[^{}]*\})*\})")
FENCED_CODE_OR_PARAGRAPH = re.compile(
    r"^```(?P<language>\w*)\n(?P<code>(?s:.*?))^```$|^.*\S.*(?:\n.*\S.*)*", re.M
)
MARKUP = re.compile(r"</?\w+>|\$\$(?:(?!\\text\b)[^$])*\$\$")  # tags, and equations without words
WORD = re.compile(r"(?<![\w.])[A-Za-z][a-z]+(?![\w(\[])")
TOOL_DIRECTIVE = re.compile(r"# (noqa|fmt:|ruff:|type:)")
#: The string arguments of these keywords are displayed, even if they are one lowercase word.
DISPLAY_KEYWORDS = {"legend", "label", "title", "xlabel", "ylabel"}
OPTION_KEYWORDS = {"loc"}  # matplotlib's "upper left" has a space, but is not displayed
IMPORT_LINE = re.compile(r"^import anchorviz as av\n*(?:(?:from|import) .*\n*)*", re.MULTILINE)


class Segment(NamedTuple):
    start: int  # character offsets in the source
    end: int
    text: str  # the message ID
    to_source: Callable[[str], str] = str


def find_text_segments(source: str) -> list[Segment]:
    """Return the Markdown paragraphs that contain words, and the text in fenced Python code."""
    segments = []
    for block in FENCED_CODE_OR_PARAGRAPH.finditer(source):
        if block["language"] == "python":
            offset = block.start("code")
            for start, end, text, to_source in find_code_segments(block["code"]):
                segments.append(Segment(offset + start, offset + end, text, to_source))
        elif block["code"] is None and WORD.search(MARKUP.sub("", block[0])):
            segments.append(Segment(*block.span(), block[0]))
    return segments


def find_code_segments(source: str, display_words: Collection[str] = ()) -> list[Segment]:
    """Return the comments and the displayed strings. Code that is not plain Python has none.

    A string of one lowercase word is taken for an identifier, unless it is in `display_words`.
    """
    try:
        tree = ast.parse(source)
    except SyntaxError:
        return []
    segments = [*find_comments(source), *find_strings(source, tree, display_words)]
    return sorted(segments, key=lambda segment: segment.start)


def find_comments(source: str) -> Iterator[Segment]:
    """Yield each trailing comment, and each run of comment lines."""
    line_offsets = [0, *(newline.end() for newline in re.finditer("\n", source))]
    end = 0
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type != tokenize.COMMENT:
            continue
        row, column = token.start
        start, indent = line_offsets[row - 1] + column, token.line[:column]
        if start < end or TOOL_DIRECTIVE.match(token.string):
            continue
        pattern = "#.*" if indent.strip() else f"#.*(?:\n{indent}#.*)*"
        comment = re.findall(pattern, source[start:])[0]
        text, end = re.sub(r"(?m)^ *# ?", "", comment), start + len(comment)
        if WORD.search(text):
            yield Segment(start, end, text, partial(format_comment, " " * column))


def format_comment(indent: str, text: str) -> str:
    return "# " + f"\n{indent}# ".join(text.splitlines())


def find_strings(
    source: str, node: ast.AST, display_words: Collection[str], is_displayed: bool = False
) -> Iterator[Segment]:
    if isinstance(node, ast.Raise) or getattr(node, "arg", None) in OPTION_KEYWORDS:
        return  # exceptions stay in English
    if isinstance(node, ast.Assert):  # its message is an exception's, but its test may hold a key
        node = node.test
    if isinstance(node, ast.JoinedStr):
        text = "".join(map(partial(get_template_part, source), node.values))
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        text = node.value
    else:
        is_displayed = isinstance(node, ast.keyword) and node.arg in DISPLAY_KEYWORDS
        for child in ast.iter_child_nodes(node):
            yield from find_strings(source, child, display_words, is_displayed)
        return
    words = FORMAT_FIELD.sub("", text)
    is_text = is_displayed or " " in words or re.fullmatch(r"[A-Z][a-z]+\W?", words)
    if text in display_words or (is_text and WORD.search(words)):
        literal = ast.get_source_segment(source, node) or ""
        lines = source.split("\n")
        start = sum(len(line) + 1 for line in lines[: node.lineno - 1])
        start += len(lines[node.lineno - 1].encode()[: node.col_offset].decode())
        to_source = partial(format_string, isinstance(node, ast.JoinedStr), literal[:3] == '"""')
        yield Segment(start, start + len(literal), text, to_source)


def get_template_part(source: str, node: ast.expr) -> str:
    """Return a part of an f-string: a field as it is written, or text with its braces doubled."""
    if isinstance(node, ast.Constant):
        return str(node.value).replace("{", "{{").replace("}", "}}")
    return ast.get_source_segment(source, node) or ""


def format_string(is_template: bool, is_triple_quoted: bool, text: str) -> str:
    parts = FORMAT_FIELD.split(text) if is_template else [text]
    parts[::2] = [json.dumps(part, ensure_ascii=False)[1:-1] for part in parts[::2]]
    body = "".join(parts)
    if is_triple_quoted:
        return '"""' + re.sub(r"\\.", lambda match: match[0].replace("\\n", "\n"), body) + '"""'
    return f'f"{body}"' if is_template else f'"{body}"'


def replace_segments(source: str, segments: list[Segment], translations: dict[str, str]) -> str:
    """Return `source`, in which a segment without a translation stays as it is."""
    for start, end, text, to_source in reversed(segments):
        if (translation := translations.get(text, text)) != text:
            source = source[:start] + to_source(translation) + source[end:]
    return source


def translate_text(source: str, translations: dict[str, str]) -> str:
    return replace_segments(source, find_text_segments(source), translations)


def translate_code(
    source: str, translations: dict[str, str], display_words: Collection[str], language: str
) -> str:
    """Translate the comments and strings, and set `language` after the import of anchorviz."""
    source = replace_segments(source, find_code_segments(source, display_words), translations)
    statement = f'\n\nav.set_language("{language}")\n'
    return IMPORT_LINE.sub(lambda imports: imports[0].rstrip() + statement, source).rstrip("\n")
