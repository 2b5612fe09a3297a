"""openPMD's meshes, as its standard lays them out."""

import pickle

import numpy as np
import pytest

from phaedra_data import open_source

Z, X = np.indices((6, 8), float)


@pytest.fixture
def write(tmp_path, save_hdf5):
    """B_y and rho hold 10 z + x and the iteration, in cells. B_y lies half a cell along both."""

    def file(name, iterations, order="C", speed=0):
        arrays, attrs = {}, {"/": {"openPMD": np.bytes_("1.1.0"), "meshesPath": "fields/"}}
        listed = slice(None, None, 1 if order == "C" else -1)
        for i in iterations:
            grid = {"axisLabels": np.array(["z", "x"][listed], "S1"), "dataOrder": order}
            grid |= {"gridSpacing": [2.0, 1][listed], "gridUnitSI": 0.5}
            grid |= {"gridGlobalOffset": [4.0 + speed * i, 0][listed]}
            at = f"data/{i}/fields"
            arrays |= {f"{at}/rho": 10 * Z + X + i, f"{at}/phi": X, f"data/{i}/particles/e/w": X[0]}
            arrays[f"{at}/B/y"] = (10 * Z + X + i + 5.5) / 4
            attrs |= {f"data/{i}": {"time": i, "timeUnitSI": 0.25}, f"{at}/phi": grid}
            attrs |= {f"{at}/rho": grid, f"{at}/B": grid | {"unitDimension": [0, 1, -2, -1, 0]}}
            attrs[f"{at}/B/y"] = {"position": [0.5, 0.5], "unitSI": 4.0}
        save_hdf5(tmp_path / name, arrays, attrs)

    return file


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("speed", [0, 1])
@pytest.mark.parametrize("files", [[[0, 5, 10]], [[0], [5], [10]]])
def test_axes_times_and_units(tmp_path, write, whole, order, speed, files):
    for i, iterations in enumerate(files):
        write(f"{i}.h5", iterations, order, speed)
    source = pickle.loads(pickle.dumps(open_source(tmp_path)))
    found = whole(source)
    assert found.rho.dims == ("time", "z", "x") and found.time.values.tolist() == [0, 1.25, 2.5]
    last = found.isel(time=2)
    places = last.tile_z if "tile_z" in last.coords else last.z + last.get("z_shift", 0)
    np.testing.assert_array_equal(places, 2 + 5 * speed + Z[:, 0])
    np.testing.assert_array_equal(found.rho[2], 10 * Z + X + 10)
    np.testing.assert_allclose(found.B_y[:, 1:, 1:], found.rho[:, 1:, 1:])
    assert found.B_y.units == "kg s-2 A-1" and "point cloud" in source.skipped["particles"]
