"""One person's advice in plain words, for the report and for `recourse show`."""

import re
from collections.abc import Mapping
from typing import Any

from recourse_core.report.page import Card, Tone
from recourse_core.report.summary import categories
from recourse_core.report.words import listed, number, percent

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


def person_card(title: str, row: Mapping[str, Any], about: Mapping[str, Any]) -> Card:
    """A row of `advice` or `alternatives` in sentences. Missing values are None."""
    status = row["status"]
    if status == "invalid":
        return Card(title, f"This row could not be scored: {row['detail']}", tone=TONES[status])
    lead = f"{'Accepted' if status == 'approved' else 'Refused'} with a score of {percent(row['score'])}."
    changes = sorted(row["changes"] or [], key=lambda change: change["follows"])
    footer = [_result(row), _promise(row)] if status in ("advised", "fragile") else []
    if row["reasons"]:
        footer.append(f"Main reasons for the refusal: {listed(row['reasons'])}.")
    lines = [_change(each, each["column"] in categories(about)) for each in changes]
    return Card(title, f"{lead} {_OUTCOMES[status]}", lines, footer, TONES[status])


def _change(change: Mapping[str, Any], is_category: bool) -> str:
    """Such as "Raise income from 40,000 to 43,100"."""
    before, after = change["from"], change["to"]
    verb = "Change"
    if not is_category and _DECIMAL.fullmatch(before or "") and _DECIMAL.fullmatch(after or ""):
        verb = "Raise" if float(after) > float(before) else "Lower"
        before, after = _grouped(before), _grouped(after)
    if change["follows"]:
        return f"{change['column']} then goes from {before} to {after}"
    return f"{verb} {change['column']} from {before} to {after}"


def _grouped(digits: str) -> str:
    # Every digit stays, since rounded advice may be refused. Years get no comma.
    return re.sub(r"^(?!(19|20)\d\d$)-?\d{4,}", lambda whole: f"{int(whole[0]):,}", digits.removesuffix(".0"))


def _result(row: Mapping[str, Any]) -> str:
    proof = ", proved to be the least" if row["proved"] else ""
    return f"The score becomes {percent(row['advised_score'])}, at a cost of {number(row['cost'])}{proof}."


def _promise(row: Mapping[str, Any]) -> str:
    bound = row["invalidation_bound"]
    if row["status"] == "fragile":
        risk = "" if bound is None else f": the chance that the next model refuses it may be up to {percent(bound)}"
        return f"This advice does not meet the promise{risk}."
    if bound is None:
        return "No chance is stated that this advice survives retraining."
    if not bound:
        return "Every model that the promise covers accepts it."
    return f"The chance that the next model refuses it is at most {percent(bound)}."
