"""Converting, training, saving and loading models."""

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
import torch
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, PolynomialFeatures, StandardScaler

from recourse_core import InputError, advise, load_model, prepare
from recourse_core.advice.problem import problem_for
from recourse_core.data.rows import encode
from recourse_core.job import Settings, Training
from recourse_core.models import storage
from recourse_core.models.forest import Forest, Nodes
from recourse_core.models.network import Network
from recourse_core.models.scorer import logits_of
from recourse_core.models.trained import design
from recourse_core.models.training import Draw, train_heads
from tests.support import zoo

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

TRAIN = zoo.population(800, 0)
NUMBERS = TRAIN[["income", "debt", "hours", "age", "paid"]]
KEYS = {"target": "paid", "favourable": 1, "actions": {"income": {}, "debt": {}}, "invalidation": None}


def torch_model(*tail, outputs=1, activation=torch.nn.ReLU):
    torch.manual_seed(0)
    layers = [torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 24), activation(), torch.nn.Dropout(0.1)]
    model = torch.nn.Sequential(*layers, torch.nn.Linear(24, outputs))
    inputs = torch.tensor(NUMBERS.to_numpy()[:, :4], dtype=torch.float32)
    labels = torch.tensor(NUMBERS["paid"].to_numpy())
    optimiser = torch.optim.Adam(model.parameters(), 0.05)
    for _ in range(40):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(torch.nn.functional.pad(model(inputs), (2 - outputs, 0)), labels).backward()
        optimiser.step()
    return torch.nn.Sequential(*model, *tail).eval()


@pytest.mark.parametrize("kind", zoo.ESTIMATORS)
def test_a_converted_pipeline_scores_like_the_original_on_odd_rows(kind):
    train = TRAIN.assign(debt=TRAIN["debt"].mask(TRAIN.index % 9 == 0))
    model = zoo.pipeline(kind, train, impute=True)
    problem = problem_for(model, train, Settings(**KEYS))
    rows = zoo.population(300, 1)[zoo.COLUMNS].assign(income=np.arange(-50, 250), age=[np.nan, 40, 41] * 100)
    rows["debt"] = rows["debt"].mask(rows.index % 4 == 0)
    if kind not in ("tree", "histogram"):
        rows.loc[::5, "home"] = "boat"
    assert problem.model.scorer is not problem.model
    converted = expit(logits_of(problem.model.scorer, encode(problem.schema, rows)[0]))
    np.testing.assert_allclose(converted, zoo.scoring(model)(rows), atol=1e-5)


@pytest.mark.parametrize(
    ("step", "named"),
    [(PolynomialFeatures(), "its step PolynomialFeatures"), (FunctionTransformer(np.floor), "its function floor")],
)
def test_a_black_box_says_which_step_stopped_its_conversion(step, named):
    model = make_pipeline(step, StandardScaler(), LogisticRegression()).fit(NUMBERS.iloc[:, :4], NUMBERS["paid"])
    adviser = prepare(model, train=NUMBERS, **KEYS)
    assert adviser.about()["engine"] == "beam"
    [note] = adviser.problem.model.notes
    assert f"searched as a black box, because {named}" in note
    assert "slower" in note
    assert (zoo.scoring(model)(adviser.advise(NUMBERS[:30]).counterfactuals) >= 0.5).all()


def test_someone_whom_the_converted_model_gets_wrong_is_searched_on_the_real_one():
    capped = FunctionTransformer(lambda rows: np.minimum(np.asarray(rows), [1e3, 1e3, 1e3, 79]))
    model = make_pipeline(capped, MinMaxScaler(), LogisticRegression(C=100)).fit(NUMBERS.iloc[:, :4], NUMBERS["paid"])
    people = NUMBERS[:1].assign(income=30, debt=4.0, hours=35, age=400)
    outside, at_edge = (advise(model, rows, train=NUMBERS, **KEYS) for rows in (people, people.assign(age=79)))
    assert outside.advice["score"].item() == at_edge.advice["score"].item()
    assert outside.advice["cost"].item() == pytest.approx(at_edge.advice["cost"].item(), rel=0.02)


@pytest.mark.parametrize(
    ("tail", "keys"),
    [
        ((), {}),
        ((torch.nn.Sigmoid(),), {"activation": torch.nn.Sigmoid}),
        ((), {"outputs": 2, "activation": torch.nn.Tanh}),
        ((torch.nn.Softmax(dim=1),), {"outputs": 2}),
        ((), {"activation": torch.nn.GELU}),
    ],
)
def test_torch_modules_with_any_usual_ending(tail, keys):
    model = torch_model(*tail, **keys)
    adviser = prepare(model, train=NUMBERS, **KEYS)
    result = adviser.advise(NUMBERS[:60])
    outputs = model(torch.tensor(result.counterfactuals.to_numpy()[:, 1:], dtype=torch.float32))
    scores = outputs if tail else outputs.softmax(dim=1) if outputs.shape[1] == 2 else outputs.sigmoid()
    assert adviser.about()["engine"] == "gradient"
    assert len(scores) > 20
    assert 0.5 <= scores[:, -1].min() <= scores[:, -1].median() < 0.51


def test_slopes_match_finite_differences():
    problem = problem_for(zoo.pipeline("tanh", TRAIN), TRAIN, Settings(**KEYS))
    task = problem.task(problem.train.take(slice(20)))
    at = task.everyone, problem.action_set.columns
    slopes = task.surface.linearised(*at, task.row_bounds.factual)[1]
    for column, step in enumerate(np.eye(2) * 0.02):
        higher, lower = (task.surface.logits(*at, task.row_bounds.factual + sign * step) for sign in (1, -1))
        np.testing.assert_allclose(slopes[:, column], (higher - lower) / 0.04, atol=2e-3)


def test_stacked_logistic_fits_match_scikit_learn():
    problem = problem_for("logistic", TRAIN, Settings(**KEYS))
    draws = [Draw(np.random.default_rng(seed).integers(800, size=800), seed) for seed in range(3)]
    heads = train_heads("logistic", Training(), problem.schema, (problem.train.values, problem.labels), draws)
    features = design(problem.schema, problem.train.values)
    for head, draw in zip(heads, draws, strict=True):
        reference = LogisticRegression(tol=1e-10).fit(features[draw.rows], problem.labels[draw.rows])
        np.testing.assert_allclose(
            features @ head.weights[0][:, 0] + head.biases[0], reference.decision_function(features), atol=0.01
        )


@pytest.mark.parametrize("kind", ["logistic", "mlp", "boosted"])
def test_trained_models_learn_and_load_without_pickle(kind, tmp_path):
    problem = problem_for(kind, TRAIN, Settings(**KEYS, training={"trees": 20}))
    model = problem.model.adapter.model
    fresh = zoo.population(1000, 1)
    assert np.mean((model(fresh) >= 0.5) == fresh["paid"]) > 0.78
    (tmp_path / "model.safetensors").write_bytes(model.to_bytes())
    np.testing.assert_array_equal(
        load_model(tmp_path / "model.safetensors").predict_proba(fresh), model.predict_proba(fresh)
    )
    (stored,) = storage.from_bytes(
        storage.to_bytes([problem.model.scorer]), {"Network": Network, "Forest": Forest, "Nodes": Nodes}
    )
    np.testing.assert_array_equal(logits_of(stored, problem.train), logits_of(problem.model.scorer, problem.train))


@pytest.mark.parametrize(
    ("kind", "name", "save"),
    [
        ("logistic", "m.joblib", joblib.dump),
        ("forest", "m.skops", skops.io.dump),
        ("lightgbm", "m.skops", skops.io.dump),
        ("xgboost", "m.json", lambda model, path: model.save_model(path)),
        ("xgboost", "m.ubj", lambda model, path: model.save_model(path)),
        ("lightgbm", "m.txt", lambda model, path: model.booster_.save_model(path)),
        ("torch", "m.pt", torch.save),
    ],
)
def test_model_files_give_the_advice_of_the_model(kind, name, save, tmp_path):
    train = NUMBERS if kind == "torch" else TRAIN
    if kind == "torch":
        model = torch_model()
    elif name.endswith(("joblib", "skops")):
        model = zoo.pipeline(kind, train)
    else:
        model = zoo.ESTIMATORS[kind](0).set_params(**{"enable_categorical": True} if kind == "xgboost" else {})
        model.fit(train[zoo.COLUMNS].astype({"grade": "category", "home": "category"}), train["paid"])
    save(model, tmp_path / name)
    original, loaded = (prepare(each, train=train, **KEYS) for each in (model, tmp_path / name))
    assert loaded.about()["engine"] == original.about()["engine"] != "beam"
    pd.testing.assert_frame_equal(
        loaded.advise(train[:30]).counterfactuals, original.advise(train[:30]).counterfactuals
    )


def test_a_function_in_a_file_is_read_afresh(tmp_path):
    for edge in (50, 60):
        (tmp_path / "lender.py").write_text(f"def score(rows):\n    return (rows['income'] >= {edge}) * 1.0\n")
        result = advise(f"{tmp_path}/lender.py:score", TRAIN[:9], train=TRAIN, **KEYS)
        assert set(result.counterfactuals["income"]) == {edge}


def test_a_skops_file_may_not_run_foreign_code(tmp_path):
    skops.io.dump(make_pipeline(FunctionTransformer(zoo.scoring), LogisticRegression()), tmp_path / "m.skops")
    with pytest.raises(InputError, match=r"would run tests\.support\.zoo\.scoring"):
        load_model(tmp_path / "m.skops")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda rows: rows["income"], "should give probabilities, but gives values from 10"),
        (lambda rows: [0.5], "one probability a row"),
        (lambda rows: rows["salary"], "cannot score the table: KeyError: 'salary'"),
        (LogisticRegression(), "not a fitted classifier"),
        (LogisticRegression().fit(pd.DataFrame({"Income": [0, 1]}), [0, 1]), "no column 'Income'.*'income'"),
        (LogisticRegression().fit([[0], [1]], [0, 1]), "reads 1 columns, and `train` has 6"),
        ("missing.joblib", "no such file"),
        (7, "is no model"),
    ],
)
def test_a_model_that_does_not_fit_is_named(model, message):
    with pytest.raises(InputError, match=message):
        advise(model, TRAIN, train=TRAIN, **KEYS)


def test_a_row_that_makes_the_model_raise_is_invalid_but_a_broken_model_stops_the_run():
    state = {"is_down": False}

    def model(rows):
        if state["is_down"] or (rows["age"] == 999).any():
            raise RuntimeError("no such age")
        return expit(rows["income"] - 50)

    adviser = prepare(model, train=TRAIN, **KEYS)
    advice = adviser.advise(TRAIN[:9].assign(age=[30] * 8 + [999])).advice
    assert advice["status"].eq("invalid").tolist() == [False] * 8 + [True]
    assert "no such age" in advice["detail"][8]
    state["is_down"] = True
    with pytest.raises(RuntimeError):
        adviser.advise(TRAIN[:9])
