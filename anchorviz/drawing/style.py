"""Colors, line styles and text metrics. Color identifies a GT box; line style shows a state."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

#: Okabe and Ito's colorblind-safe palette, without its yellow and black, and with a brown.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#6b3e0b")
_SIMILAR_COLORS = ((0, 5), (1, 4), (4, 6))  # the two blues, and the warm colors
# No GT box has any of these colors.
BLACK, GRAY, LIGHT_GRAY, WHITE = "#1c2026", "#69707a", "#d3d7dd", "#ffffff"
BACKGROUND_COLOR, WARNING_COLOR, HIGHLIGHT_COLOR = "#f1f2f4", "#b3122e", "#ffdf3d"
POSITIVE_COLOR, NEGATIVE_COLOR = "#6a35b0", "#8a7a00"  # for a map's values above and below 0
LUMA_WEIGHTS = (0.3, 0.59, 0.11)

FONT_SIZE, SMALL_FONT_SIZE, LINE_HEIGHT = 14, 13, 20  # screen pixels
MAX_HIGHLIGHTED = 20  # above this count, "focus" outlines have no yellow halo


class Style(NamedTuple):
    color: str  # unless the mark has a GT index
    width: float
    dash: tuple[float, ...] = ()
    dot: str = "disc"  # or "ring" or "cross"
    radius: float = 4
    fill_color: str | None = None  # defaults to `color`


STYLES = {
    "object": Style(BLACK, 2.6),
    "lost": Style(WARNING_COLOR, 3.2, (4.5, 2.5), "cross"),
    "crowd": Style(GRAY, 1.5, (9, 3, 2, 3)),
    "anchor": Style(BLACK, 1.6, (5, 4), radius=2.2, fill_color=GRAY),
    "foreground": Style(POSITIVE_COLOR, 2.2, (11, 4), radius=4.5),
    "ignored": Style("#454b54", 1.8, (1.8, 3), "ring", 3.4, WHITE),
    "background": Style(GRAY, 1.25, (5, 6), radius=2),
    "focus": Style(BLACK, 2.4, (), radius=5, fill_color=HIGHLIGHT_COLOR),
    "identity": Style(BLACK, 1, (), "ring", 7),
    "ink": Style(BLACK, 1, radius=2),
}


def assign_colors(boxes: np.ndarray) -> np.ndarray:
    """Return a PALETTE index for each of (G, 4) GT boxes. Neighbors get different colors."""
    if len(PALETTE) < len(boxes) <= 1000:  # in a larger scene, single boxes cannot be told apart
        return _separate_neighbor_colors(boxes.astype(np.float32).tobytes())
    return np.arange(len(boxes)) % len(PALETTE)


@lru_cache(maxsize=16)
def _separate_neighbor_colors(box_bytes: bytes) -> np.ndarray:
    """Give each box in turn the color least similar to its neighbors', until none changes."""
    boxes = np.frombuffer(box_bytes, np.float32).reshape(-1, 4)
    centers, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2] + 1e-6
    distance = (np.abs(centers[:, None] - centers) / (sizes[:, None] + sizes)).max(2)
    proximity = 1 / (distance + 0.3) ** 3 + 50 * (distance < 0.5)  # below 0.5, boxes overlap
    np.fill_diagonal(proximity, 0)
    similarity = np.eye(len(PALETTE))
    for first, second in _SIMILAR_COLORS:
        similarity[first, second] = similarity[second, first] = 0.05
    colors = np.arange(len(boxes)) % len(PALETTE)
    for _ in range(6):
        previous = colors.copy()
        for index in range(len(boxes)):
            neighbor_weights = np.bincount(colors, proximity[index], len(PALETTE))
            colors[index] = (similarity @ neighbor_weights).argmin()
        if (colors == previous).all():
            break
    return colors


def parse_rgb(color: str) -> tuple[int, ...]:
    return tuple(bytes.fromhex(color[1:7]))


def apply_opacity(color: str, opacity: float) -> str:
    return f"{color[:7]}{round(min(opacity, 1) * 255):02x}"


def choose_text_color(background: str) -> str:
    luma = sum(weight * value for weight, value in zip(LUMA_WEIGHTS, parse_rgb(background)))
    return BLACK if luma > 140 else WHITE


# Advance widths in ems of Arial and metric-compatible fonts. Both renderers fit text to these.
_CHARACTERS_BY_WIDTH = {
    0.28: " !',./:;I[\\]fijlt|",
    0.36: '"()*-`r{}',
    0.5: "Jcksvxyz^",
    0.56: "#$0123456789?L_abdeghnopqu",
    0.62: "+<=>~FTZ×",
    0.76: "&ABCDEGHKNOPQRSUVXYw",
}
_ADVANCES = {char: width for width, chars in _CHARACTERS_BY_WIDTH.items() for char in chars}

# Chinese has no spaces. No line starts with closing punctuation, or ends with opening punctuation.
_CJK = "[\\u2e80-\\u9fff\\uff00-\\uffef“”]"
BREAK_OPPORTUNITY = re.compile(
    rf"(?= )|(?<![ （“《「(\[])(?:(?<={_CJK})|(?={_CJK}))(?![，。、；：？！）”》」…,.;:?!)\]%])"
)


@lru_cache(maxsize=4096)
def measure_text(
    text: str, size: float = FONT_SIZE, bold: bool = False, mono: bool = False
) -> float:
    """Return the width of `text` in screen pixels."""
    if mono:
        return size * sum(0.605 if char.isascii() else 1.0 for char in text)
    return size * (1.07 if bold else 1) * sum(_ADVANCES.get(char, 1.0) for char in text)


def truncate_text(text: str, width: float, size: float = FONT_SIZE, mono: bool = False) -> str:
    if measure_text(text, size, mono=mono) <= width:
        return text
    text = text[: int(width / size * 4)]
    while text and measure_text(text + "…", size, mono=mono) > width:
        text = text[:-1]
    return text + "…"


def wrap_text(text: str, width: float, size: float = FONT_SIZE) -> list[str]:
    """Break `text` at spaces, and beside CJK characters. A word wider than `width` is split."""
    lines = []
    for paragraph in text.strip().splitlines():
        line = ""
        for word in BREAK_OPPORTUNITY.split(" ".join(paragraph.split())):
            if line and measure_text(line + word, size) > width:
                lines.append(line)
                line = ""
            line = (line + word).lstrip()
            while len(line) > 1 and measure_text(line, size) > width:
                length = max(1, len(truncate_text(line, width, size)) - 1)
                lines.append(line[:length])
                line = line[length:]
        lines += [line] if line else []
    return lines
