"""The model's own decision is the truth."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
import xgboost
from scipy.special import expit
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from recourse_core import InputError, load_model, measure_tau, prepare
from recourse_core.models.adapter import adapt
from recourse_core.models.model import bind
from tests.models.loans import KEYS, NUMBERS, PEOPLE, TRAIN, X, Y, advised, assert_decides_as, catboost
from tests.support import zoo

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:The `probability` parameter:FutureWarning"),
]


class Cautious(LogisticRegression):
    def predict(self, rows):
        return (self.predict_proba(rows)[:, 1] >= 0.65).astype(int)


class KnockOut(LogisticRegression):
    def predict(self, rows):
        return super().predict(rows) * (rows["hours"] >= 30).to_numpy()


def scaled(estimator):
    return make_pipeline(StandardScaler(), estimator)


def logistic():
    return scaled(LogisticRegression())


def catboost_with_threshold():
    model = catboost().fit(X, Y)
    model.set_probability_threshold(0.7)
    return model


KINDS = {name: lambda make=make: scaled(make(0)).fit(X, Y) for name, make in zoo.ESTIMATORS.items()} | {
    "even vote": lambda: ensemble.RandomForestClassifier(4, random_state=0).fit(X, Y),
    "even neighbours": lambda: scaled(KNeighborsClassifier(4)).fit(X, Y),
    "bare xgboost": lambda: zoo.ESTIMATORS["xgboost"](0).fit(X, Y),
    "bare lightgbm": lambda: zoo.ESTIMATORS["lightgbm"](0).fit(X, Y),
    "catboost": lambda: catboost().fit(X, Y),
    "catboost's threshold": catboost_with_threshold,
    "calibrated catboost": lambda: CalibratedClassifierCV(FrozenEstimator(catboost().fit(X, Y))).fit(X, Y),
    "calibrated lightgbm": lambda: CalibratedClassifierCV(zoo.ESTIMATORS["lightgbm"](0), cv=2).fit(X, Y),
    "svc": lambda: scaled(SVC(probability=True, class_weight={0: 3, 1: 1}, random_state=0)).fit(X, Y),
    "no probabilities": lambda: scaled(LinearSVC()).fit(X, Y),
    "own predict": lambda: Cautious(max_iter=500).fit(X, Y),
    "knock-out": lambda: KnockOut(max_iter=500).fit(X, Y),
    "tuned": lambda: TunedThresholdClassifierCV(logistic(), cv=2).fit(X, Y),
    "tuned for the first label": lambda: TunedThresholdClassifierCV(
        logistic(), scoring=make_scorer(f1_score, pos_label=0), cv=2
    ).fit(X, Y),
    "threshold in a pipeline": lambda: scaled(FixedThresholdClassifier(LogisticRegression(), threshold=0.3)).fit(X, Y),
    "threshold in a search": lambda: GridSearchCV(
        FixedThresholdClassifier(logistic()), {"threshold": [0.2, 0.7]}, cv=2
    ).fit(X, Y),
    "threshold in a stack": lambda: ensemble.StackingClassifier(
        [("only", logistic())], FixedThresholdClassifier(LogisticRegression(), threshold=0.75), cv=2
    ).fit(X, Y),
    "threshold on log-odds": lambda: FixedThresholdClassifier(
        logistic(), threshold=1.0, pos_label=0, response_method="decision_function"
    ).fit(X, Y),
    "threshold on a margin": lambda: FixedThresholdClassifier(scaled(LinearSVC()), threshold=0.2).fit(X, Y),
}


@cache
def fitted(kind):
    return KINDS[kind]()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rule", ["own", "wrapped", "job's"])
def test_approved_is_what_the_model_accepts_and_it_accepts_all_advice(kind, rule):
    random = np.random.default_rng(list(f"{kind} {rule}".encode()))
    model = fitted(kind)
    favourable = int(random.integers(2))
    threshold = float(random.choice([0.25, 0.4, 0.5, 0.6, 0.75]))
    keys = {}
    if rule == "wrapped":
        positive = int(random.integers(2))
        model = FixedThresholdClassifier(FrozenEstimator(model), threshold=threshold, pos_label=positive).fit(X, Y)
    elif rule == "job's":
        keys["threshold"] = threshold

    def accepts(rows):
        rows = rows[NUMBERS]
        if rule != "job's":
            return model.predict(rows) == favourable
        if hasattr(model, "predict_proba"):
            return model.predict_proba(rows)[:, favourable].astype(float) >= threshold
        return expit(model.decision_function(rows) * (1 if favourable else -1)) >= threshold

    people = zoo.population(25, int(random.integers(2, 1000)))[list(random.permutation(NUMBERS))]
    train = TRAIN[list(random.permutation(TRAIN.columns))]
    actions = {"income": {"step": 2}, "hours": {"step": 5}}
    adviser = prepare(model, **KEYS | keys | {"train": train, "favourable": favourable, "actions": actions})
    result = adviser.advise(people)
    assert_decides_as(accepts, result, people)
    assert (adviser.problem.model.scores(X) >= adviser.problem.model.threshold).tolist() == accepts(X).tolist()

    # Every proof holds against all the allowed points.
    moves = np.array([(2 * a, 5 * b) for a in range(-40, 41) for b in range(-10, 11)])
    advice = result.advice
    for row in advice.index[advice["proved"] | (advice["status"] == "impossible")][:3]:
        points = people.loc[[row] * len(moves)]
        points[["income", "hours"]] += moves
        is_allowed = points["income"].between(10, 89) & points["hours"].between(10, 59)
        costs = (np.abs(moves) / X[["income", "hours"]].std().to_numpy()).sum(axis=1)
        least = costs[is_allowed.to_numpy() & accepts(points)].min(initial=np.inf)
        assert np.nan_to_num(advice["cost"][row], nan=np.inf) == pytest.approx(least)


@pytest.mark.parametrize(
    ("kind", "threshold", "engine"),
    [
        ("threshold in a pipeline", 0.3, "linear"),
        ("threshold in a search", 0.7, "linear"),
        ("threshold on log-odds", expit(-1), "linear"),
        ("even vote", 0.5, "trees"),
        ("catboost's threshold", 0.7, "trees"),
    ],
)
def test_a_wrapped_model_is_converted_and_keeps_its_probabilities(kind, threshold, engine):
    adviser = prepare(fitted(kind), **KEYS)
    advice = adviser.advise(PEOPLE).advice
    assert adviser.problem.settings.threshold == pytest.approx(threshold)
    assert adviser.about()["engine"] == engine
    np.testing.assert_allclose(advice["score"], fitted(kind).predict_proba(PEOPLE)[:, 1])
    assert engine == "beam" or advice["proved"][advice["status"] == "advised"].all()


def test_a_tied_vote_is_refused_unless_the_job_says_otherwise():
    model = fitted("even vote")
    people = zoo.population(200, 2)[NUMBERS]
    tied = people[model.predict_proba(people)[:, 1] == 0.5]
    assert len(tied) > 5
    assert "approved" not in set(advised(model, tied).advice["status"])
    assert set(advised(model, tied, threshold=0.5).advice["status"]) == {"approved"}
    assert set(advised(model, tied, favourable=0).advice["status"]) == {"approved"}


def test_a_predict_of_the_users_own_is_said_to_decide():
    model = prepare(fitted("own predict"), **KEYS).problem.model
    assert model.threshold == 0.65
    assert "`predict` decides" in model.notes[0]


def test_a_predict_that_gives_no_class_is_refused():
    class Scoring(LogisticRegression):
        def predict(self, rows):
            return self.predict_proba(rows)[:, 1]

    model = Scoring(max_iter=500).fit(X, Y)
    with pytest.raises(InputError, match=r"something other than its classes.*give a `threshold`"):
        advised(model)
    assert_decides_as(lambda rows: model.predict(rows) >= 0.6, advised(model, threshold=0.6))


def test_another_model_is_judged_by_its_own_decision_and_its_own_column_order():
    backwards = zoo.ESTIMATORS["lightgbm"](0).fit(X[NUMBERS[::-1]], Y)
    other = FixedThresholdClassifier(FrozenEstimator(backwards), threshold=0.8).fit(X[NUMBERS[::-1]], Y)
    bound = bind(adapt(other), prepare(fitted("logistic"), **KEYS).problem.model.sample)
    assert (bound.scores(X) >= bound.threshold).tolist() == (other.predict(X[NUMBERS[::-1]]) == 1).tolist()
    assert bound.scorer is not bound
    assert bound.judged_at(0.3).threshold == 0.3
    assert bind(adapt(other), prepare(fitted("logistic"), **KEYS, threshold=0.4).problem.model.sample).threshold == 0.4
    wider = LogisticRegression(max_iter=500).fit(X.assign(savings=0), Y)
    with pytest.raises(InputError, match="versions: it reads the column 'savings'"):
        bind(adapt(wider), bound.sample, "versions")


def test_tau_counts_a_change_of_threshold():
    model = fitted("logistic")
    stricter = FixedThresholdClassifier(FrozenEstimator(model), threshold=0.6).fit(X, Y)
    tau = measure_tau(model, stricter, **KEYS)
    assert tau.tau == pytest.approx(0.1)
    assert tau.on_train.flipped == np.mean(model.predict(X) != stricter.predict(X)) > 0
    assert measure_tau(model, stricter, **KEYS, threshold=0.5).tau == 0
    with pytest.raises(InputError, match=r"threshold \+ tau is above 1"):
        prepare(stricter, **KEYS, tau=0.45)


@pytest.mark.parametrize("is_classifier", [False, True])
def test_advice_suits_a_booster_that_stopped_early_with_and_without_its_last_trees(is_classifier, tmp_path):
    later = zoo.population(200, 3)
    model = xgboost.XGBClassifier(n_estimators=60, early_stopping_rounds=15, n_jobs=1)
    booster = model.fit(X, Y, eval_set=[(later[NUMBERS], later["paid"])], verbose=False).get_booster()
    (model if is_classifier else booster).save_model(tmp_path / "model.json")
    readings = [lambda rows: booster.predict(xgboost.DMatrix(rows)) >= 0.5, lambda rows: model.predict(rows) == 1]
    people = zoo.population(80, 2)[NUMBERS]
    assert (readings[0](people) != readings[1](people)).any()
    result = advised(load_model(tmp_path / "model.json"), people)
    assert_decides_as(readings[is_classifier], result, people)
    assert readings[not is_classifier](result.counterfactuals[NUMBERS]).all()
    assert len(result.counterfactuals) > 0.7 * (result.advice["status"] != "approved").sum()


GRADES = pd.cut(X["income"] - 4 * X["debt"] + X["hours"], [-99, 55, 75, 95, 999], labels=list("DCBA")).astype(str)
GRADED = {"train": X.assign(grade=GRADES), "target": "grade"}


@pytest.mark.parametrize("favourable", ["B", ["A", "B"]])
@pytest.mark.parametrize("make", [logistic, RidgeClassifier, lambda: zoo.ESTIMATORS["forest"](0), catboost])
def test_among_grades_the_predicted_class_decides(make, favourable):
    model = make().fit(X, GRADES)
    adviser = prepare(model, **KEYS | GRADED | {"favourable": favourable})
    assert_decides_as(lambda rows: np.isin(model.predict(rows), favourable), adviser.advise(PEOPLE))
    refused = "'A', 'C', 'D'" if favourable == "B" else "'C', 'D'"
    assert f"Not listed, so refused: {refused}." in adviser.problem.model.notes[0]


def test_with_a_threshold_the_favourable_grades_add_up():
    model = logistic().fit(X, GRADES)
    result = advised(model, **GRADED, favourable=["A", "B"], threshold=0.8)
    assert_decides_as(lambda rows: model.predict_proba(rows)[:, :2].sum(axis=1) >= 0.8, result)
    with pytest.raises(InputError, match="lists every outcome"):
        advised(model, **GRADED, favourable=list("ABCD"))


def test_a_model_trained_here_takes_several_favourable_outcomes():
    listed = advised("logistic", **GRADED, favourable=["A", "B"])
    merged = advised("logistic", train=X.assign(paid=GRADES.isin(["A", "B"]).astype(int)))
    pd.testing.assert_frame_equal(listed.advice, merged.advice)


def test_a_network_with_three_outputs():
    network = torch.nn.Linear(4, 3).double().requires_grad_(False)
    network.weight[:] = torch.tensor([[-0.1, 0, 0, 0], [0, 0, 0, 0], [0.1, 0, 0, 0]])
    network.bias[:] = torch.tensor([3.05, 0, -6.05])

    def predicted(rows):
        return network(torch.tensor(rows.to_numpy(float))).argmax(dim=1).numpy()

    train = X.assign(paid=predicted(X))
    assert_decides_as(lambda rows: predicted(rows) == 2, advised(network, train=train, favourable=2))
    with pytest.raises(InputError, match="code the target as 0 to 2"):
        advised(network, train=train.assign(paid=train["paid"] + 1), favourable=2)


def test_a_model_that_is_upside_down_is_refused():
    with pytest.raises(InputError, match=r"lower than the others; it should give P\(favourable\)"):
        advised(lambda rows: fitted("logistic").predict_proba(rows)[:, 0])
    for model in (logistic().fit(X, 1 - Y), zoo.ESTIMATORS["lightgbm"](0).fit(X, 1 - Y).booster_):
        with pytest.raises(InputError, match="the other way round"):
            advised(model)


def test_a_rare_outcome_still_shows_that_a_function_is_upside_down():
    random = np.random.default_rng(0)
    train = pd.DataFrame({"income": random.normal(size=20_000), "hours": 1})
    train["paid"] = (random.random(len(train)) > expit(-5.5 - train["income"] / 2)).astype(int)
    with pytest.raises(InputError, match="lower than the others"):
        prepare(lambda rows: expit(-5.5 - rows["income"] / 2), **KEYS | {"train": train, "actions": {}})


def test_recoded_labels_are_not_guessed_without_evidence():
    model = fitted("bare xgboost")
    with pytest.raises(InputError, match="only as 0 and 1"):
        advised(model, target=None, favourable="approved")
    with pytest.raises(InputError, match="do not show which one is 'good'"):
        advised(model, train=pd.concat([X.assign(paid="good"), X.assign(paid="bad")]), favourable="good")


def test_grades_that_were_numbered_from_0_for_training_are_not_taken_for_the_tables_own():
    numbers = GRADES.map({"A": 1, "B": 2, "C": 3, "D": 4})
    model = zoo.ESTIMATORS["xgboost"](0).fit(X, numbers - 1)
    with pytest.raises(InputError, match="code the target as 0 to 3"):
        advised(model, train=X.assign(paid=numbers), favourable=[1, 2])
    result = advised(model, train=X.assign(paid=numbers - 1), favourable=[0, 1])
    assert_decides_as(lambda rows: model.predict(rows) <= 1, result)


def test_a_refit_that_learnt_nothing_keeps_todays_coding_of_the_labels():
    train = X.assign(paid=Y.map({1: "good", 0: "poor"}))
    today = prepare(logistic().fit(X, 1 - Y), **KEYS | {"train": train, "favourable": "good"}).problem.model
    blank = logistic().fit(X * 0, 1 - Y)
    assert bind(adapt(blank), today.sample, "refit").output == today.output == 0


@pytest.mark.parametrize(("good", "bad"), [(1, 0), (True, False), ("good", "bad")])
def test_an_object_of_the_users_own_with_predict_and_no_classes(good, bad):
    class Scorecard:
        def predict_proba(self, rows):
            return fitted("logistic").predict_proba(rows)

        def predict(self, rows):
            return np.where(self.predict_proba(rows)[:, 1] > 0.7, good, bad)

    result = advised(Scorecard(), train=X.assign(paid=Y.map({1: good, 0: bad})), favourable=good)
    assert_decides_as(lambda rows: Scorecard().predict(rows) == good, result)
