"""The interface of an adapter, and the preprocessing that the model adapters share."""

import copy
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor, nn

from ...geometry.scene import Scene, render_letterbox
from ...matching.match import Match
from ...utils.i18n import gettext, gettext_noop
from ...utils.images import LazyImage

type Size = tuple[int, int]

YOLO_HEAD_NAMES = {
    "one2many": gettext_noop("YOLO one-to-many"),
    "one2one": gettext_noop("YOLO one-to-one"),
}


class ImageAssignment(NamedTuple):
    match: Match  # in input pixels
    level_counts: list[int]  # the number of anchors on each pyramid level
    shapes: Tensor  # (K, 2) the anchors' widths and heights; zeros for points and queries


class Adapter(ABC):
    needs_images = False
    metric_column = ""  # overrides the CSV column that is named after the matching metric

    def __init__(self) -> None:
        self.warnings: dict[str, Callable[[], str]] = {}  # by message, for the verdict

    def add_warning(self, message: str, **fields: object) -> None:
        """Keep the first occurrence of `message`, which is translated when it is displayed."""
        self.warnings.setdefault(message, partial(gettext, message, **fields))

    @abstractmethod
    def assign(self, scene: Scene) -> list[ImageAssignment]:
        """Preprocess `scene`, and return the label assignment of each head."""


class PredictionAdapter(Adapter):
    """For a model whose assigner reads its predictions, and so needs its weights and the images."""

    needs_images = True

    def __init__(self, class_names: Mapping[int, str], is_trained: bool) -> None:
        super().__init__()
        self.class_names, self.is_trained = class_names, is_trained
        self.class_ids = {name.casefold(): class_id for class_id, name in class_names.items()}
        if not is_trained:
            self.add_warning(
                gettext_noop(
                    "The model is untrained: its head still has its initial biases. The assignment "
                    "depends on the predictions, so these numbers will change with training."
                )
            )

    def map_classes(self, scene: Scene) -> Scene:
        """Use the model's class numbers: COCO's "person" is 1 in its JSON, but 0 in a YOLO."""
        classes = scene.classes.masked_fill(scene.padding, -1).tolist()
        names = getattr(scene.names, "source_names", scene.names)  # a sample's are translated
        mapping = {c: self.find_class(c, names.get(c, "")) for c in sorted({*classes} - {-1})}
        return scene._replace(
            classes=scene.classes.new_tensor([mapping.get(c, -1) for c in classes]),
            names={new: scene.names[old] for old, new in mapping.items() if old in scene.names},
        )

    def find_class(self, class_id: int, name: str) -> int:
        """Return the model's class that has this name, or else the one that has this number."""
        if name.casefold() in self.class_ids:
            return self.class_ids[name.casefold()]
        if class_id not in self.class_names:
            raise ValueError(
                f"The model has no class {name or class_id!r}. Classes are looked up by name, and "
                f"then by number; the model's are 0 to {max(self.class_names)}."
            )
        if name and self.is_trained:
            message = gettext_noop(
                'The model has no class named "{name}", so the audit uses the class with the same '
                'number: {class_id}, "{model_name}".'
            )
            model_name = self.class_names[class_id]
            self.add_warning(message, name=name, class_id=class_id, model_name=model_name)
        return class_id


@contextmanager
def use_float32() -> Iterator[None]:
    """Other libraries create their anchors and targets in torch's default dtype."""
    previous_dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(previous_dtype)


def copy_model[Model: nn.Module](model: Model) -> Model:
    """Return an independent float32 copy of `model`, in evaluation mode."""
    # `deepcopy` is slow for tensors and for each module's empty hook tables, so copy those here.
    memo: dict[int, object] = {}
    for module in model.modules():
        for value in vars(module).values():
            if type(value) in (OrderedDict, set) and not value:
                memo[id(value)] = type(value)()
    for parameter in model.parameters():
        memo[id(parameter)] = nn.Parameter(parameter.detach().clone(), requires_grad=False)
    memo |= {id(buffer): buffer.detach().clone() for buffer in model.buffers()}
    return copy.deepcopy(model, memo).float().eval()


def read_image(scene: Scene) -> Image.Image:
    """Read the image without caching it in `scene`: a dataset's pixels may not fit in memory."""
    image = scene._replace(_image=LazyImage(scene._image.source)).image
    assert image is not None
    return image


def create_input_scene(
    scene: Scene, boxes: Tensor, size: Size, inner_size: Size, corner: Size = (0, 0)
) -> Scene:
    """Return `scene` as a model receives it: resized to `inner_size`, and padded to `size`.

    `boxes` are in input pixels. Crowd regions are dropped, because these models have none.
    """
    image = partial(render_letterbox, scene, size, inner_size, corner) if scene.has_image else None
    boxes = boxes.masked_fill(scene.padding[:, None], 0)
    classes = scene.classes.masked_fill(scene.padding, -1)
    resized = Scene(boxes, size, image, classes, scene.ids, names=scene.names, name=scene.name)
    resized.bounds = (*corner, corner[0] + inner_size[0], corner[1] + inner_size[1])
    return resized
