"""The commands, as users type them."""

import json
import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import neft
from neft.channels import samples
from neft.modelfile import ModelFile


def imported_by(command, folder):
    program = "import atexit, sys, neft.cli; atexit.register(lambda: print(*sys.modules)); neft.cli.main()"
    done = subprocess.run(
        [sys.executable, "-c", program, *command.split()], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1].split()


def test_light_commands_import_nothing_heavy(cli, tmp_path):
    cli("simulate paper -n 3 -o h.npy")
    assert "numpy" not in imported_by("--help", tmp_path)
    for command in ("list", "encode geometric h.npy -o h.csi --bits 64", "decode h.csi -o back.npy"):
        assert "torch" not in imported_by(command, tmp_path)


@pytest.mark.parametrize(("codec", "size"), [("neft-16", 512), ("edge-64bit", 8), ("geometric --bits 61", 8)])
def test_a_file_round_trips_through_a_stream(codec, size, cli, tmp_path):
    for name, count in (("few", 10), ("more", 30)):
        cli(f"simulate paper -n {count} -o {name}.npy")
        assert "NMSE -" in cli(f"encode {codec} {name}.npy -o {name}.csi")
    assert (tmp_path / "more.csi").stat().st_size - (tmp_path / "few.csi").stat().st_size == 20 * size
    cli("decode more.csi -o back.npy")
    true, restored = np.load("more.npy"), np.load("back.npy")
    assert restored.shape == (30, 1024)
    assert np.linalg.norm(restored - true) < 0.04 * np.linalg.norm(true)


def test_a_trained_model_is_named_at_decoding_and_scored_on_test_rows(cli):
    cli("simulate paper --antennas 32 -n 60 -o a.npy")
    cli("simulate paper --antennas 32 -n 40 -o b.npy --seed 1")
    for seed in (0, 1):
        cli(f"train edge --data a.npy b.npy --samples 64 --seed {seed} -o run{seed}")
    cli("train pca --data *.npy -o basis")
    assert "10 test rows" in cli("evaluate run0 basis dft --data a.npy b.npy")
    assert "with --data" in cli("evaluate run0", 2)
    cli("encode run0 a.npy -o a.csi")
    assert "--model" in cli("decode a.csi -o back.npy", 2)
    assert "other weights" in cli("decode a.csi -o back.npy --model run1", 2)
    cli("decode a.csi -o back.npy --model run0/model.safetensors")
    [described] = json.loads(cli("list run0 --json"))
    assert described["command"] == "neft train edge --data a.npy b.npy --samples 64 --seed 0 -o run0"


def test_an_unmet_budget_leaves_the_rest_running(cli):
    rows = json.loads(cli("evaluate neft-16 dft --bits 4 --bits 512 --bits 5000 --bits 6000 -n 8 --json"))
    assert [(row["codec"], row["bits"]) for row in rows[:3]] == [
        ("neft-16", 4),
        ("neft-16", 512),
        ("neft-16", 4096),
    ]
    assert "smallest budget" in rows[0]["reason"]
    assert [row["quantisation"] for row in rows[1:3]] == ["quantised after training", "float32"]
    assert rows[2]["nmse_db"] < rows[1]["nmse_db"] < -5


def test_list_counts_networks_that_have_no_weights(cli):
    listed = {each["name"]: each for each in json.loads(cli("list neft-16 edge-8 geometric --json"))}
    assert (listed["neft-16"]["parameters"], listed["neft-16"]["bits"]) == (542_524, 4096)
    assert (listed["edge-8"]["numbers"], listed["edge-8"]["pretrained"]) == (256, False)
    assert listed["geometric"]["macs"] is None


def test_demo_writes_its_report(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("neft.study.demo.CHANNELS", 20)
    for name in "canyon", "uma":
        monkeypatch.setattr(samples, name, partial(getattr(samples, name)().sample, 3))
    shown = cli("demo --report demo.html")
    assert all(part in shown for part in ("neft-16", "street canyon", "etype2"))
    assert (tmp_path / "demo.html").read_text().count("data:image/png") >= 4


def test_bench_times_both_halves(cli):
    timings = json.loads(cli("bench edge-64bit dft --no-onnx --seconds 0.01 --json"))
    assert [(each["runtime"], each["half"]) for each in timings] == [
        (runtime, half) for runtime in ("torch", "numpy") for half in ("encoder", "decoder")
    ]
    assert all(0 < each["median_us"] <= each["p99_us"] for each in timings)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("evaluate neft16", "Did you mean 'neft-16'"),
        ("evaluate dft --data papr", "Did you mean 'paper'"),
        ("evaluate neft-16 --data narrow.npy", "1024 antennas, but narrow.npy has 32"),
        ("evaluate neft-16 --data nan.npy", "Row 2 of nan.npy"),
        ("evaluate pca", "neft train pca"),
        ("evaluate dft --bits -3", "--bits takes"),
        ("evaluate dft --data narrow.npy --antennas 8", "not an option of a file"),
        ("evaluate cut.safetensors", "damaged"),
        ("evaluate altered.safetensors", "damaged"),
        ("evaluate foreign.safetensors", "not a neft model"),
        ("evaluate missing/run", "no model file or folder"),
        ("encode geometric narrow.npy -o out.csi --bits 3", "smallest budget"),
        ("encode neft-16 nan.npy -o out.csi", "Row 2 of nan.npy"),
        ("decode narrow.npy -o out.npy", "not a neft stream"),
        ("simulate paper -o narrow.npy", "already exists"),
        ("train edge --data nan.npy -o out", "Row 2 of nan.npy"),
        ("export geometric -o out", "Only trained networks"),
        ("simulate paper", "--output"),
        ("encode dft narrow.npy -o .", "is a folder"),
        ("simulate paper -o narrow.npy/h.npy", "is a file"),
        ("simulate paper -o a.npy -n 2 --count=3", "--count is given twice"),
        ("encode dft narrow.npy -o out.csi --bits 64 --bits 128", "--bits is given twice"),
        ("train edge -o out --compile --no-compile", "--compile is given twice"),
        ("train pca -o out --bits 64", "serves every budget"),
        ("evaluate dft:effort=2", "not an option of dft"),
        ("evaluate etype2:combination=1,combination=2", "given twice"),
        ("encode dft narrow.npy -o out.csi --device cuda", "runs on the CPU"),
        ("encode dft narrow.npy -o out.csi --rank 2", "lower the rank"),
        ("evalute", "evaluate"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(command, cause, cli, tmp_path):
    np.save("narrow.npy", np.ones((12, 32), complex))
    np.save("nan.npy", np.ones((12, 1024), complex) * np.where(np.arange(12) == 2, np.nan, 1)[:, None])
    ModelFile("pca", {"tx": 4}, {}, {"basis": np.ones(100)}).write(tmp_path / "whole.safetensors")
    whole = (tmp_path / "whole.safetensors").read_bytes()
    (tmp_path / "cut.safetensors").write_bytes(whole[:-9])
    (tmp_path / "altered.safetensors").write_bytes(whole[:-9] + b"\1" + whole[-8:])
    save_file(load_file("whole.safetensors"), "foreign.safetensors")
    before = set(tmp_path.iterdir())
    assert cause in cli(command, 2)
    assert set(tmp_path.iterdir()) == before


def test_decoding_gives_back_the_files_own_phase_convention_and_layout(cli):
    true = np.asarray(neft.simulate("paper", 4)).conj()
    np.save("h.npy", true)
    cli("encode edge-64bit h.npy -o h.csi --conjugate --carrier 7e9")
    cli("decode h.csi -o back.npz")
    assert np.linalg.norm(np.load("back.npz")["channels"] - true) < 0.04 * np.linalg.norm(true)
    assert neft.read("back.npz", conjugate=True).layout.carrier == 7e9


def test_redirected_output_survives_a_code_page_without_our_symbols():
    command = [sys.executable, "-m", "neft", "evaluate", "dft", "--data", "wideband", "-n", "2"]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 0, done.stderr
    assert b"dft" in done.stdout


def test_a_folder_named_like_a_built_in_codec_is_not_guessed_at(cli):
    cli("train pca --antennas 8 --samples 100 -o dft")
    assert "write ./dft" in cli("evaluate dft", 2)
    assert "paper" in cli("evaluate ./dft -n 4 --bits 32")


def test_load_takes_its_shape_from_options_or_channels():
    channels = neft.simulate("planar", count=2)
    assert neft.load("dft", like=channels).layout == channels.layout
    assert neft.load("dft", array="16x4", subcarriers=3).layout == neft.Layout(64, 1, 3, (16, 4))
    with pytest.raises(neft.NeftError, match="has 512 antennas"):
        neft.load("neft-16", antennas=512)
