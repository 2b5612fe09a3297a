"""Writes a small example of every stored format. Run it once for each new format version.

python integration_tests/programs/format_examples.py integration_tests/formats/4
"""

import contextlib
import shutil
import sys
from pathlib import Path

import numpy as np
import xarray as xr

import phaedra_stack
from phaedra_ar import PRESETS
from phaedra_data import TokenStore, open_source
from phaedra_stack import Forecaster, Settings
from phaedra_stack.training import tokenizer as training
from phaedra_tokenizer import PhaedraConfig, PhaedraTokenizer, bundled_names

TOKENIZER = {"width": 4, "decoder_depth": 1, "stages": [1, 1], "morphology_levels": [3, 2]}
TOKENIZER["amplitude_levels"] = [256]
SURROGATE = {"hidden_size": 8, "num_hidden_layers": 1, "attention_every": 1, "site_size": 4}
SURROGATE["filtered_channels"] = 1
STATISTICS = {"u": (0.0, 0.5), "depth": (3.0, 1.0)}


def fixed_field():
    x = np.arange(96) * 2 * np.pi / 96
    return np.sin(x[:, None] + np.cos(3 * x)) + np.tanh(9 * np.sin(x[:, None] - 2 * x)) / 2


def runs():
    u = np.array([[np.roll(fixed_field(), 4 * t + 9 * i, 0) for t in range(3)] for i in range(3)])
    u = u[..., ::8, ::6]
    u[..., 0, :2] = np.nan
    fields = {"u": (("sample", "time", "x", "y"), u, {"units": "m/s"})}
    fields |= {"depth": (("x", "y"), 3 + fixed_field()[::8, ::6]), "nu": ("sample", [1.0, 2, 1.5])}
    return xr.Dataset(fields, {"time": [0, 0.5, 1]}, {"boundary": "periodic"})


def train_tokenizer(out, steps):
    settings, config = Settings(steps=steps, resume=True), PhaedraConfig(**TOKENIZER)
    return training.train_tokenizer(
        open_source(runs()), out, settings, config, statistics=STATISTICS
    )


def write():
    train_tokenizer("tokenizer", 3)
    source = open_source(runs(), parameters="nu")
    phaedra_stack.encode_source(source, "store", "tokenizer", STATISTICS, split="train")
    PRESETS["tiny"] = SURROGATE
    phaedra_stack.train_surrogate(TokenStore("store"), "surrogate", Settings(steps=30), "tiny")
    shutil.rmtree("surrogate/checkpoint-30")
    phaedra_stack.decode_store(TokenStore("store"), "decoded.nc")
    expected = {"decoded": xr.load_dataset("decoded.nc").u.values}
    Path("decoded.nc").unlink()
    expected["forecast"] = Forecaster.from_pretrained("surrogate").forecast(runs(), 2).u.values
    for name in bundled_names():
        tokens = PhaedraTokenizer.from_pretrained(name).encode(fixed_field(), 0, 1, periodic=True)
        expected |= {f"{name} {stream}": ids.numpy() for stream, ids in tokens.streams.items()}
        expected[f"{name} fingerprint"] = tokens.fingerprint
    np.savez_compressed("expected.npz", **expected)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True)
    with contextlib.chdir(sys.argv[1]):
        write()
