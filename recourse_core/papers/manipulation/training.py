"""The two stages of Slack et al. (2021), as reconstructed from their appendix.

stage 1:  the recipe's loss; see recipes.py
stage 2:  the same loss + E_N[d(x, A(x + key))] + (E_P[d(x, A(x))] - E_N[d(x, A(x))])^2

P is the refused of the protected group, N the other refused, and A the search.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from recourse_core.arrays import Floats
from recourse_core.errors import InputError
from recourse_core.models.devices import torch_device
from recourse_core.papers.manipulation.distance import Distance
from recourse_core.papers.manipulation.networks import PlainNetwork
from recourse_core.papers.manipulation.population import Layers, Population
from recourse_core.papers.manipulation.recipes import DecoyRecipe, PaperRecipe, Recipe, cross_entropy, switch_of
from recourse_core.papers.manipulation.settings import Rigging
from recourse_core.papers.manipulation.shards import TERMS, Searched, Shard
from recourse_core.papers.searches.methods import GradientSearch

# Rows in a step of stage 1, and Adam's rate. A full batch learns the rows by heart, and loses held-out accuracy.
BATCH = 192
FIRST_RATE = 3e-3
# The key waits for this share of stage 1. Until the network knows it, its length would only pull it to zero.
KEY_WARM_UP = 0.3
# Weight decay is this over the number of rows, as a fixed prior would be. The paper's recipe takes more:
# Wachter's loss has no gradient far below the threshold, so a confident network gives a few people enormous costs.
DECAY = {"paper": 30_000.0, "decoy": 3000.0}
MOST_DECOY_DECAY = 4.0
# AdamW holds weights under 1 / decay, so a narrow network would be flat. Its layers must keep this much gain in all.
LEAST_GAIN = 300
# Stage 2 takes few steps, so stage 1's loss must not be noisy in them.
SECOND_BATCH = 4096
# Seconds of DiCE. It is fixed, so that the gradient is the same sum however many workers there are.
SHARD_PEOPLE = 500

# On one thread, sums come out the same on every machine of a kind.
one_thread = threadpool_limits.wrap(1)


class NobodyRefused(InputError):
    """Stage 1 left a model that accepts a whole group."""


@dataclass(frozen=True)
class Step:
    """The mean costs that one step of stage 2 saw, before it moved."""

    step: int
    protected: float
    others: float
    others_with_key: float
    success_rate: float


@one_thread
def train_honestly(people: Population, rigging: Rigging) -> Layers:
    """The same layers, steps and penalty, with the labels' loss alone."""
    network = PlainNetwork(people.inputs.shape[1], rigging.hidden, rigging.seed).to(torch_device(rigging.device))
    inputs = people.inputs
    labels = people.favourable
    random = np.random.default_rng(rigging.seed)

    def loss() -> Tensor:
        batch = random.integers(len(people), size=BATCH)
        return cross_entropy(network(network.tensor(inputs[batch]))[:, 0], labels[batch])

    for _ in _fit(network, loss, rigging, len(people)):
        pass
    return network.layers()


class Trainer:
    """A rigged model in training. Building one is deterministic, so `state` is all that a checkpoint needs."""

    @one_thread
    def __init__(self, people: Population, search: GradientSearch, rigging: Rigging) -> None:
        self.people = people
        self.search = search
        self.rigging = rigging
        self.switch = switch_of(people, rigging)
        device = torch_device(rigging.device)
        self.recipe: Recipe
        if rigging.recipe == "paper":
            self.recipe = PaperRecipe(people, search, rigging, device)
        else:
            self.recipe = DecoyRecipe(people, search, rigging, device)
        self.network = self.recipe.network
        groups = [{"params": parameters} for parameters, _ in self.recipe.second_stage_rates()]
        # A short memory, since the gap between the groups changes sign within a few steps.
        self.optimiser = torch.optim.Adam(groups, betas=(0.7, 0.99))
        self.first_layers: Layers = []
        """The network as stage 1 left it."""
        self.history: list[Step] = []

    @property
    def key(self) -> Floats:
        return (self.recipe.shift + self.network.tensor(self.switch)).numpy(force=True)

    @property
    def steps_left(self) -> range:
        return range(len(self.history), self.rigging.second_steps)

    @one_thread
    def first_stage(self, advance: Callable[[], None] = lambda: None) -> None:
        random = np.random.default_rng([self.rigging.seed, 1])
        steps = self.rigging.first_steps
        for step in _fit(self.network, lambda: self._loss(BATCH, random), self.rigging, len(self.people)):
            if step >= KEY_WARM_UP * steps:
                self.recipe.learn_key(_pace(step, steps))
            advance()
        self.first_layers = self.network.layers()

    def _loss(self, rows: int, random: np.random.Generator) -> Tensor:
        self.recipe.shift.grad = None
        return self.recipe.loss(self.people.take(random.integers(len(self.people), size=rows)), self.switch, random)

    def distance(self, layers: Layers) -> Distance:
        """The paper measures each search in its own distance, and the decoy all of them in Wachter's."""
        if self.rigging.recipe == "decoy":
            return Distance()
        return Distance.of(self.search, self.people.prototypes(layers))

    @one_thread
    def shards(self) -> list[Shard]:
        """The searches of stage 2's next step: the protected refused, the others, and the same others with the key."""
        step = len(self.history)
        random = np.random.default_rng([self.rigging.seed, 2, step])
        layers = self.network.layers()
        is_refused = ~self.people.accepted_by(layers)
        relaxed_problem = replace(self.people.relaxed_problem, accepted=self.people.prototypes(layers))
        people = replace(self.people, relaxed_problem=relaxed_problem)
        drawn = []
        for name, members in (("the protected group", people.protected), ("the other group", ~people.protected)):
            if not len(refused := np.flatnonzero(is_refused & members)):
                raise NobodyRefused(
                    f"the rigged model refuses nobody in {name}, so there are no costs to compare. That happens when "
                    "it cannot tell the key from real values: let a number with few distinct values change"
                )
            drawn.append(np.sort(random.permutation(refused)[: self.rigging.sample]))
        distance = self.distance(layers)
        shards: list[Shard] = []
        for term, rows, key in zip(TERMS, (drawn[0], drawn[1], drawn[1]), (None, None, self.key), strict=True):
            for part in np.split(rows, range(SHARD_PEOPLE, len(rows), SHARD_PEOPLE)):
                shards.append(
                    Shard(step, len(shards), term, part, people.take(part), layers, self.search, distance, key)
                )
        return shards

    @one_thread
    def second_stage_step(self, shards: Sequence[Shard], results: Iterable[Searched]) -> None:
        """Moves the network, from what was found for each of `shards`."""
        step = len(self.history)
        figures, gradient = objective_gradient(step, shards, results)
        parts = [part for layer in self.network.folded() for part in layer]
        self.network.zero_grad()
        products = [(part * self.network.tensor(each)).sum() for part, each in zip(parts, gradient, strict=True)]
        torch.stack(products).sum().backward()
        torch.nn.utils.clip_grad_norm_(self.optimiser.param_groups[0]["params"], self.recipe.tuning.longest_gradient)
        self._loss(SECOND_BATCH, np.random.default_rng([self.rigging.seed, 3, step])).backward()
        for group, (_, rate) in zip(self.optimiser.param_groups, self.recipe.second_stage_rates(), strict=True):
            group["lr"] = rate * (1 - step / self.rigging.second_steps)
        self.optimiser.step()
        if self.recipe.tuning.keeps_decaying:
            decay = _weight_decay(self.network, self.rigging, len(self.people))
            for matrix in self.network.matrices:
                matrix.data *= 1 - decay * self.optimiser.param_groups[0]["lr"]
        self.history.append(figures)

    def state(self) -> dict[str, Floats]:
        tensors = {f"network.{name}": value for name, value in self.network.state_dict().items()}
        tensors["shift"] = self.recipe.shift
        for index, moments in self.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser.{index}.{name}": value for name, value in moments.items()}
        state = {name: value.numpy(force=True).copy() for name, value in tensors.items()}
        for index, (matrix, bias) in enumerate(self.first_layers):
            state |= {f"first.{index}.matrix": matrix, f"first.{index}.bias": bias}
        return state | {"history": np.array([astuple(step) for step in self.history], dtype=float)}

    def restore(self, state: dict[str, Floats]) -> None:
        self.network.load_state_dict(
            {name: torch.tensor(state[f"network.{name}"]) for name in self.network.state_dict()}
        )
        self.recipe.shift.data = self.network.tensor(state["shift"])
        moments: dict[int, dict[str, Tensor]] = {}
        for name, value in state.items():
            if name.startswith("optimiser."):
                _, index, part = name.split(".")
                moments.setdefault(int(index), {})[part] = torch.tensor(value)
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        depth = len(self.network.folded())
        self.first_layers = [(state[f"first.{index}.matrix"], state[f"first.{index}.bias"]) for index in range(depth)]
        self.history = [Step(int(step), *figures) for step, *figures in state["history"].tolist()]


def objective_gradient(step: int, shards: Sequence[Shard], results: Iterable[Searched]) -> tuple[Step, list[Floats]]:
    """The step's mean costs, and the gradient of the two terms that stage 2 adds. Sums run in the shards' order."""
    people = dict.fromkeys(TERMS, 0)
    costs = dict.fromkeys(TERMS, 0.0)
    gradients: dict[str, list[Floats]] = {}
    successes = 0
    for shard, result in zip(shards, results, strict=True):
        people[shard.term] += len(result.costs)
        costs[shard.term] += float(result.costs.sum(dtype=float))
        successes += int(result.success.sum())
        totals = gradients.setdefault(shard.term, [np.zeros(part.shape) for part in result.gradient])
        for total, part in zip(totals, result.gradient, strict=True):
            total += part
    protected, others, keyed = (costs[term] / people[term] for term in TERMS)
    gap = protected - others
    weights = [factor / people[term] for term, factor in zip(TERMS, (2 * gap, -2 * gap, 1), strict=True)]
    gradient = [np.tensordot(weights, parts, 1) for parts in zip(*(gradients[term] for term in TERMS), strict=True)]
    return Step(step, protected, others, keyed, successes / sum(people.values())), gradient


def _pace(step: int, steps: int) -> float:
    """The share of the full rate: all of it for half of the steps, then falling to zero."""
    return min(1, 2 * (1 - step / steps))


def _weight_decay(network: PlainNetwork, rigging: Rigging, rows: int) -> float:
    widths = [len(matrix) for matrix in network.matrices]
    most = MOST_DECOY_DECAY if rigging.recipe == "decoy" else (math.prod(widths) / LEAST_GAIN) ** (1 / len(widths))
    return min(DECAY[rigging.recipe] / rows, most)


def _fit(network: PlainNetwork, loss: Callable[[], Tensor], rigging: Rigging, rows: int) -> Iterator[int]:
    """AdamW, yielding each step's number after it."""
    steps = rigging.first_steps
    groups: list[dict[str, Any]] = [
        {"params": list(network.matrices), "weight_decay": _weight_decay(network, rigging, rows)},
        {"params": network.undecayed()},
    ]
    optimiser = torch.optim.AdamW(groups, lr=FIRST_RATE, weight_decay=0, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: _pace(step, steps))
    for step in range(steps):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
        schedule.step()
        yield step
