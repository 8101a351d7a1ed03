"""Write a scene as COCO JSON, with its image beside it, for `av.load` to read back."""

import io
import itertools
import json
import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from PIL import Image
from torch import Tensor

from .files import compute_digest, write_atomically
from .i18n import gettext


class SceneLike(Protocol):
    """The attributes of a Scene that are saved."""

    boxes: Tensor
    classes: Tensor
    ids: Tensor
    crowd: Tensor
    names: Mapping[int, str]
    name: str
    size: tuple[int, int]

    @property
    def image(self) -> Image.Image | None: ...


def save_scene(scene: SceneLike, path: str | os.PathLike[str]) -> None:
    """Write `scene` to `path`. A previous save with boxes that `scene` lacks is backed up first.

    Raises:
        ValueError: `path` does not end in ".json".
        FileExistsError: `path` was written or edited by another program, or it has boxes and
            `scene` has none.
    """
    path = Path(path).expanduser().resolve()
    if path.suffix.lower() != ".json":
        raise ValueError(f"A scene is saved as a .json file, not as {path.name!r}.")
    previous = path.read_bytes() if path.exists() else None
    if previous is not None and not has_valid_checksum(previous):
        raise FileExistsError(f"{path} was written or changed elsewhere. Choose another name.")
    if previous and count_boxes(previous) and not count_boxes(encode_scene(scene, "")):
        raise FileExistsError(
            f"{path} has boxes and this scene has none, so the file was not replaced. "
            "Open it with av.load, delete it, or choose another name."
        )
    content = encode_scene(scene, write_image(scene.image, path) if scene.image else "")
    if previous and loses_boxes(previous, content):
        backup_name = write_backup(path).name
        print(
            gettext(
                "The previous save has boxes that this scene does not. It is kept as {name}.",
                name=backup_name,
            )
        )
    write_atomically(path, content)


def write_image(image: Image.Image, json_path: Path) -> str:
    """Write `image` beside `json_path` as a PNG named after its content, and return that name."""
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1)
    content = buffer.getvalue()
    path = json_path.with_name(f"{json_path.stem}-{compute_digest(content)[:12]}.png")
    if path.exists() and path.read_bytes() != content:  # edited or corrupt
        write_backup(path)
    write_atomically(path, content)
    return path.name


def get_backup_path(path: Path, number: int) -> Path:
    return path.with_stem(f"{path.stem}.backup-{number}")


def write_backup(path: Path) -> Path:
    """Copy `path` to the next numbered backup, unless a backup has that content already."""
    content = path.read_bytes()
    candidates = (get_backup_path(path, number) for number in itertools.count(1))
    backup_path = next(p for p in candidates if not p.exists() or p.read_bytes() == content)
    write_atomically(backup_path, content)
    return backup_path


def encode_scene(scene: SceneLike, image_name: str, **extra_fields: object) -> bytes:
    """Return the COCO JSON of `scene`, without padding rows."""
    gt_rows = zip(scene.boxes.tolist(), scene.classes.tolist(), scene.ids.tolist())
    rows = [(box, class_id, track_id, 0) for box, class_id, track_id in gt_rows if class_id >= 0]
    rows += [(box, min(scene.names, default=0), -1, 1) for box in scene.crowd.tolist()]
    annotations = [
        {"id": number, "image_id": 1, "category_id": class_id, "track_id": track_id}
        | {"iscrowd": is_crowd, "bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1)}
        for number, ((x1, y1, x2, y2), class_id, track_id, is_crowd) in enumerate(rows, 1)
    ]
    names = {class_id: "" for _, class_id, _, _ in rows} | dict(scene.names)
    categories = [{"id": int(class_id), "name": name} for class_id, name in names.items()]
    width, height = scene.size
    image = dict(id=1, file_name=image_name, width=width, height=height, scene=scene.name)
    coco = {"images": [image], "annotations": annotations, "categories": categories}
    return prepend_checksum(json.dumps(coco | extra_fields).encode().removeprefix(b"{"))


def prepend_checksum(body: bytes) -> bytes:
    """Open the JSON object with a line that holds the checksum of `body`, the remaining text."""
    return (
        f'{{"info": {{"description": "anchorviz {compute_digest(body)[:12]}"}},\n'.encode() + body
    )


def has_valid_checksum(content: bytes) -> bool:
    return content == prepend_checksum(content.partition(b"\n")[2])


def count_boxes(content: bytes) -> Counter[tuple[object, ...]]:
    """Return the multiset of a saved file's boxes, each with its image, class and identity."""
    coco = json.loads(content)
    image_name = coco["images"][0]["file_name"]
    labels = {category["id"]: category["name"] or category["id"] for category in coco["categories"]}
    return Counter(
        (image_name, *row["bbox"], labels[row["category_id"]], row["track_id"], row["iscrowd"])
        for row in coco["annotations"]
    )


def loses_boxes(previous: bytes, content: bytes) -> bool:
    """Return whether replacing `previous` with `content` could remove or change a box."""
    return not has_valid_checksum(previous) or not count_boxes(previous) <= count_boxes(content)
