"""What a model's scores mean: their unit, which of them are accepted, and their log-odds.

Users see scores in the model's own unit: a probability, or an amount such as points or a price. Searches and the
promise work in log-odds, which rise towards acceptance for every model. This is the only place that joins the two.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from recourse_core.arrays import Bools, Floats
from recourse_core.job import Accept
from recourse_core.models.scorer import logit, sigmoid


@dataclass(frozen=True)
class Acceptance:
    """The scores that a model accepts. `asdict` makes JSON of it, and `Acceptance(**keys)` reads that back."""

    threshold: float
    """The last score that is accepted, in the model's own unit."""
    kind: Literal["probability", "at_least", "at_most"] = "probability"
    """A probability is accepted from the threshold up. The other two are the keys of a job's `accept`."""
    spread: float = 1.0
    """The amount that counts as one unit of log-odds. Today's model sets it, and its refits share it."""

    @classmethod
    def of(cls, accept: Accept, spread: float = 1.0) -> "Acceptance":
        """For a job's `accept`."""
        if accept.at_least is not None:
            return cls(accept.at_least, "at_least", spread)
        assert accept.at_most is not None
        return cls(accept.at_most, "at_most", spread)

    @property
    def is_amount(self) -> bool:
        return self.kind != "probability"

    @property
    def sign(self) -> int:
        """1 where higher scores are better, and -1 where lower ones are."""
        return -1 if self.kind == "at_most" else 1

    def accepts(self, scores: Floats) -> Bools:
        """False for a row without a score."""
        return self.sign * scores >= self.sign * self.threshold

    def refuses(self, scores: Floats) -> Bools:
        """False for a row without a score, too."""
        return self.sign * scores < self.sign * self.threshold

    def logits(self, scores: Floats | float) -> Floats:
        if not self.is_amount:
            return logit(scores)
        return self.sign * (np.asarray(scores, dtype=float) - self.threshold) / self.spread

    def scores(self, logits: Floats | float) -> Floats:
        """The inverse of `logits`."""
        logits = np.asarray(logits, dtype=float)
        return self.threshold + self.sign * self.spread * logits if self.is_amount else sigmoid(logits)

    @property
    def threshold_logit(self) -> float:
        return float(self.logits(self.threshold))

    def beyond(self, tau: float) -> float:
        """The score that lies `tau` past the threshold, on the accepted side."""
        return self.threshold + self.sign * tau

    def margin_logits(self, margin: float) -> float:
        """A job's `margin` in log-odds. It is given in log-odds for a probability, and as an amount for an amount."""
        return margin / self.spread

    def text(self, score: float) -> str:
        """A score for a sentence or a table: "62.5%", "605" or "12,500".

        A refused score gets as many more digits as it takes not to read as accepted.
        """
        scale = 1 if self.is_amount else 100
        digits = 6 if self.is_amount else 3
        if self.refuses(np.array(score)):
            # A threshold that lies a hair past a tie is shown as the tie.
            bar = self.sign * _rounded(scale * self.threshold, 8)
            enough = (each for each in range(digits, 9) if self.sign * _rounded(scale * score, each) < bar)
            digits = next(enough, digits)
        return f"{_rounded(scale * score, digits):,.15g}" + ("" if self.is_amount else "%")

    def margin_text(self, margin: float) -> str:
        """A margin in the job's unit, for a sentence: "0.25 in log-odds", or "12.5 in the score's unit"."""
        return f"{margin:,.4g} in the score's unit" if self.is_amount else f"{margin:.3g} in log-odds"

    @property
    def rule(self) -> str:
        """Ends the sentence "The model accepts people whose score is": "50% or more", or "12.5 or less"."""
        threshold = f"{self.threshold:,.10g}" if self.is_amount else f"{100 * self.threshold:.6g}%"
        return f"{threshold} or {'less' if self.kind == 'at_most' else 'more'}"


def _rounded(number: float, digits: int) -> float:
    """To this many significant digits, but keeping every digit before the point."""
    return round(number) if abs(number) >= 10**digits else float(f"{number:.{digits}g}")
