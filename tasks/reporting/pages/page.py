"""The document model of a page, and its rendering to HTML, which escapes all text."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import jinja2

from tasks.reporting import encode
from tasks.reporting.pages.charts import Chart, HeatGrid
from tasks.reporting.pages.scene_image import SceneImage


@dataclass(frozen=True)
class Table:
    """A table of formatted cells, for a page, the terminal or a Prefect artifact."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_column_count: int = 1
    """The number of leading columns that are aligned left. The others hold numbers."""


@dataclass(frozen=True)
class Section:
    """A titled card on a page. Its empty fields are omitted."""

    title: str
    text: str = ""
    """The main finding, in prose."""
    note: str = ""
    """A secondary explanation, in smaller type."""
    metrics: Sequence[tuple[str, str]] = ()
    """The (name, formatted value) of each headline metric."""
    chart: Chart | None = None
    grid: HeatGrid | None = None
    scene_image: SceneImage | None = None
    table: Table | None = None
    messages: Sequence[str] = ()
    """The items of a bulleted list."""
    style: Literal["", "half", "warning"] = ""
    """The CSS class. Two `half` sections share a row."""


@dataclass(frozen=True)
class Chapter:
    """A group of sections under an optional heading."""

    sections: Sequence[Section]
    title: str = ""
    """The heading. Only chapters that have one are listed in the table of contents."""


@dataclass(frozen=True)
class Page:
    """A document of chapters. It has a table of contents if there are more than three."""

    title: str
    subtitle: str
    chapters: Sequence[Chapter]

    def render_html(self) -> bytes:
        """Return the page as UTF-8 HTML, with its styles and images embedded."""
        return _load_template().render(page=self).encode()


@cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tasks.reporting.pages"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["to_base64_jpeg"] = lambda image: base64.b64encode(
        encode.encode_image(image)
    ).decode()
    return environment.get_template("page.html")
