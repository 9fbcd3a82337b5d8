"""The whole product's speed, on the Adult example. Linux only; run it on a quiet machine.

python -m benchmarks.interfaces flows      each flow, in one process, by command and by deployment
python -m benchmarks.interfaces methods    each method, for one applicant and for many
python -m benchmarks.interfaces latency    one applicant with the promise, `--help`, and a bad job file
python -m benchmarks.interfaces whatif     one what-if on a saved adviser, apart from the time of the model itself
python -m benchmarks.interfaces refits     the built-in models' refits, together and one after another
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.interfaces.flows import flows
from benchmarks.interfaces.whatif import whatif
from benchmarks.scale import RECOURSE
from recourse_core.advice.plan import Evidence, Plan, plan_for, plan_job
from recourse_core.api import adviser_for
from recourse_core.data.tables import BUILT_IN
from recourse_core.job import MethodChoice, load_job
from recourse_core.promise.sources import STACKED_BATCH, FitBatch
from recourse_core.promise.splits import FitKey
from recourse_core.search.methods import METHODS
from recourse_flows.infra.settings import turn_off_analytics

MANY = 1_000


def example(**changes: Any) -> Plan:
    return plan_job(load_job(BUILT_IN / "adult.yaml").model_copy(update=changes))


def seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def refused(plan: Plan, count: int) -> Any:
    people = plan.held_out
    return people[plan.problem.model.scores(people[list(plan.problem.schema.names)]) < 0.5][:count]


def methods(_: Path) -> None:
    print("| Method | Logistic: ms for one | Rows a second | `mlp`: ms for one | Rows a second |\n" + "|---" * 5 + "|")
    for name in METHODS:
        cells = []
        for model in ("logistic", "mlp"):
            options = {"graph": {"hours_per_week": ["age"]}} if name == "mint" else {}
            plan = example(model=model, invalidation=None, method=MethodChoice(name=name, options=options))
            advise = adviser_for(plan).advise
            people = refused(plan, MANY)
            advise(people[:20])
            one = np.median([seconds(partial(advise, people[at : at + 1])) for at in range(7)])
            cells += [f"{1000 * one:,.0f}", f"{float(f'{MANY / seconds(partial(advise, people)):.2g}'):,.0f}"]
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


def latency(folder: Path) -> None:
    plans = {model: example(model=model) for model in ("logistic", "mlp")}
    train = plans["mlp"].train[:8_000]
    job = plans["mlp"].settings
    numbers = make_column_selector(dtype_include="number")
    steps = make_column_transformer((StandardScaler(), numbers), remainder=OneHotEncoder(handle_unknown="ignore"))
    pipeline = make_pipeline(steps, LogisticRegression(max_iter=300)).fit(train[job.columns], train[job.target])
    plans["scikit-learn pipeline"] = plan_for(pipeline, train, job, Evidence(), plans["mlp"].held_out)
    for name, plan in plans.items():
        advise = adviser_for(plan).advise
        people = refused(plan, 300)
        advise(people)
        times = 1000 * np.array([seconds(partial(advise, people[at : at + 1])) for at in range(len(people))])
        print(f"{name}: median {np.median(times):.1f} ms, 90% within {np.quantile(times, 0.9):.1f} ms", flush=True)
    (folder / "bad.yaml").write_text("train: rows.csv\ntreshold: 0.4\n")
    for arguments in (["--help"], ["advise", folder / "bad.yaml", "--out", folder / "out"]):
        run = partial(subprocess.run, [RECOURSE, *arguments], capture_output=True)
        print(f"recourse {arguments[0]}: {np.median([seconds(run) for _ in range(5)]):.2f} s")


def refits(_: Path) -> None:
    for model in ("logistic", "mlp"):
        fit = example(model=model).sources.fit
        keys = tuple(FitKey("train", "half", number) for number in range(STACKED_BATCH))
        fit(FitBatch(keys[:1]))
        together = seconds(partial(fit, FitBatch(keys)))
        apart = sum(seconds(partial(fit, FitBatch((key,)))) for key in keys)
        print(f"{len(keys)} of {model}: {together:.2f} s together, {apart:.2f} s apart, {apart / together:.1f} times")


def main() -> None:
    studies = {study.__name__: study for study in (flows, methods, latency, whatif, refits)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=studies)
    study = studies[parser.parse_args().study]
    turn_off_analytics()
    for name in ("PREFECT_API_URL", "RECOURSE_SCHEDULER"):
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as temporary, threadpool_limits(1):
        os.environ.update(RECOURSE_HOME=f"{temporary}/home", PREFECT_HOME=f"{temporary}/prefect")
        study(Path(temporary))


if __name__ == "__main__":
    main()
