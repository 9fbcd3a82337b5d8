"""What `recourse init` guesses of a table's columns, from their names and values. The draft marks each as a guess."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.data.codes import LONGEST_SCALE, guess_codes
from recourse_core.data.kinds import FEW_LEVELS
from recourse_core.data.schema import is_numeric

# Labels that are written as numbers seldom run past a dozen.
MOST_LABELS = 12
# With fewer rows, a measurement may be distinct and dense by chance, as a serial number is.
LEAST_ROWS_FOR_A_SERIAL = 100


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b({pattern})\b")


_ID = re.compile(r"(?i:(^|[\s_-])(id|key|ref|reference|number|no|nr)$|^id[\s_-])|[a-z]I[Dd]$")
_PREFIXED_NUMBER = r"[A-Za-z]+[-_/]?\d[\d-]*"
_DATE = r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}"
_PROTECTED = _words(
    r"sex|gender|female|male|race\w*|racial|ethnic\w*|afam|african|black|white|hispanic|latino|asian|minority|caste"
    r"|religio\w+|nationality|national origin|native country|citizen\w*|foreign\w*|immigra\w+|disab\w+|pregnan\w+"
    r"|marital\w*|marriage|married|^single$|orientation"
)
_PROTECTED_LEVELS = _words(r"male|female|husband|wife|married|divorced|caucasian|hispanic|african american")
_UNCHANGEABLE = _words(r"age|born|birth\w*|dob")
_BAD_EVENT = _words(
    r"(is|has|was)?(default|fraud|recid|churn|delinq|dlq|reject|refus|deny|denied|denial|declin|fail|bankrupt|attrit"
    r"|arrear|overdue|unpaid|charge|chg|risk|drop ?out|writ(e|ten) ?off)\w*|late|bad|loss|lost"
)
_NEGATION = _words(r"no|not|non|never|low")
_WANTED = re.compile(r"approve|accept|grant|good|pass|(fully |re)?paid|hired|admit|>", re.IGNORECASE)
_LABEL = _words(
    r"education|status|grade|type|class|category|code|rating|region|state|purpose|occupation|segment|tier|band"
    r"|\w*hist(ory)?"
)
_COUNT = _words(
    r"n|no|nr|num\w*|count|cnt|times|size|years?|yrs|months?|mths|weeks?|days?|hours?|children|depend[ae]nts"
)
_MONEY = _words(r"income|inc|salary|wage|debt|amount|amnt|amt|balance|bal|savings|price|rent|payment|bill|limit")
_SHARE = _words(r"\w*rat(io|e)?|util\w*|pct|percent\w*|share|dti|ltv")


def plain_name(name: str) -> str:
    """`annualIncome_2` as `annual income 2`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|(?<=[A-Za-z])(?=\d)", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced)).lower()


def is_id(name: str, column: pd.Series) -> bool:
    """Whether a column names each row."""
    if not column.is_unique or column.hasnans:
        return False
    # So many measurements so close together would repeat a value. Only a serial number does not.
    is_serial = column.dtype.kind in "iu" and column.max() - column.min() < 4 * len(column)
    is_prefixed_number = not is_numeric(column) and column.astype("str").str.fullmatch(_PREFIXED_NUMBER).all()
    is_long = len(column) >= LEAST_ROWS_FOR_A_SERIAL
    return bool(is_long and (is_serial or is_prefixed_number)) or bool(_ID.search(name))


def why_unusable(column: pd.Series) -> str | None:
    """Why no model should read a column, or None if one may."""
    values = column.dropna()
    if values.empty:
        return "empty"
    if is_numeric(column):
        return None
    if (words := values.astype("str")).str.match(_DATE).all():
        return "dates; name it as `time` to cover drift"
    return "free text or a code for each row" if words.nunique() > max(FEW_LEVELS, len(values) / 2) else None


def is_protected(name: str, column: pd.Series) -> bool:
    """Whether a column's name or its levels suggest race, sex, marital status or the like."""
    if _PROTECTED.search(plain_name(name)):
        return True
    levels = [] if is_numeric(column) else column.dropna().unique()
    return len(levels) <= FEW_LEVELS and any(_PROTECTED_LEVELS.search(plain_name(str(level))) for level in levels)


def is_unchangeable(name: str) -> bool:
    """Whether it is an age or a date of birth."""
    return bool(_UNCHANGEABLE.search(plain_name(name)))


def favourable_outcome(target: str, outcomes: Sequence[Any]) -> Any:
    """The outcome that people probably want, among those of `target` from the most common down."""
    if wanted := [outcome for outcome in outcomes if _WANTED.match(str(outcome))]:
        return wanted[0]
    if 0 < len(harmless := [outcome for outcome in outcomes if not _is_bad_event(str(outcome))]) < len(outcomes):
        return harmless[0]
    # No, false and 0 all sort before their opposites.
    return min(outcomes) if _is_bad_event(target) else max(outcomes)


def _is_bad_event(name: str) -> bool:
    words = plain_name(name)
    event = _BAD_EVENT.search(words)
    return event is not None and not _NEGATION.search(words[: event.start()])


def holds_labels(name: str, column: pd.Series) -> bool:
    """Whether its numbers are labels: a few whole ones, under a label's name or starting at 1 as counts seldom do."""
    if not is_numeric(column):
        return False
    values = np.sort(column.dropna().unique().astype(float))
    if not 3 <= len(values) <= MOST_LABELS or (values % 1).any() or _COUNT.search(plain_name(name)):
        return False
    return bool(_LABEL.search(plain_name(name))) or np.array_equal(values, np.arange(1, len(values) + 1))


def likely_codes(column: pd.Series) -> list[int]:
    """The codes that a run would find, or else the few values under 0 of a short scale, as in -2, -1, 0, ..., 8.

    A run leaves the latter alone, since they may be amounts. In a draft, someone will check them.
    """
    values = column.dropna().to_numpy(float)
    values = values[np.isfinite(values)]
    codes = guess_codes(values)
    distinct = np.unique(values)
    is_scale = len(distinct) <= LONGEST_SCALE and not (distinct % 1).any()
    if not codes and is_scale and 2 * (distinct < 0).sum() < (distinct > 0).sum():
        codes = tuple(distinct[distinct < 0])
    return [int(code) for code in codes]


def likely_unit(name: str, column: pd.Series) -> str | None:
    """The unit of a number, as `notices` names it."""
    words = plain_name(name)
    if _SHARE.search(words):
        return "fraction" if column.median() < 1 else "percent"
    if period := re.search(r"\b(year|month|week|day|hour)s\b", words):
        return period[1]
    return "money" if _MONEY.search(words) and column.max() > LONGEST_SCALE else None
