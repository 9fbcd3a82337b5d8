"""Two real credit tables, read from the folder that RECOURSE_DATA names."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class CreditTable:
    rows: pd.DataFrame
    """What a model reads. Every column is a number with more than two values."""
    is_good: pd.Series
    directions: dict[str, str]
    """Ten columns that a person can change, and which way."""
    grades: pd.Series
    """A, B, C or D, from best to worst."""
    prices: pd.Series
    """An amount of which less is better."""


def taiwan() -> CreditTable:
    """Credit card clients (Yeh and Lien 2009). The file has no grade or price, so both are made from the outcome."""
    table = _read("taiwan_default.csv")
    has_defaulted = table["default payment next month"] == 1
    directions = {"PAY_0": "down", "PAY_2": "down", "PAY_3": "down", "LIMIT_BAL": "up"}
    directions |= {f"PAY_AMT{month}": "up" for month in (1, 2, 3)}
    directions |= {f"BILL_AMT{month}": "down" for month in (1, 2, 3)}
    rows = table[["LIMIT_BAL", "AGE", *table.filter(regex="^(PAY|BILL)_")]]
    is_heavy_user = rows["BILL_AMT1"] > 0.5 * rows["LIMIT_BAL"]
    grades = pd.Series(np.array(list("ABCD"))[2 * has_defaulted + is_heavy_user], table.index)
    return CreditTable(rows, ~has_defaulted, directions, grades, 8.0 + 12 * has_defaulted + 3 * is_heavy_user)


def lending_club() -> CreditTable:
    """Loans of 2016, from the R package modeldata (Kuhn). The price is the interest rate."""
    table = _read("lending_club.csv")
    falling = ["funded_amnt", "revol_util", "all_util", "total_bal_il", "inq_last_6mths", "inq_last_12m", "inq_fi"]
    directions = dict.fromkeys([*falling, "open_il_12m", "open_il_24m"], "down") | {"annual_inc": "up"}
    rows = table[[*directions, "delinq_2yrs", "open_il_6m", "num_il_tl", "total_il_high_credit_limit"]]
    grades = table["sub_grade"].str[0].where(lambda grade: grade < "D", "D")
    return CreditTable(rows, table["Class"] == "good", directions, grades, table["int_rate"])


def _read(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(os.environ["RECOURSE_DATA"]) / name)


TABLES = {"taiwan": taiwan, "lending": lending_club}
