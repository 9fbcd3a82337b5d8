"""`monitor_advice`, on models as users hold them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from recourse_core import InputError, prepare
from recourse_core.monitor.api import monitor_advice

COLUMNS = ["income", "savings"]


def population(count, seed, bar=0.0):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.normal(size=(count, 2)), columns=COLUMNS)
    repaid = rows["income"] + rows["savings"] - bar > random.logistic(size=count)
    return rows.assign(repaid=repaid, client=np.arange(count), sex=random.choice(["f", "m"], count))


def fitted(rows):
    return LogisticRegression().fit(rows[COLUMNS], rows["repaid"])


@pytest.fixture(scope="module")
def issued():
    train = population(800, 0)
    keys = {"target": "repaid", "favourable": True, "id": "client", "groups": ["sex"], "threshold": 0.6}
    adviser = prepare(fitted(train), train=train, actions=dict.fromkeys(COLUMNS), invalidation=0.1, refits=19, **keys)
    return adviser, adviser.advise(population(200, 1))


def test_the_new_model_is_judged_at_the_jobs_threshold_and_against_its_replays(issued):
    adviser, result = issued
    model = fitted(population(800, 2, bar=0.6))
    check = monitor_advice([result, result], model, adviser=adviser)
    kept = model.predict_proba(result.counterfactuals[COLUMNS])[:, 1] >= 0.6
    assert check.invalidation["still_valid"].tolist() == [*kept, *kept]
    update = check.summary["update"]
    assert update["advised"] == (result.advice["status"] == "advised").sum()
    assert check.promise_broken and update["chance"] < 0.08
    assert check.summary["groups"]["sex"].keys() == {"f", "m"}
    assert "The promise is broken" in repr(check) and "<iframe" in check._repr_html_()


def test_the_same_model_is_unchanged_and_the_same_check_is_no_further_update(issued):
    adviser, result = issued
    assert monitor_advice(result, fitted(population(800, 0)), adviser=adviser).finding.startswith(
        "The model is unchanged"
    )
    model = fitted(population(800, 2))
    first = monitor_advice(result, model, adviser=adviser)
    assert len(monitor_advice(result, model, adviser=adviser, history=first).summary["history"]) == 1
    other = monitor_advice(result, fitted(population(800, 3)), adviser=adviser, history=first)
    assert [each["repeated"] for each in other.summary["history"]] == [False, True]


def test_the_threshold_that_honours_the_promise_does(issued):
    adviser, result = issued
    model = fitted(population(800, 2, bar=0.6))
    option = monitor_advice(result, model, adviser=adviser, before_release=True).summary["honouring"]["promise"]
    rates = [
        monitor_advice(result, model, adviser=adviser, threshold=threshold).summary["update"]["rate"]
        for threshold in (option["threshold"], option["threshold"] + 0.002)
    ]
    assert rates[0] <= 0.1 < rates[1]


def test_a_price_is_judged_in_its_own_unit():
    rows = pd.DataFrame({"claims": np.arange(100.0)})
    adviser = prepare(
        lambda people: 200 + 10 * people["claims"], train=rows, accept={"at_most": 500}, tau=20, actions={"claims": {}}
    )
    result = adviser.advise(rows)
    assert not monitor_advice(result, lambda people: 215 + 10 * people["claims"], adviser=adviser).summary["lost"]
    check = monitor_advice(result, lambda people: 250 + 10 * people["claims"], adviser=adviser, before_release=True)
    highest = 250 + 10 * result.counterfactuals["claims"].max()
    assert f"accept scores of {highest:.0f} or less in place of 500 or less" in check.report


def test_a_loaded_adviser_needs_training_rows(issued):
    adviser, result = issued
    model = fitted(population(800, 2))
    with pytest.raises(InputError, match="train: an adviser that was loaded"):
        monitor_advice(result, model, adviser=adviser.without_training_rows())
    assert monitor_advice(result, model, adviser=adviser.without_training_rows(), train=population(800, 2)).summary[
        "pieces"
    ]
