"""Other resolutions and stretched grids, on fields whose values are known everywhere."""

import pickle

import numpy as np
import pytest
import xarray as xr

from phaedra_data import DataError, Description, open_source
from phaedra_data.core.places import band_areas


def plane(x, y, name="u", field=lambda x, y: 2 * x - 3 * y + 1):
    values = field(x[:, None], y[None]) + np.arange(3.0)[:, None, None]
    return xr.Dataset({name: (("time", "x", "y"), values)}, {"time": [0, 1, 2], "x": x, "y": y})


def centres(count):
    return (np.arange(count) + 0.5) / count


def points_of(source):
    return [np.array(axis.values) for axis in source.description.grid.axes]


@pytest.mark.parametrize(
    ("regrid", "size"), [(4, (3, 4)), ("3x2", (3, 2)), (" 5 X 7", (5, 7)), ((4, 3), (4, 3))]
)
def test_going_coarser_conserves_the_mean(series, regrid, size):
    data = series([0, 1])
    field = open_source(data, regrid=regrid).field(0, 1, "u")
    assert field.shape == size
    assert field.mean() == pytest.approx(data.u.values[1].mean(), abs=1e-6)


def test_a_coarser_cell_is_the_mean_of_its_block(series, whole):
    data = series([0, 1])
    found = whole(open_source(data, regrid="3x4"))
    xr.testing.assert_allclose(found, data.coarsen(x=2, y=2).mean(), atol=1e-6)


def test_the_mean_over_the_globe_is_conserved(weather):
    source = open_source(weather, regrid="4x5")
    fields = (weather.z.values, weather.latitude), (source.field(0, 0, "z"), points_of(source)[0])
    before, after = (
        np.average(z.mean(1), weights=band_areas(np.radians(np.array(y)))) for z, y in fields
    )
    assert after == pytest.approx(before, abs=1e-6)
    assert source.description.grid.periodic == (False, True)


def test_going_finer_is_exact_for_a_linear_field():
    source = open_source(plane(centres(6)[::-1], centres(8)), regrid="15x20")
    x, y = points_of(source)
    np.testing.assert_allclose(x, centres(15)[::-1])
    np.testing.assert_allclose(source.field(0, 0, "u"), plane(x, y).u[0], atol=1e-8)


def test_a_periodic_axis_is_interpolated_across_its_ends():
    def wave(x, y):
        return np.sin(2 * np.pi * x + 1) * np.cos(2 * np.pi * y + 1)

    data = plane(centres(16), centres(16), field=wave).assign_attrs(boundary="periodic")
    source = open_source(data, regrid=64)
    x, y = points_of(source)
    assert abs(source.field(0, 0, "u") - wave(x[:, None], y)).max() < 0.04


def test_holes_and_classes_are_not_mixed_with_values():
    data = plane(centres(8), centres(8), field=lambda x, y: 5 + 0 * x * y)
    data["solid"] = (data.x < 0.4) & (data.y > 0)
    data["u"] = data.u.where(~data.solid, 1e6)
    source = open_source(data, regrid=4, mask="solid")
    field = source.field(0, 0, "u")
    assert np.isnan(field[0]).all() and (field[2:] == 5).all() and np.nanmax(field) == 5
    assert set(source.field(0, 0, "solid").ravel()) == {0, 1}


def test_a_direction_is_averaged_around_north(whole):
    data = plane(
        centres(8), centres(8), "dir", lambda x, y: np.where(x * 4 % 1 < 0.5, 350, 10) + 0 * y
    )
    data.dir.attrs = {"units": "degree", "standard_name": "wind_from_direction"}
    np.testing.assert_allclose(whole(open_source(data, regrid=4)).dir[1], 1, atol=1e-6)


def test_a_stretched_grid_is_read_evenly_and_written_as_it_came(tmp_path, whole):
    def smooth(x, y):
        return np.sin(3 * x) + y

    data = plane(np.linspace(0.3, 1, 24) ** 2, centres(8), field=smooth)
    data.x.attrs = {"units": "m", "history": "made in /home/me"}
    source = pickle.loads(pickle.dumps(open_source(data)))
    x, y = points_of(source)
    assert np.ptp(np.diff(x)) < 1e-12 and list(y) == list(data.y)
    assert abs(source.field(0, 0, "u") - smooth(x[:, None], y)).max() < 0.005
    xr.testing.assert_allclose(whole(source), data, atol=0.005)
    source.description.save(tmp_path)
    loaded, field = Description.load(tmp_path), source.field(0, 0, "u")
    np.testing.assert_allclose(
        loaded.at_own_points(loaded.channels[0], 0, field), data.u[0], atol=0.005
    )
    assert loaded.own_points("u", 0).coordinates.x.attrs == {"units": "m"}
    np.testing.assert_array_equal(open_source(data, regrid="none").field(0, 0, "u"), data.u[0])


def test_variables_on_two_grids_join_on_the_grid_of_a_file(tmp_path, save):
    fine, coarse = plane(centres(16), centres(12), "fine"), plane(centres(4), centres(3), "coarse")
    save(tmp_path, a=coarse.transpose("time", "y", "x").isel(x=slice(None, None, -1)), b=fine)
    with pytest.raises(DataError, match=r"grids disagree.*regrid='FILE'"):
        open_source(tmp_path)
    one_file = xr.merge([fine, coarse.rename(x="x_1", y="y_1")], compat="override", join="exact")
    for data in (tmp_path, one_file):
        source = open_source(data, regrid=tmp_path / "b.nc")
        for name in ("coarse", "fine"):
            np.testing.assert_allclose(source.field(0, 2, name), fine.fine[2], atol=1e-8)


def test_one_name_on_two_grids_is_two_variables(tmp_path, save):
    save(tmp_path, a=plane(centres(4), centres(4)), b=plane(centres(16), centres(16)))
    description = open_source(tmp_path, regrid=tmp_path / "b.nc").description
    assert (description.channel_names, description.lengths) == (["u_coarse", "u"], (3,))


def test_runs_at_several_resolutions_are_samples(tmp_path, save):
    save(tmp_path, a=plane(centres(8), centres(8)), b=plane(centres(16), centres(16)))
    source = open_source(tmp_path, regrid=8)
    np.testing.assert_allclose(source.frame(1, 1), source.frame(0, 1))


@pytest.mark.parametrize(
    ("regrid", "cause"),
    [
        (0, "whole numbers"),
        ("8x", "whole numbers"),
        (2.5, "whole numbers"),
        ("4x4x4", "3 sizes"),
        (10**6, "limits"),
        ("nowhere.nc", "does not exist"),
        (plane(centres(4) + 50, centres(4)), "outside the grid"),
    ],
)
def test_a_grid_that_cannot_be_had_is_refused(series, regrid, cause):
    with pytest.raises(DataError, match=cause):
        open_source(series([0, 1]), regrid=regrid)


def test_rounded_coordinates_are_no_stretched_grid():
    data = plane((np.arange(30) / 12).round(2), centres(8))
    np.testing.assert_array_equal(open_source(data).field(0, 0, "u"), data.u[0])


def test_a_region_across_the_zero_meridian_is_not_bridged(weather, whole):
    region = weather.sel(longitude=[0, 30, 60, 300, 330])
    source = open_source(region)
    assert list(points_of(source)[1]) == [-60, -30, 0, 30, 60]
    np.testing.assert_array_equal(source.field(0, 0, "z"), region.z.roll(longitude=2))
    np.testing.assert_array_equal(whole(source).z, region.z)
