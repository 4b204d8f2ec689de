"""Parameters, multiply-accumulates and memory, counted from the real networks."""

from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from neft.errors import NeftError
from neft.networks.autoencoder import build_network
from neft.networks.blueprint import Blueprint

MAX_IMAGE_ENTRIES = 2**20


@dataclass(frozen=True)
class Cost:
    """Of one channel through the network. Norms, activations and the front end are not counted."""

    parameters: int
    encoder_parameters: int
    macs: int
    encoder_macs: int


def count(blueprint: Blueprint) -> Cost:
    with torch.random.fork_rng(devices=[]):
        network = build_network(blueprint).eval()
    encoder, decoder = network.get_submodule("encoder"), network.get_submodule("decoder")
    encoder_macs = _macs(encoder, torch.zeros(1, 2, *blueprint.image))
    macs = encoder_macs + _macs(decoder, torch.zeros(1, blueprint.codeword))
    parameters, encoder_parameters = (sum(map(torch.numel, part.parameters())) for part in (network, encoder))
    return Cost(parameters, encoder_parameters, macs, encoder_macs)


def _macs(half: nn.Module, sample: Tensor) -> int:
    # The counter cannot see into fused attention, which a user's network may call.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        half(sample)
    return counter.get_total_flops() // 2


def training_bytes(blueprint: Blueprint, batch: int) -> int:
    """Roughly the memory that training takes, found without allocating any of it."""
    height, width = blueprint.image
    if height * width > MAX_IMAGE_ENTRIES:
        raise NeftError(
            f"Networks take up to {MAX_IMAGE_ENTRIES:,} entries a channel; use --taps or geometric."
        )
    activations = 0

    def tally(saved: Tensor) -> Tensor:
        nonlocal activations
        activations += saved.nbytes
        return saved

    with torch.device("meta"), torch.autograd.graph.saved_tensors_hooks(tally, lambda saved: saved):
        network = build_network(blueprint)
        image = torch.zeros(batch, 2, height, width)
        try:
            codeword = network.get_submodule("encoder")(image)
            restored = network.get_submodule("decoder")(codeword)
        except RuntimeError as error:
            reason = str(error).splitlines()[0]
            raise NeftError(f"{blueprint.architecture} fails on [2, {height}, {width}]: {reason}") from error
    if codeword.shape != (batch, blueprint.codeword) or restored.shape != image.shape:
        raise NeftError(
            f"{blueprint.architecture} must take [2, {height}, {width}] to [{blueprint.codeword}] and back, "
            f"but gives {[*codeword.shape[1:]]} and {[*restored.shape[1:]]}."
        )
    weights = sum(tensor.nbytes for tensor in chain(network.parameters(), network.buffers()))
    # Weights are also held as gradients, optimiser state, the best so far and a checkpoint being written.
    return 8 * (weights + 4 * blueprint.codeword**2) + 2 * activations
