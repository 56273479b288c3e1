"""Reader for Pascal VOC, which has one XML file for each image."""

from collections.abc import Iterable, Iterator

from lxml.etree import Element

from tasks.labels.label import Label, make_box_from_xyxy, parse_coordinate_scale
from tasks.labels.xml_stream import translate_element_errors

FIRST_ELEMENT_TAGS = ("folder", "filename")
"""The tags that identify a Pascal VOC file when the root's first child has one of them."""


def read_labels(elements: Iterable[Element]) -> Iterator[Label]:
    """Yield a label for the image, then one for each object in `elements`, the root's children."""
    root = Element("annotation")
    root.extend(list(elements))
    with translate_element_errors(root[0]) as row_number:
        scale = parse_coordinate_scale(root.findtext("size/width"), root.findtext("size/height"))
    image_label = Label(row_number, "image", root.findtext("filename", ""), scale=scale)
    yield image_label
    for element in root.findall("object"):
        with translate_element_errors(element) as row_number:
            xyxy = (
                element.findtext(f"bndbox/{tag}", "") for tag in ("xmin", "ymin", "xmax", "ymax")
            )
            box = make_box_from_xyxy(*xyxy)
        yield image_label._replace(
            row_number=row_number, box=box, class_name=element.findtext("name", "")
        )
