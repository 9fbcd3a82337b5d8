"""Lemma 3.1 of Slack et al. (2021): how a search's answer moves with the network's weights.

The Jacobian is never built. Each person gets one small linear system, and the batch one vector-Jacobian product,
so the gradients of separate batches add.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from recourse_core.arrays import Floats
from recourse_core.papers.manipulation.population import Layers
from recourse_core.papers.searches.driver import Found
from recourse_core.papers.searches.objectives import DiverseHinge, SquaredLoss

# DiCE's point counts as resting on the hinge's kink when two optimiser steps could carry it there.
KINK_STEPS = 2


@dataclass(frozen=True)
class AdjointSolver:
    """Guards for points where the search stopped short of a strict optimum."""

    damping: float = 0.1
    """Added to the Hessian's diagonal. An L1 distance has no curvature of its own."""
    longest: float = 20.0
    """The largest norm of one person's solution."""
    rate: float = 0.01
    """The search's step, which says how near to a kink of the hinge or the distance it can be expected to end."""


def network_outputs(layers: Sequence[tuple[Tensor, Tensor]], inputs: Tensor) -> Tensor:
    for matrix, bias in layers[:-1]:
        inputs = torch.tanh(torch.addmm(bias, inputs, matrix))
    return torch.addmm(layers[-1][1], inputs, layers[-1][0])


def implicit_gradient(
    layers: Layers,
    fixed: Floats,
    objective: SquaredLoss | DiverseHinge,
    found: Found,
    upstream: Floats,
    solver: AdjointSolver,
) -> list[Floats]:
    """The gradient of sum(upstream * A(x)) for each matrix and bias in turn, where A(x) is the point before snapping.

    Only numbers that changed and lie inside their limits move: the L1 distance or a limit pins the rest. Failed
    searches add nothing.
    """
    relaxed_problem = objective.relaxed_problem
    ends = found.relaxed[np.arange(len(relaxed_problem)), found.closest]
    moved = np.abs(ends - relaxed_problem.origins) > solver.rate
    free = relaxed_problem.numbers & moved & (ends > relaxed_problem.low) & (ends < relaxed_problem.high)
    free &= found.success[:, None]
    people = np.flatnonzero(free.any(axis=1))
    columns = np.flatnonzero(free.any(axis=0))
    if not len(people):
        return [np.zeros_like(part) for layer in layers for part in layer]

    weights = [
        (torch.tensor(matrix, requires_grad=True), torch.tensor(bias, requires_grad=True)) for matrix, bias in layers
    ]
    points = torch.tensor(ends[people], requires_grad=True)
    logits = network_outputs(weights, torch.cat([points, torch.tensor(fixed[people])], dim=1))[:, 0]
    mask = free[np.ix_(people, columns)]
    slopes = torch.autograd.grad(logits.sum(), points, create_graph=True)[0][:, columns] * torch.tensor(mask)
    hessians = [torch.autograd.grad(slope.sum(), points, retain_graph=True)[0][:, columns] for slope in slopes.T]
    local = _Local(
        margins=logits.detach().numpy().astype(float) - relaxed_problem.targets[people],
        slopes=slopes.detach().numpy().astype(float),
        hessians=torch.stack(hessians, dim=1).numpy() * mask[:, None, :],
    )
    if isinstance(objective, DiverseHinge):
        loss = _hinge(
            local, _distance_slopes(objective, found)[np.ix_(people, columns)] * mask, objective.copies, solver
        )
    else:
        loss = _squared(local, found.weights[people], objective)
    on_slopes, on_logits = _solve(local, loss, upstream[np.ix_(people, columns)] * mask, mask, solver)
    product = (slopes * torch.tensor(on_slopes)).sum() + (logits * torch.tensor(on_logits)).sum()
    return [part.numpy() for part in torch.autograd.grad(-product, [part for layer in weights for part in layer])]


@dataclass(frozen=True)
class _Local:
    """The log-odds z around each end point, on the free coordinates."""

    margins: Floats
    slopes: Floats
    hessians: Floats


@dataclass(frozen=True)
class _Loss:
    """The objective around each end point."""

    first: Floats
    """The loss's derivative in z; at the kink, the constraint's multiplier."""
    second: Floats
    """Its second derivative in z."""
    curvature: float
    """The distance's second derivative in each coordinate."""
    on_kink: Floats
    """1 where z is held at the hinge's kink."""


def _squared(local: _Local, weights: Floats, objective: SquaredLoss) -> _Loss:
    accept = 1 / (1 + np.exp(-local.margins))
    first = -2 * weights * accept * (1 - accept) ** 2
    curvature = 2 * objective.squared + 2 * (objective.prototypes and len(objective.relaxed_problem.accepted) > 0)
    return _Loss(first, first * (1 - 3 * accept), curvature, np.zeros_like(first))


def _hinge(local: _Local, distance_slopes: Floats, copies: int, solver: AdjointSolver) -> _Loss:
    """The lemma's stationarity fails at the kink. There, z = target + 1 is an active constraint."""
    reach = KINK_STEPS * solver.rate * np.abs(local.slopes).sum(axis=1)
    on_kink = np.abs(local.margins - 1) < reach
    multiplier = (distance_slopes * local.slopes).sum(axis=1) / np.maximum((local.slopes**2).sum(axis=1), 1e-12)
    first = -np.where(on_kink, np.clip(multiplier, 0, 1 / copies), (local.margins < 1) / copies)
    return _Loss(first, np.zeros_like(first), 0, on_kink.astype(float))


def _distance_slopes(objective: DiverseHinge, found: Found) -> Floats:
    """The slope of DiCE's distances at the closest copy. They are piecewise linear, so the copies do not interact."""
    people = np.arange(len(found.closest))
    ends = found.relaxed[people, found.closest]
    from_origin = objective.prices(people, found.weights) * np.sign(ends - objective.relaxed_problem.origins)
    return from_origin - objective.spreads * np.sign(ends[:, None] - found.relaxed).sum(axis=1)


def _solve(local: _Local, loss: _Loss, upstream: Floats, free: Floats, solver: AdjointSolver) -> tuple[Floats, Floats]:
    """Solves each person's system, and returns the vectors that multiply d(grad z)/d(theta) and dz/d(theta)."""
    count, width = upstream.shape
    slopes = local.slopes
    diagonal = np.arange(width)
    systems = np.zeros((count, width + 1, width + 1))
    systems[:, :width, :width] = loss.first[:, None, None] * local.hessians
    systems[:, :width, :width] += loss.second[:, None, None] * slopes[:, :, None] * slopes[:, None, :]
    systems[:, diagonal, diagonal] += np.where(free, loss.curvature + solver.damping, 1)
    systems[:, width, :width] = systems[:, :width, width] = loss.on_kink[:, None] * slopes
    systems[:, width, width] = 1 - loss.on_kink
    solutions = (np.linalg.pinv(systems, hermitian=True) @ np.pad(upstream, ((0, 0), (0, 1)))[:, :, None])[:, :, 0]
    solutions /= np.maximum(np.linalg.norm(solutions, axis=1, keepdims=True) / solver.longest, 1)
    moves = solutions[:, :width]
    multipliers = solutions[:, width]
    return loss.first[:, None] * moves, loss.second * (moves * slopes).sum(axis=1) + multipliers
