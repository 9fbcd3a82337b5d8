"""A commented job file for a table, in which nothing may change yet."""

import math
import re
from collections.abc import Sequence
from typing import Any

import pandas as pd
import yaml

from recourse_core.data.kinds import FEW_LEVELS
from recourse_core.errors import InputError
from recourse_core.job import Csv
from recourse_core.job.files import suggestion

LEVELS_SHOWN = 20
_ID = re.compile(r"(?i:(^|[\s_-])(id|key|ref|reference|number|no|nr)$|^id[\s_-])|[a-z]I[Dd]$")
_PROTECTED = re.compile(r"(^|[\s_-])(sex|gender|race|ethnicity|religion|nationality|disability)($|[\s_-])", re.I)
_BAD_EVENT = re.compile(r"default|fraud|recid|churn|late|delinq|bad|reject|refus|denied|declin|risk|charge", re.I)
_WANTED = re.compile(r"approve|accept|grant|good|pass|(fully |re)?paid|hired|admit|>", re.I)
_DATE = r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}"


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


def draft_job(table: pd.DataFrame, place: str, target: str, favourable: str | None, csv: Csv) -> str:
    """The text of a job that trains on `table`, which was read from `place` with `csv`."""
    if target not in table:
        raise InputError(f"{place} has no column {target!r}{suggestion(target, table.columns)}")
    inputs = [name for name in table if name != target]
    ids = [name for name in inputs if _is_id(name, table[name])]
    unusable = {name: why for name in inputs if (why := "an id" if name in ids else _unusable(table[name]))}
    usable = [name for name in inputs if name not in unusable]
    groups = [name for name in usable if _PROTECTED.search(name) and table[name].nunique() <= LEVELS_SHOWN]
    usable = [name for name in usable if name not in groups]
    reading = csv.model_dump(exclude_defaults=True)
    lines = [
        f"# A job for `recourse advise`, drafted from {len(table):,} rows. Paths are relative to this file.",
        f"train: {_yaml(place)}",
        "# applicants: today.csv     # the people to advise; without it, a held-out fifth of `train`",
        "# recent: last_quarter.csv  # newer labelled rows; without them, the promise does not cover drift",
        *([f"csv: {_yaml(reading)}"] if reading else []),
        f"id: {_yaml(ids[0])}" if ids else "# id: applicant_id          # without it, the row number",
        f"target: {_yaml(target)}",
        *_favourable(table[target], target, favourable),
        "",
        "model: logistic             # or mlp, boosted, or your own model file (then also give `applicants`)",
        "# threshold: 0.5            # accept from this P(favourable), in place of the model's own decision",
        *_columns(usable, unusable),
        f"groups: {_yaml(groups)}  # columns to report by; a model trained here leaves them out",
        "invalidation: 0.05          # the promise; null asks for the cheapest advice",
        "",
        "# Nothing may change until you uncomment it. Keep only what a person can really change, and give each a",
        "# `direction` (up or down) and a `max_change` where one applies. Ranked levels take `order`, not `values`.",
        "actions:",
        *(f"  # {_yaml(name)}: {_action(table[name])}" for name in usable),
    ]
    return "\n".join(lines) + "\n"


def _is_number(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)


def _is_id(name: str, column: pd.Series) -> bool:
    if not column.is_unique or column.hasnans:
        return False
    # So many measurements so close together would repeat a value. Only a serial number does not.
    is_serial = column.dtype.kind in "iu" and len(column) >= 100 and column.max() - column.min() < 4 * len(column)
    return is_serial or bool(_ID.search(name))


def _unusable(column: pd.Series) -> str | None:
    values = column.dropna()
    if values.empty:
        return "empty"
    if _is_number(column):
        return None
    if (words := values.astype("str")).str.match(_DATE).all():
        return "dates; name it as `time` to cover drift"
    return "free text or a code for each row" if words.nunique() > max(FEW_LEVELS, len(values) / 2) else None


def _columns(usable: Sequence[str], unusable: dict[str, str]) -> list[str]:
    if not (left_out := [f"# Left out: {_yaml(name)} ({why})" for name, why in unusable.items()]):
        return []
    return [*left_out, f"columns: {_yaml(list(usable))}"]


def _favourable(outcomes: pd.Series, target: str, given: str | None) -> list[str]:
    counts = outcomes.value_counts()
    levels = counts.index.tolist()
    if not 2 <= len(levels) <= LEVELS_SHOWN:
        raise InputError(f"the target {target!r} has {len(levels):,} distinct values, and should have a few outcomes")
    seen = ", ".join(f"{_yaml(level)} ({count:,} rows)" for level, count in zip(levels, counts, strict=True))
    if given is None:
        guess = next((level for level in levels if _WANTED.match(str(level))), None)
        if guess is None:
            guess = (min if _BAD_EVENT.search(target) else max)(levels)
        return [
            f"# CHECK: `favourable` is a guess at the outcome that people want, from {seen}.",
            f"favourable: {_yaml(guess)}",
        ]
    for level in levels:
        if str(level).casefold().removesuffix(".0") == given.casefold():
            return [f"favourable: {_yaml(level)}"]
    raise InputError(f"{given!r} is not an outcome in {target!r}, which has {seen}")


def _action(column: pd.Series) -> str:
    values = column.dropna()
    if _is_number(column):
        low, high = values.agg(["min", "max"]).tolist()
        return _yaml({"direction": "any", "min": low, "max": high})
    levels = values.value_counts().index.tolist()
    rest = f"  # and {len(levels) - LEVELS_SHOWN:,} rarer" if len(levels) > LEVELS_SHOWN else ""
    return _yaml({"values": levels[:LEVELS_SHOWN]}) + rest
