"""Finding a table's header, and matching it to the names that the job uses."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from recourse_core.errors import InputError


def _key(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def match_headers(headers: Iterable[str], names: Iterable[str]) -> list[str]:
    """`headers`, each spelt as in `names` where the two differ only in case, spaces, hyphens or underscores."""
    headers, names = list(headers), list(dict.fromkeys(names))
    if repeated := [header for header, count in Counter(headers).items() if header and count > 1]:
        raise InputError(f"two columns are called {repeated[0]!r}")
    exact = set(headers) & set(names)
    places: dict[str, list[int]] = {}
    for place, header in enumerate(headers):
        if header not in exact:
            places.setdefault(_key(header), []).append(place)
    for name in names:
        found = [] if name in exact else places.pop(_key(name), [])
        if len(found) > 1:
            raise InputError(f"both {headers[found[0]]!r} and {headers[found[1]]!r} could be the column {name!r}")
        if found:
            headers[found[0]] = name
    return headers


def known_names(row: Sequence[str], names: Iterable[str]) -> int:
    """How many of `names` stand in `row`."""
    return len({_key(cell) for cell in row} & {_key(name) for name in names})


def header_place(rows: Sequence[Sequence[str]], names: Sequence[str]) -> int:
    """Which of a file's first rows is the header. Titles and notes above it hold fewer names, or fewer cells."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = sorted(filled)[len(filled) // 2]
    # One cell of the header may be blank: that of a saved index.
    wide = [place for place, count in enumerate(filled) if count >= min(usual, max(2, usual - 1))]
    return max(range(len(rows)), key=lambda place: (known_names(rows[place], names), place in wide, -place))
