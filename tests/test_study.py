"""A plan becomes runs, and the runs one report, whatever fails or is cut off."""

import csv
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import neft
from neft.errors import NeftError
from neft.study.plans import stamps
from neft.study.plans.grounds import open_grounds
from neft.study.plans.reading import read_plan
from neft.study.plans.running import run_study
from neft.study.plans.schedule import Schedule

NETWORKS = """
import os, time
from torch import nn

WIDE = 2

def linear(height, width, numbers, bias=True):
    size, network = WIDE * height * width, nn.Module()
    network.encoder = nn.Sequential(nn.Flatten(), nn.Linear(size, numbers, bias))
    network.decoder = nn.Sequential(nn.Linear(numbers, size), nn.Unflatten(1, (2, height, width)))
    return network

def broken(height, width, numbers):
    raise RuntimeError("a slip")

def stalling(restored, true):
    if os.path.exists("stall") and os.path.exists("out/runs/mine-near-32bit/checkpoint.safetensors"):
        open("stalled", "w").close()
        time.sleep(60)
    return (restored - true).abs().square().mean()
"""
NEAR = '[data.near]\nsource = "paper"\nantennas = 16\n'


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "study_networks", raising=False)
    monkeypatch.setattr("neft.cli.output.LOG_SECONDS", np.inf)
    Path("study_networks.py").write_text(NETWORKS)

    def plan(text):
        Path("plan.toml").write_text(text)
        return "plan.toml"

    return plan


def test_models_spread_over_data_budgets_and_seeds(write):
    plan = read_plan(
        write("""
        data = ["paper", "mimo"]
        bits = [64, 128]
        seeds = [0, 1]
        [training]
        samples = 10
        [models]
        Pupil = { architecture = "edge", teacher = "Big", learning-rate = 0.5 }
        Big = { architecture = "hybrid", quantise = "after", samples = 20 }
        Once = { architecture = "neft", data = "mimo", bits = 32, seeds = [7], settings = { a = [1, 2] } }
        PCA = "pca"
        """)
    )
    labels = [run.label for run in plan.runs.values()]
    assert [labels.count(label) for label in ("Pupil", "Big", "Once", "PCA")] == [8, 4, 1, 2]
    assert plan.runs["pupil-mimo-128bit-seed-1"].command == (
        "neft train edge --data mimo --samples 10 --teacher ./big-mimo-seed-1 --learning-rate 0.5 "
        "--bits 128 --seed 1 -o pupil-mimo-128bit-seed-1"
    )
    assert next(iter(plan.runs)) == "big-paper"
    assert plan.runs["big-paper"].budgets == plan.runs["pca-mimo"].budgets == (64, 128)
    assert "--settings 'a=[1, 2]'" in plan.runs["once-seed-7"].command


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bit = [64]\ncodecs = ['dft']", "no key 'bit'. Did you mean 'bits'"),
        ("[models.NEFT]\nsampels = 5", r"\[models.NEFT\] has no key 'sampels'. Did you mean 'samples'"),
        ("[training]\nlearning_rat = 5\n[models.NEFT]", "Did you mean 'learning_rate'"),
        ("[models.NEFT]\ncount = 5", "belongs to the top level"),
        ("models = ['neft']\n[data.a]\nsource = 'paper'\nantenas = 8", "Did you mean 'antennas'"),
        ("models = ['neft']\n[scoring]\nlink_snr = 10", "Did you mean 'link_snrs'"),
        ("models = ['neft']\n[scoring]\ndelay = 1", "needs tracks"),
        ("models = ['neft', 'crnt']", "the model crnt.*Did you mean 'crnet'"),
        ("models = ['neft']\ncodecs = ['dfft']", "Did you mean 'dft'"),
        ("models = ['neft']\ndata = 'multipat'", "Did you mean 'multipath'"),
        ("[models.NEFT]\nsamples = 'many'", "the model NEFT: --samples"),
        ("[models.NEFT]\nteacher = 'nobody'", "Unknown codec 'nobody'"),
        ("[models.A]\narchitecture = 'study_networks:linear'\nsettings = { bais = false }", "bais"),
        ("[models.NEFT]\nloss = 'study_networks:absent'", "Cannot load"),
        ("[models.NEFT]\ninit = 'Edge'\n[models.Edge]\ninit = 'NEFT'", "break the circle"),
        ("[models]\n'a b' = 'neft'\n'a-b' = 'edge'", "share a folder"),
        ("[models.PCA]\nseeds = [1]", "fitted, has no key 'seeds'"),
        ("seeds = 3\nmodels = ['neft']", r"such as \[0, 1, 2\]"),
        ("bits = [64]", "nothing to compare"),
        ("bits = [64", "not valid TOML"),
    ],
)
def test_a_mistake_gets_one_line_before_any_training(write, text, message):
    with pytest.raises(NeftError, match=rf"^plan\.toml[^\n]*{message}[^\n]*$"):
        run_study(write(text), "out")
    assert not Path("out").exists()


def test_the_example_passes_every_check_that_comes_before_training(write):
    plan = read_plan(Path(__file__).parents[1] / "examples" / "study.toml")
    Schedule(plan, open_grounds(plan), Path("runs"))
    assert {run.architecture for run in plan.runs.values()} == {"my_network:Dense", "neft", "crnet", "pca"}


def test_all_are_scored_on_a_files_test_rows_and_a_change_is_noticed(write, cli, runs_in_process):
    values = np.asarray(neft.simulate("multipath", 100, antennas=16))
    np.save("site.npy", values)
    write("data = 'site.npy'\nbits = [2, 64]\nmodels = ['pca']\n[codecs]\n'=DFT' = 'dft'")
    rows = json.loads(cli("study plan.toml -o out --json"))
    assert [(row["label"], row["scores"] and row["scores"]["count"]) for row in rows] == [
        *[("pca", None), ("pca", 10)],
        *[("=DFT", None), ("=DFT", 10)],
    ]
    assert rows[1]["scores"]["nmse_db"] == neft.evaluate("out/runs/pca-site-npy", "site.npy", 64).nmse_db
    assert "'=DFT,not met" in Path("out/scores-on-site-npy.csv").read_text("utf-8-sig")
    np.save("site.npy", values[::-1])
    assert "another data set; pass --force" in cli("study plan.toml -o out", 2)
    assert json.loads(cli("study plan.toml -o out --json --force")) != rows
    Path("other").mkdir()
    Path("other/report.html").write_text("mine")
    assert "already exists" in cli("study plan.toml -o other", 2)


def test_codecs_alone_are_scored_under_each_stress(write):
    study = run_study(write(f"bits = [2, 64]\ncodecs = ['dft']\n{NEAR}[scoring]\nnoise_snr = [0, 30]"), "out")
    noisy, clean = study.tables[0].rows
    assert (noisy[:2], clean[:2]) == (["dft; noise at 0 dB", "not met"], ["dft; noise at 30 dB", "not met"])
    assert clean[2] < noisy[2] - 3


def test_the_imports_that_a_network_uses_count_as_its_code(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def code(imports):
        (tmp_path / "imports_blocks.py").write_text(f"{imports}\ndef network():\n    return Block()\n")
        return stamps.own_code("imports_blocks:network")

    assert code("from a import Block") == code("from a import Block, Other") != code("from b import Block")


def test_only_the_code_that_a_network_leads_to_counts_as_its_own(write):
    sys.path.append(str(Path.cwd()))
    before = stamps.own_code("study_networks:linear")
    Path("study_networks.py").write_text(NETWORKS.replace("a slip", "another") + "# a remark")
    assert stamps.own_code("study_networks:linear") == before
    Path("study_networks.py").write_text(NETWORKS.replace("WIDE = 2", "WIDE = 3"))
    assert stamps.own_code("study_networks:linear") != before


def test_a_killed_study_resumes_to_the_same_table_and_a_failed_run_loses_no_other(write, cli):
    mine = {
        "samples": 1280,
        "train_channels": 640,
        "batch": 64,
        "ratio": 4,
        "loss": "study_networks:stalling",
    }
    settings = "\n".join(f"{key} = {json.dumps(value)}" for key, value in mine.items())
    text = f"bits = 32\ncount = 50\n{NEAR}[models.Mine]\narchitecture = 'study_networks:linear'\n{settings}\n"
    write(text)
    Path("stall").touch()
    study = subprocess.Popen([sys.executable, "-m", "neft", "study", "plan.toml", "-o", "out"])
    while not Path("stalled").exists():
        assert study.poll() is None
        time.sleep(0.05)
    [worker] = psutil.Process(study.pid).children()
    study.send_signal(getattr(signal, "SIGKILL", signal.SIGTERM))
    study.wait()
    for _ in range(200):  # an orphan that has ended stays listed until the system reaps it
        if not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE:
            break
        time.sleep(0.05)
    else:
        pytest.fail("The run outlived its study.")
    Path("stall").unlink()

    write(text + "[models.Bad]\narchitecture = 'study_networks:broken'\n[models.Edge]\nteacher = 'Bad'")
    assert "bad-near-32bit failed: RuntimeError: a slip. 1 more" in cli("study plan.toml -o out", 2)
    with Path("out/scores-on-near.csv").open(encoding="utf-8-sig") as file:
        errors = {row["Model"]: row["NMSE, dB"] for row in csv.DictReader(file)}
    near = neft.scenario("paper", antennas=16)
    unbroken = neft.train("study_networks:linear", "whole", near, bits=32, **mine)
    assert float(errors.pop("Mine")) == pytest.approx(
        neft.evaluate(unbroken, near, count=50).nmse_db, abs=1e-4
    )
    assert errors == {"Bad": "failed", "Edge": "failed"}
    assert "It needs bad-near-32bit" in Path("out/report.html").read_text("utf-8")
