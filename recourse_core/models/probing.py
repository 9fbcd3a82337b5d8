"""Converting a model by probing its preprocessing."""

import warnings
from dataclasses import dataclass

import numpy as np

from recourse_core.models.adapter import column_key
from recourse_core.models.calls import first_line
from recourse_core.models.features import feature_map
from recourse_core.models.scorer import Scorer, logits_of, sigmoid
from recourse_core.models.tryout import Tryout

# A converted model may differ from the original by this much in score.
AGREEMENT = 2e-4


@dataclass(frozen=True)
class Conversion:
    scorer: Scorer | None
    is_exact: bool = False
    cause: str | None = None
    notes: tuple[str, ...] = ()


def convert(found: Tryout) -> Conversion:
    caller = found.caller
    adapter = caller.adapter
    sample = caller.sample
    if found.decision is None or found.classes != 2:
        return Conversion(None, cause="it is no classifier of two classes")
    is_scored = np.isfinite(found.scores)
    try:
        with warnings.catch_warnings(action="ignore"):
            transform, head = adapter.parts(caller.table(sample.rows.source[is_scored]))
            features = feature_map(lambda frame: transform(caller.arranged(frame)), sample.probes)
            converted = (head if found.decision.outputs[0] else head.flipped()).onto(features)
            scores = sigmoid(logits_of(converted, sample.rows))
    except Exception as error:
        return Conversion(None, cause=first_line(error))
    if not (np.abs(scores - found.scores) <= AGREEMENT)[is_scored].all():
        return Conversion(None, cause="the converted model scores rows of `train` differently")
    amounts = {column_key(column.name) for column in sample.rows.schema.columns if column.is_number}
    names = adapter.columns or caller.names
    return Conversion(converted, adapter.converts_exactly([column_key(name) in amounts for name in names]))
