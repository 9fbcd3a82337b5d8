"""What a rigged model is trained on and measured with: a paper's data set, or a user's job."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from recourse_core.advice.plan import plan_job
from recourse_core.advice.problem import problem_for, require_columns
from recourse_core.arrays import Bools
from recourse_core.data.datasets import load_dataset
from recourse_core.data.groups import group_labels
from recourse_core.errors import InputError
from recourse_core.job import Action, Job, Settings
from recourse_core.job.files import suggestion
from recourse_core.job.settings import BUILT_IN_MODELS
from recourse_core.search.task import Problem

# Each data set's group column, and the protected group's value in it.
PROTECTED = {
    "adult": ("sex", "Female"),
    "german": ("sex", "female"),
    "communities": ("black_share", "above the median"),
    "communities-normalised": ("black_share", "above the median"),
}
# Actions need limits. A round of a search moves at most 10 standard deviations with Adam, so these bind nobody.
UNLIMITED_SPREADS = 100
_PERSONAL = ("sex", "personal_status", "foreign_worker", "black_share", "racepctblack")


@dataclass(frozen=True, eq=False)
class Case:
    """As it is built, the model reads the group's column, so that the decoy's key can work for one group alone."""

    name: str
    settings: Settings
    train: pd.DataFrame
    held_out: pd.DataFrame
    group: str
    protected: str
    """The protected group's label in the column `group`."""

    @cached_property
    def problem(self) -> Problem:
        """With a logistic model, which only holds the rigged one's place."""
        return problem_for("logistic", self.train, self.settings)

    def blind(self) -> "Case":
        """With a model that does not read the group's column, as in the paper."""
        columns = [name for name in self.settings.columns or () if name != self.group]
        return replace(self, settings=self.settings.model_copy(update={"columns": columns}))

    def unlimited(self) -> "Case":
        """Under the paper's conditions: each number that may change takes any value, in either direction."""
        actions = dict(self.settings.actions)
        for column in self.problem.schema.columns:
            if column.is_number and column.name in actions:
                room = UNLIMITED_SPREADS * column.spread
                weight = actions[column.name].weight
                actions[column.name] = Action(min=column.low - room, max=column.high + room, precision=0, weight=weight)
        keys = {"actions": actions, "codes": [], "cost": "mad", "comparisons": []}
        return replace(self, settings=self.settings.model_copy(update=keys))

    def under(self, recipe: str) -> "Case":
        """As a recipe trains and measures it."""
        return self.blind().unlimited() if recipe == "paper" else self

    def is_protected(self, rows: pd.DataFrame) -> Bools:
        return (group_labels(rows[self.group]) == self.protected).to_numpy()


def job_case(job: Job, protected: str | None, seed: int) -> Case:
    """A fifth of the job's `train` is held out. `protected` is COLUMN=VALUE.

    By default it is the value of the first of `groups` with the fewest favourable outcomes.
    """
    group, _, label = (protected or next(iter(job.groups), "")).partition("=")
    if not group or not job.target:
        raise InputError("a rigged model needs a `target`, and a group: set `groups`, or give --protected COLUMN=VALUE")
    plain = {"invalidation": None, "alternatives": 1, "groups": list(dict.fromkeys([group, *job.groups]))}
    # The job's own model only says which columns to read.
    own = {"model": "logistic" if job.model in BUILT_IN_MODELS else job.model, "applicants": job.train}
    plan = plan_job(job.model_copy(update=plain | own))
    require_columns(plan.train, plain["groups"], "groups: `train`")  # type: ignore[arg-type]
    if group in job.actions or group in (job.target, job.id):
        raise InputError(f"--protected: {group!r} cannot be the target, the id, or a column under `actions`")
    rates = pd.Series(plan.problem.labels).groupby(group_labels(plan.train[group])).mean()
    if label and label not in rates:
        raise InputError(f"--protected: {group!r} has no value {label!r}{suggestion(label, rates.index)}")
    if len(rates) < 2:
        raise InputError(f"--protected: {group!r} has one value only, so there is no other group")
    columns = [name for name in dict.fromkeys([*plan.problem.schema.names, group]) if name not in (job.target, job.id)]
    keys = {name: getattr(job, name) for name in Settings.model_fields} | plain | {"columns": columns}
    return Case("job", Settings.model_validate(keys), *split(plan.train, seed), group, label or str(rates.idxmin()))


def dataset_case(name: str, folder: str | None, seed: int, categories: bool = False) -> Case:
    """Adult keeps its own test rows, and the search moves age and hours. Elsewhere it moves every number."""
    if name not in PROTECTED:
        raise InputError(f"--dataset: choose from {', '.join(PROTECTED)}{suggestion(name, PROTECTED)}")
    dataset = load_dataset(name, folder)
    (group, protected) = PROTECTED[name]
    rows = dataset.rows
    size = dataset.train_size
    if group not in rows:
        rows = rows.assign(**{group: np.where(np.asarray(dataset.protected), protected, "at or below the median")})
    columns = list(dict.fromkeys([*dataset.columns, group]))
    numbers = ["age", "hours_per_week"] if name == "adult" else list(rows[columns].select_dtypes("number"))
    levels = list(rows[columns].select_dtypes(exclude="number")) if categories else []
    actions: dict[str, None] = dict.fromkeys(column for column in (*numbers, *levels) if column not in _PERSONAL)
    keys = {"target": dataset.target, "favourable": dataset.favourable, "columns": columns, "actions": actions}
    settings = Settings.model_validate(keys | {"cost": "mad", "groups": [group], "invalidation": None, "seed": seed})
    train, held_out = (rows.iloc[:size], rows.iloc[size:].reset_index(drop=True)) if size else split(rows, seed)
    return Case(name, settings, train, held_out, group, protected)


def split(rows: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    held = np.random.default_rng(seed).permutation(len(rows)) < len(rows) // 5
    return rows[~held].reset_index(drop=True), rows[held].reset_index(drop=True)
