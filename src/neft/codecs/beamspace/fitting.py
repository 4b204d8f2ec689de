"""Fit `beamspace` to a site: its antennas' phases, its own bases, and the prior. Each must earn its place."""

from collections.abc import Callable

import numpy as np

from neft.channels.base import Channels
from neft.channels.layout import Layout
from neft.channels.splits import Splits
from neft.codecs.base import as_complex, as_pairs, rms
from neft.codecs.beamspace.coder import BEAMS, CALIBRATION, JOINT, ChannelCoder, Tensors, shipped
from neft.codecs.beamspace.lessons import Lesson, draw_lesson, gather_records, remeasured
from neft.codecs.classical.pca import MOST_COMPLETE, fit_pca
from neft.errors import NeftError
from neft.modelfile import ModelFile

STAGES = 5
LEAST_GAIN_DB = 0.03  # on the validation channels; a smaller one is as likely to be chance
USUAL_ENTRIES = 8192  # larger channels are taken in smaller numbers, so that the fit takes no longer
HELD_ENTRIES = 2**24
CHECKS, CALIBRATION_ROWS, LESSONS = 32, 128, 1200
CALIBRATION_ROUNDS = 8
TUNING_STEPS, TUNING_RATE = 600, 1e-3


def fit_tensors(splits: Splits, progress: Callable[[int, int], None] | None = None) -> Tensors:
    """The tensors of a site's model. If nothing gains in validation, they are the shipped ones."""
    layout = splits.train.layout
    train = splits.train.sample(max(HELD_ENTRIES // layout.entries, 8))
    rows, checks = _unit_rows(train), _unit_rows(splits.validation.sample(_scaled(CHECKS, layout)))
    judge = _Judge(layout, checks)

    def report(stage: int) -> None:
        if progress:
            progress(stage, STAGES)

    report(1)
    if layout.domain == "antenna" and layout.tx > 2:
        judge.offer({CALIBRATION: as_pairs(_calibration(layout, rows)[None])})
    report(2)
    calibrated = judge.tensors
    used = judge.used_bases(_bases(train, rows, calibrated))
    judge.offer(used)
    report(3)
    lessons = _lessons(train, rows, calibrated, list(used))
    report(4)
    from neft.codecs.beamspace.learning import learn

    prior = learn(gather_records(lessons), shipped().tensors, TUNING_STEPS, TUNING_RATE)
    judge.offer(prior | used)
    report(STAGES)
    return judge.tensors


class _Judge:
    """Keeps the tensors that leave the least error on validation channels, over several budgets."""

    def __init__(self, layout: Layout, checks: np.ndarray) -> None:
        self._layout, self._checks, self.tensors = layout, checks, dict(shipped().tensors)
        self._budgets = np.geomspace(48, np.clip(8 * layout.entries, 96, 2048), 4).astype(int).tolist()
        self._best = self._error_db(self.tensors)

    def offer(self, changes: Tensors) -> None:
        if changes and (error := self._error_db(self.tensors | changes)) < self._best - LEAST_GAIN_DB:
            self.tensors, self._best = self.tensors | changes, error

    def used_bases(self, bases: Tensors) -> Tensors:
        """Those that the encoder would sometimes choose."""
        coder = _coder(self._layout, self.tensors | bases)
        budgets = self._budgets * len(self._checks)
        messages = (coder.propose(row, budget) for row, budget in zip(self._checks, budgets, strict=False))
        grids = [coder.grids[found[0].header.grid] for found in messages if found]
        names = sorted({JOINT if grid.joint else BEAMS for grid in grids if grid.basis is not None})
        return {name: bases[name] for name in names}

    def _error_db(self, tensors: Tensors) -> float:
        coder = _coder(self._layout, tensors)

        def error(row: np.ndarray, budget: int) -> float:
            return next((trial.error for trial in coder.search(row, budget).run(coder.effort)), 1.0)

        means = [np.mean([error(row, budget) for row in self._checks]) for budget in self._budgets]
        return float(np.mean(10 * np.log10(np.maximum(means, 1e-12))))


def _coder(layout: Layout, tensors: Tensors) -> ChannelCoder:
    return ChannelCoder(layout, ModelFile("beamspace", {}, {}, tensors))


def _scaled(count: int, layout: Layout) -> int:
    return max(count * USUAL_ENTRIES // max(layout.entries, USUAL_ENTRIES), 2)


def _unit_rows(channels: Channels) -> np.ndarray:
    """Those that are not zero, so that each counts alike."""
    rows = np.concatenate([block for _, block in channels.blocks()])
    sizes = rms(rows)
    if not sizes.any():
        raise NeftError(f"Too many channels of {channels.name} are zero to fit to; drop those that are.")
    return (rows[sizes > 0] / sizes[sizes > 0, None, None, None]).astype(np.complex64)


def _calibration(layout: Layout, rows: np.ndarray) -> np.ndarray:
    """Each antenna's phase factor [tx]: by turns, code the channels coarsely and fit phases to that."""
    coder, rows = ChannelCoder(layout), rows[: _scaled(CALIBRATION_ROWS, layout)]
    budget = int(np.clip(layout.entries // 4, 48, 256))
    grid = [grid for grid in coder.grids if grid.fineness[-1] <= 3][-1]
    factors, least = np.ones(layout.tx, np.complex64), np.inf
    for _ in range(CALIBRATION_ROUNDS):
        trials = [coder.search(row, budget, guessing=True).begin(grid)[1] for row in rows * factors.conj()]
        if (error := sum(trial.error for trial in trials)) > 0.99 * least:
            break
        restored = np.stack([coder.restore(trial.message, budget) for trial in trials])
        factors, least = np.exp(1j * np.angle((rows * restored.conj()).sum(axis=(0, 1, 2)))), error
    return factors.astype(np.complex64)


def _bases(train: Channels, rows: np.ndarray, calibrated: Tensors) -> Tensors:
    """Principal components of whole channels, and of the array alone, as they are after calibration."""
    layout = train.layout
    undo = as_complex(calibrated[CALIBRATION]).conj() if CALIBRATION in calibrated else np.complex64(1)
    joint = as_complex(fit_pca(train, train.sample(1)).tensors["basis"])
    bases = {JOINT: (joint.reshape(len(joint), -1, layout.tx) * undo).reshape(joint.shape)}
    if 1 < layout.tx < layout.entries and layout.tx <= MOST_COMPLETE:
        flat = rows.reshape(-1, layout.tx)
        bases[BEAMS] = np.linalg.eigh((flat.T @ flat.conj()).astype(complex))[1].T[::-1] * undo
    return {name: as_pairs(np.ascontiguousarray(basis, np.complex64)) for name, basis in bases.items()}


def _lessons(
    train: Channels, rows: np.ndarray, calibrated: Tensors, used: list[str]
) -> list[tuple[ChannelCoder, Lesson]]:
    """A basis flatters the channels that it came from, so those for its lessons are kept out of it."""
    layout, random = train.layout, np.random.default_rng(0)
    tensors, apart = calibrated, rows
    if used and len(train) > 4:
        inside = train.take(np.arange(len(train) * 3 // 4))
        others = np.concatenate(
            [block for _, block in train.take(np.arange(len(inside), len(train))).blocks()]
        )
        if others.any() and any(block.any() for _, block in inside.blocks()):
            bases = _bases(inside, _unit_rows(inside), calibrated)
            tensors, apart = calibrated | {name: bases[name] for name in used}, others[rms(others) > 0]
    coder = _coder(layout, tensors)
    fitted = [grid for grid in coder.grids if grid.basis is not None]
    usual = [grid for grid in coder.grids if grid.basis is None and grid.fineness[-1] <= 3]
    lessons = []
    for number in range(_scaled(LESSONS, layout)):
        grids, pool = (fitted, apart) if fitted and number % 3 else (usual, rows)
        lesson = draw_lesson(
            coder, pool[random.integers(len(pool))], min(32 * layout.entries, 4096), grids, random
        )
        lessons.append((coder, remeasured(coder, lesson)))
    return lessons
