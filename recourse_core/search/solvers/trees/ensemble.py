"""The trees of one head or of several, as the solver's compiled code reads them."""

from typing import Any, NamedTuple

from recourse_core.actions.action_set import ActionSet
from recourse_core.arrays import Ints
from recourse_core.models.forest import Nodes
from recourse_core.search.pooling import Pooling, parts_of, stacked_trees
from recourse_core.search.rule_bounds.program import sides_of


class Ensemble(NamedTuple):
    nodes: Nodes
    tree_heads: Ints
    """Each tree's head."""
    pooling: Pooling
    split_sides: Ints
    """For each split: its changeable column, or the number of those plus its follower, or -1 if it reads neither."""

    @classmethod
    def of(cls, scorer: Any, action_set: ActionSet) -> "Ensemble":
        """`scorer` is a `Forest`, or `Heads` of them."""
        pooling = Pooling.of(scorer)
        nodes, tree_heads = stacked_trees(parts_of(scorer), pooling.heads["sign"])
        return cls(nodes, tree_heads, pooling, sides_of(action_set)[nodes.column])
