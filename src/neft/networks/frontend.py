"""What happens to a channel before the encoder and after the decoder.

Complex values are held as two real planes, [batch, 2, slices, tx], because neither `torch.compile` nor ONNX
handles complex tensors well.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from neft.networks.blueprint import Blueprint

TINY = 1e-37


def root_mean_square(values: Tensor) -> Tensor:
    """[batch, n] to [batch, 1], without squaring anything so large or small that float32 would fail."""
    peak = values.abs().amax(1, keepdim=True).clamp_min(TINY).detach()
    return torch.linalg.vector_norm(values / peak, dim=1, keepdim=True) * values.shape[1] ** -0.5 * peak


def _phasors(cycles: Tensor) -> Tensor:
    """Constants exp(−j2π·cycles) as [2, ...], from exact fractions."""
    angle = -2 * math.pi * cycles
    return torch.stack([angle.cos(), angle.sin()]).float()


def _dft_matrix(outputs: int, inputs: int, size: int) -> Tensor:
    return _phasors(torch.outer(torch.arange(outputs), torch.arange(inputs)).double() / size)


def _real_form(matrix: Tensor) -> Tensor:
    """A complex matrix [2, m, n] as the real [2m, 2n] that acts on stacked real and imaginary parts."""
    real, imaginary = matrix
    return torch.cat([torch.cat([real, -imaginary], 1), torch.cat([imaginary, real], 1)])


def _rotate(planes: Tensor, cosine: Tensor, sine: Tensor) -> Tensor:
    real, imaginary = planes.split(1, dim=1)
    return torch.cat([real * cosine - imaginary * sine, real * sine + imaginary * cosine], dim=1)


class BeamAligner(nn.Module):
    """Turns the strongest beam to broadside, with zero phase at the middle of the array."""

    taper: Tensor
    dft: Tensor
    twiddle: Tensor
    nearby: Tensor
    ramp: Tensor

    def __init__(self, tx: int) -> None:
        super().__init__()
        self.side = math.ceil(math.sqrt(tx))
        reach = min(8, max(2, tx // 32))
        constants = {
            "taper": torch.hann_window(tx + 2, periodic=False)[1:-1],
            "dft": _real_form(_dft_matrix(self.side, self.side, self.side)),
            "twiddle": _dft_matrix(self.side, self.side, self.side**2)[:, :, None],
            "nearby": torch.arange(-reach, reach + 1),
            "ramp": 2 * math.pi * (torch.arange(tx) - (tx - 1) / 2),
        }
        for name, constant in constants.items():
            self.register_buffer(name, constant, persistent=False)

    def forward(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        """The aligned planes, and [batch, 2]: the beam in cycles an antenna and its phase in cycles."""
        beam = self._strongest_beam(planes)
        angle = beam[:, :, None, None] * -self.ramp
        planes = _rotate(planes, angle.cos(), angle.sin())
        real, imaginary = planes[:, :, :1].sum(3, keepdim=True).split(1, dim=1)
        phase = torch.atan2(imaginary, real + 1e-20)
        side = torch.cat([beam, phase.flatten(1) / (2 * math.pi)], dim=1)
        return _rotate(planes, phase.cos(), -phase.sin()), side

    def undo(self, planes: Tensor, side: Tensor) -> Tensor:
        beam, phase = side[:, :, None, None].split(1, dim=1)
        angle = beam * self.ramp + 2 * math.pi * phase
        return _rotate(planes, angle.cos(), angle.sin())

    def _strongest_beam(self, planes: Tensor) -> Tensor:
        """A near-field beam covers several DFT bins, so this is the centroid around the strongest one."""
        side, bins, slices = self.side, self.side**2, planes.shape[2]
        # One long DFT as two short ones: down the columns of a square, then along its rows.
        square = _pad_end(planes.detach() * self.taper, bins).reshape(-1, 2, slices, side, side)
        columns = self.dft @ square.transpose(2, 3).reshape(-1, 2 * side, slices * side)
        turned = _rotate(columns.reshape(-1, 2, side, slices, side), self.twiddle[0], self.twiddle[1])
        spectrum = self.dft @ turned.permute(0, 1, 4, 3, 2).reshape(-1, 2 * side, slices * side)
        power = (spectrum * spectrum).reshape(-1, 2, side, slices, side).sum((1, 3)).flatten(1)
        near = power.argmax(1, keepdim=True) + self.nearby
        weight = power.gather(1, (near + bins) % bins)
        beam = (weight * near).sum(1, keepdim=True) / (weight.sum(1, keepdim=True) * bins).clamp_min(TINY)
        return beam - beam.round()


class FrontEnd(nn.Module):
    """Channels as real pairs [batch, subcarrier, rx, tx, 2], to planes of unit power, and back."""

    delays: Tensor | None

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.layout, self.slices, self.image = blueprint.layout, blueprint.slices, blueprint.image
        self.aligner = BeamAligner(self.layout.tx) if blueprint.aligned else None
        count, delays = self.layout.subcarriers, None
        if blueprint.taps:  # the first rows of the unitary inverse DFT
            delays = _real_form(_dft_matrix(blueprint.taps, count, -count)) / math.sqrt(count)
        self.register_buffer("delays", delays, persistent=False)

    def forward(self, pairs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The planes, the scale [batch, 1], and the aligner's numbers [batch, 2 or 0]."""
        subcarriers, rx, tx = self.layout.shape
        planes = pairs.reshape(-1, self.layout.entries, 2).mT
        if self.delays is not None:
            planes = self.delays @ planes.reshape(-1, 2 * subcarriers, rx * tx)
        flat = planes.flatten(1)
        scale = root_mean_square(flat) * math.sqrt(2)
        planes = (flat / scale.clamp_min(TINY)).reshape(-1, 2, self.slices, tx)
        planes, side = self.aligner(planes) if self.aligner else (planes, scale[:, :0])
        return planes, scale, side

    def undo(self, planes: Tensor, side: Tensor) -> Tensor:
        """All but the scale."""
        subcarriers, rx, tx = self.layout.shape
        if self.aligner:
            planes = self.aligner.undo(planes, side)
        if self.delays is not None:
            planes = self.delays.mT @ planes.reshape(-1, len(self.delays), rx * tx)
        return planes.reshape(-1, 2, self.layout.entries).mT.reshape(-1, subcarriers, rx, tx, 2)

    def fold(self, planes: Tensor) -> Tensor:
        """Planes to the network's image [batch, 2, height, width]. Each slice starts a new row."""
        rows = _pad_end(planes, self._slice_length).flatten(2)
        return _pad_end(rows, math.prod(self.image)).reshape(-1, 2, *self.image)

    def unfold(self, image: Tensor) -> Tensor:
        rows = image.flatten(2)[:, :, : self.slices * self._slice_length]
        return rows.reshape(-1, 2, self.slices, self._slice_length)[..., : self.layout.tx]

    @property
    def _slice_length(self) -> int:
        return self.image[1] * math.ceil(self.layout.tx / self.image[1])


def _pad_end(values: Tensor, length: int) -> Tensor:
    return values if values.shape[-1] == length else pad(values, (0, length - values.shape[-1]))
