"""Parquet files and folders as one table."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds

from recourse_core.data.cells import Cells
from recourse_core.data.expected import Expected
from recourse_core.data.headers import match_headers
from recourse_core.data.kinds import readings
from recourse_core.data.sources import Source
from recourse_core.errors import InputError
from recourse_core.job import Csv

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_FOLDER_NAMES = Csv(decimal=".", percent="points", missing=[_NO_PARTITION])


def parquet_dataset(source: Source, expected: Expected) -> ds.FileSystemDataset:
    """The files under one schema, with a column for each `key=value` level of folders."""
    files = ds.dataset(source.files, format="parquet", filesystem=source.filesystem)
    partitions = _partitions(source, expected)
    schemas = [part.physical_schema for part in files.get_fragments()]
    fields = _shared_fields(source.files, schemas, expected)
    added = [field for field in partitions.schema if field.name not in fields]
    # pandas' note of the first file's types holds only if all files have them.
    metadata = schemas[0].metadata if all(each.types == schemas[0].types for each in schemas) else None
    conditions = [ds.scalar(True)] * len(source.files)
    for field in added:
        column = ds.field(field.name)
        values = [column == value if value.is_valid else column.is_null() for value in partitions[field.name]]
        conditions = [condition & value for condition, value in zip(conditions, values, strict=True)]
    schema = pa.schema([*fields.values(), *added], metadata)
    return ds.FileSystemDataset.from_paths(source.files, schema, files.format, files.filesystem, conditions)


def _partitions(source: Source, expected: Expected) -> pa.Table:
    """For each file, what its folders' names say. They are text, and are typed as a text file's cells are."""
    folders = [PurePosixPath(file.removeprefix(source.root)).parent.parts for file in source.files]
    pairs = [[name.split("=", 1) for name in names if "=" in name] for names in folders]
    rows = [{unquote(key): unquote(value) for key, value in each} for each in pairs]
    keys = list(dict.fromkeys(key for row in rows for key in row))
    columns = [pa.array([row.get(key) for row in rows], pa.large_string()) for key in keys]
    cells = Cells(match_headers(keys, expected.names), columns, np.arange(len(rows)), ".", [False] * len(keys))
    read = readings([("the folders' names", cells)], _FOLDER_NAMES, Expected(like=expected.like, used=()))
    return pa.table({key: read[name](column) for key, name, column in zip(keys, cells.header, columns, strict=True)})


def _shared_fields(files: list[str], schemas: list[pa.Schema], expected: Expected) -> dict[str, pa.Field]:
    """The columns that all files have, each in a type that holds them all."""
    fields = {}
    names = list(dict.fromkeys(name for schema in schemas for name in schema.names))
    for name, spelt in zip(names, match_headers(names, expected.names, expected.used), strict=True):
        try:
            fields[name] = _shared_field(name, files, schemas)
        except InputError:
            is_index = name.startswith("__index_level_")
            if not is_index and (expected.uses(spelt)):
                raise
    return fields


def _shared_field(name: str, files: list[str], schemas: list[pa.Schema]) -> pa.Field:
    has_it = [name in schema.names for schema in schemas]
    if not all(has_it):  # Arrow would fill the column with nulls
        raise InputError(f"only one of {files[0]} and {files[has_it.index(not has_it[0])]} has the column {name!r}")
    types = list(dict.fromkeys(schema.field(name).type for schema in schemas))
    if not all(map(pa.types.is_dictionary, types)):
        types = [each.value_type if pa.types.is_dictionary(each) else each for each in types]
    try:
        return pa.unify_schemas([pa.schema({name: each}) for each in types], promote_options="permissive").field(0)
    except pa.ArrowException as error:
        raise InputError(f"the files hold the column {name!r} in unlike types: {error}") from error


def parquet_tables(dataset: ds.FileSystemDataset, rows: int) -> Iterator[pa.Table]:
    """At most `rows` rows at a time."""
    for part in dataset.get_fragments():
        for group in part.split_by_row_group():
            table = group.to_table(schema=dataset.schema)
            yield from (table.slice(start, rows) for start in range(0, table.num_rows, rows))


def parquet_frame(table: pa.Table, names: Collection[str], used: Collection[str] | None = None) -> pd.DataFrame:
    """Rows of a Parquet table, with headers spelt as in `names`. A named index becomes a column."""
    for place, field in enumerate(table.schema):
        # Some writers do not mark text as text.
        stored = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        if pa.types.is_binary(stored) or pa.types.is_large_binary(stored) or pa.types.is_fixed_size_binary(stored):
            with suppress(pa.ArrowInvalid):
                table = table.set_column(place, field.name, table[place].cast(stored).cast(pa.large_string()))
    frame = table.to_pandas()
    frame = frame.reset_index([name for name in frame.index.names if name in table.column_names and name not in frame])
    frame.columns = match_headers(list(map(str, frame.columns)), names, used)
    return frame.reset_index(drop=True)
