"""The result of `load`: one table of boxes, from which each Scene is built on access."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Self, overload

import numpy as np

from ..geometry.scene import Scene
from ..utils.i18n import gettext, gettext_noop
from .image_files import get_annotated_image

ROW_DTYPE = np.dtype(
    [
        ("location", np.int64),  # the line, object or annotation number in the source file
        ("image_index", np.int64),
        ("class_id", np.int64),
        ("track_id", np.int64),
        ("is_crowd", np.bool_),
        ("box", np.float64, 4),  # xyxy, in pixels
    ],
    align=True,
)


LOCATION_FORMATS = {
    # Translators: {value} is the number of a line, an object or an annotation in the file.
    "line": gettext_noop("{path} line {value}"),
    "object": gettext_noop("{path} object {value}"),
    "annotation": gettext_noop("{path} annotation {value}"),
}


class Location(NamedTuple):
    path: str
    unit: str  # a key of LOCATION_FORMATS, or ""
    value: int | str  # the number of that unit, or else any text from the file

    def format_text(self, translate: Callable[[str], str] = str) -> str:
        template = translate(LOCATION_FORMATS[self.unit]) if self.unit else "{path} {value}"
        return template.format(path=self.path, value=self.value).strip()


class ImageRecord(NamedTuple):
    name: str
    size: tuple[int, int] | None  # (width, height); None if unknown
    path: str | None  # "" if the file was not found; None if the annotation names no file


class Dataset(Sequence[Scene]):
    """The sequence of scenes that `load` returns. A slice is a Dataset that shares the table.

    `names` maps class ids to names. `notes` maps each cause of dropped, repaired or suspect data
    to its count, and `examples` maps it to the location of its first occurrence. Both are in
    English in every language; only the printed summary is translated.
    """

    def __init__(
        self,
        images: list[ImageRecord],
        table: np.ndarray,
        names: dict[int, str],
        notes: dict[str, int],
        locations: dict[str, Location],
    ) -> None:
        self.names, self.notes, self._locations = names, notes, locations
        self.examples = {cause: location.format_text() for cause, location in locations.items()}
        self._images = images
        self._image_indices = [index for index, image in enumerate(images) if image.size]
        self._table = table
        self._row_order = table["image_index"].argsort(kind="stable")
        row_counts = np.bincount(table["image_index"], minlength=len(images))
        self._row_offsets = np.r_[0, row_counts.cumsum()]

    def __len__(self) -> int:
        return len(self._image_indices)

    @overload
    def __getitem__(self, index: int) -> Scene: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Scene | Self:
        if isinstance(index, slice):
            subset = copy.copy(self)
            subset._image_indices = self._image_indices[index]
            return subset
        image_index = self._image_indices[index]
        name, size, path = self._images[image_index]
        start, stop = self._row_offsets[image_index : image_index + 2]
        rows = self._table.take(self._row_order[start:stop])
        is_object = ~rows["is_crowd"]
        return Scene(
            rows["box"][is_object],
            size,
            image=partial(get_annotated_image, path, size) if path and size else None,
            classes=rows["class_id"][is_object],
            ids=rows["track_id"][is_object],
            names=self.names,
            crowd=rows["box"][~is_object],
            name=name,
        )

    def __repr__(self) -> str:
        image_indices = self._table["image_index"][~self._table["is_crowd"]]
        object_count = np.isin(image_indices, self._image_indices).sum()
        images = (
            gettext("1 image") if len(self) == 1 else gettext("{count:,} images", count=len(self))
        )
        objects = (
            gettext("1 object")
            if object_count == 1
            else gettext("{count:,} objects", count=object_count)
        )
        lines = [gettext("Dataset({images}, {objects})", images=images, objects=objects)]
        for cause, count in self.notes.items():
            location = self._locations[cause].format_text(gettext)
            # Translators: {cause} describes a skipped or repaired item, which occurs {count} times.
            line = gettext(
                "{count:,} x {cause} (first: {location})",
                count=count,
                cause=gettext(cause),
                location=location,
            )
            lines.append(f"  {line}")
        return "\n".join(lines)
