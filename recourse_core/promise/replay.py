"""One replay: advise people from one part of the table, and judge that advice by a model retrained on another."""

from dataclasses import dataclass, replace

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.data.rows import Rows
from recourse_core.promise.frontier import QUICK_EFFORT, FrontierSearch, cheapest_passing
from recourse_core.promise.refits import Refit
from recourse_core.promise.safety import Forecast, RefitEnsemble
from recourse_core.promise.scales import Refits, Scales
from recourse_core.promise.sources import Replay, Sources
from recourse_core.search.driver import Driver
from recourse_core.search.task import TIE, SearchTask

# The safeties that replays try. With normal errors and no selection, 1.64 would lose 5%.
LEVELS = np.array([0.1, 0.5, 0.9, 1.2, 1.5, 1.8, 2.1, 2.4, 2.8, 3.3, 4.0, 5.0, 6.5])
# People over all of a source's replays, and the fewest in one. One replay's people share its models, and it is mostly
# the models that vary, so more would add little.
PEOPLE = 1_350
LEAST_PEOPLE = 20
# Rows are scored this many at a time, until enough of them are refused.
SCREENED_ROWS = 500


@dataclass(frozen=True)
class Record:
    """What became of every candidate in one replay."""

    rows: Ints
    """Each person's row in the source's pool."""
    indices: Ints
    """Whose each candidate is. It and the fields below have an entry for each, person by person and by rising cost."""
    costs: Floats
    safety: Floats
    outcome: Floats
    """The next model's margin, in spreads. Below 0 the advice was lost."""

    def advice_at(self, level: float) -> Ints:
        """The candidates that a promise at this safety would give."""
        chosen = cheapest_passing(self.indices, self.safety >= level, len(self.rows))
        return chosen[chosen >= 0]


def run_replay(sources: Sources, driver: Driver, replay: Replay, refits: Refits, scales: Scales) -> Record:
    """Finds candidates at every level of safety, as real advice would be found, and notes what the next model says."""
    source = next(each for each in sources.replayed if each.name == replay.source)
    scale = scales.sources[source.name]
    forecast = Forecast(
        centre=RefitEnsemble([refits[key] for key in (replay.today, *replay.bag)]),
        spread=RefitEnsemble([refits[key] for key in replay.spread]) if replay.spread else None,
        shift=0.0,
        usual_spread=scale.replay_spread,
        usual_deviation=scale.replay_deviation,
        limit=scale.limit,
    )
    # Fits on newer rows only foretell the next model. Who is refused, and what works today, is for the real one to say.
    deciding = sources.refitter.today if source.name in ("recent", "latest") else refits[replay.today]
    search = FrontierSearch(driver, [forecast], LEVELS)
    count = max(PEOPLE // source.replay_count, LEAST_PEOPLE)
    rows = _refused(deciding, source.pool.data.rows, source.pool.update(replay.number).people, count)
    task = deciding.task(sources.problem, source.pool.data.rows.take(rows))
    return _record(search, task, rows, refits[replay.next])


def _refused(model: Refit, rows: Rows, people: Ints, count: int) -> Ints:
    """The first `count` of `people` whom the model refuses."""
    refused = people[:0]
    for start in range(0, len(people), SCREENED_ROWS):
        part = people[start : start + SCREENED_ROWS]
        refused = np.concatenate([refused, part[model.refuses(rows.take(part))]])
        if len(refused) >= count:
            break
    return refused[:count]


def _record(search: FrontierSearch, task: SearchTask, rows: Ints, following: Refit) -> Record:
    people = task.everyone
    cheapest = None
    if len(task) and search.needs_cheapest:
        found = search.driver.search(replace(task, effort=QUICK_EFFORT))
        people = np.flatnonzero(found.found)
        cheapest = found.take(people)
    if not len(people):
        return Record(rows, people, *np.empty((3, 0)))
    frontier = search.run(task.take(people), cheapest)
    next_model = RefitEnsemble([following]).around(frontier.task, search.forecasts[0].limit)
    margins = next_model.margins(frontier.indices, frontier.candidates.points)[:, 0]
    outcome = (margins + TIE) / frontier.spreads[:, 0]
    return Record(rows, people[frontier.indices], frontier.candidates.costs, frontier.safeties[:, 0], outcome)
