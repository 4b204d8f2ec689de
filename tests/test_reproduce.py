"""The plan of runs, and the command that carries it out."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest

from neft.study.reproduction import paper, plan, results
from neft.study.reproduction.published import PUBLISHED
from neft.study.reproduction.results import RECORDED


def select(patterns, budget=1):
    return plan.PLAN.selected(patterns, budget).runs.values()


def test_the_plan_covers_the_paper_on_under_half_of_its_samples():
    assert plan.RUNS.keys() >= PUBLISHED.keys()
    for run in plan.RUNS.values():  # its teacher's samples count too
        assert sum(each.samples for each in select([run.name])) <= 10_000_000


def test_each_stage_of_a_model_starts_from_the_one_before():
    stages = [run for run in select(["edge-16"]) if run.architecture == "edge"]
    assert [run.group for run in stages] == ["stage", "stage", "stage", "model"]
    assert [run.init for run in stages] == [stages[0].teacher, *(run.name for run in stages[:-1])]


def test_a_selection_brings_its_teachers_and_scales_every_budget():
    runs = {run.name: run.samples for run in select(["compact-16-f*"], 0.5)}
    assert runs == {name: plan.RUNS[name].samples // 2 for name in ("neft-16", "compact-16-full")}


def test_ablations_are_averaged_over_seeds_and_compared_with_the_runs_that_have_no_teacher():
    recorded = results.gather(plan.PLAN.selected(["edge-64-full*", "edge-64-no-teacher*"]), [], None)
    [table] = [table for table in paper.tables(recorded) if "ablations" in table.title]
    rows = {row[0]: row[2:] for row in table.rows}
    full, alone = ([recorded[name].nmse_db for name in recorded if kind in name] for kind in ("full", "no-t"))
    seeds, (mean, deviation), *rest = rows["edge-64-full"]
    assert (seeds, mean, deviation) == pytest.approx((3, np.mean(full), np.std(full, ddof=1)))
    assert rest == pytest.approx([np.mean(alone) - np.mean(full), -15.65, 4.9])
    assert rows["edge-64-no-teacher"][2:] == [None, -10.75, None]


def test_shipped_models_are_scored_afresh_beside_the_paper(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "PLAN", replace(plan.PLAN, count=1000))
    monkeypatch.setattr(paper, "ATTENTION_CHANNELS", 10)
    cli("reproduce --only neft-16 -o out")
    with (tmp_path / "out/table-ii-neft-and-the-baselines.csv").open(encoding="utf-8-sig") as file:
        [row] = csv.DictReader(file)
    recorded = json.loads(RECORDED.read_bytes())["neft-16"]["nmse_db"]
    assert float(row["NMSE, dB"]) == pytest.approx(recorded, abs=1)
    assert row["Published, dB"] == "-31.14"
    assert float(row["Gain in [0, 1], dB"]) == pytest.approx(-31.14 - float(row["NMSE in [0, 1], dB"]))
    assert 12 < float(row["Gain in [0, 1], dB"]) < 14
    assert {"attention.pdf", "tradeoff.png", "report.html"} <= {path.name for path in tmp_path.glob("out/*")}
    assert "already exists" in cli("reproduce --only neft-16 -o out", 2)
    assert "Did you mean" in cli("reproduce --only neft16", 2)


def test_training_runs_teachers_first_and_is_not_repeated(cli, runs_in_process, tmp_path, monkeypatch):
    runs = {}
    for name, source in {"hybrid-64": None, "edge-64": "hybrid-64"}.items():
        needs = dict.fromkeys(["teacher", "init"], source) if source else {}
        options = {"ratio": 64, "samples": 64, "train_channels": 200, **needs}
        runs[name] = replace(plan.RUNS[name], options=options, needs=needs)
        monkeypatch.setitem(plan.RUNS, name, runs[name])
    monkeypatch.setattr(plan, "PLAN", replace(plan.PLAN, runs=runs, count=50))
    cli("reproduce --train --only edge-64 -o out")
    written_results = json.loads((tmp_path / "out/results.json").read_bytes())
    assert "codeword" in written_results["edge-64"]["history"][-1]
    assert (tmp_path / "out/losses.pdf").exists()
    model = tmp_path / "out/runs/hybrid-64/model.safetensors"
    written = model.stat().st_mtime_ns
    monkeypatch.setattr(paper, "plots", lambda *_: [])
    cli("reproduce --train --only hybrid-64 -o out")
    assert model.stat().st_mtime_ns == written
    assert "another budget" in cli("reproduce --train --only edge-64 --budget 2 -o out", 2)


def test_the_priors_are_remade_once_for_a_budget(cli, monkeypatch):
    shares = []

    def remake(folder, progress, share):
        shares.append(share)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "a.safetensors").touch()

    monkeypatch.setattr("neft.training.priors.remake", remake)
    for _ in range(2):
        assert "a.safetensors" in cli("reproduce --train --only priors --budget 0.5")
    assert "another budget" in cli("reproduce --train --only priors", 2)
    assert "pass --train" in cli("reproduce --only priors", 2)
    assert shares == [0.5]
