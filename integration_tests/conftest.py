import os
import re
import warnings
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from filelock import FileLock

from phaedra_stack.cli import main, spare_the_collector

SHARED = Path(__file__).parents[2] / "shared"
spare_the_collector()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Asserts the warnings that a test is marked with, wherever in it they come."""
    with ExitStack() as expected:
        for mark in item.iter_markers("warns"):
            for pattern in mark.args:
                expected.enter_context(_warning(pattern))
        return (yield)


@contextmanager
def _warning(pattern):
    """Unlike `pytest.warns`, this swallows every warning that matches."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    others = [one for one in caught if not re.search(pattern, str(one.message))]
    assert len(others) < len(caught), f"No warning matches {pattern!r}."
    for one in others:
        warnings.warn_explicit(one.message, one.category, one.filename, one.lineno)


def _arguments(command, paths):
    return [str(paths.get(word, word)) for word in command.split()]


@pytest.fixture
def phaedra(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder and returns its output. Keywords stand in for paths."""
    monkeypatch.chdir(tmp_path)

    def run(command, **paths):
        status, printed = main(_arguments(command, paths)), capsys.readouterr()
        assert status == 0, printed.err
        return printed

    return run


@pytest.fixture
def refused(phaedra, tmp_path, capsys):
    """Runs a command that must fail with one message and change nothing. Returns the message."""

    def run(command, **paths):
        before = sorted(tmp_path.rglob("*"))
        status, message = main(_arguments(command, paths)), capsys.readouterr().err
        assert (status, message.count("error: ")) == (2, 1), message
        assert sorted(tmp_path.rglob("*")) == before
        return message

    return run


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the shared sample files are not beside this checkout")
    return SHARED


@pytest.fixture(scope="session")
def drifting():
    """Makes smooth periodic fields that move along x by one point a frame."""

    def make(trajectories=12, frames=4, seed=0, speed=1):
        x, y = np.arange(16) / 16, np.arange(24) / 24
        phases = np.random.default_rng(seed).random((2, 2, trajectories, 1, 1, 1))
        moved = (
            x[:, None] - np.reshape(speed, (-1, 1, 1, 1)) * np.arange(frames)[:, None, None] / 16
        )
        waves = np.sin(2 * np.pi * (moved + phases[0])) + 0.5 * np.sin(2 * np.pi * (y + phases[1]))
        dims = ("sample", "time", "x", "y")
        fields = {"u": (dims, waves[0], {"units": "m/s"}), "rho": (dims, 3 + waves[1])}
        return xr.Dataset(
            fields, {"time": np.arange(frames) / 10, "x": x, "y": y}, {"boundary": "periodic"}
        )

    return make


@pytest.fixture(scope="session")
def trained(tmp_path_factory, drifting):
    """A folder with `train.nc`, its store `tokens`, a surrogate `model`, and unseen `test.nc`."""
    # Of pytest-xdist's processes, the first trains it for all.
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "trained"
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "model/forecaster.json").exists():
            _train_in(folder, drifting)
    return folder


def _train_in(folder, drifting):
    folder.mkdir()
    drifting(24).to_netcdf(folder / "train.nc")
    drifting(2, seed=1).to_netcdf(folder / "test.nc")
    paths = {name: folder / name for name in ("train.nc", "tokens", "model")}
    assert main(_arguments("encode train.nc --out tokens", paths)) == 0
    assert main(_arguments("train-ar tokens --out model --steps 20", paths)) == 0
