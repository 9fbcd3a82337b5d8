"""A job's promise: calibrated once from refits and replays, and then asked to secure each person's advice.

`calibrate` does the costly part. `Promise.of` keeps what advice needs of it, which includes no row of `train`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np

from recourse_core.arrays import Floats
from recourse_core.job.settings import OTHER_BOUNDS
from recourse_core.promise.bounds import Bound, Conformal, Replayed, WithinTau
from recourse_core.promise.calibration import Losses
from recourse_core.promise.evidence import evidence
from recourse_core.promise.frontier import FrontierSearch
from recourse_core.promise.pirr import Pirr
from recourse_core.promise.replay import LEVELS, Record, run_replay
from recourse_core.promise.safety import Forecast, RefitEnsemble
from recourse_core.promise.scales import Refits, Scales, measure
from recourse_core.promise.sources import Source, Sources
from recourse_core.search.driver import Driver

# Where no safety keeps the target, fragile advice is weighed against this one, which most promises of 5% are close to.
FALLBACK_SAFETY = 2.0
# The shares of the needed safety at which candidates are sought too, to serve as fragile advice.
FRAGILE_SHARES = np.array([0.3, 0.65])
# Candidates are sought at the needed safety and at the next few, since a search may fall short of what it aims at.
LEVELS_SOUGHT = 4


@dataclass(frozen=True)
class Calibration:
    """The refits that advice needs, and what the replays showed. It serves any target and any margin."""

    refits: Refits = field(default_factory=dict)
    scales: Scales | None = None
    records: Mapping[str, Sequence[Record]] = field(default_factory=dict)
    """Each source's replays."""


def calibrate(sources: Sources, driver: Driver) -> Calibration:
    """Every refit and replay, in this process."""
    if not sources.replayed:
        return Calibration()
    refits = {
        key: refit for batch in sources.batches for key, refit in zip(batch.keys, sources.fit(batch), strict=True)
    }
    scales = measure(sources, refits)
    records = {
        source.name: [run_replay(sources, driver, replay, refits, scales) for replay in source.replays]
        for source in sources.replayed
    }
    return Calibration({key: refits[key] for key in sources.advice_keys}, scales, records)


@dataclass(frozen=True)
class CalibratedSource:
    """One source of updates: its forecast of the next model, and how often such forecasts failed in its replays."""

    name: str
    covers: str
    forecast: Forecast
    losses: Losses


@dataclass(frozen=True)
class Promise:
    """All that is needed to make advice safe enough."""

    target: float
    """The highest share of promised advice that the next model may refuse."""
    driver: Driver
    replayed: Sequence[CalibratedSource]
    """The first is `train`. Any others are evidence of drift."""
    given: Sequence[Bound]
    """The bounds that rest on no replay: on slices, on the user's model versions, on `tau`, or on a theorem."""
    has_drift_evidence: bool
    basis: str
    """What a stated chance is the chance of. See "What a person is told" in docs/promise.md."""
    typical_cost: float
    evidence: dict[str, Any] | None
    """What the replays showed, for the report."""

    @classmethod
    def of(cls, sources: Sources, driver: Driver, calibration: Calibration) -> "Promise":
        losses = {name: Losses(records) for name, records in calibration.records.items()}
        replayed = [
            CalibratedSource(source.name, source.covers, _forecast(sources, source, calibration), losses[source.name])
            for source in sources.replayed
        ]
        given = _given_bounds(sources, calibration)
        return cls(
            target=sources.target,
            driver=driver,
            replayed=replayed,
            given=given,
            has_drift_evidence=len(replayed) > 1 or bool(sources.slice_keys),
            basis=_basis(sources, given),
            typical_cost=sources.problem.action_set.typical_cost,
            evidence=None if calibration.scales is None else evidence(sources, calibration.scales, losses),
        )

    def needed(self, target: float) -> dict[str, float | None]:
        """The safety that each source's replays took to keep `target`, or None where none did."""
        return {source.name: source.losses.needed(target) for source in self.replayed}

    @cached_property
    def unkept(self) -> list[str]:
        """The sources whose replays kept the target at no safety."""
        return [name for name, safety in self.needed(self.target).items() if safety is None]

    @property
    def is_made(self) -> bool:
        return not self.unkept

    @property
    def covers_drift(self) -> bool:
        return self.is_made and self.has_drift_evidence

    @cached_property
    def covers(self) -> str:
        """The model updates that the promise speaks of, in words."""
        if self.unkept:
            where = "a backtest on the past" if self.unkept[0] == "past" else f"replays on the {self.unkept[0]} rows"
            return f"nothing: in {where}, no advice within the limits was shown to keep the promise"
        parts = [source.covers for source in self.replayed] + [bound.covers for bound in self.given]
        words = "; ".join(filter(None, parts))
        return words if self.covers_drift else f"{words}. Drift is not covered"

    @cached_property
    def pirr(self) -> Pirr:
        """The search for the cheapest advice that keeps this promise."""
        search = self.search_for([self.target])
        if self.replayed and self.is_made and not self.given:
            search = replace(search, enough=self._replayed_bound(0, self.target).needed)
        return Pirr(self.bounds(self.target), search)

    def bounds(self, target: float) -> list[Bound]:
        """What advice must meet for any target. They read the candidates that `search_for` finds."""
        given = [replace(bound, target=target) if isinstance(bound, Conformal) else bound for bound in self.given]
        return [*(self._replayed_bound(column, target) for column in range(len(self.replayed))), *given]

    def search_for(self, targets: Sequence[float]) -> FrontierSearch:
        """A search whose candidates serve all of these targets."""
        forecasts = [source.forecast.scaled(scale) for source, scale in zip(self.replayed, self._scales, strict=True)]
        safeties = [first.losses.needed(each) or FALLBACK_SAFETY for first in self.replayed[:1] for each in targets]
        levels = np.unique([level for safety in safeties for level in _levels_around(safety)])
        floors = [bound.floor for bound in self.given]
        return FrontierSearch(self.driver, forecasts, levels, max(floors, default=-np.inf), -np.inf in floors)

    @cached_property
    def _scales(self) -> list[float]:
        """Each source's needed safety over the first one's.

        Its spread is multiplied by that, so that one level of safety is the same progress towards the promise in all.
        """
        safeties = [safety or FALLBACK_SAFETY for safety in self.needed(self.target).values()]
        return [safety / safeties[0] for safety in safeties]

    def _replayed_bound(self, column: int, target: float) -> Replayed:
        source = self.replayed[column]
        shown = source.losses.needed(target)
        needed = shown or FALLBACK_SAFETY
        return Replayed(
            covers=source.covers,
            column=column,
            needed=needed / self._scales[column],
            target=target,
            fragile_chances=source.losses.fragile_chances(needed, self.typical_cost),
            is_kept=shown is not None,
            # Where safety could not be trusted, nobody should pay for more of it than the replays saw delivered.
            credit=source.losses.delivered_share if shown is None else 1.0,
        )


def _levels_around(safety: float) -> Floats:
    """The levels to seek candidates at. From `safety` up they are spaced like the replays', so that real advice is
    sought just as theirs was."""
    nearest = int(np.abs(LEVELS - safety).argmin())
    return np.append(safety * FRAGILE_SHARES, LEVELS[nearest : nearest + LEVELS_SOUGHT] + (safety - LEVELS[nearest]))


def _forecast(sources: Sources, source: Source, calibration: Calibration) -> Forecast:
    """The forecast for real advice: a replay's, carried over to today's model and to all the rows."""
    refits = calibration.refits
    assert calibration.scales is not None
    scale = calibration.scales.sources[source.name]
    resemblance = calibration.scales.resemblance
    is_today = source.name == "train"
    centre = [sources.refitter.today if is_today else refits[source.whole], *(refits[key] for key in source.bag)]
    # Refits are moved by what sets today's model apart from them, so that the mean is centred on the real model.
    refit_share = 1 - is_today / len(centre)
    spread = scale.replay_spread * scale.size_factor * resemblance.widening
    # However few rows a retraining changes, the next model may be like the refits and not like today's.
    spread = max(spread, resemblance.unexplained_gap * scale.usual_deviation)
    return Forecast(
        centre=RefitEnsemble(centre),
        spread=RefitEnsemble([refits[key] for key in source.spread]) if source.spread else None,
        shift=refit_share * resemblance.shift - sources.margin,
        usual_spread=spread,
        usual_deviation=scale.usual_deviation,
        limit=scale.limit + sources.margin,
    )


def _given_bounds(sources: Sources, calibration: Calibration) -> list[Bound]:
    problem = sources.problem
    settings = problem.settings
    models = {
        f"refits on each value of {settings.slices}": [calibration.refits[key] for key in sources.slice_keys],
        "given model versions": sources.versions,
    }
    bounds: list[Bound] = [
        Conformal(what, RefitEnsemble(members), sources.target, sources.margin)
        for what, members in models.items()
        if members
    ]
    if sources.own_bound is not None:
        bounds.append(sources.own_bound)
    elif settings.bound != "conformal":
        module, _, name = OTHER_BOUNDS[settings.bound].partition(":")
        bounds.append(getattr(import_module(f"recourse_core.papers.robust_recourse.{module}"), name)(problem))
    if settings.bound == "conformal" and settings.tau is not None:
        acceptance = problem.model.acceptance
        floor = float(acceptance.logits(acceptance.beyond(settings.tau))) + (sources.margin + problem.model.margin)
        bounds.append(WithinTau(settings.tau, floor))
    return bounds


def _basis(sources: Sources, given: Sequence[Bound]) -> str:
    if sources.own_bound is not None or sources.problem.settings.bound != "conformal":
        return "estimate"
    has_ranks = any(isinstance(bound, Conformal) and bound.spare for bound in given)
    return "given models" if has_ranks or not sources.replayed else "replays"
