"""What `train-tokenizer` trains on."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from phaedra_tokenizer import PhaedraTokenizer


def variables(folder):
    return json.loads(Path(folder, "config.json").read_text())["provenance"]["variables"]


def test_the_split_decides_which_runs_are_trained_on(phaedra, refused, drifting):
    data = drifting(10, frames=2)[["u"]]
    data["u"] = data.u + 100 * (data.sample >= 5)
    data.to_netcdf("in.nc")
    command = "train-tokenizer in.nc --preset physics-2x2 --steps 1"
    phaedra(f"{command} --split 0.5,0.5,0 --out half")
    phaedra(f"{command} --split train --out all")
    [half], [whole] = variables("half"), variables("all")
    assert (half["mean"], whole["mean"]) == pytest.approx((0, 50), abs=0.01)
    assert "validation nMAE, %" in half and "validation nMAE, %" not in whole
    assert "--split train" in refused(f"{command} --split test --out none")


def test_lines_train_a_tokenizer_of_lines(phaedra, refused):
    waves = np.sin(np.arange(64) / 5 + np.arange(24).reshape(3, 8, 1))
    xr.Dataset({"u": (("sample", "time", "x"), waves)}).to_netcdf("in.nc")
    phaedra("train-tokenizer in.nc --rank 1 --steps 2 --out lines")
    restored = PhaedraTokenizer.from_pretrained("lines").round_trip(waves)[1]
    assert abs(restored.numpy() - waves).mean() < 0.05
    flags = "--rank 1 --from compact-4x4 --steps 2 --out planes"
    assert "physics-4 for lines" in refused(f"train-tokenizer in.nc {flags}")


def test_a_volume_tunes_a_tokenizer_of_planes(phaedra):
    values = np.random.default_rng(0).normal(size=(2, 8, 8, 8)).cumsum(-1)
    xr.Dataset({"u": (("time", "z", "y", "x"), values)}).to_netcdf("in.nc")
    phaedra("train-tokenizer in.nc --rank 3 --from physics-2x2 --steps 2 --out tuned")
    tuned, base = map(PhaedraTokenizer.from_pretrained, ("tuned", "physics-2x2"))
    errors = [abs(m.round_trip(values, rank=3)[1].numpy() - values).mean() for m in (tuned, base)]
    assert tuned.fingerprint != base.fingerprint and errors[0] == pytest.approx(errors[1], rel=0.1)
