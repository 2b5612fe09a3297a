"""Rebuilds the bundled physics tokenizers: makes their data, trains them, and saves them.

    python scripts/build_physics_tokenizers.py --real real.npz --out rebuilt

scripts/real_fields.py makes real.npz.
"""

import argparse
import math
from pathlib import Path

import torch
from transformers import set_seed

from crop_training import Augmentation, Crops, FieldSet, train
from phaedra_stack.training.settings import Recipe
from phaedra_tokenizer import PhaedraConfig, PhaedraTokenizer
from phaedra_tokenizer.codecs.shape_gain.codebooks import term_powers
from physics_corpus import corpus

SEED, TRAJECTORIES = 77, 2
AUGMENTATION = Augmentation(scale=0.4, offset=0.3, faint=0.06)
# For each phase of a training: the recipe, the side of a crop in tokens, and the steps.
PHASES = {
    "physics-4x4": [(Recipe(14, 0.001, 0.003), 12, 2592)],
    "physics-2x2": [(Recipe(8, 0.005, 0.015), 12, 2400), (Recipe(16, 0.003, 0.008), 12, 1216)],
    "physics-4": [(Recipe(32, 0.005, 0.015), 32, 2400), (Recipe(64, 0.003, 0.008), 32, 576)],
}


def starting_model(name: str) -> PhaedraTokenizer:
    """physics-4x4 starts from compact-4x4, whose last codebook gets more levels of its digits."""
    set_seed(0)
    model = PhaedraTokenizer(PhaedraConfig.from_preset(name))
    if name != "physics-4x4":
        return model
    base = PhaedraTokenizer.from_pretrained("compact-4x4").codec
    old, new = (term_powers(codec.stages[-1].levels) for codec in (base, model.codec))
    spread = torch.tensor([[float(a == b) for b in new] for a in old])
    last, (points, terms) = base.stages[-1].state_dict(), base.stages[-1].codebook.typical.shape
    adapt, embed = last["codebook.adapt.weight"].view(points, terms, -1), last["embed.weight"]
    changed = {
        "codebook.terms": model.codec.stages[-1].codebook.terms,
        "codebook.typical": last["codebook.typical"] @ spread,
        "codebook.adapt.bias": (last["codebook.adapt.bias"].view(points, terms) @ spread).flatten(),
        "codebook.adapt.weight": (spread.T @ adapt).flatten(0, 1),
        "embed.weight": torch.cat([embed[:, :terms] @ spread, embed[:, terms:]], 1),
    }
    model.codec.load_state_dict(
        base.state_dict() | {f"stages.2.{n}": x for n, x in changed.items()}
    )
    return model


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
        model = starting_model(name)
        for seed, (recipe, tokens, steps) in enumerate(PHASES[name]):
            train(model, crops, recipe, tokens, math.ceil(options.length * steps), seed)
        model.save_pretrained(options.out / name)


if __name__ == "__main__":
    main()
