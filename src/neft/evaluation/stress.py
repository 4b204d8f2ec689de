"""What goes wrong around a codec: estimation noise before it, and bit errors inside it."""

import numpy as np

from neft.channels.base import Channels
from neft.codecs.base import as_complex, rms


class Noisy(Channels):
    """Channels plus white Gaussian noise, `snr_db` below each one's own power. Zero stays zero."""

    def __init__(self, clean: Channels, snr_db: float, seed: int) -> None:
        super().__init__(clean.name, clean.layout, clean.shape)
        self._clean, self._amplitude, self._seed = clean, 10 ** (-snr_db / 20), seed

    def fetch(self, rows: np.ndarray) -> np.ndarray:
        block = self._clean.read(rows)
        # Seeded by the block, whose bounds depend on the layout alone, so every codec meets the same noise.
        rng = np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=(0, int(rows[0]))))
        noise = as_complex(rng.standard_normal((*block.shape, 2), np.float32))
        return block + noise * (rms(block) * self._amplitude * 0.5**0.5)[:, None, None, None]

    def row_numbers(self, rows: np.ndarray) -> np.ndarray:
        return self._clean.row_numbers(rows)


def flip_bits(payloads: np.ndarray, bits: int, rate: float, rng: np.random.Generator) -> np.ndarray:
    """Flip each of the first `bits` bits of uint8 [sample, bytes] with probability `rate`."""
    return payloads ^ np.packbits(rng.random((len(payloads), bits)) < rate, axis=1)
