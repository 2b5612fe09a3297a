"""Meshes are read onto a grid and written back, tested on fields that are known everywhere."""

import pickle

import h5py
import numpy as np
import pytest
import xarray as xr
from scipy.spatial import Delaunay, SphericalVoronoi

from phaedra_data import DataError, Description, open_source
from phaedra_data.export import paraview
from phaedra_data.ingest.regrid.loss import regridding_loss

vtk = pytest.importorskip("vtkmodules.all")
support = pytest.importorskip("vtkmodules.util.numpy_support")


def linear(p):
    return 2 * p[..., 0] - 3 * p[..., 1] + 0.5 * p[..., 2] + 1


def holed(count=24, radius=0.2, seed=0):
    """Triangles in the unit square, around a round hole."""
    side = np.linspace(0, 1, count)
    points = np.stack(np.meshgrid(side, side), -1).reshape(-1, 2)
    inner = ((points > 0) & (points < 1)).all(1)
    points[inner] += np.random.default_rng(seed).uniform(-0.25, 0.25, (inner.sum(), 2)) / count
    turn = np.linspace(0, 2 * np.pi, 2 * count, endpoint=False)
    ring = 0.5 + radius * np.column_stack([np.cos(turn), np.sin(turn)])
    points = np.vstack([points[np.hypot(*(points - 0.5).T) > radius + 0.4 / count], ring])
    cells = Delaunay(points).simplices
    cells = cells[(cells < len(points) - len(ring)).any(1)]
    return np.column_stack([points, np.zeros(len(points))]), cells


def boxes(nx, ny, nz):
    """Hexahedra in the unit cube."""
    sides = [np.linspace(0, 1, n + 1) for n in (nx, ny, nz)]
    points = np.stack(np.meshgrid(*sides, indexing="ij"), -1)
    number = np.arange(points[..., 0].size).reshape(points.shape[:3])
    square = [(0, 0), (1, 0), (1, 1), (0, 1)]
    corners = [number[i : nx + i, j : ny + j, k : nz + k] for k in (0, 1) for i, j in square]
    return points.reshape(-1, 3), np.stack(corners, -1).reshape(-1, 8)


def as_vtk(points, cells, on_nodes=(), on_cells=(), kind=None):
    grid, table = vtk.vtkUnstructuredGrid(), vtk.vtkCellArray()
    grid.SetPoints(vtk.vtkPoints())
    grid.GetPoints().SetData(support.numpy_to_vtk(points, deep=True))
    table.SetData(cells.shape[1], support.numpy_to_vtkIdTypeArray(cells.astype("i8").ravel(), True))
    grid.SetCells(kind or {3: 5, 4: 10, 8: 12}[cells.shape[1]], table)
    for holder, arrays in ((grid.GetPointData(), on_nodes), (grid.GetCellData(), on_cells)):
        for name, values in dict(arrays).items():
            array = support.numpy_to_vtk(values, deep=True)
            array.SetName(name)
            holder.AddArray(array)
    return grid


def write(path, *mesh, **arrays):
    kinds = {".vtu": "XMLUnstructuredGrid", ".vtk": "UnstructuredGrid", ".vtkhdf": "HDF"}
    writer = getattr(vtk, f"vtk{kinds[path.suffix]}Writer")()
    path.parent.mkdir(exist_ok=True)
    writer.SetFileName(str(path))
    writer.SetInputData(as_vtk(*mesh, **arrays))
    writer.Write()
    return path


def index(path, files):
    rows = "".join(f'<DataSet timestep="{i / 2}" file="{f.name}"/>' for i, f in enumerate(files))
    path.write_text(f'<VTKFile type="Collection"><Collection>{rows}</Collection></VTKFile>')
    return path


def grid_points(source):
    axes = [axis.values for axis in source.description.grid.axes]
    return np.stack(np.broadcast_arrays(*np.meshgrid(*axes, indexing="ij"), 0)[:3], -1)


@pytest.mark.parametrize("suffix", [".vtu", ".vtk", ".vtkhdf"])
@pytest.mark.parametrize("regrid", [None, 12, "70x50"])
def test_nodes_go_to_a_grid_with_a_hole_and_back(tmp_path, whole, suffix, regrid):
    points, cells = holed()
    file = write(tmp_path / f"a{suffix}", points, cells, on_nodes={"u": linear(points)})
    source = pickle.loads(pickle.dumps(open_source(file, regrid=regrid)))
    field, places = source.field(0, 0, "u"), grid_points(source)
    radii = np.linalg.norm(places[..., :2] - 0.5, axis=-1)
    assert np.isnan(field[radii < 0.199]).all()
    np.testing.assert_allclose(field[radii > 0.2], linear(places)[radii > 0.2], atol=1e-4)
    back = whole(source)
    np.testing.assert_allclose(back.u, linear(points), atol=1e-4)
    np.testing.assert_allclose(np.column_stack([back.x, back.y]), points[:, :2], atol=1e-5)


def test_a_series_has_fields_on_nodes_and_on_cells(tmp_path, whole):
    points, cells = holed()
    middles = points[cells].mean(1)
    zone = (middles[:, 0] > 0.5).astype("i4") * 7
    files = [
        write(
            tmp_path / f"{name}.vtu", points, cells, on_nodes={"v": points * i}, on_cells=of_cells
        )
        for i, name in enumerate("cab", 1)
        for of_cells in [{"p": linear(middles) + i, "zone": zone}]
    ]
    for data in (index(tmp_path / "run.pvd", files), tmp_path):
        source = open_source(data)
        assert source.description.times(0).tolist() == [0, 0.5, 1]
        errors = source.field(0, 2, "p") - linear(grid_points(source)) - 3
        # No value leaves the range of the cells around it, which costs up to one cell's rise.
        assert np.nanmedian(abs(errors)) < 1e-5 and np.nanmax(abs(errors)) < np.hypot(2, 3) / 24
        assert set(np.unique(np.nan_to_num(source.field(0, 0, "zone")))) == {0, 7}
    back = whole(source)
    assert (back.p.dims, back.v_y.dims) == (("time", "cell"), ("time", "node"))
    np.testing.assert_allclose(back.v_y[1], 2 * points[:, 1], atol=1e-4)
    np.testing.assert_allclose(back.cell_x, middles[:, 0])
    assert abs(back.p[0] - linear(middles) - 1).max() < 0.06


@pytest.mark.parametrize("solid", ["hexahedra", "tetrahedra"])
def test_a_volume_is_read_as_one(tmp_path, whole, solid):
    points, cells = boxes(6, 5, 4)
    if solid == "tetrahedra":
        points += np.random.default_rng(0).uniform(-0.03, 0.03, points.shape) * (points % 1 > 0)
        cells = Delaunay(points).simplices
    source = open_source(write(tmp_path / "a.vtu", points, cells, on_nodes={"u": linear(points)}))
    np.testing.assert_allclose(source.field(0, 0, "u"), linear(grid_points(source)), atol=1e-4)
    np.testing.assert_allclose(whole(source).u, linear(points), atol=1e-4)


def test_a_coarser_grid_takes_the_means_of_a_meshs_cells(tmp_path, noise):
    values = noise(12 * 8)
    file = write(tmp_path / "a.vtu", *boxes(12, 8, 1), on_cells={"p": values})
    np.testing.assert_allclose(open_source(file).field(0, 0, "p").ravel(), values, atol=1e-6)
    means = values.reshape(3, 4, 2, 4).mean((1, 3))
    np.testing.assert_allclose(open_source(file, regrid="3x2").field(0, 0, "p"), means, atol=1e-6)


def test_runs_have_their_own_meshes_and_a_distance_to_the_wall(tmp_path, whole):
    meshes = [holed(radius=radius) for radius in (0.1, 0.3)]
    for i, (points, cells) in enumerate(meshes):
        write(tmp_path / f"runs/shape_{i}.vtu", points, cells, on_nodes={"u": linear(points)})
    source = open_source(tmp_path / "runs")
    assert source.description.lengths == (1, 1) and source.description.time_dim is None
    source.description.save(tmp_path)
    loaded, back = Description.load(tmp_path), whole(source)
    for i, ((points, _), radius) in enumerate(zip(meshes, (0.1, 0.3), strict=True)):
        distances = np.hypot(*(points[:, :2] - 0.5).T) - radius
        np.testing.assert_allclose(source.own_field(i, 0, "wall_distance"), distances, atol=3e-3)
        again = loaded.at_own_points(loaded.channels[0], i, source.field(i, 0, "u"))
        np.testing.assert_allclose(again, linear(points), atol=1e-4)
        np.testing.assert_allclose(back.x[i, : len(points)], points[:, 0])
    assert back.u[1, len(points) :].isnull().all()


def test_a_mesh_that_moves_is_refused(tmp_path):
    meshes = [holed(seed=seed) for seed in (0, 1)]
    files = [
        write(tmp_path / f"{i}.vtu", points, cells, on_nodes={"u": linear(points)})
        for i, (points, cells) in enumerate(meshes)
    ]
    with pytest.raises(DataError, match="moves or adapts"):
        open_source(index(tmp_path / "run.pvd", files))


def graded(path, smallest):
    """Rings that grow from a small body, with a field that varies as much in each."""
    radii, turn = np.geomspace(smallest, 1, 40)[:, None], np.linspace(0, 2 * np.pi, 25)[:-1]
    points = np.stack(np.broadcast_arrays(radii * np.cos(turn), radii * np.sin(turn), 0.0), -1)
    number = np.arange(40 * 24).reshape(40, 24)
    beside = np.roll(number, -1, 1)
    cells = np.stack([number[:-1], number[1:], beside[1:], beside[:-1]], -1).reshape(-1, 4)
    u = (np.sin(2 * np.log(radii)) + np.cos(turn)).ravel()
    return write(path, points.reshape(-1, 3), cells, on_nodes={"u": u}, kind=9)


def test_the_grid_is_refined_until_it_keeps_a_graded_mesh(tmp_path, monkeypatch):
    monkeypatch.setattr("phaedra_data.core.limits.MAX_CHOSEN_POINTS", 2**17)
    source = open_source(graded(tmp_path / "a.vtu", 0.02))
    assert regridding_loss(source)["u"] < 5 < regridding_loss(source.reopen(regrid=62))["u"]
    assert not source.description.regridding.too_graded
    assert open_source(graded(tmp_path / "b.vtu", 1e-5)).description.regridding.too_graded
    part = open_source(tmp_path / "a.vtu", select={"x": "0:0.5"}).description.grid.axes[0]
    assert (part.values[0], part.values[-1]) == (0, 0.5)


def test_bad_meshes_are_refused_by_their_cause(tmp_path):
    points, cells = holed()
    text = write(tmp_path / "a.vtu", points, cells, on_nodes={"u": linear(points)}).read_text()
    stated = f'NumberOfPoints="{len(points)}"'
    (tmp_path / "huge.vtu").write_text(text.replace(stated, f'NumberOfPoints="{10**10}"'))
    (tmp_path / "cut.vtu").write_text(text[: len(text) // 2])
    points[:, 2] = points[:, 0] ** 2
    write(tmp_path / "bent.vtu", points, cells, on_nodes={"u": linear(points)})
    for name, cause in {"huge": "limit", "cut": "could not be read", "bent": "curved"}.items():
        with pytest.raises(DataError, match=cause):
            open_source(tmp_path / f"{name}.vtu")


def test_an_xdmf_series_that_includes_its_mesh(tmp_path, whole):
    points, cells = holed()
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update({"points": points[:, :2], "cells": cells})
        file.update({f"u{i}": linear(points)[:, None] + i for i in range(3)})

    def item(name, shape, kind="Float"):
        form = f'NumberType="{kind}" Precision="8" Format="HDF"'
        return f'<DataItem Dimensions="{shape[0]} {shape[1]}" {form}>a.h5:/{name}</DataItem>'

    pointer = "xpointer(/Xdmf/Domain/Grid[1]/*[self::Topology or self::Geometry])"
    steps = "".join(
        f'<Grid Name="u"><xi:include xpointer="{pointer}"/><Time Value="{i / 4}"/>'
        f'<Attribute Name="u" Center="Node">{item(f"u{i}", (len(points), 1))}</Attribute></Grid>'
        for i in range(3)
    )
    (tmp_path / "a.xdmf").write_text(
        '<?xml version="1.0"?><Xdmf Version="3.0" xmlns:xi="https://www.w3.org/2001/XInclude">'
        '<Domain><Grid Name="mesh" GridType="Uniform">'
        f'<Topology TopologyType="Triangle" NumberOfElements="{len(cells)}" NodesPerElement="3">'
        f"{item('cells', cells.shape, 'Int')}</Topology>"
        f'<Geometry GeometryType="XY">{item("points", (len(points), 2))}</Geometry></Grid>'
        f'<Grid Name="u" GridType="Collection" CollectionType="Temporal">{steps}</Grid>'
        "</Domain></Xdmf>"
    )
    back = whole(open_source(tmp_path))
    assert back.time.values.tolist() == [0, 0.25, 0.5]
    np.testing.assert_allclose(back.u[2], linear(points) + 2, atol=1e-4)
    (tmp_path / "a.h5").unlink()
    (tmp_path / "a.xdmf").rename(tmp_path / "b.xdmf")
    with pytest.raises(DataError, match=r"a\.h5, which is not beside it"):
        open_source(tmp_path / "b.xdmf")


def test_the_blocks_of_an_exodus_file_share_their_nodes(tmp_path, whole):
    points, cells = holed()
    arrays = {f"coord{axis}": ("num_nodes", points[:, i]) for i, axis in enumerate("xy")}
    for i, block in enumerate(np.array_split(cells + 1, 2), 1):
        dims = f"num_el_in_blk{i}", f"num_nod_per_el{i}"
        arrays[f"connect{i}"] = dims, block.astype("i4"), {"elem_type": "TRI3"}
    arrays |= {
        "eb_prop1": ("num_el_blk", np.int32([1, 2]), {"name": "ID"}),
        "eb_status": ("num_el_blk", np.int32([1, 1])),
        "elem_map": ("num_elem", np.arange(1, len(cells) + 1, dtype="i4")),
        "coor_names": ("num_dim", np.array(["x", "y"], "S33")),
        "name_nod_var": ("num_nod_var", np.array(["heat"], "S33")),
        "vals_nod_var1": (("time_step", "num_nodes"), linear(points) * [[1], [2]]),
        "time_whole": ("time_step", [0.0, 2.0]),
    }
    attrs = {"api_version": np.float32(8), "version": np.float32(8), "title": "test"}
    attrs |= {"floating_point_word_size": np.int32(8), "file_size": np.int32(1)}
    names = {name: {"char_dim_name": "len_name"} for name in ("coor_names", "name_nod_var")}
    xr.Dataset(arrays, attrs=attrs).to_netcdf(
        tmp_path / "a.e", format="NETCDF3_64BIT", encoding=names, unlimited_dims=["time_step"]
    )
    back = whole(open_source(tmp_path / "a.e"))
    np.testing.assert_allclose(back.heat.sel(time=2), 2 * linear(points), atol=1e-4)


def test_an_openfoam_case_that_is_one_cell_thick_is_a_plane(tmp_path):
    points, cells = boxes(4, 3, 1)
    sides = [(0, 3, 2, 1), (4, 5, 6, 7), (0, 1, 5, 4), (1, 2, 6, 5), (2, 3, 7, 6), (3, 0, 4, 7)]
    faces = {}
    for number, cell in enumerate(cells):
        for face in (cell[list(side)] for side in sides):
            faces.setdefault(frozenset(face), [face]).append(number)
    ordered = sorted(faces.values(), key=lambda face: (-len(face), face[1:]))
    inner = sum(len(face) == 3 for face in ordered)

    def save(name, kind, text):
        (path := tmp_path / "case" / name).parent.mkdir(parents=True, exist_ok=True)
        header = f"FoamFile {{ version 2.0; format ascii; class {kind}; object {path.name}; }}"
        path.write_text(f"{header}\n{text}\n")

    def listed(items):
        return f"{len(items)}\n(\n" + "\n".join(map(str, items)) + "\n)"

    def row(numbers):
        return f"({' '.join(map(str, numbers))})"

    walls = f"walls {{ type wall; nFaces {len(ordered) - inner}; startFace {inner}; }}"
    save("system/controlDict", "dictionary", "deltaT 1; writeControl timeStep; writeInterval 1;")
    save("constant/polyMesh/points", "vectorField", listed([row(p) for p in points]))
    save("constant/polyMesh/faces", "faceList", listed([f"4{row(f[0])}" for f in ordered]))
    save("constant/polyMesh/owner", "labelList", listed([f[1] for f in ordered]))
    save("constant/polyMesh/neighbour", "labelList", listed([f[2] for f in ordered[:inner]]))
    save("constant/polyMesh/boundary", "polyBoundaryMesh", listed([walls]))
    for time, values in {0: "uniform 3", 2: f"nonuniform List<scalar> {listed(range(12))}"}.items():
        rest = "dimensions [0 2 -2 0 0 0 0]; boundaryField { walls { type zeroGradient; } }"
        save(f"{time}/p", "volScalarField", f"internalField {values}; {rest}")
    (tmp_path / "case/case.foam").touch()
    for path in (tmp_path, tmp_path / "case", tmp_path / "case/case.foam"):
        source = open_source(path)
        assert (source.field(0, 0, "p") == 3).all()
        np.testing.assert_allclose(source.field(0, 1, "p").ravel(), range(12), atol=1e-5)
    save("system/fvSchemes", "dictionary", "ddtSchemes { default steadyState; }")
    steady = open_source((tmp_path / "case").rename(tmp_path / "steady"))
    assert steady.description.time_dim is None
    np.testing.assert_allclose(steady.field(0, 0, "p").ravel(), range(12), atol=1e-5)


def on_globe(north, east):
    north, east = np.radians(north), np.radians(east)
    return np.sin(north) + np.cos(north) * np.cos(east - 1)


def ocean():
    """Voronoi cells over the globe without a continent: their middles, corners and table."""
    number = np.arange(1500) + 0.5
    north, east = np.arcsin(1 - 2 * number / 1500), np.pi * (1 + 5**0.5) * number % (2 * np.pi)
    vectors = np.column_stack(
        [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
    )
    cells = SphericalVoronoi(vectors)
    cells.sort_vertices_of_regions()
    table = np.array([region + [-1] * (8 - len(region)) for region in cells.regions])
    sea, (x, y, z) = vectors[:, 1] < 0.9, cells.vertices.T
    return north[sea], east[sea], np.arcsin(z), np.arctan2(y, x), table[sea]


@pytest.mark.parametrize("kind", ["UGRID", "MPAS", "ICON", "list", "grid file"])
def test_a_model_of_the_globe_keeps_its_land(tmp_path, whole, save, kind):
    north, east, corner_north, corner_east, table = ocean()
    values = on_globe(np.degrees(north), np.degrees(east))
    data = xr.Dataset({"t": (("time", "ncells", "level"), values[:, None] + np.zeros((2, 1, 2)))})
    mesh = {"latVertex": ("v", corner_north), "lonVertex": ("v", corner_east)}
    mesh |= {"verticesOnCell": (("ncells", "most"), table + 1), "latCell": ("ncells", north)}
    if kind == "UGRID":
        links = {"node_coordinates": "lon lat", "face_node_connectivity": "faces"}
        mesh = {"lat": ("v", np.degrees(corner_north)), "lon": ("v", np.degrees(corner_east))}
        mesh |= {"faces": (("ncells", "most"), table, {"_FillValue": -1})}
        mesh |= {"mesh": ((), 0, {"cf_role": "mesh_topology", **links})}
    if kind == "ICON":
        table, mesh = np.where(table < 0, table[:, :1], table), {}
        for name, middles, corners in (("clat", north, corner_north), ("clon", east, corner_east)):
            mesh[name] = "ncells", middles, {"units": "radian", "bounds": f"{name}_bnds"}
            mesh[f"{name}_bnds"] = ("ncells", "vertices"), corners[table]
    if kind == "list":
        mesh = {"lat": ("ncells", np.degrees(north)), "lon": ("ncells", np.degrees(east))}
    files = {"a": data.assign(mesh)}
    if kind == "grid file":
        files = {"a": data.assign_attrs(model_name="mpas"), "grid": xr.Dataset(mesh)}
    source = open_source(save(tmp_path / "in", **files))
    assert source.description.grid.periodic == (False, True)
    places = grid_points(source)
    field, (latitude, longitude) = source.field(0, 1, "t@1"), np.radians(places[..., :2]).T
    inland = (np.cos(latitude) * np.sin(longitude)).T
    assert np.isnan(field[inland > 0.95]).all()
    assert abs(field - on_globe(places[..., 0], places[..., 1]))[inland < 0.85].max() < 0.03
    source.description.save(tmp_path)
    assert Description.load(tmp_path).own_points("t", 0).mesh.on_sphere
    back = whole(source)
    xr.testing.assert_allclose(back.t.variable, data.t.variable, atol=0.05)
    np.testing.assert_allclose(open_source(back).field(0, 1, "t@1"), field, atol=0.05)


def test_a_reduced_gaussian_grid(tmp_path, whole):
    eccodes = pytest.importorskip("eccodes")
    message = eccodes.codes_grib_new_from_samples("reduced_gg_pl_32_grib2")
    values = on_globe(*(eccodes.codes_get_array(message, n) for n in ("latitudes", "longitudes")))
    eccodes.codes_set(message, "bitsPerValue", 24)
    eccodes.codes_set_values(message, values)
    (tmp_path / "a.grib").write_bytes(eccodes.codes_get_message(message))
    source = open_source(tmp_path / "a.grib")
    places = grid_points(source)
    np.testing.assert_allclose(source.field(0, 0, "t"), on_globe(*places.T[:2]).T, atol=0.003)
    np.testing.assert_allclose(whole(source).t, values, atol=0.003)


def exported(source, out):
    names = source.description.channel_names
    fields = ((*at, n, source.field(*at, n)) for at in source.frames() for n in names)
    (room := out.parent / "room").mkdir()
    if out.suffix == ".pvd":
        paraview.write_collection(out, room, "room", source.description, fields)
    else:
        paraview.write_xdmf(out, room / "a.h5", "room/a.h5", source.description, fields)
    return out


@pytest.mark.parametrize("suffix", [".pvd", ".xdmf"])
@pytest.mark.parametrize("frames", [1, 2])
def test_runs_are_written_on_their_own_meshes(tmp_path, whole, suffix, frames):
    for run, (points, cells) in enumerate([holed(12, 0.1), holed(12, 0.3)]):
        for frame in range(frames):
            arrays = {
                "on_nodes": {"v": points + frame},
                "on_cells": {"p": points[cells, 0].mean(1)},
            }
            write(tmp_path / f"{run}/step_{frame}.vtu", points, cells, **arrays)
    source = open_source([tmp_path / "0", tmp_path / "1"])
    again = open_source(exported(source, tmp_path / f"out{suffix}"))
    assert again.description.lengths == (frames, frames)
    np.testing.assert_allclose(
        again.own_field(1, frames - 1, "v_y"), points[:, 1] + frame, atol=1e-4
    )
    np.testing.assert_allclose(again.own_field(1, 0, "p"), points[cells, 0].mean(1), atol=0.03)


@pytest.mark.parametrize("kind", ["grid", "polygons"])
def test_vtk_reads_the_xdmf_that_is_written(tmp_path, series, kind):
    data = series([0.0, 0.5])
    if kind == "polygons":
        north, _, corner_north, corner_east, table = ocean()
        data = xr.Dataset({"u": (("time", "nCells"), north * [[1], [2]])}, {"time": [0.0, 0.5]})
        data = data.assign(latVertex=("v", corner_north), lonVertex=("v", corner_east))
        data["verticesOnCell"] = ("nCells", "most"), table + 1
    reader = vtk.vtkXdmfReader()
    reader.SetFileName(str(exported(open_source(data), tmp_path / "out.xdmf")))
    reader.UpdateTimeStep(0.5)
    grid = reader.GetOutputDataObject(0)
    values = (grid.GetPointData() if kind == "grid" else grid.GetCellData()).GetArray("u")
    np.testing.assert_allclose(support.vtk_to_numpy(values), data.u[1].values.ravel(), atol=0.1)
    corners = [grid.GetCell(0).GetPointId(i) for i in range(grid.GetCell(0).GetNumberOfPoints())]
    assert corners == ([0, 8, 9, 1] if kind == "grid" else [i for i in table[0] if i >= 0])


@pytest.mark.parametrize("depth", [1, 3])
def test_a_plate_that_is_thinner_than_the_grids_cells_is_not_bridged(tmp_path, whole, depth):
    points, cells = boxes(10, 12, depth)
    halves = [points * [0.499, 1, 1] + [start, 0, 0] for start in (0, 0.501)]
    points, cells = np.vstack(halves), np.vstack([cells, cells + len(points)])
    u = 100.0 * (points[:, 0] > 0.5) + points[:, 0] + points[:, 1]
    source = open_source(write(tmp_path / "a.vtu", points, cells, on_nodes={"u": u}), regrid=24)
    np.testing.assert_allclose(whole(source).u, u, atol=1e-4)


@pytest.mark.parametrize("kind", ["quadratic", "polyhedra", "surface", "with edges", "pieces"])
def test_other_kinds_of_cells_and_files(tmp_path, whole, kind):
    points, cells = boxes(4, 3, 3) if kind == "polyhedra" else holed(10)
    grid, writer, file = as_vtk(points, cells), vtk.vtkXMLUnstructuredGridWriter(), "a.vtu"
    filters = {
        "quadratic": vtk.vtkLinearToQuadraticCellsFilter,
        "polyhedra": vtk.vtkConvertToPolyhedra,
        "surface": vtk.vtkGeometryFilter,
    }
    if kind in filters:
        (change := filters[kind]()).SetInputData(grid)
        if kind == "polyhedra":
            change.OutputAllCellsOn()
        change.Update()
        grid = change.GetOutput()
    if kind == "with edges":
        (both := vtk.vtkAppendFilter()).MergePointsOn()
        both.AddInputData(grid)
        both.AddInputData(as_vtk(points[:2], np.array([[0, 1]]), kind=vtk.VTK_LINE))
        both.Update()
        grid = both.GetOutput()
    if kind == "surface":
        writer, file = vtk.vtkXMLPolyDataWriter(), "a.vtp"
    if kind == "pieces":
        writer, file = vtk.vtkXMLPUnstructuredGridWriter(), "a.pvtu"
    u = linear(support.vtk_to_numpy(grid.GetPoints().GetData()))
    (array := support.numpy_to_vtk(u)).SetName("u")
    grid.GetPointData().AddArray(array)
    writer.SetFileName(str(tmp_path / file))
    writer.SetInputData(grid)
    writer.Write()
    source = open_source(tmp_path)
    assert source.description.lengths == (1,)
    np.testing.assert_allclose(whole(source).u, u, atol=1e-4)
    again = open_source(exported(source, tmp_path / "out.pvd"))
    np.testing.assert_allclose(again.field(0, 0, "u"), source.field(0, 0, "u"), atol=1e-4)


def test_hanging_nodes_make_no_wall(tmp_path, whole):
    (coarse, large), (fine, small) = boxes(3, 4, 1), boxes(6, 8, 1)
    points = np.vstack([coarse, fine + np.eye(3)[0]]) * [0.5, 1, 1]
    cells, u = np.vstack([large, small + len(coarse)]), points[:, 0] - points[:, 1]
    source = open_source(
        write(tmp_path / "a.vtu", points, cells, on_nodes={"u": u}), variables="u,wall_distance"
    )
    distances = np.minimum(points[:, :2], 1 - points[:, :2]).min(1)
    np.testing.assert_allclose(source.own_field(0, 0, "wall_distance"), distances, atol=0.01)
    np.testing.assert_allclose(whole(source).u, u, atol=1e-4)
