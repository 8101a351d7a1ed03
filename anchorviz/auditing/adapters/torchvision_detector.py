"""torchvision's detectors. The model's own code resizes, generates the anchors and matches them.

The images, the backbone and the head are meta tensors, which have a shape and no values.
"""

import copy
from functools import lru_cache
from itertools import chain
from types import SimpleNamespace
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torchvision.models.detection import FCOS, FasterRCNN, RetinaNet
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.ssd import SSD
from torchvision.ops import box_iou

from ...geometry.boxes import compute_area, compute_iou, get_centers, get_sizes
from ...geometry.device import CPU
from ...geometry.scene import Scene
from ...geometry.validation import validate_limit
from ...matching.match import Match
from ...matching.rule_decorator import rule
from ...matching.validation import TORCHVISION_IGNORED
from ...utils.i18n import gettext, gettext_noop
from .base import Adapter, ImageAssignment, Size, create_input_scene, use_float32

ASSIGNER_NAMES = {RetinaNet: "RetinaNet", SSD: "SSD", FCOS: "FCOS", FasterRCNN: "RPN"}


class AnchorLayout(NamedTuple):
    """The anchors for one input size, in the model's order: level, row, column, shape."""

    boxes: Tensor
    level_counts: list[int]
    shapes: Tensor


class TorchvisionAdapter(Adapter):
    """Uses copies of the model's modules, because even the anchor generator mutates itself."""

    metric_column = "best_centredness"

    def __init__(self, model: RetinaNet | SSD | FCOS | FasterRCNN) -> None:
        super().__init__()
        self.name = next(name for cls, name in ASSIGNER_NAMES.items() if isinstance(model, cls))
        self.detector = copy.copy(model.rpn if self.name == "RPN" else model)
        self.backbone, self.head = copy_to_meta(model.backbone), copy_to_meta(self.detector.head)
        self.is_head_checked = False
        # With this head, `compute_loss` returns the matcher's result and computes no loss.
        vars(self.detector)["head"] = SimpleNamespace(compute_loss=lambda *args: args[-1])
        self.anchor_generator = copy.deepcopy(self.detector.anchor_generator)
        self.transform = copy.deepcopy(model.transform)
        # Training mode honors `_skip_resize`. Its only other effect is a random `min_size`.
        self.transform.train(getattr(self.transform, "_skip_resize", False))
        self.get_layout = lru_cache(64)(self.compute_layout)
        self.rule = rule(self.match_by_position if self.name == "FCOS" else self.match_by_iou)

    @use_float32()
    def assign(self, scene: Scene) -> list[ImageAssignment]:
        if self.name in ("SSD", "RPN") and (scene.classes[~scene.padding] == 0).any():
            self.add_warning(
                gettext_noop(
                    "Some GT boxes have class 0, but this model trains class 0 as background, so "
                    "it will not learn to detect them. Number the classes from 1."
                )
            )
        batch, (target,) = self.transform([self.create_image(scene.size)], [{"boxes": scene.boxes}])
        (inner_height, inner_width), (height, width) = batch.image_sizes[0], batch.tensors.shape[2:]
        scene = create_input_scene(
            scene, target["boxes"], (width, height), (inner_width, inner_height)
        )
        anchors, level_counts, shapes = self.get_layout(scene.size, scene.device)
        if self.name == "FCOS":  # its square anchors only give each point's position and level
            anchors, shapes = get_centers(anchors), torch.zeros_like(shapes)
        return [ImageAssignment(self.rule(anchors, scene), level_counts, shapes)]

    def create_image(self, size: Size) -> Tensor:
        return torch.empty(len(self.transform.image_mean), size[1], size[0], device="meta")

    def compute_layout(self, size: Size, device: torch.device) -> AnchorLayout:
        images = self.create_image(size)[None]
        output = self.backbone(images)
        features = [output] if torch.is_tensor(output) else list(output.values())
        maps = [torch.empty(1, 0, *feature.shape[2:], device=CPU) for feature in features]
        with CPU:
            (boxes,) = self.anchor_generator(ImageList(images, [size[::-1]]), maps)
        if not self.is_head_checked:
            self.check_head(features, len(boxes))
        per_cell = self.anchor_generator.num_anchors_per_location()
        level_counts = [count * level.shape[2:].numel() for count, level in zip(per_cell, maps)]
        first_cells = [level[:count] for level, count in zip(boxes.split(level_counts), per_cell)]
        shapes = get_sizes(torch.cat(first_cells))
        return AnchorLayout(boxes.to(device), level_counts, shapes.to(device))

    def check_head(self, features: list[Tensor], anchor_count: int) -> None:
        output, self.is_head_checked = self.head(features), True
        deltas = output[1] if self.name == "RPN" else [output["bbox_regression"]]
        box_count = sum(level.numel() for level in deltas) // 4
        if box_count != anchor_count:
            message = gettext_noop(
                "The head cannot train with these anchors: it and the anchor generator disagree on "
                "the number of anchors per cell. It predicts {box_count:,} boxes for "
                "{anchor_count:,} anchors. Build the head for the generator's anchors per cell."
            )
            self.add_warning(message, box_count=box_count, anchor_count=anchor_count)

    @use_float32()
    def run_matcher(self, scene: Scene) -> Tensor:
        """Return (A,) GT indices, with -1 for a negative anchor and -2 for an ignored one."""
        anchors, level_counts, _ = self.get_layout(scene.size, scene.device)
        (valid_rows,) = (compute_area(scene.boxes) > 0).nonzero(as_tuple=True)  # others would raise
        if not len(valid_rows):
            return torch.full((len(anchors),), -1, device=scene.device)
        boxes = scene.boxes[valid_rows]
        validate_limit("entries in a cost matrix", len(anchors), len(boxes))
        if self.name == "RetinaNet":
            (index,) = self.detector.compute_loss([{"boxes": boxes}], None, [anchors])
        elif self.name == "FCOS":
            (index,) = self.detector.compute_loss([{"boxes": boxes}], None, [anchors], level_counts)
        else:
            similarity = getattr(self.detector, "box_similarity", box_iou)
            index = self.detector.proposal_matcher(similarity(boxes, anchors))
        return torch.where(index >= 0, valid_rows[index.clamp(min=0)], index)

    def match_by_iou(self, anchors: Tensor, scene: Scene) -> Match:
        gt_index, matcher = self.run_matcher(scene), self.detector.proposal_matcher
        fg, bg = matcher.high_threshold, matcher.low_threshold
        (positives,) = (gt_index >= 0).nonzero(as_tuple=True)
        passes = compute_iou(anchors[positives], scene.boxes[gt_index[positives]]) >= fg
        reasons = {
            gettext("Anchors with an IoU of {fg:g} or more are positive.", fg=fg): positives[passes]
        }
        if not passes.all():
            sentence = gettext(
                "The model's matcher also takes each GT box's best anchors, below {fg:g}.", fg=fg
            )
            reasons[sentence] = positives[~passes]
        thresholds = {"fg": fg}
        if bg < fg:
            sentence = gettext(
                "Unassigned anchors with an IoU from {bg:g} up to {fg:g} are ignored.", bg=bg, fg=fg
            )
            reasons[sentence], thresholds["bg"] = gt_index == TORCHVISION_IGNORED, bg
        return Match(
            anchors, scene, gt_index, rule=self.name, reasons=reasons, thresholds=thresholds
        )

    def match_by_position(self, points: Tensor, scene: Scene) -> Match:
        gt_index, centerness = self.run_matcher(scene), compute_centerness(points, scene.boxes)
        reasons = {
            gettext(
                "A point is positive if it is inside a GT box, near its center, and on the pyramid "
                "level for its size. Among several such GT boxes, it gets the smallest."
            ): gt_index >= 0,
            gettext(
                "Other points inside a GT box are negative: they are too far from its center, or "
                "on the wrong pyramid level for its size."
            ): (centerness > 0).any(1),
        }
        return Match(
            points,
            scene,
            gt_index,
            rule=self.name,
            reasons=reasons,
            otherwise=gettext("Points outside every GT box are negative."),
            measure=("centerness", centerness),
        )


def copy_to_meta(module: nn.Module) -> nn.Module:
    """Return a float32 copy of `module` that has no weights, and computes only shapes."""
    memo = {}
    for tensor in chain(module.parameters(), module.buffers()):
        dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
        meta = torch.empty(tensor.shape, dtype=dtype, device="meta")
        is_parameter = isinstance(tensor, nn.Parameter)
        memo[id(tensor)] = nn.Parameter(meta, requires_grad=False) if is_parameter else meta
    return copy.deepcopy(module, memo).eval()


def compute_centerness(points: Tensor, boxes: Tensor) -> Tensor:
    """Return FCOS's (A, G) centerness: 1 at a box's center, and 0 on its edge and outside it."""
    product = points.new_ones(len(boxes), len(points))
    for axis in (0, 1):
        before = points[:, axis] - boxes[:, axis, None]
        after = boxes[:, axis + 2, None] - points[:, axis]
        product *= (before.minimum(after) / before.maximum(after)).nan_to_num(0).clamp(min=0)
    return product.sqrt().T
