"""What earlier releases stored still opens, and the bundled weights still give the same ids."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import surrogate_examples
import xarray as xr
from format_examples import fixed_field, runs, train_tokenizer
from safetensors.torch import load_file

from phaedra_stack import Forecaster
from phaedra_stack.training.engine.muon import MuonAdam
from phaedra_tokenizer import PhaedraTokenizer

SURROGATES = Path(__file__).parent / "surrogate_formats"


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
    if json.loads(Path("surrogate/forecaster.json").read_text())["format_version"] == 2:
        # Its guard changed two of the three runs. These are that release's forecasts without it.
        expected = np.load(SURROGATES / "2/unguarded.npz")
    forecast = Forecaster.from_pretrained("surrogate").forecast(runs(), 2).u
    np.testing.assert_allclose(forecast, expected["forecast"], atol=1e-4)


@pytest.fixture(params=sorted(SURROGATES.iterdir()), ids=lambda p: p.name)
def with_walls(request, phaedra):
    """The working folder gets one format's surrogate with every part in use."""
    shutil.copytree(request.param, ".", dirs_exist_ok=True)
    return dict(np.load("expected.npz"))


@pytest.mark.warns("outside the training range")
def test_surrogates_with_walls_and_the_bundled_ones_forecast_as_they_did(with_walls):
    found = surrogate_examples.forecasts()
    # Another machine's rounding can tip a token of the bundled GPT, which moves one patch.
    tipped = abs(found.pop("compact-flows") - with_walls.pop("compact-flows"))
    assert (tipped > 1e-4).mean() < 0.01 and tipped.max() < 0.02
    for name, fields in with_walls.items():
        np.testing.assert_allclose(found[name], fields, atol=2e-4)


@pytest.mark.warns("outside the training range")
def test_a_stored_surrogate_draws_members_and_is_saved_again_whole(with_walls):
    model, given = Forecaster.from_pretrained("surrogate"), surrogate_examples.runs_between_walls()
    model.save_pretrained("again")
    ours, again = (
        m.forecast(given, 2, members=2).u for m in (model, Forecaster.from_pretrained("again"))
    )
    np.testing.assert_allclose(again, ours, atol=1e-5)
    assert ours.std("member").mean() > 0.01


@pytest.mark.filterwarnings("ignore:.*The model is worse than")
def test_a_surrogates_checkpoint_resumes(with_walls, monkeypatch):
    steps, before = [], load_file("surrogate/checkpoint-30/model.safetensors")
    monkeypatch.setattr(
        MuonAdam, "step", lambda optimizer, _=None: steps.append(len(optimizer.state))
    )
    assert surrogate_examples.train("surrogate", 31).steps == 31
    assert len(steps) == 1 and steps[0] > 10
    after = load_file("surrogate/checkpoint-31/model.safetensors")
    assert all(tensor.equal(after[name]) for name, tensor in before.items())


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
