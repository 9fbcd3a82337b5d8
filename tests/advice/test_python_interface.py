"""`advise` and `prepare`: their parameters, the tables that they take, and the result."""

import inspect
import pickle
import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import recourse_core
from recourse_core import InputError, advise, prepare
from recourse_core.job import Job, Settings
from tests.support import zoo

TRAIN = zoo.population(400, 0)
PEOPLE = zoo.population(60, 1)
MODEL = zoo.pipeline("logistic", TRAIN)
ACTIONS = {"income": {"direction": "up", "max_change": 10}, "home": {}}
JOB = {"train": TRAIN, "target": "paid", "favourable": 1, "actions": ACTIONS, "invalidation": None}
# These say where files are, and how they are read or written.
ONLY_IN_FILES = {"applicants", "csv", "notices"}


def test_the_parameters_are_the_jobs_keys_with_their_defaults():
    parameters = dict(inspect.signature(prepare).parameters)
    assert parameters.keys() == Job.model_fields.keys() - ONLY_IN_FILES
    assert dict(inspect.signature(advise).parameters).keys() - parameters.keys() == {"applicants"}
    assert all(inspect.signature(advise).parameters[name] == each for name, each in parameters.items())
    defaults = {name: parameters[name].default for name in Settings.model_fields}
    assert Settings(**{name: value for name, value in defaults.items() if value is not None}) == Settings()


def test_every_parameter_of_prepare_is_documented_in_order():
    documented = re.findall(r"^    (\w+): ", inspect.getdoc(prepare).partition("Returns:")[0], re.MULTILINE)
    assert documented == list(inspect.signature(prepare).parameters)


def test_every_exported_name_exists():
    assert all(callable(getattr(recourse_core, name)) for name in recourse_core.__all__)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas, pa.RecordBatch.from_pandas])
def test_polars_and_arrow_tables_give_the_same_advice(convert):
    typed = {"home": "category"}
    expected = advise(MODEL, PEOPLE, **JOB).advice
    found = advise(MODEL, convert(PEOPLE.astype(typed)), **JOB | {"train": convert(TRAIN)}).advice
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize("table", [pl.from_pandas(PEOPLE).lazy(), PEOPLE["income"], PEOPLE.to_numpy()])
def test_what_is_no_table_is_named(table):
    with pytest.raises(InputError, match=f"applicants: give a pandas DataFrame.*not a {type(table).__name__}"):
        advise(MODEL, table, **JOB)


def test_a_result_has_its_summary_its_report_and_its_changes_as_values():
    result = advise(MODEL, PEOPLE, **JOB)
    counts = result.advice["status"].value_counts()
    assert result.summary["status"]["advised"] == counts["advised"] > 5
    assert f"{counts['advised']} advised" in repr(result)
    assert result.report.lstrip().lower().startswith("<!doctype html") and "<iframe" in result._repr_html_()

    after = result.counterfactuals.set_index("row")
    changes = result.changes
    assert len(changes) == result.advice["changes"].list.len().sum()
    income, home = (changes[changes["column"] == name] for name in ("income", "home"))
    assert income["before"].tolist() == PEOPLE["income"][income["applicant"]].tolist()
    assert income["after"].tolist() == after["income"][income["applicant"]].tolist()
    assert home["level"].tolist() == after["home"][home["applicant"]].tolist() != []
    assert income["level"].isna().all() and home["after"].isna().all()


class Challenger:
    covers = "the challenger model"
    floor = -np.inf

    def __init__(self, model):
        self.model = model

    def passes(self, frontier):
        return self.model.predict(frontier.frame()) == 1

    def chances(self, frontier, chosen, is_met):
        return np.where(is_met, 0.0, 1.0)


def test_a_bound_of_ones_own_decides_who_has_the_promise(tmp_path):
    challenger = zoo.pipeline("logistic", TRAIN.assign(paid=TRAIN["paid"] * (TRAIN.index % 12 > 0)))
    adviser = prepare(MODEL, **JOB | {"invalidation": 0.05, "bound": Challenger(challenger)})
    adviser.save(tmp_path)
    result = recourse_core.load_adviser(tmp_path).advise(PEOPLE)
    status = result.advice["status"][result.counterfactuals["row"]]
    assert ((challenger.predict(result.counterfactuals) == 1) == (status == "advised")).all()
    assert set(status) == {"advised", "fragile"} and adviser.covers.startswith("the challenger model")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"bound": object(), "invalidation": 0.1}, "no bound, since it has no `covers`"),
        ({"bound": Challenger(MODEL)}, "it needs `invalidation`"),
        ({"method": object()}, "method: give"),
    ],
)
def test_an_object_that_cannot_serve_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        prepare(MODEL, **JOB | keys)


def test_changes_are_written_as_a_person_would():
    train = TRAIN.assign(debt=TRAIN["debt"].astype("float32").astype(float))
    people = PEOPLE.assign(debt=PEOPLE["debt"].astype("float32").astype(float))
    train, people = (rows.assign(ratio=rows["debt"] / rows["income"]) for rows in (train, people))
    job = JOB | {"train": train, "actions": {"debt": {}}, "rules": {"derived": {"ratio": "debt / income"}}}
    result = advise(zoo.pipeline("logistic", train), people, **job)
    changes = pd.DataFrame([change for each in result.advice["changes"] for change in each])
    assert len(changes) > 10 and changes["from"].str.len().max() <= len("0.12345")
    assert changes["to"][changes["follows"]].str.len().max() <= len("0.12345")
    np.testing.assert_allclose(changes["to"].astype(float), result.changes["after"], atol=1e-4)
    assert changes["to"][~changes["follows"]].astype(float).tolist() == result.counterfactuals["debt"].tolist()


def test_the_reference_is_current():
    root = Path(__file__).parents[2]
    written = runpy.run_path(str(root / "scripts/python_reference.py"))["page"]()
    assert written == (root / "docs/python-reference.md").read_text()


def test_a_result_is_of_the_table_as_it_was_given_and_can_be_pickled_without_its_model():
    people = PEOPLE.copy()
    result = advise(zoo.black_box(MODEL), people, **JOB, groups=["grade"])
    people.loc[:, ["age", "grade"]] = 0, "none"
    copied = pickle.loads(pickle.dumps(result))
    assert copied.groups["grade"].equals(PEOPLE["grade"]) and copied.applicants["age"].min() >= 18
    assert copied.summary == result.summary
