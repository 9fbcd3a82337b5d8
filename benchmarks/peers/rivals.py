"""The peers' side. Runs in each peer's own environment: reads a case, and writes its rows, seconds and peak memory."""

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
SECONDS = 6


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


def timed(name: str, case: dict[str, Any], repeats: int) -> tuple[pd.DataFrame, list[float]]:
    search = RIVALS[name](case)
    seconds = []
    while len(seconds) < repeats and sum(seconds) < SECONDS:
        start = time.process_time()
        found = search()
        seconds.append(time.process_time() - start)
    return case.get("finish", lambda table: table)(found), seconds


def main(name: str, path: str, repeats: str) -> None:
    warnings.simplefilter("ignore")
    case = pickle.loads(Path(path).read_bytes())
    rows = case["rows"]
    # A slow peer shows its rate on the first rows: on enough of them that a call's fixed cost does not count.
    count = min(len(rows), JAX_ROWS if name.startswith("jax") else 3)
    found, seconds = timed(name, case | {"rows": rows[:count]}, int(repeats))
    # ElliCE's first call is slow for its imports, so the last time counts.
    while not name.startswith("jax") and (more := min(len(rows), int(count * SECONDS / 2 / seconds[-1]))) > 1.5 * count:
        found, seconds = timed(name, case | {"rows": rows[: (count := more)]}, int(repeats))
    Path(path).write_bytes(pickle.dumps((found.to_dict("list"), seconds, peak_megabytes())))


if __name__ == "__main__":
    main(*sys.argv[1:])
