"""Scoring refits side by side, and the ascent that builds ladders from them."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from recourse_core.job import Settings
from recourse_core.models.adapter import adapt
from recourse_core.models.model import bind
from recourse_core.models.panel import Panel
from recourse_core.robustness.ascent import Ascent
from recourse_core.search.last_step import settle
from recourse_core.search.nearest import Nearest
from recourse_core.stages.problem import problem_for
from tests.core import zoo

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def opened(problem, models):
    return [bind(adapt(model), problem.model.sample).scorer for model in models]


@pytest.mark.parametrize("kinds", [["logistic"] * 3, ["relu"] * 3, ["relu", "tanh", "logistic", "logistic", "relu"]])
def test_a_panel_gives_each_models_own_scores_and_slopes(kinds):
    train = zoo.population(300, 0)
    models = [zoo.pipeline(kind, zoo.population(300, seed), seed) for seed, kind in enumerate(kinds)]
    problem = problem_for(models[0], train, Settings(target="paid", favourable=1, actions={"debt": {}, "home": {}}))
    task, scorers = problem.task(problem.train.take(slice(20))), opened(problem, models)
    points = np.column_stack([task.moves.own[:, 0] + 1.37, task.everyone % 3])

    def real(points):
        return np.column_stack([logit(zoo.scoring(each)(task.moves.frame(task.everyone, points))) for each in models])

    surface = Panel.of(scorers).around(task.moves.rows)
    logits, slopes = surface.linearised(task.everyone, task.space.columns, points)
    np.testing.assert_allclose(logits, real(points), atol=1e-4)
    np.testing.assert_allclose(surface.logits(task.everyone, task.space.columns, points), logits)
    differences = (real(points + np.array([1e-6, 0])) - real(points)) / 1e-6
    np.testing.assert_allclose(np.broadcast_to(slopes[:, :, 0], logits.shape), differences, atol=1e-3)


@pytest.mark.parametrize("doubt", [0.05, 0.5])
def test_the_ascent_is_nearly_as_cheap_for_its_safety_as_brute_force(doubt):
    """`strong` gains more today, and the refits dispute it by `doubt`."""
    random = np.random.default_rng(0)
    train = pd.DataFrame(random.normal(size=(200, 2)), columns=["strong", "steady"])
    weights = np.array([1.0, 0.8, 0.0]) + random.normal(size=(24, 3)) * [doubt, 0.03, 0.15]
    today, *designs = (
        zoo.with_score("linear", train, dict(zip(train, each[:2], strict=True)), each[2] - 2)
        for each in [weights.mean(axis=0), *weights]
    )
    actions = {name: {"max": 9} for name in train}
    problem = problem_for(today, pd.concat([train * 0, train]), Settings(favourable=1, actions=actions))
    task = problem.task(problem.train.take(slice(1)))
    ascent = Ascent.of(problem.model.scorer, [opened(problem, designs)], 0.0)
    who, points, safety = ascent.path(task, settle(task, Nearest().propose(task)).points)

    grid = np.stack(np.meshgrid(*[np.linspace(0, 5, 251)] * 2), axis=-1).reshape(-1, 2)
    logits = grid @ weights[:, :2].T + weights[:, 2] - 2
    grid_safety, grid_costs = logits.mean(axis=1) / logits.std(axis=1, ddof=1), grid @ task.space.prices.rate
    useful = (safety > 1.2) & (safety < 2.5)
    assert useful.sum() >= 3
    for level, cost in zip(safety[useful], task.moves.cost(who, points)[useful], strict=True):
        assert cost == pytest.approx(grid_costs[grid_safety >= level].min(), rel=0.06)
    assert (points[useful, 1] > points[useful, 0]).all() == (doubt == 0.5)
