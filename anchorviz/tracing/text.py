"""Monospaced text and lists, in any script."""

import math
import re
import textwrap
from collections.abc import Iterable

from ..drawing.style import BREAK_OPPORTUNITY, measure_text
from ..utils.i18n import pgettext

SECOND_COLUMN = "\uffff"  # a noncharacter, so that `len` counts a non-ASCII character twice


class CodeWrapper(textwrap.TextWrapper):
    """Also breaks lines beside Chinese characters, and appends `SECOND_COLUMN` to each."""

    def _split(self, text: str) -> list[str]:
        chunks: list[str] = []
        for word in super()._split(text):
            chunks += [word] if word.isascii() else filter(None, BREAK_OPPORTUNITY.split(word))
        return [re.sub(r"(?<=[^\x00-\x7f])", SECOND_COLUMN, chunk) for chunk in chunks]


def wrap_code(
    text: str,
    column_count: int,
    indent: str = "",
    subsequent_indent: str = "",
    max_lines: int | None = None,
) -> list[str]:
    """Wrap as `textwrap.wrap` does, but with two columns per non-ASCII character."""
    wrapper = CodeWrapper(
        column_count, indent, subsequent_indent, max_lines=max_lines, placeholder=" …"
    )
    return [line.replace(SECOND_COLUMN, "") for line in wrapper.wrap(text)]


def pad_code(line: str, column_count: int) -> str:
    """Append as many spaces as fit in the width of `column_count` ASCII characters."""
    used_columns = measure_text(line, mono=True) / measure_text(" ", mono=True)
    return line + " " * (column_count - math.ceil(round(used_columns, 6)))


def join_names(names: Iterable[str]) -> str:
    return pgettext("between names", ", ").join(names)


def join_phrases(phrases: Iterable[str]) -> str:
    return pgettext("between phrases", ", ").join(phrases)
