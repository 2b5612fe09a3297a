"""Small files in the layouts that the public datasets document."""

import shutil
import tarfile

import h5py
import numpy as np
import pytest
import scipy.io
import xarray as xr

from phaedra_data import open_source, split_source


def save_hdf5(path, arrays, attrs=()):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file[name] = values
        for name, own in dict(attrs).items():
            (file[name] if name in file else file.create_group(name)).attrs.update(own)
    return path


def test_pdegym_chunks_join_in_numeric_order_and_keep_their_test_set(tmp_path, noise):
    data = noise(11, 40, 2, 5, 6, 6)
    for i, chunk in enumerate(data):
        xr.Dataset({"data": (("sample", "time", "channel", "x", "y"), chunk)}).to_netcdf(
            tmp_path / f"data_{i}.nc"
        )
    source = open_source(tmp_path, variables="rho,p")
    assert (source.layout, source.description.channel_names) == ("PDEgym", ["rho", "p"])
    assert source.description.grid.periodic == (True, True)
    assert [len(spans) for spans in split_source(source.description).values()] == [80, 120, 240]
    np.testing.assert_array_equal(source.frame(439, 1), data[10, 39, 1, [0, 3]])


def test_pdegym_wave_speed_covers_all_chunks(tmp_path, noise):
    u, c = noise(2, 3, 4, 6, 6), noise(6, 6, 6)
    xr.Dataset({"c": (("sample", "x", "y"), c)}).to_netcdf(tmp_path / "c_0.nc")
    for i in range(2):
        xr.Dataset({"solution": (("sample", "time", "x", "y"), u[i])}).to_netcdf(
            tmp_path / f"solution_{i}.nc"
        )
    np.testing.assert_array_equal(open_source(tmp_path).frame(4, 2), [c[4], u[1, 1, 2]])


def test_pdegym_airfoil(tmp_path, noise):
    solution = noise(3, 2, 6, 6)
    solution[:, 0] = solution[:, 0] > 0
    xr.Dataset({"solution": (("sample", "channel", "x", "y"), solution)}).to_netcdf(
        tmp_path / "SE-AF.nc"
    )
    assert open_source(tmp_path).description.channel_names == ["mask", "rho"]
    masked = open_source(tmp_path, mask="mask")
    np.testing.assert_array_equal(
        masked.frame(1, 0), [np.where(solution[1, 0], np.nan, solution[1, 1])]
    )


def test_the_well(tmp_path, noise):
    arrays = {
        "dimensions/time": np.arange(3.0),
        "dimensions/x": np.arange(6.0),
        "dimensions/y": np.arange(8.0),
    }
    arrays |= {
        "t0_fields/density": noise(2, 3, 6, 8),
        "t0_fields/depth": noise(6),
        "t0_fields/slope": noise(2, 1, 8),
    }
    arrays |= {
        "t1_fields/momentum": noise(2, 3, 6, 8, 2),
        "t2_fields/D": noise(2, 3, 6, 8, 2, 2),
        "scalars/Re": 50.0,
    }
    fixed = {"sample_varying": False, "time_varying": False}
    attrs = {
        "/": {"n_spatial_dims": 2, "simulation_parameters": ["Re"]},
        "dimensions": {"spatial_dims": ["x", "y"]},
        "t0_fields": {"field_names": ["density", "depth", "slope"]},
        "t1_fields": {"field_names": ["momentum"]},
        "t2_fields": {"field_names": ["D"]},
        "scalars": {"field_names": ["Re"]},
        "scalars/Re": fixed,
        "t0_fields/depth": fixed | {"dim_varying": [True, False]},
        "t0_fields/slope": {"time_varying": False, "dim_varying": [False, True]},
        "boundary_conditions/x": {"bc_type": "PERIODIC", "associated_dims": "x"},
        "boundary_conditions/y": {"bc_type": "wall", "associated_dims": ["y"]},
    }
    for split in ("train", "valid"):
        save_hdf5(tmp_path / "data" / split / "a.hdf5", arrays, attrs)
    source = open_source(tmp_path)
    description = source.description
    assert description.channel_names == [
        "density",
        "depth",
        "slope",
        "momentum_x",
        "momentum_y",
        "D_xx",
        "D_xy",
        "D_yx",
        "D_yy",
    ]
    assert description.own_splits == ("train", "train", "validation", "validation")
    assert (description.grid.periodic, description.parameters) == ((True, False), {"Re": (50,) * 4})
    frame = source.frame(3, 2)
    np.testing.assert_array_equal(frame[1, :, 5], arrays["t0_fields/depth"])
    np.testing.assert_array_equal(frame[2, 4], arrays["t0_fields/slope"][1, 0])
    np.testing.assert_array_equal(frame[6], arrays["t2_fields/D"][1, 2, :, :, 0, 1])


def test_pdebench_compressible_has_one_time_too_many(tmp_path, noise):
    arrays = {name: noise(2, 3, 6, 6) for name in ("density", "pressure", "Vx", "Vy")}
    arrays |= {
        "x-coordinate": np.arange(6),
        "y-coordinate": np.arange(6),
        "t-coordinate": np.arange(4) / 4,
    }
    source = open_source(save_hdf5(tmp_path / "a.hdf5", arrays))
    assert source.description.times(1).tolist() == [0, 0.25, 0.5]
    np.testing.assert_array_equal(source.field(1, 2, "Vy"), arrays["Vy"][1, 2])


def test_pdebench_groups_are_samples(tmp_path, noise):
    data, grid = noise(3, 4, 6, 6, 2), {"x": np.arange(6), "y": np.arange(6), "t": np.arange(4) / 2}
    arrays = {f"{i:04}/data": data[i] for i in range(3)}
    arrays |= {f"{i:04}/grid/{name}": values for i in range(3) for name, values in grid.items()}
    source = open_source(save_hdf5(tmp_path / "a.h5", arrays))
    assert (source.description.lengths, source.description.time_step) == ((4, 4, 4), 0.5)
    np.testing.assert_array_equal(source.field(2, 1, "data@1"), data[2, 1, ..., 1])


@pytest.mark.parametrize(
    ("shapes", "channels", "lengths"),
    [
        ({"nu": (3, 6, 6), "tensor": (3, 1, 6, 6)}, ["nu", "tensor"], (1, 1, 1)),
        (
            {"velocity": (2, 4, 6, 6, 2), "particles": (2, 4, 6, 6, 1), "force": (2, 6, 6, 2)},
            ["force@x", "force@y", "particles", "velocity@x", "velocity@y"],
            (4, 4),
        ),
    ],
)
def test_pdebench_darcy_and_incompressible(tmp_path, noise, shapes, channels, lengths):
    arrays = {name: noise(*shape) for name, shape in shapes.items()} | {
        "t": np.tile(np.arange(4.0), (2, 1))
    }
    description = open_source(save_hdf5(tmp_path / "a.h5", arrays)).description
    assert (sorted(description.channel_names), description.lengths) == (channels, lengths)


def test_fno_files_start_with_a(tmp_path, noise):
    a, u = noise(3, 8, 8), noise(3, 8, 8, 4)
    scipy.io.savemat(tmp_path / "ns.mat", {"a": a, "u": u, "t": np.arange(1.0, 5)[None]})
    source = open_source(tmp_path / "ns.mat")
    assert source.description.times(0).tolist() == [0, 1, 2, 3, 4]
    np.testing.assert_array_equal(
        [source.field(2, t, "u") for t in (0, 1, 4)], [a[2], u[2, ..., 0], u[2, ..., 3]]
    )


def test_weatherbench_goes_by_dimension_names(tmp_path, weather):
    weather.transpose("time", "level", "longitude", "latitude").to_zarr(
        tmp_path / "era5.zarr", zarr_format=2
    )
    source = open_source(tmp_path / "era5.zarr")
    assert (source.description.grid.periodic, source.description.time_step) == (
        (True, False),
        6 * 3600,
    )
    np.testing.assert_array_equal(source.field(0, 7, "t@850"), weather.t[7, 1].T)


def test_terramesh_tiles_of_other_places_are_samples(tmp_path, noise):
    bands = noise(2, 1, 2, 6, 6)
    with tarfile.open(tmp_path / "shard.tar", "w") as shard:
        for i in range(2):
            coords = {"time": [np.datetime64(f"202{i}-01-01", "ns")], "band": ["B02", "B03"]}
            coords |= {"x": np.arange(6) + 100 * i, "y": np.arange(6)}
            xr.Dataset({"bands": (("time", "band", "y", "x"), bands[i])}, coords).to_zarr(
                tmp_path / str(i), zarr_format=2
            )
            shard.add(
                shutil.make_archive(tmp_path / f"{i}.zarr", "zip", tmp_path / str(i)),
                f"{i}.zarr.zip",
            )
    source = open_source(tmp_path / "shard.tar")
    assert (source.layout, source.description.lengths) == ("TerraMesh", (1, 1))
    assert source.description.coordinates.tile_x[1, 0] == 100
    np.testing.assert_array_equal(source.field(1, 0, "bands@B03"), bands[1, 0, 1])
