"""A population with a known law, so that the next model can be trained on rows that the product never saw."""

import numpy as np
import pandas as pd

from recourse_core import advise

LABELS = {"target": "paid", "favourable": 1}


def names(width):
    return [f"x{number}" for number in range(width)]


def population(count, random, width=4):
    """Every column is worth as much as the next."""
    random = np.random.default_rng(random)
    rows = pd.DataFrame(random.normal(size=(count, width)).round(3), columns=names(width))
    return rows.assign(paid=(random.logistic(size=count) < 1.6 * rows.sum(axis=1) / np.sqrt(width)).astype(int))


def upward(width):
    return {name: {"direction": "up"} for name in names(width)}


def simulated(script, repeats, rows=1000, width=4, changeable=None, following=6, next_rows=None, **keys):
    """For each repeat: how many were advised, lost and fragile, and what it cost. `script(rows, seed)` trains."""
    figures = []
    for repeat in range(repeats):
        random = np.random.default_rng([7, repeat])
        train = population(rows, random, width)
        people = population(100, random, width)[names(width)]
        job = LABELS | {"actions": upward(changeable or width), "seed": repeat} | keys
        result = advise(script(train, repeat), people, train=train, **job)
        after = result.counterfactuals.set_index("row")
        tables = (population(rows, random, width) for _ in range(following))
        models = (script(next_rows(train, fresh) if next_rows else fresh, 99 + at) for at, fresh in enumerate(tables))
        advice = result.advice.loc[after.index].assign(lost=np.mean([each.predict(after) == 0 for each in models], 0))
        advised, fragile = (advice[advice["status"] == status] for status in ("advised", "fragile"))
        figures.append(
            {
                "refused": (result.advice["status"] != "approved").sum(),
                "advised": len(advised),
                "lost": advised["lost"].sum(),
                "added": (advised["cost"] - advised["cheapest_cost"]).sum(),
                "fragile": len(fragile),
                "fragile lost": fragile["lost"].sum(),
                "fragile told": fragile["invalidation_bound"].sum(),
            }
        )
    return pd.DataFrame(figures)


def loss(figures):
    """The share of the advised who lost their advice, and its standard error over repeats."""
    rate = figures["lost"].sum() / figures["advised"].sum()
    return rate, (figures["lost"] - rate * figures["advised"]).sem() / figures["advised"].mean()
