import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neft.channels.wave import phasor, wavefront


@given(st.floats(-1e6, 1e6))
def test_the_phasor_is_good_to_120_db(cycles):
    assert abs(complex(*phasor(cycles)) - np.exp(-2j * np.pi * (cycles % 1))) < 1e-6


@given(st.floats(-np.pi, np.pi), st.floats(600, 1e6), st.floats(-512, 512))
def test_the_wavefront_is_the_true_distance(angle, distance, antenna):
    true = np.hypot(distance * np.cos(angle), distance * np.sin(angle) - antenna)
    offset, taper = wavefront(np.sin(angle) * antenna, antenna**2, 1 / distance)
    assert offset == pytest.approx(true - distance, abs=1e-8)
    assert taper == pytest.approx(distance / true)


def test_no_curvature_is_a_plane_wave():
    assert wavefront(12.5, 400.0, 0.0) == (-12.5, 1.0)
