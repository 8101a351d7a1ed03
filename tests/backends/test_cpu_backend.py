"""The CPU backend returns the reference backend's bits."""

import random
import warnings

import pytest
import torch

import anchorviz as av
from anchorviz.backends import windows
from anchorviz.backends.comparison import compare_backends, generate_boxes
from anchorviz.backends.cpu import backend as cpu_backend
from anchorviz.backends.cpu import sparse
from anchorviz.backends.pairs import Pairs
from anchorviz.backends.reference import ReferenceBackend
from anchorviz.geometry.boxes import (
    collapse_inverted,
    compute_ciou,
    compute_giou,
    compute_iou,
    contains_points,
)

CPU = torch.device("cpu")


@pytest.fixture(params=["whole", "chunked"])
def backend(request, monkeypatch):
    monkeypatch.setattr(cpu_backend, "WINDOW_COST", 0)  # windows, however small the grid
    backend = cpu_backend.CpuBackend()
    if request.param == "chunked":
        monkeypatch.setattr(windows, "PAIRS_PER_CHUNK", 90)
        monkeypatch.setattr(sparse, "MIN_PAIRS_TO_PRUNE", 0)
        backend.pairs_per_chunk = 90
    return backend


@pytest.mark.parametrize("seed", range(12))
def test_plain_boxes(backend, seed):
    rng, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    anchors = generate_boxes(generator, rng.choice([0, 1, 5, 200]), with_ties=seed % 2)
    gt_boxes = generate_boxes(generator, seed % 3 + 1, rng.choice([0, 1, 14]), with_ties=seed % 2)
    compare_backends(backend, anchors, gt_boxes)


@pytest.mark.parametrize("seed", range(12))
def test_grids(backend, seed):
    rng, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    shapes = [[(rng.choice([2, 7.3, 16]), rng.choice([4, 14.6]))] * 2, [(16, 16), (40, 9)]]
    strides, centre = [rng.choice([3.65, 4]), 8], rng.choice(["cell", "corner"])
    gt_boxes = generate_boxes(generator, seed % 3 + 1, 9, with_ties=seed % 2) - 7.3
    compare_backends(backend, av.grid((50, 37), strides, shapes, centre=centre).to(CPU), gt_boxes)


def test_rescanning_after_a_drag_equals_a_fresh_scan(backend):
    rng, generator = random.Random(0), torch.Generator().manual_seed(0)
    grid = av.grid((50, 37), 3.65, [(7.3, 7.3), (14.6, 7.3)], centre="corner").to(CPU)
    gt_boxes = generate_boxes(generator, 1, 6, with_ties=True)
    for _ in range(30):
        for gt_index in rng.sample(range(6), rng.choice([0, 1, 1, 2])):
            gt_boxes[0, gt_index] = generate_boxes(generator, with_ties=True)
        actual = backend.compute_max_iou(grid, gt_boxes)
        expected = ReferenceBackend().compute_max_iou(grid, gt_boxes)
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)
        actual[0].zero_()  # a caller may modify its result


def test_comparison_detects_a_difference():
    class LastIndexWins(ReferenceBackend):
        def select_topk(self, values, k):
            return values.shape[-1] - 1 - super().select_topk(values.flip(-1), k)

    boxes = generate_boxes(torch.Generator().manual_seed(0), 40, with_ties=True)
    with pytest.raises(RuntimeError, match="differs from the reference"):
        compare_backends(LastIndexWins(), boxes, boxes[None, :9])


@pytest.mark.parametrize("k", [1, 3, 13])
def test_pruning_keeps_each_top_k_and_its_ties(k):
    rng = random.Random(k)
    gt_indices = rng.choices(range(6), weights=[900, 300, 30, 1, 0, 400], k=6000)
    values = [rng.randrange(1, 800) / 7 for _ in gt_indices]
    pairs = Pairs(*map(torch.tensor, (gt_indices, range(len(values)), values)))
    assert (
        len(sparse.prune_topk_candidates(pairs.gt_index.numpy(), pairs.value.numpy(), 6, k)) < 1000
    )
    _, actual = sparse.select_sparse_topk([pairs], lambda pairs: pairs.value, 6, k, -1)
    for gt_index, row in enumerate(actual.tolist()):
        ranked = sorted((-v, a) for a, v in enumerate(values) if gt_indices[a] == gt_index)
        assert row == ([anchor for _, anchor in ranked] + [-1] * k)[:k]


@pytest.mark.parametrize("k", [1, 2, 4, 5, 9])
def test_nearest_anchors_on_a_grid_include_its_corners(k):
    grid = av.grid((400, 320), 8, [(10, 20)]).to(CPU)
    centers = torch.cartesian_prod(torch.arange(-6.0, 420, 7), torch.arange(-6.0, 340, 9))
    expected = (centers[:, None] - grid.centres).square().sum(2).argsort(dim=1, stable=True)[:, :k]
    gt_boxes = torch.cat([centers - 3, centers + 3], 1)
    assert cpu_backend.CpuBackend().select_nearest_anchors(grid, gt_boxes, k).equal(expected)


def test_windows_are_used_only_where_they_hold_little_of_the_matrix():
    search = cpu_backend.CpuBackend().search_windows
    street = av.street(0, 50, (1088, 608)).to(CPU)
    assert search(av.jde_grid(street), street.boxes[None], 0.05) is not None
    giant = av.Scene([[20, 20, 500, 500]], (640, 640)).to(CPU)
    assert search(av.grid(giant, 4, [(480, 480)]), giant.boxes[None], 0.2) is None


@pytest.mark.parametrize("formula", [compute_iou, compute_giou, compute_ciou, contains_points])
@pytest.mark.parametrize("with_ties", [True, False])
def test_formulas_give_the_same_bits_in_numpy(formula, with_ties):
    a, b = generate_boxes(torch.Generator().manual_seed(0), 2, 70, with_ties=with_ties)
    a[0], a[1], a[2] = torch.nan, 1e30, a[2].flip(0)  # diverged and inverted predictions
    inputs = a[:, None], b[:, :2] if formula is contains_points else b
    with warnings.catch_warnings(action="error"):
        actual = cpu_backend.CpuBackend().evaluate(formula, *inputs)
    torch.testing.assert_close(actual, formula(*inputs), rtol=0, atol=0, equal_nan=True)


def test_numpy_formulas_work_under_a_default_device():
    boxes = torch.tensor([[5.0, 1, 2, 3]])
    with CPU:  # as after torch.set_default_device, torch then passes keyword arguments
        assert cpu_backend.CpuBackend().evaluate(collapse_inverted, boxes).tolist() == [
            [5, 1, 5, 3]
        ]
