import h5py
import numpy as np
import pytest
import xarray as xr
from PIL import Image

from phaedra_data import DataError, DataWarning, open_source, open_sources, split_source
from phaedra_data.export.writer import write_netcdf
from phaedra_data.sampling.splits import Windows


def test_months_join_in_time_and_variables_merge(tmp_path, weather, save, whole):
    early, late = weather[["t"]].isel(time=slice(5)), weather[["t"]].isel(time=slice(5, None))
    late = late.isel(latitude=slice(None, None, -1), level=[1, 0]).transpose(
        ..., "longitude", "latitude"
    )
    late = late.assign_coords(longitude=(late.longitude + 180) % 360 - 180).sortby("longitude")
    source = open_source(save(tmp_path, a_static=weather[["z"]], b=early, c=late))
    xr.testing.assert_identical(whole(source), weather)


def test_files_are_ordered_by_time_and_not_by_name(tmp_path, series, save, whole):
    run = series(np.arange(6.0))
    source = open_source(
        save(tmp_path, feb=run.isel(time=slice(3, 6)), jan=run.isel(time=slice(3)))
    )
    xr.testing.assert_identical(whole(source), run)


def test_runs_of_any_length_are_trajectories_in_numeric_order(tmp_path, series, save, whole):
    runs = {
        f"run_{i}": series(np.arange(n) / 10, Re=100.0 * i) for i, n in ((10, 3), (2, 5), (1, 4))
    }
    source = open_source(sorted(save(tmp_path, **runs).iterdir()), parameters="re")
    assert (source.description.lengths, source.description.parameters) == (
        (4, 5, 3),
        {"re": (100, 200, 1000)},
    )
    written = whole(source)
    np.testing.assert_array_equal(written.u[2, :3], runs["run_10"].u)
    assert written.u[2, 3:].isnull().all() and written.trajectory_time[1, 4] == 0.4
    assert open_source(tmp_path, select={"sample": "1:2"}, stride=2).description.lengths == (3, 2)


def test_no_window_crosses_a_gap(tmp_path, series, save):
    with pytest.warns(DataWarning, match="frames 3 "):
        description = open_source(
            save(tmp_path, a=series([0, 1, 2]), b=series([7, 8, 9]))
        ).description
    windows = Windows(description, split_source(description, "train")["train"], 2)
    assert [span.start for span in windows] == [0, 1, 3, 4]


def test_one_file_for_each_step_of_two_runs(tmp_path, series, save, whole):
    runs = [series([0.0, 0.5, 1.0]) for _ in range(2)]
    for i, run in enumerate(runs):
        save(tmp_path / f"run{i}", **{f"out{t}": run.isel(time=t) for t in range(3)})
    xr.testing.assert_identical(whole(open_source(tmp_path)), xr.concat(runs, "sample"))


@pytest.mark.parametrize(
    ("path", "step"), [("step_{}/u", 5), ("u/{:04}", 5), ("u_t{}", 5), ("out{}/u", 0.05)]
)
def test_one_group_or_array_for_each_step(tmp_path, noise, path, step, whole):
    u = noise(3, 6, 8)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for t in range(3):
            file[path.format(5 * t)] = u[t]
            if path.startswith("out"):
                file[f"out{5 * t}"].attrs["time"] = step * t
    source = open_source(tmp_path / "a.h5")
    assert source.description.time_step == step
    np.testing.assert_array_equal(whole(source).u, u)


def test_numbered_arrays_are_samples_unless_told_otherwise(tmp_path, noise, save):
    u = noise(3, 2, 6, 8)
    for i, (c, name) in ((i, pair) for i in range(3) for pair in enumerate("uv")):
        np.save(tmp_path / f"{name}_{i}.npy", u[i, c])
    assert open_source(tmp_path).description.lengths == (1, 1, 1)
    np.testing.assert_array_equal(open_source(tmp_path, join="time").frame(0, 2), u[2])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda d: d.isel(x=slice(5)), "grids disagree"),
        (lambda d: d.assign_coords(x=d.x + 0.5), "grids disagree"),
        (lambda d: d.assign(v=d.u), "only some channels"),
        (lambda d: d.rename(u="v").assign_coords(time=[4, 5]), "other times"),
        (lambda d: d.assign(u=d.u.assign_attrs(units="km/h")), "km/h"),
    ],
)
def test_files_that_do_not_belong_together(tmp_path, series, change, cause, save):
    first = series([0, 1])
    first.u.attrs["units"] = "m/s"
    with pytest.raises(DataError, match=cause):
        open_source(save(tmp_path, a=first, b=change(first)))


def test_unrelated_datasets_can_be_opened_apart(tmp_path, series, save):
    runs = {
        "a": series([0, 1], title="one"),
        "b": series([0, 1], title="one"),
        "c": series([0, 1], "uv", title="two"),
    }
    assert [s.description.origins for s in open_sources(save(tmp_path, **runs))] == [
        ("a.nc", "b.nc"),
        ("c.nc",),
    ]


def test_grey_and_colour_images_of_one_size_are_opened_apart(tmp_path, save):
    pixels = np.random.default_rng(0).integers(256, size=(3, 20, 20, 3), dtype=np.uint8)
    for name, image in zip("abc", (pixels[0], pixels[1, ..., 0], pixels[2]), strict=True):
        Image.fromarray(image).save(tmp_path / f"{name}.png")
    colour, grey = open_sources(tmp_path)
    np.testing.assert_array_equal(colour.field(1, 0, "image@blue"), pixels[2, ..., 2])
    np.testing.assert_array_equal(grey.field(0, 0, "image"), pixels[1, ..., 0])


def test_one_variable_at_other_levels_is_opened_apart(tmp_path, series, save):
    high, low = (series([0, 1]).expand_dims(level=levels) for levels in ([250, 500], [850, 925]))
    sources = open_sources(save(tmp_path, high=high, low=low))
    names = [[*source.description.channel_names] for source in sources]
    assert names == [["u@250", "u@500"], ["u@850", "u@925"]]


def test_time_bounds_of_files_with_their_own_epochs(tmp_path, series, save):
    years = {}
    for year in (2000, 2001):
        attrs = {"units": f"days since {year}-01-01", "calendar": "360_day", "bounds": "time_bnds"}
        run = series([0, 180]).assign(time_bnds=(("time", "nv"), [[0, 180], [180, 360]]))
        years[f"y{year}"] = run.assign_coords(time=run.time.assign_attrs(attrs))
    write_netcdf(tmp_path / ".out.nc", open_source(save(tmp_path, **years)).description, [])
    bounds = xr.load_dataset(tmp_path / ".out.nc").time_bnds.values
    assert [str(date)[:10] for date in bounds[-1]] == ["2001-07-01", "2002-01-01"]


def test_months_since_and_fields_in_days_stay_numbers(tmp_path, series, save, whole):
    run = series([0, 1])
    run.time.attrs["units"], run.u.attrs["units"] = "months since 1960-01-01", "days"
    xr.testing.assert_identical(whole(open_source(save(tmp_path, a=run))), run)


def test_files_of_one_level_each_are_not_taken_for_samples(tmp_path, weather, save):
    with pytest.raises(DataError, match="different level values"):
        open_source(save(tmp_path, a=weather.isel(level=0), b=weather.isel(level=1)))


@pytest.mark.parametrize(
    ("epochs", "counts"),
    [
        (["months since 2001-01-01", "months since 2000-10-01 00:00"], [0, 1, 2]),
        (["Months since 2000-7-15", "months since 2000-4-15"], [0.5, 1.5, 2.5]),
        (["years since 2003", "years since 2000"], [0, 1, 2]),
    ],
)
def test_files_that_count_months_from_their_own_start(tmp_path, series, save, epochs, counts):
    late, early = (
        series(counts).assign_coords(time=("time", counts, {"units": u})) for u in epochs
    )
    source = open_source(save(tmp_path, a=late, b=early))
    assert source.description.time_coordinate.attrs["units"] == epochs[1]
    np.testing.assert_allclose(source.description.times(0), counts[0] + np.arange(6))
    np.testing.assert_array_equal(source.field(0, 4, "u"), late.u[1])


def test_a_static_field_may_state_a_time_of_its_own(tmp_path, series, save):
    depth = series([0.0], "h").isel(time=0).reset_coords("time")
    source = open_source(save(tmp_path, a=depth, b=series([0.0, 1, 2])))
    assert source.description.times(0).tolist() == [0, 1, 2]
    np.testing.assert_array_equal(source.field(0, 2, "h"), depth.h)
