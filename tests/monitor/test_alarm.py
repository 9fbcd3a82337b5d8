"""The alarm and the margin, on updates whose law is known."""

import numpy as np
import pytest
from scipy.stats import norm

from recourse_core.monitor.alarm import Update, Watch, judge

PEOPLE = 10_000


def verdicts(rates, watch):
    found = [None]
    for rate in rates:
        found.append(judge(Update(PEOPLE, round(rate * PEOPLE), 0.05, 0), found[-1], watch))
    return found[1:]


@pytest.mark.parametrize(
    ("rates", "evidence", "alarms"),
    [
        ([0.3, 0.01, 0.0, 0.05], [6, 1.2, 0, 1], []),
        ([0.93], [18.6], [0]),
        ([0.5], [10], [0]),
        ([0.0, 0.1, 0.1, 0.1, 0.1, 0.1], [0, 2, 4, 8, 16, 2], [4]),
    ],
)
def test_worked_histories(rates, evidence, alarms):
    found = verdicts(rates, Watch())
    assert [each.evidence for each in found] == pytest.approx(evidence)
    assert [place for place, each in enumerate(found) if each.broken] == alarms


@pytest.mark.parametrize("false_alarms", [0.1, 0.02])
@pytest.mark.parametrize("together", [0.02, 0.2, 0.5, 1])
def test_false_alarms_keep_to_their_rate_however_much_advice_fails_together(together, false_alarms):
    """Each update loses `together` of the advice or, to keep the mean at 5%, a fixed other share."""
    draw = np.random.default_rng(0)
    updates = 20_000
    other = 0.0 if together > 0.05 else 0.08
    rates = np.where(draw.random(updates) < (0.05 - other) / (together - other), together, other)
    alarms = np.mean([each.broken for each in verdicts(rates, Watch(false_alarms=false_alarms))])
    assert alarms <= false_alarms + 3 * np.sqrt(false_alarms / updates)
    if (together, false_alarms) == (0.5, 0.1):
        assert alarms > 0.09  # the bound is tight


def test_the_margin_settles_where_the_loss_equals_the_promise():
    margin = 0.0
    rates = []
    for _ in range(200):
        rates.append(norm.sf(margin, loc=0.5, scale=0.5))
        margin = judge(Update(PEOPLE, round(rates[-1] * PEOPLE), 0.05, margin), None, Watch()).next_margin
    assert margin == pytest.approx(norm.isf(0.05, loc=0.5, scale=0.5), abs=1e-3)
    assert np.mean(rates) <= 0.05 + margin / (Watch().step * 200) + 1e-4


def test_the_margin_never_goes_below_zero_and_comes_down_when_nobody_meets_it():
    assert judge(Update(100, 0, 0.05, 0.03), None, Watch()).next_margin == 0
    assert judge(Update(0, 0, 0.05, 3), None, Watch()).next_margin == pytest.approx(2.9)
