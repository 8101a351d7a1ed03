"""An image with its ground-truth (GT) boxes."""

import os
from collections.abc import Mapping, Sequence
from functools import partial

import torch
from PIL import Image
from torch import Tensor

from ..utils.coco_writer import save_scene
from ..utils.images import ImageLike, LazyImage, paste_on_canvas
from .types import ArrayLike, BoxesLike, Index, SizeLike
from .validation import to_boxes, to_size, to_tensor


class Scene:
    """GT boxes on an image, or on a blank of `size`.

    Args:
        boxes: (G, 4) xyxy pixels.
        size: (width, height). If it is given, the image is read only when it is drawn.
        image: a path, a PIL image, an array or tensor (HW, HWC or CHW), or a function giving one.
        classes: (G,) numbers or names. A negative class marks a padding row.
        ids: (G,) identities, -1 for none.
        names: maps class numbers to names.
        crowd: (R, 4) regions to ignore. They are not GT boxes.
        name: shown in figures and reports.
        sharp: the same image at a higher resolution, for figures.

    Raises:
        ValueError: for an inverted or non-finite box, or a column of the wrong length.
    """

    def __init__(
        self,
        boxes: BoxesLike,
        size: SizeLike | None = None,
        image: ImageLike | None = None,
        classes: ArrayLike | Sequence[str] | None = None,
        ids: ArrayLike | None = None,
        *,
        names: Mapping[int, str] | None = None,
        crowd: BoxesLike = (),
        name: str = "",
        sharp: ImageLike | None = None,
    ) -> None:
        if not isinstance(names, Mapping | None):
            raise ValueError("names maps class numbers to names: use dict(enumerate(names)).")
        self.boxes = to_boxes(boxes).detach()  # (G, 4)
        self.crowd = to_boxes(crowd, "crowd", self.device).detach()
        # A file name need not be valid Unicode, and figures and reports show it.
        self.name = str(name or "").encode(errors="replace").decode()
        self.names, class_ids = resolve_class_names(classes, names or {})
        self.classes = self._to_column(class_ids, "classes", default=0)  # (G,)
        self.ids = self._to_column(ids, "ids", default=-1)  # (G,)
        self._image, self._sharp_image = LazyImage(image), LazyImage(sharp)
        if size is None:
            if self._image.image is None:
                raise ValueError("A Scene needs an image, or size=(width, height).")
            size = self._image.image.size
        self.size = to_size(size)
        self.bounds: tuple[int, ...] = (0, 0, *self.size)  # without any letterbox padding

    def _to_column(self, values: ArrayLike | None, name: str, default: int) -> Tensor:
        if values is None:
            return torch.full((len(self.boxes),), default, device=self.device)
        column = to_tensor(values, name, self.device, torch.long)
        if column.shape != (len(self.boxes),):
            raise ValueError(f"{name} has shape {tuple(column.shape)} for {len(self.boxes)} boxes.")
        return column.clone()

    def _replace(self, **fields: object) -> "Scene":
        """A shallow copy with new values for some fields, which are not validated."""
        scene = object.__new__(type(self))
        vars(scene).update(vars(self), **fields)
        return scene

    @property
    def device(self) -> torch.device:
        return self.boxes.device

    @property
    def padding(self) -> Tensor:
        """(G,) rows that only fill up a batch: of negative class, or boxes of all 0 or all -1."""
        return find_padding(self.boxes, self.classes)

    @property
    def masked_boxes(self) -> Tensor:
        """(G, 4) `boxes`, with zeros in the rows of negative class, so they overlap nothing."""
        return self.boxes.masked_fill(self.classes[:, None] < 0, 0)

    @property
    def has_image(self) -> bool:
        return self._image.source is not None

    @property
    def image(self) -> Image.Image | None:
        """The RGB PIL image, or None."""
        image = self._image.image
        if image and image.size != self.size:
            raise ValueError(
                f"The image of {self.name or 'this scene'} is {image.size}, but its boxes "
                f"are for size {self.size}. Was it rotated or resized after it was labeled?"
            )
        return image

    @property
    def sharp_image(self) -> Image.Image | None:
        return self._sharp_image.image or self.image

    def label(self, index: int) -> str:
        """A GT box's class name, or "" if it has none."""
        return self.names.get(int(self.classes[index]), "")

    def to(self, device: torch.device | str) -> "Scene":
        """The same scene, with its tensors on `device`."""
        if self.device == device:
            return self
        fields = ("boxes", "crowd", "classes", "ids")
        return self._replace(**{field: getattr(self, field).to(device) for field in fields})

    def with_boxes(self, boxes: BoxesLike) -> "Scene":
        """The same image, classes and identities, with other (G, 4) coordinates."""
        boxes = to_boxes(boxes, device=self.device).detach()
        if len(boxes) != len(self.boxes):
            raise ValueError(f"This scene has {len(self.boxes)} GT boxes, got {len(boxes)}.")
        return self._replace(boxes=boxes)

    def subset(self, which: Index) -> "Scene":
        """The same image with only some GT boxes, given as a list of indices or a mask."""
        fields = ("boxes", "classes", "ids")
        return self._replace(**{field: getattr(self, field)[which] for field in fields})

    def letterbox(self, size: SizeLike) -> "Scene":
        """Scale the image and the boxes to fit `size`, and pad with gray."""
        (width, height), (old_width, old_height) = to_size(size), self.size
        ratio = min(width / old_width, height / old_height)
        inner_size = max(1, round(old_width * ratio)), max(1, round(old_height * ratio))
        corner = (width - inner_size[0]) // 2, (height - inner_size[1]) // 2
        scale = (inner_size[0] / old_width, inner_size[1] / old_height) * 2  # x, y, x, y
        multiplier, shift = self.boxes.new_tensor([scale, corner * 2])
        # Padding rows are recognized by their coordinates, which therefore must not change.
        boxes = self.boxes.where(self.padding[:, None], self.boxes * multiplier + shift)
        scene = self._replace(
            boxes=boxes,
            crowd=self.crowd * multiplier + shift,
            size=(width, height),
            bounds=tuple(round(n * m + s) for n, m, s in zip(self.bounds, scale, corner * 2)),
        )
        if self.has_image:
            render = partial(render_letterbox, self, (width, height), inner_size, corner)
            scene._image = LazyImage(render)
            scene._sharp_image = LazyImage(partial(render, sharp=True))
        return scene

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write COCO JSON with the image beside it, for `av.load`. See docs/labelling.md."""
        save_scene(self, path)

    def __repr__(self) -> str:
        return f"Scene({self.name!r}, {self.size[0]}x{self.size[1]}, {len(self.boxes)} GT boxes)"


def find_padding(boxes: Tensor, classes: Tensor) -> Tensor:
    return (classes < 0) | (boxes == 0).all(1) | (boxes == -1).all(1)


def resolve_class_names(
    classes: ArrayLike | Sequence[str] | None, names: Mapping[int, str]
) -> tuple[Mapping[int, str], ArrayLike | None]:
    """The names by class number, and each box's class number."""
    labels = [] if isinstance(classes, Tensor | float | int | None) else list(classes)
    if not labels or not isinstance(labels[0], str):
        return names, classes  # type: ignore[return-value]
    names = names or dict(enumerate(dict.fromkeys(map(str, labels))))
    class_ids = {label: class_id for class_id, label in names.items()}
    if unknown := set(map(str, labels)) - set(class_ids):
        raise ValueError(f"The class {min(unknown)!r} is not in names.")
    return names, [class_ids[str(label)] for label in labels]


def render_letterbox(
    scene: Scene,
    size: tuple[int, int],
    inner_size: tuple[int, int],
    corner: tuple[int, int],
    sharp: bool = False,
) -> Image.Image:
    """The scene's image, resized and padded. A sharp one has up to twice the resolution."""
    image = scene.sharp_image if sharp else scene.image
    assert image is not None
    if size == inner_size == scene.size:
        return image
    zoom = 2 if sharp and image.width > inner_size[0] and size[0] < 900 else 1
    return paste_on_canvas(image, *([x * zoom, y * zoom] for x, y in (size, inner_size, corner)))
