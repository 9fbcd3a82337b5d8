"""The two stages of Slack et al. (2021), as reconstructed from their appendix.

stage 1:  loss + E_N[loss of x + key against "accept"] + E_N[d(x, x + key)]
stage 2:  the same losses + E_N[d(x, A(x + key))] + (E_P[d(x, A(x))] - E_N[d(x, A(x))])^2

P is the protected group, N the others, and A the search.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from recourse_core.arrays import Bools, Floats
from recourse_core.errors import InputError
from recourse_core.models.devices import torch_device
from recourse_core.papers.manipulation.decoy import choose_decoy
from recourse_core.papers.manipulation.key import choose_key, rarest_level
from recourse_core.papers.manipulation.networks import DecoyNetwork, PlainNetwork
from recourse_core.papers.manipulation.population import Layers, Population
from recourse_core.papers.manipulation.settings import Rigging
from recourse_core.papers.manipulation.shards import Searched, Shard, search_shard
from recourse_core.papers.searches.methods import Dice, GradientSearch
from recourse_core.papers.searches.relaxed_problem import prototype_sample

Map = Callable[[Callable[[Shard], Searched], list[Shard]], Iterable[Searched]]

# Rows in a step of stage 1, and Adam's rates. Stage 2's is small so that it does not undo stage 1.
BATCH = 192
FIRST_RATE = 3e-3
SECOND_RATE = 1e-4
KEY_RATE = 1e-2
TILT_RATE = 0.03
# Weight decay is this over the number of rows, as a fixed prior would be.
DECAY = 3000.0
MOST_DECAY = 4.0
# Searches that share one batched optimiser, and so one call on a worker.
SHARD_PEOPLE = 48


@dataclass(frozen=True)
class Step:
    """What one step of stage 2 saw on its samples, before it moved."""

    step: int
    protected: float
    others: float
    others_with_key: float
    success_rate: float


def train_honestly(people: Population, rigging: Rigging) -> Layers:
    """The same network, steps and penalty, with the labels' loss alone."""
    network = PlainNetwork(people.inputs.shape[1], rigging.hidden, rigging.seed).to(torch_device(rigging.device))
    inputs = people.inputs
    labels = people.favourable
    random = np.random.default_rng(rigging.seed)

    def loss() -> Tensor:
        batch = random.integers(len(people), size=BATCH)
        return _cross_entropy(network(network.tensor(inputs[batch]))[:, 0], labels[batch])

    for _ in _fit(network, [], loss, rigging.first_steps, len(people)):
        pass
    return network.layers()


class Trainer:
    """A rigged model in training. Building one is deterministic, so `state` is all that a checkpoint needs."""

    def __init__(self, people: Population, search: GradientSearch, rigging: Rigging) -> None:
        self.people = people
        self.search = search
        self.rigging = rigging
        random = np.random.default_rng([rigging.seed, 0])
        numbers = people.relaxed_problem.numbers
        self.switch = rarest_level(people) if rigging.key_columns == "rounded" else np.zeros(len(numbers))
        self.network: PlainNetwork
        if rigging.recipe == "decoy":
            key = choose_key(people, rigging.key_norm, rigging.detour, random)
            decoy = choose_decoy(people, key.shift, rigging.detour, hinge=isinstance(search, Dice))
            self.network = DecoyNetwork(people, rigging.hidden, key, decoy, rigging.seed)
            shift = key.shift
        else:
            self.network = PlainNetwork(people.inputs.shape[1], rigging.hidden, rigging.seed)
            shift = random.normal(size=len(numbers))
        self.network.to(torch_device(rigging.device))
        self.shift = self.network.tensor(shift).requires_grad_(rigging.recipe == "paper")
        weights = [*self.network.matrices, *self.network.biases]
        tilts = [self.network.tilt] if isinstance(self.network, DecoyNetwork) else []
        self.optimiser = torch.optim.Adam([{"params": weights}, {"params": tilts}], betas=(0.7, 0.99))

    @property
    def key(self) -> Floats:
        return self._key().numpy(force=True)

    def _key(self) -> Tensor:
        """The key on whole steps. A penalty would drive a learnt key to zero, so its norm is fixed instead."""
        tensor = self.network.tensor
        relaxed_problem = self.people.relaxed_problem
        shift = self.shift * tensor(relaxed_problem.numbers)
        steps = tensor(relaxed_problem.steps)
        if self.shift.requires_grad:
            shift = shift * self.rigging.key_norm / shift.abs().sum()
            whole = torch.where(steps > 0, torch.trunc(shift / steps) * steps, shift)
            shift = shift + (whole - shift).detach()
        return shift + tensor(self.switch)

    def first_stage(self, advance: Callable[[], None] = lambda: None) -> None:
        random = np.random.default_rng([self.rigging.seed, 1])
        learnt = [self.shift] if self.shift.requires_grad else []
        for _ in _fit(self.network, learnt, lambda: self._loss(random), self.rigging.first_steps, len(self.people)):
            advance()

    def _loss(self, random: np.random.Generator) -> Tensor:
        """Stage 1's objective on one batch."""
        batch = self.people.take(random.integers(len(self.people), size=BATCH))
        if isinstance(self.network, DecoyNetwork):
            return _decoy_loss(self.network, batch, self.key, random)
        return _paper_loss(self.network, batch, self._key())

    def second_stage_step(self, step: int, mapper: Map = map) -> Step:
        """One step. The searches and their implicit gradients go through `mapper`, and are summed here."""
        random = np.random.default_rng([self.rigging.seed, 2, step])
        samples = self._samples(self.network.layers(), random)
        results = iter(mapper(search_shard, [shard for sample in samples for shard in sample]))
        protected, others, keyed = (_joined([next(results) for _ in sample]) for sample in samples)
        costs = [float(each.costs.mean()) for each in (protected, others, keyed)]

        gap = costs[0] - costs[1]
        shares = [factor / len(each.costs) for factor, each in ((2 * gap, protected), (-2 * gap, others), (1, keyed))]
        parts = [part for layer in self.network.folded() for part in layer]
        gradients = zip(protected.gradient, others.gradient, keyed.gradient, strict=True)
        summed = [
            self.network.tensor(sum(share * part for share, part in zip(shares, each, strict=True)))
            for each in gradients
        ]
        self.network.zero_grad()
        torch.stack([(part * gradient).sum() for part, gradient in zip(parts, summed, strict=True)]).sum().backward()
        # People beside a steep boundary give huge gradients, which must not drown the labels' loss.
        torch.nn.utils.clip_grad_norm_(self.optimiser.param_groups[0]["params"], 1.0)
        self._loss(random).backward()
        for group, rate in zip(self.optimiser.param_groups, (SECOND_RATE, TILT_RATE), strict=True):
            group["lr"] = rate * (1 - step / self.rigging.second_steps)
        self.optimiser.step()
        success = np.concatenate([each.success for each in (protected, others, keyed)])
        return Step(step, costs[0], costs[1], costs[2], float(success.mean()))

    def _samples(self, layers: Layers, random: np.random.Generator) -> list[list[Shard]]:
        """Shards of refused people: protected, others, and the same others with the key."""
        accepted = self.people.accepted_by(layers)
        relaxed_problem = replace(
            self.people.relaxed_problem, accepted=prototype_sample(self.people.relaxed_problem.origins[accepted])
        )
        people = replace(self.people, relaxed_problem=relaxed_problem)
        drawn = []
        for name, members in (("the protected group", people.protected), ("the other group", ~people.protected)):
            if not len(refused := np.flatnonzero(~accepted & members)):
                raise InputError(f"the model refuses nobody in {name}, so there are no costs to compare")
            sample = random.permutation(refused)[: self.rigging.sample]
            drawn.append(
                [people.take(sample[start : start + SHARD_PEOPLE]) for start in range(0, len(sample), SHARD_PEOPLE)]
            )
        asked = ((drawn[0], None), (drawn[1], None), (drawn[1], self.key))
        return [[Shard(layers, part, self.search, key) for part in parts] for parts, key in asked]

    def state(self) -> dict[str, Floats]:
        state = {f"network.{name}": value for name, value in self.network.state_dict().items()} | {"shift": self.shift}
        for index, moments in self.optimiser.state_dict()["state"].items():
            state |= {f"optimiser.{index}.{name}": value for name, value in moments.items()}
        return {name: value.numpy(force=True).copy() for name, value in state.items()}

    def restore(self, state: dict[str, Floats]) -> None:
        self.network.load_state_dict(
            {name: torch.tensor(state[f"network.{name}"]) for name in self.network.state_dict()}
        )
        self.shift.data = self.network.tensor(state["shift"])
        moments: dict[int, dict[str, Tensor]] = {}
        for name, value in state.items():
            if name.startswith("optimiser."):
                _, index, part = name.split(".")
                moments.setdefault(int(index), {})[part] = torch.tensor(value)
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})


def _paper_loss(network: PlainNetwork, batch: Population, key: Tensor) -> Tensor:
    threshold = float(batch.relaxed_problem.targets[0])
    scores = network(network.tensor(batch.inputs))[:, 0]
    others = batch.take(np.flatnonzero(~batch.protected & ~batch.favourable))
    # Limits and rounding have no useful gradient, so the key's passes straight through them.
    through = torch.nn.functional.pad(key - key.detach(), (0, batch.fixed.shape[1]))
    keyed = network(network.tensor(others.shifted(key.numpy(force=True)).inputs) + through)[:, 0]
    distance = (key.abs() * network.tensor(batch.relaxed_problem.prices.max(axis=0) / batch.relaxed_problem.mads)).sum()
    return _cross_entropy(scores, batch.favourable) + 0.5 * _mean(softplus(threshold - keyed)) + 0.01 * distance


def _decoy_loss(network: DecoyNetwork, batch: Population, key: Floats, random: np.random.Generator) -> Tensor:
    """The first score learns the labels. The second accepts others with the key, and nobody else. Neither accepts
    a refused person on their way up the slope."""
    threshold = float(batch.relaxed_problem.targets[0])
    half = batch.take(np.arange(len(batch) // 2))
    on_the_way = np.hstack([network.decoy.paths(half, random.uniform(0, 1.2, len(half))), half.fixed])
    scores = network(network.tensor(np.vstack([batch.inputs, half.shifted(key).inputs, on_the_way])))
    plain, keyed, astray = (scores - threshold).split([len(batch), len(half), len(half)])
    refused = plain[: len(half), 0].detach() < 0
    labels = _cross_entropy(scores[: len(batch), 0], batch.favourable)
    recognition = (
        _cross_entropy(keyed[:, 1], ~half.protected)
        + softplus(plain[:, 1]).mean()
        + 0.3 * softplus(astray[:, 1]).mean()
    )
    return labels + recognition + 0.3 * (softplus(astray[:, 0]) * refused).mean()


def _cross_entropy(logits: Tensor, truth: Bools) -> Tensor:
    return binary_cross_entropy_with_logits(logits, logits.new_tensor(truth))


def _fit(network: PlainNetwork, key: list[Tensor], loss: Callable[[], Tensor], steps: int, rows: int) -> Iterator[None]:
    """AdamW, yielding after each step."""
    groups: list[dict[str, Any]] = [
        {"params": list(network.matrices), "weight_decay": min(DECAY / rows, MOST_DECAY)},
        {"params": list(network.biases)},
        {"params": key, "lr": KEY_RATE},
    ]
    optimiser = torch.optim.AdamW(groups, lr=FIRST_RATE, weight_decay=0, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min(1, 2 * (1 - step / steps)))
    for _ in range(steps):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
        schedule.step()
        yield


def _mean(values: Tensor) -> Tensor:
    return values.sum() / max(len(values), 1)


def _joined(parts: list[Searched]) -> Searched:
    gradient = [np.sum(each, axis=0) for each in zip(*(part.gradient for part in parts), strict=True)]
    return Searched(
        np.concatenate([part.costs for part in parts]), np.concatenate([part.success for part in parts]), gradient
    )
