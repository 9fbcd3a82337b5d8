"""An action set in plain words, for reports."""

from typing import Any

from recourse_core.actions.action_set import ActionSet
from recourse_core.data.schema import Column
from recourse_core.job import Action, Rules

_VERBS = {"up": "may rise", "down": "may fall", "any": "may rise or fall"}


def action_table(action_set: ActionSet) -> list[dict[str, Any]]:
    """For each changeable column, what is allowed and its weight."""
    columns = [action_set.schema.columns[position] for position in action_set.columns]
    return [
        {"column": each.name, "allowed": _allowed(action, each), "weight": action.weight, "is_number": each.is_number}
        for each, action in zip(columns, action_set.actions, strict=True)
    ]


def rule_list(rules: Rules) -> list[str]:
    """One phrase for each rule across columns."""
    return [
        *(f"{name} is {formula}" for name, formula in rules.derived.items()),
        *(f"each unit of {link.column} moves {link.moves} by {link.by:g}" for link in rules.linked),
        *rules.require,
        *(f"{name} is at most one of {', '.join(members)}" for name, members in rules.one_hot.items()),
        *([f"advice changes at most {rules.max_changes} of the columns"] if rules.max_changes else []),
    ]


def _allowed(action: Action, column: Column) -> str:
    if action.values:
        return f"may switch to {', '.join(map(str, action.values))}"
    if action.order:
        reach = f", by at most {action.max_change:g} of these" if action.max_change else ""
        return f"{_VERBS[action.direction]} along {', '.join(map(str, action.order))}{reach}"
    limits = {
        "up": f"to {_limit(action.max)}",
        "down": f"to {_limit(action.min)}",
        "any": f"between {_limit(action.min)} and {_limit(action.max)}",
    }
    parts = [f"{_VERBS[action.direction]} {limits[action.direction]}"]
    if action.min_change:
        parts.append(f"by at least {_limit(action.min_change)}")
    if action.max_change:
        parts.append(f"by at most {_limit(action.max_change)}")
    if step := action.step or action.precision:
        parts.append(f"in steps of {_limit(step)}")
    if column.codes:
        parts.append(f"never into or out of {', '.join(map(_limit, column.codes))}")
    return ", ".join(parts)


def _limit(limit: float | str | None) -> str:
    return limit if isinstance(limit, str) else f"{limit:,.10g}"
