"""The inputs of an audit: scenes, or torchvision's (image, target) pairs, in any container."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image

from ..datasets.dataset import Dataset
from ..geometry.boxes import convert
from ..geometry.device import CPU, select_device
from ..geometry.scene import Scene
from ..geometry.types import ArrayLike, BoxesLike
from ..geometry.validation import to_boxes, to_tensor
from ..utils.i18n import gettext
from ..utils.images import ImageLike
from ..utils.progress import create_progress_bar

EXPECTED_INPUT = (
    "audit needs one or more Scenes, such as av.load(path) gives, or a torch Dataset of "
    "(image, target) pairs."
)


def to_scenes(source: Any) -> Sequence[Scene]:
    if isinstance(source, Scene):
        return [source]
    if isinstance(source, Dataset) and len(source):
        return source
    is_indexable = hasattr(source, "__getitem__") and hasattr(source, "__len__")
    is_indexable = is_indexable and not isinstance(source, torch.utils.data.IterableDataset)
    if isinstance(source, str | Mapping) or not (is_indexable or isinstance(source, Iterable)):
        raise ValueError(EXPECTED_INPUT)
    items = (source[index] for index in range(len(source))) if is_indexable else source
    total = len(source) if is_indexable else None
    names = get_class_names(source)
    scenes = []
    for index, item in enumerate(
        create_progress_bar(items, description=gettext("Reading"), total=total)
    ):
        if not isinstance(item, Scene):
            item = create_scene(item, index, names, source if is_indexable else None)
        scenes.append(item)
    if not scenes:
        raise ValueError(EXPECTED_INPUT)
    return scenes


def get_class_names(source: object) -> dict[int, str]:
    """Of torchvision's datasets, CocoDetection has class names."""
    categories = getattr(getattr(source, "coco", None), "cats", {})
    return {class_id: category["name"] for class_id, category in categories.items()}


def create_scene(pair: object, index: int, names: dict[int, str], source: Sequence | None) -> Scene:
    """Only the boxes are kept: a dataset's pixels would not fit in memory."""
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ValueError(f"{EXPECTED_INPUT} Item {index} is a {type(pair).__name__}.")
    try:
        size = get_image_size(pair[0])
        boxes, classes, crowd = parse_target(pair[1])
        image = None if source is None else partial(reload_image, source, index, boxes)
        boxes = boxes.to(select_device())
        return Scene(boxes, size, image, classes, names=names, crowd=crowd, name=f"item {index}")
    except ValueError as error:
        raise ValueError(f"Item {index} of the dataset: {error}") from None


def get_image_size(image: object) -> tuple[int, int]:
    if isinstance(image, Image.Image):
        return image.size
    shape = tuple(getattr(image, "shape", ()))
    if len(shape) == 3 and shape[2] not in (1, 3, 4):
        return shape[2], shape[1]
    if len(shape) in (2, 3):
        return shape[1], shape[0]
    raise ValueError("its image must be a PIL image or a (C, H, W) tensor, not a DataLoader batch.")


def parse_target(target: object) -> tuple[torch.Tensor, ArrayLike | None, BoxesLike]:
    """A target's xyxy boxes on the CPU, their classes, and its crowd regions."""
    if isinstance(target, torch.Tensor):
        return to_boxes(target, device=CPU), None, ()
    if isinstance(target, Mapping) and ("boxes" in target or set(target) <= {"image_id"}):
        return to_boxes(target.get("boxes", ()), device=CPU), target.get("labels"), ()
    if isinstance(target, list) and all(isinstance(t, Mapping) and "bbox" in t for t in target):
        annotations = [item for item in target if not item.get("iscrowd")]
        crowds = [item for item in target if item.get("iscrowd")]
        return (
            parse_coco_boxes(annotations),
            [item.get("category_id", 0) for item in annotations],
            parse_coco_boxes(crowds),
        )
    raise ValueError(
        'its target must be a dict with "boxes" and "labels", or a list of COCO annotations. '
        "torchvision.datasets.wrap_dataset_for_transforms_v2 converts the other formats."
    )


def parse_coco_boxes(annotations: list[Mapping]) -> torch.Tensor:
    boxes = to_tensor([item["bbox"] for item in annotations], "bbox", CPU).view(-1, 4)
    return convert(boxes, "xywh", "xyxy")


def reload_image(source: Sequence, index: int, boxes: torch.Tensor) -> ImageLike:
    image, target = source[index]
    if not torch.equal(parse_target(target)[0], boxes):
        raise ValueError("The dataset's transforms are random: this item differs on each access.")
    # The conversion drops the EXIF orientation, which a model does not apply either.
    return np.asarray(image.convert("RGB")) if isinstance(image, Image.Image) else image
