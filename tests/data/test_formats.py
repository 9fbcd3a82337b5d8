"""Parquet, workbooks, folders and URLs."""

import pandas as pd
import pytest

from recourse_core import InputError
from recourse_core.data.tables import read_chunks, read_table
from recourse_core.job import Csv
from tests.data.test_messy_files import CLEAN, NAMES


def test_parquet_keeps_its_types_and_a_named_index(tmp_path):
    table = CLEAN.astype({"income": "Int32", "postcode": pd.CategoricalDtype(["20", "1", "01"], ordered=True)})
    table.rename(columns=str.upper).set_index("APPLICANT_ID").to_parquet(tmp_path / "t.parquet")
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.parquet", names=NAMES), table)


def test_a_parquet_folder_with_partitions_and_widening_types(tmp_path):
    for region, values in {"north": [1, 2], "south": [2.5]}.items():
        (tmp_path / f"region={region}").mkdir()
        pd.DataFrame({"x": values}).to_parquet(tmp_path / f"region={region}" / "part.parquet")
    (tmp_path / "_SUCCESS").touch()
    expected = {"x": [1, 2, 2.5], "region": ["north", "north", "south"]}
    assert read_table(tmp_path).to_dict("list") == expected
    assert pd.concat(read_chunks(tmp_path, rows=1)).to_dict("list") == expected


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_files_in_a_folder_must_have_the_same_columns(tmp_path, suffix):
    getattr(CLEAN, f"to_{suffix}")(tmp_path / f"a.{suffix}", index=False)
    getattr(CLEAN.drop(columns="debt"), f"to_{suffix}")(tmp_path / f"b.{suffix}", index=False)
    with pytest.raises(InputError, match="has the column 'debt'"):
        read_table(tmp_path)


def test_a_folder_of_differently_saved_text_files(tmp_path):
    CLEAN[:2].to_csv(tmp_path / "a.csv", index=False)
    CLEAN[2:].iloc[:, ::-1].rename(columns=str.upper).to_csv(tmp_path / "b.tsv", index=False, sep="\t")
    pd.testing.assert_frame_equal(read_table(tmp_path), CLEAN)


def test_a_workbook_with_an_offset_table_and_a_sheet_of_notes(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"Column": NAMES}).to_excel(book, sheet_name="Notes", index=False)
        CLEAN.to_excel(book, sheet_name="March", index=False, startrow=2, startcol=1)
        book.sheets["March"]["A1"] = "Applicants"
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.xlsx", names=NAMES), CLEAN, check_exact=True)


def test_one_of_two_likely_sheets_must_be_named(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        CLEAN.to_excel(book, sheet_name="March", index=False)
        CLEAN[:1].to_excel(book, sheet_name="April", index=False)
    with pytest.raises(InputError, match="'March', 'April'"):
        read_table(tmp_path / "t.xlsx", names=NAMES)
    assert len(read_table(tmp_path / "t.xlsx", Csv(sheet="April"))) == 1


def test_an_fsspec_url():
    CLEAN.to_parquet("memory://formats/t.parquet")
    CLEAN.to_csv("memory://formats/t.csv", index=False)
    for name in ("t.parquet", "t.csv"):
        pd.testing.assert_frame_equal(read_table(f"memory://formats/{name}"), CLEAN)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("t.parquet", "Parquet"), ("t.xlsx", "not a workbook"), ("t.json", "ends in one of"), ("t.csv.gz", "gzip")],
)
def test_a_file_that_is_not_what_its_name_says(tmp_path, name, cause):
    (tmp_path / name).write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match=f"cannot read .*{name}: .*{cause}"):
        read_table(tmp_path / name)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read_table(tmp_path / "absent.csv")
