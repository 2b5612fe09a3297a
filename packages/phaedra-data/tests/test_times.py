"""Times that are kept outside a coordinate, are rounded, or are in more than one file."""

import numpy as np
import pytest
import xarray as xr

from phaedra_data import DataError, open_source, split_source
from phaedra_data.ingest.describe.timing import date_in_path

pytestmark = pytest.mark.filterwarnings("error::phaedra_data.DataWarning")
HOURS = {"units": "hours since 2020-01-01"}


@pytest.mark.parametrize(
    ("dim", "beside"),
    [
        ("Time", {"Times": np.array([b"0001-01-01_00:00:00", b"0001-01-01_06:00:00"])}),
        ("Time", {"XTIME": ([0, 360], {"units": "minutes since 2020-01-01"})}),
        ("time_counter", {"time_counter": [0, 0], "time_instant": ([3, 9], HOURS)}),
        ("record", {"t": [0.5, 21_600.5]}),
        ("step", {"step": [100, 137], "time": ([0, 6], {"units": "h"})}),
        ("time", {"time": ["2020-01-01T00:00Z", "2020-01-01T07:00+01:00"]}),
        ("time", {"time": ([20200131.75, 20200201.0], {"units": "day as %Y%m%d.%f"})}),
    ],
)
def test_times_beside_the_axis(noise, dim, beside):
    data = xr.Dataset({"u": ((dim, "y", "x"), noise(2, 3, 4))})
    data = data.assign(
        {n: (dim, *v) if isinstance(v, tuple) else (dim, v) for n, v in beside.items()}
    )
    description = open_source(data).description
    assert (description.lengths, description.time_step) == ((2,), 6 * 3600)


def test_a_series_of_temperatures_is_no_clock(series):
    data = series([0, 1, 2]).assign(T=("time", [280.0, 281, 285]), t=("time", [3.0, 1, 2]))
    assert open_source(data).description.times(0).tolist() == [0, 1, 2]


@pytest.mark.parametrize("form", ["named", "no map", "unnamed"])
def test_the_scan_lines_of_a_swath_are_space(tmp_path, noise, save_hdf5, form):
    radiance, latitude, clock = noise(9, 7, 5), noise(9, 7), np.arange(9.0)
    if form == "named":
        coords = {"time": ("time", clock, HOURS), "lat": (("time", "fov"), latitude)}
        data = xr.Dataset({"tb": (("time", "fov", "channel"), radiance)}, coords)
    elif form == "no map":
        data = xr.Dataset({"tb": (("scan", "fov", "band"), radiance), "time": ("scan", clock)})
    else:
        data = save_hdf5(tmp_path / "a.h5", {"tb": radiance, "Latitude": latitude, "Time": clock})
    source = open_source(data)
    assert source.description.time_dim is None
    np.testing.assert_array_equal(source.frame(0, 0), np.moveaxis(radiance, 2, 0))


@pytest.mark.parametrize(
    ("path", "date"),
    [
        ("RAD_NL25_202312312355.h5", "2023-12-31T23:55"),
        ("wrfout_d01_2020-02-29_06:30:15", "2020-02-29T06:30:15"),
        ("gfs.2024060118.f000", "2024-06-01T18"),
        ("MOD11.A2020061.1235.h5", "2020-03-01T12:35"),
        ("site2001_20240601T1250.h5", "2024-06-01T12:50"),
        ("sst_2001-11.nc", "2001-11"),
        ("/radar/2024/06/01/1250.h5", "2024-06-01T12:50"),
        ("/run_20240601.h5/0040", None),
        ("out_00120000.h5", None),
    ],
)
def test_dates_in_names(path, date):
    assert date_in_path(path) == (date and np.datetime64(date))


@pytest.mark.parametrize(
    ("names", "step"),
    [
        (["u_2023-12-31T23", "u_2024-01-01T00", "u_2024-01-01T01"], 3600),
        (["t20240228", "t20240229", "t20240301"], 86_400),
        (["step_200001", "step_200002", "step_200003"], 1),
        (["u_20240601_0912", "u_20240601_0913", "u_20240603_1100"], None),
    ],
)
def test_names_time_a_series_unless_they_only_say_when_samples_were_made(
    tmp_path, noise, names, step
):
    u = noise(3, 6, 8)
    for name, frame in zip(names, u, strict=True):
        np.save(tmp_path / f"{name}.npy", frame)
    source = open_source(tmp_path)
    assert source.description.time_step == step
    np.testing.assert_array_equal([source.frame(*at)[0] for at in source.frames()], u)


def test_a_date_in_the_name_beats_a_time_that_is_always_zero(tmp_path, series, save):
    save(tmp_path, a_20200102=series([0]), b_20200101=series([0]))
    description = open_source(tmp_path).description
    assert (description.origins, description.time_step) == (("b_20200101.nc",), 86_400)


@pytest.mark.parametrize(
    "times",
    [
        np.float32(70_000 + 0.05 * np.arange(20)),
        np.arange(20) + np.random.default_rng(0).uniform(0, 0.04, 20),
        xr.Variable(
            "time", np.float32(62_000 + np.arange(20) / 24), {"units": "days since 1850-1-1"}
        ),
    ],
)
def test_rounding_and_jitter_break_no_series_and_a_lost_frame_does(series, times):
    data = series(np.arange(20)).assign_coords(time=times)
    assert open_source(data).description.breaks(0) == []
    with pytest.warns(UserWarning, match="at frames 7 of"):
        open_source(data.drop_isel(time=7))


def test_files_with_other_units_of_time(tmp_path, series, save):
    first, second = series([0.0, 1.0]), series([120.0, 180.0])
    first.time.attrs["units"], second.time.attrs["units"] = "hours", "minutes"
    joined = open_source(save(tmp_path, a=first, b=second)).description
    assert joined.coordinates.time.values.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("spans", [[(0, 4), (3, 9)], [(0, 6), (2, 9)], [(0, 9), (0, 3), (3, 6)]])
def test_repeated_frames_are_read_once(tmp_path, series, save, whole, spans):
    run = series(np.arange(9) / 10)
    files = {f"out_{i}": run.isel(time=slice(*span)) for i, span in enumerate(spans)}
    source = open_source(save(tmp_path, **files))
    xr.testing.assert_identical(whole(source), run)
    assert len(source.left_out) == (2 if len(spans) == 3 else 0)


def test_overlapping_files_that_differ_are_refused_and_both_remedies_work(tmp_path, series, save):
    restart = series([2, 3, 4, 5])
    save(tmp_path, a=series([0, 1, 2, 3]), b=restart)
    with pytest.raises(DataError, match=r"overlap in time.*join='time'.*samples"):
        open_source(tmp_path)
    joined = open_source(tmp_path, join="time")
    assert joined.description.times(0).tolist() == [0, 1, 2, 3, 4, 5]
    np.testing.assert_array_equal(joined.field(0, 2, "u"), restart.u[0])
    assert open_source(tmp_path, join="samples").description.lengths == (4, 4)


def test_one_series_in_split_folders(tmp_path, series, save):
    run = series(np.arange(8), "uv")
    folders = {"Train/2001": (0, 3), "Train/2002": (3, 4), "val": (4, 6), "test": (6, 8)}
    files = {f"{f}/{n}": run[[n]].isel(time=slice(*s)) for f, s in folders.items() for n in "uv"}
    save(tmp_path, land=run.u[0].drop_vars("time").to_dataset(name="land"), **files)
    splits = split_source(open_source(tmp_path).description)
    assert [span[1:3] for (span,) in splits.values()] == [(0, 4), (4, 6), (6, 8)]
    strided = split_source(open_source(tmp_path, stride=2).description)
    assert [span[1:3] for (span,) in strided.values()] == [(0, 2), (2, 3), (3, 4)]
