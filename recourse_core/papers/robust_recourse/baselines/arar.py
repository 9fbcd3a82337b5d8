"""Adversarially robust recourse (Dominguez-Olmedo, Karimi and Schölkopf 2022): valid for every nearby person."""

import numpy as np
from pydantic import Field

from recourse_core.arrays import Floats
from recourse_core.papers.robust_recourse.baselines.causal import Causal
from recourse_core.papers.robust_recourse.baselines.margins import Margined, Neighbourhood
from recourse_core.search.task import Problem

# One step finds the worst neighbour under a linear model. The others follow a network's curvature.
ADVERSARY_STEPS = 3


class Arar(Margined, Causal):
    radius: float = Field(0.1, ge=0)
    """The L2 norm of the worst noise on the numbers, in standard deviations. With a `graph` it spreads to effects."""

    def learn(self, problem: Problem) -> dict[str, Floats]:
        return {"arar_jacobian": self.jacobian(problem)}

    def margins(self, around: Neighbourhood) -> Floats:
        """The most that an adversary takes off the log-odds: radius |J'w|_2 for a linear model."""
        jacobian = around.task.problem.learned["arar_jacobian"]
        here = around.logits()
        worst = here
        shifts = np.zeros((len(here), len(jacobian)))
        for _ in range(ADVERSARY_STEPS):
            pull = np.einsum("pi,ij->pj", around.gradients(shifts), jacobian)
            noise = -self.radius * pull / np.maximum(np.linalg.norm(pull, axis=1, keepdims=True), 1e-300)
            shifts = np.einsum("pj,ij->pi", noise, jacobian)
            worst = np.fmin(worst, around.logits(shifts))
        return here - worst
