"""The GPU gives what the CPU gives. The other tests run their commands on it too."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from phaedra_stack import Forecaster
from phaedra_tokenizer import PRESETS, PhaedraConfig, PhaedraTokenizer, bundled_names

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.parametrize("preset", PRESETS)
def test_tokens_and_fields_are_those_of_the_cpu(preset):
    torch.manual_seed(0)
    if preset in bundled_names():
        model = PhaedraTokenizer.from_pretrained(preset)
    else:
        model = PhaedraTokenizer(PhaedraConfig.from_preset(preset, width=32, encoder_depth=1))
    field = torch.randn(150, 70).cumsum(0).cumsum(1)
    field[20:30, 5:9] = torch.nan
    periodic = (False, True)[-model.config.rank :]
    expected = model.encode(field, periodic=periodic)
    restored = model.decode(expected)
    model.to("cuda")
    for device in ("cpu", "cuda"):
        tokens = model.encode(field.to(device), periodic=periodic)
        assert tokens.fingerprint == expected.fingerprint
        assert model.decode(tokens).device.type == device
        for name, ids in tokens.streams.items():
            # A latent on the edge of a cell may round either way.
            assert ((ids.cpu() - expected.streams[name]).abs() < 1e-3).float().mean() > 0.99
    tolerance = 1e-4 * float(expected.std)
    torch.testing.assert_close(
        model.decode(expected), restored, rtol=0, atol=tolerance, equal_nan=True
    )


@pytest.mark.parametrize("members", [None, 2])
def test_forecasts_are_those_of_the_cpu(trained, members):
    forecaster = Forecaster.from_pretrained(trained / "model")
    assert forecaster.model.device.type == forecaster.tokenizer.device.type == "cuda"
    ours = forecaster.forecast(trained / "test.nc", 2, members=members)
    forecaster.model.cpu(), forecaster.tokenizer.cpu()
    theirs = forecaster.forecast(trained / "test.nc", 2, members=members)
    assert float(abs(ours.u - theirs.u).mean()) < 0.002


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize(
    "command",
    [
        "train-ar tokens --steps 60",
        "train-tokenizer train.nc --steps 60",
        "train-tokenizer train.nc --preset ibq --backbone compact --steps 60",
        "train-tokenizer train.nc --preset var-small --backbone compact --recipe paper --steps 60",
    ],
)
def test_mixed_precision_trains_as_float32_does(phaedra, trained, command, precision):
    paths = {name: trained / name for name in ("tokens", "train.nc")}
    for name in ("no", precision):
        phaedra(f"{command} --mixed-precision {name} --out {name}", **paths)
    exact, mixed = (last_loss(name) for name in ("no", precision))
    assert mixed == pytest.approx(exact, rel=0.3) and mixed != exact
    weights = load_file(f"{precision}/model.safetensors").values()
    assert {x.dtype for x in weights if x.is_floating_point()} == {torch.float32}


@pytest.mark.parametrize("config", ["gpus", "fsdp"])
def test_a_launch_on_one_gpu_trains_as_the_plain_command_does(phaedra, trained, config):
    command = f"train-ar {trained / 'tokens'} --steps 60"
    flags = f"--config_file {Path(__file__).parents[1]}/configs/{config}.yaml --num_processes 1"
    launch = f"-m accelerate.commands.launch {flags} --main_process_port 0 -m phaedra_stack"
    subprocess.run([sys.executable, *f"{launch} {command} --out launched".split()], check=True)
    phaedra(f"{command} --out plain")
    assert last_loss("launched") == pytest.approx(last_loss("plain"), rel=0.05)
    Forecaster.from_pretrained("launched").forecast(trained / "test.nc", 1)


def last_loss(folder):
    [state] = Path(folder).glob("checkpoint-*/trainer_state.json")
    return [row["loss"] for row in json.loads(state.read_text())["log_history"] if "loss" in row][
        -1
    ]
