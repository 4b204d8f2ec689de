"""What feedback error costs a link: one user alone, and regularised zero forcing to several at once."""

import numpy as np

from neft.channels.base import Channels
from neft.channels.precoders import Precoders
from neft.errors import NeftError
from neft.evaluation.conditions import Conditions
from neft.evaluation.metrics import decibels, divide, gram, in_cache, strongest_mode, unit
from neft.evaluation.results import LinkScore
from neft.evaluation.truth import Block

USUAL_USERS, MOST_USERS = 4, 64  # served at once
MOST_CHANNELS = 4096
MOST_SUBCARRIERS = 16
MOST_REPORTS = 4  # of each track: its neighbours are alike, so other tracks tell more
MOST_ENTRIES = 2**22
BATCH_ENTRIES = 2**16
ROUNDING = 1e-13  # the least loading that keeps a matrix of unit trace invertible in float64


class Link:
    """Keeps a random sample of the tracks as they pass, and then scores a link on their true channels."""

    def __init__(
        self, channels: Channels, target: Precoders | None, conditions: Conditions, delay: int
    ) -> None:
        layout = channels.layout
        most = min(channels.tracks, layout.tx // (target.rank if target else 1), MOST_USERS)
        self._users = conditions.users or (min(USUAL_USERS, most),)
        if max(self._users) > most:
            raise NeftError(
                f"A link on {channels.name} serves 1 to {most} users, not {max(self._users)}; lower --users."
            )
        self._channels, self._conditions = channels, conditions
        used = np.delete(np.arange(layout.subcarriers), list(layout.unused_subcarriers))
        self._subcarriers = _spread(used, MOST_SUBCARRIERS)
        self._subbands = (
            target.subband_of(layout.subcarriers)[self._subcarriers] if target else self._subcarriers
        )
        self._reports = _spread(np.flatnonzero(conditions.scored_reports(channels, delay)), MOST_REPORTS)
        size = min(MOST_CHANNELS, MOST_ENTRIES // (len(self._subcarriers) * layout.rx * layout.tx))
        self._rng = np.random.default_rng([conditions.seed, 1])
        self._tracks = self._rng.permutation(channels.tracks) < max(size // len(self._reports), *self._users)
        self._kept: list[list[np.ndarray]] = []

    def add(self, true: Block, restored: np.ndarray) -> None:
        track, report = np.divmod(true.rows, self._channels.reports or 1)
        chosen = np.flatnonzero(self._tracks[track] & np.isin(report, self._reports))
        if not len(chosen):
            return
        channels = true.channels[np.ix_(chosen, self._subcarriers)]
        if true.precoders is None:
            feedback = restored[np.ix_(chosen, self._subcarriers)], channels
            rows = [in_cache(_strongest_row, each)[0] for each in feedback]
        else:
            rows = [each[chosen][:, self._subbands] for each in (restored, true.precoders)]
        self._kept.append([*in_cache(_power_controlled, channels), *rows])

    def scores(self, gain: float) -> list[LinkScore]:
        """`gain` is the mean beamforming gain over the whole set."""
        channels, reported, perfect = (
            np.concatenate(parts).reshape(self._tracks.sum(), -1, *parts[0].shape[2:])
            for parts in zip(*self._kept, strict=True)
        )
        live = np.flatnonzero(channels.any(axis=(1, 2, 3)))
        if len(live) < max(self._users):
            raise NeftError(
                f"Too few channels of {self._channels.name} are not zero to serve {max(self._users)}; "
                "lower --users."
            )
        order = self._rng.permutation(live)

        def rates(name: str, users: int, snr_db: float) -> tuple[list[float], dict[str, tuple[float, float]]]:
            """With the reported rows and with the perfect ones: their means, and their intervals."""
            groups = order[: len(order) // users * users].reshape(-1, users)
            each = {
                name: _group_rates(channels, reported, groups, snr_db),
                f"perfect_{name}": _group_rates(channels, perfect, groups, snr_db),
            }
            intervals = {key: _interval(values) for key, values in each.items() if len(values) > 1}
            return [float(values.mean()) for values in each.values()], intervals

        scores, gain_db = [], float(decibels(gain))
        for snr_db in self._conditions.link_snrs:
            (rate, best_rate), alone = rates("beamforming_rate", 1, snr_db)
            for users in self._users:
                (total, best), together = rates("sum_rate", users, snr_db)
                scores.append(
                    LinkScore(snr_db, gain_db, rate, best_rate, users, total, best, alone | together)
                )
        return scores


def _group_rates(channels: np.ndarray, rows: np.ndarray, groups: np.ndarray, snr_db: float) -> np.ndarray:
    """The mean sum rate of each of `groups` [group, user], which index both arrays [track, instant, ...]."""
    size = max(1, BATCH_ENTRIES // (groups.shape[1] * channels[0].size))
    rates = []
    for at in range(0, len(groups), size):
        true, reported = (each[groups[at : at + size]].astype(np.complex128) for each in (channels, rows))
        rates.append(sum_rates(true.swapaxes(1, 2), reported.swapaxes(1, 2), snr_db).mean(axis=1))
    return np.concatenate(rates)


def _interval(rates: np.ndarray) -> tuple[float, float]:
    """Student's 95% interval of the mean. Groups may be few, and a bootstrap would then be far too narrow."""
    from scipy.special import stdtrit

    reach = stdtrit(len(rates) - 1, 0.975) * rates.std(ddof=1) / np.sqrt(len(rates))
    return max(float(rates.mean() - reach), 0.0), float(rates.mean() + reach)


def sum_rates(channels: np.ndarray, reported: np.ndarray, snr_db: float) -> np.ndarray:
    """The sum rate [...] over true channels [..., user, rx, tx], from rows [..., user, layer, tx].

    Each layer gets an equal share of the power, and each user has a linear MMSE receiver.
    """
    *leading, users, layers, tx = reported.shape
    streams = users * layers
    noise = streams / 10 ** (snr_db / 10)  # against one stream's power
    rows = unit(reported.reshape(*leading, streams, tx))
    if users > 1:  # one user takes its precoders as it reported them, and parts its layers itself
        loaded = gram(rows, rows) + max(noise, ROUNDING * streams) * np.eye(streams)
        rows = unit(np.linalg.inv(loaded) @ rows)
    heard = gram(channels, rows[..., None, :, :])  # [..., user, rx, stream]
    total = np.zeros(leading)
    for layer in range(layers):
        own = np.eye(streams)[layer::layers, None]  # [user, 1, stream]
        signal, others = (heard * own).sum(axis=-1), heard * (1 - own)
        interference = gram(others, others)
        floor = np.maximum(noise, ROUNDING * np.einsum("...ii", interference).real)
        covariance = interference + floor[..., None, None] * np.eye(signal.shape[-1])
        sinr = np.vecdot(signal, np.linalg.solve(covariance, signal[..., None])[..., 0]).real
        total += np.log2(1 + sinr).sum(axis=-1)
    return total


def _strongest_row(channels: np.ndarray) -> tuple[np.ndarray]:
    """The unit row [..., 1, tx] that lies behind the best receive combiner of [..., rx, tx]."""
    channels = channels.astype(np.complex128)
    combiner = strongest_mode(gram(channels, channels))[1]
    return (
        unit(np.einsum("...r,...rt->...t", combiner.conj(), channels))[..., None, :].astype(np.complex64),
    )


def _power_controlled(channels: np.ndarray) -> tuple[np.ndarray]:
    """[sample, subcarrier, rx, tx], scaled so that every user has the same SNR through its best beam."""
    channels = channels.astype(np.complex128)
    level = strongest_mode(gram(channels, channels))[0].mean(axis=1)
    return ((channels * divide(1, np.sqrt(level))[:, None, None, None]).astype(np.complex64),)


def _spread(values: np.ndarray, most: int) -> np.ndarray:
    return values[np.linspace(0, len(values) - 1, min(len(values), most)).astype(np.int64)]
