"""The forms that models are converted to, against plain NumPy."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

from recourse_core.data.rows import encode
from recourse_core.data.schema import describe
from recourse_core.models.additive import Additive, merged
from recourse_core.models.heads import Heads
from recourse_core.models.links import Link
from recourse_core.models.piecewise import CONCAVE, CONVEX, FLAT, STRAIGHT, Piecewise
from recourse_core.models.scorer import logits_of

TABLE = pd.DataFrame({"x": [-3, -2, -1.5, 0, 0.5, 2, 7, np.nan], "level": list("abababab")})
SCHEMA = describe(TABLE, {}, {})
ROWS = encode(SCHEMA, TABLE)[0]
# 5 up to -2, then x^3 - 3x up to 2, and then the line 1 + 2 (x - 2).
CUBIC = Piecewise(
    np.array([-2, 2, np.inf]), np.array([0.0, 0, 2]), np.array([[5.0, 0, 0, 0], [0, -3, 0, 1], [1, 2, 0, 0]])
)
STEPS = Piecewise.steps(np.array([0, 1, np.inf]), np.array([1.0, 1, 4]))


def additive(curve):
    return Additive.of([curve, None], SCHEMA.first_slots, np.array([0, 9, 0.1, 0.2, np.nan, np.nan]), bias=1)


def test_an_additive_model_adds_each_columns_gain():
    expected = np.array([5, 5, 1.125, 0, -1.375, 2, 11, 9]) + [0.1, 0.2] * 4 + 1
    np.testing.assert_allclose(logits_of(additive(CUBIC), ROWS), expected)
    moved = additive(CUBIC).around(ROWS).logits(np.array([0, 7]), np.array([0, 1]), np.array([[7, 1], [np.nan, 0]]))
    np.testing.assert_allclose(moved, [12.2, 10.1])


def test_stretches_end_where_a_curve_turns_or_bends_the_other_way():
    ends, shapes = additive(CUBIC).stretches(0)
    np.testing.assert_allclose(ends, [-2, -1, 0, 1, 2, np.inf], atol=1e-12)
    assert shapes.tolist() == [FLAT, CONCAVE, CONCAVE, CONVEX, CONVEX, STRAIGHT]
    assert additive(STEPS).stretches(0).ends.tolist() == [1, np.inf]


def test_merged_models_give_the_weighted_sum():
    models = [additive(CUBIC), additive(STEPS), additive(Piecewise.line(3, 0.5))]
    expected = np.dot([2, -1, 0.5], [logits_of(model, ROWS) for model in models])
    np.testing.assert_allclose(logits_of(merged(models, [2, -1, 0.5]), ROWS), expected)


def test_a_links_least_input_is_where_a_flat_step_begins():
    link = Link(knots=np.array([-1.0, 0, 1, 2]), values=np.array([0.1, 0.5, 0.5, 0.9]))
    np.testing.assert_allclose(
        link.least_input([0.05, 0.3, 0.5, 0.7, 0.95]), [-np.inf, -0.5, 0, 1.5, np.inf], atol=1e-15
    )


@pytest.mark.parametrize("rule", ["likeliest", "share"])
def test_a_head_for_each_class_follows_the_softmax(rule):
    parts = [additive(CUBIC), additive(STEPS), additive(Piecewise.line(3, 0.5))]
    shares = softmax(np.column_stack([logits_of(part, ROWS) for part in parts]), axis=1)
    favourable = shares[:, :2].sum(axis=1) if rule == "share" else shares[:, :2].max(axis=1)
    found = expit(logits_of(Heads(parts, rule, (1, 1, -1)), ROWS))
    np.testing.assert_allclose(found, favourable / (favourable + shares[:, 2]))
