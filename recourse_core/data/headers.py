"""Finding a table's header, and matching it to the names that the job uses."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from recourse_core.errors import InputError


def _key(name: str) -> str:
    """A name without its case, and with one space for any spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def match_headers(headers: Sequence[str], names: Collection[str], used: Collection[str] | None = None) -> list[str]:
    """`headers`, each spelt as in `names` where the two differ only in case, spaces, hyphens or underscores."""
    absent = {_key(name): name for name in sorted(set(names) - set(headers))}
    matched = [header if header in names else absent.get(_key(header), header) for header in headers]
    for name, count in Counter(matched).items():
        if name and count > 1 and (used is None or name in used):
            cause = "are called" if headers.count(name) > 1 else "could be the column"
            raise InputError(f"two columns {cause} {name!r}")
    return matched


def find_header(rows: Sequence[Sequence[str]], names: Iterable[str]) -> tuple[int, int]:
    """Which of a file's first rows is the header, and how many of `names` it has. Titles have fewer, or fewer cells."""
    keys = set(map(_key, names))
    known = [len(keys.intersection(map(_key, row))) for row in rows]
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = sorted(filled)[len(filled) // 2]
    least = max(1, min(usual, 2), usual - 1)  # a saved index has no name
    place = max(range(len(rows)), key=lambda place: (known[place], filled[place] >= least, -place))
    return place, known[place]
