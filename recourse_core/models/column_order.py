"""Checking the order of `train`'s columns against a model that does not name its own."""

import numpy as np

from recourse_core.data.rows import Rows
from recourse_core.errors import InputError
from recourse_core.models.adapter import Adapter
from recourse_core.models.releases import blaming_release

# A model may have learnt from other rows than `train`, so each range is widened by this share at both ends. It is
# a judgement: enough for a mean or a median from like rows, and too little for a column in another unit.
SLACK = 0.1


def check_column_order(adapter: Adapter, train: Rows) -> None:
    """Refuses an order in which the values that the model remembers do not fit the columns, if another order fits."""
    names = train.schema.names
    if adapter.width != len(names):
        return
    numbers = {column.name: column for column in train.schema.columns if column.is_number}
    # fits[position, at]: whether what the model remembers of its column `position` could be the table's column `at`.
    fits = np.ones((len(names), len(names)), dtype=bool)
    with blaming_release(adapter.model):
        typical = adapter.typical_values()
    for position, value in typical.items():
        for at, name in enumerate(names):
            if (column := numbers.get(name)) and np.isfinite(value):
                slack = SLACK * (column.high - column.low or column.spread)
                # A mean that the model remembers was taken over the column's codes too.
                low = min([column.low, *column.codes])
                high = max([column.high, *column.codes])
                fits[position, at] = low - slack <= value <= high + slack
    if fits.diagonal().all():
        return

    from scipy.optimize import linear_sum_assignment

    if fits[linear_sum_assignment(fits, maximize=True)].all():
        position = int(fits.diagonal().argmin())
        raise InputError(
            f"the model does not name its columns, and `train` seems to have them in another order: its column "
            f"{position + 1} was around {typical[position]:.2g} in training, which is outside the range of "
            f"{names[position]!r}; list the model's `columns`, in its order"
        )
