"""What some people are typically asked to do, in the columns' own units."""

from typing import Any

import numpy as np
import pandas as pd

# The reports name the first, and a reader of summary.json gets the runners-up.
COLUMNS_KEPT = 3


def typical_changes(changes: pd.DataFrame, people: int) -> dict[str, dict[str, Any]]:
    """The columns that `people` are most often asked to change, shaped like `columns` in an advise run's summary.

    `changes` are their rows of `Result.changes`, without those that only follow.
    """
    typical = {}
    for name, count in changes["column"].value_counts().head(COLUMNS_KEPT).items():
        asked = changes[changes["column"] == name]
        column: dict[str, Any] = {"people": int(count), "share": count / people}
        if asked["level"].notna().any():
            column["levels"] = {asked["level"].mode()[0]: int(asked["level"].value_counts().max())}
        else:
            column["median_change"] = median_change((asked["after"] - asked["before"]).to_numpy())
        typical[str(name)] = column
    return typical


def median_change(changes: np.ndarray) -> float:
    """To three significant digits, as in an advise run's summary."""
    return float(f"{np.quantile(changes, 0.5, method='inverted_cdf'):.3g}")
