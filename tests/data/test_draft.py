"""`recourse init`'s job file."""

import re

import pandas as pd
import pytest

from recourse_core import InputError
from recourse_core.data.draft import draft_job
from recourse_core.job import Csv, load_job

ODD = "=a: [b]\nmodel: evil.py:run #"
TABLE = pd.DataFrame(
    {
        "loan_id": [7, 8, 9, 10],
        "opened": ["2024-01-02"] * 4,
        "sex": ["f", "m", "f", "m"],
        "tiny": [1e-7, 2e-7, None, 1e16],
        "postcode": ["01", "1", "010", "no"],
        ODD: ["null", ODD, "x\u2028y", "1e3"],
        "default": [0, 0, 0, 1],
    }
)


def loaded(tmp_path, text):
    (tmp_path / "job.yaml").write_text(text, encoding="utf-8")
    return load_job(tmp_path / "job.yaml")


def test_the_draft_loads_and_lets_nothing_change(tmp_path):
    job = loaded(tmp_path, draft_job(TABLE, "/data/t.csv", "default", None, Csv(decimal=",")))
    assert job.actions == {}
    assert (job.id, job.favourable, job.model, job.groups, job.csv.decimal) == ("loan_id", 0, "logistic", ["sex"], ",")
    assert job.columns == ["tiny", "postcode", ODD]


def test_uncommented_actions_hold_the_tables_own_values(tmp_path):
    text = draft_job(TABLE, "/data/t.csv", "default", "1", Csv())
    job = loaded(tmp_path, re.sub(r"(?m)^  # ", "  ", text))
    assert job.favourable == 1
    assert (job.actions["tiny"].min, job.actions["tiny"].max) == (1e-7, 1e16)
    for name in ("postcode", ODD):
        assert job.actions[name].values == TABLE[name].tolist()


@pytest.mark.parametrize(
    ("target", "favourable", "cause"), [("defualt", None, "did you mean 'default'"), ("default", "2", r"0 \(3 rows\)")]
)
def test_a_wrong_target_or_outcome(target, favourable, cause):
    with pytest.raises(InputError, match=cause):
        draft_job(TABLE, "t.csv", target, favourable, Csv())


def test_a_serial_number_is_the_id_whatever_its_name(tmp_path):
    table = pd.DataFrame({"income": range(0, 20_000, 100), "Client": range(700, 300, -2), "default": [0, 1] * 100})
    job = loaded(tmp_path, draft_job(table, "/data/t.csv", "default", None, Csv()))
    assert (job.id, job.columns) == ("Client", ["income"])
