"""Reading users' tables: Parquet, delimited text and workbooks, as files, folders or URLs."""

import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd
import pyarrow as pa

from recourse_core.data.cells import Cells, people_in, sheet_cells, text_cells
from recourse_core.data.expected import Expected
from recourse_core.data.kinds import Reading, readings
from recourse_core.data.parquet import parquet_dataset, parquet_frame, parquet_tables
from recourse_core.data.sources import BUILT_IN, Source, locate
from recourse_core.errors import InputError
from recourse_core.job.csv import CsvOptions

__all__ = ["BUILT_IN", "Source", "locate", "read_chunks", "read_table", "reading", "written_levels"]

CHUNK_ROWS = 50_000  # tens of megabytes of an ordinary table
_DEFAULTS = CsvOptions()


def read_table(
    place: str | Path,
    csv: CsvOptions = _DEFAULTS,
    like: pd.DataFrame | Expected | None = None,
    names: Iterable[str] = (),
) -> pd.DataFrame:
    """The table in a file, a folder, an fsspec URL, `builtin:adult` or `builtin:german`.

    Args:
        place: Where the table is.
        csv: What a text file or a workbook alone does not say.
        like: A table, such as `train`, whose types and spellings the cells take. In its columns of numbers, a cell
            that is no number leaves the column as text. In other columns such a cell is an error.
        names: Further columns to look for. Headers are spelt as here and in `like`.
    """
    expected = _expected(like, names)
    with reading(place):
        source = locate(place)
        if source.format == "parquet":
            return parquet_frame(parquet_dataset(source, expected).to_table(), expected.names, expected.used)
        blocks = list(_blocks(source, csv, expected))
        read = readings(blocks, csv, expected)
        return pd.concat([_typed(block, read) for _, block in blocks], ignore_index=True)


def read_chunks(
    place: str | Path,
    csv: CsvOptions = _DEFAULTS,
    like: pd.DataFrame | Expected | None = None,
    names: Iterable[str] = (),
    rows: int = CHUNK_ROWS,
) -> Iterator[pd.DataFrame]:
    """`read_table`'s rows, at most `rows` at a time, without holding them all. A table with no rows gives one chunk.

    A text file is read twice, so that all chunks have the same types, and every fault is raised before the first.
    The other parameters are those of `read_table`.
    """
    expected = _expected(like, names)
    with reading(place):
        source = locate(place)
        if source.format == "parquet":
            dataset = parquet_dataset(source, expected)
            tables = parquet_tables(dataset, rows)
            yield parquet_frame(next(tables, dataset.schema.empty_table()), expected.names, expected.used)
            yield from (parquet_frame(table, expected.names, expected.used) for table in tables)
            return
        read = readings(_blocks(source, csv, expected), csv, expected)
        for number, (_, block) in enumerate(_blocks(source, csv, expected)):
            frame = _typed(block, read)
            starts = range(0, max(len(frame), number == 0), rows)
            yield from (frame[start : start + rows].reset_index(drop=True) for start in starts)


def written_levels(place: str, csv: CsvOptions, expected: Expected, names: Iterable[str]) -> dict[str, set[str]]:
    """The distinct cells of these columns, exactly as written. Parquet has none, as its cells are typed already."""
    found: dict[str, set[str]] = {name: set() for name in names}
    with reading(place):
        source = locate(place)
        for _, block in _blocks(source, csv, expected) if found and source.format != "parquet" else ():
            for name, cells in found.items():
                cells.update(block.columns[block.header.index(name)].unique().drop_null().to_pylist())
    return found


@contextmanager
def reading(place: object) -> Iterator[None]:
    """Turns whatever goes wrong in reading `place` into one message that names it."""
    try:
        yield
    except (OSError, ValueError, ImportError, EOFError, LookupError, zipfile.BadZipFile, pa.ArrowException) as error:
        raise InputError(f"cannot read {place}: {error}") from error


def _expected(like: pd.DataFrame | Expected | None, names: Iterable[str]) -> Expected:
    if not isinstance(like, Expected):
        like = Expected(like={} if like is None else {str(name): column for name, column in like.items()})
    return replace(like, names={*names, *like.names, *like.like})


def _typed(block: Cells, read: dict[str, Reading]) -> pd.DataFrame:
    """A column that the job does not use may be absent from some of a folder's files."""
    absent = pa.nulls(len(block.lines), pa.large_string())
    columns = dict(zip(block.header[::-1], block.columns[::-1], strict=True))  # the first of a name counts
    return pd.DataFrame({name: read[name](columns.get(name, absent)) for name in read}, copy=False)


def _blocks(source: Source, csv: CsvOptions, expected: Expected) -> Iterator[tuple[str, Cells]]:
    """The cells of all the files, each block with its file's name."""
    first_header: set[str] | None = None
    for file in source.files:
        name = PurePosixPath(file).name
        names = {*expected.names, *(first_header or ())}
        try:
            with _opened(source, file) as opened:
                for cells in (text_cells if source.format == "text" else sheet_cells)(opened, csv, names):
                    block = people_in(cells, names, expected.used)
                    header = set(block.header) - {""}
                    first_header = first_header or header
                    if odd := list(filter(expected.uses, sorted(header ^ first_header))):
                        # Where a file has no header, the other names are somebody's values.
                        column = min(odd, key=lambda each: each not in expected.names)
                        raise InputError(f"only one of it and {source.files[0]} has the column {column!r}")
                    yield name, block
        except InputError as error:
            if file == source.root:
                raise
            raise InputError(f"{name}: {error}") from error


@contextmanager
def _opened(source: Source, file: str) -> Iterator[Any]:
    if not file.lower().endswith(".zip"):
        with source.filesystem.open(file, "rb", compression="infer") as opened:
            yield opened
        return
    # fsspec would read an archive's first file and drop the rest.
    with source.filesystem.open(file, "rb") as opened, zipfile.ZipFile(opened) as archive:
        members = [
            name for name in archive.namelist() if not name.endswith(("/", ".DS_Store")) and "__MACOSX" not in name
        ]
        if len(members) != 1:
            raise InputError(
                f"the archive holds {len(members)} files ({', '.join(members[:5])}): unpack it into a folder"
            )
        with archive.open(members[0]) as member:
            yield member
