"""COCO JSON: one file lists the images, the categories, and the boxes as x, y, w, h."""

import re
from decimal import Decimal
from itertools import chain, count
from pathlib import Path

import msgspec
import numpy as np

from ...utils.i18n import gettext_noop
from ..builder import DatasetBuilder
from ..dataset import ROW_DTYPE, ImageRecord
from ..fields import NUMBER_PATTERN, parse_integer
from ..files import SUPPORTED_FORMATS_HINT, DatasetError, list_subdirectories, read_text
from ..image_lookup import IMAGE_DIRECTORY, LABEL_DIRECTORY, find_listed_images

INTEGER_TEXT = re.compile(r"(0|-?[1-9]\d*)(\.0+)?")  # not "007", which may differ from "7"


class CocoImage(msgspec.Struct, gc=False):
    id: object
    file_name: str | None = None
    width: float | None = None
    height: float | None = None
    scene: object = None  # the scene's name, written by Scene.save


class CocoAnnotation(msgspec.Struct, gc=False):
    image_id: object
    category_id: object = None
    bbox: tuple[float, ...] | None = None
    iscrowd: bool | float | None = None
    ignore: bool | float | None = None
    track_id: object = None


class CocoCategory(msgspec.Struct):
    id: object
    name: str | int | None = None


class CocoFile(msgspec.Struct):
    """The fields that are read. msgspec validates their types, and skips all other fields."""

    images: list[CocoImage]
    annotations: list[CocoAnnotation] | None = None
    categories: list[CocoCategory] | None = None


# float_hook applies to the `object` fields, so an id written as 7.0 stays exact at any magnitude.
DECODER = msgspec.json.Decoder(CocoFile, strict=False, float_hook=Decimal)


def read_coco(builder: DatasetBuilder, path: Path) -> None:
    text = read_text(path, builder.encoding)
    builder.check_limits(box_count=text.count('"bbox"'))
    try:
        coco = DECODER.decode(text)
    except msgspec.ValidationError as error:
        raise ValueError(f"invalid COCO JSON: {error}. {SUPPORTED_FORMATS_HINT}") from None
    for category in coco.categories or []:
        if category.name not in (None, ""):
            builder.names[parse_integer(category.id, "a category's id")] = str(category.name)
    table = create_table(builder, path, coco)
    builder.add_file(path, create_image_records(builder, path, coco.images), table, "annotation")


def create_table(builder: DatasetBuilder, path: Path, coco: CocoFile) -> np.ndarray:
    """Fill the table by column, which is twice as fast as by row."""
    annotations = coco.annotations or []
    lengths = np.array([len(item.bbox or ()) for item in annotations], int)
    if len(malformed := np.flatnonzero((lengths != 0) & (lengths != 4))):
        raise ValueError(f"annotations[{malformed[0]}].bbox must be [x, y, w, h].")
    if len(empty := np.flatnonzero(lengths == 0)):
        cause = gettext_noop("annotation without a box left out")
        builder.add_note(cause, path, "annotation", int(empty[0]), len(empty))
        annotations = [item for item in annotations if item.bbox]
    table = np.empty(len(annotations), ROW_DTYPE)
    table["location"] = np.flatnonzero(lengths)
    table["image_index"] = get_image_indices(coco.images, [item.image_id for item in annotations])
    if len(unlisted := table["location"][table["image_index"] < 0]):
        raise DatasetError(f"{path}, annotation {unlisted[0]}: image_id is not in images.")
    table["class_id"] = parse_ids([item.category_id for item in annotations], "category_id", table)
    track_ids = renumber_string_ids(builder, path, [item.track_id for item in annotations])
    table["track_id"] = parse_ids(track_ids, "track_id", table)
    table["is_crowd"] = [bool(item.iscrowd or item.ignore) for item in annotations]
    coordinates = chain.from_iterable(item.bbox or () for item in annotations)
    boxes = np.fromiter(coordinates, float, 4 * len(annotations)).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    table["box"] = boxes
    return table


def normalize_image_id(image_id: object) -> int | str:
    """Return the same key for 7, 7.0 and "7". Any other string is a valid id too."""
    match = INTEGER_TEXT.fullmatch(str(image_id))
    return int(match[1]) if match else str(image_id)


def get_image_indices(images: list[CocoImage], image_ids: list[object]) -> list[int]:
    """Return the index in `images` of each id, or -1."""
    indices: dict[int | str, int] = {}
    for index, image in enumerate(images):
        key = image.id if type(image.id) is int else normalize_image_id(image.id)
        if indices.setdefault(key, index) != index:
            raise ValueError(f"two images have the id {key!r}.")
    return [indices.get(i if type(i) is int else normalize_image_id(i), -1) for i in image_ids]


def parse_ids(values: list[object], field_name: str, table: np.ndarray) -> list[object]:
    """Replace each value by an int64 value, in place. Null and "" become -1."""
    locations = table["location"]
    for index, value in enumerate(values):
        if value is None or value == "":
            values[index] = -1
        elif type(value) is not int or value.bit_length() > 63:
            values[index] = parse_integer(value, f"annotation {locations[index]}: {field_name}")
    return values


def renumber_string_ids(builder: DatasetBuilder, path: Path, values: list[object]) -> list[object]:
    """Replace each distinct non-numeric string, such as a UUID, by an unused integer."""
    strings = dict.fromkeys(value for value in values if type(value) is str and value)
    tokens = [text for text in strings if not NUMBER_PATTERN.fullmatch(text.strip())]
    if not tokens:
        return values
    cause = gettext_noop("non-numeric track_id given a number")
    builder.add_note(cause, path, value=repr(tokens[0]), count=len(tokens))
    numbers = filter(NUMBER_PATTERN.fullmatch, {str(value).strip() for value in values})
    largest_id = max([-1, *(parse_integer(number, "track_id") for number in numbers)])
    new_ids = dict(zip(tokens, count(largest_id + 1)))
    return [new_ids.get(str(value), value) for value in values]


def create_image_records(
    builder: DatasetBuilder, path: Path, images: list[CocoImage]
) -> list[ImageRecord]:
    names = [(image.file_name or "").replace("\\", "/") for image in images]
    image_paths = find_listed_images(names, list_search_directories(path))
    records = []
    for image, name in zip(images, names):
        image_path = image_paths.get(name, "") if name else None
        size = builder.resolve_size(image_path, image.width or 0, image.height or 0)
        if isinstance(image.scene, str) and len(images) == 1:
            name = image.scene
        records.append(ImageRecord(name, size, image_path))
    return records


def list_search_directories(path: Path) -> list[Path]:
    """List the candidate image directories. Splits share image names, so val.json prefers val/."""
    root = path.parent.parent if LABEL_DIRECTORY.fullmatch(path.parent.name) else path.parent
    directories = [path.parent, root]
    for child in list_subdirectories(root):
        nested = list_subdirectories(child)
        if not IMAGE_DIRECTORY.fullmatch(child.name):
            nested = [other for other in nested if IMAGE_DIRECTORY.fullmatch(other.name)]
        directories += [child, *nested]

    def is_other_split(directory: Path) -> bool:
        parts = directory.relative_to(root).parts
        return not any(part.lower() in path.stem.lower() for part in parts)

    return sorted(dict.fromkeys(directories), key=is_other_split)
