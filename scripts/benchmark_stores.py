"""What `encode` adds to the tokenizer's own time, and what a large volume costs.

python scripts/benchmark_stores.py overhead   # against one batched tokenizer.encode()
python scripts/benchmark_stores.py volumes    # up to 256x256x256

Times are CPU seconds on one thread, without starting Python and loading the tokenizer.
"""

import argparse
import json
import math
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import torch
import xarray as xr

import phaedra_stack as ps
from measuring import print_header, print_row, run_python
from phaedra_tokenizer import PhaedraTokenizer


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def waves(shape: tuple[int, ...], seed: int = 0) -> np.ndarray:
    rng, field = np.random.default_rng(seed), np.zeros(shape, np.float32)
    for _ in range(4):
        phases = (rng.random() * np.arange(n, dtype=np.float32) / 3 for n in shape)
        field += np.sin(sum(np.ix_(*phases)))
    return field


def overhead(options: argparse.Namespace, folder: Path) -> None:
    tokenizer = PhaedraTokenizer.from_pretrained(options.tokenizer)
    print_header(["Frames", "Variables", "encode(), ns a point", "encode, ns a point", "Ratio"])
    for size, count in (((33, 49), 1), ((33, 49), 4), ((128, 128), 1), ((128, 128), 4)):
        frames = round(options.points / count / math.prod(size))
        fields, file = np.stack([waves((frames, *size), i) for i in range(count)]), folder / "in.nc"
        arrays = {f"field{i}": (("time", "y", "x"), values) for i, values in enumerate(fields)}
        xr.Dataset(arrays, {"time": np.arange(frames)}).to_netcdf(file)
        jobs = (
            partial(tokenizer.encode, fields, fields.mean(), fields.std()),
            partial(ps.encode, file, out=folder / "store", tokenizer=tokenizer, overwrite=True),
        )
        # In turns, so that both meet the same load. The first turn warms up.
        turns = [[cpu_seconds(job) for job in jobs] for _ in range(1 + options.repeats)][1:]
        times = np.median(turns, 0) * 1e9 / fields.size
        ratio = median(whole / bare for bare, whole in turns)
        print_row(f"{frames} of {size[0]}x{size[1]}", count, *times.tolist(), ratio)


def volumes(options: argparse.Namespace, folder: Path) -> None:
    print_header(["Volume", "Command", "CPU seconds", "ns a point", "Peak GB"])
    for side in (128, 256):
        volume = xr.Dataset({"u": (("z", "y", "x"), waves((side,) * 3).astype(float))})
        volume.to_netcdf(folder / "in.nc")
        for command in ("encode", "decode"):
            cost = run_python(__file__, command, folder, "--tokenizer", options.tokenizer)
            seconds = json.loads(cost.output)
            shape = "x".join([str(side)] * 3)
            print_row(shape, command, seconds, seconds * 1e9 / side**3, cost.gigabytes)


def one_command(options: argparse.Namespace) -> None:
    """In a process of its own, whose peak memory is then the command's."""
    from phaedra_stack import TokenStore, decode_store, encode_source  # noqa: F401

    folder, tokenizer = options.folder, PhaedraTokenizer.from_pretrained(options.tokenizer)
    job = {
        "encode": partial(ps.encode, folder / "in.nc", out=folder / "store", rank=3),
        "decode": partial(ps.decode, folder / "store", out=folder / "out.nc"),
    }[options.part]
    print(cpu_seconds(partial(job, tokenizer=tokenizer, overwrite=True)))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=["overhead", "volumes", "encode", "decode"])
    parser.add_argument("folder", nargs="?", type=Path, help="for the steps of volumes")
    parser.add_argument("--tokenizer", default="compact-4x4")
    parser.add_argument("--points", type=float, default=4e6, help="of each file of overhead")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "The tokens lose much")
    if options.folder:
        return one_command(options)
    with tempfile.TemporaryDirectory() as folder:
        {"overhead": overhead, "volumes": volumes}[options.part](options, Path(folder))


if __name__ == "__main__":
    main()
