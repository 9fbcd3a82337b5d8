"""What always holds, over random action spaces and models."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recourse_core import prepare
from recourse_core.advice.tally import Tally
from tests.support import oracle, zoo

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

TRAIN = zoo.population(600, 1)
directions = st.sampled_from(["up", "down", "any", "any"])
weights = st.floats(0.2, 5)


def numbers(steps, low, high):
    optional = {
        "direction": directions,
        "weight": weights,
        "step": st.sampled_from(steps),
        "min": st.floats(low, (low + high) / 2),
        "max": st.floats((low + high) / 2, high),
        "max_change": st.floats(max(steps), high),
    }
    return st.fixed_dictionaries({}, optional=optional)


action_spaces = st.fixed_dictionaries(
    {"income": numbers([1, 2, 7], 0, 120)},
    optional={
        "debt": numbers([0.01, 0.3, 1], 0, 15),
        "hours": numbers([1, 5], 0, 70),
        "grade": st.fixed_dictionaries(
            {"order": st.sampled_from([zoo.GRADES, zoo.GRADES[:3]])},
            optional={"direction": directions, "max_change": st.integers(1, 2), "weight": weights},
        ),
        "home": st.fixed_dictionaries({}, optional={"values": st.sampled_from([["own"], zoo.HOMES[1:]])}),
    },
)


@cache
def fitted(kind, seed=0):
    return zoo.pipeline(kind, TRAIN if seed == 0 else zoo.population(600, seed + 1), seed)


@pytest.mark.parametrize("kind", ["logistic", "relu", "tanh", "forest", "xgboost", "function"])
@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(
    actions=action_spaces,
    threshold=st.sampled_from([0.3, 0.5, 0.7]),
    cost=st.sampled_from(["l1", "mad"]),
    max_changes=st.sampled_from([None, None, 1, 2]),
    has_promise=st.booleans(),
    seed=st.integers(2, 1000),
)
def test_what_always_holds(tmp_path_factory, kind, actions, threshold, cost, max_changes, has_promise, seed):
    family = "relu" if kind == "function" else kind
    model = zoo.black_box(fitted(family)) if kind == "function" else fitted(family)
    promise = {"invalidation": 0.25, "refits": 0, "versions": [fitted(family, each) for each in (1, 2, 3)]}
    keys = (promise if has_promise else {"invalidation": None}) | {"rules": {"max_changes": max_changes}}
    adviser = prepare(
        model, train=TRAIN, target="paid", favourable=1, actions=actions, threshold=threshold, cost=cost, **keys
    )
    people = zoo.population(14, seed)[zoo.COLUMNS].astype({"age": float})
    people.loc[3, "age"] = np.inf
    result = adviser.advise(people)
    advice = result.advice

    # 1 and 2: read back from Parquet, all advice is accepted and allowed, and the rest is untouched.
    file = tmp_path_factory.mktemp("run") / "counterfactuals.parquet"
    result.counterfactuals.to_parquet(file)
    pd.testing.assert_frame_equal(pd.read_parquet(file), result.counterfactuals, check_exact=True)
    oracle.check_result(result, zoo.scoring(model), TRAIN, people, actions, threshold, cost, max_changes)

    # 3: the batch does not matter.
    for picks in ([9], [12, 5, 0, 7]):
        again = adviser.advise(people.iloc[picks]).advice
        for column in ("status", "changes", "reasons"):
            assert again[column].tolist() == advice[column][picks].tolist()

    # 4: the bad row is named, and stops nothing.
    assert advice["status"].eq("invalid").tolist() == [row == 3 for row in range(14)]
    assert advice["detail"][3] == "age: 'inf' is not a finite number"

    # 5: the mean cost comes with the share of people that it leaves out.
    refused = advice[~advice["status"].isin(["approved", "invalid"])]
    if len(refused):
        summary = Tally.of(result).summary(adviser.about())
        assert summary["cost"]["share_without_advice"] == pytest.approx(refused["cost"].isna().mean())

    # 6: a bound names what it covers, and three versions can carry no less than one in four.
    advised = advice[advice["status"] == "advised"]
    if has_promise:
        assert (advised["invalidation_bound"] == 0.25).all()
        assert advised["covers"].str.contains("3 given model versions").all()
    else:
        assert advice["invalidation_bound"].isna().all()
