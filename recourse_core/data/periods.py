"""Putting a `time` column in order.

Every layout of a date is tried on the whole column. The order counts only if all layouts that fit agree on it.
"""

import calendar
from itertools import product

import numpy as np
import pandas as pd

from recourse_core.arrays import Ints
from recourse_core.errors import InputError

# A reading that puts a row outside these years has taken the digits for something else.
YEARS = (1900, 2100)

# A dash stands for any separator. A week's number is read as a day of the year, which keeps the order.
_LAYOUTS = [
    layout.format(y=year, m=month)
    for layout, year, month in product(
        ("{y}-{m}-%d", "%d-{m}-{y}", "{m}-%d-{y}", "{y}-{m}", "{m}-{y}"), ("%Y", "%y"), ("%m", "%b", "%B")
    )
] + ["%Y-W-%j", "W-%j-%Y", "FY-%Y", "FY-%y"]
_DIGIT_LAYOUTS = {
    4: ("%Y", "%y%m", "%m%y"),
    6: ("%Y%m", "%m%Y", "%y%m%d", "%d%m%y", "%m%d%y"),
    8: ("%Y%m%d", "%d%m%Y", "%m%d%Y"),
    12: ("%Y%m%d%H%M", "%d%m%Y%H%M", "%m%d%Y%H%M"),
    14: ("%Y%m%d%H%M%S", "%d%m%Y%H%M%S", "%m%d%Y%H%M%S"),
}
_CLOCK = r"(?i)^(?P<day>.*?)(?:[\sT:,]+(?P<clock>\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:\s?[AP]M)?))?$"
_AS_NUMBERS = "plain numbers"


def period_ranks(series: pd.Series, column: str) -> Ints:
    """Each row's place in time: 0 for the earliest period, 1 for the next, and so on."""
    if series.hasnans:
        raise InputError(f"time: {column!r} is missing in {int(series.isna().sum()):,} rows")
    is_ordered = isinstance(series.dtype, pd.CategoricalDtype) and series.dtype.ordered
    if is_ordered or series.dtype.kind in "mM" or isinstance(series.dtype, pd.PeriodDtype) or series.empty:
        return _ranks(series)
    places, distinct = pd.factorize(series.astype(str).str.strip())
    values = pd.Series(distinct)
    numbers = pd.to_numeric(values.str.replace(",", "."), errors="coerce")
    readings = _text_readings(values) if numbers.hasnans else _number_readings(values, numbers, column)
    advice = "write dates as 2024-12-31, or periods as 2024-12"
    if not readings:
        odd = next((value for value in values[:50] if not _text_readings(pd.Series([value]))), None)
        what = f"holds {odd!r}, which is no date" if odd else "does not write all its dates in one way"
        raise InputError(f"time: {column!r} {what}; {advice}")
    (layout, ranks), *others = ((layout, _ranks(moments)) for layout, moments in readings.items())
    for other_layout, other_ranks in others:
        if (differs := ranks != other_ranks).any():
            raise InputError(
                f"time: in {column!r}, values such as {values[differs].iloc[0]!r} could be {layout} or "
                f"{other_layout}, and the order depends on which; {advice}"
            )
    return ranks[places]


def _ranks(moments: pd.Series) -> Ints:
    return pd.factorize(moments, sort=True)[0]


def _text_readings(values: pd.Series) -> dict[str, pd.Series]:
    """The moments under each layout that fits. Quarters become their last month, and separators become dashes."""
    if values.str.match(r"\d{4}-\d\d-\d\d").all():
        moments = pd.to_datetime(values, format="ISO8601", errors="coerce", utc=True)
        if not moments.hasnans:
            return {"ISO 8601": moments}
    parts = values.str.extract(_CLOCK)
    clocks = pd.to_datetime("2000-01-01 " + parts["clock"].fillna("0:00"), format="mixed", errors="coerce")
    if clocks.hasnans:
        return {}
    days = parts["day"].str.upper()
    days = days.str.replace(r"(?<=\d)(ST|ND|RD|TH)\b", "", regex=True).str.replace(r"SEPT\b", "SEP", regex=True)
    for quarter in range(1, 5):
        days = days.str.replace(rf"^{quarter}Q|Q{quarter}(?!\d)", calendar.month_abbr[3 * quarter], regex=True)
    days = days.str.replace(r"(?<=\d)M(?=\d)", "-", regex=True).str.findall(r"\d+|[^\W\d_]+").str.join("-")
    time_of_day = clocks - clocks.dt.normalize()
    return {layout: dates + time_of_day for layout, dates in _fitting(days, _LAYOUTS).items()}


def _number_readings(values: pd.Series, numbers: pd.Series, column: str) -> dict[str, pd.Series]:
    """Numbers may be dates that lost their leading or trailing zeros, as 1.202 is January 2020."""
    is_padded = values.str.match(r"0\d").any()
    if (numbers == np.floor(numbers)).all():
        digits = values.str.replace(r"[.,]0*$", "", regex=True)
        width = int(digits.str.len().max())
        # Five or seven digits are a date without its leading zero only if the year is written in full.
        layouts = [layout for layout in _DIGIT_LAYOUTS.get(width + width % 2, ()) if "%Y" in layout or width % 2 == 0]
        readings = _fitting(digits.str.zfill(width + width % 2), layouts)
    elif values.str.fullmatch(r"\d{4}[.,]([1-9]|1[012])").all():
        months = set(values.str[5:])
        if months & {"11", "12"} and "1" in months and "10" not in months:
            raise InputError(f"time: in {column!r}, the month .1 could be January or October; write periods as 2024-12")
        readings = _fitting(values.str.replace(r"[.,]", "-", regex=True), ["%Y-%m"])
    else:
        readings = {}
        for decimals, layouts in ((4, ["%m-%Y"]), (2, ["%m-%y", "%y-%m"])):
            if (numbers == numbers.round(decimals)).all():
                readings |= _fitting(numbers.map(f"{{:.{decimals}f}}".format).str.replace(".", "-"), layouts)
    if with_full_year := {layout: dates for layout, dates in readings.items() if "yyyy" in layout}:
        return with_full_year
    return readings if readings and is_padded else readings | {_AS_NUMBERS: numbers}


def _fitting(values: pd.Series, layouts: list[str]) -> dict[str, pd.Series]:
    """The dates under each layout that fits every value, by the layout's name."""
    readings = {}
    for layout in layouts:
        if pd.to_datetime(values[:20], format=layout, errors="coerce").hasnans:
            continue
        dates = pd.to_datetime(values, format=layout, errors="coerce")
        # Training rows lie in the past, so 31/01/22 is not in 2031.
        last_year = pd.Timestamp.now().year + 1 if "%y" in layout else YEARS[1]
        if dates.dt.year.between(YEARS[0], last_year).all():
            readings[_name(layout)] = dates
    return readings


def _name(layout: str) -> str:
    for code, name in {"%Y": "yyyy", "%y": "yy", "%m": "mm", "%d": "dd", "%b": "mon", "%B": "month"}.items():
        layout = layout.replace(code, name)
    return layout
