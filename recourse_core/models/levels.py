"""The levels that a model learnt, and whether a table spells them as it does.

Most encoders take a level that they never met without a word, so a table that was read in another way than the
model's own rows gives wrong decisions, and no error.
"""

import logging
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.data.cells import SPACES
from recourse_core.data.kinds import loosely
from recourse_core.data.schema import spelling
from recourse_core.errors import InputError
from recourse_core.job.csv import MISSING
from recourse_core.models.wrappers import (
    LIBRARIES,
    branches_of,
    library_of,
    members_of,
    steps_of,
    unknown_wrapper,
    wrappers_of,
)

# A rarer level may just have been absent from the rows that the model was fitted on.
COMMON_ROWS = 20
COMMON_SHARE = 0.01
# Each spelling costs a call or two of the model, so these bound the wait before a run starts.
PROBE_ROWS = 100
MOST_PROBES = 200
_LOOKS_MISSING = ("None", *MISSING)
_NEVER_SEEN = "a level that no model has met"
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Levels:
    """What a model knows of one column."""

    known: tuple[Any, ...]
    takes_missing: bool
    fill: Any = None
    """The level that an imputer puts in place of a missing value."""

    def as_series(self) -> pd.Series:
        return pd.Series([*self.known, None] if self.takes_missing else self.known, dtype=object)


def stored_levels(model: Any) -> dict[str, Levels]:
    """The levels of each column that reaches an encoder or a booster as it is, or through imputers alone."""
    return dict(_levels_in([model], None, {}))


def _levels_in(steps: list[Any], names: Sequence[str] | None, fills: dict[str, Any]) -> Iterator[tuple[str, Levels]]:
    """`steps` get the columns `names`, in which an imputer may have put `fills` for missing values."""
    steps = [step for step in steps if not isinstance(step, str)]
    # A class of the user's own may do anything to a column before it hands it on.
    if not steps or library_of(steps[0]) not in LIBRARIES:
        return
    first, *later = steps
    if inner := _inner_steps(first):
        yield from _levels_in(inner + later, names, fills)
    elif hasattr(first, "get_categories") or hasattr(first, "pandas_categorical"):
        yield from _booster_levels(first)
    elif (names := getattr(first, "feature_names_in_", None) if names is None else names) is None:
        return
    elif hasattr(first, "transformers_"):
        for step, positions in branches_of(first):
            yield from _levels_in([step], [names[at] for at in positions], fills)
    elif hasattr(first, "statistics_"):
        # An imputer drops a column that was empty, and may add flags, so positions hold only without either.
        if pd.isna(first.missing_values) and not (first.add_indicator or pd.isna(first.statistics_).any()):
            yield from _levels_in(later, names, dict(zip(names, first.statistics_, strict=True)))
    elif hasattr(first, "categories_"):
        for name, levels in zip(names, first.categories_, strict=True):
            known = [level for level in levels.tolist() if not pd.isna(level)]
            yield str(name), Levels(tuple(known), len(known) < len(levels) or name in fills, fills.get(name))


def _inner_steps(model: Any) -> list[Any]:
    """What a pipeline, a search, a calibration or another wrapper hands its rows to."""
    if wrappers_of(model):
        return [] if unknown_wrapper(model) is not None else steps_of(model)
    # A booster's wrapper keeps the booster, and a histogram booster its encoder.
    kept = (getattr(model, name, None) for name in ("_Booster", "_preprocessor"))
    return [*members_of(model), *(each for each in kept if each is not None)][:1]


def _booster_levels(booster: Any) -> Iterator[tuple[str, Levels]]:
    if hasattr(booster, "pandas_categorical"):
        # LightGBM keeps a list of levels for each pandas category, but not the column's name.
        infos = booster.dump_model(num_iteration=1)["feature_infos"]
        names = [name for name in booster.feature_name() if infos.get(name, {}).get("values")]
        stored = booster.pandas_categorical or []
        found = zip(names, stored, strict=True) if len(names) == len(stored) else ()
    else:
        has_levels = booster.feature_names and "c" in (booster.feature_types or ())
        categories = booster.get_categories(export_to_arrow=True) if has_levels else None
        arrays = categories.to_arrow() if categories is not None and not categories.empty() else []
        found = [(name, levels.to_pylist()) for name, levels in arrays if levels is not None]  # type: ignore[assignment]
    return ((name, Levels(tuple(levels), True)) for name, levels in found)


def check_levels(model: Any, train: pd.DataFrame) -> None:
    """Raises InputError if `train` spells a level, or a missing value, otherwise than the model's own rows did."""
    columns = {str(name).replace(" ", "_"): column for name, column in train.items()}  # as LightGBM writes names
    for name, levels in stored_levels(model).items():
        column = columns.get(name.replace(" ", "_"))
        if column is not None and (mismatch := _mismatch(levels, column)):
            raise InputError(
                f"train: in column {name!r}, {mismatch}. Give the table as the model saw it when it was fitted, "
                "with the same spelling of levels and of missing values"
            )


def _mismatch(levels: Levels, column: pd.Series) -> str | None:
    counts = column.value_counts().loc[lambda counts: counts > 0].to_dict()
    known = set(levels.known)
    unknown = [level for level in counts if level not in known]
    absent = [level for level in levels.known if level not in counts and level != levels.fill]
    twins = {_plainly(level): level for level in absent}
    for level in unknown:
        if _plainly(level) in twins:
            return f"the table has {level!r} where the model learnt {twins[_plainly(level)]!r}"
        if _plainly(level) == "" and levels.takes_missing:
            return f"the table has the level {level!r}, which the model never met, and may have learnt as missing"
        if absent and counts[level] >= max(COMMON_ROWS, COMMON_SHARE * len(column)):
            return f"the model never met {level!r}, which is common, and knows {absent[0]!r}, which the table lacks"
    if column.hasnans and "" in twins:
        return f"the table has missing values where the model learnt the level {twins['']!r}"
    return None


def _plainly(level: Any) -> str:
    """One spelling for all that look alike, which is empty for the words that may stand for a missing value."""
    text = spelling(level).strip(SPACES)
    return "" if text in _LOOKS_MISSING else loosely(text).lstrip("0") or "0"


def probed_levels(
    predict: Callable[[pd.DataFrame], Any], rows: pd.DataFrame, name: str, written: Collection[str], doubts_none: bool
) -> list[Any]:
    """For a model that stores no levels: which cells of a text file it takes as they are `written`, by its scores.

    Only cells that pandas and this reader treat differently are tried. `doubts_none` says that the job has not settled
    whether the word None is missing.
    """
    rows = rows[:PROBE_ROWS]

    def scores(level: str | int | None) -> np.ndarray:
        column = pd.Series(level, rows.index, "int64" if isinstance(level, int) else "str")
        try:
            return np.asarray(predict(rows.assign(**{name: column})), dtype=float)
        except Exception:  # any library may refuse a level in its own way
            _log.debug("The model refuses a level of %r.", name, exc_info=True)
            return np.empty(0)

    def differ(ours: np.ndarray, theirs: np.ndarray) -> bool:
        return bool(np.isfinite(ours).any()) and (ours.shape != theirs.shape or not np.allclose(ours, theirs))

    # pandas reads the code 01 as the number 1.
    codes = sorted(cell for cell in written if cell not in _LOOKS_MISSING)[:MOST_PROBES]
    padded = [cell for cell in codes if re.fullmatch("0[0-9]+", cell)]
    if padded and all(re.fullmatch("[0-9]{1,18}", cell) for cell in codes):
        unseen = scores(_NEVER_SEEN)
        knows_text = any(differ(scores(cell), unseen) for cell in padded)
        if not knows_text and any(differ(scores(int(cell)), unseen) for cell in padded):
            return list(map(int, codes))
    doubtful = sorted(cell for cell in written if cell != _tidied(cell) or cell in _LOOKS_MISSING)[:MOST_PROBES]
    if not doubtful:
        return []
    unseen = scores(_NEVER_SEEN)
    missing = scores(None)
    known = []
    for cell in doubtful:
        as_written = scores(cell)
        as_read = missing if _tidied(cell) in MISSING else scores(_tidied(cell))
        if cell == "None" and doubts_none and not differ(as_written, unseen) and differ(missing, as_written):
            raise InputError(
                f"train: column {name!r} has the word None, which pandas reads as missing, and the model shows no sign "
                "of knowing it: say `csv: {missing: [None, NA]}` if it is missing, or `csv: {missing: [NA]}` if not"
            )
        if differ(as_written, as_read) and (differ(as_written, unseen) or not len(as_read)):
            known.append(cell)
    return known


def _tidied(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip(SPACES))
