"""The paper's data sets, folds and costs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from recourse_core.data.datasets import Dataset
from recourse_core.data.schema import is_numeric
from recourse_core.job import Action, Comparison

# Our data sets, and the paper's name for each. It cites one student set and lists the columns of the other.
DATA = {
    "north-carolina": "Criminal justice",
    "students": "Student performance",
    "students-xapi": "Student performance",
    "german-corrected": "German credit",
    "sba": None,
}
MODELS = {"logistic": "LR", "mlp": "NN"}
GRAPHS = {"german-corrected": {"amount": ["personal_status", "age"], "duration": ["amount"]}}
# The paper's folds, and its simulated answers for each pair of columns.
FOLDS = 5
ANSWERS_A_PAIR = 200
_FIXED = ("WHITE", "MALE", "Recession")


def free_numbers(data: Dataset) -> dict[str, Action]:
    """The paper names no limits, so every number may move within its range, except race, sex and the economy.

    Whole numbers stay whole, and the others take any value.
    """
    names = [name for name in data.columns if is_numeric(data.rows[name]) and name not in _FIXED]
    return {name: Action(precision=int((data.rows[name].dropna() % 1 == 0).all())) for name in names}


def simulated_comparisons(columns: list[str], seed: int) -> list[Comparison]:
    """Answers to "which is harder to change?", drawn from a Bradley-Terry model with random strengths."""
    random = np.random.default_rng(seed)
    strengths = random.lognormal(0, 0.5, len(columns))
    answers = []
    for a, b in zip(*np.triu_indices(len(columns), 1), strict=True):
        wins = int(random.binomial(ANSWERS_A_PAIR, strengths[a] / (strengths[a] + strengths[b])))
        counts = ((a, b, wins), (b, a, ANSWERS_A_PAIR - wins))
        answers += [Comparison(harder=columns[x], easier=columns[y], count=count) for x, y, count in counts if count]
    return answers


@dataclass(frozen=True)
class Fold:
    train: pd.DataFrame
    validation: pd.DataFrame
    later: pd.DataFrame
    """What the model after the shift learns from."""
    recent: pd.DataFrame
    """Shifted rows that it does not see."""


def fold_of(data: Dataset, number: int, seed: int) -> Fold:
    """Four fifths of each part train a model."""
    assert data.shifted is not None
    parts = []
    for rows in (data.rows, data.shifted):
        rows = rows.sample(frac=1, random_state=seed, ignore_index=True)
        is_held = rows.index % FOLDS == number
        parts += [rows[~is_held], rows[is_held]]
    train, validation, later, recent = parts
    return Fold(train, validation, pd.concat([train, later]) if data.accumulates else later, recent)
