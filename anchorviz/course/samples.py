"""The sample scenes of the course."""

import json

import numpy as np
from torch import Tensor

from ..geometry.boxes import convert
from ..geometry.scene import Scene
from ..geometry.validation import to_tensor
from ..utils.i18n import gettext_noop
from .messages import TranslatedNames
from .resources import get_resource_directory
from .streets import street

#: The class names of data/scenes.json, which the message extractor does not read.
CLASS_NAMES = [
    gettext_noop("person"),
    gettext_noop("flag"),
    gettext_noop("helmet"),
    gettext_noop("shuttle"),
    gettext_noop("man"),
    gettext_noop("camera"),
    gettext_noop("tripod"),
    gettext_noop("tower"),
    gettext_noop("cup"),
    gettext_noop("saucer"),
    gettext_noop("spoon"),
    gettext_noop("rocket"),
    gettext_noop("mast"),
]


def sample(name: str = "street") -> Scene:
    """Return a sample scene, with its image and GT boxes.

    `name` is "astronaut", "camera", "coffee", "rocket", "pedestrians" or "street". Any other
    value raises ValueError. The class names are in the language of `av.set_language`.
    """
    if name == "street":
        return street(seed=3)
    directory = get_resource_directory("data")
    scenes = json.loads((directory / "scenes.json").read_text(encoding="utf-8"))
    if name not in list(scenes):
        raise ValueError(f"There is no sample {name!r}. Choose from {', '.join(scenes)}, street.")
    entry = scenes[name]
    if fractions := entry.pop("cxcywh_fractions", None):
        pixels = [[n * side for n, side in zip(row, entry["size"] * 2)] for row in fractions]
        entry["boxes"] = convert(pixels, "cxcywh", "xyxy").tolist()
    scene = Scene(image=directory / f"{name}.jpg", name=name, **entry)
    scene.names = TranslatedNames(scene.names)
    return scene


def load_detr_outputs(name: str) -> tuple[Tensor, Tensor, list[str]]:
    """Return a pretrained DETR's (100, 4) xyxy boxes, (100, 92) probabilities and class names.

    `name` is "astronaut", "camera" or "coffee". Any other value raises KeyError.
    """
    with np.load(get_resource_directory("data") / "detr_outputs.npz") as arrays:
        boxes, logits = (to_tensor(arrays[f"{name}_{key}"], key) for key in ("boxes", "logits"))
        return boxes, logits.softmax(dim=1), arrays["class_names"].tolist()
