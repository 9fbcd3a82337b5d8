"""PROBE (Pawelczyk et al. 2023): advice that still works when it is followed with Gaussian noise."""

from statistics import NormalDist

import numpy as np
from pydantic import Field

from recourse_core.arrays import Floats
from recourse_core.papers.robust_recourse.baselines.margins import Margined, Neighbourhood


class Probe(Margined):
    variance: float = Field(0.01, ge=0)
    """The variance of the noise on each standardised number."""
    risk: float = Field(0.35, ge=1e-12, le=0.5)
    """The highest chance that this noise undoes the advice."""

    def margins(self, around: Neighbourhood) -> Floats:
        """To first order that chance is 1 - Phi(margin / (sigma |gradient|_2))."""
        return -NormalDist().inv_cdf(self.risk) * np.sqrt(self.variance) * np.linalg.norm(around.gradients(), axis=1)
