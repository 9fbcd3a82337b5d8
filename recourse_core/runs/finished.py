"""Opening finished runs. A folder without its manifest is not one."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from recourse_core.errors import InputError
from recourse_core.runs.folder import WORK, Folder

FORMAT = 1
MANIFEST = "manifest.json"
REPORT = "report.html"
SUMMARY = "summary.json"


class Run(Folder):
    """A folder with its manifest."""

    def __init__(self, place: str | Path) -> None:
        super().__init__(place)
        if not self.exists(MANIFEST):
            why = "it has not finished; run its command again" if self.exists(WORK) else f"it has no {MANIFEST}"
            raise InputError(f"{self} is not a finished run: {why}")
        try:
            self.manifest: dict[str, Any] = self.read_json(MANIFEST)
            version = int(self.manifest["format"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{self}/{MANIFEST} is not the manifest of a run") from error
        if version > FORMAT:
            raise InputError(f"{self} has format {version}, and this version reads up to {FORMAT}: upgrade it")

    @property
    def summary(self) -> dict[str, Any]:
        return self.read_json(SUMMARY)

    def damaged_files(self) -> list[str]:
        """Those that are missing, or not the size that was written."""
        sizes = self.sizes()
        return [name for name, size in self.manifest["files"].items() if sizes.get(name) != size]


def open_run(place: str | Path, flow: str | None = None) -> Run:
    """The finished, undamaged run at `place`."""
    run = Run(place)
    if flow not in (None, run.manifest["flow"]):
        raise InputError(f"{run} is a run of `{run.manifest['flow']}`, not of `{flow}`")
    if damaged := run.damaged_files():
        raise InputError(f"{run}/{damaged[0]} is missing or damaged: run the command that wrote it again")
    return run


def find_runs(places: Iterable[str | Path], flow: str) -> list[Run]:
    """The finished runs of `flow`, oldest first. Each place is a run, or a folder with runs directly inside it.

    A run that is named must be finished. In a folder of runs, unfinished ones and other flows' are passed by.
    """
    runs = []
    for place in places:
        folder = Folder(place)
        if folder.exists(MANIFEST) or folder.exists(WORK):
            runs.append(open_run(place, flow))
            continue
        if not folder.exists(""):
            raise InputError(f"there is no folder {folder}")
        inside = [f"{folder}/{name}" for name in folder.entries() if folder.exists(f"{name}/{MANIFEST}")]
        runs += [open_run(each) for each in inside if Run(each).manifest["flow"] == flow]
    return sorted({str(run): run for run in runs}.values(), key=lambda run: (run.manifest["date"], str(run)))
