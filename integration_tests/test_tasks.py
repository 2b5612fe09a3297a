"""Lines, volumes, steady problems, gaps and uneven times, each through to a right answer."""

import numpy as np
import pytest
import torch
import xarray as xr

import phaedra_stack as ps
from phaedra_ar.grid.holes import fill_holes
from phaedra_data import open_source


def test_a_line_is_forecast(phaedra, refused, trained, drifting):
    lines = drifting(12).isel(y=0, drop=True)
    lines.to_netcdf("in.nc")
    phaedra("encode in.nc --out store --rank 1")
    phaedra("train-ar store --out model --steps 3")
    phaedra("forecast in.nc --model model --steps 3 --members 2 --out f.nc")
    forecast = xr.load_dataset("f.nc").u
    assert forecast.dims == ("sample", "member", "time", "x")
    assert abs(forecast - lines.u).mean() < 0.05
    assert "--rank" in refused(
        "forecast DATA --model model --steps 1 --out g.nc --rank 2", DATA=trained / "test.nc"
    )


def test_a_volume_is_forecast_along_the_axis_that_its_tokens_do_not_span(phaedra, drifting):
    planes = drifting(10)[["u"]].isel(y=slice(8)).rename(x="z", y="x")
    volumes = planes * xr.DataArray(np.linspace(1, 2, 8), dims="y")
    volumes.transpose("sample", "time", "z", "y", "x").to_netcdf("in.nc")
    phaedra("encode in.nc --out store --rank 3 --periodic z")
    phaedra("train-ar store --out model --steps 2")
    model = ps.Forecaster.from_pretrained("model")
    assert model.model.config.periodic == [True, False, False]
    assert abs(model.forecast(volumes, 3).u - volumes.u).mean() < 0.05


def test_a_map_carries_a_given_across_the_grid(phaedra, refused, drifting):
    def steady(count, seed):
        source = drifting(count, frames=1, seed=seed).u.isel(time=0, drop=True)
        # Half the grid away, far beyond the linear path's stencil.
        return xr.Dataset({"a": source, "u": (7 + source.roll(y=12) ** 2).assign_attrs(units="Pa")})

    steady(40, 0).to_netcdf("in.nc")
    unseen = steady(3, 1).transpose("sample", "y", "x")
    unseen[["a"]].to_netcdf("new.nc")
    phaedra("encode in.nc --out store --periodic x,y")
    assert "--given" in refused("train-ar store --task map --out model --steps 1")
    assert "--task map" in refused("train-ar store --out model --steps 1")
    phaedra("train-ar store --task map --given a --out model --steps 100")
    phaedra("predict new.nc --model model --out u.nc")
    predicted = xr.load_dataset("u.nc").u
    assert predicted.dims == unseen.u.dims and predicted.units == "Pa"
    assert abs(predicted - unseen.u).mean() < 0.3 * abs(unseen.u - unseen.u.mean()).mean()
    assert "Use predict" in refused("forecast new.nc --model model --steps 1 --out f.nc")


def test_a_fill_keeps_what_is_known_and_the_land(phaedra, refused, trained, drifting):
    phaedra("train-ar STORE --task fill --out model --steps 10", STORE=trained / "tokens")
    model, truth = ps.Forecaster.from_pretrained("model"), drifting(2, seed=1)
    cloudy = truth.copy(deep=True).assign(land=(truth.y > 0.9) * (truth.x > -1))
    cloudy.u[..., 3:9, 4:12] = np.nan
    filled = model.predict(open_source(cloudy, mask="land"))
    ensemble = model.predict(open_source(cloudy, mask="land"), members=3)
    assert (filled.u.isnull() == cloudy.land).all()
    known = cloudy.u.notnull() & ~cloudy.land
    for result in (filled, ensemble):
        assert abs(result.u - truth.u).where(known).max() == 0
    smooth = fill_holes(torch.tensor(cloudy.u.values), (True, True)).numpy()
    ours, plain = (abs(x - truth.u)[..., 3:9, 4:12].mean() for x in (filled.u, smooth))
    assert ours < 0.5 * plain
    assert (ensemble.u.std("member")[..., 3:9, 4:12] > 0).all()
    assert "Use forecast" in refused(
        "predict DATA --model MODEL --out f.nc", DATA=trained / "test.nc", MODEL=trained / "model"
    )


@pytest.mark.warns("Times are uneven")
def test_uneven_times_train_as_they_are_and_any_lead_is_forecast(phaedra, drifting):
    def at(times, count, seed):
        """The fields move by one point in a time of 0.1."""
        frames = [drifting(count, 2, seed, 10 * time).isel(time=1) for time in times]
        return xr.concat(frames, "time").assign_coords(time=times)[["u"]].transpose("sample", ...)

    store = ps.encode(at(np.cumsum([0, 0.05, 0.12, 0.08, 0.03, 0.1]), 10, 0), "store")
    model, unseen = ps.train_ar(store, "model", steps=3), at([0, 0.04, 0.15, 0.4], 2, 1)
    asked = model.forecast(unseen.isel(time=[0]), leads=[0.04, 0.15, 0.4])
    np.testing.assert_allclose(asked.time, [0.04, 0.15, 0.4])
    truth = unseen.u.values[:, 1:]
    assert abs(asked.u.values - truth).mean() < 0.03
    np.testing.assert_allclose(model.forecast(unseen, 3).u, asked.u, atol=1e-5)
    with pytest.raises(ps.UsageError, match=r"0\.01 apart.*0\.03 to 0\.12"):
        model.forecast(unseen, leads=[0.01])


def test_a_model_of_one_time_step_takes_its_multiples_as_leads(trained, drifting):
    model, given = ps.Forecaster.from_pretrained(trained / "model"), drifting(1)
    np.testing.assert_array_equal(
        model.forecast(given, leads=[0.1, 0.3]).u, model.forecast(given, 3).u[:, [0, 2]]
    )
    with pytest.raises(ps.UsageError, match=r"steps of 0\.1"):
        model.forecast(given, leads=[0.15])
