"""Rebuilds the bundled physics tokenizers: makes their data, trains them, and saves them.

    python -m scripts.build.physics_tokenizers --real real.npz --out rebuilt

scripts/build/real_fields.py makes real.npz. The same command continues a run that was stopped.
"""

import argparse
import math
from pathlib import Path

from transformers import set_seed

from phaedra_stack.training.engine.settings import Recipe
from phaedra_tokenizer import PhaedraConfig, PhaedraTokenizer
from scripts.build.crop_training import Augmentation, Crops, FieldSet, train
from scripts.build.physics_corpus import corpus

SEED, TRAJECTORIES = 77, 6
AUGMENTATION = Augmentation(scale=0.4, offset=0.3, faint=0.06)
# The recipe, the side of a crop in tokens, and the steps.
TRAININGS = {
    "physics-4x4": (Recipe(12, 0.002, 0.005, mixed_precision=True), 16, 32_000),
    "physics-2x2": (Recipe(10, 0.003, 0.007, mixed_precision=True), 16, 40_000),
    "physics-4": (Recipe(40, 0.005, 0.015), 32, 3000),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--names", nargs="+", choices=TRAININGS, default=list(TRAININGS))
    parser.add_argument("--real", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--length", type=float, default=1, help="times the bundled models' steps")
    parser.add_argument("--trajectories", type=int, default=TRAJECTORIES, help="of each family")
    options = parser.parse_args()
    sets = [FieldSet(*one) for one in corpus(options.real, options.trajectories, SEED).values()]
    crops = Crops(sets, AUGMENTATION)
    for name in options.names:
        set_seed(0)
        model = PhaedraTokenizer(PhaedraConfig.from_preset(name))
        recipe, tokens, steps = TRAININGS[name]
        steps = math.ceil(options.length * steps)
        train(model, crops, recipe, tokens, steps, 0, options.out / f"{name}-{steps}.pt")
        model.save_pretrained(options.out / name)


if __name__ == "__main__":
    main()
