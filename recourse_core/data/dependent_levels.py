"""Finding levels that depend on each other, such as an add-on that reads "no line" just when there is no line."""

from keyword import iskeyword
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

# A level must always come with another so often that independent columns would do that at most this rarely. It is
# small because thousands of pairs are tried.
CHANCE = 1e-9
# A draft is for reading. More rules than this mean that one column repeats another, which rules would not mend.
MOST_RULES = 30


def level_rules(categories: pd.DataFrame) -> list[str]:
    """Rules for `require` that every row keeps. Those that hold both ways come first."""
    levels: list[tuple[str, Any]] = []
    flags = []
    for name, column in categories.items():
        codes, distinct = pd.factorize(column)
        known = np.flatnonzero(codes >= 0)
        levels += [(name, level) for level in distinct.tolist()]
        flags.append(sparse.csr_array((np.ones(len(known)), (known, codes[known])), (len(codes), len(distinct))))
    if len(flags) < 2:
        return []
    matrix = sparse.hstack(flags)
    together = (matrix.T @ matrix).toarray()
    counts = together.diagonal()
    tests = [_test(name, level) for name, level in levels]
    is_beyond_chance = counts[:, None] * np.log(counts / len(categories)) < np.log(CHANCE)
    implies = (together == counts[:, None]) & is_beyond_chance & ~np.eye(len(levels), dtype=bool)
    can_be_written = np.array([test is not None for test in tests])
    implies &= can_be_written & can_be_written[:, None]

    # Of levels that always come together, the first stands for all.
    twins = implies & implies.T
    has_earlier_twin = np.tril(twins).any(axis=1)
    rules = [f"({tests[twins[at].argmax()]}) == ({tests[at]})" for at in np.flatnonzero(has_earlier_twin)]
    one_way = implies & ~twins & ~has_earlier_twin & ~has_earlier_twin[:, None]
    pairs = sorted(np.argwhere(one_way).tolist(), key=lambda pair: -counts[pair[0]])
    rules += [f"if {tests[cause]} then {tests[effect]}" for cause, effect in pairs]
    return rules[:MOST_RULES]


def _test(name: str, level: Any) -> str | None:
    """The test for a level as a rule writes it, or None if no quotes could hold it."""
    written = str(level)
    if isinstance(level, str):
        quote = next((mark for mark in "\"'" if mark not in level), None)
        written = f"{quote}{level}{quote}" if quote else ""
    if "`" in name or not written or not isinstance(level, str | int | float):
        return None
    is_word = name.isascii() and name.isidentifier() and not iskeyword(name) and name not in ("then", "true", "false")
    return f"{name} == {written}" if is_word else f"`{name}` == {written}"
