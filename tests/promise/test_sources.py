"""The promise under each source of updates."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from recourse_core import InputError, advise, prepare
from recourse_core.advice.problem import problem_for
from recourse_core.job import Settings
from tests.support import zoo

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

LINE = pd.DataFrame({"x": np.linspace(-5, 5, 101) + 0.01})
PERSON = pd.DataFrame({"x": [-3.0]})
LABELS = {"target": "paid", "favourable": 1}
ACTIONS = {"income": {"direction": "up", "max": 150}, "debt": {"direction": "down"}, "hours": {"max_change": 10}}


def cut_at(edge):
    return zoo.with_score("linear", LINE, {"x": 1}, -edge)


def with_versions(edges, most=5, **keys):
    versions = [cut_at(edge) for edge in edges]
    return advise(cut_at(0), PERSON, train=LINE, favourable=1, actions={"x": {"max": most}}, versions=versions, **keys)


def drifting(count, seed, shift):
    rows = zoo.population(count, seed)[["income", "debt", "hours"]]
    odds = (rows["income"] - 50) / 10 - rows["debt"] / 4 - shift
    return rows.assign(paid=(np.random.default_rng(seed).random(count) < expit(odds)).astype(int))


def lost(result, model):
    rows = result.counterfactuals[result.advice["status"][result.counterfactuals["row"]].to_numpy() == "advised"]
    return np.mean(model.predict_proba(rows[["income", "debt", "hours"]])[:, 1] < 0.5)


def logistic(rows):
    return LogisticRegression().fit(rows[["income", "debt", "hours"]], rows["paid"])


@pytest.mark.parametrize(("count", "rank"), [(19, 19), (38, 38), (39, 38), (59, 57)])
def test_advice_takes_the_first_candidate_past_the_conformal_rank(count, rank):
    edges = np.append(np.linspace(-1, 0.4, count - 3), [0.9, 1.6, 2.8])
    result = with_versions(np.random.default_rng(0).permutation(edges))
    assert edges[rank - 1] <= result.counterfactuals["x"].item() <= 1.21 * edges[rank - 1]
    assert result.advice["invalidation_bound"].item() == pytest.approx((count + 1 - rank) / (count + 1))


def test_exchangeable_models_refuse_at_the_stated_rate_at_the_smallest_legal_sample():
    random = np.random.default_rng(0)
    risks = []
    for _ in range(150):
        edges = random.normal(0, 0.3, 4)
        risks.append(stats.norm.sf(with_versions(edges, invalidation=0.2).counterfactuals["x"].item(), 0, 0.3))
    assert 0.14 < np.mean(risks) < 0.2 + 2 * stats.sem(risks)


def test_advice_that_too_many_versions_refuse_is_fragile_with_a_clopper_pearson_limit():
    advice = with_versions([0.0] * 14 + [3.0] * 5, most=2).advice.iloc[0]
    assert advice["status"] == "fragile"
    assert advice["invalidation_bound"] == pytest.approx(
        stats.binomtest(5, 19, alternative="less").proportion_ci().high
    )


def test_too_few_versions_give_no_probability():
    result = with_versions([0.2, 1.0, -1.0])
    assert result.counterfactuals["x"].item() >= 1
    assert np.isnan(result.advice["invalidation_bound"].item())
    assert "all 3 given model versions" in result.advice["covers"].item()


@pytest.mark.parametrize("kind", ["linear", "network", "function"])
def test_tau_asks_for_threshold_plus_tau(kind):
    model = zoo.with_score(kind, LINE, {"x": 1}, 0)
    keys = {"train": LINE, "favourable": 1, "tau": 0.2, "threshold": 0.6}
    result = advise(model, PERSON, actions={"x": {}}, **keys)
    # The column has two decimals.
    assert result.counterfactuals["x"].item() == np.ceil(100 * logit(0.8)) / 100
    assert result.advice["advised_score"].item() >= 0.8
    assert result.advice[["status", "invalidation_bound"]].iloc[0].tolist() == ["advised", 0]
    assert advise(model, PERSON, actions={"x": {"max": 1}}, **keys).advice["status"].item() == "fragile"


@pytest.mark.parametrize(("kind", "repeats"), [("logistic", 60), ("mlp", 20)])
def test_retraining_on_fresh_rows_loses_about_what_was_promised(kind, repeats):
    keys = LABELS | {"training": {"hidden": [8], "steps": 150}}
    rates = []
    cheapest = []
    for repeat in range(repeats):
        train, people, *fresh = (drifting(500, 10 * repeat + part, 0) for part in range(6))
        following = [
            problem_for(kind, rows, Settings(**keys, seed=at + 99)).model.adapter.model for at, rows in enumerate(fresh)
        ]
        for found, target in ((rates, 0.1), (cheapest, None))[: 1 + (repeat < 8)]:
            result = advise(
                kind, people[:60], train=train, actions=ACTIONS, invalidation=target, refits=29, seed=repeat, **keys
            )
            found.append(np.mean([lost(result, model) for model in following]))
    assert 0.04 - 2 * stats.sem(rates) < np.mean(rates) < 0.1 + 2 * stats.sem(rates)
    assert np.mean(rates) < np.mean(cheapest) / 2


def test_only_recent_rows_cover_drift():
    train = drifting(1500, 0, 0)
    recent = drifting(1500, 1, 1.5)
    later = drifting(30_000, 2, 1.5)
    keys = {"train": train, "actions": ACTIONS, "refits": 19} | LABELS
    blind = advise("logistic", train[:100], **keys)
    aware = advise("logistic", train[:100], recent=recent, **keys)
    assert lost(blind, logistic(later)) > 0.9
    assert lost(aware, logistic(later)) <= 0.05
    assert blind.advice["covers"].dropna().str.endswith("Drift is not covered").all()
    assert aware.advice["covers"].dropna().str.endswith("drift like that in the recent rows").all()


def test_advice_suits_every_slice():
    parts = [drifting(1500, seed, shift).assign(region=seed) for seed, shift in enumerate([-1, 0, 1.5])]
    keys = {"columns": ["income", "debt", "hours"], "slices": "region", "actions": ACTIONS, "refits": 19}
    result = advise("logistic", parts[0][:100], train=pd.concat(parts), **keys, **LABELS)
    assert lost(result, logistic(parts[2])) <= 0.05


def years(shifts, first_seed=0):
    parts = (drifting(400, first_seed + year, shift) for year, shift in enumerate(shifts))
    return pd.concat([part.assign(year=f"20{10 + year}-06-30") for year, part in enumerate(parts)])


def test_a_time_column_covers_drift_that_goes_on_at_its_past_pace():
    shifts = 0.25 * np.arange(13) - 1.5
    train = years(shifts[:9])
    later = logistic(years(shifts[9:12], 50))
    keys = {"train": train, "actions": ACTIONS, "columns": list(ACTIONS)} | LABELS
    adviser = prepare("logistic", time="year", **keys)
    result = adviser.advise(train[:150])
    assert adviser.about()["backtest"]["passed"] and adviser.about()["backtest"]["rate"] <= 0.05
    assert result.advice["covers"].dropna().str.contains("latest rows by year").all()
    assert (result.advice["status"] == "advised").sum() > 50 and lost(result, later) <= 0.05
    assert lost(advise("logistic", train[:150], **keys), later) > 0.9


def test_a_promise_that_fails_its_backtest_is_not_made():
    # What the lender wants turns around every three years, so no amount of a change is safe.
    train = years([0] * 9)
    train["paid"] ^= (train["year"].str[:4].astype(int) - 2010) // 3 % 2
    adviser = prepare("logistic", train=train, time="year", actions=ACTIONS, **LABELS)
    advice = adviser.advise(train[:50]).advice.dropna(subset="cost")
    assert not adviser.about()["backtest"]["passed"]
    assert set(advice["status"]) == {"fragile"} and advice["invalidation_bound"].isna().all()
    assert advice["covers"].str.contains("backtest").all()


def test_a_margin_makes_advice_safer_and_dearer():
    keys = {"train": drifting(500, 0, 0), "actions": ACTIONS, "refits": 19} | LABELS
    plain, careful = (advise("logistic", keys["train"][:50], margin=margin, **keys).advice for margin in (0, 0.7))
    assert (logit(careful["advised_score"]) - logit(plain["advised_score"])).mean() == pytest.approx(0.7, abs=0.25)


@pytest.mark.parametrize("kind", ["relu", "gradient", "forest", "histogram", "xgboost", "lightgbm"])
def test_estimators_are_refitted_by_cloning(kind):
    train = zoo.population(500, 0)
    model = zoo.pipeline(kind, train)
    result = advise(model, train[:40], train=train, actions=ACTIONS, invalidation=0.2, refits=9, **LABELS)
    advised = result.advice.query("status == 'advised'")
    assert len(advised) > 5
    assert (advised["invalidation_bound"] == 0.2).all()
    assert advised["cost"].mean() > advised["cheapest_cost"].mean()
    assert (zoo.scoring(model)(result.counterfactuals) >= 0.5).all()


def test_one_small_tree_gets_no_promise_since_its_refits_void_even_its_safest_advice():
    train = zoo.population(500, 0)
    advice = advise(zoo.pipeline("tree", train), train[:40], train=train, actions=ACTIONS, **LABELS).advice
    assert set(advice["status"]) == {"approved", "fragile"}


def test_the_refit_function_gets_labelled_rows_and_fresh_seeds():
    train = drifting(400, 0, 0)
    calls = []

    def refit(rows, seed):
        calls.append((seed, list(rows)))
        return zoo.black_box(logistic(rows))

    result = advise(
        zoo.black_box(logistic(train)), train[:20], train=train, actions=ACTIONS, refit=refit, refits=19, **LABELS
    )
    assert set(result.advice["invalidation_bound"].dropna()) == {0.05}
    assert len({seed for seed, _ in calls}) == len(calls) > 19
    assert calls[0][1] == list(train)


def test_a_model_that_cannot_be_refitted_is_told_the_choices():
    train = drifting(400, 0, 0)
    with pytest.raises(InputError, match=r"cannot be refitted.*`refit`.*`tau`.*`versions`.*`invalidation`"):
        advise(zoo.black_box(logistic(train)), train, train=train, actions=ACTIONS, **LABELS)


def test_refits_that_do_not_resemble_the_model_are_refused():
    with pytest.raises(InputError, match="differently from today's model"):
        prepare(logistic(drifting(400, 0, -4)), train=drifting(400, 1, 0), actions=ACTIONS, refits=19, **LABELS)
