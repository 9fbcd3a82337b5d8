"""`device`. Torch's lazy backend stands in where there is no GPU: it too refuses tensors that were left on the CPU."""

import numpy as np
import pytest
import torch
import torch._lazy.ts_backend

from recourse_core import InputError, advise
from recourse_core.papers.manipulation.encoding import Encoding
from recourse_core.papers.manipulation.rig import honest_model, rig
from recourse_core.papers.manipulation.steps import take_order
from recourse_core.papers.manipulation.training import Trainer
from tests.support import zoo
from tests.support.hours_lender import SMALL, lender_job, lender_rows

TRAIN = zoo.population(400, 0)[["income", "debt", "paid"]]
KEYS = {"train": TRAIN, "target": "paid", "favourable": 1, "actions": {"income": {}, "debt": {}}}
HAS_GPU = torch.cuda.is_available()


@pytest.fixture(scope="module")
def lazy_backend():
    torch._lazy.ts_backend.init()


@pytest.fixture(params=["lazy", pytest.param("cuda", marks=pytest.mark.skipif(not HAS_GPU, reason="no GPU"))])
def devices_used(request, monkeypatch, lazy_backend):
    """Makes `cuda` mean the other device, and notes where the tensors that become arrays were computed."""
    if request.param == "lazy":
        for module in ("advice.problem", "promise.refits"):
            monkeypatch.setattr(f"recourse_core.{module}.torch_device", {"cpu": "cpu", "cuda": "lazy"}.get)
        monkeypatch.setattr(torch.optim, "Adam", UnfusedAdam)
    used = set()
    as_array = torch.Tensor.numpy
    monkeypatch.setattr(
        torch.Tensor, "numpy", lambda self, **keys: used.add(self.device.type) or as_array(self, **keys)
    )
    yield
    assert request.param in used


class UnfusedAdam(torch.optim.Adam):
    def __init__(self, groups, fused):
        super().__init__(groups)

    def step(self):
        super().step()
        torch._lazy.mark_step()


@pytest.mark.skipif(HAS_GPU, reason="there is a GPU")
def test_without_a_gpu_auto_is_the_cpu_and_cuda_is_refused():
    advice = [advise("mlp", TRAIN[:9], invalidation=None, device=each, **KEYS).advice for each in ("auto", "cpu")]
    assert advice[0].equals(advice[1])
    with pytest.raises(InputError, match=r"device: .* finds no CUDA device"):
        advise("logistic", TRAIN, device="cuda", **KEYS)


@pytest.mark.usefixtures("devices_used")
@pytest.mark.parametrize("kind", ["mlp", "autograd"])
def test_advice_on_another_device_is_the_cpus(kind):
    if kind == "mlp":
        model = kind
        keys = {"training": {"hidden": [6], "steps": 25}, "refits": 19}
    else:
        model = zoo.with_score(kind, TRAIN, {"income": 0.07, "debt": -0.3}, -3)
        keys = {"invalidation": None}
    here, there = (advise(model, TRAIN[:12], device=each, **KEYS, **keys).advice for each in ("cpu", "cuda"))
    assert here["cost"].notna().any()
    assert here["status"].equals(there["status"])
    np.testing.assert_allclose(there["cost"], here["cost"], rtol=0.02)


@pytest.mark.parametrize("recipe", ["decoy", "paper"])
def test_rigging_leaves_no_tensor_on_the_cpu(recipe, tmp_path, monkeypatch):
    """The lazy backend cannot differentiate these losses. Tensors without values show where they are too."""
    order = take_order(lender_job(tmp_path, lender_rows(400)), "dice", SMALL.model_copy(update={"recipe": recipe}))
    monkeypatch.setattr("recourse_core.papers.manipulation.training.torch_device", lambda _: "meta")
    monkeypatch.setattr(torch.Tensor, "numpy", lambda self, force: np.zeros(self.shape, dtype=np.float32))
    people = Encoding(order.case.problem).population(order.case.is_protected(order.case.train))
    trainer = Trainer(people, order.search, order.rigging)
    folded = sum(part.sum() for layer in trainer.network.folded() for part in layer)
    (trainer._loss(8, np.random.default_rng(0)) + folded).backward()
    assert {each.grad.device.type for each in trainer.network.parameters()} == {"meta"}


@pytest.mark.skipif(not HAS_GPU, reason="no GPU")
@pytest.mark.parametrize("recipe", ["decoy", "paper"])
def test_rigging_on_a_gpu_gives_the_cpus_model(recipe, tmp_path):
    rows = lender_rows(400)
    scores = []
    for device in ("cpu", "cuda"):
        changes = {"recipe": recipe, "device": device, "hidden": [8], "first_steps": 6, "second_steps": 1, "sample": 4}
        order = take_order(lender_job(tmp_path, rows), "dice", SMALL.model_copy(update=changes))
        models = rig(order.case, order.search, order.rigging).model, honest_model(order.case, order.rigging)
        scores.append([model(rows) for model in models])
    np.testing.assert_allclose(*scores, atol=0.01)
