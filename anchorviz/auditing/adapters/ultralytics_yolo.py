"""Ultralytics' detection models. The model's own code letterboxes, predicts and assigns."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from ultralytics.data.augment import LetterBox
from ultralytics.engine.model import Model
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils.checks import check_imgsz
from ultralytics.utils.tal import TaskAlignedAssigner

from ...backends.reference import Candidates
from ...explain.metrics import AlignmentMetric
from ...explain.steps import Steps
from ...geometry.anchors import Grid, points
from ...geometry.predictions import to_predictions
from ...geometry.scene import Scene
from ...geometry.validation import validate_limit
from ...matching.match import Match
from ...matching.rule_decorator import rule
from ...matching.rules.task_aligned import compute_alignment, widen_small_boxes
from ...utils.i18n import gettext
from .base import (
    YOLO_HEAD_NAMES,
    ImageAssignment,
    PredictionAdapter,
    copy_model,
    create_input_scene,
    read_image,
    use_float32,
)


class YoloAdapter(PredictionAdapter):
    @use_float32()
    def __init__(self, model: Model | DetectionModel, imgsz: int | None = None) -> None:
        model = model.model if isinstance(model, Model) else model
        library_classes = [c for c in type(model).__mro__ if c.__module__.startswith("ultralytics")]
        if library_classes[:1] != [DetectionModel]:  # its subclasses have other losses
            raise ValueError(
                "Of Ultralytics' models, audit supports DetectionModel, loaded from a .pt or .yaml "
                f"file, but got {type(model).__name__}."
            )
        self.model = copy_model(model)
        head = self.model.model[-1]
        head.training = True  # returns the raw predictions; batch normalization stays in eval mode
        super().__init__(dict(model.names), is_trained(head))
        options = dict(vars(self.model).setdefault("args", {}))
        self.is_single_class = options.get("single_cls", False)
        strides = head.stride.tolist()
        height, width = check_imgsz(imgsz or options.get("imgsz", 640), int(max(strides)), 2)
        self.grid = points((width, height), strides).to(next(model.parameters()).device)
        self.letterbox = LetterBox((height, width))
        self.criterion = self.model.init_criterion()

    @use_float32()
    @torch.no_grad()
    def assign(self, scene: Scene) -> list[ImageAssignment]:
        images, scene = self.preprocess(scene.to(self.grid.device))
        output = self.model(images)
        heads = [("YOLO", self.criterion, output)]
        if "one2one" in output:  # `fuse` may have removed the other head
            keys = [key for key in YOLO_HEAD_NAMES if output[key]]
            heads = [
                (YOLO_HEAD_NAMES[key], getattr(self.criterion, key), output[key]) for key in keys
            ]
        strides, assignments = self.grid.strides[:, None], []
        for name, loss, raw in heads:
            boxes = loss.bbox_decode(self.grid.centres / strides, raw["boxes"].mT.contiguous())
            scores = raw["scores"][0].T.contiguous().sigmoid()
            match = match_points(
                self.grid,
                scene,
                boxes=boxes[0] * strides,
                scores=scores[:, 0] if self.is_single_class else scores,
                assigner=loss.assigner,
                name=name,
            )
            assignments.append(ImageAssignment(match, self.grid.counts, self.grid.shapes.T))
        return assignments

    def preprocess(self, scene: Scene) -> tuple[Tensor, Scene]:
        """Return the (1, C, H, W) network input, and the scene in its pixels."""
        image = read_image(scene)
        pixels = np.asarray(image.convert("L") if self.model.yaml.get("channels") == 1 else image)
        params = self.letterbox.get_params({"img": pixels})
        corner, size = (params["left"], params["top"]), params["new_shape"][::-1]
        scale, shift = scene.boxes.new_tensor([params["ratio"] * 2, corner * 2])
        boxes = scene.boxes * scale + shift
        scene = create_input_scene(scene, boxes, size, params["new_unpad"], corner)
        images = torch.from_numpy(self.letterbox(image=pixels)).to(scene.device)[None]
        images = images.permute(0, 3, 1, 2).contiguous() / 255
        return images, scene if self.is_single_class else self.map_classes(scene)


def is_trained(head: nn.Module) -> bool:
    """Ultralytics initializes the bias of each output layer to a constant."""
    branches = [branch for name, branch in head.named_children() if name.endswith(("cv2", "cv3"))]
    biases = [[level[-1].bias for level in branch.children()] for branch in branches]  # type: ignore[index]
    return not any(all(len(b) > 1 == len(b.unique()) for b in branch) for branch in biases)


@rule
@use_float32()
def match_points(
    grid: Grid,
    scene: Scene,
    boxes: Tensor,
    scores: Tensor,
    assigner: TaskAlignedAssigner,
    name: str,
) -> Match:
    """Run the model's assigner on (A, 4) predicted boxes, and (A, classes) or (A,) scores."""
    A, class_count, gt_boxes = len(grid), assigner.num_classes, scene.boxes
    validate_limit("entries in a cost matrix", A, len(gt_boxes))
    predictions = to_predictions(boxes, scores, A, scene)
    _, _, soft_targets, is_positive, gt_index = assigner(
        predictions.scores.expand(1, A, class_count),
        boxes[None],
        grid.centres,
        scene.classes.clamp(0, class_count - 1).float()[None, :, None],
        gt_boxes[None],
        (~scene.padding).float()[None, :, None],
    )
    weights, k, k2 = soft_targets[0].sum(1), assigner.topk, assigner.topk2
    candidates = Candidates(grid, widen_small_boxes(gt_boxes, grid), gt_boxes, predictions.boxes)
    exponents = assigner.alpha, assigner.beta
    evaluate = partial(compute_alignment, predictions, scene.classes, *exponents)
    terms = candidates, evaluate, predictions, scene.classes, exponents
    reasons = {
        gettext(
            "Each GT box selects its top {k} candidates by alignment metric, and keeps at most "
            "{k2}. An anchor that is selected twice goes to the GT box with the highest CIoU.",
            k=k,
            k2=k2,
        ): weights > 0,
        gettext("These anchors are positive, but their soft target is 0."): is_positive[0],
    }
    return Match.from_validated(
        grid,
        scene,
        gt_index[0].long().where(is_positive[0], -1),
        rule=name,
        weights=weights,
        metric=AlignmentMetric("alignment", grid, gt_boxes, *terms),
        predictions=predictions,
        describe=partial(
            Steps, reasons, gettext("The rest are negative: no GT box selected and kept them.")
        ),
    )
