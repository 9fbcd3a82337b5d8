"""One what-if on a saved adviser, with the promise, apart from the time of the user's own model."""

import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler

from recourse_core import Adviser, load_adviser, prepare
from recourse_core.data.tables import BUILT_IN, read_table
from recourse_core.job import load_job

TRAINING_ROWS = 8_000
PEOPLE = 200
FIXED = ["education"]
MODELS = {
    "logistic": lambda: (StandardScaler(), LogisticRegression(max_iter=300)),
    "scorecard": lambda: (KBinsDiscretizer(10, strategy="uniform"), LogisticRegression(max_iter=300)),
    "boosted": lambda: ("passthrough", LGBMClassifier(n_estimators=100, n_jobs=1, verbose=-1)),
}


def prepared(kind: str) -> Adviser:
    """The Adult example's job, for a scikit-learn pipeline."""
    job = load_job(BUILT_IN / "adult.yaml")
    train = read_table("builtin:adult").dropna()[:TRAINING_ROWS]
    numbers, head = MODELS[kind]()
    steps = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), remainder=OneHotEncoder(handle_unknown="ignore")
    )
    model = make_pipeline(steps, head).fit(train[job.columns], train[job.target])
    return prepare(model, train=train, **job.model_dump(exclude_defaults=True, exclude={"train", "model"}))


def refused_by(adviser: Adviser) -> pd.DataFrame:
    people = read_table("builtin:adult").dropna()[TRAINING_ROWS:][: 3 * PEOPLE]
    return people[(adviser.advise(people).advice["status"] != "approved").to_numpy()][:PEOPLE]


def timings(adviser: Adviser, people: pd.DataFrame) -> dict[str, Any]:
    """Milliseconds for each call: the median and 90th percentile of our own, and the median of the model's."""
    adapter = adviser.problem.model.adapter
    in_model = []

    def timed(call: Any) -> Any:
        def timed_call(frame: pd.DataFrame) -> Any:
            start = time.perf_counter()
            answer = call(frame)
            in_model[-1] += time.perf_counter() - start
            return answer

        return timed_call

    found = {}
    calls = {"advise": lambda row: adviser.advise(row, fixed=FIXED).advice, "check": adviser.check}
    rows = {"advise": people, "check": adviser.advise(people).counterfactuals}
    with patch.multiple(adapter, predict=timed(adapter.predict), decide=timed(adapter.decide)):
        for name, call in calls.items():
            in_model.clear()
            totals = []
            for row in (rows[name][at : at + 1] for at in range(len(rows[name]))):
                in_model.append(0.0)
                start = time.perf_counter()
                call(row)
                totals.append(time.perf_counter() - start)
            own = 1000 * (np.array(totals) - in_model)
            found[name] = np.round([*np.quantile(own, [0.5, 0.9]), 1000 * np.median(in_model)], 1).tolist()
    return found


def whatif(folder: Path) -> None:
    print("| Model | What-if, ms | 90% within | The model's own | `check`, ms | Loading, ms |\n" + "|---" * 6 + "|")
    for kind in MODELS:
        prepared(kind).save(folder / kind)
        start = time.perf_counter()
        adviser = load_adviser(folder / kind)
        loading = 1000 * (time.perf_counter() - start)
        found = timings(adviser, refused_by(adviser))
        print(f"| {kind} | {' | '.join(map(str, found['advise']))} | {found['check'][0]} | {loading:.0f} |", flush=True)
