"""Each person's ladder of advice, from cheapest to safest. It never looks at the models that will judge it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.compiled import kernel
from recourse_core.models.panel import Panel, PanelSurface
from recourse_core.models.scorer import Scorer
from recourse_core.robustness.ascent import Ascent
from recourse_core.robustness.guides import SAFETIES, Forecast, next_level
from recourse_core.search.incumbents import best_of_each
from recourse_core.search.last_step import Candidates, settle
from recourse_core.search.task import Method, Proposal, SearchTask

MAX_RUNGS = 28
RUNG_EFFORT = 0.1
# Without design refits, each rung's margin of log-odds is this much above the last, up to the highest.
PLAIN_GROWTH, PLAIN_STEP, PLAIN_TOP = 0.2, 0.03, 12.0
# Searches spent on closing in on the highest score that someone can reach.
TOP_HALVINGS = 3
MOST_HASTE = 16
STRETCHES = (1.1, 1.25, 1.5, 2.0)
# Where the promise is out of reach, a dearer rung must pay: this much safety for each e-fold rise in cost. Otherwise
# someone who runs off the top would be told to do several times as much, for next to nothing.
LEAST_RETURN = 0.6
# How far the design refits may misjudge the safety that the promise takes.
DOUBT = 0.3
# An ascent is local. Whoever it leaves within this much safety of the promise is searched for further rungs.
NEAR = 0.8


@dataclass(frozen=True)
class Ladder:
    """Everyone's rungs, person by person and by rising cost. A rung is an index into these arrays."""

    task: SearchTask
    who: Ints
    rungs: Candidates

    @cached_property
    def first(self) -> Ints:
        """Each person's lowest rung, with the total at the end."""
        return np.searchsorted(self.who, np.arange(len(self.task) + 1))

    @cached_property
    def _completed(self) -> Floats:
        return self.task.moves.complete(self.who, self.rungs.points)[0]

    def logits(self, models: Panel, rungs: Ints) -> Floats:
        surface = models.around(self.task.moves.rows, self.task.offsets)
        return surface.logits(self.who[rungs], self.task.space.touched, self._completed[rungs])


@dataclass(frozen=True)
class LadderPlan:
    designs: Sequence[Panel]
    """The design refits of each source of updates."""
    ascent: Ascent | None
    """The quick way up, where the models have slopes."""
    guides: Sequence[Scorer | None]
    """The models to search each rung on; the first is None, for today's."""
    bar: float
    """The log-odds that a next model must give."""
    floor: float
    """The log-odds under today's model that a bound asks for outright."""
    is_open_ended: bool
    """Whether rungs above the floor can be needed."""
    needed: float
    """The safety at which normally spread models would just meet the promise."""

    def build(self, method: Method, task: SearchTask, cheapest: Candidates) -> Ladder:
        """`cheapest` is everyone's valid advice without a promise."""
        pool, who, start, guides = _Pool(self, task), task.everyone, cheapest, self.guides
        if self.ascent is not None and task.scorer.is_smooth:
            who, start = pool.ascend(self.ascent, cheapest)
            guides = guides[1:] or guides
        if len(who) and guides:
            forecast = pool.add(who, start)
            part = replace(task.take(who), effort=RUNG_EFFORT if self.is_open_ended else task.effort)
            for guide in guides:
                self._climb(method, part if guide is None else part.under(guide), pool, who, (start, forecast))
        if self.designs and not task.scorer.is_smooth:
            pool.stretch()
        return pool.ladder()

    def _climb(
        self, method: Method, task: SearchTask, pool: "_Pool", owners: Ints, start: tuple[Candidates, Forecast | None]
    ) -> None:
        """A search for each rung. `owners` are the task's people as the pool knows them."""
        who, (cheapest, forecast) = task.everyone, start
        reached = task.logits(who, cheapest.points)[0]
        rise, safety = self._rise(cheapest.logits, forecast, np.full(len(who), -np.inf))
        out_of_reach, halvings, haste = np.full(len(who), np.inf), np.zeros(len(who), dtype=int), np.ones(len(who))
        for _ in range(MAX_RUNGS):
            is_capped = reached + rise >= out_of_reach
            halvings += is_capped
            targets = np.where(is_capped, (reached + out_of_reach) / 2, reached + rise)
            if not len(who := who[((rise > 0) & (halvings <= TOP_HALVINGS))[who]]):
                return
            step = task.take(who).aiming(np.round(targets[who], 9) + 2e-9)
            found = settle(step, method.propose(step))
            out_of_reach[who[~found.found]] = targets[who[~found.found]]
            risen, found = who[found.found], found.take(found.found)
            reached[risen] = found.logits
            if task.scorer is not pool.task.scorer:
                found = pool.under_today(owners[risen], found)
            before = safety[risen]
            rise[risen], safety[risen] = self._rise(found.logits, pool.add(owners[risen], found), before)
            # Where the refits hardly answer to a higher score, take longer strides.
            haste[risen] = np.where(safety[risen] < before + 0.1, 2 * haste[risen], np.maximum(haste[risen] / 2, 1))
            rise[risen] *= haste[risen] * (haste[risen] <= MOST_HASTE) if self.designs else 1

    def _rise(self, logits: Floats, forecast: Forecast | None, before: Floats) -> tuple[Floats, Floats]:
        """The log-odds to add for the next rung, or 0 at the top; and the best safety so far."""
        to_floor = np.maximum(self.floor - logits, 0)
        if forecast is None:
            margin = logits - self.bar
            plain = np.maximum(PLAIN_GROWTH * np.abs(margin), PLAIN_STEP) * (margin < PLAIN_TOP) * self.is_open_ended
            return np.where(to_floor > 0, to_floor, plain), before
        safety = np.maximum(forecast.safety(self.bar), before)
        level = next_level(safety)
        rise = forecast.shortfall(self.bar, SAFETIES[np.minimum(level, len(SAFETIES) - 1)])
        return np.maximum(np.where(level < len(SAFETIES), np.minimum(rise, 4), 0), to_floor), safety


class _Pool:
    """Candidates for rungs, in no order."""

    def __init__(self, plan: LadderPlan, task: SearchTask) -> None:
        self.plan, self.task = plan, task
        self.parts: list[tuple[Ints, Candidates, Floats]] = []

    @cached_property
    def designs(self) -> list[PanelSurface]:
        return [source.around(self.task.moves.rows, self.task.offsets) for source in self.plan.designs]

    def ascend(self, ascent: Ascent, cheapest: Candidates) -> tuple[Ints, Candidates]:
        """Gives those who end near the promise, and their safest rungs."""
        who, points, safety = ascent.path(self.task, cheapest.points)
        found = settle(self.task, Proposal.unproved(points, np.ones(len(who), dtype=bool)), who)
        found.put(self.task.everyone, cheapest)
        who, safety = who[found.found], np.minimum(safety[found.found], SAFETIES[-1])
        self.parts.append((who, found := found.take(found.found), safety))
        order = np.argsort(who, kind="stable")
        tops = order[best_of_each(who[order], safety[order], 1)]
        tops = tops[np.abs(safety[tops] - self.plan.needed) < NEAR]
        return who[tops], found.take(tops)

    def add(self, who: Ints, candidates: Candidates) -> Forecast | None:
        forecast, safety = None, candidates.logits
        if self.designs:
            points = self.task.moves.complete(who, candidates.points)[0]
            forecast = Forecast.of(self.designs, who, self.task.space.touched, points)
            safety = np.minimum(forecast.safety(self.plan.bar), SAFETIES[-1])
            # Below the floor a rung is safe in no sense that a bound accepts, so it must not crowd out one above.
            safety = np.where(candidates.logits < self.plan.floor, np.minimum(safety, 0) - 1e3, safety)
        self.parts.append((who[candidates.found], candidates.take(candidates.found), safety[candidates.found]))
        return forecast

    def under_today(self, who: Ints, found: Candidates) -> Candidates:
        logits = self.task.logits(who, found.points)[0]
        return replace(found, logits=logits, found=self.task.reaches(who, logits))

    def stretch(self) -> None:
        """Longer moves in the direction of each top rung: a step in a tree's score is safer further from its edge."""
        ladder, moves = self.ladder(), self.task.moves
        top = ladder.rungs.points[ladder.first[1:] - 1]
        for factor in STRETCHES:
            points = np.where(moves.space.prices.levels > 0, top, moves.own + factor * (top - moves.own))
            self.add(self.task.everyone, settle(self.task, Proposal.unproved(points, np.ones(len(top), dtype=bool))))

    def ladder(self) -> Ladder:
        who, candidates, safety = zip(*self.parts, strict=True)
        owners, rungs = np.concatenate(who), Candidates.joined(candidates)
        terms = LEAST_RETURN if self.plan.designs else 0.0, self.task.space.typical_cost / 2, self.plan.needed
        kept = _frontier(np.argsort(owners, kind="stable"), owners, rungs.costs, np.concatenate(safety), terms)
        return Ladder(self.task, owners[kept], rungs.take(kept))


@kernel
def _frontier(order: Ints, who: Ints, costs: Floats, safety: Floats, terms: tuple[float, float, float]) -> Ints:
    """By person and cost, the candidates that are safer than every cheaper one. `order` sorts by person."""
    least_return, unit, needed = terms
    for at in range(1, len(order)):
        row, to = order[at], at
        while to and who[order[to - 1]] == who[row] and costs[order[to - 1]] > costs[row]:
            order[to], to = order[to - 1], to - 1
        order[to] = row
    is_kept: Bools = np.zeros(len(order), dtype=np.bool_)
    last = -1
    for at, row in enumerate(order):
        is_first = last < 0 or who[last] != who[row]
        gain, price = safety[row] - safety[last], np.log((costs[row] + unit) / (costs[last] + unit))
        is_needed = safety[row] >= needed - DOUBT and safety[last] < needed + DOUBT
        pays = gain > 0 and (is_needed or gain >= least_return * price)
        if is_first or pays or (safety[row] >= SAFETIES[-1] and gain >= 0 and price > 0):
            is_kept[at], last = True, row
    return order[is_kept]
