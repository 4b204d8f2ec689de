import shlex
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import neft
from neft.cli import main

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
