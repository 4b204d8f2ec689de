import contextlib
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest
from hypothesis import settings

import neft
from neft.cli import main
from neft.study.plans import schedule, worker

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def outside_data():
    """The folder of channels made by other people's software, which is not part of the repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the outside channels in ../shared/data are absent")
    return folder


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs `neft` in this process, in an empty folder, and gives its standard output."""
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        with pytest.raises(SystemExit) as stopped:
            main(shlex.split(command))
        output, errors = capsys.readouterr()
        assert stopped.value.code == status, errors
        if status == 2:
            assert errors.count("\n") == 1
            return errors
        return output

    return run


@pytest.fixture(scope="session")
def run_page():
    """Runs every python and sh block of a page, top to bottom, in a folder with a copy of the examples."""

    def run_line(line):
        words = shlex.split(line, comments=True)
        if words[:1] == ["neft"] and not {">", "|", "&&"} & set(words):
            with pytest.raises(SystemExit, match=r"^0$"):
                main(words[1:])  # in this process, which saves importing torch for each line
        else:
            subprocess.run(f'PATH="{Path(sys.executable).parent}:$PATH"; {line}', shell=True, check=True)

    def run(page, folder):
        shutil.copytree(Path(__file__).parents[1] / "examples", folder / "examples")
        names, text = {"__name__": "example"}, page.read_text("utf-8")
        with contextlib.chdir(folder):
            for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
                if language == "python":
                    exec(compile(code, page.name, "exec"), names)
                    continue
                for line in re.findall(r".*<<'END'\n[\s\S]*?\nEND|.+", code.replace("\\\n", " ")):
                    run_line(line)

    return run


@pytest.fixture
def runs_in_process(monkeypatch):
    """A study's runs train here, and spare a process each its imports. test_study.py starts real ones."""

    def start(*arguments, **options):
        process = MagicMock(**{"poll.return_value": 0, "wait.return_value": 0})
        process.stdin.write = lambda order: worker.carry_out(json.loads(order))
        return process

    monkeypatch.setattr(schedule, "subprocess", MagicMock(Popen=start))


@pytest.fixture(scope="session")
def small():
    """Channels that a network learns something of in a second."""
    return neft.read(np.asarray(neft.simulate("paper", count=300, antennas=32)))


@pytest.fixture
def stop_at():
    """Makes a `progress` that interrupts training at a count of samples."""

    def interrupter(samples):
        def progress(done, total, remark):
            if done >= samples:
                raise KeyboardInterrupt

        return progress

    return interrupter
