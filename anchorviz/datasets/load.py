"""The entry point: find the annotation files, detect their format, and read them."""

import codecs
import os
from collections.abc import Sequence
from pathlib import Path

from ..utils.i18n import gettext
from ..utils.progress import create_progress_bar
from .builder import DatasetBuilder
from .dataset import Dataset
from .files import SUPPORTED_FORMATS_HINT, add_error_context, iter_files
from .format_detection import FORMATS, select_annotation_files
from .readers.coco import read_coco
from .readers.mot import read_mot
from .readers.voc import read_voc
from .readers.yolo import add_unlabeled_images, read_yolo
from .readers.yolo_config import find_directory_configs, is_config_file, read_config
from .readers.yolo_splits import list_split_files

SINGLE_FILE_READERS = {"coco": read_coco, "voc": read_voc, "mot": read_mot}
YOLO_VARIANTS = ["yolo-box", "yolo-polygon"]


def load(
    path: str | os.PathLike[str],
    format: str | None = None,
    size: Sequence[int] | None = None,
    encoding: str = "utf-8",
) -> Dataset:
    """Read a dataset as a sequence of Scene, and print a summary. See docs/formats.md.

    Args:
        path: The dataset's directory, one annotation file, or a YOLO YAML file.
        format: "coco", "voc", "yolo", "mot" or "jde"; detected by default. For ambiguous YOLO
            rows, "yolo-box" ignores the fields after `class cx cy w h`, and "yolo-polygon" reads
            a row of more than five fields as a polygon.
        size: (width, height) in pixels, used where neither annotation nor image gives a size.
        encoding: The encoding of all text files.

    Returns:
        A Dataset. Each scene's boxes are (G, 4) float32, xyxy in pixels counted from 0.

    Raises:
        DatasetError: The input is missing, malformed, ambiguous or too large.
    """
    path = Path(os.path.abspath(os.path.expanduser(path)))
    with add_error_context(path):
        validate_arguments(path, format, encoding)
        config = read_config(path, encoding) if is_config_file(path) else None
        path = config.root if config else path
        builder = DatasetBuilder(path if path.is_dir() else path.parent, size, encoding)
        if config and config.splits:
            paths = list_split_files(builder, config.splits)
        else:
            paths = list(iter_files(path)) if path.is_dir() else [path]
        if config and not format:
            format = "jde" if any("labels_with_ids" in file.parts for file in paths) else "yolo"
        if format and paths == [path]:
            label_paths = paths
        else:
            base_format = "yolo" if format in YOLO_VARIANTS else format
            detected_format, label_paths = select_annotation_files(builder, paths, base_format)
            format = format or detected_format
        if format in SINGLE_FILE_READERS:
            for label_path in create_progress_bar(label_paths, description=gettext("Reading")):
                with add_error_context(label_path):
                    SINGLE_FILE_READERS[format](builder, label_path)
        else:
            configs = find_directory_configs(builder, label_paths, paths, config)
            read_yolo(builder, label_paths, configs, format)
            if path.is_dir():
                add_unlabeled_images(builder, paths, set(configs), bool(config and config.splits))
        dataset = builder.build()
    print(dataset)
    return dataset


def validate_arguments(path: Path, format: str | None, encoding: str) -> None:
    path.stat()
    formats = FORMATS + YOLO_VARIANTS
    if format and format not in formats:
        raise ValueError(
            f"format must be one of {formats}, got {format!r}. {SUPPORTED_FORMATS_HINT}"
        )
    try:
        codecs.lookup(encoding)
    except LookupError as error:
        raise ValueError(error) from None
