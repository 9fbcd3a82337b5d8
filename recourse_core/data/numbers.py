"""Columns of numbers as people write them: `1.234,5`, `$1,234.50`, `(12)`, `8.9%`."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recourse_core.errors import InputError
from recourse_core.job.csv import MISSING, CsvOptions

CURRENCIES = "$€£¥₹"
# What may stand between thousands, besides the other mark.
_GAPS = " '\u2019\u00a0\u202f\u2009"
_TELLING_SHARE = 0.05  # of numbers with three decimals, a tenth end in a zero, and are written with fewer
_OTHER_MARK = {".": ",", ",": "."}
# A number without its sign, under each decimal mark. The third choice for a point is India's 12,34,567.
_DIGITS = {
    ".": rf"((\d+|[1-9]\d?\d?([,{_GAPS}]\d\d\d)+|[1-9]\d?(,\d\d)+,\d\d\d)(\.\d*)?|\.\d+)",
    ",": rf"((\d+|[1-9]\d?\d?([.{_GAPS}]\d\d\d)+)(,\d*)?|,\d+)",
}
_UNIT = rf"([{_GAPS}]?[{CURRENCIES}][{_GAPS}]?)?"
# N stands for the digits. A minus may lead or follow, and brackets mean one too.
_AMOUNT = rf"^([-+−]?{_UNIT}N([eE][-+]?\d+| ?%)?|{_UNIT}([-−]N|N-|\({_UNIT}N{_UNIT}\))|[-+]?(?i:inf|infinity)){_UNIT}$"
NUMBER = {mark: _AMOUNT.replace("N", digits) for mark, digits in _DIGITS.items()}


@dataclass
class Form:
    """Cells of a column that are written in one way: the first of them, and how many there are."""

    text: str
    place: str
    count: int = 0

    def __post_init__(self) -> None:
        # The decimal marks under which the text is a number: none for a word, and both for 12 or 2,700.
        self.marks = "".join(mark for mark in NUMBER if re.match(NUMBER[mark], self.text, re.ASCII))


def total(forms: list[Form]) -> int:
    """How many cells have these forms."""
    return sum(form.count for form in forms)


def having(forms: list[Form], pattern: str) -> list[Form]:
    """The forms in which the pattern is found."""
    search = re.compile(pattern).search
    return [form for form in forms if search(form.text)]


def numbers_under(forms: list[Form], marks: str) -> list[Form]:
    """The cells with a point or a comma that are numbers under just these decimal marks. Under both, 2,700 is one."""
    return having([form for form in forms if form.marks == marks], "[.,]")


def shown_mark(forms: list[Form], per_ambiguous: float = 1) -> str | None:
    """The decimal mark that these cells need. One cell among several may be a slip, and shows nothing.

    It takes more than `per_ambiguous` cells that need the mark for each cell that could be read either way.
    """
    needing = {mark: total(numbers_under(forms, mark)) for mark in ".,"}
    least = max(min(needing.values()), per_ambiguous * total(numbers_under(forms, ".,")), total(forms) > 1)
    return next((mark for mark in ".," if needing[mark] > least), None)


def decimal_mark(forms: list[Form], like: pd.Series | None, of_table: str | None, usual: str | None) -> str:
    """As the column shows, as `like` has its numbers, as the table's other columns show, or as usual in such a file."""
    if mark := shown_mark(forms):
        return mark
    ambiguous = numbers_under(forms, ".,")
    written = "," if having(ambiguous, ",") else "."
    if (
        are_thousands := _is_full_size(having(ambiguous, f"[{written}]"), _OTHER_MARK[written], 1000, like)
    ) is not None:
        return _OTHER_MARK[written] if are_thousands else written
    if usual and total(numbers_under(forms, usual)) > _TELLING_SHARE * total(ambiguous):
        return usual
    if mark := of_table or (None if usual == "." else shown_mark(forms, _TELLING_SHARE)):
        return mark
    if not ambiguous:
        return "," if usual != "." and numbers_under(forms, ",") else "."
    if usual == "." and (numbers_under(forms, ".") or (written == "." and not numbers_under(forms, ","))):
        return "."
    raise InputError(
        f"{ambiguous[0].text!r} on {ambiguous[0].place} could be a fraction or thousands: "
        "name the decimal mark, as `csv: {decimal: '.'}` or `csv: {decimal: ','}`"
    )


def _is_full_size(forms: list[Form], mark: str, factor: float, like: pd.Series | None) -> bool | None:
    """Whether `like` has numbers of the size of these, or `factor` times smaller. None if it does not tell."""
    if like is None or not forms:
        return None
    known = like.astype(float).abs().loc[lambda sizes: sizes > 0]
    sizes = np.abs(_plain(pa.array([form.text for form in forms]), mark, forms).cast(pa.float64()))
    share_nearer_full = (known > np.average(sizes, weights=[form.count for form in forms]) / np.sqrt(factor)).mean()
    if share_nearer_full < 0.01:  # a few outliers of `like` do not count
        return False
    only_full_is_whole = (sizes % factor).any() and len(known) and not (known % 1).any()
    return True if share_nearer_full > 0.5 or only_full_is_whole else None


def _plain(text: pa.Array, mark: str, forms: list[Form]) -> pa.Array:
    """Numbers of these forms, as Python would write them."""
    seen = "".join(form.text for form in forms)
    plain = dict.fromkeys(_OTHER_MARK[mark] + _GAPS + CURRENCIES + "%)+", "") | {"(": "-", "−": "-", mark: "."}
    for old, new in plain.items():
        text = pc.replace_substring(text, old, new) if old in seen and old != new else text
    return pc.replace_substring_regex(text, "(.*)-$", r"-\1") if having(forms, "-$") else text


def converter(
    forms: list[Form], mark: str, like: pd.Series | None, options: CsvOptions, whole: str
) -> Callable[[pa.Array], pd.Series]:
    """Reads trimmed cells, whole numbers as the type `whole`. A stray cell leaves them text, to spoil only its row."""
    signs = {sign: total(having(forms, f"[{sign}]")) for sign in CURRENCIES}
    foreign = "|".join(f"[{sign}]" for sign, count in signs.items() if count <= sorted(signs.values())[-2])
    strays = [form for form in forms if mark not in form.marks] + having(forms, foreign)
    if strays and like is None:
        words = [form.text[:100] for form in strays[:5]] + list(MISSING if options.missing is None else options.missing)
        raise InputError(
            f"there are numbers with the decimal mark {mark!r}, but also {words[0]!r} on {strays[0].place}, which is "
            f"none, or mixes currencies: mend it, say `csv: {{missing: {json.dumps(words, ensure_ascii=False)}}}`, "
            "or list the column under `csv: {text: [...]}`"
        )
    percentages = having([form for form in forms if mark in form.marks], "%")
    are_points = options.percent == "points" if options.percent else _is_full_size(percentages, mark, 100, like)
    if percentages and are_points is None:
        raise InputError(
            f"the model could take percentages, such as {percentages[0].text!r} on {percentages[0].place}, as they "
            "stand or as hundredths: say which, as `csv: {percent: points}` or `csv: {percent: fraction}`"
        )
    are_hundredths = bool(percentages) and not are_points
    fractions = having(forms, rf"[{mark}]\d*[1-9]|^\D*[{mark}]|[eEiI]|(\d\D?){{19}}")  # or too long for an integer
    has_marks = bool(having(forms, f"[{mark}]"))

    def convert(text: pa.Array) -> pd.Series:
        plain = _plain(pc.replace_substring(text, "%", "e-2") if are_hundredths else text, mark, forms)
        if strays:
            is_sound = pc.and_not(pc.match_substring_regex(text, NUMBER[mark]), pc.match_substring_regex(text, foreign))
            # Among decimal commas 1.5 is stray, but would parse if left alone.
            odd = pc.replace_substring_regex(text, NUMBER["."], r"\0 (not as this column writes numbers)")
            return pc.if_else(is_sound, plain, pc.replace_substring_regex(odd, "(?s)^(.{100}).+", r"\1…")).to_pandas()
        if fractions or are_hundredths or whole == "float64":
            return plain.cast(pa.float64()).to_pandas()
        plain = pc.replace_substring_regex(plain, r"\.0*$", "") if has_marks else plain
        return plain.cast(pa.int64()).to_pandas(types_mapper=pd.ArrowDtype).astype(whole)

    return convert
