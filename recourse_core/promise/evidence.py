"""What the replays showed, for whoever validates the promise."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from recourse_core.arrays import Floats
from recourse_core.data.groups import SMALL_GROUP, group_labels
from recourse_core.promise.calibration import LEAST_LOSSES, Losses, standard_error
from recourse_core.promise.replay import LEVELS
from recourse_core.promise.scales import Scales
from recourse_core.promise.sources import Source, Sources


def evidence(sources: Sources, scales: Scales, losses: Mapping[str, Losses]) -> dict[str, Any]:
    """The figures under "The evidence" in docs/promise.md."""
    groups = sources.problem.settings.groups
    by_source = {}
    for source in sources.replayed:
        figures = _replays(source, losses[source.name], sources.target, groups)
        by_source[source.name] = figures | {"size_factor": scales.sources[source.name].size_factor}
    resemblance = vars(scales.resemblance) | {"widening": scales.resemblance.widening}
    return _rounded({"sources": by_source, "resemblance": resemblance})


def backtest(found: dict[str, Any] | None) -> dict[str, Any] | None:
    """The replays of the table's own past, in brief."""
    past = found and found["sources"].get("past")
    if not past:
        return None
    return {"rate": past["lost"], "rates": past["lost_by_replay"], "passed": past["safety"] is not None}


def _replays(source: Source, losses: Losses, target: float, groups: list[str]) -> dict[str, Any]:
    needed = losses.needed(target)
    # Where no safety kept the target, the figures are those of the highest that anybody reached.
    reached = [level for level in LEVELS if losses.at(level)[1].sum()]
    safety = needed or max(reached, default=LEVELS[0])
    lost, advised = losses.at(safety)
    people = sum(len(record.rows) for record in losses.records)
    rates = lost[advised > 0] / advised[advised > 0]
    table = source.pool.data.table
    return {
        "replays": len(losses.records),
        "people": people,
        "safety": needed,
        "is_extrapolated": bool(needed and advised.sum() * target < LEAST_LOSSES),
        "share_advised": advised.sum() / people if people else None,
        **_loss(lost, advised),
        "lost_by_replay": sorted(rates),
        "people_by_replay": advised.mean(),
        "single_update": _spread(rates),
        "groups": {
            name: _by_group(losses, safety, group_labels(table[name]).to_numpy()) for name in groups if name in table
        },
    }


def _loss(lost: Floats, advised: Floats) -> dict[str, float | None]:
    if not advised.sum():
        return {"lost": None, "standard_error": None}
    return {"lost": lost.sum() / advised.sum(), "standard_error": standard_error(lost, advised)}


def _spread(rates: Floats) -> dict[str, float] | None:
    if not len(rates):
        return None
    return dict(zip(("median", "p90", "worst"), np.quantile(rates, [0.5, 0.9, 1]), strict=True))


def _by_group(losses: Losses, safety: float, labels: np.ndarray) -> dict[str, Any]:
    shares = losses.level_shares(safety)
    nearest = max(shares, key=lambda pair: pair[1])[0]
    pairs = zip(losses.records, losses.advice[nearest], strict=True)
    advised_rows = np.unique(np.concatenate([record.rows[record.indices[picks]] for record, picks in pairs]))
    figures = {}
    for label, count in zip(*np.unique(labels[advised_rows], return_counts=True), strict=True):
        if count >= SMALL_GROUP:
            figures[str(label)] = {"people": int(count), **_loss(*losses.at(safety, labels == label))}
    return figures


def _rounded(value: Any) -> Any:
    """As JSON can hold it, and without last digits that differ between machines."""
    if isinstance(value, dict):
        return {key: _rounded(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_rounded(each) for each in value]
    if isinstance(value, float):
        return None if np.isnan(value) else round(float(value), 5)
    return value
