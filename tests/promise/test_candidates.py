"""Scoring refits side by side, and the candidates that are found from them."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from recourse_core.advice.problem import problem_for
from recourse_core.job import Settings
from recourse_core.promise.frontier import FrontierSearch
from recourse_core.promise.refits import Refitter
from recourse_core.promise.safety import LINEAR_SHRINKAGE, Forecast, RefitEnsemble
from recourse_core.search.driver import Driver
from tests.support import zoo

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def ensemble(problem, models):
    return RefitEnsemble([Refitter(problem, None).bound(model, "versions") for model in models])


@pytest.mark.parametrize("kinds", [["logistic"] * 3, ["relu"] * 3, ["relu", "tanh", "logistic", "lightgbm", "relu"]])
def test_an_ensemble_gives_each_models_own_scores(kinds):
    models = [zoo.pipeline(kind, zoo.population(300, seed), seed) for seed, kind in enumerate(kinds)]
    settings = Settings(target="paid", favourable=1, actions={"debt": {}, "home": {}})
    problem = problem_for(models[0], zoo.population(300, 0), settings)
    task = problem.task(problem.train.take(slice(20)))
    points = np.column_stack([task.row_bounds.factual[:, 0] + 1.37, task.everyone % 3])
    real = np.column_stack([logit(zoo.scoring(each)(task.row_bounds.frame(task.everyone, points))) for each in models])
    np.testing.assert_allclose(ensemble(problem, models).around(task).margins(task.everyone, points), real, atol=1e-4)


@pytest.mark.parametrize("doubt", [0.05, 0.5])
def test_candidates_are_nearly_as_cheap_for_their_safety_as_brute_force(doubt):
    """`strong` gains more today, and the refits dispute it by `doubt`."""
    random = np.random.default_rng(0)
    train = pd.DataFrame(random.normal(size=(200, 2)), columns=["strong", "steady"])
    weights = np.array([1.0, 0.8, 0.0]) + random.normal(size=(24, 3)) * [doubt, 0.03, 0.15]
    today, *refits = (
        zoo.with_score("linear", train, dict(zip(train, each[:2], strict=True)), each[2] - 2)
        for each in [weights.mean(axis=0), *weights]
    )
    actions = {name: {"max": 9} for name in train}
    problem = problem_for(today, pd.concat([train * 0, train]), Settings(favourable=1, actions=actions))
    task = problem.task(problem.train.take(slice(1)))
    forecast = Forecast(ensemble(problem, [today]), ensemble(problem, refits), 0.2, 0.2, 0.0, np.inf)
    levels = np.array([1.5, 1.8, 2.1, 2.4])
    frontier = FrontierSearch(Driver(), [forecast], levels).run(task, None)

    grid = np.stack(np.meshgrid(*[np.linspace(0, 5, 251)] * 2), axis=-1).reshape(-1, 2)
    logits = grid @ weights[:, :2].T + weights[:, 2] - 2
    variances = (1 - LINEAR_SHRINKAGE) * logits.var(axis=1, ddof=1) + LINEAR_SHRINKAGE * 0.2**2
    grid_safety = logits.mean(axis=1) / np.sqrt(variances)
    grid_costs = grid @ task.action_set.cost_table.rate
    for level in levels:
        chosen = np.flatnonzero(frontier.safeties[:, 0] >= level)[0]
        assert frontier.candidates.costs[chosen] == pytest.approx(grid_costs[grid_safety >= level].min(), rel=0.06)
        strong, steady = frontier.candidates.points[chosen]
        assert (steady > strong) == (doubt == 0.5)
