"""Latitudes and longitudes that are not the axes' own coordinates."""

import netCDF4
import numpy as np
import pytest
import xarray as xr

from phaedra_data import DataError, Description, open_source
from phaedra_data.export.writer import write_netcdf

NORTH, EAST = {"units": "degrees_north"}, {"units": "degrees_east"}
BACKWARDS = slice(None, None, -1)


@pytest.fixture
def region(noise):
    y, x = np.mgrid[:6, :8]
    north, east = 20 + 2 * y + 0.2 * x, 355 + 2 * x - 0.3 * y
    places = {"phi": (("y", "x"), north, NORTH), "lam": (("y", "x"), east % 360, EAST)}
    return xr.Dataset({"t": (("time", "y", "x"), noise(4, 6, 8))}, {"time": range(4), **places})


CHANGES = {
    "rows reversed": lambda d: d.isel(y=BACKWARDS),
    "reversed and numbered anew": lambda d: d.isel(x=BACKWARDS).assign_coords(x=range(8)),
    "axes exchanged": lambda d: d.rename(x="y", y="x"),
    "rolled": lambda d: d.roll(x=3, roll_coords=True).isel(y=BACKWARDS),
    "from 180 west": lambda d: d.assign_coords(lam=((d.lam + 180) % 360 - 180).astype("f4")),
    "in each frame": lambda d: d.isel(y=BACKWARDS).pipe(
        lambda d: d.assign_coords(phi=d.phi.variable.set_dims(d.t.sizes))
    ),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_an_input_is_turned_to_a_saved_grid(tmp_path, region, change):
    open_source(region.assign_coords(x=range(8))).description.save(tmp_path)
    given = open_source(change(region))
    _, orientation = Description.load(tmp_path).align(given.description, "The input")
    np.testing.assert_array_equal(orientation.apply(given.field(0, 1, "t")), region.t[1])


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_files_in_two_directions_join(tmp_path, region, save, whole, order):
    halves = region.isel(time=[0, 1]), region.isel(time=[2, 3], y=BACKWARDS)
    found = whole(open_source(save(tmp_path, **dict(zip(order, halves, strict=True)))))
    xr.testing.assert_equal(found.isel(y=BACKWARDS) if order == "ba" else found, region)


@pytest.mark.parametrize("degrees", [1, 40])
def test_another_region_is_refused_or_a_sample(tmp_path, region, save, whole, degrees):
    other = region.assign_coords(phi=region.phi.copy(data=region.phi.values + degrees))
    with pytest.raises(DataError, match=r"grids disagree.*latitudes 20 to 31.4"):
        open_source(region).description.align(open_source(other).description, "The input")
    with pytest.raises(DataError, match="grids disagree"):
        open_source(save(tmp_path, a=region, b=other))
    samples = open_source(tmp_path, join="samples")
    np.testing.assert_array_equal(whole(samples).tile_phi, [region.phi, other.phi])
    assert samples.description.grid.cell_areas() is None


def test_areas_are_those_of_the_sphere_however_it_is_mapped(weather):
    wanted = open_source(weather).description.grid.cell_areas()
    apart = weather.rename_dims(latitude="j", longitude="i").drop_indexes(["latitude", "longitude"])
    north, east = xr.broadcast(apart.latitude, apart.longitude)
    for data in (apart, apart.assign_coords(latitude=north.variable, longitude=east.variable)):
        np.testing.assert_allclose(open_source(data).description.grid.cell_areas(), wanted)


def test_areas_of_a_polar_map_follow_its_scale_and_pass_over_blank_land():
    y, x = np.mgrid[-20:21, -20:21] / 40
    north, east = 90 - 2 * np.degrees(np.arctan(np.hypot(x, y))), np.degrees(np.arctan2(y, x))
    north[:3, :3] = east[:3, :3] = -1
    arrays = {"t": x, "nav_lat": north, "nav_lon": east}
    data = xr.Dataset({name: (("y", "x"), values) for name, values in arrays.items()})
    areas = open_source(data).description.grid.cell_areas()
    stereographic = (1 + x**2 + y**2) ** -2
    np.testing.assert_allclose((areas / areas[20, 20])[3:], stereographic[3:], rtol=0.04)


def test_written_coordinates_have_no_fill_value(tmp_path, region, whole):
    source = open_source(region.assign_coords(x=np.arange(8.0)))
    write_netcdf(tmp_path / "a.nc", source.description, [])
    whole(source).to_netcdf(tmp_path / "b.nc")
    for name in ("a.nc", "b.nc"):
        with netCDF4.Dataset(tmp_path / name) as file:
            assert [n for n, v in file.variables.items() if "_FillValue" in v.ncattrs()] == ["t"]
