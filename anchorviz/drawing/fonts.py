"""The fonts of static figures. The canvas uses the browser's."""

import re
import unicodedata
import warnings
from dataclasses import replace
from functools import cache

from matplotlib import font_manager

from ..utils.i18n import LOCALE_DIRECTORY, gettext

ARIAL_COMPATIBLE_FONTS = ("Arial", "Liberation Sans", "Arimo")  # style.py has their metrics
SIMPLIFIED_CHINESE_FONTS = (
    "Noto Sans CJK SC",
    "Source Han Sans SC",
    "Source Han Sans CN",
    "PingFang SC",
    "Microsoft YaHei",
)
CJK_FONT_PATTERN = re.compile("CJK|YaHei|SimHei|PingFang|Hiragino Sans|Heiti|WenQuanYi|Han Sans")
MONOSPACED_FONT = "DejaVu Sans Mono"


@cache
def register_bundled_fonts() -> list[str]:
    """Add the fonts that languages bring, since Colab has no Chinese one. Return their names."""
    names = []
    for path in sorted(LOCALE_DIRECTORY.glob("*/*.[ot]tf")):
        entry = font_manager.ttfFontProperty(font_manager.get_font(path))
        # The file also serves as bold, or matplotlib would log that it found no such weight.
        font_manager.fontManager.ttflist += [entry, replace(entry, weight=700)]
        names.append(entry.name)
    return names


@cache
def find_fonts() -> list[str]:
    """Return font families in fallback order. The last has other regions' forms of characters."""
    installed = sorted(font_manager.get_font_names(), key=lambda name: ("Sans" not in name, name))
    arial = [name for name in ARIAL_COMPATIBLE_FONTS if name in installed]
    chinese = [name for name in SIMPLIFIED_CHINESE_FONTS if name in installed]
    other_cjk = list(filter(CJK_FONT_PATTERN.search, installed))
    return [*arial[:1], "DejaVu Sans", *chinese[:1], *register_bundled_fonts(), *other_cjk[:1]]


@cache
def has_glyph(character: str, families: tuple[str, ...]) -> bool:
    paths = (font_manager.findfont(font_manager.FontProperties(family=[name])) for name in families)
    return any(font_manager.get_font(path).get_char_index(ord(character)) for path in paths)


@cache
def warn_of_missing_font() -> None:
    """Cached, so that a kernel shows the message once."""
    message = gettext(
        "No installed font has some characters of this figure, so they are drawn as '?'. Install "
        "a font that has them (for Chinese, Noto Sans CJK SC), delete matplotlib's cache "
        "directory, and restart the kernel."
    )
    warnings.warn(message, stacklevel=2)


def replace_missing_glyphs(text: str, families: list[str]) -> str:
    """Return `text` with "?" for each character that matplotlib would draw as an empty box."""
    for character in set(text):
        is_invisible = unicodedata.category(character) in ("Cf", "Mn")  # joiners and selectors
        if not (character.isascii() or has_glyph(character, tuple(families))):
            text = text.replace(character, "" if is_invisible else "?")
            warn_of_missing_font()
    return text
