"""Lines and volumes."""

import h5py
import numpy as np
import pytest
import xarray as xr

from phaedra_data import ChannelDataset, CropMixture, DataError, open_source, write_netcdf
from phaedra_data.sampling.symmetries import symmetries


@pytest.fixture
def volume(noise):
    sizes = {"time": 3, "z": 4, "y": 5, "x": 6}
    coords = {dim: np.arange(float(size)) for dim, size in sizes.items()}
    return xr.Dataset({"u": (tuple(sizes), noise(*sizes.values()))}, coords)


@pytest.mark.parametrize(("rank", "dropped"), [(1, {"z": 0, "y": 0}), (3, {})])
def test_any_rank_is_read_and_written_back(tmp_path, volume, rank, dropped):
    data = volume.isel(dropped, drop=True)
    source = open_source(data, rank=rank, periodic=True)
    assert source.description.grid.periodic == (True,) * rank
    np.testing.assert_array_equal(source.frame(0, 2), [data.u[2]])
    fields = ((*at, "u", source.field(*at, "u")) for at in source.frames())
    write_netcdf(tmp_path / "out.nc", source.description, fields)
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "out.nc"), data)
    crop = CropMixture([ChannelDataset(source)], side=4)[0]["fields"]
    assert crop.shape == (4,) * rank and not crop.isnan().any()


def test_the_default_reads_levels_and_points_to_the_rank(volume):
    source = open_source(volume)
    assert len(source.description.channels) == 4 and "rank=3" in source.notes[0]
    with pytest.raises(DataError, match=r"is a line .*rank=1"):
        open_source(volume.isel(y=0, z=0))
    with pytest.raises(DataError, match=r"is a plane .*rank=2"):
        open_source(volume.isel(z=0), rank=3)


def test_one_row_of_a_plane_is_a_line(volume):
    source = open_source(volume.isel(z=0), rank=1, select={"y": 2})
    np.testing.assert_array_equal(source.frame(0, 1), [volume.u[1, 0, 2]])


def test_volumes_in_another_axis_order_join(tmp_path, volume):
    volume.isel(time=[0]).to_netcdf(tmp_path / "a.nc")
    turned = volume.isel(time=[1, 2], z=slice(None, None, -1)).transpose("y", "time", "x", "z")
    turned.to_netcdf(tmp_path / "b.nc")
    np.testing.assert_array_equal(open_source(tmp_path, rank=3).field(0, 2, "u"), volume.u[2])


def test_unnamed_lines_and_volumes(tmp_path, noise):
    u = noise(20, 7)
    np.savez(tmp_path / "line.npz", u=u, x=np.arange(20.0), t=np.arange(7) / 2)
    line = open_source(tmp_path / "line.npz", rank=1)
    assert (line.description.channel_names, line.description.time_step) == (["u"], 0.5)
    np.testing.assert_array_equal(line.field(0, 3, "u"), u[:, 3])
    np.save(tmp_path / "cube.npy", noise(2, 6, 6, 6))
    assert open_source(tmp_path / "cube.npy", rank=3).description.samples == {"sample": 2}
    with pytest.raises(DataError, match="rank=3"):
        open_source(tmp_path / "cube.npy")


def test_a_huge_volume_is_refused_before_it_is_read(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("u", (2048,) * 3, "f4", chunks=(8, 8, 8))
    with pytest.raises(DataError, match=r"limit is 268,435,456.*select="):
        open_source(tmp_path / "a.h5", rank=3)
    part = open_source(tmp_path / "a.h5", rank=3, select=dict.fromkeys("xyz", "0:3"))
    assert part.frame(0, 0).shape == (1, 4, 4, 4)


def test_the_symmetries_of_a_cube_keep_a_gradient_a_gradient(noise):
    def gradient(p):
        return [np.roll(p, -1, axis) - np.roll(p, 1, axis) for axis in range(3)]

    p = noise(5, 5, 5)
    fields = dict(zip(("p", "u", "v", "w"), (p, *gradient(p)), strict=True))
    data = xr.Dataset({name: (("x", "y", "z"), field) for name, field in fields.items()})
    found, frame = symmetries(open_source(data, rank=3).description), list(fields.values())
    assert len(found) == 48
    for move in found:
        moved = [s * move.move(frame[c]) for c, s in zip(move.sources, move.signs, strict=True)]
        np.testing.assert_array_equal(gradient(moved[0]), moved[1:])
