"""Checking the promise over a history of real model updates: the alarm, and the margin for the next advice.

Everyone's advice faces the same new model, so an update is one observation however many people it touches. Nothing
here assumes more than that the share of advice lost lies between 0 and 1.
"""

from dataclasses import dataclass

from pydantic import Field

from recourse_core.job.actions import Strict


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

    evidence: float
    broken: bool
    next_margin: float


def judge(outcome: Update, before: Verdict | None, watch: Watch) -> Verdict:
    """The verdict on an update, given that on the one before it.

    The evidence is a CUSUM of e-values (Shin, Ramdas and Rinaldo 2023): the largest product of lost / promised over
    the latest updates. While the promise holds, each factor has a mean of at most 1, so the evidence gains at most 1
    an update on average. An alarm spends 1 / `false_alarms` of it, which bounds the rate of alarms.

    The margin follows adaptive conformal inference (Gibbs and Candes 2021). Its steps add up, so after T updates the
    mean share lost is at most the promise plus margin / (`step` * T).
    """
    carried = 1.0 if before is None or before.broken else max(before.evidence, 1.0)
    evidence = carried * outcome.rate / outcome.promised
    margin = max(0.0, outcome.margin + watch.step * (outcome.rate - outcome.promised))
    return Verdict(evidence, evidence * watch.false_alarms >= 1 - 1e-12, round(margin, 4))
