"""A small made-up population, and one model of every kind."""

import numpy as np
import pandas as pd
import torch
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn import ensemble
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

GRADES = ["school", "college", "degree", "doctorate"]
HOMES = ["family", "own", "rent"]
COLUMNS = ["income", "debt", "hours", "age", "grade", "home"]

ESTIMATORS = {
    "logistic": lambda seed: LogisticRegression(),
    "relu": lambda seed: MLPClassifier((16,), learning_rate_init=0.03, max_iter=40, random_state=seed),
    "tanh": lambda seed: MLPClassifier((12, 8), "tanh", learning_rate_init=0.03, max_iter=40, random_state=seed),
    "tree": lambda seed: DecisionTreeClassifier(max_depth=6, random_state=seed),
    "forest": lambda seed: ensemble.RandomForestClassifier(8, max_depth=5, random_state=seed),
    "extra": lambda seed: ensemble.ExtraTreesClassifier(8, max_depth=5, random_state=seed),
    "gradient": lambda seed: ensemble.GradientBoostingClassifier(n_estimators=15, random_state=seed),
    "histogram": lambda seed: ensemble.HistGradientBoostingClassifier(max_iter=15, max_leaf_nodes=8),
    "xgboost": lambda seed: XGBClassifier(n_estimators=15, max_depth=3, n_jobs=1),
    "lightgbm": lambda seed: LGBMClassifier(n_estimators=15, num_leaves=8, n_jobs=1, verbose=-1),
}
TREES = ["tree", "forest", "extra", "gradient", "histogram", "xgboost", "lightgbm"]


def population(count, seed):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "income": random.integers(10, 90, count),
            "debt": random.gamma(2, 2, count).round(1),
            "hours": random.integers(10, 60, count),
            "age": random.integers(18, 80, count),
            "grade": random.choice(GRADES, count),
            "home": random.choice(HOMES, count),
        }
    )
    odds = (rows.income - 60) / 14 - rows.debt / 3 + np.tanh((rows.hours - 35) / 8) + (rows.age - 45) / 30
    odds += rows.grade.map(dict(zip(GRADES, [0, 0.3, 1.1, 1.3], strict=True))) + 0.7 * (rows.home == "own")
    return rows.assign(paid=(random.random(count) < expit(odds)).astype(int))


def pipeline(kind, train, seed=0, impute=False):
    columns = train.drop(columns="paid")
    numbers = list(columns.select_dtypes("number"))
    scaler = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()) if impute else StandardScaler()
    encoder = OrdinalEncoder() if kind in ("tree", "histogram") else OneHotEncoder(handle_unknown="ignore")
    steps = make_column_transformer(
        (scaler, numbers), (encoder, [name for name in columns if name not in numbers]), sparse_threshold=0
    )
    return make_pipeline(steps, ESTIMATORS[kind](seed)).fit(columns, train["paid"])


def scoring(model):
    """P(class 1) by the user's own model, for a table that may have other columns too."""
    if isinstance(model, torch.nn.Module):
        return lambda rows: model(torch.tensor(rows[model.names].to_numpy(float))).sigmoid().detach().numpy()[:, 0]
    if hasattr(model, "predict_proba"):
        return lambda rows: model.predict_proba(rows[list(model.feature_names_in_)])[:, 1]
    return lambda rows: np.asarray(model(rows))


def black_box(model):
    score = scoring(model)
    return lambda rows: score(rows)


class Residual(torch.nn.Module):
    """No plain stack of layers, so it is searched through autograd."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, inputs):
        return 2 * self.inner(inputs) - self.inner(inputs) * 1.5


def with_score(kind, train, weights, bias):
    """A model of each kind with the log-odds `bias + weights . x`; trees only learn its decisions from `train`."""
    names = list(weights)
    vector = np.array(list(weights.values()), dtype=float)

    def function(rows):
        return expit(rows[names].to_numpy(float) @ vector + bias)

    if kind == "function":
        return function
    if kind in ("network", "autograd"):
        layers = [torch.nn.Linear(len(names), 2), torch.nn.ReLU(), torch.nn.Linear(2, 1, bias=False)]
        model = torch.nn.Sequential(*layers).double().requires_grad_(False)
        model[0].weight[:] = torch.tensor(np.outer([1, -1], vector))
        model[0].bias[:] = torch.tensor([1, -1]) * torch.tensor(bias, dtype=torch.float64)
        model[2].weight[:] = torch.tensor([[1.0, -1.0]]) * (2 if kind == "autograd" else 1)
        model = Residual(model) if kind == "autograd" else model
        model.names = names
        return model
    if kind == "linear":
        model = LogisticRegression().fit(pd.DataFrame(np.eye(2, len(names)), columns=names), [0, 1])
        model.coef_ = vector[None]
        model.intercept_ = np.array([bias])
        return model
    return ESTIMATORS[kind](0).fit(train[names], (function(train) >= 0.5).astype(int))
