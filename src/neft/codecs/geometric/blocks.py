"""The kernels that Python calls. A channel is complex64 [branch, subcarrier · element]."""

import math

import numpy as np

from neft.channels.base import QUANTISED_MAGNITUDES
from neft.codecs.entropy.rangecoder import finish_writing, start_reading, start_writing
from neft.codecs.geometric.algebra import add_scaled, dot
from neft.codecs.geometric.aperture import Aperture
from neft.codecs.geometric.fields import (
    code_places,
    gain_unit,
    lay_out,
    read_gain,
    read_path,
    read_split,
    share_out,
)
from neft.codecs.geometric.leastsquares import Fit
from neft.codecs.geometric.outline import Message, code_outline
from neft.codecs.geometric.paths import centre, confine, record_type
from neft.codecs.geometric.pursuit import pursue
from neft.codecs.geometric.quantise import round_paths
from neft.codecs.geometric.search import Search
from neft.codecs.geometric.waves import shine_band, trace
from neft.kernels import borrowed, kernel, times

# A little inside the range, so that rounding to float32 stays within it.
FAINTEST, LOUDEST = QUANTISED_MAGNITUDES[0] * 1.00001, QUANTISED_MAGNITUDES[1] * 0.99999

OUTCOME = record_type(
    scale=np.float64,  # the channel's root mean square entry, which the encoder is given
    paths=np.int64,
    unexplained=np.float64,  # the share of its energy that they leave before they are rounded
    price=np.float64,  # the share that the last bit removed
    cramped=np.bool_,  # whether the search ended for want of room for more paths
)


@kernel
def encode_rows(
    channels: np.ndarray, fit: Fit, search: Search, message: Message, results: tuple[np.ndarray, ...]
) -> None:
    """`results` are OUTCOME [sample], LEAD [sample, search], and payloads of zeros [sample, bytes]."""
    fit, search, message = borrowed(fit), borrowed(search), borrowed(message)
    (outcomes, leads, payloads), state = results, fit.state
    for sample in range(len(channels)):
        outcome = outcomes[sample]
        if not outcome.scale:
            continue
        state.scale = outcome.scale
        fit.signal[:] = 0
        for branch in range(len(fit.signal)):
            add_scaled(fit.signal[branch], complex(1 / state.scale), channels[sample, branch])
        outcome.cramped = pursue(fit, search, message, leads[sample])
        outcome.paths = state.count
        outcome.unexplained, outcome.price = state.error / fit.signal.size, state.price / fit.signal.size
        round_paths(fit, message)
        _write(message, fit.aperture.points.shape[1], payloads[sample])


@kernel
def decode_rows(
    payloads: np.ndarray, fit: Fit, message: Message, calibration: np.ndarray, channels: np.ndarray
) -> None:
    """Into `channels` of zeros. The last payload stays in `message`, and its paths in `fit`."""
    fit, message = borrowed(fit), borrowed(message)
    for sample in range(len(payloads)):
        _read(payloads[sample], message, fit)
        render(fit, calibration, channels[sample])


@kernel
def _write(message: Message, elements: int, payload: np.ndarray) -> None:
    start_writing(message.coder)
    code_outline(message, elements)
    code_places(message)
    finish_writing(message.coder, payload)


@kernel
def _read(payload: np.ndarray, message: Message, fit: Fit) -> None:
    aperture, state, elements = fit.aperture, fit.state, fit.aperture.points.shape[1]
    start_reading(message.coder, payload)
    code_outline(message, elements)
    lay_out(message, aperture)
    share_out(message)
    code_places(message)
    state.count, state.is_flat = message.header.count, message.header.is_flat > 0
    state.split = read_split(message, aperture)
    state.scale = gain_unit(message.outlines[0], elements) if state.count else 0.0
    for index in range(state.count):
        read_path(message, aperture, index, fit.paths[index])
        unit = gain_unit(message.outlines[index], elements) / state.scale
        for branch in range(len(fit.gains)):
            fit.gains[branch, index] = unit * read_gain(message, aperture, index, branch)


@kernel
def confine_all(fit: Fit) -> None:
    for index in range(fit.state.count):
        path = fit.paths[index]
        delay = path.delay  # a whole cycle can flip the wave's sign
        confine(fit.aperture, path, centre(fit.aperture, path.start, path.stop))
        path.delay = min(max(delay, -1e6), 1e6)


@kernel
def render(fit: Fit, calibration: np.ndarray, channel: np.ndarray) -> None:
    """The fit's paths into a `channel` of zeros."""
    aperture, atom = fit.aperture, fit.atoms[0]
    for index in range(fit.state.count):
        path = fit.paths[index]
        rays = trace(aperture.points, path.start, path.stop, centre(aperture, path.start, path.stop), path)
        shine_band(aperture, rays, path.start, fit.state, atom)
        for branch in range(len(channel)):
            add_scaled(channel[branch], fit.gains[branch, index], atom)
    _finish(channel, aperture, calibration, fit.state.scale)


@kernel(inline=True)
def _finish(channel: np.ndarray, aperture: Aperture, calibration: np.ndarray, scale: float) -> None:
    """Multiply by `calibration` [polarisation, element] and `scale`, and keep the magnitude in range."""
    elements, energy = calibration.shape[1], 0.0
    for branch in range(len(channel)):
        gains = calibration[branch // aperture.rx]
        for first in range(0, channel.shape[1], elements):
            row = channel[branch, first : first + elements]
            for at in range(elements):
                row[at] = times(row[at], gains[at])
            energy += dot(row, row).real
    magnitude = math.sqrt(energy / channel.size)
    wanted = min(max(magnitude * scale, FAINTEST), LOUDEST)
    factor = np.float32(wanted / magnitude if magnitude > 1e-15 else 0)  # the gains can all be zero
    for at in range(channel.size):
        channel.flat[at] = times(channel.flat[at], factor)
