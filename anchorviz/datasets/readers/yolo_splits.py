"""The files of the train, val and test splits of a YOLO YAML file."""

import os
from pathlib import Path

from ...utils.i18n import gettext_noop
from ..builder import DatasetBuilder
from ..files import add_error_context, iter_files, list_entries
from ..image_files import has_image_suffix
from ..image_lookup import (
    IMAGE_DIRECTORY,
    LABEL_DIRECTORY,
    find_ancestor,
    find_listed_images,
    list_parallel_directories,
)


def list_split_files(builder: DatasetBuilder, splits: tuple[str, ...]) -> list[Path]:
    """Return the images and label files of `splits`, without duplicates."""
    paths: list[Path] = []
    for split in splits:
        split_path = find_split(split, builder.root)
        if split_path is None:
            builder.add_note(gettext_noop("split not found"), split)
        elif split_path.is_dir():
            for directory in list_label_directories(split_path):
                paths += iter_files(directory)
        else:
            paths += read_image_list(builder, split_path)
    if not paths:
        raise ValueError(f"found no files of {list(splits)} in {builder.root}. Check `path`.")
    return list(dict.fromkeys(paths))


def find_split(split: str, root: Path) -> Path | None:
    """Roboflow adds a spurious ../, so the dataset's own train/ has priority over a sibling's."""
    return find_ignoring_case(root / split.removeprefix("../")) or find_ignoring_case(root / split)


def find_ignoring_case(path: Path) -> Path | None:
    """Return the existing path that equals `path` in any letter case, as on Windows."""
    path = Path(os.path.abspath(path))
    if path.exists():
        return path
    parent = find_ignoring_case(path.parent) if path != path.parent else None
    siblings = list_entries(parent) if parent else []
    return next((Path(e) for e in siblings if e.name.lower() == path.name.lower()), None)


def list_label_directories(image_directory: Path) -> list[Path]:
    """Return the parallel label directory, if one exists, and `image_directory` itself."""
    ancestor = find_ancestor(image_directory, IMAGE_DIRECTORY) or image_directory
    parallel = list_parallel_directories(image_directory, ancestor)
    candidates = [path for name, path in parallel.items() if LABEL_DIRECTORY.fullmatch(name)]
    candidates.sort(key=lambda path: "labels" not in path.as_posix().lower().split("/"))
    return [path for path in candidates if path.is_dir()][:1] + [image_directory]


def read_image_list(builder: DatasetBuilder, path: Path) -> list[Path]:
    """Return the images that a text file lists, and their label files."""
    with add_error_context(path):
        listed = [line.replace("\\", "/") for _, line in builder.read_lines(path)]
    found = find_listed_images(listed, [path.parent, builder.root])
    for name in listed:
        if name not in found:
            builder.add_note(gettext_noop("listed image not found, and left out"), path, value=name)
    images = [Path(os.path.abspath(image)) for image in found.values() if has_image_suffix(image)]
    directories = {parent: list_label_directories(parent) for parent in {i.parent for i in images}}
    labels = [d / f"{image.stem}.txt" for image in images for d in directories[image.parent]]
    return images + [label for label in labels if label.is_file()]
