"""The manipulation test: the same examination of the audited model and of each honest refit, and the verdict."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from recourse_core.audit.evidence import Crowd, Evidence, examine, selectivity
from recourse_core.audit.shifts import described
from recourse_core.audit.subject import Subject
from recourse_core.audit.verdict import LEAST_GAIN, is_flagged, ratio_sign, share_sign
from recourse_core.models.trained import TrainedModel
from recourse_core.models.training import train_heads
from recourse_core.promise.refits import Labelled, Refit, Refitter
from recourse_core.promise.splits import FitKey, Pool, Role
from recourse_core.search.driver import Driver
from recourse_core.search.solver import Solver
from recourse_core.search.task import Problem

OWN_RECIPE = "the model's own recipe"
STAND_IN = "a built-in network, since the model cannot be refitted"


@dataclass(frozen=True)
class HonestRefits:
    """Makes honest models from the labelled training rows, with seeds that no promise uses."""

    refitter: Refitter
    pool: Labelled

    @property
    def recipe(self) -> str | None:
        """None if nothing can be trained on these rows."""
        if self.refitter.is_possible:
            return OWN_RECIPE
        return STAND_IN if all(each.is_number or each.levels for each in self.pool.rows.schema.columns) else None

    def refit(self, number: int, role: Role = "whole") -> Refit:
        """`whole` learns from all the rows, as today's model did. `plausible` is a next model."""
        settings = self.refitter.problem.settings
        schema = self.pool.rows.schema
        draws = [Pool("audit", self.pool, settings.retraining, settings.seed).draw(FitKey("audit", role, number))]
        if self.refitter.is_possible:
            return self.refitter.refits(self.pool, draws)[0]
        (head,) = train_heads("mlp", settings.training, schema, (self.pool.rows.values, self.pool.labels), draws)
        return Refit(TrainedModel(schema, head, "mlp", settings.training).scorer, self.refitter.today.threshold)


@dataclass(frozen=True)
class Examination:
    refit: Refit | None
    """None for the audited model."""
    evidence: Evidence | None


def examine_one(problem: Problem, method: Solver, crowd: Crowd, refit: Refit | None = None) -> Examination:
    return Examination(refit, examine(Subject(problem, method, refit), Subject(problem, Driver(), refit), crowd))


def judge(problem: Problem, crowd: Crowd, audited: Examination, refits: Sequence[Examination]) -> dict[str, Any]:
    """The summary's `manipulation`. The verdict is `untested` for want of people or of refits."""
    if (evidence := audited.evidence) is None:
        return {"verdict": "untested"}
    models = [Subject(problem, Driver(), each.refit) for each in refits]
    honest = {place: each.evidence for place, each in enumerate(refits) if each.evidence}
    selective = [selectivity(each, models[:place] + models[place + 1 :], crowd)[0] for place, each in honest.items()]
    gain = evidence.gains[evidence.group].gain
    beyond_refits, oddest = selectivity(evidence, models, crowd)
    signs = {
        "gain": ratio_sign(gain.value, [each.gains[each.group].gain.value for each in honest.values()]),
        "excess": ratio_sign(evidence.excess, [each.excess for each in honest.values()]),
        "selectivity": share_sign(beyond_refits, selective),
    }
    is_open = gain.value >= LEAST_GAIN and len(honest) < 3
    return {
        "verdict": "flagged" if is_flagged(gain, list(signs.values())) else "untested" if is_open else "not_flagged",
        "group": evidence.group,
        "shift": described(problem.action_set, evidence.shift),
        "most_selective_shift": described(problem.action_set, oddest),
        "gains": {name: asdict(each) for name, each in evidence.gains.items()},
        "signs": {name: asdict(sign) | {"stands_out": sign.stands_out} for name, sign in signs.items()},
        "refits": len(honest),
    }
