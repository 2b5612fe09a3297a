import json
import shutil
from pathlib import Path

import numpy as np
import pytest


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("encode absent.nc --out store", "absent.nc does not exist"),
        ("encode DATA --out store --variables w", "no variable 'w'. Use one of: u, rho"),
        ("encode DATA --out store --tokenizer compact-3x3", "compact-4x4"),
        ("encode DATA --out store --statistics NS-Gauss --rename rho=ink", "lack 'ink'"),
        ("encode DATA --out store --split half", "three shares"),
        ("decode absent --out back.nc", "does not exist"),
        ("decode STORE --out back.nc --tokenizer compact-8x8", "another tokenizer"),
        ("simulate ns-gaus --out a.nc", "ns-gauss"),
        ("train-tokenizer DATA --out model --preset tiny", "paper-4x4"),
        ("train-ar STORE --out model --preset tiny", "small, base, medium"),
        ("train-ar STORE --out model --given w", "no variable 'w'"),
        ("train-ar STORE --out model --context 4", "no 5 evenly spaced"),
        ("train-ar STORE --out model --minutes 0", "positive"),
        ("forecast DATA --model absent --steps 1 --out f.nc", "no surrogate"),
        ("forecast DATA --model MODEL --steps 1 --out f.nc --variables u", "lacks rho"),
        ("forecast DATA --model MODEL --steps 1 --out f.nc --stride 2", "time step is 0.2"),
        (
            "forecast DATA --model MODEL --steps 1 --out f.nc --select x=0:0.2",
            "needs 8 points a side",
        ),
        ("forecast DATA --model MODEL --steps 1 --out f.nc --start 4", "has 4 frames"),
        ("evaluate DATA --model MODEL --steps 4", "Only 3"),
        ("evaluate DATA --tokenizer MODEL --steps 4", "without --model"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_nothing(refused, trained, command, cause):
    assert cause in refused(
        command, DATA=trained / "test.nc", STORE=trained / "tokens", MODEL=trained / "model"
    )


def test_nothing_is_replaced_unless_asked(phaedra, refused, drifting):
    drifting(1).to_netcdf("in.nc")
    phaedra("encode in.nc --out store")
    assert "--overwrite" in refused("encode in.nc --out store")
    Path("store/notes.txt").write_text("mine")
    phaedra("encode in.nc --out store --overwrite --split train")
    assert Path("store/notes.txt").read_text() == "mine"
    assert "--overwrite" in refused("decode store --out in.nc")
    assert "also an input" in refused("evaluate in.nc --json in.nc --overwrite")
    assert "other files" in refused("encode in.nc --out . --overwrite")


@pytest.mark.parametrize("flags", ["", "--statistics STORE"])
def test_an_infinity_in_the_last_frame_leaves_no_store(refused, drifting, trained, flags):
    given = drifting(2)
    given.rho[1, 3, 4, 5] = -np.inf
    given.to_netcdf("in.nc")
    message = refused(f"encode in.nc --out store {flags}", STORE=trained / "tokens")
    assert "rho is infinite at index (sample=1, time=3, x=4, y=5)" in message


def test_a_damaged_or_newer_store_is_never_read(refused, trained):
    shutil.copytree(trained / "tokens", "store")
    shard = Path("store/data/test-00000.parquet")
    shard.write_bytes(shard.read_bytes()[:200] + b"\0\0\0\0" + shard.read_bytes()[204:])
    assert "test-00000.parquet is missing or damaged" in refused("decode store --out back.nc")
    manifest = Path("store/manifest.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    assert "Upgrade" in refused("decode store --out back.nc")


def test_stores_that_cannot_train_a_surrogate(phaedra, refused, trained, drifting):
    drifting(1).to_netcdf("in.nc")
    drifting(1, 5).assign_coords(time=[0, 1, 3, 7, 15]).to_netcdf("uneven.nc")
    phaedra("encode in.nc --out coarse --tokenizer compact-8x8")
    drifting(1).transpose(..., "y", "x").to_netcdf("turned.nc")
    phaedra("encode turned.nc --out turned")
    phaedra("encode in.nc --out steady --select time=0")
    phaedra("encode uneven.nc --out uneven")
    paths = {"STORE": trained / "tokens", "MODEL": trained / "model"}
    assert "another tokenizer" in refused(
        "train-ar STORE coarse --out model --network gpt --steps 1", **paths
    )
    assert "direction of their axes" in refused("train-ar STORE turned --out model", **paths)
    assert "need dates" in refused("train-ar STORE --given season --out model", **paths)
    assert "time_of_day" in refused("train-ar STORE --given w --out model", **paths)
    assert "steady" in refused("train-ar steady --out model")
    assert "uneven" in refused("train-ar uneven --preset llama --out model")
