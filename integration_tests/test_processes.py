"""The shipped configurations of accelerate, on two CPU processes."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from phaedra_data import TokenStore

REASON = "these are for CPUs: set CUDA_VISIBLE_DEVICES to nothing"
pytestmark = [pytest.mark.slow, pytest.mark.skipif(torch.cuda.is_available(), reason=REASON)]
ROOT = Path(__file__).parents[1]
TRAININGS = {
    "surrogate": "train-ar tokens --steps 5 --batch-size 12 --mixed-precision no",
    "tokenizer": "train-tokenizer test.nc --from compact-4x4 --steps 3 --batch-size 4",
    "paper": (
        "train-tokenizer test.nc --preset continuous --backbone compact --recipe paper --steps 3 "
        "--batch-size 4 --learning-rate 0.1"
    ),
}


@pytest.fixture
def port(phaedra, trained):
    """A free one. The working folder gets the data."""
    shutil.copytree(trained / "tokens", "tokens")
    shutil.copy(trained / "test.nc", ".")
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def launch(config, port, *commands):
    flags = f"--config_file {ROOT}/configs/{config}.yaml --main_process_port {port}".split()
    script = Path(__file__).parent / "programs/commands.py"
    command = [sys.executable, "-m", "accelerate.commands.launch", *flags, script, *commands]
    subprocess.run(command, check=True, timeout=240)


def assert_same_as_one_process(phaedra, name):
    phaedra(f"{TRAININGS[name]} --out one-{name}")
    two, one = (load_file(f"{prefix}{name}/model.safetensors") for prefix in ("", "one-"))
    # Sums in another order round differently, and Adam magnifies that where a gradient is tiny.
    apart = torch.cat([(two[key] - one[key]).flatten() for key in one]).abs()
    assert apart.mean() < 2e-6 and (apart < 1e-4).float().mean() > 0.995


def test_two_processes_do_what_one_does(phaedra, port):
    trainings = [f"{command} --out {name}" for name, command in TRAININGS.items()]
    timed = "train-ar tokens --minutes 0.01 --out timed"
    launch("gpus", port, *trainings, timed, "encode test.nc --out two")
    for name in TRAININGS:
        assert_same_as_one_process(phaedra, name)
    epoch = [n for rank in "01" for n in Path(f"drawn-{rank}.txt").read_text().split()[:30]]
    assert sorted(map(int, epoch)) == list(range(len(TokenStore("tokens").windows(2))))
    [record] = Path("timed").glob("checkpoint-*/run.json")
    # Of the 0.6 seconds, the steps get 30% however long the preparation took.
    assert json.loads(record.read_text())["seconds"] >= 0.18
    phaedra("encode test.nc --out one")
    assert TokenStore("two").manifest == TokenStore("one").manifest


def test_fsdp_trains_and_resumes_to_whole_weights(phaedra, port):
    trainings = [f"{command} --out {name}" for name, command in TRAININGS.items()]
    # The paper's rate is constant, so a longer run can go on from a finished one.
    first_part = trainings[-1].replace("--steps 3", "--steps 2")
    gpt = "train-ar tokens --network gpt --steps 8 --out gpt"
    launch("fsdp", port, gpt, *trainings[:-1], first_part, f"{trainings[-1]} --resume")
    assert load_file("gpt/model.safetensors")["network.guess.weight"].abs().max() > 0
    for name in TRAININGS:
        assert list(Path(name).glob("checkpoint-*/pytorch_model_fsdp_0"))
        assert_same_as_one_process(phaedra, name)


def test_fsdp_with_bfloat16_leaves_the_stencil_its_digits(phaedra, port, drifting):
    speeds = np.linspace(0, 1, 12)
    drifting(speed=speeds).assign(speed=("sample", speeds)).to_netcdf("speeds.nc")
    phaedra("encode speeds.nc --parameters speed --out speeds")
    launch("fsdp", port, "train-ar speeds --steps 3 --mixed-precision bf16 --out model")
    notes = set(Path("types-1.txt").read_text().splitlines())
    assert "block torch.bfloat16" in notes
    assert {n for n in notes if "stencil" in n} == {"stencil torch.float32 whole=True (0,)"}
    assert all(x.isfinite().all() for x in load_file("model/model.safetensors").values())


def test_the_slurm_script_joins_two_machines(phaedra, port):
    """Slurm itself is played by two small scripts, and both machines by this one."""
    Path("bin").mkdir()
    for name, text in {
        "scontrol": "echo 127.0.0.1",
        "srun": 'SLURM_NODEID=1 "$@" & SLURM_NODEID=0 "$@" && wait $!',
        "accelerate": f'shift; exec "{sys.executable}" -m accelerate.commands.launch "$@"',
    }.items():
        Path("bin", name).write_text(f"#!/bin/bash\n{text}\n")
        Path("bin", name).chmod(0o755)
    job = {"SLURM_JOB_NODELIST": "a,b", "SLURM_NNODES": "2", "SLURM_GPUS_ON_NODE": "1"}
    job |= {"MAIN_PORT": str(port), "ACCELERATE_CONFIG": f"{ROOT}/configs/gpus.yaml"}
    job |= {"PATH": f"{Path('bin').absolute()}:{os.environ['PATH']}", "OMP_NUM_THREADS": "1"}
    command = ["bash", ROOT / "configs/slurm.sbatch", *TRAININGS["surrogate"].split()]
    subprocess.run([*command, "--out", "surrogate"], env=os.environ | job, check=True, timeout=240)
    assert list(Path("surrogate").glob("checkpoint-5/rng_state_1.pth"))
    assert_same_as_one_process(phaedra, "surrogate")
