"""Our SOAP beside other optimisers, in the same `fast` recipe, on NEFT at ratio 16 and one core.

pip install pytorch-optimizer
python benchmarks/optimisers.py [NAME...]

Each rival's peak rate is doubled or halved for as long as that gains on the validation channels.
"""

import sys
import tempfile

import torch
from pytorch_optimizer import KLSOAP
from pytorch_optimizer.optimizer.utils import zero_power_via_newton_schulz_5

import neft
from neft.study.bench import one_core

SAMPLES, SEED = 64_000, 1
MOMENTUM = 0.95


class Muon(torch.optim.AdamW):
    """Muon at AdamW's step size for matrices, and AdamW for biases, norms and position tables.

    The libraries' own classes orthogonalise in bf16, which is several times slower on a CPU without it.
    """

    def __init__(self, parameters, lr, network):
        super().__init__(parameters, lr, betas=(0.9, 0.95), weight_decay=0)
        self.means = {
            weight: torch.zeros_like(weight)
            for name, weight in network.named_parameters()
            if weight.ndim == 2 and not name.endswith("position_bias")
        }

    @torch.no_grad()
    def step(self):
        for weight, mean in self.means.items():
            ahead = weight.grad.lerp(mean.lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)
            move = zero_power_via_newton_schulz_5(ahead, dtype=torch.float32)
            weight.sub_(move, alpha=self.param_groups[0]["lr"] * 0.2 * max(weight.shape) ** 0.5)
            weight.grad = None  # so that AdamW passes it by
        super().step()


def kl_soap(parameters, lr):
    return KLSOAP(parameters, lr, max_precondition_dim=512)


# Each with the rate that its search starts from.
RIVALS = {"muon": (Muon, 4e-3), "kl-soap": (kl_soap, 4e-3)}


def run(name, **options):
    """The validation NMSE in dB."""
    with tempfile.TemporaryDirectory() as folder:
        codec = neft.train("neft", folder, samples=SAMPLES, seed=SEED, device="cpu", **options)
    record = codec.model.training
    rate, nmse_db = record["recipe"]["learning_rate"], record["validation_nmse_db"]
    print(f"{name:10} rate {rate:<8g}{nmse_db:7.2f} dB {record['cpu_seconds']:6.0f} s", flush=True)
    return nmse_db


def search(name):
    optimiser, rate = RIVALS[name]
    best = first = run(name, optimiser=optimiser, learning_rate=rate)
    for factor in 2, 0.5:
        while (nmse_db := run(name, optimiser=optimiser, learning_rate=rate * factor)) < best:
            best, rate = nmse_db, rate * factor
        if best < first:
            return


if __name__ == "__main__":
    with one_core():
        for name in sys.argv[1:] or ["ours", *RIVALS]:
            (search if name in RIVALS else run)(name)
