"""A tokenizer's error, speed and memory, beside JPEG 2000, SZ3 and ZFP at the same rate.

    python scripts/benchmark_tokenizer.py                       # on its own simulations
    python scripts/benchmark_tokenizer.py --data my/*.nc --data other.grib

Each --data gives one table, with a row for each file. A file that declares `global_mean` and
`global_std` is scored with them. In any other, each field is standardised by itself.
"""

import argparse
import math
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from transformers.utils import logging

from measuring import median_seconds, print_header, print_row, run_python
from peers import PEERS, without_holes
from phaedra_data import Source, measure_statistics, open_source
from phaedra_data.metrics import Averages, pointwise_errors
from phaedra_data.simulate import FAMILIES, PAPER_FAMILIES, TRAINING_FAMILIES, simulate
from phaedra_data.statistics.published import declared_statistics
from phaedra_tokenizer import PhaedraConfig, PhaedraTokenizer
from textures import textures

PARTS = ("files", "simulations", "speed", "large")
UNSEEN_SEED = 1001
LARGE_FIELDS = ((721, 1440), (2048, 2048), (8192, 8192))


def standardised_fields(source: Source) -> Iterator[tuple[str, np.ndarray]]:
    statistics = source.description.statistics or declared_statistics(source.description)
    for place in source.frames():
        for name in source.description.channel_names:
            field = source.field(*place, name).astype(float)
            mean, std = statistics[name] if statistics else (np.nanmean(field), np.nanstd(field))
            if std > 0:
                yield name, np.ascontiguousarray((field - mean) / std, np.float32)


def accuracy_table(title: str, sources: dict[str, Source], tokenizer: PhaedraTokenizer) -> None:
    bits = sum(math.log2(stream.size) for stream in tokenizer.streams.values())
    methods, channels, seconds = ["Phaedra", *PEERS], Averages(), defaultdict(float)
    print_header([title, *methods])
    sums, points = np.zeros(len(methods)), 0
    for label, source in sources.items():
        own, periodic = Averages(), source.description.grid.periodic
        for name, field in standardised_fields(source):
            budget, filled = (
                int(bits * math.prod(tokenizer.token_grid(field.shape)) / 8),
                without_holes(field),
            )
            started = time.perf_counter()
            restored = tokenizer.decode(tokenizer.encode(field, 0, 1, periodic)).numpy()
            results = {"Phaedra": (restored, time.perf_counter() - started)}
            results |= {peer: codec(filled, budget) for peer, codec in PEERS.items()}
            own.add(
                f"{label}:{name}",
                {m: pointwise_errors(field, r, 1)["nmae"] for m, (r, _) in results.items()},
            )
            for method, (_, spent) in results.items():
                seconds[method] += spent
            points += field.size
        print_row(label, *own.overall().values())
        channels.merge(own.sums)
        sums += list(own.overall().values())
    print_row("Sum of the rows", *sums.tolist())
    print_row("Mean of all channels", *(f"{value:.3f}" for value in channels.overall().values()))
    print_row("Million points a second", *(points / 1e6 / seconds[method] for method in methods))


def simulated(families: list[str], folder: Path) -> dict[str, Source]:
    """Frames 2, 6, 10, 14 and 18 of three trajectories, with each variable's overall statistics."""
    sources = {}
    for family in families:
        steady = FAMILIES[family].final_time is None
        simulate(family, folder / f"{family}.nc", 12 if steady else 3, UNSEEN_SEED)
        # The paper scores only the solution of the equations that it never trained on.
        variables = [] if FAMILIES[family].periodic else ["u"]
        source = open_source(folder / f"{family}.nc", variables=variables)
        if not steady:
            frames = {"time": source.description.times(0)[2::4]}
            source = open_source(folder / f"{family}.nc", variables=variables, select=frames)
        sources[family] = source.with_statistics(measure_statistics(source))
    return sources


def speed_table(name: str, tokenizer: PhaedraTokenizer) -> None:
    from torch.utils.flop_counter import FlopCounterMode

    fields, matrix = textures(16, seed=0), torch.randn(2048, 2048, device=tokenizer.device)
    # Reading a value waits for a GPU to finish.
    peak = 2 * 2048**3 / median_seconds(lambda: (matrix @ matrix)[0, 0].item(), 9)
    paper = PhaedraTokenizer(PhaedraConfig.from_preset("paper-4x4")).to(tokenizer.device)
    slowest = None
    titles = ["Fields a call", "Round trips a second", "Times paper-4x4", "GFLOP"]
    print_header(["128x128", *titles, f"Share of {peak / 1e9:.0f} GFLOP/s"])
    for label, model, count, repeats in (
        ("paper-4x4", paper, 1, 2),
        (name, tokenizer, 1, 100),
        (name, tokenizer, 16, 11),
    ):
        # The counter sees only this thread's work.
        threads = torch.get_num_threads()
        torch.set_num_threads(1 if model is tokenizer else threads)
        with FlopCounterMode(display=False) as counter:
            round_trip(model, fields[0])
        torch.set_num_threads(threads)
        seconds = median_seconds(partial(round_trip, model, fields[:count]), repeats) / count
        flops, slowest = counter.get_total_flops(), slowest or seconds
        rates = 1 / seconds, round(slowest / seconds), flops / 1e9
        print_row(label, count, *rates, f"{flops / seconds / peak:.0%}")


def round_trip(tokenizer: PhaedraTokenizer, fields: np.ndarray) -> None:
    tokenizer.decode(tokenizer.encode(fields))


def large_field(name: str, height: int, width: int) -> None:
    """Prints the seconds, the nMAE, and the jump at the worst patch edge over the median."""
    tokenizer, rng = PhaedraTokenizer.from_pretrained(name), np.random.default_rng(0)
    # A sum of plane waves is alike everywhere, so a seam between tiles would stand out.
    down, across = (
        np.exp(1j * np.outer(np.arange(n), rng.normal(0, 0.15, 64))) for n in (height, width)
    )
    down = down * np.exp(2j * np.pi * rng.random(64)) / 32**0.5
    field = (
        np.float32(np.hstack([down.real, -down.imag]))
        @ np.float32(np.hstack([across.real, across.imag])).T
    )
    started = time.perf_counter()
    error = tokenizer.decode(tokenizer.encode(field)).numpy()
    seconds, patch = time.perf_counter() - started, tokenizer.config.patch_size
    error -= field
    jumps = [
        abs(e[patch::patch] - e[patch - 1 : -1 : patch]).mean(1)[3:-3] for e in (error, error.T)
    ]
    print(
        seconds, 100 * np.abs(error, out=error).mean(), max(j.max() / np.median(j) for j in jumps)
    )


def large_table(name: str) -> None:
    print_header(
        ["Field", "Seconds", "Seconds a million points", "Peak GB", "nMAE", "Worst seam / median"]
    )
    for height, width in LARGE_FIELDS:
        cost = run_python(__file__, "--tokenizer", name, "--large-field", height, width)
        seconds, nmae, seam = map(float, cost.output.split())
        print_row(
            f"{height}x{width}",
            seconds,
            seconds / (height * width / 1e6),
            cost.gigabytes,
            nmae,
            seam,
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", nargs="+", action="append", default=[], type=Path, metavar="FILE")
    parser.add_argument("--tokenizer", default="compact-4x4")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--device", default="cpu", help="of every part but `large`")
    parser.add_argument("--large-field", nargs=2, type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    logging.disable_progress_bar()
    if options.large_field:
        return large_field(options.tokenizer, *options.large_field)
    tokenizer = PhaedraTokenizer.from_pretrained(options.tokenizer).to(options.device)
    megabytes = sum(tensor.nbytes for tensor in tokenizer.state_dict().values()) / 1e6
    print(f"{options.tokenizer}: {megabytes:.1f} MB, {torch.get_num_threads()} threads")
    for files in options.data if "files" in options.parts else ():
        accuracy_table("nMAE", {file.stem: open_source(file) for file in files}, tokenizer)
    if "simulations" in options.parts:
        others = [family for family in PAPER_FAMILIES if family not in TRAINING_FAMILIES]
        with tempfile.TemporaryDirectory() as folder:
            if not options.data:
                accuracy_table(
                    "nMAE, training families",
                    simulated(list(TRAINING_FAMILIES), Path(folder)),
                    tokenizer,
                )
            accuracy_table("nMAE, never trained on", simulated(others, Path(folder)), tokenizer)
    if "speed" in options.parts:
        speed_table(options.tokenizer, tokenizer)
    if "large" in options.parts:
        large_table(options.tokenizer)


if __name__ == "__main__":
    main()
