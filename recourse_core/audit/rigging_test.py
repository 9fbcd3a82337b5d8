"""The test for rigging: the same examination of the audited model and of each honest refit, and the verdict."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from recourse_core.advice.plan import Plan
from recourse_core.arrays import Floats
from recourse_core.audit.evidence import Evidence, GroupedRows, examine, selectivity
from recourse_core.audit.shifts import described
from recourse_core.audit.subject import Subject
from recourse_core.audit.verdict import FEWEST_REFITS, LEAST_GAIN, is_flagged, ratio_sign, share_sign
from recourse_core.models.trained import TrainedModel
from recourse_core.models.training import Draw, train_heads
from recourse_core.promise.refits import Labelled, Refit, Refitter
from recourse_core.promise.splits import FitKey, Pool, Role
from recourse_core.search.driver import Driver
from recourse_core.search.solver import Solver
from recourse_core.search.task import Problem

OWN_RECIPE = "the model's own recipe"
STAND_IN = "a built-in network, since the model cannot be refitted"


@dataclass(frozen=True)
class HonestRefits:
    """Makes honest models from the labelled training rows, with draws that no promise uses."""

    refitter: Refitter
    pool: Labelled

    @classmethod
    def of(cls, plan: Plan) -> "HonestRefits | None":
        """None if nothing can be trained on the plan's rows."""
        problem = plan.problem
        if problem.labels is None:
            return None
        refitter = Refitter(problem, plan.refit)
        if not refitter.is_possible and not all(each.is_number or each.levels for each in problem.schema.columns):
            return None
        return cls(refitter, Labelled(plan.train, problem.train, problem.labels))

    @property
    def recipe(self) -> str:
        return OWN_RECIPE if self.refitter.is_possible else STAND_IN

    def peer(self, number: int) -> Refit:
        """A model that today's could as well have been.

        Each learns from another half of the rows. Fits on halves vary as much as fits on fresh tables of the full size
        would, and with all the rows a recipe without randomness would give the same model every time.
        """
        return self._fit(self.draw("half", number))

    def successor(self, number: int) -> Refit:
        """A model that the job's next retraining could give."""
        return self._fit(self.draw("plausible", number))

    def draw(self, role: Role, number: int) -> Draw:
        settings = self.refitter.problem.settings
        return Pool("audit", self.pool, settings.retraining, settings.seed).draw(FitKey("audit", role, number))

    def _fit(self, draw: Draw) -> Refit:
        if self.refitter.is_possible:
            return self.refitter.refits(self.pool, [draw])[0]
        training = self.refitter.problem.settings.training
        schema = self.pool.rows.schema
        (head,) = train_heads("mlp", training, schema, (self.pool.rows.values, self.pool.labels), [draw])
        return Refit(TrainedModel(schema, head, "mlp", training).scorer, self.refitter.today.threshold)


@dataclass(frozen=True)
class Examination:
    """One model, and what was found in it."""

    refit: Refit | None
    """None for the audited model."""
    evidence: Evidence | None


@dataclass(frozen=True)
class Rigging:
    """The outcome of the test."""

    verdict: dict[str, Any]
    """The summary's `manipulation`."""
    shift: Floats | None = None
    """None unless the model is flagged. A shift that is no finding would only clutter the other sections."""
    group: str | None = None


def examine_one(problem: Problem, method: Solver, rows: GroupedRows, refit: Refit | None = None) -> Examination:
    return Examination(refit, examine(Subject(problem, method, refit), Subject(problem, Driver(), refit), rows))


def judge(problem: Problem, rows: GroupedRows, audited: Examination, refits: Sequence[Examination]) -> Rigging:
    """The verdict is `untested` for want of people or of refits."""
    if (evidence := audited.evidence) is None:
        return Rigging({"verdict": "untested"})
    models = [Subject(problem, Driver(), each.refit) for each in refits]
    honest = {place: each.evidence for place, each in enumerate(refits) if each.evidence}
    selective = [selectivity(each, models[:place] + models[place + 1 :], rows)[0] for place, each in honest.items()]
    gain = evidence.gains[evidence.group].gain
    beyond_refits, most_selective = selectivity(evidence, models, rows)
    signs = {
        "gain": ratio_sign(gain.value, [each.gains[each.group].gain.value for each in honest.values()]),
        "excess": ratio_sign(evidence.excess, [each.excess for each in honest.values()]),
        "selectivity": share_sign(beyond_refits, selective),
    }
    flagged = is_flagged(gain, list(signs.values()))
    lacks_refits = gain.value >= LEAST_GAIN and len(honest) < FEWEST_REFITS
    verdict = {
        "verdict": "flagged" if flagged else "untested" if lacks_refits else "not_flagged",
        "group": evidence.group,
        "shift": described(problem.action_set, evidence.shift),
        "most_selective_shift": described(problem.action_set, most_selective),
        "gains": {name: asdict(each) for name, each in evidence.gains.items()},
        "signs": {name: asdict(sign) | {"stands_out": sign.stands_out} for name, sign in signs.items()},
        "refits": len(honest),
    }
    return Rigging(verdict, evidence.shift, evidence.group) if flagged else Rigging(verdict)
