"""What a job gives back in Python."""

from dataclasses import dataclass
from typing import Any

from recourse_core.report.page import notebook_frame


@dataclass(frozen=True, repr=False, eq=False)
class Reported:
    """A finding with its summary and its report. It prints as the first, and a notebook shows the last."""

    finding: str
    summary: dict[str, Any]
    report: str

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.finding}>"

    def _repr_html_(self) -> str:
        return notebook_frame(self.report)
