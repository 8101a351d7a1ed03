"""The broken datasets of lesson 06 and the unknown assigner of lesson 07. Contains answers."""

from random import Random

from PIL import Image, ImageDraw
from torch import Tensor

from ..geometry.anchors import Grid
from ..geometry.boxes import convert
from ..geometry.scene import Scene
from ..matching.rules.threshold import threshold
from ..utils.i18n import gettext_noop
from .messages import TranslatedNames
from .samples import sample
from .streets import BLACK, SKY, TOPS, street


def get_image(scene: Scene) -> Image.Image:
    assert scene.image is not None
    return scene.image


def create_traffic_scene(seed: int) -> Scene:
    """Return an empty street with a car in each of three lanes."""
    rng = Random(seed)
    image = get_image(street(seed, 0)).copy()
    draw = ImageDraw.Draw(image)
    boxes = []
    for ground in (190, 240, 305):
        h = (ground - 120) * rng.uniform(0.3, 0.4)
        color = rng.choice(TOPS)
        x, y = rng.uniform(0, 576 - 3 * h), ground - h
        w = h * rng.uniform(2.5, 3)
        draw.rounded_rectangle([x + w / 5, y, x + w * 0.8, y + h * 0.6], h / 4, SKY, color, 3)
        draw.rounded_rectangle([x, y + h * 0.35, x + w, y + h * 0.82], h / 6, color)
        for wheel in (x + w * 0.22, x + w * 0.78):
            draw.ellipse([wheel - h / 5, y + h * 0.6, wheel + h / 5, ground], BLACK)
        boxes.append([x, y, x + w, ground])
    names = TranslatedNames({0: gettext_noop("car")})
    return Scene(boxes, image=image, names=names, name="traffic")


def create_correct_dataset(letter: str) -> list[Scene]:
    if letter == "A":  # only boxes whose xywh still make a valid xyxy: the others would raise
        scenes = [sample(name) for name in ("coffee", "camera", "astronaut")]
        valid = [s.boxes[(s.boxes[:, 2:] > 2 * s.boxes[:, :2]).all(1)] for s in scenes]
        return [Scene(boxes, image=s.image, name=s.name) for s, boxes in zip(scenes, valid)]
    if letter == "C":
        return [create_traffic_scene(seed) for seed in range(8)]
    if letter == "D":  # a distant camera: the street fills a sixth of the height
        return [street(seed, 16, (576, 56)).letterbox((576, 320)) for seed in range(8)]
    return [street(seed, 6) for seed in range(8)]


def broken_dataset(letter: str) -> list[Scene]:
    """Return dataset "A" to "E" (else ValueError). Each has one fault with JDE's anchors."""
    if letter not in tuple("ABCDE"):
        raise ValueError(f'The datasets are "A" to "E", not {letter!r}.')
    return [inject_fault(letter, scene) for scene in create_correct_dataset(letter)]


def inject_fault(letter: str, scene: Scene) -> Scene:
    if letter == "A":
        return scene.with_boxes(convert(scene.boxes, "xyxy", "xywh"))
    if letter == "B":
        return scene.with_boxes(scene.boxes[:, [1, 0, 3, 2]])
    if letter == "E":
        rotated = get_image(scene).rotate(90, expand=True)
        return Scene(scene.boxes, image=rotated, name=scene.name)
    return scene  # in C and D, the fault is in the anchors


def mystery_rule(anchors: Grid | Tensor, objects: Scene | Tensor) -> Tensor:
    """Return each anchor's GT index, or -1, from one of the assigners at its default settings."""
    return threshold(anchors, objects).gt
