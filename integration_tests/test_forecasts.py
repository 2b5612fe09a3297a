import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from phaedra_data import DataWarning, open_source
from phaedra_stack import Forecaster, UsageError, evaluate_forecasts
from phaedra_stack.evaluation.forecast_report import forecast_report


@pytest.fixture(scope="module")
def forecaster(trained):
    return Forecaster.from_pretrained(trained / "model")


def test_a_forecast_beats_persistence_and_its_score_is_right(phaedra, trained):
    shutil.copytree(trained / "model", "moved", ignore=shutil.ignore_patterns("checkpoint-*"))
    phaedra("forecast DATA --model moved --steps 3 --out f.nc", DATA=trained / "test.nc")
    phaedra("evaluate DATA --model moved --json s.json", DATA=trained / "test.nc")
    truth, predicted = xr.load_dataset(trained / "test.nc"), xr.load_dataset("f.nc")
    assert np.array_equal(predicted.time, truth.time[1:]) and predicted.u.attrs == truth.u.attrs
    scores = json.loads(Path("s.json").read_text())["relative_l1"]
    for method, estimate in {
        "forecast": predicted,
        "persistence": truth.isel(time=0, drop=True),
    }.items():
        ratio = abs(estimate - truth).mean(["x", "y"]) / abs(truth).mean(["x", "y"])
        np.testing.assert_allclose(
            scores[method], 100 * ratio.to_dataarray().mean(["sample", "variable"])[-3:]
        )
    assert scores["forecast"][2] < scores["persistence"][2] / 40


def test_axis_and_variable_order_do_not_matter(forecaster, drifting):
    given = drifting(1, seed=2)

    def rearranged(dataset):
        return (
            dataset[["rho", "u"]]
            .isel(y=slice(None, None, -1))
            .transpose("y", "sample", "x", "time")
        )

    xr.testing.assert_identical(
        forecaster.forecast(rearranged(given), 2), rearranged(forecaster.forecast(given, 2))
    )


def test_a_forecast_from_the_newest_frame_or_a_snapshot(forecaster, drifting):
    given = drifting(1, seed=2)
    given.u[0, 3, :2, :2] = np.nan
    newest = forecaster.forecast(given, 2, start=-1)
    np.testing.assert_allclose(newest.time, [0.4, 0.5])
    assert newest.u.isnull().sum() == 8
    xr.testing.assert_allclose(
        forecaster.forecast(given.isel(sample=0, time=3), 2), newest.isel(sample=0)
    )


@pytest.mark.warns("far outside")
def test_a_negative_density_is_counted_unless_it_is_declared_and_held(forecaster, drifting):
    given = drifting(1) - 3
    with pytest.warns(DataWarning, match="rho was forecast negative at [1-9]"):
        assert forecaster.forecast(open_source(given, periodic=True), 1).rho.min() < 0
    held = forecaster.forecast(open_source(given, non_negative="rho", periodic=True), 1)
    assert held.rho.min() == 0


def test_weather_levels_dates_forcing_and_context(phaedra, drifting):
    run = drifting(1, frames=12).isel(sample=0).rename(x="lat", y="lon")
    dates = np.datetime64("2020-02-27", "ns") + np.arange(12) * np.timedelta64(12, "h")
    levels = xr.concat([run.u, run.rho, -run.u], xr.DataArray([850, 500, 200], dims="level"))
    given = xr.Dataset(
        {"t": levels, "sun": run.u, "hill": run.rho[0].drop_vars("time")}
    ).assign_coords(time=dates)
    given.to_netcdf("era.nc")
    phaedra("encode era.nc --out store --select level=200,850")
    phaedra("train-ar store --out model --steps 2 --context 2 --given sun")
    forecaster = Forecaster.from_pretrained("model")
    assert forecaster.model.config.variables == ["hill", "sun", "t@200", "t@850"]
    predicted = forecaster.forecast(given, 3)
    assert list(predicted) == ["t", "hill"] and predicted.level.values.tolist() == [850, 200]
    np.testing.assert_array_equal(predicted.time, dates[2:5])
    # Swapped levels would be off by more than 1.
    assert abs(predicted.t - given.t).mean() < 0.3
    np.testing.assert_array_equal(predicted.hill, given.hill)
    with pytest.raises(UsageError, match="for 10 frames after the start"):
        forecaster.forecast(given, 11)


def test_names_stay_text_in_the_report(forecaster, drifting):
    scores = evaluate_forecasts(forecaster, open_source(drifting(1)), steps=1)
    scores.pictures = {"<script>$\\x$": scores.pictures["u"]}
    page = forecast_report(scores, "<b>")
    assert "<script>" not in page and "&lt;script&gt;" in page and "<b>" not in page
    assert f"<td>{scores.curves()['persistence'][0]:.2f}</td>" in page


@pytest.mark.slow
def test_the_demo_writes_its_report(phaedra):
    """It takes the place of an older demo, which was of shallow water."""
    older, own = Path("demo/shallow-water-training.nc"), Path("demo/notes.txt")
    older.parent.mkdir()
    older.touch()
    own.touch()
    printed = phaedra("demo --minutes 0.01 --trajectories 1 --resolution 16 --overwrite").out
    page, summary = Path("demo/report.html").read_text(), printed.splitlines()[-4:-1]
    assert "step 20" in printed and own.exists() and not older.exists()
    assert [line.split(":")[0] for line in summary] == ["Error", "Members", "Speed"]
    assert all(line in page and "nan" not in line for line in summary)
    assert page.count("data:image/png") == 5 and "An ensemble of 8" in page
