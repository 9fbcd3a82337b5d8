"""Tables that a caller holds in memory."""

from typing import Any, Protocol, TypeAlias

import pandas as pd
import pyarrow as pa

from recourse_core.errors import InputError


class ArrowStream(Protocol):
    """A table of any library that speaks Arrow's C interface, as Polars, PyArrow and DuckDB do."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Table: TypeAlias = pd.DataFrame | ArrowStream


def as_frame(table: Table, role: str) -> pd.DataFrame:
    """`role` names the table in the error."""
    if isinstance(table, pd.DataFrame):
        return table
    # A single column speaks that interface too, but has no `columns`.
    if not (hasattr(table, "__arrow_c_stream__") and (hasattr(table, "columns") or hasattr(table, "read_all"))):
        raise InputError(
            f"{role}: give a pandas DataFrame, a Polars DataFrame or an Arrow table, not a {type(table).__name__}"
        )
    return pa.table(table).to_pandas()
