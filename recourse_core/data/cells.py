"""Text files and workbooks as chunks of untyped cells under a header."""

import csv as delimited
import datetime
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recourse_core.data.headers import header_place, known_names, match_headers
from recourse_core.errors import InputError
from recourse_core.job import Csv

SEPARATORS = ",;\t| "
SAMPLE_ROWS = 100
TOTALS = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)

_BLANK = " \t\u00a0-"  # a row of dashes is a ruler, or stands where units would

Record = tuple[int, Sequence[str]]
"""A line number, and the cells of the row that ends there."""


@dataclass(frozen=True)
class Cells:
    """Consecutive rows of one file, as trimmed text."""

    table: pa.Table
    lines: Sequence[int]
    file: str
    usual_decimal: str | None
    """The decimal mark that this kind of file has when its numbers do not show one."""


def text_records(file: IO[str], csv: Csv, names: Sequence[str]) -> tuple[Iterator[Record], str]:
    """The rows of a delimited file, and its separator."""
    sample = list(islice(file, SAMPLE_ROWS))
    hint = re.fullmatch(r"sep=(.)\s*", sample[0]) if sample else None  # Excel's way of naming the separator
    if hint:
        sample[0] = "\n"
    separator = csv.separator or (hint[1] if hint else max(SEPARATORS, key=lambda each: _fit(sample, each, names)))
    return _records(chain(sample, file), separator), separator


def _fit(lines: list[str], separator: str, names: Sequence[str]) -> tuple[int, float, bool, int]:
    """How much the lines look like a table when split at `separator`."""
    rows = [row for row in delimited.reader(lines, delimiter=separator, skipinitialspace=True) if any(row)]
    if not rows:
        return 0, 0, False, 0
    header, *body = rows[header_place(rows, names) :]
    even = np.mean([len(row) == len(header) for row in body or [header]]) if len(header) > 1 else 0
    return known_names(header, names), float(even), separator != " ", len(header)


def _records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    reader = delimited.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 0
    try:
        for row in reader:
            line = reader.line_num
            yield line, tuple(row)  # the garbage collector would keep walking lists
    except delimited.Error as error:
        raise InputError(f"the quotes in the row that starts on line {line + 1} do not pair up ({error})") from error


def sheet_records(file: IO[bytes], csv: Csv, names: Sequence[str]) -> Iterator[Record]:
    """The rows of the sheet that the job names, or else of the one sheet that has the job's columns."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(file)
        wanted = [name for name in book.sheet_names if csv.sheet in (None, name)]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted}
    except CalamineError as error:
        raise InputError(f"it is not a workbook that can be read ({error})") from error
    if not sheets:
        raise InputError(f"there is no sheet {csv.sheet!r}, only {', '.join(map(repr, book.sheet_names))}")

    def rows(name: str, most: int | None = None) -> Iterator[list[str]]:
        return (list(map(_cell_text, row)) for row in sheets[name].to_python(skip_empty_area=False, nrows=most))

    filled = [name for name, sheet in sheets.items() if sheet.start is not None]
    needed = min(2, len(set(names)))
    likely = [name for name in filled if any(known_names(row, names) >= needed for row in rows(name, SAMPLE_ROWS))]
    if len(chosen := likely or filled) > 1:
        raise InputError(f"it has the sheets {', '.join(map(repr, chosen))}: name one as `csv: {{sheet: NAME}}`")
    return enumerate(rows(chosen[0]) if chosen else (), 1)


def _cell_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))  # a workbook has no integer type
    return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)


def tables_of(records: Iterator[Record], names: Sequence[str], rows: int) -> Iterator[tuple[pa.Table, list[int]]]:
    """The records under the header, `rows` at a time, with their line numbers. At least one, if only an empty one."""
    records = (record for record in records if "".join(record[1]).strip(_BLANK))
    sample = list(islice(records, SAMPLE_ROWS))
    if not sample:
        raise InputError("it is empty")
    place = header_place([row for _, row in sample], names)
    header = sample[place][1]
    columns = match_headers(map(str.strip, header), names)
    while not columns[-1]:
        columns.pop()
    # Files that were joined end to end repeat their header.
    body = (record for record in chain(sample[place + 1 :], records) if record[1] != header)
    chunk = list(islice(body, rows))
    while True:
        following = list(islice(body, rows))
        if chunk and not following:
            _refuse_totals(*chunk[-1], len(columns))
        yield _table(chunk, columns), [line for line, _ in chunk]
        if not (chunk := following):
            return


def _refuse_totals(line: int, row: Sequence[str], width: int) -> None:
    filled = [cell.strip() for cell in row if cell.strip()]
    if TOTALS.fullmatch(filled[0]) and len(filled) < width:
        raise InputError(f"line {line} looks like a row of totals and not a person: remove it")


def _table(chunk: list[Record], columns: list[str]) -> pa.Table:
    width = len(columns)
    rows = [row if len(row) == width else _trimmed(line, row, width) for line, row in chunk]
    cells = pc.utf8_trim_whitespace(pa.array(rows, pa.list_(pa.large_string())).flatten())
    named = {}
    for place, name in enumerate(columns):
        column = cells.take(np.arange(place, len(cells), width))
        if name:
            named[name] = column
        # A first column of whole numbers without a name is a saved index, which is no data.
        elif not pc.all(pc.match_substring_regex(column, "^$" if place else r"^\d*$"), min_count=0).as_py():
            raise InputError(f"column {place + 1} has values but no name in the header")
    return pa.table(named)


def _trimmed(line: int, row: Sequence[str], width: int) -> Sequence[str]:
    if len(row) < width or any(map(str.strip, row[width:])):
        raise InputError(
            f"line {line} has {len(row)} fields and the header has {width}: "
            "mend or remove that line, quote values that hold the separator, or set `csv: {separator: ...}`"
        )
    return row[:width]
