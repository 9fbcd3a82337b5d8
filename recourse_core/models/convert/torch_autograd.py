"""Torch modules that are no plain stack of layers, searched through their own gradients."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn

from recourse_core.arrays import Floats, Ints
from recourse_core.data.rows import Rows
from recourse_core.data.schema import Schema
from recourse_core.models.features import FeatureMap
from recourse_core.models.scorer import CERTAINTY

# Every call has this many rows, so that a row's result does not depend on how many others there are.
BLOCK_ROWS = 512


@dataclass(frozen=True)
class OwnModule:
    """The head: a module in double precision, which reads the model's columns."""

    module: nn.Module
    device: str
    gives_probabilities: bool

    def totals(self, inputs: torch.Tensor) -> torch.Tensor:
        """The log-odds of the second class, or the amount."""
        outputs = self.module(inputs).reshape(len(inputs), -1)
        if self.gives_probabilities:
            return outputs[:, -1].logit(CERTAINTY)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs[:, 1] - outputs[:, 0]

    def onto(self, features: FeatureMap) -> "Autograd":
        return Autograd(self, features.schema, features.owners, features.at, np.nan_to_num(features.effects))


@dataclass(frozen=True)
class Autograd:
    head: OwnModule
    schema: Schema
    owners: Ints
    at: Floats
    effects: Floats
    """These three are as in `FeatureMap`."""
    scale: float = 1.0
    shift: float = 0.0
    margin = 0.0
    is_smooth = True

    def rescaled(self, scale: float, shift: float) -> "Autograd":
        return replace(self, scale=self.scale * scale, shift=self.shift * scale + shift)

    def around(self, rows: Rows) -> "AutogradSurface":
        return AutogradSurface(self, rows.values)

    def inputs(self, values: Floats) -> Floats:
        """The module's inputs for encoded rows: a number as it is, and a level as the table has it."""
        inputs = values[:, self.owners]
        for feature in np.flatnonzero(~self.schema.is_number[self.owners]):
            first, end = self.schema.first_slots[self.owners[feature] : self.owners[feature] + 2]
            slots = np.nan_to_num(inputs[:, feature], nan=-1).astype(int)  # the last slot is for a missing value
            inputs[:, feature] = self.at[first:end, feature][slots]
        return inputs


@dataclass(frozen=True)
class AutogradSurface:
    scorer: Autograd
    values: Floats

    def logits(self, indices: Ints, columns: Ints, points: Floats) -> Floats:
        return self._run(indices, columns, points, with_gradient=False)[0]

    def linearised(self, indices: Ints, columns: Ints, points: Floats) -> tuple[Floats, Floats]:
        logits, gradients = self._run(indices, columns, points, with_gradient=True)
        schema = self.scorer.schema
        slots = [
            schema.first_slots[column] + offset
            for column in columns
            for offset in range(max(len(schema.columns[column].levels), 1))
        ]
        return logits, np.einsum("pf,sf->ps", gradients, self.scorer.effects[slots])

    def _run(self, indices: Ints, columns: Ints, points: Floats, with_gradient: bool) -> tuple[Floats, Floats]:
        scorer = self.scorer
        logits = np.empty(len(indices))
        gradients = np.empty((len(indices) if with_gradient else 0, len(scorer.owners)))
        for start in range(0, len(indices), BLOCK_ROWS):
            part = slice(start, start + BLOCK_ROWS)
            values = self.values[indices[part]]
            values[:, columns] = points[part]
            inputs = np.resize(scorer.inputs(values), (BLOCK_ROWS, len(scorer.owners)))
            block = torch.as_tensor(inputs, device=scorer.head.device)
            with torch.set_grad_enabled(with_gradient):
                found = scorer.scale * scorer.head.totals(block.requires_grad_(with_gradient)) + scorer.shift
            logits[part] = found.numpy(force=True)[: len(values)]
            if with_gradient:
                gradients[part] = torch.autograd.grad(found.sum(), block)[0].numpy(force=True)[: len(values)]
        return logits, gradients
