"""Rebuilds the bundled physics tokenizers: makes their data, trains them, and saves them.

    python scripts/build_physics_tokenizers.py --real real.npz --out rebuilt

scripts/real_fields.py makes real.npz.
"""

import argparse
from pathlib import Path

import torch
from joblib import Parallel, delayed
from transformers import set_seed

from crop_training import Augmentation, Crops, FieldSet, train
from phaedra_stack.runtime import processes
from phaedra_stack.training.settings import Recipe
from phaedra_tokenizer import PhaedraConfig, PhaedraTokenizer
from phaedra_tokenizer.codecs.shape_gain.codebooks import term_powers
from physics_corpus import Sets, corpus

SEED, TRAJECTORIES = 77, 8
AUGMENTATION = Augmentation(scale=0.4, offset=0.3, faint=0.06)
# The recipe, the side of a crop in tokens, and the minutes.
TRAININGS = {
    "physics-2x2": (Recipe(192, 0.005, 0.015), 14, 1.7),
    "physics-4x4": (Recipe(96, 0.002, 0.006), 14, 2.3),
    "physics-8x8": (Recipe(32, 0.002, 0.008), 10, 2.3),
    "physics-16x16": (Recipe(24, 0.002, 0.008), 8, 2.3),
    "physics-4": (Recipe(256, 0.005, 0.015), 32, 1.7),
}


def starting_model(name: str) -> PhaedraTokenizer:
    """One with a compact namesake starts from it, with more levels in the last codebook."""
    set_seed(0)
    model = PhaedraTokenizer(PhaedraConfig.from_preset(name))
    if model.config.design != "companded":
        return model
    base = PhaedraTokenizer.from_pretrained(name.replace("physics", "compact")).codec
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


def build(name: str, sets: Sets, out: Path, length: float) -> None:
    (recipe, tokens, minutes), device = TRAININGS[name], processes().device
    model = starting_model(name).to(device)
    crops = Crops([FieldSet(*one) for one in sets.values()], AUGMENTATION, device)
    steps = train(model, crops, recipe, tokens, length * minutes)
    model.cpu().save_pretrained(out / name)
    print(f"{name}: {steps:,} steps of {recipe.batch_size} crops", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--names", nargs="+", choices=TRAININGS, default=list(TRAININGS))
    parser.add_argument("--real", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--length", type=float, default=1, help="times the bundled models' time")
    parser.add_argument("--workers", type=int, default=1, help="models to train at once")
    options = parser.parse_args()
    sets = corpus(options.real, TRAJECTORIES, SEED)
    Parallel(options.workers)(
        delayed(build)(name, sets, options.out, options.length) for name in options.names
    )


if __name__ == "__main__":
    main()
