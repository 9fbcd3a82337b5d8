"""Which advice a check counts, what it says of it, and the check before a release."""

from datetime import UTC, datetime

import pytest

from recourse_core import InputError
from recourse_core.monitor.history import latest_margin
from recourse_core.monitor.report import finding, headline, next_steps
from tests.monitor.bank import Bank, advise, people


@pytest.fixture
def bank(tmp_path):
    return Bank(tmp_path)


def test_the_finding_counts_people_and_the_first_figure_is_its_own(bank):
    bank.advise("monday", invalidation=0.3)
    bank.advise("cheapest", people(100), invalidation=None, tau=None)
    summary = bank.monitor("1", bank.model(51_000, 53_000))
    assert (
        finding(summary) == "The promise held: 5 of 20 people's advice no longer works (25%); we promised at most 30%."
    )
    assert (headline(summary)[0].value, headline(summary)[0].detail) == ("25%", "5 of 20 people")
    page = (bank.folder / "checks/1/report.html").read_text()
    assert f"recourse show {bank.folder}/runs/monday ID" in page
    assert "bar_51000_53000.py" in page and f"{datetime.now(UTC):%B %Y}" in page


@pytest.mark.parametrize("id", ["client", None])
def test_someone_who_is_advised_every_night_counts_once(bank, id):
    for night in ("monday", "tuesday"):
        bank.advise(night, id=id)
    summary = bank.monitor("1", bank.model(51_000, 53_000))
    assert (summary["update"]["lost"], summary["update"]["advised"], summary["people"]["pieces"]) == (5, 20, 20)
    assert (summary["update"]["share_without_promise"], summary["kinds"]["superseded"]["pieces"]) == (0, 20)


def test_advice_from_the_new_model_does_not_undo_the_promise_before_it(bank):
    bank.advise("monday")
    bank.advise("tuesday", model=bank.model(60_000))
    summary = bank.monitor("1", bank.model(60_000))
    assert (summary["update"]["lost"], summary["promise_broken"]) == (20, True)


def test_different_promises_are_never_blended(bank):
    bank.advise("strict", invalidation=0.01)
    bank.advise("loose", invalidation=0.3)
    update = bank.monitor("1", bank.model(51_000, 53_000))["update"]
    judged = [(each["promised"], each["advised"], each["broken"]) for each in (update, *update["other_promises"])]
    assert judged == [(0.01, 20, True), (0.3, 20, False)]


def test_trial_runs_are_not_issued_advice(bank):
    advise(bank.job(people(100), "trial", invalidation=0.2), bank.folder / "runs/trial", {"trial": True})
    with pytest.raises(InputError, match="other than trial runs"):
        bank.monitor("1", bank.model(60_000))
    bank.advise("monday")
    summary = bank.monitor("1", bank.model(60_000))
    assert (list(summary["runs"]), summary["trial_runs"], summary["update"]["promised"]) == (["monday"], 1, 0.05)


def test_a_check_before_a_release_says_what_honouring_takes_and_leaves_no_trace(bank):
    bank.advise("monday", invalidation=0.1)
    candidate = bank.model(53_100, 57_100)
    summary = bank.monitor("1", candidate, bank.job(), before_release=True)
    assert finding(summary).startswith("Releasing this model would break the promise: it would void 20 of 20")
    assert (summary["promise_broken"], summary["history"], summary["margin"]) == (False, [], None)
    assert not (bank.folder / "checks/1/fresh").exists()
    # The promise allows two to lose, and the five in the south fall short by 5,000, or one unit of log-odds.
    promise = summary["honouring"]["promise"]
    assert (promise["exceptions"], promise["threshold"]) == (18, 0.2689)
    train = people().assign(total=lambda rows: rows["income"] + 1_000 * rows["client"])
    bar = train["region"].map({"north": 53_100}).fillna(57_100)
    assert promise["more_accepted"] == pytest.approx(train["total"].between(bar - 5_000, bar - 1).mean())

    assert latest_margin(f"{bank.folder}/checks") is None
    released = bank.monitor("2", candidate)
    assert (len(released["history"]), released["promise_broken"], released["already_alarmed"]) == (1, True, False)


def test_the_latest_margin_is_that_of_the_last_check_before_a_moment(bank):
    assert latest_margin(f"{bank.folder}/checks") is None
    bank.advise("monday")
    first = bank.monitor("1", bank.model(51_000, 53_000))["margin"]
    between = datetime.now(UTC)
    second = bank.monitor("2", bank.model(60_000))["margin"]
    assert latest_margin(f"{bank.folder}/checks").value == second != first
    earlier = latest_margin(f"{bank.folder}/checks", until=between)
    assert (earlier.value, earlier.run) == (first, f"{bank.folder}/checks/1")


def test_a_new_policy_rule_voids_advice_and_no_threshold_honours_it(bank):
    bank.advise("monday")
    summary = bank.monitor("1", bank.model(50_000), bank.job(policy=['region == "north"']), before_release=True)
    assert (summary["update"]["lost"], summary["model"]["is_unchanged"]) == (5, False)
    assert summary["honouring"]["everyone"]["threshold"] is None


def test_those_for_whom_nothing_works_are_not_said_to_have_new_advice(bank):
    bank.advise("monday")
    summary = bank.monitor("1", bank.model(60_000))
    note = next_steps(summary | {"fresh": {"applicants": 20, "status": {"advised": 0, "impossible": 20}}})[0]
    assert "20 cannot be accepted with any allowed change" in note.text
    assert "new advice" not in note.title + note.text
