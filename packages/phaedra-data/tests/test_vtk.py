"""Files that the VTK library itself writes."""

import pickle
from itertools import product

import numpy as np
import pytest

from phaedra_data import DataError, open_source

model = pytest.importorskip("vtkmodules.vtkCommonDataModel")
support = pytest.importorskip("vtkmodules.util.numpy_support")


def grid_of(kind, nodes, points=(), cells=()):
    grid = getattr(model, kind)()
    grid.SetDimensions(*nodes)
    if kind == "vtkImageData":
        grid.SetOrigin(1, 0, 0), grid.SetSpacing(0.5, 0.5, 0.5)
    for dim, size in zip("XYZ", nodes, strict=True) if kind == "vtkRectilinearGrid" else ():
        places = (dim == "X") + np.arange(size) / 2
        getattr(grid, f"Set{dim}Coordinates")(support.numpy_to_vtk(places, deep=True))
    for holder, arrays in ((grid.GetPointData(), points), (grid.GetCellData(), cells)):
        for name, values in dict(arrays).items():
            array = support.numpy_to_vtk(values, deep=True)
            array.SetName(name)
            holder.AddArray(array)
    return grid


def write(path, grid):
    from vtkmodules import vtkIOLegacy, vtkIOXML

    legacy = path.suffix == ".vtk"
    writer = vtkIOLegacy.vtkDataSetWriter() if legacy else vtkIOXML.vtkXMLDataSetWriter()
    writer.SetFileTypeToBinary() if legacy else None
    writer.SetFileName(str(path)), writer.SetInputData(grid), writer.Write()
    return path


@pytest.mark.parametrize(
    ("name", "kind"),
    [("a.vti", "vtkImageData"), ("a.vtr", "vtkRectilinearGrid"), ("a.vtk", "vtkRectilinearGrid")],
)
def test_vectors_on_cells_and_scalars_on_points(tmp_path, noise, name, kind):
    velocity, (y, x) = noise(30, 40, 3), np.indices((31, 41), float)
    grid = grid_of(kind, (41, 31, 1), {"p": (x + 10 * y).ravel()}, {"v": velocity.reshape(-1, 3)})
    source = pickle.loads(pickle.dumps(open_source(write(tmp_path / name, grid))))
    assert source.description.channel_names == ["v_x", "v_y", "v_z", "p"]
    assert source.description.grid.axes[1].values[:2] == (1.25, 1.75)
    np.testing.assert_array_equal(source.field(0, 0, "v_y"), velocity[..., 1])
    np.testing.assert_allclose(source.field(0, 0, "p"), (x + 10 * y + 5.5)[:-1, :-1])
    (tmp_path / f"cut-{name}").write_bytes((tmp_path / name).read_bytes()[:6000])
    with pytest.raises(DataError, match="cut off"):
        open_source(tmp_path / f"cut-{name}")


def test_volumes_are_timed_by_their_numbers_or_by_a_collection(tmp_path, noise):
    rho = noise(2, 3, 4, 5)
    for i in range(2):
        write(
            tmp_path / f"flow_{i}0.vti", grid_of("vtkImageData", (5, 4, 3), {"rho": rho[i].ravel()})
        )
    assert open_source(tmp_path, rank=3).description.times(0).tolist() == [0, 10]
    entries = "".join(f'<DataSet timestep="{i / 4}" file="flow_{i}0.vti"/>' for i in range(2))
    (tmp_path / "flow.pvd").write_text(f"<VTKFile><Collection>{entries}</Collection></VTKFile>")
    for path in (tmp_path, tmp_path / "flow.pvd"):
        source = open_source(path, rank=3)
        assert source.description.times(0).tolist() == [0, 0.25]
        np.testing.assert_array_equal(source.field(0, 1, "rho"), rho[1])


def write_cells(path, title, name, x, y, values):
    """A legacy file of one array on the cells between the edges `x` and `y`."""
    lines = ["# vtk DataFile Version 2.0", title, "ASCII", "DATASET RECTILINEAR_GRID"]
    lines.append(f"DIMENSIONS {len(x)} {len(y)} 1")
    for dim, edges in zip("XYZ", (x, y, [0]), strict=True):
        lines += [f"{dim}_COORDINATES {len(edges)} float", " ".join(map(str, edges))]
    lines += [f"CELL_DATA {values.size}", f"SCALARS {name} float", "LOOKUP_TABLE default"]
    path.write_text("\n".join([*lines, " ".join(map(str, values.flat)), ""]))


@pytest.mark.parametrize("coarser", [1, 2])
def test_athenas_blocks_are_one_timed_field(tmp_path, noise, coarser):
    rho = noise(2, 4, 12)
    rho[..., 8:] = rho[:, ::coarser, 8::coarser].repeat(coarser, 1).repeat(coarser, 2)
    for frame, (block, left, step) in product(range(2), [(10, 0, 1), (2, 4, 1), (3, 8, coarser)]):
        title = f"# Athena++ data at time={frame / 4:e}  cycle=7  variables=prim"
        edges, values = np.arange(0, 5, step), rho[frame, ::step, left : left + 4 : step]
        path = tmp_path / f"blast.block{block}.out1.0000{frame}.vtk"
        write_cells(path, title, "rho", (left + edges) / 10, edges / 10, values)
    source = open_source(tmp_path)
    assert source.description.times(0).tolist() == [0, 0.25] and len(source.files) == 6
    np.testing.assert_allclose(source.description.grid.axes[1].values[-2:], [1.05, 1.15])
    np.testing.assert_array_equal([source.field(0, t, "rho") for t in range(2)], rho)
    (tmp_path / "blast.block2.out1.00001.vtk").unlink()
    with pytest.raises(DataError, match="some files are missing"):
        open_source(tmp_path)


@pytest.mark.parametrize("title", ["PLUTO 4.4 VTK Data", "time = {}"])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_file_for_each_variable_and_dump(tmp_path, noise, title, count):
    fields = {"prs": noise(count, 4, 5), "rho": noise(3, 4, 5)}
    for name, frames in fields.items():
        for i, values in enumerate(frames):
            path = tmp_path / f"{name}.{i:04}.vtk"
            write_cells(path, title.format(i), name, range(6), range(5), values)
    if count == 3:
        np.testing.assert_array_equal(open_source(tmp_path).frame(0, 2)[0], fields["prs"][2])
        return
    with pytest.raises(DataError, match=f"prs.*{count} frames against 3"):
        open_source(tmp_path)
    assert open_source(tmp_path, variables="rho").description.lengths == (3,)
