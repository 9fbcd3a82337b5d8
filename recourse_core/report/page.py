"""The frame of every report: one offline HTML file that leads with its finding.

Reports are lists of the blocks below. All text is escaped, and the page may load nothing and run no script.
"""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, TypeAlias

import jinja2

from recourse_core.report.origin import Origin

Tone = Literal["good", "warn", "bad", "accent", "muted", "faint"]


@dataclass(frozen=True)
class Stat:
    """A headline figure."""

    value: str
    label: str
    detail: str = ""


@dataclass(frozen=True)
class Stats:
    """A row of headline figures."""

    items: Sequence[Stat]


@dataclass(frozen=True)
class Note:
    """A remark that must not be missed."""

    title: str
    text: str
    tone: Tone = "warn"


@dataclass(frozen=True)
class Bar:
    """A table cell with a bar. `share` runs from 0 to 1, and `span` is an interval on the same scale."""

    share: float
    text: str
    tone: Tone = "accent"
    span: tuple[float, float] | None = None
    mark: float | None = None
    """A reference value, such as a target."""
    detail: str = ""
    """Small print under the text, such as the interval in figures."""


@dataclass(frozen=True)
class Figure:
    """A table cell with small print under it, such as its interval."""

    text: str
    detail: str = ""
    stands_out: bool = False


@dataclass(frozen=True)
class Stack:
    """A whole, split into (label, count, tone) parts. A block with a legend, or a table cell without one."""

    parts: Sequence[tuple[str, int, Tone]]


@dataclass(frozen=True)
class Table:
    """Rows of text, bars and stacks. The first cell heads its row. On a narrow screen each row becomes a card."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str | Figure | Bar | Stack]]
    caption: str = ""
    words: Sequence[int] = ()
    """The places of columns, besides the first, that hold prose and so align left."""


@dataclass(frozen=True)
class Histogram:
    """Counts between `edges`, drawn without Matplotlib. `edges` has one more entry than `counts`; blanks are fine."""

    counts: Sequence[int]
    edges: Sequence[str]
    caption: str


@dataclass(frozen=True)
class Plot:
    """A picture from `plots.plot`."""

    source: str
    caption: str


@dataclass(frozen=True)
class Plots:
    """Pictures side by side, or one above the other on a narrow screen."""

    items: Sequence[Plot]


@dataclass(frozen=True)
class Card:
    """One case."""

    title: str
    lead: str
    lines: Sequence[str] = ()
    footer: Sequence[str] = ()
    tone: Tone = "accent"


@dataclass(frozen=True)
class Cards:
    """Cases side by side."""

    items: Sequence[Card]


@dataclass(frozen=True)
class Command:
    """A line to copy into a terminal or into Python."""

    text: str


@dataclass(frozen=True)
class Terms:
    """Words of the method, each with its meaning."""

    meanings: Mapping[str, str]


@dataclass(frozen=True)
class TextTable:
    """A table of plain text, for the terminal and for Prefect's artifacts. It holds nobody's own values."""

    key: str
    """Lower-case words with dashes, the same in every run."""
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]

    @classmethod
    def of(cls, key: str, title: str, table: Table) -> "TextTable":
        """`table` with each bar as its text, and without its stacks."""
        kept = [at for at in range(len(table.columns)) if not any(isinstance(row[at], Stack) for row in table.rows)]
        rows = [[_cell_text(row[at]) for at in kept] for row in table.rows]
        return cls(key, title, [table.columns[at] for at in kept], rows)


def _cell_text(cell: object) -> str:
    if isinstance(cell, Bar | Figure):
        return f"{cell.text} ({cell.detail})" if cell.detail else cell.text
    return str(cell)


Block: TypeAlias = str | Stats | Note | Stack | Table | Histogram | Plot | Plots | Cards | Command | Terms
"""A string is a paragraph."""


@dataclass(frozen=True)
class Section:
    """Blocks under a heading. The heading may be empty, for the blocks right under the finding."""

    heading: str
    blocks: Sequence[Block]


def render_page(title: str, finding: str, sections: Sequence[Section], origin: Origin | None = None) -> str:
    """The HTML of a report."""
    return _template().render(title=title, finding=finding, sections=sections, facts=origin.facts if origin else [])


def notebook_frame(page: str) -> str:
    """`page` in a frame of its own, so that its style and a notebook's leave each other alone."""
    return f'<iframe sandbox title="Report" srcdoc="{html.escape(page)}" width="100%" height="720"></iframe>'


def stat_lines(stats: Sequence[Stat]) -> list[str]:
    """Headline figures as lines for a terminal."""
    label_width = max(len(stat.label) for stat in stats)
    return [
        f"  {stat.label:<{label_width}}  {stat.value}" + (f" ({stat.detail})" if stat.detail else "") for stat in stats
    ]


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("recourse_core.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["width"] = lambda share: f"{100 * min(max(share, 0), 1):.2f}%"
    return environment.get_template("page.html")
