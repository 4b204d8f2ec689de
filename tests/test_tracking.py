"""The tracking codec: what memory gains, lost reports, and awkward tracks."""

import pickle

import numpy as np
import pytest

import neft
from neft.channels.base import ArrayChannels
from neft.codecs.tracking.digits import as_number
from neft.codecs.tracking.memory import CORRECTION, PATHS, PREFIX_BITS, Memory

BAND = {"antennas": 64, "subcarriers": 4}
PANEL = {"ports": "4x2", "subbands": 6, "rank": 1}


def error_db(true, restored):
    """The mean of ratios over the first axis."""
    errors, powers = (np.sum(abs(each.reshape(len(true), -1)) ** 2, 1) for each in (true - restored, true))
    return 10 * np.log10(np.mean(errors / powers) + 1e-30)


def similarity(true, restored):
    return np.mean(
        abs(np.vecdot(true, restored)) ** 2 / (np.vecdot(true, true) * np.vecdot(restored, restored)).real
    )


def rays(reports, seed=0, turn=0.1, shape=(4, 1, 64)):
    """One track of 40 rays in two clusters, each of which turns by up to `turn` cycles at each report."""
    rng = np.random.default_rng(seed)
    beams = rng.uniform(-0.5, 0.5, (2, 1)) + rng.normal(0, 0.05, (2, 20))
    delays, turns = rng.uniform(0, 1, 2).repeat(20), turn * np.cos(rng.uniform(0, np.pi, 40))
    time, tone, _, antenna = np.indices((reports, *shape))[..., None]
    cycles = time * turns + tone * delays + antenna * beams.ravel() + rng.random(40)
    return (np.exp(2j * np.pi * cycles) @ rng.rayleigh(size=40)).astype(np.complex64)


def walk(reports, seed=0, speed=3):
    """One track of a line of sight and three scatterers."""
    return np.asarray(neft.simulate("multipath", 1, seed, antennas=256, speed=speed, reports=reports))[0]


KINDS = {
    "corrections": (rays, 128, BAND),
    "paths": (walk, 128, {"antennas": 256}),
    "precoders": (lambda reports, seed=0: rays(reports, seed, 0.03, (6, 1, 16)), 72, PANEL),
}


@pytest.fixture(params=KINDS)
def kind(request):
    """What makes a track, and what loads a codec for it."""
    make, bits, layout = KINDS[request.param]
    return make, lambda name="tracking", **options: neft.load(name, bits, **layout, **options)


def send(codec, track):
    return list(map(codec.encoder().encode, track))


def receive(codec, payloads, ahead=0):
    decoder = codec.decoder()
    return np.array([decoder.decode(payload, ahead) for payload in payloads])


def missed(codec, true, restored):
    return 1 - similarity(true, restored) if codec.target else 10 ** (error_db(true, restored) / 10)


@pytest.mark.parametrize("speed", [3, 120])
def test_paths_need_half_of_autos_bits_and_predict_the_next_report(speed):
    tracks = neft.simulate("multipath", 3, seed=1, speed=speed, reports=16)
    true, codec, auto = np.asarray(tracks), neft.load("tracking", 128), neft.load("auto", 256)
    payloads = codec.encode(tracks)
    alone = error_db(true[:, -1], auto.decode(auto.encode(true[:, -1])))
    assert error_db(true[:, -1], codec.decode(payloads)[:, -1]) < alone - 20
    assert error_db(true[:, -1], codec.decode(payloads, ahead=2)[:, -3]) < -70


def test_paths_keep_their_phase_while_their_spans_slide():
    tracks = neft.simulate("visibility", 2, seed=1200, speed=3, reports=10)
    codec, true = neft.load("tracking", 256), np.asarray(tracks)
    assert error_db(true[:, -1], codec.decode(codec.encode(tracks), ahead=1)[:, -2]) < -15


def test_corrections_follow_rays_that_turn_too_fast_for_a_stale_report():
    true, codec = rays(21, turn=0.4), neft.load("tracking", 128, **BAND)
    payloads, auto = send(codec, true[:20]), neft.load("auto", 256, **BAND)
    assert as_number(np.frombuffer(payloads[-1], np.uint8), 128) >> 128 - PREFIX_BITS == CORRECTION
    now, later = (receive(codec, payloads, ahead)[-4:] for ahead in (0, 1))
    assert error_db(true[16:20], now) < error_db(true[16:20], auto.decode(auto.encode(true[16:20])))
    assert error_db(true[17:], later) < -5 < 0 < error_db(true[17:], now)


def test_precoders_at_walking_pace_match_etype2_from_a_quarter_of_its_bits():
    tracks = neft.simulate("uma", 12, seed=1, speed=3, reports=12)
    true = neft.load("etype2", 284, like=tracks, rank=1).target.rows(np.asarray(tracks)[:, -1])
    codecs = (
        neft.load(name, bits, like=tracks, rank=1) for name, bits in (("tracking", 72), ("etype2", 284))
    )
    ours, standard = (similarity(true, codec.decode(codec.encode(tracks))[:, -1]) for codec in codecs)
    assert ours > standard


def test_precoders_that_cannot_be_foreseen_fall_back_on_their_usual_direction():
    tracks = neft.simulate("uma", 6, seed=1, speed=120, reports=40)
    codec = neft.load("tracking", 72, like=tracks, rank=1)
    values, foreseen, stale = np.asarray(tracks), [], []
    for track in values:
        payloads, true = send(codec, track[:8]), codec.target.rows(track[34:])
        foreseen.append(similarity(true, receive(codec, payloads, ahead=32)[2:]))
        stale.append(similarity(true, receive(codec, payloads)[2:]))
    assert np.mean(foreseen) > np.mean(stale) + 0.02


def test_layers_come_back_orthonormal():
    codec = neft.load("tracking", 120, **PANEL | {"rank": 2})
    track = np.concatenate([rays(4, seed, 0.02, (6, 1, 16)) for seed in (0, 1)], axis=2)
    rows = receive(codec, send(codec, track), ahead=1)
    np.testing.assert_allclose(rows @ rows.conj().mT, np.broadcast_to(np.eye(2), (4, 6, 2, 2)), atol=1e-5)


def test_unrelated_reports_cost_nothing_and_predict_no_worse_than_stale_ones(kind):
    make, load = kind
    true, codec, auto = np.concatenate([make(1, seed) for seed in range(24)]), load(), load("auto")
    payloads = send(codec, true)
    now, later = (receive(codec, payloads, ahead) for ahead in (0, 1))
    assert missed(codec, true, now) < 1.07 * missed(auto, true, auto.decode(auto.encode(true)))
    assert missed(codec, true[1:], later[:-1]) < 1.02 * missed(codec, true[1:], now[:-1])


def test_a_payload_depends_on_no_later_channel(kind):
    make, load = kind
    tracks = np.stack([make(5), make(5)])
    tracks[1, 3:] = make(2, seed=1)
    first, second = (send(load(), track) for track in tracks)
    assert first[:3] == second[:3]
    assert first[3] != second[3]


@pytest.mark.parametrize("lost", [[0], [2], [3, 4, 6]])
def test_the_next_fresh_start_ends_all_harm_of_lost_reports(kind, lost):
    make, load = kind
    codec = load(refresh=6)
    payloads = send(codec, make(15))
    whole = receive(codec, payloads, ahead=1)
    harmed = receive(codec, [None if at in lost else each for at, each in enumerate(payloads)], ahead=1)
    healed = (lost[-1] // 6 + 1) * 6
    assert not np.array_equal(harmed[lost[-1]], whole[lost[-1]])
    np.testing.assert_array_equal(harmed[healed:], whole[healed:])


def test_a_report_lost_in_mid_track_is_bridged_by_its_prediction(kind):
    make, load = kind
    true, codec = make(16), load()
    payloads = send(codec, true)
    payloads[12] = None
    auto = load("auto")
    alone = missed(auto, true[12:], auto.decode(auto.encode(true[12:])))
    assert missed(codec, true[12:], receive(codec, payloads)[12:]) < alone


def test_rounding_does_not_grow_and_neither_does_memory(kind, monkeypatch):
    make, load = kind
    codec, rng = load(refresh=20), np.random.default_rng(0)
    payloads = send(codec, make(20)) * 5
    exact, expected = receive(codec, payloads), Memory.expected

    def rounded_otherwise(memory):
        return expected(memory) * (1 + rng.normal(0, 1e-6, memory.last.values.shape)).astype(np.float32)

    monkeypatch.setattr(Memory, "expected", rounded_otherwise)
    decoder, restored, sizes = codec.decoder(), [], []
    for payload in payloads:
        restored.append(decoder.decode(payload))
        sizes.append(len(pickle.dumps(decoder)))
    assert error_db(exact, np.array(restored)) < -80
    assert sizes[-1] < 1.01 * sizes[19]


def test_one_report_is_as_good_as_autos(kind):
    make, load = kind
    true, codec, auto = make(1), load(), load("auto")
    alone = missed(auto, true, auto.decode(auto.encode(true)))
    assert missed(codec, true, receive(codec, send(codec, true), ahead=3)) < 1.15 * alone


def test_a_user_who_stands_still_is_seen_ever_better(kind):
    make, load = kind
    true, codec = make(1).repeat(8, axis=0), load()
    restored = receive(codec, send(codec, true), ahead=1)
    assert missed(codec, true[-1:], restored[-1:]) < 0.4 * missed(codec, true[:1], restored[:1])


def test_a_zero_channel_and_a_sudden_blockage(kind):
    make, load = kind
    true, codec, auto = make(14), load(), load("auto")
    true[4], true[8:] = 0, 1e-3 * make(6, seed=1)
    restored = receive(codec, send(codec, true))
    assert codec.target or not restored[4].any()
    for at, allowed in (5, 1.3), (8, 1.3), (13, 0.9):
        alone = missed(auto, true[at, None], auto.decode(auto.encode(true[at, None])))
        assert missed(codec, true[at, None], restored[at, None]) < allowed * alone


@pytest.mark.parametrize("prefix", [CORRECTION, PATHS])
def test_any_run_of_bytes_and_losses_decodes_to_finite_values(kind, prefix):
    codec, rng = kind[1](refresh=1000), np.random.default_rng(prefix)
    noise = rng.integers(256, size=(60, codec.payload_bytes), dtype=np.uint8)
    noise[::7] = 255
    noise[:, 0] = noise[:, 0] % 8 + (prefix << 3)
    payloads = [None if at % 5 == 0 else row.tobytes() for at, row in enumerate(noise)] + [None] * 40
    assert np.isfinite(receive(codec, payloads, ahead=2)).all()
    assert np.isfinite(receive(codec, payloads[:12], ahead=10**9)).all()


def test_a_stream_keeps_the_refresh(tmp_path):
    tracks = neft.simulate("multipath", 2, antennas=256, speed=3, reports=5)
    neft.encode_file("tracking:refresh=3", tracks, tmp_path / "h.csi", 128)
    neft.decode_file(tmp_path / "h.csi", tmp_path / "h.npy", ahead=1)
    codec = neft.load("tracking", 128, antennas=256, refresh=3)
    np.testing.assert_array_equal(np.load(tmp_path / "h.npy"), codec.decode(codec.encode(tracks), ahead=1))


def test_mistakes_get_one_line():
    with pytest.raises(neft.NeftError, match="has no time axis"):
        neft.load("tracking", 128).encode(neft.simulate("paper", 2))
    with pytest.raises(neft.NeftError, match="takes 1 to"):
        neft.load("tracking", 128, refresh=0)
    with pytest.raises(neft.NeftError, match="at most 1,048,576 entries"):
        neft.load("tracking", 128, subcarriers=2048)
    with pytest.raises(neft.NeftError, match="--delay"):
        neft.evaluate("tracking", neft.simulate("paper", 2, reports=3), delay=3)


def test_positions_that_coincide_are_tracked_as_polarisations():
    walk = neft.simulate("multipath", count=1, antennas=32, polarisations=2, speed=3, reports=8)
    channels, metres = np.asarray(walk)[0], walk.layout.antennas()[:32] * 299_792_458 / 28e9
    placed = neft.Layout(64, positions=np.tile(metres, (2, 1)), carrier=28e9)
    codec = neft.load("tracking", 192, like=ArrayChannels(channels, layout=placed))
    user, station = codec.encoder(), codec.decoder()
    errors = [error_db(each[None], station.decode(user.encode(each))[None]) for each in channels]
    assert errors[-1] < errors[0] - 10
