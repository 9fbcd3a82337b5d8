"""A bound model can be shared by threads, and restored without its training rows."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

from recourse_core import prepare
from recourse_core.data.rows import encode
from recourse_core.models.screening import screen
from recourse_core.models.state import ModelChanged, ModelState
from tests.models.loans import KEYS, PEOPLE, TRAIN, X, Y

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def at_threshold(threshold, rows=X):
    return FixedThresholdClassifier(LogisticRegression(), threshold=threshold).fit(rows, Y)


def bound(model, **keys):
    return prepare(model, **KEYS | keys).problem.model


def test_a_restored_model_scores_as_before_and_is_not_converted_again():
    model = bound(at_threshold(0.6))
    restored = ModelState.of(model).restore(at_threshold(0.6))
    assert restored.scorer is model.scorer
    assert restored.acceptance == model.acceptance
    np.testing.assert_array_equal(restored.scores(PEOPLE), model.scores(PEOPLE))


@pytest.mark.parametrize(
    ("other", "message"), [(at_threshold(0.6, X + 1), "other scores"), (at_threshold(0.7), "its own threshold")]
)
def test_another_model_is_not_taken_for_the_saved_one(other, message):
    with pytest.raises(ModelChanged, match=message):
        ModelState.of(bound(at_threshold(0.6))).restore(other)


def test_the_state_holds_nobodys_name_or_exact_amount():
    random = np.random.default_rng(0)
    train = pd.concat([TRAIN] * 3, ignore_index=True)
    train = train.assign(name=[f"person-{row}" for row in train.index], debt=train["debt"] + random.random(len(train)))
    train["born"] = pd.Timestamp("1980-01-01") + pd.to_timedelta(random.permutation(len(train)), "D")
    model = bound(lambda rows: 1 / (1 + np.exp((55 - rows["income"]) / 10)), train=train)
    stored = pickle.dumps(ModelState.of(model))
    assert b"person-" not in stored
    inner_debts = train["debt"].sort_values()[1:-1]
    assert not any(debt.tobytes() in stored for debt in inner_debts.to_numpy())


def test_threads_that_screen_at_once_get_the_same_scores_and_faults():
    model = bound(at_threshold(0.6))
    people = PEOPLE.assign(debt=PEOPLE["debt"].mask(PEOPLE.index % 7 == 0))
    with ThreadPoolExecutor(8) as threads:
        found = list(threads.map(lambda _: screen(model, *encode(model.sample.rows.schema, people)), range(16)))
    for scores, faults in found:
        assert sorted(faults) == list(range(0, len(people), 7))
        np.testing.assert_allclose(scores[~np.isnan(scores)], at_threshold(0.6).predict_proba(people.dropna())[:, 1])
