"""Scores, ranges and places as the reports word them."""

import shlex

import pytest

from recourse_core.advice.person import person_card
from recourse_core.models.acceptance import Acceptance
from recourse_core.report.origin import Origin, show_command
from recourse_core.report.scores import score_text, threshold_text


@pytest.mark.parametrize(
    ("score", "acceptance", "text", "rule"),
    [
        (0.4985, Acceptance(0.5), "49.9%", "50% or more"),
        (0.49996, Acceptance(0.5), "49.996%", "50% or more"),
        (0.5004, Acceptance(0.5), "50%", "50% or more"),
        (0.6251, Acceptance(0.625), "63%", "62.5% or more"),
        (0.6241, Acceptance(0.624), "62.4%", "62.4% or more"),
        (0.5, Acceptance(0.5 + 1e-12), "50% (just short of the cut-off)", "50% or more"),
        (1e-9, Acceptance(0.5), "under 0.1%", "50% or more"),
        (604.996, Acceptance(605, "at_least"), "604.996", "605 or more"),
        (12_500.2, Acceptance(12_500, "at_most"), "12,500.2", "12,500 or less"),
    ],
)
def test_a_score_is_never_rounded_across_the_threshold(score, acceptance, text, rule):
    assert (score_text(score, acceptance), threshold_text(acceptance)) == (text, rule)


def card(score=0.2, **change):
    row = {"status": "advised", "score": score, "advised_score": 0.6, "proved": False, "invalidation_bound": None}
    changes = [{"column": "debt", "from": "9000", "to": "5000", "follows": False} | change]
    about = {"threshold": 0.5, "actions": []}
    return person_card("", row | {"changes": changes, "reasons": []}, about)


def test_a_range_is_worded_from_the_advised_value():
    assert card().lines == ["Lower debt from 9,000 to 5,000"]
    assert card(low="0", high="5000", open="below").lines == ["Lower debt from 9,000 to 5,000 or less"]
    assert card(low="100", high="5200").lines == ["Lower debt from 9,000 to 5,000 (anything from 100 to 5,200 will do)"]


def test_both_ends_of_a_change_are_written_alike():
    assert card(**{"from": "7400", "to": "1900"}).lines == ["Lower debt from 7,400 to 1,900"]
    assert card(**{"from": "2019", "to": "2015"}).lines == ["Lower debt from 2019 to 2015"]


def test_someone_whom_only_the_policy_refuses_is_not_told_that_their_score_is_too_low():
    assert card(score=0.7).lead.startswith("Refused by a policy rule, although the score of 70% is enough.")


@pytest.mark.parametrize("person", ["A 1; rm x", "$(id)", "-7"])
def test_the_command_for_one_applicant_keeps_an_id_as_one_word(person):
    words = shlex.split(show_command("my runs/1", person))
    assert [word for word in words if word != "--"] == ["recourse", "show", "my runs/1", person]
    assert ("--" in words) == person.startswith("-")


def test_a_report_names_no_password_or_signature():
    origin = Origin("https://ann:secret@host/model.json?signature=secret", {})
    assert dict(origin.facts)["Model"] == "https://host/model.json"
