"""A learned codec inside a differentiable link: tune it for beamforming gain on an imperfect array."""

import numpy as np
import torch

import neft

device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
feedback = neft.load("edge-64bit").module.to(device)
channels = torch.tensor(np.asarray(neft.simulate("imperfect", count=64)), device=device)


def beamforming_gain():
    """Of a beam steered by the fed-back channel, as a share of the best beam's."""
    beams = feedback(channels)
    received = torch.linalg.vecdot(beams, channels).abs()
    return (received / (beams.norm(dim=1) * channels.norm(dim=1))).square().mean()


print(f"before {beamforming_gain().item():.4f}")
optimiser = torch.optim.Adam(feedback.parameters(), 1e-4)
for _ in range(10):
    optimiser.zero_grad()
    (-beamforming_gain()).backward()
    optimiser.step()
print(f"after {beamforming_gain().item():.4f}")
