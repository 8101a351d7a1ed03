"""The state of one `load` call. Readers add images, boxes and notes; `build` validates them."""

import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..geometry.validation import to_size
from ..utils.i18n import gettext_noop
from .dataset import ROW_DTYPE, Dataset, ImageRecord, Location
from .files import DatasetError, read_text
from .image_files import read_oriented_size
from .image_lookup import ImageIndex

MAX_BOXES = 3_000_000
MAX_IMAGES = 1_000_000

validate_size = lru_cache(to_size)  # most images of a dataset share a few sizes


class DatasetBuilder:
    def __init__(self, root: Path, size: Sequence[int] | None, encoding: str) -> None:
        self.root, self.encoding = root, encoding
        self.default_size = None if size is None else to_size(size)
        self.image_index = ImageIndex(root)
        self.names: dict[int, str] = {}
        self.notes: dict[str, int] = {}
        self.locations: dict[str, Location] = {}  # of the first occurrence of each note
        self.images: list[ImageRecord] = []
        self._sources: list[tuple[Path, str]] = []  # per image: annotation file, location unit
        self._tables: list[np.ndarray] = []
        self._box_count = 0
        self._class_ids: dict[str, int] = {}

    def get_relative_path(self, path: Path | str) -> str:
        return os.path.relpath(os.path.join(self.root, path), self.root).replace(os.sep, "/")

    def add_note(
        self, cause: str, path: Path | str, unit: str = "", value: int | str = "", count: int = 1
    ) -> None:
        if cause not in self.notes:
            self.locations[cause] = Location(self.get_relative_path(path), unit, value)
        self.notes[cause] = self.notes.get(cause, 0) + count

    def read_lines(self, path: Path) -> list[tuple[int, str]]:
        """Return (line number, text) for each line that contains more than separators."""
        text = read_text(path, self.encoding)
        self.check_limits(box_count=text.count("\n"))
        lines = (line.strip(",; \t") for line in text.splitlines())
        return [(line_number, line) for line_number, line in enumerate(lines, 1) if line]

    def register_class(self, name: str) -> int:
        """Return the class id of `name`. Ids are assigned in order of first appearance."""
        class_id = self._class_ids.setdefault(name, len(self._class_ids))
        self.names[class_id] = name
        return class_id

    def resolve_size(
        self, image_path: str | None, width: float = 0, height: float = 0
    ) -> tuple[int, int] | None:
        """Return the annotated size, else the oriented size of the image, else `size=`."""
        if width and height:
            return validate_size((width, height))
        if image_path:
            try:
                return read_oriented_size(image_path)
            except Exception:  # Pillow has no common exception type for a corrupt file
                self.add_note(gettext_noop("image cannot be read"), image_path)
        return self.default_size

    def check_limits(self, box_count: int = 0, image_count: int = 0) -> None:
        if self._box_count + box_count > MAX_BOXES or len(self.images) + image_count > MAX_IMAGES:
            raise ValueError(f"exceeds the limit of {MAX_BOXES:,} boxes or {MAX_IMAGES:,} images.")

    def add_file(
        self, path: Path, images: list[ImageRecord], rows: ArrayLike, location_unit: str = "line"
    ) -> np.ndarray:
        """Store and return `rows` as a ROW_DTYPE table. Their image_index refers to `images`."""
        table = np.asarray(rows, ROW_DTYPE)
        self.check_limits(len(table), len(images))
        table["image_index"] += len(self.images)
        self._tables.append(table)
        self._sources += [(path, location_unit)] * len(images)
        self.images += images
        self._box_count += len(table)
        return table

    def build(self) -> Dataset:
        table = self._validate_boxes(np.concatenate(self._tables, dtype=ROW_DTYPE))
        self._validate_images()
        self._note_suspect_rows(table)
        self._renumber_negative_classes(table)
        return Dataset(self.images, table, self.names, self.notes, self.locations)

    def _locate_first_row(self, table: np.ndarray, mask: np.ndarray) -> tuple[Path, str, int]:
        row = table[mask.argmax()]
        path, location_unit = self._sources[row["image_index"]]
        return path, location_unit, int(row["location"])

    def _validate_boxes(self, table: np.ndarray) -> np.ndarray:
        """Raise for an invalid box, and return the rows whose box has a positive float32 area."""
        boxes = table["box"]
        for is_valid, cause in (
            (abs(boxes) < 2**24, "the box is not finite, or too large."),
            (boxes[:, 2:] >= boxes[:, :2], "the box has a negative width or height."),
        ):
            if not is_valid.all():
                path, unit, number = self._locate_first_row(table, ~is_valid.all(1))
                raise DatasetError(f"{path}, {unit} {number}: {cause}")
        x1, y1, x2, y2 = boxes.astype(np.float32).T
        is_empty = (x1 == x2) | (y1 == y2)
        if not is_empty.any():
            return table
        path, unit, number = self._locate_first_row(table, is_empty)
        self.add_note(
            gettext_noop("box without area dropped"), path, unit, number, int(is_empty.sum())
        )
        return table.compress(~is_empty)

    def _validate_images(self) -> None:
        if not self.images:
            raise ValueError("the annotations list no images.")
        unsized = [index for index, image in enumerate(self.images) if not image.size]
        if len(unsized) == len(self.images):
            name = self.images[0].name
            raise ValueError(f"no image gives {name} a size. Pass size=(width, height).")
        self._note_images(gettext_noop("scene of unknown size left out; pass size="), unsized)
        missing = [i for i, image in enumerate(self.images) if image.size and image.path == ""]
        self._note_images(gettext_noop("image not found; its boxes are kept"), missing)

    def _note_images(self, cause: str, image_indices: list[int] | np.ndarray) -> None:
        if len(image_indices):
            self.add_note(cause, self.images[image_indices[0]].name, count=len(image_indices))

    def _note_suspect_rows(self, table: np.ndarray) -> None:
        """Count rows that are valid and kept, but probably unintended."""
        image_indices, is_object = table["image_index"], ~table["is_crowd"]
        if not is_object.any():
            self._note_images(gettext_noop("crowd region, and not one object"), image_indices)
        if abs(table["box"]).max(initial=0) < 1.5:
            self._note_images(
                gettext_noop("box within the first pixel; are these fractions?"), image_indices
            )
        self._note_images(
            gettext_noop("duplicate of another row kept"), image_indices[find_duplicates(table)]
        )
        if self.names:
            is_unnamed = is_object & ~np.isin(table["class_id"], list(self.names))
            self._note_images(
                gettext_noop("object whose class has no name"), image_indices[is_unnamed]
            )

    def _renumber_negative_classes(self, table: np.ndarray) -> None:
        """Assign unused ids to negative classes, which the assigners would treat as padding."""
        class_ids = table["class_id"]
        is_negative = ~table["is_crowd"] & (class_ids < 0)
        cause = gettext_noop("negative or missing class given a new number")
        self._note_images(cause, table["image_index"][is_negative])
        first_unused_id = max([int(class_ids.max(initial=-1)), *self.names]) + 1
        old_ids, ranks = np.unique(class_ids[is_negative], return_inverse=True)
        class_ids[is_negative] = [first_unused_id + rank for rank in ranks.tolist()]
        for new_id, old_id in enumerate(old_ids.tolist(), first_unused_id):
            if old_id in self.names:
                self.names[new_id] = self.names.pop(old_id)


def find_duplicates(table: np.ndarray) -> np.ndarray:
    """Return the indices of the rows that equal another row in all fields but `location`."""
    rows = table[["image_index", "class_id", "track_id", "is_crowd", "box"]]
    # Sorting by a scalar hash makes equal rows adjacent ten times faster than np.unique.
    columns = rows["image_index"], rows["class_id"], rows["track_id"] & 0xFFFFF, *rows["box"].T
    hashes = np.asarray(sum(column * np.sqrt(n + 1.1) for n, column in enumerate(columns)))
    order = hashes.argsort()
    collisions = np.flatnonzero(np.diff(hashes[order]) == 0)
    first, second = order[collisions], order[collisions + 1]
    return np.sort(second[rows[first] == rows[second]])
