"""The batched `wachter` against jax-relax, and the batched `dice` against dice-ml's gradient method, at equal steps.

    python benchmarks/published_speed.py --jax-relax ENV/bin/python --dice-ml ENV/bin/python

Everyone gets the same weights and refused rows of Adult, one core, and no early stop. Only the six numbers move.
The search alone is timed, in CPU seconds, best of three after a run that compiles. dice-ml runs once.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from recourse_core.data.datasets import load_dataset
from recourse_core.papers.searches.methods import Dice, GradientSearch, Wachter
from recourse_core.papers.searches.relaxed_problem import RelaxedProblem
from recourse_core.papers.searches.slopes import LayerSlopes

NUMBERS = 6
NETWORKS = {"50 ReLU": ([50], "relu", 16_000), "4 x 200 tanh": ([200] * 4, "tanh", 1_000)}
EVERY_STEP = {"rounds": 1, "tolerance": 0, "momentum": False}


def adult() -> tuple[np.ndarray, np.ndarray]:
    rows = load_dataset("adult").rows.dropna()
    labels = rows.pop("income") == ">50K"
    numbers = rows.select_dtypes("number")
    inputs = np.hstack([(numbers - numbers.mean()) / numbers.std(), pd.get_dummies(rows.drop(columns=numbers.columns))])
    return inputs.astype(np.float32), labels.to_numpy()


def ours(search: GradientSearch, model: MLPClassifier, rows: np.ndarray, everyone: np.ndarray) -> float:
    """Row-steps a second."""
    first, *later = model.coefs_
    origins = rows[:, :NUMBERS].copy()
    ones = np.ones(NUMBERS, np.float32)
    low, high = (np.tile(end(everyone[:, :NUMBERS], axis=0), (len(rows), 1)) for end in (np.min, np.max))
    seconds = []
    for _ in range(4):
        start = time.process_time()
        shares = rows[:, NUMBERS:] @ first[NUMBERS:] + model.intercepts_[0]
        relaxed_problem = RelaxedProblem(
            slopes=LayerSlopes(shares, [first[:NUMBERS], *later], model.intercepts_[1:], model.activation),
            origins=origins,
            low=low,
            high=high,
            targets=np.zeros(len(rows), np.float32),
            seeds=np.arange(len(rows)),
            steps=0 * ones,
            categories=np.zeros((0, 2), dtype=int),
            prices=np.ones_like(origins),
            mads=ones,
            accepted=origins[:0],
        )
        steps = search.search(relaxed_problem).steps
        seconds.append(time.process_time() - start)
    assert (steps == search.steps).all()
    return steps.sum() / min(seconds[1:])


def peer(python: str, name: str, steps: int, model: MLPClassifier, rows: np.ndarray, everyone: np.ndarray) -> float:
    with tempfile.TemporaryDirectory() as folder:
        layers = [part for layer in zip(model.coefs_, model.intercepts_, strict=True) for part in layer]
        np.savez(
            file := Path(folder) / "case.npz",
            *layers,
            rows=rows,
            everyone=everyone[[*range(2000), *everyone.argmax(axis=0)]],
        )
        script = Path(__file__).with_name("published_peers.py")
        done = subprocess.run(
            [python, script, name, file, model.activation, str(steps)], capture_output=True, text=True
        )
    if done.returncode:
        raise SystemExit(done.stderr)
    return len(rows) * steps / json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jax-relax", required=True, help="a Python that has jax-relax")
    parser.add_argument("--dice-ml", required=True, help="a Python that has dice-ml and torch")
    pythons = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    warnings.simplefilter("ignore", ConvergenceWarning)
    inputs, labels = adult()
    print(
        "| network | search | row-steps a second | peer | its row-steps a second | ratio |\n|---|---|---|---|---|---|"
    )
    for title, (hidden, activation, count) in NETWORKS.items():
        model = MLPClassifier(hidden, activation, max_iter=2, random_state=0).fit(inputs, labels)
        refused = inputs[~model.predict(inputs)][:count]
        races = [
            ("wachter", Wachter(weight=100, steps=100, **EVERY_STEP), refused, pythons.jax_relax, "jax-relax", refused),
            (
                "dice",
                Dice(weight=0.5, steps=300, **EVERY_STEP),
                refused[: count // 10],
                pythons.dice_ml,
                "dice-ml",
                refused[:1],
            ),
        ]
        for name, search, rows, python, rival, their_rows in races:
            mine = ours(search, model, rows, inputs)
            theirs = peer(python, rival, search.steps, model, their_rows, inputs)
            print(f"| {title} | {name} | {mine:,.0f} | {rival} | {theirs:,.0f} | {mine / theirs:,.2f} |", flush=True)


if __name__ == "__main__":
    main()
