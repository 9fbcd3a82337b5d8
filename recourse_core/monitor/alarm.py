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

# The part of `false_alarms` that goes to judging an update by itself. The rest is for a row of poor ones.
SINGLE_UPDATE_PART = 0.8
# Updates that are judged together: few enough that an old episode is forgotten within a year of monthly updates.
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
    """The verdict on an update, given those on the updates before it, oldest first.

    Without replays, the rule is a CUSUM of e-values (Shin, Ramdas and Rinaldo 2023). While the promise holds, each
    factor of the evidence has a mean of at most 1, so it gains at most 1 an update on average. An alarm spends
    1 / `false_alarms` of it, which bounds the rate of alarms.
    """
    carried = max(earlier[-1].evidence, 1.0) if earlier and not earlier[-1].broken else 1.0
    evidence = carried * update.rate / update.promised
    if not update.advised:
        return Verdict(False, evidence, false_alarms=watch.false_alarms)
    severe = _fewest_severe(update, watch)

    if spread is None:
        chance = None
        unusual = math.ceil(update.advised * update.promised / watch.false_alarms - ROUNDING)
        adds_up = evidence * watch.false_alarms >= 1 - ROUNDING
        # Markov's inequality.
        severe_alarms = update.promised * update.advised / severe if severe <= update.advised else 0.0
    else:
        chance = spread.chance(update.lost, update.advised, update.promised)
        alone = SINGLE_UPDATE_PART * watch.false_alarms
        together = watch.false_alarms - alone
        unusual = spread.fewest_unusual(update.advised, update.promised, alone)
        adds_up = update.rate > update.promised and _chance_together(chance, earlier) <= together
        severe_alarms = spread.chance(severe, update.advised, update.promised) + together

    alarm_at = max(min(unusual, severe), 1)
    return Verdict(
        broken=update.lost >= alarm_at or adds_up,
        evidence=evidence,
        chance=chance,
        alarm_at=alarm_at if alarm_at <= update.advised else None,
        false_alarms=round(max(watch.false_alarms, severe_alarms), 6),
    )


def _fewest_severe(update: Update, watch: Watch) -> int:
    """The smallest severe loss. Among a handful of people it must also be more than their own bad luck could give."""
    share = max(SEVERE_SHARE, SEVERE_TIMES * update.promised)
    by_luck = math.ceil(bdtrik(1 - watch.false_alarms, update.advised, update.promised))
    if (1 - update.promised) ** update.advised >= 1 - watch.false_alarms:
        by_luck = 0
    return max(math.ceil(share * update.advised - ROUNDING), by_luck + 1)


def _chance_together(chance: float, earlier: Sequence[Verdict]) -> float:
    """Fisher's combination of this update's chance with those of the latest ones."""
    chances = [*(each.chance for each in earlier if each.chance is not None), chance][-UPDATES_TOGETHER:]
    return float(chdtrc(2 * len(chances), -2 * np.log(np.maximum(chances, LEAST_CHANCE)).sum()))


def next_margin(update: Update, watch: Watch, unit: float = 1.0) -> float:
    """The margin for the next advice. `unit` is one log-odds in the unit of the job's `margin`.

    It follows adaptive conformal inference (Gibbs and Candes 2021). Its steps add up, so after T updates the mean share
    lost is at most the promise plus margin / (`step` * `unit` * T).
    """
    margin = max(0.0, update.margin + watch.step * unit * (update.rate - update.promised))
    return round(margin, 4 - min(math.floor(math.log10(unit)), 0))
