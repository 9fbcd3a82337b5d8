"""The quick paths for linear models, small networks and wide tables, each against the general path beside it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from recourse_core import prepare
from recourse_core.data.rows import encode
from recourse_core.search.engines import BLACK_BOX
from recourse_core.search.solvers import gradient, single_moves
from recourse_core.search.solvers.additive import linear
from recourse_core.search.solvers.shortcuts import shifted
from recourse_core.search.solvers.small_networks.solver import search_small_network
from tests.support import zoo

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def table_of(width, seed):
    random = np.random.default_rng(seed)
    values = random.normal(size=(600, width))
    odds = values @ (random.normal(size=width) / np.arange(1, width + 1) ** 0.5) + 0.3 * values[:, 0] * values[:, 1]
    return pd.DataFrame(values.round(2)).add_prefix("x"), odds > 0.5


def task_for(model, table, actions, count=60, **keys):
    problem = prepare(model, train=table, favourable=True, actions=actions, invalidation=None, **keys).problem
    task = problem.task(problem.train)
    return task.take(np.flatnonzero(task.factual_logits() < 0)[:count])


@pytest.mark.parametrize("seed", range(6))
def test_the_knapsack_in_price_order_costs_what_the_general_one_does(seed):
    table, labels = table_of(7, seed)
    random = np.random.default_rng(seed)
    grids = [{"precision": 0}, {"precision": 0.1}, {"step": 0.7}, {"step": 0.03}, {"step": 0.2, "min_change": 0.5}]
    actions = {name: grids[random.integers(5)] | {"max_change": random.uniform(0.8, 2)} for name in table}
    task = task_for(LogisticRegression().fit(table, labels), table, actions)
    quick = linear.search_linear(task)
    np.testing.assert_allclose(quick.costs(task), linear._search_any_costs(task).costs(task), rtol=1e-6)
    assert quick.proved.all()
    assert task.row_bounds.allows(task.everyone, quick.points)[quick.found].all()


def test_numbers_of_nearly_one_price_end_unproved_but_all_but_least():
    table, _ = table_of(30, 0)
    weights = (1 + np.random.default_rng(0).uniform(0, 1e-5, 30)) / table.std()
    model = zoo.with_score("linear", table, dict(weights), -2.0003)
    task = task_for(model, table, {name: {"step": 0.001} for name in table}, count=5)
    # Every column gains 1 for a cost of 1, so no advice costs less than the shortfall.
    np.testing.assert_allclose(linear.search_linear(task).costs(task), -task.factual_logits(), rtol=2e-4)


@pytest.mark.parametrize(
    ("width", "layers", "activation"),
    [(6, (40,), "relu"), (6, (20, 10), "relu"), (6, (20,), "tanh"), (50, (30,), "relu")],
)
def test_the_compiled_search_gives_allowed_advice_as_cheap_as_the_descents(width, layers, activation):
    table, labels = table_of(width, 1)
    model = MLPClassifier(layers, activation, max_iter=25, learning_rate_init=0.01, random_state=0).fit(table, labels)
    actions = {name: {"step": 0.25} if at % 2 else {"precision": 0} for at, name in enumerate(table)}
    task = task_for(model, table, actions, policy=["x2 >= -1"])
    found = search_small_network(task)
    assert found.found.mean() > 0.9
    assert task.row_bounds.allows(task.everyone, found.points)[found.found].all()
    assert model.predict(task.row_bounds.frame(task.everyone, found.points))[found.found].all()
    ratios = found.costs(task) / gradient._descend_from_several_starts(task).costs(task)
    assert ratios[found.found].mean() < 1.02
    np.testing.assert_array_equal(search_small_network(task.take(np.array([7, 3]))).points, found.points[[7, 3]])


def test_a_wide_black_box_costs_little_more_than_the_proved_least():
    table, labels = table_of(60, 2)
    model = LogisticRegression().fit(table, labels)
    actions = {name: {"max_change": 1.5} for name in table}
    exact = task_for(model, table, actions, count=12)
    hidden = exact.under(exact.problem.model)
    found = BLACK_BOX.solve(hidden)
    assert 1 - 1e-9 <= np.mean(found.costs(exact) / linear.search_linear(exact).costs(exact)) < 1.05


def test_moves_of_one_number_are_priced_as_whole_points_are():
    table, labels = table_of(4, 3)
    task = task_for(
        LogisticRegression().fit(table, labels), table, {name: {"step": 0.1} for name in table}, cost="percentile"
    )
    moves = np.array([-3, -0.55, 0.04, 0.55, 3])
    for column in range(4):
        shifts = np.where(np.arange(4) == column, moves[:, None], np.nan)
        indices = np.tile(task.everyone, len(moves))
        points = shifted(task.row_bounds, indices, np.repeat(shifts, len(task), axis=0))
        expected = np.where(task.logits(indices, points)[0] >= 0, task.row_bounds.cost(indices, points), np.inf)
        found = single_moves.accepted_move_costs(task, column, moves, np.full(len(task), np.inf))
        np.testing.assert_allclose(found, expected)


def test_many_changed_columns_give_the_table_that_one_at_a_time_does():
    table, labels = table_of(12, 4)
    model = LogisticRegression().fit(table, labels)
    schema = task_for(model, table, {"x0": {}}).problem.schema
    table = table.astype({"x1": "float32", "x2": "Float64"}).assign(x3=2**60 + table.index, x4=table.index, x5=7)
    table.loc[1, "x6"] = np.nan
    for source in (table, table.assign(x3=3)):
        rows = encode(schema, source)[0]
        indices = np.array([5, 1, 5])
        columns = np.array([11, 1, 2, 4, 5, 6, 7, 8, 9, 10])
        points = rows.values[np.ix_(indices, columns)] + np.array([[1], [2], [np.nan]])
        expected = rows.take(indices).frame()
        for at in range(len(columns)):
            one = rows.changed(indices, columns[[at]], points[:, [at]])
            expected[f"x{columns[at]}"] = one[f"x{columns[at]}"]
        pd.testing.assert_frame_equal(rows.changed(indices, columns, points), expected, check_exact=True)
