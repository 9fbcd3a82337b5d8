"""Grades, points and prices: from the promise to the report and the monitor, in the model's own unit."""

import json
from dataclasses import replace

import joblib
import numpy as np
import pytest

from recourse_core import InputError, advise, load_adviser, prepare
from recourse_core.job import Job
from recourse_core.models.acceptance import Acceptance
from tests.models.graded_loans import ACTIONS, COLUMNS, KINDS, PRICE, lending_club, linear_price, made_up
from tests.monitor import bank

pytestmark = pytest.mark.filterwarnings("ignore")
TRAIN = made_up(1_000, 0)
PEOPLE = made_up(30, 1)[COLUMNS]
KEYS = {"train": TRAIN, "columns": COLUMNS, "actions": ACTIONS}
QUICK_PROMISE = {"invalidation": 0.25, "refits": 4}
PRICE_MODEL = linear_price(TRAIN)


def tables(source):
    """Today's training rows, the next model's, and applicants."""
    if source == "made up":
        return TRAIN, made_up(1_000, 2), PEOPLE
    rows = lending_club()
    return rows[:4_000], rows[4_000:8_000], rows.loc[8_000:8_059, COLUMNS].reset_index(drop=True)


def kind_for(name, source):
    """Few of Lending Club's loans went bad, and its scorecard has another scale."""
    kind = KINDS[name]
    is_shifted = (name, source) == ("points", "real")
    return replace(kind, keys=kind.keys | {"accept": {"at_least": 515}}) if is_shifted else kind


def priced(model=PRICE_MODEL, **keys):
    return advise(model, PEOPLE, **KEYS | PRICE | {"invalidation": None} | keys)


@pytest.mark.parametrize("source", ["made up", "real"])
@pytest.mark.parametrize("name", KINDS)
def test_promised_advice_is_what_the_model_itself_accepts(name, source):
    kind = kind_for(name, source)
    train, _, people = tables(source)
    model = kind.fit(train)
    keys = KEYS | kind.keys | QUICK_PROMISE | {"train": train, "refit": kind.fit if kind.needs_refit else None}
    result = advise(model, people, **keys)
    advice = result.advice
    assert (advice["status"] == "approved").tolist() == kind.accepts(model, people).tolist()
    assert (advice["status"] == "advised").sum() >= 3
    assert kind.accepts(model, result.counterfactuals).all()
    assert advice.loc[advice["status"] == "advised", "reasons"].map(len).mean() >= 1
    if "accept" in kind.keys or "threshold" in kind.keys:
        np.testing.assert_allclose(advice["score"], np.ravel(kind.outputs(model, people)), rtol=1e-6)
        advised = np.ravel(kind.outputs(model, result.counterfactuals[COLUMNS]))
        np.testing.assert_allclose(advice["advised_score"].dropna(), advised, rtol=1e-6)


@pytest.mark.parametrize("source", ["made up", "real"])
@pytest.mark.parametrize(("name", "rule"), [("grades", "A"), ("linear price", "12.5 or less"), ("points", " or more")])
def test_a_run_is_reported_and_monitored_by_the_models_own_rule(name, rule, source, tmp_path):
    kind = kind_for(name, source)
    train, later, people = tables(source)
    # The next model learns from worse loans, so that it refuses some of the advice.
    worse = later.assign(revol_util=later["revol_util"] * 0.6, inq_last_6mths=later["inq_last_6mths"] // 2)
    for file, rows in (("today", train), ("next", worse)):
        joblib.dump(kind.fit(rows), tmp_path / f"{file}.joblib")
    train.to_parquet(tmp_path / "loans.parquet")
    people.to_parquet(tmp_path / "people.parquet")
    places = {"train": "loans.parquet", "applicants": "people.parquet", "model": "today.joblib"}
    keys = KEYS | kind.keys | QUICK_PROMISE | {key: str(tmp_path / file) for key, file in places.items()}
    run = bank.advise(Job.model_validate(keys), tmp_path / "runs" / "today", shard_rows=100)
    assert rule in (run / "report.html").read_text()

    checker = bank.Bank(tmp_path)
    checker.monitor("check", str(tmp_path / "next.joblib"))
    checked = checker.table("check/invalidation")
    issued = checker.table(run / "counterfactuals")
    following = joblib.load(tmp_path / "next.joblib")
    assert checked["still_valid"].tolist() == kind.accepts(following, issued).tolist()
    assert not checked["still_valid"].all()
    if "accept" in kind.keys:
        np.testing.assert_allclose(checked["new_score"], kind.outputs(following, issued[COLUMNS]))
        assert "log-odds" not in (checker.folder / "checks/check/report.html").read_text()
        assert json.loads((run / "manifest.json").read_text())["about"]["threshold"] in (12.5, 580, 515)


def test_the_promise_on_a_price_holds_under_fresh_fits_and_is_not_idle():
    people = made_up(150, 1)[COLUMNS]
    fresh = [linear_price(made_up(1_000, seed)) for seed in range(100, 140)]
    lost = []
    for seed in range(4):
        train = made_up(1_000, seed + 10)
        result = advise(linear_price(train), people, **KEYS | PRICE | {"train": train}, invalidation=0.2, refits=20)
        advised = result.counterfactuals[
            result.counterfactuals["row"].isin(result.advice.query("status == 'advised'")["row"])
        ]
        lost.append(np.mean([model.predict(advised[COLUMNS]) > 12.5 for model in fresh]))
    # Without the promise, half would be lost.
    assert 0.02 < np.mean(lost) < 0.3


def test_the_cheapest_price_advice_is_proved_and_equals_brute_force():
    actions = {"revol_util": {"direction": "down", "step": 5}, "inq_last_6mths": {"direction": "down"}}
    advice = priced(actions=actions).advice
    steps = np.array([(5 * util, inquiries) for util in range(21) for inquiries in range(8)])
    costs = steps @ (1 / TRAIN[list(actions)].std().to_numpy())
    for row in advice[advice["status"] != "approved"].itertuples():
        tried = PEOPLE.iloc[[row.row] * len(steps)].copy()
        tried[list(actions)] -= steps
        is_allowed = (tried[list(actions)] >= TRAIN[list(actions)].min()).all(axis=1).to_numpy()
        accepted = costs[is_allowed & (PRICE_MODEL.predict(tried) <= 12.5)]
        assert (row.status == "impossible") == (not len(accepted))
        if len(accepted):
            assert row.proved
            assert row.cost == pytest.approx(accepted.min())


def test_tau_and_margin_are_in_the_models_unit_and_the_unit_changes_nothing_else():
    def in_basis_points(people):
        return -100 * PRICE_MODEL.predict(people)

    keys = {"invalidation": 0.1, "refits": 0, "actions": {"revol_util": {"step": 0.1}}}
    percent = priced(PRICE_MODEL.predict, tau=1.5, margin=0.25, **keys).advice
    points = priced(in_basis_points, accept={"at_least": -1250}, tau=150, margin=25, **keys).advice
    advised = percent.loc[percent["status"] == "advised", "advised_score"]
    assert len(advised) > 3
    assert advised.between(12.5 - 1.75 - 0.02, 12.5 - 1.75).all()
    assert points["status"].tolist() == percent["status"].tolist()
    np.testing.assert_allclose(points["advised_score"], -100 * percent["advised_score"])


@pytest.mark.parametrize(("accept", "sign"), [({"at_least": 605}, 1), ({"at_most": -605}, -1)])
def test_whole_points_at_the_very_threshold_are_accepted(accept, sign):
    def points(people):
        return sign * (615 - 5 * people["inq_last_6mths"]).astype(np.float32)

    people = PEOPLE[:3].assign(inq_last_6mths=[2, 3, 5])
    advice = advise(points, people, **KEYS, accept=accept, invalidation=None).advice
    assert advice["status"].iloc[0] == "approved"
    assert advice["advised_score"].tolist()[1:] == [sign * 605] * 2


def test_a_saved_adviser_keeps_its_unit(tmp_path):
    adviser = prepare(PRICE_MODEL, **KEYS | PRICE | QUICK_PROMISE)
    adviser.save(tmp_path / "adviser")
    figures = ["status", "score", "advised_score", "cost"]
    assert (
        load_adviser(tmp_path / "adviser").advise(PEOPLE).advice[figures].equals(adviser.advise(PEOPLE).advice[figures])
    )


@pytest.mark.parametrize(
    ("model", "keys", "message"),
    [
        (PRICE_MODEL, {"accept": None, "target": "good", "favourable": 1}, "accept: {at_least"),
        (PRICE_MODEL.predict, {"accept": None, "target": "good", "favourable": 1}, "accept: {at_least"),
        (PRICE_MODEL, {"accept": {"at_least": 12}, "target": "good", "favourable": 1}, "use `at_most`"),
        (KINDS["grades"].fit(TRAIN), {}, "threshold"),
        ("logistic", {"target": "good", "favourable": 1}, "gives probabilities"),
        (lambda people: np.full(len(people), 7.0), {}, "the same amount, 7,"),
        (lambda people: people[COLUMNS[:2]], {}, "one amount a row, but gives 2"),
        (PRICE_MODEL, {"target": "grade"}, "numbers or two outcomes"),
        (PRICE_MODEL, {"bound": "theorem-12", "tau": 0.5}, "about probabilities"),
    ],
)
def test_an_accept_that_does_not_fit_the_model_is_refused(model, keys, message):
    with pytest.raises(InputError, match=message):
        priced(model, **keys)


def test_an_accept_in_another_unit_is_pointed_out():
    notes = prepare(PRICE_MODEL, **KEYS | PRICE | {"accept": {"at_most": 0.125}}, invalidation=None).about()["notes"]
    assert any("none of them are accepted at 0.125 or less" in note for note in notes)


@pytest.mark.parametrize(
    ("acceptance", "score", "text"),
    [
        (Acceptance(0.5), 0.6251, "62.5%"),
        (Acceptance(0.5 + 1e-9), 0.49996, "49.996%"),
        (Acceptance(605, "at_least"), 604, "604"),
        (Acceptance(12.5, "at_most"), 12.500004, "12.500004"),
        (Acceptance(2e6, "at_most"), 1_234_567.8, "1,234,568"),
    ],
)
def test_a_score_is_written_in_its_unit_and_never_rounded_across_the_threshold(acceptance, score, text):
    assert acceptance.text(score) == text
