"""Links: the monotone step from what a model's head adds up to what the model gives, such as a calibrator."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import ndtr

from recourse_core.arrays import Floats
from recourse_core.models.doubles import last_where
from recourse_core.models.features import CannotConvert
from recourse_core.models.scorer import sigmoid

_FUNCTIONS = {
    "identity": lambda values: values,
    "sigmoid": sigmoid,
    "probit": ndtr,
    "cloglog": lambda values: -np.expm1(-np.exp(values)),
    "exp": np.exp,
    "expm1": np.expm1,
}
# Beyond any total of a real model, and far from overflow.
FURTHEST = 1e100


@dataclass(frozen=True)
class Link:
    """Four steps in turn: the function `before`, a line, a table to interpolate in if there is one, and `after`."""

    before: str = "identity"
    """`identity`, or `sigmoid` for a calibrator that reads probabilities."""
    scale: float = 1.0
    shift: float = 0.0
    knots: Floats = field(default_factory=lambda: np.empty(0))
    values: Floats = field(default_factory=lambda: np.empty(0))
    after: str = "identity"

    def __call__(self, totals: Floats) -> Floats:
        with np.errstate(over="ignore"):
            found = self.scale * _FUNCTIONS[self.before](totals) + self.shift
            if len(self.knots):
                found = np.interp(found, self.knots, self.values)
            return _FUNCTIONS[self.after](found)

    @property
    def is_rising(self) -> bool:
        """Every function in a link rises, and so does a table, so only the line can make it fall."""
        return self.scale >= 0

    def is_line_before(self, function: str) -> bool:
        """Whether it is this function of a line in the total, and nothing more."""
        return self.before == "identity" and not len(self.knots) and self.after == function

    def complement(self) -> "Link":
        """The link to 1 minus this one's probability."""
        if len(self.knots):
            return replace(
                self, scale=-self.scale, shift=-self.shift, knots=-self.knots[::-1], values=1 - self.values[::-1]
            )
        if self.after not in ("sigmoid", "probit"):
            raise CannotConvert(f"it is a mean of models with a {self.after} link")
        return replace(self, scale=-self.scale, shift=-self.shift)

    def mirrored(self) -> "Link":
        """The link that gives the same for a total of the opposite sign."""
        # sigmoid(-x) = 1 - sigmoid(x)
        return replace(self, scale=-self.scale, shift=self.shift + (self.scale if self.before == "sigmoid" else 0))

    def least_input(self, outputs: Floats) -> Floats:
        """For a link that never falls, the least total that reaches each output: -inf if all do, inf if none does."""
        outputs = np.asarray(outputs, dtype=float)
        far = np.full(outputs.shape, FURTHEST)
        least = np.nextafter(last_where(lambda totals: self(totals) < outputs[..., None], -far, far), np.inf)
        return np.where(self(-far) >= outputs, -np.inf, np.where(self(far) < outputs, np.inf, least))


IDENTITY_LINK = Link()
LOGISTIC_LINK = Link(after="sigmoid")
LOG_LINK = Link(after="exp")
