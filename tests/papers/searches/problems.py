"""Small made-up people and networks."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from recourse_core.papers.manipulation.population import Population
from recourse_core.papers.searches.relaxed_problem import RelaxedProblem


def random_layers(sizes, seed=0, dtype=np.float64):
    random = np.random.default_rng(seed)
    return [
        ((random.normal(size=shape) / shape[0] ** 0.5).astype(dtype), random.normal(0, 0.2, shape[1]).astype(dtype))
        for shape in pairwise(sizes)
    ]


def population(origins, fixed=None, **changes):
    """People who may move ten standard deviations each way, at a price of 1."""
    count, width = origins.shape
    dtype = origins.dtype
    relaxed_problem = RelaxedProblem(
        slopes=None,
        origins=origins,
        low=origins - 10,
        high=origins + 10,
        targets=np.zeros(count, dtype),
        seeds=np.arange(count) * 7919,
        steps=np.zeros(width, dtype),
        categories=np.zeros((0, 2), dtype=int),
        prices=np.ones_like(origins),
        mads=np.ones(width, dtype),
        accepted=origins[:0],
    )
    fixed = origins[:, :0] if fixed is None else fixed
    return Population(
        replace(relaxed_problem, **changes), fixed, np.zeros(count, dtype=bool), np.arange(count) % 2 == 0
    )


def linear(weights, bias):
    return [(np.array(weights, dtype=float)[:, None], np.array([bias], dtype=float))]


def refused_by_a_network(count, dtype=np.float64, seed=0):
    """People with three movable and two fixed inputs, and a curved network that refuses them."""
    random = np.random.default_rng(seed)
    layers = random_layers([5, 12, 12, 1], seed, dtype)
    layers[-1] = (layers[-1][0] * 8, layers[-1][1])
    rows = random.normal(0, 0.6, size=(40 * count, 5)).astype(dtype)
    everyone = population(rows[:, :3].copy(), rows[:, 3:].copy(), mads=np.array([0.7, 1, 1.3], dtype))
    logits = everyone.under(layers).slopes.logits(everyone.relaxed_problem.origins, np.arange(len(rows)))
    layers[-1] = (layers[-1][0], layers[-1][1] - np.median(logits).astype(dtype))
    logits -= np.median(logits)
    everyone = replace(
        everyone, relaxed_problem=replace(everyone.relaxed_problem, accepted=rows[logits > 1, :3][:20].copy())
    )
    return everyone.take(np.flatnonzero((logits < -0.3) & (logits > -2))[:count]), layers
