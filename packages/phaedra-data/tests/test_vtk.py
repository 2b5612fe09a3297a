"""Files that the VTK library itself writes."""

import pickle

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
