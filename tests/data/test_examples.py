"""The built-in example jobs give advice worth showing."""

import pytest

from recourse_core.advice.plan import plan_job
from recourse_core.advice.tally import Tally
from recourse_core.api import adviser_for
from recourse_core.data.tables import BUILT_IN
from recourse_core.job import load_job


@pytest.mark.parametrize("name", ["adult", "german"])
def test_most_people_meet_the_promise_and_not_all_in_one_way(name):
    plan = plan_job(load_job(BUILT_IN / f"{name}.yaml"))
    adviser = adviser_for(plan)
    result = adviser.advise(plan.held_out[:500])
    summary = Tally.of(result).summary(adviser.about())
    assert summary["status"]["advised"] > 0.7 * summary["refused"]
    assert sum(column["share"] > 0.25 for column in summary["columns"].values()) >= 4
    assert len({tuple(change["column"] for change in changes) for changes in result.advice["changes"] if changes}) > 5
