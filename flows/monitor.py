"""The scheduled check: issued advice under a new model."""

from typing import Any

from prefect.events import emit_event

from recourse_core.advice import report as advice_report
from recourse_core.job import Job
from recourse_core.monitor import report
from recourse_core.monitor.alarm import Watch
from recourse_core.monitor.issued import FRESH, Inspection, inspect
from recourse_core.monitor.scoring import batches_of, parts_of
from recourse_core.runs import Folder
from recourse_core.runs.fanout import numbered
from recourse_core.runs.finished import REPORT
from recourse_flows.flows import advise
from recourse_flows.flows.plumbing.form import ClusterForm, JobForm
from recourse_flows.flows.plumbing.progress import gather
from recourse_flows.flows.plumbing.running import DEFAULT_CLUSTER, Summary, recourse_flow, started, task_runner
from recourse_flows.infra.cluster import Cluster
from recourse_flows.tasks.monitor import add_fresh_advice, judge_promise, list_broken, score_advice, set_up_scoring

BROKEN_PROMISE = "recourse.promise.broken"
DEFAULT_WATCH = Watch()


@recourse_flow
def monitor(
    runs: list[str],
    model: str,
    out: str,
    job: JobForm | None = None,
    history: str | None = None,
    watch: Watch = DEFAULT_WATCH,
    allow_empty: bool = False,
    cluster: ClusterForm = DEFAULT_CLUSTER,
    before_release: bool = False,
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
        before_release: Whether the model is only a candidate. The check then raises no alarm, and is not on record.
    """
    parameters: dict[str, Any] = {"runs": runs, "model": model, "job": job, "history": history, "watch": watch}
    parameters |= {"allow_empty": allow_empty, "before_release": before_release}
    with started("monitor", check, out, cluster, **parameters) as run:
        if run.already_finished:
            return run.summary
        inspection = run.checked
        parts = parts_of(inspection)
        assignment = set_up_scoring(inspection, parts, run.folder)
        scored = score_advice.map(assignment, numbered(batches_of(parts)))
        summary = judge_promise(inspection, gather(scored, "Batches of advice"), run.folder, wait_for=scored)
        # Before the fresh advice, which can take long or fail.
        if summary["promise_broken"] and not inspection.already_alarmed:
            emit_event(
                BROKEN_PROMISE, {"prefect.resource.id": "recourse.monitor"}, payload=_payload(summary, run.folder)
            )
        if fresh := list_broken(inspection, parts, run.folder, summary):
            subflow = advise_again.with_options(task_runner=task_runner().duplicate())
            fresh_summary = subflow(fresh.job, f"{run.folder}/{FRESH}", fresh.notes, run.cluster)
            add_fresh_advice(inspection, summary, fresh_summary, run.folder)
        return run.finish(report)


@recourse_flow
def advise_again(job: Job, out: str, notes: dict[str, str], cluster: Cluster) -> Summary:
    """Gives fresh advice to those whose advice broke. It is an `advise` run, with `notes` for its manifest."""
    with started("advise", advise.check, out, cluster, job=job) as run:
        if run.already_finished:
            return run.summary
        return run.finish(advice_report, {"about": advise.advise_everyone(run), **notes})


def check(
    runs: list[str],
    model: str,
    job: Job | None,
    history: str | None,
    watch: Watch,
    allow_empty: bool,
    before_release: bool = False,
) -> Inspection:
    return inspect(runs, model, job, history, watch, allow_empty, before_release)


def _payload(summary: Summary, folder: Folder) -> dict[str, Any]:
    update = summary["update"]
    return {
        "finding": report.finding(summary),
        "invalidation_rate": update["rate"],
        "promised": update["promised"],
        "advised": update["advised"],
        "updates": update["update"],
        "false_alarm_rate": summary["alarm"]["false_alarms"],
        "margin": summary["margin"],
        "out": str(folder),
        "report": f"{folder}/{REPORT}",
    }
