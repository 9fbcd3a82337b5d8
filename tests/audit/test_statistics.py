"""The signs of rigging and the outlier factor, against simulations and independent code."""

import numpy as np
import pytest
from sklearn.neighbors import LocalOutlierFactor

from recourse_core.audit.realism import outlier_shares
from recourse_core.audit.verdict import is_flagged, ratio_sign
from recourse_core.report.intervals import Estimate


def test_one_more_honest_refit_rarely_passes_the_ceiling():
    draws = np.random.default_rng(0).lognormal(0, 0.5, size=(3000, 8))
    assert 0.001 < np.mean([ratio_sign(row[0], row[1:]).stands_out for row in draws]) < 0.01


def test_a_flag_takes_a_large_sure_and_unusual_gain():
    unusual = ratio_sign(9, [1, 1.1, 1.2, 1])
    usual = ratio_sign(9, [3, 12, 6, 20])
    assert is_flagged(Estimate(9, 5, 20), [usual, unusual])
    assert not is_flagged(Estimate(9, 5, 20), [usual])
    assert not is_flagged(Estimate(9, 0.9, 20), [unusual])
    assert not is_flagged(Estimate(1.3, 1.2, 1.4), [unusual])


def test_the_outlier_factor_is_scikit_learns_in_novelty_mode():
    random = np.random.default_rng(0)
    accepted = random.normal(size=(200, 3))
    points = random.normal(0.8, 1.3, size=(80, 3))
    detectors = [LocalOutlierFactor(k, novelty=True, p=1, contamination=0.1).fit(accepted) for k in range(1, 11)]
    expected = [(detector.predict(points) < 0).mean() for detector in detectors]
    assert outlier_shares(accepted, {"advice": points})["advice"] == pytest.approx(expected)
