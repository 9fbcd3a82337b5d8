"""The search and the ranges that linear models get, against trying every point."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from recourse_core import prepare
from recourse_core.advice.batch import Batch
from recourse_core.advice.plan import plan_job
from recourse_core.api import adviser_for
from recourse_core.data.tables import BUILT_IN
from recourse_core.job import load_job
from recourse_core.promise.safety import ForecastSurface, Outlook
from tests.support import zoo

TRAIN = zoo.population(800, 0)
ACTIONS = {
    "income": {"max_change": 60, "precision": 2},
    "debt": {"direction": "down", "precision": 0.5},
    "hours": {"max_change": 15, "precision": 3},
    "home": {},
}
JOBS = {
    "plain": {},
    "two changes": {"rules": {"max_changes": 2}},
    "a rule": {"rules": {"require": ["income <= 2 * hours"]}},
    "two sources": {"recent": zoo.population(600, 2)},
}


@pytest.fixture(scope="module", params=JOBS)
def advised(request):
    job = {"target": "paid", "favourable": 1, "actions": ACTIONS, "invalidation": 0.1, "refits": 10}
    adviser = prepare(zoo.pipeline("logistic", TRAIN), train=TRAIN, **job, **JOBS[request.param])
    task = next(adviser._tasks(Batch.of_applicants(adviser.problem, zoo.population(60, 1))))[0]
    return adviser, task, adviser.driver.advise(task, adviser.promise.pirr.secure)


def safeties(adviser, task, person, points):
    """As a share of the needed safety, from scoring every refit."""
    search = adviser.promise.pirr.search
    surfaces = [ForecastSurface(forecast, task) for forecast in search.forecasts]
    return np.divide(*Outlook.at(surfaces, np.full(len(points), person), points)).min(axis=1) / search.enough


def least_safe_costs(adviser, task):
    bounds = task.row_bounds
    least = np.full(len(task), np.inf)
    for person, counts in enumerate(bounds.value_counts(task.everyone).astype(int)):
        numbers = np.indices(counts).reshape(len(counts), -1).T
        owners = np.full(len(numbers), person)
        points = bounds.numbered_values(owners, numbers)
        is_good = bounds.allows(owners, points) & (safeties(adviser, task, person, points) >= 1)
        least[person] = bounds.cost(owners, points).min(where=is_good, initial=np.inf)
    return least


def test_promised_advice_is_nearly_the_cheapest_allowed_point_that_is_safe(advised):
    adviser, task, verified = advised
    least = least_safe_costs(adviser, task)
    can_be_safe = np.isfinite(least)
    assert can_be_safe.sum() > 10 and verified.is_met[can_be_safe].mean() > 0.9
    both = can_be_safe & verified.is_met
    # Whoever runs into a rule is searched by a table of single moves, which is coarser.
    allowed = 1.12 if task.action_set.reads else 1.03
    assert verified.advice.costs[both].sum() <= allowed * least[both].sum()


def test_stopping_at_the_needed_safety_promises_as_much_as_seeking_every_level(advised):
    """The replays seek every level."""
    adviser, task, verified = advised
    pirr = adviser.promise.pirr
    thorough = adviser.driver.advise(task, replace(pirr, search=replace(pirr.search, enough=np.inf)).secure)
    assert (thorough.is_met == verified.is_met).all()
    assert np.nansum(thorough.advice.costs) == pytest.approx(np.nansum(verified.advice.costs), rel=0.005)


def test_every_corner_of_a_range_is_as_safe_as_promised(advised):
    """Safe points form a convex set, so the corners speak for the whole box."""
    adviser, task, verified = advised
    met = np.flatnonzero(verified.is_met)
    points = verified.advice.points[met]
    ranges = adviser._range_finder.ranges(task, met, points, verified.is_met[met])
    assert (ranges.holds_promise & (ranges.low < ranges.high).any(axis=1)).mean() > 0.6
    for at in np.flatnonzero(ranges.holds_promise):
        corners = np.array([points[at], *product(*zip(ranges.low[at], ranges.high[at], strict=True))])
        found = safeties(adviser, task, met[at], corners)
        assert found.min() >= min(found[0], 1) - 1e-9


def test_a_cheap_switch_of_level_does_not_keep_anyone_from_the_one_that_is_safe():
    job = load_job(BUILT_IN / "adult.yaml")
    coarse = {"capital_gain": 6000, "hours_per_week": 5}
    actions = job.actions | {name: job.actions[name].model_copy(update={"step": step}) for name, step in coarse.items()}
    plan = plan_job(job.model_copy(update={"actions": actions, "invalidation": 0.2, "refits": 4}))
    adviser = adviser_for(plan)
    task = next(adviser._tasks(Batch.of_applicants(adviser.problem, plan.held_out[:400])))[0]
    is_met = adviser.driver.advise(task, adviser.promise.pirr.secure).is_met
    can_be_safe = np.isfinite(least_safe_costs(adviser, task))
    assert can_be_safe.sum() > 20 and is_met[can_be_safe].all()
