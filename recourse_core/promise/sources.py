"""A job's sources of model updates, and the refits and replays that each takes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np
import pandas as pd

from recourse_core.arrays import Ints
from recourse_core.errors import InputError
from recourse_core.job.settings import refits_needed
from recourse_core.models import forms
from recourse_core.models.training import Draw
from recourse_core.promise.bounds import Bound
from recourse_core.promise.history import PastPool, timeline_of
from recourse_core.promise.refits import MIN_ROWS, Labelled, Refit, Refitter, sample_weights
from recourse_core.promise.splits import FitKey, Pool
from recourse_core.search.task import Problem

# A linear model's advice fails for everyone at once, so it takes more replays. They are cheap, as it needs no bag.
LINEAR_REPLAYS = 60
OTHER_REPLAYS = 28
# Any other model's forecast averages it with this many refits on halves of the rows, which are called its bag. Every
# candidate is scored by each of them, so the bag is small.
BAG_SIZE = 4
# A linear model's spread comes from one refit for every two replays, within these limits. A variance from fewer than
# 8 is mostly noise, and one from 30 is within about a quarter.
MOST_SPREAD_FITS = 30
LEAST_SPREAD_FITS = 8
# Pairs of fits, at each of two sizes, from which to measure how the spread shrinks with more rows.
SIZE_PAIRS = 8
# Where every row is kept, all replays retrain on the whole table, and differ only in the seed.
WHOLE_TABLE_SEEDS = 8
# Built-in models that train as a stack come in batches of this many, and all others in small ones that spread well.
STACKED_BATCH = 36
SINGLE_BATCH = 8
# Each slice is a refit that scores every candidate, and a column with more values is more likely an id than a region.
MAX_SLICES = 200
# Refits on fewer rows than this share their sample's accidents, and their promise was seen to fail.
EVENTS_A_COLUMN = 2
# The refits that today's model is held against. One pair alone would mistake the luck of a seed for another recipe.
LIKE_TODAY = [FitKey("train", "whole"), *(FitKey("train", "nearly", number) for number in range(3))]


@dataclass(frozen=True)
class Replay:
    """One rehearsal of the promise: advice from `today` and its `bag`, judged by `next`."""

    source: str
    number: int
    today: FitKey
    bag: Sequence[FitKey]
    next: FitKey
    spread: Sequence[FitKey]
    """Leaves out the replay's own split, just as the real spread knows nothing of the real next model."""


@dataclass(frozen=True)
class Source:
    """One kind of next model that the promise covers."""

    name: str
    covers: str
    pool: Pool
    """The rows that its replays split."""
    fitted_on: str
    """The name of the pool whose refits guide the real advice."""
    replay_count: int
    spread_count: int
    """A linear model's spread comes from this many refits. Any other has a bag instead, and 0 here."""

    @property
    def is_bagged(self) -> bool:
        return not self.spread_count

    @property
    def whole(self) -> FitKey:
        return FitKey(self.fitted_on, "whole")

    @property
    def bag(self) -> list[FitKey]:
        return [FitKey(self.fitted_on, "half", number) for number in range(self.pool.bag_size * self.is_bagged)]

    @property
    def spread(self) -> list[FitKey]:
        """One half of each split. The other half would mostly mirror it."""
        return [FitKey(self.fitted_on, "half", 2 * split) for split in range(self.spread_count)]

    @cached_property
    def replays(self) -> list[Replay]:
        return [self._replay(number) for number in range(self.replay_count)]

    def _replay(self, number: int) -> Replay:
        name = self.pool.name
        bag = self.pool.bag(number) if self.is_bagged else []
        if self.pool.replays_halves:
            spread = [key for key in self.spread if key.number // 2 != number // 2]
            return Replay(
                self.name, number, FitKey(name, "half", number), bag, FitKey(name, "half", number ^ 1), spread
            )
        is_whole = self.pool.retraining.keep == 1 and not isinstance(self.pool, PastPool)
        following = FitKey(name, "next", number % WHOLE_TABLE_SEEDS if is_whole else number)
        return Replay(self.name, number, FitKey(name, "today", number), bag, following, self.spread)

    @property
    def size_pairs(self) -> tuple[list[FitKey], list[FitKey]]:
        """Fits on the two halves of all the rows, pair after pair; and on the two halves of a replay's rows."""
        if isinstance(self.pool, PastPool):
            return [], []  # its windows are as large as the real one
        halves = self.replay_count if self.pool.replays_halves else 2 * SIZE_PAIRS
        bags = [self.pool.bag(replay) for replay in range(self.replay_count if self.is_bagged else SIZE_PAIRS)]
        return [FitKey(self.pool.name, "half", number) for number in range(halves)], [
            key for bag in bags for key in bag
        ]

    @property
    def halves(self) -> list[FitKey]:
        """Enough fits on halves of the rows to measure their variation."""
        count = max(self.replay_count if self.pool.replays_halves else 0, 2 * SIZE_PAIRS)
        return [FitKey(self.fitted_on, "half", number) for number in range(count)]


@dataclass(frozen=True)
class FitBatch:
    """Refits that are fitted in one call, and stored in one file."""

    keys: tuple[FitKey, ...]


@dataclass(frozen=True)
class Sources:
    """All the evidence that a job has about its next model."""

    refitter: Refitter
    train: Labelled | None
    recent: Labelled | None
    versions: Sequence[Refit]
    own_bound: Bound | None = None
    """A user's own, which takes the place of refits."""

    @property
    def problem(self) -> Problem:
        return self.refitter.problem

    @property
    def target(self) -> float:
        assert self.problem.settings.invalidation is not None
        return self.problem.settings.invalidation

    @property
    def margin(self) -> float:
        """The job's `margin`, in log-odds."""
        return self.problem.model.acceptance.margin_logits(self.problem.settings.margin)

    @property
    def _wants_refits(self) -> bool:
        settings = self.problem.settings
        return settings.bound == "conformal" and self.own_bound is None and settings.refits != 0

    @property
    def has_refits(self) -> bool:
        return self._wants_refits and self.refitter.is_possible and self.train is not None

    def check(self) -> None:
        """Raises InputError for what can be found wrong without a refit."""
        if self.has_refits:
            self._check_rows()
            return
        settings = self.problem.settings
        if not self._wants_refits:
            cause = "the job turns refits off"
        else:
            cause = "refits need a `target`" if self.refitter.is_possible else "this model cannot be refitted"
        drift = {"recent": self.recent is not None, "time": settings.time, "slices": settings.slices}
        if used := [key for key, is_used in drift.items() if is_used]:
            raise InputError(f"`{used[0]}` is used through refits, but {cause}")
        if settings.bound != "conformal" and self.versions:
            raise InputError(f"`versions` go with the default bound, and not with `bound: {settings.bound}`")
        if settings.bound == "conformal" and settings.tau is None and not self.versions and self.own_bound is None:
            raise InputError(
                f"a promise needs plausible next models, but {cause}. Give `refit` (a function of rows and a seed that "
                "returns a model), `tau` (how far a score may move) or `versions` (other models), or set "
                "`invalidation` to null for the cheapest advice with no promise"
            )

    def _check_rows(self) -> None:
        for name, rows in (("train", self.train), ("recent", self.recent)):
            if rows is not None:
                sample_weights(rows.table, self.problem.settings.sample_weight, name)
                if not rows.is_enough:
                    raise InputError(f"{name}: refits take at least {MIN_ROWS} rows, with two of each outcome")
        least = EVENTS_A_COLUMN * len(self.problem.schema.columns)
        if self.recent is not None and (rarer := min(self.recent.labels.sum(), (~self.recent.labels).sum())) < least:
            raise InputError(
                f"recent: it has {rarer} rows of its rarer outcome, and a promise about drift takes {least}, "
                f"{EVENTS_A_COLUMN} for each of the model's columns"
            )
        _ = self.batches  # `time` and `slices` are checked as they are split

    @cached_property
    def replayed(self) -> list[Source]:
        """The sources that are calibrated by replay. The first is `train`."""
        if not self.has_refits or self.train is None:
            return []
        settings = self.problem.settings
        found = [self._source("train", self.train, retraining_words(settings.retraining.keep, settings.retraining.new))]
        if self.recent is not None:
            found.append(
                self._source("recent", self._with_kept_rows(self.recent), "drift like that in the recent rows")
            )
        if settings.time:
            timeline = timeline_of(self.train, settings.time, settings.seed)
            covers = f"drift like that in the latest rows by {settings.time}"
            latest = self._source("latest", self.train.take(timeline.latest), covers)
            past = PastPool(
                "past", self.train, settings.retraining, settings.seed, latest.pool.bag_size, timeline=timeline
            )
            found += [latest, replace(latest, name="past", covers="", pool=past, replay_count=len(timeline.cuts))]
        return found

    def _source(self, name: str, rows: Labelled, covers: str) -> Source:
        settings = self.problem.settings
        is_linear = forms.is_linear(self.problem.model.scorer)
        count = settings.refits or max(LINEAR_REPLAYS if is_linear else OTHER_REPLAYS, refits_needed(self.target))
        count += count % 2  # each split serves in both directions
        pool = Pool(name, rows, settings.retraining, settings.seed, 2 if is_linear else BAG_SIZE)
        spread_count = int(np.clip(count // 2, LEAST_SPREAD_FITS, MOST_SPREAD_FITS)) * is_linear
        return Source(name, covers, pool, name, count, spread_count)

    def _with_kept_rows(self, recent: Labelled) -> Labelled:
        """The recent rows stand for the new ones, so today's join them in the proportion that `retraining` keeps."""
        retraining = self.problem.settings.retraining
        train = self.train
        assert train is not None
        if not retraining.keep or not retraining.new:
            return recent
        count = round(len(recent) * retraining.keep / retraining.new)
        kept = train.take(np.sort(np.random.default_rng(self.problem.settings.seed).permutation(len(train))[:count]))
        return kept.followed_by(recent)

    @cached_property
    def _slices(self) -> list[Ints]:
        column = self.problem.settings.slices
        return slices_of(self.train, column) if column and self.train and self.has_refits else []

    @property
    def slice_keys(self) -> list[FitKey]:
        return [FitKey("train", "slice", number) for number in range(len(self._slices))]

    @property
    def advice_keys(self) -> set[FitKey]:
        """The refits that real advice needs. The others serve only the calibration."""
        keys = {key for source in self.replayed for key in (*source.bag, *source.spread)}
        return keys | {source.whole for source in self.replayed[1:]} | set(self.slice_keys)

    @cached_property
    def batches(self) -> list[FitBatch]:
        keys = self.advice_keys
        for source in self.replayed:
            keys.update(source.halves, *source.size_pairs)
            keys.update(key for replay in source.replays for key in (replay.today, replay.next, *replay.bag))
        if self.replayed:
            keys.update(LIKE_TODAY)
        return list(self.in_batches(sorted(keys)))

    def in_batches(self, keys: Sequence[FitKey]) -> Iterator[FitBatch]:
        size = STACKED_BATCH if self.refitter.is_stacked else SINGLE_BATCH
        for (pool, role), alike in groupby(keys, lambda key: (key.pool, key.role)):
            group = list(alike)
            # A stack shares one penalty, which goes by the number of rows, and those differ among these.
            step = 1 if self.refitter.is_stacked and (role == "slice" or pool == "past") else size
            yield from (FitBatch(tuple(group[at : at + step])) for at in range(0, len(group), step))

    def fit(self, batch: FitBatch) -> list[Refit]:
        pool = next(source.pool for source in self.replayed if source.pool.name == batch.keys[0].pool)
        return self.refitter.refits(pool.data, [self._draw(pool, key) for key in batch.keys])

    def _draw(self, pool: Pool, key: FitKey) -> Draw:
        draw = pool.draw(key)
        return Draw(self._slices[key.number], draw.seed) if key.role == "slice" else draw


def retraining_words(keep: float, new: float) -> str:
    if (keep, new) == (0, 1):
        return "retraining on new data from the same population"
    return f"retraining on {100 * keep:g}% of today's rows and {100 * new:g}% as many new ones from the same population"


def slices_of(train: Labelled, column: str) -> list[Ints]:
    """The rows of each value of `column` that has enough to fit on."""
    codes = pd.factorize(train.table[column], sort=True)[0]
    counts = np.bincount(codes[codes >= 0])
    if (counts >= MIN_ROWS).sum() > MAX_SLICES:
        raise InputError(f"slices: {column!r} has {(counts >= MIN_ROWS).sum():,} values, and the limit is {MAX_SLICES}")
    parts = [np.flatnonzero(codes == code) for code in np.flatnonzero(counts >= MIN_ROWS)]
    if not (parts := [part for part in parts if train.take(part).is_enough]):
        raise InputError(f"slices: no value of {column!r} has {MIN_ROWS} rows with both outcomes")
    return parts
