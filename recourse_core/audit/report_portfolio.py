"""The audit report's sections on the refused as a whole."""

from collections.abc import Mapping
from typing import Any

from recourse_core.advice.report_effort import typical_change
from recourse_core.audit.portfolio import EFFORT_QUANTILE
from recourse_core.report.page import Bar, Block, Table
from recourse_core.report.words import NONE, amount, counted, listed, percent

Summary = Mapping[str, Any]


def locked_out_blocks(summary: Summary) -> list[Block]:
    portfolio = summary["portfolio"]
    without = portfolio["impossible"] + portfolio["not_found"]
    if not without:
        return [f"Everyone has advice among {_audited(summary)}."]
    text = f"Among {_audited(summary)}, {without:,} got no advice."
    if proved := portfolio["impossible"]:
        how_many = "all" if proved == without else f"{proved:,}"
        text += f" For {how_many} of them it is proved that no allowed change is accepted."
    if missed := portfolio["missed_by_search"]:
        text += f" For {missed:,}, the default search does find an accepted change, so they are in neither table below."
    blocks: list[Block] = [text]

    def freed(entry: Summary) -> Bar:
        return Bar(entry["freed"] / without, f"{entry['freed']:,} of {without:,}")

    if fixed := portfolio["fixed_columns"]:
        caption = "Each column by itself, if it could take a value that is common among accepted people."
        rows: list[list[str | Bar]] = [[each["column"], freed(each)] for each in fixed]
        blocks.append(Table(["Fixed column that locks people out", "Would have advice"], rows, caption))
    else:
        blocks.append("No single fixed column that was tried accounts for any of them.")
    if limits := portfolio["limits"]:
        rows = [
            [each["limit"], freed(each), typical_change(each) if each["median_change"] else NONE] for each in limits
        ]
        caption = "Each limit lifted by itself. A number then stays within its range in the training rows."
        blocks.append(Table(["Limit that could be lifted", "Would have advice", "Typical change"], rows, caption))
    else:
        blocks.append("No single limit of the job, if lifted, would give any of them advice.")
    return blocks


def action_blocks(summary: Summary) -> list[Block]:
    portfolio = summary["portfolio"]
    people = portfolio["people"]
    if not (actions := portfolio["actions"]):
        return ["No action that is the same for everyone would get anybody accepted at an ordinary effort."]
    rows: list[list[str | Bar]] = []
    for each in actions:
        words = listed(map(_change_words, each["changes"]))
        so_far = Bar(each["so_far"] / people, percent(each["so_far"] / people), "good")
        rows.append([words[0].upper() + words[1:], f"{each['serves']:,}", so_far])
    served = actions[-1]["so_far"]
    text = (
        f"Among {_audited(summary)}, {served:,} ({percent(served / people)}) would be accepted after "
        f"{'this action' if len(actions) == 1 else 'one of these actions'}. The model itself checked each of them."
    )
    caption = (
        f"Each person goes as far as their own limits allow, at no more effort than {percent(EFFORT_QUANTILE)} of "
        "individual advice takes. These actions work today, and carry no promise about retraining."
    )
    return [text, Table(["Action", "Serves", "Served with those above"], rows, caption)]


def _audited(summary: Summary) -> str:
    people = summary["portfolio"]["people"]
    if people == summary["refused"]:
        return f"the {counted(people)} refused"
    return f"{people:,} drawn at random from the {summary['refused']:,} people refused"


def _change_words(change: Summary) -> str:
    if "to" in change:
        return f"change {change['column']} to {change['to']}"
    return f"{'raise' if change['by'] > 0 else 'lower'} {change['column']} by {amount(abs(change['by']))}"
