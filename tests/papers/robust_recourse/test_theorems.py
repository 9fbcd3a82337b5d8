"""F, E and k* on cases worked out by hand, Proposition 8 by simulation, and PiRR over the theorems."""

import numpy as np
import pytest
from scipy.special import expit

from recourse_core import InputError, measure_tau
from recourse_core.data.rows import encode
from recourse_core.papers.robust_recourse.theorems import Calibration, Reading, lambda_menu, theorem_12, theorem_13
from recourse_core.papers.robust_recourse.weighted import RatioBounds, e_hat, f_hat, k_star, slack
from tests.papers.robust_recourse.lenders import (
    BIAS,
    FREE,
    NAMES,
    OWN_LOGITS,
    PEOPLE,
    SPREADS,
    TRAIN,
    WEIGHTS,
    adviser,
    linear,
    table,
)

LOWER = np.array([1.0, 2, 1])
UPPER = np.array([2.0, 3, 4])


def test_f_e_and_k_star_by_hand():
    assert f_hat(LOWER, UPPER, 2) == pytest.approx([0, 1 / (1 + 7 + 2), 3 / (3 + 4 + 2), 4 / (4 + 2)])
    assert e_hat(LOWER, UPPER, 2) == pytest.approx([2 / (2 + 4), 4 / (4 + 3), 7 / (7 + 1), 1])
    assert [k_star(LOWER, UPPER, 2, alpha) for alpha in (0.9, 0.8, 0.5, 0.3)] == [1, 2, 3, None]


def test_without_a_shift_k_star_is_the_usual_conformal_rank():
    assert [k_star(np.ones(n), np.ones(n), 1, 0.05) for n in (18, 19, 59, 100)] == [None, 19, 57, 96]


# Four bins with masses 0.4, 0.3, 0.2 and 0.1. Within a tau of one bin lie 0.7, 0.9, 0.6 and 0.3.
SCORES = np.repeat([0.1, 0.4, 0.6, 0.9], [4, 3, 2, 1])
U = [7 / 4, 3, 3, 3]
L = [1 / 4, 1 / 3, 1 / 2, 1]


def test_the_ratios_bounds_by_hand():
    least, most = (RatioBounds.of(SCORES, 0.25, 4, epsilon) for epsilon in (0, 1))
    assert least.lower == pytest.approx(L) and least.upper == pytest.approx(U) and most.lower == pytest.approx(U)


def test_algorithm_1_by_hand():
    held_out = np.array([0.95, 0.1, 0.3, 0.55, 0.8])
    advice = np.array([0.6, 0.8])
    every, local = (Calibration(SCORES, held_out, 0.5, 0.25, Reading(4, 0, is_local)) for is_local in (False, True))
    # k1 = 2, since 0.3 is the last score up to 0.5. k2 = 4, since 0.8 is the first from 0.75.
    own = np.array([U[1], U[0]])
    f = (L[0] + L[1]) / (L[0] + L[1] + U[2] + 2 * U[3] + own)
    e = (sum(U) + own) / (sum(U) + own + L[3])
    assert every.bounds(12, advice) == pytest.approx(1 - f)
    assert every.bounds(13, advice) == pytest.approx(1 - f / e)
    # Within 0.25 of the advice's own 0.4 lie 0.3 and 0.55; of its 0.2, 0.1 and 0.3.
    near = [L[1] / (L[1] + U[2] + U[1]), (L[0] + L[1]) / (L[0] + L[1] + U[0])]
    assert local.bounds(12, advice) == pytest.approx(1 - np.array(near))
    assert every.is_within_12(advice).tolist() == [False, True]


@pytest.mark.parametrize(("lower_by", "upper_by"), [(1, 1), (0.7, 1.3), (1.6, 1.6)])
def test_proposition_8_with_a_known_ratio(lower_by, upper_by):
    """Calibration scores are uniform and the new one has density 0.5 + s, so the ratio is 0.5 + s."""
    random = np.random.default_rng(0)
    alpha = 0.2
    covered = []

    def bounds(scores):
        # The last case overrates only the low scores, and so breaks L <= v.
        factor = np.where((scores < 0.5) | (lower_by <= 1), lower_by, 1)
        return factor * (0.5 + scores), np.where(lower_by > 1, factor, upper_by) * (0.5 + scores)

    for _ in range(3000):
        scores = np.sort(random.random(100))
        new = np.sqrt(0.25 + 2 * random.random()) - 0.5
        k = k_star(*bounds(scores), bounds(np.array(new))[1], alpha)
        covered.append(k is None or new <= scores[k - 1])
    grid = np.linspace(0, 1, 1001)
    coverage = np.mean(covered)
    delta = slack(bounds(grid)[0], 0.5 + grid)
    noise = 3 * np.sqrt(0.16 / 3000)
    assert coverage >= 1 - alpha - delta - noise
    if lower_by > 1:
        assert coverage < 1 - alpha - noise
    else:
        assert delta == 0 and (coverage > 0.85 if lower_by < 1 else coverage < 1 - alpha + 0.01 + noise)


@pytest.mark.parametrize(("name", "build"), [("theorem-12", theorem_12), ("theorem-13", theorem_13)])
def test_pirr_finds_nearly_the_least_score_whose_bound_meets_the_target(name, build):
    made = adviser("nearest", train=table(3000), bound=name, tau=0.1, invalidation=0.1)
    advice = made.advise(PEOPLE).advice
    bound = build(made.problem)
    logits = np.linspace(0, 5, 5001)
    least = logits[bound.at(logits) <= 0.1][0]
    reached = np.log(1 / (1 / advice["advised_score"].to_numpy(float) - 1))
    assert (advice["status"] == "advised").all() and "no guarantee" in advice["covers"][0]
    assert least > 0.1 and (reached >= least - 1e-3).all() and (reached <= 1.3 * least).all()
    assert advice["invalidation_bound"].tolist() == pytest.approx(bound.at(reached))


def test_theorem_12_gives_no_figure_outside_its_condition():
    advice = adviser("nearest", bound="theorem-12", tau=0.6, invalidation=0.1).advise(PEOPLE).advice
    assert (advice["status"] == "fragile").all() and advice["invalidation_bound"].isna().all()


def test_the_theorems_need_outcomes():
    with pytest.raises(InputError, match="needs a `target`"):
        adviser("nearest", bound="theorem-13", tau=0.1, invalidation=0.1, target=None, columns=NAMES)


def test_algorithm_4_nears_the_minimum_of_equation_9():
    """With `rate` log-odds for a unit of cost, -log h + lambda x cost is least where 1 - h = lambda / rate."""
    made = adviser("nearest", bound="theorem-13", tau=0.1, invalidation=0.1)
    task = made.problem.task(encode(made.problem.schema, PEOPLE)[0])
    rate = (WEIGHTS * SPREADS)[:2].max()
    bound = theorem_13(made.problem)
    refusals = np.array([0.05, 0.23, 0.4, 0.9])
    for refusal, (advice, figures) in zip(
        refusals, lambda_menu(made.plan.method, task, bound, rate * refusals), strict=True
    ):
        assert expit(advice.logits) == pytest.approx(max(1 - refusal, 0.5), abs=0.03)
        assert advice.costs == pytest.approx((advice.logits - OWN_LOGITS) / rate)
        assert figures == pytest.approx(bound.at(advice.logits))


def test_tau_of_a_shifted_bias():
    """The gap peaks midway between the two boundaries, and at today's it is expit(0.8) - 1/2."""
    found = measure_tau(linear(), linear(bias=BIAS - 0.8), train=TRAIN, target="ok", favourable=1, actions=FREE)
    assert found.tau == pytest.approx(expit(0.4) - expit(-0.4), abs=1e-4)
    assert found.on_advice.median == pytest.approx(expit(0.8) - 0.5) and found.on_advice.flipped == 1
    logits = TRAIN[NAMES] @ WEIGHTS + BIAS
    assert found.on_train.flipped == np.mean((logits >= 0) & (logits < 0.8))
