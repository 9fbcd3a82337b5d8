"""What `plausible` does to the share of outliers among advice, and what it costs, on real tables.

python -m benchmarks.plausibility [TABLE ...] [--promise]

The model and the job get half of a table. Outliers are measured by the audit's outlier factor, twice: among the
accepted rows of that half, as the audit would, and among accepted rows that the job never saw. "Accepted" are the
applicants whom the model accepts as they are. The added cost is among those who get advice either way. `adult` and
`prisoners` are for development: the search's constants were chosen on those alone.
"""

import argparse
import time
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.promise.tables import table_for
from recourse_core import prepare
from recourse_core.audit.realism import outlier_shares

MODELS = {
    "logistic": lambda: make_pipeline(StandardScaler(), LogisticRegression(max_iter=500)),
    "LightGBM": lambda: LGBMClassifier(n_estimators=100, num_leaves=15, learning_rate=0.05, n_jobs=1, verbose=-1),
}
MOST_ROWS = 16_000
REFUSED = 300
CHANGEABLE = 6


def measured(name: str, kind: str, invalidation: float | None) -> list[str]:
    table = table_for(name, CHANGEABLE)
    rows = table.draw(MOST_ROWS, np.random.default_rng(0))
    columns = rows.drop(columns="good")
    half = len(rows) // 2
    train, unseen, people = columns[:half], columns[half : half * 3 // 2], columns[half * 3 // 2 :]
    model = MODELS[kind]().fit(train, rows["good"][:half])

    def is_accepted(part: pd.DataFrame) -> Any:
        return model.predict_proba(part)[:, 1] >= table.threshold

    def standardised(part: pd.DataFrame) -> Any:
        return ((part[list(train)] - train.mean()) / train.std()).to_numpy()

    refused = people[~is_accepted(people)][:REFUSED]
    job = {"train": rows[:half], "target": "good", "favourable": 1, "threshold": table.threshold}
    job |= {"actions": table.actions(CHANGEABLE, train, is_tight=False), "invalidation": invalidation}
    plain = prepare(model, **job).advise(refused)
    adviser = prepare(model, **job, plausible=True)
    adviser.advise(refused[:20])
    start = time.process_time()
    plausible = adviser.advise(refused)
    speed = len(refused) / (time.process_time() - start)

    points = [people[is_accepted(people)], plain.counterfactuals, plausible.counterfactuals]
    cells = [name, kind]
    for among in (train, unseen):
        shares = outlier_shares(standardised(among[is_accepted(among)]), dict(enumerate(map(standardised, points))))
        cells.append(", ".join(f"{np.mean(each):.0%}" for each in shares.values()))
    is_advised = [result.advice["status"] == "advised" for result in (plain, plausible)]
    costs = [result.advice["cost"][is_advised[0] & is_advised[1]].sum() for result in (plain, plausible)]
    reach = ", ".join(f"{each.mean():.0%}" for each in is_advised)
    return [*cells, reach, f"{costs[1] / costs[0] - 1:+.0%}", f"{float(f'{speed:.2g}'):,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", default=["taiwan", "hmda", "lending"])
    parser.add_argument("--promise", action="store_true", help="with a promise of 5%%, on the logistic model")
    options = parser.parse_args()
    print("Outliers: accepted, plain advice, plausible advice. Advised: plain, plausible.")
    print("| Table | Model | Outliers | Outliers among unseen rows | Advised | Added cost | Rows a second |")
    print("|---" * 7 + "|")
    for name in options.tables:
        for kind in ["logistic"] if options.promise else MODELS:
            print(f"| {' | '.join(measured(name, kind, 0.05 if options.promise else None))} |", flush=True)


if __name__ == "__main__":
    main()
