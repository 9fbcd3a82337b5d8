"""Giving text cells their types: as the job says, as `train` or the model has the column, or else as its cells show.

The whole table is surveyed first, so that a column has one type and one decimal mark in every chunk.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recourse_core.data import numbers
from recourse_core.data.cells import SPACES, Cells
from recourse_core.data.numbers import NUMBER, Shape, having, total
from recourse_core.data.spellings import MISSING, NO_NUMBER, as_levels_of, as_truths, in_one_spelling, respelt
from recourse_core.errors import InputError
from recourse_core.job.csv import CsvOptions

_MOST_WORDS = 5000
_ONES = bytes.maketrans(b"23456789", b"11111111")
_KINDS = {"boolean": "truth"} | dict.fromkeys(("integer", "floating", "mixed-integer-float", "decimal"), "number")

Reading = Callable[[pa.Array], pd.Series]


@dataclass(frozen=True)
class Expected:
    """What the job knows of a table's columns."""

    names: Collection[str] = ()
    like: Mapping[str, pd.Series] = field(default_factory=dict)  # values as the model takes them
    used: Collection[str] | None = None  # the columns that must be sound; by default, all
    labels: Collection[str] = ()  # ids and the like, which stay as they are written


def readings(blocks: Iterable[tuple[str, Cells]], options: CsvOptions, expected: Expected) -> dict[str, Reading]:
    """How to read each column of these blocks, which come with their files' names."""
    columns: dict[str, _Column] = {}
    for file, block in blocks:
        for name in filter(None, dict.fromkeys(block.header)):
            columns[name] = columns.get(name) or _Column(name, options, expected)
            columns[name].survey(block, file)
    amounts = [column for column in columns.values() if column.is_used and column.holds_numbers()]
    shown = {numbers.shown_mark(column.filled()) for column in amounts} - {None}
    table_mark = shown.pop() if len(shown) == 1 else None
    return {name: column.reading(table_mark) for name, column in columns.items()}


class _Column:
    def __init__(self, name: str, options: CsvOptions, expected: Expected) -> None:
        self.name = name
        self.options = options
        self.is_used = expected.used is None or name in expected.used
        self.like = expected.like.get(name)
        self.kind = "label" if name in expected.labels else "text" if name in options.text else None
        if self.kind is None and self.like is not None:
            self.kind = _KINDS.get(pd.api.types.infer_dtype(pd.Series(self.like.dropna().unique().tolist())), "text")
        self.missing = ["", *(MISSING if options.missing is None else options.missing)]
        self.mark: str | None = options.decimal
        self.rows = 0
        self.levels: set[str] = set()
        self.shapes: dict[str, Shape] = {}

    def survey(self, block: Cells, file: str) -> None:
        place = block.header.index(self.name)
        cells = block.columns[place]
        self.rows += len(cells)
        self.usual_mark = block.usual_mark
        self.mark = "." if block.has_real_numbers[place] else self.mark
        if self.kind != "number" and len(self.levels) <= _MOST_WORDS:
            self.levels.update(pc.unique(cells).drop_null()[: _MOST_WORDS + 1].to_pylist())
        # A word for missing, such as -999, could have the shape of a number.
        cells = respelt(cells, {}, self.missing) if self.options.missing else cells
        valid, offsets, data = cells.buffers()
        if self.is_used and "\ufffd".encode() in data.to_pybytes() and self.options.encoding != "utf-8":
            raise InputError(
                f"column {self.name!r} of {file} is not {self.options.encoding or 'UTF-8'} text; "
                "name its encoding, such as `csv: {encoding: cp1252}`"
            )
        if self.kind == "text":
            return
        # A column has few shapes, however many rows, and only they need a close look.
        ones = pa.py_buffer(data.to_pybytes().translate(_ONES))
        shapes = pa.Array.from_buffers(cells.type, len(cells), [valid, offsets, ones]).dictionary_encode()
        codes = np.asarray(shapes.indices.fill_null(-1))
        firsts = np.maximum.accumulate(codes).searchsorted(np.arange(len(shapes.dictionary)))
        for key, first, count in zip(shapes.dictionary.to_pylist(), firsts, np.bincount(codes + 1)[1:], strict=True):
            if key not in self.shapes:
                text = cells[first].as_py().strip(SPACES)
                marks = "".join(mark for mark in NUMBER if NUMBER[mark].match(text))
                key = key if marks or text in NO_NUMBER or len(self.shapes) < _MOST_WORDS else "further words"
                self.shapes.setdefault(key, Shape(text, f"line {block.lines[first]} of {file}", marks))
            self.shapes[key].count += int(count)

    def filled(self) -> list[Shape]:
        return [shape for shape in self.shapes.values() if shape.text not in NO_NUMBER]

    def holds_numbers(self) -> bool:
        words = total(shape for shape in self.filled() if not shape.marks)
        look_so = 2 * words < max(total(self.filled()), 1) and not having(self.filled(), r"^(0\d+|\d{19,})$")
        return self.kind == "number" or (self.kind is None and look_so)

    def reading(self, table_mark: str | None) -> Reading:
        filled = self.filled()
        if self.kind == "label" and having(filled, r"^(0|-?[1-9][0-9]{0,17})$") == filled:
            return self._numbers(".")
        if self.kind == "truth" or (self.kind is None and filled and having(filled, "(?i)^(true|false)$") == filled):
            return as_truths(self.levels, self.missing, is_complete=total(filled) == self.rows)
        spelt: dict[str, str | None] = {}
        try:
            if self.holds_numbers():
                return self._numbers(self.mark or numbers.decimal_mark(filled, self.like, table_mark, self.usual_mark))
            if self.like is not None and self.kind != "label":
                spelt = as_levels_of(self.like, self.levels, self.missing, is_exact=self.name in self.options.text)
            elif self.kind is None:
                spelt = in_one_spelling(self.levels, self.missing)
        except InputError as error:
            if self.is_used:
                remedy = f"`csv: {{text: [{self.name}]}}` would read the column as it is written"
                raise InputError(f"in column {self.name!r}, {error}; {remedy}") from None
        return lambda cells: respelt(cells, spelt, self.missing).to_pandas()

    def _numbers(self, mark: str) -> Reading:
        """A stray cell leaves the column as text, so that only its own row is refused."""
        filled = self.filled()
        foreign = numbers.foreign_signs(filled)
        strays = [shape for shape in filled if mark not in shape.marks] + having(filled, foreign)
        if strays and self.like is None:
            raise InputError(
                f"there are numbers with the decimal mark {mark!r}, but also {strays[0]}: mend it, as it is no number "
                f"or mixes currencies, or make it a missing value with `csv: {{missing: [{strays[0].text[:100]!r}]}}`"
            )
        percentages = having((shape for shape in filled if mark in shape.marks), "%")
        are_points = numbers.is_full_size(percentages, mark, 100, self.like)
        if percentages and are_points is None and self.options.percent is None:
            raise InputError(
                f"the model could take percentages such as {percentages[0]} as they stand or as hundredths: "
                "say which, as `csv: {percent: points}` or `csv: {percent: fraction}`"
            )
        are_hundredths = percentages and (self.options.percent or ("points" if are_points else "")) != "points"
        # Whole numbers with gaps are floats, as pandas reads them, unless that would round them.
        has_gaps = total(filled) < self.rows
        is_float = has_gaps and self.kind != "label" and not having(filled, r"(\d\D?){16}")
        is_float |= bool(are_hundredths or having(filled, rf"[{mark}]\d*[1-9]|^\D*[{mark}]|[eEiI]|(\d\D?){{19}}"))

        def read(cells: pa.Array) -> pd.Series:
            text = respelt(cells, {}, [*self.missing, *NO_NUMBER])
            plain = numbers.plain_numbers(pc.replace_substring(text, "%", "e-2") if are_hundredths else text, mark, filled)
            if strays:
                is_sound = pc.and_not(*(pc.match_substring_regex(text, each) for each in (NUMBER[mark].pattern, foreign)))
                # Among decimal commas 1.5 is stray, but would parse if left alone.
                odd = pc.replace_substring_regex(text, NUMBER["."].pattern, r"\0 (not as this column writes numbers)")
                return pc.if_else(is_sound, plain, pc.utf8_slice_codeunits(odd, 0, 100)).to_pandas()
            if is_float:
                return plain.cast(pa.float64()).to_pandas()
            whole = pc.replace_substring_regex(plain, r"\.0*$", "") if having(filled, f"[{mark}]") else plain
            return whole.cast(pa.int64()).to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get if has_gaps else None)

        return read
