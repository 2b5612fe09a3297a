"""Tokenizers' error, speed and memory, beside JPEG 2000, SPERR, SZ3 and ZFP at the first's rate.

    python -m scripts.benchmarks.tokenizer                       # on its own simulations
    python -m scripts.benchmarks.tokenizer --data my/*.nc --data other.grib
    python -m scripts.benchmarks.tokenizer --tokenizer compact-4x4 compact-4x4@3   # at effort 3

Each --data gives one table, with a row for each file. A file that declares `global_mean` and
`global_std` is scored with them. In any other, each field is standardised by itself.
"""

import argparse
import math
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode
from transformers.utils import logging

from phaedra_data import Source, measure_statistics, open_source
from phaedra_data.metrics import Averages, pointwise_errors
from phaedra_data.simulate import FAMILIES, PAPER_FAMILIES, TRAINING_FAMILIES, simulate
from phaedra_data.statistics.published import declared_statistics
from phaedra_tokenizer import PhaedraTokenizer
from scripts.benchmarks.compressors import PEERS, without_holes
from scripts.build.textures import textures
from scripts.measuring import print_header, print_row, run_python

PARTS = ("files", "simulations", "speed", "large")
UNSEEN_SEED = 1001
LARGE_FIELDS = ((721, 1440), (2048, 2048), (8192, 8192))


class Entry(NamedTuple):
    label: str
    tokenizer: PhaedraTokenizer
    effort: int

    @classmethod
    def named(cls, word: str, device: str) -> "Entry":
        name, _, effort = word.partition("@")
        label = f"`{name}`" + f", effort {effort}" * bool(effort)
        return cls(label, PhaedraTokenizer.from_pretrained(name).to(device), int(effort or 1))


def standardised_fields(source: Source) -> Iterator[tuple[str, np.ndarray]]:
    statistics = source.description.statistics or declared_statistics(source.description)
    for place in source.frames():
        for name in source.description.channel_names:
            field = source.field(*place, name).astype(float)
            mean, std = statistics[name] if statistics else (np.nanmean(field), np.nanstd(field))
            if std > 0:
                yield name, np.ascontiguousarray((field - mean) / std, np.float32)


def accuracy_table(
    title: str, sources: dict[str, Source], entries: list[Entry], peers: list[str]
) -> None:
    first, methods = entries[0].tokenizer, [entry.label for entry in entries] + peers
    channels, seconds = Averages(), defaultdict(float)
    print_header([title, *methods])
    sums, points = np.zeros(len(methods)), 0
    for label, source in sources.items():
        row, periodic = Averages(), source.description.grid.periodic
        for name, field in standardised_fields(source):
            budget, results = int(first.bits_per_value(field.shape) * field.size / 8), {}
            for entry in entries:
                started = time.process_time()
                _, restored = entry.tokenizer.round_trip(field, 0, 1, periodic, effort=entry.effort)
                results[entry.label] = restored.numpy(), time.process_time() - started
            filled = without_holes(field)
            results |= {peer: PEERS[peer](filled, budget) for peer in peers}
            row.add(
                f"{label}:{name}",
                {m: pointwise_errors(field, r, 1)["nmae"] for m, (r, _) in results.items()},
            )
            for method, (_, spent) in results.items():
                seconds[method] += spent
            points += field.size
        print_row(label, *row.overall().values())
        channels.merge(row.sums)
        sums += list(row.overall().values())
    print_row("Sum of the rows", *sums.tolist())
    print_row("Mean of all channels", *(f"{value:.3f}" for value in channels.overall().values()))
    print_row("Million points a CPU second", *(points / 1e6 / seconds[m] for m in methods))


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


def operations(tokenizer: PhaedraTokenizer, field: np.ndarray, effort: int) -> int:
    """Of `encode` and `decode`. It sets one thread, since the counter sees no other."""
    torch.set_num_threads(1)
    fused = {
        torch.ops.mkldnn._linear_pointwise: lambda x, weight, *_, **__: 2 * math.prod(x) * weight[0]
    }
    with FlopCounterMode(display=False, custom_mapping=fused) as counter:
        tokenizer.decode(tokenizer.encode(field, effort=effort))
    return counter.get_total_flops()


def speed_table(entries: list[Entry], repeats: int, threads: int) -> None:
    """The calls take turns, so that all meet the same load."""
    device, usual = entries[0].tokenizer.device, torch.get_num_threads()
    fields, matrix = textures(32, seed=0), torch.randn(2048, 2048, device=device)
    # Reading a value waits for a GPU to finish.
    calls = [lambda: (matrix @ matrix)[0, 0].item()]
    for _, tokenizer, effort in entries:
        encode = partial(tokenizer.encode, fields, effort=effort)
        both = partial(lambda model, encode: model.decode(encode()), tokenizer, encode)
        calls += [encode, both, partial(tokenizer.round_trip, fields, effort=effort)]

    def seconds(call: Callable[[], object]) -> float:
        started = time.perf_counter()
        call()
        return time.perf_counter() - started

    torch.set_num_threads(threads)
    product, *times = np.median([[*map(seconds, calls)] for _ in range(repeats)], 0).tolist()
    peak, titles = 2 * 2048**3 / product, ["`encode`", "`encode` and `decode`", "`round_trip`"]
    print_header(
        ["128x128 fields a second", *titles, "GFLOP", f"Share of {peak / 1e9:.0f} GFLOP/s"]
    )
    for (label, tokenizer, effort), row in zip(entries, np.reshape(times, (-1, 3)), strict=True):
        flops, rates = operations(tokenizer, fields[0], effort), (len(fields) / row).tolist()
        print_row(label, *rates, flops / 1e9, f"{flops * rates[1] / peak:.0%}")
    torch.set_num_threads(usual)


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
        cost = run_python("-m", __spec__.name, "--tokenizer", name, "--large-field", height, width)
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
    parser.add_argument("--tokenizer", nargs="+", default=["compact-4x4"], metavar="NAME[@EFFORT]")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--repeats", type=int, default=5, help="of `speed`")
    parser.add_argument("--threads", type=int, default=2, help="of `speed`")
    parser.add_argument("--device", default="cpu", help="of every part but `large`")
    parser.add_argument("--large-field", nargs=2, type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    logging.disable_progress_bar()
    if options.large_field:
        return large_field(options.tokenizer[0], *options.large_field)
    entries = [Entry.named(word, options.device) for word in options.tokenizer]
    table = partial(accuracy_table, entries=entries, peers=options.peers)
    for files in options.data if "files" in options.parts else ():
        table("nMAE", {file.stem: open_source(file) for file in files})
    if "simulations" in options.parts:
        others = [family for family in PAPER_FAMILIES if family not in TRAINING_FAMILIES]
        with tempfile.TemporaryDirectory() as folder:
            if not options.data:
                table("nMAE, training families", simulated(list(TRAINING_FAMILIES), Path(folder)))
            table("nMAE, never trained on", simulated(others, Path(folder)))
    if "speed" in options.parts:
        speed_table(entries, options.repeats, options.threads)
    if "large" in options.parts:
        large_table(options.tokenizer[0].partition("@")[0])


if __name__ == "__main__":
    main()
