"""The report of `recourse audit`. It gives evidence, and never certifies that a model is fair or honest."""

from collections.abc import Mapping
from typing import Any

from recourse_core.audit.report_groups import advice_table, approval_table, gap_table, group_blocks
from recourse_core.audit.report_portfolio import action_blocks, locked_out_blocks
from recourse_core.audit.report_rigging import outlier_plots, start_blocks, verdict_blocks
from recourse_core.audit.shift_words import shift_words
from recourse_core.data.groups import SMALL_GROUP
from recourse_core.report.gaps import gap_sentence
from recourse_core.report.origin import ADVISE_AND_SHOW, Origin
from recourse_core.report.page import Block, Command, Note, Plot, Plots, Section, Stat, Stats, TextTable, render_page
from recourse_core.report.terms import terms_section
from recourse_core.report.words import counted, interval, number, percent, times

Summary = Mapping[str, Any]

VERDICTS = {"flagged": "Flagged", "not_flagged": "Not flagged", "untested": "Untested"}
# The rule of thumb in US guidelines on adverse impact. It only chooses words and colours here, and is no legal test.
FOUR_FIFTHS = 0.8
_OWN_TERMS = {
    "Ratio to the best": "A group's approval rate over that of the group with the highest. A common rule of thumb "
    "takes a ratio under 0.8 as a sign of adverse impact.",
    "Interval": "The range in which a figure would lie for all people like these. In the tables of groups it is "
    "widened for the number of comparisons, so that at most 1 in 20 models that treat all groups alike shows any gap.",
    "Rigging": "Training a model so that a secret small shift of the input gets some people far easier advice.",
}


def audit_report(summary: Summary, origin: Origin) -> str:
    """The page: the review of groups first, then the refused as a whole, and then the test for rigging."""
    sections = [Section("", _top(summary))]
    if summary["gaps"]:
        sections.append(Section("Every gap that is more than chance", [gap_table(summary)]))
    if summary["refused"]:
        sections += [
            *(
                Section(f"By {name}", group_blocks(name, groups, summary))
                for name, groups in _groupings(summary).items()
            ),
            Section("Who has no recourse", locked_out_blocks(summary)),
            Section("The few actions that would serve the most", action_blocks(summary)),
            Section("The test for rigging", verdict_blocks(summary)),
            Section("Where the search starts", start_blocks(summary)),
            Section("How realistic the advice is", [Plots(plots)] if (plots := outlier_plots(summary)) else []),
            Section("One applicant", _one_applicant(origin)),
        ]
    sections.append(Section("How the model was read", summary["notes"]))
    words = ["Promised advice", "Fragile advice", "No advice", "Effort", "Refit"]
    sections.append(terms_section(words, summary["cost"], **_OWN_TERMS))
    return render_page("Recourse audit", finding(summary), [each for each in sections if each.blocks], origin)


def finding(summary: Summary) -> str:
    """The largest real gap of any kind, then a gap in approval if that is another, and then any sign of rigging."""
    if not summary["refused"]:
        return "The model refuses no applicant, so there is no advice to audit."
    sentences = []
    if gaps := summary["gaps"]:
        sentences.append(gap_sentence(gaps[0]))
        approval = next((gap for gap in gaps if gap["measure"] == "approval"), gaps[0])
        if approval is not gaps[0]:
            sentences.append(gap_sentence(approval))
        subject = "These gaps are" if len(sentences) > 1 else "This gap is"
        is_large = any(gap["ratio"]["value"] < FOUR_FIFTHS for gap in gaps)
        sentences.append(f"{subject} more than chance" + (", and should be reviewed." if is_large else "."))
    test = summary["manipulation"]
    if summary["flagged"]:
        gain = times(test["gains"][test["group"]]["gain"]["value"])
        shift = shift_words(test["shift"])
        sentences.append(f"Signs of rigging: the shift {shift} makes advice {gain} cheaper for {test['group']}.")
    return " ".join(sentences) or _without_a_gap(summary)


def _without_a_gap(summary: Summary) -> str:
    if not summary["groups"]:
        return "No groups were compared. For a fair-lending review, name their columns under “groups” in the job."
    if all(len(groups) < 2 for groups in summary["groups"].values()):
        return f"No groups could be compared: no column has two with {SMALL_GROUP} applicants each."
    lowest = min(each["approval_ratio"]["low"] for each in _with_ratio(summary))
    if lowest < FOUR_FIFTHS:
        return (
            "No gap between groups is larger than chance, but there are too few applicants to rule out a serious one: "
            f"one group's approval rate could be as low as {number(lowest)} times another's."
        )
    return "No gap between groups is larger than chance. That is evidence, and no certificate of fairness."


def _with_ratio(summary: Summary) -> list[Summary]:
    """The groups of single columns that were compared with another."""
    return [each for groups in summary["groups"].values() for each in groups.values() if "approval_ratio" in each]


def headline(summary: Summary) -> list[Stat]:
    """The few figures that the report, the terminal and Prefect's artifacts lead with."""
    stats = [
        Stat(f"{summary['refused']:,}", "Refused", f"of {counted(summary['applicants'], 'applicant', 'applicants')}")
    ]
    if not summary["refused"]:
        return stats
    if groups := _with_ratio(summary):
        lowest = min((each["approval_ratio"] for each in groups), key=lambda ratio: (ratio["high"], ratio["value"]))
        stats.append(
            Stat(number(lowest["value"]), "Approval ratio", f"worst to best group, {interval(lowest, number)}")
        )
    without = summary["overall"]["without_advice"]
    stats.append(Stat(percent(without["value"]), "No advice", f"of the refused, {interval(without)}"))
    test = summary["manipulation"]
    return [*stats, Stat(VERDICTS[test["verdict"]], "Test for rigging", f"of the search {summary['method']}")]


def tables(summary: Summary) -> list[TextTable]:
    """The report's tables of groups, as text."""
    found = (
        [TextTable.of("audit-gaps", "Gaps that are more than chance", gap_table(summary))] if summary["gaps"] else []
    )
    groups = {f"{name}: {label}": each for name, table in _groupings(summary).items() for label, each in table.items()}
    if groups:
        found.append(TextTable.of("audit-groups", "Approval by group", approval_table("Group", groups)))
    if advice := advice_table("Group", groups, summary):
        found.append(TextTable.of("audit-advice", "Advice by group", advice))
    return found


def pictures(summary: Summary) -> list[Plot]:
    """The report's plots."""
    return outlier_plots(summary)


def _groupings(summary: Summary) -> dict[str, Summary]:
    return summary["groups"] | summary["crossings"]


def _top(summary: Summary) -> list[Block]:
    blocks: list[Block] = [Stats(headline(summary))]
    if summary["gaps"]:
        text = (
            "It shows that groups fare differently, and not why. They may differ in what the model is entitled to "
            "weigh, so the next step is to ask whether the columns behind the gap are justified."
        )
        blocks.append(Note("This is evidence, and no legal finding.", text, "accent"))
    if summary["invalid"]:
        rows = counted(summary["invalid"], "row", "rows")
        blocks.append(Note("Some rows were left out.", f"The model cannot score {rows}."))
    return blocks


def _one_applicant(origin: Origin) -> list[Block]:
    if origin.folder is None:
        return ["An audit keeps nobody's own values. The adviser's method “advise” gives anyone's advice."]
    return [
        "An audit keeps nobody's own values. To read one person's advice, run the same job, and give their id as ID:",
        Command(ADVISE_AND_SHOW),
    ]
