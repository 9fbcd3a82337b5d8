"""A monitor's conclusions in sentences: the finding, what to do about it, and how the alarm decided."""

from collections.abc import Mapping
from typing import Any

from recourse_core.models.acceptance import Acceptance
from recourse_core.monitor.alarm import SEVERE_SHARE, SEVERE_TIMES, UPDATES_TOGETHER
from recourse_core.report.page import Block, Note
from recourse_core.report.scores import threshold_text
from recourse_core.report.words import counted, listed, percent

Figures = Mapping[str, Any]

_FRESH = {
    "approved": "can now be accepted as they are",
    "advised": "got new advice",
    "fragile": "got new advice without a promise",
    "impossible": "cannot be accepted with any allowed change",
    "not_found": "got none, since the search found nothing",
    "invalid": "cannot be scored by the new model",
}


def finding(summary: Figures) -> str:
    """What the check found, for someone who reads nothing else."""
    if not summary["pieces"]:
        return "These runs issued no advice, so there is nothing to check."
    update = summary["update"]
    model = summary["model"]
    if not update or not update["advised"]:
        return _without_a_promise(summary)
    promised = f"we promised at most {percent(update['promised'])}"
    is_over = update["rate"] > update["promised"]
    is_alone = update["alarm_at"] is not None and update["lost"] >= update["alarm_at"]
    after = "" if is_alone else ", and this comes after other bad updates"
    if summary["before_release"]:
        facts = f"would void {_people(update['lost'], update['advised'])} ({percent(update['rate'])}); {promised}"
        if update["broken"]:
            return f"Releasing this model would break the promise: it {facts}{after}."
        return f"This model {facts}. " + (
            "That is too many, but would raise no alarm." if is_over else "That keeps the promise."
        )
    facts = f"{_people(update['lost'], update['advised'])} no longer works ({percent(update['rate'])}); {promised}"
    start = (
        f"The model is unchanged since the check of {model['first_checked'][:10]}. " if model["is_unchanged"] else ""
    )
    if update["broken"]:
        return f"{start}The promise is broken: {facts}{after}."
    if is_over:
        return f"{start}{facts} on average. One update can lose this much by luck, so there is no alarm yet."
    return f"{start}The promise held: {facts}."


def _people(lost: int, advised: int) -> str:
    return f"{lost:,} of " + counted(advised, "person's advice", "people's advice")


def _without_a_promise(summary: Figures) -> str:
    people = summary["people"]
    lost = _people(people["lost"], people["pieces"])
    if summary["model"]["is_unchanged"]:
        if not people["lost"]:
            return f"The model is unchanged, and the advice of all {counted(people['pieces'])} still works."
        return f"The model is unchanged since the latest advice. {lost}, given under earlier models, no longer works."
    if summary["before_release"]:
        return f"This model would void {lost}. None of it was promised for this update."
    return f"Under the new model, {lost} no longer works. None of it was promised for this update."


def next_steps(summary: Figures) -> list[Note]:
    """What to do about it."""
    update = summary["update"]
    notes = []
    for other in update["other_promises"] if update else ():
        if other["advised"]:
            title = f"Other advice was promised at {percent(other['promised'])}, and is judged by itself."
            text = f"It loses {_people(other['lost'], other['advised'])}{', which is an alarm' * other['broken']}."
            notes.append(Note(title, text, "bad" if other["broken"] else "accent"))
    if summary["before_release"]:
        text = "It enters no history, moves no margin and alerts nobody."
        return [*notes, *_honouring(summary), Note("This is a check before a release.", text, "muted")]
    if fresh := summary["fresh"]:
        outcomes = listed(f"{count:,} {_FRESH[status]}" for status, count in fresh["status"].items() if count)
        title = f"Tell the {counted(fresh['applicants'])} whose advice broke."
        notes.append(Note(title, f"Of them, {outcomes}. The folder “fresh” has each one's answer.", "accent"))
    elif summary["people"]["lost"] and not summary["with_job"]:
        text = "Advise them again under the new model. The command does that when it is given --job."
        notes.append(Note("Those whose advice broke have no new advice yet.", text))
    if update and update["next_margin"] != update["margin"]:
        text = "The next advice can then ask a little less of people."
        if update["next_margin"] > update["margin"]:
            text = "The next advice is then safer, but it asks more of people, and fewer can meet the promise."
        title = f"Put “margin: {update['next_margin']:g}” in the job."
        notes.append(Note(title, f"{text} Under “recourse serve” this happens by itself.", "accent"))
    return notes


def _honouring(summary: Figures) -> list[Note]:
    if not (honouring := summary["honouring"]):
        return []
    acceptance = summary["model"]["acceptance"]
    notes = []
    for key, title in {"promise": "To keep the promise:", "everyone": "To honour all of this advice:"}.items():
        option = honouring[key]
        if not option or not option["exceptions"] or (key == "promise" and option == honouring["everyone"]):
            continue
        text = f"make an exception for {counted(option['exceptions'])}, once they have followed their advice."
        if option["threshold"] is not None:
            moved = threshold_text(Acceptance(**acceptance | {"threshold": option["threshold"]}))
            text += (
                f" Or accept scores of {moved} in place of {threshold_text(Acceptance(**acceptance))}, which takes "
                f"acceptance among the training rows from {percent(honouring['accepted'])} to "
                f"{percent(honouring['accepted'] + option['more_accepted'])}."
            )
        if option["unfavourable"] is not None:
            text += f" {percent(option['unfavourable'])} of the rows that this lets in had an unfavourable outcome."
        notes.append(Note(title, text, "accent"))
    return notes


def alarm_blocks(summary: Figures) -> list[Block]:
    """How the alarm came to its verdict on this update."""
    update = summary["update"]
    blocks: list[Block] = [
        "Everyone's advice faces the same new model, so it tends to fail together. The promise is an average over "
        "updates, and one update above it is to be expected now and then."
    ]
    if update["chance"] is not None:
        blocks.append(
            "The job's replays showed how much one retraining can void by luck. By that measure, while the promise "
            f"just holds, {percent(update['chance'])} of updates would lose as much as this one, or more. The alarm "
            f"goes off for a loss that is rare by itself, and for any loss above the promise if the last "
            f"{UPDATES_TOGETHER} updates or fewer were unusually poor."
        )
    else:
        blocks.append(
            "This advice has no replays on record, so the alarm must allow for any spread, and is slower. Each "
            "update's share lost is divided by the share promised, and these ratios are multiplied from update to "
            f"update, starting afresh after an alarm or below 1. The product is now {update['evidence']:.2g}, and the "
            f"alarm goes off at {summary['alarm']['limit']:g}."
        )
    blocks.append(
        f"Losing {percent(max(SEVERE_SHARE, SEVERE_TIMES * update['promised']))} is always an alarm, unless very few "
        f"people were advised. While the promise holds, expect a false alarm on at most "
        f"{percent(summary['alarm']['false_alarms'])} of updates."
    )
    if update["repeated"]:
        text = "No advice was issued since the last update, so the same advice is judged again, by itself."
        blocks.append(Note("This update stands alone.", text, "accent"))
    return blocks
