"""One data set, model and fold: the paper's steps in appendix C.3, and every figure that they give."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from recourse_core.advice.plan import Evidence, Plan, plan_for
from recourse_core.advice.problem import labelled
from recourse_core.arrays import Bools, Floats
from recourse_core.data.datasets import load_dataset
from recourse_core.data.rows import Rows
from recourse_core.errors import InputError
from recourse_core.job import MethodChoice, Settings
from recourse_core.models.scorer import Scorer, logits_of, sigmoid
from recourse_core.models.training import Draw
from recourse_core.papers.robust_recourse.cases import GRAPHS, fold_of, free_numbers, simulated_comparisons
from recourse_core.papers.robust_recourse.theorems import LOCAL, Calibration, Reading, TheoremBound, lambda_menu
from recourse_core.papers.robust_recourse.weighted import nonconformity
from recourse_core.promise.pirr import Pirr
from recourse_core.promise.promise import Promise
from recourse_core.promise.refits import Refitter
from recourse_core.search.last_step import Candidates, settle
from recourse_core.search.task import SearchTask

Record = dict[str, Any]

ROBUST = {"ROAR": "roar", "ARAR": "arar", "PROBE": "probe", "DiRRAc": "dirrac"}
TARGETS = (0.15, 0.10, 0.05)
EPSILONS = (0.0, 0.25, 0.5, 0.75, 1.0)
LAMBDAS = (0.1, 0.5, 0.9, 1.3, 1.7)
READINGS = [Reading(*each) for each in product((5, 10, 20, 50), (0.0, 0.5, 1.0), (False, True))]


@dataclass(frozen=True)
class Experiment:
    data: str
    model: str
    fold: int
    folder: str | None
    seed: int
    people: int
    """The most refused people to advise."""

    def __str__(self) -> str:
        return f"{self.data}-{self.model}-fold-{self.fold + 1}"

    def records(self) -> list[Record]:
        shift = _Shift(self)
        found = [{"experiment": "accuracy", "accuracy": shift.accuracy, "tau": shift.calibration.tau}]
        if len(shift.people):
            found += shift.base_methods()
        if len(shift.people) and self.model == "logistic":
            found += [*shift.robust_methods(), *shift.theorem_pirr(), *shift.conformal_pirr(), *shift.lambdas()]
        return [{"data": self.data, "model": self.model, "fold": self.fold} | record for record in found]


class _Shift:
    """The models before and after a shift, and the people whom the first refuses."""

    def __init__(self, experiment: Experiment) -> None:
        data = load_dataset(experiment.data, experiment.folder)
        self.experiment = experiment
        self.fold = fold_of(data, experiment.fold, experiment.seed)
        actions = free_numbers(data)
        self.keys: dict[str, Any] = {"target": data.target, "favourable": data.favourable, "columns": data.columns}
        self.keys |= {"actions": actions, "invalidation": None, "seed": experiment.seed}
        self.comparisons = simulated_comparisons(list(actions), experiment.seed)
        plan = plan_for(experiment.model, self.fold.train, Settings(**self.keys), Evidence(), self.fold.validation)
        self.problem = plan.problem
        self.today = plan.trained
        self.validation = labelled(self.problem, self.fold.validation, "validation")
        later = labelled(self.problem, self.fold.later, "later")
        (after,) = Refitter(self.problem, None).refits(later, [Draw(np.arange(len(later)), experiment.seed + 1)])
        self.after = after.scorer
        self.is_accepted = self._scores(self.validation.rows) >= self.problem.settings.threshold
        self.people = self.validation.rows.take(np.flatnonzero(~self.is_accepted)[: experiment.people])

    def _scores(self, rows: Rows, scorer: Scorer | None = None) -> Floats:
        return sigmoid(logits_of(scorer or self.problem.model.scorer, rows))

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.is_accepted == self.validation.labels))

    @cached_property
    def calibration(self) -> Calibration:
        """As in the paper, tau is read off the model after the shift."""
        assert self.problem.labels is not None
        parts = (self.problem.train, self.problem.labels), (self.validation.rows, self.validation.labels)
        tau = max(np.abs(self._scores(rows) - self._scores(rows, self.after)).max() for rows, _ in parts)
        train, held_out = (nonconformity(self._scores(rows), labels) for rows, labels in parts)
        return Calibration(train, held_out, self.problem.settings.threshold, float(tau), LOCAL)

    def _plan(self, cost: str = "pfc", evidence: Evidence | None = None, **keys: Any) -> Plan:
        priced = {"cost": cost, "comparisons": self.comparisons if cost == "pfc" else []}
        settings = Settings(**self.keys | priced | keys)
        return plan_for(self.today, self.fold.train, settings, evidence or Evidence(), self.fold.validation)

    def _advised(self, plan: Plan) -> tuple[SearchTask, Candidates]:
        task = plan.problem.task(self.people)
        return task, settle(task, plan.method.solve(task))

    def _judged(self, task: SearchTask, advice: Candidates, **labels: Any) -> Record:
        """Rates and costs are over those with advice, and stand beside the share without."""
        indices = np.flatnonzero(advice.found)
        after = task.problem.task(task.row_bounds.rows, self.after).logits(indices, advice.points[indices])[0]
        figures = {
            "invalidation": _mean(after < task.problem.threshold_logit),
            "mean_cost": _mean(advice.costs[indices]),
        }
        return labels | figures | {"people": len(self.people), "without_advice": 1 - len(indices) / len(self.people)}

    @cached_property
    def _base(self) -> dict[str, MethodChoice]:
        methods = {"CF": MethodChoice(name="wachter"), "AR": MethodChoice(name="ar")}
        if graph := GRAPHS.get(self.experiment.data):
            methods["MINT"] = MethodChoice(name="mint", options={"graph": graph})
        return methods

    def base_methods(self) -> Iterator[Record]:
        """Tables 5 to 7, the last under every reading of the theorems."""
        for (name, method), cost in product(self._base.items(), ("l1", "pfc")):
            task, advice = self._advised(self._plan(cost, method=method))
            record = self._judged(task, advice, experiment="base", method=name, cost=cost)
            yield record
            for reading in READINGS if cost == "pfc" else ():
                bounds = _bounds(replace(self.calibration, reading=reading), advice)
                yield record | {"experiment": "bounds"} | vars(reading) | bounds

    def robust_methods(self) -> Iterator[Record]:
        """Table 8's baselines, at their published settings."""
        for name, method in ROBUST.items():
            options = {"graph": GRAPHS.get(self.experiment.data, {})} if method == "arar" else {}
            task, advice = self._advised(self._plan(method=MethodChoice(name=method, options=options)))
            yield self._judged(task, advice, experiment="robust", method=name)

    def _secured(self, plan: Plan, pirr: Pirr, **labels: Any) -> Record:
        task, cheapest = self._advised(plan)
        indices = np.flatnonzero(cheapest.found)
        is_met: Bools = np.zeros(len(task), dtype=bool)
        if len(indices):
            promised = pirr.secure(task.take(indices), cheapest.take(indices))
            cheapest.put(indices, promised.advice)
            is_met[indices] = promised.is_met
        return self._judged(task, cheapest, experiment="pirr", method="PiRR", **labels) | {"promised": is_met.mean()}

    def theorem_pirr(self) -> Iterator[Record]:
        """Table 8, and Figures 3 and 4, with Theorem 13 calibrated on the validation fold."""
        plan = self._plan(invalidation=TARGETS[0], bound="theorem-13", tau=min(self.calibration.tau, 0.999))
        assert plan.sources is not None
        pirr = Promise.of(plan.sources, plan.method, plan.calibrate()).pirr
        for target, epsilon in product(TARGETS, EPSILONS):
            calibration = replace(self.calibration, reading=replace(LOCAL, epsilon=epsilon))
            bounded = replace(pirr, bounds=[TheoremBound(13, calibration, target)])
            yield self._secured(plan, bounded, bound="Theorem 13", target=target, epsilon=epsilon)

    def conformal_pirr(self) -> Iterator[Record]:
        """The same with this product's bound, without and with shifted rows that the next model does not see."""
        sources = {"resamples": Evidence()}
        with suppress(InputError):  # too few rows to refit on
            self._plan(evidence=Evidence(self.fold.recent), invalidation=TARGETS[0])
            sources["recent rows"] = Evidence(self.fold.recent)
        for bound, evidence in sources.items():
            plan = self._plan(evidence=evidence, invalidation=TARGETS[-1])
            calibration = plan.calibrate()
            for target in TARGETS:
                plan = self._plan(evidence=evidence, invalidation=target)
                assert plan.sources is not None
                yield self._secured(
                    plan, Promise.of(plan.sources, plan.method, calibration).pirr, bound=bound, target=target
                )

    def lambdas(self) -> Iterator[Record]:
        """Figure 5."""
        for name, method in self._base.items():
            plan = self._plan(method=method)
            task = plan.problem.task(self.people)
            menu = lambda_menu(plan.method, task, TheoremBound(13, self.calibration, TARGETS[0]), LAMBDAS)
            for weight, (advice, _) in zip(LAMBDAS, menu, strict=True):
                record = self._judged(task, advice, experiment="lambda", method=name, weight=weight)
                yield record | _bounds(self.calibration, advice)


def _bounds(calibration: Calibration, advice: Candidates) -> Record:
    scores = sigmoid(advice.logits[advice.found])
    return {
        "theorem_12": _mean(calibration.bounds(12, scores)),
        "theorem_13": _mean(calibration.bounds(13, scores)),
        "within_12": _mean(calibration.is_within_12(scores)),
    }


def _mean(values: Floats) -> float:
    return float(values.mean()) if len(values) else np.nan
