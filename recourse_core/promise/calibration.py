"""From replays to the safety that keeps a target, counted as a share of those advised."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.promise.fragile import BANDS, worthwhile
from recourse_core.promise.replay import LEVELS, Record

# Fewer pieces of fragile advice than this in a band say less than the other candidates in it.
LEAST_FRAGILE = 20
# A level shows its own rate once it advises enough people for this many to lose at the target.
LEAST_LOSSES = 8
# A table that happens to overrate a column, or to lack its outliers, looks safest in replays just when it is not, and
# such tables lost up to 6% for a promised 5%. So a safety below this multiple of what normal errors would take is
# raised toward it, by at most `MOST_DOUBT`.
DOUBTFUL_SAFETY = 1.2
MOST_DOUBT = 0.2
# Where few people come near the promise, those who meet it mostly owe that to the table's luck, and up to 18% of them
# lost their advice. So the safety rises by `RARITY_DOUBT` for each e-fold by which their share is below `WIDE_REACH`.
# Near means this share of the normal quantile.
NEARLY_SAFE = 0.9
WIDE_REACH = 0.4
RARITY_DOUBT = 0.8


def corrected_rate(lost: Floats, advised: Floats) -> float:
    """The share lost, with the worst replay counted twice, and at least one more loss.

    That is the finite-sample correction of conformal risk control, which adds one replay that loses everything, with
    the worst loss seen in place of everything.
    """
    worst = int(lost.argmax())
    if lost[worst] < 1:
        return float((lost.sum() + 1) / (advised.sum() + 1))
    return float((lost.sum() + lost[worst]) / (advised.sum() + advised[worst]))


@dataclass(frozen=True)
class Losses:
    """One source's replays."""

    records: Sequence[Record]

    def _counts(self, picks: Sequence[Ints], boost: float = 0.0) -> tuple[Floats, Floats]:
        """How many of these candidates each replay lost, and had, were they `boost` spreads safer."""
        lost = [(record.outcome[chosen] + boost < 0).sum() for record, chosen in zip(self.records, picks, strict=True)]
        return np.array(lost, dtype=float), np.array([len(chosen) for chosen in picks], dtype=float)

    @cached_property
    def advice(self) -> list[list[Ints]]:
        """For each level, each replay's advice."""
        return [[record.advice_at(level) for record in self.records] for level in LEVELS]

    @cached_property
    def delivered_share(self) -> float:
        """How much of a rise in safety shows in the next model's margin. The rest is what today's rows overrate."""
        safety = np.concatenate([record.safety for record in self.records])
        outcome = np.concatenate([record.outcome for record in self.records])
        is_relevant = (safety > 0) & (safety < LEVELS[-1])
        if is_relevant.sum() < LEAST_FRAGILE or np.ptp(safety[is_relevant]) < LEVELS[1]:
            return 0.0
        return float(np.clip(np.polyfit(safety[is_relevant], outcome[is_relevant], 1)[0], 0, 1))

    def _rates(self, target: float) -> list[float]:
        """The share lost at each level.

        A replay has fewer rows than the real model, so under tight limits it may advise too few people to show a rate
        this low. Such a level takes the errors at the last level with enough people, as if that advice were as safe.
        """
        rates = []
        basis = 0
        for level, picks in enumerate(self.advice):
            basis = level if sum(map(len, picks)) * target >= LEAST_LOSSES else basis
            boost = self.delivered_share * (LEVELS[level] - LEVELS[basis])
            rates.append(corrected_rate(*self._counts(self.advice[basis], boost)))
        return rates

    def needed(self, target: float) -> float | None:
        """The least safety that loses at most `target`. None if the replays show none that does."""
        shown = self._least_passing(target)
        if shown is None:
            return None
        normal = float(ndtri(1 - target))
        safety = float(np.clip(DOUBTFUL_SAFETY * normal, shown, shown + MOST_DOUBT))
        people = sum(len(record.rows) for record in self.records)
        reach = max(self.at(NEARLY_SAFE * normal)[1].sum(), 1) / max(people, 1)
        return safety + RARITY_DOUBT * max(float(np.log(WIDE_REACH / reach)), 0.0)

    def _least_passing(self, target: float) -> float | None:
        rates = self._rates(target)
        passing = next((place for place, rate in enumerate(rates) if rate <= target), None)
        if not passing:
            return None if passing is None else float(LEVELS[0])
        # The loss is convex here, so a straight line between two levels errs on the safe side.
        share = (rates[passing - 1] - target) / (rates[passing - 1] - rates[passing])
        return float(LEVELS[passing - 1] + share * (LEVELS[passing] - LEVELS[passing - 1]))

    @staticmethod
    def level_shares(safety: float) -> list[tuple[int, float]]:
        """The levels on either side of `safety`, with their weights in a straight line between them."""
        place = float(np.interp(safety, LEVELS, np.arange(len(LEVELS))))
        lower = min(int(place), len(LEVELS) - 2)
        return [(lower, lower + 1 - place), (lower + 1, place - lower)]

    def at(self, safety: float, among: Bools | None = None) -> tuple[Floats, Floats]:
        """Each replay's lost and advised people at this safety. `among` marks the rows of the pool to count."""
        counts = np.zeros((2, len(self.records)))
        for level, share in self.level_shares(safety):
            picks = self.advice[level]
            if among is not None:
                picks = [
                    each[among[record.rows[record.indices[each]]]]
                    for record, each in zip(self.records, picks, strict=True)
                ]
            counts += share * np.array(self._counts(picks))
        return counts[0], counts[1]

    def fragile_chances(self, needed: float, typical_cost: float) -> Floats:
        """For each band: the share lost of the advice in it, a standard error higher, and never rising with safety."""
        fragile = [self._fragile(record, needed, typical_cost) for record in self.records]
        bands = [np.searchsorted(BANDS, record.safety / needed, side="right") for record in self.records]
        chances = []
        for band in range(len(BANDS) + 1):
            every = [
                np.flatnonzero((each == band) & (record.safety < needed))
                for each, record in zip(bands, self.records, strict=True)
            ]
            given = [np.intersect1d(*pair, assume_unique=True) for pair in zip(every, fragile, strict=True)]
            samples = [every, given] if sum(map(len, given)) >= LEAST_FRAGILE else [every]
            chances.append(max(_upper_rate(*self._counts(picks)) for picks in samples))
        # A band with no advice in it is no worse than the one below.
        for band, chance in enumerate(chances):
            if np.isnan(chance):
                chances[band] = chances[band - 1] if band else 1.0
        return np.minimum(np.maximum.accumulate(chances[::-1])[::-1], 1.0)

    @staticmethod
    def _fragile(record: Record, needed: float, typical_cost: float) -> Ints:
        picks = worthwhile(record.indices, record.costs, record.safety / needed, typical_cost)
        return picks[~np.isin(record.indices[picks], record.indices[record.safety >= needed])]


def standard_error(lost: Floats, advised: Floats) -> float:
    """Of the share lost, over replays: people who face the same model lose their advice together."""
    if len(lost) < 2:
        return np.nan
    return float((lost - lost.sum() / advised.sum() * advised).std(ddof=1) / advised.mean() / np.sqrt(len(lost)))


def _upper_rate(lost: Floats, advised: Floats) -> float:
    if not advised.sum():
        return np.nan
    return corrected_rate(lost, advised) + float(np.nan_to_num(standard_error(lost, advised), nan=1.0))
