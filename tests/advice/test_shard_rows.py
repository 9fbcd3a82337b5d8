"""Shards read for themselves exactly the rows, and the types, that reading the whole table gives."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recourse_core.advice import applicants
from recourse_core.advice.applicants import applicants_in
from recourse_core.data.tables import locate, read_table

ROWS = 100
NAMES = ["id", "children", "owns", "grade", "small", "region"]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(applicants, "_BATCH_ROWS", 8)


def table() -> pa.Table:
    return pa.table(
        {
            "ID": [f"a{row}" for row in range(ROWS)],
            "children": [None if row == 77 else row % 4 for row in range(ROWS)],
            "owns": [None if row == 3 else row % 2 == 0 for row in range(ROWS)],
            "grade": pa.array(["x", "y"] * (ROWS // 2)).dictionary_encode(),
            "small": np.arange(ROWS, dtype="int8"),
            "region": ["north"] * 30 + ["south"] * 70,
            "notes": ["unused"] * ROWS,
        }
    )


def one_group(folder):
    pq.write_table(table(), folder / "t.parquet")


def uneven_files(folder):
    for number, (start, rows) in enumerate([(0, 45), (45, 0), (45, 55)]):
        pq.write_table(table().slice(start, rows), folder / f"{number}.parquet", row_group_size=13)


def hive(folder):
    pq.write_to_dataset(table(), folder, partition_cols=["region"])


def named_index(folder):
    table().to_pandas().astype({"children": "Int64"}).set_index("ID").to_parquet(
        folder / "t.parquet", row_group_size=30
    )


@pytest.mark.parametrize("size", [7, 13, 100, 1000])
@pytest.mark.parametrize("write", [one_group, uneven_files, hive, named_index])
def test_shards_are_slices_of_the_whole(tmp_path, write, size):
    write(tmp_path)
    whole = read_table(tmp_path, names=NAMES).drop(columns="notes")
    shards = applicants_in(locate(tmp_path), NAMES).shards(size)
    assert [shard.first_row for shard in shards] == list(range(0, ROWS, size))
    for shard in shards:
        pd.testing.assert_frame_equal(shard.read(), whole[shard.first_row :][:size].reset_index(drop=True))


def test_no_rows_make_one_empty_shard(tmp_path):
    pq.write_table(table().slice(0, 0), tmp_path / "t.parquet")
    [shard] = applicants_in(locate(tmp_path), NAMES).shards(10)
    assert shard.read().shape == (0, len(NAMES))


@pytest.mark.parametrize(
    ("ids", "fault"),
    [
        ([*range(50), 7], "has duplicates, such as '7'"),
        ([f"a{row}" for row in [*range(50), 3]], "has duplicates, such as 'a3'"),
        ([*range(20), None, None], None),
        ([None, None], "is empty in every row"),
        ([2**60, 2**60 + 1, *range(20)], None),
    ],
)
def test_ids_are_checked_across_row_groups(tmp_path, ids, fault):
    pq.write_table(pa.table({"ID": ids}), tmp_path / "t.parquet", row_group_size=10)
    assert applicants_in(locate(tmp_path), ["id"]).fault_of_ids("id") == fault
