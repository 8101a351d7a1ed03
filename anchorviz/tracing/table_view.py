"""A tensor as a table, a short vector as a horizontal strip, and scalars as text."""

import numpy as np

from ..drawing.arrays import expand_boxes
from ..drawing.marks import LegendEntry, Tag
from ..drawing.panel import Panel
from ..drawing.style import (
    BLACK,
    FONT_SIZE,
    GRAY,
    HIGHLIGHT_COLOR,
    LIGHT_GRAY,
    SMALL_FONT_SIZE,
    STYLES,
    measure_text,
    truncate_text,
)
from ..utils.i18n import gettext
from .elements import (
    ElementTag,
    compute_saliency,
    format_element,
    format_number,
    format_pair,
    format_title,
    get_flat_change_mask,
    get_tag_indices,
)
from .image_view import get_row_tag
from .recorder import Step
from .semantics import MASKED_VALUES
from .snapshots import Snapshot
from .step_summary import StepSummary
from .text import join_phrases, wrap_code

ROW_HEIGHT, GT_LABEL_WIDTH = 23, 42
MAX_COLUMNS, MAX_STRIP_LENGTH, MAX_TEXT_LINES = 14, 18, 5
CHANGED_FILL = 0.75


def select_top_indices(scores: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the `count` highest scores, in ascending order."""
    return np.sort(np.argsort(-scores, kind="stable")[:count])


class TableView:
    """A tensor's elements in rows and columns, with the anchor and the GT box of each."""

    def __init__(self, tensor: Snapshot, summary: StepSummary) -> None:
        self.tensor, self.summary, self.semantics = tensor, summary, summary.semantics
        self.previous, self.coordinates = (
            summary.get_previous(tensor),
            summary.coordinates.get(tensor),
        )
        self.elements = tensor.array.ravel()
        self.max_value = self.elements[np.isfinite(self.elements)].max(initial=1)
        self.row_gt_indices = self.coordinates.gt_indices if self.coordinates else None
        self.gt_lookup = self.semantics.gt_lookups.get(tensor, {})
        self.is_changed = get_flat_change_mask(tensor, self.previous)
        self.is_matrix = tensor in self.semantics.matrices and not self.coordinates
        self.is_vector = tensor.array.ndim == 1 and not self.coordinates
        self.has_anchor_rows = self.is_matrix or self.semantics.has_anchor_rows(tensor)
        column_count = 1 if self.is_vector else max(1, tensor.array.shape[-1])
        self.flat_indices = np.arange(len(self.elements)).reshape(-1, column_count)
        if self.coordinates:
            self.flat_indices, self.has_anchor_rows = self.coordinates.flat_indices, False
        elif self.is_matrix:
            self.flat_indices = self.semantics.matrices[tensor]

    def get_tag(self, row: int, col: int) -> ElementTag:
        if self.coordinates:
            return get_row_tag(self.tensor.name, self.coordinates, row, col)
        flat_index = int(self.flat_indices[row, col])
        gt_index = col if self.is_matrix else self.gt_lookup.get(self.elements[flat_index])
        anchor_index = row if self.has_anchor_rows else None
        return ElementTag("element", self.tensor.name, flat_index, anchor_index, gt_index)

    def get_row_label(self, row: int) -> str:
        if self.has_anchor_rows:
            return f"A{row}"
        first, last = np.transpose(
            np.unravel_index(self.flat_indices[row, [0, -1]], self.tensor.array.shape)
        )
        label = ",".join(str(start) if start == stop else ":" for start, stop in zip(first, last))
        return label.removesuffix(",:")

    def get_column_label(self, col: int) -> str:
        scene = self.semantics.scene
        if self.is_matrix and scene and len(set(scene.classes.tolist())) > 1:
            return truncate_text(f"{col} {scene.label(col)}".strip(), 76, SMALL_FONT_SIZE)
        if self.coordinates:
            return self.coordinates.columns.split()[col]
        return "" if self.is_vector else str(col)

    def compute_scores(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the display priority of each row and of each column."""
        is_changed = self.is_changed[self.flat_indices]
        if self.is_matrix:  # the top rows of each GT box, including those just overwritten
            old = (
                self.previous.array.ravel() if is_changed.any() and self.previous else self.elements
            )
            values = np.fmax(old, self.elements)[self.flat_indices].astype(float)
            ranks = np.argsort(np.argsort(-values, axis=0, kind="stable"), axis=0)
            scores = np.where(values > 0, 1 / (1 + ranks), 0)
        else:
            scores = compute_saliency(self.tensor, None)[self.flat_indices]
            if (scores > 0).mean() > 0.5:  # dense values: show the first rows
                scores = ~np.isfinite(self.elements[self.flat_indices]) * 1.0
        row_scores = scores.max(1) + 9 * is_changed.mean(1) + is_changed.any(1)
        col_scores = scores.max(0) + is_changed.sum(0)
        if self.coordinates and len(row_scores) == self.semantics.anchor_count:
            neighbors = self.summary.example_anchors[:, None] + [-1, 0, 1]
            row_scores[neighbors % len(row_scores)] += [10, 20, 10]
        if self.has_anchor_rows and self.summary.anchor_index is not None:
            row_scores[self.summary.anchor_index] = np.inf
        if self.is_matrix and self.summary.gt_index is not None:
            col_scores[self.summary.gt_index] = np.inf
        return row_scores, col_scores

    def get_cell_width(self, elements: np.ndarray) -> float:
        return max(
            28, max(measure_text(format_number(n), SMALL_FONT_SIZE) for n in elements.ravel()) + 9
        )

    def fits_in_strip(self, width: float) -> bool:
        length = len(self.elements)
        if not (self.is_vector and self.tensor.is_complete and 0 < length <= MAX_STRIP_LENGTH):
            return False
        return self.get_cell_width(self.elements) * length <= width

    def draw_strip(self) -> Panel:
        width = self.get_cell_width(self.elements)
        panel = self.create_panel(width * len(self.elements), ROW_HEIGHT + 16)
        for row in range(len(self.elements)):
            panel.text(
                width * (row + 0.5), 7, self.get_row_label(row), color=GRAY, size=SMALL_FONT_SIZE
            )
            self.draw_cell(
                panel, np.array([width * row, 16, width * (row + 1), 16 + ROW_HEIGHT]), row, 0
            )
        return panel

    def draw_table(self, width: float, height: float) -> Panel:
        """Draw as many of the highest-priority rows and columns as fit in `width` x `height`."""
        if not self.elements.size:
            panel = self.create_panel(160, ROW_HEIGHT)
            return panel.text(2, ROW_HEIGHT / 2, gettext("no elements"), "left", color=GRAY)
        row_scores, col_scores = self.compute_scores()
        max_rows = max(3, int(height / ROW_HEIGHT) - 2)
        rows = select_top_indices(row_scores, max_rows - (len(row_scores) > max_rows))
        cols = select_top_indices(col_scores, MAX_COLUMNS)
        left = max(measure_text(self.get_row_label(row), SMALL_FONT_SIZE) for row in rows) + 12
        left += 0 if self.row_gt_indices is None else GT_LABEL_WIDTH
        label_width = max(
            measure_text(self.get_column_label(col), SMALL_FONT_SIZE) + 7 for col in cols
        )
        elements = self.elements[self.flat_indices[np.ix_(rows, cols)]]
        cell_width = max(self.get_cell_width(elements), label_width, 44)
        cols = select_top_indices(
            col_scores, np.clip((width - left) // cell_width, 1, MAX_COLUMNS).astype(int)
        )
        note = self.describe_omissions(len(rows), len(cols))
        line_count = len(rows) + 1 + bool(note)
        table_width = max(left + cell_width * len(cols), measure_text(note, SMALL_FONT_SIZE) + 4)
        panel = self.create_panel(table_width, ROW_HEIGHT * line_count)
        for col_number, col in enumerate(cols.tolist()):
            box = np.array([0, 0, cell_width, ROW_HEIGHT]) + [left + cell_width * col_number, 0] * 2
            self.draw_column_header(panel, box, col)
            for row_number, row in enumerate(rows.tolist(), 1):
                self.draw_cell(panel, box + [0, ROW_HEIGHT * row_number] * 2, row, col)
        for row_number, row in enumerate(rows.tolist(), 1):
            box = np.array([0, ROW_HEIGHT * row_number, left, ROW_HEIGHT * (row_number + 1)])
            self.draw_row_header(panel, box, row)
        if note:
            panel.text(
                2, ROW_HEIGHT * (line_count - 0.5), note, "left", color=GRAY, size=SMALL_FONT_SIZE
            )
        return panel

    def describe_omissions(self, shown_rows: int, shown_cols: int) -> str:
        if not self.tensor.is_complete:
            return gettext("too large: only this block is recorded")
        (row_count, col_count), notes = self.flat_indices.shape, []
        if self.flat_indices.size < self.elements.size:
            notes.append(gettext("all-zero rows are hidden"))
        if shown_rows < row_count:
            notes.append(
                gettext(
                    "{shown_rows} of {row_count:,} rows", shown_rows=shown_rows, row_count=row_count
                )
            )
        if shown_cols < col_count:
            notes.append(
                gettext(
                    "{shown_cols} of {col_count:,} columns",
                    shown_cols=shown_cols,
                    col_count=col_count,
                )
            )
        if self.is_matrix and not self.flat_indices.flags.c_contiguous:
            notes.append(gettext("shown transposed"))
        return join_phrases(notes)

    def create_panel(self, width: float, height: float) -> Panel:
        title = format_title(self.tensor)
        width = max(width, min(measure_text(title) + 4, 240))
        panel = Panel((width + 2, height + 1), title, chart=True)
        panel.gt_boxes = self.semantics.gt_boxes
        if self.is_changed.any():
            legend = gettext("changed by this line")
            panel.legend_entries.append(LegendEntry("fill", STYLES["focus"], legend, CHANGED_FILL))
        return panel.pointable(self.get_tooltip, links=self.get_linked_tags)

    def draw_column_header(self, panel: Panel, box: np.ndarray, col: int) -> None:
        x, y = (box[:2] + box[2:]) / 2
        if self.is_matrix:
            panel.boxes(
                expand_boxes(box, -1), "ink", fill=1, of=col, bare=True, tags=[("object", col)]
            )
            panel.text(x, y, self.get_column_label(col), of=col, size=SMALL_FONT_SIZE)
        else:
            panel.text(x, y, self.get_column_label(col), color=GRAY, size=SMALL_FONT_SIZE)

    def draw_row_header(self, panel: Panel, box: np.ndarray, row: int) -> None:
        x, y, label = box[2] - 6, (box[1] + box[3]) / 2, self.get_row_label(row)
        if self.row_gt_indices is not None:
            gt_index = self.row_gt_indices[row]
            panel.text(4, y, f"GT {gt_index}", "left", of=gt_index, size=SMALL_FONT_SIZE)
        is_bold = self.has_anchor_rows and row == self.summary.anchor_index
        panel.text(
            x,
            y,
            label,
            "right",
            color=BLACK if is_bold else GRAY,
            size=SMALL_FONT_SIZE,
            bold=is_bold,
        )
        if self.has_anchor_rows:
            panel.boxes(box, "ink", bare=True, tags=[("anchor", row)])

    def draw_cell(self, panel: Panel, box: np.ndarray, row: int, col: int) -> None:
        tag = self.get_tag(row, col)
        number, is_changed = self.elements[tag.flat_index], self.is_changed[tag.flat_index]
        if is_changed:
            panel.boxes(box, "focus", fill=CHANGED_FILL, bare=True)
        elif self.is_matrix and number in MASKED_VALUES:
            panel.boxes(box, "ink", fill=0.6, color=LIGHT_GRAY, bare=True)
        elif self.is_matrix and number > 0:
            panel.boxes(box, "ink", fill=0.1 + 0.55 * number / self.max_value, of=col, bare=True)
        panel.boxes(box, "ink", edge=LIGHT_GRAY, tags=[tag])
        gt_index = self.gt_lookup.get(number, -1)
        color = GRAY if gt_index < 0 and number in (0, -1) and not is_changed else None
        x, y = (box[:2] + box[2:]) / 2
        panel.text(x, y, format_number(number), color=color, of=gt_index, size=SMALL_FONT_SIZE)

    def get_tooltip(self, tag: Tag) -> str:
        if not isinstance(tag, ElementTag) or tag.tensor_name != self.tensor.name:
            return ""
        element = format_element(self.tensor, tag.flat_index, self.previous)
        pair = format_pair(self.semantics.scene, tag.anchor_index, tag.gt_index)
        return f"{element}\n{pair}".strip()

    def get_linked_tags(self, tag: Tag) -> list[Tag]:
        """Return this table's tags for the anchor or the pair that `tag` refers to."""
        anchor_index, gt_index = get_tag_indices(tag)
        if anchor_index is None or not self.has_anchor_rows:
            return []
        if self.is_vector:
            return [self.get_tag(anchor_index, 0)]
        if self.is_matrix and gt_index is not None:
            return [self.get_tag(anchor_index, gt_index)]
        return [("anchor", anchor_index)]


def draw_scalars(scalars: list[Snapshot], step: Step, width: float) -> Panel:
    """Draw `name = value` for each scalar, after the result of the step's condition."""
    items = [
        (f"{item.name} = {item.text or item.array!s}", item in step.outputs) for item in scalars
    ]
    if step.statement.condition and step.entered_body is not None and not step.error:
        items.insert(0, (f"{step.statement.condition} → {step.entered_body}", True))
    line_length = int((width - 8) / measure_text("0", FONT_SIZE, mono=True))
    x, y, labels = 0.0, ROW_HEIGHT / 2, []
    for text, is_output in items:
        lines = wrap_code(text, line_length, max_lines=MAX_TEXT_LINES)
        for line in lines:
            line_width = measure_text(line, FONT_SIZE, mono=True) + 8
            if x and (x + line_width > width or len(lines) > 1):
                x, y = 0, y + ROW_HEIGHT
            labels.append((x + 4, y, line, HIGHLIGHT_COLOR if is_output else None))
            x += line_width + 10
    panel = Panel((width, y + ROW_HEIGHT / 2), chart=True)
    for x, y, line, chip in labels:
        panel.text(x, y, line, "left", chip=chip, mono=True)
    return panel
