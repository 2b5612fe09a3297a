"""What a surrogate's report shows, and the scores of rain."""

import base64
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure
from PIL import Image

import phaedra_stack as ps
from phaedra_data import open_source
from phaedra_stack.evaluation.curves import errors_by_step
from phaedra_stack.evaluation.pictures import value_colours
from phaedra_stack.evaluation.samples import time_label
from phaedra_stack.evaluation.views import View


def shown(array):
    source = open_source(array.to_dataset(name="t"))
    view = View(source.description.grid, source.description.coordinates)
    return view, view.flattened(source.field(0, 0, "t"))


def world():
    places = {"lat": np.linspace(-90, 90, 13), "lon": np.arange(0, 360, 15.0)}
    lat, lon = (xr.DataArray(values, {name: values}) for name, values in places.items())
    return 1000 * lat + lon


@pytest.mark.parametrize("order", [("lat", "lon"), ("lon", "lat")])
@pytest.mark.parametrize("flipped", [(), ("lat",), ("lat", "lon")])
def test_north_is_up_and_the_ticks_name_their_points(order, flipped):
    stored = world().isel(dict.fromkeys(flipped, slice(None, None, -1))).transpose(*order)
    view, picture = shown(stored)
    np.testing.assert_array_equal(picture, world().values[::-1])
    axes = Figure().subplots()
    view.mark(axes)
    rows, columns = (
        {
            label.get_text(): at
            for label, at in zip(a.get_ticklabels(), a.get_ticklocs(), strict=True)
        }
        for a in (axes.yaxis, axes.xaxis)
    )
    assert picture[int(rows["60°S"]), int(columns["90°W"])] == -60_000 + 270


def test_a_map_of_latitudes_puts_north_up_too():
    lat, lon = (one.values for one in xr.broadcast(world().lat / 3, world().lon / 9))
    places = {"lat": (("i", "j"), lat + lon / 10), "lon": (("i", "j"), lon)}
    stored = xr.DataArray(1000 * lat + lon, places, ("i", "j"))
    np.testing.assert_allclose(shown(stored.T)[1], stored.values[::-1])


@pytest.mark.parametrize(("attrs", "top"), [({}, 7), ({"positive": "down"}, 0)])
def test_height_is_up_and_depth_down(attrs, top):
    axes = {"z": ("z", np.arange(8.0), attrs), "x": np.arange(9.0)}
    section = xr.DataArray(np.arange(8.0)[:, None] + np.arange(9) / 100, axes, ("z", "x"))
    assert shown(section)[1][0, 0] == top


def test_only_signed_fields_get_a_scale_around_zero():
    winds = np.linspace(-5, 20, 50)
    assert value_colours(winds)["norm"](0) == 0.5
    assert value_colours(280 + winds)["norm"](275) == value_colours(winds.clip(0))["norm"](0) == 0


@pytest.mark.parametrize("steps", [1, 5])
def test_far_baselines_leave_the_scale_to_the_close_curves(steps):
    growth, axes = np.linspace(1, 1.5, steps), Figure().subplots()
    errors = {"forecast": 1, "persistence": 1.2, "tokenizer": 1e-4, "climatology": 300}
    errors_by_step(axes, {method: size * growth for method, size in errors.items()}, "RMSE")
    low, high = axes.get_ylim()
    assert low < 1 and 1.2 * growth[-1] < high < 2
    assert "Climatology: 3" in axes.texts[0].get_text()


def test_times_are_labelled_in_their_own_calendar():
    def label(times):
        frames = world().expand_dims(time=len(times)).assign_coords(time=times)
        return time_label(open_source(frames.to_dataset(name="t")).description, 0, 1)

    assert label(xr.date_range("2001-02-29", periods=2, calendar="360_day")) == "2001-02-30"
    assert label(xr.date_range("2001-03-01", periods=2, freq="6h")) == "2001-03-01 06:00"
    assert label(xr.Variable("time", [0, 0.25], {"units": "ms"})) == "t = 0.25 ms"


def test_rain_gets_the_csi_and_the_fss_and_an_animation(phaedra, drifting):
    def showers(runs, seed):
        data = drifting(runs, seed=seed).rename(u="rain")
        data["rain"] = data.rain.clip(0).assign_attrs(units="$\\x$<i>")
        return data

    model = ps.train_ar(ps.encode(showers(4, 0), "store"), "model", steps=1)
    test = showers(2, 1)
    test.to_netcdf("in.nc")
    scores = ps.evaluate(test, model=model)
    assert scores.csi.sel(variable="rho").isnull().all()
    of_rain = scores.sel(variable="rain", event=0)
    assert of_rain.threshold == 0.5 and scores.window.values.tolist() == [1, 5, 15]
    true, forecast = test.rain >= 0.5, ps.forecast(test, model, 3).rain >= 0.5
    for name, events in {"csi": forecast, "persistence_csi": true.isel(time=0, drop=True)}.items():
        hits, either = (one.sum(["sample", "x", "y"]) for one in (true & events, true | events))
        np.testing.assert_allclose(of_rain[name], (hits / either)[-3:], 1e-6)
    assert (of_rain.persistence_fss.diff("window") > 0).all()

    printed = phaedra("evaluate in.nc --model model --members 2 --json s.json --report r.html").out
    record, page = json.loads(Path("s.json").read_text())["variables"], Path("r.html").read_text()
    assert "CSI of rain >= 0.5" in printed and "csi" not in record["rho"]
    np.testing.assert_allclose(np.array(record["rain"]["fss"]["forecast"])[:, 0], of_rain.fss)
    assert "FSS in 15 points" in page and "<i>" not in page and not re.search("https?:", page)
    films = re.findall(r'data:image/webp;base64,([^"]+)', page)
    assert [Image.open(io.BytesIO(base64.b64decode(one))).n_frames for one in films] == [3, 3]
