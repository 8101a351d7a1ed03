"""Lay out a step's source listing and tensor views in the available width and height."""

from ..drawing.charts import listing
from ..drawing.layout import GAP, Row, Tiles, flatten_panels, get_aspect_ratio
from ..drawing.marks import Tag
from ..drawing.panel import Panel
from ..drawing.style import LINE_HEIGHT, truncate_text
from .image_view import CROP_ASPECT, draw_image, draw_offset_crops
from .map_view import THUMBNAIL_HEIGHT, MapSelection, MapView, lay_out_maps
from .snapshots import Snapshot
from .source import get_indent_width
from .step_summary import StepSummary
from .table_view import TableView, draw_scalars
from .text import pad_code, wrap_code

SOURCE_WIDTH, SOURCE_COLUMNS, MIN_SOURCE_LINES = 352, 43, 6
MIN_VIEW_WIDTH, MAX_VIEW_WIDTH = 440, 720  # below the minimum, the views go under the source
MAX_VIEWS, MAX_SCALARS = 4, 6


def get_stacked_height(panels: list[Panel]) -> float:
    return sum(panel.size[1] + LINE_HEIGHT + 2 for panel in panels)


def draw_source(summary: StepSummary, height: float) -> Panel:
    """Draw the lines around the statement, with halved indents and wrapped lines."""
    lines, current_lines = summary.semantics.source.lines, summary.step.statement.lines
    jump_tags: dict[int, Tag] = {}  # a click on a line selects the next step that runs it
    for index in [*range(summary.index + 1, len(summary.steps)), *range(summary.index + 1)]:
        for line_index in summary.steps[index].statement.lines:
            jump_tags.setdefault(line_index, ("set", "step", index))
    rows: list[tuple[int, str]] = []
    for line_index, line in enumerate(lines):
        indent = " " * min(get_indent_width(line) // 2, SOURCE_COLUMNS // 2)
        wrapped_lines = wrap_code(line.lstrip(), SOURCE_COLUMNS, indent, indent + "    ")
        rows += [(line_index, text) for text in wrapped_lines or [""]]
    current_rows = [row for row, (line_index, _) in enumerate(rows) if line_index in current_lines]
    row_count = max(MIN_SOURCE_LINES, int(height / LINE_HEIGHT))
    start = min(current_rows[0], (current_rows[0] + current_rows[-1] - row_count) // 2 + 1)
    start = max(0, min(start, len(rows) - row_count))
    while start and rows[start][0] == rows[start - 1][0]:  # do not start inside a wrapped line
        start += 1
    indices, texts = zip(*rows[start : start + row_count])
    return listing(
        [pad_code(text, SOURCE_COLUMNS) for text in texts],
        marked=[row for row, index in enumerate(indices) if index in current_lines],
        faded=[row for row, index in enumerate(indices) if lines[index].lstrip().startswith("#")],
        tags=[jump_tags.get(index) for index in indices],
    )


def lay_out_step(
    summary: StepSummary, title: str, selection: MapSelection, width: float, height: float
) -> tuple[list[Row], list[Snapshot]]:
    """Return the rows of panels, and the variables that did not fit."""
    semantics, step = summary.semantics, summary.step
    is_narrow = width - SOURCE_WIDTH - GAP - 2 < MIN_VIEW_WIDTH
    width = width if is_narrow else min(width - SOURCE_WIDTH - GAP - 2, MAX_VIEW_WIDTH)
    map_tensors = [tensor for tensor in summary.tensors if semantics.get_map_slices(tensor)]
    if len(map_tensors) == 1 and map_tensors[0] in summary.coordinates:
        map_tensors = []  # anchors and offsets are drawn as boxes and arrows
    maps = [MapView(t, summary.get_previous(t), semantics) for t in map_tensors[:MAX_VIEWS]]
    if has_thumbnails := bool(maps) and len(maps[0].slices) > 1:
        height -= THUMBNAIL_HEIGHT + LINE_HEIGHT + GAP / 2
    omitted = summary.scalars[MAX_SCALARS:] + map_tensors[MAX_VIEWS:]
    below_source = []
    if summary.scalars or step.statement.condition:
        below_source.append(draw_scalars(summary.scalars[:MAX_SCALARS], step, SOURCE_WIDTH - 2))
    views = [TableView(tensor, summary) for tensor in summary.tensors if tensor not in map_tensors]
    max_strips = MAX_VIEWS if all(view.fits_in_strip(width - 4) for view in views) else 2
    max_tables = MAX_VIEWS if len(views) <= MAX_VIEWS else 2
    tables: list[TableView] = []
    strips: list[Panel] = []
    for view in views:
        is_strip, is_small_strip = (
            view.fits_in_strip(width - 4),
            view.fits_in_strip(SOURCE_WIDTH - 4),
        )
        is_pinned = is_small_strip and view.tensor in summary.assignments
        if not maps and not is_strip and len(tables) < max_tables:
            tables.append(view)
        elif not maps and is_strip and len(strips) < max_strips and not is_pinned:
            strips.append(view.draw_strip())
        else:
            panel = view.draw_strip() if is_small_strip else view.draw_table(SOURCE_WIDTH - 4, 150)
            if (
                get_stacked_height([*below_source, panel])
                <= height - LINE_HEIGHT * MIN_SOURCE_LINES
            ):
                below_source.append(panel)
            else:
                omitted.append(view.tensor)
    source = draw_source(summary, 0 if is_narrow else height - get_stacked_height(below_source))
    row: Row = [
        Tiles([source, *below_source], 1, truncate_text(title, SOURCE_WIDTH - 4), SOURCE_WIDTH)
    ]
    if maps:
        map_tiles, *thumbnails = lay_out_maps(maps, selection, width, height)
        spacer = [] if is_narrow else [Panel((SOURCE_WIDTH, 1), chart=True)]
        return [[*row, map_tiles], *[[*spacer, *thumbnails]] * has_thumbnails], omitted
    row += lay_out_tables(summary, tables, strips, width, height - get_stacked_height(strips))
    for panel in flatten_panels([row]):
        panel.focus = summary.get_focus_tag()
    return [row], omitted


def lay_out_tables(
    summary: StepSummary, tables: list[TableView], strips: list[Panel], width: float, height: float
) -> Row:
    """Put long tables beside the image and short ones under it. Omit an irrelevant image."""
    needs_image = any(table.has_anchor_rows or table.coordinates for table in tables)
    is_long = any(len(table.flat_indices) > 6 for table in tables)
    if summary.semantics.scene is None or len(tables) > 2 or (is_long and not needs_image):
        column_count = 2 if len(tables) > 1 else 1
        size = width / column_count - 8, height / (2 if len(tables) > 2 else 1)
        panels = [table.draw_table(*size) for table in tables]
        left = Tiles([*panels[::2], *strips], width=width / column_count - GAP / 2)
        return [left, Tiles(panels[1::2])] if column_count == 2 else [left]
    image = draw_image(summary)
    ratio = get_aspect_ratio(image)
    if not tables:
        return [Tiles([image, *strips], width=min(width, (height - LINE_HEIGHT) * ratio))]
    crops = draw_offset_crops(summary) if len(summary.tensors) == 1 else []
    if width >= MIN_VIEW_WIDTH and (is_long or crops or ratio < 1.3 or len(tables) == 2):
        weights = [min(len(table.flat_indices), 12) + 2 for table in tables]
        heights = [height * weight / sum(weights) for weight in weights]
        panels = [table.draw_table(0.6 * width, share) for table, share in zip(tables, heights)]
        width -= GAP + max(panel.size[0] for panel in panels)
        if crops:
            return [
                Tiles(crops, 2, width=min(width, (height - 3 * LINE_HEIGHT) * CROP_ASPECT)),
                Tiles(panels),
            ]
        width = min(width, (height - LINE_HEIGHT) * ratio)
        spacer_height = get_stacked_height(panels) - width / ratio - LINE_HEIGHT
        spacer = Panel(
            (1, max(1, spacer_height)), chart=True
        )  # a strip may extend under the tables
        return [Tiles([image, spacer, *strips], width=width), Tiles(panels)]
    panels = [table.draw_table(width - 4, 300) for table in tables]
    if crops:
        return [Tiles(crops, 2, width=width), Tiles(panels, width=width)]
    image_height = height - (
        0 if width < MIN_VIEW_WIDTH else get_stacked_height(panels) + LINE_HEIGHT
    )
    return [Tiles([image, *panels, *strips], width=min(width, max(image_height, 60) * ratio))]
