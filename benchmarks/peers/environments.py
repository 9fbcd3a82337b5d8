"""An environment for each peer, since their requirements clash with ours and with each other's."""

import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import xgboost

REQUIREMENTS = {
    "jax-relax": ["jax-relax==0.2.9", "fastcore", "nbdev"],
    "treecf": ["treecf==0.3.2"],
    "dice-ml": ["dice-ml==0.12", "ellice==0.1.4", f"torch=={version('torch').partition('+')[0]}"],
    "ocean": ["oceanpy==2.0.7", f"xgboost=={xgboost.__version__}"],
}
# The cases travel as pickles, so both sides need the same versions of these.
SHARED = ("scikit-learn", "pandas", "numpy", "pyarrow")


def python_for(rival: str, folder: Path, base: str = sys.executable) -> Path:
    """The Python of the peer's environment, which is made from `base` if it is not there yet."""
    name = "dice-ml" if rival == "ellice" else rival.split()[0]
    home = folder / name
    if not (home / "ready").exists():
        subprocess.run([base, "-m", "venv", "--clear", home], check=True)
        pins = [f"{package}=={version(package)}" for package in SHARED]
        subprocess.run([home / "bin/python", "-m", "pip", "install", "--quiet", *REQUIREMENTS[name], *pins], check=True)
        (home / "ready").touch()
    return home / "bin/python"
