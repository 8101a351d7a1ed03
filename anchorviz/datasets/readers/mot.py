"""MOTChallenge gt.txt: a file per sequence, with rows `frame, id, left, top, w, h, flag, ...`."""

import configparser
import re
from collections.abc import Iterator
from pathlib import Path

from ...utils.i18n import gettext_noop
from ...utils.progress import create_progress_bar
from ..builder import DatasetBuilder
from ..dataset import ImageRecord
from ..fields import parse_integer
from ..files import DatasetError, add_error_context, list_entries, list_subdirectories, read_text
from ..image_lookup import list_images
from .class_names import is_names_file, read_class_names

PEDESTRIAN_CLASS = 1  # the benchmark's class ids
DISTRACTOR_CLASSES = 2, 6, 7, 8, 12
UNSPECIFIED_CLASS = -1
SKIPPED_ROW_NOTE = gettext_noop("row with flag 0, or not a pedestrian, left out")
ASSUMED_CLASS_NOTE = gettext_noop("class taken as MOT17's; list your own in gt/labels.txt")

#: Line number, frame, track id, class id (None if there is no such column), flag, xyxy box.
type MotRow = tuple[int, int, int, int | None, float, tuple[float, ...]]


def read_mot(builder: DatasetBuilder, path: Path) -> None:
    names_files = [file for file in map(Path, list_entries(path.parent)) if is_names_file(file)]
    names = read_class_names(names_files[0], builder.encoding) if names_files else {}
    for name in names.values():
        builder.register_class(name)
    rows, last_frame = [], 0
    for line_number, frame, track_id, class_id, flag, box in iter_rows(builder, path):
        last_frame = max(last_frame, frame)
        name = get_class_name(class_id, names)
        if not names and class_id in DISTRACTOR_CLASSES:
            rows.append((line_number, frame - 1, 0, track_id, True, box))
        elif flag and name:
            rows.append(
                (line_number, frame - 1, builder.register_class(name), track_id, False, box)
            )
        else:
            builder.add_note(SKIPPED_ROW_NOTE, path, "line", line_number)
        if flag and not name:
            builder.add_note(ASSUMED_CLASS_NOTE, path, "line", line_number)
    builder.add_file(path, create_image_records(builder, path, last_frame), rows)


def get_class_name(class_id: int | None, names: dict[int, str]) -> str:
    """Return the name of a row's class, or "" if the benchmark does not evaluate that class."""
    if not names and class_id != UNSPECIFIED_CLASS:
        return "pedestrian" if class_id in (None, PEDESTRIAN_CLASS) else ""
    if class_id is None or class_id == UNSPECIFIED_CLASS:
        return "object"
    return names.get(class_id - 1, f"class {class_id}")


def iter_rows(builder: DatasetBuilder, path: Path) -> Iterator[MotRow]:
    column_count = 0
    for line_number, line in create_progress_bar(builder.read_lines(path), description=path.name):
        separator = ";" if ";" in line else "," if "," in line else None
        fields = line.replace('"', "").split(separator)
        column_count = column_count or len(fields)
        try:
            if len(fields) != column_count or not 7 <= column_count <= 10:
                raise ValueError(f"{len(fields)} fields; MOT has 7 to 10, the same in every row.")
            frame, track_id = parse_integer(fields[0], "frame"), parse_integer(fields[1], "id")
            if frame < 1:
                raise ValueError(f"frames start at 1, got {frame}.")
            left, top, width, height, flag, *_ = map(float, fields[2:])
            # With 10 columns, the last three are world coordinates.
            class_id = parse_integer(fields[7], "class") if column_count in (8, 9) else None
        except ValueError as error:
            raise DatasetError(f"{path}, line {line_number}: {error!s:.200}") from None
        box = left - 1, top - 1, left - 1 + width, top - 1 + height
        yield line_number, frame, track_id, class_id, flag, box


def find_frame_images(builder: DatasetBuilder, path: Path) -> dict[int, str]:
    """Map frame numbers to image paths. The number at the end of a stem is the frame number."""
    images = builder.image_index.get_images(path.parent)
    if not images and path.parent.name.lower() == "gt":
        image_sets = list(filter(None, map(list_images, list_subdirectories(path.parent.parent))))
        images = image_sets[0] if len(image_sets) == 1 else {}
    matches = {image: re.search(r"\d+$", stem) for stem, image in images.items()}
    frame_images = {int(match[0]): image for image, match in matches.items() if match}
    if len(frame_images) < sum(map(bool, matches.values())):
        return {}  # the numbers repeat, so they are not frame numbers
    if 0 in frame_images:
        builder.add_note(gettext_noop("sequence whose image 0 is read as frame 1"), frame_images[0])
        return {frame + 1: image for frame, image in frame_images.items()}
    return frame_images


def create_image_records(builder: DatasetBuilder, path: Path, last_frame: int) -> list[ImageRecord]:
    frame_images = find_frame_images(builder, path)
    frame_count = max([last_frame, *frame_images])
    builder.check_limits(image_count=frame_count)
    sequence_directory = path.parent.parent if path.parent.name.lower() == "gt" else path.parent
    info_path = sequence_directory / "seqinfo.ini"
    with add_error_context(info_path):
        info = configparser.RawConfigParser(inline_comment_prefixes=(";", "#"))
        if info_path.exists():
            info.read_string(read_text(info_path, builder.encoding), info_path.name)
        length, width, height = (
            parse_integer(info.get("Sequence", key, fallback="").strip("\"'") or 0, key)
            for key in ("seqLength", "imWidth", "imHeight")
        )
        size = builder.resolve_size(next(iter(frame_images.values()), ""), width, height)
    if length > frame_count:
        cause = gettext_noop("frame after the last row and image left out")
        builder.add_note(cause, info_path, count=length - frame_count)
    records = []
    for frame in range(1, frame_count + 1):
        image_path = frame_images.get(frame, "")
        name = "/".join(Path(image_path or f"img1/{frame:06}.jpg").parts[-2:])
        records.append(ImageRecord(f"{sequence_directory.name}/{name}", size, image_path))
    return records
