"""Telling whether the model under test is an update. It is known by how it scores the advice, and not by its file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recourse_core.advice.fingerprint import Fingerprint, hash_scores, same_scores
from recourse_core.advice.plan import Plan
from recourse_core.advice.summary import WITH_ADVICE
from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.job import Job
from recourse_core.job.settings import BUILT_IN_MODELS
from recourse_core.monitor.advice_runs import Issued
from recourse_core.monitor.decisions import advised_rows, decisions

# One model is told from another on this much of its advice: a retrained model scores nearly every row differently, and
# a year of nightly runs should not all be read twice.
_SAMPLE_RUNS = 10
_SAMPLE_PARTS = 10
_SAMPLE_PIECES = 2_000


def keys_for_scoring(model: object) -> set[str]:
    """All that reading a new model takes of the old one's job. The rest may name lost files, or not suit it."""
    keys = {"train", "applicants", "csv", "target", "favourable", "accept", "id", "time", "sample_weight"}
    keys |= {"columns", "categories", "codes", "groups"}
    is_trained_here = isinstance(model, str) and model in BUILT_IN_MODELS
    return keys | {"actions", "rules", "training", "seed"} if is_trained_here else keys


class CutOff(NamedTuple):
    """A job's `threshold` and `accept`. With neither, the model's own decision counts."""

    threshold: float | None
    accept: dict[str, float | None] | None


@dataclass(frozen=True)
class NewModel:
    """The model under test, with the job that it is read by."""

    job: Job
    """The job that scores with it."""
    plan: Plan
    fingerprint: Fingerprint
    key: str
    """Its `model_key`."""
    has_own_job: bool
    """Whether the user gave `job`. Otherwise it is the latest run's."""

    def cut_off(self, issued: Issued) -> CutOff:
        """What the run's advice is judged by."""
        job = self.job.model_dump(include={"threshold", "accept"}) if self.has_own_job else issued.job
        return CutOff(job["threshold"], job.get("accept"))

    def replaced(self, issued: Sequence[Issued]) -> list[Issued]:
        """The runs with a promise that were made for the latest model other than this one, oldest first."""
        by_model: dict[str, list[Issued]] = {}
        for each in reversed(issued):
            if each.job["invalidation"]:
                by_model.setdefault(each.model, []).append(each)
        return next((runs[::-1] for runs in by_model.values() if not self.is_model_of(runs)), [])

    def is_model_of(self, runs: Sequence[Issued]) -> bool:
        """Whether these runs, which all had one model, were made for this one."""
        with_advice = [each for each in runs if each.run.summary["with_advice"]]
        if not with_advice:
            return runs[0].model == self.key
        for each in with_advice[:_SAMPLE_RUNS]:
            scores, is_accepted, issued_scores = self._judge_sample(each)
            if not same_scores(scores, issued_scores) or not is_accepted.all():
                return False
        return True

    def answers_to(self, issued: Issued) -> str | None:
        """A hash of its scores and decisions on some of the run's advice. None if the run has none."""
        if not issued.run.summary["with_advice"]:
            return None
        scores, is_accepted, _ = self._judge_sample(issued)
        return hash_scores(np.concatenate([scores, is_accepted]))

    def is_checked_again(self, update: Mapping[str, Any], replaced: Sequence[Issued]) -> bool:
        """Whether `update`, from the history, was this same model in the place of the same earlier one."""
        judged = next((each for each in replaced if each.date == update["issued_until"]), None)
        if judged and update.get("answers"):
            return self.answers_to(judged) == update["answers"]
        return update["model"] == self.key

    def _judge_sample(self, issued: Issued) -> tuple[Floats, Bools, Floats]:
        """For a sample of the run's advice: this model's scores and decisions, and the scores it was issued with."""
        files = issued.run.parts("counterfactuals")
        picked = [files[place] for place in _spread(len(files), _SAMPLE_PARTS)]
        tables = []
        issued_scores = []
        for file in picked:
            table = issued.run.read_table(file)
            part = file.rpartition("/")[2]
            advice = issued.run.read_table(f"advice/{part}", ["status", "advised_score"])
            rows = _spread(len(table), _SAMPLE_PIECES // len(picked))
            tables.append(advised_rows(table.take(rows), issued.run.read_table(f"applicants/{part}"), issued.id))
            issued_scores.append(advice["advised_score"][advice["status"].isin(WITH_ADVICE)].to_numpy(float)[rows])
        model = self.plan.problem.model.judged_at(*self.cut_off(issued))
        scores, is_accepted = decisions(self.plan.problem, model, pd.concat(tables, ignore_index=True))
        return scores, is_accepted, np.concatenate(issued_scores)


def _spread(count: int, most: int) -> Ints:
    """Evenly spaced positions below `count`."""
    return np.linspace(0, count - 1, min(count, most)).astype(int)
