"""What the range search asks of a model: bounds on each of its heads over a box of rows."""

from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints


class ModelBox(NamedTuple):
    low: Floats
    high: Floats
    """For every column of the schema. They differ only in numbers."""
    lower: Floats
    upper: Floats
    """The answer: bounds on each head's total. NaN if the head may not be able to score some row of the box."""
    is_settled: Bools
    """For each column, whether the model knows where in its range the lowest total lies, so that no cut would help."""

    @classmethod
    def of_size(cls, columns: int, heads: int) -> "ModelBox":
        return cls(
            np.zeros(columns), np.zeros(columns), np.zeros(heads), np.zeros(heads), np.zeros(columns, dtype=bool)
        )


class Cut(NamedTuple):
    """Where to cut a box in two, to get tighter bounds."""

    position: int
    """In the schema; -1 if the model has no place to suggest."""
    threshold: float
    """One half has the values up to this."""


class Varying(NamedTuple):
    """The columns that are not single values in one person's widest box. Models add up all the others once."""

    positions: Ints
    others: Ints
    sides: Ints
    """The sides of a box that can differ from one box to the next: some changeable columns, and then the followers."""
