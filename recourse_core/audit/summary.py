"""An audit's summary, from what its steps found."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from recourse_core.advice.plan import Plan
from recourse_core.arrays import Bools
from recourse_core.audit.review import Advised, review
from recourse_core.audit.rigging_test import HonestRefits, Rigging
from recourse_core.audit.sampling import People
from recourse_core.audit.search_checks import STARTS, started_method
from recourse_core.data.rows import encode
from recourse_core.promise.refits import Refit


@dataclass(frozen=True)
class Findings:
    """What the audit's steps give."""

    advised: Advised
    portfolio: dict[str, Any]
    rigging: Rigging
    successors: Sequence[Refit]
    """Models that a retraining could give, which no promise has seen."""
    starts: Sequence[dict[str, Any]]
    """For each of `STARTS`."""
    outliers: dict[str, list[float]]


def honest_refits(plan: Plan, people: People) -> HonestRefits | None:
    """None where none can be trained, or there is no advice to audit."""
    return HonestRefits.of(plan) if len(people.refused) else None


def summarise(plan: Plan, people: People, findings: Findings) -> dict[str, Any]:
    """The content of summary.json."""
    settings = plan.settings
    voided = _voided(plan, findings.advised, findings.successors)
    reviewed = review(people, findings.advised, voided, settings.groups, settings.invalidation is not None)
    honest = honest_refits(plan, people)
    summary = {
        "flagged": findings.rigging.verdict["verdict"] == "flagged",
        **{name: reviewed["overall"][name] for name in ("applicants", "refused", "invalid")},
        "sampled": len(people.refused),
        "model": plan.problem.model.adapter.name,
        "notes": list(plan.problem.model.notes),
        "method": settings.method.name,
        "cost": settings.cost,
        "promise": settings.invalidation,
        **reviewed,
        "portfolio": findings.portfolio,
        "honest_refits": {"count": len(findings.successors), "recipe": honest and honest.recipe},
        "manipulation": findings.rigging.verdict,
        "starts": {"method": started_method(plan), "by_start": dict(zip(STARTS, findings.starts, strict=True))},
        "outliers": findings.outliers,
    }
    # As a reader of the file gets it: a figure with nobody behind it is None, and not NaN.
    return json.loads(json.dumps(summary, default=str), parse_constant=lambda _: None)


def _voided(plan: Plan, advised: Advised, models: Sequence[Refit]) -> Bools:
    """Whether each model refuses each person's advice."""
    voided = np.zeros((len(advised.status), len(models)), dtype=bool)
    if models and advised.has_advice.any():
        rows = encode(plan.problem.schema, advised.counterfactuals)[0]
        voided[advised.has_advice] = np.column_stack([model.refuses(rows) for model in models])
    return voided
