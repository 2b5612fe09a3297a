"""Writes small stores with every feature of the format. Run it once for each new format version.

python integration_tests/programs/store_examples.py integration_tests/store_formats/4
"""

import sys
from pathlib import Path

import numpy as np
import xarray as xr
from format_examples import fixed_field

import phaedra_stack as ps


def planes():
    """With holes, dry points, a mask, a parameter and uneven times."""
    u = np.array([[np.roll(fixed_field(), 4 * t + 9 * i, 0) for t in range(3)] for i in range(2)])
    u, dims = u[..., ::8, ::6].astype("float32"), ("sample", "time", "x", "y")
    u[1, 1, 5, :2] = np.nan
    fields = {"u": (dims, u, {"units": "m/s"}), "rain": (dims, np.maximum(u, 0))}
    fields |= {"land": (("x", "y"), np.eye(12, 16, 13)), "nu": ("sample", [1.0, 2])}
    return xr.Dataset(fields, {"time": [0, 0.5, 1.25]}, {"boundary": "periodic"})


def volume():
    """With no time axis."""
    planes = [np.roll(fixed_field(), 3 * z, 1)[::8, ::8] for z in range(5)]
    return xr.Dataset({"u": (("z", "y", "x"), np.array(planes, "float32"))})


def corrected():
    """With each kind of correction: added steps, replacing steps and exact values."""
    u = planes().u
    fields = {"loose": u, "tight": u, "classes": np.floor(2 * u), "capped": u.clip(max=0.5)}
    return xr.Dataset(fields, attrs={"boundary": "periodic"})


BOUNDS = {"loose": 0.02, "tight": 1e-5, "capped": 0.1}

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True)
    for name, data, options in (
        ("planes", planes(), {"mask": "land", "parameters": "nu", "effort": 2}),
        ("volume", volume(), {"rank": 3}),
        ("corrected", corrected(), {"max_error": BOUNDS, "bounds": {"capped": (None, 0.5)}}),
    ):
        store = ps.encode(data, folder / name, tokenizer="compact-4x4", **options)
        np.savez_compressed(folder / f"{name}.npz", **store.decode().data_vars)
