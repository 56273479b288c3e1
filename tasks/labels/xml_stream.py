"""Streaming XML parsing, which builds a few elements at a time so that memory stays bounded."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from lxml import etree
from lxml.etree import Element

from tasks.labels.label import MAX_LABEL_ROWS, TOO_MANY_ROWS_MESSAGE, LabelError

_BLOCK_BYTES = 2**20
_MAX_DEPTH = 64
_MAX_SUBTREE_ELEMENTS = 400_000  # in one child of the root, which is held in memory whole


def is_xml(data: bytes) -> bool:
    """Return whether `data` starts with `<`, after any byte order mark and whitespace."""
    return data[:200].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"<")


def iter_top_level_elements(data: bytes) -> Iterator[Element]:
    """Yield the children of the root of the XML `data`, with lower-case, unprefixed tags.

    Raise LabelError if the document is malformed, declares entities or exceeds a size limit.
    """
    data = data.lstrip()
    row_markers = (b"<box ", b"<frame ", b"<points ", b";")
    if max(data.count(marker) for marker in row_markers) > MAX_LABEL_ROWS:
        raise LabelError(0, TOO_MANY_ROWS_MESSAGE)
    block_offsets = range(0, len(data), _BLOCK_BYTES)
    if any(data.find(b"<", offset, offset + _BLOCK_BYTES) < 0 for offset in block_offsets[:-1]):
        raise LabelError(0, "an XML element is longer than 1 MB, which is too long for a label")
    parser = etree.XMLPullParser(
        ("start", "end"),
        resolve_entities=False,
        remove_comments=True,
        remove_pis=True,
        collect_ids=False,
    )

    def iter_events() -> Iterator[tuple[str, Element]]:
        try:
            for offset in block_offsets:
                try:
                    parser.feed(data[offset : offset + _BLOCK_BYTES])
                except etree.XMLSyntaxError:
                    yield from parser.read_events()  # An exceeded limit has the clearer message.
                    raise
                yield from parser.read_events()
            parser.close()  # If this raises, its events are those of a truncated element.
        except etree.XMLSyntaxError as error:
            raise LabelError(error.lineno, f"broken XML: {error.msg}") from None
        yield from parser.read_events()

    yield from _iter_root_children(iter_events())


@contextmanager
def translate_element_errors(element: Element) -> Iterator[int]:
    """Yield the line number of `element`, and turn KeyError and ValueError into LabelError.

    The new error names the line and the tag. Past line 65,535, libxml2 gives a nearby line.
    """
    line_number = element.sourceline or 0
    try:
        yield line_number
    except KeyError as error:
        raise LabelError(line_number, f"<{element.tag!s}> lacks {error}") from None
    except ValueError:
        raise LabelError(line_number, f"<{element.tag!s}> has an invalid number") from None


def _iter_root_children(events: Iterator[tuple[str, Element]]) -> Iterator[Element]:
    """Yield each complete child of the root from parser `events`, and then detach it.

    Raise LabelError as soon as the depth or the size of one child exceeds its limit.
    """
    _, root = next(events)
    document_type = root.getroottree().docinfo.internalDTD
    if document_type is not None and document_type.entities():
        raise LabelError(root.sourceline or 0, "XML entities may not be declared")
    depth, element_count = 1, 0
    for event, element in events:
        if event == "start":
            depth += 1
            element_count += 1
            if depth > _MAX_DEPTH:
                message = f"the XML is nested too deeply: the limit is {_MAX_DEPTH} levels"
                raise LabelError(element.sourceline or 0, message)
            if element_count > _MAX_SUBTREE_ELEMENTS:
                message = f"one element may hold {_MAX_SUBTREE_ELEMENTS:,} others at most"
                raise LabelError(element.sourceline or 0, message)
            continue
        depth -= 1
        element.tag = re.sub(r".*[}:]", "", str(element.tag)).lower()
        if element.text and element.text.isspace():
            element.text = None
        if depth == 1:
            element_count = 0
            yield element
            # The parser may still be appending text to `element`, so only earlier ones go.
            while element.getprevious() is not None:
                del root[0]
