"""The scheduled check: issued advice under a new model."""

from typing import Any

from prefect.events import emit_event

from recourse_core.job import Job
from recourse_core.monitor.alarm import Watch
from recourse_core.monitor.fresh import Fresh, fresh_job
from recourse_core.monitor.issued import FRESH, Inspection, inspect
from recourse_core.monitor.report import finding
from recourse_core.monitor.scoring import parts_of
from recourse_core.monitor.steps import rescore, write_up
from recourse_core.runs import Folder, claim
from recourse_core.runs.finished import REPORT, SUMMARY
from recourse_flows.flows import advise
from recourse_flows.flows.plumbing.pool import Pool
from recourse_flows.flows.plumbing.running import DEFAULT_CLUSTER, Summary, carry_out, recourse_flow
from recourse_flows.infra.cluster import Cluster

BROKEN_PROMISE = "recourse.promise.broken"
DEFAULT_WATCH = Watch()


@recourse_flow
def monitor(
    runs: list[str],
    model: str,
    out: str,
    job: Job | None = None,
    history: str | None = None,
    watch: Watch = DEFAULT_WATCH,
    allow_empty: bool = False,
    cluster: Cluster = DEFAULT_CLUSTER,
) -> Summary:
    """Scores issued advice under a new model, and emits `recourse.promise.broken` if that breaks the promise.

    Args:
        runs: Runs of `advise`, or folders of them.
        model: The new model: a file, `module:function`, or `logistic`, `mlp` or `boosted` to train one.
        out: The run's folder or URL. `{run}` in it becomes a new dated name.
        job: The new model's job. With it, those whose advice broke get fresh advice.
        history: The last run of `monitor`, or a folder of them.
        watch: The alarm's and the margin's settings.
        allow_empty: Whether `runs` and `history` may be empty or absent, as before a schedule's first night.
        cluster: Where the tasks run.
    """
    parameters = {"runs": runs, "model": model, "job": job, "history": history, "watch": watch}
    return carry_out(check, work, out, cluster, **parameters, allow_empty=allow_empty)


def check(
    runs: list[str], model: str, job: Job | None, history: str | None, watch: Watch, allow_empty: bool
) -> Inspection:
    return inspect(runs, model, job, history, watch, allow_empty)


def work(inspection: Inspection, folder: Folder, pool: Pool) -> None:
    parts = parts_of(inspection)
    summary = rescore(inspection, parts, folder, pool)
    write_up(summary, folder)
    # Before the fresh advice, which can take long or fail.
    if summary["promise_broken"] and not inspection.already_alarmed:
        emit_event(BROKEN_PROMISE, {"prefect.resource.id": "recourse.monitor"}, payload=_payload(summary, folder))
    if fresh := fresh_job(inspection, parts, folder, summary["margin"]):
        write_up(summary | {"fresh": _advise_again(fresh, folder, pool)}, folder)


def _payload(summary: Summary, folder: Folder) -> dict[str, Any]:
    update = summary["update"]
    return {
        "finding": finding(summary),
        "invalidation_rate": update["rate"],
        "promised": update["promised"],
        "advised": update["advised"],
        "updates": update["update"],
        "false_alarm_rate": summary["alarm"]["false_alarms"],
        "margin": summary["margin"],
        "out": str(folder),
        "report": f"{folder}/{REPORT}",
    }


def _advise_again(fresh: Fresh, folder: Folder, pool: Pool) -> dict[str, Any]:
    intake = advise.check(fresh.job, None)
    with claim(f"{folder}/{FRESH}", "advise", intake.identity) as claimed:
        if not claimed.already_finished:
            claimed.finish(advise.work(intake, claimed.folder, pool) | fresh.notes)
    summary = claimed.folder.read_json(SUMMARY)
    return {key: summary[key] for key in ("applicants", "status", "cost")}
