"""What is in a folder is read or named, and what is not read is called by its format's name."""

import io
import tarfile
import zipfile

import h5py
import netCDF4
import numpy as np
import pytest

from phaedra_data import DataError, open_source


def test_every_file_of_a_folder_is_read_or_named(tmp_path, series):
    for i, name in enumerate(["a.nc", "history.00001", "deep/b.nc.7", "a.nc.bak", ".c.nc"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        series([i]).to_netcdf(tmp_path / name, engine="netcdf4")
    others = {"notes.md": b"GRIB, CDF", "plot.png": b"\x89PNG", "deep/t.csv": b"1,2", "v.vti": b"<"}
    for name, content in others.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "old.hdf").write_bytes(b"\x0e\x03\x13\x01\0")
    with zipfile.ZipFile(tmp_path / "download.zip", "w") as archive:
        archive.write(tmp_path / "a.nc")
    source = open_source(tmp_path)
    assert source.description.lengths == (3,)
    assert {file.name for file in source.files} == {"a.nc", "history.00001", "b.nc.7"}
    assert set(source.left_out) == {*others, "old.hdf", "download.zip", "a.nc.bak", ".c.nc"}
    assert "CSV" in source.skipped["deep/t.csv"]


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b"SIMPLE  =                    T", "FITS"),
        (b"\x0e\x03\x13\x01\0\x10", "HDF4"),
        (b"0.25 1.5e3\n-2.0 7.125\n", "text table"),
        (b"PAR1\x15\0", "Parquet"),
        (b"\x1f\x8b\x08\0", "gzip"),
        (b"\x80\x04\x95\0", "pickle"),
        (b'<?xml version="1.0"?>\n<VTKFile type="UnstructuredGrid">', "VTK"),
        (b"# vtk DataFile Version 3.0\nmesh\nASCII\nDATASET POLYDATA\n", "unstructured legacy VTK"),
        (b"\0\1\2\3", "raw binary"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, content, name):
    (tmp_path / "file.dat").write_bytes(content)
    for path in (tmp_path / "file.dat", tmp_path):
        with pytest.raises(DataError, match=name) as refusal:
            open_source(path)
        assert "corrupt" not in str(refusal.value)


def test_an_archive_stays_inside_its_folder(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("../outside.npy"), io.BytesIO())
    with pytest.raises(DataError, match="lies outside"):
        open_source(tmp_path / "a.tar")


@pytest.mark.parametrize(
    ("shape", "dims", "cause"),
    [
        ((10**9, 8, 8), "time,x,y", "limit on frames"),
        ((10**5, 10**5, 8, 8), "sample,time,x,y", "10,000,000,000 frames"),
        ((10**6, 8, 8), "channel,x,y", "1,000,000 channels"),
    ],
)
def test_endless_arrays_are_refused_before_they_are_read(tmp_path, shape, dims, cause):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("u", shape, "f4", chunks=(1,) * (len(shape) - 2) + (8, 8))
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        for dim, size in zip(dims.split(","), shape, strict=True):
            file.createDimension(dim, size)
            file.createVariable(dim, "f8", dim, chunksizes=[8]) if size > 10**6 else None
        file.createVariable("u", "f4", dims.split(","), chunksizes=(1,) * (len(shape) - 2) + (8, 8))
    for name in ("a.h5", "a.nc"):
        with pytest.raises(DataError, match=cause):
            open_source(tmp_path / name, dims=dims)


def test_a_hub_path_goes_to_its_repository_and_revision(tmp_path, monkeypatch):
    import huggingface_hub

    np.save(tmp_path / "u.npy", np.eye(5))
    asked = []

    def download(*names, **options):
        asked.append((*names, *options.values()))
        return tmp_path / "u.npy"

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert open_source("hf://datasets/org/set@refs/pr/3/a/u.npy").frame(0, 0).sum() == 5
    assert asked == [("org/set", "a/u.npy", "dataset", "refs/pr/3")]
    with pytest.raises(DataError, match="hf://datasets/ORG/NAME"):
        open_source("hf://datasets/org")
