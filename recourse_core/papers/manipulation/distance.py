"""The distance that a cost is measured in: each search's own, as in the paper's appendix B.1, or Wachter's."""

from dataclasses import dataclass

import numpy as np

from recourse_core.arrays import Floats
from recourse_core.papers.searches.methods import GradientSearch, Prototypes, SparseWachter
from recourse_core.papers.searches.objectives import nearest_rows
from recourse_core.papers.searches.relaxed_problem import RelaxedProblem


@dataclass(frozen=True)
class Distance:
    """`Distance()` is Wachter's: L1 in median absolute deviations. DiCE's closest point is measured in it too."""

    elastic_weight: float | None = None
    """If given, the distance is this times L1, plus squared L2, both in standard deviations."""
    prototypes: Floats | None = None
    """If given, the squared distance to the nearest of these rows is added."""

    @classmethod
    def of(cls, search: GradientSearch, accepted: Floats) -> "Distance":
        """The search's own distance. `accepted` is its sample of accepted training rows."""
        if isinstance(search, Prototypes):
            return cls(search.beta, accepted if len(accepted) else None)
        return cls(1.0) if isinstance(search, SparseWachter) else cls()

    def costs(self, people: RelaxedProblem, points: Floats) -> Floats:
        """From each person to their row of `points`."""
        linear = (np.abs(points - people.origins) * self._l1_weights(people)).sum(axis=1)
        return linear + sum((offset**2).sum(axis=1) for offset in self._squared_offsets(people, points))

    def slopes(self, people: RelaxedProblem, points: Floats) -> Floats:
        """The gradient of each person's cost in their point."""
        linear = np.sign(points - people.origins) * self._l1_weights(people)
        return linear + 2 * sum(self._squared_offsets(people, points))

    def _l1_weights(self, people: RelaxedProblem) -> Floats:
        return people.prices / people.mads if self.elastic_weight is None else people.prices * self.elastic_weight

    def _squared_offsets(self, people: RelaxedProblem, points: Floats) -> list[Floats]:
        offsets = [] if self.elastic_weight is None else [points - people.origins]
        if self.prototypes is not None:
            offsets.append(points - self.prototypes[nearest_rows(points, self.prototypes)])
        return offsets
