"""Every kind of model is converted exactly, gets the cheapest advice, and can be refitted."""

import warnings
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest

from recourse_core import prepare
from recourse_core.data.rows import encode
from recourse_core.models import storage
from recourse_core.models.scorer import logits_of
from recourse_core.models.screening import screen
from recourse_core.models.training import Draw
from recourse_core.promise.refits import Labelled, Refitter
from tests.models import kinds
from tests.models.kinds import KINDS, NUMBERS, TRAIN
from tests.support import oracle, zoo

pytestmark = pytest.mark.filterwarnings("ignore")

ACTIONS = {"income": {"direction": "up", "step": 3}, "hours": {"step": 4}}
# Networks, and several heads that are each additive.
WITHOUT_EXACT_ENGINE = (
    *("a network after a power", "a network after bins"),
    *("calibrated folds of bins", "logistic bands", "an EBM's bands"),
)


def prepared(kind, **keys):
    with warnings.catch_warnings(action="ignore"):
        return prepare(kinds.fitted(kind), train=TRAIN, actions=ACTIONS, **kinds.job_keys(kind) | keys)


@cache
def adviser_of(kind):
    return prepared(kind, invalidation=None)


def odd_rows():
    """Every training value and the doubles beside it, values far outside the range, gaps, and the special code."""
    random = np.random.default_rng(0)
    rows = kinds.population(600, 1)
    for name in NUMBERS:
        known = TRAIN[name].dropna().unique().astype(float)
        near = np.concatenate([known, np.nextafter(known, np.inf), np.nextafter(known, -np.inf), known + 0.5])
        rows[name] = random.choice(near, len(rows))
    far = [(name, value) for name in NUMBERS for value in (-1e5, -50, kinds.NO_RECORD, -1, 0, 1e-7, 500, 1e6, np.nan)]
    for row, (name, value) in enumerate(far):
        rows.loc[row, name] = value
    return rows


@pytest.mark.parametrize("kind", KINDS)
def test_the_converted_model_scores_like_the_real_one(kind):
    problem = adviser_of(kind).problem
    model = problem.model
    assert model.conversion.cause is None
    assert type(model.scorer).__name__ == KINDS[kind][0]
    rows = encode(problem.schema, pd.concat([TRAIN, odd_rows()]))[0]
    scores = screen(model, rows, {})[0]
    logits = logits_of(model.scorer, rows)
    is_scored = np.isfinite(scores)
    assert is_scored.mean() > 0.85
    beyond = (logits - model.acceptance.threshold_logit)[is_scored]
    is_clear = np.abs(beyond) > max(model.margin, 1e-9)
    np.testing.assert_array_equal((beyond > 0)[is_clear], model.acceptance.accepts(scores[is_scored])[is_clear])
    if model.conversion.gives_scores:
        is_single = model.margin > 0
        tolerance = {"rtol": 1e-5 if is_single else 1e-9, "atol": 1e-5 if is_single else 2e-9}
        np.testing.assert_allclose(model.acceptance.scores(logits)[is_scored], scores[is_scored], **tolerance)


@pytest.mark.parametrize("kind", KINDS)
def test_advice_costs_what_brute_force_finds(kind):
    people = kinds.population(60, 2)[zoo.COLUMNS].dropna()
    people = people[~kinds.accepts(kind, people)].head(4)
    advice = adviser_of(kind).advise(people).advice
    least = [
        oracle.brute_force(partial(kinds.accepts, kind), TRAIN, person, ACTIONS) for _, person in people.iterrows()
    ]
    assert np.isfinite(least).any()
    is_network = KINDS[kind][0] == "CurvedNetwork"
    np.testing.assert_allclose(advice["cost"].fillna(np.inf), least, rtol=0.1 if is_network else 1e-9)
    has_exact_engine = adviser_of(kind).about()["engine"] in ("linear", "additive", "trees")
    assert has_exact_engine or kind in WITHOUT_EXACT_ENGINE
    assert not has_exact_engine or (advice["proved"] | (advice["status"] == "impossible")).all()


def refit_of(kind, rows):
    plan = adviser_of(kind).plan
    problem = plan.problem
    return Refitter(problem, None).refits(Labelled(TRAIN, problem.train, problem.labels), [Draw(rows, 0)])[0]


@pytest.mark.parametrize(
    "kind",
    [
        *("Scorecard", "points", "BinningProcess", "category_encoders", "formula", "GLM", "Probit", "OLS"),
        *("calibrated folds", "a logged target", "LightGBM's bands", "imbalanced-learn"),
    ],
)
def test_a_refit_on_the_same_rows_is_the_same_model(kind):
    problem = adviser_of(kind).problem
    refit = refit_of(kind, np.arange(len(TRAIN)))
    today = logits_of(problem.model.scorer, problem.train)
    np.testing.assert_allclose(logits_of(refit.scorer, problem.train), today, atol=1e-6)


@pytest.mark.parametrize(
    "kind", ["EBM with pairs", "CatBoost's categories", "an isotonic frozen booster", "CatBoost's amounts", "Gamma"]
)
def test_a_refit_on_other_rows_is_converted_and_differs(kind):
    problem = adviser_of(kind).problem
    refit = refit_of(kind, np.arange(350))
    assert type(refit.scorer) is type(problem.model.scorer)
    today, refitted = (logits_of(scorer, problem.train) for scorer in (problem.model.scorer, refit.scorer))
    assert 0.6 < np.corrcoef(today, refitted)[0, 1] < 0.999


@pytest.mark.parametrize("kind", ["GLM", "Ridge"])
def test_a_promise_is_calibrated(kind):
    people = kinds.population(30, 2)[zoo.COLUMNS]
    advice = prepared(kind, invalidation=0.2).advise(people).advice
    advised = advice[advice["status"] == "advised"]
    assert len(advised) > 5
    assert (advised["cost"] >= advised["cheapest_cost"]).all()
    assert (advised["cost"] > advised["cheapest_cost"]).any()


@pytest.mark.parametrize("kind", ["splines", "CatBoost's categories", "isotonic folds", "a network after a power"])
def test_a_converted_model_is_stored_without_pickle(kind):
    problem = adviser_of(kind).problem
    stored = storage.from_bytes(storage.to_bytes(problem.model.scorer))
    np.testing.assert_array_equal(logits_of(stored, problem.train), logits_of(problem.model.scorer, problem.train))
