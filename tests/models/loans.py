"""One table, and what the tests of this folder ask of a result."""

import numpy as np
from catboost import CatBoostClassifier

from recourse_core import advise
from tests.support import zoo

NUMBERS = ["income", "debt", "hours", "age"]
TRAIN = zoo.population(500, 0)[[*NUMBERS, "paid"]]
X = TRAIN[NUMBERS]
Y = TRAIN["paid"]
PEOPLE = zoo.population(40, 1)[NUMBERS]
ACTIONS = {"income": {"direction": "up"}, "hours": {"direction": "up", "step": 2}}
KEYS = {"train": TRAIN, "target": "paid", "favourable": 1, "actions": ACTIONS, "invalidation": None}


def advised(model, people=PEOPLE, **keys):
    return advise(model, people, **KEYS | keys)


def catboost(**keys):
    return CatBoostClassifier(iterations=20, depth=3, verbose=0, thread_count=1, allow_writing_files=False, **keys)


def assert_decides_as(accepts, result, people=PEOPLE):
    """`accepts` is the model's own decision on a table."""
    assert (result.advice["status"] == "approved").tolist() == np.ravel(accepts(people)).tolist()
    assert len(result.counterfactuals) > 0
    assert np.all(accepts(result.counterfactuals[list(people)]))
