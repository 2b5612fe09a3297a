"""Meshes are refused by name, and files that only resemble one are read."""

import numpy as np
import pytest
import xarray as xr

from phaedra_data import DataError, open_source

RNG = np.random.default_rng(0)
NODES, SERIES = RNG.uniform(size=(40, 3)), RNG.uniform(size=(6, 40))
CELLS = np.array([RNG.permutation(40)[:4] for _ in range(60)])

NETCDF = {
    "Exodus": {"connect1": (("num_el_in_blk1", "num_nod_per_el1"), CELLS)},
    "FVCOM": {"nv": (("three", "nele"), CELLS.T[:3]), "zeta": (("time", "node"), SERIES)},
    "MPAS": {"theta": (("nCells", "nVertLevels"), SERIES.T)},
    "ICON": {"clon_bnds": (("ncells", "nv"), NODES), "t": (("height", "ncells"), SERIES)},
    "SCHISM": {"salt": (("nSCHISM_hgrid_node", "nSCHISM_vgrid_layers"), SERIES.T)},
    "FESOM": {"temp": (("nz1", "nod2"), SERIES)},
    "UGRID": {"u": (("k", "m"), SERIES, {"mesh": "mesh2d", "location": "face"})},
    "connectivity": {"xm": ("m", NODES[:, 0]), "v": (("e", "k"), CELLS), "u": (("j", "m"), SERIES)},
}
HDF5 = [
    ("VTKHDF", {"VTKHDF/Points": NODES}, {"VTKHDF": {"Type": np.bytes_("PolyData")}}),
    ("CGNS", {"Base/Zone/Hexa/ElementConnectivity/ data": CELLS.ravel()}, {}),
    ("MED", {"ENS_MAA/mesh/NOE/COO": NODES.ravel()}, {}),
    ("particles", {"PartType0/Coordinates": NODES, "PartType0/Velocities": NODES}, {}),
    ("connectivity", {"data0": NODES, "data1": CELLS, "data2": SERIES[0]}, {}),
    ("connectivity", {"p": NODES.T[:2], "t": CELLS.T + 1.0, "u": SERIES}, {}),
    ("connectivity", {"mesh_pos": [NODES] * 7, "cells": [CELLS] * 7}, {}),
    (
        "connectivity",
        {f"Mesh/{i}/{n}": v for i in "01" for n, v in (("a", NODES), ("b", CELLS))},
        {},
    ),
    ("point cloud", {"Mesh/geometry": NODES, "Mesh/topology": CELLS.ravel(), "u": SERIES}, {}),
]


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("name", NETCDF)
def test_a_models_mesh_is_refused_by_name(name, rank):
    with pytest.raises(DataError, match=f"{name}.*regular grid"):
        open_source(xr.Dataset(NETCDF[name]), rank=rank)


@pytest.mark.parametrize(("name", "arrays", "attrs"), HDF5)
def test_tables_in_hdf5_are_no_planes(tmp_path, save_hdf5, name, arrays, attrs):
    with pytest.raises(DataError, match=f"{name}.*regular grid"):
        open_source(save_hdf5(tmp_path / "a.h5", arrays, attrs))


@pytest.mark.parametrize(
    ("name", "head"), [("Gmsh", "$MeshFormat\n4.1"), ("SU2", "% wing\nNDIME= 2\n")]
)
def test_a_mesh_in_text_is_named(tmp_path, name, head):
    (tmp_path / "wing").write_text(head)
    with pytest.raises(DataError, match=f"unstructured {name} mesh"):
        open_source(tmp_path / "wing")


@pytest.mark.parametrize(
    ("shape", "beside"),
    [
        ((6, 8), {"probe_points": NODES}),
        ((6, 8), {"weights": NODES[:, 0], "pairs": CELLS}),
        ((40, 40), {"coords": NODES[:, :2]}),
        ((40, 8, 8), {"pos": NODES, "labels": CELLS % 3}),
    ],
)
def test_a_field_beside_a_table_is_read(tmp_path, noise, shape, beside):
    u = noise(*shape)
    np.savez(tmp_path / "a.npz", u=u, **beside)
    found = open_source(tmp_path / "a.npz", variables="u").field(0, 0, "u")
    np.testing.assert_array_equal(found, u.reshape(-1, *shape[-2:])[0])


def test_regridded_output_is_read_beside_its_mesh(tmp_path, weather, save):
    regridded = weather.assign_attrs(uuidOfHGrid="a27b8de6")
    source = open_source(save(tmp_path, grid=xr.Dataset(NETCDF["ICON"]), out=regridded))
    np.testing.assert_array_equal(source.field(0, 0, "z"), weather.z)
    assert "ICON" in source.skipped["t"]


def test_a_line_of_cells_keeps_its_levels_as_channels():
    source = open_source(xr.Dataset({"u": (("z", "cell"), SERIES)}), rank=1)
    np.testing.assert_array_equal(source.frame(0, 0), SERIES)


@pytest.mark.parametrize(("dims", "values"), [("zx", CELLS), ("ak", np.indices((60, 4))[1] * 9)])
def test_a_narrow_field_of_whole_numbers_is_no_table_of_cells(dims, values):
    data = xr.Dataset({"t": (tuple(dims), values), "weights": ("m", NODES[:, 0])})
    np.testing.assert_array_equal(open_source(data).field(0, 0, "t"), values)


def test_a_small_section_of_whole_numbers_is_no_mesh():
    values = np.arange(8.0)[:, None] + np.zeros(9)
    data = xr.DataArray(values, {"z": np.arange(8.0), "x": np.arange(9.0)}, ("z", "x"), name="t")
    np.testing.assert_array_equal(open_source(data).field(0, 0, "t"), values)
