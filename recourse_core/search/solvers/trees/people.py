"""What the tree solver's compiled code is told of the people whom it advises."""

from typing import NamedTuple

from recourse_core.actions.row_bounds import RowBounds
from recourse_core.arrays import Floats, Ints
from recourse_core.compiled import kernel


class Person(NamedTuple):
    values: Floats
    """Their encoded row, with every column of the schema."""
    factual: Floats
    """Their own value of each changeable column."""
    low: Floats
    high: Floats
    needed: float
    """What the leaves must add up to for them."""


class People(NamedTuple):
    """The fields of `Person`, with a row for each person."""

    values: Floats
    factual: Floats
    low: Floats
    high: Floats
    needed: Floats

    @classmethod
    def of(cls, row_bounds: RowBounds, needed: Floats) -> "People":
        return cls(row_bounds.rows.values, row_bounds.factual, row_bounds.low, row_bounds.high, needed)

    def take(self, indices: Ints) -> "People":
        return People(*(field[indices] for field in self))


@kernel
def person_at(people: People, index: int) -> Person:
    return Person(
        people.values[index], people.factual[index], people.low[index], people.high[index], people.needed[index]
    )
