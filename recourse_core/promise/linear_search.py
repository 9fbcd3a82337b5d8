"""Candidates for linear models, which need no table of trial moves.

The *surplus* at a level of safety is the mean margin less that many spreads. Along one column the mean is a line and
the squared spread is a parabola, so the move that brings the surplus to 0 is the root of a quadratic. The search takes
the move that gains most for its cost, again and again, and before each it looks for one move that would finish the job.
At the end, every change gives back whatever the surplus can spare.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recourse_core.actions.grid import nearest_allowed
from recourse_core.arrays import Floats, Ints
from recourse_core.compiled import inlined, kernel
from recourse_core.promise.knapsack import MAX_MOVES, TOLL, copy_into, is_same
from recourse_core.promise.safety import LinearForecastSurface
from recourse_core.search.task import SearchTask

# Each level is overshot by this much, so that rounding cannot leave a candidate short of it.
OVERSHOOT = 1e-4
# A move that could finish the job goes this share of the way, so that other columns get their turn.
PART_OF_THE_WAY = 0.5
# The search ends once no further move could save this share of the cost.
TOLERANCE = 0.003
# A move must add this many spreads to the surplus.
LEAST_GAIN = 1e-3
# Changing one more column must save this share of the toll.
NEW_COLUMN_SHARE = 0.25


class _Sources(NamedTuple):
    """The first axis is the source of updates. A squared spread is `least_squares` plus the squared deviations."""

    least_squares: Floats
    means: Floats
    deviations: Floats
    """These two are for each person's start."""
    slot_means: Floats
    slot_deviations: Floats
    """These two are what each slot of the schema adds."""


class _Rays(NamedTuple):
    """The ways to move one column, as in `ActionSet.rays`. A switch of level has the sign 0, and the length 1."""

    columns: Ints
    signs: Floats
    levels: Floats
    first_slots: Ints
    units: Floats
    """The change in a number that its slot stands for."""
    steps: Floats
    rates: Floats
    first_switches: Ints
    level_counts: Ints


class _People(NamedTuple):
    starts: Floats
    factual: Floats
    low: Floats
    high: Floats
    below: Floats
    above: Floats
    switches: Floats
    max_changes: int
    toll: float


class _State(NamedTuple):
    """One person's search. Arrays go by source, then refit, then ray, as far as they have those axes."""

    point: Floats
    means: Floats
    deviations: Floats
    squares: Floats
    rates: Floats
    """The cost of one unit along each ray; infinite where this person cannot take it."""
    gains: Floats
    directions: Floats
    direction_squares: Floats
    """These three are what one unit along each ray adds."""
    covariances: Floats
    """The product of each direction with `deviations`."""


def linear_candidates(
    task: SearchTask, surfaces: Sequence[LinearForecastSurface], levels: Floats, enough: float, starts: Floats
) -> tuple[Ints, Floats]:
    """Owners and points: one at `enough` for whoever can reach that safety, and for the others one for each level.

    Rules across columns are not checked. No column may follow another, and costs must be proportional to moves.
    """
    action_set = task.action_set
    table = action_set.cost_table
    bounds = task.row_bounds
    every_ray = np.arange(len(action_set.rays[0]))
    may_help = np.any([surface.may_help(every_ray) for surface in surfaces], axis=0)
    columns, signs, codes = (each[may_help] for each in action_set.rays)
    slots = surfaces[0].slots
    by_column = (slots.first, slots.units, table.step, table.rate, table.first_switch, table.levels)
    rays = _Rays(columns, signs, codes, *(each[columns] for each in by_column))
    limits = (bounds.factual, bounds.low, bounds.high, bounds.below, bounds.above)
    people = _People(starts, *limits, table.switches, action_set.max_changes, TOLL * action_set.typical_cost)
    return _search(_sources(surfaces, starts), rays, people, levels + OVERSHOOT, enough + OVERSHOOT)


def _sources(surfaces: Sequence[LinearForecastSurface], starts: Floats) -> _Sources:
    """A source with fewer refits than another is padded with deviations of 0."""
    slots = len(surfaces[0].effects.means)
    refits = max(surface.effects.deviations.shape[1] for surface in surfaces)
    count = len(surfaces)
    sources = _Sources(
        least_squares=np.zeros(count),
        means=np.zeros((count, len(starts))),
        deviations=np.zeros((count, len(starts), refits)),
        slot_means=np.zeros((count, slots)),
        slot_deviations=np.zeros((count, slots, refits)),
    )
    for at, surface in enumerate(surfaces):
        margins = surface.margins(surface.task.everyone, starts)
        own_refits = margins.deviations.shape[1]
        sources.least_squares[at], variance_weight = surface.forecast.squared_spread_line
        scale = np.sqrt(variance_weight / (own_refits - 1))
        sources.means[at] = margins.means + surface.forecast.shift
        np.multiply(margins.deviations, scale, out=sources.deviations[at, :, :own_refits])
        sources.slot_means[at] = surface.effects.means
        sources.slot_deviations[at, :, :own_refits] = scale * surface.effects.deviations
    return sources


@kernel
def _search(sources: _Sources, rays: _Rays, people: _People, levels: Floats, enough: float) -> tuple[Ints, Floats]:
    count, _, refits = sources.deviations.shape
    width = people.starts.shape[1]
    by_ray = (count, len(rays.columns))
    state = _State(
        point=np.empty(width),
        means=np.empty(count),
        deviations=np.empty((count, refits)),
        squares=np.empty(count),
        rates=np.empty(len(rays.columns)),
        gains=np.empty(by_ray),
        directions=np.empty((count, refits, len(rays.columns))),
        direction_squares=np.empty(by_ray),
        covariances=np.empty(by_ray),
    )
    owners = np.empty(len(people.starts) * len(levels) + 1, dtype=np.int64)
    points = np.empty((len(owners), width))
    found = 0
    for person in range(len(people.starts)):
        for ray in range(len(rays.columns)):
            _open_ray(sources, rays, people, state, person, ray)
        # Attempt -1 aims at `enough`, and spares the others if it gets there.
        for attempt in range(-1 if enough < np.inf else 0, len(levels)):
            level = enough if attempt < 0 else levels[attempt]
            is_reached = _reach(sources, rays, people, state, person, level, points[found])
            is_repeat = found > 0 and owners[found - 1] == person and is_same(points[found], points[found - 1])
            if (is_reached or attempt >= 0) and not is_repeat:
                owners[found] = person
                found += 1
            if is_reached and attempt < 0:
                break
    return owners[:found], points[:found]


@inlined
def _open_ray(sources: _Sources, rays: _Rays, people: _People, state: _State, person: int, ray: int) -> None:
    """Writes what the ray costs this person and what it does. A number does the same for everyone."""
    column = rays.columns[ray]
    own = people.factual[person, column]
    sign = rays.signs[ray]
    state.rates[ray] = np.inf
    is_free = people.low[person, column] < people.high[person, column]
    new = old = rays.first_slots[ray]
    if sign:
        if is_free:
            state.rates[ray] = rays.rates[ray]
        if person > 0:
            return
    elif is_free and own == people.starts[person, column] and own != rays.levels[ray]:
        switch = rays.first_switches[ray] + int(own) * rays.level_counts[ray] + int(rays.levels[ray])
        state.rates[ray] = people.switches[switch]
        new += int(rays.levels[ray])
        old += int(own)
    new_share = sign / rays.units[ray] if sign else 1.0
    old_share = 0.0 if sign else 1.0
    for source in range(len(state.means)):
        means = sources.slot_means[source]
        deviations = sources.slot_deviations[source]
        state.gains[source, ray] = new_share * means[new] - old_share * means[old]
        state.direction_squares[source, ray] = 0
        for refit in range(deviations.shape[1]):
            direction = new_share * deviations[new, refit] - old_share * deviations[old, refit]
            state.directions[source, refit, ray] = direction
            state.direction_squares[source, ray] += direction * direction


@inlined
def _reach(
    sources: _Sources, rays: _Rays, people: _People, state: _State, person: int, level: float, found: Floats
) -> bool:
    """Writes a cheap point at `level` into `found`, or else the point that comes nearest, and says which it is."""
    _restart(sources, people, state, person)
    changes = 0
    for column in range(len(found)):
        changes += abs(state.point[column] - people.factual[person, column]) > 0
    spent = 0.0
    found_cost = np.inf
    for _ in range(MAX_MOVES):
        _update_products(sources, state)
        surplus, worst = _surplus(state, level, 0, 0.0)
        if surplus >= 0 and spent < found_cost:
            copy_into(state.point, found)
            found_cost = spent
        if not surplus < 0:
            break
        spread = np.sqrt(state.squares[worst])
        best = -1
        best_value = best_cost = best_merit = steepest = 0.0
        for ray in range(len(rays.columns)):
            column = rays.columns[ray]
            rate = state.rates[ray]
            sign = rays.signs[ray]
            here = state.point[column]
            moved = here - people.factual[person, column]
            if rate == np.inf or (changes >= people.max_changes if moved == 0 else not sign * moved > 0):
                continue
            limit = people.high[person, column] if sign > 0 else people.low[person, column]
            room = sign * (limit - here) if sign else 1.0
            spread_slope = state.covariances[worst, ray] / spread
            slope = state.gains[worst, ray] - level * spread_slope
            if not (slope > 0 and room > 0):
                continue
            steepest = max(steepest, slope / rate)
            entry = NEW_COLUMN_SHARE * people.toll if moved == 0 else 0.0

            # The surplus is concave, so a ray does no better than its slope says.
            finishing = np.inf
            if spent + entry - rate * surplus / slope < found_cost and slope * room >= -surplus:
                finishing = _length_to_level(state, level, ray) if sign else 1.0
                if finishing <= room and spent + entry + rate * finishing < found_cost:
                    value, length = _along(rays, people, state, person, ray, finishing)
                    cost = spent + entry + rate * length
                    if cost < found_cost and _surplus(state, level, ray, length)[0] > -OVERSHOOT * spread / 2:
                        found_cost = cost
                        copy_into(state.point, found)
                        found[column] = value

            length = min(room, PART_OF_THE_WAY * finishing) if sign else 1.0
            if slope * length <= best_merit * (rate * length + people.toll):
                continue
            # Of a parabola with this slope and bend, this length gains most for its cost and the toll.
            bend = level * max(state.direction_squares[worst, ray] - spread_slope**2, 0.0) / spread
            length = min(length, 2 * slope / (bend + np.sqrt(bend * (bend + 2 * rate * slope / people.toll))))
            value, length = _along(rays, people, state, person, ray, length)
            after = _surplus(state, level, ray, length)[0]
            merit = (after - surplus) / (rate * length + people.toll)
            if merit > best_merit and surplus + LEAST_GAIN * spread < after < 0:
                best = ray
                best_value = value
                best_cost = entry + rate * length
                best_merit = merit
        if best < 0 or spent - surplus / steepest >= (1 - TOLERANCE) * found_cost:
            break
        changes += state.point[rays.columns[best]] == people.factual[person, rays.columns[best]]
        spent += best_cost
        _move(rays, state, best, best_value)
    if found_cost < np.inf:
        _give_back(sources, rays, people, state, person, level, found)
    else:
        copy_into(state.point, found)
    return found_cost < np.inf


@inlined
def _give_back(
    sources: _Sources, rays: _Rays, people: _People, state: _State, person: int, level: float, found: Floats
) -> None:
    """A whole step or a switch of level overshoots, which may let the numbers move less."""
    _restart(sources, people, state, person)
    for ray in range(len(rays.columns)):
        if _length_to(rays, state, ray, found[rays.columns[ray]]) > 0:
            _move(rays, state, ray, found[rays.columns[ray]])
    _update_products(sources, state)
    for ray in range(len(rays.columns)):
        column = rays.columns[ray]
        moved = rays.signs[ray] * (found[column] - people.starts[person, column])
        if moved > 0:
            length = _length_to_level(state, level, ray)
            value, length = _along(rays, people, state, person, ray, length if -moved < length < np.inf else -moved)
            if length < 0 and _surplus(state, level, ray, length)[0] > -OVERSHOOT * np.sqrt(state.squares[0]) / 2:
                found[column] = value
                _move(rays, state, ray, value)
                _update_products(sources, state)


@inlined
def _restart(sources: _Sources, people: _People, state: _State, person: int) -> None:
    copy_into(people.starts[person], state.point)
    for source in range(len(state.means)):
        state.means[source] = sources.means[source, person]
        copy_into(sources.deviations[source, person], state.deviations[source])


@inlined
def _move(rays: _Rays, state: _State, ray: int, value: float) -> None:
    length = _length_to(rays, state, ray, value)
    state.point[rays.columns[ray]] = value
    for source in range(len(state.means)):
        state.means[source] += length * state.gains[source, ray]
        for refit in range(state.deviations.shape[1]):
            state.deviations[source, refit] += length * state.directions[source, refit, ray]


@inlined
def _update_products(sources: _Sources, state: _State) -> None:
    for source in range(len(state.means)):
        covariances = state.covariances[source]
        covariances.fill(0)
        square = sources.least_squares[source]
        for refit in range(state.deviations.shape[1]):
            deviation = state.deviations[source, refit]
            directions = state.directions[source, refit]
            square += deviation * deviation
            for ray in range(len(covariances)):
                covariances[ray] += deviation * directions[ray]
        state.squares[source] = square


@inlined
def _length_to(rays: _Rays, state: _State, ray: int, value: float) -> float:
    here = state.point[rays.columns[ray]]
    if rays.signs[ray]:
        return rays.signs[ray] * (value - here)
    return 1.0 if here != value == rays.levels[ray] else 0.0


@inlined
def _along(rays: _Rays, people: _People, state: _State, person: int, ray: int, length: float) -> tuple[float, float]:
    """The first allowed value that is `length` along the ray, and its own length."""
    column = rays.columns[ray]
    value = rays.levels[ray]
    if rays.signs[ray]:
        grid = (people.factual[person, column], people.below[person, column], people.above[person, column])
        value = nearest_allowed(state.point[column] + rays.signs[ray] * length, *grid, rays.steps[ray], True)
        value = min(max(value, people.low[person, column]), people.high[person, column])
    return value, _length_to(rays, state, ray, value)


@inlined
def _surplus(state: _State, level: float, ray: int, length: float) -> tuple[float, int]:
    """The least surplus of any source after a move along the ray, and that source. NaN if a refit cannot score it."""
    least = np.inf
    worst = 0
    for source in range(len(state.means)):
        mean = state.means[source]
        square = state.squares[source]
        if length:
            mean += length * state.gains[source, ray]
            square += length * (2 * state.covariances[source, ray] + length * state.direction_squares[source, ray])
        surplus = mean - level * np.sqrt(square)
        if surplus < least or surplus != surplus:
            least = surplus
            worst = source
    return least, worst


@inlined
def _length_to_level(state: _State, level: float, ray: int) -> float:
    """Where along the ray the last source's surplus rises through 0. Infinite if one that is short never does."""
    longest = -np.inf
    for source in range(len(state.means)):
        mean = state.means[source]
        gain = state.gains[source, ray]
        # mean² - level² · spread² = quadratic · length² + 2 · linear · length + constant
        quadratic = gain * gain - level * level * state.direction_squares[source, ray]
        linear = mean * gain - level * level * state.covariances[source, ray]
        constant = mean * mean - level * level * state.squares[source]
        root = np.sqrt(linear * linear - quadratic * constant)
        length = -constant / (linear + root) if linear > 0 else (root - linear) / quadratic
        is_short = mean < 0 or constant < 0
        if mean + gain * length > 0 and (length > 0) == is_short:
            longest = max(longest, length)
        elif is_short:
            return np.inf
    return longest
