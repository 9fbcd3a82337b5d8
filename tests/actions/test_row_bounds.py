"""Each person's action set, and its views for exact solvers, against every point that the oracle lists."""

import itertools

import numpy as np
import pandas as pd
import pytest

from recourse_core.actions.building import build_action_set
from recourse_core.actions.followers import column_ranges
from recourse_core.actions.grid import allowed_at_least, allowed_at_most, allowed_over
from recourse_core.actions.job_schema import job_schema
from recourse_core.actions.row_bounds import row_bounds_for
from recourse_core.data.rows import encode
from recourse_core.job import Settings
from tests.support import oracle


def population(count, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "debt": random.integers(0, 12, count).astype(float),
            "income": random.integers(10, 22, count) / 2,
            "line": random.choice(["none", "dsl", "fibre"], count),
            "support": random.choice(["no line", "no", "yes"], count),
            "age": random.integers(20, 60, count),
            "savings": random.integers(0, 9, count).astype(float),
        }
    )
    table.loc[::9, "savings"] = np.nan
    return table.assign(dti=(table.debt / table.income).round(1), spare=table.income - table.debt)


TRAIN = population(300, 0)
PEOPLE = population(14, 1)
PEOPLE.loc[1, "income"] = 7.123  # off the grid
PEOPLE.loc[2, "dti"] = 2.0  # stale
PEOPLE.loc[3, "line"] = "cable"  # unseen
PEOPLE.loc[4, ["debt", "dti", "spare"]] = np.nan
MODEL_COLUMNS = [name for name in TRAIN if name != "savings"]
ACTIONS = {
    "debt": {"direction": "down"},
    "income": {"precision": 0.5, "max_change": 2},
    "line": {"values": ["none", "dsl", "fibre"]},
    "support": {"order": ["no line", "no", "yes"]},
}
FOLLOWERS = {
    "derived": {"dti": "debt / income", "spare": "income - debt"},
    "linked": [{"column": "support", "moves": "age", "by": 2}],
}


def bounds_of(people=PEOPLE, **keys):
    settings = Settings(**{"actions": ACTIONS} | keys)
    schema = job_schema(settings, TRAIN, MODEL_COLUMNS, {})
    action_set = build_action_set(settings, encode(schema, TRAIN)[0])
    return row_bounds_for(action_set, encode(schema, people)[0])


def every_point(bounds, actions=ACTIONS):
    """Each person's index and point, for all that the oracle allows column by column."""
    indices = []
    points = []
    for index, person in PEOPLE.iterrows():
        options = []
        for name in bounds.action_set.names:
            column = bounds.action_set.schema.by_name[name]
            values = oracle.choices(TRAIN, name, oracle.for_person(actions[name], person), person[name])
            options.append(values if column.is_number else [column.code(level) for level in values])
        points += itertools.product(*options)
        indices += [index] * (len(points) - len(indices))
    return np.array(indices), np.array(points, dtype=float)


def changes(bounds, indices, points):
    """Points as forms take them: a number's move, and a 1 for the level switched to."""
    parts = []
    for at, levels in enumerate(bounds.action_set.cost_table.levels):
        moves = np.nan_to_num(points[:, [at]] - bounds.factual[indices][:, [at]])
        parts.append((points[:, [at]] == np.arange(levels)) & (moves != 0) if levels else moves)
    return np.hstack(parts)


@pytest.mark.parametrize(
    "action",
    [
        {"precision": 0.5},
        {"step": 0.3, "max_change": 1},
        {"precision": 0.1, "min_change": 0.75, "max_change": "0.3 * income"},
        {"step": 0.5, "min_change": "savings / 4", "min": "income - savings"},
        {"precision": 1, "max": "5 + savings", "direction": "up"},
        {"precision": 0.5, "codes": [7.5, 8, 10.5], "max": 10.5},
    ],
    ids=str,
)
def test_a_number_takes_just_the_values_that_the_manual_says(action):
    stated = {key: value for key, value in action.items() if key != "codes"}
    bounds = bounds_of(actions={"income": stated}, codes={"income": action.get("codes", [])})
    indices, points = every_point(bounds, {"income": action})
    assert bounds.allows(indices, points).all()
    wishes = np.arange(-5, 20, 0.037)
    for person in range(len(bounds)):
        expected = points[indices == person, 0]
        owner = np.full(len(wishes), person)
        for outward in (True, False):
            snapped = bounds.snap(owner, wishes[:, None], outward)
            assert {*snapped[:, 0], bounds.factual[person, 0]} == set(expected)
        assert not bounds.allows(owner, wishes[:, None])[~np.isin(wishes.round(9), expected)].any()
        if "codes" in action:
            continue
        assert bounds.value_counts(owner[:1]) == len(expected)
        listed = bounds.numbered_values(np.full(len(expected), person), np.arange(len(expected))[:, None])
        np.testing.assert_array_equal(listed[:, 0], expected)
        grid = (
            *(each[person, 0] for each in (bounds.factual, bounds.below, bounds.above)),
            action.get("step") or action["precision"],
        )
        for wish in [*wishes[(expected[0] < wishes) & (wishes < expected[-1])][::5], *expected[:-1]]:
            assert allowed_at_least(wish, *grid) == expected[expected >= wish][0]
            assert allowed_at_most(wish, *grid) == expected[expected <= wish][-1]
            assert allowed_over(wish, *grid) == expected[expected > wish][0]


RULES = {
    "debt <= 3": lambda rows: rows.debt <= 3,
    "2 < debt < savings": lambda rows: (rows.debt > 2) & (rows.debt < rows.savings),
    "debt + savings <= income": lambda rows: rows.debt + rows.savings <= rows.income,
    "debt / income < 0.5": lambda rows: rows.debt / rows.income < 0.5,
    "dti <= 0.45": lambda rows: rows.dti <= 0.45,
    "0.3 < dti": lambda rows: rows.dti > 0.3,
    "dti + spare <= 4": lambda rows: rows.dti + rows.spare <= 4 + 1e-9,
    "spare >= 4 and age <= 40": lambda rows: (rows.spare >= 4) & (rows.age <= 40),
    "debt * income <= 30": lambda rows: rows.debt * rows.income <= 30,
    '(line == "none") == (support == "no line")': lambda rows: (rows.line == "none") == (rows.support == "no line"),
    'if line != "dsl" and age > 30 then debt <= 2': lambda rows: (
        (rows.line == "dsl") | (rows.age <= 30) | (rows.debt <= 2)
    ),
    'if line != "dsl" and savings > 3 then dti < 0.3': lambda rows: (
        (rows.line == "dsl") | (rows.savings <= 3) | (rows.dti < 0.3)
    ),
    "savings >= 3": lambda rows: rows.savings >= 3,
}
NOT_LINEAR = ("dti + spare", "debt * income", "age > 30")


@pytest.mark.parametrize("rule", RULES)
def test_just_the_points_that_meet_the_policy_are_allowed(rule):
    bounds = bounds_of(policy=[rule], rules=FOLLOWERS)
    indices, points = every_point(bounds)
    meets = RULES[rule](bounds.frame(indices, points).assign(savings=PEOPLE.savings.to_numpy()[indices])).to_numpy()
    np.testing.assert_array_equal(bounds.allows(indices, points), meets)
    np.testing.assert_array_equal(bounds.action_set.failed_policy(bounds.rows)[:, 0], ~RULES[rule](PEOPLE))
    can_meet = np.isin(np.arange(len(PEOPLE)), indices[meets])
    assert not (bounds.is_barred & can_meet).any()
    if rule in ("debt <= 3", "2 < debt < savings", "savings >= 3"):
        np.testing.assert_array_equal(bounds.is_barred, ~can_meet)
        assert not bounds.action_set.has_constraints
        assert bounds.allows(indices, bounds.snap(indices, points))[can_meet[indices]].all()


@pytest.mark.parametrize("key", ["policy", "require"])
@pytest.mark.parametrize("rule", list(RULES)[2:-1])
def test_constraints_keep_every_allowed_point_and_if_linear_no_other(rule, key):
    keys = {"policy": [rule], "rules": FOLLOWERS} if key == "policy" else {"rules": FOLLOWERS | {key: [rule]}}
    bounds = bounds_of(**keys)
    indices, points = every_point(bounds)
    constraints = bounds.constraints()
    used = np.einsum("pks,ps->pk", constraints.weights[indices], changes(bounds, indices, points))
    keeps = (used <= constraints.slack[indices]).all(axis=1)
    allowed = bounds.allows(indices, points)
    assert keeps[allowed].all()
    # A ratio that lies just between two rounded values may go either way.
    is_tie = np.isclose(points[:, 0] / points[:, 1] * 10 % 1, 0.5) & ("dti" in rule)
    is_complete = PEOPLE.notna().all(axis=1).to_numpy() & (PEOPLE.index != 2)
    assert any(part in rule for part in NOT_LINEAR) or (keeps == allowed)[is_complete[indices] & ~is_tie].all()


def test_followers_equal_their_forms_and_lie_within_their_bounds():
    bounds = bounds_of(rules=FOLLOWERS)
    indices, points = every_point(bounds)
    full = bounds.complete(indices, points)[0]
    forms = bounds.follower_forms()
    moves = np.column_stack([changes(bounds, indices, points), np.ones(len(points))])
    has_moved = bounds.changed(indices, points) @ forms.sources.T
    for at, follower in enumerate(bounds.action_set.rules.followers):
        position = bounds.action_set.schema.positions[follower.name]
        top, bottom = ((form[indices, at] * moves).sum(axis=1) for form in (forms.numerator, forms.denominator))
        actual = full[:, bounds.action_set.touched.tolist().index(position)]
        error = np.abs(np.where(has_moved[:, at], top / bottom, forms.factual[indices, at]) - actual)
        assert (error <= forms.rounding[at] / 2 + 1e-9)[forms.is_ratio[indices, at] & ~np.isnan(actual)].all()
        assert (np.abs(top - actual) <= 1e-9)[forms.is_linear[indices, at] & ~np.isnan(actual)].all()
    assert np.delete(forms.is_ratio, 4, axis=0).all()
    assert forms.is_linear[0].sum() == 2

    names = [bounds.action_set.schema.columns[position].name for position in bounds.action_set.touched]
    before = {name: values[indices] for name, values in bounds.rule_inputs.items()}
    for low, high in ((bounds.low[indices], bounds.high[indices]), (points, points)):
        ranges = column_ranges(bounds.action_set, before, low, high)
        lowest, highest = (np.column_stack([ends[name] for name in names]) for ends in ranges)
        assert not ((full < lowest) | (full > highest)).any()
    np.testing.assert_allclose(lowest, highest)


def test_freezing_a_column_that_must_change_bars_the_person():
    bounds = bounds_of(policy=["debt <= 3"])
    frozen = bounds.without(np.array([True, False, False, False]))
    np.testing.assert_array_equal(frozen.is_barred, ~(PEOPLE.debt <= 3))


def test_single_precision_meets_a_rule_as_it_was_typed():
    people = PEOPLE.assign(income=np.float32(7.3))
    bounds = bounds_of(people, actions={"income": {"precision": 0.1}}, policy=["income <= 7.3", "income >= 7.3"])
    assert not bounds.action_set.failed_policy(bounds.rows).any()
    assert not bounds.is_barred.any()
    assert (bounds.below[0, 0], bounds.above[0, 0]) == (7.2, 7.4)
