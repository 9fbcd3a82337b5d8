"""The monitor judges a new model by its own decision, unless the run gave a threshold."""

import joblib
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.monitor.bank import Bank, people


@pytest.mark.parametrize(("threshold", "is_lost"), [(None, True), (0.5, False)])
def test_a_new_model_that_only_raises_its_threshold(threshold, is_lost, tmp_path):
    rows = people()[["income", "savings"]]
    for name, cutoff in (("today", 0.5), ("stricter", 0.9)):
        model = FixedThresholdClassifier(make_pipeline(StandardScaler(), LogisticRegression()), threshold=cutoff)
        joblib.dump(model.fit(rows, rows["income"] > 5e4), tmp_path / f"{name}.joblib")
    bank = Bank(tmp_path)
    bank.advise("today", model=f"{tmp_path}/today.joblib", threshold=threshold, invalidation=None)
    bank.monitor("check", f"{tmp_path}/stricter.joblib")
    assert set(bank.table("check/invalidation")["still_valid"]) == {not is_lost}
