"""Rebuilds `compact-flows` from seeds: simulates six families, tokenizes them, and trains.

    python scripts/build_surrogate.py --out rebuilt

The same command continues a run that was stopped.
"""

import argparse
from pathlib import Path

from phaedra_stack import Settings, train_surrogate
from simulations import simulated, tokenized

SEED, STEPS = 1, 16_000
TRAJECTORIES = {"ns-gauss": 100, "ce-kh": 100, "ce-crp": 100}
TRAJECTORIES |= {"ns-sines": 40, "ce-rp": 40, "ce-gauss": 40}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=STEPS)
    options = parser.parse_args()
    stores = [
        tokenized(simulated(options.out, family, "train", count, SEED))
        for family, count in TRAJECTORIES.items()
    ]
    settings = Settings(steps=options.steps, resume=True)
    print(train_surrogate(stores, options.out / "compact-flows", settings, context_noise=0.6))


if __name__ == "__main__":
    main()
