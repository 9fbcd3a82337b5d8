"""One optimiser step for a batch of points, within limits. Arrays have shape (people, copies, coordinates)."""

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.compiled import kernel


@kernel
def adam_step(
    points: Floats, gradients: Floats, moments: Floats, constants: Floats, rates: Floats, epsilons: Floats
) -> None:
    """Adam on a smooth term plus a weighted L1 distance, with the distance's least subgradient.

    A coordinate leaves its origin only when the pull exceeds its price, and stops there before it crosses. So columns
    that should not change stay exactly as they were, where plain subgradients would leave them trembling.
    """
    real = points.dtype.type
    zero = real(0)
    width = points.shape[1] * points.shape[2]
    flat = points.reshape(-1)
    pulls = gradients.reshape(-1)
    means = moments[0].reshape(-1)
    squares = moments[1].reshape(-1)
    origins = constants[0].ravel()
    lows = constants[1].ravel()
    highs = constants[2].ravel()
    prices = constants[3].ravel()
    each_rate = np.empty_like(flat)
    each_epsilon = np.empty_like(flat)
    for person in range(len(points)):
        for i in range(person * width, (person + 1) * width):
            each_rate[i] = rates[person]
            each_epsilon[i] = epsilons[person]
    for i in range(len(flat)):
        away = flat[i] - origins[i]
        pull = pulls[i]
        price = prices[i]
        slope = pull + (price if away > zero else -price if away < zero else -min(max(pull, -price), price))
        means[i] = real(0.9) * means[i] + real(0.1) * slope
        squares[i] = real(0.999) * squares[i] + real(0.001) * slope * slope
        moved = flat[i] - each_rate[i] * means[i] / (np.sqrt(squares[i]) + each_epsilon[i])
        side = away if away != zero else -slope
        held = ((moved - origins[i]) * side <= zero) & (price > zero)
        flat[i] = min(max(origins[i] if held else moved, lows[i]), highs[i])


def momentum_step(points: Floats, gradients: Floats, velocities: Floats, constants: Floats, rates: Floats) -> None:
    """SGD with momentum 0.9 and plain subgradients, whose trembling is what shakes a stuck search loose."""
    origins, lows, highs, prices = constants
    velocities *= 0.9
    velocities += gradients + prices * np.sign(points - origins)
    np.clip(points - rates[:, None, None] * velocities, lows, highs, out=points)


def level_gradients(points: Floats, gradients: Floats, constants: Floats, categories: Ints) -> None:
    """Turns each level's gradient into that of moving weight onto it from the levels held now, price included."""
    for start, end in categories:
        run = np.s_[:, :, start:end]
        slopes = gradients[run] + constants[4][run]
        gradients[run] = slopes - (slopes * points[run]).sum(axis=2, keepdims=True)


def onto_simplices(points: Floats, categories: Ints) -> None:
    """Makes each category's weights, which are already within their limits, sum to one."""
    for start, end in categories:
        run = points[:, :, start:end]
        run /= np.maximum(run.sum(axis=2, keepdims=True), 1e-12)
