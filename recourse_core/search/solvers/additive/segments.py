"""Each number's gain and cost, cut into segments on which both are simple, with an index over the segments.

On a segment the cost is straight, and the gain is one polynomial that is flat, straight, convex or concave. So the
best value in it can be found directly. A model may have a thousand segments in a column, and a person's search asks for
the best value hundreds of times. Therefore neighbouring segments are paired into blocks, and those into larger ones,
as in a segment tree. Each block has a line that its gain never exceeds, which rules most blocks out at a glance.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.compiled import Record, Records, inlined, internal, kernel, record
from recourse_core.models.piecewise import CONCAVE, FLAT, Piecewise, Stretches

SEGMENT = record(
    low=float,  # its least and its greatest value
    high=float,
    shape=int,
    origin=float,  # the gain is a polynomial in the distance from here
    cost_origin=float,  # the cumulative cost is `cost` there, and rises by `rate`. A move costs the difference.
    cost=float,
    rate=float,
)
BLOCK = record(
    low=float,
    high=float,
    gain_low=float,  # the ends of a line that the gain never exceeds
    gain_high=float,
    cost_low=float,  # the cumulative cost at the two ends,
    cost_high=float,
    cost_under=float,  # and how far it strays from the line between them
    cost_over=float,
)


class Segments(NamedTuple):
    """The segments of all variables, one after another. A category has none."""

    first: Ints
    """Where each variable's segments start, with the total at the end."""
    segments: Records
    coefficients: Floats
    """A row for each segment. NaN where advice may not go, or the model cannot score."""
    blocks: Records
    """A variable with n segments has 2n, from twice its `first`. Block i joins 2i and 2i + 1; segment j is n + j."""


class Number(NamedTuple):
    """What `build_segments` needs to know of a number."""

    gain: Piecewise
    stretches: Stretches
    cost_knots: Floats
    """Values and their cumulative costs, in two rows. There is at least one."""
    outer_rate: float
    """The cost of one unit outside the knots."""
    barred: Floats
    """Values that advice may not give it."""


def build_segments(numbers: Sequence[Number | None]) -> Segments:
    """`numbers` has None for each category."""
    width = max([2, *(number.gain.coefficients.shape[1] for number in numbers if number is not None)])
    empty = np.empty(0, dtype=SEGMENT), np.empty((0, width))
    parts = [empty if number is None else _cut(number, width) for number in numbers]
    first = np.cumsum([0, *(len(segments) for segments, _ in parts)])
    table = Segments(
        first,
        segments=np.concatenate([segments for segments, _ in parts], dtype=SEGMENT),
        coefficients=np.concatenate([coefficients for _, coefficients in parts]),
        blocks=np.zeros(2 * first[-1], dtype=BLOCK),
    )
    _fill_blocks(table)
    return table


def _cut(number: Number, width: int) -> tuple[Records, Floats]:
    values, costs = number.cost_knots
    bends = values if len(values) > 1 else values[:0]
    barred_ends = [number.barred, np.nextafter(number.barred, -np.inf)]
    ends = np.unique(np.concatenate([number.gain.ends, number.stretches.ends, bends, *barred_ends]))
    pieces = np.searchsorted(number.gain.ends, ends)
    coefficients = np.zeros((len(ends), width))
    coefficients[:, : number.gain.coefficients.shape[1]] = number.gain.coefficients[pieces]
    coefficients[np.searchsorted(ends, number.barred)] = np.nan

    segments = np.empty(len(ends), dtype=SEGMENT)
    segments["low"] = np.append(-np.inf, np.nextafter(ends[:-1], np.inf))
    segments["high"] = ends
    segments["shape"] = number.stretches.shapes[np.searchsorted(number.stretches.ends, ends)]
    segments["origin"] = number.gain.origins[pieces]
    knots_below = np.searchsorted(values, ends)
    segments["cost_origin"] = values[np.maximum(knots_below - 1, 0)]
    segments["cost"] = costs[np.maximum(knots_below - 1, 0)]
    rates = np.concatenate([[number.outer_rate], np.diff(costs) / np.diff(values), [number.outer_rate]])
    segments["rate"] = rates[knots_below]
    return segments, coefficients


@inlined
def segment_of(table: Segments, variable: int, value: float) -> int:
    first = table.first[variable]
    last = table.first[variable + 1] - 1
    while first < last:
        middle = (first + last) // 2
        if value <= table.segments[middle].high:
            last = middle
        else:
            first = middle + 1
    return int(first)


@inlined
def gain_at(table: Segments, segment: int, value: float) -> float:
    if table.segments[segment].shape == FLAT:
        return float(table.coefficients[segment, 0])
    distance = value - table.segments[segment].origin
    gain = 0.0
    for power in range(table.coefficients.shape[1] - 1, -1, -1):
        gain = gain * distance + table.coefficients[segment, power]
    return gain


@inlined
def slope_at(table: Segments, segment: int, value: float) -> tuple[float, float]:
    """The gain's first and second derivative."""
    distance = value - table.segments[segment].origin
    slope = 0.0
    bend = 0.0
    for power in range(table.coefficients.shape[1] - 1, 0, -1):
        bend = bend * distance + slope
        slope = slope * distance + power * table.coefficients[segment, power]
    return slope, bend


@inlined
def cost_at(segment: Record, value: float) -> float:
    """The cumulative cost."""
    return float(segment.cost + segment.rate * (value - segment.cost_origin))


@kernel
def _fill_blocks(table: Segments) -> None:
    """A block that holds an unbounded segment is left meaningless: no person's range covers it whole."""
    for variable in range(len(table.first) - 1):
        first = table.first[variable]
        count = table.first[variable + 1] - first
        blocks = table.blocks[2 * first : 2 * (first + count)]
        for index in range(count):
            _fill_leaf(table, first + index, blocks[count + index])
        for index in range(1, count):
            leftmost = index
            rightmost = index
            while leftmost < count:
                leftmost = 2 * leftmost
                rightmost = 2 * rightmost + 1
            if rightmost < 2 * count:
                _fill_block(blocks[index], blocks[leftmost : rightmost + 1])


@internal
def _fill_leaf(table: Segments, index: int, block: Record) -> None:
    segment = table.segments[index]
    block.low = segment.low
    block.high = segment.high
    block.gain_low = gain_at(table, index, segment.low)
    block.gain_high = gain_at(table, index, segment.high)
    block.cost_low = cost_at(segment, segment.low)
    block.cost_high = cost_at(segment, segment.high)
    if segment.shape == CONCAVE:
        # A concave function rises above its chord by at most twice as much as it does in the middle.
        middle = gain_at(table, index, (segment.low + segment.high) / 2)
        bulge = max(2 * middle - block.gain_low - block.gain_high, 0.0)
        block.gain_low += bulge
        block.gain_high += bulge


@internal
def _fill_block(block: Record, leaves: Records) -> None:
    """The line runs from the first leaf's gain to the last one's, and is raised until it clears them all."""
    block.low = leaves[0].low
    block.high = leaves[-1].high
    block.cost_low = leaves[0].cost_low
    block.cost_high = leaves[-1].cost_high
    rise = leaves[-1].gain_high - leaves[0].gain_low
    rise = rise if np.isfinite(rise) else 0.0
    block.gain_low = -np.inf
    for leaf in leaves:
        for value, gain, cost in (
            (leaf.low, leaf.gain_low, leaf.cost_low),
            (leaf.high, leaf.gain_high, leaf.cost_high),
        ):
            share = (value - block.low) / (block.high - block.low)
            if gain - share * rise > block.gain_low:
                block.gain_low = gain - share * rise
            stray = cost - block.cost_low - share * (block.cost_high - block.cost_low)
            block.cost_over = max(block.cost_over, stray)
            block.cost_under = max(block.cost_under, -stray)
    block.gain_high = block.gain_low + rise
