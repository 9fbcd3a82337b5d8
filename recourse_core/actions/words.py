"""An action space in plain words, for reports."""

from typing import Any

from recourse_core.actions.action_set import ActionSet
from recourse_core.job import Action, Rules

_VERBS = {"up": "may rise", "down": "may fall", "any": "may rise or fall"}


def action_table(action_set: ActionSet) -> list[dict[str, Any]]:
    return [
        {"column": name, "allowed": _allowed(action), "weight": action.weight, "is_number": action.min is not None}
        for name, action in zip(action_set.names, action_set.actions, strict=True)
    ]


def rule_list(rules: Rules) -> list[str]:
    return [
        *(f"{name} is {formula}" for name, formula in rules.derived.items()),
        *(f"each unit of {link.column} moves {link.moves} by {link.by:g}" for link in rules.linked),
        *rules.require,
        *(f"{name} is at most one of {', '.join(members)}" for name, members in rules.one_hot.items()),
        *([f"advice changes at most {rules.max_changes} of the columns"] if rules.max_changes else []),
    ]


def _allowed(action: Action) -> str:
    if action.values:
        return f"may switch to {', '.join(map(str, action.values))}"
    if action.order:
        reach = f", by at most {action.max_change:g} of these" if action.max_change else ""
        return f"{_VERBS[action.direction]} along {', '.join(map(str, action.order))}{reach}"
    limits = {
        "up": f"to {action.max:,.10g}",
        "down": f"to {action.min:,.10g}",
        "any": f"between {action.min:,.10g} and {action.max:,.10g}",
    }
    parts = [f"{_VERBS[action.direction]} {limits[action.direction]}"]
    if action.max_change:
        parts.append(f"by at most {action.max_change:,.10g}")
    if action.step:
        parts.append(f"in steps of {action.step:,.10g}")
    return ", ".join(parts)
