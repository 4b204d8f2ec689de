"""Training a network, or fitting a family of codecs, into a folder."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from neft import atomic, catalog, plugins
from neft.api.data import Progress, open_data
from neft.codecs.base import Codec
from neft.codecs.families import FAMILIES, FITTED, FitOptions, Request
from neft.errors import NeftError, unknown_name
from neft.networks.architectures import ARCHITECTURES
from neft.options import parse
from neft.training.folder import RunFolder
from neft.training.options import NetworkOptions


def train(
    architecture: str | Callable[..., Any],
    folder: str | Path,
    data: Any = "paper",
    *,
    force: bool = False,
    command: str | None = None,
    data_options: dict[str, Any] | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Codec:
    """Train a network, or fit a codec to a site, and return it as a codec.

    Args:
        architecture: A network's name, such as "neft"; a family that can be fitted, such as "pca"; or a
            factory of your own network, as a function or as "my_module:factory".
        folder: Where the history, the checkpoint and in the end the model go. If it holds an unfinished
            run with the same options and data, that run is resumed.
        data: A scenario or its name, channels, a complex array, or the paths of files.
        force: Replace a finished run, or an unfinished one that has other options.
        command: The command line to record in the model file.
        data_options: How to read the files or change the scenario, as for `read` and `scenario`.
        progress: Called with the samples done, the samples in all, and the latest validation scores as text.
        **options: Those below. One that would have no effect is refused.

    Keyword Args:
        samples: Channels to learn from. For a network repeats count, and the default is 1,000,000.
        split: How a file's rows are held out: "grouped" (the default), "random" or "contiguous".
        bits: Train a network through a quantiser, for this whole payload. A fitted family serves every
            budget, and is returned with this one.
        rank, subbands: Learn `rank` precoders for each subband, with 1 − SGCS as the loss.

        The rest are for networks alone.

        ratio: Real numbers in, over numbers sent; 16 by default.
        aligned, taps, front: The front end: take out the strongest beam, keep this many delay taps, and
            show the network "antenna", "beam" or "beam-delay" values.
        settings: A dictionary of further arguments for the factory: numbers, text or lists.
        loss: A function of `(restored, true)`, both complex [batch, subcarrier, rx, tx], where each true
            channel has unit mean power. It returns a real [batch] or one number, and also picks the weights
            that are kept.
        optimiser: "soap", "adam", "adamw", or a function of the parameters that returns a
            `torch.optim.Optimizer`. It may ask for `lr` and `network` by name.
        recipe: "fast", "paper" or "adam".
        batch, learning_rate: In place of the recipe's.
        favour_strong: Draw each channel as often as its power to this exponent, from 0 to 1.
        seed: Of the first weights and the batches. It never changes the split.
        teacher, init: A model to distil from, and one to start from: a name, a folder or a codec.
        output_weight, attention_weight, codeword_weight: Of the three terms of distillation.
        fresh: Draw every sample anew from the scenario.
        train_channels: Train on only this many distinct channels.
        device: "cpu", "cuda" or "mps"; by default the best there is.
        compile: Whether to compile the network; by default for long runs on a CPU.
        bf16, tf32: Multiply with fewer bits, which is quicker and less exact. TF32 needs an NVIDIA GPU.

    Returns:
        The codec, with the weights that did best on the validation channels. Its `model.training` holds the
        recipe, the seed, the time taken and the validation scores.

    Raises:
        NeftError: If an option or the data is unfit, the folder is taken, or training diverges.

    Example:
        >>> codec = neft.train("edge", "my-edge", "paper", ratio=64, samples=100_000)  # doctest: +SKIP
    """
    name, run = plugins.trust(architecture), RunFolder(Path(folder).expanduser(), force)
    if name in FITTED:
        fitting = parse(FitOptions, options, name)
        with atomic.locked(run.path):
            return _fit(name, run, data, fitting, data_options or {}, command, progress)
    if name not in ARCHITECTURES and not plugins.is_plugin(name):
        raise unknown_name("architecture", name, (*ARCHITECTURES, *FITTED))
    from neft.api.training import train_network

    chosen = parse(NetworkOptions, options, name)
    return train_network(name, run, data, chosen, data_options or {}, command, progress)


def _fit(
    name: str,
    run: RunFolder,
    data: Any,
    options: FitOptions,
    data_options: dict[str, Any],
    command: str | None,
    progress: Progress | None,
) -> Codec:
    family = FAMILIES[name]
    if options.rank is not None and family.targets == "channel":
        raise NeftError(
            f"{name} is fitted to channels; drop --rank here, and give it when you use the model."
        )
    if options.samples is not None and options.samples < 1:
        raise NeftError(f"--samples must be 1 or more, not {options.samples}.")
    if options.bits is not None and command:  # in Python it is the budget of the codec that is returned
        raise NeftError(
            f"A fitted {name} serves every budget; drop --bits here, and give it when you use it."
        )
    catalog.check_bits(options.bits)
    run.unfinished({"architecture": name})
    source = open_data(data, **data_options)
    target = catalog.choose_target([], source.layout, options.rank, options.subbands, source.reading.subbands)
    splits = source.splits(options.samples, options.split)
    request = Request(source.layout, options.bits, target, family.options())
    report = progress or (lambda done, total, remark: None)
    model = family.module.fit(splits, request, lambda done, total: report(done, total, ""))
    model = replace(model, training=model.training | {"command": command, "data": splits.record})
    run.finish(model)
    return catalog.fitted(run.path.resolve().name, model).build(source.layout, options.bits)
