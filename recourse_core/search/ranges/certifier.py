"""A criterion together with its models, packed for compiled code. Packing takes a while, so it is done once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from recourse_core.actions.action_set import ActionSet
from recourse_core.arrays import Floats
from recourse_core.models.additive import Additive
from recourse_core.models.forest import Forest
from recourse_core.models.forms import is_additive
from recourse_core.models.network import Network
from recourse_core.search.ranges.additive_bounds import AdditiveBounds, AdditiveHeads
from recourse_core.search.ranges.boxes import Columns, Examiner
from recourse_core.search.ranges.criteria import Criterion
from recourse_core.search.ranges.model_box import ModelBox
from recourse_core.search.ranges.network_bounds import NetworkBounds, NetworkHeads
from recourse_core.search.ranges.tree_bounds import TreeBounds, TreeHeads
from recourse_core.search.ranges.widening import Advice, Queue, widen
from recourse_core.search.rule_bounds.evaluation import Evaluator
from recourse_core.search.rule_bounds.program import Program

# The boxes that moving one end may examine. Finding one boundary by halving takes about twenty.
MAX_BOXES = 128
# A large network gets fewer, by its number of weights, so that ranges do not take far longer than its search does.
NETWORK_WORK = 200_000
FEWEST_BOXES = 16


@dataclass(frozen=True)
class Certifier:
    criterion: Criterion
    heads: TreeHeads | AdditiveHeads | NetworkHeads
    max_boxes: int = MAX_BOXES

    @classmethod
    def of(cls, criterion: Criterion, models: Sequence[Any], action_set: ActionSet) -> "Certifier | None":
        """None unless the models are all trees, all additive, or all networks of one shape."""
        schema = action_set.schema
        if all(isinstance(model, Forest) for model in models):
            return cls(criterion, TreeHeads.of(models))
        if all(map(is_additive, models)):
            additive = [each if isinstance(each, Additive) else Additive.of_linear(each, schema) for each in models]
            return cls(criterion, AdditiveHeads.of(additive, action_set.touched))
        if all(isinstance(model, Network) for model in models) and len(set(map(_shape, models))) == 1:
            return cls(criterion, NetworkHeads.of(models, schema))
        return None

    def widen(self, columns: Columns, rules: Program, advice: Advice) -> Floats:
        """Each person's widest certified box within `advice.limits`: the changeable columns, then the followers."""
        heads = self.heads
        count = len(self.criterion.pooling.heads)
        sides = len(columns.positions) + len(rules.follower_steps)
        boxes = self.max_boxes
        if isinstance(heads, NetworkHeads):
            boxes = min(max(NETWORK_WORK // heads.weights.shape[1], FEWEST_BOXES), boxes)
        examiner = Examiner(
            columns=columns,
            criterion=self.criterion,
            rules=Evaluator.of(rules),
            model_box=ModelBox.of_size(len(columns.sides), count),
            outer=np.zeros((2, sides)),
            counts=np.ones(count),
            room=np.zeros((3, count)),
        )
        return widen(
            examiner,
            advice,
            Queue(np.zeros((boxes, 2, sides)), np.zeros(boxes, dtype=np.int64)),
            TreeBounds.of(heads, boxes) if isinstance(heads, TreeHeads) else None,
            AdditiveBounds.of(heads) if isinstance(heads, AdditiveHeads) else None,
            NetworkBounds.of(heads, sides) if isinstance(heads, NetworkHeads) else None,
        )


def _shape(network: Network) -> tuple[Any, ...]:
    return network.activation, *(layer.shape for layer in network.weights)
