"""Formulas and rules: what they mean, what is refused, and their bounds over a box."""

import numpy as np
import pandas as pd
import pytest

from recourse_core import InputError
from recourse_core.actions.intervals import interval
from recourse_core.actions.parsing import MAX_DEPTH, Parser, names_in
from recourse_core.data.rows import encode
from recourse_core.data.schema import describe

TABLE = pd.DataFrame(
    {
        "x": [1.0, 2.0, np.nan, 4.0],
        "y": [0.3, 0.1 + 0.2, 5.0, -1.5],
        "line type": ["none", "dsl", "then `x`", None],
        "grade": ["low", "high", "mid", "n/a"],
        "term": [36, 60, 36, 60],
        "owns": [True, False, True, False],
    }
)
SCHEMA = describe(TABLE, {"term": []}, {})
ROWS = encode(SCHEMA, TABLE)[0]
RANKS = {"grade": np.array([2, 0, 1, np.nan]), "term": np.array([0.0, 1.0])}  # the levels are sorted
PARSER = Parser(SCHEMA, RANKS, "rules")
OPEN = np.nan


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 < x <= 2", [0, 1, OPEN, 0]),
        ("y == 0.3", [1, 1, 0, 0]),
        ("y > 0.3", [0, 0, 1, 0]),
        ("x not in [1, 4]", [0, 1, OPEN, 0]),
        ("missing(x) or x >= 2", [0, 1, 1, 1]),
        ("x > 1 and y < 1", [0, 1, 0, 1]),
        ("not (x > 1 or y > 1)", [1, 0, 0, 0]),
        ('`line type` == "none"', [1, 0, 0, OPEN]),
        ("`line type` not in ('dsl', 'then `x`')", [1, 0, 0, OPEN]),
        ('if `line type` != "then `x`" then x == 2', [0, 1, 1, OPEN]),
        ('(grade == "low") == (x > 1)', [0, 0, OPEN, 0]),
        ('grade >= "mid"', [0, 1, 1, OPEN]),
        ('"mid" > grade', [1, 0, 0, OPEN]),
        ("grade + 1 >= 2", [0, 1, 1, OPEN]),
        ("term <= 36", [1, 0, 1, 0]),
        ("owns and term == 36", [1, 0, 1, 0]),
        ("owns == false", [0, 1, 0, 1]),
        ("x <= (1 if owns else 3)", [1, 1, OPEN, 0]),
    ],
)
def test_a_rule_is_true_false_or_left_open_by_a_missing_value(text, expected):
    condition = PARSER.condition(text)
    assert condition.columns == set(names_in(text, "rules"))
    values = {name: ROWS.column(name) for name in condition.columns}
    np.testing.assert_array_equal(condition(values), expected)
    np.testing.assert_array_equal(condition.negated()(values), 1 - np.array(expected))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('grade == "hihg"', "no level 'hihg' in 'grade' .did you mean 'high'"),
        ("`line type` == no line", "levels in .quotes"),
        ("x = 1", "equality as =="),
        ("`line type` <= 1", "give its action an `order`"),
        ('`line type` < "dsl"', "without an `order`"),
        ('x == "low"', "is a number"),
        ("x + y", "must compare"),
        ("x is None", "missing.column"),
        ("__import__('os') <= 1", "is not allowed"),
        ("x.real <= 1", "is not allowed"),
        ("(" * 30 + "x == 1" + ") == (x == 1)" * 30, "at most 100,000 parts"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_rule_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=f"rules: .*{cause}"):
        PARSER.condition(text)


def test_a_formula_works_up_to_its_limit():
    longest = "+".join(["x"] * (MAX_DEPTH + 1))
    assert PARSER.formula(longest)({"x": np.ones(1)}) == MAX_DEPTH + 1
    with pytest.raises(InputError, match="is not allowed"):
        PARSER.formula(f"({longest[2:]}) % 2")


@pytest.mark.parametrize("formula", ["x+" * 600 + "x", "x+" * 50_000 + "x", "-" * 20_000 + "x"], ids=len)
def test_a_longer_formula_is_refused(formula):
    with pytest.raises(InputError, match="at most 200 operations"):
        PARSER.condition(f"{formula} <= 1")


def random_formula(random, depth):
    if depth == 0:
        return random.choice(["x", "y", "grade", "2", "0.5", "0"])
    one, other, third = (random_formula(random, random.integers(depth)) for _ in range(3))
    shapes = [f"({one} {sign} {other})" for sign in ("+", "-", "*", "/", "**")]
    shapes += [f"{name}({one})" for name in ("-", "abs", "sqrt", "log", "log1p", "exp", "floor", "ceil")]
    shapes += [f"min({one}, {other})", f"max({one}, {other}, {third})", f"({one}) ** 2", f"({one}) ** -1"]
    shapes += [f'({one} if {other} < {third} or grade == "low" else {other})']
    return random.choice(shapes)


def test_bounds_hold_at_every_point_of_the_box():
    random = np.random.default_rng(0)
    finite = 0
    for _ in range(400):
        text = random_formula(random, 3)
        formula = PARSER.formula(text)
        ends = {name: np.sort(random.integers(-6, 7, (2, 20)) / 2, axis=0) for name in "xy"}
        ends["grade"] = np.sort(random.integers(0, 3, (2, 20)), axis=0).astype(float)
        low, high = interval(formula, *({name: pair[end] for name, pair in ends.items()} for end in (0, 1)))
        shares = {name: random.integers(0, 5, (30, 20)) / 4 for name in ends}
        points = {name: pair[0] + shares[name] * (pair[1] - pair[0]) for name, pair in ends.items()}
        values = formula(points | {"grade": np.rint(points["grade"])})
        slack = 1e-12 * np.abs(np.nan_to_num(values))
        with np.errstate(all="ignore"):
            assert (np.isnan(values) | ((low <= values + slack) & (values - slack <= high))).all(), text
        finite += np.mean(np.isfinite(low) & np.isfinite(high))
    assert finite > 250
