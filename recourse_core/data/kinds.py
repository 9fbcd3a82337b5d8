"""Giving text cells their types: as the job says, as `train` or the model has the column, or else as its cells show.

There are two passes. The survey groups each column's cells into *forms*, which are ways of being written, and keeps
one example of each. Then each column gets a `Reading`, chosen from its forms alone, which converts any block of it.
"""

import unicodedata
from collections.abc import Callable, Iterable, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recourse_core.data import numbers
from recourse_core.data.cells import SPACES, Cells
from recourse_core.data.expected import Expected
from recourse_core.data.numbers import Form, having, total
from recourse_core.errors import InputError
from recourse_core.job.csv import MISSING, CsvOptions

# Among numbers, these always mean a missing value.
NO_NUMBER = ("", "-", "–", "—", ".", "None", "none", "na", *MISSING)
TRUTH = dict.fromkeys(("true", "1", "yes", "y", "t"), "true") | dict.fromkeys(("false", "0", "no", "n", "f"), "false")
FEW_LEVELS = 100  # more are names or free text, where spellings that look alike may well differ
_MOST_WORDS = 1000  # a column with more distinct words is free text, and its survey stops
_ONES = bytes.maketrans(b"23456789", b"11111111")


Reading = Callable[[pa.Array], pd.Series]


def loosely(level: str) -> str:
    """A level without the differences that typing makes: case, spaces, a final full stop and curly apostrophes."""
    return unicodedata.normalize("NFKC", level).casefold().strip(SPACES).removesuffix(".").replace("\u2019", "'")


def readings(blocks: Iterable[tuple[str, Cells]], options: CsvOptions, expected: Expected) -> dict[str, Reading]:
    """How to read each column. All blocks are surveyed, so that it has one type and one decimal mark in each."""
    columns: dict[str, _ColumnSurvey] = {}
    for file, block in blocks:
        for name in filter(None, dict.fromkeys(block.header)):
            columns[name] = columns.get(name) or _ColumnSurvey(name, options, expected)
            columns[name].survey(block, block.header.index(name), file)
    shown = {numbers.shown_mark(each.filled()) for each in columns.values() if each.is_used and each.holds_numbers()}
    marks = list(filter(None, shown))
    return {name: column.reading(marks[0] if len(marks) == 1 else None) for name, column in columns.items()}


class _ColumnSurvey:
    """What the survey has seen of one column."""

    def __init__(self, name: str, options: CsvOptions, expected: Expected) -> None:
        self.name = name
        self.options = options
        self.is_used = expected.uses(name)
        self.like = None if name in expected.labels else expected.like.get(name)
        self.kind = "text" if name in options.text else expected.kind(name)
        self.missing = ["", *(MISSING if options.missing is None else options.missing)]
        self.decimal_mark: str | None = options.decimal
        self.usual_mark: str | None = None
        self.forms: dict[str, Form] = {}
        self.row_count = 0
        self.distinct_words = 0

    def survey(self, block: Cells, place: int, file: str) -> None:
        """Adds the forms of one block, whose column `place` is this one."""
        cells = block.columns[place]
        self.row_count += len(cells)
        self.usual_mark = block.usual_mark
        self.decimal_mark = "." if block.has_real_numbers[place] else self.decimal_mark
        is_garbled = "\ufffd".encode() in self.name.encode() + cells.buffers()[2].to_pybytes()
        if self.is_used and is_garbled and self.options.encoding != "utf-8":
            raise InputError(
                f"column {self.name!r} is not {self.options.encoding or 'UTF-8'} text in {file}; "
                "name its encoding, such as `csv: {encoding: cp1252}`"
            )
        if self.distinct_words > _MOST_WORDS:
            return
        # A few distinct cells are each a form, since they may be levels. Many are grouped by their shape.
        if len(self.forms) > FEW_LEVELS or len(cells[:1000].unique()) > FEW_LEVELS:
            found = _by_form(_respelt(cells, {}, self.missing) if self.options.missing else cells)
        else:
            found = cells.dictionary_encode()
        codes = np.asarray(found.indices.fill_null(-1))
        # Codes are given in order of appearance, so their running maximum finds each one's first cell.
        firsts = np.maximum.accumulate(codes).searchsorted(np.arange(len(found.dictionary)))
        for key, first, count in zip(found.dictionary.to_pylist(), firsts, np.bincount(codes + 1)[1:], strict=True):
            if key not in self.forms:
                self.forms[key] = Form(cells[first].as_py().strip(SPACES), f"line {block.lines[first]} of {file}")
                self.distinct_words += self.kind != "number" and not self.forms[key].marks
            self.forms[key].count += int(count)
            if self.distinct_words > _MOST_WORDS:
                break

    def filled(self) -> list[Form]:
        """The forms that are not words for a missing value."""
        gaps = {*self.missing, *NO_NUMBER}
        return [form for form in self.forms.values() if form.text not in gaps]

    def holds_numbers(self) -> bool:
        """Whether it is expected to, or else most cells are numbers and none is an id, as 007 or 19 digits are."""
        filled = self.filled()
        are_mostly_numbers = 2 * total([form for form in filled if not form.marks]) < max(total(filled), 1)
        are_ids = self.distinct_words > _MOST_WORDS or having(filled, r"^(0\d+|\d{19,})$")
        return self.kind == "number" or (self.kind is None and are_mostly_numbers and not are_ids)

    def reading(self, table_mark: str | None) -> Reading:
        """How to convert this column. `table_mark` is the decimal mark that the table's columns agree on, if any."""
        filled = self.filled()
        # An id is read as an integer only if that gives back the very same text.
        if self.kind == "label" and having(filled, r"^(0|-?[1-9][0-9]{0,17})$") == filled:
            return self._numbers(".")
        if self.kind == "truth" or (self.kind is None and filled and having(filled, "(?i)^(true|false)$") == filled):
            truths = {form.text: TRUTH.get(loosely(form.text).removesuffix(".0"), form.text) for form in filled}
            clean = self._cleaning(truths, NO_NUMBER)
            if set(truths.values()) <= {"true", "false"}:
                dtype = "bool" if total(filled) == self.row_count else "boolean"
                return lambda cells: pc.equal(clean(cells), "true").to_pandas().astype(dtype)
            return lambda cells: clean(cells).to_pandas()
        try:
            if self.holds_numbers():
                return self._numbers(
                    self.decimal_mark or numbers.decimal_mark(filled, self.like, table_mark, self.usual_mark)
                )
            clean = self._cleaning(self._levels())
        except InputError as error:
            if self.is_used:
                raise InputError(f"in column {self.name!r}, {error}") from None
            clean = self._cleaning({})  # a column that nobody uses stays text, whatever is wrong with it
        return lambda cells: clean(cells).to_pandas()

    def _cleaning(self, spelt: Mapping[str, str | None], gaps: Iterable[str] = ()) -> Callable[[pa.Array], pa.Array]:
        """Respells cells as `spelt` says, and empties missing ones and `gaps`. A clean column skips that work."""
        missing = [*self.missing, *gaps]
        is_clean = (
            self.distinct_words <= _MOST_WORDS and not self.options.missing and list(spelt) == list(spelt.values())
        )
        is_clean &= all(key == key.strip(SPACES) and key not in missing for key in self.forms)
        return lambda cells: cells if is_clean else _respelt(cells, spelt, missing)

    def _levels(self) -> dict[str, str | None]:
        """The levels that cells stand for, even where they look missing, as Namibia's NA does."""
        found = {form.text for form in self.forms.values()} - set(self.missing)
        is_loose = len(found) <= FEW_LEVELS and self.kind != "label" and self.name not in self.options.text
        own = {unicodedata.normalize("NFC", text) if is_loose else text for text in found}
        levels = sorted(level for level in (own if self.like is None else self.like.unique()) if isinstance(level, str))
        loose = {loosely(level): level for level in levels}
        twins = [level for level in levels if loose[loosely(level)] != level]
        if twins and is_loose and self.like is None:
            raise InputError(
                f"there are both {twins[0]!r} and {loose[loosely(twins[0])]!r}: spell them alike, "
                f"or keep them apart with `csv: {{text: [{self.name}]}}`"
            )
        spelt: dict[str, str | None] = {}
        if self.like is not None and self.like.hasnans and ("None" in found or self.distinct_words > _MOST_WORDS):
            spelt["None"] = None  # unless it is a level: pandas reads it as missing, so a model may never have met it
        if is_loose and not twins:
            spelt |= {text: loose[loosely(text)] for text in found - set(spelt) if loosely(text) in loose}
        return spelt | {level.strip(SPACES): level for level in levels} | {level: level for level in levels}

    def _numbers(self, mark: str) -> Reading:
        """The reading of numbers with this decimal mark."""
        filled = self.filled()
        clean = self._cleaning({}, NO_NUMBER)
        # Whole numbers with gaps are floats, as pandas reads them, unless that would round them.
        with_gaps = "Int64" if self.kind == "label" or having(filled, r"(\d\D?){16}") else "float64"
        whole = "int64" if total(filled) == self.row_count else with_gaps
        convert = numbers.converter(filled, mark, self.like, self.options, whole)
        return lambda cells: convert(clean(cells))


def _by_form(cells: pa.Array) -> pa.DictionaryArray:
    """`cells` with their digits as ones, but for leading and a few other zeros, which leaves few to look at."""
    valid, offsets, data = cells.buffers()
    ones = pa.py_buffer(data.to_pybytes().translate(_ONES))
    found = pa.Array.from_buffers(cells.type, len(cells), [valid, offsets, ones]).dictionary_encode()
    forms = pc.replace_substring(pc.replace_substring(found.dictionary, "100", "111"), "10", "11")
    return forms.dictionary_encode().take(found.indices)


def _respelt(cells: pa.Array, spelt: Mapping[str, str | None], missing: list[str]) -> pa.Array:
    """Each cell as `spelt` has it, or else trimmed, and null if it is a word for missing."""
    text = pc.utf8_trim(cells, SPACES)
    tidy = pc.if_else(pc.is_in(text, pa.array(missing, text.type)), None, text)
    if all(cell == level == cell.strip(SPACES) and cell not in missing for cell, level in spelt.items()):
        return tidy
    places = pc.coalesce(*(pc.index_in(each, pa.array(list(spelt), text.type)) for each in (cells, text)))
    return pc.if_else(places.is_valid(), pa.array(list(spelt.values()), text.type).take(places), tidy)
