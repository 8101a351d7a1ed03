"""transformers' DETR. The model's own code preprocesses, predicts and assigns."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor
from transformers import DetrForObjectDetection, DetrImageProcessor
from transformers.loss.loss_for_object_detection import HungarianMatcher

from ...explain.steps import Steps
from ...geometry.boxes import compute_area, convert
from ...geometry.scene import Scene
from ...matching.match import Match
from ...matching.rule_decorator import prediction_rule
from ...matching.rules.detr import detr
from ...utils.i18n import gettext
from .base import (
    ImageAssignment,
    PredictionAdapter,
    copy_model,
    create_input_scene,
    read_image,
    use_float32,
)


class DetrAdapter(PredictionAdapter):
    def __init__(
        self, model: DetrForObjectDetection, processor: DetrImageProcessor | None = None
    ) -> None:
        config = model.config
        # transformers initializes this bias to 0.
        super().__init__(dict(config.id2label), bool(model.class_labels_classifier.bias.any()))
        self.processor = processor or load_processor(model.name_or_path)
        self.model = copy_model(model)
        self.matcher = HungarianMatcher(config.class_cost, config.bbox_cost, config.giou_cost)

    @use_float32()
    @torch.no_grad()
    def assign(self, scene: Scene) -> list[ImageAssignment]:
        scene = scene.to(self.model.device)
        inputs = self.processor(images=read_image(scene), return_tensors="pt").to(scene.device)
        height, width = inputs["pixel_values"].shape[2:]
        inner_size = width, height
        if "pixel_mask" in inputs:
            mask = inputs["pixel_mask"][0]
            inner_size = int(mask[0].sum()), int(mask[:, 0].sum())
        scale = scene.boxes.new_tensor([new / old for new, old in zip(inner_size, scene.size)] * 2)
        scene = create_input_scene(scene, scene.boxes * scale, (width, height), inner_size)
        output = self.model(**inputs, return_dict=True)
        boxes = convert(output.pred_boxes[0], "cxcywh", "xyxy") * scale.new_tensor(scene.size * 2)
        output = {"logits": output.logits, "pred_boxes": output.pred_boxes}
        match = match_queries(boxes, self.map_classes(scene), output=output, matcher=self.matcher)
        return [ImageAssignment(match, [len(boxes)], boxes.new_zeros(1, 2))]


def load_processor(name_or_path: str) -> DetrImageProcessor:
    if not name_or_path:  # the model was built from a configuration
        return DetrImageProcessor()
    try:
        return DetrImageProcessor.from_pretrained(name_or_path)
    except OSError as error:
        raise ValueError(
            f"No image processor could be loaded from {name_or_path!r}. Give the one that the "
            "model was trained with: av.audit(scenes, model, processor=processor)."
        ) from error


@prediction_rule
def match_queries(
    queries: Tensor, scene: Scene, output: dict[str, Tensor], matcher: HungarianMatcher
) -> Match:
    """Run the model's matcher. `queries` are the (Q, 4) boxes of `output`, in input pixels."""
    # The image processor clips GT boxes to the image, and drops those that then have no area.
    gt_boxes = scene.boxes.clamp(min=0).minimum(queries.new_tensor(scene.bounds[2:] * 2))
    (valid_rows,) = (compute_area(gt_boxes) > 0).nonzero(as_tuple=True)
    fractions = convert(gt_boxes, "xyxy", "cxcywh") / queries.new_tensor(scene.size * 2)
    target = {"class_labels": scene.classes[valid_rows], "boxes": fractions[valid_rows]}
    rows, columns = (index.to(scene.device) for index in matcher(output, [target])[0])
    gt_index = rows.new_full((len(queries),), -1).index_put_((rows,), valid_rows[columns])
    # `av.detr` supplies the cost terms that `why` prints. Its own pairs can differ on a tie.
    weights = matcher.class_cost, matcher.bbox_cost, matcher.giou_cost
    explained = detr(queries, scene.with_boxes(gt_boxes), output["logits"][0].softmax(1), *weights)
    reasons = {gettext("All pairs are chosen at once, for the lowest total cost."): gt_index >= 0}
    return Match.from_validated(
        queries,
        scene,
        gt_index,
        rule="DETR",
        metric=replace(explained.metric, name="predicted IoU"),
        predictions=explained.predictions,
        describe=partial(Steps, reasons, gettext('Every other query is trained as "no object".')),
    )
