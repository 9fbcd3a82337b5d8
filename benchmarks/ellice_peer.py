"""ElliCE's side of tradeoff.py. It runs in ElliCE's own environment, and answers each .npz path that it reads."""

import contextlib
import sys
import warnings

import ellice
import numpy as np
import pandas as pd
import torch


def network(given: dict[str, np.ndarray]) -> torch.nn.Sequential:
    layers = []
    for number in range(int(given["layers"])):
        weights = torch.tensor(given[f"weights{number}"], dtype=torch.float32)
        layer = torch.nn.Linear(*weights.shape)
        layer.weight.data = weights.T.contiguous()
        layer.bias.data = torch.tensor(given[f"biases{number}"], dtype=torch.float32)
        layers += [layer, torch.nn.ReLU()]
    return torch.nn.Sequential(*layers[:-1])


def counterfactuals(given: dict[str, np.ndarray]) -> np.ndarray:
    names = [f"x{number}" for number in range(given["train"].shape[1])]
    train = pd.DataFrame(given["train"], columns=names).assign(label=given["labels"].astype(float))
    explainer = ellice.Explainer(network(given), ellice.Data(train, "label", names), backend="pytorch", device="cpu")
    found = explainer.generate_counterfactuals(
        pd.DataFrame(given["people"], columns=names),
        features_to_vary=[names[at] for at in given["movable"]],
        robustness_epsilon=float(given["epsilon"]),
        progress_bar=False,
    )
    return found[names].to_numpy(float)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for line in sys.stdin:
        path = line.strip()
        with contextlib.redirect_stdout(sys.stderr):
            np.save(f"{path}.npy", counterfactuals(dict(np.load(path))))
        print("done", flush=True)
