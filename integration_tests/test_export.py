"""An exported step gives what the forecast gives, without this project."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray as xr
from scipy.ndimage import gaussian_filter

import phaedra_stack as ps
from phaedra_ar.grid import holes
from phaedra_stack.cli import main
from phaedra_stack.forecasting import exporting

pytestmark = pytest.mark.slow
onnxruntime = pytest.importorskip("onnxruntime", reason="the extra onnx is not installed")


def loaded(file):
    """A function of named arrays, and the file's metadata."""
    if Path(file).suffix == ".onnx":
        session = onnxruntime.InferenceSession(file)
        texts = session.get_modelmeta().custom_metadata_map
        return lambda **inputs: session.run(["next"], inputs)[0], {
            k: json.loads(texts[k]) for k in texts
        }
    extra = {"metadata.json": ""}
    module = torch.export.load(file, extra_files=extra).module()
    return (
        lambda **inputs: module(*map(torch.tensor, inputs.values())).detach().numpy(),
        json.loads(extra["metadata.json"]),
    )


def frames_of(runs, names):
    return np.stack([runs[name].transpose("sample", "time", ...) for name in names], 2).astype("f4")


@pytest.fixture(scope="module")
def larger(trained, tmp_path_factory):
    """The step of the trained model, for a domain twice as long."""
    file = tmp_path_factory.mktemp("export") / "step.onnx"
    assert main(["export", str(trained / "model"), "--out", str(file), "--grid", "32x24"]) == 0
    return file


def test_the_command_writes_a_step_for_a_larger_domain(larger, refused, trained, drifting):
    step, metadata = loaded(larger)
    assert metadata["channels"] == ["u", "rho"] and metadata["units"] == ["m/s", ""]
    assert metadata["time_step"] == pytest.approx(0.1)
    truth = np.tile(frames_of(drifting(5, seed=4), metadata["channels"]), (2, 1))
    assert abs(step(frames=truth[:, :1]) - truth[:, 1]).mean() < 0.02
    assert str(Path(ps.__file__).parent).encode() not in larger.read_bytes()
    for flags, cause in {"step.txt": ".onnx or .pt2", "s.pt2 --grid 8x8x8": "2 axes"}.items():
        assert cause in refused(f"export MODEL --out {flags}", MODEL=trained / "model")
    assert "rounds to ids" in refused("export compact-flows --out s.pt2")


@pytest.mark.skipif(
    not os.environ.get("ONNXRUNTIME_PREFIX"),
    reason="ONNXRUNTIME_PREFIX does not name an installation of onnxruntime-cpp",
)
def test_the_caller_in_c_forecasts_as_python_does(larger, trained, drifting, tmp_path):
    prefix, program = Path(os.environ["ONNXRUNTIME_PREFIX"]).absolute(), tmp_path / "rollout"
    flags = [f"-I{prefix}/include/onnxruntime/core/session", f"-L{prefix}/lib", "-lonnxruntime"]
    flags += [f"-Wl,-rpath,{prefix}/lib", "-Wall", "-Werror"]
    source = Path(__file__).parents[1] / "examples/rollout.c"
    subprocess.run(["cc", source, "-o", program, *flags], check=True)
    runs, names = drifting(1, seed=4), ["u", "rho"]
    start = np.tile(frames_of(runs, names)[0, :1], (2, 1))
    step, frames = ps.Forecaster.from_pretrained(trained / "model").stepper(), [start]
    for _ in range(3):
        frames.append(step(frames[-1][:, None]).numpy(force=True))
    expected = np.concatenate(frames[1:])
    done = subprocess.run([program, larger, "3"], input=start.tobytes(), capture_output=True)
    assert done.returncode == 0, done.stderr
    found = np.frombuffer(done.stdout, "f4").reshape(expected.shape)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    short = subprocess.run([program, larger, "3"], input=b"1234", capture_output=True)
    assert short.returncode == 1 and b"not one context" in short.stderr


@pytest.mark.warns("repeat the frame", "outside the training range")
def test_clocks_parameters_givens_holes_limits_and_noise_are_inside(phaedra, drifting):
    runs = drifting(6, frames=5, speed=np.linspace(0, 1, 6)).assign(
        speed=("sample", np.arange(6.0))
    )
    dates = np.datetime64("2020-01-01", "ns") + np.arange(5) * np.timedelta64(6, "h")
    runs = runs.assign_coords(time=dates).assign(u=runs.u.clip(0).where(runs.y < 0.9).variable)
    store = ps.encode(runs, "store", parameters="speed", periodic="x", bounds={"u": "0:2"})
    model = ps.train_ar(store, "model", steps=10, context=2, given=["rho", "time_of_day"])
    step, metadata = loaded(ps.export(model, "step.onnx", noise=True))
    frames = frames_of(runs, metadata["channels"])
    inputs = {"frames": frames[:, :2], "parameters": np.arange(6, dtype="f4")[:, None]}
    inputs |= {"givens": frames[:, 2, 1:], "time": np.full(6, dates[2].astype(float) / 1e9)}
    member = step(**inputs, noise=np.random.default_rng(0).standard_normal((6, 1, 16, 24), "f4"))
    plain = model.forecast(runs, 1).u.values[:, 0]
    assert np.array_equal(np.isnan(member[:, 0]), np.isnan(plain)) and np.nanmin(member[:, 0]) == 0
    assert 0 < np.nanmean(abs(member[:, 0] - plain)) < 0.1


@pytest.mark.parametrize(
    ("rank", "task", "file"), [(1, "fill", "step.pt2"), (3, "map", "step.onnx")]
)
@pytest.mark.filterwarnings("ignore:.*The model is worse than")
def test_other_ranks_and_tasks(phaedra, drifting, monkeypatch, rank, task, file):
    # A short line needs few, and each takes a second to trace.
    monkeypatch.setattr(holes, "_INPAINTING_STEPS", 3)
    runs = drifting(6, frames=2).isel(y=slice(8))
    runs = runs.isel(y=0) if rank == 1 else runs * xr.DataArray(np.linspace(1, 2, 4), dims="z")
    store = ps.encode(runs, "store", rank=rank)
    model = ps.train_ar(store, "model", steps=2, task=task, given=["rho"] * (task == "map"))
    given = runs.isel(time=[0]).copy(deep=True)
    given.u[:, :, 5:8] = np.nan
    step, metadata = loaded(ps.export(model, file))
    found = step(frames=frames_of(given, metadata["channels"]))
    np.testing.assert_allclose(found[:, 0], model.predict(given).u[:, 0], atol=1e-3)


@pytest.mark.filterwarnings("ignore::phaedra_data.DataWarning")
def test_a_moving_and_a_global_series_are_exported(phaedra):
    """The export checks each file against the model, and refuses one that differs."""
    noise = np.random.default_rng(0).normal(size=(32, 32))
    start, times = gaussian_filter(noise, 1.5, mode="wrap"), np.arange(40)
    moved = np.cumsum(3 * np.sin(times / 5)).round().astype(int)
    frames = np.stack([np.roll(start, shift, 1) for shift in moved])
    plane = xr.Dataset({"u": (("time", "lat", "lon"), frames)}, {"time": times})
    axes = {"lat": np.linspace(-90, 90, 32), "lon": np.arange(32) * 11.25}
    globe = plane.assign_coords(axes).assign(co2=("time", times / 40))
    for name, data, options in (
        ("moves", plane.rename(lat="y", lon="x"), {}),
        ("poles", globe, {"given": "co2"}),
    ):
        store = ps.encode(data, f"{name}-store", periodic=[list(data.u.dims)[-1]])
        model = ps.train_ar(store, name, steps=2, context=2, **options)
        assert model.model.config.linear_paths[0][name]
        assert loaded(ps.export(model, f"{name}.onnx"))[1]["parameters"] == [*options.values()]


def test_a_file_that_differs_from_the_model_is_not_kept(refused, trained, monkeypatch):
    monkeypatch.setitem(exporting.WRITERS, ".pt2", lambda *_: lambda inputs: inputs["frames"][:, 0])
    assert "differs from the model" in refused("export MODEL --out s.pt2", MODEL=trained / "model")
