"""A GPU gives what a CPU gives. These are skipped where there is none."""

import numpy as np
import pytest
import torch

import neft
from neft.training.folder import read_history

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")

QUICK = {"ratio": 4, "samples": 3200, "batch": 32}


def scores(folder):
    return [row["validation_nmse_db"] for row in read_history(folder / "history.csv")]


@pytest.mark.parametrize("architecture", ["neft", "hybrid"])
def test_a_gpu_follows_the_cpu_through_a_resume(architecture, small, stop_at, tmp_path):
    """With Adam at a low rate, so that differences in rounding do not grow."""
    options = QUICK | {"recipe": "adam", "learning_rate": 3e-4, "bf16": False}
    neft.train(architecture, tmp_path / "cpu", small, **options, device="cpu")
    with pytest.raises(KeyboardInterrupt):
        neft.train(architecture, tmp_path / "gpu", small, **options, progress=stop_at(1600))
    neft.train(architecture, tmp_path / "gpu", small, **options)
    assert scores(tmp_path / "gpu") == pytest.approx(scores(tmp_path / "cpu"), abs=0.05)
    assert scores(tmp_path / "gpu")[-1] < scores(tmp_path / "gpu")[0] - 0.5


@pytest.mark.parametrize(
    ("architecture", "options"),
    [("neft", {}), ("hybrid", {}), ("edge", {"aligned": True, "bits": 80})],
)
def test_the_fast_recipe_learns_as_much_as_on_a_cpu(architecture, options, small, tmp_path):
    for device in ("cpu", "cuda"):
        codec = neft.train(architecture, tmp_path / device, small, **QUICK, **options, device=device)
    assert min(scores(tmp_path / "cuda")) < 0.8 * min(scores(tmp_path / "cpu")) < 0
    assert neft.evaluate(codec, small).nmse_db < 0.5 * min(scores(tmp_path / "cpu"))


@pytest.mark.parametrize("name", ["neft-16", "edge-aligned-64", "edge-64bit"])
def test_a_gpu_decodes_as_a_cpu_does(name):
    channels, on_cpu, on_gpu = neft.simulate("paper", count=500), neft.load(name), neft.load(name)
    on_gpu.module.to("cuda")
    payloads = on_gpu.encode(channels)
    restored = on_cpu.decode(payloads)
    assert np.linalg.norm(on_gpu.decode(payloads) - restored) < 1e-4 * np.linalg.norm(restored)
    expected = neft.evaluate(on_cpu, channels).nmse_db
    assert neft.evaluate(on_gpu, channels).nmse_db == pytest.approx(expected, abs=0.05)
