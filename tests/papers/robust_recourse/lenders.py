"""Small problems whose true models are written out here."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from recourse_core import prepare
from recourse_core.advice.adviser import Adviser

NAMES = ["income", "savings", "age"]
WEIGHTS = np.array([0.08, 0.5, 0.03])
BIAS = -7.5


def table(rows: int = 400, seed: int = 0) -> pd.DataFrame:
    """Savings depend on income, and income on age."""
    random = np.random.default_rng(seed)
    age = random.normal(40, 10, rows)
    income = 30 + 0.5 * age + random.normal(0, 12, rows)
    frame = pd.DataFrame({"income": income, "savings": 0.1 * income + random.normal(0, 2, rows), "age": age})
    return frame.assign(ok=(frame.to_numpy() @ WEIGHTS + BIAS + random.logistic(size=rows) > 0).astype(int))


TRAIN = table()
MEANS = TRAIN[NAMES].mean().to_numpy()
SPREADS = TRAIN[NAMES].std().to_numpy()
PEOPLE = (lambda rows: rows[rows[NAMES] @ WEIGHTS + BIAS < -0.3])(table(40, seed=1)).reset_index(drop=True)
OWN = PEOPLE[NAMES].to_numpy()
OWN_LOGITS = OWN @ WEIGHTS + BIAS
FREE = {"income": {"min": -500, "max": 500, "precision": 0}, "savings": {"min": -100, "max": 100, "precision": 0}}


def linear(weights: Any = WEIGHTS, bias: float = BIAS) -> LogisticRegression:
    model = LogisticRegression().fit(TRAIN[NAMES], TRAIN["ok"])
    model.coef_ = np.array([weights])
    model.intercept_ = np.array([bias])
    return model


def adviser(name: str, options: dict[str, Any] | None = None, model: Any = None, **keys: Any) -> Adviser:
    keys = {"train": TRAIN, "target": "ok", "favourable": 1, "actions": FREE, "invalidation": None} | keys
    return prepare(model or linear(), method={"name": name, "options": options or {}}, **keys)


def advised(name: str, options: dict[str, Any] | None = None, **keys: Any) -> tuple[np.ndarray, np.ndarray]:
    """Everyone's cost and final row."""
    result = adviser(name, options, **keys).advise(PEOPLE)
    assert (result.advice["status"] == "advised").all()
    return result.advice["cost"].to_numpy(float), result.counterfactuals[NAMES].to_numpy()
