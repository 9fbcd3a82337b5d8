"""Giving text cells their types: numbers as people write them, booleans, codes and missing values.

A survey of the whole table comes first, so that a column has one type and one decimal mark in every chunk.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recourse_core.data.cells import Cells
from recourse_core.errors import InputError
from recourse_core.job import Csv

MISSING = ("?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N")
# These could be a category's level, but never a number.
NO_NUMBER = ("", "-", "–", "—", ".", "None", "none", "na")
TRUTH = {"true": True, "false": False}
LOOSE_TRUTH = TRUTH | {"1": True, "0": False, "yes": True, "no": False, "y": True, "n": False, "t": True, "f": False}

FEW_LEVELS = 100
"""A column with more values than this is names or free text, where spellings that look alike may well differ."""

_GAPS = " '\u2019\u00a0\u202f\u2009"
_CURRENCY = "$€£¥₹"
_OTHER_MARK = {".": ",", ",": "."}


def _number_pattern(mark: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}([{_OTHER_MARK[mark]}{_GAPS}]\d{{3}})+"
    if mark == ".":
        whole += r"|[1-9]\d?(,\d\d)+,\d{3}"  # lakhs
    digits = rf"(({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?"
    amount = rf"([{_CURRENCY}][{_GAPS}]?-?)?{digits}([{_GAPS}]?[{_CURRENCY}])?"
    return rf"^([-+−]?({amount}|(?i:inf|infinity))|\({amount}\))$"


_NUMBER = {mark: _number_pattern(mark) for mark in ".,"}
_WHOLE = r"^-?\d{1,18}$"


@dataclass
class _Evidence:
    """How many cells of a column have each form, and where the first of them is."""

    counts: Counter[str] = field(default_factory=Counter)
    first: dict[str, str] = field(default_factory=dict)
    currencies: set[str] = field(default_factory=set)
    levels: set[str] = field(default_factory=set)

    def add(self, text: pa.Array, chunk: Cells) -> None:
        # Most columns repeat a few values, so each distinct one is looked at once.
        values, counts = pc.value_counts(_without(text, NO_NUMBER).drop_null()).flatten()
        if len(self.levels) <= FEW_LEVELS:
            self.levels.update(pc.unique(text).drop_null()[: FEW_LEVELS + 1].to_pylist())
        for form, found in _forms(values).items():
            if count := pc.sum(counts.filter(found)).as_py():
                self.counts[form] += count
                if form not in self.first:
                    value = values.filter(found)[0]
                    line = chunk.lines[pc.index(text, value).as_py()]
                    self.first[form] = f"{value.as_py()!r} on line {line} of {chunk.file}"
        self.currencies |= {sign for sign in _CURRENCY if pc.any(pc.match_substring(values, sign)).as_py()}

    @property
    def mostly_numbers(self) -> bool:
        return 2 * self.counts["word"] < self.counts["any"] or not self.counts["word"]


def _forms(values: pa.Array) -> dict[str, pa.Array]:
    def match(pattern: str) -> pa.Array:
        return pc.match_substring_regex(values, pattern)

    point, comma = match(_NUMBER["."]), match(_NUMBER[","])
    return {
        "any": pc.is_valid(values),
        ".": pc.and_not(point, comma),
        ",": pc.and_not(comma, point),
        "either.": pc.and_(pc.and_(point, comma), match(r"\.")),
        "either,": pc.and_(pc.and_(point, comma), match(",")),
        "word": pc.invert(pc.or_(point, comma)),
        "code": match(r"^(0\d+|\d{19,})$"),
        "percent": match(r"^[-+−]?[\d.,]+\s?%$"),
        "truth": pc.is_in(pc.utf8_lower(values), pa.array(list(TRUTH))),
        "loose truth": pc.is_in(pc.utf8_lower(values), pa.array(list(LOOSE_TRUTH))),
        "fraction.": match(r"\.\d*[1-9]|[eEiI]"),
        "fraction,": match(r",\d*[1-9]|[eEiI]"),
        "huge": match(r"^\D*(\d\D?){16}"),
        "vast": match(r"^\D*(\d\D?){19}"),
    }


def _without(text: pa.Array, words: Iterable[str]) -> pa.Array:
    return pc.if_else(pc.is_in(text, pa.array(list(words), text.type)), None, text)


@dataclass(frozen=True)
class _Reading:
    """How one column is read. `flawed` is numbers with a cell that is none, kept as text for the row to be refused."""

    kind: Literal["text", "truth", "number", "flawed"]
    dtype: str = "str"
    mark: str = "."


class Survey:
    """The types of a table's columns, from all its cells and from the table that it should be like."""

    def __init__(self, chunks: Iterable[Cells], csv: Csv, like: pd.DataFrame | None) -> None:
        self._csv, self._like = csv, like
        self._missing = ("", *(MISSING if csv.missing is None else csv.missing))
        self._evidence: dict[str, _Evidence] = {}
        self._rows = 0
        for chunk in chunks:
            self._rows += chunk.table.num_rows
            self._usual_decimal = chunk.usual_decimal
            for name in chunk.table.column_names:
                text = _without(chunk.table[name].combine_chunks(), self._missing)
                self._evidence.setdefault(name, _Evidence()).add(text, chunk)
        self._readings = {name: self._reading(name, seen) for name, seen in self._evidence.items()}
        self._levels = {name: self._respelt(name) for name, each in self._readings.items() if each.kind == "text"}

    def typed(self, chunk: Cells) -> pd.DataFrame:
        """The chunk with each column in its type."""
        return pd.DataFrame({name: self._column(name, chunk.table[name].combine_chunks()) for name in self._readings})

    def _wanted(self, name: str) -> str | None:
        """The kind that the job or `like` gives the column."""
        if name in self._csv.text:
            return "text"
        if self._like is None or name not in self._like:
            return None
        kind = pd.api.types.infer_dtype(_values(self._like[name]))
        if kind == "boolean":
            return "truth"
        return "number" if kind in ("integer", "floating", "mixed-integer-float", "decimal") else "text"

    def _reading(self, name: str, seen: _Evidence) -> _Reading:
        counts, wanted = seen.counts, self._wanted(name)
        complete = counts["any"] == self._rows
        truths = counts["loose truth" if wanted == "truth" else "truth"]
        if truths == counts["any"] and (wanted == "truth" or (wanted is None and truths)):
            return _Reading("truth", "bool" if complete else "boolean")
        if wanted in ("text", "truth"):
            return _Reading("text")
        if 2 * counts["percent"] > counts["any"] and (wanted or self._like is None):
            raise InputError(
                f"column {name!r} has percentages, such as {seen.first['percent']}, and the model could take 5% as "
                "5 or as 0.05: save the column as plain numbers"
            )
        if wanted is None and (counts["code"] or not seen.mostly_numbers):
            return _Reading("text")
        if wanted is None and self._like is not None and (counts["word"] or len(seen.currencies) > 1):
            return _Reading("text")  # the model does not use it
        return self._number_reading(name, seen, complete, lenient=wanted is not None)

    def _number_reading(self, name: str, seen: _Evidence, complete: bool, lenient: bool) -> _Reading:
        if len(seen.currencies) > 1:
            raise InputError(f"column {name!r} mixes the currencies {' and '.join(sorted(seen.currencies))}")
        mark = self._mark(name, seen)
        if flaw := seen.first.get("word") or seen.first.get(_OTHER_MARK[mark]):
            if lenient:
                return _Reading("flawed", mark=mark)
            raise InputError(
                f"column {name!r} holds numbers with the decimal mark {mark!r}, but also {flaw}: mend that cell, list "
                f"it in `csv: {{missing: [...]}}`, or read the column as words with `csv: {{text: [{name}]}}`"
            )
        # Whole numbers with gaps are floats, as pandas reads them, unless that would round them.
        if seen.counts["fraction" + mark] or seen.counts["vast"] or not (complete or seen.counts["huge"]):
            return _Reading("number", "float64", mark)
        return _Reading("number", "int64" if complete else "Int64", mark)

    def _mark(self, name: str, seen: _Evidence) -> str:
        """The column's decimal mark: as the job says, as its own cells show, or as the table's other columns do."""
        if self._csv.decimal:
            return self._csv.decimal
        if seen.counts["."] or seen.counts[","]:
            return max(".,", key=lambda mark: seen.counts[mark])
        if not (doubt := seen.first.get("either,") or seen.first.get("either.")):
            return "."
        numbers = [
            each for other, each in self._evidence.items() if each.mostly_numbers and other not in self._csv.text
        ]
        shown = {mark for mark in ".," for each in numbers if each.counts[mark]}
        if len(shown) == 1:
            return shown.pop()
        if not shown and self._usual_decimal and "either," not in seen.first:
            return self._usual_decimal
        raise InputError(
            f"in column {name!r}, {doubt} could be a fraction or thousands: "
            "name the decimal mark, as `csv: {decimal: '.'}` or `csv: {decimal: ','}`"
        )

    def _respelt(self, name: str) -> dict[str, str]:
        """Cells that stand for a level of `like` in another spelling, or that only look missing, as Namibia's NA."""
        found = sorted(self._evidence[name].levels)
        few = len(found) <= FEW_LEVELS and name not in self._csv.text
        if self._like is None:
            return _one_spelling(name, found) if few else {}
        if name not in self._like:
            return {}
        levels = {level for level in pd.unique(_values(self._like[name])) if isinstance(level, str)}
        respelt = {level.strip(): level for level in sorted(levels) if level.strip() not in levels}
        if few and len(loose := {_loosely(level): level for level in levels}) == len(levels) <= FEW_LEVELS:
            respelt |= {cell: loose[_loosely(cell)] for cell in found if cell not in levels and _loosely(cell) in loose}
        return respelt | {level: level for level in levels.intersection(self._missing)}

    def _column(self, name: str, cells: pa.Array) -> pd.Series:
        reading, text = self._readings[name], _without(cells, self._missing)
        if reading.kind == "text":
            column = text.to_pandas().astype("str")
            return cells.to_pandas().map(odd).astype("str").fillna(column) if (odd := self._levels[name]) else column
        text = _without(text, NO_NUMBER)
        if reading.kind == "truth":
            return pc.utf8_lower(text).to_pandas().map(LOOSE_TRUTH).astype(reading.dtype)
        plain = _plain_numbers(text, reading.mark)
        if reading.kind == "flawed":
            return plain.to_pandas().astype("str")
        if reading.dtype == "float64":
            return plain.cast(pa.float64()).to_pandas()
        whole = pc.replace_substring_regex(pc.replace_substring_regex(plain, r"^(-?)\.", r"\10."), r"\.0*$", "")
        return whole.cast(pa.int64()).to_pandas(types_mapper=pd.ArrowDtype).astype(reading.dtype)


def _values(column: pd.Series) -> pd.Series:
    return column.cat.categories.to_series() if isinstance(column.dtype, pd.CategoricalDtype) else column


def _one_spelling(name: str, levels: list[str]) -> dict[str, str]:
    """Joins levels that differ only in how an accent is stored, and refuses others that look alike."""
    spellings: dict[str, str] = {}
    for level in levels:
        first = spellings.setdefault(_loosely(level), level)
        if unicodedata.normalize("NFC", first) != unicodedata.normalize("NFC", level):
            raise InputError(
                f"column {name!r} has both {first!r} and {level!r}: spell them alike, "
                f"or keep them apart with `csv: {{text: [{name}]}}`"
            )
    composed = {level: unicodedata.normalize("NFC", level) for level in levels}
    return {level: form for level, form in composed.items() if form != level and form in composed}


def _loosely(level: str) -> str:
    return unicodedata.normalize("NFKC", level).casefold().strip().removesuffix(".").replace("\u2019", "'")


def _plain_numbers(text: pa.Array, mark: str) -> pa.Array:
    """Each number as Python would write it. Other cells stay as they are, in a form that no parser takes."""
    if pc.all(pc.match_substring_regex(text, _WHOLE), min_count=0).as_py():
        return text
    plain = pc.replace_substring_regex(text, rf"^\+|[){_OTHER_MARK[mark]}{_GAPS}{_CURRENCY}]", "")
    plain = pc.replace_substring(pc.replace_substring_regex(plain, r"^[(−]", "-"), ",", ".")
    # Among decimal commas "1.5" is a flaw, but would parse if left alone.
    flawed = pc.replace_substring_regex(text, _NUMBER["."], r"\0 (not with this table's decimal mark)")
    return pc.if_else(pc.match_substring_regex(text, _NUMBER[mark]), plain, flawed)
