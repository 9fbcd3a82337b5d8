"""The principal reasons for a refusal: failed policy rules, then the columns that held the score down most."""

from dataclasses import dataclass

import numpy as np

from recourse_core.advice.shortfalls import Shortfalls, evenly_spaced
from recourse_core.arrays import Floats, Ints
from recourse_core.compiled import kernel
from recourse_core.data.rows import Rows
from recourse_core.errors import InputError
from recourse_core.job.files import suggestion
from recourse_core.job.wording import Reason, reason_of
from recourse_core.models.forms import is_scorecard
from recourse_core.models.scorer import logits_of
from recourse_core.search.task import Problem, SearchTask

# Regulation B's commentary finds that more than four reasons are unlikely to help.
MAX_REASONS = 4
# The most training rows to score. A mean over this many is within 1% of a spread of the whole table's.
TRAINING_ROWS = 20_000
# "Just above the cut-off" is the lowest-scoring fifth of those accepted, within these sizes.
CUTOFF_GROUP_SHARE = 0.2
CUTOFF_GROUP_SIZES = (10, 200)
# A value that this share of the comparison group has too, such as no capital loss, does not explain a refusal.
USUAL_SHARE = 0.8
# Log-odds below this are rounding, not a reason.
LEAST_SHORTFALL = 1e-5


@dataclass(frozen=True)
class Reasons:
    """A job's reasons, and what is needed to choose a person's. It holds no training row."""

    texts: list[str]
    codes: list[str | None]
    of_column: Ints
    """Each column's index in `texts`. Columns with one wording share a reason."""
    of_rule: Ints
    """The same for each policy rule."""
    shortfalls: Shortfalls
    means: Floats
    """The comparison group's mean shortfall in each column."""
    cutoff_means: Floats
    """The same for those just above the cut-off, for someone who is refused but nowhere below everyone's mean."""
    usual: Floats
    """For each column, the value that nearly all of the comparison group has, or NaN."""

    @classmethod
    def fit(cls, problem: Problem) -> "Reasons":
        names = [column.name for column in problem.schema.columns]
        wordings = _wordings(problem, names)
        codes = _codes_by_text(wordings)
        places = {text: place for place, text in enumerate(codes)}
        indices = np.array([places[each.text] for each in wordings], dtype=np.int64)

        scorer = problem.model.scorer
        train = evenly_spaced(problem.train, TRAINING_ROWS)
        margins = logits_of(scorer, train) - problem.threshold_logit
        cutoff_group = train.take(_just_above_cutoff(margins))
        is_against_all = problem.settings.reasons_against == "all"
        group = train.take(~np.isnan(margins)) if is_against_all else cutoff_group
        shortfalls = Shortfalls.fit(scorer, group, train)
        cutoff_means = shortfalls.means(scorer, cutoff_group)
        return cls(
            texts=list(codes),
            codes=list(codes.values()),
            of_column=indices[: len(names)],
            of_rule=indices[len(names) :],
            shortfalls=shortfalls,
            means=shortfalls.means(scorer, group) if is_against_all else cutoff_means,
            cutoff_means=cutoff_means,
            # A scorecard's reasons are its points lost, with no exception.
            usual=np.full(len(names), np.nan) if is_scorecard(scorer) else _usual_values(group),
        )

    def principal(self, task: SearchTask) -> Ints:
        """For each of these refused people, up to four indices in `texts`, the weightiest first, filled up with -1."""
        rows = task.row_bounds.rows
        measured = self.shortfalls.of(task.scorer, task.surface, task.people, rows)
        weights = self._summed(np.where(rows.values == self.usual, 0, measured - self.means))
        for means in (self.means, self.cutoff_means):
            has_none = weights.max(axis=1) < 2 * LEAST_SHORTFALL
            weights[has_none] = self._summed(measured[has_none] - means)
        if len(self.of_rule):
            fails = task.action_set.failed_policy(rows)
            # Someone whom the model accepts was refused by the policy alone.
            weights[fails.any(axis=1) & (task.factual_logits() >= task.problem.threshold_logit)] = 0
            top = weights.max(initial=0)
            for rule in reversed(range(len(self.of_rule))):
                weights[fails[:, rule], self.of_rule[rule]] = top + len(self.of_rule) - rule
        return _weightiest(weights)

    def _summed(self, shortfalls: Floats) -> Floats:
        """The shortfalls of the columns under each reason, added up."""
        weights = np.zeros((len(shortfalls), len(self.texts)), order="F")
        for position, reason in enumerate(self.of_column):
            weights[:, reason] += shortfalls[:, position]
        return np.ascontiguousarray(weights)


def _wordings(problem: Problem, names: list[str]) -> list[Reason]:
    """Those of the columns, and then of the policy rules. A rule on one column takes that column's, if it has none."""
    given = problem.settings.reasons
    rules = list(problem.action_set.policy)
    known = [*names, *rules, *(name for columns in problem.action_set.policy_columns for name in columns)]
    for name in given:
        if name not in known:
            raise InputError(
                f"reasons: {name!r} is neither a column of the model nor a `policy` rule{suggestion(name, known)}"
            )
    wordings = [given.get(name, name) for name in names]
    for rule, columns in zip(rules, problem.action_set.policy_columns, strict=True):
        of_column = given.get(next(iter(columns))) if len(columns) == 1 else None
        wordings.append(given.get(rule) or of_column or rule)
    return [reason_of(wording) for wording in wordings]


def _codes_by_text(wordings: list[Reason]) -> dict[str, str | None]:
    codes: dict[str, str | None] = {}
    for wording in wordings:
        known = codes.get(wording.text)
        if known and wording.code and known != wording.code:
            raise InputError(f"reasons: {wording.text!r} has two codes, {known} and {wording.code}")
        codes[wording.text] = known or wording.code
    return codes


def _just_above_cutoff(margins: Floats) -> Ints:
    # Rounded, so that the last digits of a sum do not decide between equal scores.
    margins = np.round(margins, 9)
    accepted = np.flatnonzero(margins >= 0)
    count = int(np.clip(len(accepted) * CUTOFF_GROUP_SHARE, *CUTOFF_GROUP_SIZES))
    if not len(accepted):
        # The best of the refused have to stand in.
        return np.argsort(-margins, kind="stable")[:count]
    return accepted[np.argsort(margins[accepted], kind="stable")[:count]]


def _usual_values(group: Rows) -> Floats:
    # A value that more than half of the rows have is their median.
    medians = np.sort(group.values, axis=0)[len(group) // 2]
    return np.where((group.values == medians).mean(axis=0) >= USUAL_SHARE, medians, np.nan)


@kernel
def _weightiest(weights: Floats) -> Ints:
    """An insertion sort of each row that keeps only the first few. The earlier reason wins a tie."""
    chosen = np.full((len(weights), MAX_REASONS), -1)
    sizes = np.empty(MAX_REASONS)
    for row in range(len(weights)):
        sizes[:] = 1
        for reason in range(weights.shape[1]):
            size = np.rint(weights[row, reason] / LEAST_SHORTFALL)
            place = MAX_REASONS
            while place and size > sizes[place - 1]:
                place -= 1
                if place + 1 < MAX_REASONS:
                    sizes[place + 1] = sizes[place]
                    chosen[row, place + 1] = chosen[row, place]
                sizes[place] = size
                chosen[row, place] = reason
    return chosen
