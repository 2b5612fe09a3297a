"""What the paper's training would cost here, and training on two processes against one.

python -m scripts.benchmarks.processes
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from phaedra_tokenizer import PhaedraConfig, PhaedraTokenizer
from scripts.measuring import median_seconds, print_header, print_row, run_python
from scripts.simulations import simulated, tokenized

PAPER_SAMPLES = 4.8e6
CONFIG = Path(__file__).parents[2] / "configs/gpus.yaml"


def training_seconds(command: str, processes: int, out: Path) -> float:
    """Of the steps alone, as the checkpoint records them."""
    launch = ["-m", "accelerate.commands.launch", "--config_file", CONFIG] * (processes > 1)
    run_python(*launch, "-m", "phaedra_stack", *command.split(), "--out", out, "--overwrite")
    return json.loads(next(out.glob("checkpoint-*/run.json")).read_text())["seconds"]


def speed_up(folder: Path, steps: int) -> None:
    file = simulated(folder, "ns-gauss", "train", 3, 1)
    commands = {
        "`train-ar`": f"train-ar {tokenized(file).path} --batch-size 4",
        "`train-tokenizer`": f"train-tokenizer {file} --batch-size 16",
    }
    os.environ["OMP_NUM_THREADS"] = "1"
    print_header(["Steps a second", "One process", "Two processes", "Speed-up"])
    for label, command in commands.items():
        one, two = (
            training_seconds(f"{command} --steps {steps}", n, folder / "out") for n in (1, 2)
        )
        print_row(label, steps / one, steps / two, one / two)


def paper_cost() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = PhaedraTokenizer(PhaedraConfig.from_preset("paper-4x4")).to(device)
    batch = torch.randn(8 if device == "cuda" else 1, 128, 128, device=device)

    def step() -> None:
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            loss = model(batch).loss
        loss.backward()
        loss.item()

    with FlopCounterMode(display=False) as counter:
        step()
    flops = counter.get_total_flops() / len(batch)
    seconds = median_seconds(step, 9 if device == "cuda" else 1) / len(batch)
    print_header(
        ["`paper-4x4` on", "TFLOP a sample", "Seconds a sample", "EFLOP in all", "Days in all"]
    )
    totals = flops * PAPER_SAMPLES / 1e18, seconds * PAPER_SAMPLES / 86_400
    print_row(device, flops / 1e12, f"{seconds:.3g}", *totals)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=60)
    options = parser.parse_args()
    paper_cost()
    if torch.cuda.device_count() != 1:
        with tempfile.TemporaryDirectory() as folder:
            speed_up(Path(folder), options.steps)


if __name__ == "__main__":
    main()
