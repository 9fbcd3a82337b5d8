"""What the additive solver's kernels read, and the scratch arrays that they share."""

from typing import NamedTuple

from recourse_core.actions.costs import CostTable
from recourse_core.arrays import Bools, Floats
from recourse_core.compiled import Records, record
from recourse_core.search.solvers.additive.segments import Segments

PROGRESS = record(
    person=int,
    need=float,  # the gain to reach
    best_cost=float,  # of the cheapest answer so far; before there is one, more than any point costs
    is_found=bool,
    change_price=float,  # what the cap on changes charges each optional move, at the latest prices
)


class Columns(NamedTuple):
    """The model and the costs. The *variables* are the changeable columns, the followers, and then any heads."""

    table: Segments
    level_gains: Floats
    """For each slot: a number has one, unused here, and a category has one for each level."""
    cost_table: CostTable
    max_changes: int


class People(NamedTuple):
    """A row for each person, and a column for each variable. See `RowBounds`."""

    factual: Floats
    low: Floats
    high: Floats
    below: Floats
    above: Floats
    own_gains: Floats
    needs: Floats
    head_weights: Floats
    """For each person and head, a linear form of the other variables. See heads.py."""


class LinearRules(NamedTuple):
    """The rules as far as they are linear, for each person. See `Constraints` and `FollowerForms`."""

    weights: Floats
    slack: Floats
    numerator: Floats
    denominator: Floats
    is_ratio: Bools
    play: Floats
    """How far rounding may take a follower from its ratio."""
    sources: Bools


class Rows(NamedTuple):
    """The node's constraints: the changes times `weights` sum to at most `limits`. Row 0 is the gain, and has none."""

    weights: Floats
    limits: Floats
    scales: Floats
    """What each row is divided by, so that the linear program's tolerances suit it."""


class Scratch(NamedTuple):
    """The search for one person."""

    progress: Records
    """A single record."""
    variables: Records
    head_weights: Floats
    points: Floats
    """The values of each point that the master problem knows."""
    mean: Floats
    """The master problem's mixture of them."""
    trial: Floats
    best: Floats
    """The cheapest answer so far."""
