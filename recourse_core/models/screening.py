"""Scoring applicants, with a reason for each one whom the model cannot score."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from recourse_core.arrays import Bools, Floats
from recourse_core.data.rows import Rows
from recourse_core.models.calls import first_line
from recourse_core.models.model import Model

# For each model, whether it scores each odd slot that was asked about. Threads that race here write the same answer.
_ADMITTED: WeakKeyDictionary[Model, dict[int, bool]] = WeakKeyDictionary()


class _OddCells(NamedTuple):
    """The rows in which one column is missing, or holds a level that `train` lacks."""

    position: int
    slot: int
    is_odd: Bools


def screen(model: Model, rows: Rows, faults: dict[int, str]) -> tuple[Floats, dict[int, str]]:
    """Everyone's score, and `faults` with the reason added for each row that has none."""
    faults = dict(faults)
    odd_cells = _odd_cells(rows)
    # One probe rules out all such rows at once. Finding each by halving the batch would take many calls.
    for cells in odd_cells:
        if not _admits(model, cells.slot):
            for row in np.flatnonzero(cells.is_odd).tolist():
                faults.setdefault(row, _odd_cell_fault(rows, row, cells.position))
    sound = np.delete(np.arange(len(rows)), list(faults))
    scores = np.full(len(rows), np.nan)
    scores[sound] = model.scores(rows.take(sound).frame())
    for row in sound[np.isnan(scores[sound])].tolist():
        if suspects := [cells.position for cells in odd_cells if cells.is_odd[row]]:
            faults[row] = _odd_cell_fault(rows, row, suspects[0])
        else:
            faults[row] = _models_fault(model, rows.take(slice(row, row + 1)).frame())
    return scores, faults


def _odd_cells(rows: Rows) -> list[_OddCells]:
    found = []
    for position, column in enumerate(rows.schema.columns):
        values = rows.values[:, position]
        missing_slot = int(rows.schema.first_slots[position + 1]) - 1
        found.append(_OddCells(position, missing_slot, np.isnan(values)))
        if column.levels:
            found.append(_OddCells(position, missing_slot - 1, values == len(column.levels)))
    return [cells for cells in found if cells.is_odd.any()]


def _admits(model: Model, slot: int) -> bool:
    """Whether the model scores a missing or unseen value in this slot."""
    admitted = _ADMITTED.setdefault(model, {})
    if slot not in admitted:
        probes = model.sample.probes
        has_score = np.isfinite(model.scores(probes.odd(np.array([slot])))[0])
        # If the model fails on the probes' reference row as well, the probe shows nothing.
        admitted[slot] = bool(has_score or np.isnan(model.scores(probes.reference.frame())[0]))
    return admitted[slot]


def _odd_cell_fault(rows: Rows, row: int, position: int) -> str:
    column = rows.schema.columns[position]
    if np.isnan(rows.values[row, position]):
        return f"{column.name}: the value is missing (NaN), and the model cannot score that"
    value = "no column set" if column.members else rows.source[column.name].iloc[rows.positions[row]]
    return f"{column.name}: the model does not know {str(value)!r}"


def _models_fault(model: Model, row: pd.DataFrame) -> str:
    try:
        model.caller.scores(model.decision, row)
    except Exception as error:
        return f"the model fails on this row: {first_line(error)}"
    return f"the model gives this row no {'finite amount' if model.acceptance.is_amount else 'score between 0 and 1'}"
