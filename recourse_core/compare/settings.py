"""A comparison's settings. Light to import."""

from typing import Annotated

from pydantic import Field

from recourse_core.job import MethodChoice
from recourse_core.job.actions import Strict


class ComparisonSettings(Strict):
    """What to compare."""

    methods: list[MethodChoice] = []
    """Each is tried at every target. Default: the job's method, with Wachter, ROAR and PROBE beside it unpromised."""
    targets: list[Annotated[float, Field(gt=0, lt=1)]] = [0.2, 0.1, 0.05, 0.02]
    """The promises to try. Every method is also tried without one."""
    people: int = Field(2_000, ge=1)
    """The most applicants to use, drawn at random."""
    unseen: int = Field(72, ge=0)
    """Further refits from each source of updates, which only test the advice."""
    models: list[str] = []
    """Real later models, which only test the advice."""
