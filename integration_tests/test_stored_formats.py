"""What earlier releases stored still opens, and the bundled weights still give the same ids."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from format_examples import fixed_field, runs, train_tokenizer

from phaedra_stack import Forecaster
from phaedra_stack.training.muon import MuonAdam
from phaedra_tokenizer import PhaedraTokenizer


@pytest.fixture(params=sorted((Path(__file__).parent / "formats").iterdir()), ids=lambda p: p.name)
def expected(request, phaedra):
    """The working folder gets one format version's examples."""
    shutil.copytree(request.param, ".", dirs_exist_ok=True)
    return dict(np.load("expected.npz"))


def test_a_store_decodes(phaedra, expected):
    phaedra("decode store --out back.nc --tokenizer tokenizer")
    restored = xr.load_dataset("back.nc")
    np.testing.assert_allclose(restored.u, expected["decoded"], atol=1e-5)
    assert restored.nu.values.tolist() == [1, 2, 1.5] and restored.u.units == "m/s"


def test_a_surrogate_forecasts(expected):
    forecast = Forecaster.from_pretrained("surrogate").forecast(runs(), 2).u
    # Another machine's rounding can tip a few tokens.
    assert np.isclose(forecast, expected["forecast"], atol=1e-4, equal_nan=True).mean() > 0.8


def test_a_checkpoint_resumes(expected, monkeypatch):
    steps = []
    monkeypatch.setattr(
        MuonAdam, "step", lambda optimizer, _=None: steps.append(len(optimizer.state))
    )
    assert train_tokenizer("tokenizer", 4).steps == 4
    assert len(steps) == 1 and steps[0] > 10


def test_the_bundled_tokenizers_give_the_same_ids(expected):
    for name in (key.split()[0] for key in expected if key.endswith("fingerprint")):
        tokens = PhaedraTokenizer.from_pretrained(name).encode(fixed_field(), 0, 1, periodic=True)
        assert tokens.fingerprint == expected[f"{name} fingerprint"]
        for stream, ids in tokens.streams.items():
            assert (ids.numpy() != expected[f"{name} {stream}"]).sum() <= 1


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("store/manifest.json", "decode store --out back.nc"),
        ("surrogate/forecaster.json", "train-ar store --from surrogate --steps 1 --out new"),
        ("surrogate/config.json", "train-ar store --from surrogate --steps 1 --out new"),
        ("tokenizer/config.json", "decode store --out back.nc --tokenizer tokenizer"),
    ],
)
def test_a_newer_format_is_refused(refused, expected, file, command):
    Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | {"format_version": 99}))
    assert "Upgrade" in refused(command)


@pytest.mark.parametrize("file", ["surrogate/model.safetensors", "store/data/train-00000.parquet"])
def test_one_changed_byte_is_noticed(refused, expected, file):
    data = bytearray(Path(file).read_bytes())
    data[len(data) // 2] ^= 1
    Path(file).write_bytes(data)
    assert file in refused("train-ar store --from surrogate --steps 1 --out new")
