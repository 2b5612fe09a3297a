"""What a command adds to importing torch and transformers: python -m scripts.benchmarks.startup

Each command runs whole, in a fresh process, on two frames. So its time includes loading the model,
the work, and the exit.
"""

import argparse
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from phaedra_data.simulate import simulate
from scripts.measuring import print_header, print_row, run_python

IMPORTS = "import torch; from transformers import PreTrainedModel"
SPARING = "from phaedra_stack.cli import spare_the_collector; spare_the_collector()"
BASELINES = {
    "Importing torch and `PreTrainedModel`": ["-c", IMPORTS],
    "The same, with the garbage collector set as ours": ["-c", f"{SPARING};{IMPORTS}"],
}


def commands(flow: Path) -> dict[str, list[object]]:
    store, to_file = flow.with_name("tokens"), ["--out", flow.with_name("out.nc"), "--overwrite"]
    runs = [
        ["--help"],
        ["inspect", flow],
        ["encode", flow, "--out", store, "--overwrite"],
        ["decode", store, *to_file],
        ["forecast", flow, "--model", "compact-flows", "--steps", 1, *to_file],
    ]
    return {f"`phaedra {words[0]}`": ["-m", "phaedra_stack", *words] for words in runs}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    with TemporaryDirectory() as folder:
        simulate("ns-gauss", flow := Path(folder) / "flow.nc", frames=2)
        runs = BASELINES | commands(flow)
        # In turn, so that a change in the machine's load falls on all alike.
        rounds = [[run_python(*run).cpu_seconds for run in runs.values()] for _ in range(repeats)]
    seconds = [median(times) for times in zip(*rounds, strict=True)]
    print_header(["Process", "CPU seconds", "Over the first row", "Over the second"])
    for name, time in zip(runs, seconds, strict=True):
        print_row(name, time, time / seconds[0], time / seconds[1])


if __name__ == "__main__":
    main()
