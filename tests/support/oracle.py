"""The rules and costs of a job, written again from the manual in plain Python, and brute force on top of them."""

import itertools
import math

import numpy as np
import pandas as pd


def is_category(train, name, action):
    return "order" in action or "values" in action or train[name].dtype.kind not in "iuf"


def step_of(train, name, action):
    """The stated step or precision, or else the power of ten that the column's amounts are written in."""
    if "step" in action or "precision" in action:
        return action.get("step") or action.get("precision") or None
    values = amounts(train, name, action).to_numpy()
    spread = min(values.std(), np.ptp(np.quantile(values, [0.25, 0.75])) or math.inf) or abs(values[0]) or 1
    readable = round(math.log10(spread)) - 3
    largest = min(np.ptp(values) or 1, action.get("max_change", math.inf)) if len(set(values)) > 3 else 1
    for power in range(max(math.floor(math.log10(largest or 1)), 0), min(-2, readable - 2) - 1, -1):
        if np.allclose(np.round(values, -power), values, rtol=2e-7, atol=0) and (power < 0 or not (values % 1).any()):
            return 10.0**power
    return 10.0**readable


def amounts(train, name, action):
    """The column without its codes, which a test gives as `codes` in the action that it hands to this module."""
    return train[name][train[name].notna() & ~train[name].isin(action.get("codes", []))].astype(float)


def for_person(action, person):
    """The action with each formula worked out. A limit that is unknown allows no move that it would have bounded."""
    worked_out = dict(action)
    for key, unknown in {"min": math.inf, "max": -math.inf, "max_change": 0, "min_change": math.inf}.items():
        if isinstance(action.get(key), str):
            limit = eval(action[key], {}, dict(person))
            worked_out[key] = limit if math.isfinite(limit) else unknown
    return worked_out


def span(train, name, action, own):
    if own in action.get("codes", []):
        return own, own
    known = amounts(train, name, action)
    reach = max(action.get("max_change", math.inf), 0)
    low = max(min(action.get("min", known.min()), own), own - reach)
    high = min(max(action.get("max", known.max()), own), own + reach)
    return own if action.get("direction") == "up" else low, own if action.get("direction") == "down" else high


def is_worth_asking(action, own, value):
    return abs(value - own) >= action.get("min_change", 0) - 1e-9 and value not in action.get("codes", [])


def choices(train, name, action, own):
    """Every value that the column may end at. A number needs a step."""
    if pd.isna(own):
        return [own]
    if "order" in action:
        order = action["order"]
        if own not in order:
            return [own]
        signs = {"up": (0, 1), "down": (-1, 0), "any": (-1, 0, 1)}[action.get("direction", "any")]
        moves = {level: at - order.index(own) for at, level in enumerate(order)}
        return [k for k, move in moves.items() if np.sign(move) in signs and abs(move) <= action.get("max_change", 1e9)]
    if is_category(train, name, action):
        return list(dict.fromkeys([own, *action.get("values", train[name].dropna().unique())]))
    low, high = span(train, name, action, own)
    step = step_of(train, name, action)
    origin = own if "step" in action else 0
    counts = range(math.ceil((low - origin) / step - 1e-9), math.floor((high - origin) / step + 1e-9) + 1)
    values = [round(origin + count * step, 10) for count in counts]
    moves = [value for value in values if abs(value - own) > 1e-9 and is_worth_asking(action, own, value)]
    return sorted([own, *moves])


def is_allowed(train, name, action, own, value):
    if pd.isna(own) or pd.isna(value):
        return pd.isna(own) and pd.isna(value)
    if is_category(train, name, action):
        return value in choices(train, name, action, own)
    if value == own:
        return True
    low, high = span(train, name, action, own)
    step = step_of(train, name, action)
    count = (value - (own if "step" in action else 0)) / step if step else 0
    is_on_grid = abs(count - round(count)) < (1e-2 if isinstance(value, np.float32) else 1e-6)
    return low - 1e-9 <= value <= high + 1e-9 and is_on_grid and is_worth_asking(action, own, value)


def price(train, name, action, own, value, cost="l1"):
    if pd.isna(own) or value == own:
        return 0.0
    if "order" in action:
        size = abs(action["order"].index(value) - action["order"].index(own))
    elif is_category(train, name, action):
        size = 1
    elif cost == "percentile":
        known = np.sort(amounts(train, name, action))
        knots = np.unique(np.quantile(known, np.linspace(0, 1, 101), method="inverted_cdf"))
        shares = [(known <= knot).mean() for knot in knots]
        size = abs(np.interp(value, knots, shares) - np.interp(own, knots, shares))
    else:
        known = amounts(train, name, action)
        mad = (known - known.median()).abs().median()
        size = abs(value - own) / (mad if cost == "mad" and mad else known.std())
    return size * action.get("weight", 1)


def brute_force(score, train, person, actions, threshold=0.5, cost="l1", max_changes=None, rules=None):
    """The least cost of an accepted point, or inf. `rules` completes a table of points, less any that break one.

    A policy is such a rule too: the person's own point is among the points, and `rules` may drop it.
    """
    actions = {name: for_person(action, person) for name, action in actions.items()}
    options = [choices(train, name, action, person[name]) for name, action in actions.items()]
    prices = [
        [price(train, name, action, person[name], value, cost) for value in values]
        for (name, action), values in zip(actions.items(), options, strict=True)
    ]
    costs = np.array(list(itertools.product(*prices)))
    grid = pd.DataFrame(itertools.product(*options), columns=list(actions))
    grid = grid.assign(**{name: value for name, value in person.items() if name not in actions})[list(person.index)]
    grid = grid.astype({name: train[name].dtype for name in grid if train[name].dtype == "category"})
    if rules is not None:
        grid = rules(grid, person)
    if not len(grid):
        return math.inf
    costs = costs[grid.index][score(grid) >= threshold]
    return costs[(costs > 0).sum(axis=1) <= (max_changes or len(actions))].sum(axis=1).min(initial=math.inf)


def check_result(result, score, train, people, actions, threshold=0.5, cost="l1", max_changes=None):
    """Every row is there, and all advice is accepted, allowed, priced rightly, and leaves the rest bit for bit."""
    advice = result.advice
    after = result.counterfactuals
    assert advice["row"].tolist() == list(range(len(people)))
    has_advice = advice["status"].isin(["advised", "fragile"])
    assert after["row"].tolist() == advice["row"][has_advice].tolist()
    assert advice["cost"].notna().tolist() == has_advice.tolist()
    if not len(after):
        return
    before = people.iloc[after["row"]].reset_index(drop=True)
    after = after.drop(columns="row")
    assert (score(after) >= threshold).all()
    np.testing.assert_allclose(advice["advised_score"][has_advice], score(after), atol=1e-6)
    fixed = [name for name in after if name not in actions]
    pd.testing.assert_frame_equal(after[fixed], before[fixed], check_exact=True)
    assert after.dtypes.equals(before[after.columns].dtypes)
    for at, row in enumerate(advice[has_advice].itertuples()):
        person = before.iloc[at]
        moves = [(name, for_person(each, person), before[name][at], after[name][at]) for name, each in actions.items()]
        assert all(is_allowed(train, *move) for move in moves), moves
        assert math.isclose(row.cost, sum(price(train, *move, cost) for move in moves), rel_tol=1e-6)
        changed = {name for name, _, old, new in moves if old != new and not pd.isna(old)}
        assert {change["column"] for change in row.changes} == changed
        assert len(changed) <= (max_changes or len(actions))
