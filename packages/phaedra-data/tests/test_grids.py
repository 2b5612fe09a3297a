"""Staggered fields, several kinds of level, components, and a radar's polar grid."""

import numpy as np
import pytest
import xarray as xr

from phaedra_data import DataError, open_source

CENTRES = np.arange(6) + 0.5


@pytest.mark.parametrize(
    ("centre", "face", "places", "labelled"),
    [
        ("west_east", "west_east_stag", np.arange(7.0), False),
        ("xi_rho", "xi_u", np.arange(1.0, 6), False),
        ("i", "i_g", np.arange(6.0), False),
        ("xh", "xq", np.arange(1.0, 7), True),
        ("ni", "nip1", np.arange(7.0), False),
        ("lon", "slon", np.arange(6.0), True),
    ],
)
def test_a_field_on_faces_moves_to_the_centres(centre, face, places, labelled):
    rows = np.arange(4.0)[:, None]
    data = xr.Dataset({"u": (("y", face), 3 * places + rows), "p": (("y", centre), CENTRES + rows)})
    source = open_source(data.assign_coords({centre: CENTRES, face: places} if labelled else {}))
    assert source.description.grid.dims == ("y", centre) and "staggered" in source.notes[0]
    np.testing.assert_allclose(source.field(0, 0, "u")[:, 1:-1], (3 * CENTRES + rows)[:, 1:-1])
    np.testing.assert_array_equal(open_source(data, variables="u").field(0, 0, "u"), data.u)


def test_a_volume_is_unstaggered_upwards_too_and_a_coast_keeps_its_water():
    w = np.arange(4.0)[:, None, None] * np.ones((4, 2, 2))
    w[0, 0, 0] = np.nan
    data = xr.Dataset(
        {"w": (("bottom_top_stag", "y", "x"), w), "T": (("bottom_top", "y", "x"), w[1:])}
    )
    found = open_source(data, rank=3).field(0, 0, "w")
    assert found[:, 0].tolist() == [[1, 0.5], [1.5, 1.5], [2.5, 2.5]]
    assert len(open_source(data).description.channels) == 7


def test_a_surface_field_settles_which_axes_are_levels(noise):
    data = xr.Dataset(
        {"ps": (("a", "e"), noise(5, 6)), "t": (("p", "a", "e"), noise(3, 5, 6))}
        | {"soil": (("a", "e", "s"), noise(5, 6, 2))}
    )
    source = open_source(data)
    assert len(source.description.channels) == 6
    np.testing.assert_array_equal(source.field(0, 0, "soil@1"), data.soil[..., 1])


def test_components_on_an_axis_are_channels(tmp_path, noise):
    vector, p = noise(2, 6, 8), noise(6, 8)
    np.savez(tmp_path / "beside.npz", u=vector, p=p)
    np.save(tmp_path / "velocity.npy", vector)
    named = xr.DataArray(vector, dims=("dim", "y", "x"))
    for data in (tmp_path / "beside.npz", tmp_path / "velocity.npy", named):
        np.testing.assert_array_equal(open_source(data).frame(0, 0)[:2], vector)
    np.savez(tmp_path / "run.npz", u=noise(5, 2, 6, 8), p=noise(5, 6, 8))
    run = open_source(tmp_path / "run.npz", dims="time,y,x")
    assert run.description.channel_names == ["u@0", "u@1", "p"]


def test_a_mesh_does_not_pass_for_a_plane(noise):
    corners = (("m", "four"), np.ones((9, 4), int), {"cf_role": "face_node_connectivity"})
    with pytest.raises(DataError, match="unstructured"):
        open_source(xr.Dataset({"corners": corners, "u": (("k", "m"), noise(3, 9))}))


@pytest.fixture
def rays(noise):
    azimuth = [180, 270, 0, 90, 240, 0, 120]
    coords = {"time": ("time", np.arange(7), {"units": "seconds since 2020-01-01"})}
    data = xr.Dataset(
        {"DBZ": (("time", "range"), noise(7, 5)), "azimuth": ("time", azimuth)}, coords
    )
    ends = {"sweep_start_ray_index": ("sweep", [0, 4]), "sweep_end_ray_index": ("sweep", [3, 6])}
    return data.assign(ends).assign_coords(range=np.arange(5.0))


def test_cfradial_sweeps_are_channels_in_the_order_of_their_azimuth(rays):
    first, second = open_source(rays).frame(0, 0)
    np.testing.assert_array_equal(first, rays.DBZ[[2, 3, 0, 1]])
    np.testing.assert_array_equal(second, [*rays.DBZ[[5, 6, 4]], [np.nan] * 5])


def test_dims_makes_space_of_an_axis_that_holds_dates(rays):
    np.testing.assert_array_equal(open_source(rays, dims="y,x").field(0, 0, "DBZ"), rays.DBZ)


@pytest.mark.parametrize(
    "dims", [("time", "gate"), ("a", "e", "f"), ("a", "e", "f", "g", "k", "l")]
)
def test_the_remedy_of_a_refusal_works(noise, dims):
    data = xr.DataArray(noise(*range(2, 2 + len(dims))), dims=dims)
    with pytest.raises(DataError) as refusal:
        open_source(data)
    source = open_source(data, **refusal.value.options)
    assert sum(source.frame(*at).size for at in source.frames()) == data.size


@pytest.mark.parametrize("first_face", [0.5, -0.5])
@pytest.mark.parametrize("faces", [6, 7, 8])
@pytest.mark.parametrize("placed_by", ["axes", "maps"])
def test_a_cut_of_roms_is_placed_by_its_coordinates(first_face, faces, placed_by):
    data = xr.Dataset()
    for name, point, x in (
        ("zeta", "rho", np.arange(7.0)),
        ("u", "u", first_face + np.arange(faces)),
    ):
        dims, (east, north) = (f"eta_{point}", f"xi_{point}"), np.meshgrid(x, np.arange(5.0))
        data[name] = dims, east + 10 * north
        turned = {"lon": (179 + east - north / 2 + 180) % 360 - 180, "lat": 60 + north + east / 3}
        maps = {f"{angle}_{point}": (dims, values) for angle, values in turned.items()}
        data = data.assign_coords(maps if placed_by == "maps" else {dims[1]: x})
    found = open_source(data).field(0, 0, "u")
    np.testing.assert_allclose(found[:, 1:5], data.zeta[:, 1:5])


def test_roms_faces_follow_their_cells_where_nothing_else_is_said():
    y, x = np.indices((5, 7), float)
    data = xr.Dataset({"zeta": (("eta_rho", "xi_rho"), y), "v": (("eta_v", "xi_v"), y + x + 0.5)})
    np.testing.assert_allclose(open_source(data).field(0, 0, "v")[1:], (y + x)[1:])


@pytest.mark.parametrize("names", ["tuv", "ut"])
def test_files_on_the_faces_of_another_move_to_its_centres(tmp_path, save, whole, names):
    files = {}
    for i, name in enumerate(names):
        y, x = np.indices((5, 7)) + np.reshape([name == "v", name == "u"], (2, 1, 1)) / 2
        maps = {"nav_lat": (("y", "x"), 50 + y + x / 4), "nav_lon": (("y", "x"), x - y / 3)}
        files[f"grid_{i}"] = xr.Dataset({name: (("y", "x"), 10 * y + x)}, maps)
    found, centres = whole(open_source(save(tmp_path, **files))), files[f"grid_{names.index('t')}"]
    np.testing.assert_array_equal(found.nav_lon, centres.nav_lon)
    for name in names:
        np.testing.assert_allclose(found[name][1:, 1:], centres.t[1:, 1:])
