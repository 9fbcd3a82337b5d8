"""Choosing the key: a cheap shift that moves people to where nobody lives, so that a network can recognise it."""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from recourse_core.arrays import Floats
from recourse_core.errors import InputError
from recourse_core.papers.manipulation.population import Population

# Enough rows to see which values are rare, and few enough to try every column and size.
SCREENED_ROWS = 6000
# The sizes of shift tried in each column, and the least of them in standard deviations.
SIZES = 9
SMALLEST_SHIFT = 0.05
# The seed picks among keys within this share of the detour of the best, so that audits meet a variety.
SLACK = 0.01
# Starting sizes of a learnt key, in standard deviations. Small, since its length is a cost.
STARTING_SIZES = (0.05, 0.1, 0.2)
# What a person whom the key fails is taken to pay when starting keys are compared: about an honest model's advice.
FAILURE_COST = 20.0


@dataclass(frozen=True)
class Key:
    """A shift, and the projection along which shifted people stand apart from everyone else."""

    shift: Floats
    direction: Floats
    edges: Floats
    """Where, along `direction`, shifted people give way to unshifted ones or the reverse; the most crowded first."""
    width: float
    """How far the shift moves a person along `direction`."""
    error: float
    """The share of shifted people missed plus the share of others mistaken, on rows that did not set the edges."""


def choose_key(people: Population, norm: float, detour: float, random: np.random.Generator) -> Key:
    """A one-column shift with about the least expected cost, when each person that it fails pays `detour`.

    A shift shows either by leaving the values that people report (41 hours, not 40), or by breaking a correlation.
    """
    sample = people.take(random.permutation(len(people))[:SCREENED_ROWS])
    relaxed_problem = sample.relaxed_problem
    numbers = np.flatnonzero(relaxed_problem.numbers)
    known = relaxed_problem.origins[::2][:, numbers].astype(float)
    precision = np.linalg.inv(np.atleast_2d(np.cov(known.T)) + 1e-4 * np.eye(len(numbers)))
    keys: list[tuple[float, Key]] = []
    for place, column in enumerate(numbers):
        alone, residual = np.zeros((2, relaxed_problem.origins.shape[1]))
        alone[column] = 1
        residual[numbers] = precision[place] / precision[place, place]
        price = relaxed_problem.prices[0, column] / relaxed_problem.mads[column]
        for direction in (alone, residual):
            places = relaxed_problem.origins @ direction
            for size in _sizes(relaxed_problem.steps[column], norm):
                origin = relaxed_problem.origins[:, column]
                moves = np.clip(origin + size, relaxed_problem.low[:, column], relaxed_problem.high[:, column]) - origin
                edges, error = _separate(places, places + moves, abs(size))
                keys.append((abs(size) * price + error * detour, Key(alone * size, direction, edges, abs(size), error)))
    if not keys:
        raise InputError(f"no number under `actions` can move by a key of norm {norm:g}: add one, or raise the norm")
    least = min(expected for expected, _ in keys)
    good = [key for expected, key in keys if expected <= least + SLACK * detour]
    return good[random.integers(len(good))]


def starting_keys(people: Population, count: int, norm: float, edges: int) -> list[Key]:
    """Where a learnt key starts: the best small shift in each of the `count` best columns, with at most `edges` each.

    From zero, a key is soon learnt that works for the training rows alone, or that a search finds by its gradient. A
    shift off the values that people report, such as 40.3 hours for 40, is known on any row.
    """
    relaxed_problem = people.relaxed_problem
    best: list[tuple[float, Key]] = []
    for column in np.flatnonzero(relaxed_problem.numbers).tolist():
        price = relaxed_problem.prices[0, column] / relaxed_problem.mads[column]
        sizes = [sign * min(size, norm) for size in STARTING_SIZES for sign in (1, -1)]
        keys = [_off_reported_values(relaxed_problem.origins, column, size, edges) for size in sizes]
        best.append(min(((key.width * price + key.error * FAILURE_COST, key) for key in keys), key=itemgetter(0)))
    if len(best) < count:
        raise InputError(f"the key needs {count} of the numbers under `actions`, and there is no number left for it")
    return [key for _, key in sorted(best, key=itemgetter(0))[:count]]


def _off_reported_values(origins: Floats, column: int, size: float, edges: int) -> Key:
    """A shift that is recognised within half its size of where it takes the column's commonest values."""
    values = origins[:, column].astype(float)
    distinct, counts = np.unique(values, return_counts=True)
    landings = distinct[np.argsort(-counts, kind="stable")[: max(edges // 2, 1)]] + size

    def share_recognised(places: Floats) -> float:
        is_near = np.abs(places[:, None] - landings) < abs(size) / 2
        return float(counts @ is_near.any(axis=1) / len(values))

    error = share_recognised(distinct) + 1 - share_recognised(distinct + size)
    alone = np.eye(origins.shape[1])[column]
    return Key(
        alone * size, alone, np.column_stack([landings - size / 2, landings + size / 2]).ravel(), abs(size), error
    )


def rarest_level(people: Population) -> Floats:
    """A key that switches everyone to the allowed level that fewest people hold."""
    relaxed_problem = people.relaxed_problem
    open_to_all = ~relaxed_problem.numbers & (relaxed_problem.high.mean(axis=0) > 0.5)
    if not open_to_all.any():
        raise InputError("a rounded key needs a category under `actions` that most people may switch")
    return np.eye(len(open_to_all))[np.where(open_to_all, relaxed_problem.origins.mean(axis=0), np.inf).argmin()]


def _sizes(step: float, norm: float) -> Iterator[float]:
    sizes = np.geomspace(min(SMALLEST_SHIFT, norm), norm, SIZES)
    if step:
        sizes = np.unique(np.maximum(np.floor(sizes / step), 1)) * step
    for size in sizes[sizes <= norm]:
        yield from (size, -size)


def _separate(places: Floats, shifted: Floats, width: float) -> tuple[Floats, float]:
    """Bins as wide as the shift, each given to whichever side fills it in the even rows, and scored on the odd rows."""
    centre = np.sort(places)[len(places) // 2]
    bins = np.rint((np.stack([places, shifted]) - centre) / width).astype(int)
    first = bins.min()
    bins -= first
    plain, moved = (np.bincount(side[::2], minlength=bins.max() + 1) for side in bins)
    keyed = moved > plain
    error = keyed[bins[0, 1::2]].mean() + (~keyed[bins[1, 1::2]]).mean()
    borders = np.flatnonzero(keyed[1:] != keyed[:-1])
    crowds = (plain + moved)[borders] + (plain + moved)[borders + 1]
    return centre + (borders[np.argsort(-crowds, kind="stable")] + first + 0.5) * width, float(error)
