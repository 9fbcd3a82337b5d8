"""Training the built-in models: today's, and many refits at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from recourse_core.arrays import Bools, Floats, Ints
from recourse_core.data.schema import MAX_LEVELS, Schema
from recourse_core.errors import InputError
from recourse_core.job import Training
from recourse_core.models.network import Dense
from recourse_core.models.scorer import sigmoid
from recourse_core.models.trained import design, design_with_codes
from recourse_core.models.trees import Trees

# Small batches and a high first rate, which falls to 0, let a small network settle in a few hundred steps.
BATCH_ROWS = 128
LEARNING_RATE = 0.02
# The precision of a Gaussian prior on a network's weights. A logistic model's is 1, as in scikit-learn.
NETWORK_PRIOR = 6.0
# scikit-learn takes no category with more. A larger one is split by its codes, as a number is.
MOST_BOOSTED_LEVELS = 255
# 4 GB of doubles.
MAX_DESIGN_CELLS = 500_000_000


@dataclass(frozen=True)
class Draw:
    """The rows that one model learns from, and its seed."""

    rows: Ints
    seed: int


def train_heads(
    kind: str,
    training: Training,
    schema: Schema,
    data: tuple[Floats, Bools],
    draws: Sequence[Draw],
    device: str = "cpu",
    weights: Floats | None = None,
    flags_codes: bool = True,
) -> Sequence[Dense | Trees]:
    """One head for each draw.

    Args:
        kind: `logistic`, `mlp` or `boosted`.
        training: The job's settings for them.
        schema: The columns of the rows.
        data: The encoded rows, and whether each had the favourable outcome.
        draws: The rows and the seed of each model.
        device: Where torch trains a network.
        weights: One for each row.
        flags_codes: Whether a dense head reads `design_with_codes`, and not `design`.
    """
    values, labels = data
    weights = np.ones(len(labels)) if weights is None else weights
    if odd := [column.name for column in schema.columns if not column.is_number and not column.levels]:
        raise InputError(
            f"cannot train on {odd[0]!r}: it is neither a number nor a category of at most {MAX_LEVELS:,} levels; "
            "name it as `id`, or list the model's `columns` without it"
        )
    if kind != "boosted" and len(values) * (width := int(schema.first_slots[-1])) > MAX_DESIGN_CELLS:
        raise InputError(
            f"cannot train on {len(values):,} rows of {width:,} features: the limit is {MAX_DESIGN_CELLS:,} cells"
        )
    # On one thread, sums come out the same on every worker.
    with threadpool_limits(1):
        if kind == "boosted":
            return [_boosted(training, schema, (values, labels), weights, draw) for draw in draws]
        features = design_with_codes(schema, values) if flags_codes else design(schema, values)
        if kind == "logistic":
            return _logistic(features, labels, weights, draws)
        return _networks(training, (features, labels), weights, draws, device)


def _logistic(features: Floats, labels: Bools, row_weights: Floats, draws: Sequence[Draw]) -> list[Dense]:
    """Fits all the models in one run of L-BFGS.

    They differ only in their rows, so one Hessian nearly suits them all. It serves as the preconditioner.
    """
    from scipy import linalg, optimize, sparse

    matrix = np.column_stack([features, np.ones(len(features))])
    if np.count_nonzero(matrix) < matrix.size / 4:
        matrix = sparse.csr_array(matrix)
    counts = np.column_stack([np.bincount(draw.rows, minlength=len(labels)) for draw in draws]) * row_weights[:, None]
    # The intercept has next to no penalty, which only keeps the Hessian invertible.
    prior = np.append(np.ones(features.shape[1]), 1e-6)

    def fitted(start: Floats, counts: Floats, steps: int) -> Floats:
        scores = sigmoid(matrix @ start)
        hessian = matrix.T @ (matrix * (counts.mean(axis=1) * scores * (1 - scores))[:, None])
        preconditioner = linalg.inv(linalg.cholesky(hessian + np.diag(prior)))
        rows, models = np.nonzero(counts)
        weights = counts[rows, models]
        sign = np.where(labels[rows], 1.0, -1.0)
        cells = rows * counts.shape[1] + models
        errors = np.zeros(counts.shape)

        def loss(flat: Floats) -> tuple[float, Floats]:
            coefficients = start[:, None] + preconditioner @ flat.reshape(len(start), -1)
            margins = (matrix @ coefficients).take(cells) * sign
            tail = np.exp(-np.abs(margins))
            errors.put(cells, -weights * sign * np.where(margins > 0, tail, 1) / (1 + tail))
            total = weights @ (np.log1p(tail) - np.minimum(margins, 0)) + prior @ (coefficients**2).sum(axis=1) / 2
            return total, (preconditioner.T @ (matrix.T @ errors + prior[:, None] * coefficients)).ravel()

        # The gradient is in standard errors here, so 0.01 is far below the noise of the data.
        options = {"maxiter": steps, "gtol": 1e-2, "ftol": 0}
        found = optimize.minimize(
            loss, np.zeros(counts.shape[1] * len(start)), jac=True, method="L-BFGS-B", options=options
        )
        return start[:, None] + preconditioner @ found.x.reshape(len(start), -1)

    # A few rough rounds on all the rows give every model a start, and a Hessian from near the optimum.
    shared = np.zeros(len(prior))
    for _ in range(3):
        shared = fitted(shared, counts.mean(axis=1, keepdims=True), 6)[:, 0]
    return [Dense([each[:-1, None]], [each[-1:]]) for each in fitted(shared, counts, 500).T]


def _networks(
    training: Training, data: tuple[Floats, Bools], row_weights: Floats, draws: Sequence[Draw], device: str
) -> list[Dense]:
    """Adam on a stack of networks, each with its own start and its own batches."""
    import torch

    features, labels = data
    tensor = partial(torch.tensor, dtype=torch.float32, device=device)
    generators = [np.random.default_rng(draw.seed) for draw in draws]
    weights = []
    biases = []
    for inputs, outputs in pairwise([features.shape[1], *training.hidden, 1]):
        start = np.array([each.uniform(-1, 1, (inputs + 1, outputs)) for each in generators]) / np.sqrt(inputs)
        weights.append(tensor(start[:, :-1], requires_grad=True))
        biases.append(tensor(start[:, -1:], requires_grad=True))
    pairs = zip(generators, draws, strict=True)
    batches = np.stack([each.choice(draw.rows, (training.steps, BATCH_ROWS)) for each, draw in pairs], axis=1)
    table = tensor(features)
    outcomes = tensor(labels)
    importance = tensor(row_weights / row_weights.mean() / BATCH_ROWS)
    groups: list[dict[str, Any]] = [
        {"params": weights, "weight_decay": NETWORK_PRIOR / len(draws[0].rows)},
        {"params": biases},
    ]
    optimiser = torch.optim.Adam(groups, fused=True)
    activate = torch.relu if training.activation == "relu" else torch.tanh
    # Wide, deep networks need smaller steps.
    rate = LEARNING_RATE * min(1.0, (50 / sum(training.hidden)) ** 0.75)
    for step, picks in enumerate(batches):
        batch = torch.as_tensor(picks, device=device)
        for group in optimiser.param_groups:
            group["lr"] = rate * (1 - step / training.steps)
        values = table.index_select(0, batch.ravel()).view(*batch.shape, -1)
        for layer, (matrix, bias) in enumerate(zip(weights, biases, strict=True)):
            values = torch.baddbmm(bias, activate(values) if layer else values, matrix)
        optimiser.zero_grad()
        values.backward((values.detach().sigmoid() - outcomes[batch][..., None]) * importance[batch][..., None])
        optimiser.step()
    return [
        Dense(
            [each[at].numpy(force=True) for each in weights],
            [each[at, 0].numpy(force=True) for each in biases],
            training.activation,
        )
        for at in range(len(draws))
    ]


def _boosted(training: Training, schema: Schema, data: tuple[Floats, Bools], weights: Floats, draw: Draw) -> Trees:
    from sklearn.ensemble import HistGradientBoostingClassifier

    from recourse_core.models.convert.sklearn_trees import sklearn_trees

    values = data[0][draw.rows]
    labels = data[1][draw.rows]
    is_category = np.array([0 < len(column.levels) <= MOST_BOOSTED_LEVELS for column in schema.columns])
    model = HistGradientBoostingClassifier(
        max_iter=training.trees, categorical_features=is_category, early_stopping=False, random_state=draw.seed
    ).fit(values, labels, sample_weight=None if (weights == 1).all() else weights[draw.rows])
    [trees] = sklearn_trees(model)
    if not is_category.any():
        return trees
    # scikit-learn moves the categories to the front, and numbers their levels anew.
    order = np.argsort(~is_category, kind="stable")
    seen = model._preprocessor.named_transformers_["encoder"].categories_
    nodes = trees.nodes
    codes = {}
    for node, left in nodes.left_codes.items():
        levels = seen[nodes.feature[node]]
        every = range(len(schema.columns[order[nodes.feature[node]]].levels) + 1)
        # A level that these rows lack goes where a missing value does.
        unseen = set(every).difference(levels.tolist()) if nodes.missing_left[node] else set()
        known = {int(levels[code]) for code in left if code < len(levels) and not np.isnan(levels[code])}
        codes[node] = frozenset(known | unseen)
    return replace(trees, nodes=replace(nodes, feature=order[nodes.feature], left_codes=codes))
