"""A model reads each column by its name, and each level by the code that it learnt."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from recourse_core import InputError, prepare
from tests.models.loans import KEYS, NUMBERS, PEOPLE, TRAIN, X, Y, advised, assert_decides_as, catboost
from tests.support import zoo

RANDOM = np.random.default_rng(0)
CODES = RANDOM.integers(0, 4, 600)
INCOMES = RANDOM.normal(50, 12, 600).round(1)
PAID = (np.array([2, -2, 1, -1])[CODES] + (INCOMES - 50) / 10 + RANDOM.normal(0, 0.5, 600) > 0).astype(int)
ON_ARRAYS = {
    "scaled": lambda: make_pipeline(StandardScaler(), LogisticRegression()),
    **{kind: lambda kind=kind: zoo.ESTIMATORS[kind](0) for kind in ("forest", "xgboost", "lightgbm")},
}


def jobs(levels):
    return pd.DataFrame({"job": pd.Series(levels).take(CODES).array, "income": INCOMES})


def booster_on_codes(codes):
    """It stores no levels, like any booster saved before XGBoost 3.1."""

    def matrix(codes, incomes, labels=None):
        names = {"feature_names": ["job", "income"], "feature_types": ["c", "q"]}
        return xgboost.DMatrix(np.column_stack([codes, incomes]), labels, enable_categorical=True, **names)

    booster = xgboost.train({"objective": "binary:logistic", "nthread": 1}, matrix(codes, INCOMES, PAID), 10)
    return booster, lambda codes, incomes: booster.predict(matrix(codes, incomes)) >= 0.5


@pytest.mark.parametrize(
    ("levels", "codes"),
    [
        ([0, 1, 2, 3], [0, 1, 2, 3]),
        ([1, 4, 6, 9], [1, 4, 6, 9]),
        ([10, 20, 30, 40], [0, 1, 2, 3]),
        (["clerk", "farmer", "nurse", "pilot"], [0, 1, 2, 3]),
        (pd.Categorical(["low", "mid", "high", "top"], ["low", "mid", "high", "top"]), [0, 1, 2, 3]),
    ],
)
def test_a_booster_without_stored_levels_gets_the_same_codes_in_every_batch(levels, codes):
    booster, accepts = booster_on_codes(np.array(codes)[CODES])
    table = jobs(levels)
    code_of = dict(zip(levels, codes, strict=True))
    adviser = prepare(booster, **KEYS | {"train": table.assign(paid=PAID), "actions": {"job": {}, "income": {}}})
    assert adviser.about()["engine"] == "trees"
    for people in (table[:40], table[CODES == 3][:20]):
        assert_decides_as(
            lambda rows: accepts([code_of[job] for job in rows["job"]], rows["income"]), adviser.advise(people), people
        )


def test_levels_that_cannot_be_matched_to_a_boosters_codes_are_refused():
    train = jobs(["a", "b", "b", "b"]).assign(paid=PAID)
    with pytest.raises(InputError, match="more levels of 'job'"):
        prepare(booster_on_codes(CODES)[0], **KEYS | {"train": train, "actions": {}})
    lightgbm = LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1).fit(np.column_stack([CODES, INCOMES]), PAID)
    with pytest.raises(InputError, match=r"cannot score the table.*job"):
        prepare(lightgbm, **KEYS | {"train": train, "actions": {}})


@pytest.mark.parametrize("as_file", [False, True])
@pytest.mark.parametrize("levels", [["pilot", "clerk", "nurse", "farmer"], [30, 10, 40, 20]])
@pytest.mark.parametrize("kind", ["xgboost", "lightgbm", "catboost"])
def test_a_model_fitted_on_pandas_categories(kind, levels, as_file):
    typed = jobs(levels).astype({"job": pd.CategoricalDtype(levels)})
    model = catboost(cat_features=["job"]) if kind == "catboost" else zoo.ESTIMATORS[kind](0)
    model.set_params(**{"enable_categorical": True} if kind == "xgboost" else {}).fit(typed, PAID)
    table = (jobs(levels) if as_file else typed)[["income", "job"]]
    people = table[CODES >= 2][:30]
    result = advised(model, people, train=table.assign(paid=PAID), actions={"job": {}})
    assert_decides_as(lambda rows: model.predict(rows[list(typed)].astype(typed.dtypes)) == 1, result, people)


@pytest.mark.parametrize("kind", ["lightgbm", "lightgbm on an array", "catboost"])
def test_a_coded_category_beside_a_float(kind):
    table = jobs([0, 1, 2, 3])
    if kind == "catboost":
        model = catboost().fit(table, PAID, cat_features=["job"])
    else:
        given = table if kind == "lightgbm" else table.to_numpy()
        model = zoo.ESTIMATORS["lightgbm"](0).fit(given, PAID, categorical_feature=[0])
    result = advised(model, table[:30], train=table.assign(paid=PAID), actions={"job": {}})
    assert_decides_as(lambda rows: model.predict(rows) == 1, result, table[:30])
    assert set(result.advice["cost"].dropna()) == {1}


@pytest.mark.parametrize("kind", [*ON_ARRAYS, "catboost", "function"])
@pytest.mark.parametrize("key", [0, "0"])
def test_columns_called_0_and_1(kind, key):
    train = TRAIN.set_axis(range(5), axis=1)
    people = PEOPLE.set_axis(range(4), axis=1)

    def function(rows):
        return expit((rows[0] - 60.5) / 10)

    model = function if kind == "function" else ON_ARRAYS.get(kind, catboost)().fit(X.to_numpy(), Y)
    result = advised(model, people, train=train, target=4, actions={key: {"direction": "up"}})
    accepts = (lambda rows: rows[0] > 60) if kind == "function" else lambda rows: model.predict(rows.to_numpy()) == 1
    assert_decides_as(accepts, result, people)


def test_catboost_fitted_on_an_array_reads_a_table_with_names():
    model = catboost().fit(X.to_numpy(), Y)
    assert_decides_as(lambda rows: model.predict(rows.to_numpy()) == 1, advised(model))


@pytest.mark.parametrize("kind", ON_ARRAYS)
def test_a_model_fitted_on_an_array_notices_columns_in_another_order(kind):
    model = ON_ARRAYS[kind]().fit(X.to_numpy(), Y)
    swapped = TRAIN[["debt", "income", "hours", "age", "paid"]]
    with pytest.raises(InputError, match=r"in another order.*'debt'.*list the model's `columns`"):
        advised(model, train=swapped)
    for result in (advised(model), advised(model, train=swapped, columns=NUMBERS)):
        assert_decides_as(lambda rows: model.predict(rows.to_numpy()) == 1, result)


def test_xgboosts_linear_booster():
    parameters = {"objective": "binary:logistic", "booster": "gblinear", "nthread": 1}
    booster = xgboost.train(parameters, xgboost.DMatrix(X, Y), 30)
    adviser = prepare(booster, **KEYS)
    assert adviser.about()["engine"] == "linear"
    assert_decides_as(lambda rows: booster.predict(xgboost.DMatrix(rows)) >= 0.5, adviser.advise(PEOPLE))


@pytest.mark.parametrize("names_its_columns", [True, False])
def test_advice_changes_a_column_that_the_model_reads_only_through_a_ratio(names_its_columns):
    train, people = (rows.assign(burden=rows["debt"] / rows["income"]) for rows in (TRAIN, PEOPLE[:12]))
    read = ["burden", "hours"]
    given = (lambda rows: rows[read]) if names_its_columns else (lambda rows: rows[read].to_numpy())
    model = LogisticRegression(C=100, class_weight="balanced").fit(given(train), Y)
    rules = {"derived": {"burden": "debt / income"}}
    result = advised(model, people, train=train, columns=read, actions={"debt": {"direction": "down"}}, rules=rules)
    assert_decides_as(lambda rows: model.predict(given(rows)) == 1, result, people[read])
    after = result.counterfactuals
    np.testing.assert_allclose(after["burden"], after["debt"] / people["income"][after["row"]].to_numpy(), atol=1e-6)
