"""Choosing the safety from replays whose errors have a known law."""

import numpy as np
import pytest
from scipy.stats import norm

from recourse_core.promise.calibration import Losses, corrected_rate
from recourse_core.promise.fragile import BANDS, worthwhile
from recourse_core.promise.replay import LEVELS, Record


def replays(random, count=28, people=48, shared=0.3, overrated=0.5, top=np.inf):
    """Errors are normal around -`overrated`, and `shared` of their variance is common to one replay's people."""
    levels = LEVELS[top >= LEVELS]
    indices = np.repeat(np.arange(people), len(levels))
    safety = np.tile(levels, people)
    errors = np.sqrt(shared) * random.normal(size=(count, 1)) + np.sqrt(1 - shared) * random.normal(
        size=(count, people)
    )
    return Losses(
        [Record(np.arange(people), indices, safety, safety, safety - overrated + each[indices]) for each in errors]
    )


@pytest.mark.parametrize(("count", "shared"), [(28, 0.0), (28, 0.3), (28, 1.0), (60, 0.9)])
@pytest.mark.parametrize("target", [0.05, 0.2])
def test_the_true_loss_at_the_chosen_safety_is_just_under_the_target(count, shared, target):
    random = np.random.default_rng(0)
    losses = [norm.sf(replays(random, count, shared=shared).needed(target) - 0.5) for _ in range(120)]
    assert 0.55 * target < np.mean(losses) <= target


def test_levels_that_nobody_reached_in_a_replay_take_the_errors_of_lower_ones():
    needed = [replays(np.random.default_rng(seed), shared=0, top=1.5).needed(0.05) for seed in range(20)]
    assert np.mean(needed) == pytest.approx(0.5 + norm.isf(0.05), abs=0.15)


def test_no_safety_is_enough_where_the_next_model_ignores_it():
    records = replays(np.random.default_rng(0)).records
    deaf = [Record(each.rows, each.indices, each.costs, each.safety, each.outcome - each.safety) for each in records]
    assert Losses(deaf).needed(0.05) is None
    assert Losses([Record(np.arange(3), np.empty(0, dtype=int), *np.empty((3, 0)))] * 28).needed(0.05) is None


def test_when_updates_void_all_or_nothing_the_correction_is_that_of_conformal_risk_control():
    assert corrected_rate(np.array([10.0, 10] + [0] * 57), np.full(59, 10.0)) == pytest.approx(3 / 60)


def test_the_chance_stated_for_fragile_advice_is_not_below_its_true_one():
    chances = np.mean([replays(np.random.default_rng(seed)).fragile_chances(2.4, 1.0) for seed in range(20)], axis=0)
    for level in LEVELS[LEVELS < 2.4]:
        stated = chances[np.searchsorted(BANDS, level / 2.4, side="right")]
        assert norm.sf(level - 0.5) - 0.1 < stated < norm.sf(level - 0.5) + 0.2
    assert (np.diff(chances) <= 0).all() and chances[-1] > norm.sf(2.1 - 0.5)


def test_fragile_advice_asks_for_more_only_where_that_buys_much_safety():
    indices = np.array([0, 0, 1, 1])
    costs = np.array([0.05, 3.0, 2.0, 2.4])
    progress = np.array([0.0, 0.8, 0.0, 0.8])
    assert worthwhile(indices, costs, progress, 1.0).tolist() == [0, 3]
