"""A job as its summary, its report and its manifest describe it."""

from dataclasses import asdict
from typing import Any

from recourse_core.actions.words import action_table, rule_list
from recourse_core.advice.plan import Plan
from recourse_core.promise.evidence import backtest
from recourse_core.promise.promise import Promise
from recourse_core.search.plausible import Plausible

NO_PROMISE = "nothing: no promise was asked for"


def describe(plan: Plan, promise: Promise | None) -> dict[str, Any]:
    """Only values that JSON can hold."""
    settings = plan.settings
    model = plan.problem.model
    evidence = None if promise is None else promise.evidence
    driver = plan.method.method.inner if isinstance(plan.method.method, Plausible) else plan.method
    return {
        "id": plan.id,
        "groups": settings.groups,
        "model": model.adapter.name,
        "engine": driver.engine(plan.problem),
        "method": settings.method.name,
        "cost": settings.cost,
        "threshold": round(settings.threshold, 8),
        "acceptance": asdict(model.acceptance),
        "invalidation": settings.invalidation,
        "covers": NO_PROMISE if promise is None else promise.covers,
        "covers_drift": promise is not None and promise.covers_drift,
        "basis": None if promise is None else promise.basis,
        "refits": 0 if promise is None else sum(len(source.losses.records) for source in promise.replayed),
        "backtest": backtest(evidence),
        "evidence": evidence,
        "notes": [*model.notes, *plan.problem.action_set.notes],
        "actions": action_table(plan.problem.action_set),
        "policy": list(settings.policy),
        "plausible": settings.plausible,
        "rules": rule_list(settings.rules),
    }
