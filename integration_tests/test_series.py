"""Dated series: their clocks, trends and forcings, the globe, and fields that move."""

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from scipy.ndimage import gaussian_filter

import phaedra_stack as ps

DIMS = ("time", "y", "x")


def smooth(*shape, seed=0):
    noise = np.random.default_rng(seed).normal(size=shape)
    noise = gaussian_filter(noise, 1.5, mode="wrap", axes=(-2, -1))
    return noise / noise.std()


def weather(frames, memory=0.5):
    """Departures of deviation 0.3 that die away."""
    shocks, states = smooth(frames, 12, 16), [0]
    for shock in shocks:
        states.append(memory * states[-1] + 0.3 * (1 - memory**2) ** 0.5 * shock)
    return np.array(states[1:])


def trained_on(data, **options):
    ps.encode(data, "store", tokenizer="physics-2x2", periodic=options.pop("periodic", False))
    return ps.train_ar("store", "model", steps=2, **options)


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def test_a_noisy_yearly_series_gets_the_frames_that_show_its_drift(phaedra):
    years = np.arange(200)[:, None, None]
    pattern, *noise = np.random.default_rng(0).normal(size=(201, 12, 16))
    level = pattern * np.interp(years, [0, 40, 70, 100, 140], [1, 1, -1, -1, 1])
    times = pd.date_range("1900", periods=200, freq="YS")
    data = xr.Dataset({"t": (DIMS, level + noise)}, {"time": times})
    forecast = ps.forecast(data, model := trained_on(data), 20, start=-1, periodic=False).t
    assert model.context == 12
    assert rms(forecast - level[-1]) < 0.9 * rms(level.mean(0) - level[-1])


def test_far_ahead_a_monthly_series_is_its_seasons_and_its_trend(phaedra):
    months = np.arange(15 * 12)[:, None, None]
    usual = (
        smooth(12, 16, seed=1) * np.sin(months * np.pi / 6) + smooth(12, 16, seed=2) * months / 40
    )
    times = pd.date_range("2000-01-01", periods=len(months), freq="MS")
    data = xr.Dataset({"t": (DIMS, usual + weather(len(months)))}, {"time": times})
    data.isel(time=slice(120)).to_netcdf("in.nc")
    phaedra("encode in.nc --periodic none --out store")
    printed = phaedra("train-ar store --steps 2 --out model").out
    assert "Validation chose season, trend and a context of 3 frames" in printed
    forecast, members = (
        ps.forecast(data, "model", 60, start=119, members=count, periodic=False).t
        for count in (None, 8)
    )
    assert rms(forecast[24:] - usual[144:]) < 0.25 < 0.8 < rms(usual[144:] - usual[108:144])
    assert rms(members.isel(time=slice(24, None)).std("member", ddof=1)) == pytest.approx(
        0.3, rel=0.3
    )
    with pytest.warns(UserWarning, match="starts from 1 of the 3 frames"):
        from_one = ps.forecast(data.isel(time=[119]), "model", 60, periodic=False).t
    assert rms(from_one[:3] - forecast[:3]) < 0.1 and rms(from_one[24:] - forecast[24:]) < 0.01
    assert (
        "Validation chose" not in phaedra("train-ar store --given none --steps 1 --out plain").out
    )
    plain = ps.Forecaster.from_pretrained("plain")
    assert plain.context == 1 and not plain.sources[0].has_clock


def test_a_forcing_series_acts_at_every_point_and_beyond_its_range(phaedra, refused):
    forcing = np.linspace(0, 1, 140) ** 2
    response = (2 + smooth(12, 16, seed=1)) * forcing[:, None, None]
    fields = {"t": (DIMS, 3 * response + weather(140)), "co2": ("time", forcing, {"units": "kg"})}
    data = xr.Dataset(fields, {"time": np.arange(140.0)})
    data.isel(time=slice(110)).to_netcdf("in.nc")
    assert "Forcing series  co2" in phaedra("inspect in.nc").out
    model = trained_on("in.nc", given="CO2")
    future = data.assign(t=data.t.where(data.time < 110))
    with pytest.warns(UserWarning, match="outside its training range"):
        forecast = model.forecast(future, 30, start=109).t
        grams = future.assign(co2=(1000 * future.co2).assign_attrs(units="g"))
        np.testing.assert_allclose(model.forecast(grams, 30, start=109).t, forecast, atol=1e-3)
    # Each point's own regression on the frames that the model learnt from is the best that can be.
    line = np.polynomial.polynomial.polyfit(forcing[:99], data.t.values[:99].reshape(99, -1), 1)
    regressed = (line[0] + forcing[120:, None] * line[1]).reshape(20, 12, 16)
    assert rms(forecast[10:] - 3 * response[120:]) < 1.15 * rms(regressed - 3 * response[120:])
    step, frames = model.stepper(), torch.tensor(data.t.values[None, 109:110, None])
    assert step.parameter_names == ["co2"]
    told = torch.tensor([[forcing[110]]])
    np.testing.assert_allclose(step(frames, told).detach()[0, 0], forecast[0], atol=1e-3)
    data.drop_vars("co2").to_netcdf("without.nc")
    data.assign(co2=data.co2.where(data.time != 3)).to_netcdf("gap.nc")
    for name, cause in {"without": "needs the forcing co2", "gap": "no value at frame 3"}.items():
        assert cause in refused(f"forecast {name}.nc --model model --steps 5 --out out.nc")
    assert "gives co2 for 0" in refused(
        "forecast in.nc --model model --steps 1 --start -1 --out x.nc"
    )


def test_a_rough_forcing_is_followed_from_frame_to_frame(phaedra):
    forcing, source = np.random.default_rng(0).normal(size=(8, 20)), smooth(12, 16)
    frames = [smooth(8, 12, 16, seed=1)]
    for before, now in zip(forcing.T[:-1], forcing.T[1:], strict=True):
        frames.append(0.8 * np.roll(frames[-1], 1, 1) + (before + now)[:, None, None] * source / 2)
    fields = {
        "u": (("sample", *DIMS), np.stack(frames, 1)),
        "inflow": (("sample", "time"), forcing),
    }
    data = xr.Dataset(fields, {"time": np.arange(20.0)}, {"boundary": "periodic"})
    model = trained_on(data.isel(sample=slice(7)), given="inflow", periodic=True)
    test = data.isel(sample=[7])
    assert model.stepper().parameter_names == ["inflow", "inflow change"]
    assert rms(model.forecast(test, 10).u - test.u) < 0.1 * rms(test.u)


@pytest.mark.filterwarnings("ignore:The model is worse than")
def test_a_global_grid_continues_across_the_poles_with_the_winds_sign(phaedra):
    latitude, longitude = np.linspace(-90, 90, 19), np.arange(0, 360, 15.0)
    north, east = np.radians(latitude)[:, None], np.radians(longitude)
    a, b, c = np.random.default_rng(0).normal(size=(3, 40, 1, 1))
    heat = 5 + a * np.sin(north) + np.cos(north) * (b * np.cos(east) + c * np.sin(east))
    wind = (c * np.cos(east) - b * np.sin(east)) * np.ones_like(north)
    dims, units = ("time", "lat", "lon"), ({"units": f"degrees_{x}"} for x in ("north", "east"))
    axes = {"lat": ("lat", latitude, next(units)), "lon": ("lon", longitude, next(units))}
    data = xr.Dataset(
        {"heat": (dims, heat), "wind": (dims, wind)}, axes | {"time": np.arange(40.0)}
    )
    model = trained_on(data, periodic=None)
    poles = model.model.drafting.drafter.paths[0].poles
    assert poles.zeros[0] is None and poles.zeros[1] is not None and all(poles.single)
    members = model.forecast(data, 2, members=2).isel(lat=[0, -1])
    assert members.heat.std("lon").max() < 1e-4 < 0.01 < members.heat.std("member").min()
    waves = abs(np.fft.rfft(members.wind))
    assert np.delete(waves, 1, -1).max() < 1e-3 * waves[..., 1].max()


def test_a_drift_that_training_never_saw_is_followed(phaedra):
    def runs(speeds, seed):
        starts = zip(smooth(len(speeds), 48, 48, seed=seed), speeds, strict=True)
        frames = [[np.roll(x, t * np.array(v), (0, 1)) for t in range(6)] for x, v in starts]
        return xr.Dataset({"u": (("sample", *DIMS), frames)}, attrs={"boundary": "periodic"})

    model = trained_on(
        runs([(1, 2), (2, 1), (0, 2), (2, 0), (1, 1), (2, 2)], 0), context=2, periodic=True
    )
    test = runs([(-2, 1)], 1)
    assert rms(model.forecast(test, 3).u.values - test.u.values[:, 2:5]) < 0.2
