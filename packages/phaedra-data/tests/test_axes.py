import h5py
import numpy as np
import pytest
import xarray as xr

from phaedra_data import DataError, DataWarning, Description, open_source, write_netcdf


def test_levels_are_channels_and_longitude_is_periodic(weather):
    description = open_source(weather).description
    assert description.channel_names == ["t@500", "t@850", "z"]
    assert (description.grid.periodic, description.time_step) == ((False, True), 6 * 3600)
    assert [description.is_static(channel) for channel in description.channels] == [
        False,
        False,
        True,
    ]
    assert open_source(weather.isel(longitude=slice(6))).description.grid.periodic == (False, False)


def test_axis_order_and_letter_case_do_not_matter(weather):
    shuffled = weather.transpose("latitude", "level", "longitude", "time").rename(
        time="Time", latitude="LAT"
    )
    np.testing.assert_array_equal(
        open_source(shuffled).frame(0, 3), open_source(weather).frame(0, 3)
    )


def test_the_reading_flags(weather):
    source = open_source(
        weather,
        variables="TEMP",
        rename={"t": "temp"},
        select={"level": "850", "time": "2020-01-02:2020-01-03T06:00", "latitude": "-30:30"},
        stride=2,
        periodic=False,
        non_negative=["temp"],
    )
    description = source.description
    assert (description.channel_names, description.lengths) == (["temp@850"], (3,))
    assert description.channels[0].non_negative and description.grid.periodic == (False, False)
    np.testing.assert_array_equal(source.field(0, 2, "temp@850"), weather.t[8, 1, 2:5])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"variables": "q"}, "no variable 'q'. Use one of: t, z"),
        ({"variables": "t@700"}, "t@500"),
        ({"select": {"level": "700"}}, "no level=700. Its values are 500, 850"),
        ({"select": {"depth": "1"}}, "no axis 'depth'"),
        ({"rename": {"q": "r"}}, "no name to rename 'q'"),
        ({"rename": {"t": "z"}}, "in use"),
        ({"periodic": "x"}, "latitude, longitude"),
        ({"mask": "land"}, "no mask variable 'land'"),
        ({"parameters": "Re"}, "no parameter 'Re'"),
        ({"parameters": "z"}, "not one number"),
        ({"dims": "a,b,c"}, "3 names"),
    ],
)
def test_a_flag_that_does_not_apply_is_refused(weather, options, cause):
    with pytest.raises(DataError, match=cause):
        open_source(weather, **options)


@pytest.mark.parametrize(
    ("shape", "dims"),
    [
        ((9, 7), "x,y"),
        ((50, 32, 32), "sample,x,y"),
        ((20, 30, 3), "x,y,channel"),
        ((9, 1, 8, 8), "sample,axis_1,x,y"),
    ],
)
def test_unnamed_axes_with_one_reading(tmp_path, shape, dims):
    np.save(tmp_path / "u.npy", np.zeros(shape))
    assert ",".join(open_source(tmp_path / "u.npy").description.variables["u"].dims) == dims


@pytest.mark.parametrize("shape", [(16, 16, 16), (10, 20, 30), (4, 5, 16, 16), (32, 32, 20)])
def test_unnamed_axes_with_two_readings_are_refused(tmp_path, shape):
    np.save(tmp_path / "u.npy", np.zeros(shape))
    with pytest.raises(DataError, match=rf"shape \({', '.join(map(str, shape))}\).*dims="):
        open_source(tmp_path / "u.npy")


def test_dims_names_every_array_that_fits(tmp_path, noise):
    u, c, reynolds = noise(3, 8, 9, 5), noise(3, 8, 9), np.array([10.0, 20, 30])
    np.savez(tmp_path / "a.npz", u=u, c=c, Re=reynolds, t=np.arange(5) / 2)
    source = open_source(tmp_path / "a.npz", dims="sample,x,y,time", parameters="Re")
    np.testing.assert_array_equal(source.frame(2, 4), [u[2, ..., 4], c[2]])
    assert (source.description.time_step, source.description.parameters) == (
        0.5,
        {"Re": (10, 20, 30)},
    )


def test_coordinate_arrays_name_the_axes(tmp_path, noise):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["u"], file["t"], file["x"], file["y"] = (
            noise(10, 20, 30),
            np.arange(30),
            np.arange(20),
            np.arange(10),
        )
    assert open_source(tmp_path / "a.h5").description.variables["u"].dims == ("y", "x", "time")


def test_a_set_of_forecasts_runs_along_its_lead_time(weather):
    description = open_source(
        weather.expand_dims(step=np.arange(3) * np.timedelta64(1, "h"))
    ).description
    assert (description.time_dim, description.samples, description.time_step) == (
        "step",
        {"time": 12},
        3600,
    )


def test_a_variable_on_another_grid_is_skipped_with_a_reason(series, noise):
    dataset = series([0, 1], "pq").assign(u=(("time", "x_2", "y"), noise(2, 12, 8)))
    assert "another grid" in open_source(dataset).skipped["u"]
    assert open_source(dataset, variables="u").description.grid.size == (12, 8)


@pytest.mark.parametrize(("mask", "hole"), [("land", 1), ("land=0", 0)])
def test_a_mask_makes_holes_at_its_own_level(weather, mask, hole):
    land = (weather.t.isel(time=0, drop=True) > 0).astype("int8")
    source = open_source(weather.assign(land=land), variables="t", mask=mask)
    np.testing.assert_array_equal(np.isnan(source.frame(0, 5)), land == hole)


def test_uneven_and_repeated_times_are_reported(series):
    with pytest.warns(DataWarning, match="frames 3, 5 "):
        open_source(series([0, 1, 2, 2, 3, 7, 8]))


@pytest.mark.filterwarnings("error::phaedra_data.DataWarning")
@pytest.mark.parametrize("calendar", ["standard", "noleap"])
def test_calendar_months_are_even(series, calendar):
    months = xr.date_range("2000-01", periods=14, freq="MS", calendar=calendar)
    assert open_source(series(months)).description.breaks(0) == []


def test_a_saved_description_writes_the_input_again(tmp_path, weather):
    weather = weather.assign_coords(area=weather.z * 2).transpose(
        "level", "longitude", "time", "latitude"
    )
    weather.t.encoding = {"dtype": "int16", "scale_factor": 0.001, "_FillValue": -32767}
    weather.to_netcdf(tmp_path / "in.nc")
    source, given = open_source(tmp_path / "in.nc"), xr.load_dataset(tmp_path / "in.nc")
    source.description.save(tmp_path)
    description = Description.load(tmp_path)
    fields = (
        (*at, n, 100 * source.field(*at, n))
        for at in source.frames()
        for n in description.channel_names
    )
    write_netcdf(tmp_path / "out.nc", description, fields)
    with xr.set_options(keep_attrs=True):
        xr.testing.assert_identical(xr.load_dataset(tmp_path / "out.nc"), 100 * given)


def test_placeholder_names_stay_where_they_leave_no_doubt(noise):
    ocean = xr.Dataset(
        {"t": (("dim0", "dim1"), noise(6, 8))}, {"nav_lat": (("dim0", "dim1"), noise(6, 8))}
    )
    description = open_source(ocean).description
    assert description.grid.dims == description.coordinates.nav_lat.dims == ("dim0", "dim1")
    assert open_source(xr.DataArray(noise(9, 6, 6))).description.samples == {"sample": 9}
    with pytest.raises(DataError, match="dims="):
        open_source(xr.DataArray(noise(6, 6, 6)))


def test_a_field_named_in_formula_terms_stays_a_field(weather):
    weather.level.attrs["formula_terms"] = "ps: z"
    assert "z" in open_source(weather).description.channel_names
