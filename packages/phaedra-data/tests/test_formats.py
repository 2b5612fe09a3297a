import pickle
import sys
import zipfile

import h5py
import netCDF4
import numpy as np
import pytest
import scipy.io
import tifffile
import torch
import xarray as xr
import zarr
from PIL import Image

from phaedra_data import DataError, open_source

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


def save_hdf5(path, u):
    with h5py.File(path, "w") as file:
        file.create_dataset("deep/er/u", data=u.astype(">f4"), chunks=(2, 4, 4), compression="gzip")


def save_matlab_hdf5(path, u):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["u"] = u.T
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def named(u):
    return xr.Dataset({"u": (("sample", "x", "y"), u)})


SAVERS = {
    "3.nc": lambda path, u: named(u).to_netcdf(path, format="NETCDF3_CLASSIC"),
    "records.nc": lambda path, u: named(u).to_netcdf(
        path, format="NETCDF3_64BIT", unlimited_dims=["sample"]
    ),
    "4.NC": lambda path, u: named(u).to_netcdf(path),
    "plain.h5": save_hdf5,
    "v2.zarr": lambda path, u: named(u).to_zarr(path, zarr_format=2),
    "v3.zarr": lambda path, u: named(u).to_zarr(path, zarr_format=3),
    "bare.zarr": lambda path, u: zarr.save(str(path), u=u),
    "v5.mat": lambda path, u: scipy.io.savemat(path, {"u": u, "note": "text", "x": np.arange(3)}),
    "struct.mat": lambda path, u: scipy.io.savemat(path, {"run": {"u": u}}),
    "v73.mat": save_matlab_hdf5,
    "u.npy": lambda path, u: np.save(path, np.asfortranarray(u)),
    "packed.npz": lambda path, u: np.savez_compressed(path, u=u, settings={"a": 1}),
    "dict.pt": lambda path, u: torch.save({"u": torch.tensor(u), "epoch": 3}, path),
    "bare.pt": lambda path, u: torch.save(torch.tensor(u), path),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_format_gives_the_same_fields(tmp_path, noise, name):
    u = noise(3, 16, 24)
    SAVERS[name](tmp_path / name, u)
    source = pickle.loads(pickle.dumps(open_source(tmp_path / name)))
    assert source.description.lengths == (1, 1, 1)
    np.testing.assert_array_equal([source.frame(i, 0)[0] for i in range(3)], u)


@pytest.mark.parametrize("name", [name for name in SAVERS if "zarr" not in name])
def test_a_cut_off_file_is_named(tmp_path, noise, name):
    SAVERS[name](tmp_path / name, noise(3, 16, 24))
    cut = tmp_path / f"cut-{name}"
    cut.write_bytes((tmp_path / name).read_bytes()[: -(40 if name.endswith(".nc") else 2000)])
    with pytest.raises(DataError, match=f"cut-{name}.*cut off or corrupt"):
        source = open_source(cut)
        [source.frame(*place) for place in source.frames()]


class Trap:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return open, (str(self.file), "w")


@pytest.mark.parametrize("name", ["trap.pt", "trap.npy"])
def test_pickled_code_never_runs(tmp_path, name):
    trap = Trap(tmp_path / "ran")
    torch.save(trap, tmp_path / name) if name == "trap.pt" else np.save(tmp_path / name, [trap])
    with pytest.raises(DataError, match="could run code"):
        open_source(tmp_path / name)
    assert not trap.file.exists()


@pytest.mark.parametrize("planar", ["contig", "separate"])
def test_a_geotiff_has_bands_coordinates_and_holes(tmp_path, planar):
    bands = np.arange(2 * 6 * 8, dtype="int16").reshape(2, 6, 8)
    keys = (34735, "H", 8, (1, 1, 0, 1, 3072, 0, 1, 32633))
    tags = [
        (33550, "d", 3, (10, 10, 0)),
        (33922, "d", 6, (0, 0, 0, 500, 900, 0)),
        (42113, "s", 0, "50"),
        keys,
    ]
    stored = bands if planar == "separate" else bands.transpose(1, 2, 0)
    tifffile.imwrite(
        tmp_path / "a.tif",
        stored,
        photometric="minisblack",
        planarconfig=planar,
        extratags=tags,
        metadata=None,
    )
    source = open_source(tmp_path / "a.tif")
    np.testing.assert_array_equal(source.frame(0, 0), np.where(bands == 50, np.nan, bands))
    assert [axis.values[:2] for axis in source.description.grid.axes] == [(895, 885), (505, 515)]
    assert source.description.coordinates.crs == "EPSG:32633"


def test_pictures_in_a_folder_are_samples(tmp_path):
    pixels = np.full((6, 8, 4), [10, 20, 30, 255], "uint8")
    Image.fromarray(pixels[..., :3]).save(tmp_path / "cat.JPG", quality=100)
    pixels[0, 0, 3] = 0
    Image.fromarray(pixels).save(tmp_path / "dog.png")
    source = open_source(tmp_path)
    assert source.description.channel_names == ["image@red", "image@green", "image@blue"]
    np.testing.assert_allclose(source.frame(0, 0)[:, 3, 3], [10, 20, 30], atol=2)
    np.testing.assert_array_equal(source.frame(1, 0)[2, 0, :2], [np.nan, 30])


def test_grib_fields_on_two_kinds_of_level(tmp_path):
    eccodes = pytest.importorskip("eccodes")
    with open(tmp_path / "a.grib", "wb") as file:
        for sample, name, value in (
            ("regular_ll_pl_grib2", "t", 250.0),
            ("regular_ll_sfc_grib2", "2t", 290.0),
        ):
            message = eccodes.codes_grib_new_from_samples(sample)
            eccodes.codes_set(message, "shortName", name)
            eccodes.codes_set_values(
                message, np.full(eccodes.codes_get_size(message, "values"), value)
            )
            eccodes.codes_write(message, file)
    source = open_source(tmp_path / "a.grib")
    assert dict(
        zip(source.description.channel_names, source.frame(0, 0).mean((1, 2)), strict=True)
    ) == {"t": 250, "t2m": 290}
    assert [file.name for file in tmp_path.iterdir()] == ["a.grib"]
    (tmp_path / "cut.grib").write_bytes((tmp_path / "a.grib").read_bytes()[:-20])
    with pytest.raises(DataError, match="cut off"):
        open_source(tmp_path / "cut.grib")


def test_a_missing_reader_names_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "cfgrib", None)
    (tmp_path / "a.grib").write_bytes(b"GRIB")
    with pytest.raises(DataError, match=r"pip install \"\.\[grib\]\""):
        open_source(tmp_path / "a.grib")


def test_packing_and_both_kinds_of_fill(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("y", 2), file.createDimension("x", 2)
        packed = file.createVariable("packed", "i2", ("y", "x"), fill_value=-9)
        packed[:] = [[1, 2], [3, -9]]
        packed.scale_factor, packed.add_offset = 0.5, 100.0
        file.createVariable("unwritten", "f4", ("y", "x"))[0] = 7
    expected = [[[100.5, 101], [101.5, np.nan]], [[7, 7], [np.nan, np.nan]]]
    np.testing.assert_array_equal(open_source(tmp_path / "a.nc").frame(0, 0), expected)


def test_files_that_are_no_data_say_so(tmp_path):
    (tmp_path / "empty.nc").touch()
    (tmp_path / "page.nc").write_text("<html>")
    with zipfile.ZipFile(tmp_path / "download.nc", "w") as archive:
        archive.writestr("data.nc", "")
    causes = {
        "empty": "is empty",
        "page": "no known format",
        "download": "zip archive",
        "absent": "does not exist",
    }
    for name, cause in causes.items():
        with pytest.raises(DataError, match=cause):
            open_source(tmp_path / f"{name}.nc")


def test_a_huge_field_is_refused_before_it_is_read(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("u", (200_000, 200_000), "f4", chunks=(64, 64))
    with pytest.raises(DataError, match="limit is 16,384"):
        open_source(tmp_path / "a.h5")
    assert open_source(tmp_path / "a.h5", select={"x": "0:9", "y": "5:9"}).frame(0, 0).shape == (
        1,
        10,
        5,
    )


def test_bad_values_and_grids(series, noise):
    dataset = series([0, 1])
    dataset.u[1, 2, 3] = np.inf
    with pytest.raises(DataError, match=r"u is infinite at index \(time=1, x=2, y=3\)"):
        open_source(dataset).frame(0, 1)
    with pytest.raises(DataError, match="complex"):
        open_source(dataset * 1j)
    with pytest.raises(DataError, match="unstructured"):
        open_source(xr.Dataset({"u": (("time", "ncells"), noise(20, 500))}))
    with pytest.raises(DataError, match="unstructured"):
        open_source(
            xr.Dataset(
                {"u": (("k", "m"), noise(20, 50))}, {"y": ("m", noise(50)), "x": ("m", noise(50))}
            )
        )


def test_a_complex_matlab_array_is_skipped_and_not_cut_to_its_real_part(tmp_path, noise):
    omega = noise(8, 8)
    scipy.io.savemat(
        tmp_path / "a.mat", {"omega": omega, "omega_hat": np.fft.fft2(omega), "Re": 20}
    )
    source = open_source(tmp_path / "a.mat", parameters="Re")
    assert (source.description.channel_names, source.description.parameters) == (
        ["omega"],
        {"Re": (20,)},
    )
    assert "complex" in source.skipped["omega_hat"]


def test_packing_in_plain_hdf5(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["u"] = np.array([[2, 4], [6, -1]], "int16")
        file["u"].attrs.update(scale_factor=[0.5], _FillValue=np.array([-1], "int16"))
    np.testing.assert_array_equal(
        open_source(tmp_path / "a.h5").field(0, 0, "u"), [[1, 2], [3, np.nan]]
    )
