"""Rebuilds the bundled physics tokenizers: makes their data, trains them together, and saves them.

    python scripts/build_physics_tokenizers.py --real real.npz --out rebuilt

scripts/real_fields.py makes real.npz.
"""

import argparse
from pathlib import Path

from transformers import set_seed

from gpu_training import Augmentation, Crops, FieldSet, Training, train_together
from phaedra_stack.training.settings import Recipe
from phaedra_tokenizer import PhaedraConfig, PhaedraTokenizer
from physics_corpus import corpus

SEED, TRAJECTORIES = 77, 2
AUGMENTATION = Augmentation(scale=0.4, offset=0.3, faint=0.06)
# The recipe, the side of a crop in tokens, and the steps.
PLANS = {
    "physics-2x2": (Recipe(8, 0.005, 0.015), 12, 2400),
    "physics-4": (Recipe(32, 0.005, 0.015), 32, 2400),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--names", nargs="+", choices=PLANS, default=list(PLANS))
    parser.add_argument("--real", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, help="in place of those of the bundled models")
    options, trainings = parser.parse_args(), {}
    for name in options.names:
        set_seed(0)
        model, (recipe, tokens, steps) = (
            PhaedraTokenizer(PhaedraConfig.from_preset(name)),
            PLANS[name],
        )
        trainings[name] = Training(model, recipe, tokens, options.steps or steps)
    sets = [FieldSet(*one) for one in corpus(options.real, TRAJECTORIES, SEED).values()]
    train_together([*trainings.values()], lambda: Crops(sets, AUGMENTATION))
    for name, training in trainings.items():
        training.model.save_pretrained(options.out / name)


if __name__ == "__main__":
    main()
