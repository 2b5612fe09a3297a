"""How `phaedra encode` and `decode` scale with the length of a file.

python -m scripts.benchmarks.streaming                  # ten times the frames
python -m scripts.benchmarks.streaming --gigabytes 10   # one large file; needs that much disk
"""

import argparse
import math
import tempfile
from pathlib import Path

import netCDF4
import numpy as np

from scripts.build.textures import SIZE, textures
from scripts.measuring import print_header, print_row, run_python

PHAEDRA = ("-m", "phaedra_stack")


def write_series(path: Path, frames: int, side: int) -> None:
    field = np.tile(textures(3, seed=0)[2].astype(float), (side // SIZE, side // SIZE))
    with netCDF4.Dataset(path, "w") as file:
        for dim, size in {"time": frames, "x": side, "y": side}.items():
            file.createDimension(dim, size)
        u = file.createVariable("u", "f8", ("time", "x", "y"), fill_value=False)
        for frame in range(frames):
            u[frame] = np.roll(field, frame, 0) + math.sin(frame)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--frames", type=int, default=200, help="of the shorter file")
    parser.add_argument("--gigabytes", type=float)
    parser.add_argument("--tokenizer", default="compact-4x4")
    options = parser.parse_args()
    side = 1024 if options.gigabytes else SIZE
    lengths = (
        [math.ceil(options.gigabytes * 1e9 / (8 * side**2))]
        if options.gigabytes
        else [options.frames, 10 * options.frames]
    )
    print_header(
        [
            "Command",
            f"Frames of {side}x{side}",
            "File GB",
            "Seconds",
            "Peak GB",
            "Time ratio",
            "Memory ratio",
        ]
    )
    first = {}
    for frames in lengths:
        with tempfile.TemporaryDirectory() as name:
            file, store = Path(name) / "series.nc", Path(name) / "store"
            write_series(file, frames, side)
            costs = {
                "encode": run_python(
                    *PHAEDRA, "encode", file, "--out", store, "--tokenizer", options.tokenizer
                )
            }
            if not options.gigabytes:
                costs["decode"] = run_python(
                    *PHAEDRA, "decode", store, "--out", Path(name) / "decoded.nc"
                )
            for command, cost in costs.items():
                base = first.setdefault(command, cost)
                ratios = cost.seconds / base.seconds, cost.gigabytes / base.gigabytes
                print_row(
                    command,
                    frames,
                    file.stat().st_size / 1e9,
                    cost.seconds,
                    cost.gigabytes,
                    *ratios,
                )


if __name__ == "__main__":
    main()
