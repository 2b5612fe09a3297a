"""Stored numbers that are not the physical values: packing, fills and limits."""

import pickle

import netCDF4
import numpy as np
import pytest
import tifffile
import xarray as xr
import zarr

from phaedra_data import DataError, DataWarning, open_source, write_netcdf

NAN = np.nan


def stored_as(path, values, dtype, **attrs):
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("y", 1), file.createDimension("x", len(values))
        array = file.createVariable("q", dtype, ("y", "x"))
        array.set_auto_maskandscale(False)
        array.setncatts(attrs)
        array[:] = np.array([values], dtype)
    return path


@pytest.mark.parametrize(
    ("dtype", "stored", "attrs", "wanted"),
    [
        ("f4", [-1, 0.1, 0.2, 7], {"valid_range": [0.1, 0.2]}, [NAN, 0.1, 0.2, NAN]),
        ("u1", [0, 100, 101, 255], {"valid_max": 100}, [0, 100, NAN, NAN]),
        ("i2", [-1, 0, 8, 9], {"valid_range": [0, 8], "scale_factor": -0.5}, [NAN, 0, -4, NAN]),
        (
            "i2",
            [-101, -100, 100, 101],
            {"valid_range": [270.0, 290.0], "scale_factor": 0.1, "add_offset": 280.0},
            [NAN, 270, 290, NAN],
        ),
        (
            "u1",
            [0, 250, 251],
            {"valid_range": [0.0, 250.0], "scale_factor": 0.5, "add_offset": -32.0},
            [-32, 93, NAN],
        ),
        ("i2", [5, -7, -3], {"_Unsigned": "true", "valid_range": [0, -6]}, [5, 65529, NAN]),
        ("i2", [1, -32767], {}, [1, NAN]),
        ("u4", [1, 2**32 - 1], {"scale_factor": 2.0}, [2, NAN]),
        ("u1", [1, 255], {}, [1, 255]),
        ("f4", [1, -9999.9], {"CodeMissingValue": "-9999.9"}, [1, NAN]),
        ("i2", [4, -1], {"Slope": 0.5, "Intercept": 1.0, "FillValue": -1}, [3, NAN]),
    ],
)
def test_limits_fills_and_packing(tmp_path, dtype, stored, attrs, wanted):
    source = open_source(stored_as(tmp_path / "a.nc", stored, dtype, **attrs))
    np.testing.assert_allclose(pickle.loads(pickle.dumps(source)).field(0, 0, "q"), [wanted], 1e-6)


def test_a_dataset_that_xarray_unpacked_keeps_its_stored_limits(tmp_path):
    stored_as(tmp_path / "a.nc", [-5, 0, 300], "i2", valid_range=[0, 400], scale_factor=10.0)
    source = open_source(xr.load_dataset(tmp_path / "a.nc"))
    np.testing.assert_array_equal(source.field(0, 0, "q"), [[NAN, 0, 3000]])
    assert source.description.channels[0].non_negative


def test_limits_that_hide_data_are_reported(series):
    data = series([0]).isel(x=[0, 1] * 9).drop_vars("x")
    data["u"] = (data.u + np.arange(18)[:, None]).assign_attrs(valid_max=1)
    with pytest.warns(DataWarning, match="outside its valid range"):
        open_source(data).frame(0, 0)


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize(("fill", "wanted"), [(0, [0, -9999]), (-9999, [0, NAN])])
def test_zarr_zeros_are_values(tmp_path, named, fill, wanted):
    group = zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=2)
    for name, values in (("q", np.array([[0, -9999.0]] * 2)), ("x", np.arange(2.0))):
        array = group.create_array(name, data=values, fill_value=fill)
        array.attrs.update({"_ARRAY_DIMENSIONS": ["y", "x"][-values.ndim :]} if named else {})
    source = open_source(tmp_path / "a.zarr", dims="y,x")
    np.testing.assert_array_equal(source.field(0, 0, "q")[0], wanted)
    assert source.description.grid.axes[1].values == (0, 1)


def test_a_fill_of_zero_that_xarray_was_asked_for_is_a_hole(tmp_path, series):
    data = series([0])
    data.u[0, 0, 0], data.u.encoding = NAN, {"_FillValue": 0}
    data.to_zarr(tmp_path / "a.zarr", zarr_format=2)
    np.testing.assert_array_equal(open_source(tmp_path / "a.zarr").frame(0, 0), data.u)


def test_odim_quantities_inherit_their_packing_and_join_in_time(tmp_path, save_hdf5):
    counts = np.array([[0, 10], [255, 100]], "u1")
    where = {"projdef": "+proj=laea +lat_0=55 +lon_0=10 +ellps=WGS84", "UL_lon": 10, "UL_lat": 55}
    for name, clock in (("b", "235500"), ("a", "235000")):
        attrs = {
            "what": {"object": "COMP", "date": "20240601", "time": clock},
            "where": where | {"xscale": 2000.0, "yscale": 1000.0},
            "dataset1/what": {"gain": 0.5, "offset": -32.0, "nodata": 255.0, "undetect": 0.0},
            "dataset1/data1/what": {"quantity": "DBZH"},
            "dataset1/data2/what": {"quantity": "VRAD", "gain": 1.0},
            "dataset2/what": {"quantity": "RATE", "nodata": -9999000.0, "undetect": -8888000.0},
        }
        arrays = dict.fromkeys(("dataset1/data1/data", "dataset1/data2/data"), counts)
        arrays |= {"dataset2/data1/data": np.array([[-8888000, 0.4], [-9999000, 2]])}
        save_hdf5(tmp_path / f"{name}.h5", arrays | {"dataset2/quality1/data": counts}, attrs)
    source = open_source(tmp_path)
    description = source.description
    assert (description.channel_names, description.time_step) == (["DBZH", "VRAD", "RATE"], 300)
    wanted = [[[-32, -27], [NAN, 18]], [[NAN, -22], [NAN, 68]], [[0, 0.4], [NAN, 2]]]
    np.testing.assert_array_equal(source.frame(0, 1), wanted)
    places = [axis.values for axis in description.grid.axes]
    np.testing.assert_allclose(places, [[-500, -1500], [1000, 3000]], atol=0.01)
    assert source.left_out == ["dataset2/quality1"]


@pytest.mark.parametrize("formula", ["GEO=0.5*PV+-31.5", "GEO = 0.500000 * PV - 31.5", "GEO=10^PV"])
def test_knmi_calibration(tmp_path, save_hdf5, formula):
    calibration = {"calibration_formulas": formula, "calibration_out_of_image": [255]}
    attrs = {"image1/calibration": calibration}
    attrs["overview"] = {"product_datetime_end": "03-OCT-2020;07:05:00.000"}
    file = save_hdf5(tmp_path / "a.h5", {"image1/image_data": np.uint8([[1, 255]] * 2)}, attrs)
    if "^" in formula:
        with pytest.raises(DataError, match="not linear"):
            open_source(file)
    else:
        np.testing.assert_array_equal(open_source(file).frame(0, 0)[0, 0], [-31, NAN])
        assert open_source(file).description.coordinates.time == np.datetime64("2020-10-03T07:05")


def save_geotiff(path, pixels, epsg=32631, left=0, turn=0, extra=()):
    matrix = (10, turn, 0, left, turn, -10, 0, 900, 0, 0, 0, 0, 0, 0, 0, 1)
    keys = (1, 1, 0, 1, 2048 if epsg == 4326 else 3072, 0, 1, epsg)
    tags = [(34264, "d", 16, matrix), (34735, "H", 8, keys), *extra]
    layout = "contig" if pixels.ndim == 3 else None
    tifffile.imwrite(path, pixels, photometric="minisblack", planarconfig=layout, extratags=tags)
    return path


def test_each_band_of_a_geotiff_has_its_own_packing(tmp_path):
    items = [("scale", 0, 2), ("offset", 0, 1), ("scale", 1, 0.5), ("unittype", 0, "K")]
    items += [("unittype", 1, "K")]
    text = "".join(f'<Item role="{r}" sample="{s}" name="N">{v}</Item>' for r, s, v in items)
    tags = [(42112, "s", 0, f"<GDALMetadata>{text}</GDALMetadata>"), (42113, "s", 0, "0")]
    pixels = np.arange(24, dtype="u2").reshape(3, 4, 2)
    source = open_source(save_geotiff(tmp_path / "a.tif", pixels, extra=tags))
    wanted = [np.where(pixels[..., 0], 2 * pixels[..., 0] + 1, NAN), pixels[..., 1] / 2]
    np.testing.assert_array_equal(source.frame(0, 0), wanted)
    assert source.description.units("image@1") == "K"


def test_a_geotiff_is_written_with_its_projection(tmp_path, noise):
    import pyproj

    source = open_source(save_geotiff(tmp_path / "a.tif", noise(4, 5), turn=3))
    write_netcdf(tmp_path / "a.nc", source.description, [])
    written = xr.load_dataset(tmp_path / "a.nc")
    mapping = written[written.image.grid_mapping].attrs
    assert pyproj.CRS.from_cf(mapping).to_epsg() == 32631
    assert [float(number) for number in mapping["GeoTransform"].split()] == [0, 10, 3, 900, 3, -10]
    unknown = open_source(save_geotiff(tmp_path / "b.tif", noise(4, 5), epsg=32767))
    assert "crs" not in unknown.description.coordinates.attrs


def test_tiles_keep_their_own_projections_and_do_not_join_in_time(tmp_path, noise, whole):
    for epsg in (32631, 32632):
        save_geotiff(tmp_path / f"{epsg}.tif", noise(4, 5), epsg)
    written = whole(open_source(tmp_path))
    assert written.tile_crs.values.tolist() == ["EPSG:32631", "EPSG:32632"]
    assert "crs" not in written.attrs and "grid_mapping" not in written.image.attrs
    with pytest.raises(DataError, match="different map projections"):
        open_source(tmp_path, join="time")
