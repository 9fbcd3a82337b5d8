"""The principal reasons for a refusal, against direct counts of points and against SHAP."""

import numpy as np
import pandas as pd
import pytest
import shap
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer

from recourse_core import InputError, advise
from recourse_core.data.tables import read_table
from tests.support import zoo

TRAIN = zoo.population(1500, 0)
NUMBERS = ["income", "debt", "hours", "age"]
PEOPLE = zoo.population(200, 1)
KEYS = {"train": TRAIN[NUMBERS], "invalidation": None}
WEIGHTS = {"income": 0.06, "debt": -0.3, "hours": 0.04, "age": 0.05}


def reasons_of(model, people, **keys):
    advice = advise(model, people, **KEYS | keys).advice
    return advice["reasons"][advice["status"] != "approved"]


def just_above(rows, scores):
    accepted = pd.Series(scores)[scores >= 0.5].round(10)
    return rows.iloc[accepted.sort_values(kind="stable").index[: min(len(accepted) // 5, 200)]]


@pytest.mark.parametrize("against", ["cutoff", "all"])
def test_a_scorecards_reasons_are_its_points_lost(against):
    model = make_pipeline(KBinsDiscretizer(6, encode="onehot-dense"), LogisticRegression())
    model.fit(TRAIN[NUMBERS], TRAIN["paid"])

    def points(rows):
        by_bin = model[0].transform(rows[NUMBERS]) * model[1].coef_[0]
        return pd.DataFrame(np.add.reduceat(by_bin, np.cumsum([0, *model[0].n_bins_[:-1]]), axis=1), columns=NUMBERS)

    group = TRAIN if against == "all" else just_above(TRAIN, model.predict_proba(TRAIN[NUMBERS])[:, 1])
    lost = points(group).mean() - points(PEOPLE)
    found = reasons_of(model, PEOPLE, reasons_against=against)
    compared = [row for row in found.index if lost.loc[row].max() > 0]
    assert len(compared) > 100
    for row in compared:
        assert found[row] == lost.loc[row][lost.loc[row] > 0].sort_values(ascending=False).index.tolist()


def test_a_missing_value_loses_the_points_that_the_model_gives_it():
    def model(rows):
        return 1 / (1 + np.exp(3 - 0.1 * rows["income"].fillna(0) - 0.01 * rows["hours"]))

    people = PEOPLE[:1].assign(income=np.nan, hours=15)
    assert reasons_of(model, people).tolist() == [["income", "hours"]]


def test_someone_above_everyones_mean_is_compared_with_those_just_accepted():
    model = zoo.with_score("linear", TRAIN, WEIGHTS, -8)
    person = pd.DataFrame([[52, 3.0, 40, 55]], columns=NUMBERS)
    assert reasons_of(model, person, reasons_against="all")[0] == reasons_of(model, person)[0] != []


def test_a_calibrated_booster_gives_no_reason_that_clearly_helped_by_shap():
    booster = LGBMClassifier(n_estimators=60, num_leaves=12, n_jobs=1, verbose=-1)
    model = CalibratedClassifierCV(booster, method="isotonic", ensemble=False).fit(TRAIN[NUMBERS], TRAIN["paid"])
    group = just_above(TRAIN[NUMBERS], model.predict_proba(TRAIN[NUMBERS])[:, 1])
    background = shap.maskers.Independent(group, max_samples=len(group))
    explainer = shap.TreeExplainer(model.calibrated_classifiers_[0].estimator, background)
    values = pd.DataFrame(explainer.shap_values(PEOPLE[NUMBERS], check_additivity=False), columns=NUMBERS)
    found = reasons_of(model, PEOPLE)
    helped = [values.loc[row, reasons].max() > 0.1 for row, reasons in found.items()]
    agrees = [reasons[0] == values.loc[row].idxmin() for row, reasons in found.items()]
    assert len(found) > 100
    assert np.mean(helped) <= 0.02
    assert np.mean(agrees) >= 0.9


def test_columns_with_one_wording_are_one_reason_and_their_shortfalls_add_up():
    model = zoo.with_score("linear", TRAIN, WEIGHTS, -5.5)
    group = just_above(TRAIN[NUMBERS], zoo.scoring(model)(TRAIN))
    # Each of `hours` and `age` loses 0.6 log-odds, and `income` 0.9.
    person = (group.mean() - pd.Series({"income": 15, "debt": 1, "hours": 15, "age": 12})).to_frame().T
    wording = {"hours": {"text": "Experience", "code": 7}, "age": "Experience"}
    advice = advise(model, person, **KEYS, reasons=wording).advice
    assert (advice["reasons"][0], advice["reason_codes"][0]) == (["Experience", "income"], ["7", None])
    with pytest.raises(InputError, match="two codes"):
        advise(model, person, **KEYS, reasons=wording | {"age": {"text": "Experience", "code": 8}})


def test_a_failed_policy_rule_comes_first_and_stands_alone_if_the_model_accepts():
    model = zoo.with_score("linear", TRAIN, WEIGHTS, -5.5)
    people = pd.DataFrame([[10, 9.0, 59, 79], [89, 9.0, 59, 79], [10, 0.1, 59, 79]], columns=NUMBERS)
    keys = {"policy": ["debt <= 8"], "reasons": {"debt": "Debt is too high"}, "threshold": 0.9}
    assert reasons_of(model, people, **keys).tolist() == [
        ["Debt is too high", "income"],
        ["Debt is too high"],
        ["income"],
    ]


def test_having_no_capital_loss_is_no_reason_on_adult():
    rows = read_table("builtin:adult")[["age", "education_num", "hours_per_week", "capital_loss", "income"]]
    people = rows[6000:6500]
    found = reasons_of("logistic", people, train=rows[:6000], target="income", favourable=">50K")
    assert len(found) > 300 and all(found.map(len))
    assert not any("capital_loss" in reasons for reasons in found)
