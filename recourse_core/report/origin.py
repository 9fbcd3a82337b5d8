"""Where a report comes from: its date, model, inputs and folder."""

import re
import shlex
from dataclasses import dataclass, field
from datetime import UTC, datetime

from recourse_core.job import Job
from recourse_core.job.settings import BUILT_IN_MODELS

# For the reports that keep nobody's own advice.
ADVISE_AND_SHOW = "recourse advise JOB --out runs/advice && recourse show runs/advice ID"


@dataclass(frozen=True)
class Origin:
    """A report that was made in Python has no folder, and names its inputs in words."""

    model: str
    inputs: dict[str, str]
    """Each input's place, by its title."""
    folder: str | None = None
    advice_folder: str | None = None
    """For a report about other runs' advice: the folder of the one that it is most about."""
    date: datetime = field(default_factory=lambda: datetime.now(UTC))

    @classmethod
    def of(cls, job: Job, folder: object) -> "Origin":
        """That of a run of `job` in `folder`."""
        model = f"{job.model}, trained in this run" if job.model in BUILT_IN_MODELS else job.model
        inputs = {"Applicants": job.applicants or "a held-out fifth of the training rows", "Training rows": job.train}
        if job.recent:
            inputs["Recent rows"] = job.recent
        return cls(model, inputs, str(folder))

    @property
    def facts(self) -> list[tuple[str, str]]:
        """Titles and texts, for the top of a page."""
        facts = {"Date": f"{self.date.day} {self.date:%B %Y, %H:%M} UTC", "Model": self.model, **self.inputs}
        if self.folder:
            facts["Folder"] = self.folder
        return [(title, without_secrets(text)) for title, text in facts.items()]


def show_command(folder: str, person: str) -> str:
    """The command that prints one person's advice, ready to paste into a shell."""
    # Without the two dashes, an id such as -7 would be read as an option.
    separator = ["--"] if person.startswith("-") else []
    return shlex.join(["recourse", "show", without_secrets(folder), *separator, person])


def without_secrets(place: str) -> str:
    """A report is passed around, and a URL may hold a password or a signature."""
    return re.sub(r"(?<=://)[^/\s]*:[^/\s]*@|\?\S*", "", place) if "://" in place else place
