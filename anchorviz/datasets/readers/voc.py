"""Pascal VOC XML: a file per image. Coordinates are 1-based and inclusive."""

from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

from ...utils.i18n import gettext_noop
from ..builder import DatasetBuilder
from ..dataset import ImageRecord
from ..files import SUPPORTED_FORMATS_HINT, add_error_context, read_text

BOX_TAGS = "xmin", "ymin", "xmax", "ymax"
CLAMPED_CORNER_NOTE = gettext_noop("xmin or ymin below 1 read as the image's edge")


def read_voc(builder: DatasetBuilder, path: Path) -> None:
    # expat limits entity expansion itself.
    root = ElementTree.fromstring(read_text(path, builder.encoding).lstrip())
    if root.tag != "annotation":
        raise ValueError(f"expected <annotation>, got <{root.tag}>. {SUPPORTED_FORMATS_HINT}")
    rows = []
    for number, element in enumerate(root.findall("object"), 1):
        with add_error_context(f"{path}, object {number}, <bndbox>"):
            texts = (element.findtext(f"bndbox/{tag}", f"no <{tag}>") for tag in BOX_TAGS)
            x1, y1, x2, y2 = map(float, texts)
        if 0 <= x1 < 1 or 0 <= y1 < 1:
            builder.add_note(CLAMPED_CORNER_NOTE, path, "object", number)
        class_id = builder.register_class(element.findtext("name", "").strip())
        box = convert_to_zero_based(x1), convert_to_zero_based(y1), x2, y2
        rows.append((number, 0, class_id, -1, False, box))
    builder.add_file(path, [create_image_record(builder, path, root)], rows, "object")


def convert_to_zero_based(coordinate: float) -> float:
    return 0 if 0 <= coordinate < 1 else coordinate - 1


def create_image_record(
    builder: DatasetBuilder, path: Path, root: ElementTree.Element
) -> ImageRecord:
    filename = PureWindowsPath(root.findtext("filename", "").strip() or path.name)  # either slash
    # <filename> is stale after files are renamed, so the XML file's own stem has priority.
    image_path = builder.image_index.find_image(path.parent, path.stem)
    image_path = image_path or builder.image_index.find_image(path.parent, filename.stem)
    width = float(root.findtext("size/width", "").strip() or 0)
    height = float(root.findtext("size/height", "").strip() or 0)
    size = builder.resolve_size(image_path, width, height)
    return ImageRecord(Path(image_path).name or filename.name, size, image_path)
