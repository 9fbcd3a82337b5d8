"""Loans with an outcome, a grade and an interest rate, and one model of each kind that lenders decide by."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

COLUMNS = ["funded_amnt", "annual_inc", "revol_util", "inq_last_6mths", "open_il_12m"]
ACTIONS = {"revol_util": {"direction": "down"}, "inq_last_6mths": {"direction": "down"}}
ACTIONS["funded_amnt"] = {"direction": "down", "step": 500}
SMALL = {"n_estimators": 15, "num_leaves": 6, "learning_rate": 0.25, "n_jobs": 1, "verbose": -1}


def made_up(count, seed):
    """With the columns of Lending Club's file."""
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "funded_amnt": random.integers(2, 70, count) * 500,
            "annual_inc": np.round(65_000 * random.lognormal(0, 0.4, count), -2),
            "revol_util": random.uniform(0, 100, count).round(1),
            "inq_last_6mths": random.poisson(0.8, count),
            "open_il_12m": random.poisson(0.7, count),
        }
    )
    rate = 6 + rows.funded_amnt / 9_000 + rows.revol_util / 16 + 1.3 * rows.inq_last_6mths + 0.6 * rows.open_il_12m
    rate += random.normal(0, 1.5, count) - 2 * np.log(rows.annual_inc / 65_000)
    grade = np.array(list("ABCD"))[np.digitize(rate, [9.5, 12.5, 15.5])]
    return rows.assign(int_rate=rate.round(2), grade=grade, good=(random.logistic(size=count) > (rate - 15) / 2) * 1)


def lending_club():
    if "RECOURSE_DATA" not in os.environ:
        pytest.skip("needs lending_club.csv in RECOURSE_DATA")
    rows = pd.read_csv(Path(os.environ["RECOURSE_DATA"]) / "lending_club.csv").sample(frac=1, random_state=0)
    grade = rows["sub_grade"].str[0].where(rows["sub_grade"] < "D", "D")
    return rows[[*COLUMNS, "int_rate"]].assign(grade=grade, good=(rows["Class"] == "good") * 1).reset_index(drop=True)


@dataclass(frozen=True)
class Kind:
    fit: Callable
    """From rows and a seed to a model, so that it can serve as `refit`."""
    keys: dict
    outputs: Callable
    """The model's own amount or predicted grade, or the sum of its favourable probabilities."""
    needs_refit: bool = False

    def accepts(self, model, rows):
        outputs = np.ravel(self.outputs(model, rows[COLUMNS]))
        match self.keys:
            case {"accept": {"at_most": most}}:
                return outputs <= most
            case {"accept": {"at_least": least}} | {"threshold": least}:
                return outputs >= least
        return np.isin(outputs, self.keys["favourable"])


def fitting(make, target):
    return lambda rows, seed=0: make().fit(rows[COLUMNS], rows[target])


def linear_price(rows, seed=0):
    return make_pipeline(StandardScaler(), LinearRegression()).fit(rows[COLUMNS], rows["int_rate"])


def price_function(rows, seed=0):
    model = linear_price(rows)
    return lambda people: model.predict(people[COLUMNS])


def price_network(rows, seed=0):
    import torch

    model = LinearRegression().fit(rows[COLUMNS], rows["int_rate"])
    layer = torch.nn.Linear(len(COLUMNS), 1, dtype=torch.float64).requires_grad_(False)
    layer.weight[0] = torch.tensor(model.coef_)
    layer.bias[0] = model.intercept_
    return torch.nn.Sequential(layer)


def network_outputs(model, rows):
    import torch

    return model(torch.tensor(rows.to_numpy(float))).numpy()


def price_booster(rows, seed=0):
    import xgboost

    options = {"max_depth": 3, "nthread": 1}
    return xgboost.train(options, xgboost.DMatrix(rows[COLUMNS], rows["int_rate"]), num_boost_round=12)


def scorecard(rows, seed=0):
    from optbinning import BinningProcess, Scorecard

    scaling = {"scaling_method": "pdo_odds", "scaling_method_params": {"pdo": 20, "odds": 1, "scorecard_points": 600}}
    binning = BinningProcess(COLUMNS, max_n_prebins=5)
    card = Scorecard(binning, LogisticRegression(), reverse_scorecard=True, rounding=True, **scaling)
    return card.fit(rows[COLUMNS], rows["good"])


def predicted(model, rows):
    return model.predict(rows)


def chance_of_a_or_b(model, rows):
    return model.predict_proba(rows)[:, :2].sum(axis=1)


PRICE = {"target": "int_rate", "accept": {"at_most": 12.5}}
GRADES = {"target": "grade", "favourable": ["A", "B"]}
linear_grades = fitting(lambda: make_pipeline(StandardScaler(), LogisticRegression()), "grade")
KINDS = {
    "grades": Kind(linear_grades, GRADES, predicted),
    "summed grades": Kind(linear_grades, GRADES | {"threshold": 0.55}, chance_of_a_or_b),
    "boosted grades": Kind(fitting(lambda: LGBMClassifier(**SMALL), "grade"), GRADES, predicted),
    "linear price": Kind(linear_price, PRICE, predicted),
    "boosted price": Kind(fitting(lambda: LGBMRegressor(**SMALL), "int_rate"), PRICE, predicted),
    "booster's price": Kind(price_booster, PRICE, lambda model, rows: model.inplace_predict(rows), needs_refit=True),
    "function's price": Kind(price_function, PRICE, lambda model, rows: model(rows), needs_refit=True),
    "network's price": Kind(price_network, PRICE, network_outputs, needs_refit=True),
    "points": Kind(scorecard, {"target": "good", "accept": {"at_least": 580}}, lambda model, rows: model.score(rows)),
}
