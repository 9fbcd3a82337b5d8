"""The same table, saved in many ways, reads the same or is refused with its cause."""

import csv
import gzip
import unicodedata

import numpy as np
import pandas as pd
import pytest

from recourse_core import InputError
from recourse_core.data import cells
from recourse_core.data.tables import read_chunks, read_table
from recourse_core.job import Csv

CLEAN = pd.DataFrame(
    {
        "applicant_id": [4886, 99, 510, 3000000000],
        "income": [40000, 1250, 16777217, -3],
        "debt": [1234.5, 101.33, np.nan, 0.296],
        "postcode": ["01", "1", "20", "01"],
        "home town": ["Köln, Süd", "Bonn", None, "Bonn"],
        "owner": [True, False, True, True],
    }
)
NAMES = list(CLEAN)
TEXT = CLEAN.to_csv(index=False)
HEADER, BODY = TEXT.split("\n", 1)
GERMAN = CLEAN.to_csv(index=False, sep=";", decimal=",")

SAME = {
    "as it is": TEXT,
    "semicolons and decimal commas": GERMAN,
    "thousands points": GERMAN.replace("40000", "40.000").replace("1234,5", "1.234,5").replace("1250", "1.250"),
    "thousands spaces": GERMAN.replace("40000", "40\u00a0000").replace("1234,5", "1 234,5"),
    "thousands commas": TEXT.replace("40000", '"40,000"').replace("1234.5", '"1,234.5"'),
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "currency": TEXT.replace("40000", "$40000").replace(",-3,", ",-$3,"),
    "brackets for minus": TEXT.replace(",-3,", ",(3),"),
    "typographic minus": TEXT.replace(",-3,", ",−3,"),
    "whole numbers with a point": TEXT.replace("40000", "40000.0"),
    "tabs": CLEAN.to_csv(index=False, sep="\t"),
    "spaces": CLEAN.to_csv(index=False, sep=" ", na_rep="NA"),
    "bars": CLEAN.to_csv(index=False, sep="|"),
    "a byte order mark": "\ufeff" + TEXT,
    "windows line ends": TEXT.replace("\n", "\r\n"),
    "bare carriage returns": TEXT.replace("\n", "\r"),
    "spaces after separators": TEXT.replace(", ", "~").replace(",", ", ").replace("~", ", "),
    "question marks": CLEAN.to_csv(index=False, na_rep="?"),
    "NA": CLEAN.to_csv(index=False, na_rep="NA"),
    "empty rows": f"\n{HEADER}\n\n,,,,,\n{BODY}  \n,,,,,\n",
    "a title": f"Applicants, March 2024\n\n{TEXT}",
    "a padded title and notes": f"Applicants;;;;;\nExported by;Ann;;;;\n{GERMAN}",
    "a separator hint": f"sep=;\n{GERMAN}",
    "capital headers": f"{HEADER.upper()}\n{BODY}",
    "headers as words": TEXT.replace("applicant_id", "Applicant ID "),
    "trailing separators": TEXT.replace("\n", ",\n"),
    "a saved index": CLEAN.to_csv(),
    "a repeated header": TEXT.replace("\n510", f"\n{HEADER}\n510"),
    "a minus after the number": TEXT.replace(",-3,", ",3-,"),
    "mixed line ends": TEXT.replace("\n", "\r\n", 2),
    "columns lined up with spaces": CLEAN.to_csv(index=False, sep="\t", na_rep="NA", quoting=2).replace("\t", "   "),
    "a separator of its own": "sep=^\n" + CLEAN.to_csv(index=False, sep="^"),
    "a separator after the header alone": f"{HEADER},\n{BODY}",
    "a separator after the rows alone": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "two files joined": "\ufeff" + TEXT.replace("\n510", f"\n\ufeff{HEADER}\n510"),
    "booleans in capitals": TEXT.replace("True", "TRUE"),
}

REFUSED = {
    "a;b\n1.234;x\n2.500;y\n": "'1.234' on line 2 .* fraction or thousands",
    'a,b\n"1,234",x\n': "'1,234' on line 2 .* fraction or thousands",
    "a;b\n1,5;x\n2,5;y\n3.25;z\n": "also '3.25' on line 4",
    "a,b\n1,x\n2,y\nabout 3,z\n": "also 'about 3' on line 4",
    "a,b\n5%,x\n7%,y\n": "percentages",
    "a,b\n$5,x\n€7,y\n": "currencies",
    "a,b\n1,x\n2\n3,z\n": "line 3 has 1 fields",
    "a,b\n1,x\n2,5,y\n3,z\n": "line 3 has 3 fields",
    'a,b\n1,x\n2,"y\n3,z\n': "quotes .* line 3",
    "a,b,a\n1,2,3\n": "two columns are called 'a'",
    "_A,b,A\n1,2,3\n": "could be the column 'a'",
    "a,,b\n1,2,3\n": "column 2 has values but no name",
    "a,b,c\nx,1,u\ny,2,v\nTotal,3,\n": "line 4 looks like a row of totals",
    "a,b\n1,approved\n2,APPROVED\n": "both 'APPROVED' and 'approved'",
    'a,b\n1,"x\n2,"y"\n3,z\n': "quotes .* line 2",
    'a,b\n1,"x\n2,"y\n3,z\n': "quotes .* line 2",
    "a,b\n1,x,u\n2,y,v\n": "line 2 has 3 fields",
    "a,b\n" + '"2,700",x\n' * 40 + '"12,50",y\n': "'2,700' on line 2 .* fraction or thousands",
    "a;b\n" + "2,700;x\n" * 40 + "12,50;y\n": "'2,700' on line 2 .* fraction or thousands",
    "": "it is empty",
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.csv", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.mark.parametrize("like", [None, CLEAN], ids=["train", "applicants"])
@pytest.mark.parametrize("way", SAME)
def test_reads_like_the_clean_table(saved, way, like):
    pd.testing.assert_frame_equal(read_table(saved(SAME[way]), like=like, names=NAMES), CLEAN, check_exact=True)


@pytest.mark.parametrize("way", ["a title", "a padded title and notes", "semicolons and decimal commas"])
def test_finds_the_header_without_knowing_a_name(saved, way):
    pd.testing.assert_frame_equal(read_table(saved(SAME[way])), CLEAN)


@pytest.mark.parametrize("text", REFUSED, ids=REFUSED.values())
def test_refuses_with_the_cause(saved, text):
    with pytest.raises(InputError, match=REFUSED[text]):
        read_table(saved(text), names=["a", "b"])


def test_the_job_settles_what_the_file_leaves_open(saved):
    path = saved("a;b;c\n1.234;NA;1\n2.500;EU;2\n-;void;3+\n")
    points = read_table(path, Csv(decimal=".", missing=["void"], text=["c"]))
    expected = pd.DataFrame({"a": [1.234, 2.5, np.nan], "b": ["NA", "EU", None], "c": ["1", "2", "3+"]})
    pd.testing.assert_frame_equal(points, expected)
    assert read_table(path, Csv(decimal=",", text=["c"]))["a"][:2].tolist() == [1234, 2500]


@pytest.mark.parametrize("text", [TEXT, "Größe,n\n1,2\n"], ids=["a cell", "a header"])
def test_another_encoding_must_be_named(saved, text):
    path = saved(text, encoding="cp1252")
    with pytest.raises(InputError, match="name its encoding"):
        read_table(path)
    pd.testing.assert_frame_equal(read_table(path, Csv(encoding="cp1252")), read_table(saved(text, "utf-8.csv")))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
def test_a_byte_order_mark_names_the_encoding(saved, encoding):
    pd.testing.assert_frame_equal(read_table(saved(TEXT, encoding=encoding)), CLEAN)


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_blocks_end_between_rows_whatever_the_cells_hold(saved, monkeypatch, quoting):
    monkeypatch.setattr(cells, "BLOCK_SIZE", 64)
    random = np.random.default_rng(0)
    pieces = ["x", ",", "\n", '"', "é", "a b", "y" * 90]
    notes = [f"<{''.join(random.choice(pieces, random.integers(6)))}>" for _ in range(400)]
    table = pd.DataFrame({"n": range(400), "note": notes, "x": random.normal(size=400)})
    read = read_table(saved(table.to_csv(index=False, quoting=quoting)), Csv(text=["note"]), names=list(table))
    pd.testing.assert_frame_equal(read, table, check_exact=True)


def test_a_fault_in_a_later_block_has_its_own_line(saved, monkeypatch):
    monkeypatch.setattr(cells, "BLOCK_SIZE", 64)
    with pytest.raises(InputError, match="'soon' on line 304"):
        read_table(saved("Title\n\na,b\n" + "1,x\n\n \n" * 100 + "soon,y\n"))


@pytest.mark.parametrize("write", ["{:.2f}".format, "{:,.2f}".format, "${:,.2f} ".format, "{:.6e}".format])
def test_a_long_column_reads_as_a_short_one_does(saved, write):
    values = np.random.default_rng(0).normal(0, 3000, 500).round(2)
    written = ["-999" if row == 400 else write(value) for row, value in enumerate(values)]
    values[400] = np.nan
    table = read_table(saved(pd.DataFrame({"a": written, "b": 1}).to_csv(index=False)), Csv(missing=[-999]))
    np.testing.assert_array_equal(table["a"], values)


def test_a_bad_cell_among_applicants_spoils_only_itself(saved):
    table = read_table(saved("debt;n\n1,5;1\nunknown;2\n2.25;3\n1.000,5;4\n"), like=CLEAN)
    assert table["debt"][1] == "unknown"
    np.testing.assert_array_equal(pd.to_numeric(table["debt"], errors="coerce"), [1.5, np.nan, np.nan, 1000.5])


def test_applicants_take_the_kinds_and_spellings_of_train(saved):
    train = pd.DataFrame({"code": ["01", "1"], "land": ["NA", " Côte"], "n": [7, 8], "flag": [True, False]})
    text = f"code,land,n,flag\n1,NA,007,yes\n1,{unicodedata.normalize('NFD', 'CÔTE')},8,0\n2,Mali,9,1\n"
    expected = {"code": ["1", "1", "2"], "land": ["NA", " Côte", "Mali"], "n": [7, 8, 9], "flag": [True, False, True]}
    assert read_table(saved(text), like=train).to_dict("list") == expected


def test_long_ids_and_floats_are_exact(saved):
    floats = np.random.default_rng(0).normal(size=3) * [1e-6, 1, 1e16]
    rows = zip(["9007199254740993", "", "5"], ["12345678901234567890", "1", "2"], floats.tolist(), strict=True)
    table = read_table(saved("a,b,c\n" + "".join(f"{a},{b},{c!r}\n" for a, b, c in rows)))
    assert table["a"][0] == 9007199254740993
    assert table["b"][0] == "12345678901234567890"
    assert table["c"].tolist() == floats.tolist()


def test_chunks_have_the_types_that_later_rows_call_for(saved):
    path = saved("a;b;c\n" + "1.250;1;1\n" * 9 + "1,5;;01\n")
    chunks = list(read_chunks(path, rows=4))
    assert [len(chunk) for chunk in chunks] == [4, 4, 2]
    assert chunks[0].iloc[0].tolist() == [1250, 1, "1"]
    assert all(chunk.dtypes.equals(chunks[-1].dtypes) for chunk in chunks)
    pd.testing.assert_frame_equal(pd.concat(chunks, ignore_index=True), read_table(path))


def test_a_header_alone_is_a_table_without_rows(saved):
    (chunk,) = read_chunks(saved(HEADER), like=CLEAN)
    assert chunk.empty
    assert list(chunk) == NAMES


def test_compressed_text(tmp_path):
    (tmp_path / "table.csv.gz").write_bytes(gzip.compress(GERMAN.encode()))
    pd.testing.assert_frame_equal(read_table(tmp_path / "table.csv.gz"), CLEAN)


@pytest.mark.parametrize(
    ("text", "columns"),
    [("a;b\n1,5;2,5\n3,5;4,5\n", ["a", "b"]), ("a,b,c\n" + '1,"one, two\nthree four",2\n' * 60, ["a", "b", "c"])],
    ids=["more commas than semicolons", "spaces in long cells"],
)
def test_finds_the_separator_without_knowing_a_name(saved, text, columns):
    assert list(read_table(saved(text))) == columns
