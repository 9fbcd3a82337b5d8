"""Notices, from real runs of a scorecard whose advice can be worked out by hand."""

import csv
import pickle
import re
from decimal import Decimal
from html import unescape

import numpy as np
import pandas as pd
import pytest

from recourse_core.advice.intake import take_in
from recourse_core.advice.steps import advise_all
from recourse_core.errors import InputError
from recourse_core.job import Job
from recourse_core.job.wording import ColumnWording, Notices
from recourse_core.notices import mailing, steps
from recourse_core.notices.mailing import prepare_mailing
from recourse_core.notices.values import number_writer
from recourse_core.runs import Folder, claim

MODEL = """
def score(rows):
    points = rows["income"] / 10_000 - 2 * rows["late"] + (rows["home"] == "own") - 5
    return 1 / (1 + 2.0 ** -points.astype(float))
"""
PEOPLE = pd.DataFrame(
    [
        ["A1", "Ada", "01234", 45_000, 0, "rent"],
        ["A2", "Accepted", "02", 90_000, 0, "own"],
        ["A3", "=cmd|'/c calc'!A0", None, 10_000, 3, "rent"],
        ["=1+1", "<script>alert(1)</script> {{ 7 * 7 }}", "04", 32_000, 0, "rent"],
        ["A5", "Unreadable", "05", None, 0, "rent"],
    ],
    columns=["ref", "name", "postcode", "income", "late", "home"],
)
REASONS = {
    "income": {"text": "Income is too low", "code": 12},
    "late": {"text": "Late payments", "code": "R07"},
    "home": "Type of housing",
}
COLUMNS = {
    "income": {"name": "yearly income", "unit": "money"},
    "home": {"name": "housing", "levels": {"rent": "renting", "own": "owning"}},
}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lender")
    random = np.random.default_rng(0)
    train = {
        "income": 1000 * random.integers(10, 100, 400),
        "late": random.integers(0, 4, 400),
        "home": random.choice(["rent", "own"], 400),
    }
    pd.DataFrame(train).to_parquet(folder / "train.parquet")
    PEOPLE.to_csv(folder / "people.csv", index=False)
    (folder / "model.py").write_text(MODEL)
    return Job(
        train=str(folder / "train.parquet"),
        applicants=str(folder / "people.csv"),
        model=f"{folder}/model.py:score",
        id="ref",
        actions={"income": {"direction": "up", "max_change": 10_000}, "home": {"weight": 3}},
        alternatives=2,
        invalidation=None,
    )


def advised(job, place):
    intake = take_in(job, 3)
    with claim(place, "advise", intake.identity) as claimed:
        claimed.finish({"about": advise_all(intake, claimed.folder)})
    return str(place)


@pytest.fixture(scope="module")
def run(job, tmp_path_factory):
    """Advised before anything was worded."""
    return advised(job, tmp_path_factory.mktemp("run") / "run")


def worded(job, reasons=REASONS, groups=(), **notices):
    keys = {"reasons": reasons, "groups": list(groups), "notices": {"columns": COLUMNS} | notices}
    return Job(**job.model_dump(exclude_defaults=True) | keys)


def notices_of(run, job, out):
    summary = steps.run_notices(prepare_mailing(run, job), Folder(out))
    with (out / "notices.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file)), summary


def test_each_refused_person_gets_reasons_codes_and_advice(run, job, tmp_path):
    rows, summary = notices_of(run, worded(job), tmp_path)
    assert [row["ref"] for row in rows] == ["A1", "A3", "'=1+1"]
    assert (summary["notices"], summary["with_advice"], summary["not_scored"]) == (3, 2, 1)
    first, hopeless, _ = rows
    assert "Raise your yearly income from $45,000 to $50,000" in first["text"]
    assert "instead:\n\n  - Change your housing from renting to owning." in first["text"]
    given = [(hopeless[f"reason_{place}"], hopeless[f"code_{place}"]) for place in range(1, 5)]
    assert given == [("Income is too low", "12"), ("Late payments", "R07"), ("Type of housing", ""), ("", "")]
    assert "not able to suggest a change" in hopeless["text"]
    for row in rows:
        assert not re.search(r"score|cost|model|threshold|fragile|_", row["text"], re.IGNORECASE)


def test_a_column_without_wording_stops_the_notices_and_is_named(run, job):
    with pytest.raises(InputError, match=r"`reasons`, the text for 'home', 'income', 'late'.*`name` of 'home', 'inc"):
        prepare_mailing(run)
    with pytest.raises(InputError, match=r"file, under `notices.columns`, the `name` of 'home'\."):
        prepare_mailing(run, worded(job, columns={"income": COLUMNS["income"]}))


def test_columns_given_one_wording_after_the_run_are_one_reason(run, job, tmp_path):
    rows, _ = notices_of(run, worded(job, REASONS | {"home": "Income is too low"}), tmp_path)
    assert [rows[1][name] for name in ("reason_1", "reason_2", "reason_3", "code_1")] == [
        "Income is too low",
        "Late payments",
        "",
        "12",
    ]


def test_nobody_is_told_to_change_a_group_column_nor_given_half_of_such_advice(run, job, tmp_path):
    rows, summary = notices_of(run, worded(job, groups=["home"]), tmp_path)
    assert not any("your housing" in row["text"] for row in rows)
    assert "$50,000" in rows[0]["text"]
    # This person's advice needs both columns, and the income alone would be refused.
    assert "Raise" not in rows[2]["text"]
    assert summary["advice_withheld"] == 1


def test_names_stay_text_in_the_csv_and_in_the_documents(run, job, tmp_path):
    columns = COLUMNS | {"income": {"name": "<b>pay</b> {{ id }}"}}
    reasons = REASONS | {"income": "=HYPERLINK(1)"}
    rows, _ = notices_of(run, worded(job, reasons, columns=columns, recipient=["name", "postcode"]), tmp_path)
    assert [(row["name"], row["postcode"]) for row in rows[:2]] == [("Ada", "01234"), ("'=cmd|'/c calc'!A0", "")]
    assert not [cell for row in rows for cell in row.values() if cell.startswith(("=", "+", "-", "@"))]
    assert "{{ 7 * 7 }}" in rows[2]["text"] and "your <b>pay</b> {{ id }} from" in rows[2]["text"]
    pages = "".join(path.read_text() for path in sorted((tmp_path / "documents").iterdir()))
    assert "<script" not in pages and "<b>" not in pages
    printed = [unescape(text) for text in re.findall(r"<article[^>]*>(.*?)</article>", pages, re.DOTALL)]
    assert printed == [row["text"].removeprefix("'") for row in rows]


def test_names_are_not_taken_from_a_table_that_changed(job, tmp_path):
    PEOPLE.to_csv(tmp_path / "people.csv", index=False)
    own = worded(job.model_copy(update={"applicants": str(tmp_path / "people.csv")}), recipient=["name"])
    run = advised(own, tmp_path / "run")
    with pytest.raises(InputError, match="no column 'nme'"):
        prepare_mailing(run, worded(own, recipient=["nme"]))
    PEOPLE[::-1].to_csv(tmp_path / "people.csv", index=False)
    with pytest.raises(InputError, match="has changed since the run"):
        prepare_mailing(run)


def test_a_template_of_ones_own_in_another_locale(run, job, tmp_path):
    template = tmp_path / "brief.txt"
    template.write_text("{{ id }}: {% for option in options[:1] %}{{ option.changes[0].after }}{% endfor %}")
    rows, _ = notices_of(run, worded(job, template=str(template), locale="de-DE"), tmp_path)
    assert rows[0]["text"] == "A1: 50.000\xa0€"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{{ id.__class__.__mro__ }}", "unsafe"),
        ("{% include 'other.txt' %}", "TypeError"),
        ("{{ score }}", "'score' is undefined"),
        ("\n{% if %}", "line 2"),
    ],
)
def test_a_template_reaches_nothing_but_its_variables(run, job, tmp_path, text, words):
    (tmp_path / "bad.txt").write_text(text)
    with pytest.raises(InputError, match=f"notices.template: .*{words}"):
        notices_of(run, worded(job, template=str(tmp_path / "bad.txt")), tmp_path / "out")


def test_a_second_attempt_does_only_the_missing_batches(run, job, tmp_path, monkeypatch):
    monkeypatch.setattr(mailing, "BATCH_ROWS", 1)
    job = worded(job, recipient=["name"])
    whole, _ = notices_of(run, job, tmp_path / "whole")
    prepared = prepare_mailing(run, job)
    folder = Folder(tmp_path / "resumed")
    steps.copy_recipients(prepared, folder)
    steps.write_notices(prepared, prepared.batches[2], folder)
    prepared = pickle.loads(pickle.dumps(prepared))  # as when one worker hands it to another
    assert [batch.number for batch in steps.batches_due(prepared, folder)] == [0, 1, 3, 4]
    assert notices_of(run, job, tmp_path / "resumed")[0] == whole


@pytest.mark.parametrize(
    ("unit", "locale", "value", "text"),
    [
        ("money", "en_GB", "1234.5", "£1,234.50"),
        ("money", "en_US", "0.125", "$0.125"),
        ("money", "en_IN", "1250000", "₹12,50,000"),
        ("fraction", "en_US", "0.305", "30.5%"),
        ("percent", "de_DE", "30.5", "30,5\xa0%"),
        ("year", "en_US", "1", "1 year"),
        ("month", "de_DE", "2.12345", "2,12345 Monate"),
        ("plain", "en_US", "1999", "1999"),
        ("hours a week", "en_US", "40", "40 hours a week"),
        (None, "en_US", "12345.67891", "12,345.67891"),
    ],
)
def test_a_value_keeps_every_digit_in_the_locales_format(unit, locale, value, text):
    assert number_writer(ColumnWording(name="x", unit=unit), Notices(locale=locale))(Decimal(value)) == text
