"""One person's advice in plain words, for the report and for `recourse show`."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from recourse_core.advice.summary import categories
from recourse_core.models.acceptance import Acceptance
from recourse_core.report.page import Card, Tone
from recourse_core.report.scores import acceptance_of, score_text, threshold_text
from recourse_core.report.words import listed, percent

TONES: dict[str, Tone] = {
    "approved": "faint",
    "advised": "good",
    "fragile": "warn",
    "impossible": "bad",
    "not_found": "muted",
    "invalid": "accent",
}
_OUTCOMES = {
    "approved": "No change is needed.",
    "advised": "To be accepted:",
    "fragile": "To be accepted today:",
    "impossible": "No allowed change would be accepted.",
    "not_found": "The search found no change that is accepted, though one may exist.",
}
_DECIMAL = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?")
_YEAR = re.compile(r"(19|20)\d\d")


def person_card(title: str, row: Mapping[str, Any], about: Mapping[str, Any]) -> Card:
    """A row of `advice` or `alternatives` in sentences. Missing values are None."""
    status = row["status"]
    if status == "invalid":
        return Card(title, f"This row could not be scored: {row['detail']}", tone=TONES[status])
    acceptance = acceptance_of(about)
    lead = _decision(row, acceptance)
    changes = sorted(row["changes"] or [], key=lambda change: change["follows"])
    footer = [_result(row, acceptance), _promise(row, about)] if status in ("advised", "fragile") else []
    is_promised = status == "advised" and row["invalidation_bound"] is not None
    if is_promised and any(map(_has_range, changes)) and not row["promise_holds_in_range"]:
        footer.append("The promise is for the values named first. The rest of each range works today.")
    # Runs of format 1 may have no `cheapest_changes`.
    if (cheapest := row.get("cheapest_changes")) and _targets(cheapest) != _targets(row["changes"]):
        asked = [_change(each, each["column"] in categories(about)) for each in cheapest if not each["follows"]]
        footer.append(
            f"The least that works today, with no promise: {listed(each[0].lower() + each[1:] for each in asked)}."
        )
    if row["reasons"]:
        footer.append(f"Main reasons for the refusal: {listed(row['reasons'])}.")
    lines = [_change(each, each["column"] in categories(about)) for each in changes]
    return Card(title, f"{lead} {_OUTCOMES[status]}", lines, footer, TONES[status])


def _targets(changes: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    return {change["column"]: change["to"] for change in changes}


def _decision(row: Mapping[str, Any], acceptance: Acceptance) -> str:
    score = score_text(row["score"], acceptance)
    if row["status"] == "approved":
        return f"Accepted with a score of {score}."
    if acceptance.accepts(row["score"]):
        return f"Refused by a policy rule, although the score of {score} is enough."
    return f"Refused with a score of {score}, where it takes {threshold_text(acceptance)}."


def _change(change: Mapping[str, Any], is_category: bool) -> str:
    """Such as "Raise income from 40,000 to 43,100"."""
    before = change["from"]
    after = change["to"]
    verb = "Change"
    others = ""
    if not is_category and _DECIMAL.fullmatch(before or "") and _DECIMAL.fullmatch(after or ""):
        verb = "Raise" if float(after) > float(before) else "Lower"
        written = str if _YEAR.fullmatch(before) and _YEAR.fullmatch(after) else _grouped
        others = _range(change, written)
        before = written(before)
        after = written(after)
    if change["follows"]:
        return f"{change['column']} then goes from {before} to {after}"
    return f"{verb} {change['column']} from {before} to {after}{others}"


def _range(change: Mapping[str, Any], written: Callable[[str], str]) -> str:
    """The other values that will do, as the end of a sentence. Runs of 0.2.0 have no ranges."""
    if not _has_range(change):
        return ""
    near_end = {"above": "low", "below": "high"}.get(change.get("open") or "")
    if near_end and float(change[near_end]) == float(change["to"]):
        return " or more" if change["open"] == "above" else " or less"
    return f" (anything from {written(change['low'])} to {written(change['high'])} will do)"


def _has_range(change: Mapping[str, Any]) -> bool:
    return change.get("low") is not None and change["low"] != change["high"]


def _grouped(digits: str) -> str:
    # Every digit stays, since rounded advice may be refused.
    return re.sub(r"^-?\d{4,}", lambda whole: f"{int(whole[0]):,}", digits.removesuffix(".0"))


def _result(row: Mapping[str, Any], acceptance: Acceptance) -> str:
    proof = " No allowed change that takes less effort would do." if row["proved"] else ""
    return f"The score becomes {score_text(row['advised_score'], acceptance)}.{proof}"


def _promise(row: Mapping[str, Any], about: Mapping[str, Any]) -> str:
    """A bound is an average over many people, so no sentence gives it as this person's own chance."""
    bound = row["invalidation_bound"]
    basis = about.get("basis")
    if row["status"] == "fragile":
        risk = (
            "" if bound is None or bound == 1 else f": the next model may refuse up to {percent(bound)} of such advice"
        )
        return f"This advice does not meet the promise{risk}."
    if bound is None:
        return "No chance is stated that this advice survives retraining."
    if not bound and basis != "estimate":
        return "Every model that the promise covers accepts it."
    if basis == "replays":
        return f"It is promised: on average, the next model refuses at most {percent(bound)} of promised advice."
    if basis == "estimate":
        return (
            f"An estimate, which is no guarantee, puts the chance that the next model refuses it at {percent(bound)}."
        )
    return (
        f"It is promised: on average, at most {percent(bound)} of people with advice are promised it and then refused."
    )
