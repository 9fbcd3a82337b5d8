"""Adds one step to the build that pyproject.toml describes: compiling the kernels, so that a first run need not."""

import os
import subprocess
import sys

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithKernels(build_py):
    def run(self) -> None:
        super().run()
        if os.environ.get("RECOURSE_PRECOMPILE") != "0":
            command = [sys.executable, "-B", "-m", "recourse_core.kernels.precompile"]
            subprocess.run(command, cwd="." if self.editable_mode else self.build_lib, check=True)


setup(cmdclass={"build_py": BuildWithKernels})
