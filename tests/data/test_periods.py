"""A `time` column is put in its true order, or refused."""

import numpy as np
import pandas as pd
import pytest

from recourse_core import InputError
from recourse_core.data.periods import period_ranks

DAYS = pd.Series(pd.date_range("2019-10-03", "2022-03-01", freq="127h")).sample(frac=1, random_state=0)
BY_DAY = ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%y", "%d-%b-%Y", "%d%b%Y", "%B %d, %Y", "%Y/%m/%d"]
BY_DAY += ["%d%m%Y", "%m%d%Y", "%Y%m%d", "%Y-%m-%dT%H:%M:%S+02:00", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M:%S"]
BY_MONTH = ["%m.%Y", "%m/%Y", "%Y-%m", "%Y.%m", "%Y%m", "%m%Y", "%b-%Y", "%b-%y", "%B %Y", "%YM%m", "%m.%y"]


def ranks(values):
    return pd.factorize(values, sort=True)[0]


@pytest.mark.parametrize("layout", BY_DAY + BY_MONTH)
def test_dates_as_text(layout):
    expected = ranks(DAYS if layout in BY_DAY else DAYS.dt.to_period("M"))
    np.testing.assert_array_equal(period_ranks(DAYS.dt.strftime(layout), "when"), expected)


@pytest.mark.parametrize("layout", ["%m.%Y", "%Y.%m", "%Y%m", "%m%Y", "%d%m%Y", "%m%d%Y", "%Y%m%d"])
def test_dates_that_pandas_read_as_numbers(layout):
    expected = ranks(DAYS if layout in BY_DAY else DAYS.dt.to_period("M"))
    np.testing.assert_array_equal(period_ranks(pd.to_numeric(DAYS.dt.strftime(layout)), "when"), expected)


@pytest.mark.parametrize(
    "in_order",
    [
        ["Q4 2021", "Q1 2022", "Q2 2022"],
        ["2021Q4", "2022Q1"],
        ["2021-W52", "2022-W01", "2022-W10"],
        ["2021.9", "2021.10", "2021.11", "2022.1"],
        ["1", "2", "10"],
        [-3, 0.5, 12],
        [2021.75, 2022.0, 2022.25],
        [40150, 40220, 41101],
        [1_600_000_000, 1_700_000_000],
        pd.Categorical(["spring", "autumn"], ["spring", "autumn"], ordered=True),
        pd.period_range("2021-11", periods=3, freq="M"),
        pd.date_range("2021-11-30", periods=3).date,
    ],
    ids=str,
)
def test_other_periods_and_plain_numbers(in_order):
    backwards = pd.Series(in_order)[::-1]
    assert period_ranks(backwards, "when").tolist() == list(range(len(in_order)))[::-1]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (["01/02/2022", "02/01/2022"], "dd-mm-yyyy or mm-dd-yyyy"),
        ([1022022, 2012022], "ddmmyyyy or mmddyyyy"),
        ([150122, 140222, 130123], "could be"),
        ([2022.1, 2022.2, 2022.11], "January or October"),
        (["2022-01-31", "soon"], "'soon', which is no date"),
        (["31/01/2022", "01/31/2022"], "in one way"),
        ([2022, None], "missing in 1 rows"),
    ],
)
def test_an_order_in_doubt_is_refused(values, cause):
    with pytest.raises(InputError, match=cause):
        period_ranks(pd.Series(values), "when")
