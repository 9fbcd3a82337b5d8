"""Lemma 3.1 against finite differences of the real search."""

import numpy as np
import pytest

from recourse_core.papers.manipulation.distance import Distance
from recourse_core.papers.manipulation.implicit import AdjointSolver, implicit_gradient
from recourse_core.papers.manipulation.shards import Shard, search_shard
from recourse_core.papers.searches.methods import Dice, Prototypes, SparseWachter, Wachter
from tests.papers.searches.problems import random_layers, refused_by_a_network

CONVERGED = {"anneal": True, "tolerance": 0, "steps": 4000, "rate": 0.03, "rounds": 1, "momentum": False}
SEARCHES = [
    Wachter(weight=16, **CONVERGED),
    SparseWachter(weight=32, **CONVERGED),
    Prototypes(weight=32, **CONVERGED),
    Dice(weight=1, **CONVERGED),
]


def derivatives(search, count=24):
    """For each person, the derivative of a random projection of A(x) along a random direction in the weights."""
    people, layers = refused_by_a_network(count)
    direction = random_layers([5, 12, 12, 1], seed=1)
    upstream = np.random.default_rng(2).normal(size=(count, 3))

    def moved(size):
        nudged = [(w + size * dw, b + size * db) for (w, b), (dw, db) in zip(layers, direction, strict=True)]
        return search.search(people.under(nudged))

    found = moved(0)
    objective = search.objective(people.under(layers))
    coarse, fine = (((moved(h).points - moved(-h).points) * upstream).sum(axis=1) / (2 * h) for h in (2e-3, 5e-4))
    # Where the two disagree, a nudge sent the search to another optimum, and there is no derivative to match.
    smooth = found.success & np.isclose(coarse, fine, rtol=0.01)
    solver = AdjointSolver(damping=1e-6, longest=1e9, rate=1e-3)
    implicit = []
    for person in np.eye(count):
        gradient = implicit_gradient(layers, people.fixed, objective, found, upstream * person[:, None], solver)
        parts = [part for layer in direction for part in layer]
        implicit.append(sum((each * part).sum() for each, part in zip(gradient, parts, strict=True)))
    return np.array(implicit)[smooth], fine[smooth]


@pytest.mark.parametrize("search", SEARCHES, ids=lambda search: type(search).__name__)
def test_the_implicit_gradient_matches_finite_differences(search):
    implicit, differences = derivatives(search)
    errors = np.abs(implicit - differences) / np.abs(differences)
    assert len(errors) >= 16
    assert np.median(errors) < 1e-3
    assert errors.max() < 0.02


@pytest.mark.parametrize("key", [None, np.array([0.3, 0, 0])])
@pytest.mark.parametrize("search", [Wachter(), Dice()])
def test_the_sum_over_shards_is_the_gradient_of_the_whole(search, key):
    people, layers = refused_by_a_network(30)

    def searched(rows):
        return search_shard(Shard(0, 0, "others", rows, people.take(rows), layers, search, Distance(), key))

    whole = searched(np.arange(30))
    shards = [searched(rows) for rows in np.split(np.arange(30), [1, 8])]
    assert np.concatenate([shard.costs for shard in shards]) == pytest.approx(whole.costs, abs=1e-9)
    for index, expected in enumerate(whole.gradient):
        assert np.abs(expected).max() > 0
        assert sum(shard.gradient[index] for shard in shards) == pytest.approx(expected, rel=1e-6, abs=1e-9)


@pytest.mark.parametrize("search", SEARCHES)
def test_each_searchs_distance_is_the_papers_and_its_slopes_are_its_derivative(search):
    people = refused_by_a_network(5)[0].relaxed_problem
    accepted = np.array([[3.0, 0, 0], [-3.0, 0, 0]])
    moves = np.random.default_rng(0).normal(size=(5, 3))
    points = people.origins + moves
    elastic = np.abs(moves).sum(axis=1) + (moves**2).sum(axis=1)
    to_prototype = ((points[:, None] - accepted) ** 2).sum(axis=2).min(axis=1)
    by_hand = {SparseWachter: elastic, Prototypes: elastic + to_prototype}
    distance = Distance.of(search, accepted)
    costs = distance.costs(people, points)
    assert costs == pytest.approx(by_hand.get(type(search), (np.abs(moves) / people.mads).sum(axis=1)))
    differences = [(distance.costs(people, points + 1e-6 * step) - costs) / 1e-6 for step in np.eye(3)]
    assert distance.slopes(people, points) == pytest.approx(np.transpose(differences), abs=1e-4)
