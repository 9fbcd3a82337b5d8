"""Torch modules that read the table's columns, in order, as one tensor of numbers."""

import copy
import re
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from recourse_core.arrays import Floats
from recourse_core.models.adapter import Adapter, Part
from recourse_core.models.convert.torch_autograd import OwnModule
from recourse_core.models.features import CannotConvert, as_matrix
from recourse_core.models.links import IDENTITY_LINK, LOGISTIC_LINK
from recourse_core.models.network import Dense
from recourse_core.models.scorer import sigmoid
from recourse_core.models.structure import Stage

# The rows of one call, which bound its memory.
CALL_ROWS = 8_192
# Far above the rounding of single precision, and far below what a wrong guess at the layers would be off by.
SAME_OUTPUT = 1e-4
_ACTIVATIONS = {nn.ReLU: "relu", nn.Tanh: "tanh", nn.Sigmoid: "logistic"}
# A letter for each layer that `_dense` reads: affine, an activation, a last step to probabilities, or none of these.
_LETTERS = {nn.Linear: "L", nn.BatchNorm1d: "L", nn.ReLU: "R", nn.Tanh: "T", nn.Sigmoid: "S", nn.Softmax: "P"}
_LETTERS |= {nn.LogSoftmax: "P", nn.Dropout: "", nn.Identity: "", nn.Flatten: "", nn.Sequential: ""}
_PLAIN_STACK = re.compile(r"L+([RTS]L+)*[SP]?")


class TorchModule(Adapter):
    gives_favourable = False

    def __init__(self, model: nn.Module) -> None:
        super().__init__(copy.deepcopy(model).cpu().eval().requires_grad_(False))
        self.dtype = next((each.dtype for each in self.model.parameters()), torch.float32)
        self.is_single = self.dtype != torch.float64
        first = next((each for each in self.model.modules() if isinstance(each, nn.Linear)), None)
        self.width = None if first is None else first.in_features
        self.gives_scores: bool | None = None
        self.device = "cpu"

    @classmethod
    def takes(cls, model: Any) -> bool:
        return isinstance(model, nn.Module)

    def for_amounts(self) -> Adapter:
        adapter = copy.copy(self)
        adapter.gives_amounts = True
        adapter.gives_scores = True
        return adapter

    def on(self, device: str) -> Adapter:
        self.model = self.model.to(device)
        self.device = device
        return self

    def predict(self, frame: pd.DataFrame) -> Floats:
        """The first call, on training rows, settles whether the module gives probabilities or log-odds."""
        inputs = torch.as_tensor(np.array(as_matrix(frame)), dtype=self.dtype)
        with torch.no_grad():
            blocks = inputs.split(CALL_ROWS)
            outputs = torch.cat([self.model(block.to(self.device)).reshape(len(block), -1).cpu() for block in blocks])
        if self.gives_scores is None:
            known = outputs[outputs.isfinite().all(dim=1)]
            add_up = known.shape[1] == 1 or bool(((known.sum(dim=1) - 1).abs() < 1e-3).all())
            self.gives_scores = add_up and bool(((known >= 0) & (known <= 1)).all())
        if not self.gives_scores:
            wide = outputs.double()
            return sigmoid(wide.numpy()) if outputs.shape[1] == 1 else wide.softmax(dim=1).numpy()
        return outputs.numpy()

    def parts(self, table: Stage) -> list[Part]:
        link = IDENTITY_LINK if self.gives_amounts else LOGISTIC_LINK
        if (stack := self._as_stack(table.read(table.rows))) is not None:
            doubt = None if _is_plain_stack(self.model) else "the module has a `forward` or a layer of its own"
            return [Part(table, [stack], link, doubt=doubt)]
        # In double precision, a row's result does not depend on its place in the block.
        module = copy.deepcopy(self.model).double()
        gives_probabilities = bool(self.gives_scores) and not self.gives_amounts
        return [Part(table, [OwnModule(module, self.device, gives_probabilities)], link)]

    def _as_stack(self, rows: pd.DataFrame) -> Dense | None:
        """The module as a stack of layers, if that scores these rows as it does."""
        outputs = self.predict(rows)
        if outputs.shape[1] > 2:
            raise CannotConvert("it is a torch module with three classes or more")
        try:
            dense = _dense(copy.deepcopy(self.model).cpu())
            totals = _forward(dense, np.array(as_matrix(rows)))
        except (CannotConvert, ValueError):  # the layers' sizes do not fit together in the order of declaration
            return None
        found = totals if self.gives_amounts else sigmoid(totals)
        return dense if np.allclose(found, outputs[:, -1], atol=SAME_OUTPUT, equal_nan=True) else None


def _is_plain_stack(module: nn.Module) -> bool:
    """Whether `_dense` had nothing to guess: the module has no `forward` but torch's own, and uses each layer once."""
    layers = [layer for _, layer in module.named_modules(remove_duplicate=False)]
    if len(set(layers)) < len(layers) or any(layer._forward_hooks or layer._forward_pre_hooks for layer in layers):
        return False
    if any(isinstance(each, nn.BatchNorm1d) and (not each.affine or each.running_var is None) for each in layers):
        return False
    return bool(_PLAIN_STACK.fullmatch("".join(_LETTERS.get(type(layer), "?") for layer in layers)))


def _dense(module: nn.Module) -> Dense:
    """The module's layers, guessing that it applies them in the order in which they were declared."""
    weights: list[Floats] = []
    biases: list[Floats] = []
    activations = set()
    is_last_affine = False  # then the next affine layer is folded into it
    for layer in (each for each in module.modules() if not list(each.children())):
        if isinstance(layer, nn.Linear):
            matrix = layer.weight.double().numpy().T
            bias = np.zeros(matrix.shape[1]) if layer.bias is None else layer.bias.double().numpy()
        elif isinstance(layer, nn.BatchNorm1d) and layer.affine and layer.running_var is not None:
            scale = (layer.weight / (layer.running_var + layer.eps).sqrt()).double()
            matrix = scale.diag().numpy()
            bias = (layer.bias - scale * layer.running_mean).numpy()  # type: ignore[operator]
        else:
            if type(layer) in _ACTIVATIONS:
                activations.add((len(weights), _ACTIVATIONS[type(layer)]))
                is_last_affine = False
            continue
        if is_last_affine:
            weights[-1] = weights[-1] @ matrix
            biases[-1] = biases[-1] @ matrix + bias
        else:
            weights = [*weights, matrix]
            biases = [*biases, bias]
            is_last_affine = True
    hidden = {name for layer, name in activations if layer < len(weights)}
    if not weights or len(hidden) > 1 or weights[-1].shape[1] > 2:
        raise CannotConvert("not a plain stack of layers")
    if weights[-1].shape[1] == 2:
        weights[-1] = np.diff(weights[-1], axis=1)
        biases[-1] = np.diff(biases[-1])
    return Dense(weights, biases, hidden.pop() if hidden else "relu")


def _forward(dense: Dense, values: Floats) -> Floats:
    activate = {"relu": lambda x: np.maximum(x, 0), "tanh": np.tanh, "logistic": sigmoid}[dense.activation]
    for layer, (matrix, bias) in enumerate(zip(dense.weights, dense.biases, strict=True)):
        values = (activate(values) if layer else values) @ matrix + bias  # type: ignore[operator]
    return values[:, 0]
