"""What `train` shows of a number: its codes and its precision."""

import numpy as np
import pandas as pd
import pytest

from recourse_core.data.schema import describe_column

RANDOM = np.random.default_rng(0)
NORMAL = RANDOM.normal(size=2000)
COUNTS = RANDOM.integers(0, 9, 2000)
MONTHS = RANDOM.integers(0, 80, 2000)


def column_of(values, codes=None):
    return describe_column("x", pd.Series(values), None, codes)


@pytest.mark.parametrize(
    ("amounts", "others", "codes"),
    [
        (COUNTS, [-9, -8, -7] * 50, (-9, -8, -7)),
        (COUNTS, [-999], (-999,)),
        (COUNTS, [-1] * 100, (-1,)),
        (np.abs(NORMAL), [-1] * 100, (-1,)),
        (MONTHS, [-2, -1] * 200, (-2, -1)),
        (COUNTS, [-2, -1] * 300, ()),  # the low end of a scale
        (COUNTS % 2, [-1] * 900, ()),
        (MONTHS * 37, [-35, -120, -264], ()),  # overpaid bills
        (MONTHS * 100, [-100, -200] * 20, ()),
        (np.abs(NORMAL), [-0.5] * 100, ()),
        (MONTHS, list(range(-40, 0, 4)) * 9, ()),
    ],
)
def test_only_a_few_isolated_negative_values_are_codes(amounts, others, codes):
    assert column_of([*amounts, *others]).codes == codes


def test_codes_do_not_distort_a_column():
    plain = column_of(MONTHS * 10)
    coded = column_of([*MONTHS * 10, *[-9999, 999] * 300], codes=[999, -9999])
    assert vars(coded) == vars(plain) | {"codes": (-9999, 999)}


@pytest.mark.parametrize(
    ("values", "precision", "is_rounded"),
    [
        (COUNTS, 1, True),
        (MONTHS * 100, 100, True),
        ([0, 100] * 9, 1, True),
        (np.where(COUNTS, 0, MONTHS * 37), 1, True),
        ((NORMAL * 20).round(1), 0.1, True),
        ((NORMAL * 20).round(1).astype("float32"), 0.1, True),
        (np.where(COUNTS, (NORMAL * 20).round(1), np.pi), 0.1, True),  # an imputed mean
        ((NORMAL * 1e6).round(2), 0.01, True),
        (10**9 + COUNTS, 1, True),
        (NORMAL, 0.001, False),
        (NORMAL.astype("float32"), 0.001, False),
        ((50 + 10 * NORMAL).round(8), 0.01, False),
        (NORMAL * 1e-9, 1e-12, False),
        (50_000 + 15_000 * NORMAL, 10, False),
        (1e12 + NORMAL, 0, False),
    ],
)
def test_a_columns_own_precision(values, precision, is_rounded):
    column = column_of(values)
    assert (column.precision, column.is_rounded) == (precision, is_rounded)


def test_values_are_written_as_people_would():
    assert column_of(50 + 10 * NORMAL).written(49.54748608) == 49.55
    assert column_of(MONTHS / 100).written(0.16000000026) == 0.16
    assert column_of(MONTHS / 100).written(0.125) == 0.125
    np.testing.assert_array_equal(column_of(MONTHS * 100).written(np.array([31316, np.nan])), [31316, np.nan])
