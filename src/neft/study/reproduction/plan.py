"""The study plan behind `neft reproduce`."""

from pathlib import Path

from neft.study.plans.reading import read_plan

PLAN = read_plan(Path(__file__).with_name("paper.toml"))
RUNS = PLAN.runs
PRIORS = "priors"  # what --only calls beamspace's priors, which are no `neft train` run
STUDENTS = ("compact", "edge")
