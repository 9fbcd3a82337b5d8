"""A commented job file for a table, in which nothing may change yet."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import yaml

from recourse_core.data import guesses
from recourse_core.data.dependent_levels import level_rules
from recourse_core.data.precision import as_typed
from recourse_core.data.schema import describe_column, is_numeric
from recourse_core.errors import InputError
from recourse_core.job import Csv
from recourse_core.job.files import suggestion

# As many levels as fit on a line or two of the draft.
LEVELS_SHOWN = 20
# In standard deviations. Without a least change, the cheapest advice may add "and raise your balance by 1".
LEAST_CHANGE = 0.02
_ACCEPT = "# accept: {at_least: 600}   # CHECK: the model gives amounts. Say which are accepted: at_least or at_most."


@dataclass(frozen=True)
class OwnModel:
    """What a user's fitted model says of itself. It takes the place of guesses."""

    place: str
    columns: Sequence[str] | None
    """The columns of the table that it reads. None if it does not name them."""
    categories: Sequence[str] = ()
    gives_amounts: bool = False


class _OneLine(yaml.SafeDumper):
    """Keeps any text on one line, so that no cell can break out of a comment."""


_OneLine.add_representer(
    str,
    lambda dumper, text: dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, style=None if re.fullmatch(r"[^\W\d][\w .-]*", text) else '"'
    ),
)


def _yaml(value: Any) -> str:
    dumped = yaml.dump(
        [value], Dumper=_OneLine, default_flow_style=True, allow_unicode=True, width=math.inf, sort_keys=False
    )
    return dumped.strip()[1:-1]


def draft_job(
    table: pd.DataFrame,
    place: str,
    target: str,
    favourable: str | None,
    csv: Csv,
    model: OwnModel | None = None,
    applicants: str | None = None,
) -> str:
    """The text of a job on `table`, which was read from `place` with `csv`. Without `model`, the job trains one."""
    if target not in table:
        raise InputError(f"{place} has no column {target!r}{suggestion(target, table.columns)}")
    inputs = [name for name in table if name != target]
    ids = [name for name in inputs if guesses.is_id(name, table[name])]
    left_out = {name: why for name in inputs if (why := "an id" if name in ids else guesses.why_unusable(table[name]))}
    protected = [name for name in inputs if name not in left_out and guesses.is_protected(name, table[name])]
    groups = [name for name in protected if table[name].nunique() <= LEVELS_SHOWN]
    if model is None or model.columns is None:
        left_out |= dict.fromkeys(protected, "it may be a protected characteristic")
        usable = [name for name in inputs if name not in left_out]
        labels = [name for name in usable if guesses.holds_labels(name, table[name])]
    else:
        usable = list(model.columns)
        labels = [name for name in model.categories if is_numeric(table[name])]
    numbers = [name for name in usable if is_numeric(table[name]) and name not in labels]
    codes = {name: found for name in numbers if (found := guesses.likely_codes(table[name]))}
    offered = [name for name in usable if not (guesses.is_unchangeable(name) or name in left_out or name in protected)]
    actions = {
        name: _number(table[name], codes.get(name, ())) if name in numbers else _levels(table[name]) for name in offered
    }
    categories = [name for name in usable if name not in numbers and table[name].nunique() <= LEVELS_SHOWN]
    reading = csv.model_dump(exclude_defaults=True)
    lines = [
        f"# A job for `recourse advise`, drafted from {len(table):,} rows. Paths are relative to this file.",
        f"train: {_yaml(place)}",
        _applicants(applicants),
        "# recent: last_quarter.csv  # newer labelled rows; without them, the promise does not cover drift",
        *([f"csv: {_yaml(reading)}"] if reading else []),
        f"id: {_yaml(ids[0])}" if ids else "# id: applicant_id          # without it, the row number",
        f"target: {_yaml(target)}",
        *([_ACCEPT] if model and model.gives_amounts else _favourable(table[target], target, favourable)),
        "",
        *(_trained_model(usable, left_out) if model is None else _own_model(model, protected)),
        "# threshold: 0.5            # accept from this P(favourable), in place of the model's own decision",
        f"groups: {_yaml(groups)}  # columns to report by. CHECK that no protected column is left in the model.",
        *_numbers_that_are_no_amounts(labels if model is None or model.columns is None else [], codes),
        "invalidation: 0.05          # the promise; null asks for the cheapest advice",
        "# retraining: {keep: 1, new: 0.25}  # if the next model keeps today's rows, saying so makes advice cheaper",
        "",
        "# Nothing may change until you uncomment it. Keep only what a person can really change, and give each a",
        "# `direction` (up or down) and a `max_change` where one applies. Ranked levels take `order`, not `values`.",
        "actions:",
        *(f"  # {_yaml(name)}: {action}" for name, action in actions.items()),
        *_rules(level_rules(table[categories])),
        "",
        "# Hard rules that an applicant must meet too, whatever the model says.",
        "# policy: [utilisation <= 85]",
        *_wording(table, usable, offered, numbers),
    ]
    return "\n".join(lines) + "\n"


def _applicants(place: str | None) -> str:
    if place is None:
        return "# applicants: today.csv     # the people to advise; without it, a held-out fifth of `train`"
    return f"applicants: {_yaml(place)}"


def _trained_model(usable: Sequence[str], left_out: Mapping[str, str]) -> list[str]:
    lines = ["model: logistic             # or mlp or boosted. For your own model, draft the job with --model."]
    if left_out:
        lines += [f"# Left out: {_yaml(name)} ({why})" for name, why in left_out.items()]
        lines += [f"columns: {_yaml(usable)}"]
    return lines


def _own_model(model: OwnModel, protected: Sequence[str]) -> list[str]:
    lines = [f"model: {_yaml(model.place)}"]
    if model.columns is None:
        check = "# CHECK: the model does not name its columns. Unless it reads all of them, list them in its order."
        return [*lines, check, "# columns: []"]
    if read := [name for name in protected if name in model.columns]:
        lines += [f"# CHECK: the model reads {_yaml(read)}, which may be protected characteristics."]
    return lines


def _numbers_that_are_no_amounts(labels: Sequence[str], codes: Mapping[str, Sequence[int]]) -> list[str]:
    lines = []
    if labels:
        lines += ["# CHECK: these columns' numbers look like labels, not amounts.", f"categories: {_yaml(labels)}"]
    if codes:
        lines += ["# CHECK: these values look like codes, not amounts. Advice never moves into or out of one."]
        lines += [f"codes: {_yaml(codes)}"]
    return lines


def _rules(rules: Sequence[str]) -> list[str]:
    if not rules:
        return []
    heading = "# CHECK: these levels always go together in `train`, so advice keeps them together."
    return ["", heading, "rules:", "  require:", *(f"    - {_yaml(rule)}" for rule in rules)]


def _wording(table: pd.DataFrame, usable: Sequence[str], offered: Sequence[str], numbers: Sequence[str]) -> list[str]:
    """Commented out, since a column's name is seldom fit to send to a customer."""
    lines = [
        "",
        "# `recourse notices` needs your words: a reason for each column, and a name for each that may change.",
        "# Columns with the same text are one reason.",
        "# reasons:",
    ]
    for number, name in enumerate(usable, 1):
        reason = {"text": guesses.plain_name(name).capitalize() or name, "code": f"R{number:02}"}
        lines.append(f"#   {_yaml(name)}: {_yaml(reason)}")
    lines += ["# notices:", "#   columns:"]
    for name in offered:
        wording = {"name": guesses.plain_name(name) or name}
        if name in numbers and (unit := guesses.likely_unit(name, table[name])):
            wording["unit"] = unit
        lines.append(f"#     {_yaml(name)}: {_yaml(wording)}")
    return lines


def _favourable(outcomes: pd.Series, target: str, given: str | None) -> list[str]:
    counts = outcomes.value_counts()
    levels = counts.index.tolist()
    if not 2 <= len(levels) <= LEVELS_SHOWN:
        raise InputError(f"the target {target!r} has {len(levels):,} distinct values, and should have a few outcomes")
    seen = ", ".join(f"{_yaml(level)} ({count:,} rows)" for level, count in zip(levels, counts, strict=True))
    if given is None:
        return [
            f"# CHECK: `favourable` is a guess at the outcome that people want, from {seen}.",
            f"favourable: {_yaml(guesses.favourable_outcome(target, levels))}",
        ]
    for level in levels:
        if str(level).casefold().removesuffix(".0") == given.casefold():
            return [f"favourable: {_yaml(level)}"]
    raise InputError(f"{given!r} is not an outcome in {target!r}, which has {seen}")


def _number(column: pd.Series, codes: Sequence[int]) -> str:
    number = describe_column("", column, None, codes)
    limits = {"min": number.low, "max": number.high}
    least_change = float(f"{LEAST_CHANGE * number.spread:.1g}")
    if number.high > number.low and least_change > number.precision:
        limits["min_change"] = least_change
    typed = as_typed(np.array(list(limits.values()))).tolist()
    plain = [int(value) if value.is_integer() and abs(value) < 2**53 else value for value in typed]
    return _yaml({"direction": "any", **dict(zip(limits, plain, strict=True))})


def _levels(column: pd.Series) -> str:
    levels = column.value_counts().index.tolist()
    if is_numeric(column):
        levels = sorted(map(int, levels))
    rest = f"  # and {len(levels) - LEVELS_SHOWN:,} rarer" if len(levels) > LEVELS_SHOWN else ""
    return _yaml({"values": levels[:LEVELS_SHOWN]}) + rest
