"""The shipped models, against their records, the paper and outside channels."""

import json
from pathlib import Path

import numpy as np
import pytest

import neft
from neft.catalog import PRETRAINED
from neft.channels.precoders import Precoders
from neft.study.reproduction.plan import PLAN, RUNS
from neft.study.reproduction.published import PUBLISHED
from neft.study.reproduction.results import RECORDED

FLOORS_DB = {"neft-aligned-64": -55, "edge-aligned-64": -50, "edge-64bit": -32}
BASELINES = [run for run in RUNS.values() if run.architecture in ("csinet", "extendnlnet", "crnet")]
FOR_PRECODERS = [name for name, run in RUNS.items() if run.group == "precoders"]


@pytest.mark.parametrize("name", sorted(PRETRAINED.keys() - FOR_PRECODERS))
def test_a_model_scores_what_its_planned_run_recorded(name):
    codec, run = neft.load(name), RUNS[name]
    training = codec.model.training
    validation = neft.scenario("paper").splits().validation.sample(1000)
    assert neft.evaluate(codec, validation).nmse_db == pytest.approx(training["validation_nmse_db"], abs=0.05)
    assert training["command"].split() == ["neft", *run.arguments]
    assert training["train_channels"] == 100_000
    for role, source in (("teacher", run.teacher), ("init", run.init)):
        assert (role in training) == bool(source)
        if source in PRETRAINED:
            assert training[role]["weights_hash"] == neft.load(source).weights_hash
    recorded = json.loads(RECORDED.read_bytes())[name]
    assert min(row["validation_nmse_db"] for row in recorded["history"]) == training["validation_nmse_db"]
    if run not in BASELINES:
        assert recorded["nmse_db"] < (FLOORS_DB.get(name) or PUBLISHED[name].nmse_db - 6)


def test_every_planned_run_is_recorded_and_every_planned_model_ships():
    assert json.loads(RECORDED.read_bytes()).keys() == RUNS.keys() - FOR_PRECODERS
    assert PRETRAINED.keys() == {name for name, run in RUNS.items() if run.group in ("model", "precoders")}


@pytest.fixture(scope="module")
def uma_rows():
    channels = neft.scenario("uma").splits().validation.take(slice(256))
    return Precoders(1, 13).rows(np.asarray(channels))


def sgcs(codec, rows):
    return np.mean(np.abs(np.vecdot(rows, codec.decode(codec.encode(rows)))) ** 2)


@pytest.mark.parametrize("rows", ["uma_rows", "outside_data"])
@pytest.mark.parametrize(("bits", "lead"), [(64, 0.02), (128, 0), (256, 0)])
def test_a_precoder_network_leads_the_searching_codebook(bits, lead, rows, request):
    rows = request.getfixturevalue(rows)
    if isinstance(rows, Path):
        rows = np.load(rows / "uma_precoders.npy")
    codec = neft.load(f"subband-{bits}bit", like=neft.read(rows, ports="8x2"))
    assert codec.bits == bits
    assert codec.model.training["command"] == RUNS[codec.name].command
    assert sgcs(codec, rows) > sgcs(neft.load("etype2", bits, ports="8x2", subcarriers=13), rows) + lead


def test_a_precoder_network_refuses_what_it_was_not_trained_for():
    for options, cause in (
        ({"rank": 2}, "rank 1"),
        ({"subbands": 4}, "13 subbands"),
        ({"ports": "4x4"}, "8x2"),
    ):
        with pytest.raises(neft.NeftError, match=cause):
            neft.load("subband-64bit", **options)


def test_each_baseline_had_the_time_of_its_neft_and_its_better_recipe():
    recorded = json.loads(RECORDED.read_bytes())

    def seconds(name):
        return sum(recorded[stage]["cpu_seconds"] for stage in PLAN.selected([name], 1).runs)

    baselines = [run for run in BASELINES if run.group == "model"]
    assert baselines
    for run in baselines:
        assert seconds(run.name) > 0.95 * seconds(f"neft-{run.options['ratio']}")
        pilots = {name: recorded[f"{run.architecture}-16-pilot-{name}"] for name in ("fast", "adam")}
        best = min(pilots, key=lambda name: pilots[name]["history"][-1]["validation_nmse_db"])
        assert neft.load(run.name).model.training["recipe"]["name"] == best


def test_the_package_stays_small():
    assert 0 < sum(path.stat().st_size for path in PRETRAINED.values()) < 40e6


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_neft_16_restores_outside_channels_at_any_scale(scale, outside_data):
    true = scale * np.load(outside_data / "quadriga_los.npz")["channels"].astype(complex)
    codec = neft.load("neft-16")
    payloads = codec.encode(true)
    assert len(payloads[0]) == 4 * 128
    assert 20 * np.log10(np.linalg.norm(codec.decode(payloads) - true) / np.linalg.norm(true)) < -35


def test_attention_maps_are_distributions():
    maps = neft.load("neft-16").attention_maps(neft.simulate("paper", count=3))
    assert {name: weights.shape for name, weights in maps.items()} == {
        "encoder 1": (3, 2, 64, 64),
        "encoder 2": (3, 4, 16, 16),
        "decoder 1": (3, 4, 16, 16),
        "decoder 2": (3, 2, 64, 64),
    }
    for weights in maps.values():
        np.testing.assert_allclose(weights.sum(-1), 1, atol=1e-5)
