"""Training scripts as a lender would write them. The product sees only the model that they return."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, early_stopping
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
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


def _early_stopped(features: pd.DataFrame, labels: pd.Series, seed: int) -> LGBMClassifier:
    fitting, validation, fitting_labels, validation_labels = train_test_split(features, labels, random_state=seed)
    model = _booster(seed).set_params(n_estimators=500)
    stopping = early_stopping(20, verbose=False)
    return model.fit(fitting, fitting_labels, eval_set=[(validation, validation_labels)], callbacks=[stopping])


def _frozen(features: pd.DataFrame, labels: pd.Series, seed: int) -> CalibratedClassifierCV:
    fitting, held_out, fitting_labels, held_out_labels = train_test_split(
        features, labels, test_size=0.2, random_state=seed
    )
    base = _booster(seed).fit(fitting, fitting_labels)
    return CalibratedClassifierCV(FrozenEstimator(base)).fit(held_out, held_out_labels)


def _weighted(features: pd.DataFrame, labels: pd.Series, seed: int) -> Any:
    """The job is not told of these weights."""
    weights = np.random.default_rng(seed).lognormal(0, 0.7, len(labels)) * np.where(labels, 1, 1.1)
    return RECIPES["logistic"](seed).fit(features, labels, logisticregression__sample_weight=weights)


SCRIPTS = {"early-stopped": _early_stopped, "frozen": _frozen, "weighted": _weighted}


def trained(recipe: str, rows: pd.DataFrame, seed: int) -> Any:
    features = rows.drop(columns="good")
    if recipe in SCRIPTS:
        return SCRIPTS[recipe](features, rows["good"], seed)
    return RECIPES[recipe](seed).fit(features, rows["good"])
