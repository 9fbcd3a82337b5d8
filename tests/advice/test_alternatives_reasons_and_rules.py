"""Alternatives, reasons, costs, rules and limits."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import log_expit

from recourse_core import InputError, advise
from recourse_core.actions.costs import comparison_weights
from recourse_core.job import Comparison, load_job
from tests.support import zoo

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

TRAIN = zoo.population(800, 0)
NUMBERS = TRAIN[["income", "debt", "hours", "age"]]
KEYS = {"train": TRAIN, "target": "paid", "favourable": 1, "invalidation": None}


@pytest.mark.parametrize("kind", ["logistic", "mlp", "boosted"])
def test_alternatives_use_other_columns_and_have_their_own_bounds(kind):
    actions = {"income": {"max": 200}, "debt": {}, "hours": {}, "age": {}}
    keys = KEYS | {"invalidation": 0.1, "refits": 9, "training": {"trees": 30, "steps": 100}}
    result = advise(kind, TRAIN[:60], actions=actions, alternatives=3, **keys)
    pd.testing.assert_frame_equal(result.advice, advise(kind, TRAIN[:60], actions=actions, **keys).advice)
    more = result.alternatives
    assert len(more) > 5
    assert more["row"].tolist() == result.alternative_counterfactuals["row"].tolist()
    assert (more["advised_score"] >= 0.5).all()
    assert (more["invalidation_bound"][more["status"] == "advised"] == 0.1).all()
    for row, pieces in more.groupby("row"):
        columns = [change["column"] for each in [result.advice["changes"][row], *pieces["changes"]] for change in each]
        assert len(columns) == len(set(columns))
        assert pieces["alternative"].tolist() == list(range(1, len(pieces) + 1))


@pytest.mark.parametrize("kind", ["linear", "network", "function"])
def test_reasons_rank_the_shortfall_against_those_just_accepted(kind):
    weights = {"income": 0.06, "debt": -0.3, "hours": 0.04, "age": 0.05}
    model = zoo.with_score(kind, NUMBERS, weights, -5.5)
    scores = pd.Series(zoo.scoring(model)(NUMBERS))
    peers = NUMBERS.loc[scores[scores >= 0.5].nsmallest((scores >= 0.5).sum() // 5).index]
    people = pd.DataFrame([[45, 1.0, 12, 18], [12, 12.0, 59, 70], [89, 0.1, 59, 79]], columns=list(weights))
    keys = {"favourable": 1, "invalidation": None, "reasons": {"age": "Too young"}}
    advice = advise(model, people, train=NUMBERS, actions={"hours": {"max_change": 1}}, **keys).advice
    assert advice["status"].tolist() == ["impossible", "impossible", "approved"]
    for row in (0, 1):
        harm = ((peers.mean() - people.iloc[row]) * pd.Series(weights)).sort_values(ascending=False)
        assert advice["reasons"][row] == harm[harm > 0].rename({"age": "Too young"}).index.tolist()
    assert advice["reasons"][2] == []


def test_two_conditions_that_must_both_hold_are_both_reasons_and_both_advised():
    def model(rows):
        return ((rows["income"] >= 70) & (rows["hours"] >= 45)) * 1.0

    result = advise(
        model, TRAIN[:1].assign(income=20, hours=20), actions={"income": {}, "hours": {}, "debt": {}}, **KEYS
    )
    assert sorted(result.advice["reasons"][0]) == ["hours", "income"]
    assert [(change["column"], change["to"]) for change in result.advice["changes"][0]] == [
        ("income", "70"),
        ("hours", "45"),
    ]


def test_comparisons_give_the_bradley_terry_optimum_and_no_free_column():
    answers = [("a", "b", 8), ("b", "a", 2), ("b", "c", 30), ("a", "c", 5)]

    def loss(skill):
        games = sum(
            count * log_expit(skill["abcd".index(won)] - skill["abcd".index(lost)]) for won, lost, count in answers
        )
        return -games - (log_expit(skill) + log_expit(-skill)).sum() / 2

    strengths = np.exp(minimize(loss, np.zeros(4), tol=1e-10).x)
    weights = comparison_weights(
        list("abcd"), [Comparison(harder=won, easier=lost, count=n) for won, lost, n in answers]
    )
    np.testing.assert_allclose(list(weights.values()), strengths / strengths.mean(), rtol=1e-3)
    assert min(weights.values()) > 0


@pytest.mark.parametrize(("harder", "easier"), [("income", "hours"), ("hours", "income")])
def test_advice_avoids_the_column_judged_harder(harder, easier):
    model = zoo.with_score("linear", NUMBERS, {"income": 0.1, "debt": 0, "hours": 0.15, "age": 0}, -8)
    keys = {"cost": "pfc", "comparisons": [{"harder": harder, "easier": easier, "count": 20}], "favourable": 1}
    result = advise(
        model,
        NUMBERS[:1].assign(income=30, hours=20),
        train=NUMBERS,
        actions={"income": {}, "hours": {}},
        invalidation=None,
        **keys,
    )
    assert [change["column"] for change in result.advice["changes"][0]] == [easier]


def test_a_derived_column_keeps_the_rounding_that_it_has_in_train():
    train = TRAIN.assign(ratio=(TRAIN["debt"] / TRAIN["income"]).round(2))
    rules = {"derived": {"ratio": "debt / income"}}
    after = advise(
        "logistic", train[:30], actions={"income": {}, "debt": {}}, rules=rules, **KEYS | {"train": train}
    ).counterfactuals
    assert after["ratio"].tolist() == (after["debt"] / after["income"]).round(2).tolist()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"alternatives": 21}, "alternatives: .* 20"),
        ({"treshold": 0.4}, "treshold: unknown key .did you mean 'threshold'"),
        ({"favourable": "yes"}, "'yes' is not an outcome of 'paid'"),
        ({"favourable": None}, "say which of"),
        ({"method": "nearst"}, "did you mean 'nearest'"),
        ({"groups": ["sex"]}, "`applicants` has no column 'sex'"),
        ({"actions": {"home": {"direction": "up"}}}, "need the levels' `order`"),
        ({"actions": {"home": {"values": ["Own"]}}}, "no level 'Own' .did you mean 'own'"),
        ({"actions": {"home": {"max": 3}}}, "min, max, .* are for numbers"),
        ({"actions": {"income": {"step": 10, "max_change": 5}}}, "less than one step"),
        ({"rules": {"derived": {"debt": "income / 2"}}}, "the formula disagrees with"),
        ({"rules": {"derived": {"debt": "__import__('os').getcwd()"}}}, "is not allowed"),
        ({"rules": {"require": ["income + 3"]}}, "must compare with"),
        ({"rules": {"require": ["incom <= 3"]}}, "did you mean 'income'"),
        ({"rules": {"linked": [{"column": "age", "moves": "hours"}, {"column": "hours", "moves": "age"}]}}, "circle"),
        ({"rules": {"one_hot": {"group": ["income", "paid"]}}}, "values other than 0 and 1"),
        ({"train": pd.DataFrame(np.zeros((2, 2001))).add_prefix("x").assign(paid=[0, 1])}, "limit is 2,000"),
    ],
)
def test_bad_settings_are_named(keys, message):
    with pytest.raises(InputError, match=message):
        advise("logistic", TRAIN, **KEYS | keys)


def test_a_job_file_keeps_words_and_codes_as_written(tmp_path):
    text = "train: data/a.csv\nfavourable: yes\nactions:\n  postcode: {values: [010, no, true, 7]}\n  2024:\n"
    (tmp_path / "job.yaml").write_text(text)
    job = load_job(tmp_path / "job.yaml")
    assert (job.train, job.favourable) == (str(tmp_path / "data/a.csv"), "yes")
    assert job.actions["postcode"].values == ["010", "no", True, 7]
    assert "2024" in job.actions
    (tmp_path / "job.yaml").write_text(text + "train: b.csv\n")
    with pytest.raises(InputError, match="'train' is given twice"):
        load_job(tmp_path / "job.yaml")
