"""Your own codec, beside ours: neft evaluate my_codec:StrongestBeams dft --bits 256"""

import numpy as np

import neft

BEAM = np.dtype([("index", "<u4"), ("gain", "<c8")])


class StrongestBeams(neft.Codec):
    """Sends the strongest DFT beams, each as an index and a complex float."""

    name = "strongest-beams"

    def __init__(self, layout, bits):
        self.count = min((bits or 960) // (8 * BEAM.itemsize), layout.entries)
        if not self.count:
            raise neft.BudgetError(self.name, bits, 8 * BEAM.itemsize)
        self.layout, self.bits = layout, 8 * BEAM.itemsize * self.count

    def encode_block(self, channels):
        """complex64 [sample, subcarrier, rx, tx] to uint8 [sample, bytes]."""
        spectrum = np.fft.fft(channels).reshape(len(channels), -1)
        beams = np.empty((len(channels), self.count), BEAM)
        beams["index"] = np.argsort(-np.abs(spectrum))[:, : self.count]
        beams["gain"] = np.take_along_axis(spectrum, beams["index"], axis=1)
        return beams.view(np.uint8)

    def decode_block(self, payloads):
        """Links flip bits, so any bytes must give finite values."""
        beams = np.ascontiguousarray(payloads).view(BEAM)
        gains = np.where(np.abs(beams["gain"]) < 1e30, beams["gain"], 0)
        spectrum = np.zeros((len(beams), self.layout.entries), np.complex64)
        np.put_along_axis(spectrum, beams["index"] % self.layout.entries, gains, axis=1)
        return np.fft.ifft(spectrum.reshape(-1, *self.layout.shape))
