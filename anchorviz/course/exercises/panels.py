"""Panels that several exercises use for their feedback."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ...drawing.charts import make_table
from ...drawing.panel import Panel
from ...drawing.style import LIGHT_GRAY
from ...utils.i18n import gettext


def create_panel(title: str, *contents: Tensor) -> Panel:
    """Return an empty panel whose view contains these (N, 4) boxes or (N, 2) points."""
    corners = torch.cat([boxes.reshape(-1, 2) for boxes in contents]).nan_to_num(0, 0, 0)
    if len(corners) == 0:
        corners = torch.zeros(1, 2)
    top_left, bottom_right = corners.amin(dim=0), corners.amax(dim=0)
    width, height = (bottom_right - top_left).clamp(min=0.1).tolist()
    half_size = max(width, 1.5 * height) * torch.tensor([0.65, 0.42])  # landscape, with a margin
    center = (top_left + bottom_right) / 2
    return Panel(None, title, torch.cat([center - half_size, center + half_size]))


def create_grid_panel(title: str, rows: int, cols: int, stride: float, boxes: Tensor) -> Panel:
    """Return a panel with the cell borders of a feature map, whose view also contains `boxes`."""
    width, height = cols * stride, rows * stride
    vertical = [[col * stride, 0, col * stride, height] for col in range(cols + 1)]
    horizontal = [[0, row * stride, width, row * stride] for row in range(rows + 1)]
    lines = torch.tensor(vertical + horizontal, dtype=torch.float32)
    return create_panel(title, lines, boxes).lines(lines, color=LIGHT_GRAY, width=2)


def draw_mask_table(
    title: str, inputs: dict[str, Tensor], names: Sequence[str], masks: Sequence[Tensor]
) -> Panel:
    """Draw a column per anchor, with its `inputs` and "yes" for each mask that selects it."""
    cells = [[f"{value:.4g}" for value in row.flatten().tolist()] for row in inputs.values()]
    for mask in masks:
        if mask.numel() != len(cells[0]):
            raise ValueError(f"A mask must have {len(cells[0])} elements, got {mask.numel()}.")
        cells.append([gettext("yes") if value else "" for value in mask.flatten().tolist()])
    columns = [f"[{anchor_index}]" for anchor_index in range(len(cells[0]))]
    return make_table(title, [*inputs, *map(gettext, names)], columns, cells)[0]
