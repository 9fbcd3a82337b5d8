"""The adviser of a run: calibrated once, and loaded by every worker."""

from collections.abc import Sequence
from dataclasses import dataclass

from recourse_core.advice.adviser import Adviser
from recourse_core.advice.assignment import Assignment, confirm_models, kept, plan_of
from recourse_core.advice.calibration import FittedBatch, calibration_of
from recourse_core.advice.plan import Plan
from recourse_core.runs.receipts import VouchingFolder


@dataclass(frozen=True)
class RunAdviser:
    """Small to send to a worker, which calls `load`."""

    assignment: Assignment
    fitted: Sequence[FittedBatch]

    @property
    def folder(self) -> VouchingFolder:
        return self.assignment.folder

    def load(self) -> Adviser:
        """Raises RunError if the job's models are no longer those that the run began with."""
        plan = plan_of(self.assignment)
        if "adviser" not in (built := kept(self.assignment)):
            calibration = calibration_of(self.assignment, plan, self.fitted, self.assignment.job.method)
            built["adviser"] = Adviser.of(plan, calibration)
        return built["adviser"]

    def confirm_models(self) -> None:
        """Call it after advising, since a model that is only called may have fetched new weights meanwhile."""
        confirm_models(self.assignment)


def save_adviser(assignment: Assignment, plan: Plan, fitted: Sequence[FittedBatch]) -> RunAdviser:
    return RunAdviser(assignment, fitted)
