"""`proved` and `impossible` are said only where they are true of the real model."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from recourse_core import prepare
from tests.models.loans import KEYS, NUMBERS, advised
from tests.support import zoo

# The training rows are multiples of 10, so that none of them shows what happens at 403.
TENS = pd.DataFrame({"x": np.arange(0, 1_001, 10)})
AND_THE_BAND = pd.concat([TENS, pd.DataFrame({"x": [403] * 30})])
PERSON = pd.DataFrame({"x": [398]})


class BandScaler(StandardScaler):
    def transform(self, rows):
        return np.column_stack([super().transform(rows), rows["x"] == 403])


class BandNetwork(torch.nn.Module):
    def __init__(self, bias):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1).double().requires_grad_(False)
        self.layer.weight[:] = 0.01
        self.layer.bias[:] = bias

    def forward(self, inputs):
        return self.layer(inputs) + 20 * (inputs == 403)


def band_model(kind, bar):
    """It accepts 403, and all from about `bar` on."""
    if kind == "network":
        return BandNetwork(-bar / 100)
    labels = ((AND_THE_BAND["x"] == 403) | (AND_THE_BAND["x"] >= bar)).astype(int)
    if kind == "xgboost's missing":
        return XGBClassifier(n_estimators=10, missing=403, n_jobs=1).fit(AND_THE_BAND, labels)
    steps = {
        "function": FunctionTransformer(lambda rows: np.column_stack([rows["x"] / 100, rows["x"] == 403])),
        "subclass": BandScaler(),
        "imputer": SimpleImputer(missing_values=403, add_indicator=True),
    }
    return make_pipeline(steps[kind], LogisticRegression(C=100, max_iter=999)).fit(AND_THE_BAND, labels)


@pytest.mark.parametrize("kind", ["function", "subclass", "imputer", "xgboost's missing", "network"])
def test_a_band_that_no_training_row_shows(kind):
    keys = {"train": TENS, "target": None, "actions": {"x": {"precision": 1}}}
    adviser = prepare(band_model(kind, 2_000), **KEYS | keys)
    assert adviser.problem.model.conversion.scorer is not None
    assert adviser.advise(PERSON).counterfactuals["x"].tolist() == [403]
    only_up = keys | {"actions": {"x": {"direction": "up", "precision": 1}}}
    assert advised(band_model(kind, 2_000), PERSON + 10, **only_up).advice["status"][0] == "impossible"

    result = advised(band_model(kind, 800), PERSON, **keys)
    assert result.counterfactuals["x"][0] == 403 or not result.advice["proved"][0]


def test_a_level_that_the_model_knows_and_train_lacks():
    table = pd.DataFrame({"job": ["clerk", "pilot"] * 50, "x": np.arange(100)})
    labels = ((table["job"] == "pilot") & (table["x"] > 90)).astype(int)
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", drop=["clerk"]), ["job"]), remainder="passthrough"
    )
    model = make_pipeline(encoder, DecisionTreeClassifier(random_state=0)).fit(table, labels)
    with pytest.warns(UserWarning, match="unknown categories"):
        result = advised(model, table[1:2], train=table[::2], target=None, actions={"x": {}})
    assert result.advice["status"][0] == "advised"


def test_advice_only_within_the_retry_margin_is_not_called_impossible():
    adviser = prepare(
        zoo.with_score("linear", TENS, {"x": 0.01}, -10),
        **KEYS | {"train": TENS, "target": None, "actions": {"x": {}}, "threshold": 0.5},
    )
    task = adviser.problem.task(adviser.problem.train.take(slice(1)))
    assert adviser.plan.method.solve(task).found[0]
    higher = adviser.plan.method.solve(task.aiming(task.targets + 1e-4))
    assert not higher.found[0]
    assert not higher.proved[0]


def columns(numbers):
    return make_column_transformer((numbers, NUMBERS), (OneHotEncoder(sparse_output=False), ["grade", "home"]))


@pytest.mark.parametrize(
    ("steps", "is_proved"),
    [
        ([columns(make_pipeline(SimpleImputer(add_indicator=True), MinMaxScaler())), SelectKBest(k=8)], True),
        ([columns(make_union(StandardScaler(), PCA(2)))], True),
        (
            [
                make_column_transformer((OrdinalEncoder(), slice("grade", "home")), remainder="passthrough"),
                StandardScaler(),
            ],
            True,
        ),
        ([columns(FunctionTransformer(lambda rows: rows / 10))], True),
        ([columns(FunctionTransformer(lambda rows: np.asarray(rows) / 10))], False),
    ],
)
def test_known_steps_keep_their_proofs_and_others_keep_their_speed(steps, is_proved):
    train = zoo.population(500, 0)
    model = make_pipeline(*steps, LogisticRegression(max_iter=500)).fit(train[zoo.COLUMNS], train["paid"])
    adviser = prepare(model, **KEYS | {"train": train})
    advice = adviser.advise(train[:30]).advice
    assert adviser.about()["engine"] == "linear"
    assert set(advice["proved"][advice["status"] == "advised"]) == {is_proved}
