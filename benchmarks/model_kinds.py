"""Speed, engine and share proved for each kind of model, on real tables, in one run.

    RECOURSE_DATA=DIR python -m benchmarks.model_kinds                    every kind, on both tables
    RECOURSE_DATA=DIR python -m benchmarks.model_kinds ebm catboost --tables taiwan

Each model learns from 8,000 rows and refuses its worst 30%, or for grades, whom it predicts C or D. Ten columns may
change, and there is no promise. The time is the CPU time of `Adviser.advise` on refused people, on one core, without
compiling. It includes the reasons, the ranges and the real model's check. "Proved" is the share of people whose advice
is proved cheapest, or who are proved to have none.
"""

import argparse
import os
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    PowerTransformer,
    QuantileTransformer,
    SplineTransformer,
    StandardScaler,
)
from threadpoolctl import threadpool_limits

from benchmarks.credit_tables import TABLES, CreditTable
from recourse_core import prepare

TRAINING_ROWS = 8_000
REFUSED_SHARE = 0.3
# A kind is timed on as many people as take it about this long, and on no more than this many.
SECONDS = 0.7
MOST_PEOPLE = 10_000
Fit = Callable[[pd.DataFrame, pd.Series], Any]


@dataclass(frozen=True)
class Kind:
    fit: Fit
    baseline: str
    """The plain kind that its speed is held against."""
    gives: str = "probability"
    """Or `points`, `price` or `grades`."""


def library(name: str) -> Any:
    """A class of an optional library, imported only if a chosen kind needs it."""
    module, _, attribute = name.rpartition(".")
    return getattr(import_module(module), attribute)


def logistic(*steps: Any) -> Any:
    return make_pipeline(*steps, LogisticRegression(max_iter=300))


def lightgbm(kind: str = "Classifier") -> Any:
    return library(f"lightgbm.LGBM{kind}")(n_estimators=100, n_jobs=1, verbose=-1)


def fitting(make: Callable[[], Any]) -> Fit:
    return lambda rows, target: make().fit(rows, target)


def scorecard(rows: pd.DataFrame, target: pd.Series) -> Any:
    scaling = {"scaling_method": "min_max", "scaling_method_params": {"min": 300, "max": 850}}
    binning = library("optbinning.BinningProcess")(list(rows))
    card = library("optbinning.Scorecard")(binning, LogisticRegression(), reverse_scorecard=True, **scaling)
    return card.fit(rows, target)


def weight_of_evidence() -> Any:
    bins = library("feature_engine.discretisation.EqualFrequencyDiscretiser")(q=5, return_object=True)
    return logistic(bins, library("category_encoders.WOEEncoder")())


def ebm(pairs: int) -> Fit:
    # One bag and a fast rate shorten the fit. The model has as many bins as by default.
    options = {"outer_bags": 1, "learning_rate": 0.1, "max_rounds": 200, "smoothing_rounds": 20, "n_jobs": 1}
    return fitting(lambda: library("interpret.glassbox.ExplainableBoostingClassifier")(interactions=pairs, **options))


def statsmodels_logit(rows: pd.DataFrame, target: pd.Series) -> Any:
    formula = f"target ~ {' + '.join(rows)}"
    return library("statsmodels.formula.api.logit")(formula, rows.assign(target=target)).fit(disp=False)


def calibrated(method: str) -> Fit:
    def fit(rows: pd.DataFrame, target: pd.Series) -> Any:
        cut = len(rows) * 3 // 4
        booster = FrozenEstimator(lightgbm().fit(rows[:cut], target[:cut]))
        return CalibratedClassifierCV(booster, method=method).fit(rows[cut:], target[cut:])

    return fit


def catboost() -> Any:
    options = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    return library("catboost.CatBoostClassifier")(iterations=100, learning_rate=0.1, **options)


def sampled() -> Any:
    sampler = library("imblearn.under_sampling.RandomUnderSampler")(random_state=0)
    return library("imblearn.pipeline.make_pipeline")(StandardScaler(), sampler, LogisticRegression())


def onnx(rows: pd.DataFrame, target: pd.Series) -> Any:
    from recourse_core.models.onnx_models import OnnxModel

    table = rows.to_numpy(np.float32)
    graph = library("skl2onnx.to_onnx")(logistic(StandardScaler()).fit(table, target), table[:1])
    return OnnxModel(graph.SerializeToString())


def additive(*steps: Callable[[], Any]) -> Kind:
    return Kind(fitting(lambda: logistic(*(step() for step in steps))), "logistic")


KINDS = {
    "logistic": additive(StandardScaler),
    "bins": additive(lambda: KBinsDiscretizer(10, encode="onehot-dense")),
    "splines": additive(SplineTransformer),
    "quantile": additive(QuantileTransformer),
    "power": additive(PowerTransformer),
    "log": additive(lambda: FunctionTransformer(np.arcsinh), StandardScaler),
    "woe": Kind(fitting(weight_of_evidence), "logistic"),
    "scorecard": Kind(scorecard, "logistic"),
    "scorecard-points": Kind(scorecard, "logistic", "points"),
    "ebm": Kind(ebm(pairs=0), "logistic"),
    "statsmodels": Kind(statsmodels_logit, "logistic"),
    "grid-search": Kind(
        fitting(lambda: GridSearchCV(logistic(StandardScaler()), {"logisticregression__C": [0.1, 1]}, cv=2)), "logistic"
    ),
    "imblearn": Kind(fitting(sampled), "logistic"),
    "linear-price": Kind(fitting(lambda: make_pipeline(StandardScaler(), LinearRegression())), "logistic", "price"),
    "logistic-grades": Kind(fitting(lambda: logistic(StandardScaler())), "logistic", "grades"),
    "onnx": Kind(onnx, "logistic"),
    "lightgbm": Kind(fitting(lightgbm), "lightgbm"),
    "quantile-lightgbm": Kind(fitting(lambda: make_pipeline(QuantileTransformer(), lightgbm())), "lightgbm"),
    "sigmoid-lightgbm": Kind(calibrated("sigmoid"), "lightgbm"),
    "isotonic-lightgbm": Kind(calibrated("isotonic"), "lightgbm"),
    "folds-lightgbm": Kind(fitting(lambda: CalibratedClassifierCV(lightgbm(), cv=3)), "lightgbm"),
    "catboost": Kind(fitting(catboost), "lightgbm"),
    "ebm-pairs": Kind(ebm(pairs=5), "lightgbm"),
    "lightgbm-price": Kind(fitting(lambda: lightgbm("Regressor")), "lightgbm", "price"),
    "lightgbm-grades": Kind(fitting(lightgbm), "lightgbm", "grades"),
}


def fitted(kind: Kind, table: CreditTable) -> tuple[Any, dict[str, Any]]:
    """The model, and the keys of its job."""
    target = {"price": table.prices, "grades": table.grades}.get(kind.gives, table.is_good.astype(int))
    rows = table.rows[:TRAINING_ROWS]
    model = kind.fit(rows, target[:TRAINING_ROWS])
    keys = {"train": rows.assign(target=target), "target": "target", "invalidation": None}
    keys["actions"] = {name: {"direction": direction} for name, direction in table.directions.items()}
    if kind.gives == "grades":
        return model, keys | {"favourable": ["A", "B"]}
    if kind.gives == "price":
        return model, keys | {"accept": {"at_most": np.quantile(model.predict(table.rows), 1 - REFUSED_SHARE)}}
    if kind.gives == "points":
        return model, keys | {"accept": {"at_least": np.quantile(model.score(table.rows), REFUSED_SHARE)}}
    if hasattr(model, "predict_proba"):
        scores = model.predict_proba(table.rows)[:, 1]
    else:
        scores = model.scores(table.rows)[:, 1] if hasattr(model, "scores") else model.predict(table.rows)
    return model, keys | {"favourable": 1, "threshold": np.quantile(scores, REFUSED_SHARE)}


def measured(kind: Kind, table: CreditTable) -> dict[str, Any]:
    model, keys = fitted(kind, table)
    adviser = prepare(model, **keys)
    bound = adviser.problem.model
    refused = table.rows[bound.acceptance.refuses(bound.scores(table.rows))]
    adviser.advise(refused[:2])

    def timed(count: int) -> tuple[float, pd.DataFrame]:
        people = refused.iloc[np.arange(count) % len(refused)]
        start = time.process_time()
        advice = adviser.advise(people).advice
        return time.process_time() - start, advice

    count = 20
    seconds, advice = timed(count)
    while seconds < SECONDS / 2 and count < MOST_PEOPLE:
        count = min(MOST_PEOPLE, int(count * SECONDS / seconds))
        seconds, advice = timed(count)
    return {
        "engine": adviser.about()["engine"],
        "people": count,
        "rate": count / seconds,
        "advised": advice["cost"].notna().mean(),
        "proved": (advice["proved"].fillna(False) | (advice["status"] == "impossible")).mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kinds", nargs="*", default=list(KINDS), help=", ".join(KINDS))
    parser.add_argument("--tables", nargs="*", choices=list(TABLES), default=list(TABLES))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    wanted = {*options.kinds, *(KINDS[name].baseline for name in options.kinds)}
    print(
        "| Table | Kind | Engine | People | Rows a second | Against plain | Advised | Proved |\n" + "| --- " * 8 + "|"
    )
    for table_name in options.tables:
        table = TABLES[table_name]()
        rates: dict[str, float] = {}
        for name, kind in ((name, kind) for name, kind in KINDS.items() if name in wanted):
            with threadpool_limits(1):
                found = measured(kind, table)
            rates[name] = found["rate"]
            print(
                f"| {table_name} | {name} | {found['engine']} | {found['people']:,} | {found['rate']:,.0f} | "
                f"{found['rate'] / rates[kind.baseline]:.2f} of {kind.baseline} | {found['advised']:.0%} | "
                f"{found['proved']:.0%} |"
            )
            sys.stdout.flush()


if __name__ == "__main__":
    main()
