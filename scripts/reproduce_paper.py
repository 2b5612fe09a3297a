"""The paper's experiments: trains every model on equal data and steps, and writes tables and plots.

    python scripts/reproduce_paper.py --out paper --weather era5.nc --images photos/
    accelerate launch scripts/reproduce_paper.py --size full --mix configs/pdegym.yaml --out full

The same command continues a run that was stopped. The result is OUT/results.md.
"""

import argparse
import io
from contextlib import redirect_stdout
from pathlib import Path
from statistics import mean

from transformers.utils import logging

from measuring import print_header, print_row
from paper.experiments import EXPERIMENTS, Claim
from paper.lab import SIZES, Lab
from phaedra_stack.runtime import on_main

KINDS = ("images", "satellite", "weather")
# A claim whose two sides are closer than this is repeated over three seeds.
CLOSE = 0.1


def print_verdict(claim: Claim, most_seeds: int) -> None:
    close = abs(claim.lower(0) / (claim.factor * claim.higher(0) or 1e-9) - 1) < CLOSE
    pairs = [(claim.lower(seed), claim.higher(seed)) for seed in range(most_seeds if close else 1)]
    held = sum(lower < claim.factor * higher for lower, higher in pairs)
    verdict = "Held" if held == len(pairs) else "Unclear" if held else "Did not hold"
    sides = " against ".join(f"{mean(side):.2f}" for side in zip(*pairs, strict=True))
    print_row(claim.text, sides, f"{held} of {len(pairs)}", verdict)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument(
        "--size", choices=SIZES, default="laptop", help="smoke only tests the script"
    )
    parser.add_argument("--parts", nargs="+", choices=EXPERIMENTS, default=list(EXPERIMENTS))
    parser.add_argument("--seeds", type=int, default=3, help="for close calls")
    parser.add_argument("--mix", type=Path, help="a settings file whose sources replace the flows")
    for kind in KINDS:
        parser.add_argument(
            f"--{kind}", nargs="+", metavar="FILE", help="to score, not to train on"
        )
    options = parser.parse_args()
    logging.disable_progress_bar()
    files = {kind: names for kind in KINDS if (names := getattr(options, kind))}
    setup, mark = f"{options.size} {options.mix}", options.out / "setup.txt"
    if mark.exists() and mark.read_text() != setup:
        parser.error(f"{options.out} holds a run of another --size or --mix. Name a new folder.")
    options.out.mkdir(parents=True, exist_ok=True)
    on_main(lambda: mark.write_text(setup))
    resolution = 32 if options.size == "smoke" else 128
    lab = Lab(options.out, SIZES[options.size], resolution, options.mix, files)
    with redirect_stdout(io.StringIO()) as text:
        print(f"# The paper's experiments, at the {options.size} size\n")
        print("All scores are in percent. The paper's are in brackets.")
        claims = []
        for name in options.parts:
            print(f"\n## {EXPERIMENTS[name].__doc__}")
            claims += EXPERIMENTS[name](lab)
        print("\n## The claims")
        print_header(["Claim", "Measured", "Seeds in favour", "Verdict"])
        for claim in claims:
            print_verdict(claim, options.seeds)
    on_main(lambda: (options.out / "results.md").write_text(text.getvalue()))
    print(f"Wrote {options.out / 'results.md'}")


if __name__ == "__main__":
    main()
