"""Sentences that tell the user how their model was read."""

import numpy as np

from recourse_core.models.decision import Decision
from recourse_core.models.labels import is_among, listed
from recourse_core.models.releases import release_notes
from recourse_core.models.tryout import Tryout


def reading_notes(found: Tryout) -> list[str]:
    adapter = found.caller.adapter
    notes = [*release_notes(adapter.model), *adapter.notes]
    return notes + (_amount_notes(found) if found.decision is None else _class_notes(found, found.decision))


def _class_notes(found: Tryout, decision: Decision) -> list[str]:
    sample = found.caller.sample
    notes = []
    outcomes = sample.labels if found.classes == 2 else found.caller.adapter.classes or sample.labels
    if len(outcomes) > 2:
        others = sorted((each for each in outcomes if not is_among(each, sample.favourable)), key=str)
        notes.append(
            f"Only {listed(sample.favourable)} counts as favourable. Not listed, so refused: {listed(others)}."
        )
    if decision.by_likeliest_class:
        notes.append(
            "The predicted class decides. The score is f / (f + u), where f and u are the probabilities of the "
            "likeliest favourable and unfavourable classes."
        )
    if decision.always_asks:
        notes.append(
            f"The model's `predict` decides. Where it disagrees with a threshold of {decision.threshold:g}, the score "
            "is moved to its side of that."
        )
    return notes


def _amount_notes(found: Tryout) -> list[str]:
    """An `accept` that is beyond all of the model's amounts is often in another unit."""
    acceptance = found.acceptance
    known = found.scores[np.isfinite(found.scores)]
    is_accepted = acceptance.accepts(known)
    if is_accepted.any() and not is_accepted.all():
        return []
    return [
        f"On {len(known):,} rows of `train` the model gives from {acceptance.text(known.min())} to "
        f"{acceptance.text(known.max())}, so {'all' if is_accepted.all() else 'none'} of them are accepted at "
        f"{acceptance.rule}. Check that `accept` is in the model's unit."
    ]
