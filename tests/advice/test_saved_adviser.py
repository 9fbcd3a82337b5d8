"""An adviser that is saved and loaded, or called from several threads, gives the same advice."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from recourse_core import InputError, load_adviser, prepare
from recourse_core.advice.saved import STATE, adviser_hash, load_for_run, save_for_run
from tests.support import zoo

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

# No two debts are alike, and few are round, so that a saved one can be recognised.
TRAIN = zoo.population(600, 0).assign(debt=lambda rows: rows["debt"] + np.random.default_rng(0).random(600) / 20)
PEOPLE = zoo.population(40, 1)
NUMBERS = ["income", "debt", "hours", "age"]
ACTIONS = {"income": {"direction": "up"}, "debt": {"direction": "down"}}
JOB = {"train": TRAIN, "target": "paid", "favourable": 1, "actions": ACTIONS, "invalidation": 0.2, "refits": 4}
RULES = {"require": ["income <= 3 * hours"], "linked": [{"column": "income", "moves": "age", "by": 0.1}]}
BY_TAU = {"refits": 0, "tau": 0.1}


def on_numbers(model):
    return model.fit(TRAIN[NUMBERS], TRAIN["paid"])


def booster():
    return lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(TRAIN[NUMBERS], TRAIN["paid"]), 10)


CASES = {
    "linear": lambda: (zoo.pipeline("logistic", TRAIN), {"alternatives": 2, "groups": ["home"]}),
    "rules": lambda: (zoo.pipeline("logistic", TRAIN), {"rules": RULES, "invalidation": None}),
    "trees": lambda: (zoo.pipeline("lightgbm", TRAIN), {"actions": ACTIONS | {"home": {}}}),
    "network": lambda: (zoo.pipeline("relu", TRAIN), BY_TAU | {"versions": [zoo.pipeline("logistic", TRAIN)]}),
    "booster": lambda: (booster(), BY_TAU),
    "trained here": lambda: ("logistic", {}),
    "black box": lambda: (on_numbers(GaussianNB()), {}),
    "function": lambda: (zoo.black_box(on_numbers(LogisticRegression())), BY_TAU),
    "autograd": lambda: (zoo.with_score("autograd", TRAIN, {"income": 0.1, "debt": -0.3}, -5), BY_TAU | TWO),
}
TWO = {"columns": ["income", "debt"]}
NEED_PICKLE = ("function", "autograd")


@cache
def adviser(case):
    model, keys = CASES[case]()
    return prepare(model, **JOB | keys)


def assert_same(found, expected):
    assert expected.advice["status"].isin(["advised", "fragile"]).sum() > 5
    for name in ("advice", "counterfactuals", "alternatives", "changes"):
        pd.testing.assert_frame_equal(getattr(found, name), getattr(expected, name), check_exact=True)
    assert found.about == expected.about


@pytest.mark.parametrize("case", CASES)
def test_a_loaded_adviser_gives_the_same_advice(case, tmp_path):
    adviser(case).save(tmp_path, allow_pickle=case in NEED_PICKLE)
    loaded = load_adviser(tmp_path, allow_pickle=case in NEED_PICKLE)
    assert_same(loaded.advise(PEOPLE), adviser(case).advise(PEOPLE))
    assert loaded.plan is None


def test_a_loaded_adviser_prices_other_targets_and_can_be_saved_again_at_a_url(tmp_path):
    adviser("linear").save(tmp_path)
    load_adviser(tmp_path).save("memory://advisers/again")
    assert load_adviser("memory://advisers/again").prices(PEOPLE) == adviser("linear").prices(PEOPLE) != []


def test_a_saved_adviser_holds_no_training_row(tmp_path):
    adviser("linear").save(tmp_path)
    saved = b"".join(array.tobytes() for array in safetensors.numpy.load_file(tmp_path / STATE).values())
    found = [debt for debt in TRAIN["debt"] if np.float64(debt).tobytes() in saved or repr(debt).encode() in saved]
    assert set(found) <= {TRAIN["debt"].min(), TRAIN["debt"].max()}


@pytest.mark.parametrize("case", ["linear", "trees", "network", "function"])
def test_threads_that_share_an_adviser_get_the_advice_of_a_single_one(case, tmp_path):
    adviser(case).save(tmp_path)
    # A freshly loaded one has filled none of its caches, so the threads race to fill them.
    shared = load_adviser(tmp_path)
    batches = [PEOPLE[start:] for start in range(0, 12, 2)]
    with ThreadPoolExecutor(len(batches)) as pool:
        for found, batch in zip(pool.map(shared.advise, batches), batches, strict=True):
            assert_same(found, adviser(case).advise(batch))


def test_an_adviser_cannot_be_changed():
    with pytest.raises(AttributeError):
        adviser("linear").promise = None
    adviser("linear").about()["actions"].clear()
    adviser("linear").advise(PEOPLE).about["actions"].clear()
    assert len(adviser("linear").about()["actions"]) == 2


def test_pickle_can_be_refused_on_both_sides(tmp_path):
    with pytest.raises(InputError, match=r"without pickle \(model: a function has no other format"):
        adviser("function").save(tmp_path, allow_pickle=False)
    assert not list(tmp_path.iterdir())
    adviser("function").save(tmp_path)
    with pytest.raises(InputError, match="could run code"):
        load_adviser(tmp_path, allow_pickle=False)
    adviser("linear").save(tmp_path)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["adviser.json", STATE, "model.skops"]


def test_a_folder_that_is_foreign_damaged_or_newer_is_refused(tmp_path):
    (tmp_path / "model.skops").write_text("mine")
    with pytest.raises(InputError, match="holds other files"):
        adviser("linear").save(tmp_path)
    with pytest.raises(InputError, match=r"adviser\.json is missing"):
        load_adviser(tmp_path)
    adviser("linear").save(folder := tmp_path / "saved")
    (folder / "model.skops").write_text("mine")
    with pytest.raises(InputError, match=r"model\.skops was damaged or replaced"):
        load_adviser(folder)
    (folder / "adviser.json").write_text(json.dumps({"format": 99, "release": "9.0"}))
    with pytest.raises(InputError, match=r"format 99, from release 9\.0"):
        load_adviser(folder)


def test_a_run_refers_to_its_model_and_notices_another(tmp_path):
    model = adviser("linear").problem.model.adapter.model
    joblib.dump(model, file := tmp_path / "model.joblib")
    place = str(tmp_path / "adviser")
    assert save_for_run(adviser("linear"), place, {"model": str(file)}) == b""
    assert sorted(each.name for each in (tmp_path / "adviser").iterdir()) == ["adviser.json", STATE]
    assert_same(load_adviser(tmp_path).advise(PEOPLE), adviser("linear").advise(PEOPLE))
    with pytest.raises(InputError, match="damaged or replaced"):
        load_for_run(place, b"", "another run's hash")

    other = zoo.pipeline("logistic", zoo.population(600, 5))
    joblib.dump(other, file)
    with pytest.raises(InputError, match="has changed since the adviser was saved"):
        load_adviser(place)
    with pytest.raises(InputError, match="other scores"):
        load_adviser(place, model=other)
    assert_same(load_adviser(place, model=model).advise(PEOPLE), adviser("linear").advise(PEOPLE))


def test_a_run_passes_what_only_pickle_can_hold_in_memory(tmp_path):
    unwritten = save_for_run(adviser("function"), str(tmp_path), {})
    assert list(pickle.loads(unwritten)) == ["model.pickle"] and not list(tmp_path.glob("*.pickle"))
    loaded = load_for_run(str(tmp_path), unwritten, adviser_hash(str(tmp_path)))
    assert_same(loaded.advise(PEOPLE), adviser("function").advise(PEOPLE))
    with pytest.raises(InputError, match="a run writes no pickle"):
        load_adviser(tmp_path)


def test_a_model_that_checks_its_columns_against_each_other_is_saved(tmp_path):
    def with_ratio(rows):
        return rows[["income", "debt"]].assign(ratio=rows["debt"] / rows["income"])

    def model(rows):
        is_consistent = np.isclose(rows["ratio"], rows["debt"] / rows["income"], rtol=1e-6, atol=0)
        return np.where(is_consistent, 1 / (1 + np.exp(20 * (rows["ratio"] - cut_off))), np.nan)

    cut_off = with_ratio(TRAIN)["ratio"].median()
    rules = {"derived": {"ratio": "debt / income"}}
    adviser = prepare(model, train=with_ratio(TRAIN), actions=ACTIONS, rules=rules, invalidation=None)
    adviser.save(tmp_path)
    advice = load_adviser(tmp_path).advise(with_ratio(PEOPLE)).advice
    assert (advice["status"] == "advised").any()
    pd.testing.assert_frame_equal(advice, adviser.advise(with_ratio(PEOPLE)).advice)
    with pytest.raises(InputError, match="scores none of the made-up rows"):
        load_adviser(tmp_path, model=model)
