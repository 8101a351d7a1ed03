"""Reductions of a sparse (G, A) matrix. They are in NumPy, whose calls cost less than torch's."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from ..pairs import Pairs, concatenate_pairs
from ..reference import PairMetric

MIN_PAIRS_TO_PRUNE = 1000  # fewer pairs are sorted sooner than they are pruned
MAX_UNMERGED_CHUNKS = 8  # many small live arrays keep the freed chunks' memory from being reused


class MaxPerAnchor:
    """Each anchor's highest value so far, and the lowest GT index that has it.

    Both are packed in one int64, the value's bits above the inverted index, so that one maximum
    finds them. An anchor with no pair keeps the key 0, which unpacks to 0 and -1.
    """

    def __init__(self, anchor_count: int) -> None:
        self.keys = np.zeros(anchor_count, np.int64)

    def update(self, gt_index: np.ndarray, anchor_index: np.ndarray, value: np.ndarray) -> None:
        """Values must be float32 and above 0."""
        keys = value.view(np.int32).astype(np.int64) << 32 | (0xFFFFFFFF - gt_index)
        np.maximum.at(self.keys, anchor_index, keys)

    def unpack(self, anchor_index: np.ndarray | slice = slice(None)) -> tuple[Tensor, Tensor]:
        keys = self.keys[anchor_index]
        value = (keys >> 32).astype(np.int32).view(np.float32)
        return torch.from_numpy(value), torch.from_numpy((~keys.astype(np.int32)).astype(np.int64))


def prune_topk_candidates(
    gt_index: np.ndarray, value: np.ndarray, gt_count: int, k: int
) -> np.ndarray:
    """The positions of positive values that include each GT's k highest and all their ties."""
    is_kept = value > 0
    if len(value) >= max(MIN_PAIRS_TO_PRUNE, 4 * gt_count * k):
        # Deal each GT's pairs into k buckets. At least k then reach the lowest bucket maximum.
        maxima = np.zeros(gt_count * k, np.float32)
        np.maximum.at(maxima, gt_index * k + np.arange(len(value)) % k, value)
        is_kept &= value >= maxima.reshape(gt_count, k).min(1)[gt_index]
    return np.flatnonzero(is_kept)


def keep_topk(pairs: Pairs, metric: PairMetric, gt_count: int, k: int) -> tuple[Pairs, np.ndarray]:
    """Each GT's k pairs of highest positive metric, and their ranks. Ties keep their order."""
    gt_index, value = pairs.gt_index.numpy(), metric(pairs).numpy()
    kept = prune_topk_candidates(gt_index, value, gt_count, k)
    order = kept[((gt_index[kept] << 32) - value[kept].view(np.int32)).argsort(stable=True)]
    rank = np.arange(len(order)) - gt_index[order].searchsorted(gt_index[order])
    return pairs.select(torch.from_numpy(order[rank < k])), rank[rank < k]


def select_sparse_topk(
    chunks: Iterable[Pairs], metric: PairMetric, gt_count: int, k: int, missing_index: int
) -> tuple[Tensor, Tensor]:
    """(G, k) values and anchor indices, by descending metric; then 0 and `missing_index`."""
    results: list[tuple[Pairs, np.ndarray]] = []

    def merge_results() -> tuple[Pairs, np.ndarray]:
        return keep_topk(concatenate_pairs(pairs for pairs, _ in results), metric, gt_count, k)

    for pairs in chunks:
        results.append(keep_topk(pairs, metric, gt_count, k))
        if len(results) > MAX_UNMERGED_CHUNKS:
            results[:] = [merge_results()]
    top, rank = merge_results() if len(results) > 1 else results[0]
    value, anchor_index = np.zeros((gt_count, k), np.float32), np.full((gt_count, k), missing_index)
    value[top.gt_index.numpy(), rank] = top.value.numpy()
    anchor_index[top.gt_index.numpy(), rank] = top.anchor_index.numpy()
    return torch.from_numpy(value), torch.from_numpy(anchor_index)
