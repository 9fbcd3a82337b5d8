"""A job's promise, put together from its sources and what their replays showed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module

import numpy as np

from recourse_core.arrays import Floats
from recourse_core.job.settings import OTHER_BOUNDS
from recourse_core.promise.bounds import Bound, Conformal, Replayed, WithinTau
from recourse_core.promise.calibration import Losses
from recourse_core.promise.frontier import FrontierSearch
from recourse_core.promise.pirr import Pirr
from recourse_core.promise.replay import LEVELS, Record, run_replay
from recourse_core.promise.safety import Forecast, RefitEnsemble
from recourse_core.promise.scales import Refits, Scales, measure
from recourse_core.promise.sources import Source, Sources
from recourse_core.search.task import Solver

# Where no safety keeps the target, fragile advice is weighed against this one.
FALLBACK_SAFETY = 2.0


@dataclass(frozen=True)
class Calibration:
    """All that is fitted for a promise. It serves any target and any margin."""

    refits: Refits = field(default_factory=dict)
    scales: Scales | None = None
    records: Mapping[str, Sequence[Record]] = field(default_factory=dict)
    """Each source's replays."""


def calibrate(sources: Sources, method: Solver) -> Calibration:
    """Every refit and replay, in this process."""
    if not sources.replayed:
        return Calibration()
    refits = {
        key: refit for batch in sources.batches for key, refit in zip(batch.keys, sources.fit(batch), strict=True)
    }
    scales = measure(sources, refits)
    records = {
        source.name: [run_replay(sources, method, replay, refits, scales) for replay in source.replays]
        for source in sources.replayed
    }
    return Calibration({key: refits[key] for key in sources.advice_keys}, scales, records)


@dataclass(frozen=True)
class Promise:
    sources: Sources
    method: Solver
    calibration: Calibration

    @cached_property
    def losses(self) -> dict[str, Losses]:
        return {name: Losses(records) for name, records in self.calibration.records.items()}

    def needed(self, target: float) -> dict[str, float | None]:
        """The safety that each source's replays took to keep `target`."""
        return {source.name: self.losses[source.name].needed(target) for source in self.sources.replayed}

    @cached_property
    def unkept(self) -> list[str]:
        """The sources whose replays kept the target at no safety."""
        return [name for name, safety in self.needed(self.sources.target).items() if safety is None]

    @property
    def is_made(self) -> bool:
        return not self.unkept

    @property
    def covers_drift(self) -> bool:
        return self.is_made and (len(self.sources.replayed) > 1 or bool(self.sources.slice_keys))

    @property
    def covers(self) -> str:
        if self.unkept:
            where = "a backtest on the past" if self.unkept[0] == "past" else f"replays on the {self.unkept[0]} rows"
            return f"nothing: in {where}, no advice within the limits was shown to keep the promise"
        words = "; ".join(bound.covers for bound in self.pirr.bounds if bound.covers)
        return words if self.covers_drift else f"{words}. Drift is not covered"

    @property
    def basis(self) -> str:
        """What a stated chance is the chance of. See "What a person is told" in docs/promise.md."""
        if self.sources.problem.settings.bound != "conformal":
            return "estimate"
        has_ranks = any(isinstance(bound, Conformal) and bound.spare for bound in self.pirr.bounds)
        return "given models" if has_ranks or not self.sources.replayed else "replays"

    @cached_property
    def _safeties(self) -> list[float]:
        return [safety or FALLBACK_SAFETY for safety in self.needed(self.sources.target).values()]

    @cached_property
    def pirr(self) -> Pirr:
        return Pirr(self.bounds(self.sources.target), self.search_for([self.sources.target]))

    def search_for(self, targets: Sequence[float]) -> FrontierSearch:
        """A search whose frontiers serve all of these targets."""
        # All sources are put on the first one's scale, so that one level of safety means the same progress in each.
        forecasts = [
            self._forecast(source).scaled(safety / self._safeties[0])
            for source, safety in zip(self.sources.replayed, self._safeties, strict=True)
        ]
        floors = [bound.floor for bound in self._other_bounds(self.sources.target)]
        safeties = [bound.needed for target in targets for bound in self._replayed_bounds(target)[:1]]
        levels = np.unique([level for safety in safeties for level in _levels_around(safety)])
        return FrontierSearch(self.method, forecasts, levels, max(floors, default=-np.inf), -np.inf in floors)

    def bounds(self, target: float) -> list[Bound]:
        """The bounds for any target, on the frontiers that `pirr` finds."""
        return [*self._replayed_bounds(target), *self._other_bounds(target)]

    def _replayed_bounds(self, target: float) -> list[Replayed]:
        bounds = []
        for column, source in enumerate(self.sources.replayed):
            losses = self.losses[source.name]
            needed = losses.needed(target) or FALLBACK_SAFETY
            chances = losses.fragile_chances(needed, self.sources.problem.action_set.typical_cost)
            on_first_scale = needed * self._safeties[0] / self._safeties[column]
            bounds.append(Replayed(source.covers, column, on_first_scale, target, chances))
        return bounds

    def _other_bounds(self, target: float) -> list[Bound]:
        problem = self.sources.problem
        settings = problem.settings
        bounds: list[Bound] = []
        if slices := [self.calibration.refits[key] for key in self.sources.slice_keys]:
            bounds.append(
                Conformal(f"refits on each value of {settings.slices}", RefitEnsemble(slices), target, settings.margin)
            )
        if versions := self.sources.versions:
            bounds.append(Conformal("given model versions", RefitEnsemble(versions), target, settings.margin))
        if settings.bound != "conformal":
            module, _, name = OTHER_BOUNDS[settings.bound].partition(":")
            bounds.append(getattr(import_module(f"recourse_core.papers.robust_recourse.{module}"), name)(problem))
        elif settings.tau is not None:
            bounds.append(WithinTau(settings.tau, settings.threshold, settings.margin + problem.model.margin))
        return bounds

    def _forecast(self, source: Source) -> Forecast:
        refits = self.calibration.refits
        scales = self.calibration.scales
        assert scales is not None
        scale = scales.sources[source.name]
        is_today = source.name == "train"
        centre = [
            self.sources.refitter.today if is_today else refits[source.whole],
            *(refits[key] for key in source.bag),
        ]
        # Refits are moved by what sets today's model apart from them, so that the mean is centred on the real model.
        refit_share = 1 - is_today / len(centre)
        spread = scale.replay_spread * scale.size_factor * scales.resemblance.widening
        # However few rows a retraining changes, the next model may be like the refits and not like today's.
        spread = max(spread, scales.resemblance.unexplained_gap * scale.usual_deviation)
        return Forecast(
            centre=RefitEnsemble(centre),
            spread=RefitEnsemble([refits[key] for key in source.spread]) if source.spread else None,
            shift=refit_share * scales.resemblance.shift - self.sources.problem.settings.margin,
            usual_spread=spread,
            usual_deviation=scale.usual_deviation,
            limit=scale.limit + self.sources.problem.settings.margin,
        )


def _levels_around(safety: float) -> Floats:
    """Those above `safety` are spaced like the replays', so that real advice is sought just as theirs was. Those below
    serve as fragile advice."""
    nearest = int(np.abs(LEVELS - safety).argmin())
    return np.append(safety * np.array([0.3, 0.65]), LEVELS[nearest : nearest + 4] + (safety - LEVELS[nearest]))
