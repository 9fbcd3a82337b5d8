"""A function of one number, as a polynomial on each of some pieces. Bins are constants, and lines have degree one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Floats, Ints

FLAT = 0
STRAIGHT = 1
CONVEX = 2
CONCAVE = 3
# Neighbouring pieces of one smooth curve meet far closer than these, since each is fitted to within 1e-11.
JOINED_VALUES = 1e-9
JOINED_SLOPES = 1e-5


class Stretches(NamedTuple):
    """Stretch i holds the values above `ends[i - 1]` and up to `ends[i]`. The function is monotone on each."""

    ends: Floats
    shapes: Ints
    """`FLAT`, `STRAIGHT`, `CONVEX` or `CONCAVE`."""


@dataclass(frozen=True)
class Piecewise:
    ends: Floats
    """Piece i holds the values above `ends[i - 1]` and up to `ends[i]`. The last is infinite."""
    origins: Floats
    coefficients: Floats
    """A row for each piece, of the powers of `value - origin` from 0 upward. Only a bounded piece may be curved."""

    @classmethod
    def line(cls, root: float, slope: float) -> "Piecewise":
        return cls(np.array([np.inf]), np.array([root]), np.array([[0.0, slope]]))

    @classmethod
    def steps(cls, ends: Floats, values: Floats) -> "Piecewise":
        return cls(ends, np.zeros(len(ends)), values[:, None]).simplified()

    def __call__(self, values: Floats) -> Floats:
        pieces = self._pieces_of(values)
        return _shifted(self.coefficients[pieces], values - self.origins[pieces])[:, 0]

    def _pieces_of(self, values: Floats) -> Ints:
        return np.searchsorted(self.ends[:-1], values)

    def padded_coefficients(self, width: int) -> Floats:
        return np.pad(self.coefficients, [(0, 0), (0, width - self.coefficients.shape[1])])

    def simplified(self) -> "Piecewise":
        """With neighbours of one constant value joined, and without the powers that no piece uses."""
        degrees = self._degrees()
        level = self.coefficients[:, 0]
        is_same_level = (level[:-1] == level[1:]) | (np.isnan(level[:-1]) & np.isnan(level[1:]))
        keep = np.append(~(is_same_level & (degrees[:-1] == 0) & (degrees[1:] == 0)), True)
        return Piecewise(self.ends[keep], self.origins[keep], self.coefficients[keep, : degrees.max() + 1])

    def _degrees(self) -> Ints:
        is_used = (self.coefficients != 0) & ~np.isnan(self.coefficients[:, :1])
        return (is_used * np.arange(self.coefficients.shape[1])).max(axis=1)

    def cut_at(self, ends: Floats) -> "Piecewise":
        """The same function on finer pieces, whose `ends` include these pieces' own. Each starts at its origin."""
        pieces = self._pieces_of(ends)
        origins = np.append(ends[0] if len(ends) > 1 else self.origins[0], ends[:-1])
        return Piecewise(ends, origins, _shifted(self.coefficients[pieces], origins - self.origins[pieces]))

    def stretches(self) -> Stretches:
        """The pieces, cut where a curve turns or changes its bend, and joined where one curve only goes on."""
        fine = self.cut_at(np.union1d(self.ends, self._turning_points()))
        degrees = fine._degrees()
        shapes = np.where(degrees == 0, FLAT, STRAIGHT)
        is_curved = degrees > 1
        if not is_curved.any():
            return Stretches(fine.ends, shapes)
        widths = np.where(is_curved, fine.ends - fine.origins, 0)
        at_start = fine.coefficients
        at_middle = _shifted(at_start, widths / 2)
        at_end = _shifted(at_start, widths)
        shapes[is_curved] = np.where(at_middle[is_curved, 2] > 0, CONVEX, CONCAVE)
        is_rising = at_middle[:, 1] > 0
        goes_on = is_curved[:-1] & (shapes[:-1] == shapes[1:]) & (is_rising[:-1] == is_rising[1:])
        goes_on &= np.isclose(at_end[:-1, 0], at_start[1:, 0], rtol=JOINED_VALUES, atol=JOINED_VALUES)
        goes_on &= np.isclose(at_end[:-1, 1], at_start[1:, 1], rtol=JOINED_SLOPES, atol=0)
        keep = np.append(~goes_on, True)
        return Stretches(fine.ends[keep], shapes[keep])

    def _turning_points(self) -> Floats:
        """Where the first or the second derivative of a curved piece is zero."""
        curved = np.flatnonzero(self._degrees() > 1)
        if not len(curved):
            return np.empty(0)
        from scipy.interpolate import PPoly  # slow to import, and most models have no curve

        starts = self.ends[curved - 1]
        widths = self.ends[curved] - starts
        local = _shifted(self.coefficients[curved], starts - self.origins[curved])
        # The curved pieces stand side by side, each scaled to a width of 1.
        scaled = local * widths[:, None] ** np.arange(local.shape[1])
        curves = PPoly(scaled.T[::-1], np.arange(len(curved) + 1.0), extrapolate=False)
        roots = np.concatenate([curves.derivative(order).roots(discontinuity=False) for order in (1, 2)])
        shares, pieces = np.modf(roots[np.isfinite(roots)])
        is_inside = (shares > 1e-9) & (shares < 1 - 1e-9)
        inside = pieces[is_inside].astype(int)
        return starts[inside] + shares[is_inside] * widths[inside]


def weighted_sum(functions: Sequence[Piecewise], weights: Sequence[float]) -> Piecewise:
    ends = np.unique(np.concatenate([function.ends for function in functions]))
    width = max(function.coefficients.shape[1] for function in functions)
    origins = functions[0].cut_at(ends).origins
    total = np.zeros((len(ends), width))
    for function, weight in zip(functions, weights, strict=True):
        fine = function.cut_at(ends)
        total += weight * _shifted(fine.padded_coefficients(width), origins - fine.origins)
    return Piecewise(ends, origins, total)


def _shifted(coefficients: Floats, distances: Floats) -> Floats:
    """Each polynomial about an origin that is so much further on: its value there, its slope, and so on."""
    width = coefficients.shape[1]
    shifted = np.zeros(coefficients.shape)
    for order in range(width):
        for power in range(width - 1, order - 1, -1):
            shifted[:, order] = shifted[:, order] * distances + math.comb(power, order) * coefficients[:, power]
    return shifted
