"""Your own network, in our trainer: neft train my_network:Dense --ratio 16 -o dense"""

from torch import nn


class Dense(nn.Module):
    """The encoder takes [batch, 2, height, width] to [batch, numbers], and the decoder takes it back."""

    def __init__(self, height, width, numbers):
        super().__init__()
        size = 2 * height * width
        self.encoder = nn.Sequential(nn.Flatten(), nn.Linear(size, 256), nn.GELU(), nn.Linear(256, numbers))
        self.decoder = nn.Sequential(
            nn.Linear(numbers, 256), nn.GELU(), nn.Linear(256, size), nn.Unflatten(1, (2, height, width))
        )
