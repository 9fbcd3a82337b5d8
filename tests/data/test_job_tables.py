"""From a job's files to advice: cells are read as `train` has them, and a bad one spoils only its row."""

import re

import numpy as np
import pandas as pd
import pytest
import yaml

from recourse_core import InputError
from recourse_core.advice.intake import take_in
from recourse_core.advice.job_tables import applicant_chunks
from recourse_core.advice.plan import plan_job
from recourse_core.api import adviser_for
from recourse_core.job import Job

COLUMNS = ["income", "debt", "rate", "housing"]


def people(count, seed):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "id": [f"P{seed}-{row}" for row in range(count)],
            "income": random.integers(20, 90, count) * 1000,
            "debt": random.integers(10, 300, count) * 100,
            "rate": random.integers(16, 100, count) / 4,
            "housing": random.choice(["rent", "propriété"], count),
        }
    )
    odds = (rows["income"] - 55_000) / 15_000 - (rows["debt"] - 15_000) / 6000 - (rows["rate"] - 14) / 8
    return rows.assign(repaid=(random.logistic(size=count) < odds).astype(int))


TRAIN = people(400, 0)
TODAY = people(40, 1).drop(columns="repaid")
WITH_COMMAS = TODAY.assign(debt=TODAY["debt"].map("{:,}".format))


@pytest.fixture
def job(tmp_path):
    def make(today=TODAY, train=TRAIN, saving=None, **keys):
        train.to_csv(tmp_path / "train.csv", index=False)
        today.to_csv(tmp_path / "today.csv", index=False, **saving or {})
        places = {"train": str(tmp_path / "train.csv"), "applicants": str(tmp_path / "today.csv")}
        usual = {"id": "id", "target": "repaid", "favourable": 1, "columns": COLUMNS, "invalidation": None}
        return Job(**places | usual | {"actions": {"debt": {"direction": "down", "step": 100}}} | keys)

    return make


def advice(job):
    intake = take_in(job)
    return adviser_for(intake.plan).advise(intake.applicants.read()).advice


def applicants(job):
    return pd.concat(applicant_chunks(job, plan_job(job)))


def with_cell(table, name, cell):
    table = table.astype({name: object})
    table.loc[7, name] = cell
    return table


def hinted(job):
    """The keys that the job's refusal suggests first."""
    with pytest.raises(InputError) as refusal:
        applicants(job)
    return yaml.safe_load(re.search("`(csv: .*?)`", str(refusal.value))[1])


@pytest.mark.parametrize(
    ("today", "saving"),
    [
        (WITH_COMMAS, {}),
        (WITH_COMMAS.assign(rate=TODAY["rate"].round().astype(int), note=["1,2"] + [""] * 39), {}),
        (TODAY.assign(debt=WITH_COMMAS["debt"].str.replace(",", ".")), {}),
        (TODAY.assign(debt=WITH_COMMAS["debt"].str.replace(",", ".")), {"sep": ";", "decimal": ","}),
        (with_cell(TODAY, "debt", WITH_COMMAS["debt"][7]), {}),
        (TODAY.assign(debt=TODAY["debt"].map("{:.3f}".format)), {}),
    ],
    ids=["commas", "a stray in an unused column", "points", "German", "one cell", "three decimals"],
)
def test_thousands_are_read_as_train_shows(job, today, saving):
    assert applicants(job(today, saving=saving))["debt"].tolist() == TODAY["debt"].tolist()


def test_fractions_are_read_as_train_shows(job):
    today = TODAY.assign(rate=TODAY["rate"].map("{:.3f}".format).str.replace(".", ","))
    assert applicants(job(today))["rate"].tolist() == TODAY["rate"].tolist()


@pytest.mark.parametrize(
    "today",
    [
        with_cell(WITH_COMMAS, "debt", "12,50"),
        with_cell(TODAY, "debt", "12,50"),
        with_cell(TODAY, "id", None),
        with_cell(TODAY.assign(id=range(2**55, 2**55 + 40)), "id", None),
        with_cell(TODAY.assign(income=TODAY["income"].map("${}".format)), "income", "€100"),
        with_cell(TODAY, "income", "1" * 150 + "x" * 3_000_000),
        with_cell(TODAY, "income", "9" * 200_000),
    ],
    ids=["12,50 among thousands", "12,50", "no id", "no long id", "a euro", "a huge cell", "a huge number"],
)
def test_a_stray_cell_spoils_only_its_row(job, today):
    found = advice(job(today))
    assert found["status"][7] == "invalid"
    assert len(found["detail"][7]) < 200
    assert found["id"].drop(7).tolist() == today["id"].drop(7).tolist()
    columns = ["status", "score", "cost"]
    pd.testing.assert_frame_equal(found[columns].drop(7), advice(job())[columns].drop(7))


@pytest.mark.parametrize("form", ["2024.{:03d}", "+4477009{:05d}", "{}E1", "{:04d}", "1,{:03d}", "{}.0"])
def test_ids_come_back_as_written(job, form):
    ids = [form.format(number) for number in range(1, 41)]
    assert advice(job(TODAY.assign(id=ids), TRAIN.assign(id=range(400))))["id"].tolist() == ids


def test_whole_numbers_stay_ids_of_that_type(job):
    assert advice(job(TODAY.assign(id=range(40))))["id"].dtype == "int64"


def test_time_reaches_the_plan_as_written(job):
    months = pd.date_range("2020-01-01", periods=400, freq="2D").strftime("%m.%Y").tolist()
    assert plan_job(job(train=TRAIN.assign(month=months), time="month")).train["month"].tolist() == months


def test_unused_columns_are_not_judged(job):
    def with_junk(table):
        junk = {"fee": "8.90%", "code": "1.234", "kind": "rent", "paid": "$5", "name": "Müller", "": "x"}
        odd = {"fee": "5", "code": "3+", "kind": "Rent", "paid": "€5", "name": "x" * 200_000}
        table = table.assign(**junk)
        table.loc[3, list(odd)] = list(odd.values())
        return pd.concat([table, table["kind"]], axis=1)

    rented = TODAY.assign(housing="rent")
    messy = advice(job(with_junk(rented), with_junk(TRAIN), {"encoding": "cp1252"}))
    pd.testing.assert_frame_equal(messy, advice(job(rented)))


@pytest.mark.parametrize("scale", [1, 100])
def test_train_settles_what_a_percentage_is(job, scale):
    today = TODAY.assign(rate=TODAY["rate"].map("{:.2f}%".format))
    read = applicants(job(today, TRAIN.assign(rate=TRAIN["rate"] / scale)))
    np.testing.assert_allclose(read["rate"], TODAY["rate"] / scale)


def test_percentages_in_train_need_a_key_only_for_the_users_own_model(job, tmp_path):
    train = TRAIN.assign(rate=TRAIN["rate"].map("{:.2f}%".format))
    assert plan_job(job(train=train)).train["rate"].tolist() == TRAIN["rate"].tolist()
    (tmp_path / "own.py").write_text("def score(rows):\n    return (0.5 + (15000 - rows.debt) / 40000).to_numpy()\n")
    own = {"train": train, "model": f"{tmp_path}/own.py:score"}
    assert hinted(job(**own)) == {"csv": {"percent": "points"}}
    np.testing.assert_allclose(plan_job(job(**own, csv={"percent": "fraction"})).train["rate"], TRAIN["rate"] / 100)


def test_each_table_has_its_own_encoding(job):
    windows = {"saving": {"encoding": "cp1252"}}
    keys = hinted(job(**windows))
    assert keys == {"csv": {"applicants": {"encoding": "cp1252"}}}
    clean = advice(job())
    for each in (keys, {"csv": {"encoding": "cp1252"}}):
        pd.testing.assert_frame_equal(advice(job(**windows, **each)), clean)
        assert set(plan_job(job(**windows, **each)).train["housing"]) == {"rent", "propriété"}


def test_the_hint_on_a_word_among_numbers_works_as_given(job):
    train = with_cell(TRAIN, "rate", "Exempt")
    train.loc[8, ["rate", "housing"]] = "NA"
    read = plan_job(job(train=train, **hinted(job(train=train)))).train
    assert read[["rate", "housing"]].isna().sum().tolist() == [2, 1]
    assert plan_job(job(train=train, csv={"missing": ["Exempt"]})).train["rate"].isna().sum() == 2


def test_folder_names_are_read_as_train_has_the_column(job, tmp_path):
    today = TODAY.assign(branch=["01", "02"] * 20)
    today.to_parquet(tmp_path / "today", partition_cols=["branch"])
    for levels in (["01", "02"], [1, 2]):
        keys = {"train": TRAIN.assign(branch=levels * 200), "columns": [*COLUMNS, "branch"]}
        parts = advice(job(**keys, applicants=str(tmp_path / "today"))).set_index("id")["score"]
        pd.testing.assert_series_equal(
            parts.sort_index(), advice(job(today, **keys)).set_index("id")["score"].sort_index()
        )
        assert parts.notna().all()
