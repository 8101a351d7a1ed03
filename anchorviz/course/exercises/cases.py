"""Builders for test cases. An exercise lists handwritten cases first, then seeded random ones."""

from collections.abc import Callable, Sequence
from random import Random

import torch
from torch import Tensor

from ...utils.i18n import gettext_noop
from ..messages import DeferredMessage

SWAPPED_AXES = gettext_noop(
    "x and y are swapped. Columns and widths go with x; rows and heights go with y."
)
# Translators: the name of a test case. {seed} is an integer.
RANDOM_CASE_NAME = gettext_noop("random {seed}")


def make_matrix(values: Sequence, column_count: int = 4) -> Tensor:
    return torch.tensor(values, dtype=torch.float32, device="cpu").view(-1, column_count)


def make_vector(values: Sequence[float]) -> Tensor:
    return torch.tensor(values, device="cpu")


def make_boxes(*x_ranges: tuple[float, float]) -> list[list[float]]:
    """Return xyxy boxes of height 10, from their (x1, x2)."""
    return [[x1, 0, x2, 10] for x1, x2 in x_ranges]


def sample_boxes(rng: Random, count: int) -> list[list[int]]:
    """Return integer xyxy boxes, so that IoUs tie, and loops round like vectorized code."""
    corners = [(rng.randrange(8), rng.randrange(8)) for _ in range(count)]
    return [[x, y, x + rng.choice([2, 4, 6]), y + rng.choice([3, 6])] for x, y in corners]


def sample_cases[Case](sample_case: Callable[[Random], Case], count: int = 12) -> dict[str, Case]:
    return {
        DeferredMessage(RANDOM_CASE_NAME, seed=seed): sample_case(Random(seed))
        for seed in range(count)
    }
