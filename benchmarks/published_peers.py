"""The peers' side of published_speed.py. Runs in the peer's own environment, and prints CPU seconds."""

import sys
import time

import numpy as np

NUMBERS = 6


def jax_relax(layers: list, activation: str, steps: int, rows: np.ndarray, everyone: np.ndarray) -> float:
    import jax
    import jax.numpy as jnp
    from relax.methods.vanilla import VanillaCF

    def predict(values):
        for matrix, bias in layers[:-1]:
            values = getattr(jax.nn, activation)(values @ matrix + bias)
        accept = jax.nn.sigmoid(values @ layers[-1][0] + layers[-1][1])
        return jnp.concatenate([1 - accept, accept], axis=-1)

    movable = np.arange(rows.shape[1]) < NUMBERS
    search = VanillaCF({"n_steps": steps, "lr": 0.01, "lambda_": 100})
    search.set_apply_constraints_fn(lambda x, point, hard=False: jnp.where(movable, point, x))
    target = jnp.array([[0.1, 0.9]])
    compiled = jax.jit(jax.vmap(lambda row: search.generate_cf(row, pred_fn=predict, y_target=target)))
    seconds = []
    for _ in range(4):
        start = time.process_time()
        compiled(rows).block_until_ready()
        seconds.append(time.process_time() - start)
    return min(seconds[1:])


def dice_ml(layers: list, activation: str, steps: int, rows: np.ndarray, everyone: np.ndarray) -> float:
    import dice_ml
    import pandas as pd
    import torch

    names = [f"x{place}" for place in range(rows.shape[1])]
    table = pd.DataFrame(np.vstack([rows, everyone]).astype(float), columns=names)
    low, span = (
        torch.tensor(each.to_numpy(), dtype=torch.float32) for each in (table.min(), table.max() - table.min())
    )

    class Network(torch.nn.Module):
        def forward(self, values):
            values = low + values * span  # dice-ml searches min-max inputs
            for matrix, bias in layers[:-1]:
                values = getattr(torch, activation)(values @ torch.from_numpy(matrix) + torch.from_numpy(bias))
            return torch.sigmoid(values @ torch.from_numpy(layers[-1][0]) + torch.from_numpy(layers[-1][1]))

    data = dice_ml.Data(dataframe=table.assign(y=table.index % 2), continuous_features=names, outcome_name="y")
    search = dice_ml.Dice(data, dice_ml.Model(model=Network(), backend="PYT", func="ohe-min-max"), method="gradient")
    options = {"min_iter": steps, "max_iter": steps, "posthoc_sparsity_param": None}
    start = time.process_time()
    for row in range(len(rows)):
        search._generate_counterfactuals(table.iloc[[row]], 4, features_to_vary=names[:NUMBERS], **options)
    return time.process_time() - start


if __name__ == "__main__":
    name, file, activation, steps = sys.argv[1:]
    case = np.load(file)
    parts = [case[f"arr_{place}"] for place in range(len(case) - 2)]
    layers = [(parts[place], parts[place + 1]) for place in range(0, len(parts), 2)]
    run = {"jax-relax": jax_relax, "dice-ml": dice_ml}[name]
    print(run(layers, activation, int(steps), case["rows"], case["everyone"]))
