"""A surrogate's scores against the same sums done with xarray, and their pages."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import phaedra_stack as ps
from phaedra_data import DataWarning, open_source
from phaedra_stack.api.forecasts import lead_times
from phaedra_stack.evaluation.baselines import climatology_of
from phaedra_stack.evaluation.interpolation import interpolations
from phaedra_stack.evaluation.pictures import CAPTIONS
from phaedra_stack.evaluation.predictions import with_hidden_points

GRID = ["x", "y"]


@pytest.fixture(scope="module")
def forecaster(trained):
    return ps.Forecaster.from_pretrained(trained / "model")


def assert_same(scores, expected):
    expected = expected.sel(variable=scores["variable"]).transpose("variable", ..., "time")
    np.testing.assert_allclose(scores, expected, 1e-4, 1e-7)


def test_each_score_is_what_its_name_says(forecaster, drifting, tmp_path):
    given, file = drifting(3, seed=1), tmp_path / "s.json"
    scores = ps.evaluate(given, model=forecaster, members=3, json=file)
    truth = given.to_dataarray().isel(time=slice(1, None))
    start = given.to_dataarray().isel(time=0, drop=True)
    predicted, members = (
        ps.forecast(given, forecaster, 3, members=count)[list(given)].to_dataarray()
        for count in (None, 3)
    )
    squares = ((predicted - truth) ** 2).mean(GRID)
    assert_same(scores.rmse, squares.mean("sample") ** 0.5)
    assert_same(scores.trajectory_rmse, squares**0.5)
    assert_same(scores.vrmse, (squares**0.5 / truth.std(GRID, ddof=1)).mean("sample"))
    assert_same(scores.persistence_mae, abs(start - truth).mean(["sample", *GRID]))
    assert_same(scores.mean_drift, (predicted - start).mean(["sample", *GRID]))
    assert_same(scores.spectra.sum("wavenumber"), predicted.var(GRID).mean("sample"))
    assert_same(scores.truth_spectra.sel(wavenumber=1), truth.var(GRID).mean("sample"))
    below = (members < truth).sum("member")
    assert_same(scores.rank_histogram.sel(rank=3), (below == 3).mean(["sample", *GRID]))
    record = json.loads(file.read_text())
    assert record["vrmse"]["forecast"] == pytest.approx(scores.vrmse.mean("variable").values)
    of_u = record["variables"]["u"]
    assert of_u["crps"] == scores.crps.sel(variable="u").values.tolist()
    assert np.shape(of_u["each_trajectory"]["vrmse"]) == (3, 3)
    assert np.shape(of_u["rank_histogram"]) == (3, 4)


def dated(first, count, hours):
    """A day and a year that each swing by 10, on 4x4 points."""
    times = np.datetime64(first, "ns") + np.arange(count) * np.timedelta64(hours, "h")
    days = xr.DataArray((times - np.datetime64("2001")) / np.timedelta64(1, "D"), {"time": times})
    cycles = 10 * np.cos(2 * np.pi * days) + 10 * np.cos(2 * np.pi * days / 365.2425)
    return (280 + cycles + xr.DataArray(np.eye(4), dims=GRID)).to_dataset(name="t")


def test_the_climatology_follows_seasons_and_hours():
    scored = open_source(dated("2005-01-01", 16, 23 * 24 + 12))
    normals = climatology_of(open_source(dated("2001-01-01", 730, 12)), scored.description)
    np.testing.assert_allclose(normals.mean("t"), 280 + np.eye(4), atol=0.02)
    for place in scored.frames():
        seasonal = normals.seasonal("t", scored.description.times(0)[place[1]], 365.2425 * 86_400)
        np.testing.assert_allclose(seasonal, scored.field(*place, "t"), atol=0.3)


@pytest.mark.warns("Left out")
def test_a_dated_series_is_not_its_own_climatology(phaedra):
    series = dated("2001-01-01", 16, 12)
    series.t[10] += 6
    series.to_netcdf("in.nc")
    model = ps.train_ar(
        ps.encode(series.isel(time=slice(8)), "store", split="train", tokenizer="physics-2x2"),
        "model",
        steps=1,
    )
    scores = ps.evaluate(series, model=model, start=9, steps=1)
    # The normal is that of the decoded tokens, and of days on which the year was 0.04 warmer.
    assert scores.seasonal_climatology_rmse.item() == pytest.approx(6, abs=0.15)
    # Persistence lies 20 below the normal at that hour, and the truth 6 above.
    assert scores.persistence_anomaly_correlation.item() == pytest.approx(-1, abs=1e-3)
    with pytest.warns(DataWarning, match="no data for the season"):
        scores = ps.evaluate(series, model=model, steps=1, climatology=dated("2001-07-01", 4, 12))
    assert scores.anomaly_correlation.isnull().all()
    printed = phaedra("evaluate in.nc --model model --steps 2 --members 2 --report r.html").out
    assert printed.startswith("VRMSE") and "ACC" in printed
    assert "Climatology by season and hour" in Path("r.html").read_text()


def test_a_map_is_scored_against_its_true_fields(phaedra, refused, drifting):
    given = drifting(4, frames=1).isel(time=0, drop=True)
    given.to_netcdf("in.nc")
    given[["u"]].to_netcdf("givens.nc")
    phaedra("encode in.nc --split train --out store")
    assert "for mean" in phaedra("train-ar store --task map --given u --steps 2 --out map").out
    phaedra("predict givens.nc --model map --out out.nc")
    scores = ps.evaluate(given, model="map", split="all", climatology=given)
    errors = xr.load_dataset("out.nc").rho - given.rho
    relative = ((errors**2).sum(GRID) / (given.rho**2).sum(GRID)) ** 0.5
    assert scores.relative_l2.item() == pytest.approx(100 * relative.mean().item(), rel=1e-4)
    assert scores.climatology_rmse.item() == pytest.approx(
        given.rho.var("sample").mean().item() ** 0.5
    )
    assert "no true rho" in refused("evaluate givens.nc --model map")
    assert "--steps does not apply to a map" in refused("evaluate in.nc --model map --steps 2")


def test_a_fill_is_scored_on_the_hidden_points_alone(phaedra, drifting):
    given = drifting(2, frames=2)[["u"]]
    model = ps.train_ar(ps.encode(given, "store", split="train"), "fill", task="fill", steps=2)
    scores = ps.evaluate(given, model=model, split="all", members=2, report="r.html")
    posed = with_hidden_points(open_source(given), ["u"])
    hidden = np.isnan([posed.field(*place, "u") for place in posed.frames()])
    errors = (ps.predict(posed, model).u - given.u).values.reshape(hidden.shape)
    expected = np.sqrt((errors**2).sum((1, 2)) / hidden.sum((1, 2)))
    np.testing.assert_allclose(scores.trajectory_rmse[0], expected, 1e-4)
    assert 0 < scores.cubic_rmse < scores.nearest_rmse < scores.climatology_rmse
    assert "Cubic interpolation" in Path("r.html").read_text()


@pytest.mark.parametrize("shape", [(32,), (32, 32)])
def test_interpolation_reaches_across_a_periodic_edge(shape):
    wave = np.sin(2 * np.pi * np.indices(shape).sum(0) / 32)
    holed = np.where(np.indices(shape).max(0) < 3, np.nan, wave)
    filled = interpolations(holed, [True] * len(shape))
    np.testing.assert_allclose(filled["cubic"], wave, atol=0.02)
    assert filled["nearest"].flat[0] == pytest.approx(wave.flat[31])


def test_leads_are_numbers_or_spans():
    assert lead_times("1, 2.5").tolist() == [1, 2.5]
    assert (lead_times(["90min", "2D"]) / np.timedelta64(1, "h")).tolist() == [1.5, 48]
    for unclear in ("6h,12", "soon"):
        with pytest.raises(ps.UsageError, match="a unit with each"):
            lead_times(unclear)


@pytest.mark.parametrize(("family", "rank"), [("burgers-1d", 1), ("burgers-3d", 3)])
def test_forecasts_of_lines_and_volumes_are_read_at_the_models_rank(phaedra, family, rank):
    runs = ps.simulate(family, resolution=16, frames=3)
    model = ps.train_ar(ps.encode(runs, "store", rank=rank, split="train"), "model", steps=1)
    scores, grid = ps.evaluate(runs, model=model, split="all", report="r.html"), list("xyz"[:rank])
    squares = ((ps.forecast(runs, model, 2) - runs).to_dataarray() ** 2).mean(["sample", *grid])
    assert_same(scores.rmse, squares**0.5)
    assert CAPTIONS[rank] in Path("r.html").read_text()


def test_another_model_is_scored_beside_the_first_from_the_same_frames(phaedra, trained, drifting):
    test, first = drifting(2, seed=1), trained / "model"
    ps.train_ar(trained / "tokens", "longer", steps=1, context=2)
    both = ps.evaluate(test, model=first, against="longer")
    np.testing.assert_allclose(both.rmse, ps.evaluate(test, model=first, start=1).rmse)
    np.testing.assert_allclose(both.other_model_rmse, ps.evaluate(test, model="longer").rmse)
    ps.train_ar(trained / "tokens", "fewer", steps=1, given=["rho"])
    with pytest.raises(ps.UsageError, match="two models differ"):
        ps.evaluate(test, model=first, against="fewer")
