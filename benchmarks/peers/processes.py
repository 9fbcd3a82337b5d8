"""One process for each peer, kept from case to case, since importing a peer takes longer than most cases do."""

import os
import pickle
import select
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.peers.environments import python_for

PEER_SECONDS = 40


class PeerProcesses:
    """Only one of them computes at a time, and never while our side does."""

    def __init__(self, environments: Path) -> None:
        self.environments = environments
        self.folder = tempfile.TemporaryDirectory()
        self.running: dict[Path, subprocess.Popen[str]] = {}

    def ask(self, name: str, case: dict[str, Any], repeats: int) -> Any:
        """The answer of `rivals.answer`, or None if there is none in time."""
        python = python_for(name, self.environments)
        request = Path(self.folder.name) / "request"
        log = Path(self.folder.name) / f"{python.parents[1].name}.log"
        if python not in self.running:
            with log.open("w") as errors:
                self.running[python] = subprocess.Popen(
                    [python, Path(__file__).with_name("rivals.py")],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    text=True,
                    env=os.environ | {"OMP_NUM_THREADS": "1"},
                )
        process = self.running[python]
        assert process.stdin is not None and process.stdout is not None
        request.write_bytes(pickle.dumps((name, case, repeats)))
        print(request, file=process.stdin, flush=True)
        if not select.select([process.stdout], [], [], PEER_SECONDS)[0]:
            print(f"{name} gave no answer in {PEER_SECONDS} s", file=sys.stderr)
            self._end(python)
            return None
        if not process.stdout.readline():
            raise RuntimeError(f"{name} failed:\n{log.read_text()[-2000:]}")
        return pickle.loads(request.read_bytes())

    def close(self) -> None:
        for python in list(self.running):
            self._end(python)
        self.folder.cleanup()

    def _end(self, python: Path) -> None:
        with self.running.pop(python) as process:
            process.kill()
