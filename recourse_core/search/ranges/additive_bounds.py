"""Bounds on additive models over a box. They are exact, since each column has its worst value by itself."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recourse_core.arrays import Floats, Ints
from recourse_core.compiled import internal
from recourse_core.models.additive import Additive, Gains, gain_of
from recourse_core.search.ranges.model_box import ModelBox, Varying


class AdditiveHeads(NamedTuple):
    """The heads side by side, as one model with a copy of every column for each head."""

    gains: Gains
    biases: Floats
    first_joint: Ints
    """Where each column starts in the next arrays, with the total at the end."""
    joints: Floats
    """The values at which one monotone stretch of a number's gain ends, and the next begins."""
    least_at_joint: Floats
    most_at_joint: Floats
    """Of the gains on a joint's two sides."""

    @classmethod
    def of(cls, models: Sequence[Additive], touched: Ints) -> "AdditiveHeads":
        """Only the `touched` columns may vary in a box."""
        joints = []
        sides = [np.empty((2, 0))]
        for model in models:
            for column in range(len(model.gains.first_slots) - 1):
                has_joints = column in touched and np.diff(model.gains.first_pieces[column : column + 2]) > 1
                joints.append(model.stretches(column).ends[:-1] if has_joints else np.empty(0))
                if has_joints:
                    sides.append(model.gain(column, np.array([joints[-1], np.nextafter(joints[-1], np.inf)])))
        gains = np.hstack(sides)
        return cls(
            gains=_side_by_side([model.gains for model in models]),
            biases=np.array([model.bias for model in models]),
            first_joint=np.cumsum([0, *map(len, joints)]),
            joints=np.concatenate(joints),
            least_at_joint=gains.min(axis=0),
            most_at_joint=gains.max(axis=0),
        )


def _side_by_side(parts: Sequence[Gains]) -> Gains:
    width = max(part.coefficients.shape[1] for part in parts)
    coefficients = [np.pad(part.coefficients, [(0, 0), (0, width - part.coefficients.shape[1])]) for part in parts]
    return Gains(
        first_pieces=np.cumsum([0, *np.concatenate([np.diff(part.first_pieces) for part in parts])]),
        ends=np.concatenate([part.ends for part in parts]),
        origins=np.concatenate([part.origins for part in parts]),
        coefficients=np.vstack(coefficients),
        first_slots=np.cumsum([0, *np.concatenate([np.diff(part.first_slots) for part in parts])]),
        slot_gains=np.concatenate([part.slot_gains for part in parts]),
    )


class AdditiveBounds(NamedTuple):
    heads: AdditiveHeads
    constants: Floats
    """Each head's total of the columns that do not vary."""

    @classmethod
    def of(cls, heads: AdditiveHeads) -> "AdditiveBounds":
        return cls(heads, np.zeros(len(heads.biases)))


@internal
def add_constant_gains(additive: AdditiveBounds, box: ModelBox, varying: Varying) -> None:
    for head, bias in enumerate(additive.heads.biases):
        additive.constants[head] = bias
        for position in varying.others:
            additive.constants[head] += gain_of(additive.heads.gains, head * len(box.low) + position, box.low[position])


@internal
def bound_additive(additive: AdditiveBounds, box: ModelBox, varying: Varying) -> None:
    heads = additive.heads
    for head, constant in enumerate(additive.constants):
        box.lower[head] = constant
        box.upper[head] = constant
        for position in varying.positions:
            column = head * len(box.low) + position
            at_low = gain_of(heads.gains, column, box.low[position])
            at_high = gain_of(heads.gains, column, box.high[position])
            least = np.minimum(at_low, at_high)  # unlike `min`, it keeps a NaN
            most = np.maximum(at_low, at_high)
            joint = heads.first_joint[column]
            end = heads.first_joint[column + 1]
            if joint < end:
                joint += np.searchsorted(heads.joints[joint:end], box.low[position])
            while joint < end and heads.joints[joint] < box.high[position]:
                least = np.minimum(least, heads.least_at_joint[joint])
                most = np.maximum(most, heads.most_at_joint[joint])
                joint += 1
            box.is_settled[position] = len(box.lower) == 1
            box.lower[head] += least
            box.upper[head] += most
