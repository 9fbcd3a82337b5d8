"""Cells that are one level, or no value, in another spelling."""

import unicodedata
from collections.abc import Callable, Iterable, Mapping

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recourse_core.data.cells import SPACES
from recourse_core.errors import InputError

MISSING = ("?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N")
NO_NUMBER = ("", "-", "–", "—", ".", "None", "none", "na", *MISSING)
TRUTH = dict.fromkeys(("true", "1", "1.0", "yes", "y", "t"), "true")
TRUTH |= dict.fromkeys(("false", "0", "0.0", "no", "n", "f"), "false")
FEW_LEVELS = 100  # more are names or free text, where spellings that look alike may well differ


def loosely(level: str) -> str:
    return unicodedata.normalize("NFKC", level).casefold().strip(SPACES).removesuffix(".").replace("\u2019", "'")


def respelt(cells: pa.Array, spelt: Mapping[str, str | None], missing: Iterable[str]) -> pa.Array:
    """Each cell as `spelt` has it, or else trimmed, and null if it is then a word for missing."""
    text = pc.utf8_trim(cells, SPACES)
    text = pc.if_else(pc.is_in(text, pa.array(list(missing), text.type)), None, text)
    places = pc.index_in(cells, pa.array(list(spelt), text.type))
    return pc.if_else(places.is_valid(), pa.array(list(spelt.values()), text.type).take(places), text)


def as_levels_of(like: pd.Series, cells: set[str], missing: list[str], is_exact: bool) -> dict[str, str | None]:
    """The level of `like` that each cell stands for, even where it looks missing, as Namibia's NA does."""
    levels = sorted(level for level in like.unique() if isinstance(level, str))
    loose = {loosely(level): level for level in levels}
    is_loose = not is_exact and len(loose) == len(levels) <= FEW_LEVELS
    # pandas reads None as missing, so a model may never have met it as a level.
    known: dict[str, str | None] = {"None": None} if like.hasnans and not is_exact else {}
    known |= {level.strip(SPACES): level for level in levels} | {level: level for level in levels}
    spelt = dict(known)
    for cell in cells - set(known):
        if (text := cell.strip(SPACES)) in known:
            spelt[cell] = known[text]
        elif is_loose and text not in missing and loosely(cell) in loose:
            spelt[cell] = loose[loosely(cell)]
    return spelt


def in_one_spelling(cells: set[str], missing: list[str]) -> dict[str, str | None]:
    """Joins levels that differ only in how an accent is stored, and refuses others that look alike."""
    levels = {cell: unicodedata.normalize("NFC", cell.strip(SPACES)) for cell in cells}
    firsts: dict[str, str] = {}
    for level in sorted(set(levels.values()) - set(missing)) if len(cells) <= FEW_LEVELS else ():
        if (first := firsts.setdefault(loosely(level), level)) != level:
            raise InputError(f"there are both {first!r} and {level!r}: spell them alike")
    return {cell: level for cell, level in levels.items() if level != cell and level in cells and level not in missing}


def as_truths(cells: set[str], missing: list[str], is_complete: bool) -> Callable[[pa.Array], pd.Series]:
    """Reads booleans. A cell that is none leaves the column as text."""
    gaps = [*missing, *NO_NUMBER]
    spelt = {cell: TRUTH.get(loosely(cell), cell) for cell in cells if cell.strip(SPACES) not in gaps}
    if set(spelt.values()) - {"true", "false"}:
        return lambda text: respelt(text, spelt, gaps).to_pandas()
    return lambda text: pc.equal(respelt(text, spelt, gaps), "true").to_pandas().astype("bool" if is_complete else "boolean")
