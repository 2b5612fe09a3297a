"""Writes a small surrogate with every part in use, and its last checkpoint.

Run it once for each new format version, with that version's code:

    python integration_tests/programs/surrogate_examples.py integration_tests/surrogate_formats/4
"""

import contextlib
import sys
from pathlib import Path

import numpy as np
import xarray as xr
from format_examples import SURROGATE, fixed_field

import phaedra_stack
from phaedra_ar import PRESETS
from phaedra_data import TokenStore, open_source
from phaedra_stack import Forecaster, Settings

TOKENIZER = Path(__file__).resolve().parents[1] / "formats/1/store/tokenizer"


def runs_between_walls():
    """Heat that spreads between two walls, and is carried around the other axis."""
    frames = [np.array([np.roll(fixed_field(), 9 * i, (0, 1))[::6, ::4] for i in range(6)])]
    for _ in range(4):
        wide = np.pad(frames[-1], ((0, 0), (0, 0), (1, 1)), "edge")
        frames.append(np.roll((wide[..., :-2] + 4 * frames[-1] + wide[..., 2:]) / 6, 1, 1))
    heat = np.stack(frames, 1)
    fields = {"u": (("sample", "time", "x", "y"), heat + 0.2 * heat**2)}
    fields |= {"depth": (("x", "y"), 3 + fixed_field()[::6, ::4])}
    runs = xr.Dataset(fields | {"nu": ("sample", np.linspace(1, 2, 6))}, {"time": np.arange(5.0)})
    return open_source(runs, parameters="nu", periodic=["x"])


def train(out, steps, **options):
    PRESETS["tiny"] = SURROGATE
    try:
        settings = Settings(steps=steps, resume=True)
        return phaedra_stack.train_surrogate(
            TokenStore("store"), out, settings, "tiny", context=2, **options
        )
    finally:
        del PRESETS["tiny"]


def bundled_input(name):
    """A frame that the bundled surrogate takes for one of its flows."""
    model = Forecaster.from_pretrained(name)
    start = model.description.coordinates.isel(time=[0])
    waves = np.sin(np.add.outer(np.arange(128), 2 * np.arange(128)) * np.pi / 64)[None]
    fields = {n: (("time", "x", "y"), a * waves) for n, a in (("u", 0.4), ("v", -0.2))}
    return model, xr.Dataset(fields, {axis: start[axis].values for axis in ("time", "x", "y")})


def forecasts():
    """Of the surrogate in the working folder, and of the bundled ones."""
    found = {
        "forecast": Forecaster.from_pretrained("surrogate").forecast(runs_between_walls(), 2).u
    }
    for name in ("compact-flows", "compact-physics"):
        with contextlib.suppress(phaedra_stack.UsageError):
            model, start = bundled_input(name)
            found[name] = model.forecast(start, 1).u[:, ::5, ::5]
    return {name: fields.values for name, fields in found.items()}


def write():
    phaedra_stack.encode_source(runs_between_walls(), "store", TOKENIZER, split=(0.67, 0.33, 0))
    train("surrogate", 30)
    np.savez_compressed("expected.npz", **forecasts())


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True)
    with contextlib.chdir(sys.argv[1]):
        write()
