"""The reports' intervals, against SciPy's and against simulations."""

import numpy as np
import pytest
from scipy import stats

from recourse_core.report.intervals import mean, median, pairwise_ratios, share, share_over_models


@pytest.mark.parametrize("error", [0.05, 1e-4])
@pytest.mark.parametrize(("count", "total"), [(0, 30), (3, 30), (30, 30), (410, 500)])
def test_a_share_has_scipys_exact_interval(count, total, error):
    found = share(count, total, error)
    assert (found.low, found.high) == pytest.approx(stats.binomtest(count, total).proportion_ci(1 - error))


@pytest.mark.parametrize("error", [0.05, 1e-4])
@pytest.mark.parametrize("people", [3, 6, 15, 31, 500])
def test_a_median_and_a_mean_have_scipys_intervals(people, error):
    values = np.random.default_rng(people).lognormal(size=people).round(2)
    found = median(list(zip(*np.unique(values, return_counts=True), strict=True)), error)
    expected = stats.quantile_test(values).confidence_interval(1 - error)
    assert (found.low, found.high) == pytest.approx(expected, nan_ok=True)
    assert found.value == np.quantile(values, 0.5, method="inverted_cdf")
    if people > 4:
        expected = stats.ttest_1samp(values, 0).confidence_interval(1 - error)
        assert (mean(values, error).low, mean(values, error).high) == pytest.approx(expected)


def test_the_interval_of_a_ratio_covers_about_95_percent():
    random = np.random.default_rng(0)
    covered = []
    for _ in range(1_000):
        _, low, high = pairwise_ratios([share(random.binomial(200, 0.4), 200), share(random.binomial(90, 0.8), 90)])
        covered.append(low[0, 1] <= 0.5 <= high[0, 1])
    assert 0.945 <= np.mean(covered) <= 0.985


def test_a_ratio_of_nobody_still_has_an_upper_limit():
    ratios, low, high = pairwise_ratios([share(0, 40), share(40, 40)])
    assert (ratios[0, 1], low[0, 1], high[1, 0]) == (0, 0, np.inf)
    assert high[0, 1] == pytest.approx(share(0, 40).high, rel=0.01)


def test_invalidation_is_no_surer_than_its_few_models():
    estimate = share_over_models(np.tile([True, False, False, False, False, True, False], (1000, 1)))
    assert estimate.value == pytest.approx(2 / 7)
    assert estimate.high - estimate.low > 0.4
