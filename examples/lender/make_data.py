"""Stands in for a lender's own systems: writes made-up exports and a LightGBM pipeline into the current folder."""

import joblib
import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

random = np.random.default_rng(0)


def applications(count: int, first_id: int) -> pd.DataFrame:
    income = (random.lognormal(10.6, 0.4, count) / 100).round().astype(int) * 100
    late = random.poisson(0.8, count)
    rows = pd.DataFrame(
        {
            "application": [f"A{number}" for number in range(first_id, first_id + count)],
            "sex": random.choice(["female", "male"], count),
            "age": random.integers(21, 70, count),
            "income": income,
            "debt": (income * random.beta(2, 4, count) / 100).round().astype(int) * 100,
            "years_in_job": random.poisson(4, count),
            "savings": np.where(random.random(count) < 0.1, np.nan, random.gamma(1.2, 4000, count).round(-2)),
            "late_30": late,
            "late_90": random.binomial(late, 0.3),
            "housing": random.choice(["rent", "own", "family"], count),
        }
    )
    rows["dti"] = (rows["debt"] / rows["income"]).round(3)
    odds = 1.2 - 7 * rows["dti"] + 0.25 * rows["years_in_job"] + rows["savings"].fillna(2000) / 6000
    odds += 0.5 * (rows["housing"] == "own") - 0.4 * rows["late_30"] - 0.8 * rows["late_90"]
    return rows.assign(outcome=np.where(random.logistic(size=count) < odds, "repaid", "defaulted"))


def trained(rows: pd.DataFrame) -> object:
    steps = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["housing"]), remainder="passthrough")
    model = make_pipeline(steps, LGBMClassifier(n_estimators=40, num_leaves=12, n_jobs=1, verbose=-1))
    return model.fit(rows.drop(columns=["application", "sex", "outcome"]), rows["outcome"])


def export(rows: pd.DataFrame, path: str) -> None:
    rows.to_csv(path, sep=";", decimal=",", na_rep="NA", index=False, encoding="utf-8-sig")


history = applications(4000, 1)
export(history, "history.csv")
joblib.dump(trained(history), "model.joblib")

applications(200, 5001).drop(columns="outcome").to_parquet("today.parquet")

later = applications(4000, 6001)
export(later, "retrained.csv")
joblib.dump(trained(later), "retrained.joblib")
