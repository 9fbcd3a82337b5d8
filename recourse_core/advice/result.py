"""What advising a batch of people gives."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Result:
    """The tables of a run, or of one shard of it. Each starts with the id, and keeps the applicants' order."""

    advice: pd.DataFrame
    """One row for every applicant."""
    counterfactuals: pd.DataFrame
    """The model's columns after the change, for everyone with advice."""
    applicants: pd.DataFrame
    """The groups and the original values of everyone with advice."""
    alternatives: pd.DataFrame
    """Further pieces of advice, numbered from 1 in `alternative`, with the columns of `advice`."""
    alternative_counterfactuals: pd.DataFrame
    """The model's columns after the change, row for row with `alternatives`."""
    groups: pd.DataFrame
    """Every applicant's groups, row for row with `advice` and without the id."""
