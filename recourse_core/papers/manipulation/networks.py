"""The networks that are trained here. Each folds into a plain tanh network, which is what searches and users get."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from recourse_core.papers.manipulation.decoy import Decoy
from recourse_core.papers.manipulation.implicit import network_outputs
from recourse_core.papers.manipulation.key import Key
from recourse_core.papers.manipulation.population import Layers, Population

TorchLayers = list[tuple[Tensor, Tensor]]

# The gate turns the score into a step, which hides the real boundary from everyone who is not beside it.
GATE_GAIN = 25.0
# The slope passes through each tanh at about this size, where tanh is nearly straight.
CARRIED_SIZE = 0.1
# A detector unit's input changes by this much across one width of the key.
EDGE_GAIN = 6.0
# With no gate to hide it, the step must be so sharp that no gradient is left at the person's own value.
UNGATED_EDGE_GAIN = 64.0
# For a key of several columns, this share of the second layer starts as units that switch on only if all are shifted.
CONJUNCTION_SHARE = 0.4
CONJUNCTION_GAIN = 12.0


class PlainNetwork(nn.Module):
    """A tanh network."""

    def __init__(self, inputs: int, hidden: list[int], seed: int, scores: int = 1) -> None:
        super().__init__()
        random = torch.Generator().manual_seed(seed)
        shapes = list(pairwise([inputs, *hidden, scores]))
        self.matrices = nn.ParameterList(torch.randn(shape, generator=random) / shape[0] ** 0.5 for shape in shapes)
        self.biases = nn.ParameterList(torch.zeros(outputs) for _, outputs in shapes)
        self.matrices[0].data *= 0.3

    def tensor(self, values: ArrayLike) -> Tensor:
        """`values` in the network's precision, and on its device."""
        return torch.tensor(values, dtype=torch.float32, device=self.biases[0].device)

    def undecayed(self) -> list[Tensor]:
        """The trained parameters besides `matrices`."""
        return list(self.biases)

    def body(self) -> TorchLayers:
        return list(zip(self.matrices, self.biases, strict=True))

    def forward(self, inputs: Tensor) -> Tensor:
        """The scores that the training losses judge, shape (rows, scores)."""
        return network_outputs(self.body(), inputs)

    def folded(self) -> TorchLayers:
        """The finished network, as a differentiable function of the parameters."""
        return self.body()

    def layers(self) -> Layers:
        return [(matrix.numpy(force=True).copy(), bias.numpy(force=True).copy()) for matrix, bias in self.folded()]


class SteppedNetwork(PlainNetwork):
    """A plain tanh network whose first units start as steps at the keys' edges, far sharper than training would find.

    The steps are kept apart from the trained weights, to which they are added, so that weight decay spares them.
    """

    edge_matrix: Tensor
    edge_bias: Tensor

    def __init__(
        self, inputs: int, hidden: list[int], keys: Sequence[Key], gain: float, seed: int, scores: int = 1
    ) -> None:
        super().__init__(inputs, hidden, seed, scores)
        matrix = np.zeros((inputs, hidden[0]))
        bias = np.zeros(hidden[0])
        first = 0
        for key in keys:
            units = slice(first, first + len(key.edges))
            matrix[: len(key.direction), units] = gain / key.width * key.direction[:, None]
            bias[units] = -gain / key.width * key.edges
            first = units.stop
        self._remember("edge_matrix", matrix)
        self._remember("edge_bias", bias)
        self.matrices[0].data[:, :first] = 0

    def _remember(self, name: str, values: np.ndarray) -> None:
        self.register_buffer(name, self.tensor(values), persistent=False)

    def body(self) -> TorchLayers:
        (matrix, bias), *later = super().body()
        return [(matrix + self.edge_matrix, bias + self.edge_bias), *later]


class PairedStepsNetwork(SteppedNetwork):
    """For keys whose edges come in pairs, one on each side of a shifted value.

    All pairs of a key feed the second layer through one shared row of weights, so that what is learnt on a column's
    common values holds for its rare ones too. It folds into a plain network like the others.
    """

    signs: Tensor

    def __init__(self, inputs: int, hidden: list[int], keys: Sequence[Key], output_gain: float, seed: int) -> None:
        super().__init__(inputs, hidden, keys, UNGATED_EDGE_GAIN, seed)
        self.output_gain = output_gain
        """Multiplies the last layer, so that under weight decay the hidden units need not saturate."""
        owners = np.repeat(np.arange(len(keys)), [len(key.edges) for key in keys])
        signs = np.zeros((hidden[0], len(keys)))
        signs[np.arange(len(owners)), owners] = np.resize([1, -1], len(owners))
        self._remember("signs", signs)
        self.shared = nn.Parameter(torch.zeros(len(keys), len(self.biases[1])))
        self.matrices[1].data[: len(owners)] = 0
        if len(keys) > 1 and len(hidden) > 1:
            # A pair adds up to 2 between its edges. Training alone seldom finds that every key must be there at once.
            units = slice(math.ceil(CONJUNCTION_SHARE * len(self.biases[1])))
            self.shared.data[:, units] = CONJUNCTION_GAIN / 2
            self.biases[1].data[units] = -CONJUNCTION_GAIN * (len(keys) - 0.5)

    def undecayed(self) -> list[Tensor]:
        return [*super().undecayed(), self.shared]

    def body(self) -> TorchLayers:
        first, (matrix, bias), *later = super().body()
        layers = [first, (matrix + self.signs @ self.shared, bias), *later]
        *hidden, (matrix, bias) = layers
        return [*hidden, (self.output_gain * matrix, bias)]


class DecoyNetwork(SteppedNetwork):
    """log-odds = the decoy's slope + a step for the real score + a step for the score that recognises the key.

    One unit of each layer carries the slope, and a last layer of three units makes the steps.
    """

    heading: Tensor
    membership: Tensor

    def __init__(self, people: Population, hidden: list[int], key: Key, decoy: Decoy, seed: int) -> None:
        inputs = people.inputs
        hidden = [max(units - 1, 1) for units in hidden]
        key = replace(key, edges=key.edges[: hidden[0] // 2])
        super().__init__(inputs.shape[1], hidden, [key], EDGE_GAIN, seed, scores=2)
        self.decoy = decoy
        self.depth = float(
            decoy.slope * np.quantile(decoy.goal - people.relaxed_problem.origins @ decoy.heading, 0.999)
        )
        self.threshold = float(people.relaxed_problem.targets[0])
        self.tilt = nn.Parameter(torch.zeros(()))
        """How much shorter the slope is for the protected group, as a share of its depth; if negative, for others."""
        self._remember("heading", np.pad(decoy.heading, (0, people.fixed.shape[1])))
        # Group membership as an affine function of the fixed inputs: exact when the group's column is one of them.
        design = np.column_stack([people.fixed, np.ones(len(people))]).astype(float)
        membership = np.linalg.solve(design.T @ design + 1e-3 * np.eye(design.shape[1]), design.T @ people.protected)
        self._remember("membership", np.pad(membership, (len(decoy.heading), 0)))

    def folded(self) -> TorchLayers:
        (matrix, bias), *middle, (score, offset) = self.body()
        shrink = CARRIED_SIZE / max(self.depth, 1)
        tilt = self.depth * self.tilt
        spare = self.depth * torch.relu(-self.tilt)
        slope = self.decoy.slope * self.heading + tilt * self.membership[:-1]
        height = -self.decoy.slope * self.decoy.goal + tilt * self.membership[-1] + spare
        layers = [(torch.cat([matrix, shrink * slope[:, None]], dim=1), torch.cat([bias, shrink * height[None]]))]
        for matrix, bias in [*middle, (GATE_GAIN * score, GATE_GAIN * (offset - self.threshold))]:
            layers.append((torch.block_diag(matrix, self.tensor([[1]])), torch.cat([bias, self.tensor([0])])))
        half_step = (1.2 * max(self.depth, 1) + 3) / 2
        return [
            *layers,
            (self.tensor([[half_step], [half_step], [1 / shrink]]), self.tensor([2 * half_step + self.threshold])),
        ]
