"""Training scripts as a lender would write them. The product sees only the model that they return."""

from collections.abc import Callable
from typing import Any

import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, StandardScaler


def _booster(seed: int) -> LGBMClassifier:
    return LGBMClassifier(n_estimators=60, learning_rate=0.08, num_leaves=12, random_state=seed, n_jobs=1, verbose=-1)


def _scorecard(_: int) -> Any:
    bins = KBinsDiscretizer(6, encode="onehot-dense", quantile_method="averaged_inverted_cdf")
    return make_pipeline(make_column_transformer((bins, make_column_selector())), LogisticRegression(C=0.3))


def _network(seed: int) -> Any:
    network = MLPClassifier((16,), alpha=0.1, learning_rate_init=0.01, max_iter=25, random_state=seed)
    return make_pipeline(StandardScaler(), network)


RECIPES: dict[str, Callable[[int], Any]] = {
    "logistic": lambda _: make_pipeline(StandardScaler(), LogisticRegression()),
    "scorecard": _scorecard,
    "network": _network,
    "forest": lambda seed: RandomForestClassifier(30, min_samples_leaf=10, random_state=seed),
    "lightgbm": _booster,
    "calibrated": lambda seed: CalibratedClassifierCV(_booster(seed), cv=3),
}


def trained(recipe: str, rows: pd.DataFrame, seed: int) -> Any:
    return RECIPES[recipe](seed).fit(rows.drop(columns="good"), rows["good"])
