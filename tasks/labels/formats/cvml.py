"""Reader for CVML, the XML format of the PETS and CAVIAR data sets."""

from collections.abc import Iterable, Iterator

from lxml.etree import Element

from tasks.labels.label import Label, parse_finite_float
from tasks.labels.xml_stream import translate_element_errors


def read_labels(elements: Iterable[Element]) -> Iterator[Label]:
    """Yield a label for each `<frame>` in `elements`, and one for each box of its objects."""
    for frame in (frame for element in elements for frame in element.iter("frame")):
        with translate_element_errors(frame) as row_number:
            frame_index = int(frame.attrib["number"])
        yield Label(row_number, "frame", frame_index)
        for person in frame.iter("object"):
            for box in person.findall("box"):
                with translate_element_errors(box) as row_number:
                    x, y, width, height = (
                        parse_finite_float(box.attrib[key]) for key in ("xc", "yc", "w", "h")
                    )
                yield Label(
                    row_number,
                    "frame",
                    frame_index,
                    box=(x, y, width, height),
                    track_id=person.get("id", ""),
                )
