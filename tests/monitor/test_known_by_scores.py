"""Whether a model is an update is told from its scores, whatever its file says."""

import joblib
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

from recourse_core import InputError
from tests.monitor.bank import MODEL, Bank, people

BAR_FROM_A_FILE = MODEL.format(north="BAR", south="BAR").replace(
    "def score", 'BAR = float(open(__file__.replace(".py", ".txt")).read())\n\ndef score'
)


@pytest.fixture
def bank(tmp_path):
    return Bank(tmp_path)


def deployed(bank, bar):
    """The same module each time, with other weights behind it."""
    (bank.folder / "deployed.py").write_text(BAR_FROM_A_FILE)
    (bank.folder / "deployed.txt").write_text(str(bar))
    return f"{bank.folder}/deployed.py:score"


def judged(summary):
    return [name for name, run in summary["runs"].items() if run["judged"]]


def test_new_weights_behind_the_same_function_raise_the_alarm_once(bank):
    bank.advise("monday", model=deployed(bank, 50_000))
    assert bank.monitor("1", deployed(bank, 50_000))["update"] is None
    summary = bank.monitor("2", deployed(bank, 60_000))
    assert (summary["invalidation_rate"], summary["promise_broken"], summary["already_alarmed"]) == (1, True, False)

    # A night later `train` has gained rows, and the new weights have issued advice of their own.
    train = pd.read_parquet(bank.folder / "train.parquet")
    pd.concat([train, train[:5]]).to_parquet(bank.folder / "train.parquet")
    bank.advise("tuesday", people(100), model=deployed(bank, 60_000))
    again = bank.monitor("3", deployed(bank, 60_000))
    assert (judged(again), len(again["history"]), again["already_alarmed"]) == (["monday"], 1, True)

    third = bank.monitor("4", deployed(bank, 70_000))
    assert (judged(third), len(third["history"])) == (["tuesday"], 2)
    assert (third["promise_broken"], third["already_alarmed"]) == (True, False)


def test_only_runs_of_the_replaced_weights_are_judged(bank):
    bank.advise("monday", model=deployed(bank, 45_000))
    bank.advise("tuesday", people(100), model=deployed(bank, 50_000))
    bank.advise("wednesday", people(200), model=deployed(bank, 50_000))
    summary = bank.monitor("1", deployed(bank, 51_000))
    assert (judged(summary), summary["update"]["lost"]) == (["tuesday", "wednesday"], 0)


def test_other_weights_are_not_the_last_update_again(bank):
    bank.advise("monday", model=deployed(bank, 50_000))
    bank.monitor("1", deployed(bank, 60_000))
    summary = bank.monitor("2", deployed(bank, 61_000))
    assert (len(summary["history"]), summary["already_alarmed"]) == (2, False)


def test_the_same_scores_from_another_file_are_no_update(bank):
    bank.advise("monday")
    assert bank.monitor("1", deployed(bank, 50_000))["update"] is None


def test_a_stricter_threshold_on_the_same_model_is_an_update(bank):
    bank.advise("monday")
    assert bank.monitor("1", bank.model(50_000), bank.job(threshold=0.7))["promise_broken"]


def test_a_finished_check_does_not_stand_for_new_weights(bank):
    bank.advise("monday", model=deployed(bank, 50_000))
    bank.monitor("1", deployed(bank, 50_000))
    with pytest.raises(InputError, match="a finished run of another job"):
        bank.monitor("1", deployed(bank, 60_000))


def test_a_model_whose_own_threshold_alone_rose_is_an_update(bank):
    train = pd.read_parquet(bank.folder / "train.parquet")
    for name, threshold in {"old": 0.5, "new": 0.9}.items():
        model = FixedThresholdClassifier(LogisticRegression(C=1e-8), threshold=threshold)
        joblib.dump(model.fit(train[["income"]], train["repaid"]), bank.folder / f"{name}.joblib")
    bank.advise("monday", model=f"{bank.folder}/old.joblib", columns=None)
    assert bank.monitor("1", f"{bank.folder}/old.joblib")["update"] is None
    assert bank.monitor("2", f"{bank.folder}/new.joblib")["promise_broken"]
