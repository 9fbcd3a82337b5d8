"""Which of a model's outputs are the favourable ones."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from recourse_core.arrays import Bools, Floats
from recourse_core.data.rows import Rows
from recourse_core.data.schema import spelling
from recourse_core.errors import InputError
from recourse_core.models.acceptance import Acceptance
from recourse_core.models.adapter import Adapter
from recourse_core.models.sample import Sample

# In standard errors: the evidence that settles which way scores point where nothing else does, and the evidence that
# overrules the model's own labels. A model that learnt nothing passes the first 1 time in 20, and fails the second
# about 1 time in 700.
SETTLES = 2.0
OVERRULES = 3.0


def favourable_outputs(
    adapter: Adapter, sample: Sample, probabilities: Floats, score: Callable[[Rows], Floats], role: str
) -> tuple[int, ...]:
    """The favourable columns of `probabilities`, which are the sample's. `score` gives them for other rows."""
    # A refit codes its labels as today's model does, even where its few rows taught it little, or the opposite.
    today = sample.today
    if role == "refit" and today and adapter.classes is not None and adapter.classes == today.classes:
        return today.outputs
    named = _named_outputs(adapter, sample, probabilities.shape[1], role)
    outputs = named or (1,)
    if sample.is_favourable is None:
        return named or _without_target(sample, role)

    evidence = _separation(probabilities[:, outputs].sum(axis=1), sample.is_favourable)
    if (evidence if named else abs(evidence)) < OVERRULES and len(sample.train) > len(sample.rows):
        rows, is_favourable = sample.of_each_outcome()
        evidence = _separation(score(rows)[:, outputs].sum(axis=1), is_favourable)
    if named and evidence < -OVERRULES:
        advice = "it should give P(favourable)" if adapter.gives_favourable else "its labels may be the other way round"
        raise InputError(
            f"{role}: it scores the rows of `train` with the favourable outcome ({listed(sample.favourable)}) lower "
            f"than the others; {advice}, or else `favourable` or `target` is wrong"
        )
    if named:
        return named
    if abs(evidence) >= SETTLES:
        return (int(evidence > 0),)
    if set(sample.labels) <= {0, 1}:
        return (int(sample.favourable[0]),)
    raise InputError(
        f"{role}: it does not name its outputs, and its scores on `train` do not show which one is "
        f"{listed(sample.favourable)}; code the target as 0 and 1, as the model learnt it"
    )


def check_direction(acceptance: Acceptance, amounts: Floats, sample: Sample, role: str) -> None:
    """Refuses an `accept` on the wrong side, where the job names a favourable outcome. `amounts` are the sample's."""
    if sample.is_favourable is not None and _separation(acceptance.logits(amounts), sample.is_favourable) < -OVERRULES:
        side, other_key = ("lower", "at_most") if acceptance.kind == "at_least" else ("higher", "at_least")
        raise InputError(
            f"accept: {role} gives {side} amounts to the rows of `train` with the favourable outcome "
            f"({listed(sample.favourable)}); use `{other_key}`, or else `favourable` or `target` is wrong"
        )


def _named_outputs(adapter: Adapter, sample: Sample, count: int, role: str) -> tuple[int, ...] | None:
    """None where the labels may have been recoded for training, and nothing says how."""
    if adapter.classes is not None and len(adapter.classes) != count:
        raise InputError(f"{role}: it has {len(adapter.classes)} classes, but gives {count} values a row")
    if adapter.gives_favourable and count == 2:
        return (1,)
    is_numbered = adapter.classes in (None, list(range(count)))
    if count > 2 and is_numbered:
        classes = list(range(count))
        if not all(is_among(label, classes) for label in sample.labels or sample.favourable):
            raise InputError(
                f"{role}: it has {count} outputs, and does not say which is the favourable one; "
                f"code the target as 0 to {count - 1}, in the order of the outputs"
            )
    elif names_labels(adapter, sample):
        classes = list(adapter.classes or ())
    else:
        return (1,) if sample.favourable == [1] and set(sample.labels) <= {0, 1} else None
    outputs = tuple(classes.index(label) for label in find_labels(sample.favourable, classes, role))
    if len(outputs) == count:
        raise InputError(f"favourable: it lists every outcome of {role}, so nobody is refused")
    return outputs


def _without_target(sample: Sample, role: str) -> tuple[int, ...]:
    if not sample.favourable:
        return (1,)
    for output, names in enumerate([("0", "false"), ("1", "true")]):
        if all(spelling(label) in names for label in sample.favourable):
            return (output,)
    raise InputError(
        f"favourable: {role} knows its outputs only as 0 and 1, and not as {listed(sample.favourable)}; "
        "give one of those, or a `target`"
    )


def _separation(scores: Floats, is_favourable: Bools) -> float:
    """By how many standard errors the favourable rows rank higher: the z-score of a rank-sum test."""
    is_scored = np.isfinite(scores)
    ranks = pd.Series(scores[is_scored]).rank().to_numpy()
    is_favourable = is_favourable[is_scored]
    if is_favourable.all() or not is_favourable.any() or ranks.min() == ranks.max():
        return 0.0
    return float(np.corrcoef(ranks, is_favourable)[0, 1] * np.sqrt(len(ranks) - 1))


def names_labels(adapter: Adapter, sample: Sample) -> bool:
    """Whether the model learnt the table's own labels, and not 0 and 1 in their place."""
    if adapter.classes is None:
        return False
    if list(adapter.classes) != [0, 1]:
        return True
    given = sample.labels or sample.favourable
    return bool(given) and all(is_among(label, adapter.classes) for label in given)


def is_among(label: Any, labels: Sequence[Any]) -> bool:
    return bool(_matches(label, labels))


def _matches(label: Any, labels: Sequence[Any]) -> list[Any]:
    """Those equal to `label`, or else those that a text file would spell as it."""
    equal = [each for each in labels if each == label]
    return equal or [each for each in labels if spelling(each) == spelling(label)]


def find_labels(favourable: Sequence[Any], labels: Sequence[Any], where: str) -> list[Any]:
    """The labels that `favourable` means, whatever type a job file gave them."""
    if not favourable:
        raise InputError(f"favourable: say which of {listed(labels)} is the outcome that people want")
    for label in favourable:
        if not is_among(label, labels):
            raise InputError(f"favourable: {label!r} is not an outcome of {where}, which has {listed(labels)}")
    return list(dict.fromkeys(_matches(label, labels)[0] for label in favourable))


def listed(labels: Sequence[Any]) -> str:
    return ", ".join(map(repr, labels[:8])) + (", ..." if len(labels) > 8 else "")
