import json

import numpy as np
import pytest

import neft
from neft.channels import samples
from neft.channels.base import ArrayChannels
from neft.channels.files.opening import from_array, open_channels
from neft.channels.inspection.focus import angle_range_map
from neft.channels.inspection.summary import inspect
from neft.channels.layout import Layout
from neft.channels.simulation.scenarios import load_scenario
from neft.errors import NeftError


def test_magnitudes_and_zero_rows():
    report = inspect(from_array(np.outer([0, 1e-12, 2, 0, 1e4], np.full(8, 1j)), carrier=3.5e9))
    assert (report.count, report.zero_rows) == (5, 2)
    assert report.magnitudes == pytest.approx((1e-12, 2, 1e4))
    assert json.loads(json.dumps(report.to_json()))["shape"] == [5, 8]
    assert dict(report.lines())["Read as"] == "in memory, as [sample 5, tx 8]"
    assert inspect(from_array(np.zeros((2, 8), complex))).magnitudes is None


@pytest.mark.parametrize("name", ["paper", "multipath", "wideband", "imperfect", "mimo"])
def test_the_opposite_convention_is_noticed(name):
    values = np.asarray(load_scenario(name, antennas=256).simulate(40))
    assert "as expected" in dict(inspect(from_array(values)).lines())["Phase"]
    assert "pass --conjugate" in dict(inspect(from_array(values.conj())).lines())["Phase"]
    assert "drop --conjugate" in dict(inspect(from_array(values, conjugate=True)).lines())["Phase"]


def test_the_opposite_convention_is_noticed_on_a_very_wide_array():
    values = np.asarray(load_scenario("paper", antennas=4096).simulate(24))
    assert inspect(from_array(values.conj())).conjugate_fits_better


@pytest.mark.parametrize("antennas", [64, 100, 200, 1024, 1500])
def test_a_wave_is_found_at_every_curvature_under_stronger_noise(antennas):
    rng, across = np.random.default_rng(0), (np.arange(antennas) - (antennas - 1) / 2) / 2
    curvatures = np.linspace(4, min(antennas / 4, 255), 24)[:, None] * 2 / np.ptp(across) ** 2
    waves = np.exp(1j * np.pi * (rng.uniform(-2, 2, (24, 1)) * across - curvatures * across**2))
    noisy = waves + rng.standard_normal((24, 2 * antennas)).view(complex)
    own, opposite = inspect(from_array(noisy)).to_json()["wave_shares"]
    assert own == pytest.approx(1 / 3, abs=0.04)
    assert opposite < own / 2


def test_the_canyon_has_our_convention():
    own, opposite = inspect(samples.canyon()).to_json()["wave_shares"]
    assert own > 2 * opposite


def test_no_verdict_without_curvature():
    rng = np.random.default_rng(0)
    plane = np.exp(1j * np.outer(rng.uniform(-3, 3, 20), np.arange(32)))
    scattered = [rng.standard_normal((count, 64)).view(complex) for count in (1, 1, 2, 3, 10, 50)]
    for values in plane, *scattered:
        assert "cannot be told" in dict(inspect(from_array(values)).lines())["Phase"]


@pytest.mark.parametrize("array", [128, "64x4", np.random.default_rng(0).uniform(-0.4, 0.4, 60)])
def test_the_map_peaks_at_the_user(array):
    layout = load_scenario("paper", array=array).layout
    wavelength, angle, distance = 299_792_458 / 28e9, 0.4, 1.5
    user = distance / wavelength * np.array([np.cos(angle), np.sin(angle), 0])
    channel = 1e-9 * np.exp(-2j * np.pi * np.linalg.norm(layout.antennas() - user, axis=1))
    found = angle_range_map(channel, layout)
    row, column = np.unravel_index(found.power.argmax(), found.power.shape)
    assert 0.8 < found.power.max() < 1.001
    assert found.angles[column] == pytest.approx(angle, abs=0.01)
    assert (found.ranges[row], found.range_unit) == (pytest.approx(distance, rel=0.06), "m")
    both = angle_range_map(np.stack([channel, 0 * channel])[:, None, None], layout).power
    np.testing.assert_allclose(both, [found.power, 0 * found.power], atol=1e-5)


def test_the_sparse_arrays_user_is_where_its_authors_put_it(outside_data):
    array = outside_data / "sparse_array_positions.mat"
    channels = open_channels(
        outside_data / "sparse_array_channel.mat", array=array, carrier=299_792_458 / 3e-3
    )
    found = angle_range_map(np.asarray(channels), channels.layout)
    row, column = np.unravel_index(found.power.argmax(), found.power.shape)
    assert (found.angles[column], found.ranges[row]) == pytest.approx((np.pi / 4, np.sqrt(8)), rel=0.05)


def test_angle_delay_data_is_not_taken_for_antennas():
    layout = Layout(32, subcarriers=32, domain="angle-delay")
    values = np.ones((2, *layout.shape), complex)
    assert inspect(ArrayChannels(values, layout=layout)).to_json()["wave_shares"] is None
    with pytest.raises(NeftError, match="already in angle and delay"):
        angle_range_map(values[0], layout)


def test_tracks_panels_and_eigenvectors_are_described():
    rows = np.exp(1j * np.random.default_rng(0).uniform(-3, 3, (2, 1, 6, 1, 16))).repeat(3, axis=1) / 4
    lines = dict(inspect(from_array(rows, ports="4x2", spacing="0.5,0.8")).lines())
    assert lines["Tracks"] == "2 of 3 reports, with a ρ² of 1.000 from one to the next"
    assert lines["Array"] == "a dual-polarised panel of 4x2 at 0.5 by 0.8 wavelengths"
    assert "eigenvectors" in lines["Values"]
    lines = dict(inspect(from_array(rows, unused_subcarriers=[0, 1, 2, 5])).lines())
    assert (lines["Unused subcarriers"], "assumed" in lines["Array"]) == ("0-2,5", True)


def test_each_polarisation_is_mapped_as_the_array_that_it_is():
    single = np.asarray(load_scenario("paper", antennas=64).simulate(1))[0]
    both = angle_range_map(np.concatenate([single, -single]), Layout(128, polarisations=2))
    np.testing.assert_allclose(both.power, angle_range_map(single, Layout(64)).power, atol=1e-5)


def test_a_stated_convention_holds_when_more_is_stated():
    values = np.asarray(neft.simulate("paper", count=24)).conj()
    with pytest.raises(neft.NeftError, match="pass --conjugate"):
        neft.read(neft.read(values), carrier=28e9).check_convention()
    neft.read(neft.read(values, conjugate=False), carrier=28e9).check_convention()
