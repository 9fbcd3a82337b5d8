"""An audit's settings. Light to import."""

from typing import Annotated

from pydantic import Field

from recourse_core.job.actions import Strict

Sample = Annotated[int, Field(ge=20, le=10_000)]
Refits = Annotated[int, Field(ge=3, le=99)]


class AuditSettings(Strict):
    """How much an audit looks at."""

    sample: Sample
    """The most refused applicants to advise from each group."""
    refits: Refits
    """Honest refits to judge the model against."""
