"""Why some people have no recourse: the fixed columns that lock them out, and the limits that hold them back.

Each question is put to the search itself. The job is loosened in one way, and the people without advice are searched
again. Someone counts as freed only if the real model accepts what is found.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recourse_core.actions.building import build_action_set
from recourse_core.advice.typical import median_change
from recourse_core.arrays import Bools, Floats
from recourse_core.data.groups import SMALL_GROUP
from recourse_core.data.rows import Rows
from recourse_core.data.schema import Column
from recourse_core.job import Action
from recourse_core.report.words import amount
from recourse_core.search.driver import Driver
from recourse_core.search.task import Problem

# Each fixed column that is tried costs a search, so a wide model has only its most promising ones tried.
MOST_FIXED_COLUMNS = 12
# A fixed column may take the values that are common among accepted people: the middle 80% of a number, and levels that
# one in twenty has. Its extremes would free nearly anyone, and show nothing.
COMMON_RANGE = (0.1, 0.9)
COMMON_LEVEL = 0.05
# Enough training rows to tell what is common.
MOST_ROWS = 5_000


@dataclass(frozen=True)
class Limit:
    """One of the job's limits, and the settings without it."""

    text: str
    settings: dict[str, Any]
    column: str | None = None
    """The number that it limits."""


def locked_out(problem: Problem, rows: Rows) -> dict[str, Any]:
    """For people to whom the job gave no advice. The lists hold what frees anybody, and start with the most."""
    # A published method misses some advice, which would otherwise be credited to every loosening.
    is_missed = _search(problem, rows, {})[0]
    rows = rows.take(np.flatnonzero(~is_missed))
    fixed = []
    limits = []
    if len(rows):
        for name, action in _fixed_columns(problem, rows).items():
            settings = {"actions": problem.settings.actions | {name: action}} | _one_more_change(problem)
            fixed.append({"column": name, "freed": int(_search(problem, rows, settings)[0].sum())})
        limits = [_lifted(problem, rows, limit) for limit in _limits(problem)]
    return {
        "missed_by_search": int(is_missed.sum()),
        "fixed_columns": _best_first(fixed),
        "limits": _best_first(limits),
    }


def _best_first(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted((each for each in entries if each["freed"]), key=lambda each: -each["freed"])


def _search(problem: Problem, rows: Rows, changed_settings: dict[str, Any]) -> tuple[Bools, dict[str, Floats]]:
    """Who has advice under these settings, and by column how far it moves them."""
    if not len(rows):
        return np.zeros(0, dtype=bool), {}
    # Whether advice exists does not depend on its cost, and `comparisons` know nothing of a fixed column.
    settings = problem.settings.model_copy(update=changed_settings | {"cost": "l1", "comparisons": []})
    action_set = build_action_set(settings, problem.train)
    task = replace(problem, settings=settings, action_set=action_set, learned={}).task(rows)
    advice = Driver().advise(task).advice
    moves = (advice.points - task.row_bounds.factual)[advice.found]
    return advice.found, dict(zip(action_set.names, moves.T, strict=True))


def _one_more_change(problem: Problem) -> dict[str, Any]:
    rules = problem.settings.rules
    return {"rules": rules.model_copy(update={"max_changes": rules.max_changes + 1})} if rules.max_changes else {}


def _fixed_columns(problem: Problem, rows: Rows) -> dict[str, Action]:
    """The fixed columns to try, each with the action that lets it take common values."""
    model = problem.model
    train = problem.train.take(np.unique(np.linspace(0, len(problem.train) - 1, MOST_ROWS).astype(int)))
    accepted = train.values[model.acceptance.accepts(model.scores(train.frame()))]
    not_fixed = {*problem.settings.actions, *problem.settings.rules.derived}
    common: dict[int, Floats] = {}
    for position, column in enumerate(problem.schema.columns):
        if column.name not in not_fixed and len(values := _common_values(column, accepted[:, position])):
            common[position] = values
    positions = list(common)
    if len(positions) > MOST_FIXED_COLUMNS:
        positions.sort(key=lambda position: -_mean_best_logit(problem, rows, position, common[position]))
    columns = problem.schema.columns
    return {columns[at].name: _action(columns[at], common[at]) for at in positions[:MOST_FIXED_COLUMNS]}


def _common_values(column: Column, values: Floats) -> Floats:
    """The two ends of a number's common range, or the codes of a category's common levels."""
    if column.is_number:
        amounts = column.amounts(values)
        return np.quantile(amounts, COMMON_RANGE, method="inverted_cdf") if len(amounts) else amounts
    codes, counts = np.unique(values[values < len(column.levels)], return_counts=True)
    return codes[counts >= min(COMMON_LEVEL * len(values), counts.max(initial=0))]


def _action(column: Column, common: Floats) -> Action:
    if column.is_number:
        return Action(min=common[0], max=common[1])
    return Action.model_construct(values=[column.levels[int(code)] for code in common])


def _mean_best_logit(problem: Problem, rows: Rows, position: int, common: Floats) -> float:
    """How well these people would score with the best of a column's common values, and nothing else changed."""
    people = np.repeat(np.arange(len(rows)), len(common))
    points = np.tile(common, len(rows))[:, None]
    logits = problem.model.scorer.around(rows).logits(people, np.array([position]), points)
    return float(logits.reshape(len(rows), -1).max(axis=1).mean())


def _limits(problem: Problem) -> Iterator[Limit]:
    """The limits that the job chose. A direction, or a rule across columns, describes the world and is left alone."""
    settings = problem.settings
    for name, action in settings.actions.items():
        is_number = problem.schema.by_name[name].is_number
        for key in ("max_change", "min", "max", "values"):
            if (limit := getattr(action, key)) is not None:
                stated = "the listed levels" if key == "values" else limit if isinstance(limit, str) else amount(limit)
                actions = settings.actions | {name: action.model_copy(update={key: None})}
                yield Limit(f"{name}: {key} (now {stated})", {"actions": actions}, name if is_number else None)
    if most := settings.rules.max_changes:
        yield Limit(f"max_changes: one more (now {most})", _one_more_change(problem))
    for rule in settings.policy:
        yield Limit(f"policy: {rule}", {"policy": [each for each in settings.policy if each != rule]})


def _lifted(problem: Problem, rows: Rows, limit: Limit) -> dict[str, Any]:
    is_freed, moves = _search(problem, rows, limit.settings)
    # The typical change of a few people would be their own.
    has_typical = limit.column is not None and is_freed.sum() >= SMALL_GROUP
    typical = median_change(moves[limit.column]) if limit.column and has_typical else None
    return {"limit": limit.text, "freed": int(is_freed.sum()), "median_change": typical}
