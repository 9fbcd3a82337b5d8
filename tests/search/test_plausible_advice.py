"""The job key `plausible`, against scikit-learn's local outlier factor and brute force."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import LocalOutlierFactor

from recourse_core import InputError, load_adviser, prepare
from recourse_core.audit.realism import outlier_shares
from recourse_core.search.outliers import CONTAMINATIONS, NEIGHBOURS, AcceptedRows


def population(count, seed):
    """Income and savings go together, so that raising only the cheaper one leads to a row like nobody's."""
    random = np.random.default_rng(seed)
    wealth = random.normal(size=count)
    rows = pd.DataFrame({"income": wealth, "savings": wealth + 0.4 * random.normal(size=count)})
    rows = rows.assign(age=random.normal(size=count)).round(4)
    return rows, random.logistic(size=count) < 2 * rows["income"] + rows["savings"] + rows["age"]


STRICT, AUDITS = CONTAMINATIONS
X, PAID = population(900, 0)
PEOPLE = population(300, 1)[0]
MODEL = LogisticRegression().fit(X, PAID)
ACCEPTED = X[MODEL.predict(X)]
ACTIONS = {"income": {"direction": "up", "max_change": 2}, "savings": {"direction": "up", "max_change": 2}}
JOB = {"train": X.assign(paid=PAID), "target": "paid", "favourable": True, "actions": ACTIONS, "invalidation": None}


def standardised(rows):
    return ((rows[list(X)] - X.mean()) / X.std()).to_numpy()


@cache
def detectors(contamination):
    keys = {"novelty": True, "p": 1, "contamination": contamination}
    return [LocalOutlierFactor(k, **keys).fit(standardised(ACCEPTED)) for k in range(1, NEIGHBOURS + 1)]


def are_inliers(rows, contamination=AUDITS, slack=0.0):
    return np.all([each.decision_function(standardised(rows)) >= -slack for each in detectors(contamination)], axis=0)


@cache
def advised(plausible):
    return prepare(MODEL, **JOB, plausible=plausible).advise(PEOPLE)


def test_the_outlier_factor_is_scikit_learns():
    accepted = AcceptedRows.of(prepare(MODEL, **JOB).plan.problem)
    rows = population(600, 2)[0]
    found = accepted.are_inliers(np.arange(600) // 3, standardised(rows), accepted.limits[1])
    assert 0.1 < found.mean() < 0.9 and found.tolist() == are_inliers(rows).tolist()


def test_advice_is_accepted_and_has_no_more_outliers_than_accepted_applicants():
    after = advised(True).counterfactuals
    assert MODEL.predict(after[list(X)]).all() and are_inliers(after, slack=1e-4).all()
    points = {"accepted": PEOPLE[MODEL.predict(PEOPLE)], "plain": advised(False).counterfactuals, "plausible": after}
    points = {name: standardised(rows) for name, rows in points.items()}
    shares = outlier_shares(standardised(ACCEPTED), points)
    assert np.mean(shares["plausible"]) <= np.mean(shares["accepted"]) < np.mean(shares["plain"])
    # Most of the gain is real, and not just a fit to the rows that the search saw.
    unseen = population(900, 3)[0]
    shares = outlier_shares(standardised(unseen[MODEL.predict(unseen)]), points)
    assert np.mean(shares["plausible"]) < np.mean(shares["plain"]) / 2


def test_only_true_proofs_remain():
    plain, plausible = (advised(each).advice for each in (False, True))
    assert ((plausible["status"] == "impossible") == (plain["status"] == "impossible")).all()
    is_moved = plausible["cost"] > plain["cost"] + 1e-9
    assert is_moved.sum() > 20 and not plausible["proved"][is_moved].any()
    after = advised(False).counterfactuals
    proved = set(np.flatnonzero(plausible["proved"]))
    assert set() < set(after["row"][are_inliers(after, STRICT)]) <= proved <= set(after["row"][are_inliers(after)])
    assert plausible["detail"][plausible["status"] == "not_found"].str.contains("plausible").all()


def test_it_costs_little_more_than_the_cheapest_plausible_point_of_a_grid():
    moves = np.stack(np.meshgrid(*[np.linspace(0, 2, 21)] * 2, [0]), axis=-1).reshape(-1, 3)
    costs = moves @ (1 / X.std().to_numpy())
    advice = advised(True).advice
    refused = np.flatnonzero(advice["status"] != "approved")[:30]
    grid = pd.DataFrame((PEOPLE.to_numpy()[refused, None] + moves).reshape(-1, 3), columns=X.columns)
    is_valid = (MODEL.predict(grid) & are_inliers(grid, STRICT)).reshape(len(refused), -1)
    least = np.where(is_valid, costs, np.inf).min(axis=1)
    found = advice["cost"].to_numpy()[refused]
    both = np.isfinite(least) & np.isfinite(found)
    assert both.sum() >= 0.85 * np.isfinite(least).sum() and found[both].sum() <= 1.15 * least[both].sum()


def test_it_holds_under_the_promise_and_after_saving(tmp_path):
    prepare(MODEL, **JOB | {"invalidation": 0.2, "refits": 4}, plausible=True).save(tmp_path, allow_pickle=False)
    result = load_adviser(tmp_path).advise(PEOPLE)
    assert (result.advice["status"] == "advised").sum() > 20 and are_inliers(result.counterfactuals, slack=1e-4).all()
    assert result.about["engine"] == "linear"


def test_too_few_accepted_rows_are_refused():
    with pytest.raises(InputError, match="plausible: the model accepts 0 distinct rows"):
        prepare(MODEL, **JOB, threshold=1 - 1e-12, plausible=True)
