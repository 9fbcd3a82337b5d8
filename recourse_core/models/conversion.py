"""Converting a model into one of the forms that the solvers read, and checking the result against the model.

Every model is read as column transforms, a head and a monotone link. The transforms are folded into the head, which
then reads the table's own columns. The link moves the head's threshold.
"""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recourse_core.arrays import Floats
from recourse_core.data.rows import in_types_of
from recourse_core.models.acceptance import Acceptance
from recourse_core.models.adapter import Part, column_key
from recourse_core.models.calls import first_line
from recourse_core.models.features import CannotConvert
from recourse_core.models.folding import Folder
from recourse_core.models.joining import Joined, joined
from recourse_core.models.scorer import Scorer, logits_of, sigmoid
from recourse_core.models.structure import Stage
from recourse_core.models.tryout import Tryout

# A converted model may differ from the original by this much in score. It leaves room for models that compute in single
# precision, whose sums are off by about 1e-5.
AGREEMENT = 2e-4
# What a head's total may be off by. It matters before a link as steep as a step of an isotonic calibrator.
HEAD_ROUNDING = 1e-5
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Conversion:
    scorer: Scorer | None
    """None for a model that is searched as a black box."""
    is_exact: bool = False
    """Whether the model's structure shows that `scorer` decides as it does on every row. Proofs rest on this."""
    gives_scores: bool = True
    """False where `scorer` only shares the model's decisions, and its log-odds do not stand for the model's scores."""
    cause: str | None = None
    """What kept the model from being converted exactly, as a clause that names the step."""

    @property
    def notes(self) -> tuple[str, ...]:
        """What that costs the user."""
        if self.cause is None:
            return ()
        if self.scorer is None:
            return (
                f"The model is searched as a black box, because {self.cause}. That is far slower than searching a "
                "converted model, and cheaper advice may exist.",
            )
        return (
            f"The model's conversion is only an approximation, because {self.cause}. The real model checks all advice, "
            "but none is proved to be the cheapest, and whoever gets none is searched again, far more slowly.",
        )


def convert(found: Tryout) -> Conversion:
    """The converted model, if it scores the sample as the real one does."""
    parts: Sequence[Part] = ()
    try:
        with warnings.catch_warnings(action="ignore"):
            parts = found.caller.adapter.parts(_first_stage(found))
            whole = joined(parts, [_folded(part) for part in parts], found.decision, found.acceptance)
            if _agrees(whole, found):
                cause = _doubt(parts) or whole.doubt
                return Conversion(whole.scorer, cause is None, whole.gives_scores, cause)
        cause = "what was read of its structure does not give its scores on `train`"
    except CannotConvert as error:
        cause = str(error)
    except MemoryError:
        raise
    except Exception as error:  # whatever a library raises on being probed, the black box still gives right advice
        _log.debug("The model could not be converted.", exc_info=True)
        cause = f"reading its structure failed ({first_line(error)})"
    return Conversion(None, cause=_doubt(parts) or cause)


def _doubt(parts: Sequence[Part]) -> str | None:
    return next((doubt for part in parts for doubt in (part.stage.doubt, part.doubt) if doubt), None)


def _first_stage(found: Tryout) -> Stage:
    """The table as the model is given it."""
    caller = found.caller
    sample = caller.sample
    spelt = {column_key(name): name for name in caller.names} | {name: name for name in caller.names}
    names = [spelt.get(name, name) for name in caller.adapter.columns or caller.names]
    rows = in_types_of(sample.rows.source[np.isfinite(found.scores)], sample.probes.like, sample.rows.schema)
    return Stage.of_table(sample.probes, caller.arranged, names, rows.reset_index(drop=True))


def _folded(part: Part) -> list[Scorer]:
    folder = Folder(part.stage)
    return [folder.folded(head) for head in part.heads]


def _agrees(whole: Joined, found: Tryout) -> bool:
    """Whether each real score of the sample lies between those of the heads' totals, nudged down and up."""
    rows = found.caller.sample.rows
    is_scored = np.isfinite(found.scores)
    totals = np.column_stack([logits_of(head, rows) for head in whole.heads])[is_scored]
    nudged = [whole.scores(totals + nudge) for nudge in (-HEAD_ROUNDING, 0, HEAD_ROUNDING)]
    ours = _comparable(np.array(nudged), found.acceptance)
    real = _comparable(found.scores[is_scored], found.acceptance)
    return bool(((ours.min(axis=0) - AGREEMENT <= real) & (real <= ours.max(axis=0) + AGREEMENT)).all())


def _comparable(scores: Floats, acceptance: Acceptance) -> Floats:
    """Scores on a scale from 0 to 1, whatever their unit."""
    return sigmoid(acceptance.logits(scores))
