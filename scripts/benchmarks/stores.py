"""What `encode` adds to the tokenizer's own time, and what a large volume costs.

python -m scripts.benchmarks.stores overhead   # as ratios to one batched tokenizer.encode()
python -m scripts.benchmarks.stores volumes    # up to 256x256x256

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

import numpy as np
import torch
import xarray as xr

import phaedra_stack as ps
from phaedra_tokenizer import PhaedraTokenizer
from scripts.measuring import print_header, print_row, run_python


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
    print_header(["Frames of four variables", "encode(), ns a point", "round_trip()", "Command"])
    file = folder / "in.nc"
    command = partial(ps.encode, file, out=folder / "store", tokenizer=tokenizer, overwrite=True)

    def times(shape: tuple[int, ...], repeats: int) -> np.ndarray:
        """In turns, so that all meet the same load."""
        fields = np.stack([waves(shape, seed) for seed in range(4)])
        arrays = {f"field{i}": (("time", "y", "x"), values) for i, values in enumerate(fields)}
        xr.Dataset(arrays, {"time": np.arange(shape[0])}).to_netcdf(file)
        bare = [partial(job, fields, 0, 1.5) for job in (tokenizer.encode, tokenizer.round_trip)]
        turns = [[cpu_seconds(job) for job in (*bare, command)] for _ in range(repeats)]
        return np.array(turns) / fields.size

    times((2, 16, 16), 1)  # Warms up.
    for size in ((33, 49), (128, 128)):
        frames = round(options.points / 4 / math.prod(size))
        turns = times((frames, *size), options.repeats)
        ratios = np.median(turns[:, 1:] / turns[:, :1], 0).tolist()
        print_row(f"{frames} of {size[0]}x{size[1]}", round(np.median(turns[:, 0]) * 1e9), *ratios)


def volumes(options: argparse.Namespace, folder: Path) -> None:
    print_header(["Volume", "Command", "CPU seconds", "ns a point", "Peak GB"])
    for side in (128, 256):
        volume = xr.Dataset({"u": (("z", "y", "x"), waves((side,) * 3).astype(float))})
        volume.to_netcdf(folder / "in.nc")
        for command in ("encode", "decode"):
            cost = run_python(
                "-m", __spec__.name, command, folder, "--tokenizer", options.tokenizer
            )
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
    parser.add_argument("--points", type=float, default=3e6, help="of each file of overhead")
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "The tokens lose much")
    if options.folder:
        return one_command(options)
    with tempfile.TemporaryDirectory() as folder:
        {"overhead": overhead, "volumes": volumes}[options.part](options, Path(folder))


if __name__ == "__main__":
    main()
