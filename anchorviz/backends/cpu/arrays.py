"""Runs the torch formulas of geometry/boxes.py in NumPy, whose calls cost a third of torch's."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

NUMPY_FUNCTIONS: dict[Callable, Callable] = {torch.cat: np.concatenate}


class FormulaArray(np.ndarray):
    """An array with the Tensor methods that the formulas call. Each gives torch's bits."""

    @classmethod
    def __torch_function__(
        cls, function: Callable, _: object, args: tuple, kwargs: dict | None = None
    ) -> np.ndarray:
        return NUMPY_FUNCTIONS[function](*args, **kwargs or {}).view(cls)

    def unbind(self, dim: int) -> list[np.ndarray]:
        assert dim == -1
        return [self[..., index] for index in range(self.shape[-1])]

    def clamp(self, min: np.ndarray | float, max: np.ndarray | None = None) -> np.ndarray:
        result = np.maximum(self, min)
        return result if max is None else np.minimum(result, max)

    def maximum(self, other: np.ndarray) -> np.ndarray:
        return np.maximum(self, other)

    def minimum(self, other: np.ndarray) -> np.ndarray:
        return np.minimum(self, other)

    def square(self) -> np.ndarray:
        return self * self

    def square_(self) -> np.ndarray:
        return np.square(self, out=self)

    def atan(self) -> np.ndarray:
        """NumPy's own rounds differently."""
        return torch.from_numpy(self).atan().numpy().view(FormulaArray)


def run_in_numpy(formula: Callable[..., Tensor], *arrays: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):  # torch does not warn of NaN or overflow either
        return np.asarray(formula(*(array.view(FormulaArray) for array in arrays)))


def gather_planar(rows: Tensor, index: np.ndarray) -> np.ndarray:
    """rows[index], with each column contiguous."""
    return rows.numpy().take(index, 0).T.copy().T
