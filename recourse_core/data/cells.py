"""Text files and workbooks as blocks of untyped cells. PyArrow and calamine do the parsing."""

import csv
import datetime
import io
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from recourse_core.arrays import Ints
from recourse_core.data.headers import find_header, match_headers
from recourse_core.errors import InputError
from recourse_core.job.csv import CsvOptions

SEPARATORS = {",": ".", ";": ",", "\t": None, "|": None, " ": "."}  # each with its usual decimal mark
SAMPLE_ROWS = 100  # enough to get past titles and notes, and to see whether a separator splits rows evenly
BLOCK_SIZE = 2**21  # characters: large enough for Arrow to work in bulk, and small enough to keep memory flat
SPACES = " \t\n\x00\x1a\u00a0\u202f\u3000\ufeff"
TOTALS = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)
_ALL_BUT_QUOTES = bytes(set(range(256)) - set(b'"\n'))


@dataclass(frozen=True)
class Cells:
    """Consecutive rows of one file, as columns of text in which an empty cell is null."""

    header: list[str]
    columns: list[pa.Array]
    lines: Ints
    """Each row's line in the file, for messages."""
    usual_mark: str | None
    """The decimal mark that such a file usually has."""
    has_real_numbers: list[bool]  # a workbook's own numbers leave no doubt about their point


def text_cells(file: Any, options: CsvOptions, names: Collection[str]) -> Iterator[Cells]:
    """The rows under the header of a delimited file. At least one block, if only an empty one."""
    buffered = io.BufferedReader(file, BLOCK_SIZE)
    start = buffered.peek()
    # A byte order mark, or UTF-8 beyond ASCII, shows that `encoding` was meant for another of the job's files.
    is_unicode = not start.isascii() and "\ufffd" not in start.decode(json.detect_encoding(start), "replace")[:-1]
    text = io.TextIOWrapper(buffered, (not is_unicode and options.encoding) or json.detect_encoding(start), "replace")
    sample = list(islice(text, SAMPLE_ROWS))
    if not "".join(sample).strip(SPACES):
        raise InputError("it is empty")
    separators = options.separator or re.findall("^sep=(.)", sample[0]) or SEPARATORS  # Excel may name it
    layouts = [_layout(sample, separator, names) for separator in separators]
    _, separator, header, line = max(layouts, key=lambda layout: layout[0])
    unread = "".join(sample[line:]) or "\n"
    # Each column of each block costs a call, so a wide table gets larger blocks.
    size = BLOCK_SIZE * min(1 + len(header) // 20, 16)
    while block := _whole_rows(unread + text.read(size), text, separator, line):
        table, lines, line = _parsed(block, separator, len(header), line)
        columns = [column.combine_chunks() for column in table.columns]
        yield Cells(header, columns, lines, SEPARATORS.get(separator), [False] * len(header))
        unread = ""


def _layout(sample: list[str], separator: str, names: Collection[str]) -> tuple[tuple, str, list[str], int]:
    """How well `separator` splits the first lines, and the header and its line under it."""
    clipped = io.StringIO("\n".join(line.rstrip(" \n") for line in sample)[: csv.field_size_limit()])
    reader = csv.reader(clipped, delimiter=separator, skipinitialspace=True)
    rows = {reader.line_num: row for row in reader if any(row) and row[0] != "sep="} or {1: [""]}  # noqa: B035
    place, known = find_header(list(rows.values()), names)
    header, *body = list(rows.values())[place:]
    # The header's width, without empty names at its end.
    named = len(np.trim_zeros(list(map(len, header)), "b"))
    # Either the header or the rows may end in a separator.
    widths = [len(row) for row in body or [header] if len(row) >= named > 1 and not any(row[len(header) :])]
    width = max(widths, key=widths.count, default=len(header))
    evenness = min(len(widths) / max(len(body), 1), 0.9)  # the sample may end in mid-row
    # In order of importance: the job's names, even rows, an early header, no spaces as separators, many columns.
    fit = (known, evenness, -place, separator != " ", named)
    return fit, separator, (header + [""] * width)[:width], list(rows)[place]


def _whole_rows(block: str, text: io.TextIOWrapper, separator: str, line: int) -> str:
    """`block`, read on to the end of its last row. PyArrow would let a quote left open swallow the rows after it."""
    ends = re.escape(separator) + r"\n"
    quoted = r'"[^"]*+(?:""[^"]*+)*+"'
    # Matches up to the first quote that opens a field and does not close at its end. One in mid-field is text.
    well_quoted = re.compile(rf'(?:[^"]*+(?:(?<![^{ends}]){quoted}(?= *(?![^{ends}]))|(?<=[^{ends}])"))*+')
    block = _unpadded(block + text.readline(), separator)
    if '"' not in block or b'"' not in block.encode().translate(None, _ALL_BUT_QUOTES).replace(b'""', b""):
        return block  # every line closes its own quotes
    opening = 0
    while (sound := well_quoted.match(block, opening)) and (opening := block.find('"', sound.end())) >= 0:
        more = text.read(len(block) - opening) + text.readline()
        if not more or re.match(quoted, block[opening:]):
            line += 1 + block.count("\n", 0, opening)
            raise InputError(f"the quotes that open on line {line} do not pair up")
        block += _unpadded(more, separator)
    return block


def _unpadded(block: str, separator: str) -> str:
    """Without the spaces that line columns up, or that would hide an opening quote from PyArrow."""
    if separator == " ":
        return re.sub(r"(?m)^ +| +$|(?<= ) +", "", block)
    is_padded = '"' in block and ' "' in block
    return re.sub(rf'{re.escape(separator)} +"(?!")', separator + '"', block) if is_padded else block


def _parsed(block: str, separator: str, width: int, line: int) -> tuple[pa.Table, Ints, int]:
    """The rows that follow `line`, the line of each, and the last line."""
    uneven: dict[int, arrow_csv.InvalidRow] = {}
    types = dict.fromkeys(map(str, range(width)), pa.large_string())
    table = arrow_csv.read_csv(
        pa.py_buffer(block.encode()),
        arrow_csv.ReadOptions(use_threads=False, block_size=4 * len(block), column_names=list(types)),
        arrow_csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=lambda row: uneven.setdefault(line + row.number, row) and "skip",
        ),
        arrow_csv.ConvertOptions(check_utf8=False, column_types=types, null_values=[""], strings_can_be_null=True),
    )
    # A row of the wrong width is passed over only if it holds nothing, as a ruler or a code fence does.
    for number, row in uneven.items():
        if row.text.strip(SPACES + separator + '-`"'):
            raise InputError(
                f"line {number} has {row.actual_columns} fields and the header has {width}: "
                "mend or remove that line, quote values that hold the separator, or set `csv: {separator: ...}`"
            )
    last = line + table.num_rows + len(uneven)
    return table, np.setdiff1d(np.arange(line + 1, last + 1), list(uneven), assume_unique=True), last


def sheet_cells(file: Any, options: CsvOptions, names: Collection[str]) -> Iterator[Cells]:
    """The rows of the sheet that the job names, or else of the one sheet that has the job's columns."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(file)
        wanted = [name for name in book.sheet_names if options.sheet in (None, name)]
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(False) for name in wanted}
    except CalamineError as error:
        raise InputError(f"it is not a workbook that can be read ({error})") from error
    samples = {name: [list(map(_text, row)) for row in rows[:SAMPLE_ROWS]] for name, rows in sheets.items() if rows}
    headers = {name: find_header(sample, names) for name, sample in samples.items()}
    likely = [name for name, (_, known) in headers.items() if known >= min(2, len(set(names)))] or list(headers)
    if len(likely) != 1:
        listed = ", ".join(map(repr, likely or book.sheet_names))
        raise InputError(f"it has the sheets {listed}: name the one with the table, as `csv: {{sheet: NAME}}`")
    place, _ = headers[likely[0]]
    header, *body = sheets[likely[0]][place:]
    columns = [pa.array([_text(row[at]) or None for row in body], pa.large_string()) for at in range(len(header))]
    are_real = [any(isinstance(cell := row[at], float) and cell % 1 for row in body) for at in range(len(header))]
    yield Cells(list(map(_text, header)), columns, np.arange(len(body)) + place + 2, ".", are_real)


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))  # a workbook has no integer type
    return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)


def people_in(cells: Cells, names: Collection[str], used: Collection[str] | None) -> Cells:
    """`cells` under the job's names, without empty rows, rulers of dashes and repeats of the header."""
    is_filler = np.ones(len(cells.lines), bool)
    for title, column in zip(cells.header, cells.columns, strict=True):
        if is_filler.any():
            text = pc.utf8_trim(column, SPACES + '-"').fill_null("")
            is_filler &= np.asarray(pc.is_in(text, pa.array(["", title.strip(SPACES + '-"')])))
    columns = [column.filter(~is_filler) for column in cells.columns] if is_filler.any() else cells.columns
    lines = cells.lines[~is_filler]
    last_row = [cell.strip() for column in columns for cell in column[-1:].drop_null().to_pylist()]
    if last_row and TOTALS.fullmatch(last_row[0]) and last_row[0] not in columns[0][:-1].to_pylist():
        raise InputError(f"line {lines[-1]} looks like a row of totals and not a person: remove it")
    header = match_headers([title.strip(SPACES) for title in cells.header], names, used)
    for place, column in enumerate(columns):
        data = r"\S" if place else r"\D"  # whole numbers in an unnamed first column are a saved index
        if used is None and not header[place] and pc.any(pc.match_substring_regex(column, data)).as_py():
            raise InputError(f"column {place + 1} has values but no name in the header")
    return replace(cells, header=header, columns=columns, lines=lines)
