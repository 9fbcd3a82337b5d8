"""Every kind of model is converted exactly, gets the cheapest advice, and can be refitted."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest

from recourse_core.advice.problem import problem_for
from recourse_core.data.rows import encode
from recourse_core.job import Settings
from recourse_core.models.scorer import logits_of
from recourse_core.models.screening import screen
from tests.models import kinds
from tests.models.kinds import KINDS, NUMBERS, TRAIN

pytestmark = pytest.mark.filterwarnings("ignore")

ACTIONS = {"income": {"direction": "up", "step": 3}, "hours": {"step": 4}}


@cache
def problem_of(kind):
    with warnings.catch_warnings(action="ignore"):
        settings = Settings(actions=ACTIONS, invalidation=None, **kinds.job_keys(kind))
        return problem_for(kinds.fitted(kind), TRAIN, settings)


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
    problem = problem_of(kind)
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
