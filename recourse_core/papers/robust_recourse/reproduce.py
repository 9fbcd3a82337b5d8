"""`recourse reproduce robust-recourse`: every experiment, and their means over folds beside the published figures."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import pandas as pd

from recourse_core.data.datasets import MissingDataset, load_dataset
from recourse_core.errors import InputError
from recourse_core.papers.robust_recourse import published
from recourse_core.papers.robust_recourse.cases import DATA, FOLDS, MODELS
from recourse_core.papers.robust_recourse.experiment import Experiment, Record
from recourse_core.papers.robust_recourse.reproduce_report import finding, reproduction_report
from recourse_core.papers.robust_recourse.theorems import LITERAL, LOCAL
from recourse_core.runs import Folder
from recourse_core.runs.finished import REPORT, SUMMARY

# Refused people in each fold. Every method advises them all, so this sets the running time.
PEOPLE = 100
QUICK_PEOPLE = 8
QUICK_FOLDS = 1
READING = ["bins", "epsilon", "is_local"]
LABELS = ["experiment", "data", "model", "method", "cost", "bound", "target", "weight", *READING]
MEASURES = ["accuracy", "tau", "people", "invalidation", "mean_cost", "without_advice", "promised"]
MEASURES += ["theorem_12", "theorem_13", "within_12"]


def at_hand(folder: str | None) -> tuple[list[str], list[str]]:
    """The data sets that can be read, and how to get each of the others."""
    names = []
    missing = []
    for name in DATA:
        try:
            load_dataset(name, folder)
            names.append(name)
        except MissingDataset as error:
            missing.append(str(error))
    if not names:
        raise InputError("\n".join(["none of the paper's data sets is at hand:", *missing]))
    return names, missing


def plan_experiments(data: str | None, seed: int, quick: bool) -> tuple[list[Experiment], list[str]]:
    """Every experiment, and how to get each missing data set. `quick` uses one fold and a few people."""
    names, missing = at_hand(data)
    people = QUICK_PEOPLE if quick else PEOPLE
    return [Experiment(*each, data, seed, people) for each in product(names, MODELS, range(_folds(quick)))], missing


def _folds(quick: bool) -> int:
    return QUICK_FOLDS if quick else FOLDS


def write_results(by_experiment: Sequence[list[Record]], about: dict[str, Any], out: Folder) -> dict[str, Any]:
    """Writes the tables, the summary and the report. The summary begins with `about`."""
    records = pd.DataFrame([record for each in by_experiment for record in each])
    records = records.reindex(columns=[*LABELS, "fold", *MEASURES]).astype(dict.fromkeys(MEASURES, float))
    figures = _over_folds(records.astype({"is_local": "boolean"}))
    summary = about | {"folds": _folds(about["quick"])}
    summary |= {"literal": vars(LITERAL), "reading": vars(LOCAL), "readings": _plain(_readings(figures))}
    summary["rows"] = _plain(figures)
    summary["finding"] = finding(summary)
    out.write_table("folds", records)
    out.write_table("results", figures)
    out.write_json(SUMMARY, summary)
    out.write_text(REPORT, reproduction_report(summary))
    return summary


def _over_folds(records: pd.DataFrame) -> pd.DataFrame:
    groups = records.groupby(LABELS, dropna=False, sort=False)[MEASURES]
    parts = [groups.size().rename("folds"), groups.mean(), groups.std().add_suffix("_deviation")]
    figures = pd.concat(parts, axis=1).reset_index()
    theirs = pd.DataFrame([_published(row) for row in _plain(figures)], dtype=float)
    names = [f"{name}{suffix}" for name in MEASURES for suffix in ("", "_deviation")]
    return figures.join(theirs.reindex(columns=names).add_prefix("published_"))


def _published(row: Record) -> dict[str, float | None]:
    data = DATA[row["data"]]
    model = MODELS[row["model"]]
    kind = row["experiment"]
    found: dict[str, tuple[float, float | None]] = {}
    if data is None:
        return {}
    if kind == "accuracy":
        found = {"accuracy": published.ACCURACY[data, model]}
    elif kind in ("base", "bounds"):
        l1, pfc, twelve, thirteen, rate = published.BASE[row["method"], data, model]
        found = {"theorem_12": twelve, "theorem_13": thirteen, "invalidation": (rate, None)}
        found = found if kind == "bounds" else {"invalidation": l1 if row["cost"] == "l1" else pfc}
    elif figures := published.ROBUST.get((data, f"PiRR({row['target']:.2f})" if kind == "pirr" else row["method"])):
        found = {"invalidation": figures[0], "mean_cost": figures[1]}
    return {
        name + suffix: value
        for name, figure in found.items()
        for suffix, value in zip(("", "_deviation"), figure, strict=True)
    }


def _readings(figures: pd.DataFrame) -> pd.DataFrame:
    """Each reading of the theorems, nearest to Table 7 first, and the share of rows whose real rate it bounds."""
    rows = figures[figures["experiment"] == "bounds"].dropna(subset="invalidation")
    gaps = sum((rows[name] - rows[f"published_{name}"]).abs() for name in ("theorem_12", "theorem_13")) / 2
    rows = rows.assign(distance=gaps, holds=rows["theorem_13"] >= rows["invalidation"])
    return rows.groupby(READING)[["distance", "holds", "theorem_13"]].mean().sort_values("distance").reset_index()


def _plain(table: pd.DataFrame) -> list[Record]:
    """The rows, each without its empty cells."""
    return [{key: value for key, value in row.items() if not pd.isna(value)} for row in table.to_dict("records")]
