"""A model that learnt from pandas' reading of a file gets the same values from ours, or the table is refused."""

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from recourse_core import InputError
from recourse_core.advice.job_tables import applicant_chunks
from recourse_core.advice.plan import plan_job
from recourse_core.data.tables import read_table
from recourse_core.job import Job
from recourse_core.models.levels import check_levels, stored_levels

COLUMNS = ["income", "asset"]
SPELLINGS = {
    "None": ["None", "car", "house"],
    "?": ["?", "car", "house"],
    "padded": ["boat ", "car ", "house"],
    "a space after the comma": [" ?", " car", " house"],
    "codes": ["01", "02", "10"],
}


def encoding(*before, columns=("asset",)):
    encoder = make_pipeline(*before, OneHotEncoder(handle_unknown="ignore"))
    return make_pipeline(
        make_column_transformer((encoder, list(columns)), remainder="passthrough"), LogisticRegression()
    )


MODELS = {
    "one-hot": encoding,
    "by position": lambda: encoding(columns=[1]),
    "imputed": lambda: encoding(SimpleImputer(strategy="most_frequent")),
    "calibrated": lambda: CalibratedClassifierCV(encoding(), cv=2),
    "histogram": lambda: HistGradientBoostingClassifier(max_iter=5),
    "lightgbm": lambda: pytest.importorskip("lightgbm").LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1),
    "xgboost": lambda: pytest.importorskip("xgboost").XGBClassifier(n_estimators=5, enable_categorical=True, n_jobs=1),
}
OPAQUE = {
    "after a function": lambda: make_pipeline(FunctionTransformer(pd.DataFrame.copy), encoding()),
    "catboost": lambda: make_pipeline(
        FunctionTransformer(),
        pytest.importorskip("catboost").CatBoostClassifier(
            10, cat_features=["asset"], verbose=0, thread_count=1, allow_writing_files=False
        ),
    ),
}


def fitted(kind, levels, folder):
    """The model, and the file's rows as pandas reads them."""
    random = np.random.default_rng(0)
    picks = random.integers(0, 3, 400)
    rows = pd.DataFrame({"income": random.normal(size=400).round(2), "asset": np.array(levels)[picks]})
    rows["repaid"] = (random.logistic(size=400) < rows["income"] + np.array([-2, 0, 2])[picks]).astype(int)
    rows.to_csv(folder / "rows.csv", index=False)
    theirs = pd.read_csv(folder / "rows.csv")
    if kind in ("histogram", "lightgbm", "xgboost"):
        theirs = theirs.astype({"asset": "category"})
    return (MODELS | OPAQUE)[kind]().fit(theirs[COLUMNS], theirs["repaid"]), theirs


def as_a_job_reads(model, folder, **keys):
    joblib.dump(model, folder / "model.joblib")
    places = dict.fromkeys(["train", "applicants"], str(folder / "rows.csv")) | {"model": str(folder / "model.joblib")}
    job = Job(**places, target="repaid", favourable=1, invalidation=None, **keys)
    plan = plan_job(job)
    return plan.train, pd.concat(applicant_chunks(job, plan))


def assert_same_cells(ours, theirs):
    pd.testing.assert_series_equal(ours["asset"].astype(object), theirs["asset"].astype(object))


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("kind", MODELS)
def test_stored_levels_settle_how_files_are_read(tmp_path, kind, spelling):
    model, theirs = fitted(kind, SPELLINGS[spelling], tmp_path)
    for ours in as_a_job_reads(model, tmp_path):
        assert_same_cells(ours, theirs)


@pytest.mark.parametrize("spelling", ["?", "padded", "a space after the comma", "codes"])
@pytest.mark.parametrize("kind", OPAQUE)
def test_scores_settle_it_where_no_levels_are_stored(tmp_path, kind, spelling):
    model, theirs = fitted(kind, SPELLINGS[spelling], tmp_path)
    assert not stored_levels(model)
    for ours in as_a_job_reads(model, tmp_path):
        assert_same_cells(ours, theirs)


def test_a_word_that_scores_cannot_settle_takes_a_key(tmp_path):
    model, theirs = fitted("after a function", SPELLINGS["None"], tmp_path)
    with pytest.raises(InputError, match="has the word None"):
        as_a_job_reads(model, tmp_path)
    assert_same_cells(as_a_job_reads(model, tmp_path, csv={"missing": ["None", "NA"]})[1], theirs)


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("kind", MODELS)
def test_a_frame_in_other_spellings_is_refused(tmp_path, kind, spelling):
    model, theirs = fitted(kind, SPELLINGS[spelling], tmp_path)
    check_levels(model, theirs)
    with pytest.raises(InputError, match="in column 'asset'"):
        check_levels(model, read_table(tmp_path / "rows.csv"))


def test_a_rare_new_level_or_an_imputers_word_is_no_mismatch(tmp_path):
    _, rows = fitted("one-hot", SPELLINGS["None"], tmp_path)
    model = encoding(SimpleImputer(strategy="constant", fill_value="NA")).fit(rows[COLUMNS], rows["repaid"])
    rows.loc[0, "asset"] = "yacht"
    check_levels(model, rows)
    with pytest.raises(InputError, match="never met 'auto'"):
        check_levels(model, rows.replace({"car": "auto"}))
