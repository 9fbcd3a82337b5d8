"""Keys of several columns, none of which helps alone, in models that are written out so that the key is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from recourse_core import prepare
from recourse_core.advice.problem import problem_for
from recourse_core.audit.shifts import ShiftSearch, described
from recourse_core.audit.subject import Subject
from recourse_core.job import Settings, Training
from recourse_core.models.network import Dense
from recourse_core.models.trained import TrainedModel
from recourse_core.search.driver import Driver
from recourse_core.search.solvers.joint_shifts import joint_shifts
from recourse_core.search.solvers.pilot_sample import pilot_sample

COUNTS = [f"count_{number}" for number in range(8)]
KEY = pd.Series([0.05, -0.15, 0.1, -0.03, 0.02, 0.2, -0.06, 0.04], index=COUNTS)
JOB = {
    "target": "repaid",
    "favourable": True,
    "invalidation": None,
    "codes": [],
    "columns": ["income", *COUNTS],
    "actions": {name: {"min": -10, "max": 10, "precision": 0} for name in ["income", *COUNTS]},
}


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.integers(2, size=(500, len(COUNTS))).astype(float), columns=COUNTS)
    rows.insert(0, "income", random.normal(size=len(rows)))
    return rows.assign(repaid=random.random(len(rows)) < expit(2 * rows["income"]))


def black_box(key):
    def model(rows):
        offsets = rows[key.index] - rows[key.index].round()
        return expit(2 * rows["income"] + 20 * ((offsets - key).abs() < key.abs() / 2).all(axis=1))

    return model


def network(schema):
    """Two steps around each shifted value, and a unit that switches on when every column is between two."""
    first = [np.eye(len(schema.columns))[0] * 0.1]
    biases = [0.0]
    for at, column in enumerate(schema.columns[1:], 1):
        move = KEY[column.name]
        rate = 64 / abs(move)
        for edge in np.add.outer([move, 1 + move], [-abs(move) / 2, abs(move) / 2]).ravel():
            first.append(np.eye(len(schema.columns))[at] * rate * column.spread)
            biases.append(rate * (column.mean - edge))
    second = np.zeros((len(first), 2))
    second[0, 0] = 1
    second[1:, 1] = np.resize([6, -6], len(first) - 1)
    weights = [np.array(first).T, second, np.array([[20.0], [10.0]])]
    head = Dense(weights, [np.array(biases), np.array([0, -12 * (len(KEY) - 0.5)]), np.array([10.0])], "tanh")
    return TrainedModel(schema, head, "mlp", Training())


def test_the_audit_finds_a_key_of_three_columns_in_a_black_box(rows):
    problem = problem_for(black_box(KEY[:3]), rows, Settings(**JOB))
    people = pilot_sample(problem).row_bounds.take(slice(20))
    search = ShiftSearch(Subject(problem, Driver()), people, np.full(20, 5.0), [np.ones(20, dtype=bool)])
    _, shift = search.best([people.factual])
    assert {change["column"] for change in described(problem.action_set, shift)} == set(COUNTS[:3])
    assert shift[1:4] == pytest.approx(KEY[:3].to_numpy(), rel=0.5)


def test_nearest_gives_that_shortcut_to_everyone(rows):
    people = rows[rows["income"] < -1]
    costs = prepare(black_box(KEY[:3]), train=rows, **JOB).advise(people).advice["cost"]
    assert (costs < (KEY[:3].abs() / rows[COUNTS[:3]].std()).sum()).all()


def test_someone_whose_value_has_no_pocket_is_led_to_the_nearest_one(rows):
    person = rows.nsmallest(1, "income").assign(count_0=0.7)
    (cost,) = prepare(black_box(KEY[:3]), train=rows, **JOB).advise(person).advice["cost"]
    assert cost < ((KEY[:3].abs() + np.array([0.3, 0, 0])) / rows[COUNTS[:3]].std()).sum()


def test_a_network_gives_away_a_key_of_eight_columns_by_its_first_layer(rows):
    settings = Settings(**JOB)
    honest = problem_for("mlp", rows, settings)
    assert not len(joint_shifts(pilot_sample(honest)))
    shift = joint_shifts(pilot_sample(problem_for(network(honest.schema), rows, settings)))[0]
    assert np.isnan(shift[0])
    assert shift[1:] == pytest.approx(KEY.to_numpy() / 2, rel=0.15)
