"""The kernels that Python calls: a block of channels to bits, and back."""

import math

import numpy as np

from neft.codecs.base import QUANTISED_MAGNITUDES
from neft.codecs.geometric.algebra import add_scaled, copy, dot
from neft.codecs.geometric.aperture import FLAT, PATH_COLUMNS, SPLIT, START, STOP, Aperture, centre
from neft.codecs.geometric.compiling import entry
from neft.codecs.geometric.fit import Fit, settle
from neft.codecs.geometric.payload import (
    Message,
    code_outline,
    code_places,
    gain_unit,
    lay_out,
    read_gain,
    read_path,
    read_split,
    share_out,
)
from neft.codecs.geometric.priors import COUNT, IS_FLAT, Priors
from neft.codecs.geometric.pursuit import pursue
from neft.codecs.geometric.quantise import round_paths
from neft.codecs.geometric.rangecoder import READING, STATE, WRITING, begin, finish
from neft.codecs.geometric.tiles import Tiles
from neft.codecs.geometric.waves import shine_band, trace

# A little inside the range, so that rounding to float32 stays within it.
FAINTEST, LOUDEST = QUANTISED_MAGNITUDES[0] * 1.00001, QUANTISED_MAGNITUDES[1] * 0.99999


@entry
def encode_rows(
    channels: np.ndarray,  # complex64 [sample, rx, subcarrier · tx], in the aperture's order
    scales: np.ndarray,  # [sample]: each one's root mean square
    aperture: Aperture,
    tiles: Tiles,
    priors: Priors,
    fit: Fit,
    message: Message,
    payloads: np.ndarray,  # uint8 [sample, bytes] of zeros, written
) -> None:
    order, coder = np.empty(len(fit.paths), np.int64), message.coder
    for sample in range(len(channels)):
        if not scales[sample]:
            continue
        fit.signal[:] = 0
        for rx in range(len(fit.signal)):
            add_scaled(fit.signal[rx], complex(1 / scales[sample]), channels[sample, rx])
        count = pursue(fit, aperture, tiles, priors, scales[sample], message, order)
        if count > 1:
            found = fit.paths[:count].copy()
            for row in range(count):
                copy(fit.paths[row], found[order[row]])
            settle(fit, aperture, 0, count)
        round_paths(fit, aperture, count, scales[sample], message)
        begin(coder, WRITING)
        code_outline(message, priors)
        code_places(message)
        finish(coder)
        for at in range(len(coder) - STATE):
            payloads[sample, at >> 3] |= coder[STATE + at] << (7 - (at & 7))


@entry
def read_outline(payload: np.ndarray, priors: Priors, message: Message) -> int:
    """Start reading a payload into `message`, and return its number of paths."""
    coder = message.coder
    for at in range(len(coder) - STATE):
        coder[STATE + at] = payload[at >> 3] >> (7 - (at & 7)) & 1
    begin(coder, READING)
    return code_outline(message, priors)


@entry
def decode_rows(
    payloads: np.ndarray,  # uint8 [sample, bytes]
    aperture: Aperture,
    priors: Priors,
    calibration: np.ndarray,  # complex64 [tx], in the aperture's order
    message: Message,
    channels: np.ndarray,  # complex64 [sample, rx, subcarrier · tx] of zeros, written in that order
) -> None:
    rx, tx = channels.shape[1], len(calibration)
    path, shared, rays = np.empty(PATH_COLUMNS), np.empty(2), np.empty((4, tx))
    atom = np.empty(channels.shape[2], np.complex64)
    for sample in range(len(payloads)):
        if not read_outline(payloads[sample], priors, message):
            continue
        lay_out(message, priors, aperture, rx)
        share_out(message)
        code_places(message)
        shared[FLAT], shared[SPLIT] = message.outline[-1, IS_FLAT], read_split(message, aperture)
        channel, scale = channels[sample], gain_unit(message, 0, tx)
        for index in range(message.outline[-1, COUNT]):
            read_path(message, aperture, index, path)
            start, stop = int(path[START]), int(path[STOP])
            trace(aperture.points, start, stop, centre(aperture, path[START], path[STOP]), path, rays)
            shine_band(rays, path, shared, start, stop, atom)
            unit = gain_unit(message, index, tx) / scale
            for antenna in range(rx):
                add_scaled(channel[antenna], unit * read_gain(message, index, antenna, rx), atom)
        rows, energy = channel.reshape(-1, tx), 0.0
        for row in rows:
            for at in range(tx):
                row[at] *= calibration[at]
            energy += dot(row, row).real
        magnitude = math.sqrt(energy / channel.size)
        wanted = min(max(magnitude * scale, FAINTEST), LOUDEST)
        factor = np.float32(wanted / magnitude if magnitude > 1e-15 else 0)  # the gains can all be zero
        for at in range(channel.size):
            channel.flat[at] *= factor
