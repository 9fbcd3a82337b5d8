"""Calibrating a run's promise on the workers."""

import pickle
from collections.abc import Mapping
from itertools import repeat
from typing import Any

import cloudpickle

from recourse_core.models.files import scorers_from_bytes, scorers_to_bytes
from recourse_core.runs import WORK, deliver, is_delivered
from recourse_core.stages.adviser import Adviser
from recourse_core.stages.assignment import Assignment, kept, plan_of
from recourse_core.stages.fanout import Fanout
from recourse_core.stages.plan import Plan


def _refit_piece(number: int) -> str:
    return f"refit-{number:06d}"


def _refit_file(number: int) -> str:
    return f"{WORK}/refits/{number:06d}.bin"


def refit(assignment: Assignment, number: int) -> bytes | None:
    """Carries out one of the plan's refit orders. Models that only pickle can hold are returned, never written."""
    plan = plan_of(assignment)
    scorers = plan.refit(plan.refit_orders()[number])
    if (data := scorers_to_bytes(scorers)) is None:
        return cloudpickle.dumps(scorers)
    deliver(assignment.folder, _refit_piece(number), {_refit_file(number): data})
    return None


def refit_all(assignment: Assignment, plan: Plan, fanout: Fanout) -> Any:
    """Does the plan's refits that the folder lacks. Gives the shared `unwritten` that `refitted_models` takes."""
    orders = plan.refit_orders()
    due = [number for number in range(len(orders)) if not is_delivered(assignment.folder, _refit_piece(number))]
    refitted = fanout.tasks("refit", lambda _, number: f"refit {orders[number].name}")(refit, repeat(assignment), due)
    return fanout.share(dict(zip(due, refitted, strict=True)))


def refitted_models(assignment: Assignment, unwritten: Mapping[int, bytes | None]) -> dict[str, Any]:
    """The models of each refit order, by its name. `unwritten` has what `refit` returned, by number."""

    def scorers(number: int) -> Any:
        if pickled := unwritten.get(number):
            return pickle.loads(pickled)
        return scorers_from_bytes(assignment.folder.read_bytes(_refit_file(number)))

    return {order.name: scorers(number) for number, order in enumerate(plan_of(assignment).refit_orders())}


def adviser_of(assignment: Assignment, unwritten: Mapping[int, bytes | None]) -> Adviser:
    if "adviser" not in (built := kept(assignment)):
        built["adviser"] = Adviser(plan_of(assignment), refitted_models(assignment, unwritten))
    return built["adviser"]
