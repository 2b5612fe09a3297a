"""Each kind of input, on a problem that cannot be solved without it."""

import json
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from phaedra_data import DataWarning, open_source
from phaedra_stack import Forecaster, UsageError, evaluate_forecasts
from phaedra_stack.forecasting.agreement import check_boundaries, check_levels

TRAIN = "train-ar store --out model --steps 20"


def share_of_persistence(unseen, **options):
    """After one step. Where the change is unforeseeable, no forecast gets much below 1."""
    scores = evaluate_forecasts(
        Forecaster.from_pretrained("model"), open_source(unseen, **options), 1
    )
    return scores.curves()["forecast"][0] / scores.curves()["persistence"][0]


def test_a_parameter_decides_what_the_first_frame_cannot(phaedra, drifting):
    speeds = np.resize([-1.0, 1.0], 24)
    drifting(24, speed=speeds).assign(speed=("sample", speeds)).to_netcdf("in.nc")
    phaedra("encode in.nc --out store --variables u --parameters speed")
    phaedra(TRAIN)
    unseen = drifting(2, seed=1, speed=speeds[:2]).assign(speed=("sample", speeds[:2]))
    assert share_of_persistence(unseen, parameters="speed") < 0.5
    with pytest.warns(DataWarning, match="outside the training range"):
        Forecaster.from_pretrained("model").forecast(unseen.assign(speed=3.0), 1)


def test_a_second_context_frame_shows_the_direction(phaedra, drifting):
    speeds = np.resize([-1.0, 1.0], 24)
    drifting(24, speed=speeds).to_netcdf("in.nc")
    phaedra("encode in.nc --out store --variables u")
    phaedra(f"{TRAIN} --context 2")
    unseen = drifting(2, seed=1, speed=speeds[:2])
    assert share_of_persistence(unseen) < 0.5
    with pytest.raises(UsageError, match="needs 2"):
        Forecaster.from_pretrained("model").forecast(unseen.isel(time=[0]), 1)


@pytest.mark.parametrize("kind", ["static", "forcing"])
def test_a_given_field_drives_the_change_between_walls(phaedra, drifting, kind):
    def driven(count, seed):
        runs = drifting(count, seed=seed)
        signs = xr.DataArray(
            np.random.default_rng(seed).choice([-1, 1], (count, 4)),
            runs.u[..., 0, 0].reset_coords(drop=True).coords,
            ("sample", "time"),
        )
        source = runs.rho.isel(time=0, drop=True) - 3
        source = source * signs if kind == "forcing" else source
        u = runs.u.isel(time=0, drop=True) + 0.3 * source.broadcast_like(runs.u).cumsum("time")
        return xr.Dataset({"u": u, "source": source}).transpose(*runs.u.dims)

    driven(24, 0).to_netcdf("in.nc")
    phaedra("encode in.nc --out store --periodic none")
    phaedra(TRAIN + " --given source" * (kind == "forcing"))
    assert share_of_persistence(driven(2, 1)) < 0.5


def test_the_time_of_day_and_weather_scores(phaedra, refused):
    def days(first, count):
        times = np.datetime64(first, "ns") + np.arange(4 * count) * np.timedelta64(6, "h")
        axes = {"time": times, "lat": np.linspace(82.5, -82.5, 12), "lon": np.arange(16) / 10}
        # Warm at 06:00 and 12:00: the field alone cannot tell whether it is about to change.
        warm = np.resize([0.0, 5, 5, 0], len(times))[:, None, None]
        t = 280 + warm + np.cos(np.radians(axes["lat"]))[:, None] + 0 * axes["lon"]
        return xr.Dataset({"t": (tuple(axes), t)}, axes)

    days("2020-01-01", 10).to_netcdf("in.nc")
    days("2020-01-05", 2).to_netcdf("new.nc")
    phaedra("encode in.nc --out store")
    phaedra(f"{TRAIN} --given Time-of-day,season")
    printed = phaedra(
        "evaluate new.nc --model model --steps 1 --every 1 --split all --climatology new.nc "
        "--json s.json --report r.html"
    )
    rmse = json.loads(Path("s.json").read_text())["variables"]["t"]["rmse"]
    assert rmse["persistence"] == pytest.approx([5 * (4 / 7) ** 0.5])
    assert rmse["climatology"] == pytest.approx([2.5]) and rmse["forecast"][0] < 1
    assert "climatology" in printed.out and "Area-weighted" in Path("r.html").read_text()

    poles = days("2020-01-05", 2).where(lambda d: abs(d.lat) < 80, lambda d: d + 10)
    poles.to_netcdf("poles.nc")
    phaedra(
        "evaluate new.nc --model model --steps 1 --split all --climatology poles.nc --json p.json"
    )
    caps = 1 - np.sin(np.radians(75))
    expected = (caps * 7.5**2 + (1 - caps) * 2.5**2) ** 0.5
    rmse = json.loads(Path("p.json").read_text())["variables"]["t"]["rmse"]
    assert rmse["climatology"] == pytest.approx([expected])

    days("2020-01-05", 1).assign_coords(time=np.arange(4) * 21600.0).to_netcdf("undated.nc")
    assert "need dates" in refused("forecast undated.nc --model model --steps 1 --out f.nc")


def test_holes_are_an_input_and_come_back(phaedra, drifting):
    runs = drifting(3)
    runs.u[:, :, 4:8, :6] = np.nan
    runs.to_netcdf("in.nc")
    phaedra("encode in.nc --out store")
    phaedra("train-ar store --out model --steps 2")
    forecaster = Forecaster.from_pretrained("model")
    forecast = forecaster.forecast(runs, 3).u
    np.testing.assert_array_equal(forecast.isnull(), runs.u.isnull()[:, 1:])
    assert abs(forecast - runs.u).mean() < 0.1


@pytest.mark.filterwarnings("ignore:At step")
def test_a_model_refuses_another_boundary_and_lends_its_own(trained, drifting):
    model, periodic = Forecaster.from_pretrained(trained / "model"), drifting(1, seed=1)
    silent = periodic.drop_attrs(deep=False)
    for walled in (periodic.assign_attrs(boundary="wall"), silent + 2 * silent.x):
        with pytest.raises(UsageError, match="another boundary: its axis x is not periodic"):
            model.forecast(walled, 1)
    wanted = model.forecast(periodic, 1).u
    xr.testing.assert_equal(model.forecast(silent, 1).u, wanted)
    overridden = open_source(periodic.assign_attrs(boundary="wall"), periodic="x,y")
    xr.testing.assert_equal(model.forecast(overridden, 1).u, wanted)
    assert model.forecast(0 * silent + 3, 1).u.notnull().all()


def test_a_boundary_that_an_option_replaced_fits_the_same_files(drifting):
    def described(data=None, **reading):
        return open_source(drifting(2) if data is None else data, **reading).description

    check_boundaries(described(periodic="none"), described())
    with pytest.raises(UsageError, match="periodic='none'"):
        check_boundaries(described(drifting(2).assign_attrs(boundary="wall")), described())


def test_encoding_says_that_it_found_the_boundary(phaedra, drifting):
    drifting(3).drop_attrs(deep=False).to_netcdf("in.nc")
    assert "x, y (found from the data)" in phaedra("inspect in.nc").out
    assert "--periodic none" in phaedra("encode in.nc --out store").err


@pytest.mark.parametrize(
    ("name", "value", "units", "fits"),
    [
        ("level", 850, "hPa", True),
        ("plev", 85000.0, "Pa", True),
        ("seed", 3, "", True),
        ("level", 500, "hPa", False),
        ("isobaricInhPa", 500.0, "hPa", False),
        ("height", 850.0, "m", False),
    ],
)
def test_another_level_is_refused(drifting, name, value, units, fits):
    def at(name, value, units):
        data = drifting(1).assign_coords({name: ((), value, {"units": units})})
        return open_source(data).description

    with nullcontext() if fits else pytest.raises(UsageError, match=f"another level: {name} ="):
        check_levels(at("level", 850.0, "hPa"), at(name, value, units))


def test_a_direction_is_decoded_and_forecast_across_north(phaedra, drifting):
    def waves(count, seed):
        runs = drifting(count, seed=seed)
        attrs = {"standard_name": "sea_surface_wave_from_direction", "units": "degree"}
        return runs.drop_vars(["u", "rho"]).assign(mwd=(20 * runs.u % 360).assign_attrs(attrs))

    def apart(path, truth):
        found = xr.load_dataset(path).mwd
        assert found.units == "degree" and 0 <= found.min() < 10 and 350 < found.max() <= 360
        return float(abs((found - truth.mwd + 180) % 360 - 180).mean())

    waves(12, 0).to_netcdf("in.nc"), waves(2, 1).to_netcdf("new.nc")
    assert "mwd is a direction" in phaedra("encode in.nc --out store").err
    phaedra("decode store --out back.nc")
    phaedra("train-ar store --out model --steps 2")
    phaedra("forecast new.nc --model model --steps 1 --out ahead.nc")
    # Persistence is off by five degrees.
    assert apart("back.nc", waves(12, 0)) < 0.5 and apart("ahead.nc", waves(2, 1)) < 1


def test_a_parameter_in_other_units_gives_the_same_forecast(phaedra, drifting):
    runs = drifting(4, frames=2).assign(depth=("sample", 700.0 * np.arange(4), {"units": "m"}))
    runs.to_netcdf("in.nc")
    phaedra("encode in.nc --out store --parameters depth --split train")
    phaedra("train-ar store --out model --steps 2")
    model = Forecaster.from_pretrained("model")
    restated = runs.assign(depth=(runs.depth / 1000).assign_attrs(units="km"))
    xr.testing.assert_allclose(model.forecast(restated, 1), model.forecast(runs, 1))
