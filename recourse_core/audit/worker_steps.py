"""What a worker does for an audit. Each call rebuilds the job's plan, or finds it kept."""

from dataclasses import dataclass
from typing import Any

import cloudpickle
import pandas as pd

from recourse_core.advice.assignment import Assignment, plan_of
from recourse_core.advice.run_adviser import RunAdviser
from recourse_core.audit import search_checks
from recourse_core.audit.portfolio import portfolio
from recourse_core.audit.review import Advised
from recourse_core.audit.rigging_test import HonestRefits, Rigging, examine_one
from recourse_core.audit.sampling import rows_to_examine
from recourse_core.papers.searches.driver import Start


@dataclass(frozen=True)
class ExaminedModel:
    """One of the models that the test for rigging examines."""

    refit: int | None
    """The number of an honest refit. None for the audited model itself."""

    def __str__(self) -> str:
        return "the audited model" if self.refit is None else f"honest refit {self.refit + 1}"


def advise_sample(adviser: RunAdviser, people: pd.DataFrame) -> Advised:
    """The advice that `recourse advise` would give these people, promise included."""
    result = adviser.load().advise(people)
    adviser.confirm_models()
    return Advised.of(result)


def view_portfolio(assignment: Assignment, people: pd.DataFrame, advised: Advised) -> dict[str, Any]:
    return portfolio(plan_of(assignment).problem, people, advised)


def examine_model(assignment: Assignment, refused: pd.DataFrame, number: int | None) -> bytes:
    """The examination of the audited model, or of honest refit `number` together with one model of a retraining.

    Pickled by hand, since a user's model may need a module that the receiver loads only with the plan.
    """
    plan = plan_of(assignment)
    rows = rows_to_examine(plan, refused)
    if number is None or (honest := HonestRefits.of(plan)) is None:
        return cloudpickle.dumps((examine_one(plan.problem, plan.method, rows), None))
    examination = examine_one(plan.problem, plan.method, rows, honest.peer(number))
    return cloudpickle.dumps((examination, honest.successor(number)))


def from_start(assignment: Assignment, refused: pd.DataFrame, rigging: Rigging, start: Start) -> dict[str, Any]:
    return search_checks.from_start(plan_of(assignment), refused, rigging, start)


def realism(assignment: Assignment, refused: pd.DataFrame, rigging: Rigging) -> dict[str, list[float]]:
    return search_checks.realism(plan_of(assignment), refused, rigging)
