"""The tables and models of the comparison. Every side gets the same fitted model and the same refused rows."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Memory
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from recourse_core.data.datasets import load_dataset

MODELS = {
    "logistic": lambda: LogisticRegression(max_iter=500),
    "network": lambda: MLPClassifier((50,), max_iter=12, random_state=0),
    "deep": lambda: MLPClassifier((200,) * 4, "tanh", max_iter=5, random_state=0),
    "boosted": lambda: HistGradientBoostingClassifier(max_iter=100, early_stopping=False),
    "boosted-1000": lambda: HistGradientBoostingClassifier(max_iter=1000, learning_rate=0.02, early_stopping=False),
    "forest": lambda: RandomForestClassifier(100, min_samples_leaf=10, random_state=0),
}
TREES = ("boosted", "boosted-1000", "forest")
SPARSE = ("logistic", "network")
# With the promise, each of some 80 refits learns from the training rows.
REFITTED_ROWS = 8_000
TABLES = ("adult", "adult-fixed-gain", "adult-categories", "communities", "sba", "hmda", "wide")
MOVABLE_CATEGORIES = {"adult-categories": ["workclass", "occupation"], "hmda": ["insurance", "selfemp", "condomin"]}


@dataclass(frozen=True)
class Case:
    train: pd.DataFrame
    labels: np.ndarray
    movable: list[str]
    pipeline: Pipeline

    def refused(self, count: int) -> pd.DataFrame:
        """Refused training rows, repeated if there are too few."""
        rows = self.train[self.pipeline.predict_proba(self.train)[:, 1] < 0.5]
        return rows.iloc[np.arange(count) % len(rows)].reset_index(drop=True)

    def judge(self, before: pd.DataFrame, after: pd.DataFrame) -> np.ndarray:
        """Each row's cost, in standard deviations plus switches, or NaN where the model refuses it."""
        costs = np.zeros(len(before))
        for name in self.movable:
            is_number = self.train[name].dtype.kind in "if"
            costs += (
                abs(after[name] - before[name]) / self.train[name].std() if is_number else after[name] != before[name]
            )
        return np.where(self.pipeline.predict_proba(after)[:, 1] >= 0.5, costs, np.nan)


@cache
def _table(name: str) -> tuple[pd.DataFrame, np.ndarray]:
    if name == "wide":
        random = np.random.default_rng(0)
        values = random.normal(size=(8_000, 300)) + 0.5 * random.normal(size=(8_000, 1))
        odds = values @ (random.normal(size=300) / np.arange(1, 301) ** 0.7) + values[:, 0] * values[:, 1] - 1
        return pd.DataFrame(values).add_prefix("x"), random.logistic(size=8_000) < odds
    if name == "hmda":
        rows = pd.read_csv(Path(os.environ["RECOURSE_DATA"]) / "hmda_boston.csv").drop(columns=["id", "afam"]).dropna()
        return rows.drop(columns="deny").reset_index(drop=True), (rows["deny"] == "no").to_numpy()
    data = load_dataset(name)
    rows = data.rows.dropna().reset_index(drop=True)
    return rows.drop(columns=data.target) if name == "adult" else rows[data.columns], (
        rows[data.target] == data.favourable
    ).to_numpy()


def _fitted(train: pd.DataFrame, labels: np.ndarray, model: Any, is_tree: bool, is_sparse: bool) -> Pipeline:
    numbers = list(train.select_dtypes("number"))
    steps: list[Any] = [("passthrough" if is_tree else StandardScaler(), numbers)]
    steps.append((OneHotEncoder(handle_unknown="ignore"), [name for name in train if name not in numbers]))
    return make_pipeline(make_column_transformer(*steps, sparse_threshold=0.3 * is_sparse), model).fit(train, labels)


def case_for(table: str, model: str, mode: str, fitted_models: Path) -> Case:
    train, labels = _table(table.partition("-")[0])
    if mode == "promise":
        train = train[:REFITTED_ROWS]
        labels = labels[:REFITTED_ROWS]
    movable = [name for name in train.select_dtypes("number") if (table, name) != ("adult-fixed-gain", "capital_gain")]
    movable += MOVABLE_CATEGORIES.get(table, [])
    estimator = MODELS[model]()
    if table == "hmda" and isinstance(estimator, MLPClassifier):
        # After a dozen passes over so few rows, a network still refuses next to nobody.
        estimator.set_params(max_iter=5 * estimator.max_iter)
    fit = Memory(fitted_models, verbose=0).cache(_fitted)
    return Case(train, labels, movable, fit(train, labels, estimator, model in TREES, model in SPARSE))
