"""What XGBoost's and LightGBM's own boosters share."""

from typing import Any

import pandas as pd

from recourse_core.models.adapter import Adapter


class BoosterAdapter(Adapter):
    """A library's own booster, without its scikit-learn wrapper."""

    gives_favourable = False

    @classmethod
    def takes(cls, model: Any) -> bool:
        return type(model).__name__ == "Booster"

    @property
    def name(self) -> str:
        return f"{type(self.model).__module__.partition('.')[0]} booster"

    def typed(self, table: Any) -> Any:
        """`table` with the category types that the booster insists on, and that a text file does not keep."""
        raise NotImplementedError


def recoded(table: Any, categories: list[list[Any]]) -> Any:
    """`table` with its category columns coded as they were in training."""
    if not isinstance(table, pd.DataFrame) or not categories:
        return table
    names = table.select_dtypes("category").columns
    return table.assign(
        **{name: table[name].cat.set_categories(each) for name, each in zip(names, categories, strict=True)}
    )
