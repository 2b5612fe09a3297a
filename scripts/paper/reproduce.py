"""The paper's experiments: trains every model on equal data and steps, and writes tables and plots.

    python -m scripts.paper.reproduce --out paper --weather era5.nc --images photos/
    accelerate launch -m scripts.paper.reproduce --size full --mix configs/pdegym.yaml --out full

The same command continues a run that was stopped. The result is OUT/results.md.
"""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

from joblib import cpu_count

from phaedra_data import DataError
from phaedra_stack.errors import UsageError
from phaedra_stack.runtime import on_main, processes
from scripts.paper.claims import print_verdicts
from scripts.paper.data import Data, users_files
from scripts.paper.experiments import EXPERIMENTS, USUAL
from scripts.paper.lab import RATES, SCALES, Lab
from scripts.paper.sizes import SIZES

KINDS = ("images", "satellite", "weather")
# Each job takes about a gigabyte.
MOST_JOBS = 4


def parsed_arguments(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("--out", type=Path, required=True)
    add("--size", choices=SIZES, default="laptop", help="smoke only tests the script")
    add("--backbone", choices=("compact", "paper"), help="in place of the size's")
    add("--steps", type=int, help="of each tokenizer, in place of the size's")
    add("--parts", nargs="+", choices=EXPERIMENTS, default=[part.__name__ for part in USUAL])
    add("--seeds", type=int, default=3, help="for close calls")
    add("--jobs", type=int, help=f"models trained at once: one for each core, up to {MOST_JOBS}")
    add("--mix", type=Path, help="a settings file whose sources replace the simulated flows")
    for kind in KINDS:
        add(f"--{kind}", nargs="+", metavar="FILE", help="to score, not to train on")
    return parser.parse_args(argv)


def opened_lab(options: argparse.Namespace) -> Lab:
    changes = {key: getattr(options, key) for key in ("backbone", "steps")}
    size = replace(SIZES[options.size], **{k: v for k, v in changes.items() if v is not None})
    shared = processes().num_processes > 1
    usual = 1 if shared or size.backbone == "paper" else min(cpu_count(), MOST_JOBS)
    jobs = usual if options.jobs is None else options.jobs
    if min(jobs, options.seeds, size.steps) < 1:
        raise UsageError("Give --jobs, --seeds and --steps of 1 or more.")
    if shared and jobs > 1:
        raise UsageError("Under accelerate the processes train one model together. Drop --jobs.")
    files = {kind: names for kind in KINDS if (names := getattr(options, kind))}
    # A wrong name is refused now, and not after hours of training.
    for names in files.values():
        users_files(names)
    setup = repr((size, RATES, SCALES, options.mix and options.mix.read_text()))
    on_main(lambda: claim_folder(options.out, setup))
    return Lab(options.out, Data(options.out / "data", size, options.mix), files, jobs)


def claim_folder(out: Path, setup: str) -> None:
    mark = out / "setup.txt"
    if mark.exists() and mark.read_text() != setup:
        raise UsageError(
            f"{out} holds a run of another --size, --backbone, --steps or --mix. Name a new folder."
        )
    out.mkdir(parents=True, exist_ok=True)
    mark.write_text(setup)


def reproduce(options: argparse.Namespace) -> None:
    lab, claims = opened_lab(options), []
    with redirect_stdout(io.StringIO()) as text:
        print(f"# The paper's experiments, at the {options.size} size\n")
        size = lab.data.size
        print(f"Each tokenizer took {size.steps:,} steps on the {size.backbone} backbone.")
        print("All scores are in percent. The paper's are in brackets.")
        for name in options.parts:
            print(f"\n## {EXPERIMENTS[name].__doc__}")
            claims += EXPERIMENTS[name](lab)
        if claims:
            print("\n## The claims")
            print_verdicts(lab, claims, options.seeds)
    on_main(lambda: (options.out / "results.md").write_text(text.getvalue()))
    on_main(lambda: print(f"Wrote {options.out / 'results.md'}"))


if __name__ == "__main__":
    # joblib replaces a worker that has grown by 300 MB between jobs. No work is lost.
    warnings.filterwarnings("ignore", "A worker stopped")
    try:
        reproduce(parsed_arguments(sys.argv[1:]))
    except (UsageError, DataError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped. The same command continues the run.")
