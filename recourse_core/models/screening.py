"""Scoring applicants, with a reason for each one whom the model cannot score."""

from recourse_core.arrays import Floats
from recourse_core.data.rows import Rows
from recourse_core.models.model import Model


def screen(model: Model, rows: Rows, faults: dict[int, str]) -> tuple[Floats, dict[int, str]]:
    """Everyone's score, and `faults` with the reason added for each row that has none."""
    return model.screened(rows, faults)
