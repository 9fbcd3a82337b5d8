"""The peers' side. Runs in each peer's own environment: for each case, it gives rows, seconds and peak memory."""

import os
import pickle
import re
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

Search = Callable[[], pd.DataFrame]
# The size of vmap's batch at which jax-relax ran fastest.
JAX_BATCH = 500
JAX_ROWS = 100_000
# A slow peer gets as many rows as take it about this long. No side is repeated once it has run for this long.
SECONDS = 3
# A quick search is repeated for at least this long, so that no side is timed only with cold caches.
LEAST_SECONDS = 0.2


def features(case: dict[str, Any], rows: pd.DataFrame) -> np.ndarray:
    """The numbers come first, in the table's order, then the one-hot columns."""
    matrix = case["pipeline"][0].transform(rows)
    return np.asarray(matrix.todense() if hasattr(matrix, "todense") else matrix, dtype=float)


def with_numbers(case: dict[str, Any], matrix: np.ndarray) -> pd.DataFrame:
    _, scaler, numbers = case["pipeline"][0].transformers_[0]
    values = matrix[:, : len(numbers)] * getattr(scaler, "scale_", 1) + getattr(scaler, "mean_", 0)
    return case["rows"].assign(**{name: values[:, at] for at, name in enumerate(numbers) if name in case["movable"]})


def movable_features(case: dict[str, Any]) -> list[int]:
    return [at for at, name in enumerate(case["pipeline"][0].transformers_[0][2]) if name in case["movable"]]


def one_hot_groups(case: dict[str, Any]) -> dict[str, tuple[list[int], np.ndarray]]:
    """The features and the levels of each category that may change."""
    (_, _, numbers), (_, encoder, names), *_ = case["pipeline"][0].transformers_
    groups = {}
    first = len(numbers)
    for name, levels in zip(names, getattr(encoder, "categories_", ()), strict=True):
        if name in case["movable"]:
            groups[name] = list(range(first, first + len(levels))), levels
        first += len(levels)
    return groups


def layers_of(case: dict[str, Any]) -> tuple[list[tuple[np.ndarray, np.ndarray]], str]:
    head = case["pipeline"][-1]
    if hasattr(head, "coefs_"):
        return list(zip(head.coefs_, head.intercepts_, strict=True)), head.activation
    return [(head.coef_.T, head.intercept_)], "relu"


def jax_relax(case: dict[str, Any], steps: int, rate: float, weight: float, aim: float) -> Search:
    """VanillaCF through its vmap strategy, compiled ahead, on min-max inputs: only there does it keep ranges."""
    import jax
    import jax.numpy as jnp
    from relax.methods import vanilla

    # Its progress bar calls back into Python, which would count against it.
    vanilla.loop_tqdm = lambda steps: lambda body: body
    train = features(case, case["train"])
    low = train.min(axis=0)
    span = np.where(np.ptp(train, axis=0) > 0, np.ptp(train, axis=0), 1)
    ((first, bias), *later), activation = layers_of(case)
    layers = [
        (jnp.array(each), jnp.array(offset)) for each, offset in [(span[:, None] * first, low @ first + bias), *later]
    ]

    def predict(values: Any) -> Any:
        for matrix, offset in layers[:-1]:
            values = getattr(jax.nn, activation)(values @ matrix + offset)
        accept = jax.nn.sigmoid(values @ layers[-1][0] + layers[-1][1])
        return jnp.concatenate([1 - accept, accept], axis=-1)

    is_movable = np.isin(np.arange(len(low)), movable_features(case))
    method = vanilla.VanillaCF({"n_steps": steps, "lr": rate, "lambda_": weight})
    method.set_apply_constraints_fn(lambda own, point, hard=False: jnp.where(is_movable, jnp.clip(point, 0, 1), own))
    target = jnp.array([[1 - aim, aim]])
    inputs = ((features(case, case["rows"]) - low) / span).astype(np.float32)
    batches = inputs.reshape(-1, np.gcd(len(inputs), JAX_BATCH), len(low))
    run = (
        jax.jit(jax.vmap(lambda row: method.generate_cf(row, pred_fn=predict, y_target=target)))
        .lower(batches[0])
        .compile()
    )
    found: list[Any] = []
    case["finish"] = lambda _: with_numbers(case, np.concatenate(found).reshape(inputs.shape) * span + low)

    def search() -> Any:
        found[:] = [run(batch).block_until_ready() for batch in batches]

    return search


def treecf_search(case: dict[str, Any], backend: str) -> Search:
    import treecf

    train = features(case, case["train"])
    rows = features(case, case["rows"])
    movable = movable_features(case)
    names = [f"f{at}" for at in range(train.shape[1])]
    groups = one_hot_groups(case)
    flags = [at for places, _ in groups.values() for at in places]
    movable += flags
    limits = [treecf.OneHot(tuple(names[at] for at in places)) for places, _ in groups.values()]
    limits += [
        treecf.Range(name, train[:, at].min(), train[:, at].max()) if at in movable else treecf.Freeze(name)
        for at, name in enumerate(names)
    ]
    whole = {names[at]: "integer" for at in movable if (train[:, at] % 1 == 0).all()}
    spreads = np.maximum(train.std(axis=0, ddof=1), 1e-9)
    spreads[flags] = 2  # so that a switch, which changes two flags, costs 1
    explainer = treecf.Explainer(case["pipeline"][-1], constraints=limits, normalizers=spreads, value_policy=whole)
    target = (
        treecf.Target.probability(op=">=", value=0.5)
        if hasattr(case["pipeline"][-1], "_predictors")
        else treecf.Target.raw(op=">=", value=0.5)
    )
    options = {"backend": backend, "allow_exact_batch": True} if backend == "exact" else {}

    def finish(found: Any) -> pd.DataFrame:
        matrix = np.array([each.x_cf if each.feasible else rows[at] for at, each in enumerate(found.records)])
        chosen = {name: levels[matrix[:, places].argmax(axis=1)] for name, (places, levels) in groups.items()}
        return with_numbers(case, matrix).assign(**chosen)

    case["finish"] = finish
    return lambda: explainer.explain_batch(rows, target, **options)


def dice_random(case: dict[str, Any]) -> Search:
    import dice_ml
    from raiutils.exceptions import UserConfigValidationException

    train = case["train"]
    rows = case["rows"]
    numbers = list(train.select_dtypes("number"))
    data = dice_ml.Data(
        dataframe=train.assign(label=case["labels"].astype(int)), continuous_features=numbers, outcome_name="label"
    )
    explainer = dice_ml.Dice(data, dice_ml.Model(model=case["pipeline"], backend="sklearn"), method="random")
    options = {"total_CFs": 1, "desired_class": 1, "features_to_vary": case["movable"], "random_seed": 0}

    def search() -> pd.DataFrame:
        try:
            found = explainer.generate_counterfactuals(rows, **options).cf_examples_list
        except UserConfigValidationException:  # It found nothing for anyone.
            return rows
        tables = [
            rows.iloc[[at]] if each.final_cfs_df is None or not len(each.final_cfs_df) else each.final_cfs_df[:1]
            for at, each in enumerate(found)
        ]
        return pd.concat(tables, ignore_index=True)[list(rows)].astype(dict.fromkeys(numbers, float))

    return search


def ellice_search(case: dict[str, Any]) -> Search:
    import ellice
    import torch

    modules: list[torch.nn.Module] = []
    layers, activation = layers_of(case)
    for matrix, bias in layers:
        layer = torch.nn.Linear(*matrix.shape)
        layer.weight.data = torch.tensor(matrix.T, dtype=torch.float32)
        layer.bias.data = torch.tensor(bias, dtype=torch.float32)
        modules += [layer, torch.nn.ReLU() if activation == "relu" else torch.nn.Tanh()]
    train, rows = (pd.DataFrame(features(case, case[part])).add_prefix("f") for part in ("train", "rows"))
    data = ellice.Data(train.assign(label=case["labels"].astype(float)), "label", list(train))
    explainer = ellice.Explainer(torch.nn.Sequential(*modules[:-1]), data, backend="pytorch", device="cpu")
    movable = [f"f{at}" for at in movable_features(case)]
    case["finish"] = lambda found: with_numbers(case, found[list(train)].to_numpy(float))
    return lambda: explainer.generate_counterfactuals(rows, features_to_vary=movable, progress_bar=False)


RIVALS: dict[str, Callable[[dict[str, Any]], Search]] = {
    "jax-relax A": lambda case: jax_relax(case, 100, 0.01, 100, 0.9),
    "jax-relax B": lambda case: jax_relax(case, 300, 0.003, 30, 0.6),
    "treecf genetic": lambda case: treecf_search(case, "genetic"),
    "treecf exact": lambda case: treecf_search(case, "exact"),
    "dice-ml random": dice_random,
    "ellice": ellice_search,
}


def peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def repeated(work: Callable[[], Any], repeats: int) -> tuple[Any, list[float], float]:
    """What `work` gives, the CPU seconds of each call, and the peak memory. Both sides are timed by this."""
    Path("/proc/self/clear_refs").write_text("5")
    seconds = []
    total = 0.0
    while total < LEAST_SECONDS or (len(seconds) < repeats and total < SECONDS):
        start = time.process_time()
        found = work()
        seconds.append(time.process_time() - start)
        total += seconds[-1]
    return found, seconds, peak_megabytes()


def timed(name: str, case: dict[str, Any], count: int, repeats: int) -> tuple[dict[str, Any], list[float], float]:
    case = case | {"rows": case["rows"][:count]}
    found, seconds, peak = repeated(RIVALS[name](case), repeats)
    return case.get("finish", lambda table: table)(found).to_dict("list"), seconds, peak


def answer(name: str, case: dict[str, Any], repeats: int) -> tuple[dict[str, Any], list[float], float]:
    rows = len(case["rows"])
    if name.startswith("jax"):
        return timed(name, case, min(rows, JAX_ROWS), repeats)
    # A slow peer shows its rate on the first rows: on enough of them that a call's fixed cost does not count.
    count = min(rows, 3)
    # ElliCE's first call is slow for its imports, so it is repeated, and the last time counts.
    found = timed(name, case, count, repeats if rows <= 3 or name == "ellice" else 1)
    while (more := min(rows, int(count * SECONDS / found[1][-1]))) > 2 * count:
        count = more
        found = timed(name, case, count, 1)
    return found


def main() -> None:
    """For each line of input, which names a file with a request, it writes the answer there and prints a line."""
    warnings.simplefilter("ignore")
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    # Whatever the peers print must not be taken for a reply.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    for line in sys.stdin:
        file = Path(line.strip())
        file.write_bytes(pickle.dumps(answer(*pickle.loads(file.read_bytes()))))
        print("done", file=replies, flush=True)


if __name__ == "__main__":
    main()
