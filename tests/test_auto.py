"""`auto` beside the codecs that it is made of and those that it must not fall behind, and its format."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neft
from neft.channels import samples
from neft.channels.base import ArrayChannels
from neft.codecs.base import rms
from neft.codecs.beamspace.coder import ChannelCoder, shipped
from neft.codecs.beamspace.precoders.coder import shipped_model
from neft.evaluation import score

BAND = neft.Layout(64, 1, 8, carrier=28e9, subcarrier_spacing=1e7)
LIKE = ArrayChannels(np.ones((1, *BAND.shape), complex), layout=BAND)


def gaussian(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=(*shape, 2)) @ [0.5**0.5, 0.5**0.5 * 1j]


def clusters(count, layout=BAND):
    """Three clusters of thirty plane waves each, at unit power."""
    draw = np.random.default_rng(0)
    cosines = draw.uniform(-0.8, 0.8, (count, 3, 1)) + draw.normal(0, 0.04, (count, 3, 30))
    across = np.exp(2j * np.pi * cosines[..., None] * layout.antennas()[:, 1])
    band = np.exp(-2j * np.pi * draw.uniform(0, 0.3, (count, 3, 1)) * np.arange(layout.subcarriers))
    values = np.einsum("ncr,ncrt,ncf->nft", gaussian(count, 3, 30), across, band)[:, :, None]
    return values / rms(values)[:, None, None, None]


def near_paths(count):
    band = {"subcarriers": 8, "subcarrier_spacing": 1e7}
    values = np.asarray(neft.simulate("multipath", count=count, antennas=64, **band))
    return values / rms(values)[:, None, None, None]


def error_db(name, channels, bits):
    return score(neft.load(name, bits, like=channels), channels).mean_nmse_db


KINDS = {
    "paths": lambda: ArrayChannels(near_paths(4), layout=BAND),
    "clusters": lambda: ArrayChannels(clusters(4), layout=BAND),
    "noise": lambda: ArrayChannels(gaussian(16, 32)),
    "canyon": lambda: samples.canyon().sample(3),
}


@pytest.mark.parametrize("kind", KINDS)
def test_it_keeps_up_with_the_best_rival_and_gains_from_every_doubling(kind):
    channels, last = KINDS[kind](), 0
    for bits in 64, 128, 256, 512:
        ours = error_db("auto", channels, bits)
        assert (
            ours < min(error_db(rival, channels, bits - 1) for rival in ("geometric", "polar", "dft")) + 0.2
        )
        assert ours < last
        last = ours


def test_paths_in_a_diffuse_field_are_coded_better_than_by_either_part():
    channels = ArrayChannels(near_paths(4) + 0.02 * gaussian(4, *BAND.shape), layout=BAND)
    alone = min(error_db(name, channels, 1024) for name in ("geometric", "beamspace"))
    assert error_db("auto", channels, 1024) < alone - 1


def test_many_clean_paths_are_followed_past_the_first_search():
    places, draw = neft.Layout(512).antennas()[:, 1], np.random.default_rng(0)
    waves = gaussian(2, 16, 1) * np.exp(2j * np.pi * draw.uniform(-1, 1, (2, 16, 1)) * places)
    channels = ArrayChannels(waves.sum(axis=1))
    assert error_db("auto", channels, 1536) < error_db("geometric", channels, 1535) + 0.2 < -30


def test_searches_at_one_budget_serve_another():
    channels, codec = clusters(4).astype(np.complex64), neft.load("geometric", 256, like=LIKE)
    leads, smaller = codec.new_leads(4), codec.with_bits(96)
    np.testing.assert_array_equal(codec.attempt(channels, leads=leads)[0], codec.encode_block(channels))

    def error(most_paths, leads):
        payloads = smaller.attempt(channels, most_paths, leads)[0]
        return np.mean(rms(smaller.decode_block(payloads) - channels) ** 2)

    assert error(8, leads) == pytest.approx(error(8, None), rel=0.01)
    leads["path"]["delay"] += 0.5  # false leads are followed too, so no search is made
    assert error(1, leads) > 1.2 * error(1, None)


def test_a_line_of_sight_costs_no_search_for_beams(monkeypatch):
    monkeypatch.delattr(ChannelCoder, "write")
    channels = neft.simulate("paper", count=100)
    assert error_db("auto", channels, 65) == error_db("geometric", channels, 64)


@pytest.mark.parametrize(
    "layout", [neft.Layout(1), neft.Layout(7, 2), neft.Layout(8, 1, 4, domain="angle-delay")]
)
@pytest.mark.parametrize("magnitude", [2e-13, 5e4])
def test_odd_layouts_at_the_ends_of_the_range(layout, magnitude):
    values = gaussian(2, *layout.shape)
    channels = ArrayChannels(values * (magnitude / rms(values))[:, None, None, None], layout=layout)
    assert error_db("auto", channels, 40 + 16 * layout.entries) < -35


def test_a_budget_beyond_need():
    assert error_db("auto", ArrayChannels(gaussian(1, 16)), 2**20) < -90


def test_unused_subcarriers_are_ignored():
    values = near_paths(3) + 0.1 * clusters(3)
    spoilt = np.where(np.arange(8)[:, None, None] == 3, 100, values)
    gapped = replace(BAND, unused_subcarriers=(3,))
    whole = error_db("auto", ArrayChannels(values, layout=BAND), 384)
    assert error_db("auto", ArrayChannels(spoilt, layout=gapped), 384) < whole + 1


def test_a_fitted_model_learns_the_arrays_errors_and_travels_through_files(cli, monkeypatch):
    for name in "LESSONS", "TUNING_STEPS", "CHECKS", "CALIBRATION_ROWS":
        monkeypatch.setattr(f"neft.codecs.beamspace.fitting.{name}", 4)
    cli("simulate imperfect --antennas 32 -n 120 -o site.npy")
    cli("train auto --data site.npy -o site")
    cli("encode site site.npy -o site.csi --bits 64")
    cli("decode site.csi -o restored.npy --model site")
    true, restored = np.load("site.npy"), np.load("restored.npy")
    assert np.mean((rms(restored - true) / rms(true)) ** 2) < 1e-4


def test_precoders_take_paths_or_beams_whichever_do_better():
    def sgcs(name, values, bits):
        return neft.evaluate(name, ArrayChannels(values, layout=BAND), bits, rank=1).sgcs

    assert sgcs("auto", near_paths(4), 200) >= sgcs("geometric", near_paths(4), 199) - 1e-6 > 0.99
    assert sgcs("auto", near_paths(4), 200) > sgcs("beamspace", near_paths(4), 200)
    noise = gaussian(4, *BAND.shape)
    assert (
        sgcs("auto", noise, 400) >= sgcs("beamspace", noise, 399) - 1e-6 > 2 * sgcs("geometric", noise, 400)
    )


@pytest.mark.parametrize("rank", [None, 1])
def test_a_stream_names_the_shipped_prior(rank):
    prior = (shipped_model if rank else shipped)().weights_hash
    assert neft.load("auto", like=LIKE, rank=rank).weights_hash == prior


def decode_as_documented(payload, bits):
    """From docs/reference/auto-format.md, with the two codecs that it names."""

    def part(name, digits):
        codec = neft.load(name, len(digits), like=LIKE)
        return codec.decode(np.packbits(list(map(int, digits))).tobytes())

    digits = "".join(f"{byte:08b}" for byte in payload)[:bits]
    if digits.startswith("0"):
        return part("geometric", digits[1:])
    if digits.startswith("10"):
        return part("beamspace", digits[2:])
    fewest = neft.load("geometric", like=LIKE).smallest
    shares = sorted(n for k in range(3, 20) for n in (2 << k, 3 << k) if fewest <= n <= bits - 24)
    start = 3 + (len(shares) - 1).bit_length()
    if not digits.startswith("110") or (number := int("0" + digits[3:start], 2)) >= len(shares):
        return np.zeros(BAND.shape)
    paths = part("geometric", digits[start : start + shares[number]])
    return paths + (rms(paths[None])[0] or 1) * part("beamspace", digits[start + shares[number] :])


@given(bits=st.integers(60, 500), first=st.integers(0, 255) | st.integers(192, 223), seed=st.integers(0, 999))
def test_any_bytes_decode_as_documented(bits, first, seed):
    codec = neft.load("auto", bits, like=LIKE)
    payload = bytes([first]) + np.random.default_rng(seed).bytes(codec.payload_bytes - 1)
    expected = decode_as_documented(payload, bits)
    assert rms((codec.decode(payload) - expected)[None]) <= 1e-5 * rms(expected[None])
