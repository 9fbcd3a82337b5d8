"""ONNX files, as skl2onnx exports them, decide as the models that they came from."""

import numpy as np
import pytest
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from recourse_core import InputError, load_model
from tests.models.loans import NUMBERS, PEOPLE, TRAIN, X, Y, advised, assert_decides_as
from tests.support import zoo

ARRAY = X.to_numpy(np.float32)


def exported(model, example, folder, **options):
    (folder / "model.onnx").write_bytes(to_onnx(model, example[:1], options=options or None).SerializeToString())
    return folder / "model.onnx"


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize(("good", "bad"), [(1, 0), ("paid", "unpaid")])
def test_a_graph_that_reads_one_tensor(zipmap, good, bad, tmp_path):
    labels = Y.map({1: good, 0: bad})
    model = RandomForestClassifier(9, max_depth=4, random_state=0).fit(ARRAY, labels)
    file = exported(model, ARRAY, tmp_path, zipmap=zipmap)
    result = advised(file, PEOPLE[:15], train=TRAIN.assign(paid=labels), favourable=good)
    assert_decides_as(lambda rows: model.predict(rows.to_numpy()) == good, result, PEOPLE[:15])
    expected = model.predict_proba(PEOPLE[:15].to_numpy())[:, list(model.classes_).index(good)]
    np.testing.assert_allclose(result.advice["score"], expected, atol=1e-5)


@pytest.mark.parametrize("zipmap", [True, False])
def test_a_graph_with_a_named_input_for_each_column(zipmap, tmp_path):
    train = zoo.population(400, 0).astype(dict.fromkeys(NUMBERS, np.float32))
    people = zoo.population(15, 1).drop(columns="paid")
    model = zoo.pipeline("logistic", train)
    file = exported(model, train.drop(columns="paid"), tmp_path, zipmap=zipmap)
    shuffled = train[train.columns[::-1]]
    assert_decides_as(lambda rows: model.predict(rows) == 1, advised(file, people, train=shuffled), people)
    # ONNX has no missing text, and no stand-in is made up for it.
    gappy = people.assign(home=people["home"].mask(people.index == 0))
    assert advised(file, gappy[:2], train=shuffled).advice["status"].eq("invalid").tolist() == [True, False]


def test_a_graph_with_three_classes(tmp_path):
    grades = np.select([X["income"] > 65, X["income"] > 40], ["A", "B"], "C")
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(ARRAY, grades)
    file = exported(model, ARRAY, tmp_path, zipmap=False)
    result = advised(file, PEOPLE[:15], train=TRAIN.assign(paid=grades), favourable=["A", "B"])
    assert_decides_as(lambda rows: model.predict(rows.to_numpy()) != "C", result, PEOPLE[:15])


def test_a_regressor_with_accept(tmp_path):
    price = 30 - X["income"] / 5 + X["debt"]
    model = LinearRegression().fit(ARRAY, price)
    keys = {"train": TRAIN.assign(paid=price), "favourable": None, "accept": {"at_most": 22.5}}
    result = advised(exported(model, ARRAY, tmp_path), PEOPLE[:15], **keys)
    assert_decides_as(lambda rows: model.predict(rows.to_numpy()) <= 22.5 + 1e-5, result, PEOPLE[:15])


def test_a_file_that_is_no_graph_is_refused(tmp_path):
    (tmp_path / "model.onnx").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(InputError, match=r"cannot load the model .*model\.onnx"):
        load_model(tmp_path / "model.onnx")
