r"""Builds a foundation model from seeds: simulates its corpus, tokenizes it, and trains.

    python -m scripts.build.surrogate --out built
    accelerate launch -m scripts.build.surrogate --out built \
        --preset large --learning-rate 0.0005 --batch-size 256 --minutes 1440 --scale 20

The card of `compact-physics` has its commands. The same command continues a run that was stopped.
"""

import argparse
from pathlib import Path

from joblib import Parallel, delayed

from phaedra_data import TokenStore
from phaedra_data.simulate.families import CORPUS_FAMILIES, TRAINING_FAMILIES
from phaedra_stack import Settings, train_surrogate
from phaedra_stack.runtime import on_main
from phaedra_stack.training.engine.loop import Summary
from scripts.simulations import simulated, tokenized

SEED, TOKENIZER = 1, "physics-2x2"
# Each family's runs. Darcy flow is left out, as the steady problem that the model is tested on.
FLOWS = dict.fromkeys(TRAINING_FAMILIES, 48)
UNNAMED = dict.fromkeys(CORPUS_FAMILIES, 240) | dict.fromkeys(("poisson", "screened-poisson"), 900)
SIDES, FRAMES = (32, 48, 64), 14
# Of each corpus family: the sets of coefficients, and the runs of each.
LAWS, LAW_RUNS, LAW_SIDES = 8, 12, (48, 32, 48, 64)
SEEDS_A_DRAW = 100_000


def runs_file(
    options: argparse.Namespace, family: str, kind: str, runs: float, seed: int, **more: int
) -> Path:
    count, seed = max(3, round(options.scale * runs)), seed + SEEDS_A_DRAW * options.draw
    return simulated(options.out, family, f"{kind}-draw-{options.draw}", count, seed, **more)


def corpus_files(options: argparse.Namespace) -> list[Path]:
    """The flows come first. Each of them is simulated on all cores."""
    flows = [runs_file(options, name, "train", count, SEED) for name, count in FLOWS.items()]
    return flows + Parallel(options.workers)(
        delayed(runs_file)(
            *(options, name, f"side-{side}", count / len(SIDES), SEED + side),
            resolution=side,
            frames=FRAMES,
        )
        for side in SIDES[::-1]
        for name, count in UNNAMED.items()
    )


def corpus_stores(options: argparse.Namespace) -> list[TokenStore]:
    return Parallel(options.workers, batch_size=1)(
        delayed(tokenized)(file, TOKENIZER, (0.92, 0.08, 0) if number < len(FLOWS) else "train")
        for number, file in enumerate(corpus_files(options))
    )


def law_store(options: argparse.Namespace, family: str, law: int) -> TokenStore:
    seed = 1000 * (1 + CORPUS_FAMILIES.index(family)) + law
    more = {"resolution": LAW_SIDES[law % len(LAW_SIDES)], "frames": FRAMES, "law": seed}
    return tokenized(runs_file(options, family, f"law-{law}", LAW_RUNS, seed, **more), TOKENIZER)


def law_stores(options: argparse.Namespace) -> list[TokenStore]:
    return Parallel(options.workers)(
        delayed(law_store)(options, family, law)
        for law in range(options.laws)
        for family in CORPUS_FAMILIES
    )


def compact_physics(options: argparse.Namespace) -> Summary:
    stores = on_main(lambda: corpus_stores(options))
    laws = on_main(lambda: law_stores(options))
    length = {"steps": options.steps} if options.steps else {"minutes": options.minutes}
    settings = Settings(
        **length, batch_size=options.batch_size, learning_rate=options.learning_rate, resume=True
    )
    named, unnamed = stores[: len(FLOWS)], stores[len(FLOWS) :]
    return train_surrogate(
        named,
        options.out / "compact-physics",
        settings,
        options.preset,
        options.start,
        unnamed=unnamed,
        laws=laws,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--preset", default="base")
    parser.add_argument("--from", dest="start", help="a model to go on from, with its sizes")
    parser.add_argument("--laws", type=int, default=LAWS, help="of each corpus family")
    parser.add_argument("--minutes", type=float, default=85)
    parser.add_argument("--steps", type=int, help="in place of the minutes")
    parser.add_argument("--batch-size", type=int, default=24, help="of the smallest grid")
    parser.add_argument("--learning-rate", type=float, default=0.0015)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of runs")
    parser.add_argument("--draw", type=int, default=0, help="each number gives other runs")
    parser.add_argument("--workers", type=int, default=1, help="families to prepare at once")
    print(compact_physics(parser.parse_args()))


if __name__ == "__main__":
    main()
