"""Scoring trees by tables, and by walking them, against the user's own model."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from scipy.special import logit

from recourse_core.advice.problem import problem_for
from recourse_core.job import Settings
from recourse_core.models import forest
from tests.support import zoo


@pytest.mark.parametrize(("leaves", "has_tables"), [(2, True), (64, True), (65, False)])
def test_tables_and_walks_both_give_the_models_scores(leaves, has_tables, monkeypatch):
    random = np.random.default_rng(0)
    train = zoo.population(1500, 0).astype({"home": "category", "grade": "category"})
    train.loc[random.random(len(train)) < 0.2, "debt"] = np.nan
    model = LGBMClassifier(n_estimators=9, num_leaves=leaves, min_child_samples=2, min_data_per_group=5, verbose=-1)
    model.fit(train.drop(columns="paid"), train["paid"])
    actions = {name: {} for name in ("income", "debt", "home")}
    problem = problem_for(model, train, Settings(target="paid", favourable=1, actions=actions))
    task = problem.task(problem.train.take(slice(30)))

    # Each person has more points than one group holds, and they change a few columns at a time.
    owners = np.repeat(task.everyone, 70)
    own = task.row_bounds.factual[owners]
    others = problem.train.values[random.integers(len(train), size=len(owners))][:, problem.action_set.columns]
    points = np.where((random.random(own.shape) < 0.3) & ~np.isnan(own + others), others, own)
    real = logit(model.predict_proba(task.row_bounds.frame(owners, points))[:, 1])
    by_tables = task.logits(owners, points)[0]
    assert (task.surface.tables is not None) == has_tables
    monkeypatch.setattr(forest, "LEAST_FOR_TABLES", np.inf)
    by_walks = task.under(task.scorer).logits(owners, points)[0]
    np.testing.assert_allclose(by_tables, real, atol=1e-9)
    assert (by_tables == by_walks).all()
