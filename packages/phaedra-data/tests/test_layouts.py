"""Small files in the layouts that the public datasets document."""

import json
import shutil
import tarfile

import numpy as np
import pytest
import scipy.io
import xarray as xr

from phaedra_data import DataError, DataWarning, open_source, split_source
from phaedra_data.statistics.published import (
    PDEGYM_STATISTICS,
    completed_statistics,
    read_statistics,
)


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


def test_the_well(tmp_path, noise, save_hdf5):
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


def test_pdebench_compressible_has_one_time_too_many(tmp_path, noise, save_hdf5):
    arrays = {name: noise(2, 3, 6, 6) for name in ("density", "pressure", "Vx", "Vy")}
    arrays |= {
        "x-coordinate": np.arange(6),
        "y-coordinate": np.arange(6),
        "t-coordinate": np.arange(4) / 4,
    }
    source = open_source(save_hdf5(tmp_path / "a.hdf5", arrays))
    assert source.description.times(1).tolist() == [0, 0.25, 0.5]
    np.testing.assert_array_equal(source.field(1, 2, "Vy"), arrays["Vy"][1, 2])


def test_pdebench_groups_are_samples(tmp_path, noise, save_hdf5):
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
def test_pdebench_darcy_and_incompressible(tmp_path, noise, shapes, channels, lengths, save_hdf5):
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


def gym(name, *shape, **attrs):
    dims = ("sample", "time", "channel")[: len(shape) - 2]
    return xr.Dataset({name: ((*dims, "x", "y"), np.zeros(shape, "f4"))}, attrs=attrs)


@pytest.mark.parametrize(
    ("path", "data", "layout"),
    [
        ("CE-RM", gym("solution", 1, 2, 5, 6, 6), "PDEgym"),
        (
            "datasets--camlab-ethz--Wave-Gauss/snapshots/1f/solution_0",
            gym("solution", 1, 3, 6, 6),
            "PDEgym",
        ),
        ("renamed", gym("velocity", 1, 21, 2, 128, 128), "PDEgym"),
        ("plate", gym("solution", 1, 21, 128, 128, title="A plate"), None),
        ("run", gym("data", 1, 21, 5, 64, 64), None),
        ("data_0", gym("data", 1, 21, 5, 6, 6, license="MIT"), None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_pdegym_needs_its_name_or_its_size(tmp_path, save, path, data, layout):
    (array,) = data.values()
    save(tmp_path, **{path: data})
    assert open_source(tmp_path).layout == open_source(tmp_path, dims=array.dims).layout == layout


@pytest.mark.parametrize(("assembled", "left_out"), [(4, 3), (2, 1)])
def test_pdegym_chunks_beside_their_assembly_count_once(tmp_path, save, assembled, left_out):
    speed = gym("c", 4, 6, 6)
    files = {"solution_0": gym("solution", 2, 3, 6, 6), "solution_1": gym("solution", 2, 3, 6, 6)}
    files |= {
        "c_0": speed,
        "Wave-Layer": gym("solution", assembled, 3, 6, 6).assign(c=speed.c[:assembled]),
    }
    source = open_source(save(tmp_path / "Wave-Layer", **files))
    assert (len(source.description.lengths), len(source.left_out)) == (4, left_out)


def test_pdegym_helmholtz(tmp_path, noise, save_hdf5):
    a = noise(11, 128, 128)
    groups = [{"a": a[i], "bc": i / 4, "u": -a[i]} for i in range(11)]
    arrays = {f"Sample_{i}/{n}": v for i, group in enumerate(groups) for n, v in group.items()}
    source = open_source(save_hdf5(tmp_path / "Helmholtz.h5", arrays))
    assert (source.layout, source.description.parameters["bc"][10]) == ("PDEgym", 2.5)
    np.testing.assert_array_equal(source.frame(2, 0), [a[2], -a[2]])


def test_published_statistics_are_completed_and_checked(tmp_path, save):
    data = gym("data", 1, 2, 5, 6, 6)
    data["data"][:, 1, 4] = 4
    source = open_source(save(tmp_path, data_0=data))
    with pytest.warns(DataWarning, match="lack E"):
        assert completed_statistics(source, PDEGYM_STATISTICS["CE-KH"])["E"] == (2, 2)
    other = open_source(data.assign_attrs(source_dataset="/data/CEU_2D_GaussLowRes.nc"))
    with pytest.raises(DataError, match="statistics='CE-Gauss'"):
        completed_statistics(other, PDEGYM_STATISTICS["CE-KH"])


@pytest.mark.parametrize("space", [("x",), ("log_r", "theta", "phi")])
def test_the_well_in_other_ranks_with_times_for_each_sample(tmp_path, noise, save_hdf5, space):
    rank, sides = len(space), (4, 5, 6)[: len(space)]
    velocity, stress = noise(2, 3, *sides, rank), noise(2, 3, *sides, rank**2)
    arrays = {f"dimensions/{dim}": np.arange(n) for dim, n in zip(space, sides, strict=True)}
    arrays |= {"t1_fields/v": velocity, "t2_fields/S": stress}
    attrs = {"/": {"n_spatial_dims": rank}, "dimensions": {"spatial_dims": space}}
    attrs |= {"t1_fields": {"field_names": ["v"]}, "t2_fields": {"field_names": ["S"]}}
    for i in range(2):
        times = {"dimensions/time": 3 * i + np.array([[0, 1, 2], [10, 11, 12]])}
        save_hdf5(tmp_path / f"{i}.hdf5", arrays | times, attrs)
    with pytest.raises(DataError, match=f"rank={rank}"):
        open_source(tmp_path)
    source = open_source(tmp_path, rank=rank)
    assert [source.description.times(i)[0] for i in range(4)] == [0, 10, 3, 13]
    wanted = np.moveaxis(np.concatenate([velocity, stress], -1)[1, 2], -1, 0)
    np.testing.assert_array_equal(source.frame(3, 2), wanted)
    listed = {"v": list(range(rank)), "S": np.arange(rank**2).reshape(rank, rank).tolist()}
    (tmp_path / "stats.yaml").write_text(json.dumps({"mean": listed, "std": listed}))
    statistics = source.with_statistics(
        read_statistics(tmp_path / "stats.yaml")
    ).description.statistics
    assert [mean for mean, _ in statistics.values()] == [*range(rank), *range(rank**2)]


@pytest.mark.parametrize(
    ("name", "fields", "rank"),
    [
        ("1D_Burgers_Sols_Nu0.01.hdf5", ["tensor"], 1),
        ("1D_CFD_Rand_periodic_Train.hdf5", ["Vx", "density", "pressure"], 1),
        ("3D_CFD_Turb_periodic_Train.hdf5", ["Vx", "Vy", "Vz", "density", "pressure"], 3),
    ],
)
def test_pdebench_lines_and_volumes(tmp_path, noise, save_hdf5, name, fields, rank):
    arrays = {field: noise(2, 3, *[5] * rank) for field in fields}
    axes = {f"{dim}-coordinate": np.arange(5) for dim in "xyz"[:rank]}
    file = save_hdf5(tmp_path / name, arrays | axes | {"t-coordinate": np.arange(4) / 2})
    with pytest.raises(DataError, match=f"rank={rank}"):
        open_source(file)
    source = open_source(file, rank=rank)
    assert (source.description.grid.periodic, source.description.time_step) == ((True,) * rank, 0.5)
    assert sorted(source.description.channel_names) == fields
    np.testing.assert_array_equal(source.field(1, 2, fields[0]), arrays[fields[0]][1, 2])


def test_pdebench_diffusion_sorption(tmp_path, noise, save_hdf5):
    data, grid = noise(2, 4, 9, 1), {"x": np.arange(9), "t": np.arange(4)}
    arrays = {f"{i:04}/grid/{name}": values for i in range(2) for name, values in grid.items()}
    file = save_hdf5(tmp_path / "a.h5", arrays | {f"{i:04}/data": data[i] for i in range(2)})
    np.testing.assert_array_equal(open_source(file, rank=1).frame(1, 3), data[1, 3].T)


@pytest.mark.parametrize(
    ("name", "fields", "shape", "periodic"),
    [
        ("Sod1.hdf5", ["Vx", "density", "pressure"], (4, 9), False),
        ("OTVortex.hdf5", ["Vx", "Vy", "density", "pressure"], (5, 5, 5), True),
        ("ReacDiff_react_Nu0.5_Rho1.0.hdf5", ["tensor"], (4, 9), True),
    ],
)
def test_pdebench_single_runs(tmp_path, noise, save_hdf5, name, fields, shape, periodic):
    arrays, rank = {field: noise(*shape) for field in fields}, len(shape) - 1
    axes = {f"{dim}-coordinate": np.arange(n) for dim, n in zip("xy", shape[1:], strict=False)}
    axes["t-coordinate"] = np.arange(shape[0] + 1) / 2
    source = open_source(save_hdf5(tmp_path / name, arrays | axes), rank=rank)
    assert (source.description.lengths, source.description.time_step) == (shape[:1], 0.5)
    assert source.description.grid.periodic == (periodic,) * rank
    np.testing.assert_array_equal(source.frame(0, 3), [values[3] for values in arrays.values()])


def test_the_wells_planet_is_a_sphere(tmp_path, noise, save_hdf5):
    edges = np.linspace(np.pi, 0, 7)
    axes = {"time": [0, 1], "theta": (edges[1:] + edges[:-1]) / 2, "phi": np.arange(8) * np.pi / 4}
    arrays = {f"dimensions/{dim}": values for dim, values in axes.items()}
    attrs = {"/": {"n_spatial_dims": 2}, "dimensions": {"spatial_dims": ["theta", "phi"]}}
    arrays["t0_fields/height"], attrs["t0_fields"] = noise(1, 2, 6, 8), {"field_names": ["height"]}
    grid = open_source(save_hdf5(tmp_path / "a.hdf5", arrays, attrs)).description.grid
    np.testing.assert_allclose(grid.cell_areas(), np.diff(np.cos(edges))[:, None])


def test_an_odim_composite_may_keep_its_scale_with_its_dataset(tmp_path, save_hdf5):
    attrs = {
        "where": {"projdef": "+proj=laea +lat_0=55 +lon_0=10", "UL_lon": 10, "UL_lat": 55},
        "dataset1/where": {"xscale": 2000.0, "yscale": 1000.0},
        "dataset1/what": {"quantity": "RATE"},
    }
    file = save_hdf5(tmp_path / "a.h5", {"dataset1/data1/data": np.eye(2)}, attrs)
    places = [axis.values for axis in open_source(file).description.grid.axes]
    np.testing.assert_allclose(places, [[-500, -1500], [1000, 3000]], atol=0.01)
