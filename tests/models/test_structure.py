"""What is, and what is not, taken as known from a model's structure."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import torch
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    PowerTransformer,
    SplineTransformer,
    StandardScaler,
)

from recourse_core import InputError, prepare
from recourse_core.data.rows import encode
from recourse_core.models.adapter import Adapter, Part
from recourse_core.models.features import as_matrix
from recourse_core.models.network import Dense
from recourse_core.models.scorer import logits_of
from tests.models.loans import KEYS, PEOPLE, TRAIN, X, Y

pytestmark = pytest.mark.filterwarnings("ignore")


def converted(model, **keys):
    return prepare(model, **KEYS | keys).problem.model


def with_steps(*steps, rows=X):
    return make_pipeline(*steps, LogisticRegression(max_iter=500)).fit(rows, Y)


def assert_scores_alike(model, rows, tolerance=1e-9):
    found = expit(logits_of(converted(model).scorer, encode(converted(model).sample.rows.schema, rows)[0]))
    np.testing.assert_allclose(found, model.predict_proba(rows)[:, 1], atol=tolerance)


def with_a_band_for_real_values(rows):
    return np.log1p(rows) + ((rows == 40.5) if isinstance(rows, pd.DataFrame) else 0)


def with_a_band_if_it_can(rows):
    try:
        rows = rows.mask(rows == 40.5, 1000)
    except (AttributeError, TypeError):
        return rows
    return rows


@pytest.mark.parametrize(
    "function",
    [
        lambda rows: np.sqrt(np.abs(rows - 40.25)),
        lambda rows: np.tanh(rows.clip(upper=70) / 0.01 - 4025),
        lambda rows: (rows >= 40.5).astype(int),
        lambda rows: 1 / (rows + 1),
    ],
)
def test_a_chain_of_elementwise_operations_is_exact_between_training_values(function):
    model = with_steps(FunctionTransformer(function))
    assert converted(model).conversion.is_exact
    assert_scores_alike(model, X[:201].assign(income=np.linspace(40, 41, 201)))


@pytest.mark.parametrize(
    "function",
    [with_a_band_for_real_values, with_a_band_if_it_can, lambda rows: rows - rows.min(), lambda rows: rows * rows],
)
def test_a_function_that_could_do_more_than_the_stand_in_shows_is_not_exact(function):
    model = converted(with_steps(FunctionTransformer(function)))
    assert not model.conversion.is_exact
    assert "is not a chain of known elementwise operations" in model.notes[0]


def test_edges_of_bins_behind_a_scaler_in_single_precision():
    rows = X.astype(np.float32)
    model = with_steps(StandardScaler(), KBinsDiscretizer(8, quantile_method="averaged_inverted_cdf"), rows=rows)
    bound = converted(model, train=rows.assign(paid=Y))
    found = expit(logits_of(bound.scorer, bound.sample.train))
    np.testing.assert_allclose(found, model.predict_proba(rows)[:, 1], atol=1e-6)


def test_a_value_that_the_model_cannot_take_has_no_score():
    model = with_steps(PowerTransformer("box-cox"), rows=X.assign(debt=X["debt"] + 1))
    scorer = converted(model, train=TRAIN.assign(debt=X["debt"] + 1)).scorer
    assert np.isnan(scorer.gain(0, [-1, 0, 1e-3, 5])).tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (
            lambda: make_pipeline(SplineTransformer(), LGBMClassifier(n_estimators=3, verbose=-1)).fit(X, Y),
            "a feature that both rises and falls",
        ),
        (
            lambda: smf.logit("paid ~ income * hours + debt", TRAIN).fit(disp=0),
            "term income:hours joins several columns",
        ),
        (lambda: lambda rows: expit(rows["income"] - 50), "it is a function"),
    ],
)
def test_the_note_names_what_stopped_the_conversion(build, cause):
    model = converted(build())
    assert model.conversion.scorer is None
    assert cause in model.notes[-1]


def test_slopes_through_a_curve_match_finite_differences():
    network = MLPClassifier((8,), "tanh", learning_rate_init=0.03, max_iter=30, random_state=0)
    model = converted(make_pipeline(PowerTransformer(), network).fit(X, Y))
    rows = model.sample.rows.take(slice(20))
    surface = model.scorer.around(rows)
    at = np.arange(20), np.array([2, 0])
    points = rows.values[:, at[1]]
    slopes = surface.linearised(*at, points)[1]
    for column, step in enumerate(np.eye(2) * 0.05):
        rise = surface.logits(*at, points + step) - surface.logits(*at, points - step)
        np.testing.assert_allclose(slopes[:, column], rise / 0.1, atol=1e-3)


@pytest.mark.parametrize("kind", ["logistic", "mlp"])
def test_a_model_trained_here_takes_no_code_for_an_amount(kind):
    def scores(code):
        train = TRAIN.assign(age=TRAIN["age"].mask(TRAIN.index % 7 == 0, code))
        model = converted(kind, train=train, codes={"age": [code]}, training={"steps": 50})
        assert model.conversion.is_exact
        return model.scores(train[X.columns])

    np.testing.assert_allclose(scores(-1), scores(-99_999), atol=1e-5)


def test_a_torch_module_gives_its_raw_output_as_an_amount():
    layer = torch.nn.Linear(4, 1).double().requires_grad_(False)
    layer.weight[:] = torch.tensor([2.0, 0, 0, 0])
    layer.bias[:] = 500
    result = prepare(layer, **KEYS | {"accept": {"at_least": 605}}).advise(PEOPLE)
    assert set(result.counterfactuals["income"]) == {53}


def test_amounts_and_probabilities_are_not_taken_for_each_other():
    with pytest.raises(InputError, match=r"gives amounts.*`accept"):
        converted(Ridge().fit(X, Y))
    with pytest.raises(InputError, match=r"is a classifier.*use `threshold`"):
        converted(with_steps(), accept={"at_least": 0.5})


class Weights(Adapter):
    """A model that is a Series of weights, with its intercept under "bias"."""

    def __init__(self, model):
        super().__init__(model)
        self.columns = list(model.index.drop("bias"))
        self.weights = model[self.columns].to_numpy()[:, None]

    def predict(self, frame):
        return expit(as_matrix(frame) @ self.weights + self.model["bias"])

    def parts(self, table):
        return [Part(table, [Dense([self.weights], [np.array([self.model["bias"]])])])]


def fit_weights(rows, seed):
    fitted = LogisticRegression().fit(rows[["income", "hours"]], rows["paid"])
    return pd.Series([*fitted.coef_[0], *fitted.intercept_], ["income", "hours", "bias"])


def test_a_users_own_converter_gets_proofs_and_reads_the_refits():
    model = Weights(fit_weights(TRAIN, 0))
    assert prepare(model, **KEYS).advise(PEOPLE).advice.query("status == 'advised'")["proved"].all()
    promised = prepare(model, **KEYS | {"invalidation": 0.2, "refit": fit_weights}).advise(PEOPLE).advice
    assert (promised["cost"] > promised["cheapest_cost"]).any()
