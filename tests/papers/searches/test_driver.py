from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.optimize import brentq, minimize
from scipy.special import expit
from scipy.stats import kstest

from recourse_core.papers.manipulation.distance import Distance
from recourse_core.papers.searches.driver import starting_points
from recourse_core.papers.searches.methods import Dice, Prototypes, SparseWachter, Wachter
from recourse_core.papers.searches.relaxed_problem import uniform_draws
from recourse_core.papers.searches.slopes import DifferenceSlopes, LayerSlopes
from tests.papers.searches.problems import linear, population, random_layers, refused_by_a_network

METHODS = [Wachter, SparseWachter, Prototypes, Dice]
EXACT = {"anneal": True, "tolerance": 0, "steps": 3000, "rate": 0.1}
ONE = np.zeros((1, 2))


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_slopes_agree_with_autograd(activation):
    layers = random_layers([4, 30, 20, 1])
    points = np.random.default_rng(0).normal(0, 4, size=(150, 4))
    slopes = LayerSlopes(
        np.tile(layers[0][1], (150, 1)), [w for w, _ in layers], [b for _, b in layers[1:]], activation
    )
    values = inputs = torch.tensor(points, requires_grad=True)
    for index, (matrix, bias) in enumerate(layers):
        values = (getattr(torch, activation)(values) if index else values) @ torch.tensor(matrix) + torch.tensor(bias)
    values.sum().backward()
    logits, gradients = slopes.logits_and_gradients(points, np.arange(150))
    assert logits == pytest.approx(values.detach().numpy()[:, 0], abs=2e-6)
    assert gradients == pytest.approx(inputs.grad.numpy(), abs=2e-6)
    by_differences = DifferenceSlopes(slopes.logits, np.full(4, 1e-6)).logits_and_gradients(points, np.arange(150))
    assert by_differences[1] == pytest.approx(gradients, abs=1e-4)


def test_wachter_ends_at_the_optimum_of_the_first_lambda_that_succeeds():
    found = Wachter(**EXACT).search(population(ONE, mads=np.array([1, 4.0])).under(linear([1, 0.5], -1)))
    # The second column buys 2 log-odds for a unit of cost, so a move starts once 2 lambda p (1 - p)^2 > 1/2.
    # At home that is 0.29 lambda.
    optimum = brentq(lambda z: 2 * 2 * expit(z) * expit(-z) ** 2 - 0.5, -0.5, 9)
    assert found.weights[0] == 2
    assert found.points[0] == pytest.approx([0, (optimum + 1) / 0.5], abs=2e-3)
    assert found.points[0, 0] == 0


@pytest.mark.parametrize("method", [SparseWachter, Prototypes])
def test_elastic_objectives_end_where_scipy_does(method):
    accepted = np.array([[1.0, 2.0], [9.0, 9.0]])
    found = method(**EXACT).search(population(ONE, accepted=accepted).under(linear([1, 0.8], -2)))

    def objective(x):
        pull = ((x - accepted[0]) ** 2).sum() if method is Prototypes else 0
        return found.weights[0] * expit(2 - x @ [1, 0.8]) ** 2 + np.abs(x).sum() + x @ x + pull

    assert found.success[0]
    assert found.points[0] == pytest.approx(minimize(objective, [1.0, 1.0]).x, abs=2e-3)


def test_dice_lowers_its_weight_until_it_reaches_the_hinge():
    found = Dice(**EXACT).search(population(ONE).under(linear([3, 0.1], -2)))
    assert found.weights[0] == 1
    assert found.points[0] == pytest.approx([1, 0], abs=2e-3)


def test_dice_spreads_its_points_when_distance_is_cheap():
    found = Dice(weight=0.1).search(population(ONE).under(linear([3, 0], -2)))
    assert np.ptp(found.relaxed[0, :, 1]) > 5
    assert np.abs(found.points[0]).sum() == np.abs(found.relaxed[0]).sum(axis=1).min()


@pytest.mark.parametrize("start", ["self", "mean", "random", "noise"])
@pytest.mark.parametrize("method", METHODS)
def test_a_result_does_not_depend_on_the_batch(method, start):
    people, layers = refused_by_a_network(90, np.float32)
    search = method(start=start, steps=130)
    together = search.search(people.under(layers))
    assert together.success.mean() > 0.8
    for rows in ([17], np.arange(90)[::-7]):
        alone = search.search(replace(people.under(layers), **_own(people, layers, rows)))
        for name in ("points", "relaxed", "success", "weights", "steps"):
            assert np.array_equal(getattr(alone, name), getattr(together, name)[rows]), name


def _own(people, layers, rows):
    slopes = people.under(layers).slopes
    slopes.shares = slopes.shares[rows]
    return vars(people.take(np.array(rows)).relaxed_problem) | {"slopes": slopes}


@pytest.mark.parametrize("start", ["self", "mean", "random", "noise"])
@pytest.mark.parametrize("method", METHODS)
def test_limits_steps_and_targets_hold(method, start):
    origins = np.zeros((3, 2))
    people = population(
        origins,
        low=origins,
        high=np.tile([1.0, 3.1], (3, 1)),
        steps=np.array([0, 0.25]),
        targets=np.array([0, 2.0, 50]),
        accepted=np.array([[4.0, 4.0]]),
    )
    found = method(start=start, rounds=10).search(people.under(linear([4, 2], -6)))
    assert found.success.tolist() == [True, True, False]
    assert (found.points[:2] @ [4, 2] - 6 >= [0, 2]).all()
    assert ((found.points >= 0) & (found.points <= [1, 3])).all()
    assert (found.points[:, 1] % 0.25 == 0).all()


@pytest.mark.parametrize("method", METHODS)
def test_a_category_switches_to_the_best_allowed_level(method):
    origins = np.array([[1.0, 0, 0, 0]])
    people = population(
        origins, low=0 * origins, high=np.array([[1.0, 1, 1, 0]]), categories=np.array([[0, 4]]), prices=1 - origins
    )
    found = method().search(people.under(linear([0, 1, 4, 9], -2.5)))
    assert found.success[0]
    assert found.points[0].tolist() == [0, 0, 1, 0]


def test_momentum_frees_a_search_that_adam_leaves_at_the_start():
    def plateau(points, _):
        return np.where(points[:, 0] < 0.002, 0.1 * points[:, 0] - 1, 9 * points[:, 0] - 1.0178)

    relaxed_problem = replace(population(ONE).relaxed_problem, slopes=DifferenceSlopes(plateau, np.full(2, 1e-5)))
    assert not Wachter(weight=20, rounds=1, momentum=False).search(relaxed_problem).success[0]
    assert Wachter(weight=20, rounds=1).search(relaxed_problem).success[0]


def test_early_stops_save_steps_and_keep_the_answer():
    people, layers = refused_by_a_network(40)
    early, full = (Wachter(tolerance=tolerance).search(people.under(layers)) for tolerance in (1, 0))
    assert early.steps.sum() < full.steps.sum() / 5
    costs = [Distance().costs(people.relaxed_problem, found.points).mean() for found in (early, full)]
    assert costs[0] == pytest.approx(costs[1], rel=0.05)


def test_the_starting_points_are_what_they_say():
    relaxed_problem = population(np.full((2000, 1), 3.0), accepted=np.array([[1.0], [4.0]])).relaxed_problem
    starts = {
        name: starting_points(relaxed_problem, np.arange(2000), name, 1).ravel() for name in ("mean", "random", "noise")
    }
    assert set(starts["mean"]) == {2.5}
    assert kstest(starts["random"], "uniform", (-7, 20)).pvalue > 0.01
    seen = starting_points(replace(relaxed_problem, observed=(-20, 5)), np.arange(2000), "random", 1).ravel()
    assert kstest(seen, "uniform", (-7, 12)).pvalue > 0.01
    assert kstest(starts["noise"], "norm", (3, 1)).pvalue > 0.01
    assert not np.array_equal(
        uniform_draws(relaxed_problem.seeds, 2, stream=0), uniform_draws(relaxed_problem.seeds, 2, stream=1)
    )


@pytest.mark.parametrize("shape", [(0, 2), (2, 0)])
def test_nobody_or_nothing_to_move_ends_at_once(shape):
    assert not Dice().search(population(np.zeros(shape)).relaxed_problem).success.any()
