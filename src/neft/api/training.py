"""From the options of `train` to a network's job."""

import json
import re
import warnings
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

from neft import atomic, catalog, plugins
from neft.api.data import Progress, open_data
from neft.channels.layout import Layout
from neft.channels.simulation.scenarios import Scenario
from neft.channels.source import Source
from neft.channels.splits import Splits, with_lineage
from neft.codecs.base import Codec
from neft.errors import NeftError
from neft.networks.blueprint import Blueprint
from neft.training.folder import RunFolder
from neft.training.job import Job, NamedModel
from neft.training.options import NetworkOptions
from neft.training.recipes import Recipe, choose_recipe
from neft.training.scores import NO_GAIN

LEVELS = ("output", "attention", "codeword")  # of distillation
# A run of release 0.1.0 goes on with what these were then.
RELEASED_DEFAULTS = (
    "batch",
    "learning_rate",
    "favour_strong",
    "schedule",
    "clip",
    "random_phase",
    "power_weight",
)


def train_network(
    name: str,
    run: RunFolder,
    data: Any,
    options: NetworkOptions,
    data_options: dict[str, Any],
    command: str | None,
    progress: Progress | None,
) -> Codec:
    run.refuse_finished()
    job = replace(plan_job(name, data, options, data_options, run.released_options()), command=command)

    from neft.training import hardware, trainer

    with hardware.joining_team(options.device) as team:
        if options.tf32 and team.device.type != "cuda":
            raise NeftError("--tf32 is for NVIDIA GPUs, and would have no effect here; drop it.")
        with atomic.locked(run.path) if team.writes else nullcontext():
            model = trainer.train(job, run, team, progress)
    if not model.training["gained"]:
        warnings.warn(NO_GAIN, stacklevel=3)
    return catalog.fitted(run.path.resolve().name, model).build(job.blueprint.layout)


def plan_job(
    name: str, data: Any, options: NetworkOptions, data_options: dict[str, Any], released: Mapping[str, Any]
) -> Job:
    """Check the options, and choose what they leave open. `released` is from `RunFolder.released_options`."""
    catalog.check_bits(options.bits)
    guide, start = (None if each is None else _named_model(each) for each in (options.teacher, options.init))
    known = start or guide
    source = open_data(data, known and Layout.from_json(known.model.layout), **data_options)
    blueprint = _blueprint(name, source, options, start, known)
    if released:
        blueprint = replace(blueprint, early_taps=0)
    splits = _splits(source, options, options.split or released.get("split"))
    if options.favour_strong and blueprint.target:
        raise NeftError("Precoders all have one power, so --favour-strong would have no effect; drop it.")
    # The recipe's favour suits the NMSE alone, and repeats channels.
    if options.favour_strong is None and (blueprint.target or options.loss or options.fresh):
        options = replace(options, favour_strong=released.get("favour_strong", 0))
    recipe = _recipe(options, len(splits.train), released)
    if options.fresh:
        splits = source.splits(recipe.steps * recipe.batch)
    sources = {each.name: each.model.training.get("data", {}) for each in (guide, start) if each}
    splits = replace(splits, record=with_lineage(splits.record, sources))
    arithmetic: dict[str, Any] = {
        "compile": options.compile,
        "bf16": bool(options.bf16),
        "tf32": options.tf32,
    }
    return Job(blueprint, splits, recipe, options.seed, guide, start, **arithmetic)


def _named_model(source: catalog.Source) -> NamedModel:
    entry = catalog.find(source)
    if not entry.model or entry.model.kind != "learned":
        raise NeftError(f"{entry.name} is not a trained network, so it cannot serve as --teacher or --init.")
    return NamedModel(entry.name, entry.model)


def _blueprint(
    name: str, source: Source, options: NetworkOptions, start: NamedModel | None, known: NamedModel | None
) -> Blueprint:
    """What the user does not say is as the model that we start from has it."""
    stated: dict[str, Any] = {key: getattr(options, key) for key in ("bits", "taps", "front")}
    stated |= {"aligned": options.aligned or None, "network_options": _settings(options.settings)}
    rank, subbands = options.rank, options.subbands
    if start:
        before = Blueprint.of(start.model)
        if before.architecture != name:
            before = replace(before, network_options={})
        stated = {key: getattr(before, key) if value is None else value for key, value in stated.items()}
        if before.target:
            rank = before.target.rank if rank is None else rank
            subbands = before.target.subbands if subbands is None else subbands
    stated["aligned"] = bool(stated["aligned"])
    target = catalog.choose_target([], source.layout, rank, subbands, source.reading.subbands)
    followed = known and Blueprint.of(known.model)
    numbers = followed.numbers if followed else None
    blueprint = Blueprint.design(
        name, source.layout, ratio=options.ratio, numbers=numbers, target=target, **stated
    )
    if followed and followed.taps == blueprint.taps:
        return replace(blueprint, early_taps=followed.early_taps)
    return blueprint


def _settings(given: Any) -> dict[str, Any] | None:
    """A dictionary, or text such as `width=64,sizes=[3,5],act=gelu`, as JSON gives it back."""
    if isinstance(given, str):
        pairs = [item.partition("=") for item in re.split(r",\s*(?=[\w-]+=)", given)]
        if not all(key and equals for key, equals, _ in pairs):
            raise NeftError(f"--settings takes KEY=VALUE pairs with commas between them, not {given!r}.")
        given = {key.replace("-", "_"): _value(text) for key, _, text in pairs}
        if len(given) < len(pairs):
            raise NeftError("--settings gives one key twice; give it once.")
    if given is not None and not isinstance(given, Mapping):
        raise NeftError(f"--settings takes a dictionary or KEY=VALUE pairs, not {type(given).__name__}.")
    if taken := {"height", "width", "numbers", "layout", "target"}.intersection(given or ()):
        raise NeftError(f"A factory's {min(taken)} follows from the data; give your setting another name.")
    try:
        text = json.dumps(dict(given or {}), default=lambda number: number.tolist())
        return json.loads(text) or None
    except (AttributeError, TypeError) as error:
        raise NeftError(
            "--settings go into the model file, so they must be numbers, text or lists."
        ) from error


def _value(text: str) -> Any:
    with suppress(ValueError):
        return json.loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    return text


def _splits(source: Source, options: NetworkOptions, split: str | None) -> Splits:
    if options.fresh and not isinstance(source, Scenario):
        raise NeftError(f"--fresh draws from a scenario, and {source.name} is not one; drop it.")
    if (count := options.train_channels) is not None:
        if options.fresh:
            raise NeftError("--fresh draws as many channels as there are samples; drop --train-channels.")
        if count < 1:
            raise NeftError(f"--train-channels must be above 0, not {count}.")
    splits = source.splits(count, split)
    if count and len(splits.train) < count:
        raise NeftError(f"{source.name} has {len(splits.train):,} training rows; lower --train-channels.")
    return splits


def _recipe(options: NetworkOptions, train_count: int, released: Mapping[str, Any]) -> Recipe:
    weights = {level: getattr(options, f"{level}_weight") for level in LEVELS}
    weights = {level: weight for level, weight in weights.items() if weight is not None}
    if weights and options.teacher is None:
        raise NeftError(f"--{next(iter(weights))}-weight is for distillation; name a --teacher too.")
    changes = {key: getattr(options, key) for key in ("samples", "batch", "learning_rate", "favour_strong")}
    for key in ("loss", "optimiser"):
        if (code := getattr(options, key)) is not None:
            changes[key] = plugins.trust(code)
    for key in RELEASED_DEFAULTS:
        if changes.get(key) is None:
            changes[key] = released.get(key)
    recipe = choose_recipe(options.recipe, train_count, options.teacher is not None, **changes)
    return replace(recipe, distillation=replace(recipe.distillation, **weights))
