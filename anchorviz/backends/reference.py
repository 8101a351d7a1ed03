"""The primitives in dense torch, for any device. The other backends are tested against this one.

B is the batch size, A the anchor count and G the ground-truth (GT) count. Anchors are a Grid, or
boxes that are (A, 4), or (B, A, 4) where a primitive takes a batch. A padding row has zero area,
so it overlaps nothing. Ties go to the lowest anchor index, and then to the lowest GT index.

The (G, A) matrix is computed a chunk at a time, to bound memory. Nothing here synchronizes with
the host per image or per GT box.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ..geometry.anchors import Anchors, Grid, get_anchor_boxes, get_anchor_centers
from ..geometry.boxes import (
    EPSILON,
    compute_area,
    compute_ciou,
    compute_intersection,
    compute_iou,
    compute_squared_distance,
    contains_points,
    get_centers,
)
from ..geometry.validation import validate_limit
from .grid_cache import get_planes, get_points, get_rounded_centers
from .pairs import Pairs
from .shortlists import match_shortlists
from .windows import find_nearby_anchors

CROWD_FRACTION = 0.5  # an anchor with more of its area than this in a crowd region is inside it

#: Ranks candidates. The fields of its argument broadcast, and `value` is the overlap.
type PairMetric = Callable[[Pairs], Tensor]


class Overlaps(NamedTuple):
    """`compute_max_iou`'s result for a subset of the B x A anchors. The fields broadcast."""

    image_index: Tensor
    anchor_index: Tensor | slice
    max_iou: Tensor
    gt_index: Tensor
    #: Turns a value per listed anchor into (B, A, ...), given the value for the others.
    to_dense: Callable[[Tensor, int], Tensor]


def list_all_anchors(max_iou: Tensor, gt_index: Tensor) -> Overlaps:
    image_index = torch.arange(len(max_iou), device=max_iou.device)[:, None]
    return Overlaps(image_index, slice(None), max_iou, gt_index, lambda values, _: values)


class Candidates(NamedTuple):
    """The anchors that are centered inside each GT's region, and what they predict."""

    anchors: Anchors
    regions: Tensor  # (G, 4)
    gt_boxes: Tensor  # (G, 4)
    predicted_boxes: Tensor  # (A, 4)


def to_batch(anchors: Anchors) -> Tensor:
    """(B or 1, A, 4)."""
    boxes = get_anchor_boxes(anchors)
    return boxes if boxes.ndim == 3 else boxes[None]


def is_inside_region(anchors: Tensor, regions: Tensor) -> Tensor:
    """Whether anchors lie mostly in regions. IoU would miss a small anchor in a large region."""
    area = compute_area(anchors)
    is_point_inside = (area == 0) & contains_points(regions, get_centers(anchors))
    return (compute_intersection(regions, anchors) > CROWD_FRACTION * area) | is_point_inside


class ReferenceBackend:
    pairs_per_chunk = 2**22
    first_shortlist_length = 256  # longer lists cost one more synchronization
    nms_block_size = 4096

    def split(self, count: int, pairs_each: int) -> list[slice]:
        """Cut range(count) into one or more chunks of about `pairs_per_chunk` pairs."""
        step = max(1, self.pairs_per_chunk // max(1, pairs_each))
        return [slice(start, min(start + step, count)) for start in range(0, max(1, count), step)]

    def evaluate(self, formula: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
        """`formula(*tensors)`, for elementwise formulas such as those of geometry/boxes.py."""
        return formula(*tensors)

    def compute_iou_matrix(self, a: Tensor, b: Tensor) -> Tensor:
        """(B or 1, N, 4) and (B or 1, M, 4) give the contiguous (B, N, M) IoUs. Differentiable."""
        B = len(b) if len(a) == 1 else len(a)
        matrix = a.new_empty(B, a.shape[1], b.shape[1])
        for rows in self.split(a.shape[1], B * b.shape[1]):
            matrix[:, rows] = compute_iou(a[:, rows, None], b[:, None])
        return matrix

    def compute_max_iou(
        self, anchors: Anchors, gt_boxes: Tensor, floor: float = 0
    ) -> tuple[Tensor, Tensor]:
        """Each anchor's maximum IoU and that GT's index, (B, A) each, for (B, G, 4) GT boxes.

        They are 0 and -1 for an anchor that overlaps nothing, or whose maximum is below `floor`.
        """
        boxes = to_batch(anchors)
        (B, G, _), A = gt_boxes.shape, boxes.shape[1]
        max_iou, gt_index = gt_boxes.new_zeros(B, A), gt_boxes.new_empty(B, A, dtype=torch.long)
        for columns in self.split(A, B * G) if G else []:
            iou = compute_iou(gt_boxes[:, :, None], boxes[:, None, columns])  # (B, G, anchors)
            max_iou[:, columns], gt_index[:, columns] = iou.max(1)
        is_below = max_iou < max(floor, EPSILON)
        return max_iou.masked_fill_(is_below, 0), gt_index.masked_fill_(is_below, -1)

    def list_overlaps(self, anchors: Anchors, gt_boxes: Tensor, floor: float) -> Overlaps:
        """`compute_max_iou`, for a subset that includes every anchor which reaches `floor`.

        Here the subset is all anchors, because a shorter list would cost a synchronization.
        """
        return list_all_anchors(*self.compute_max_iou(anchors, gt_boxes, floor))

    def select_topk(self, values: Tensor, k: int) -> Tensor:
        """The (..., k) indices of the largest values on the last axis, ties in ascending order."""
        # torch.topk leaves ties undefined, so the index becomes the low half of an integer key.
        bits = values.view(torch.int32)
        ordered_bits = bits ^ ((bits >> 31) & 0x7FFFFFFF)  # compares as the float does
        negative_index = torch.arange(0, -values.shape[-1], -1, device=values.device)
        return negative_index.add(ordered_bits, alpha=2**32).topk(k).indices

    def select_topk_anchors(
        self, anchors: Anchors, gt_boxes: Tensor, k: int
    ) -> tuple[Tensor, Tensor]:
        """Each GT's k highest IoUs and their anchor indices, (B, G, k) each, highest first.

        k is at most A. A GT that overlaps fewer anchors has IoU 0 and index -1 for the rest.
        """
        boxes = to_batch(anchors)
        B, G, _ = gt_boxes.shape
        ious, indices = [], []
        for rows in self.split(G, B * boxes.shape[1]):
            iou = self.compute_iou_matrix(gt_boxes[:, rows], boxes)
            indices.append(self.select_topk(iou, k))
            ious.append(iou.gather(2, indices[-1]))
        top_iou = torch.cat(ious, 1)
        return top_iou, torch.cat(indices, 1).masked_fill_(top_iou == 0, -1)

    def match_greedy(
        self, anchors: Anchors, gt_boxes: Tensor, floor: float
    ) -> tuple[Tensor, Tensor]:
        """Two (B, A) GT indices or -1: the greedy one-to-one matching, and `compute_max_iou`'s.

        They are one primitive because a CPU gets both from one pass over the matrix.
        """
        k = min(self.first_shortlist_length, gt_boxes.shape[1], to_batch(anchors).shape[1])
        shortlists = self.select_topk_anchors(anchors, gt_boxes, k)
        greedy_index = match_shortlists(self.select_topk_anchors, anchors, gt_boxes, *shortlists)
        return greedy_index, self.compute_max_iou(anchors, gt_boxes, floor)[1]

    def find_low_quality_matches(self, anchors: Anchors, gt_boxes: Tensor) -> Tensor:
        """(A,) for an anchor that has some GT's highest IoU, its own best GT's index; else -1."""
        boxes = to_batch(anchors)
        is_best = boxes.new_zeros(len(anchors), dtype=torch.bool)
        for rows in self.split(len(gt_boxes), len(anchors)) if len(anchors) else []:
            (iou,) = self.compute_iou_matrix(gt_boxes[None, rows], boxes)
            is_best |= (iou >= iou.amax(1, keepdim=True).clamp(min=EPSILON)).any(0)
        return self.compute_max_iou(anchors, gt_boxes[None])[1][0].where(is_best, -1)

    def select_nearest_anchors(self, anchors: Anchors, gt_boxes: Tensor, k: int) -> Tensor:
        """(G, candidates) on each level, the k anchors whose centers are nearest to each GT's."""
        counts = anchors.counts if isinstance(anchors, Grid) else [len(anchors)]
        centers, gt_centers = get_rounded_centers(anchors), get_centers(gt_boxes)
        chunks = []
        for rows in self.split(len(gt_boxes), len(anchors)):
            proximity = compute_squared_distance(centers, gt_centers[rows, None]).neg_()
            per_level, start = [], 0
            for count, level_proximity in zip(counts, proximity.split(counts, 1)):
                per_level.append(self.select_topk(level_proximity, min(k, count)) + start)
                start += count
            chunks.append(torch.cat(per_level, 1))
        return torch.cat(chunks)

    def find_center_anchors(
        self, grid: Grid, gt_boxes: Tensor, radius: float
    ) -> tuple[Tensor, Tensor]:
        """The anchors less than `radius` strides from a GT's center on both axes.

        Returns (C,) ascending anchor indices that include all of them, and a (G, C) mask that
        says which GT each is near.
        """

        def is_in_center(gt_boxes: Tensor, points: Tensor) -> Tensor:
            (x, y, stride), (gt_x, gt_y) = points.unbind(-1), get_centers(gt_boxes).unbind(-1)
            return abs(x - gt_x[:, None]).maximum(abs(y - gt_y[:, None])) < radius * stride

        G, plane_count = len(gt_boxes), len(get_planes(grid).start)
        max_count = min(len(grid), G * math.ceil(2 * radius) ** 2 * plane_count)
        validate_limit("pairs in center regions", G, max_count)
        candidates = self.list_center_anchors(grid, gt_boxes, radius, max_count)
        points = get_points(grid).index_select(0, candidates)
        return candidates, self.evaluate(is_in_center, gt_boxes, points)

    def list_center_anchors(
        self, grid: Grid, gt_boxes: Tensor, radius: float, max_count: int
    ) -> Tensor:
        """One or more anchors that include those of the center regions, which are ascending."""
        nearby, _ = find_nearby_anchors(grid, get_centers(gt_boxes), math.ceil(2 * radius))
        is_nearby = nearby.new_zeros(len(grid), dtype=torch.uint8)
        is_nearby.index_fill_(0, nearby.flatten(), 1)
        return is_nearby.argsort(descending=True, stable=True)[:max_count]

    def compute_candidate_overlaps(self, candidates: Candidates, rows: slice) -> Tensor:
        """(rows, A) the CIoU of each prediction with some GTs, clamped at 0; 0 if no candidate."""
        anchors, regions, gt_boxes, predicted_boxes = candidates
        is_candidate = contains_points(regions[rows, None], get_anchor_centers(anchors))
        ciou = compute_ciou(gt_boxes[rows, None], predicted_boxes)
        return ciou.where(is_candidate & (ciou > 0), 0)

    def iter_candidates(self, candidates: Candidates) -> Iterator[Pairs]:
        """The candidates' overlaps in ascending GT order, here as dense rows of the matrix."""
        G, A, device = len(candidates.gt_boxes), len(candidates.anchors), candidates.regions.device
        anchor_index = torch.arange(A, device=device)
        for rows in self.split(G, A):
            gt_index = torch.arange(rows.start, rows.stop, device=device)[:, None]
            yield Pairs(gt_index, anchor_index, self.compute_candidate_overlaps(candidates, rows))

    def update_max(self, max_value: Tensor, gt_index: Tensor, pairs: Pairs) -> None:
        """Fold a chunk of `iter_candidates` into each anchor's maximum and its GT index, (A,)."""
        value, row = pairs.value.max(0)
        torch.where(value > max_value, row + pairs.gt_index[0], gt_index, out=gt_index)
        max_value.clamp_(min=value)

    def select_topk_candidates(
        self, candidates: Candidates, metric: PairMetric, k: int
    ) -> tuple[Pairs, Tensor, Tensor]:
        """Each GT's k candidates of highest metric, and each anchor's maximum overlap.

        Returns (G * k,) pairs with their overlaps, then (A,) overlaps and GT indices. Where fewer
        than k have a metric above 0, the remaining pairs have anchor 0 and overlap 0.
        """
        max_overlap, best_gt_index = create_empty_max(len(candidates.anchors), candidates.regions)
        chunks = []
        for pairs in self.iter_candidates(candidates):
            self.update_max(max_overlap, best_gt_index, pairs)
            values = metric(pairs)
            anchor_index = self.select_topk(values, k)
            is_selected = values.gather(1, anchor_index) > 0
            overlap = pairs.value.gather(1, anchor_index)
            chunks.append(
                (pairs.gt_index.expand(-1, k), anchor_index * is_selected, overlap * is_selected)
            )
        selected = Pairs(*(torch.cat(column).flatten() for column in zip(*chunks)))
        return selected, max_overlap, best_gt_index

    def compute_max_metric(
        self, candidates: Candidates, metric: PairMetric
    ) -> tuple[Tensor, Tensor]:
        """Each anchor's maximum metric and that GT's index, (A,) each; 0 and -1 if it is 0."""
        max_value, gt_index = create_empty_max(len(candidates.anchors), candidates.regions)
        for pairs in self.iter_candidates(candidates):
            self.update_max(max_value, gt_index, pairs._replace(value=metric(pairs)))
        return max_value, gt_index

    def find_crowd_anchors(self, anchors: Anchors, regions: Tensor) -> Tensor:
        """(B, A) which anchors lie inside one of their image's (B, R, 4) crowd regions."""
        boxes = to_batch(anchors)
        chunks = self.split(boxes.shape[1], regions.shape[0] * regions.shape[1])
        masks = [is_inside_region(boxes[:, None, c], regions[:, :, None]).any(1) for c in chunks]
        return torch.cat(masks, 1)

    def suppress_overlaps(self, boxes: Tensor, threshold: float) -> Tensor:
        """(N,) which of the boxes, sorted by descending score, NMS keeps.

        A block of boxes is settled at once, by iterating "kept unless a kept box suppresses it"
        to its fixed point (Cluster-NMS, Zheng et al., 2021). That takes a few rounds, not N.
        """
        keep = boxes.new_ones(len(boxes), dtype=torch.bool)
        remaining = torch.arange(len(boxes), device=boxes.device)
        while len(remaining):
            block, rest = remaining[: self.nms_block_size], remaining[self.nms_block_size :]
            block_boxes = boxes[block][None]
            suppresses = (self.compute_iou_matrix(block_boxes, block_boxes)[0] > threshold).triu_(1)
            previous, is_kept = keep[block], ~suppresses.any(0)
            while not is_kept.equal(previous):
                previous, is_kept = is_kept, ~(suppresses & is_kept[:, None]).any(0)
            keep[block] = is_kept
            if not len(rest):
                break
            (max_iou,), _ = self.compute_max_iou(boxes[rest], block_boxes[:, is_kept])
            keep[rest] = survives = max_iou <= threshold
            remaining = rest[survives]
        return keep


def create_empty_max(anchor_count: int, like: Tensor) -> tuple[Tensor, Tensor]:
    """Each anchor's maximum and GT index before any GT is seen: 0 and -1."""
    return like.new_zeros(anchor_count), like.new_full((anchor_count,), -1, dtype=torch.long)
