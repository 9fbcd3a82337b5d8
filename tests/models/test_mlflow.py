"""Models in a real MLflow store on disk, and in MLflow's folders."""

import os

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

import fsspec
import mlflow
import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from recourse_core import InputError, load_model
from recourse_core.job import Job
from recourse_core.runs.hashes import hash_model, pinned
from tests.models.loans import PEOPLE, X, Y, advised, assert_decides_as, catboost
from tests.monitor.bank import Bank, people

# Left to itself, MLflow finds a model's requirements by loading it in another process.
QUICKLY = {"pip_requirements": []}


def bar_model(bar):
    rows = people()[["income", "savings"]]
    return make_pipeline(StandardScaler(), LogisticRegression(C=100)).fit(rows, rows["income"] > bar)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """A registry whose `loans` accepts an income over 50,000 in version 1, and over 60,000 in version 2."""
    folder = tmp_path_factory.mktemp("mlflow")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
            patch.setenv(name, f"sqlite:///{folder}/mlflow.db")
        experiment = mlflow.create_experiment("loans", artifact_location=str(folder / "artifacts"))
        for bar in (50_000, 60_000):
            with mlflow.start_run(experiment_id=experiment):
                mlflow.sklearn.log_model(bar_model(bar), name="model", registered_model_name="loans", **QUICKLY)
        yield mlflow.MlflowClient()


def test_advice_from_one_version_is_monitored_against_the_next(store, tmp_path):
    bank = Bank(tmp_path)
    store.set_registered_model_alias("loans", "champion", "1")
    run = bank.advise("today", model="models:/loans@champion", columns=None, tau=0.1, refits=0)
    bank.monitor("unchanged", "models:/loans@champion")
    assert bank.table("unchanged/invalidation")["still_valid"].all()

    store.set_registered_model_alias("loans", "champion", "2")
    bank.monitor("moved", "models:/loans@champion")
    checked = bank.table("moved/invalidation")
    assert len(checked) == 21
    assert not checked["still_valid"].any()
    assert '"models:/loans/1"' in (run / "manifest.json").read_text()


def test_a_pinned_job_keeps_its_version_when_the_alias_moves(store):
    store.set_registered_model_alias("loans", "champion", "1")
    keys = {"train": "a.csv", "applicants": "b.csv", "versions": ["models:/loans/latest", "old.joblib"]}
    job = pinned(Job(model="models:/loans@champion", **keys))
    store.set_registered_model_alias("loans", "champion", "2")
    assert (job.model, job.versions) == ("models:/loans/1", ["models:/loans/2", "old.joblib"])
    np.testing.assert_array_equal(load_model(job.model)[-1].intercept_, bar_model(50_000)[-1].intercept_)
    assert hash_model("models:/loans@champion") == hash_model("models:/loans/2") != hash_model(job.model)


@pytest.mark.parametrize(
    "place", ["models:/loans@nobody", "models:/loans/9", "models:/cards/1", "models:/loans/Staging"]
)
def test_what_the_registry_lacks_is_named(store, place):
    with pytest.raises(InputError, match=f"cannot load the model {place}"):
        load_model(place)


@pytest.mark.parametrize(
    ("flavour", "model"),
    [
        ("lightgbm", LGBMClassifier(n_estimators=10, num_leaves=6, n_jobs=1, verbose=-1)),
        ("catboost", catboost()),
    ],
)
def test_a_folder_is_loaded_by_its_native_flavour(flavour, model, tmp_path):
    options = {"serialization_format": "cloudpickle"} if flavour == "lightgbm" else {}
    getattr(mlflow, flavour).save_model(model.fit(X, Y), tmp_path / "model", **QUICKLY, **options)
    loaded = load_model(tmp_path / "model")
    assert type(loaded) is type(model)
    np.testing.assert_allclose(loaded.predict_proba(PEOPLE), model.predict_proba(PEOPLE))


def test_an_xgboost_estimator_that_lost_its_parameters_is_not_refitted_with_others(tmp_path):
    model = XGBClassifier(n_estimators=10, max_depth=2, n_jobs=1).fit(X, Y)
    mlflow.xgboost.save_model(model, tmp_path / "model", **QUICKLY)
    assert_decides_as(lambda rows: model.predict(rows) == 1, advised(tmp_path / "model"))
    with pytest.raises(InputError, match="cannot be refitted"):
        advised(tmp_path / "model", invalidation=0.2)


def test_a_folder_in_object_storage_has_the_hash_that_it_has_on_disk(tmp_path):
    mlflow.sklearn.save_model(bar_model(50_000), tmp_path / "model", **QUICKLY)
    place = f"memory://{tmp_path.name}/model"
    fsspec.filesystem("memory").put(str(tmp_path / "model"), place, recursive=True)
    assert load_model(place)[-1].intercept_ == bar_model(50_000)[-1].intercept_
    before = hash_model(place)
    assert hash_model(str(tmp_path / "model")) == before
    next(file for file in (tmp_path / "model").iterdir() if file.stem == "model").write_bytes(b"other weights")
    assert hash_model(str(tmp_path / "model")) != before


def test_a_model_with_no_native_flavour_is_called_with_the_columns_of_its_signature(tmp_path):
    def default_risk(model_input):
        return 1 / (1 + np.exp((model_input["income"] - 55) / 10 - model_input["debt"] / 10))

    signature = mlflow.models.infer_signature(X[["debt", "income"]])
    mlflow.pyfunc.save_model(tmp_path / "model", python_model=default_risk, signature=signature, **QUICKLY)
    keys = {"actions": {"income": {}}, "accept": {"at_most": 0.4}}
    assert_decides_as(
        lambda rows: default_risk(rows) <= 0.4, advised(tmp_path / "model", **keys), PEOPLE[["debt", "income"]]
    )
