"""Columns of numbers as people write them: `1.234,5`, `$1,234.50`, `(12)`, `8.9%`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recourse_core.errors import InputError

CURRENCIES = "$€£¥₹"
_GAPS = " '\u2019\u00a0\u202f\u2009"
_OTHER_MARK = {".": ",", ",": "."}


def _pattern(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{_OTHER_MARK[mark]}{_GAPS}]\d{{3}})+|[1-9]\d?({_OTHER_MARK[mark]}\d\d)+,\d{{3}}"
    digits = rf"((\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+)"
    unit = rf"([{CURRENCIES}][{_GAPS}]?)?"
    amount = rf"{digits}([eE][-+]?\d+|[{_GAPS}]?[{CURRENCIES}%])?"
    return rf"^([-+−]?{unit}{amount}|{unit}([-−]{amount}|\({unit}{amount}\)|{digits}-)|[-+]?(?i:inf|infinity))$"


NUMBER = {mark: re.compile(_pattern(mark), re.ASCII) for mark in ".,"}


@dataclass
class Shape:
    """The cells of a column that differ only in their digits from 1 to 9, and so are written in one way."""

    text: str  # the first of them
    place: str
    marks: str  # the decimal marks under which it is a number
    count: int = 0

    def __str__(self) -> str:
        return f"{self.text[:100]!r} on {self.place}"


def total(shapes: Iterable[Shape]) -> int:
    return sum(shape.count for shape in shapes)


def having(shapes: Iterable[Shape], pattern: str) -> list[Shape]:
    return [shape for shape in shapes if re.search(pattern, shape.text)]


def in_doubt(shapes: list[Shape]) -> list[Shape]:
    """Cells such as 2,700, whose mark could be the decimal one or that of thousands."""
    return having((shape for shape in shapes if shape.marks == ".,"), "[.,]")


def shown_mark(shapes: list[Shape], per_doubt: float = 1) -> str | None:
    """The decimal mark that these cells need. One cell among many may be a slip, and shows nothing."""
    for mark, other in _OTHER_MARK.items():
        needing, against = (total(shape for shape in shapes if shape.marks == each) for each in (mark, other))
        if needing > max(against, per_doubt * total(in_doubt(shapes)), min(1, total(shapes) - 1), 0):
            return mark
    return None


def decimal_mark(shapes: list[Shape], like: pd.Series | None, of_table: str | None, usual: str | None) -> str:
    """As the column shows, as `like` has its numbers, as the table's other columns show, or as usual in such a file."""
    doubts = in_doubt(shapes)
    needed = {shape.marks for shape in shapes} & {".", ","}
    written = "," if having(doubts, ",") else "."
    if mark := shown_mark(shapes):
        return mark
    if (are_thousands := is_full_size(having(doubts, f"[{written}]"), _OTHER_MARK[written], 1000, like)) is not None:
        return _OTHER_MARK[written] if are_thousands else written
    if mark := (usual if usual in needed else of_table):
        return mark
    if usual == written == "." and not (doubts and needed):
        return "."
    if usual != "." and (mark := shown_mark(shapes, per_doubt=0.05)):
        return mark
    if not doubts:
        return max(needed, default=".")
    raise InputError(
        f"{doubts[0]} could be a fraction or thousands: "
        "name the decimal mark, as `csv: {decimal: '.'}` or `csv: {decimal: ','}`"
    )


def is_full_size(shapes: list[Shape], mark: str, factor: float, like: pd.Series | None) -> bool | None:
    """Whether `like` has numbers of the size of these, or `factor` times smaller. None if it does not tell."""
    if like is None or not shapes:
        return None
    known = like.dropna().astype(float).abs().loc[lambda sizes: sizes > 0]
    sizes = np.abs(plain_numbers(pa.array([shape.text for shape in shapes]), mark, shapes).cast(pa.float64()))
    typical = np.average(sizes, weights=[shape.count for shape in shapes])
    share_nearer_full = (known > typical / np.sqrt(factor)).mean()
    if share_nearer_full < 0.01:
        return False
    only_full_is_whole = (sizes % factor).any() and len(known) and not (known % 1).any()
    return True if share_nearer_full > 0.9 or only_full_is_whole else None


def foreign_signs(shapes: list[Shape]) -> str:
    """A pattern for the currency signs that are no more common in the column than another."""
    counts = {sign: total(having(shapes, f"[{sign}]")) for sign in CURRENCIES}
    return "|".join([f"[{sign}]" for sign in counts if counts[sign] <= sorted(counts.values())[-2]])


def plain_numbers(text: pa.Array, mark: str, shapes: list[Shape]) -> pa.Array:
    """Numbers of these shapes, as Python would write them."""
    seen = "".join(shape.text for shape in shapes)
    plain = dict.fromkeys(_OTHER_MARK[mark] + _GAPS + CURRENCIES + "%)+", "") | {"(": "-", "−": "-", mark: "."}
    for old, new in plain.items():
        text = pc.replace_substring(text, old, new) if old in seen and old != new else text
    return pc.replace_substring_regex(text, "(.*)-$", r"-\1") if having(shapes, "-$") else text
