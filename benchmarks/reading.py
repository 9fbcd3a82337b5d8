"""The CSV reader's CPU time against pandas.read_csv, and its peak memory at two sizes: python benchmarks/reading.py"""

import argparse
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import Any

import numpy as np
import pandas as pd
import psutil

from recourse_core.data.tables import read_chunks, read_table

REPEATS = 3
STYLES: dict[str, dict[str, Any]] = {"plain": {}, "German": {"sep": ";", "decimal": ","}, "quoted text": {"quoting": 2}}


def applicants(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": [f"A{row}" for row in range(rows)],
            "income": random.lognormal(10.6, 0.4, rows).round(2),
            "debt": random.gamma(2, 5000, rows).round(-2).astype(int),
            "utilisation": np.where(random.random(rows) < 0.05, np.nan, random.random(rows).round(4)),
            "years": random.poisson(4, rows),
            "housing": random.choice(["rent", "own", "family"], rows),
            "purpose": random.choice(["car", "home improvement", "debt consolidation"], rows),
            "sex": random.choice(["f", "m"], rows),
        }
    )


def stream(path: Path) -> None:
    """As a job reads its applicants: a chunk at a time, each column as `train` has it."""
    for _ in read_chunks(path, like=applicants(1000).drop(columns="id")):
        pass


def cpu_seconds(read: Callable[..., object], path: Path, **options: Any) -> float:
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        read(path, **options)
        times.append(time.process_time() - start)
    return min(times)


def peak_megabytes(path: Path) -> float:
    """How far resident memory rises while the file is streamed."""
    process = psutil.Process()
    sizes = [process.memory_info().rss]
    done = Event()

    def watch() -> None:
        while not done.wait(0.002):
            sizes.append(process.memory_info().rss)

    Thread(target=watch).start()
    try:
        stream(path)
    finally:
        done.set()
    return (max(sizes) - sizes[0]) / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    rows = parser.parse_args().rows
    with TemporaryDirectory() as folder:
        path = Path(folder, "applicants.csv")
        print(f"| {rows:,} rows | pandas.read_csv, CPU s | read whole | streamed |\n|---|---|---|---|")
        for style, options in STYLES.items():
            applicants(rows).to_csv(path, index=False, **options)
            base = cpu_seconds(pd.read_csv, path, **{key: options[key] for key in options.keys() - {"quoting"}})
            ratios = [f"{cpu_seconds(read, path) / base:.1f}×" for read in (read_table, stream)]
            print(f"| {style} | {base:.2f} | {' | '.join(ratios)} |")
        for size in (rows, 4 * rows):
            applicants(size).to_csv(path, index=False)
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                print(f"Streaming {size:,} rows adds {fresh.submit(peak_megabytes, path).result():.0f} MB at its peak.")


if __name__ == "__main__":
    main()
