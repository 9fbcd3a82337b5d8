"""Kinds of fault that users of other recourse tools have reported, on every kind of model that each applies to."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from recourse_core import InputError, advise, prepare
from recourse_core.advice.tally import Tally
from recourse_core.search.methods import METHODS
from tests.support import oracle, zoo

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

EXACT = ["linear", "network", "autograd", "function"]
every_kind = pytest.mark.parametrize("kind", [*EXACT, "forest", "xgboost", "lightgbm"])
every_pipeline = pytest.mark.parametrize("kind", ["logistic", "relu", "forest", "lightgbm", "function"])
INCOMES = pd.DataFrame({"income": np.arange(0, 100_001, 100)})
UP = {"income": {"direction": "up"}}
UP_IN_ONES = {"income": UP["income"] | {"precision": 1}}
LOANS = zoo.population(600, 0)


def cheapest(model, people, train, actions, **keys):
    return advise(
        model, pd.DataFrame(people), train=train, actions=actions, **({"favourable": 1, "invalidation": None} | keys)
    )


def lender(kind, train=INCOMES):
    """Accepts with probability sigmoid((income - 50000) / 5000)."""
    return zoo.with_score(kind, train, dict.fromkeys(train, 0) | {"income": 1 / 5000}, -10)


def fitted(kind, train, **keys):
    return (
        zoo.black_box(zoo.pipeline("logistic", train, **keys))
        if kind == "function"
        else zoo.pipeline(kind, train, **keys)
    )


def table(**ranges):
    random = np.random.default_rng(0)
    return pd.DataFrame({name: random.integers(low, high + 1, 2000) for name, (low, high) in ranges.items()})


def is_accepted(model, result):
    return len(result.counterfactuals) > 0 and (zoo.scoring(model)(result.counterfactuals) >= 0.5).all()


@every_kind
def test_01_rounding_comes_before_the_check(kind, tmp_path):
    train = pd.DataFrame({"util": np.linspace(0.2, 0.45, 251)})
    model = zoo.with_score(kind, train, {"util": -100}, 29.6)
    cheapest(model, {"util": [0.4]}, train, {"util": {"step": 0.01}}).counterfactuals.to_parquet(tmp_path / "out")
    assert pd.read_parquet(tmp_path / "out")["util"].tolist() == [0.29]
    assert zoo.scoring(model)(pd.read_parquet(tmp_path / "out")) >= 0.5


@pytest.mark.parametrize(
    ("kind", "method"),
    [
        *((kind, "nearest") for kind in [*EXACT, "xgboost"]),
        *((kind, method) for kind in ("linear", "network") for method in METHODS if method != "nearest"),
    ],
)
def test_02_a_fixed_column_stays(kind, method):
    train = table(age=(18, 90), income=(0, 100))
    model = zoo.with_score(kind, train, {"age": 0.2, "income": 0.08}, -12)
    train["paid"] = (np.random.default_rng(0).random(2000) < zoo.scoring(model)(train)).astype(int)
    starts = [{"start": start} for start in ("self", "mean", "random", "noise")] if method == "wachter" else [{}]
    for options in [{"graph": {"income": ["age"]}}] if method == "mint" else starts:
        people = {"age": [40, 45], "income": [20, 10]}
        result = cheapest(
            model, people, train, {"income": {}}, target="paid", method={"name": method, "options": options}
        )
        assert result.counterfactuals["age"].tolist() == [40, 45]
        assert is_accepted(model, result)


@every_kind
def test_03_limits_hold(kind):
    result = cheapest(lender(kind), {"income": [40000]}, INCOMES, {"income": {"direction": "up", "max": 45000}})
    assert result.advice["status"].tolist() == ["impossible"]
    with pytest.raises(InputError, match=r"actions\.income: min 9 is above max 5"):
        cheapest(lender(kind), {"income": [40000]}, INCOMES, {"income": {"min": 9, "max": 5}})
    with pytest.raises(InputError, match=r"'incme'.*'income'"):
        cheapest(lender(kind), {"income": [40000]}, INCOMES, {"incme": {}})


@every_kind
def test_04_an_own_value_outside_the_limits_goes_no_further_out(kind):
    train = table(hours=(0, 99), income=(0, 100))
    actions = {"hours": {"min": 20, "max": 60, "weight": 0.1}, "income": {}}
    person = {"hours": [80], "income": [0]}
    likes_hours = zoo.with_score(kind, train, {"hours": 0.1, "income": 0.1}, -12)
    assert cheapest(likes_hours, person, train, actions).counterfactuals["hours"].item() <= 80
    minds_hours = zoo.with_score(kind, train, {"hours": -1, "income": 0}, 70.5)
    assert cheapest(minds_hours, person, train, actions).counterfactuals["hours"].item() == 70


@every_kind
@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_05_ages_stay_whole_and_keep_their_type(kind, dtype):
    train = pd.DataFrame({"age": np.tile(np.arange(18, 91), 20).astype(dtype)})
    result = cheapest(zoo.with_score(kind, train, {"age": 0.3}, -19.6), train[:73], train, {"age": {"direction": "up"}})
    assert result.counterfactuals["age"].dtype == dtype
    assert result.counterfactuals["age"].tolist() == [66] * 48


@every_kind
def test_06_unchanged_values_are_exact(kind):
    train = INCOMES.assign(a=16777216, b=np.arange(1001) % 7 * 10**9, c=np.arange(1001) % 5 * 40.5, d=2**60)
    person = pd.DataFrame({"income": [40000], "a": [16777217], "b": [3000000000], "c": [101.33], "d": [2**60 + 1]})
    result = cheapest(lender(kind, train), person, train, UP | {"b": {}, "c": {}})
    pd.testing.assert_frame_equal(result.counterfactuals[list("abcd")], person[list("abcd")], check_exact=True)
    assert [change["column"] for change in result.advice["changes"][0]] == ["income"]


@every_kind
@pytest.mark.parametrize("dtype", [int, bool])
def test_07_one_level_of_a_one_hot_group(kind, dtype):
    train = table(income=(0, 100), home=(0, 2))
    train = pd.concat(
        [train[["income"]], pd.DataFrame({"own": train.home == 1, "rent": train.home == 2}).astype(dtype)], axis=1
    )
    model = zoo.with_score(kind, train, {"income": 0.1, "own": 3, "rent": 2}, -8)
    people = train[train["income"] < 40].head(20)
    result = cheapest(
        model, people, train, {"income": {}, "home": {"weight": 0.1}}, rules={"one_hot": {"home": ["own", "rent"]}}
    )
    assert is_accepted(model, result)
    assert result.counterfactuals[["own", "rent"]].sum(axis=1).tolist() == [1] * 20
    assert result.counterfactuals["own"].dtype == dtype


@every_kind
def test_08_rules_across_columns_hold(kind):
    def complete(grid, person):
        grid = grid.assign(dti=grid.debt / grid.income, age=grid.age + grid.tenure - person.tenure)
        return grid[grid.late_90 <= grid.late_30]

    train = table(income=(20, 100), debt=(0, 50), tenure=(0, 20), age=(20, 60), late_30=(0, 5), late_90=(0, 5))
    train = train.assign(dti=train.debt / train.income, late_90=np.minimum(train.late_30, train.late_90))
    weights = {"income": 0.02, "debt": 0, "tenure": 0.2, "age": 0.01, "late_30": -1.5, "late_90": -0.1, "dti": -4}
    model = zoo.with_score(kind, train, weights, 0)
    rules = {
        "derived": {"dti": "debt / income"},
        "linked": [{"column": "tenure", "moves": "age"}],
        "require": ["late_90 <= late_30"],
        "max_changes": 2,
    }
    actions = {"income": {}, "debt": {}, "tenure": {"direction": "up"}, "late_30": {}, "late_90": {}}
    result = cheapest(model, train[:40], train, actions, rules=rules)
    after = result.counterfactuals
    before = result.applicants
    assert is_accepted(model, result)
    for _, person in train[:40][result.advice["status"] == "not_found"].iterrows():
        for pair in itertools.combinations(actions, 2):
            assert (
                oracle.brute_force(
                    zoo.scoring(model), train, person, {name: actions[name] for name in pair}, rules=complete
                )
                == np.inf
            )
    np.testing.assert_allclose(after.dti, after.debt / after.income, rtol=1e-12)
    assert (after.age - before.age).equals(after.tenure - before.tenure)
    assert (after.late_90 <= after.late_30).all()
    assert (after[list(actions)] != before[list(actions)]).sum(axis=1).max() == 2
    assert {change["column"] for changes in result.advice["changes"] for change in changes if change["follows"]} == {
        "age",
        "dti",
    }


@pytest.mark.parametrize("kind", EXACT)
@pytest.mark.parametrize(("threshold", "income"), [(0.2, 43069), (0.5, 50000), (0.8, 56932)])
def test_09_the_threshold_counts(kind, threshold, income):
    result = cheapest(lender(kind), {"income": [40000]}, INCOMES, UP_IN_ONES, threshold=threshold)
    assert result.counterfactuals["income"].tolist() == [income]


@pytest.mark.parametrize("kind", ["logistic", "tree", "lightgbm", "xgboost", "built-in"])
def test_10_labels_are_not_indices(kind):
    found = []
    for good, bad in [(1, 0), ("approved", "denied"), ("yes", "no"), (0, 1), (1, 2), (2, 1), (1, -1), (True, False)]:
        train = LOANS.assign(paid=LOANS["paid"].map({1: good, 0: bad}))
        # XGBoost takes only 0 and 1, so its users recode the labels, in sorted order.
        recoded = train.assign(paid=(train["paid"] == max(good, bad)).astype(int))
        model = "logistic" if kind == "built-in" else zoo.pipeline(kind, recoded if kind == "xgboost" else train)
        # Without a threshold, a tie would go to whichever label sorts first.
        found.append(
            cheapest(model, LOANS[:20], train, UP, target="paid", favourable=good, threshold=0.5).counterfactuals
        )
    assert len(found[0]) > 3
    for other in found[1:]:
        pd.testing.assert_frame_equal(other, found[0])


@pytest.mark.parametrize("is_opened", [True, False])
def test_11_the_model_sees_its_own_types(is_opened):
    train = table(kids=(0, 5), income=(0, 100), flag=(0, 1), home=(0, 2)).astype(
        {"kids": "int8", "income": "Int64", "flag": bool}
    )
    train["home"] = pd.Categorical.from_codes(train["home"], ["rent", "own", "family"])
    seen = []

    def features(rows):
        assert rows.dtypes.astype(str).tolist() == ["int8", "Int64", "bool", "category"]
        assert rows["home"].cat.categories.tolist() == ["rent", "own", "family"]
        seen.append(len(rows))
        return np.column_stack(
            [rows["income"].to_numpy(float) / 10, rows["flag"], rows["kids"], rows["home"].cat.codes == 1]
        )

    def function(rows):
        return expit(features(rows) @ [1, 2, -1, 2] - 6)

    model = (
        make_pipeline(FunctionTransformer(features), LogisticRegression()).fit(train, function(train) > 0.5)
        if is_opened
        else function
    )
    people = train[:30].assign(home=train["home"][:30].cat.reorder_categories(["family", "own", "rent"]))
    result = cheapest(model, people, train, {name: {"weight": 0.3} for name in train})
    assert set(result.advice["status"]) == {"approved", "advised"}
    assert result.counterfactuals.drop(columns="row").dtypes.equals(people.dtypes)
    assert result.counterfactuals["home"].cat.categories.tolist() == ["family", "own", "rent"]


@pytest.mark.parametrize("kind", ["logistic", "relu", "forest", "xgboost"])
@pytest.mark.parametrize("is_declared", [True, False])
def test_12_codes_are_not_numbers(kind, is_declared):
    random = np.random.default_rng(0)
    train = pd.DataFrame({"grade": random.choice([1, 2, 5], 900), "postcode": random.choice(["01", "1"], 900)})
    good = ((train["grade"] > 2) & (train["postcode"] == "01")).astype(int)
    steps = [(OneHotEncoder(), ["postcode"]), (StandardScaler() if is_declared else OneHotEncoder(), ["grade"])]
    model = make_pipeline(make_column_transformer(*steps), zoo.ESTIMATORS[kind](0)).fit(train, good)
    actions = {"grade": {"order": [1, 2, 5]} if is_declared else {}, "postcode": {}}
    result = cheapest(model, {"grade": [1, 2], "postcode": ["1", "01"]}, train, actions)
    assert result.counterfactuals[["grade", "postcode"]].to_numpy().tolist() == [[5, "01"], [5, "01"]]


@pytest.mark.parametrize(
    ("kind", "can_score"),
    [("logistic", True), ("relu", True), ("xgboost", True), ("tree", False), ("function", True), ("built-in", False)],
)
def test_13_an_unseen_category_stops_nothing(kind, can_score):
    people = LOANS[:100].copy()
    people.loc[7, ["home", "income"]] = ["boat", 10]
    model = "logistic" if kind == "built-in" else fitted(kind, LOANS)
    advice = cheapest(model, people, LOANS, {"income": {}, "home": {}, "debt": {}}, target="paid").advice
    assert advice["status"].drop(7).isin(["approved", "advised", "impossible"]).all()
    assert advice["status"][7] == ("advised" if can_score else "invalid")
    assert advice["detail"][7] == ("" if can_score else "home: the model does not know 'boat'")


@every_pipeline
def test_14_a_missing_value_is_kept(kind):
    train = LOANS.assign(debt=LOANS["debt"].mask(LOANS.index % 4 == 0))
    model = fitted(kind, train, impute=kind != "lightgbm")
    actions = {"income": {}, "debt": {}}
    result = cheapest(model, train[:40], train, actions, target="paid")
    oracle.check_result(result, zoo.scoring(model), train, train[:40], actions)
    assert result.counterfactuals["debt"].isna().sum() >= 3
    assert "invalid" not in set(result.advice["status"])


def test_14_a_missing_value_that_the_model_refuses_is_one_invalid_row():
    people = LOANS[:40].assign(debt=LOANS["debt"][:40].mask(LOANS.index[:40] == 5))
    advice = cheapest(zoo.pipeline("logistic", LOANS), people, LOANS, UP, target="paid").advice
    assert advice.index[advice["status"] == "invalid"].tolist() == [5]
    assert advice["detail"][5].startswith("debt: the value is missing")


@every_kind
@pytest.mark.parametrize("cost", ["l1", "mad", "percentile"])
def test_15_no_spread_and_other_units(kind, cost):
    train = table(gain=(1, 200), income=(0, 100)).assign(flat=5)
    train.loc[train.index % 100 < 92, "gain"] = 0
    found = []
    for unit in (1, 100):
        model = zoo.with_score(kind, train * unit, {"gain": 0.1 / unit, "income": 0.1 / unit, "flat": 0}, -8.05)
        actions = {"gain": {"step": unit}, "income": {"step": unit}, "flat": {"step": unit, "max": 9 * unit}}
        result = cheapest(model, train[:10] * unit, train * unit, actions, cost=cost)
        found.append((result.counterfactuals[list(train)] / unit, result.advice["cost"].dropna()))
    assert len(found[0][1]) > 3
    assert np.isfinite(found[0][1]).all()
    pd.testing.assert_frame_equal(found[0][0], found[1][0])
    np.testing.assert_allclose(found[0][1], found[1][1])


@every_kind
@pytest.mark.parametrize("size", [1e-6, 1e16])
def test_16_extreme_magnitudes(kind, size):
    train = pd.DataFrame({"x": np.linspace(1, 9, 200) * size})
    model = zoo.with_score(kind, train, {"x": 3 / size}, -16.5)
    result = cheapest(model, {"x": [2 * size]}, train, {"x": {}})
    assert is_accepted(model, result)
    step = 0.001  # the grid of such a column, whatever its unit
    assert result.counterfactuals["x"].item() / size == pytest.approx(5.5, abs=1.1 * step if kind in EXACT else 0.22)


@every_pipeline
def test_17_shuffled_and_extra_columns(kind):
    model = fitted(kind, LOANS)
    actions = {"income": {}, "grade": {"order": zoo.GRADES}}
    plain = cheapest(model, LOANS[:20], LOANS, actions, target="paid")
    shuffled = cheapest(
        model, LOANS[:20].iloc[:, ::-1].assign(note="x"), LOANS, dict(reversed(actions.items())), target="paid"
    )
    oracle.check_result(plain, zoo.scoring(model), LOANS, LOANS[:20], actions)
    pd.testing.assert_frame_equal(plain.counterfactuals, shuffled.counterfactuals)


@pytest.mark.parametrize("kind", [kind for kind in zoo.TREES if kind != "extra"])
@pytest.mark.parametrize("is_scaled", [False, True])
def test_18_the_first_accepted_value_of_a_stump(kind, is_scaled):
    train = pd.DataFrame({"income": np.arange(40_000, 60_001, 100).repeat(3)})
    model = make_pipeline(*[StandardScaler()] * is_scaled, zoo.ESTIMATORS[kind](0)).fit(
        train, (train["income"] >= 50_000).astype(int)
    )
    every = pd.DataFrame({"income": np.arange(40_000, 60_001)})
    result = cheapest(model, {"income": [40000]}, train, UP_IN_ONES)
    assert result.counterfactuals["income"].item() == every["income"][zoo.scoring(model)(every) >= 0.5].min()
    assert result.advice["proved"].item()


def test_19_a_column_of_unique_text():
    train = pd.DataFrame({"income": np.arange(200_000) // 2, "note": [f"n{row}" for row in range(200_000)]})
    train["paid"] = train["income"] > 50_000
    with pytest.raises(InputError, match="cannot train on 'note'"):
        cheapest("logistic", train[:5], train, UP, target="paid", favourable=True)
    steps = make_column_transformer((StandardScaler(), ["income"]))
    for model in (make_pipeline(steps, LogisticRegression()).fit(train, train["paid"]), lender("function")):
        result = cheapest(model, train[:5], train, UP, target="paid", favourable=True)
        assert result.counterfactuals["note"].tolist() == ["n0", "n1", "n2", "n3", "n4"]
    with pytest.raises(InputError, match=r"actions\.note: .* at most 1,000 levels"):
        cheapest(lender("function"), train[:5], train, {"note": {}}, target="paid", favourable=True)


@every_kind
@pytest.mark.parametrize("promise", [{}, {"invalidation": 0.05, "tau": 0.1, "refits": 0}])
def test_20_nothing_to_search_for(kind, promise):
    train = INCOMES.assign(hours=np.random.default_rng(0).integers(0, 60, 1001))
    model = lender(kind, train)
    columns = []
    for people, status in ((train[:3], "impossible"), (train[-3:], "approved"), (train[:0], None)):
        for actions in ({"hours": {}}, {}):
            result = cheapest(model, people, train, actions, **promise)
            assert result.advice["status"].tolist() == [status] * len(people)
            assert list(result.counterfactuals) == ["row", "income", "hours"]
            columns.append(result.advice.dtypes.to_dict())
    assert all(each == columns[0] for each in columns)


def test_21_calls_grow_with_steps_and_not_with_people():
    calls = []

    def model(rows):
        calls.append(len(rows))
        return lender("function")(rows) * (rows["banned"] == 0)

    train = INCOMES.assign(banned=np.arange(1001) % 2)
    people = pd.DataFrame({"income": np.arange(10_000) * 4, "banned": (np.arange(10_000) % 100 == 0) * 1})
    adviser = prepare(model, train=train, favourable=1, actions=UP, invalidation=None)
    adviser.advise(people[:10])  # The first call also scouts the training rows, once.
    calls.clear()
    assert adviser.advise(people).counterfactuals["income"].tolist() == [50_000] * 9_900
    assert len(calls) < 60


@pytest.mark.parametrize("kind", ["logistic", "mlp", "boosted", "function"])
def test_22_advice_does_not_depend_on_the_batch(kind):
    people = LOANS[:35].assign(id=np.arange(35))
    actions = {"income": {}, "debt": {}, "grade": {"order": zoo.GRADES}}
    keys = {"tau": 0.1, "refits": 0} if kind == "function" else {"refits": 19, "training": {"steps": 60, "trees": 8}}
    model = fitted(kind, LOANS) if kind == "function" else kind
    adviser = prepare(model, train=LOANS, target="paid", favourable=1, id="id", actions=actions, **keys)
    whole = adviser.advise(people)
    for parts in (
        [people.sample(frac=1, random_state=0)],
        [people[:1], *(people[at : at + 7] for at in range(1, 35, 7))],
    ):
        results = [adviser.advise(part) for part in parts]
        for name in ("advice", "counterfactuals"):
            joined = pd.concat([getattr(result, name) for result in results]).sort_values("id", ignore_index=True)
            pd.testing.assert_frame_equal(joined, getattr(whole, name), check_exact=kind != "function")


@every_kind
def test_23_advice_keeps_its_owner(kind):
    people = pd.DataFrame({"id": [4886, 99, 510], "income": [45_000, 1_000, 41_000]}, index=[7, 7, 3])
    result = cheapest(lender(kind), people, INCOMES, {"income": {"max_change": 20_000, "step": 10}}, id="id")
    assert result.advice[["id", "status"]].to_numpy().tolist() == [
        [4886, "advised"],
        [99, "impossible"],
        [510, "advised"],
    ]
    assert result.counterfactuals["id"].tolist() == [4886, 510]
    assert result.applicants["income"].tolist() == [45_000, 41_000]
    with pytest.raises(InputError, match="duplicates, such as 99"):
        cheapest(lender(kind), people.assign(id=[99, 5, 99]), INCOMES, UP, id="id")


@pytest.mark.parametrize("kind", [*EXACT, "xgboost"])
@pytest.mark.parametrize(("weights", "moved"), [((1, 100), "a"), ((100, 1), "b")])
def test_24_weights_count(kind, weights, moved):
    train = table(a=(0, 10), b=(0, 10))
    model = zoo.with_score(kind, train, {"a": 1, "b": 1}, -9.5)
    result = cheapest(model, {"a": [2], "b": [2]}, train, {"a": {"weight": weights[0]}, "b": {"weight": weights[1]}})
    (change,) = result.advice["changes"][0]
    assert (change["column"], change["from"], change["to"], change["follows"]) == (moved, "2", "8", False)


def test_25_too_few_refits_are_refused():
    with pytest.raises(InputError, match="at least 19 refits"):
        cheapest("logistic", LOANS, LOANS, UP, target="paid", invalidation=0.05, refits=10)


def test_26_small_groups_are_counted_and_not_shown():
    people = pd.DataFrame({"income": [45_000] * 500 + [40_000] * 500 + [0] * 2 + [45_000] * 3})
    people["region"] = ["a"] * 500 + ["b"] * 500 + ["c"] * 2 + [None] * 3
    adviser = prepare(
        lender("linear"),
        train=INCOMES,
        favourable=1,
        actions={"income": {"max_change": 20_000}},
        groups=["region"],
        invalidation=None,
    )
    summary = Tally.of(adviser.advise(people)).summary(adviser.about())
    assert [group["applicants"] for group in summary["groups"]["region"].values()] == [500, 500]
    assert summary["people_in_small_groups"] == {"region": 5}


@every_kind
def test_27_column_names_do_not_clash(kind):
    names = ["status", "cost", "score", "années d_étude"]
    train = table(**dict.fromkeys(names, (0, 20)))
    model = zoo.with_score(kind, train, dict.fromkeys(names, 0.4), -18)
    actions = {name: {} for name in names}
    result = cheapest(
        model, train[:10], train, actions, groups=["status"], rules={"require": ["`années d_étude` <= 20 + cost"]}
    )
    assert set(result.advice["status"]) == {"approved", "advised"}
    assert list(result.counterfactuals) == ["row", *names]
    positional = (lambda rows: model.predict_proba(rows[names])[:, 1]) if kind == "lightgbm" else zoo.scoring(model)
    oracle.check_result(result, positional, train, train[:10], actions)
