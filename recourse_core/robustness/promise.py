"""A job's promise: its sources of model updates, the refits that they take, and the PiRR that keeps it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from itertools import chain
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from recourse_core.errors import InputError
from recourse_core.job.settings import OTHER_BOUNDS, refits_needed
from recourse_core.models.model import Model
from recourse_core.models.network import Network
from recourse_core.models.panel import Panel
from recourse_core.models.scorer import Scorer, logits_of
from recourse_core.robustness.ascent import Ascent
from recourse_core.robustness.bounds import Bound, Conformal, WithinTau
from recourse_core.robustness.guides import blend
from recourse_core.robustness.history import History, history_of
from recourse_core.robustness.ladder import LadderPlan
from recourse_core.robustness.pirr import Pirr
from recourse_core.robustness.updates import MIN_ROWS, Labelled, RefitOrder, Refitter, orders_for, slices_of
from recourse_core.search.last_step import settle
from recourse_core.search.nearest import Nearest
from recourse_core.search.task import Method, Problem

Refits = Mapping[str, Sequence[Scorer]]

BACKTEST_PEOPLE = 150
# Everyone's advice fails together, so a few updates that keep the promise can still lose more than its rate.
BACKTEST_TOLERANCE = 3.0
# Refits on fewer rows than this share their sample's accidents, and their promise was seen to fail.
EVENTS_A_COLUMN = 2
RESEMBLANCE_ROWS = 2_000


@dataclass(frozen=True)
class Backtest:
    rates: list[float]
    """At each past moment, the share of promised advice that the next retraining refused."""
    target: float

    @property
    def rate(self) -> float | None:
        return float(np.mean(self.rates)) if self.rates else None

    @property
    def passed(self) -> bool:
        return self.rate is not None and self.rate <= min(BACKTEST_TOLERANCE * self.target, (1 + self.target) / 2)


@dataclass(frozen=True)
class Promise:
    pirr: Pirr
    refits: int
    """The models that judge today's advice."""
    covers_drift: bool
    backtest: Backtest | None

    @property
    def is_made(self) -> bool:
        return self.backtest is None or self.backtest.passed

    @property
    def covers(self) -> str:
        if self.backtest is not None and not self.backtest.passed:
            rate = self.backtest.rate
            lost = "gave nobody a promise" if rate is None else f"lost {rate:.0%} of its advice"
            return f"nothing: in a backtest on the past, the same promise {lost}"
        sources = "; ".join(bound.covers for bound in self.pirr.bounds)
        return sources if self.covers_drift else f"{sources}. Drift is not covered"


class _Pool(NamedTuple):
    """Rows, and what is fitted on them: so many judges with their design refits, and one model on all of them."""

    rows: Labelled
    judges: int = 0
    has_whole: bool = False


@dataclass(frozen=True)
class Sources:
    """All the evidence that a job has about its next model."""

    refitter: Refitter
    train: Labelled | None
    recent: Labelled | None
    versions: Sequence[Scorer]

    @property
    def problem(self) -> Problem:
        return self.refitter.problem

    @property
    def _target(self) -> float:
        assert self.problem.settings.invalidation is not None
        return self.problem.settings.invalidation

    @property
    def _refits(self) -> bool:
        settings = self.problem.settings
        return (
            settings.bound == "conformal"
            and settings.refits > 0
            and self.refitter.is_possible
            and self.train is not None
        )

    def check(self) -> None:
        settings = self.problem.settings
        drift = [
            key
            for key, used in (("recent", self.recent is not None), ("time", settings.time), ("slices", settings.slices))
            if used
        ]
        if self._refits:
            if thin := [name for name, pool in self._pools.items() if not pool.rows.is_enough]:
                raise InputError(f"{thin[0]}: refits take at least {MIN_ROWS} rows, with two of each outcome")
            least = EVENTS_A_COLUMN * len(self.problem.schema.columns)
            if (
                self.recent is not None
                and (rarer := min(self.recent.labels.sum(), (~self.recent.labels).sum())) < least
            ):
                raise InputError(
                    f"recent: it has {rarer} rows of its rarer outcome, and a promise about drift takes {least}, "
                    f"{EVENTS_A_COLUMN} for each of the model's columns"
                )
            return
        if settings.bound != "conformal" or settings.refits == 0:
            cause = "the job turns refits off"
        else:
            cause = "refits need a `target`" if self.refitter.is_possible else "this model cannot be refitted"
        if drift:
            raise InputError(f"`{drift[0]}` is used through refits, but {cause}")
        if settings.bound != "conformal" and self.versions:
            raise InputError(f"`versions` go with the default bound, and not with `bound: {settings.bound}`")
        if settings.bound == "conformal" and settings.tau is None and not self.versions:
            raise InputError(
                f"a promise needs plausible next models, but {cause}. Give `refit` (a function of rows and a seed that "
                "returns a model), `tau` (how far a score may move) or `versions` (other models), or set "
                "`invalidation` to null for the cheapest advice with no promise"
            )

    @cached_property
    def _history(self) -> History | None:
        time = self.problem.settings.time
        return history_of(self.train, time) if time and self.train else None

    @cached_property
    def _slices(self) -> dict[str, _Pool]:
        column = self.problem.settings.slices
        parts = slices_of(self.train, column) if column and self.train else []
        return {f"slice{number}": _Pool(part, has_whole=True) for number, part in enumerate(parts)}

    @cached_property
    def _pools(self) -> dict[str, _Pool]:
        if not self._refits or self.train is None:
            return {}
        judges, few = self.problem.settings.refits, refits_needed(self._target)
        pools = {"train": _Pool(self.train, judges, has_whole=True)}
        pools |= ({} if self.recent is None else {"recent": _Pool(self.recent, judges)}) | self._slices
        if self._history is not None:
            pools["latest"] = _Pool(self._history.latest, judges)
            for number, moment in enumerate(self._history.moments):
                pools[f"past{number}"] = _Pool(moment.known, few, has_whole=True)
                pools[f"past{number}latest"] = _Pool(moment.latest, few)
                pools[f"next{number}"] = _Pool(moment.then, has_whole=True)
        return pools

    @cached_property
    def orders(self) -> list[RefitOrder]:
        orders: list[RefitOrder] = []
        for name, pool in self._pools.items():
            if pool.judges:
                orders += orders_for(name, self.refitter.designs, pool.judges, self.refitter.is_stacked)
            if pool.has_whole:
                orders.append(RefitOrder(name, "whole"))
        return orders

    def refit(self, order: RefitOrder) -> list[Scorer]:
        pool = self._pools[order.pool].rows
        return self.refitter.scorers(pool, self.refitter.draws(order, pool))

    def promise(self, method: Method, refits: Refits) -> Promise:
        settings, problem = self.problem.settings, self.problem
        covers = {
            "train": "retraining on new data from the same population",
            "recent": "drift like that in the recent rows",
            "latest": f"drift like that in the latest rows by {settings.time}",
        }
        pools = {pool: words for pool, words in covers.items() if pool in self._pools}
        others: list[Bound] = []
        if self._refits:
            self._check_resemblance(refits)
        if slices := [self._models(refits, pool, "whole")[0] for pool in self._slices]:
            others.append(self._given(slices, f"refits on each value of {settings.slices}"))
        if self.versions:
            others.append(self._given(self.versions, "given model versions"))
        if settings.bound != "conformal":
            module, _, name = OTHER_BOUNDS[settings.bound].partition(":")
            others.append(getattr(import_module(f"recourse_core.robustness.{module}"), name)(problem))
        elif settings.tau is not None:
            others.append(WithinTau(settings.tau, settings.threshold, settings.margin + problem.model.margin))
        pirr = self._pirr(method, problem.model.scorer, refits, pools, others)
        covers_drift = bool(slices) or len(pools) > 1
        judges = sum(len(self._models(refits, pool, "judge")) for pool in pools)
        return Promise(pirr, judges, covers_drift, self._backtest(method, refits) if self._history else None)

    def _models(self, refits: Refits, pool: str, role: str) -> list[Scorer]:
        return [
            model for order in self.orders if (order.pool, order.role) == (pool, role) for model in refits[order.name]
        ]

    def _given(self, models: Sequence[Scorer], what: str) -> Conformal:
        if len(models) >= refits_needed(self._target):
            words = f"a model like the {len(models)} {what}"
        else:
            words = f"acceptance by all {len(models)} {what}, too few for a probability"
        return Conformal(words, models, self._target, self._bar)

    @property
    def _bar(self) -> float:
        return self.problem.threshold_logit + self.problem.settings.margin

    def _pirr(
        self, method: Method, today: Scorer, refits: Refits, pools: Mapping[str, str], others: Sequence[Bound]
    ) -> Pirr:
        bounds: list[Bound] = [
            Conformal(words, self._models(refits, pool, "judge"), self._target, self._bar)
            for pool, words in pools.items()
        ]
        bounds += others
        designs = [self._models(refits, pool, "design") for pool in pools]
        guides: list[Scorer | None] = [None]
        if isinstance(method, Nearest):
            guides += guides_for(today, designs)
        floor = max(bound.floor for bound in bounds)
        is_open_ended, needed = any(bound.floor == -np.inf for bound in bounds), NormalDist().inv_cdf(1 - self._target)
        can_ascend = isinstance(method, Nearest) and floor == -np.inf and not self.problem.space.rules.reads
        has_slopes = designs and all(isinstance(each, Network) for each in chain([today], *designs))
        ascent = Ascent.of(today, designs, self._bar) if can_ascend and has_slopes else None
        panels = [Panel.of(source) for source in designs]
        return Pirr(bounds, LadderPlan(panels, ascent, guides, self._bar, floor, is_open_ended, needed))

    def _check_resemblance(self, refits: Refits) -> None:
        """Refits of another recipe would make a promise about another model."""
        problem = self.problem
        rows = problem.train.take(slice(None, None, max(1, len(problem.train) // RESEMBLANCE_ROWS)))

        def accepts(scorer: Scorer) -> Any:
            return logits_of(scorer, rows) >= problem.threshold_logit

        whole = accepts(self._models(refits, "train", "whole")[0])
        usual = np.mean([accepts(model) != whole for model in self._models(refits, "train", "design")])
        if (apart := np.mean(accepts(problem.model.scorer) != whole)) > 0.05 + 2 * usual:
            raise InputError(
                f"a refit on all of `train` decides {apart:.0%} of its rows differently from today's model, and refits "
                f"differ among themselves on {usual:.0%}. So `train` or the recipe is not the model's own: mend that, "
                "give `refit`, or promise with `tau` and `refits: 0`"
            )

    def _backtest(self, method: Method, refits: Refits) -> Backtest:
        """Makes the same promise at past moments, from what was known then, and retrains on what came next."""
        assert self._history is not None
        rates = []
        for number, moment in enumerate(self._history.moments):
            (today,), (following,) = (self._models(refits, f"{pool}{number}", "whole") for pool in ("past", "next"))
            pirr = self._pirr(method, today, refits, {f"past{number}": "", f"past{number}latest": ""}, [])
            task = self.problem.task(moment.arrivals.rows, today)
            refused = np.flatnonzero(task.own_logits() < self.problem.threshold_logit)
            task = task.take(refused[:: max(1, -(-len(refused) // BACKTEST_PEOPLE))])
            cheapest = settle(task, method.propose(task))
            task = task.take(np.flatnonzero(cheapest.found))
            promised = pirr.secure(method, task, cheapest.take(cheapest.found))
            if len(who := np.flatnonzero(promised.is_met)):
                logits = self.problem.task(task.moves.rows, following).logits(who, promised.advice.points[who])[0]
                rates.append(float(np.mean(~(logits >= self.problem.threshold_logit))))
        return Backtest(rates, self._target)


def guides_for(today: Scorer, designs: Sequence[Sequence[Scorer]]) -> list[Scorer]:
    """Blends of today's model and each source's design refits: advice sought on them shuns today's quirks."""
    guides = [blend(today, source, 0.5 if number else 0.75) for number, source in enumerate(designs)]
    # Without drift, a linear model is the mean of its refits already, and a black box would be called four times over
    # to save a few percent.
    return guides[1:] if isinstance(today, Model) or (isinstance(today, Network) and today.is_linear) else guides
