"""The populations of the grid. Each has numbers only, and an outcome `good`.

`curved`, `adult` and `prisoners` are for development. The product's constants were chosen on those alone.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.data.datasets import load_dataset


@dataclass(frozen=True)
class Table:
    draw: Callable[[int, np.random.Generator], pd.DataFrame]
    """Up to this many distinct rows, in random order."""
    directions: dict[str, str]
    """The columns that may change, of which a cell takes the first few."""
    threshold: float

    def actions(self, count: int, rows: pd.DataFrame, is_tight: bool) -> dict[str, Any]:
        """Tight limits allow three standard deviations in all, shared evenly; loose ones the whole range."""
        chosen = dict(list(self.directions.items())[:count])
        reach = max(3 / len(chosen), 0.35)
        limits = {name: {"max_change": max(reach * rows[name].std(), _step(rows[name]))} for name in chosen}
        return {name: {"direction": way} | (limits[name] if is_tight else {}) for name, way in chosen.items()}


def _step(column: pd.Series) -> float:
    return float((column % 1 == 0).all())


def _outcome(columns: pd.DataFrame, log_odds: Any, random: np.random.Generator) -> pd.DataFrame:
    return columns.assign(good=(random.logistic(size=len(columns)) < log_odds).astype(int))


def _curved(width: int) -> Table:
    """Independent normal columns of equal worth, a few of which saturate or interact."""
    names = [f"x{number}" for number in range(width)]

    def draw(count: int, random: np.random.Generator) -> pd.DataFrame:
        x = random.normal(size=(count, width))
        score = x[:, 2:].sum(axis=1) + 1.5 * np.tanh(x[:, :2]).sum(axis=1) + 0.3 * x[:, 0] * x[:, -1]
        return _outcome(pd.DataFrame(x.round(3), columns=names), 1.6 * score / np.sqrt(width), random)

    return Table(draw, dict.fromkeys(names, "up"), 0.5)


def _bureau(width: int) -> Table:
    """Skewed amounts, counts and shares, correlated through one factor, whose worth falls slowly along the table."""
    kinds = [("balance", "down"), ("months", "up"), ("usage", "down"), ("inquiries", "down"), ("savings", "up")]
    columns = [(f"{kinds[number % 5][0]}_{number // 5}", kinds[number % 5][1]) for number in range(width)]

    def draw(count: int, random: np.random.Generator) -> pd.DataFrame:
        latent = 0.4 * random.normal(size=(count, 1)) + 0.92 * random.normal(size=(count, width))
        shapes = [
            lambda z: np.round(4000 * np.exp(-0.5 * z), -1),
            lambda z: np.round(np.maximum(60 + 22 * z, 0)),
            lambda z: np.round(100 / (1 + np.exp(z)), 1),
            lambda z: np.round(np.maximum(3 - 1.8 * z, 0)),
            lambda z: np.round(2500 * np.exp(0.5 * z), -1),
        ]
        table = pd.DataFrame({name: shapes[at % 5](latent[:, at]) for at, (name, _) in enumerate(columns)})
        worth = (1 + np.arange(width)) ** -0.3
        score = (2 * np.tanh(latent / 2)) @ worth
        scale = np.sqrt(0.16 * worth.sum() ** 2 + 0.85 * (worth**2).sum())
        return _outcome(table, 1.3 + 2 * score / scale, random)

    return Table(draw, dict(columns), 0.7)


def _real(rows: pd.DataFrame, is_good: pd.Series, directions: dict[str, str], threshold: float) -> Table:
    table = rows.astype(float).assign(good=is_good.astype(int)).dropna()

    def draw(count: int, random: np.random.Generator) -> pd.DataFrame:
        return table.take(random.permutation(len(table))[:count]).reset_index(drop=True)

    return Table(draw, directions, threshold)


def _file(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(os.environ["RECOURSE_DATA"]) / name)


def _adult() -> Table:
    rows = load_dataset("adult").rows
    columns = rows[["age", "education_num", "hours_per_week", "capital_gain", "capital_loss"]]
    columns = columns.assign(married=rows["marital_status"] == "Married-civ-spouse")
    directions = dict.fromkeys(["education_num", "hours_per_week", "capital_gain"], "up")
    return _real(columns, rows["income"] == ">50K", directions, 0.5)


def _prisoners() -> Table:
    data = load_dataset("north-carolina")
    rows = pd.concat([data.rows, data.shifted])
    directions = {"PRIORS": "down", "AGE": "up", "TSERVD": "down", "RULE": "down", "SCHOOL": "up"}
    return _real(rows[data.columns].select_dtypes(["number", "bool"]), rows[data.target] == 0, directions, 0.6)


def _taiwan() -> Table:
    """Credit card clients (Yeh and Lien 2009)."""
    rows = _file("taiwan_default.csv")
    directions = {"PAY_0": "down", "PAY_2": "down", "PAY_AMT1": "up", "LIMIT_BAL": "up"}
    directions |= {f"PAY_{month}": "down" for month in range(3, 7)}
    directions |= {f"PAY_AMT{month}": "up" for month in range(2, 7)}
    directions |= {f"BILL_AMT{month}": "down" for month in range(1, 7)}
    return _real(rows[[*directions, "AGE"]], rows["default payment next month"] == 0, directions, 0.7)


def _lending_club() -> Table:
    """Loans of 2016, from the R package modeldata (Kuhn)."""
    rows = _file("lending_club.csv")
    directions = {"int_rate": "down", "inq_last_6mths": "down", "all_util": "down"}
    others = ["funded_amnt", "annual_inc", "revol_util", "open_il_12m", "inq_last_12m", "delinq_2yrs"]
    return _real(rows[[*directions, *others]], rows["Class"] == "good", directions, 0.93)


def _hmda() -> Table:
    """Boston mortgage applications (Munnell, Tootell, Browne and McEneaney 1996)."""
    rows = _file("hmda_boston.csv")
    directions = {"pirat": "down", "lvrat": "down", "chist": "down"}
    flags = {name: rows[name] == "yes" for name in ("phist", "selfemp", "single")}
    return _real(rows[[*directions, "hirat", "mhist"]].assign(**flags), rows["deny"] == "no", directions, 0.85)


@cache
def table_for(name: str, changeable: int) -> Table:
    width = max(changeable, 8)
    if name in ("curved", "bureau"):
        return _curved(width) if name == "curved" else _bureau(width)
    real = {"adult": _adult, "prisoners": _prisoners, "taiwan": _taiwan, "lending": _lending_club, "hmda": _hmda}
    return real[name]()
