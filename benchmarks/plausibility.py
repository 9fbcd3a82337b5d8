"""What `plausible` does to the share of outliers among advice, and what it costs, on real tables.

python -m benchmarks.plausibility [TABLE ...] [--promise]

The model and the job get half of a table. Outliers are measured by the audit's outlier factor, twice: among the
accepted rows of that half, as the audit would, and among accepted rows that the job never saw. The added cost is among
those who get advice either way. `adult` and `prisoners` are for development: the search's constants were chosen on
those alone.
"""

import argparse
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
    plausible = prepare(model, **job, plausible=True).advise(refused)

    points = {
        "accepted": standardised(people[is_accepted(people)]),
        "plain": standardised(plain.counterfactuals),
        "plausible": standardised(plausible.counterfactuals),
    }

    def outliers(among: pd.DataFrame) -> dict[str, float]:
        shares = outlier_shares(standardised(among[is_accepted(among)]), points)
        return {key: np.mean(each) for key, each in shares.items()}

    among_seen = outliers(train)
    among_unseen = outliers(unseen)
    results = (plain, plausible)
    is_advised = [result.advice["status"] == "advised" for result in results]
    costs = [result.advice["cost"][is_advised[0] & is_advised[1]].sum() for result in results]
    return [
        name,
        kind,
        " → ".join(f"{each.mean():.0%}" for each in is_advised),
        f"{costs[1] / costs[0] - 1:+.0%}",
        *(f"{shares['plain']:.0%} → {shares['plausible']:.0%}" for shares in (among_seen, among_unseen)),
        f"{among_unseen['accepted']:.0%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", default=["taiwan", "hmda", "lending"])
    parser.add_argument("--promise", action="store_true", help="with a promise of 5%%, on the logistic model")
    options = parser.parse_args()
    print("Each pair is for plain advice, and then for plausible advice.")
    print(
        "| Table | Model | People advised | Added cost | Outliers against the job's rows "
        "| Outliers against unseen rows | Accepted applicants who are outliers against unseen rows |"
    )
    print("|---" * 7 + "|")
    for name in options.tables:
        for kind in ["logistic"] if options.promise else MODELS:
            print(f"| {' | '.join(measured(name, kind, 0.05 if options.promise else None))} |", flush=True)


if __name__ == "__main__":
    main()
