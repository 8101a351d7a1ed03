"""The primitives on a CPU. See reference.py for what each returns."""

import math
from collections.abc import Callable, Iterator
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from ...geometry.anchors import Anchors, Grid, get_anchor_boxes, get_anchor_centers
from ...geometry.boxes import (
    EPSILON,
    compute_ciou,
    compute_iou,
    compute_squared_distance,
    contains_points,
    get_centers,
)
from .. import windows
from ..grid_cache import get_host_planes, get_planes, get_rounded_centers
from ..pairs import Pairs, concatenate_pairs
from ..reference import (
    CROWD_FRACTION,
    Candidates,
    Overlaps,
    PairMetric,
    ReferenceBackend,
    is_inside_region,
    list_all_anchors,
)
from ..shortlists import match_shortlists
from .arrays import gather_planar, run_in_numpy
from .sparse import MaxPerAnchor, select_sparse_topk
from .tiles import find_first_max, get_planar_anchors, iter_tiles, raise_mmap_threshold, to_planar

WINDOW_COST = 20  # a pair in a window takes about as long as this many in a tile
MAX_NUMPY_PAIRS = 4096  # for more, torch's threads and vectorized loops are faster
MAX_SPARSE_K = 4096  # above this, a sparse top-k keeps too many pairs in memory


class CpuBackend(ReferenceBackend):
    pairs_per_chunk = 2**19  # a tile fits in the cache
    nms_block_size = 256

    def __init__(self) -> None:
        raise_mmap_threshold()
        self.last_scans: WeakKeyDictionary[Grid, tuple[Tensor, ...]] = WeakKeyDictionary()

    def evaluate(self, formula: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
        planar = (np.asfortranarray(tensor.numpy()) for tensor in tensors)
        return torch.from_numpy(run_in_numpy(formula, *planar))

    def compute_iou_matrix(self, a: Tensor, b: Tensor) -> Tensor:
        pair_count = (a.numel() // 4) * (b.numel() // 4)
        if pair_count <= MAX_NUMPY_PAIRS and not (a.requires_grad or b.requires_grad):
            arrays = a.numpy()[:, :, None], b.numpy()[:, None]
            return torch.from_numpy(run_in_numpy(compute_iou, *arrays)).contiguous()
        a, b = to_planar(a), to_planar(b)
        if b.shape[1] >= min(64, a.shape[1]):
            return super().compute_iou_matrix(a, b)
        # torch vectorizes only a long last axis.
        return super().compute_iou_matrix(b, a).transpose(1, 2).contiguous()

    def compute_max_iou(
        self, anchors: Anchors, gt_boxes: Tensor, floor: float = 0
    ) -> tuple[Tensor, Tensor]:
        if not isinstance(anchors, Grid):
            return self.scan_tiles(anchors, gt_boxes, floor)
        if floor == 0 and len(gt_boxes) == 1:
            return self.rescan_changed_boxes(anchors, gt_boxes)
        _, _, max_iou, gt_index, to_dense = self.list_overlaps(anchors, gt_boxes, floor)
        return to_dense(max_iou, 0), to_dense(gt_index, -1)

    def rescan_changed_boxes(self, grid: Grid, gt_boxes: Tensor) -> tuple[Tensor, Tensor]:
        """`compute_max_iou` with no floor. A widget repeats it with at most one GT box changed."""
        old_boxes, max_iou, gt_index = self.last_scans.get(grid, (gt_boxes[:0],) * 3)
        is_comparable = old_boxes.shape == gt_boxes.shape
        changed = (old_boxes != gt_boxes).any(2).nonzero()[:, 1] if is_comparable else None
        if changed is None or len(changed) > 1:
            _, _, listed_iou, listed_index, to_dense = self.list_overlaps(grid, gt_boxes, 0)
            max_iou, gt_index = to_dense(listed_iou, 0), to_dense(listed_index, -1)
        elif len(changed):
            new_iou = compute_iou(gt_boxes[:, changed], get_planar_anchors(grid))
            stale = ((gt_index == changed) | (new_iou >= max_iou.clamp(min=EPSILON))).nonzero()[
                :, 1
            ]
            new_max, new_index = self.scan_tiles(get_anchor_boxes(grid)[stale], gt_boxes, 0)
            max_iou = max_iou.index_copy(1, stale, new_max)
            gt_index = gt_index.index_copy(1, stale, new_index)
        self.last_scans[grid] = gt_boxes.clone(), max_iou, gt_index
        return max_iou.clone(), gt_index.clone()

    def search_windows(self, grid: Grid, gt_boxes: Tensor, floor: float) -> MaxPerAnchor | None:
        """The maxima of the B * A anchors; None if tiles would be faster than these windows."""
        (B, G, _), A, floor = gt_boxes.shape, len(grid), max(floor, EPSILON)
        maxima = MaxPerAnchor(B * A)
        for rows in self.split(B * G, len(get_planes(grid).start)):
            boxes = gt_boxes.flatten(0, 1)[rows]
            found = windows.find_iou_windows(grid, boxes, floor)
            if WINDOW_COST * found.pair_count.sum() > A * len(boxes):
                return None
            for pairs in windows.iter_window_ious(grid, boxes, found):
                kept = np.flatnonzero(pairs.value.numpy() >= np.float32(floor))
                row, anchor_index, iou = (column.numpy()[kept] for column in pairs)
                image_index, gt_index = np.divmod(row + rows.start, max(G, 1))
                maxima.update(gt_index, image_index * A + anchor_index, iou)
        return maxima

    def scan_tiles(
        self, anchors: Anchors, gt_boxes: Tensor, floor: float, top: tuple[Tensor, ...] = ()
    ) -> tuple[Tensor, Tensor]:
        """`compute_max_iou`. If given, `top` receives each GT's best IoU and anchor, (B, G)."""
        boxes = get_planar_anchors(anchors)
        (B, G, _), A = gt_boxes.shape, boxes.shape[1]
        max_iou, gt_index = gt_boxes.new_zeros(2, B, A).unbind()
        for columns, tile in iter_tiles(boxes, gt_boxes, self.split(A, B * G) if A * B * G else []):
            max_iou[:, columns], gt_index[:, columns] = find_first_max(tile, -2)
            if top:
                (top_iou, top_anchor), (iou, column) = top, find_first_max(tile, -1)
                top_anchor.copy_(
                    torch.where(iou > top_iou, column.long() + columns.start, top_anchor)
                )
                top_iou.clamp_(min=iou)
        is_below = max_iou < max(floor, EPSILON)
        return max_iou.masked_fill_(is_below, 0), gt_index.masked_fill_(is_below, -1).long()

    def list_overlaps(self, anchors: Anchors, gt_boxes: Tensor, floor: float) -> Overlaps:
        maxima = (
            self.search_windows(anchors, gt_boxes, floor) if isinstance(anchors, Grid) else None
        )
        if maxima is None:
            return list_all_anchors(*self.scan_tiles(anchors, gt_boxes, floor))
        B, A = len(gt_boxes), len(anchors)
        listed = np.flatnonzero(maxima.keys != 0)
        image_index, anchor_index = map(torch.from_numpy, np.divmod(listed, max(A, 1)))

        def to_dense(values: Tensor, fill_value: int) -> Tensor:
            dense = values.new_full((B * A, *values.shape[1:]), fill_value)
            dense.numpy()[listed] = values.numpy()
            return dense.view(B, A, *values.shape[1:])

        return Overlaps(image_index, anchor_index, *maxima.unpack(listed), to_dense)

    def iter_best_pairs(self, anchors: Anchors, gt_boxes: Tensor, k: int) -> Iterator[Pairs]:
        """Pairs that include each GT's k highest IoUs above 0, and all their ties."""
        if not isinstance(anchors, Grid):
            (boxes,) = get_planar_anchors(anchors)
            for rows in self.split(len(gt_boxes), len(boxes)):
                tile = compute_iou(gt_boxes[rows, None], boxes)
                floor = tile.topk(k).values[:, -1:].clamp(min=EPSILON)
                row, anchor_index = (tile >= floor).nonzero().unbind(1)
                yield Pairs(row + rows.start, anchor_index, tile[row, anchor_index])
            return
        side = math.ceil(math.sqrt(k))
        for rows in self.split(len(gt_boxes), side**2 * len(get_planes(anchors).start)):
            # The k-th best of some nearby anchors is no better than the k-th best of all.
            nearby_ious = windows.compute_nearby_ious(anchors, gt_boxes[rows], side)
            floor = nearby_ious.topk(k).values[:, -1:].clamp(min=EPSILON)
            found = windows.find_iou_windows(anchors, gt_boxes[rows], floor.double().numpy())
            for pairs in windows.iter_window_ious(anchors, gt_boxes[rows], found):
                pairs = pairs.filter(pairs.value >= floor[pairs.gt_index, 0])
                yield pairs._replace(gt_index=pairs.gt_index + rows.start)

    def select_topk_anchors(
        self, anchors: Anchors, gt_boxes: Tensor, k: int
    ) -> tuple[Tensor, Tensor]:
        B, G, _ = gt_boxes.shape
        if not 0 < k <= MAX_SPARSE_K or get_anchor_boxes(anchors).ndim == 3:
            return super().select_topk_anchors(anchors, gt_boxes, k)
        chunks = self.iter_best_pairs(anchors, gt_boxes.flatten(0, 1), k)
        iou, anchor_index = select_sparse_topk(chunks, lambda pairs: pairs.value, B * G, k, -1)
        return iou.view(B, G, k), anchor_index.view(B, G, k)

    def match_greedy(
        self, anchors: Anchors, gt_boxes: Tensor, floor: float
    ) -> tuple[Tensor, Tensor]:
        if isinstance(anchors, Grid):
            _, best_index = self.compute_max_iou(anchors, gt_boxes, floor)
            top_iou, top_anchor = self.select_topk_anchors(anchors, gt_boxes, 1)
        else:
            top_iou = gt_boxes.new_zeros(*gt_boxes.shape[:2], 1)
            top_anchor = torch.full_like(top_iou, -1, dtype=torch.long)
            top = top_iou[..., 0], top_anchor[..., 0]
            _, best_index = self.scan_tiles(anchors, gt_boxes, floor, top)
        select = self.select_topk_anchors
        return match_shortlists(select, anchors, gt_boxes, top_iou, top_anchor), best_index

    def find_low_quality_matches(self, anchors: Anchors, gt_boxes: Tensor) -> Tensor:
        gt_index = gt_boxes.new_full((len(anchors),), -1, dtype=torch.long)
        if len(anchors):
            pairs = concatenate_pairs(self.iter_best_pairs(anchors, gt_boxes, 1))
            top_iou = gt_boxes.new_zeros(len(gt_boxes))
            top_iou.scatter_reduce_(0, pairs.gt_index, pairs.value, "amax")
            best = pairs.filter(pairs.value == top_iou[pairs.gt_index]).anchor_index.unique()
            gt_index[best] = self.scan_tiles(get_anchor_boxes(anchors)[best], gt_boxes[None], 0)[1][
                0
            ]
        return gt_index

    def select_nearest_anchors(self, anchors: Anchors, gt_boxes: Tensor, k: int) -> Tensor:
        if not isinstance(anchors, Grid):
            return super().select_nearest_anchors(anchors, gt_boxes, k)
        # In a row, these many cells hold k anchors, so no cell farther away on an axis is needed.
        radius = max(math.ceil(k / len(level.shapes)) for level in anchors.levels)
        side, plane_count = 2 * radius + 1, len(get_planes(anchors).start)
        if 4 * side**2 * plane_count > len(anchors):
            return super().select_nearest_anchors(anchors, gt_boxes, k)
        widths = [side**2 * len(level.shapes) for level in anchors.levels]
        centers, chunks = get_rounded_centers(anchors), []
        for rows in self.split(len(gt_boxes), sum(widths)):
            gt_centers = get_centers(gt_boxes[rows])
            index, exists = windows.find_nearby_anchors(anchors, gt_centers, side)
            nearby_centers = centers.index_select(0, index.flatten()).view(*index.shape, 2)
            distance = compute_squared_distance(nearby_centers, gt_centers[:, None])
            proximity = distance.neg_().masked_fill_(~exists, -math.inf)
            levels = zip(anchors.counts, index.split(widths, 1), proximity.split(widths, 1))
            nearest = [i.gather(1, self.select_topk(p, min(k, count))) for count, i, p in levels]
            chunks.append(torch.cat(nearest, 1))
        return torch.cat(chunks)

    def list_center_anchors(
        self, grid: Grid, gt_boxes: Tensor, radius: float, max_count: int
    ) -> Tensor:
        (low, high), reach = windows.to_corners(gt_boxes), radius * get_host_planes(grid).stride
        found = windows.find_center_windows(
            grid, (low + high) / 2 - reach, (low + high) / 2 + reach
        )
        is_nearby = np.zeros(len(grid), bool)
        is_nearby[0] = True  # the list may not be empty
        for _, anchor_index in windows.iter_window_arrays(grid, found):
            is_nearby[anchor_index] = True
        return torch.from_numpy(is_nearby.nonzero()[0])

    def iter_inside_indices(
        self, anchors: Anchors, regions: Tensor
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Region indices and anchor indices that include every anchor centered in a region."""
        if isinstance(anchors, Grid):
            for rows in self.split(len(regions), len(get_planes(anchors).start)):
                found = windows.find_center_windows(anchors, *windows.to_corners(regions[rows]))
                for row, anchor_index in windows.iter_window_arrays(anchors, found):
                    yield row + rows.start, anchor_index
            return
        centers = to_planar(get_anchor_centers(anchors))
        for rows in self.split(len(regions), len(centers)):
            row, anchor_index = contains_points(regions[rows, None], centers).numpy().nonzero()
            yield row + rows.start, anchor_index

    def iter_candidates(self, candidates: Candidates) -> Iterator[Pairs]:
        anchors, regions, gt_boxes, predicted_boxes = candidates
        centers = get_anchor_centers(anchors)
        for gt_index, anchor_index in self.iter_inside_indices(anchors, regions):
            gt_box, region = gather_planar(gt_boxes, gt_index), gather_planar(regions, gt_index)
            ciou = run_in_numpy(compute_ciou, gt_box, gather_planar(predicted_boxes, anchor_index))
            is_inside = run_in_numpy(contains_points, region, centers.numpy().take(anchor_index, 0))
            (kept,) = (is_inside & (ciou > 0)).nonzero()
            yield Pairs(*(torch.from_numpy(x[kept]) for x in (gt_index, anchor_index, ciou)))

    def select_topk_candidates(
        self, candidates: Candidates, metric: PairMetric, k: int
    ) -> tuple[Pairs, Tensor, Tensor]:
        if k > MAX_SPARSE_K:
            return ReferenceBackend().select_topk_candidates(candidates, metric, k)
        maxima = MaxPerAnchor(len(candidates.anchors))

        def iter_chunks() -> Iterator[Pairs]:
            for pairs in self.iter_candidates(candidates):
                maxima.update(*(column.numpy() for column in pairs))
                yield pairs

        G = len(candidates.gt_boxes)
        overlap, anchor_index = select_sparse_topk(iter_chunks(), metric, G, k, 0)
        gt_index = torch.from_numpy(np.arange(G).repeat(k))
        return Pairs(gt_index, anchor_index.flatten(), overlap.flatten()), *maxima.unpack()

    def compute_max_metric(
        self, candidates: Candidates, metric: PairMetric
    ) -> tuple[Tensor, Tensor]:
        maxima = MaxPerAnchor(len(candidates.anchors))
        for pairs in self.iter_candidates(candidates):
            pairs = pairs._replace(value=metric(pairs))
            maxima.update(*(column.numpy() for column in pairs.filter(pairs.value > 0)))
        return maxima.unpack()

    def find_crowd_anchors(self, anchors: Anchors, regions: Tensor) -> Tensor:
        if not isinstance(anchors, Grid):
            return super().find_crowd_anchors(anchors, regions)
        (B, R, _), boxes = regions.shape, get_anchor_boxes(anchors)
        regions = regions.flatten(0, 1)
        min_area = CROWD_FRACTION * get_host_planes(anchors).shape.prod(0)
        found = windows.find_intersection_windows(anchors, windows.to_corners(regions), min_area)
        mask = regions.new_zeros(B, len(anchors), dtype=torch.bool)
        for row, anchor_index in windows.iter_window_indices(anchors, found):
            is_inside = is_inside_region(boxes[anchor_index], regions[row])
            mask[row[is_inside] // max(R, 1), anchor_index[is_inside]] = True
        return mask
