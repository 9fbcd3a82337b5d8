"""The compiled bounds on followers and rules, against `RowBounds.complete`."""

import numpy as np
import pytest
from numba import njit

from recourse_core.advice.problem import problem_for
from recourse_core.job import Settings
from recourse_core.search.rule_bounds.evaluation import Evaluator, evaluate, turn_to
from recourse_core.search.rule_bounds.program import compile_rules
from tests.support import zoo

FORMULAS = {
    "ratio": ("debt / income", lambda rows: (rows.debt / rows.income).round(3)),
    "gap": ("abs(hours - 35) ** 2 - 2 * debt", lambda rows: (rows.hours - 35) ** 2 - 2 * rows.debt),
    "scaled": ("log1p(ratio) * max(hours, 30)", lambda rows: np.log1p(rows.ratio) * rows.hours.clip(30)),
    "risky": ("sqrt(income - 9) / (hours - 9)", lambda rows: np.sqrt(rows.income - 9) / (rows.hours - 9)),
}
ACTIONS = {
    "income": {"min": 0},
    "debt": {"step": 0.1},
    "hours": {"min": 5},
    "age": {"max_change": 8},
    "grade": {"order": zoo.GRADES},
    "home": {},
}
RULES = {
    "derived": {name: text for name, (text, _) in FORMULAS.items()},
    "linked": [{"column": "grade", "moves": "age", "by": 3}],
    "require": ["income < 3 * hours", "home == 'own' or floor(debt) <= 7"],
}


@njit
def bounds_over(rules, person):
    turn_to(rules, person)
    return evaluate(rules)


@pytest.mark.parametrize("debt_type", ["float64", "float32"])
def test_bounds_hold_every_point_of_a_box_and_are_exact_at_one(debt_type):
    train = zoo.population(400, 0)
    train["debt"] = train["debt"].mask(train.index % 9 == 0)
    for name, (_, formula) in FORMULAS.items():
        train[name] = formula(train)
    train = train.astype({"debt": debt_type})
    keys = {"actions": ACTIONS, "rules": RULES, "policy": ["ratio <= 0.3 or grade != 'school'"]}
    problem = problem_for(lambda rows: rows.income / 200, train.drop(columns="paid"), Settings(**keys))
    row_bounds = problem.task(problem.train.take(slice(40))).row_bounds
    rules = Evaluator.of(compile_rules(row_bounds))
    followers = [problem.action_set.touched.tolist().index(position) for position in rules.program.follower_positions]
    random = np.random.default_rng(0)
    verdicts = set()
    for person in range(len(row_bounds)):
        owners = np.full(30, person)
        factual = row_bounds.factual[owners]
        drawn = row_bounds.low[owners] + random.random(factual.shape) * (row_bounds.high - row_bounds.low)[owners]
        drawn = factual + random.choice([0.1, 1]) * (drawn - factual) * (random.random(factual.shape) < 0.6)
        points = row_bounds.snap(owners, np.where(problem.action_set.cost_table.levels > 0, drawn.round(), drawn))
        touched, keeps = row_bounds.complete(owners, points)
        for picks in [[at] for at in range(20)] + [[0, 1], [2, 3, 4], list(range(30))]:
            rules.low[:] = points[picks].min(axis=0)
            rules.high[:] = points[picks].max(axis=0)
            may_hold, doubtful_step = bounds_over(rules, person)
            verdicts.add((may_hold, doubtful_step < 0))
            assert may_hold >= keeps[picks].any()
            assert (doubtful_step < 0) <= keeps[picks].all()
            found = rules.results[rules.program.follower_steps]
            values = touched[picks][keeps[picks]][:, followers]
            assert not ((values < found["low"] - 1e-12) | (values > found["high"] + 1e-12)).any()
            if len(picks) == 1:
                assert may_hold == (doubtful_step < 0) == keeps[picks[0]]
                np.testing.assert_array_equal(found["low"], found["high"])
    assert verdicts == {(False, False), (True, False), (True, True)}
