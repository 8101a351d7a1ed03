"""Anchor boxes."""

from functools import partial
from itertools import product
from random import Random

import torch
from torch import Tensor

from ...drawing.panel import Panel
from ...geometry.anchors import Grid, grid
from ...utils.i18n import gettext, gettext_noop
from ..grading.exercise import Exercise
from ..grading.mistakes import combined
from ..messages import DeferredMessage
from .cases import SWAPPED_AXES, make_matrix, sample_boxes, sample_cases
from .panels import create_grid_panel

MAX_DRAWN_ANCHORS = 12
MAX_NUMBERED_CELLS = 24
ANCHOR_CASE_NAME = gettext_noop("anchor {index} of a 2 x 3 feature map")

PREDICT_COUNT = Exercise(
    "predict_count",
    2880,
    mistakes={
        gettext_noop("That is the number of cells. Each cell has 4 anchors."): 720,
        gettext_noop(
            "Halving the stride doubles both the rows and the columns of the feature map."
        ): 1440,
    },
    hint=gettext_noop(
        "Multiply the rows and columns of the feature map by the number of anchors per cell."
    ),
)


def generate_anchors(bugs: set[str], rows: int, cols: int, stride: int, shapes: Tensor) -> Tensor:
    if "swap_counts" in bugs:
        rows, cols = cols, rows
    indices = list(product(range(len(shapes)), range(rows), range(cols)))
    if "shape_innermost" in bugs:
        indices.sort(key=lambda index: index[1:])
    if "row_innermost" in bugs:
        indices.sort(key=lambda index: (index[0], index[2]))
    offset = stride // 2 if "floor_stride" in bugs else stride / 2
    if "no_offset" in bugs:
        offset = 0
    half_sizes = shapes // 2 if "floor_size" in bugs else shapes / 2
    if "full_size" in bugs:
        half_sizes = shapes
    if "swap_sizes" in bugs:
        half_sizes = half_sizes.flip(1)
    half_sizes = half_sizes[[shape for shape, _, _ in indices]]
    centers = shapes.new_tensor([[col, row] for _, row, col in indices]) * stride + offset
    if "swap_centers" in bugs:
        centers = centers.flip(1)
    return torch.cat([centers - half_sizes, centers + half_sizes], dim=1)


def sample_grid_case(rng: Random) -> tuple:
    shapes = make_matrix(sample_boxes(rng, rng.randint(2, 5)))[:, 2:]
    return rng.randint(1, 4), rng.randint(1, 4), 16, shapes


def draw_anchors(title: str, rows: int, cols: int, stride: int, _: Tensor, result: Tensor) -> Panel:
    boxes = result[:MAX_DRAWN_ANCHORS]
    if len(result) > MAX_DRAWN_ANCHORS:
        title = gettext("{title}: the first {count} anchors", title=title, count=len(boxes))
    panel = create_grid_panel(title, rows, cols, stride, boxes)
    panel.boxes(boxes, labels=range(len(boxes)))
    return panel.dots((boxes[:, :2] + boxes[:, 2:]) / 2, "focus", gettext("anchor center"))


GRID = Exercise(
    "grid",
    partial(generate_anchors, set()),
    {
        gettext_noop("one cell"): (1, 1, 8, make_matrix([[4, 6]], 2)),
        gettext_noop("2 rows, 3 columns"): (2, 3, 8, make_matrix([[4, 6]], 2)),
        gettext_noop("two shapes"): (1, 2, 10, make_matrix([[4, 8], [8, 2]], 2)),
        gettext_noop("an odd stride"): (1, 2, 5, make_matrix([[2, 4]], 2)),
        gettext_noop("odd sizes"): (1, 1, 8, make_matrix([[3, 5.5]], 2)),
        gettext_noop("an anchor larger than its cell"): (1, 1, 8, make_matrix([[12, 20]], 2)),
        **sample_cases(sample_grid_case),
    },
    combined(
        generate_anchors,
        {
            gettext_noop(
                "The anchors are centered on cell corners. Add half a stride."
            ): "no_offset",
            gettext_noop(
                "The size is not halved. An edge is half the size away from the center."
            ): "full_size",
            gettext_noop("Half the stride is rounded down. Use / instead of //."): "floor_stride",
            gettext_noop("Half the size is rounded down. Use / instead of //."): "floor_size",
            SWAPPED_AXES: ["swap_counts", "swap_centers", "swap_sizes"],
            gettext_noop(
                "The anchors are in the wrong order. From outermost to innermost, the loops go "
                "over shapes, rows and columns."
            ): ["shape_innermost", "row_innermost"],
        },
    ),
    names=["x1", "y1", "x2", "y2"],
    picture=draw_anchors,
    forbidden=[grid],
)


def unravel_index(bugs: set[str], index: int, rows: int, cols: int) -> list[int]:
    row = index // rows % cols if "swap_in_row" in bugs else index // cols % rows
    col = index % rows if "swap_in_col" in bugs else index % cols
    return [index // (rows * cols), index // cols if "no_modulo" in bugs else row, col]


def draw_anchor_cell(title: str, index: int, rows: int, cols: int, result: list[int]) -> Panel:
    shape, row, col = map(int, result)
    cell = torch.tensor([[col, row, col + 1, row + 1]])
    title = gettext(
        "{title}: shape {shape}, row {row}, column {col}",
        title=title,
        shape=shape,
        row=row,
        col=col,
    )
    panel = create_grid_panel(title, rows, cols, 1, cell)
    panel.boxes(
        cell, "focus", legend=gettext("cell returned for anchor {index}", index=index), fill=0.6
    )
    if rows * cols <= MAX_NUMBERED_CELLS:
        for cell_index, (y, x) in enumerate(product(range(rows), range(cols))):
            panel.text(x + 0.5, y + 0.5, shape * rows * cols + cell_index)
    return panel


INDEX_CASES: dict[str, tuple] = {
    DeferredMessage(ANCHOR_CASE_NAME, index=index): (index, 2, 3) for index in range(12)
}
INDEX_BUG = Exercise(
    "index_bug",
    partial(unravel_index, set()),
    {
        **INDEX_CASES,
        **sample_cases(lambda rng: (rng.randrange(720), 10, 18)),
        gettext_noop("a tall feature map"): (33, 7, 3),
    },
    combined(
        unravel_index,
        {
            gettext_noop("rows and cols are swapped. One row of the feature map has cols cells."): [
                "swap_in_row swap_in_col",
                "swap_in_row",
                "swap_in_col",
            ],
            gettext_noop(
                "The row index must restart at 0 for each shape. Take it modulo rows."
            ): "no_modulo",
        },
    ),
    names=["shape", "row", "col"],
    picture=draw_anchor_cell,
    forbidden=[Grid.locate],
)

EXERCISES = [PREDICT_COUNT, GRID, INDEX_BUG]
