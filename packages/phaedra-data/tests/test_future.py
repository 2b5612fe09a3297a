"""What a forecast is written on: its times, its units and what it says of itself."""

import numpy as np
import pytest
import xarray as xr

from phaedra_data import DataError, open_source, write_netcdf
from phaedra_data.core.calendar_fields import valid_times, year_seconds
from phaedra_data.core.units import unit_conversion
from phaedra_data.export.future import describe_future, with_members


def future_of(data, start, steps, **options):
    past = open_source(data).description
    return describe_future(past, [start] * len(past.lengths), steps, past, **options)


def test_a_forecast_file_says_so_and_starts_the_next(tmp_path, weather):
    weather.attrs |= {"institution": "ECMWF", "license": "CC-BY-4.0"}
    weather.t.attrs["GRIB_dataType"] = "an"
    future = future_of(weather.assign_coords(number=0), 11, 2, model="mine")
    write_netcdf(tmp_path / "a.nc", future, [(0, 0, "z", weather.z.values)])
    written = xr.load_dataset(tmp_path / "a.nc", decode_timedelta=False)
    assert written.forecast_reference_time == weather.time[11]
    assert written.forecast_period.values.tolist() == [6, 12] and "number" not in written.variables
    assert set(written.attrs) >= {"license", "source"} and "institution" not in written.attrs
    assert "mine" in written.source and written.t.attrs == {"units": "K"}
    np.testing.assert_array_equal(written.z, weather.z)
    again = future_of(tmp_path / "a.nc", 1, 1).coordinates
    assert again.forecast_reference_time == written.time[1] and again.forecast_period == [6]


def test_members_share_the_static_fields(weather):
    variables = with_members(future_of(weather, 0, 1), 3).variables
    assert "member" in variables["t"].dims and "member" not in variables["z"].dims


def test_lead_times_need_not_be_even(weather, series):
    dated = future_of(weather, 0, 0, leads=[1, 7.5]).coordinates
    assert [str(t)[11:16] for t in dated.time.values] == ["01:00", "07:30"]
    assert future_of(series([0, 2.0]), 1, 0, leads=[0.5, 3]).times(0).tolist() == [2.5, 5]
    with pytest.raises(DataError, match="rising"):
        future_of(weather, 0, 0, leads=[2, 1])


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
@pytest.mark.parametrize("frequency", ["MS", "ME", "QS", "YS"])
def test_months_follow_the_calendar(series, calendar, frequency):
    dates = xr.date_range("2001-01-01", periods=30, freq=frequency, calendar=calendar).values
    found = future_of(series(dates[:14]), 13, 16).coordinates.time.values
    assert [str(date)[:10] for date in found] == [str(date)[:10] for date in dates[14:]]


@pytest.mark.parametrize(
    ("given", "wanted", "conversion"),
    [
        ("kelvin", "K", (1, 0)),
        ("m s**-1", "m/s", (1, 0)),
        ("°C", "K", (1, 273.15)),
        ("mb", "Pa", (100, 0)),
        ("mm", "m", (0.001, 0)),
        ("", "K", (1, 0)),
        ("kg m-2", "kg m-3", None),
        ("Hz", "s", None),
        ("code units", "K", None),
    ],
)
def test_units(given, wanted, conversion):
    found = unit_conversion(given, wanted)
    assert found is None if conversion is None else found == pytest.approx(conversion)


def test_a_source_takes_a_models_units(weather):
    trained = open_source(weather).description
    celsius = weather.assign(t=(weather.t.astype(float) - 273.15).assign_attrs(units="degC"))
    converted = open_source(celsius).in_units_of(trained)
    np.testing.assert_allclose(converted.field(0, 1, "t@850"), weather.t[1, 1], atol=1e-6)
    assert converted.description.units("t@850") == "K"
    with pytest.raises(DataError, match=r"units m, .* K"):
        open_source(weather.assign(t=weather.t.assign_attrs(units="m"))).in_units_of(trained)


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
@pytest.mark.parametrize("as_numbers", [False, True])
def test_the_clock_of_a_set_of_forecasts_is_the_valid_time(tmp_path, noise, calendar, as_numbers):
    starts = xr.date_range("1970-01-02", periods=3, freq="12h", calendar=calendar)
    hours = np.array([0, 6, 12])
    leads = ("step", hours, {"units": "hours"}) if as_numbers else hours.astype("m8[h]")
    fields = {"t": (("number", "time", "step", "y", "x"), noise(2, 3, 3, 5, 6))}
    data = xr.Dataset(fields, {"time": starts, "step": leads})
    description = open_source(data).description
    assert (valid_times(description, 4) / 3600).tolist() == [36, 42, 48]
    assert year_seconds(description) / 86_400 == (365 if calendar == "noleap" else 365.2425)
    future = describe_future(description, [1] * 6, 2, description)
    assert (valid_times(with_members(future, 2), 9) / 3600).tolist() == [48, 54]
    write_netcdf(tmp_path / "a.nc", future, [])
    written = open_source(tmp_path / "a.nc").description
    again = describe_future(written, [1] * 6, 1, description)
    assert (valid_times(again, 4) / 3600).tolist() == [60]
