"""What a job knows of a table before reading it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import pandas as pd

from recourse_core.data.schema import NUMBER_KINDS


@dataclass(frozen=True)
class Expected:
    names: Collection[str] = ()
    """The columns as the job and the model spell them."""
    like: Mapping[str, pd.Series] = field(default_factory=dict)
    """For some columns, values of the kind and in the spelling that the model takes."""
    used: Collection[str] | None = None
    """The columns that must be sound. Default: all."""
    labels: Collection[str] = ()
    """Ids and the like, which stay as they are written."""

    def uses(self, name: str) -> bool:
        may_be_garbled = "\ufffd" in name and not "".join(self.names).isascii()
        return self.used is None or name in self.used or may_be_garbled

    def kind(self, name: str) -> str | None:
        """`label`, `number`, `truth` or `text`. None leaves it to the column's cells."""
        if name in self.labels or name not in self.like:
            return "label" if name in self.labels else None
        values = self.like[name]
        is_category = isinstance(values.dtype, pd.CategoricalDtype)
        held = pd.api.types.infer_dtype(values.cat.categories if is_category else values)
        return "number" if held in NUMBER_KINDS else "truth" if held == "boolean" else "text"
