"""Encoding and training that are killed, interrupted or out of space, and then resumed."""

import io
import json
import os
import resource
import signal
import subprocess
import sys
from contextlib import redirect_stderr
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from phaedra_data import TokenStore
from phaedra_data.store import writing
from phaedra_stack.cli import main
from phaedra_stack.training.engine.muon import MuonAdam


def fail_on_call(monkeypatch, owner, method, number, failure):
    """Returns the list that counts the calls."""
    original, calls = getattr(owner, method), []

    def wrapped(*args, **kwargs):
        calls.append(None)
        if len(calls) == number:
            failure()
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, method, wrapped)
    return calls


def die():
    raise SystemExit


def test_a_killed_encode_resumes_to_the_same_store(phaedra, refused, drifting, monkeypatch):
    drifting(5).to_netcdf("in.nc")
    monkeypatch.setattr(writing, "SHARD_POINTS", 4 * 2 * 16 * 24)
    report = phaedra("encode in.nc --out whole").out
    written = fail_on_call(monkeypatch, writing.StoreWriter, "_table", 3, die)
    with pytest.raises(SystemExit):
        phaedra("encode in.nc --out store")
    assert not Path("store").exists()
    assert "--resume" in refused("decode store --out back.nc")
    assert "--resume" in refused("encode in.nc --out store")
    assert "other files, flags" in refused("encode in.nc --out store --resume --stride 2")
    assert phaedra("encode in.nc --out store --resume").out == report.replace("whole", "store")
    assert len(written) == len(TokenStore("whole").manifest.shards) + 1
    assert TokenStore("store").manifest == TokenStore("whole").manifest
    assert not Path("store.partial").exists()


@pytest.mark.parametrize(
    "stop", [die, lambda: signal.raise_signal(signal.SIGINT)], ids=["killed", "Ctrl-C"]
)
@pytest.mark.parametrize("command", ["train-ar tokens", "train-tokenizer test.nc"])
def test_a_resumed_training_ends_with_the_same_weights(
    phaedra, trained, monkeypatch, command, stop
):
    name, data = command.split()
    arguments = [name, str(trained / data), "--steps", "6", "--save-steps", "2", "--out"]
    assert main([*arguments, "whole"]) == 0
    steps = fail_on_call(monkeypatch, MuonAdam, "_muon", 4, stop)
    with pytest.raises(SystemExit):
        raise SystemExit(main([*arguments, "broken"]))
    assert not Path("broken/model.safetensors").exists()
    Path("broken/checkpoint-5").mkdir()  # As a kill in the middle of a save leaves it.
    assert main([*arguments, "broken", "--resume"]) == 0
    assert len(steps) == (8 if stop is die else 6)
    whole, resumed = (load_file(f"{folder}/model.safetensors") for folder in ("whole", "broken"))
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)


@pytest.mark.parametrize("command", ["train-ar tokens", "train-tokenizer test.nc"])
@pytest.mark.slow
def test_real_kills_at_any_moment_leave_the_weights_of_an_unbroken_run(phaedra, trained, command):
    name, data = command.split()
    arguments = [name, str(trained / data), "--steps", "3", "--save-steps", "1", "--out"]
    script, threads = Path(__file__).parent / "programs/killed.py", torch.get_num_threads()
    stride = os.environ.get("KILL_STRIDE", "13")
    kills = subprocess.check_output(
        [sys.executable, script, stride, *arguments, "broken"], timeout=3000
    )
    assert int(kills.split()[-1]) >= 4
    torch.set_num_threads(1)
    assert main([*arguments, "whole"]) == 0
    torch.set_num_threads(threads)
    whole, resumed = (load_file(f"{folder}/model.safetensors") for folder in ("whole", "broken"))
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)


@pytest.mark.parametrize("limit", [10_000, 1_500_000], ids=["weights", "optimiser"])
def test_a_full_disk_keeps_the_last_checkpoint(phaedra, refused, trained, monkeypatch, limit):
    """A limit on the size of files makes the system refuse writes, as a full disk does."""
    command = f"train-ar {trained}/tokens --steps 4 --save-steps 2 --out model"
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    fail_on_call(
        monkeypatch,
        MuonAdam,
        "_muon",
        3,
        lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1])),
    )
    try:
        with redirect_stderr(io.StringIO()) as message:
            assert main(command.split()) == 2
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert "Free some space" in message.getvalue() and os.listdir("model") == ["checkpoint-2"]
    saved = Path("model/checkpoint-2/optimizer.pt")
    whole = saved.read_bytes()
    saved.write_bytes(whole[:-1])
    assert f"{saved} is missing or damaged" in refused(f"{command} --resume")
    saved.write_bytes(whole)
    assert "Trained 4 steps" in phaedra(f"{command} --resume").out


def test_spoilt_weights_never_replace_a_good_checkpoint(phaedra, trained, monkeypatch, capsys):
    def spoil(_, parameters, rate):
        calls.append(None)
        parameters[0].mul_(1 if len(calls) < 4 else torch.nan)

    calls = []
    monkeypatch.setattr(MuonAdam, "_muon", spoil)
    assert main(f"train-ar {trained}/tokens --steps 9 --save-steps 2 --out model".split()) == 2
    assert "became NaN" in capsys.readouterr().err and os.listdir("model") == ["checkpoint-2"]


def test_a_loss_that_is_not_finite_stops_the_run(phaedra, trained, capsys):
    assert (
        main(
            [
                "train-tokenizer",
                str(trained / "test.nc"),
                "--out",
                "t",
                "--steps",
                "50",
                "--learning-rate",
                "1e12",
            ]
        )
        == 2
    )
    assert "lower --learning-rate" in capsys.readouterr().err
    assert not Path("t/model.safetensors").exists()


def test_fine_tuning_lowers_the_error_and_the_store_keeps_the_tokenizer(phaedra, drifting):
    given = drifting(4)
    (given + 0.3 * (-1) ** given.x.copy(data=range(16))).to_netcdf("in.nc")
    phaedra("train-tokenizer in.nc --from compact-4x4 --out tuned --steps 60")
    errors = []
    for name in ("compact-4x4", "tuned"):
        phaedra(f"evaluate in.nc --tokenizer {name} --json s.json --overwrite")
        errors.append(json.loads(Path("s.json").read_text())["nmae"])
    assert errors[1] < 0.8 * errors[0]
    phaedra("encode in.nc --out store --tokenizer tuned")
    Path("tuned").rename("gone")
    phaedra("decode store --out back.nc")
    phaedra("evaluate in.nc --reconstruction back.nc --json s.json --overwrite")
    assert json.loads(Path("s.json").read_text())["nmae"] < 0.8 * errors[0]
