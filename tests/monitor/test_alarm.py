"""The alarm and the margin, on updates whose law is known."""

import numpy as np
import pytest
from scipy.stats import norm

from recourse_core.monitor.alarm import Update, Watch, judge, next_margin
from recourse_core.monitor.spread import CORRELATIONS, Spread

PEOPLE = 10_000


def verdicts(rates, watch, promised=0.05, spread=None, people=PEOPLE):
    found = []
    for rate in rates:
        found.append(judge(Update(people, round(rate * people), promised, 0), found[-10:], watch, spread))
    return found


def correlated_rates(random, mean, correlation, people, updates):
    """Person by person: advice fails when its error, of which a part is common to all, passes a limit."""
    common = np.sqrt(correlation) * random.normal(size=(updates, 1))
    own = np.sqrt(1 - correlation) * random.normal(size=(updates, people))
    return (common + own < norm.ppf(mean)).mean(axis=1)


def replayed(random, mean, correlation, replays=60):
    rates = correlated_rates(random, mean, correlation, 22, replays).tolist()
    return Spread.of({"sources": {"train": {"lost_by_replay": rates, "people": 22 * replays, "share_advised": 1}}})


@pytest.mark.parametrize(
    ("rates", "evidence", "alarms"),
    [
        ([0.3, 0.01, 0.0, 0.05], [6, 1.2, 0, 1], []),
        ([0.93], [18.6], [0]),
        ([0.5], [10], [0]),
        ([0.0, 0.1, 0.1, 0.1, 0.1, 0.1], [0, 2, 4, 8, 16, 2], [4]),
    ],
)
def test_worked_histories_without_replays(rates, evidence, alarms):
    found = verdicts(rates, Watch())
    assert [each.evidence for each in found] == pytest.approx(evidence)
    assert [place for place, each in enumerate(found) if each.broken] == alarms


@pytest.mark.parametrize(("promised", "false_alarms"), [(0.05, 0.1), (0.05, 0.02), (0.2, 0.1)])
@pytest.mark.parametrize("together", [0.02, 0.5, 0.6, 1])
def test_without_replays_false_alarms_keep_to_the_stated_rate_under_any_spread(together, promised, false_alarms):
    """Each update loses `together` of the advice or, to keep the mean at the promise, a fixed other share."""
    updates = 5_000
    other = 0.0 if together > promised else 1.6 * promised
    is_together = np.random.default_rng(0).random(updates) < (promised - other) / (together - other)
    found = verdicts(np.where(is_together, together, other), Watch(false_alarms=false_alarms), promised)
    stated = found[0].false_alarms
    alarms = np.mean([each.broken for each in found])
    assert stated == pytest.approx(max(false_alarms, promised / 0.6), abs=1e-6)
    assert alarms <= stated + 3 * np.sqrt(stated / updates)
    if (together, promised, false_alarms) == (0.5, 0.05, 0.1):
        assert alarms > 0.09  # the bound is tight


@pytest.mark.parametrize(("people", "lost"), [(5, 1), (5, 3), (83, 5), (83, 30), (400, 60)])
def test_the_chance_of_a_loss_is_that_of_a_simulation(people, lost):
    place = 8
    spread = Spread(np.eye(len(CORRELATIONS))[[place]])
    rates = correlated_rates(np.random.default_rng(0), 0.1, CORRELATIONS[place], people, 20_000)
    assert spread.chance(lost, people, 0.1) == pytest.approx((rates * people >= lost - 0.5).mean(), rel=0.08)


@pytest.mark.parametrize("correlation", [0.1, 0.4, 0.8])
def test_replays_tell_how_much_advice_fails_together(correlation):
    spread = replayed(np.random.default_rng(0), 0.1, correlation, replays=600)
    assert spread.weights[0] @ CORRELATIONS == pytest.approx(correlation, abs=0.06)


@pytest.mark.parametrize("promised", [0.05, 0.1, 0.2])
def test_with_replays_false_alarms_keep_to_their_rate_and_drift_is_found_twice_as_often(promised):
    """The promise just holds, or drift makes the mean loss two and a half times as large."""
    random = np.random.default_rng(1)
    false_alarms = []
    caught = {"with": [], "without": []}
    for correlation in (0.15, 0.3, 0.45):
        spread = replayed(random, 0.6 * promised, correlation)
        rates = correlated_rates(random, promised, correlation, 80, 150)
        false_alarms += [each.broken for each in verdicts(rates, Watch(), promised, spread, 80)]
        for rate in correlated_rates(random, 2.5 * promised, correlation, 80, 60):
            caught["with"].append(verdicts([rate], Watch(), promised, spread, 80)[0].broken)
            caught["without"].append(rate / promised >= 10)
    assert 0.03 < np.mean(false_alarms) <= 0.1 + 2 * np.sqrt(0.09 / len(false_alarms))
    assert np.mean(caught["with"]) > max(2 * np.mean(caught["without"]), 0.2)


@pytest.mark.parametrize("promised", [0.05, 0.1, 0.2])
@pytest.mark.parametrize("correlation", [None, 0.2, 0.95])
def test_losing_60_percent_is_an_alarm_at_once_whatever_the_spread(promised, correlation):
    spread = correlation and replayed(np.random.default_rng(0), promised, correlation)
    for people in (5, 80, PEOPLE):
        assert verdicts([0, 0, 0.6], Watch(), promised, spread, people)[-1].broken


def test_the_bad_luck_of_one_person_is_no_alarm():
    assert not verdicts([1], Watch(), 0.2, people=1)[0].broken


def test_poor_updates_add_up_but_a_good_one_raises_no_alarm():
    spread = replayed(np.random.default_rng(0), 0.04, 0.3)
    found = verdicts([0.1] * 10 + [0.02], Watch(), spread=spread)
    assert [each.broken for each in found[:1] + found[-2:]] == [False, True, False]


def test_the_margin_settles_where_the_loss_equals_the_promise():
    margin = 0.0
    rates = []
    for _ in range(200):
        rates.append(norm.sf(margin, loc=0.5, scale=0.5))
        margin = next_margin(Update(PEOPLE, round(rates[-1] * PEOPLE), 0.05, margin), Watch())
    assert margin == pytest.approx(norm.isf(0.05, loc=0.5, scale=0.5), abs=1e-3)
    assert np.mean(rates) <= 0.05 + margin / (Watch().step * 200) + 1e-4


def test_the_margin_never_goes_below_zero_and_comes_down_when_nobody_meets_it():
    assert next_margin(Update(100, 0, 0.05, 0.03), Watch()) == 0
    assert next_margin(Update(0, 0, 0.05, 3), Watch()) == pytest.approx(2.9)
