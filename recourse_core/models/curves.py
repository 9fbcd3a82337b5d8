"""A linear head behind bins or curves, as an additive model: each number's gain is read from the model's own steps."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.polynomial import chebyshev, polynomial

from recourse_core.arrays import Bools, Floats
from recourse_core.models.additive import Additive
from recourse_core.models.features import CannotConvert, FeatureMap
from recourse_core.models.piecewise import Piecewise, weighted_sum
from recourse_core.models.reader import Pieces, Reader
from recourse_core.models.scorer import SINGLE_PRECISION_MARGIN
from recourse_core.models.structure import Shape, Stage

# A curve is fitted at 10 points of a piece. The two highest terms measure the error, and the rest are kept.
DEGREE = 7
POINTS = DEGREE + 3
# The error allowed in a gain, as a share of 1 plus its size. A hundred columns together stay below the searches' TIE.
TOLERANCE = 1e-11
# An error this small that no longer falls as a piece shrinks is the steps' own rounding.
ROUNDING = 1e-9
# A piece this narrow, as a share of its values' size, is one value. Beside a pole it is what ends the cutting.
NARROW = 1e-13
# A piece that does not fit is cut into so many. Two would take twice the calls, and eight would leave more pieces.
PARTS = 4
# Several times what 1,000 quantiles with a normal output need. A step that takes more is not smooth.
MOST_PIECES = 30_000

# Chebyshev points from 0 to 1, and the matrices from values there to terms, and from terms to powers. The points
# include both ends of a piece, so that no rise of a monotone feature can hide between them.
_SHARES = (1 + chebyshev.chebpts2(POINTS)) / 2
_TO_TERMS = np.linalg.inv(chebyshev.chebvander(2 * _SHARES - 1, POINTS - 1)).T
_TO_POWERS = np.array(
    [
        np.pad(
            chebyshev.Chebyshev.basis(term, domain=[0, 1]).convert(kind=polynomial.Polynomial).coef, (0, DEGREE - term)
        )
        for term in range(DEGREE + 1)
    ]
)


def additive_of(weights: Floats, bias: float, stage: Stage, features: FeatureMap) -> Additive:
    """The model whose log-odds are `weights` times the features of `stage`, plus `bias`."""
    schema = features.schema
    is_flat = np.array([amount is None for amount in stage.amounts])
    followers: dict[int, list[int]] = {}
    for feature, amount in enumerate(stage.amounts):
        if amount is not None and amount.column is not None:
            followers.setdefault(amount.column, []).append(feature)

    # Every gain is measured from the reference row, whose log-odds go into the bias.
    smooth = _Fitter(stage, followers, weights, features.base).curves()
    curves: list[Piecewise | None] = []
    for position, column in enumerate(schema.columns):
        parts = [smooth[position]] if position in smooth else []
        if position in stage.bins:
            ends, table, is_known = stage.bin_features(position, features)
            gains = (table - features.base)[:, is_flat] @ weights[is_flat]
            parts.append(Piecewise.steps(ends, np.where(is_known & np.isfinite(gains), gains, np.nan)))
        parts = parts or [Piecewise.line(0, 0)]
        curves.append(weighted_sum(parts, [1.0] * len(parts)).simplified() if column.is_number else None)
    margin = SINGLE_PRECISION_MARGIN if any(map(stage.probes.is_single, followers)) else 0.0
    return Additive.of(curves, schema.first_slots, features.effects @ weights, features.base @ weights + bias, margin)


@dataclass
class _Curve:
    """One number's gain while it is being fitted."""

    spread: float
    starts: Floats
    stops: Floats
    """The pieces that are still open. Each holds the values above its start, and up to its stop."""
    parent_errors: Floats
    """The error of the piece that each was cut from."""
    done: list[tuple[Floats, Floats, Floats]] = field(default_factory=list)
    """Ends, origins and coefficients, as in `Piecewise`, in no order."""

    def close(self, ends: Floats, origins: Floats, coefficients: Floats) -> None:
        self.done.append((ends, origins, np.pad(coefficients, [(0, 0), (0, DEGREE + 1 - coefficients.shape[1])])))

    def close_unscorable(self, ends: Floats) -> None:
        self.close(ends, np.zeros(len(ends)), np.full((len(ends), 1), np.nan))

    def is_narrow(self) -> Bools:
        return self.stops - self.starts <= NARROW * (self.spread + np.abs(self.stops))

    def points(self) -> Floats:
        """A row of values for each open piece."""
        inside = self.starts[:, None] + (self.stops - self.starts)[:, None] * _SHARES
        # The start belongs to the piece before, and the very next double may be too near a pole.
        nudge = np.spacing(self.spread + np.abs(inside))
        inside = np.clip(inside, self.starts[:, None] + nudge, self.stops[:, None] - nudge)
        return np.where(self.is_narrow()[:, None], self.stops[:, None], inside)

    def fit(self, gains: Floats) -> None:
        """Closes the pieces that a polynomial fits, given the gains at `points`, and cuts up the others."""
        widths = self.stops - self.starts
        is_narrow = self.is_narrow()
        is_unscorable = ~np.isfinite(gains).any(axis=1)
        with np.errstate(invalid="ignore", over="ignore"):
            terms = gains @ _TO_TERMS
            sizes = 1 + np.abs(gains).min(axis=1)
            errors = np.abs(terms[:, DEGREE + 1 :]).sum(axis=1) / sizes
            # Rounding a value moves a steep gain, and no polynomial can do better than that.
            slopes = np.ptp(gains, axis=1) / np.where(is_narrow, np.inf, widths)
            allowed = TOLERANCE + 8 * slopes * np.spacing(self.spread + np.abs(self.stops)) / sizes
        is_rounding = (errors < ROUNDING) & (errors > self.parent_errors / PARTS**2)
        fits = ~is_unscorable & ((errors <= allowed) | is_rounding | is_narrow)

        kept = terms[fits, : DEGREE + 1]
        # Terms that are only rounding would make a constant or a line look curved.
        is_noise = np.abs(kept) <= (TOLERANCE / POINTS * sizes[fits])[:, None]
        kept[np.logical_and.accumulate(is_noise[:, ::-1], axis=1)[:, ::-1]] = 0
        scales = np.where(is_narrow, 1, widths)[fits, None] ** np.arange(DEGREE + 1)
        coefficients = kept @ _TO_POWERS / scales
        is_constant = np.ptp(gains[fits], axis=1) == 0
        coefficients[is_constant] = np.outer(gains[fits][is_constant, 0], np.arange(DEGREE + 1) == 0)
        self.close(self.stops[fits], self.starts[fits], coefficients)
        self.close_unscorable(self.stops[is_unscorable])

        is_open = ~fits & ~is_unscorable
        edges = np.linspace(self.starts[is_open], self.stops[is_open], PARTS + 1, axis=1)
        self.starts = edges[:, :-1].ravel()
        self.stops = edges[:, 1:].ravel()
        self.parent_errors = np.repeat(errors[is_open], PARTS)
        if len(self.starts) + sum(len(ends) for ends, _, _ in self.done) > MOST_PIECES:
            raise CannotConvert("a step that should be smooth is too rough to tabulate")

    def finished(self) -> Piecewise:
        ends, origins, coefficients = map(np.concatenate, zip(*self.done, strict=True))
        order = np.argsort(ends, kind="stable")
        return Piecewise(ends[order], origins[order], coefficients[order])


@dataclass(frozen=True)
class _Fitter:
    """Fits every number's gain from the features that follow it, in shared calls of the steps."""

    stage: Stage
    followers: Mapping[int, list[int]]
    weights: Floats
    base: Floats

    def curves(self) -> dict[int, Piecewise]:
        reader = self.stage.reader
        straight: dict[int, Pieces] = {}
        curved: dict[int, Pieces] = {}
        for position, features in self.followers.items():
            amounts = [amount for feature in features if (amount := self.stage.amounts[feature])]
            pieces = reader.pieces(position, np.unique(np.concatenate([amount.cuts for amount in amounts])))
            is_straight = all(amount.shape == Shape.STRAIGHT for amount in amounts)
            (straight if is_straight else curved)[position] = pieces
        return self._lines(reader, straight) | self._polynomials(reader, curved)

    def _gains(self, values: Mapping[int, Floats]) -> dict[int, Floats]:
        if not values:
            return {}
        features = [feature for position in values for feature in self.followers[position]]
        flat = {position: each.ravel() for position, each in values.items()}
        changes = self.stage.reader.together(flat, features, in_double=True) - self.base[features]
        gains = {}
        first = 0
        for position, each in values.items():
            own = self.followers[position]
            with np.errstate(invalid="ignore", over="ignore"):
                gains[position] = (changes[: each.size, first : first + len(own)] @ self.weights[own]).reshape(
                    each.shape
                )
            first += len(own)
        return gains

    def _lines(self, reader: Reader, columns: Mapping[int, Pieces]) -> dict[int, Piecewise]:
        """Two points settle a straight piece, however long it is."""
        readable = {position: reader.readable(position, pieces) for position, pieces in columns.items()}
        points = {}
        for position, pieces in columns.items():
            spread = reader.probes.schema.columns[position].spread
            half = np.minimum(np.minimum(pieces.middles - pieces.firsts, pieces.lasts - pieces.middles) / 2, spread)
            points[position] = np.column_stack([pieces.middles - half, pieces.middles + half])[readable[position]]
        lines = {}
        for position, gains in self._gains(points).items():
            ends = columns[position].ends
            left, right = points[position].T
            origins = np.zeros(len(ends))
            origins[readable[position]] = left
            coefficients = np.tile([np.nan, 0], (len(ends), 1))
            slopes = np.divide(gains[:, 1] - gains[:, 0], right - left, out=np.zeros(len(left)), where=right > left)
            coefficients[readable[position]] = np.column_stack([gains[:, 0], slopes])
            lines[position] = Piecewise(ends, origins, coefficients)
        return lines

    def _polynomials(self, reader: Reader, columns: Mapping[int, Pieces]) -> dict[int, Piecewise]:
        curves = {}
        for position, pieces in columns.items():
            is_open = reader.readable(position, pieces)
            starts = np.append(pieces.firsts[0], pieces.ends[:-1])
            stops = np.append(pieces.ends[:-1], pieces.lasts[-1])
            spread = reader.probes.schema.columns[position].spread
            curve = _Curve(spread, starts[is_open], stops[is_open], np.full(is_open.sum(), np.inf))
            # Values beyond reach are left without a score, so that the real model judges whoever has one.
            curve.close_unscorable(np.array([starts[0], *stops[~is_open], np.inf]))
            curves[position] = curve
        while points := {position: curve.points() for position, curve in curves.items() if len(curve.starts)}:
            for position, gains in self._gains(points).items():
                curves[position].fit(gains)
        return {position: curve.finished() for position, curve in curves.items()}
