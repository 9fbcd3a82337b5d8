"""The promise in an advise run's report: what it says, the evidence for it, and the price of other targets."""

from collections.abc import Mapping
from typing import Any

from recourse_core.report.page import Bar, Block, Section, Table
from recourse_core.report.words import NONE, counted, percent, signed_percent

Figures = Mapping[str, Any]

SOURCES = {
    "train": "Training rows, split at random",
    "recent": "Recent rows, split at random",
    "latest": "Latest rows, split at random",
    "past": "Past moments, retrained on what followed",
}


def promise_sections(summary: Figures) -> list[Section]:
    promise = summary["invalidation"]
    if promise["target"] is None:
        return [Section("The promise", ["The job asked for the cheapest advice, and so for no promise."])]
    sections = [_terms(summary)]
    if promise["prices"]:
        sections.append(_prices(promise))
    if promise["evidence"]:
        sections.append(_evidence(promise))
    return sections


def _terms(summary: Figures) -> Section:
    promise = summary["invalidation"]
    cost = summary["cost"]
    status = summary["status"]
    rows = [
        ["Asked for", f"The next model refuses at most {percent(promise['target'])} of the promised advice."],
        ["Covers", f"{promise['covers'][0].upper()}{promise['covers'][1:]}."],
    ]
    if promise["bound_per_person"] and promise["bound_among_advised"] > promise["bound_per_person"]:
        text = (
            f"Expect up to {percent(promise['bound_among_advised'])} to be refused. Given models bound the share of "
            "everyone with advice who is promised it and then refused, and some have only fragile advice."
        )
        rows.append(["Among the advised", text])
    if cost["added_by_promise"] is not None:
        added = percent(cost["added_by_promise"])
        rows.append(["Price", f"Promised advice takes {added} more effort than the least that works today."])
    without = f"{percent(promise['share_without_promise'])} of refused people"
    if promise["fragile_mean_bound"] is not None:
        without += (
            f". Of the {counted(status['fragile'])} with fragile advice, the next model may refuse up to "
            f"{percent(promise['fragile_mean_bound'])}"
        )
    rows.append(["Without a promise", f"{without}."])
    caption = (
        "These are averages over possible next models, for the next update only. Everyone faces the same next model, "
        "so one update may void much more advice than this, and most void less."
    )
    return Section("The promise", [Table(["", ""], rows, caption, words=[1])])


def _prices(promise: Figures) -> Section:
    rows: list[list[str | Bar]] = []
    for entry in promise["prices"]:
        label = percent(entry["target"]) + (" (this run)" if entry["target"] == promise["target"] else "")
        reach = Bar(entry["share_advised"], percent(entry["share_advised"]), "good")
        rows.append([label + ("" if entry["has_enough_replays"] else " †"), reach, signed_percent(entry["added_cost"])])
    caption = f"Measured on {counted(promise['prices'][0]['people'])} whom the model refuses."
    if not all(entry["has_enough_replays"] for entry in promise["prices"]):
        caption += " † A rough figure: a run at this target would replay more retrainings."
    columns = ["At most this share lost", "Refused people who would get promised advice", "Added to their effort"]
    return Section("What another promise would cost", [Table(columns, rows, caption)])


def _evidence(promise: Figures) -> Section:
    sources = promise["evidence"]["sources"]
    text = (
        "The job rehearsed its promise on its own rows. Each replay fitted the model on one part of the table, advised "
        "people, retrained on another part, and counted the advice that the retrained model refused. Real advice is "
        "as safe as it had to be there, with an allowance for the small number of replays."
    )
    rows = []
    for name, source in sources.items():
        single = source["single_update"] or {}
        rates = [percent(single.get(key)) for key in ("median", "p90", "worst")]
        label = SOURCES[name] + (" ‡" if source["safety"] is None else " §" if source["is_extrapolated"] else "")
        rows.append([label, f"{source['replays']:,}", _lost(source), *rates])
    columns = ["Replayed on", "Replays", "Promised advice lost", "In a typical update", "In a bad one", "In the worst"]
    caption = "± is one standard error. One update in ten lost more than the bad one."
    if any(source["safety"] is None for source in sources.values()):
        caption += " ‡ No advice was shown to keep the promise here. The figures are for the safest that was found."
    if any(source["is_extrapolated"] for source in sources.values()):
        caption += " § Few people could reach this safety in the replays, so it was worked out from less safe advice."
    blocks: list[Block] = [text, Table(columns, rows, caption)]
    for column, groups in sources["train"]["groups"].items():
        if groups:
            by_group = [[label, f"{each['people']:,}", _lost(each)] for label, each in groups.items()]
            note = "Replays on the training rows. The promise is for everyone together, and not for each group."
            blocks.append(Table([column, "People advised in replays", "Promised advice lost"], by_group, note))
    return Section("The evidence for the promise", [*blocks, _resemblance(promise["evidence"]["resemblance"])])


def _lost(figures: Figures) -> str:
    if figures["lost"] is None:
        return NONE
    error = figures["standard_error"]
    return percent(figures["lost"]) + ("" if error is None else f" ± {percent(error)}")


def _resemblance(figures: Figures) -> str:
    text = (
        f"A refit on all the training rows decides {percent(figures['decisions_apart'])} of them differently from "
        f"today's model. Refits on half of the rows differ from it on {percent(figures['usual_decisions_apart'])}."
    )
    if figures["widening"] < 1.01:
        return f"{text} So the refits are today's recipe, as far as its scores show."
    return (
        f"{text} Their scores are further apart than chance explains, so the safety margin was widened by "
        f"{percent(figures['widening'] - 1)}. If the model was fitted with weights, or on other rows, saying so in the "
        "job would make advice cheaper."
    )
