"""What feedback error costs a link: one user's beam, and zero forcing to several users at once."""

from collections.abc import Sequence

import numpy as np

from neft.channels.base import Channels
from neft.errors import NeftError
from neft.evaluation.metrics import decibels, divide, gram, strongest_mode
from neft.evaluation.results import LinkScore

MOST_USERS = 64  # served at once
MOST_CHANNELS = 4096
MOST_SUBCARRIERS = 16
MOST_ENTRIES = 2**22


class Link:
    """Keeps a random sample of the channels as they pass, and scores a link on them at the end."""

    def __init__(self, channels: Channels, users: int, rng: np.random.Generator) -> None:
        layout = channels.layout
        most = min(len(channels), layout.tx, MOST_USERS)
        if not 1 <= users <= most:
            raise NeftError(
                f"Zero forcing on {channels.name} serves 1 to {most} users, not {users}; set --users."
            )
        self._users, self._rng, self._name = users, rng, channels.name
        count = min(layout.subcarriers, MOST_SUBCARRIERS)
        self._subcarriers = np.linspace(0, layout.subcarriers - 1, count).astype(np.int64)
        size = min(MOST_CHANNELS, max(users, MOST_ENTRIES // (count * layout.rx * layout.tx)))
        self._chosen = rng.permutation(len(channels)) < size
        self._true: list[np.ndarray] = []
        self._restored: list[np.ndarray] = []

    def add(self, rows: np.ndarray, true: np.ndarray, restored: np.ndarray) -> None:
        chosen = np.flatnonzero(self._chosen[rows])
        kept = np.ix_(chosen[true[chosen].any(axis=(1, 2, 3))], self._subcarriers)
        self._true.append(true[kept].astype(np.complex128))
        self._restored.append(restored[kept].astype(np.complex128))

    def scores(self, snrs_db: Sequence[float], gain: float) -> list[LinkScore]:
        """`gain` is the mean beamforming gain over the whole set."""
        true, restored = np.concatenate(self._true), np.concatenate(self._restored)
        if len(true) < self._users:
            raise NeftError(
                f"Too few channels of {self._name} are not zero to serve {self._users}; lower --users."
            )
        best, seen = _best_stream(true)
        _, reported = _best_stream(restored)
        level = best.mean(axis=1, keepdims=True)  # power control: every user has the same SNR
        beam = _unit(reported).conj()[..., None]
        alone = divide((np.abs(true @ beam) ** 2).sum(axis=(2, 3)), level), divide(best, level)

        order = self._rng.permutation(len(true))[: len(true) // self._users * self._users]
        groups = order.reshape(-1, self._users)
        seen = divide(seen, np.sqrt(level)[..., None])[groups].swapaxes(1, 2)
        together = _zero_forcing(seen, reported[groups].swapaxes(1, 2)), _zero_forcing(seen, seen)

        def at(snr_db: float) -> LinkScore:
            snr = 10 ** (snr_db / 10)
            rate, perfect_rate = (float(np.log2(1 + snr * power).mean()) for power in alone)
            sum_rate, perfect_sum_rate = (_sum_rate(powers, snr) for powers in together)
            gain_db = float(decibels(gain))
            return LinkScore(
                float(snr_db), gain_db, rate, perfect_rate, self._users, sum_rate, perfect_sum_rate
            )

        return [at(snr_db) for snr_db in snrs_db]


def _best_stream(channels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The power [...] and the channel [..., tx] behind the best receive combiner of [..., rx, tx]."""
    strength, combiner = strongest_mode(gram(channels, channels))
    return strength, (combiner.conj()[..., None, :] @ channels)[..., 0, :]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return divide(vectors, np.sqrt(np.vecdot(vectors, vectors).real)[..., None])


def _zero_forcing(true: np.ndarray, reported: np.ndarray) -> np.ndarray:
    """Power [..., user, beam] at each user from each unit beam, from channels [..., user, tx]."""
    reported = _unit(reported)
    # Users who report the same direction cannot be told apart; the pseudo-inverse gives them one beam.
    beams = _unit(np.linalg.pinv(gram(reported, reported), rtol=1e-12, hermitian=True) @ reported)
    return np.abs(gram(true, beams)) ** 2


def _sum_rate(powers: np.ndarray, snr: float) -> float:
    users = powers.shape[-1]
    interference = (powers * (1 - np.eye(users))).sum(axis=-1)
    sinr = np.einsum("...ii->...i", powers) / (interference + users / snr)
    return float(np.log2(1 + sinr).sum(axis=-1).mean())
