import itertools
import math
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from neft.channels.base import ArrayChannels
from neft.channels.layout import SPEED_OF_LIGHT, Layout
from neft.channels.simulation.scenarios import load_scenario
from neft.codecs.base import MAX_BITS, QUANTISED_MAGNITUDES, rms
from neft.codecs.classical import DftCodec, PcaCodec, PolarCodec, fit_pca, pca
from neft.codecs.classical.dictionary import PolarDictionary
from neft.codecs.classical.indices import IndexCode
from neft.codecs.classical.search import AtomSearch
from neft.errors import BudgetError, NeftError
from neft.evaluation import score
from neft.modelfile import ModelFile


def placed(points):
    """A layout from positions in wavelengths."""
    return Layout(len(points), positions=tuple(map(tuple, points.tolist())), carrier=SPEED_OF_LIGHT)


SLANTED_LINE = placed(np.sort(np.random.default_rng(0).uniform(0, 60, 48))[:, None] * [0.6, 0.8, 0])
LAYOUTS = [
    Layout(1),
    Layout(3, 2),
    Layout(50),
    Layout(48, grid=(4, 12)),
    Layout(16, 2, 3, carrier=1e9, subcarrier_spacing=1e7),
    Layout(16, 2, 3, ports=(2, 4), spacing=(0.5, 0.8)),
    SLANTED_LINE,
    placed(np.random.default_rng(0).uniform(0, 4, (20, 3))),
]
NAMES = ["dft", "polar", "pca"]


def gaussian(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]


def fit(values, layout=None, **options):
    held_out = len(values) // 5
    parts = (ArrayChannels(part, layout=layout) for part in (values[held_out:], values[:held_out]))
    return fit_pca(*parts, **options)


@cache
def white_model(layout):
    return fit(gaussian(400, *layout.shape, seed=1), layout)


def make(name, layout, bits):
    if name == "pca":
        return PcaCodec(white_model(layout), bits)
    return {"dft": DftCodec, "polar": PolarCodec}[name](layout, bits)


def error_db(codec, values):
    return score(codec, ArrayChannels(values, layout=codec.layout)).mean_nmse_db


def spherical(layout, source):
    """Equation 3 for a source in wavelengths from the array's centre, as [1, subcarrier, 1, tx]."""
    distances = np.linalg.norm(layout.antennas() - source, axis=1)
    return (np.exp(-2j * np.pi * np.outer(layout.frequency_ratios(), distances)) / distances)[None, :, None]


@pytest.mark.parametrize("name", NAMES)
@given(layout=st.sampled_from(LAYOUTS), bits=st.integers(32, 700), seed=st.integers(0, 999))
def test_any_bytes_decode_within_range(name, layout, bits, seed):
    codec = make(name, layout, bits)
    payloads = np.random.default_rng(seed).integers(256, size=(40, codec.payload_bytes), dtype=np.uint8)
    payloads[0], payloads[1] = 0, 255
    magnitudes = rms(codec.decode_block(payloads))
    low, high = QUANTISED_MAGNITUDES
    assert magnitudes[0] == 0
    assert ((magnitudes == 0) | ((low <= magnitudes) & (magnitudes <= high))).all()


@pytest.mark.parametrize("name", NAMES)
@given(layout=st.sampled_from(LAYOUTS), bits=st.integers(32, 200), exponent=st.floats(-12, 4))
def test_round_trips_keep_zero_the_budget_and_some_of_the_channel(name, layout, bits, exponent):
    codec = make(name, layout, bits)
    values = gaussian(3, *layout.shape)
    values = values / rms(values)[:, None, None, None] * 10**exponent
    values[1] = 0
    payloads = codec.encode(values)
    restored = codec.decode(payloads)
    assert not any(int.from_bytes(payload) % 2 ** (-bits % 8) for payload in payloads)
    assert not any(payloads[1])
    assert not restored[1].any()
    assert (rms(restored - values) < rms(values))[[0, 2]].all()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_smallest_budget_is_named_and_works(name, layout):
    with pytest.raises(BudgetError) as refusal:
        make(name, layout, 0)
    smallest = refusal.value.smallest
    with pytest.raises(BudgetError, match=f"is {smallest}"):
        make(name, layout, smallest - 1)
    for bits in range(smallest, smallest + 12):
        assert error_db(make(name, layout, bits), gaussian(8, *layout.shape)) < 0


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("bits", [None, 64.5, MAX_BITS + 1])
def test_a_budget_is_a_whole_number_within_the_limit(name, bits):
    with pytest.raises(NeftError, match="--bits"):
        make(name, Layout(8), bits)


@pytest.mark.parametrize("name", ["dft", "pca"])
@pytest.mark.parametrize("each", [4, 8, 16, 24])
def test_white_channels_come_near_the_rate_distortion_bound(name, each):
    bound = -10 * math.log10(2) * each
    # At 12 bits a part, even the best uniform quantiser of fixed rate is 6 dB from the bound.
    assert bound < error_db(make(name, Layout(50), 50 * each), gaussian(50, 50)) < bound + 8


@pytest.mark.parametrize("name", ["dft", "pca"])
def test_the_largest_budget_is_nearly_lossless(name):
    assert error_db(make(name, Layout(50), MAX_BITS), gaussian(2, 50)) < -80


@given(
    st.integers(1, 300).flatmap(
        lambda size: st.tuples(st.just(size), st.sets(st.integers(0, size - 1), min_size=1))
    )
)
def test_index_sets_round_trip_near_their_entropy(case):
    size, indices = case[0], np.array([sorted(case[1])])
    count = indices.shape[1]
    code = IndexCode(count, size)
    fields = code.encode(indices)
    assert (fields < 2**code.widths).all()
    assert np.array_equal(code.decode(fields), indices)
    assert code.bits <= count * (2 + math.log2(size / count))


def test_dft_finds_a_rotated_beam_on_every_axis():
    layout = Layout(32, 2, 4, grid=(8, 4))
    tone, rx, z, y = np.indices((4, 2, 4, 8))
    beam = np.exp(2j * np.pi * (5 * tone / 16 + 3 * rx / 8 + 6 * z / 16 + 13 * y / 32)).reshape(1, 4, 2, 32)
    assert error_db(DftCodec(layout, 48), beam) < -40


def test_angle_delay_data_is_not_transformed_again():
    layout = Layout(32, 1, 32, domain="angle-delay")
    values = np.zeros((1, *layout.shape), np.complex64)
    values[0, [1, 2, 9], 0, [5, 6, 20]] = 1, 0.5j, -0.7
    assert error_db(DftCodec(layout, 96), values) < -25
    with pytest.raises(NeftError, match="use dft or pca"):
        PolarCodec(layout, 96)
    with pytest.raises(NeftError, match="antenna domain"):
        DftCodec(Layout(32, 1, 32), 96).encode(ArrayChannels(values, layout=layout))


@pytest.mark.parametrize(
    ("layout", "source"),
    [
        (Layout(256), [150, 90, 0]),
        (Layout(256, grid=(32, 8)), [15, 6, -5]),
        (Layout(256, grid=(8, 32)), [15, 6, -5]),
        (Layout(256, 1, 8, carrier=1e9, subcarrier_spacing=1e7), [150, -120, 0]),
        (SLANTED_LINE, [80, -20, 0]),
    ],
)
def test_one_polar_atom_holds_a_near_wave(layout, source):
    wave = spherical(layout, source).astype(np.complex64).reshape(1, -1)
    _, atom = AtomSearch(PolarDictionary(layout))(wave[:, None])
    assert abs(np.vdot(atom, wave)) ** 2 > 0.85 * (np.linalg.norm(atom) * np.linalg.norm(wave)) ** 2


def test_the_search_is_as_good_as_trying_every_atom():
    channels = load_scenario("multipath", antennas=128).simulate(60)
    values = np.asarray(channels)
    dictionary = PolarDictionary(channels.layout)
    atoms = dictionary.atoms(np.array(list(itertools.product(*map(range, dictionary.shape)))))
    found = np.abs(np.vecdot(AtomSearch(dictionary)(values[:, None])[1], values)) / np.abs(
        values @ atoms.conj().T
    ).max(axis=1)
    assert found.max() < 1.0001
    assert found.mean() > 0.99


def test_an_absurdly_wide_array_is_refused():
    with pytest.raises(NeftError, match="--carrier"):
        PolarCodec(placed(np.eye(3) * 1e4), 64)


def test_polar_beats_dft_on_the_canyon(outside_data):
    values = np.load(outside_data / "canyon.npy")[::25]
    assert error_db(PolarCodec(Layout(1024), 256), values) < -11
    assert -6 < error_db(DftCodec(Layout(1024), 256), values) < -1.5


@pytest.mark.parametrize("most_complete", [2048, 8])
def test_pca_spends_its_bits_on_a_low_rank_site(most_complete, monkeypatch, tmp_path):
    monkeypatch.setattr(pca, "MOST_COMPLETE", most_complete)
    monkeypatch.setattr(pca, "MOST_COMPONENTS", 6)
    values = gaussian(240, 3) @ gaussian(3, 40, seed=1)
    calls = []
    fit(values[:200], progress=lambda *call: calls.append(call)).write(tmp_path / "model")
    model = ModelFile.read(tmp_path / "model")
    assert calls[-1][0] == calls[-1][1] >= 200
    assert len(model.tensors["basis"]) == (40 if most_complete > 40 else 6)
    assert error_db(PcaCodec(model, 64), values[200:]) < -40


def test_pca_reads_a_large_site_about_once_and_forgets_none_of_it(monkeypatch):
    for name, value in {"MOST_COMPLETE": 8, "MOST_COMPONENTS": 12, "SHARE": 100, "RUN": 100}.items():
        monkeypatch.setattr(pca, name, value)
    directions = gaussian(8, 40, seed=1)  # each share has one of its own
    values = (gaussian(800, 1) * directions.repeat(100, axis=0)).astype(np.complex64)
    calls, site = [], ArrayChannels(values)
    model = fit_pca(site, site.sample(80), lambda *call: calls.append(call))
    assert calls[-1] == (800 + 2 * 100 + 80,) * 2
    assert error_db(PcaCodec(model, 256), values) < -30


def test_pca_needs_some_channel_that_is_not_zero():
    with pytest.raises(NeftError, match="zero"):
        fit(np.zeros((10, 4), np.complex64))


def test_the_baselines_need_no_torch():
    code = """if True:
        import sys, numpy
        from neft.channels.layout import Layout
        from neft.codecs.classical import PolarCodec
        PolarCodec(Layout(8), 32).encode(numpy.ones(8, complex))
        sys.exit("torch" in sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True)
