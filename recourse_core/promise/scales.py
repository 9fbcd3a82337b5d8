"""What the refits show before any advice is given: how widely they vary, and whether they are today's recipe."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from recourse_core.arrays import Floats
from recourse_core.data.rows import Rows
from recourse_core.errors import InputError
from recourse_core.models.scorer import logits_of
from recourse_core.promise.refits import Refit
from recourse_core.promise.safety import UNSCORED
from recourse_core.promise.sources import LIKE_TODAY, Source, Sources
from recourse_core.promise.splits import FitKey

Refits = Mapping[FitKey, Refit]

# Every refit scores twice this many rows. Only averages over them are used.
PROBE_ROWS = 200
# Log-odds past this are scores of exactly 0 or 1.
CERTAIN = 30.0
# Margins are never cut off below this, which is a score of 95% at a threshold of 50%.
LEAST_LIMIT = 3.0
# Where most rows get the same score from every refit, the usual deviation is this share of the overall one.
LEAST_DEVIATION = 0.3
# The spread can grow with the rows, as when a booster may grow more leaves, but a ratio above this is noise.
MOST_GROWTH = 1.15
# A job is refused if today's model lies this many spreads from refits on the same rows, where fresh rows alone would
# put it 1.4 away, and this share of decisions differs too, beyond twice the usual. A smaller gap widens the spread.
MOST_UNEXPLAINED = 2.0
MOST_DECISIONS_APART = 0.05
# One gap is a noisy measure of what causes it, and those that are let through are the small ones.
GAP_CAUTION = 1.5
# An estimate from n rows varies by at least 2 / sqrt(n) in log-odds. Refits that show a tenth of that learnt nothing.
LEAST_VARIATION = 0.2
# A regressor can be nearly exact, so only refits that agree but for rounding learnt nothing.
LEAST_VARIATION_OF_AMOUNTS = 1e-9


@dataclass(frozen=True)
class Scale:
    """How one source's refits vary."""

    usual_deviation: float
    """At ordinary rows, the standard deviation of the refits that show the spread."""
    replay_deviation: float
    """The same for those of a replay."""
    replay_spread: float
    """A replay's error there, in forecasting the next model's margin."""
    limit: float
    """Margins are cut off here. See `Forecast.limit`."""
    size_factor: float
    """The spread on all the rows, as a share of that on a replay's rows."""


@dataclass(frozen=True)
class Resemblance:
    """Today's model against a refit on all of `train`."""

    decisions_apart: float
    """The share of rows that the two decide differently."""
    usual_decisions_apart: float
    """The same between that refit and refits on half of the rows."""
    shift: float
    """Today's mean log-odds less that of such refits."""
    unexplained_gap: float
    """How much further it lies from such refits than any of them does from the others, in spreads."""

    @property
    def is_another_recipe(self) -> bool:
        decides_otherwise = self.decisions_apart > MOST_DECISIONS_APART + 2 * self.usual_decisions_apart
        return decides_otherwise and self.unexplained_gap > MOST_UNEXPLAINED

    @property
    def widening(self) -> float:
        """Whatever sets today's model apart, such as weights or rows held out, will move the next one too."""
        return float(np.sqrt(1 + GAP_CAUTION * self.unexplained_gap**2))


@dataclass(frozen=True)
class Scales:
    sources: dict[str, Scale]
    resemblance: Resemblance


class _Probe:
    """Refits' margins on some rows of `train`, and then on as many that mix two rows.

    A flexible model remembers its own rows, so only mixed ones show what it does to applicants and advice.
    """

    def __init__(self, sources: Sources, refits: Refits) -> None:
        self.rows = _probe_rows(sources.problem.train, sources.problem.settings.seed)
        self.real = slice(len(self.rows) // 2)
        self.mixed = slice(len(self.rows) // 2, None)
        self.today = self._margins(sources.refitter.today)
        self.known = {key: self._margins(refit) for key, refit in refits.items() if key.role != "slice"}

    def _margins(self, refit: Refit) -> Floats:
        return np.nan_to_num(logits_of(refit.scorer, self.rows) - refit.threshold, nan=UNSCORED)

    def limit(self, keys: Sequence[FitKey]) -> float:
        """Where to cut margins off: at the size that 99% of these refits' ordinary margins stay within."""
        sizes = np.abs([self.known[key] for key in keys])
        return max(LEAST_LIMIT, float(np.quantile(np.where(sizes < CERTAIN, sizes, 0), 0.99)))

    def margins(self, keys: Sequence[FitKey], limit: float) -> Floats:
        return np.clip([self.known[key] for key in keys], -limit, limit)


def measure(sources: Sources, refits: Refits) -> Scales:
    """Raises InputError where the refits would make a promise about some other model."""
    probe = _Probe(sources, refits)
    _check_refits_learn(sources, probe)
    resemblance = _resemblance(sources.replayed[0], probe)
    if resemblance.is_another_recipe:
        raise InputError(_unlike_message(sources, resemblance))
    return Scales({source.name: _scale(source, probe) for source in sources.replayed}, resemblance)


def _probe_rows(train: Rows, seed: int) -> Rows:
    random = np.random.default_rng(seed)
    picks = random.permutation(len(train))[:PROBE_ROWS]
    others = train.values[random.integers(len(train), size=len(picks))]
    mixed = np.where(random.random(others.shape) < 0.5, others, train.values[picks])
    mixed[np.isnan(train.values[picks])] = np.nan  # a missing value is never filled in
    points = np.vstack([train.values[picks], mixed])
    can_change = np.flatnonzero([bool(column.is_number or column.levels) for column in train.schema.columns])
    return train.moved(np.tile(picks, 2), can_change, points[:, can_change])


def _root_mean_square(values: Floats) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def _scale(source: Source, probe: _Probe) -> Scale:
    limit = probe.limit(source.halves)

    def deviations(groups: Sequence[Sequence[FitKey]]) -> Floats:
        """At each row, the standard deviation within a group of refits, averaged over the groups."""
        return np.sqrt(np.mean([probe.margins(keys, limit).var(axis=0, ddof=1) for keys in groups], axis=0))

    def usual(values: Floats) -> float:
        return max(float(np.median(values[probe.real])), LEAST_DEVIATION * _root_mean_square(values), 1e-9)

    if source.spread:
        real = replayed = deviations([source.spread])
    else:
        size = len(source.bag)
        real = deviations([source.halves[at : at + size] for at in range(0, len(source.halves) - size + 1, size)])
        replayed = deviations([replay.bag for replay in source.replays])
    errors = [
        probe.margins([replay.next], limit)[0] - probe.margins([replay.today, *replay.bag], limit).mean(axis=0)
        for replay in source.replays
    ]
    error_per_deviation = max(_root_mean_square(np.array(errors)) / max(_root_mean_square(replayed), 1e-9), 1e-3)
    return Scale(
        usual_deviation=usual(real),
        replay_deviation=usual(replayed),
        replay_spread=usual(replayed) * error_per_deviation,
        limit=limit,
        size_factor=_size_factor(source, probe, limit),
    )


def _size_factor(source: Source, probe: _Probe, limit: float) -> float:
    """An average's spread falls with the square root of the rows. Nothing's falls faster, and that of trees hardly."""
    larger, smaller = source.size_pairs
    if not larger:
        return 1.0
    gaps = []
    for keys in (larger, smaller):
        margins = probe.margins(keys, limit)[:, probe.mixed]
        gaps.append(_root_mean_square(margins[::2] - margins[1::2]))
    fastest = (1 + source.pool.retraining.new) ** -0.5
    return float(np.clip(gaps[0] / max(gaps[1], 1e-9), fastest, MOST_GROWTH))


def _resemblance(train: Source, probe: _Probe) -> Resemblance:
    limit = probe.limit(train.halves)
    halves = probe.margins(train.halves, limit)
    alike = probe.margins(LIKE_TODAY, limit)
    whole = alike[0]
    today = np.clip(probe.today, -limit, limit)
    spread = _root_mean_square(halves[:, probe.mixed].std(axis=0, ddof=1))
    mixed = alike[:, probe.mixed]
    gaps = [_root_mean_square(np.delete(mixed, place, axis=0) - each) for place, each in enumerate(mixed)]
    excess = _root_mean_square(mixed - today[probe.mixed]) ** 2 - max(gaps) ** 2
    return Resemblance(
        decisions_apart=float(np.mean(((today >= 0) != (whole >= 0))[probe.real])),
        usual_decisions_apart=float(np.mean(((halves >= 0) != (whole >= 0))[:, probe.real])),
        shift=float(np.mean(today - alike)),
        unexplained_gap=float(np.sqrt(max(excess, 0)) / spread),
    )


def _check_refits_learn(sources: Sources, probe: _Probe) -> None:
    train = sources.replayed[0]
    margins = probe.margins(train.halves, CERTAIN)
    variation = _root_mean_square(margins.std(axis=0, ddof=1))
    remedy = (
        "Give a `refit` function that fits every part of the model on the rows that it is given, or promise with `tau` "
        "or `versions` and `refits: 0`"
    )
    is_amount = sources.problem.model.acceptance.is_amount
    if variation < (LEAST_VARIATION_OF_AMOUNTS if is_amount else LEAST_VARIATION / np.sqrt(len(train.pool.data))):
        raise InputError(f"refits on different rows hardly differ, so they say nothing of the next model. {remedy}")
    # The user's own function may well recalibrate and no more. A clone that does so has a fitted part hidden in it.
    in_order = margins[:, np.argsort(probe.today, kind="stable")]
    keeps_order = (np.diff(in_order, axis=1) >= -1e-9).all() and len(np.unique(probe.today.round(9))) > PROBE_ROWS
    if keeps_order and sources.refitter.function is None and _reads_several_columns(probe):
        raise InputError(
            f"every refit ranks people exactly as today's model does, so a part of it was not fitted again. {remedy}"
        )


def _reads_several_columns(probe: _Probe) -> bool:
    """A model of one number ranks people by that number, however it is fitted."""
    steps = np.diff(probe.rows.values[np.argsort(probe.today, kind="stable")], axis=0)
    return not ((steps >= 0).all(axis=0) ^ (steps <= 0).all(axis=0)).any()


def _unlike_message(sources: Sources, resemblance: Resemblance) -> str:
    weights = (
        "If the model was fitted with weights, name their column as `sample_weight`. Otherwise"
        if sources.problem.settings.sample_weight is None
        else "Check `sample_weight`, and"
    )
    return (
        f"a refit on all of `train` scores people differently from today's model, by {resemblance.unexplained_gap:.1f} "
        f"times the spread among refits ({resemblance.shift:+.2f} in log-odds on average; "
        f"{resemblance.decisions_apart:.0%} of decisions differ). So `train` or the recipe is not the model's own. "
        f"{weights} make `train` the rows that it learnt from, give your training code as `refit`, or promise with "
        "`tau` and `refits: 0`"
    )
