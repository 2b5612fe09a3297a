"""What the physics tokenizers train on: simulated flows, random fields and real ones."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from einops import reduce
from joblib import Parallel, delayed

from phaedra_data.simulate import FAMILIES, TRAINING_FAMILIES
from phaedra_data.simulate.families import CORPUS_FAMILIES
from phaedra_data.simulate.navier_stokes import vorticity_of
from scripts.build.textures import MAKERS, OBSERVED, SOLVED, textures

# Shares of the crops. Compressible flows are solved at 256x256, and averaged down.
FLOWS = {256: 0.04, 128: 0.26, 64: 0.03}
VORTICITY, EQUATIONS = 0.04, 0.08
RANDOM = {"natural": (MAKERS, 0.11), "observed": (OBSERVED, 0.08), "solved": (SOLVED, 0.11)}
REAL = {"gfs": 0.11, "eta": 0.015, "africa": 0.015, "winds": 0.015, "relief": 0.035, "earth": 0.04}
RESAMPLED_EARTH = 0.02
# One real field in this many is kept for validation.
HELD_OUT = 12
TEXTURES_A_JOB = 220

Sets = dict[str, tuple[np.ndarray, float, bool]]


def _standardised(values: np.ndarray, axes: Sequence[int] | None = None) -> np.ndarray:
    values = values.astype(np.float32).reshape(-1, *values.shape[-2:])
    return (values - values.mean(axes, keepdims=True)) / values.std(axes, keepdims=True)


def _run(name: str, seed: list[int]) -> dict[int, np.ndarray]:
    """[C, T, H, W] at each side."""
    family, side = FAMILIES[name], 256 if name.startswith("ce") else 128
    times = np.linspace(0, family.final_time, 21)
    run = np.float32(list(family.solve(np.random.default_rng(seed), side, times).values()))
    return {
        n: reduce(run[:, frames], "C T (H a) (W b) -> C T H W", "mean", H=n, W=n)
        for n, frames in {256: np.s_[2::6], 128: np.s_[:], 64: np.s_[1::2]}.items()
        if n <= side
    }


def _equations(seed: list[int]) -> np.ndarray:
    """A run of each periodic equation of the surrogates' corpus, at 64x64."""
    families = (FAMILIES[name] for name in CORPUS_FAMILIES if FAMILIES[name].periodic is True)
    runs = (f.solve(np.random.default_rng(seed), 64, np.arange(13.0)) for f in families)
    # An obstacle's holes make the deviation NaN.
    return np.concatenate([_standardised(v) for run in runs for v in run.values() if v.std() > 0])


def corpus(real: Path, trajectories: int, seed: int) -> Sets:
    """Each set's fields [N, H, W], its share, and whether it is periodic."""
    batches = max(1, trajectories // 2)
    jobs = {
        (name, i): delayed(_run)(name, [seed, i])
        for i in range(trajectories)
        for name in TRAINING_FAMILIES
    } | {
        (kind, i): delayed(textures)(TEXTURES_A_JOB, 1000 * seed + i, makers)
        for i in range(batches)
        for kind, (makers, _) in RANDOM.items()
    }
    jobs |= {("equations", i): delayed(_equations)([seed, i]) for i in range(trajectories)}
    made, sets = dict(zip(jobs, Parallel(-1, batch_size=1)(jobs.values()), strict=True)), {}
    for side, share in FLOWS.items():
        variables = {
            f"{name} {side} {c}": np.stack([made[name, i][side][c] for i in range(trajectories)])
            for name in TRAINING_FAMILIES
            for c in range(len(made[name, 0].get(side, ())))
        }
        sets |= {n: (_standardised(v), share / len(variables), True) for n, v in variables.items()}
    velocities = (v for i in range(trajectories) for v in made["ns-sines", i][128].swapaxes(0, 1))
    sets["vorticity"] = _standardised(np.stack([*map(vorticity_of, velocities)])), VORTICITY, True
    equations = np.concatenate([made["equations", i] for i in range(trajectories)])
    sets["equations"] = equations, EQUATIONS, True
    for kind, (_, share) in RANDOM.items():
        sets[kind] = np.concatenate([made[kind, i] for i in range(batches)]), share, True
    for name, fields in np.load(real).items():
        kept = np.arange(len(fields)) % HELD_OUT > 0
        sets[name] = _standardised(fields[kept], (1, 2)), REAL[name], False
    sets["resampled earth"] = sets["earth"][0].repeat(2, 1).repeat(2, 2), RESAMPLED_EARTH, False
    return sets
