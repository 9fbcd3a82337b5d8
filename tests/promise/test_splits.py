"""The rows of each refit."""

import numpy as np
import pandas as pd
import pytest

from recourse_core.advice.plan import Evidence, plan_for
from recourse_core.job import Settings
from recourse_core.promise.splits import BLOCKS, FitKey
from tests.promise.lenders import LABELS, population, upward


def source_of(train, model="boosted", place=0, **keys):
    settings = Settings(**LABELS, actions=upward(2), training={"trees": 2}, **keys)
    return plan_for(model, train, settings, Evidence()).sources.replayed[place]


def rows_of(source, key):
    rows = source.pool.draw(key).rows.tolist()
    assert len(set(rows)) == len(rows)
    return set(rows)


@pytest.mark.parametrize(("keep", "new"), [(0, 1), (1, 0.25), (0.5, 0.5), (0, 0.25), (0.8, 0), (1, 3)])
def test_a_replay_overlaps_as_the_retraining_says_and_its_bag_sees_only_todays_rows(keep, new):
    source = source_of(population(1200, 0), retraining={"keep": keep, "new": new})
    for replay in source.replays:
        today = rows_of(source, replay.today)
        following = rows_of(source, replay.next)
        assert len(today & following) == pytest.approx(keep * len(today), abs=1)
        assert len(following - today) == pytest.approx(new * len(today), abs=2)
        one, other = (rows_of(source, key) for key in replay.bag[:2])
        assert one | other == today and not one & other


def test_a_linear_replays_spread_leaves_out_its_own_split():
    source = source_of(population(400, 0), "logistic")
    assert len(source.replays) == 60
    assert all(len(each.spread) == 29 and not {each.today, each.next} & set(each.spread) for each in source.replays)


def test_a_past_replay_is_retrained_on_later_periods_only():
    train = population(1200, 0).assign(month=np.random.default_rng(0).integers(12, size=1200))
    source = source_of(train, place=-1, time="month")
    assert source.name == "past" and len(source.replays) > 3
    for replay in source.replays:
        today, following = (train["month"].take(list(rows_of(source, key))) for key in (replay.today, replay.next))
        assert today.max() < following.min()


def test_every_fit_sees_a_rare_level_and_enough_of_a_rare_outcome():
    train = population(400, 0).assign(home=["boat"] + ["flat"] * 399, paid=[0] * 7 + [1] * 393)
    source = source_of(train)
    for replay in source.replays:
        for key in (replay.today, *replay.bag):
            seen = train.take(list(rows_of(source, key)))
            assert "boat" in set(seen["home"]) and (seen["paid"] == 0).sum() >= 5


def test_the_copies_in_an_oversampled_table_stay_on_one_side():
    people = population(300, 0)
    train = pd.concat([people, *[people[people["paid"] == 0]] * 3]).sample(frac=1, random_state=0)
    source = source_of(train.reset_index(drop=True))
    one, other = (set(train.index[list(rows_of(source, FitKey("train", "half", side)))]) for side in (0, 1))
    assert len(one & other) < BLOCKS  # only where one block ends and the next begins


def test_different_people_with_equal_rows_are_split_like_any_others():
    train = population(2000, 0).round()
    source = source_of(train)
    one, other = (train.take(list(rows_of(source, FitKey("train", "half", side)))) for side in (0, 1))
    assert len(one.drop_duplicates().merge(other.drop_duplicates())) > 100
