"""Notices as a CSV for a mail house, and as documents to print. Users' text stays text in both."""

from collections.abc import Sequence
from functools import cache

import jinja2
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

# A spreadsheet runs a cell that starts so as a formula, even within quotes. A signed number is harmless.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_SIGNED_NUMBER = r"^[+-]\d+(\.\d+)?$"


def csv_bytes(rows: Sequence[Sequence[str | None]], width: int) -> bytes:
    """UTF-8 lines with every cell quoted, and an apostrophe before any that would be a formula."""
    columns = [_as_text(pa.array([row[place] for row in rows], pa.string())) for place in range(width)]
    sink = pa.BufferOutputStream()
    table = pa.table(columns, names=[str(place) for place in range(width)])
    pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(include_header=False))
    return sink.getvalue().to_pybytes()


def _as_text(cells: pa.Array) -> pa.Array:
    is_formula = pc.and_not(pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _SIGNED_NUMBER))
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)


def document_bytes(texts: Sequence[str], language: str) -> bytes:
    """An HTML file that prints each notice on a page of its own."""
    return _document_template().render(texts=texts, language=language).encode()


@cache
def _document_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("recourse_core.notices"), autoescape=True, trim_blocks=True
    )
    return environment.get_template("documents.html")
