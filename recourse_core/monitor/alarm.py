"""Checking the promise over a history of real model updates: the alarm, and the margin for the next advice.

Everyone's advice faces the same new model, so an update is one observation however many people it touches. It is
judged against the spread that the job's replays showed (spread.py). Where there were none, a slower rule takes over,
which assumes only that the share lost lies between 0 and 1.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field
from scipy.special import bdtrik, chdtrc

from recourse_core.job.actions import Strict
from recourse_core.monitor.spread import Spread

# The part of `false_alarms` that goes to judging an update by itself, and to both rules. The rest is a reserve:
# without it, simulated retrainings passed the stated rate, since a few dozen replays tell their spread only roughly.
SINGLE_UPDATE_PART = 0.7
SPENT_PART = 0.85
# Earlier updates that are remembered: few enough that an old episode is forgotten within a year of monthly updates.
UPDATES_TOGETHER = 10
# The replays cannot tell rarer chances apart, and one disaster should not by itself condemn the updates after it.
LEAST_CHANCE = 0.001
# Losing this share, and this many times the promise, is an alarm whatever the spread: somebody must hear of it.
SEVERE_SHARE = 0.6
SEVERE_TIMES = 3
ROUNDING = 1e-9


class Watch(Strict):
    """How the promise is watched."""

    false_alarms: float = Field(0.1, gt=0, lt=1)
    """While the promise holds, the most alarms to expect per update."""
    step: float = Field(2, gt=0)
    """Log-odds that the margin moves for each unit by which the share lost misses the promise."""


@dataclass(frozen=True)
class Update:
    """What one update did to the promised advice that was issued just before it."""

    advised: int
    lost: int
    promised: float
    margin: float
    """The margin that this advice was issued with."""

    @property
    def rate(self) -> float:
        """The share lost. With nobody advised it is 0, so that a margin which nobody can meet comes down again."""
        return self.lost / self.advised if self.advised else 0.0


@dataclass(frozen=True)
class Verdict:
    """Where the promise stands after an update."""

    broken: bool
    evidence: float
    """The largest product of lost / promised over the latest updates. It decides where there were no replays."""
    chance: float | None = None
    """That of a loss this large while the promise just holds. None without replays."""
    alarm_at: int | None = None
    """The fewest people lost that would have raised the alarm with no earlier update. None if no number would."""
    false_alarms: float | None = None
    """The most alarms to expect per update: the setting, or more where a severe loss is more common than that."""


def judge(update: Update, earlier: Sequence[Verdict], watch: Watch, spread: Spread | None) -> Verdict:
    """The verdict on an update, given those on the updates before it, oldest first."""
    carried = max(earlier[-1].evidence, 1.0) if earlier and not earlier[-1].broken else 1.0
    evidence = carried * update.rate / update.promised
    if not update.advised:
        return Verdict(False, evidence, false_alarms=watch.false_alarms)
    if spread is None:
        return _without_replays(update, evidence, watch)
    return _against_replays(update, evidence, earlier, watch, spread)


def _against_replays(
    update: Update, evidence: float, earlier: Sequence[Verdict], watch: Watch, spread: Spread
) -> Verdict:
    """An alarm for a loss that is rare by itself, or for any loss above the promise after unusually poor updates.

    The second rule gets the false alarms that the first leaves unspent. Updates are taken as independent, so its rate
    is the chance of such a loss times that of such a past.
    """

    def chance(lost: int) -> float:
        return spread.chance(lost, update.advised, update.promised)

    unusual = spread.fewest_unusual(update.advised, update.promised, SINGLE_UPDATE_PART * watch.false_alarms)
    alarm_at = min(unusual, _fewest_severe(update, watch))
    spent = chance(alarm_at)
    above_promise = math.floor(update.promised * update.advised + ROUNDING) + 1
    is_broken = update.lost >= alarm_at
    if above_promise <= update.lost < alarm_at:
        unspent = SPENT_PART * watch.false_alarms - spent
        is_broken = _chance_together(earlier) * (chance(above_promise) - spent) <= unspent
    return Verdict(
        broken=is_broken,
        evidence=evidence,
        chance=chance(update.lost),
        alarm_at=alarm_at if alarm_at <= update.advised else None,
        false_alarms=round(max(watch.false_alarms, spent), 6),
    )


def _without_replays(update: Update, evidence: float, watch: Watch) -> Verdict:
    """A CUSUM of e-values (Shin, Ramdas and Rinaldo 2023), which holds under any spread.

    While the promise holds, each factor of the evidence has a mean of at most 1, so the evidence gains at most 1 an
    update on average. An alarm spends 1 / `false_alarms` of it, or a severe loss's own factor, which bounds their rate.
    """
    expected = update.promised * update.advised
    severe = _fewest_severe(update, watch)
    alarm_at = min(math.ceil(expected / watch.false_alarms - ROUNDING), severe)
    return Verdict(
        broken=update.lost >= severe or evidence * watch.false_alarms >= 1 - ROUNDING,
        evidence=evidence,
        alarm_at=alarm_at if alarm_at <= update.advised else None,
        false_alarms=round(max(watch.false_alarms, expected / severe if severe <= update.advised else 0), 6),
    )


def _fewest_severe(update: Update, watch: Watch) -> int:
    """The smallest severe loss. Among a handful of people it must also be more than their own bad luck could give."""
    share = max(SEVERE_SHARE, SEVERE_TIMES * update.promised)
    by_luck = math.ceil(bdtrik(1 - watch.false_alarms, update.advised, update.promised))
    if (1 - update.promised) ** update.advised >= 1 - watch.false_alarms:
        by_luck = 0
    return max(math.ceil(share * update.advised - ROUNDING), by_luck + 1)


def _chance_together(earlier: Sequence[Verdict]) -> float:
    """That of the latest updates being this poor together, by Fisher's method."""
    chances = [each.chance for each in earlier if each.chance is not None][-UPDATES_TOGETHER:]
    if not chances:
        return 1.0
    return float(chdtrc(2 * len(chances), -2 * np.log(np.maximum(chances, LEAST_CHANCE)).sum()))


def next_margin(update: Update, watch: Watch, unit: float = 1.0) -> float:
    """The margin for the next advice. `unit` is one log-odds in the unit of the job's `margin`.

    It follows adaptive conformal inference (Gibbs and Candes 2021). Its steps add up, so after T updates the mean share
    lost is at most the promise plus margin / (`step` * `unit` * T).
    """
    margin = max(0.0, update.margin + watch.step * unit * (update.rate - update.promised))
    return round(margin, 4 - min(math.floor(math.log10(unit)), 0))
