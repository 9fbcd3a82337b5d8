"""The principal reasons for a refusal: what held the score down, against people just above the threshold."""

from dataclasses import dataclass

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import kernel
from recourse_core.data.rows import Rows
from recourse_core.job.wording import reason_of
from recourse_core.models.scorer import factual_logits, logits_of
from recourse_core.search.task import Problem, SearchTask

MAX_REASONS = 4
TRAINING_ROWS = 5_000
PEERS = 200
TYPICAL_NUMBERS = 3
TYPICAL_LEVELS = 6
# Log-odds below this are rounding, not a reason.
LEAST_HARM = 1e-5


@dataclass(frozen=True)
class Peers:
    """The accepted training rows nearest the threshold, and each column's typical values among them."""

    rows: Rows
    typical: list[tuple[Floats, Floats]]
    """Values and their shares."""

    @classmethod
    def of(cls, problem: Problem) -> "Peers":
        train = problem.train.take(np.unique(np.linspace(0, len(problem.train) - 1, TRAINING_ROWS).astype(int)))
        above = np.round(logits_of(problem.model.scorer, train) - problem.threshold_logit, 9)
        accepted = np.flatnonzero(above >= 0)
        count = min(PEERS, max(10, len(accepted) // 5))
        # Where the model accepts none of them, the best refused have to stand in.
        nearest = (
            accepted[np.argsort(above[accepted], kind="stable")] if len(accepted) else np.argsort(-above, kind="stable")
        )
        rows = train.take(nearest[:count])
        return cls(rows, [_typical(rows, position) for position in range(len(problem.schema.columns))])


@dataclass(frozen=True)
class Reasons:
    """The job's reasons, and what is needed to choose a person's."""

    texts: list[str]
    codes: list[str | None]
    peers: Peers

    @classmethod
    def fit(cls, problem: Problem) -> "Reasons":
        for name in problem.settings.reasons:
            problem.schema.position(name, "reasons")
        given = [reason_of(problem.settings.reasons.get(each.name, each.name)) for each in problem.schema.columns]
        return cls([each.text for each in given], [each.code for each in given], Peers.of(problem))

    def principal(self, task: SearchTask) -> Ints:
        return principal_reasons(task.problem, self.peers, task)


def _typical(rows: Rows, position: int) -> tuple[Floats, Floats]:
    column = rows.schema.columns[position]
    values = rows.values[:, position]
    values = np.sort(values[~np.isnan(values)])
    if not len(values) or not (column.is_number or column.levels):
        return np.empty(0), np.empty(0)
    distinct, counts = np.unique(values, return_counts=True)
    if column.is_number and len(distinct) > TYPICAL_NUMBERS:
        thirds = np.array_split(values, TYPICAL_NUMBERS)
        means = np.array([third.mean() for third in thirds])
        distinct = np.rint(means) if column.whole else means
        counts = np.array([len(third) for third in thirds])
    common = np.argsort(-counts, kind="stable")[:TYPICAL_LEVELS]
    return distinct[common], counts[common] / counts[common].sum()


def principal_reasons(problem: Problem, peers: Peers, task: SearchTask) -> Ints:
    """For each person, the schema positions of up to four columns, worst first, filled up with -1.

    A column's harm is how far the person's log-odds would rise with the peers' values in it.
    """
    rows = task.row_bounds.rows
    surface = task.surface
    everyone = task.people
    factual = task.factual_logits()
    harm = np.zeros(rows.values.shape)
    for position, (values, shares) in enumerate(peers.typical):
        points = np.tile(values, len(rows))[:, None]
        logits = surface.logits(np.repeat(everyone, len(values)), np.array([position]), points)
        _add_harm(harm, position, logits, shares, factual)
    worst = _worst(harm)
    # Where two things must both be right, mending one alone gains nothing, and a gap cannot be mended at all. There,
    # see how far the person's value would pull a peer down.
    is_gap = np.isnan(rows.values)
    is_stuck = worst[:, 0] < 0
    if is_stuck.any() or is_gap.any():
        return _worst(np.where(is_stuck[:, None] | is_gap, _harm_to_peers(problem, peers, rows, is_stuck), harm))
    return worst


@kernel
def _add_harm(harm: Floats, position: int, logits: Floats, shares: Floats, factual: Floats) -> None:
    for row in range(len(factual)):
        for at in range(len(shares)):
            harm[row, position] += shares[at] * (logits[row * len(shares) + at] - factual[row])


@kernel
def _worst(harm: Floats) -> Ints:
    worst = np.full((len(harm), MAX_REASONS), -1)
    sizes = np.empty(MAX_REASONS)
    for row in range(len(harm)):
        sizes[:] = 1
        for position in range(harm.shape[1]):
            size = np.rint(harm[row, position] / LEAST_HARM)
            place = MAX_REASONS
            while place and size > sizes[place - 1]:
                place -= 1
                if place + 1 < MAX_REASONS:
                    sizes[place + 1] = sizes[place]
                    worst[row, place + 1] = worst[row, place]
                sizes[place] = size
                worst[row, place] = position
    return worst


def _harm_to_peers(problem: Problem, peers: Peers, rows: Rows, is_stuck: Bools) -> Floats:
    few = peers.rows.take(slice(3))
    schema = problem.schema
    surface = problem.model.scorer.around(few)
    harm = np.zeros(rows.values.shape)
    before = factual_logits(surface, np.arange(len(few)))
    for position, column in enumerate(schema.columns):
        cells = rows.values[:, position]
        if len(
            indices := np.flatnonzero(is_stuck & (column.is_number | (cells < len(column.levels))) & ~np.isnan(cells))
        ):
            logits = surface.logits(
                np.repeat(np.arange(len(few)), len(indices)),
                np.array([position]),
                np.tile(cells[indices], len(few))[:, None],
            )
            harm[indices, position] = (before[:, None] - logits.reshape(len(few), -1)).mean(axis=0)
        if np.isnan(cells).any():
            values = few.values.copy()
            values[:, position] = np.nan
            source = few.frame().assign(**dict.fromkeys(column.members or (column.name,), np.nan))
            gaps = logits_of(problem.model.scorer, Rows(schema, values, source, np.arange(len(few))))
            harm[np.isnan(cells), position] = (before - gaps).mean()
    return harm
