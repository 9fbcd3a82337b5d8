import os

import pytest

from recourse_core.data.datasets import MissingDataset, load_dataset

needs_data = pytest.mark.skipif("RECOURSE_DATA" not in os.environ, reason="$RECOURSE_DATA names no folder of data sets")


def test_adult_has_its_published_counts():
    adult = load_dataset("adult")
    assert (len(adult.rows), len(adult.rows.dropna())) == (48_842, 45_222)
    assert len(adult.rows[: adult.train_size].dropna()) == 30_162
    assert set(adult.rows[adult.target]) == {"<=50K", adult.favourable}


def test_german_has_its_published_counts():
    german = load_dataset("german")
    assert (german.rows[german.target] == german.favourable).sum() == 700
    assert (len(german.rows), len(german.columns), german.protected.sum()) == (1000, 20, 310)


def test_a_missing_set_says_how_to_get_it(tmp_path):
    with pytest.raises(MissingDataset, match=r"ICPSR for study 8987.*nc_recidivism_1978\.csv"):
        load_dataset("north-carolina", tmp_path)


@needs_data
@pytest.mark.parametrize("name", ["german-corrected", "students", "students-xapi", "north-carolina", "sba"])
def test_both_sides_of_a_shift_are_alike_and_no_column_gives_the_label_away(name):
    data = load_dataset(name)
    assert data.rows.dtypes.equals(data.shifted.dtypes)
    for rows in (data.rows, data.shifted):
        assert rows.notna().all(axis=None)
        wanted = rows[data.target] == data.favourable
        assert 0.3 < wanted.mean() < 0.95
        assert not (rows[data.columns].select_dtypes("number").rank().corrwith(wanted).abs() > 0.8).any()


@needs_data
def test_the_crime_columns_are_back_under_their_own_names():
    raw, normalised = (load_dataset(name).rows for name in ("communities", "communities-normalised"))
    assert len(raw) == len(normalised) == 1994
    assert (raw["OwnOccQrange"] == raw["OwnOccHiQuart"] - raw["OwnOccLowQuart"]).all()
    assert (raw["RentQrange"] == raw["RentHighQ"] - raw["RentLowQ"]).all()
    assert (raw["PopDens"] * raw["LandArea"] / raw["population"]).median() == pytest.approx(1, abs=0.06)
