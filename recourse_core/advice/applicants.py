"""The applicants as Parquet files, cut into shards that each worker reads for itself."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from recourse_core.data.expected import Expected
from recourse_core.data.headers import match_headers
from recourse_core.data.parquet import parquet_dataset, parquet_frame
from recourse_core.data.sources import Source

# Rows that are decoded at a time, which bounds memory however large a row group is.
_BATCH_ROWS = 50_000


@dataclass(frozen=True)
class File:
    """Some row groups of one Parquet file."""

    path: str
    partition: dict[str, Any]
    """The values that the file's `key=value` folders give all its rows."""
    row_groups: dict[int, int]
    """The number and length of each."""


@dataclass(frozen=True)
class Applicants:
    """A run of consecutive rows: all of a table's, or one shard's."""

    filesystem: fsspec.AbstractFileSystem
    files: tuple[File, ...]
    schema: pa.Schema
    names: tuple[str, ...]
    """The columns as the job spells them."""
    with_missing: frozenset[str]
    """Columns with a missing value anywhere in the table."""
    rows: int
    first_row: int = 0
    skipped: int = 0
    """Rows of the first row group that come before these."""
    labels: frozenset[str] = frozenset()
    """Columns such as ids, whose whole numbers stay exact beside a missing value."""

    def shards(self, size: int) -> list["Applicants"]:
        """Runs of `size` rows. A table with no rows has one."""
        groups = [(file, number, rows) for file in self.files for number, rows in file.row_groups.items() if rows]
        starts = np.array([0, *accumulate(rows for _, _, rows in groups)])
        shards = []
        for first in range(0, max(self.rows, 1), size):
            rows = min(size, self.rows - first)
            low = int(starts.searchsorted(first, "right")) - 1
            high = int(starts.searchsorted(first + rows))
            files: dict[str, File] = {}
            for file, number, length in groups[low:high]:
                files.setdefault(file.path, File(file.path, file.partition, {})).row_groups[number] = length
            place = {"files": tuple(files.values()), "rows": rows, "first_row": first, "skipped": first - starts[low]}
            shards.append(Applicants(**vars(self) | place))
        return shards

    def between(self, start: int, stop: int) -> "Applicants":
        """Those of these rows whose numbers in the whole table run from `start` to before `stop`."""
        start = max(start, self.first_row)
        rows = max(min(stop, self.first_row + self.rows) - start, 0)
        return replace(self, rows=rows, first_row=start, skipped=self.skipped + start - self.first_row)

    def read(self) -> pd.DataFrame:
        return self._frame(pa.concat_tables([self.schema.empty_table(), *self._batches(self.schema)]))

    def header(self) -> pd.DataFrame:
        """The columns and their types, with no rows."""
        return self._frame(self.schema.empty_table())

    def _frame(self, table: pa.Table) -> pd.DataFrame:
        frame = parquet_frame(table, self.names)
        for name, column in zip(match_headers(table.column_names, self.names), table.columns, strict=True):
            if name in self.labels & self.with_missing and pa.types.is_integer(column.type):
                frame[name] = pd.array(column.to_pylist(), "UInt64" if column.type == pa.uint64() else "Int64")
        # pandas widens a column that has a missing value. Rows must get the same types whichever shard they are in.
        plain = {
            name: kind
            for name, kind in frame.dtypes.items()
            if name in self.with_missing and isinstance(kind, np.dtype)
        }
        return frame.astype(
            {name: "O" if kind.kind == "b" else "f8" for name, kind in plain.items() if kind.kind in "biu"}
        )

    def _batches(self, schema: pa.Schema) -> Iterator[pa.Table]:
        position = -self.skipped
        end = self.rows
        for file in self.files:
            with self.filesystem.open(file.path, "rb") as opened:
                # With these two options a row group of any size is decoded a batch at a time.
                parquet = pq.ParquetFile(opened, buffer_size=1 << 20, pre_buffer=False)
                stored = [name for name in schema.names if name in parquet.schema_arrow.names]
                for batch in parquet.iter_batches(_BATCH_ROWS, list(file.row_groups), stored, use_threads=False):
                    start = max(-position, 0)
                    stop = min(end - position, batch.num_rows)
                    if start < stop:
                        yield _with_schema(batch.slice(start, stop - start), file.partition, schema)
                    if (position := position + batch.num_rows) >= end:
                        return

    def fault_of_ids(self, name: str) -> str | None:
        """What keeps a column from telling the rows apart, if anything. Holds eight bytes a row.

        An empty id spoils only its own row.
        """
        schema = pa.schema([self.schema.field(match_headers(self.schema.names, self.names).index(name))])

        def batches() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for batch in self._batches(schema):
                ids = batch[0].drop_null().to_pandas().to_numpy()
                ids = ids[pd.notna(ids) & (ids != "")]
                yield ids, pd.util.hash_array(ids, categorize=False)

        hashes = np.empty(self.rows, np.uint64)
        filled = 0
        for ids, batch_hashes in batches():
            hashes[filled : filled + len(ids)] = batch_hashes
            filled += len(ids)
        if self.rows and not filled:
            return "is empty in every row"
        hashes = hashes[:filled]
        hashes.sort()
        # Different ids can share a hash, though hardly ever, so the ids themselves have the last word.
        if len(suspects := hashes[1:][hashes[1:] == hashes[:-1]][:100]):
            alike = pd.concat(pd.Series(ids[np.isin(batch_hashes, suspects)]) for ids, batch_hashes in batches())
            if len(repeated := alike[alike.duplicated()]):
                return f"has duplicates, such as {str(repeated.iloc[0])!r}"
        return None


def _with_schema(batch: pa.RecordBatch, partition: dict[str, Any], schema: pa.Schema) -> pa.Table:
    def column(field: pa.Field) -> pa.Array:
        if field.name in batch.schema.names:
            return batch[field.name].cast(field.type, safe=False)
        return pa.repeat(pa.scalar(partition.get(field.name), field.type), batch.num_rows)

    return pa.Table.from_arrays([column(field) for field in schema], schema=schema)


def applicants_in(source: Source, names: Sequence[str], expected: Expected | None = None) -> Applicants:
    """The columns `names` of a Parquet table, from its footers alone. `expected` says more about them."""
    expected = expected or Expected(names, used=names)
    dataset = parquet_dataset(source, expected)
    spelling = dict(zip(dataset.schema.names, match_headers(dataset.schema.names, names, names), strict=True))
    schema = pa.schema([field for field in dataset.schema if spelling[field.name] in names], dataset.schema.metadata)
    files = []
    with_missing = set()
    for fragment in dataset.get_fragments():
        groups = [fragment.metadata.row_group(number) for number in range(fragment.metadata.num_row_groups)]
        lengths = {number: group.num_rows for number, group in enumerate(groups)}
        files.append(File(fragment.path, ds.get_partition_keys(fragment.partition_expression), lengths))
        chunks = (group.column(place) for group in groups for place in range(group.num_columns))
        with_missing |= {
            spelling.get(each.path_in_schema, "") for each in chunks if each.statistics and each.statistics.null_count
        }
    rows = sum(sum(file.row_groups.values()) for file in files)
    labels = frozenset(expected.labels)
    return Applicants(
        source.filesystem, tuple(files), schema, tuple(names), frozenset(with_missing), rows, labels=labels
    )
