"""The groups that figures are given for."""

import pandas as pd

# Figures for fewer people than this say little of a group, and too much of its members.
SMALL_GROUP = 30
MISSING_GROUP = "(missing)"


def group_labels(column: pd.Series) -> pd.Series:
    """Each row's group as text. 1 and 1.0 are one group, since a shard with a missing value holds floats."""
    codes, values = pd.factorize(column)
    labels = [str(int(value) if isinstance(value, float) and value.is_integer() else value) for value in values]
    return pd.Series(pd.array([*labels, MISSING_GROUP], dtype="str").take(codes))
