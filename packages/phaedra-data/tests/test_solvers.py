"""Small files as solvers write them."""

import json

import h5py
import numpy as np
import pytest

from phaedra_data import DataError, open_source


def test_pluto_dumps_in_two_precisions_are_one_series(tmp_path, noise, save_hdf5):
    rho, (y, x) = noise(3, 4, 6), np.indices((4, 6)) / 2
    for i, suffix in ((i, suffix) for i in range(3) for suffix in ("dbl", "flt")):
        arrays = {f"Timestep_{i}/vars/rho": rho[i], "cell_coords/X": x, "cell_coords/Y": y}
        arrays[f"Timestep_{i}/stag_vars/Bx1s"] = noise(4, 7)
        save_hdf5(tmp_path / f"data.{i:04}.{suffix}.h5", arrays, {f"Timestep_{i}": {"Time": i / 4}})
    source = open_source(tmp_path)
    description = source.description
    assert (description.channel_names, description.times(0).tolist()) == (["rho"], [0, 0.25, 0.5])
    assert description.grid.axes[1].values[:2] == (0, 0.5) and len(source.left_out) == 4
    np.testing.assert_array_equal(source.field(0, 2, "rho"), rho[2])


def athena_file(blocks, root):
    """Blocks of 2 x 2 cells by (level, x1, x2), each holding the x and the y of its centres."""
    levels, places = np.array(blocks)[:, 0], np.array(blocks)[:, 1:]
    faces = (2 * places[..., None] + np.arange(3)) / 2 ** levels[:, None, None]
    x, y = np.moveaxis(faces[..., 1:] + faces[..., :-1], 1, 0) / 2
    prim = np.stack(np.broadcast_arrays(x[:, None, None], y[:, None, :, None])).astype(">f4")
    arrays = {"prim": prim, "Levels": levels, "LogicalLocations": np.pad(places, ((0, 0), (0, 1)))}
    attrs = {"RootGridSize": [*root, 1], "MeshBlockSize": [2, 2, 1], "Time": 0.5}
    attrs |= {"DatasetNames": ["prim"], "NumVariables": [2], "VariableNames": ["vel1", "vel2"]}
    return arrays | {"x1f": faces[:, 0], "x2f": faces[:, 1]}, {"/": attrs}


def test_athena_blocks_are_put_together_on_the_finest_level(tmp_path, save_hdf5):
    blocks = [(0, 1, 0), (1, 1, 1), (1, 0, 0), (1, 0, 1), (1, 1, 0)]
    source = open_source(save_hdf5(tmp_path / "a.athdf", *athena_file(blocks, (4, 2))))
    x, y = source.frame(0, 0)
    assert x[3].tolist() == [0.25, 0.75, 1.25, 1.75, 2.5, 2.5, 3.5, 3.5]
    assert (y[:, 0].tolist(), y[:, 7].tolist()) == ([0.25, 0.75, 1.25, 1.75], [0.5, 0.5, 1.5, 1.5])
    assert source.description.grid.axes[1].values == tuple(np.arange(8) / 2 + 0.25)
    with pytest.raises(DataError, match="do not tile"):
        open_source(save_hdf5(tmp_path / "b.athdf", *athena_file(blocks[1:], (4, 2))))


def test_the_blocks_of_other_codes_do_not_pass_for_samples(tmp_path, noise, save_hdf5):
    file = save_hdf5(tmp_path / "plt_0001", {"dens": noise(9, 1, 8, 8), "refine level": [1] * 9})
    with pytest.raises(DataError, match="mesh blocks of FLASH"):
        open_source(file)


def test_dedalus_tasks(tmp_path, noise):
    stress, coefficients = noise(2, 2, 2, 4, 6), noise(2, 4, 6)
    with h5py.File(tmp_path / "snapshots_s1.h5", "w") as file:
        for name, values in {
            "sim_time": [1, 1.5],
            "x/1.0": np.arange(4),
            "z/1.0": np.arange(6),
        }.items():
            file.create_dataset(f"scales/{name}", data=values).make_scale()
        for name, values in (("S", stress), ("hat", coefficients), ("mean", noise(2, 1, 6))):
            task = file.create_dataset(f"tasks/{name}", data=values)
            task.attrs["grid_space"] = [name != "hat"] * 2
            for axis, label, scale in (
                (0, "t", "sim_time"),
                (-2, "x", "x/1.0"),
                (-1, "z", "z/1.0"),
            ):
                task.dims[axis % task.ndim].label = label
                task.dims[axis % task.ndim].attach_scale(file[f"scales/{scale}"])
    source = open_source(tmp_path)
    assert (source.description.grid.dims, source.description.time_step) == (("x", "z"), 0.5)
    np.testing.assert_array_equal(source.field(0, 1, "tasks/S_zx"), stress[1, 1, 0])
    assert source.left_out == ["tasks/hat", "tasks/mean"]


def test_py_pde_storage_with_a_vector_and_unwritten_frames(tmp_path, noise, save_hdf5):
    def in_json(**attributes):
        return {key.strip("_"): json.dumps(value) for key, value in attributes.items()}

    grid = {"class": "CartesianGrid", "shape": [4, 6], "periodic": [True, False]}
    grid["bounds"] = [[0, 2], [0, 3]]
    fields = [
        in_json(class_=f"{k}Field", grid=grid, label=n)
        for k, n in (("Scalar", None), ("Vector", "v"))
    ]
    attrs = in_json(
        field_attributes=in_json(class_="FieldCollection", fields=fields), data_length=2
    )
    data = noise(5, 3, 4, 6)
    source = open_source(
        save_hdf5(tmp_path / "a.h5", {"data": data, "times": np.arange(5.0)}, {"/": attrs})
    )
    description = source.description
    assert (description.channel_names, description.lengths) == (["field_0", "v_x", "v_y"], (2,))
    assert (description.grid.periodic, description.grid.axes[0].values[0]) == ((True, False), 0.25)
    np.testing.assert_array_equal(source.frame(0, 1), data[1])
