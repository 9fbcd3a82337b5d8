"""Links: the monotone step from what a model's head adds up to what the model gives, such as a calibrator."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtr

from recourse_core.arrays import Floats
from recourse_core.models.doubles import last_where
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

    def least_input(self, outputs: Floats) -> Floats:
        """For a link that never falls, the least total that reaches each output: -inf if all do, inf if none does."""
        outputs = np.asarray(outputs, dtype=float)
        far = np.full(outputs.shape, FURTHEST)
        least = np.nextafter(last_where(lambda totals: self(totals) < outputs, -far, far), np.inf)
        return np.where(self(-far) >= outputs, -np.inf, np.where(self(far) < outputs, np.inf, least))


LOGISTIC_LINK = Link(after="sigmoid")
