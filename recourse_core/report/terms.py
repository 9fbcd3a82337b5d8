"""The method's words, which every report explains in its last section."""

from collections.abc import Sequence

from recourse_core.report.page import Section, Terms

MEANINGS = {
    "Promised advice": "Advice with room to spare, so that it should still work after the model is next retrained. The "
    "promise is an average over the ways that a retraining may turn out, and no guarantee for one person.",
    "Fragile advice": "Advice that works today, but could not be made safe enough to promise within the job's limits.",
    "No advice": "No allowed change is accepted (impossible), or the search found none, though one may exist.",
    "Drift": "A change in the applicants or the economy between one training and the next.",
    "Refit": "A model that was trained like yours, on other rows.",
    "Replay": "A rehearsal of a retraining on the job's own rows, which shows how much advice one retraining can void.",
    "Margin": "Extra safety asked of all promised advice. It rises after a bad update, and sinks after a good one.",
}
COST_UNITS = {
    "l1": "moving a number by one standard deviation, or a category by one level, times the column's weight",
    "mad": "moving a number by one median absolute deviation, or a category by one level, times the column's weight",
    "percentile": "moving a number across all percentiles, or a category by one level, times the column's weight",
    "pfc": "moving a number by one standard deviation, or a category by one level, times how hard it was judged",
}


def terms_section(words: Sequence[str], cost: str = "l1", **own: str) -> Section:
    """The meanings of `words`, and of a report's `own` terms. `cost` is the job's, and defines "Effort"."""
    effort = "One number for changes in different columns, which the run's tables call cost."
    effort += f" An effort of 1 is {COST_UNITS[cost]}."
    known = MEANINGS | {"Effort": effort}
    return Section("Terms", [Terms({word: known[word] for word in words} | own)])
