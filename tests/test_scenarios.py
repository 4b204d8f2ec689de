import numpy as np
import pytest

from neft.channels.scenarios import load_scenario


def test_the_papers_draws_never_change():
    """The shipped models were trained, selected and scored on exactly these channels."""
    paper = load_scenario("paper")
    splits = paper.splits()
    assert splits.record["fingerprint"].startswith("55abdd063890f109")
    pinned = [
        (splits.train, 100_000, -0.00042905568 + 0.00054037874j),
        (splits.validation, 10_000, 0.00046180154 + 0.00010346869j),
        (splits.test, 10_000, -0.00081661297 - 0.00017939931j),
        (paper.simulate(5), 5, 0.00034477035 - 0.0001323489j),
    ]
    for channels, count, last_antenna in pinned:
        assert channels.shape == (count, 1024)
        assert channels.read(np.array([1]))[0, 0, 0, -1] == pytest.approx(last_antenna, rel=1e-5)
