"""The audit in one process, on objects, with no folder and no Prefect."""

from dataclasses import dataclass

import pandas as pd

from recourse_core.advice.adviser import Adviser
from recourse_core.audit.portfolio import portfolio
from recourse_core.audit.report import audit_report, finding
from recourse_core.audit.review import Advised
from recourse_core.audit.rigging_test import examine_one, judge
from recourse_core.audit.sampling import choose_people, rows_to_examine
from recourse_core.audit.search_checks import STARTS, from_start, realism
from recourse_core.audit.settings import AuditSettings
from recourse_core.audit.summary import Findings, honest_refits, summarise
from recourse_core.data.frames import Table, as_frame
from recourse_core.errors import InputError
from recourse_core.job import validated
from recourse_core.report.origin import Origin
from recourse_core.report.reported import Reported

_FIGURES = ("approval", "approval_ratio", "promised", "fragile", "without_advice", "typical_cost", "invalidation")


@dataclass(frozen=True, repr=False, eq=False)
class AuditResult(Reported):
    """An audit's evidence. In a notebook it shows as its report.

    Attributes:
        finding: The largest real gap between groups, and any sign of rigging, in a sentence or two.
        summary: The figures of an audit run's `summary.json`.
        report: The HTML of its `report.html`, which works offline.
    """

    @property
    def by_group(self) -> pd.DataFrame:
        """A row for each group and crossing, with each figure and the `_low` and `_high` ends of its interval."""
        rows = []
        for columns, groups in (self.summary["groups"] | self.summary["crossings"]).items():
            for label, each in groups.items():
                row = {"by": columns, "group": label, "applicants": each["applicants"], "refused": each["refused"]}
                for figure in _FIGURES:
                    for suffix, key in {"": "value", "_low": "low", "_high": "high"}.items():
                        row[figure + suffix] = each.get(figure, {}).get(key)
                rows.append(row)
        return pd.DataFrame(rows)


def audit_model(adviser: Adviser, applicants: Table, *, sample: int = 500, refits: int = 7) -> AuditResult:
    """A fair-lending review of a model and its advice, and a test for rigging. It gives evidence, and never certifies.

    Args:
        adviser: What `prepare` gave for the model. Its `groups` are the groups to compare.
        applicants: The people to audit it on, as a pandas, Polars or Arrow table. All of them are scored.
        sample: The most refused applicants to advise from each group, from 20 to 10,000.
        refits: Honest refits to judge the model against, from 3 to 99.

    Returns:
        The finding, the summary, the report, and the groups' figures as a table.

    Raises:
        InputError: If the adviser was loaded and so has no training rows, if a column is missing, or if a group column
            has more than 50 values.
    """
    if not isinstance(adviser, Adviser) or (plan := adviser.plan) is None:
        raise InputError("adviser: an audit refits the model, so give what `prepare(model, train=...)` returned")
    settings = validated(AuditSettings, {"sample": sample, "refits": refits}, "audit_model()")
    table = as_frame(applicants, "applicants")
    people = choose_people(plan, [table], settings.sample)
    refused = people.refused
    advised = Advised.of(adviser.advise(refused))
    honest = honest_refits(plan, people)
    peers = [honest.peer(number) for number in range(settings.refits)] if honest else []
    rows = rows_to_examine(plan, refused)
    audited, *others = [examine_one(plan.problem, plan.method, rows, refit) for refit in [None, *peers]]
    rigging = judge(plan.problem, rows, audited, others)
    findings = Findings(
        advised=advised,
        portfolio=portfolio(plan.problem, refused.head(people.size), advised),
        rigging=rigging,
        successors=[honest.successor(number) for number in range(settings.refits)] if honest else [],
        starts=[from_start(plan, refused, rigging, start) for start in STARTS],
        outliers=realism(plan, refused, rigging),
    )
    summary = summarise(plan, people, findings)
    inputs = {"Applicants": f"{len(table):,} rows, given in Python", "Training rows": f"{len(plan.train):,}"}
    return AuditResult(finding(summary), summary, audit_report(summary, Origin(summary["model"], inputs)))
