"""The matplotlib renderer."""

import base64
import io
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.transforms import Affine2D, Bbox, Transform, TransformedBbox

from ..matching.match import Match
from .fonts import MONOSPACED_FONT, find_fonts, replace_missing_glyphs
from .frame import HEIGHT, WIDTH, Frame, JsonObject, SerializedFrame
from .layout import Row
from .marks import Bitmap, Shapes, TextRun
from .plots import Drawable, arrange_rows, disagreements

DPI = 200  # two image pixels per screen pixel
POINTS_PER_PIXEL = 0.72
_ANGLES = np.linspace(0, 2 * np.pi, 20, endpoint=False)
_UNIT_CIRCLE = np.c_[np.cos(_ANGLES), np.sin(_ANGLES)]


class Still(Figure):
    """A static figure that a notebook stores as JPEG, a quarter of a PNG's size for a photo."""

    contents: tuple[list[Row], str]  # the rows and the caption, if av.show created the figure

    def record(
        self, width: float = WIDTH, height: float = HEIGHT, ratio: float = 2
    ) -> SerializedFrame:
        """Lay the figure out again for paint.js, as `Live.record` does."""
        rows, caption = self.contents
        return Frame(rows, width, height, ratio).serialize_for_replay(caption)

    def savefig(self, fname: Any, **options: Any) -> None:  # type: ignore[override]
        options.setdefault("dpi", 300)  # print resolution
        with plt.rc_context({"text.hinting": "no_hinting"}):  # hinting widens text at a low dpi
            super().savefig(fname, **options)

    def bundle(self) -> tuple[JsonObject, JsonObject]:
        """Return the MIME bundle's data and metadata."""
        jpeg = io.BytesIO()
        self.savefig(jpeg, format="jpeg", dpi=DPI, pil_kwargs={"quality": 70, "optimize": True})
        data = {"image/jpeg": base64.b64encode(jpeg.getvalue()).decode(), "text/plain": "<Figure>"}
        return data, {"image/jpeg": {"width": round(self.get_figwidth() * 100)}}

    def _ipython_display_(self) -> None:
        from IPython.display import publish_display_data  # a script may not have IPython

        publish_display_data(*self.bundle())
        plt.close(self)  # otherwise pyplot displays it again at the end of the cell


def render_text(ax: Axes, run: TextRun, points_per_pixel: float, transform: Transform) -> Artist:
    family = [MONOSPACED_FONT, *find_fonts()] if run.mono else find_fonts()
    scale = 0.88 if family[0] == "DejaVu Sans" else 1  # it is wider than Arial
    text = replace_missing_glyphs(run.text, family)
    artist = ax.text(run.x, run.y + run.size * 0.35, text, transform=transform, parse_math=False)
    artist.set(size=run.size * points_per_pixel * scale, family=family, color=run.color)
    artist.set(weight="bold" if run.bold else "normal", ha=run.align, va="baseline")
    if run.halo:
        artist.set_path_effects([withStroke(linewidth=3 * points_per_pixel, foreground=run.halo)])
    return artist


def render_shapes(
    ax: Axes, shapes: Shapes, points_per_pixel: float, transform: Transform
) -> Artist:
    if shapes.kind == "discs":
        paths = shapes.xy[:, None, :2] + shapes.xy[:, None, 2:] * _UNIT_CIRCLE
    elif shapes.kind == "rects":
        paths = shapes.xy[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]
    else:
        paths = shapes.xy.reshape(-1, 2, 2)
    dashes = (0, [length / shapes.width for length in shapes.dash]) if shapes.dash else "solid"
    artist = PolyCollection(paths, closed=shapes.kind != "lines", transform=transform)
    artist.set(linewidth=shapes.width * points_per_pixel, linestyle=[dashes], joinstyle="miter")
    artist.set(edgecolor=shapes.stroke or "none", facecolor=shapes.fill or "none")
    return ax.add_collection(artist, autolim=False)


def render_bitmap(ax: Axes, bitmap: Bitmap, transform: Transform) -> Artist:
    x1, y1, x2, y2 = bitmap.xy
    method = "bilinear" if bitmap.is_photo else "nearest"
    return ax.imshow(
        bitmap.image, extent=(x1, x2, y2, y1), interpolation=method, transform=transform
    )


def render_to_axes(frame: Frame, ax: Axes, points_per_pixel: float = POINTS_PER_PIXEL) -> None:
    """Fill `ax` with `frame`. Its data coordinates become the first panel's image pixels."""
    zoom, origin, _ = frame.transforms[0]
    to_data = Affine2D().translate(*-origin).scale(1 / zoom)
    transform = to_data + ax.transData
    for index, primitive in enumerate(frame.primitives):
        if isinstance(primitive, Bitmap):
            artist = render_bitmap(ax, primitive, transform)
        elif isinstance(primitive, TextRun):
            artist = render_text(ax, primitive, points_per_pixel, transform)
        else:
            artist = render_shapes(ax, primitive, points_per_pixel, transform)
        artist.set_zorder(index / len(frame.primitives))
        if primitive.clip:
            artist.set_clip_on(True)
            artist.set_clip_path(None)
            artist.set_clip_box(TransformedBbox(Bbox.from_extents(*primitive.clip), transform))
    (left, top), (right, bottom) = to_data.transform([(0, 0), (frame.width, frame.height)])
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    ax.set_axis_off()


def render_to_figure(frame: Frame, figure: Still) -> Still:
    figure.set_size_inches(frame.width / 100, frame.height / 100)
    figure.set_facecolor("white")
    render_to_axes(frame, figure.add_axes((0, 0, 1, 1)))
    return figure


def show(*things: Drawable, ax: Axes | None = None, **options: Any) -> Figure | Axes:
    """Draw scenes, grids, matches and panels side by side. Return the figure, or `ax` if given.

    A list is a separate row, and a string is the caption. `options` are passed to `av.draw`.
    Raises ValueError for anything that cannot be drawn.
    """
    rows, caption = arrange_rows(things, **options)
    if ax is None:
        frame = Frame(rows, WIDTH, HEIGHT if len(rows) == 1 else 1.6 * HEIGHT, ratio=3)
    else:  # a larger ax gets the same layout, scaled up, so that its text is larger too
        ax_size = np.array(ax.bbox.size) / ax.figure.dpi * 100
        width, height = ax_size * np.clip(ax_size[0], 400, WIDTH) / ax_size[0]
        frame = Frame(rows, width, height - (70 if caption else 25), ratio=3 * ax_size[0] / width)
    frame.add_caption(frame.append_warnings(caption))
    if ax is None:
        figure = render_to_figure(frame, plt.figure(FigureClass=Still))  # type: ignore[arg-type]
        figure.contents = rows, caption
        return figure
    render_to_axes(frame, ax, POINTS_PER_PIXEL * min(ax_size / (frame.width, frame.height)))
    return ax


def compare(*matches: Match, ax: Axes | None = None) -> Figure | Axes:
    """Show the anchors on which matches of one scene disagree, and the positives per GT box."""
    return show(disagreements(*matches), ax=ax)
