"""A whole learned codec as one torch module: front end, network and quantiser."""

import numpy as np
import torch
from torch import Tensor, nn

from neft import plugins
from neft.errors import NeftError
from neft.networks.architectures import ARCHITECTURES
from neft.networks.blueprint import Blueprint
from neft.networks.frontend import TINY, FrontEnd, root_mean_square
from neft.networks.layers import attention_layers
from neft.networks.pairs import unit_length
from neft.networks.quantiser import CodewordStatistics, Floats, Quantiser, unit_power


def build_network(blueprint: Blueprint) -> nn.Module:
    """A module whose `encoder` takes [batch, 2, height, width] to [batch, numbers], and `decoder` back."""
    name, options = blueprint.architecture, blueprint.network_options
    factory = plugins.trust(f"neft.networks.{ARCHITECTURES[name]}") if name in ARCHITECTURES else name
    sizes = dict(zip(("height", "width", "numbers"), (*blueprint.image, blueprint.codeword), strict=True))
    offered = {"layout": blueprint.layout, "target": blueprint.target}
    for key in options.keys() & {*sizes, *offered, "offered"}:
        raise NeftError(f"neft itself gives {name} its {key}; give that key of --settings another name.")
    network = plugins.call(factory, offered, **sizes, **options)
    if not all(isinstance(getattr(network, half, None), nn.Module) for half in ("encoder", "decoder")):
        raise NeftError(f"{blueprint.architecture} must return a torch module with an encoder and a decoder.")
    return network


class Autoencoder(nn.Module):
    """Complex channels in, restored channels out, differentiably and on any device.

    For precoders, it takes and gives rows [subband, layer, tx] in place of channels.
    """

    quantiser: Floats | Quantiser

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.blueprint = blueprint
        self.front = FrontEnd(blueprint)
        network = build_network(blueprint)
        self.encoder, self.decoder = network.get_submodule("encoder"), network.get_submodule("decoder")
        self.statistics = CodewordStatistics(blueprint.codeword)
        self.set_bits(blueprint.bits, blueprint.architecture)

    def set_bits(self, bits: int | None, name: str) -> None:
        """Quantise to `bits`, or send floats if there is no budget or room for them."""
        if bits is None or bits >= 32 * self.blueprint.numbers:
            self.quantiser = Floats(self.blueprint)
        else:
            self.quantiser = Quantiser(self.blueprint, self.statistics, bits, name)

    def forward(self, channels: Tensor) -> Tensor:
        """Complex [..., one channel's shape] to the same, as the base station would restore them."""
        pairs = self._pairs(channels)
        restored = self._synthesise(*self.quantiser(*self._analyse(pairs)))
        return torch.view_as_complex(restored.contiguous()).reshape(channels.shape).to(channels.dtype)

    def send(self, pairs: Tensor) -> Tensor:
        """float32 [batch, subcarrier, rx, tx, 2] to payloads: float32 [batch, K] or uint8 [batch, bytes]."""
        return self.quantiser.pack(*self._analyse(pairs))

    def receive(self, payloads: Tensor) -> Tensor:
        return self._synthesise(*self.quantiser.unpack(payloads))

    def compress(self, planes: Tensor) -> Tensor:
        """The front end's planes to a codeword of unit power."""
        return unit_power(self.encoder(self.front.fold(planes)).float())

    def expand(self, codeword: Tensor) -> Tensor:
        return self.front.unfold(self.decoder(codeword).float())

    def attention_maps(self, channels: Tensor) -> dict[str, Tensor]:
        """Each attention layer's weights, [channels (× windows), heads, queries, keys]."""
        layers = attention_layers(self)
        for layer in layers.values():
            layer.keep_map = True
        with torch.no_grad():
            self(channels)
        for layer in layers.values():
            layer.keep_map = False
        return {name: layer.take_map() for name, layer in layers.items()}

    def tensors(self) -> dict[str, np.ndarray]:
        return {name: tensor.cpu().numpy().copy() for name, tensor in self.state_dict().items()}

    def load_tensors(self, tensors: dict[str, np.ndarray]) -> None:
        try:
            self.load_state_dict({name: torch.tensor(tensor) for name, tensor in tensors.items()})
        except RuntimeError as error:
            architecture = self.blueprint.architecture
            raise NeftError(f"These weights do not fit {architecture} as it is now defined.") from error

    def _pairs(self, channels: Tensor) -> Tensor:
        layout = self.front.layout
        if not channels.is_complex() or channels.shape[-len(layout.short_shape) :] != layout.short_shape:
            wanted = (
                f"rows [..., {', '.join(map(str, layout.shape))}]"
                if self.blueprint.target
                else f"channels of {layout}"
            )
            raise NeftError(f"Expected complex {wanted}, got {channels.dtype} {[*channels.shape]}.")
        return torch.view_as_real(channels.resolve_conj().to(torch.complex64)).reshape(-1, *layout.shape, 2)

    def _analyse(self, pairs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        planes, scale, side = self.front(pairs)
        return self.compress(planes), scale, side

    def _synthesise(self, codeword: Tensor, scale: Tensor, side: Tensor) -> Tensor:
        pairs = self.front.undo(self.expand(codeword), side)
        if self.blueprint.target:
            return unit_length(pairs)
        # A damaged codeword can decode to any size, so the result itself is held to the codec's range.
        size = root_mean_square(pairs.flatten(1)) * 2**0.5
        low, high = self.quantiser.magnitudes
        wanted = (size * scale).clamp(1.001 * low, 0.999 * high) * (scale > 0)
        return pairs * (wanted / size.clamp_min(TINY))[:, :, None, None, None]
