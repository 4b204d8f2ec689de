"""Transformer layers. Tokens are [batch, rows, columns, width] throughout."""

import math

import torch
from einops import rearrange
from einops.layers.torch import Rearrange
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

Grid = tuple[int, int]


class Attention(nn.Module):
    """Self-attention over a whole grid (equations 8 and 9). Given `grid`, it has relative position biases."""

    mask: Tensor | None
    offsets: Tensor

    def __init__(self, width: int, heads: int, grid: Grid | None = None) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.project = nn.Linear(width, width)
        self.position_bias = None
        self.register_buffer("mask", None, persistent=False)
        self.keep_map = False
        self.map: Tensor | None = None
        if grid:
            rows, columns = grid
            span = 2 * columns - 1
            place = (torch.arange(rows)[:, None] * span + torch.arange(columns)).flatten()
            self.register_buffer("offsets", place[:, None] - place + place[-1], persistent=False)
            self.position_bias = nn.Parameter(torch.zeros(heads, (2 * rows - 1) * span))

    def forward(self, tokens: Tensor) -> Tensor:
        _, rows, columns, width = tokens.shape
        split = self.qkv(tokens.reshape(-1, rows * columns, width)).unflatten(2, (3, self.heads, -1))
        query, key, value = split.permute(2, 0, 3, 1, 4).unbind()
        bias = None
        if self.position_bias is not None:
            # Stacking makes the compiler look the biases up once, and not again for every channel.
            bias = torch.stack([table[self.offsets] for table in self.position_bias])
        plain = not self.keep_map and self.mask is None and not torch.compiler.is_compiling()
        if plain and torch.is_inference_mode_enabled():  # as a codec runs it: no gradients are needed
            mixed = scaled_dot_product_attention(query, key, value, None if bias is None else bias[None])
        else:
            mixed = self._weights(query, key, bias) @ value
        return self.project(mixed.transpose(1, 2).reshape(-1, rows, columns, width))

    def _weights(self, query: Tensor, key: Tensor, bias: Tensor | None) -> Tensor:
        logits = query @ key.mT * query.shape[-1] ** -0.5
        if bias is not None:
            logits = logits + bias
        if self.mask is not None:
            logits = (logits.unflatten(0, (-1, len(self.mask))) + self.mask).flatten(0, 1)
        weights = logits.softmax(-1)
        if self.keep_map:
            self.map = weights
        return weights

    def take_map(self) -> Tensor:
        """The weights [batch, heads, queries, keys] that the last call kept."""
        weights, self.map = self.map, None
        assert weights is not None
        return weights.float()


class WindowAttention(Attention):
    """Swin's attention within 2×2 windows, which move by one token when `shifted`."""

    def __init__(self, width: int, heads: int, grid: Grid, shifted: bool) -> None:
        super().__init__(width, heads, (2, 2))
        self.shift = int(shifted)
        if shifted:
            # Rolling brings the first row and column beside the last; they must not attend to each other.
            region = torch.zeros(1, *grid, 1)
            region[:, -1] += 1
            region[:, :, -1] += 2
            region = _windows(region).flatten(1)
            self.mask = -1e4 * (region[:, None, :, None] != region[:, None, None, :])

    def forward(self, tokens: Tensor) -> Tensor:
        _, rows, columns, _ = tokens.shape
        mixed = super().forward(_windows(tokens.roll((-self.shift, -self.shift), (1, 2))))
        mixed = rearrange(mixed, "(b r c) y x w -> b (r y) (c x) w", r=rows // 2, c=columns // 2)
        return mixed.roll((self.shift, self.shift), (1, 2))


def _windows(tokens: Tensor) -> Tensor:
    return rearrange(tokens, "b (r y) (c x) w -> (b r c) y x w", y=2, x=2)


class Block(nn.Module):
    """A pre-norm transformer block."""

    def __init__(self, attention: Attention, mlp_ratio: float) -> None:
        super().__init__()
        width = attention.qkv.in_features
        hidden = round(mlp_ratio * width)
        self.norm = nn.LayerNorm(width)
        self.attention = attention
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens.float()  # the residual stream stays in float32 when the products run in bf16
        tokens = tokens + self.attention(self.norm(tokens))
        return tokens + self.mlp(tokens)


class GridLinear(nn.Linear):
    """A linear layer from or to a flattened grid. `axes` is its weight's shape with the grid unflattened."""

    def __init__(self, inputs: tuple[int, ...], outputs: tuple[int, ...]) -> None:
        super().__init__(math.prod(inputs), math.prod(outputs))
        self.axes = (*outputs, *inputs)


def embed_patches(patch: int, width: int) -> nn.Module:
    """Image [batch, 2, height, width] to tokens."""
    cut = Rearrange("b p (r y) (c x) -> b r c (y x p)", y=patch, x=patch)
    return nn.Sequential(cut, nn.Linear(2 * patch**2, width))


def restore_patches(patch: int, width: int) -> nn.Module:
    """Tokens to an image [batch, 2, height, width]."""
    join = Rearrange("b r c (y x p) -> b p (r y) (c x)", y=patch, x=patch)
    return nn.Sequential(nn.Linear(width, 2 * patch**2), join)


def merge_patches(width: int) -> nn.Module:
    """Four tokens of `width` to one of twice that."""
    gather = Rearrange("b (r y) (c x) w -> b r c (y x w)", y=2, x=2)
    return nn.Sequential(nn.LayerNorm(width), gather, nn.Linear(4 * width, 2 * width))


def divide_patches(width: int) -> nn.Module:
    """One token of twice `width` to four of `width`."""
    spread = Rearrange("b r c (y x w) -> b (r y) (c x) w", y=2, x=2)
    return nn.Sequential(nn.Linear(2 * width, 4 * width), spread)


def attention_layers(network: nn.Module) -> dict[str, Attention]:
    """A network's attention layers in order, named "encoder 1", "encoder 2", "decoder 1" and so on."""
    layers: dict[str, Attention] = {}
    for half in ("encoder", "decoder"):
        found = [layer for layer in network.get_submodule(half).modules() if isinstance(layer, Attention)]
        layers |= {f"{half} {number}": layer for number, layer in enumerate(found, 1)}
    return layers
