"""Model files: from other releases, from strangers, and from storage that changes."""

import io
import pickle

import fsspec
import joblib
import numpy as np
import pytest
import sklearn.base
import skops.io
from catboost import CatBoostRegressor
from fsspec.spec import AbstractFileSystem
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils import all_estimators

from recourse_core import InputError, load_model, prepare
from tests.models.loans import KEYS, X, Y, advised, catboost
from tests.support import zoo

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def logistic():
    return make_pipeline(StandardScaler(), LogisticRegression())


@pytest.mark.parametrize("fault", ["attribute", "class", None])
def test_a_pickle_from_another_scikit_learn(fault, tmp_path, monkeypatch):
    model = logistic().fit(X, Y)
    if fault == "attribute":
        del model[0].with_std
    with monkeypatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", "1.2.2")
        data = pickle.dumps(model)
    (tmp_path / "m.pkl").write_bytes(data.replace(b"StandardScaler", b"VanishedScaler") if fault == "class" else data)
    if fault is None:
        assert "saved by scikit-learn 1.2.2" in prepare(tmp_path / "m.pkl", **KEYS).problem.model.notes[0]
    else:
        with pytest.raises(InputError, match=r"install scikit-learn==1\.2\.2"):
            advised(tmp_path / "m.pkl")


def test_a_skops_file_may_not_hold_any_helper_of_scikit_learn(tmp_path):
    skops.io.dump(make_pipeline(FunctionTransformer(all_estimators), LogisticRegression()), tmp_path / "m.skops")
    with pytest.raises(InputError, match=r"would run sklearn\.utils\.discovery\.all_estimators"):
        load_model(tmp_path / "m.skops")


@pytest.mark.parametrize(
    "model",
    [
        *(zoo.ESTIMATORS[kind](0) for kind in ("relu", "gradient", "xgboost")),
        ensemble.HistGradientBoostingClassifier(max_iter=3, categorical_features=["age"]),
        ensemble.VotingClassifier([("only", logistic())], voting="soft"),
        CalibratedClassifierCV(logistic(), cv=2),
        TunedThresholdClassifierCV(logistic(), cv=2),
        GridSearchCV(logistic(), {"logisticregression__C": [1, 2]}, scoring="roc_auc", cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_usual_models_load_from_skops(model, tmp_path):
    skops.io.dump(model.fit(X, Y), tmp_path / "m.skops")
    assert load_model(tmp_path / "m.skops").predict(X).tolist() == model.predict(X).tolist()


class Bucket(AbstractFileSystem):
    """Like s3fs, it takes a file's size from its folder's listing, which it remembers."""

    protocol = "bucket"
    content = b""

    def ls(self, path, detail=True, **keys):
        if path in self.dircache:
            return self.dircache[path]
        listing = [{"name": "models/m.joblib", "size": len(Bucket.content), "type": "file"}]
        self.dircache[path] = listing
        return listing

    def _open(self, path, mode="rb", **keys):
        return io.BytesIO(Bucket.content[: self.info(path)["size"]])


def test_a_model_in_object_storage_is_read_afresh():
    fsspec.register_implementation("bucket", Bucket, clobber=True)
    for model in (logistic(), zoo.ESTIMATORS["forest"](0)):
        joblib.dump(model.fit(X, Y), file := io.BytesIO())
        Bucket.content = file.getvalue()
        assert type(load_model("bucket://models/m.joblib")) is type(model)


@pytest.mark.parametrize(
    ("hidden", "message"),
    [
        ([-1], "training.hidden.0: .* greater than or equal to 1"),
        ([100_000, 100_000], "less than or equal to 4096"),
        ([4_000, 4_000], "16,000,000 weights, and the limit is 5,000,000"),
        ([2] * 17, "at most 16"),
    ],
)
def test_a_network_past_the_limits_is_refused(hidden, message):
    with pytest.raises(InputError, match=message):
        advised("mlp", training={"hidden": hidden})


@pytest.mark.parametrize("suffix", ["cbm", "json"])
def test_a_catboost_file_keeps_its_kind_and_its_recipe(suffix, tmp_path):
    for model in (catboost(), CatBoostRegressor(**catboost().get_params())):
        model.fit(X, Y).save_model(tmp_path / f"model.{suffix}", suffix)
        loaded = load_model(tmp_path / f"model.{suffix}")
        assert type(loaded) is type(model)
        np.testing.assert_allclose(loaded.predict(X, "RawFormulaVal"), model.predict(X, "RawFormulaVal"), atol=1e-9)
        assert (loaded.get_params()["iterations"], loaded.get_params()["depth"]) == (20, 3)
