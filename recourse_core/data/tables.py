"""Reading users' tables: Parquet, delimited text and workbooks, as files, folders or URLs."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from csv import Error as CsvError
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import fsspec
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds

from recourse_core.data.cells import Cells, sheet_records, tables_of, text_records
from recourse_core.data.headers import match_headers
from recourse_core.data.kinds import Survey
from recourse_core.errors import InputError
from recourse_core.job import Csv

BUILT_IN = Path(__file__).parent / "builtin"
CHUNK_ROWS = 20_000
FORMATS = {
    "parquet": (".parquet", ".parq", ".pq"),
    "text": (".csv", ".tsv", ".txt", ".tab", ".psv", ".dat", ".data", ".asc"),
    "workbook": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
}
_DEFAULTS = Csv()


@dataclass(frozen=True)
class Source:
    """The files that make up a table, in the order of its rows."""

    filesystem: fsspec.AbstractFileSystem
    root: str
    files: list[str]
    format: str


def read_table(
    place: str | Path, csv: Csv = _DEFAULTS, like: pd.DataFrame | None = None, names: Iterable[str] = ()
) -> pd.DataFrame:
    """The table in a file, a folder, an fsspec URL, `builtin:adult` or `builtin:german`.

    Headers are spelt as in `names` and `like`. Cells of text files take the kind of type that `like` has, and there a
    cell that is no number leaves its column as text. Without `like` such a cell is an error.
    """
    known = _known(like, names)
    with reading(place):
        source = locate(place)
        if source.format == "parquet":
            return parquet_frame(parquet_dataset(source).to_table(), known)
        chunks = list(_cells(source, csv, known, CHUNK_ROWS))
        survey = Survey(chunks, csv, like)
        return pd.concat(map(survey.typed, chunks), ignore_index=True)


def read_chunks(
    place: str | Path,
    csv: Csv = _DEFAULTS,
    like: pd.DataFrame | None = None,
    names: Iterable[str] = (),
    rows: int = CHUNK_ROWS,
) -> Iterator[pd.DataFrame]:
    """`read_table`'s rows, at most `rows` at a time, without holding them all. A table with no rows gives one chunk.

    A text file is read twice, so that every fault in it is raised before the first chunk.
    """
    known = _known(like, names)
    with reading(place):
        source = locate(place)
        if source.format == "parquet":
            dataset = parquet_dataset(source)
            batches = (batch for part in dataset.get_fragments() for batch in _batches(part, dataset.schema, rows))
            yield parquet_frame(next(batches, dataset.schema.empty_table()), known)
            yield from (parquet_frame(batch, known) for batch in batches)
        else:
            survey = Survey(_cells(source, csv, known, CHUNK_ROWS), csv, like)
            yield from map(survey.typed, _cells(source, csv, known, rows))


def _batches(part: ds.ParquetFileFragment, schema: pa.Schema, rows: int) -> Iterator[pa.Table]:
    for group in part.split_by_row_group():
        table = group.to_table(schema=schema)
        yield from (table.slice(start, rows) for start in range(0, table.num_rows, rows))


def _known(like: pd.DataFrame | None, names: Iterable[str]) -> list[str]:
    return [*names, *(() if like is None else map(str, like.columns))]


@contextmanager
def reading(place: object) -> Iterator[None]:
    """Turns whatever goes wrong in reading `place` into one message that names it."""
    try:
        yield
    except UnicodeDecodeError as error:
        raise InputError(
            f"cannot read {place}: it is not {error.encoding} text; name its encoding, "
            "such as `csv: {encoding: cp1252}` or `csv: {encoding: utf-16}`"
        ) from error
    except (OSError, ValueError, ImportError, EOFError, LookupError, CsvError, pa.ArrowException) as error:
        raise InputError(f"cannot read {place}: {error}") from error


def locate(place: str | Path) -> Source:
    """The files at `place`. A folder's hidden files, and those that are no tables, are left out."""
    if (place := str(place)).startswith("builtin:"):
        if place not in ("builtin:adult", "builtin:german"):
            raise InputError("the built-in tables are builtin:adult and builtin:german")
        place = str(BUILT_IN / f"{place.removeprefix('builtin:')}.parquet")
    filesystem, root = fsspec.core.url_to_fs(place)
    if not filesystem.exists(root):
        raise InputError("there is no such file or folder")
    files = [root]
    if not filesystem.isfile(root):
        inside = {file: PurePosixPath(file).relative_to(root).parts for file in sorted(filesystem.find(root))}
        files = [file for file, parts in inside.items() if not any(part.startswith(("_", ".", "~$")) for part in parts)]
    formats = {file: format for file in files if (format := _format(file))}
    if not formats:
        raise InputError(f"a table's file name ends in one of {', '.join(sum(FORMATS.values(), ()))}")
    first, *others = formats
    if odd := [file for file in others if formats[file] != formats[first]]:
        raise InputError(f"the folder mixes kinds of file, such as {first} and {odd[0]}")
    return Source(filesystem, root, list(formats), formats[first])


def _format(file: str) -> str | None:
    name = PurePosixPath(file.partition("?")[0].lower())
    if fsspec.utils.infer_compression(name.name):
        return "text" if PurePosixPath(name.stem).suffix in FORMATS["text"] else None
    return next((format for format, suffixes in FORMATS.items() if name.suffix in suffixes), None)


def parquet_dataset(source: Source) -> ds.FileSystemDataset:
    """The files under one schema, with a column for each `key=value` level of folders."""
    options = {"filesystem": source.filesystem, "partitioning": "hive", "partition_base_dir": source.root}
    if source.files == [source.root]:
        options = {"filesystem": source.filesystem}
    dataset = ds.dataset(source.files, format="parquet", **options)
    schemas = [part.physical_schema for part in dataset.get_fragments()]
    # Arrow would go by the first file, and fill the columns that another lacks with nulls.
    for file, schema in zip(source.files, schemas, strict=True):
        _check_same_columns(source.files[0], _data_columns(schemas[0]), file, _data_columns(schema))
    schema = pa.unify_schemas([dataset.schema, *schemas], promote_options="permissive")
    if any(each.types != schemas[0].types for each in schemas):
        schema = schema.remove_metadata()  # pandas' note of the first file's types is no longer true
    return ds.dataset(source.files, schema, format="parquet", **options)


def _data_columns(schema: pa.Schema) -> list[str]:
    return [name for name in schema.names if not name.startswith("__index_level_")]


def parquet_frame(table: pa.Table, names: Iterable[str]) -> pd.DataFrame:
    """Rows of a Parquet table, with headers spelt as in `names`. A named index becomes a column."""
    frame = table.to_pandas()
    frame = frame.reset_index([name for name in frame.index.names if name in table.column_names and name not in frame])
    frame.columns = match_headers(map(str, frame.columns), names)
    return frame.reset_index(drop=True)


def _check_same_columns(first: str, expected: Sequence[str], file: str, columns: Sequence[str]) -> None:
    if odd := sorted(set(expected) ^ set(columns)):
        raise InputError(f"only one of {first} and {file} has the column {odd[0]!r}")


def _cells(source: Source, csv: Csv, names: list[str], rows: int) -> Iterator[Cells]:
    expected: list[str] = []
    for file in source.files:
        for chunk in _file_cells(source, file, csv, names + expected, rows):
            expected = expected or chunk.table.column_names
            _check_same_columns(source.files[0], expected, file, chunk.table.column_names)
            yield chunk


def _file_cells(source: Source, file: str, csv: Csv, names: list[str], rows: int) -> Iterator[Cells]:
    name = PurePosixPath(file).name
    text = {"mode": "rt", "encoding": csv.encoding, "newline": "", "compression": "infer"}
    with source.filesystem.open(file, **(text if source.format == "text" else {"mode": "rb"})) as opened:
        try:
            if source.format == "text":
                records, separator = text_records(opened, csv, names)
                usual_decimal = "." if separator in ", " else None
            else:
                records, usual_decimal = sheet_records(opened, csv, names), "."
            for table, lines in tables_of(records, names, rows):
                yield Cells(table, lines, name, usual_decimal)
        except InputError as error:
            if file == source.root:
                raise
            raise InputError(f"{name}: {error}") from error
