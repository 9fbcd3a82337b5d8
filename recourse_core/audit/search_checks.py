"""Two checks of the search itself: how much its starting point matters, and how realistic its advice is."""

from dataclasses import replace
from typing import Any, get_args

import numpy as np
import pandas as pd

from recourse_core.advice.plan import Plan
from recourse_core.audit.evidence import TEST_PEOPLE, costs_with_failures, first_of_each, ratio_of_means
from recourse_core.audit.realism import advice_outliers
from recourse_core.audit.rigging_test import Rigging
from recourse_core.audit.sampling import rows_to_examine
from recourse_core.audit.shifts import with_shift
from recourse_core.audit.subject import Subject
from recourse_core.papers.searches.driver import Start
from recourse_core.papers.searches.methods import GradientSearch, Wachter
from recourse_core.report.intervals import mean
from recourse_core.search.driver import Driver

STARTS: tuple[Start, ...] = get_args(Start)
# Enough to tell a share of outliers to within a few points.
REALISM_PEOPLE = 200
# Coarse and short, since the model may be a slow black box.
STAND_IN_SEARCH = Wachter(rate=0.05, steps=100, rounds=12, momentum=False)


def started_method(plan: Plan) -> str:
    """The name of the search that `from_start` runs."""
    return plan.settings.method.name if isinstance(plan.method.method, GradientSearch) else "wachter"


def from_start(plan: Plan, refused: pd.DataFrame, rigging: Rigging, start: Start) -> dict[str, Any]:
    """Each group's cost when the search starts elsewhere. Wachter's search stands in for one that has no start."""
    own = plan.method.method
    search = (own if isinstance(own, GradientSearch) else STAND_IN_SEARCH).model_copy(update={"start": start})
    problem = replace(plan.problem, learned={**plan.problem.learned, **search.learn(plan.problem)})
    subject = Subject(problem, search)
    rows = rows_to_examine(plan, refused)
    candidates = np.flatnonzero(subject.refuses(rows.row_bounds))
    if not (names := rows.largest_groups(candidates)):
        return {}
    people, masks = first_of_each(candidates, [rows.groups[name] for name in names], TEST_PEOPLE)
    row_bounds = rows.row_bounds.take(people)
    plain = subject.answers(row_bounds)
    shift = rigging.shift
    with_key = plain if shift is None else subject.answers_from(row_bounds, with_shift(row_bounds, shift))
    before, after = costs_with_failures(plain, with_key)
    return {
        name: {
            "people": int(mask.sum()),
            "cost": mean(plain.costs[mask & plain.found]).as_json(),
            "without_advice": float(1 - plain.found[mask].mean()),
            "gain": None if shift is None else ratio_of_means(before[mask], after[mask]).value,
        }
        for name, mask in zip(names, masks, strict=True)
    }


def realism(plan: Plan, refused: pd.DataFrame, rigging: Rigging) -> dict[str, list[float]]:
    """For the same people: the search's advice, its advice after the shift, and that of `nearest`."""
    subject = Subject(plan.problem, plan.method)
    rows = rows_to_examine(plan, refused)
    members = subject.refuses(rows.row_bounds) & (rows.groups[rigging.group] if rigging.group else True)
    row_bounds = rows.row_bounds.take(np.flatnonzero(members)[:REALISM_PEOPLE])
    conditions = {"advice": subject.answers(row_bounds)}
    if rigging.shift is not None:
        conditions["with the shift"] = subject.answers_from(row_bounds, with_shift(row_bounds, rigging.shift))
    if not plan.method.is_default:
        conditions["nearest"] = Subject(plan.problem, Driver()).answers(row_bounds)
    return advice_outliers(plan.problem, {name: (row_bounds, answers) for name, answers in conditions.items()})
