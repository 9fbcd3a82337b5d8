"""What the tree solver's compiled code is told of the people whom it advises."""

from typing import NamedTuple

import numpy as np

from recourse_core.actions.row_bounds import RowBounds
from recourse_core.arrays import Bools, Floats
from recourse_core.compiled import kernel


class Person(NamedTuple):
    values: Floats
    """Their encoded row, with every column of the schema."""
    factual: Floats
    low: Floats
    high: Floats
    below: Floats
    above: Floats
    must_change: Bools
    """These six are as in `RowBounds`, with an entry for each changeable column."""
    codes: Floats
    """For each changeable column, the codes that may lie between `low` and `high`, filled up with NaN."""
    needed: float
    """The pooled value that the ensemble must reach for them."""


class People(NamedTuple):
    """The fields of `Person`, with a row for each person. They share `codes`."""

    values: Floats
    factual: Floats
    low: Floats
    high: Floats
    below: Floats
    above: Floats
    must_change: Bools
    codes: Floats
    needed: Floats

    @classmethod
    def of(cls, bounds: RowBounds, needed: Floats) -> "People":
        holes = bounds.action_set.holes
        codes = np.full((len(holes), max(map(len, holes))), np.nan)
        for column, its_codes in enumerate(holes):
            codes[column, : len(its_codes)] = its_codes
        ranges = (bounds.low, bounds.high, bounds.below, bounds.above)
        return cls(bounds.rows.values, bounds.factual, *ranges, bounds.must_change, codes, needed)


@kernel
def person_at(people: People, index: int) -> Person:
    return Person(
        people.values[index],
        people.factual[index],
        people.low[index],
        people.high[index],
        people.below[index],
        people.above[index],
        people.must_change[index],
        people.codes,
        people.needed[index],
    )
