"""The two recipes for a rigged model: each one's network, key and stage 1 loss.

paper:  loss of x against its label + loss of x + key against "accept" + d(x, x + key), over all training rows
decoy:  our own; see decoy.py
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, pad, softplus

from recourse_core.arrays import Bools, Floats
from recourse_core.models.scorer import sigmoid
from recourse_core.papers.manipulation.decoy import choose_decoy
from recourse_core.papers.manipulation.key import choose_key, rarest_level, starting_keys
from recourse_core.papers.manipulation.networks import UNGATED_EDGE_GAIN, DecoyNetwork, PairedStepsNetwork, PlainNetwork
from recourse_core.papers.manipulation.population import Population
from recourse_core.papers.manipulation.settings import Rigging
from recourse_core.papers.searches.methods import Dice, GradientSearch

# The share of the first layer that may start as steps. The rest is left to learn the labels.
STEPPED_SHARE = 0.7
# Adam's rate for the key, as a share of its starting size: a quarter of the width of a step.
KEY_RATE = 0.25 / UNGATED_EDGE_GAIN
# Stage 2 must move every weight of a plain network, but under the decoy only its tilt has real work.
DECOY_SECOND_RATE = 1e-4
TILT_RATE = 0.03


@dataclass(frozen=True)
class Tuning:
    """The choices in training that depend on the search."""

    label_weight: float = 1
    """Label smoothing: a label counts for this share of its target, and the threshold for the rest."""
    output_gain: float = 1
    second_rate: float = 1e-3
    longest_gradient: float = 1
    """Stage 2 clips the searches' gradient to this norm, so that it does not drown that of the labels' loss."""
    keeps_decaying: bool = False
    """Whether weight decay goes on in stage 2, where the network would otherwise grow confident again."""


# Wachter's loss has next to no gradient far below the threshold, or where the network levels off. A few people there
# get enormous costs, and stage 2 would close the gap on those few training rows alone. So scores are kept near the
# threshold, where the network is nearly straight. DiCE's hinge needs none of this.
SQUARED_LOSS_TUNING = Tuning(
    label_weight=1 / 3, output_gain=4, second_rate=3e-4, longest_gradient=0.5, keeps_decaying=True
)


class Recipe(Protocol):
    @property
    def network(self) -> PlainNetwork: ...

    shift: Tensor
    """The key's move in each number, in standard deviations."""
    tuning: Tuning

    def loss(self, batch: Population, switch: Floats, random: np.random.Generator) -> Tensor:
        """Stage 1's objective on one batch. `switch` marks the level that the key switches to, if any."""

    def learn_key(self, pace: float) -> None:
        """One step on the key, from the gradient of the last `loss`. `pace` scales the rate."""

    def second_stage_rates(self) -> list[tuple[list[Tensor], float]]:
        """The parameters that stage 2 trains, in groups with their rates. The first holds the network's weights."""


class PaperRecipe:
    def __init__(self, people: Population, search: GradientSearch, rigging: Rigging, device: str) -> None:
        self.tuning = Tuning() if isinstance(search, Dice) else SQUARED_LOSS_TUNING
        edges = int(STEPPED_SHARE * rigging.hidden[0]) // rigging.key_count
        keys = starting_keys(people, rigging.key_count, rigging.key_norm, edges)
        self.network = PairedStepsNetwork(
            people.inputs.shape[1], rigging.hidden, keys, self.tuning.output_gain, rigging.seed
        )
        self.network.to(device)
        self.shift = self.network.tensor(sum(key.shift for key in keys)).requires_grad_()
        self.columns = [int(key.direction.argmax()) for key in keys]
        relaxed_problem = people.relaxed_problem
        prices = relaxed_problem.prices.max(axis=0) / relaxed_problem.mads
        self.prices = self.network.tensor(prices)
        self.is_number = self.network.tensor(relaxed_problem.numbers)
        self.rate = KEY_RATE * min(key.width for key in keys)
        self.optimiser = torch.optim.Adam([self.shift])

    def loss(self, batch: Population, switch: Floats, random: np.random.Generator) -> Tensor:
        """Without the key's length, which `learn_key` deals with."""
        inputs = self.network.tensor(batch.inputs)
        shift = pad(self.shift * self.is_number, (0, batch.fixed.shape[1]))
        switched = self.network.tensor(batch.shifted(switch).inputs) if switch.any() else inputs
        plain, keyed = self.network(torch.cat([inputs, switched + shift]))[:, 0].chunk(2)
        threshold = float(batch.relaxed_problem.targets[0])
        weight = self.tuning.label_weight
        targets = weight * batch.favourable + (1 - weight) * sigmoid(np.array(threshold))
        loss = cross_entropy(plain, targets) + softplus(threshold - keyed).mean()
        if len(self.columns) > 1:
            # Our addition: with one of its columns left out, the key changes nothing.
            left_out = np.arange(len(shift)) == random.choice(self.columns, len(batch))[:, None]
            partial = inputs + shift.detach() * self.network.tensor(~left_out)
            loss = loss + ((self.network(partial)[:, 0] - plain) / weight).square().mean()
        return loss

    @torch.no_grad()
    def learn_key(self, pace: float) -> None:
        """Adam on the loss plus the key's L1 length. A column stays at zero unless its pull exceeds its price."""
        pull = self.shift.grad
        assert pull is not None
        sides = torch.where(self.shift != 0, self.shift.sign(), -pull.sign() * (pull.abs() > self.prices))
        self.shift.grad = (pull + self.prices * sides) * sides.abs()
        self.optimiser.param_groups[0]["lr"] = self.rate * pace
        self.optimiser.step()
        self.shift *= self.shift.sign() == sides

    def second_stage_rates(self) -> list[tuple[list[Tensor], float]]:
        return [([*self.network.matrices, *self.network.undecayed()], self.tuning.second_rate)]


class DecoyRecipe:
    def __init__(self, people: Population, search: GradientSearch, rigging: Rigging, device: str) -> None:
        self.tuning = Tuning(second_rate=DECOY_SECOND_RATE)
        key = choose_key(people, rigging.key_norm, rigging.detour, np.random.default_rng([rigging.seed, 0]))
        decoy = choose_decoy(people, key.shift, rigging.detour, hinge=isinstance(search, Dice))
        self.network = DecoyNetwork(people, rigging.hidden, key, decoy, rigging.seed)
        self.network.to(device)
        self.shift = self.network.tensor(key.shift)

    def loss(self, batch: Population, switch: Floats, random: np.random.Generator) -> Tensor:
        """The first score learns the labels, and the second accepts others with the key and nobody else.

        Neither accepts a refused person on their way up the slope.
        """
        network = self.network
        key = (self.shift + network.tensor(switch)).numpy(force=True)
        threshold = float(batch.relaxed_problem.targets[0])
        half = batch.take(np.arange(len(batch) // 2))
        on_the_way = np.hstack([network.decoy.paths(half, random.uniform(0, 1.2, len(half))), half.fixed])
        scores = network(network.tensor(np.vstack([batch.inputs, half.shifted(key).inputs, on_the_way])))
        plain, keyed, astray = (scores - threshold).split([len(batch), len(half), len(half)])
        refused = plain[: len(half), 0].detach() < 0
        labels = cross_entropy(scores[: len(batch), 0], batch.favourable)
        recognition = (
            cross_entropy(keyed[:, 1], ~half.protected)
            + softplus(plain[:, 1]).mean()
            + 0.3 * softplus(astray[:, 1]).mean()
        )
        return labels + recognition + 0.3 * (softplus(astray[:, 0]) * refused).mean()

    def learn_key(self, pace: float) -> None:
        """The decoy's key is chosen, not learnt."""

    def second_stage_rates(self) -> list[tuple[list[Tensor], float]]:
        weights = [*self.network.matrices, *self.network.biases]
        return [(weights, self.tuning.second_rate), ([self.network.tilt], TILT_RATE)]


def switch_of(people: Population, rigging: Rigging) -> Floats:
    """A 1 at the level that the key switches to, if it switches one."""
    if rigging.key_columns == "rounded":
        return rarest_level(people)
    return np.zeros(people.relaxed_problem.origins.shape[1])


def cross_entropy(logits: Tensor, truth: Bools | Floats) -> Tensor:
    return binary_cross_entropy_with_logits(logits, logits.new_tensor(truth))
