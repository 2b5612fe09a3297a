"""Rebuilds the bundled physics tokenizers: makes their data, trains them, and saves them.

    python scripts/build_physics_tokenizers.py --real real.npz --out rebuilt

scripts/real_fields.py makes real.npz.
"""

import argparse
import math
from pathlib import Path

from transformers import set_seed

from gpu_training import Augmentation, Crops, FieldSet, Training, train_together
from phaedra_stack.training.settings import Recipe
from phaedra_tokenizer import PhaedraConfig, PhaedraTokenizer
from physics_corpus import corpus

SEED, TRAJECTORIES = 77, 2
AUGMENTATION = Augmentation(scale=0.4, offset=0.3, faint=0.06)
# For each phase of a training: the recipe, the side of a crop in tokens, and the steps.
PHASES = {
    "physics-2x2": [(Recipe(8, 0.005, 0.015), 12, 2400), (Recipe(16, 0.003, 0.008), 12, 1216)],
    "physics-4": [(Recipe(32, 0.005, 0.015), 32, 2400), (Recipe(64, 0.003, 0.008), 32, 576)],
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--names", nargs="+", choices=PHASES, default=list(PHASES))
    parser.add_argument("--real", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--length", type=float, default=1, help="times the bundled models' steps")
    options = parser.parse_args()
    sets = [FieldSet(*one) for one in corpus(options.real, TRAJECTORIES, SEED).values()]
    crops = Crops(sets, AUGMENTATION)
    for name in options.names:
        set_seed(0)
        model = PhaedraTokenizer(PhaedraConfig.from_preset(name))
        for seed, (recipe, tokens, steps) in enumerate(PHASES[name]):
            training = Training(model, recipe, tokens, math.ceil(options.length * steps), seed)
            train_together([training], lambda: crops)
        model.save_pretrained(options.out / name)


if __name__ == "__main__":
    main()
