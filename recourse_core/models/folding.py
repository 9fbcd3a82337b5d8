"""Folding a model's column transforms into its head, which then reads the table's own columns."""

from functools import cached_property

from recourse_core.models.adapter import Head
from recourse_core.models.curved_network import curved_network
from recourse_core.models.curves import additive_of
from recourse_core.models.features import CannotConvert, FeatureMap, as_matrix, feature_map
from recourse_core.models.moved_thresholds import forest_of
from recourse_core.models.network import Dense
from recourse_core.models.scorer import Scorer
from recourse_core.models.structure import Stage
from recourse_core.models.trees import Trees


class Folder:
    """Probes the transforms that lead to `stage` once, for all the heads that read it."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage.then(as_matrix)

    @cached_property
    def features(self) -> FeatureMap:
        features = feature_map(self.stage.read, self.stage.probes)
        if not self.stage.doubt and len(self.stage.amounts) != len(features.base):
            raise CannotConvert("its preprocessing gives other features than its steps describe")
        return features

    def folded(self, head: Head) -> Scorer:
        if self.stage.is_linear:
            return head.onto(self.features)
        if any(amount is not None and amount.column is None for amount in self.stage.amounts):
            raise CannotConvert("one of its steps mixes columns, beside others that are not linear")
        if isinstance(head, Trees):
            return forest_of(head, self.stage, self.features)
        if not isinstance(head, Dense):
            raise CannotConvert(f"a {type(head).__name__} follows bins or curves")
        if len(head.weights) == 1:
            return additive_of(head.weights[0][:, 0], head.biases[0][0], self.stage, self.features)
        return curved_network(head, self.stage, self.features)
