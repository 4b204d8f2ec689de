"""The trainer: what it learns, what it keeps, and what it refuses."""

import errno
import math
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

import neft
from neft.codecs.onnx import MANIFEST_NAME
from neft.modelfile import ModelFile
from neft.networks.blueprint import Blueprint
from neft.networks.layers import Attention
from neft.training import batches, hardware, soap, trainer
from neft.training.folder import read_history
from neft.training.hardware import Team
from neft.training.optimisers import make_optimiser
from neft.training.recipes import RECIPES, choose_recipe

QUICK = {"ratio": 4, "samples": 1280, "batch": 32, "device": "cpu"}


@pytest.fixture(params=["resident", "pooled"])
def pools_of(request, monkeypatch):
    """Sets how many channels of four entries fill a pool, in the case that has pools."""

    def limit(channels):
        if request.param == "pooled":
            for name, value in {
                "RESIDENT_ENTRIES": 0,
                "POOL_ENTRIES": 4 * channels,
                "POOL_BLOCKS": 4,
            }.items():
                monkeypatch.setattr(batches, name, value)

    return limit


@pytest.fixture(scope="module")
def hybrid(small, tmp_path_factory):
    return neft.train(
        "hybrid", tmp_path_factory.mktemp("run") / "teacher", small, **QUICK | {"samples": 4800}
    )


def test_it_learns_and_is_scored_on_its_test_rows(hybrid, small):
    scores = neft.evaluate(hybrid, small)
    assert scores.nmse_db < -5
    assert (scores.count, scores.data) == (30, "the array (test rows)")
    assert [row.count for row in neft.compare(["dft", hybrid], small)] == [30, 30]
    assert neft.evaluate(hybrid, small, all_rows=True).count == 300


def test_paper_recipe_is_section_six():
    recipe = choose_recipe("paper", 100_000, student=False)
    assert (recipe.optimiser, recipe.batch, recipe.samples, recipe.random_phase) == ("adamw", 200, 2e7, False)
    for epoch in (0, 1, 100, 199):
        first, last = (recipe.rate_share(500 * epoch + step, 100_000) for step in (0, 499))
        assert first == last == pytest.approx((1 + math.cos(math.pi * epoch / 200)) / 2)
    assert recipe.learning_rate == 1e-4
    assert choose_recipe("paper", 100_000, student=True).learning_rate == 3e-4
    assert not recipe.stops_early([-10.0] + [-10.05] * 19)
    assert recipe.stops_early([-10.0] + [-10.05] * 20)
    assert not recipe.stops_early([-10.0] + [-10.05] * 19 + [-10.2])


def test_soap_outruns_adam():
    """A least-squares problem that is badly conditioned along turned axes, each at its best rate."""
    torch.manual_seed(0)
    inputs = torch.randn(64, 12) * torch.logspace(0, -2, 12) @ torch.linalg.qr(torch.randn(12, 12))[0]
    targets = inputs @ torch.randn(12, 12)

    def final_loss(name, rate):
        layer = torch.nn.Linear(12, 12, bias=False)
        layer.unused = torch.nn.Parameter(torch.zeros(2, 2))  # takes the slower pace of the last matrix
        recipe = replace(RECIPES["fast"], optimiser=name, learning_rate=rate)
        optimiser = make_optimiser(layer, recipe)
        for step in range(300):
            layer.zero_grad()
            (loss := (layer(inputs) - targets).square().mean()).backward()
            optimiser.step(1 - step / 300)
        return loss.item()

    soap, adam = (min(final_loss(name, rate) for rate in (0.1, 0.3, 1)) for name in ("soap", "adam"))
    assert soap < adam / 3


def test_soap_resumes_exactly_at_each_of_its_intervals(monkeypatch):
    monkeypatch.setattr(soap, "INTERVALS", {2: (1, 1), 8: (2, 4), math.inf: (3, 6)})
    gradients = torch.randn(20, 5, 7, generator=torch.Generator().manual_seed(0))

    def trained(restart):
        torch.manual_seed(0)
        layer = torch.nn.Linear(7, 5, bias=False)
        optimiser = make_optimiser(layer, RECIPES["fast"])
        for gradient in gradients:
            layer.weight.grad = gradient
            optimiser.step(1)
            if restart:
                saved, optimiser = optimiser.tensors(), make_optimiser(layer, RECIPES["fast"])
                optimiser.load_tensors(saved)
        return layer.weight

    assert torch.equal(trained(restart=True), trained(restart=False))


def test_a_key_that_attention_has_shut_out_comes_back():
    layer = Attention(4, 1, (2, 2))
    torch.nn.init.constant_(layer.position_bias, -25)
    optimiser = make_optimiser(layer, replace(RECIPES["fast"], learning_rate=0.1))
    for _ in range(100):
        optimiser.step(1)  # with no gradient, as a key of no weight gives none
    np.testing.assert_allclose(layer.position_bias.detach(), -25 * (1 - 0.1 * 0.2) ** 100, rtol=1e-4)


def test_each_epoch_shows_every_channel_once_however_it_is_shared(pools_of):
    pools_of(23)
    channels, cpu = neft.read(np.arange(100)[:, None] * np.ones(4, complex)), torch.device("cpu")
    recipe = replace(RECIPES["fast"], batch=8, random_phase=False, favour_strong=0)

    def rows(team, steps):
        source = batches.Batches(channels, Blueprint("edge", channels.layout, 4), recipe, 0, team)
        return np.concatenate([source[step][:, 0, 0, 0].real.numpy() for step in steps])

    shown = rows(Team(cpu), range(25))
    assert sorted(shown[:100]) == sorted(shown[100:]) == list(range(100))
    assert (shown[:100] != shown[100:]).mean() > 0.8
    np.testing.assert_array_equal(rows(Team(cpu), range(14, 25)), shown[112:])
    np.testing.assert_array_equal(rows(Team(cpu, 1, 2), range(25)), shown[1::2])


def test_strong_channels_are_drawn_by_their_power_however_they_are_shared(pools_of):
    pools_of(300)
    channels, cpu = neft.read(np.tile([0, 1, 9], 300)[:, None] * np.ones(4, complex)), torch.device("cpu")
    recipe = choose_recipe("fast", 900, False, batch=100, random_phase=False, favour_strong=0.5)

    def sizes(team, steps):
        source = batches.Batches(channels, Blueprint("edge", channels.layout, 4), recipe, 0, team)
        return np.concatenate([source[step][:, 0, 0, 0].real.numpy() for step in steps])

    shown = sizes(Team(cpu), range(40))
    assert [(shown == size).mean() for size in (0, 1, 9)] == pytest.approx([0, 0.1, 0.9], abs=0.015)
    np.testing.assert_array_equal(sizes(Team(cpu, 1, 2), range(14, 40)), shown[1401::2])


@pytest.mark.parametrize(("strong", "odds"), [(4, 8), (1e6, 32)])
def test_by_default_no_channel_is_starved_however_strong_the_others(strong, odds):
    channels = neft.read(np.tile([1, strong], 1 + odds)[:, None] * np.ones(4, complex))
    recipe = replace(RECIPES["fast"], batch=len(channels), random_phase=False)
    source = batches.Batches(
        channels, Blueprint("edge", channels.layout, 4), recipe, 0, Team(torch.device("cpu"))
    )
    shown = np.concatenate([source[epoch][:, 0, 0, 0].real.numpy() for epoch in range(300)])
    assert np.mean(shown > 1) == pytest.approx(odds / (1 + odds), abs=0.01)


def test_an_export_is_never_left_beside_a_newer_model(small, tmp_path):
    (tmp_path / MANIFEST_NAME).write_text("{}")
    with pytest.raises(neft.NeftError, match="holds an export"):
        neft.train("edge", tmp_path, small, **QUICK, force=True)


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_a_stopped_run_resumes_to_the_same_weights(recipe, small, stop_at, tmp_path, monkeypatch):
    options = QUICK | {"recipe": recipe}
    whole = neft.train("edge", tmp_path / "whole", small, **options)
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(trainer, "REPORT_STEPS", 3)
    for samples in (0, 200, 1280):
        with pytest.raises(KeyboardInterrupt):
            neft.train("edge", tmp_path / "run", small, **options, progress=stop_at(samples))
    with pytest.raises(neft.NeftError, match="unfinished; repeat"):
        neft.load(tmp_path / "run")
    with pytest.raises(neft.NeftError, match="other seed"):
        neft.train("edge", tmp_path / "run", small, **options, seed=1)
    with pytest.raises(neft.NeftError, match="other data"):
        neft.train("edge", tmp_path / "run", 2 * np.asarray(small), **options)
    assert neft.train("edge", tmp_path / "run", small, **options).weights_hash == whole.weights_hash
    assert read_history(tmp_path / "run/history.csv") == read_history(tmp_path / "whole/history.csv")
    assert sorted(path.name for path in (tmp_path / "run").iterdir()) == ["history.csv", "model.safetensors"]
    with pytest.raises(neft.NeftError, match="already exists"):
        neft.train("edge", tmp_path / "run", small, **options)


def test_a_full_disk_keeps_the_last_checkpoint(small, tmp_path, monkeypatch):
    def fill_disk(done, total, remark):
        def write_half(path, content):
            with path.open("wb") as file:
                file.write(content[: len(content) // 2])
            raise OSError(errno.ENOSPC, "No space left on device")

        if done >= 300:
            monkeypatch.setattr(Path, "write_bytes", write_half)

    with pytest.raises(neft.NeftError, match="No space left"):
        neft.train("edge", tmp_path, small, **QUICK, progress=fill_disk)
    assert ModelFile.read(tmp_path / "checkpoint.safetensors").training["step"] > 0
    assert len(list(tmp_path.iterdir())) == 2


def test_a_diverging_run_keeps_its_best_model(hybrid, small, tmp_path):
    with pytest.raises(neft.NeftError, match="diverged"):
        neft.train("hybrid", tmp_path, small, **QUICK, init=hybrid, learning_rate=1e6)
    assert neft.evaluate(tmp_path, small).nmse_db == pytest.approx(neft.evaluate(hybrid, small).nmse_db)


def test_distillation_pulls_each_level_towards_the_teacher(hybrid, small, tmp_path):
    def last_terms(name, **weights):
        neft.train("edge", tmp_path / name, small, **QUICK, teacher=hybrid, **weights)
        return read_history(tmp_path / name / "history.csv")[-1]

    none = {"output_weight": 0, "attention_weight": 0, "codeword_weight": 0}
    alone = last_terms("none", **none)
    for term in ("output", "attention", "codeword"):
        assert last_terms(term, **none | {f"{term}_weight": 100})[term] < alone[term]
    plain = neft.train("edge", tmp_path / "plain", small, **QUICK)
    assert plain.weights_hash == neft.load(tmp_path / "none").weights_hash


def test_fine_tuning_keeps_what_the_model_knew(hybrid, small, tmp_path):
    with pytest.warns(UserWarning, match="gained nothing"):
        neft.train("hybrid", tmp_path, small, **QUICK | {"samples": 320}, init=hybrid, learning_rate=1e-9)
    scores = [row["validation_nmse_db"] for row in read_history(tmp_path / "history.csv")]
    assert scores == pytest.approx([hybrid.model.training["validation_nmse_db"]] * len(scores), abs=0.01)


def test_the_command_says_when_a_run_gained_nothing(cli, small):
    neft.write("small.npy", small)
    command = "train edge --data small.npy --samples 640 --batch 32"
    assert "gained nothing" not in cli(f"{command} -o first")
    assert "gained nothing" in cli(f"{command} --init first --learning-rate 1e-9 -o second")


def test_a_second_writer_of_a_run_is_refused(small, tmp_path):
    def intrude(done, total, remark):
        with pytest.raises(neft.NeftError, match="Another command is writing"):
            neft.train("edge", tmp_path, small, **QUICK, force=True)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        neft.train("edge", tmp_path, small, **QUICK, progress=intrude)


def test_a_reader_of_the_history_sees_it_grow(small, tmp_path):
    """So it is never replaced, which Windows would refuse."""
    with ExitStack() as stack:
        readers = []

        def read(done, total, remark):
            if done:
                readers.append(stack.enter_context((tmp_path / "history.csv").open("rb")))

        neft.train("edge", tmp_path, small, **QUICK | {"samples": 320}, progress=read)
        assert readers[0].read() == (tmp_path / "history.csv").read_bytes()


@pytest.mark.parametrize(
    ("found", "stated", "cause"),
    [
        ("cuda", None, "2 processes here need a GPU each"),
        ("cuda", "cuda:1", "its own GPU"),
        ("mps", "mps", "cannot train on mps"),
    ],
)
def test_a_team_that_the_devices_cannot_serve_is_refused(found, stated, cause, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    monkeypatch.setattr(hardware, "choose_device", lambda name: torch.device(found))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(neft.NeftError, match=cause), hardware.joining_team(stated):
        pass


@pytest.mark.parametrize("ratio", [4, 8])
def test_a_wider_relative_is_a_better_start_than_none(ratio, hybrid, small, tmp_path):
    options = QUICK | {"samples": 640, "ratio": ratio}
    cold, warm = (
        neft.evaluate(neft.train("edge", tmp_path / name, small, **options, init=init), small).nmse_db
        for name, init in (("cold", None), ("warm", hybrid))
    )
    assert warm < cold - 0.5


@pytest.mark.parametrize(
    ("architecture", "options", "cause"),
    [
        ("edge", {"teacher": "neft-16"}, "takes channels of 1024 antennas"),
        ("edge", {"teacher": True, "ratio": 8}, "sends 16 numbers, not 8"),
        ("edge", {"teacher": True, "aligned": True}, "same --aligned"),
        ("csinet", {"teacher": True}, "share no attention maps"),
        ("edge", {"teacher": True, "split": "contiguous"}, "trained on this run's test rows"),
        ("edge", {"teacher": "dft"}, "not a trained network"),
        ("csinet", {"init": True}, "this run trains csinet"),
        ("edge", {"init": True, "ratio": 2}, "to 32 numbers"),
        ("edge", {"codeword_weight": 1}, "name a --teacher"),
        ("edge", {"ratio": 60}, "leaves 1 numbers"),
        ("edge", {"samples": 0}, "--samples must be above 0"),
        ("edge", {"samples": -5}, "--samples must be above 0"),
        ("edge", {"subbands": 1}, "give --rank too"),
        ("edge", {"rank": 2}, "--rank 2 needs as many antennas"),
        ("edge", {"rank": 1, "favour_strong": 1}, "all have one power"),
        ("edge", {"train_channels": 241}, "has 240 training rows"),
        ("edge", {"tf32": True}, "--tf32 is for NVIDIA GPUs"),
        ("edge", {"favour_strong": 2}, "--favour-strong takes 0 to 1"),
        ("edge", {"fresh": True}, "draws from a scenario"),
        ("edge", {"device": "abacus"}, "cannot use the device"),
        ("egde", {}, "Did you mean 'edge'"),
        ("pca", {}, "is not an option of pca"),
    ],
)
def test_mistakes_are_named_and_leave_nothing(architecture, options, cause, hybrid, small, tmp_path):
    options = {
        key: hybrid if key in ("teacher", "init") and value is True else value
        for key, value in options.items()
    }
    with pytest.raises(neft.NeftError, match=cause):
        neft.train(architecture, tmp_path / "run", small, **QUICK | options)
    assert not (tmp_path / "run").exists()


def test_a_network_too_large_for_memory_is_refused(tmp_path):
    with pytest.raises(neft.NeftError, match="GB to train"):
        neft.train("neft", tmp_path, neft.scenario("wideband", antennas=4096, subcarriers=128))


def test_training_for_bits_with_taps_on_fresh_wideband_channels(tmp_path):
    scenario = neft.scenario("wideband", antennas=40, user_antennas=2, subcarriers=8)
    codec = neft.train("edge", tmp_path, scenario, bits=90, taps=3, aligned=True, fresh=True, samples=256)
    assert codec.model.training["train_channels"] == 256
    scores = neft.evaluate(tmp_path, count=20)
    assert (scores.bits, scores.quantisation, scores.data) == (90, "trained for bits", "wideband")


def test_taps_that_miss_the_channel_are_refused(tmp_path):
    band = 1 + 3 * np.exp(-2j * np.pi * np.arange(16) * 8 / 16)  # nine tenths of its power are in tap 8
    channels = band[:, None, None] * np.random.default_rng(0).normal(size=(20, 1, 1, 8))
    with pytest.raises(neft.NeftError, match="--taps 4 keeps only 10% of the power"):
        neft.train("edge", tmp_path, channels, taps=4)


def test_bf16_is_used_only_on_request(small, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    plain, off, on = (
        neft.train("neft", tmp_path / str(bf16), small, **QUICK | {"samples": 320}, bf16=bf16).model
        for bf16 in (None, False, True)
    )
    assert plain.weights_hash == off.weights_hash != on.weights_hash
    assert on.training["validation_nmse_db"] == pytest.approx(off.training["validation_nmse_db"], abs=0.3)


def linear(height, width, numbers):
    """So small that it compiles in seconds."""
    image = 2, height, width
    encoder = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(math.prod(image), numbers))
    decoder = torch.nn.Sequential(torch.nn.Linear(numbers, math.prod(image)), torch.nn.Unflatten(1, image))
    return torch.nn.ModuleDict({"encoder": encoder, "decoder": decoder})


@pytest.mark.skipif(not shutil.which("g++"), reason="there is no C++ compiler")
@pytest.mark.filterwarnings("error:Training goes on")
def test_compiling_gives_the_same_result_and_may_fail(small, tmp_path):
    def train(name, compile):
        return neft.train(linear, tmp_path / name, small, **QUICK, recipe="adam", compile=compile).model

    eager, compiled = train("eager", False), train("compiled", True)
    assert compiled.weights_hash != eager.weights_hash  # its sums run in another order
    np.testing.assert_allclose(
        compiled.tensors["decoder.0.weight"], eager.tensors["decoder.0.weight"], atol=1e-4
    )
    broken = {"cpp.cxx": (None, "no-such-compiler"), "force_disable_caches": True}
    with torch._inductor.config.patch(broken), pytest.warns(UserWarning, match="without compiling"):
        assert train("failed", True).weights_hash == eager.weights_hash


def test_two_processes_agree_with_one_and_resume_after_a_kill(small, tmp_path):
    neft.write(tmp_path / "small.npy", small)
    options = {
        "ratio": 4,
        "samples": 1920,
        "batch": 32,
        "recipe": "adam",
        "learning_rate": 3e-4,
        "device": "cpu",
    }
    neft.train("edge", tmp_path / "one", small, **options, bf16=False)
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--standalone",
        "--local-addr=127.0.0.1",
    ]
    command += ["-m", "neft", "train", "edge", "--data", "small.npy", "-o", "two", "--no-bf16"]
    command += [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    job = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL)
    history = tmp_path / "two/history.csv"
    while job.poll() is None and not (history.exists() and len(read_history(history)) > 2):
        time.sleep(0.01)
    psutil.Process(job.pid).children()[-1].kill()
    assert job.wait(timeout=60) != 0
    assert (tmp_path / "two/checkpoint.safetensors").exists()
    resumed = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True, timeout=120)
    assert resumed.stdout.count("Wrote the model") == 1
    for one, two in zip(read_history(tmp_path / "one/history.csv"), read_history(history), strict=True):
        assert two == pytest.approx(one, abs=5e-3)
    one, two = (neft.load(tmp_path / name).model.tensors["decoder.0.weight"] for name in ("one", "two"))
    np.testing.assert_allclose(two, one, atol=3e-4)
