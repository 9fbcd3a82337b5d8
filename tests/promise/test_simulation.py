"""The promise from both sides: retraining on rows that it never saw loses no more than the target, nor far less."""

import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression

from tests.promise.lenders import loss, simulated


def logistic(rows, seed):
    return LogisticRegression().fit(rows.drop(columns="paid"), rows["paid"])


def boosted(rows, seed):
    model = LGBMClassifier(n_estimators=25, learning_rate=0.2, num_leaves=6, n_jobs=1, verbose=-1)
    return model.fit(rows.drop(columns="paid"), rows["paid"])


def assert_near_target(figures, target, largest_error):
    rate, error = loss(figures)
    assert error <= largest_error
    assert 0.4 * target - 2 * error <= rate <= target + 2 * error


def test_thirty_columns_that_compete():
    figures = simulated(logistic, 32, rows=2000, width=30)
    assert_near_target(figures, 0.05, 0.013)
    assert figures["advised"].sum() > 0.95 * figures["refused"].sum()


def test_boosted_trees_and_what_fragile_people_are_told():
    figures = simulated(boosted, 18, rows=3000, width=6, changeable=3)
    assert_near_target(figures, 0.05, 0.009)
    sums = figures.sum()
    assert sums["advised"] > sums["refused"] / 2 and sums["fragile"] > 30
    assert sums["fragile told"] / 3 < sums["fragile lost"] < sums["fragile told"]


def test_a_team_that_keeps_its_rows_pays_only_for_the_new_ones():
    def with_a_quarter_more(train, fresh):
        return pd.concat([train, fresh[: len(train) // 4]])

    keeping = simulated(logistic, 14, width=10, next_rows=with_a_quarter_more, retraining={"keep": 1, "new": 0.25})
    assert_near_target(keeping, 0.05, 0.014)
    assert keeping["added"][:3].sum() < simulated(logistic, 3, width=10, following=1)["added"].sum() / 2


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_looser_target_is_used_up_too():
    assert_near_target(simulated(logistic, 14, width=10, invalidation=0.2, refits=28), 0.2, 0.04)
