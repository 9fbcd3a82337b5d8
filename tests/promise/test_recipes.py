"""Refits are the user's own recipe, or the job is refused with the remedy."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier, early_stopping
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier
from xgboost.callback import EarlyStopping

from recourse_core import InputError, advise, prepare
from recourse_core.advice.plan import Evidence, plan_for
from recourse_core.job import Settings
from recourse_core.promise.splits import FitKey
from recourse_flows.infra.settings import ONE_THREAD
from tests.promise.lenders import LABELS, loss, names, population, simulated, upward

TRAIN = population(1600, 0)
X = TRAIN[names(4)]
Y = TRAIN["paid"]
JOB = LABELS | {"actions": upward(2)}
FEW = {"invalidation": 0.2, "refits": 4}


def refits(model, train=TRAIN, role="half", count=2, **keys):
    sources = plan_for(model, train, Settings(**JOB | keys), Evidence()).sources
    pool = sources.replayed[0].pool
    return list(sources.refitter.models(pool.data, [pool.draw(FitKey("train", role, at)) for at in range(count)]))


def line():
    return LogisticRegression().fit(X[:1200], Y[:1200])


FROZEN = {
    "alone": (lambda: FrozenEstimator(line()), lambda model: model.estimator),
    "calibrated": (
        lambda: CalibratedClassifierCV(FrozenEstimator(line())).fit(X[1200:], Y[1200:]),
        lambda model: model.estimator.estimator,
    ),
    "fixed threshold": (
        lambda: FixedThresholdClassifier(FrozenEstimator(line()), threshold=0.6).fit(X, Y),
        lambda model: model.estimator_.estimator,
    ),
    "prefit threshold": (
        lambda: TunedThresholdClassifierCV(line(), cv="prefit", refit=False).fit(X[1200:], Y[1200:]),
        lambda model: model.estimator_,
    ),
    "in a vote": (
        lambda: VotingClassifier([("a", FrozenEstimator(line())), ("b", line())], voting="soft").fit(X, Y),
        lambda model: model.estimators_[0],
    ),
    "prefit stack": (
        lambda: StackingClassifier([("a", line())], cv="prefit").fit(X[1200:], Y[1200:]),
        lambda model: model.estimators_[0],
    ),
    "twice, in a pipeline": (
        lambda: make_pipeline(
            StandardScaler().set_output(transform="pandas"),
            FrozenEstimator(CalibratedClassifierCV(FrozenEstimator(line())).fit(X[1200:], Y[1200:])),
        ).fit(X, Y),
        lambda model: model[-1].estimator.estimator.estimator,
    ),
}


@pytest.mark.parametrize("kind", FROZEN)
def test_a_frozen_model_at_any_depth_is_fitted_again(kind):
    build, base_of = FROZEN[kind]
    model = build()
    before = model.predict_proba(X)
    slopes = [line().coef_, *(base_of(each).coef_ for each in refits(model))]
    assert min(np.abs(slopes[one] - slopes[other]).max() for one, other in [(0, 1), (0, 2), (1, 2)]) > 0.02
    np.testing.assert_array_equal(model.predict_proba(X), before)


def test_the_promise_holds_for_a_calibrator_on_a_frozen_model():
    def script(rows, seed):
        columns = rows.drop(columns="paid")
        base = LogisticRegression().fit(columns[:800], rows["paid"][:800])
        return CalibratedClassifierCV(FrozenEstimator(base), cv=2).fit(columns[800:], rows["paid"][800:])

    rate, error = loss(simulated(script, 4, width=10, invalidation=0.1, refits=14))
    assert rate < 0.1 + 2 * error < 0.2


class Wrapped(ClassifierMixin, BaseEstimator):
    """Holds a fitted model where `get_params` does not show it, and at most recalibrates it."""

    def __init__(self, recalibrates):
        self.recalibrates = recalibrates

    def fit(self, rows, labels):
        self.classes_ = np.array([0, 1])
        self.feature_names_in_ = np.array(names(4))
        self.base_ = line()
        rows, labels = (rows, labels) if self.recalibrates else (X, Y)
        self.link_ = LogisticRegression().fit(self.base_.decision_function(rows)[:, None], labels)
        return self

    def predict_proba(self, rows):
        return self.link_.predict_proba(self.base_.decision_function(rows)[:, None])


@pytest.mark.parametrize(("recalibrates", "cause"), [(False, "hardly differ"), (True, "ranks people exactly")])
def test_refits_that_keep_a_fitted_part_are_refused(recalibrates, cause):
    with pytest.raises(InputError, match=f"{cause}.*`refit`.*`tau`"):
        prepare(Wrapped(recalibrates).fit(X, Y), train=TRAIN, **JOB, **FEW)


def test_a_refit_function_that_ignores_its_rows_is_refused():
    with pytest.raises(InputError, match="hardly differ"):
        prepare(line(), train=TRAIN, refit=lambda rows, seed: line(), **JOB, **FEW)


WEIGHTED = TRAIN.assign(weight=np.where(Y == 0, 2.0, 1.0))
WEIGHTED_FITS = {
    "plain": lambda: LogisticRegression().fit(X, Y, WEIGHTED["weight"]),
    "pipeline": lambda: make_pipeline(StandardScaler(), LogisticRegression()).fit(
        X, Y, logisticregression__sample_weight=WEIGHTED["weight"]
    ),
    "search": lambda: GridSearchCV(make_pipeline(LogisticRegression()), {"logisticregression__C": [1]}, cv=2).fit(
        X, Y, logisticregression__sample_weight=WEIGHTED["weight"]
    ),
}


@pytest.mark.parametrize("kind", WEIGHTED_FITS)
def test_refits_take_the_jobs_weights_and_are_refused_without_them(kind):
    model = WEIGHTED_FITS[kind]()
    (whole,) = refits(model, WEIGHTED, "whole", 1, sample_weight="weight")
    np.testing.assert_allclose(whole.predict_proba(X), model.predict_proba(X), atol=1e-6)
    with pytest.raises(InputError, match="`sample_weight`"):
        prepare(model, train=TRAIN, **JOB, **FEW)


@pytest.mark.parametrize("kind", ["logistic", "mlp", "boosted"])
def test_a_model_trained_here_takes_the_weights(kind):
    keys = JOB | {"invalidation": None, "training": {"trees": 20, "steps": 200}}
    found = advise(kind, X[:300], train=WEIGHTED, sample_weight="weight", **keys).advice["score"]
    expected = WEIGHTED_FITS["plain"]().predict_proba(X[:300])[:, 1]
    unweighted = LogisticRegression().fit(X, Y).predict_proba(X[:300])[:, 1]
    assert abs(found.mean() - expected.mean()) < abs(unweighted.mean() - expected.mean()) / 4


def test_a_bad_weight_is_named():
    with pytest.raises(InputError, match=r"sample_weight: 'weight' .* row 3"):
        prepare(line(), train=TRAIN.assign(weight=[1, 1, -1, *np.ones(1597)]), sample_weight="weight", **JOB)


@pytest.mark.parametrize(("rows", "weight"), [(1000, 1.25), (20_000, 1.12)])
def test_weights_too_mild_to_refuse_still_keep_the_promise(rows, weight):
    def script(table, seed):
        return LogisticRegression().fit(table.drop(columns="paid"), table["paid"], np.where(table["paid"], 1, weight))

    rate, error = loss(simulated(script, 6, rows=rows, width=6, changeable=2))
    assert rate < 0.05 + 2 * error < 0.1


def lightgbm_stopped(rows, labels, validation):
    model = LGBMClassifier(n_estimators=500, num_leaves=8, verbose=-1, n_jobs=1)
    return model.fit(rows, labels, eval_set=[validation], callbacks=[early_stopping(10, verbose=False)])


def xgboost_stopped(rows, labels, validation, **stopping):
    model = XGBClassifier(n_estimators=500, max_depth=3, learning_rate=0.1, n_jobs=1)
    model.set_params(**stopping or {"early_stopping_rounds": 10})
    return model.fit(rows, labels, eval_set=[validation], verbose=False)


def catboost_stopped(rows, labels, validation):
    model = CatBoostClassifier(500, 0.2, 3, verbose=0, thread_count=1, allow_writing_files=False)
    return model.fit(rows, labels, eval_set=validation, early_stopping_rounds=10)


STOPPED = {
    "lightgbm": (lightgbm_stopped, lambda model: model.booster_.num_trees()),
    "xgboost": (xgboost_stopped, lambda model: model.best_iteration),
    "xgboost callback": (
        lambda *data: xgboost_stopped(*data, callbacks=[EarlyStopping(rounds=10)]),
        lambda model: model.best_iteration,
    ),
    "catboost": (catboost_stopped, lambda model: model.tree_count_),
}


@pytest.mark.filterwarnings("ignore:The argument 'eval_set'")
@pytest.mark.parametrize("kind", STOPPED)
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_refits_stop_early_as_the_model_did(kind, in_pipeline):
    fit, trees = STOPPED[kind]
    scaler = StandardScaler().set_output(transform="pandas").fit(X)
    rows = scaler.transform(X) if in_pipeline else X
    booster = fit(rows[:1200], Y[:1200], (rows[1200:], Y[1200:]))
    model = make_pipeline(scaler, booster) if in_pipeline else booster
    counts = [trees(each[-1] if in_pipeline else each) for each in refits(model, role="whole", count=3)]
    assert len(set(counts)) > 1
    assert all(trees(booster) / 4 < count < min(4 * trees(booster), 400) for count in counts)
    if not in_pipeline:
        assert (advise(model, X[:30], train=TRAIN, **JOB, **FEW).advice["status"] == "advised").any()


def test_the_histogram_boosters_automatic_stopping_does_not_change_with_the_rows():
    train = population(10_400, 0)
    model = HistGradientBoostingClassifier(max_iter=400, learning_rate=0.4).fit(train[names(4)], train["paid"])
    assert model.n_iter_ < 60
    assert all(each.n_iter_ < 60 for each in refits(model, train))


def test_no_row_leaks_across_a_recipes_own_folds():
    train = TRAIN.assign(noise=np.random.default_rng(0).integers(400, size=len(TRAIN)).astype(str))
    encoder = make_column_transformer((TargetEncoder(), ["noise"]), remainder="passthrough")
    encoded = make_pipeline(encoder, LogisticRegression(C=100)).fit(train.drop(columns="paid"), Y)
    assert abs(np.mean([each[-1].coef_[0, 0] for each in refits(encoded, train, count=6)])) < 0.5
    search = GridSearchCV(DecisionTreeClassifier(), {"max_depth": [3, None]}, scoring="roc_auc").fit(X, Y)
    assert {each.best_params_["max_depth"] for each in refits(search, count=4)} == {3}


@pytest.mark.parametrize("told_in_fit", [False, True])
def test_catboost_is_refitted_with_its_categories(told_in_fit):
    rows = X.assign(x3=np.where(X["x3"] > 0, "own", "rent"))
    told = {"cat_features": ["x3"]}
    model = CatBoostClassifier(15, 0.3, 3, verbose=0, allow_writing_files=False, **{} if told_in_fit else told)
    model.fit(rows, Y, **told if told_in_fit else {})
    (refit,) = refits(model, rows.assign(paid=Y), count=1)
    assert refit.get_cat_feature_indices() == [3] and refit.get_params()["thread_count"] == 1
    assert (advise(model, rows[:30], train=rows.assign(paid=Y), **JOB, **FEW).advice["status"] == "advised").any()


def test_lightgbm_is_refitted_on_one_thread_and_with_the_categories_that_fit_was_told():
    rows = X.assign(x3=pd.qcut(X["x3"], 5, labels=False))
    model = LGBMClassifier(n_estimators=10, verbose=-1).fit(rows, Y, categorical_feature=["x3"])
    (refit,) = refits(model, rows.assign(paid=Y), count=1)
    assert refit.booster_.params["num_threads"] == 1
    assert refit.booster_.params["categorical_column"] == [3]


def test_on_a_worker_even_the_users_own_lightgbm_takes_one_thread(monkeypatch):
    for name, value in ONE_THREAD.items():
        monkeypatch.setenv(name, value)
    assert LGBMClassifier(n_estimators=2, verbose=-1).fit(X, Y).booster_.params["num_threads"] == 1


def test_a_recipe_that_fails_on_fewer_rows_names_the_remedy():
    model = GridSearchCV(LogisticRegression(), {"C": [1]}, cv=[(np.arange(1200), np.arange(1200, 1600))]).fit(X, Y)
    with pytest.raises(InputError, match=r"could not be fitted again .* rows.*`refit`"):
        prepare(model, train=TRAIN, **JOB, **FEW)


def test_each_refit_is_judged_by_its_own_tuned_threshold():
    model = TunedThresholdClassifierCV(LogisticRegression(), cv=2, scoring="f1").fit(X, Y)
    sources = plan_for(model, TRAIN, Settings(**JOB), Evidence()).sources
    pool = sources.replayed[0].pool
    found = sources.refitter.refits(pool.data, [pool.draw(FitKey("train", "half", at)) for at in range(2)])
    for refit, fitted in zip(found, refits(model), strict=True):
        assert 1 / (1 + np.exp(-refit.threshold)) == pytest.approx(fitted.best_threshold_)
    assert found[0].threshold != found[1].threshold


def test_xgboost_loaded_from_its_own_file_is_not_refitted_with_default_settings(tmp_path):
    recipe = {"n_estimators": 10, "max_depth": 2, "n_jobs": 1}
    XGBClassifier(**recipe).fit(X, Y).save_model(tmp_path / "model.json")
    bare = XGBClassifier()
    told = XGBClassifier(**recipe)
    for model in (bare, told):
        model.load_model(tmp_path / "model.json")
    with pytest.raises(InputError, match="cannot be refitted"):
        refits(bare)
    assert refits(told)[0].get_booster().num_boosted_rounds() == 10
