"""Parquet, workbooks, folders and URLs."""

import io
import pickle
import zipfile
from pathlib import Path

import fsspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec import AbstractFileSystem

from recourse_core import InputError
from recourse_core.advice.applicants import applicants_in
from recourse_core.data.tables import locate, read_chunks, read_table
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


def test_a_part_without_a_suffix_is_read_and_an_unknown_one_refused(tmp_path):
    CLEAN[:2].to_parquet(tmp_path / "000000_0")
    CLEAN[2:].to_parquet(tmp_path / "part-1.parquet")
    (tmp_path / "README.md").write_text("March's applicants")
    pd.testing.assert_frame_equal(read_table(tmp_path), CLEAN)
    CLEAN.to_json(tmp_path / "part-2.json")
    with pytest.raises(InputError, match=r"part-2\.json is no table"):
        read_table(tmp_path)


@pytest.mark.parametrize("inner", ["", "postcode=01"])
def test_a_delta_table_is_refused(tmp_path, inner):
    CLEAN.to_parquet(tmp_path, partition_cols=["postcode"])
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match="_delta_log makes it a Delta table"):
        read_table(tmp_path / inner)


def test_an_archive_must_hold_one_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.csv.zip", "w") as archive:
        archive.writestr("__MACOSX/._a.csv", "")
        archive.writestr("a.csv", CLEAN.to_csv(index=False))
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.csv.zip"), CLEAN)
    with zipfile.ZipFile(tmp_path / "t.csv.zip", "a") as archive:
        archive.writestr("b.csv", CLEAN.to_csv(index=False))
    with pytest.raises(InputError, match=r"holds 2 files \(a.csv, b.csv\)"):
        read_table(tmp_path / "t.csv.zip")


def test_folder_names_keep_their_values(tmp_path):
    table = CLEAN[["income", "postcode", "home town", "owner", "applicant_id"]]
    table.to_parquet(tmp_path, partition_cols=list(table)[1:], index=False)
    read = read_table(tmp_path).sort_values("income", ignore_index=True)
    pd.testing.assert_frame_equal(read, table.sort_values("income", ignore_index=True))


@pytest.mark.parametrize("types", [("dictionary", "string"), ("binary", "binary"), ("dictionary", "binary")])
def test_text_is_text_however_the_parts_store_it(tmp_path, types):
    for number, (kind, town) in enumerate(zip(types, ["Köln", "Bonn"], strict=True)):
        column = pa.array([town]).dictionary_encode() if kind == "dictionary" else pa.array([town], kind)
        pq.write_table(pa.table({"town": column}), tmp_path / f"{number}.parquet")
    expected = pd.DataFrame({"town": ["Köln", "Bonn"]})
    pd.testing.assert_frame_equal(read_table(tmp_path), expected)
    pd.testing.assert_frame_equal(applicants_in(locate(tmp_path), ["town"]).read(), expected)


def test_a_workbooks_own_numbers_ignore_the_decimal_mark(tmp_path):
    pd.DataFrame({"rate": [1.234, 2.125], "fee": ["1,5", "2,5"]}).to_excel(tmp_path / "t.xlsx", index=False)
    assert read_table(tmp_path / "t.xlsx", Csv(decimal=",")).to_dict("list") == {
        "rate": [1.234, 2.125],
        "fee": [1.5, 2.5],
    }


class Listed(AbstractFileSystem):
    """Remembers its listings and the sizes in them, as S3's client does."""

    protocol = "listed"
    root_marker = "/"

    def ls(self, path, detail=True, **options):
        listing = self.dircache.get(path) or fsspec.filesystem("file").ls(path, detail=True)
        self.dircache[path] = listing
        return listing if detail else [entry["name"] for entry in listing]

    def _open(self, path, mode="rb", **options):
        return io.BytesIO(Path(path).read_bytes()[: self.size(path)])


def test_a_folder_is_listed_afresh_on_a_lasting_worker(tmp_path):
    fsspec.register_implementation("listed", Listed, clobber=True)
    folder = tmp_path / "parts"
    folder.mkdir()
    for rows, name in [(1, "a"), (2, "a"), (2, "b")]:
        CLEAN[:rows].to_parquet(folder / f"{name}.parquet")
        sent = pickle.loads(pickle.dumps(applicants_in(locate(f"listed://{folder}"), ["income"])))
        assert sent.read()["income"].tolist() == pd.read_parquet(folder)["income"].tolist()
