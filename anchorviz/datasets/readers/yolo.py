"""YOLO text: a file per image, with rows `class cx cy w h` in fractions. JDE adds a track id."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...utils.i18n import gettext, gettext_noop
from ...utils.progress import create_progress_bar
from ..builder import DatasetBuilder
from ..dataset import ImageRecord
from ..fields import parse_integer
from ..files import SUPPORTED_FORMATS_HINT, DatasetError, add_error_context
from ..image_files import has_image_suffix
from ..image_lookup import IMAGE_DIRECTORY
from .yolo_config import YoloConfig

LONG_ROW_HINT = (
    "For a polygon, `class x y x y x y ...`, pass format='yolo-polygon'. For a box followed by "
    "keypoints, a confidence or a track id, pass format='yolo-box'. Keypoints can also be "
    "declared with kpt_shape in the dataset's YAML file."
)
ROW_FORMATS_HINT = (
    "format='yolo' expects `class cx cy w h`, and format='jde' expects `class id cx cy w h`. "
    f"{LONG_ROW_HINT} {SUPPORTED_FORMATS_HINT}"
)


class RowSignature(NamedTuple):
    """The properties of a row of more than five fields that show whether it is a polygon."""

    field_count: int
    has_visibility_flags: bool  # the box is followed by keypoints `x y v`, with v in {0, 1, 2}
    ends_with_integer: bool  # the last field may be a track id


def read_yolo(
    builder: DatasetBuilder, paths: list[Path], configs: dict[Path, YoloConfig], format: str
) -> None:
    """Read label files. `configs` maps each file's directory to its names and keypoint shape."""
    tables = defaultdict(list)
    signatures: dict[Path, dict[RowSignature, str]] = defaultdict(dict)  # with first locations
    for path in create_progress_bar(paths, description=gettext("Reading")):
        directory = path.parent
        config = configs[directory]
        keypoint_field_count = config.keypoint_field_count if format == "yolo" else 0
        image_path = builder.image_index.find_image(directory, path.stem)
        size = builder.resolve_size(image_path)
        width, height = size or (1, 1)
        rows = []
        with add_error_context(path):
            for line_number, line in builder.read_lines(path):
                try:
                    class_id, track_id, values = parse_row(line, format, keypoint_field_count)
                except ValueError as error:
                    cause = f"{error!s:.200}".rstrip(".") + f". {ROW_FORMATS_HINT}"
                    raise DatasetError(f"{path}, line {line_number}: {cause}") from None
                if format == "yolo" and len(values) > 4:
                    location = f"{path}, line {line_number}"
                    signatures[config.root].setdefault(get_row_signature(values), location)
                x1, y1, x2, y2 = convert_to_xyxy(values)
                box = x1 * width, y1 * height, x2 * width, y2 * height
                rows.append((line_number, 0, class_id, track_id, False, box))
            image = ImageRecord(builder.get_relative_path(image_path or path), size, image_path)
            tables[directory].append(builder.add_file(path, [image], rows))
    for locations in signatures.values():
        reject_ambiguous_rows(locations)
    merge_class_names(builder, configs, tables)


def parse_row(line: str, format: str, keypoint_field_count: int) -> tuple[int, int, list[float]]:
    """Return the class id, the track id or -1, and `cx cy w h` or a polygon's coordinates."""
    fields = line.split()
    field_count = len(fields)
    if format == "jde":
        is_valid, coordinates = field_count == 6, fields[2:]
    elif format == "yolo-box":
        is_valid, coordinates = field_count >= 5, fields[1:5]
    elif keypoint_field_count:
        is_valid, coordinates = field_count in (5, 5 + keypoint_field_count), fields[1:5]
    else:
        is_valid, coordinates = field_count >= 5 and field_count % 2 == 1, fields[1:]
    if not is_valid:
        raise ValueError(f"{field_count} fields do not match format={format!r}.")
    class_id = parse_integer(fields[0], "class")
    track_id = parse_integer(fields[1], "id") if format == "jde" else -1
    values = list(map(float, coordinates))
    limit = 10 if format == "jde" else 2  # boxes cross the image border; tracked boxes go further
    for value in values:
        if not abs(value) <= limit:
            raise ValueError(f"{value:g} must be a fraction of the image size, not pixels.")
    return class_id, track_id, values


def convert_to_xyxy(values: list[float]) -> tuple[float, float, float, float]:
    """Convert `cx cy w h`, or a polygon's `x y x y x y ...`, to its bounding box."""
    if len(values) == 4:
        x, y, width, height = values
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2
    xs, ys = values[::2], values[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def get_row_signature(values: list[float]) -> RowSignature:
    has_visibility_flags = len(values) % 3 == 1 and set(values[6::3]) <= {0, 1, 2}
    return RowSignature(len(values) + 1, has_visibility_flags, values[-1].is_integer())


def reject_ambiguous_rows(locations: dict[RowSignature, str]) -> None:
    """Raise unless one dataset's long rows can only be polygons. Plain boxes are no evidence."""
    rows = list(locations)
    seven_field_rows = [row for row in rows if row.field_count == 7]
    if seven_field_rows and all(row.ends_with_integer for row in seven_field_rows):
        rows = seven_field_rows  # `class cx cy w h confidence id`
    if (
        len({row.field_count for row in rows}) == 1
        or all(row.has_visibility_flags for row in rows)
        or all(row.ends_with_integer for row in rows)
    ):
        location, field_count = locations[rows[0]], rows[0].field_count
        raise DatasetError(f"{location}: {field_count} fields are ambiguous. {LONG_ROW_HINT}")


def merge_class_names(
    builder: DatasetBuilder, configs: dict[Path, YoloConfig], tables: dict[Path, list[np.ndarray]]
) -> None:
    """Build one name table. A class keeps its id unless an earlier directory conflicts with it."""
    merged: dict[int, str | int] = {}  # a class without a name is keyed by its original id
    for directory, directory_tables in tables.items():
        names = configs[directory].names
        used_ids = {i for table in directory_tables for i in table["class_id"].tolist()}
        existing_ids = {key: class_id for class_id, key in merged.items()}
        new_ids = {}
        for class_id in sorted(used_ids | names.keys()):
            key = names.get(class_id, class_id)
            new_id = class_id if merged.get(class_id) == key else existing_ids.get(key, class_id)
            if merged.setdefault(new_id, key) != key:
                new_id = max(merged) + 1
                merged[new_id] = key
            new_ids[class_id] = new_id
        if any(new_ids[class_id] != class_id for class_id in used_ids):
            builder.add_note(
                gettext_noop("directory with its own class names renumbered"), directory
            )
            for table in directory_tables:
                table["class_id"] = [new_ids[class_id] for class_id in table["class_id"].tolist()]
    builder.names = {class_id: key for class_id, key in merged.items() if isinstance(key, str)}


def add_unlabeled_images(
    builder: DatasetBuilder, paths: list[Path], label_directories: set[Path], is_split: bool
) -> None:
    """Add each image without a label file as empty. If `is_split`, all images in `paths` count."""
    image_paths, root_depth = set(), len(builder.root.parts)
    for path in paths:
        in_dataset = is_split or any(map(IMAGE_DIRECTORY.fullmatch, path.parts[root_depth:-1]))
        if in_dataset and has_image_suffix(path.name):
            image_paths.add(str(path))
    for directory in () if is_split else label_directories:
        image_paths.update(builder.image_index.get_images(directory).values())
    unlabeled = sorted(image_paths - {image.path for image in builder.images})
    for image_path in create_progress_bar(unlabeled, description=gettext("Reading image sizes")):
        builder.add_note(gettext_noop("image without a label file read as empty"), image_path)
        name, size = builder.get_relative_path(image_path), builder.resolve_size(image_path)
        builder.add_file(Path(image_path), [ImageRecord(name, size, image_path)], [])
