"""Each published method against a closed form, a linear program or brute force."""

from itertools import product

import numpy as np
import pytest
from scipy import optimize, stats

from recourse_core import InputError, prepare
from recourse_core.data.tables import read_table
from recourse_core.papers.robust_recourse.baselines.dirrac import Mixture, worst_refusal
from tests.papers.robust_recourse.lenders import (
    BIAS,
    FREE,
    MEANS,
    NAMES,
    OWN,
    OWN_LOGITS,
    PEOPLE,
    SPREADS,
    TRAIN,
    WEIGHTS,
    advised,
    adviser,
    linear,
)

STANDARD = WEIGHTS * SPREADS
PFC = {"cost": "pfc", "comparisons": [{"harder": "savings", "easier": "income", "count": 3}]}
both_costs = pytest.mark.parametrize("cost", [{}, PFC], ids=["l1", "pfc"])


def prices(cost):
    """Of one unit of income and of savings."""
    weights = [action.weight for action in adviser("nearest", **cost).problem.action_set.actions]
    assert (weights[1] > weights[0]) == bool(cost)
    return weights / SPREADS[:2]


def features(rows):
    return np.column_stack([(rows - MEANS) / SPREADS, np.ones(len(rows))])


@both_costs
def test_ar_is_the_cheapest_point_of_its_grid(cost):
    actions = {"income": {"min": 0, "max": 150, "precision": 0}, "savings": {"min": -5, "max": 15, "precision": 0}}
    costs = advised("ar", {"grid": 10}, actions=actions, **cost)[0]
    moves = np.array(list(product(range(-10, 11), repeat=2))) * [15, 2]
    for own, logit, found in zip(OWN, OWN_LOGITS, costs, strict=True):
        allowed = (own[:2] + moves <= [150, 15]).all(axis=1) & (logit + moves @ WEIGHTS[:2] >= 0)
        assert found == pytest.approx((np.abs(moves[allowed]) @ prices(cost)).min())


@both_costs
def test_roar_matches_a_linear_program_over_every_corner_of_the_box(cost):
    costs, rows = advised("roar", {"radius": 0.2}, **cost)
    corners = np.append(STANDARD, BIAS + MEANS @ WEIGHTS) + 0.2 * np.array(list(product((-1, 1), repeat=4)))
    assert (features(rows) @ corners.T >= -1e-8).all()
    gains = corners[:, :2] / SPREADS[:2]
    for own, found in zip(features(OWN), costs, strict=True):
        least = optimize.linprog(np.tile(prices(cost), 2), np.hstack([-gains, gains]), corners @ own).fun
        assert least - 1e-6 <= found <= 1.02 * least


@both_costs
def test_arar_raises_a_linear_threshold_by_the_norm_of_the_weights(cost):
    costs = advised("arar", {"radius": 0.3}, **cost)[0]
    needed = 0.3 * np.linalg.norm(STANDARD) - OWN_LOGITS
    assert costs == pytest.approx(needed / (WEIGHTS[:2] / prices(cost)).max(), rel=1e-5)


def test_arar_lets_noise_spread_through_the_graph():
    graph = {"income": {"age": 0.5}, "savings": {"income": 0.1}}
    rows = advised("arar", {"radius": 0.3, "graph": graph}, actions={"income": FREE["income"]})[1]
    through_income = WEIGHTS[0] + 0.1 * WEIGHTS[1]
    total_effects = np.array([through_income, WEIGHTS[1], WEIGHTS[2] + 0.5 * through_income]) * SPREADS
    assert rows @ WEIGHTS + BIAS == pytest.approx(0.3 * np.linalg.norm(total_effects), rel=1e-4)


@both_costs
def test_probe_holds_a_linear_models_risk_at_its_target(cost):
    rows = advised("probe", {"variance": 0.04, "risk": 0.1}, **cost)[1]
    noise = np.random.default_rng(0).normal(0, 0.2, (200_000, 3)) * SPREADS
    assert [np.mean((row + noise) @ WEIGHTS + BIAS < 0) for row in rows] == pytest.approx([0.1] * len(rows), abs=0.003)


def test_noise_methods_keep_their_word_on_a_network():
    model = adviser("nearest", model="mlp", training={"activation": "tanh", "hidden": [8], "steps": 200}).plan.trained
    noise = np.random.default_rng(0).normal(size=(4000, 3))

    def refused_shares(method, options, moves):
        rows = adviser(method, options, model).advise(PEOPLE).counterfactuals[NAMES]
        return np.array(
            [np.mean(model(rows.iloc[[at] * len(moves)] + moves * SPREADS) < 0.5) for at in range(len(rows))]
        )

    sphere = noise / np.linalg.norm(noise, axis=1, keepdims=True)
    assert refused_shares("arar", {"radius": 0.3}, 0.299 * sphere).max() == 0
    assert refused_shares("arar", {"radius": 0.3}, 0.33 * sphere).min() > 0
    assert refused_shares("probe", {"risk": 0.1}, 0.1 * noise) == pytest.approx(0.1, abs=0.02)


def test_dirracs_formula_is_cantellis_bound_at_the_worst_moments():
    turn = np.linspace(0, np.pi / 2, 100_001)
    for mean, spread, radius in [(2, 1, 0), (2, 1, 0.5), (1, 0.1, 0.9), (5, 3, 1), (1, 1, 1.2), (-1, 1, 0.1)]:
        means = mean - radius * np.cos(turn)
        spreads = spread + radius * np.sin(turn)
        worst = np.where(means > 0, spreads**2 / (spreads**2 + means**2), 1).max()
        assert worst_refusal(*np.array([mean, spread, radius], dtype=float)) == pytest.approx(worst, abs=1e-8)


@pytest.mark.parametrize(("by", "cost"), [(None, {}), (None, PFC), ("region", {})])
def test_dirrac_buys_as_much_safety_as_brute_force_on_its_budget(by, cost):
    def with_region(rows):
        return rows.assign(region=np.where(np.arange(len(rows)) % 3, "north", "south"))

    made = adviser("dirrac", {"budget": 0.8, "by": by}, "logistic", train=with_region(TRAIN), **cost)
    mixture = Mixture.learned_in(made.problem)
    head = made.plan.trained.head
    people = with_region(PEOPLE)[:4]
    assert mixture.shares == pytest.approx([2 / 3, 1 / 3] if by else [1], abs=0.01)
    result = made.advise(people)
    today = np.append(head.weights[0], head.biases[0])

    def chances(rows, region):
        """The paper's formula, and whether A + C < 0 in every component."""
        x = np.insert(features(rows), [3, 3], [region == "north", region == "south"], axis=1)
        a = -x @ (today + mixture.means).T
        c = 0.1 * np.linalg.norm(x, axis=1, keepdims=True)
        b = np.column_stack([np.linalg.norm(x @ root.T, axis=1) for root in mixture.roots])
        worst = ((-a * c + b * np.sqrt(np.abs(a**2 + b**2 - c**2))) / (a**2 + b**2)) ** 2
        return worst @ mixture.shares, (a + c < 0).all(axis=1)

    moves = np.array(list(product(np.linspace(0, 6, 401), repeat=2))) * SPREADS[:2]
    spent = moves @ prices(cost)
    assert len(result.counterfactuals) == 4
    for at, region in enumerate(people["region"]):
        chance, is_feasible = chances(OWN[at] + np.pad(moves, ((0, 0), (0, 1))), region)
        budget = spent[is_feasible].min() + 0.8
        found, is_safe = chances(result.counterfactuals[NAMES].to_numpy()[[at]], region)
        assert is_safe[0] and result.advice["cost"][at] <= budget + 0.03
        # The solver is local. With prices 60 to 1 apart, as under PFC here, it ends a tenth above the optimum.
        assert found[0] <= (1.12 if cost else 1.1) * chance[is_feasible & (spent <= budget)].min()


def test_dirracs_covariance_is_that_of_the_estimated_weights():
    made = adviser("dirrac", {"refits": 400}, "logistic")
    (root,) = Mixture.learned_in(made.problem).roots
    x = features(TRAIN[NAMES].to_numpy())
    scores = made.plan.trained(TRAIN)
    fisher = x.T @ (x * (scores * (1 - scores))[:, None])
    assert np.sqrt(np.diag(root.T @ root)) == pytest.approx(np.sqrt(np.diag(np.linalg.inv(fisher))), rel=0.2)


@both_costs
def test_mint_abducts_acts_and_propagates(cost):
    effect = stats.linregress(TRAIN["income"], TRAIN["savings"]).slope
    result = adviser("mint", {"graph": {"savings": ["income"]}}, actions=FREE, **cost).advise(PEOPLE)
    rise = -OWN_LOGITS / (WEIGHTS[0] + effect * WEIGHTS[1])
    assert result.advice["cost"].tolist() == pytest.approx(rise * prices(cost)[0], rel=1e-3)
    rows = result.counterfactuals[NAMES].to_numpy()
    assert rows[:, 1] - effect * rows[:, 0] == pytest.approx(OWN[:, 1] - effect * OWN[:, 0])
    assert {(each["column"], each["follows"]) for each in result.advice["changes"][0]} == {
        ("income", False),
        ("savings", True),
    }


def test_mint_cuts_a_column_that_it_sets_off_from_its_causes():
    """Here income drags savings down, so the best plan sets both."""
    actions = {
        "income": {"step": 5, "max_change": 60, "max": 500},
        "savings": {"step": 1, "max_change": 2.4, "max": 50},
    }
    costs = advised("mint", {"graph": {"savings": {"income": -0.1}}}, actions=actions)[0]
    acts = np.array(list(product(range(0, 61, 5), range(-2, 3))), dtype=float)
    moves = np.column_stack([acts[:, 0], np.where(acts[:, 1] == 0, -0.1 * acts[:, 0], acts[:, 1])])
    acts = acts[np.abs(moves[:, 1]) <= 2.4]
    moves = moves[np.abs(moves[:, 1]) <= 2.4]
    least = [(np.abs(acts) / SPREADS[:2]).sum(axis=1)[logit + moves @ WEIGHTS[:2] >= 0].min() for logit in OWN_LOGITS]
    assert costs == pytest.approx(least)


@pytest.mark.parametrize("name", ["ar", "roar"])
def test_the_surrogate_of_a_linear_black_box_is_the_model(name):
    model = linear()
    hidden = advised(name, model=lambda rows: model.predict_proba(rows[NAMES])[:, 1])[0]
    assert hidden == pytest.approx(advised(name)[0], rel=1e-3)


def test_robustness_that_is_out_of_reach_is_eased_or_refused():
    actions = {"savings": {"max": 100, "max_change": 4}}
    room = OWN_LOGITS + 4 * WEIGHTS[1]
    margin = np.linalg.norm(STANDARD)
    assert (room > margin).any() and ((room > 0) & (room < margin)).any()
    for ease, least in ((True, 0), (False, margin)):
        status = adviser("arar", {"radius": 1, "ease": ease}, actions=actions).advise(PEOPLE).advice["status"]
        assert status.tolist() == np.where(room >= least, "advised", "not_found").tolist()


GERMAN = {
    "target": "credit",
    "favourable": "good",
    "threshold": 0.6,
    "columns": ["checking", "duration", "amount", "savings", "age"],
    "actions": {"duration": {"direction": "down", "step": 3}, "amount": {"max_change": 3000}, "checking": {}},
    "training": {"hidden": [8], "steps": 100, "trees": 10},
}
CHOICES = [{"name": name} for name in ("ar", "roar", "arar", "probe", "dirrac")]
CHOICES += [{"name": "mint", "options": {"graph": {"duration": ["amount"], "amount": ["age", "savings"]}}}]


@pytest.mark.parametrize("model", ["logistic", "mlp", "boosted"])
def test_advice_is_valid_within_limits_and_independent_of_the_batch(model):
    rows = read_table("builtin:german")
    rows["age"] = rows["age"].mask(rows.index % 7 == 0)
    trained = prepare(model, train=rows, invalidation=None, **GERMAN).plan.trained
    people = rows[trained(rows) < 0.6][:16].reset_index(drop=True)
    for method in CHOICES:
        made = prepare(trained, train=rows, method=method, invalidation=None, **GERMAN)
        result = made.advise(people)
        few = made.advise(people[5::5])
        final = result.counterfactuals
        assert len(final) == len(people) and (trained(final) >= 0.6).all()
        assert (final["duration"] <= people["duration"]).all() and (
            final["amount"] - people["amount"]
        ).abs().max() <= 3000
        assert few.advice["cost"].tolist() == result.advice["cost"][5::5].tolist()


@pytest.mark.parametrize("name", ["ar", "mint", "roar", "arar", "probe", "dirrac"])
def test_every_method_can_carry_a_promise(name):
    options = {"graph": {"savings": ["income"]}} if name == "mint" else {}
    rows = advised(name, options, invalidation=0.05, refits=0, tau=0.45)[1]
    assert (rows @ WEIGHTS + BIAS >= np.log(0.95 / 0.05) - 1e-8).all()


@pytest.mark.parametrize(
    ("name", "options", "keys", "words"),
    [
        ("mint", {}, {}, "needs a causal graph"),
        ("mint", {"graph": {"savings": ["incme"]}}, {}, "did you mean 'income'"),
        ("mint", {"graph": {"savings": ["income"], "income": ["savings"]}}, {}, "in a circle"),
        (
            "arar",
            {"graph": {"age": ["income"]}},
            {"rules": {"linked": [{"column": "savings", "moves": "age"}]}},
            "already",
        ),
        ("dirrac", {"by": "age"}, {}, "must be a category"),
        ("dirrac", {}, {"target": None, "columns": NAMES}, "takes a `target`"),
        ("roar", {"radius": -1}, {}, "radius"),
    ],
)
def test_bad_options_are_refused_before_any_search(name, options, keys, words):
    with pytest.raises(InputError, match=words):
        adviser(name, options, **keys)
