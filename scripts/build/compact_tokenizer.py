"""Rebuilds a bundled tokenizer from seeds: simulates its data, trains it, and saves it.

    python -m scripts.build.compact_tokenizer compact-4x4 --out rebuilt

The same command continues a run that was stopped.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from torch import Tensor
from transformers import set_seed

from phaedra_data.sampling.crops import ArrayFields, CropMixture
from phaedra_data.simulate.families import FAMILIES, TRAINING_FAMILIES
from phaedra_data.simulate.navier_stokes import vorticity_of
from phaedra_stack.training.engine.loop import train
from phaedra_stack.training.engine.settings import Recipe, Settings
from phaedra_stack.training.tokenizer import crop_side
from phaedra_tokenizer import PhaedraConfig, PhaedraTokenizer
from scripts.build.textures import OBSERVED, textures

SEED, TRAJECTORIES, TEXTURES = 77, 23, 2156
STEPS = {"compact-4x4": 26_500, "compact-8x8": 2_400, "compact-16x16": 1_800}
RECIPE = Recipe(batch_size=16, rate=0.002, matrix_rate=0.008)
# Shares of the samples. The coarse flows are the others at half the resolution.
FLOWS, COARSE_FLOWS, VORTICITY, RANDOM_FIELDS = 0.60, 0.08, 0.04, 0.28


# The last steps of compact-4x4 add fields like those of instruments, as a fifth of the samples.
WIDENING_STEP, OBSERVED_FIELDS, OBSERVED_WEIGHT = 21_305, 1000, 0.25


@dataclass
class Widening:
    early: CropMixture
    late: CropMixture
    switch: int

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        return (self.early if index < self.switch else self.late)[index]


def trajectory(name: str, index: int) -> np.ndarray:
    family = FAMILIES[name]
    times = np.linspace(0, family.final_time, 21)
    fields = family.solve(np.random.default_rng([SEED, index]), 128, times)
    return np.stack(list(fields.values()), 1).astype(np.float32)


def flows(name: str) -> np.ndarray:
    """[N, T, C, H, W]."""
    return np.stack(Parallel(-1)(delayed(trajectory)(name, i) for i in range(TRAJECTORIES)))


def corpus(cache: Path) -> tuple[list[ArrayFields], list[float]]:
    """The sources and their weights. No out-of-distribution family is among them."""
    cache.mkdir(parents=True, exist_ok=True)

    def cached(name: str) -> np.ndarray:
        if not (file := cache / f"{name}.npy").exists():
            np.save(file, textures(TEXTURES, 1) if name == "textures" else flows(name))
        return np.load(file)

    def standardised(values: np.ndarray) -> np.ndarray:
        return ((values - values.mean()) / values.std()).reshape(-1, 128, 128).astype(np.float32)

    runs = {name: cached(name) for name in TRAINING_FAMILIES}
    fine = [standardised(run[:, :, c]) for run in runs.values() for c in range(run.shape[2])]
    # Averaging and skipping points give two kinds of sharpness. Tiling restores the size.
    averaged = np.concatenate([f[::4].reshape(-1, 64, 2, 64, 2).mean((2, 4)) for f in fine])
    skipped = np.concatenate([f[2::4, ::2, ::2] for f in fine])
    coarse = np.tile(np.concatenate([averaged, skipped]), (1, 2, 2))
    velocities = runs["ns-sines"].reshape(-1, 2, 128, 128)
    vorticity = standardised(np.stack([vorticity_of(velocity) for velocity in velocities]))
    sources = [*fine, coarse, vorticity, cached("textures")]
    weights = [FLOWS / len(fine)] * len(fine) + [COARSE_FLOWS, VORTICITY, RANDOM_FIELDS]
    return [ArrayFields(source, periodic=(True, True)) for source in sources], weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=STEPS)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, help="train for another length than the bundled model")
    parser.add_argument("--compile", action="store_true", help="faster, with a C++ compiler")
    options = parser.parse_args()
    set_seed(0)
    model = PhaedraTokenizer(PhaedraConfig.from_preset(options.name))
    sources, weights = corpus(options.out / "corpus")
    samples = CropMixture(sources, crop_side(model.config, 128), weights)
    steps = options.steps or STEPS[options.name]
    if options.name == "compact-4x4":
        observed = ArrayFields(textures(OBSERVED_FIELDS, 2, OBSERVED), periodic=(True, True))
        wider = CropMixture([*sources, observed], samples.side, [*weights, OBSERVED_WEIGHT])
        samples = Widening(samples, wider, WIDENING_STEP * RECIPE.batch_size)
    settings = Settings(steps=steps, resume=True, compile=options.compile)
    folder = options.out / options.name
    print(train(model, samples, folder, settings, RECIPE, identity="corpus"))
    model.save_pretrained(folder)


if __name__ == "__main__":
    main()
