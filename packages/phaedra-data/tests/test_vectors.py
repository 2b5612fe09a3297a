"""Which channels are vectors, and what mirroring does to them."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter

from phaedra_data import DataError, DataWarning, Description, open_source
from phaedra_data.ingest.vectors.option import as_text
from phaedra_data.sampling.symmetries import symmetries
from phaedra_data.simulate import simulate

SERIES, SIDE = ("sample", "time", "y", "x"), np.arange(24.0)


def smooth(count, seed=0, frames=()):
    noise = np.random.default_rng(seed).normal(size=(count, 4, *frames, 24, 24))
    fields = gaussian_filter(noise, 2, mode="wrap", axes=(-2, -1))
    return fields / fields.std()


def slope(field, dim):
    axis = {"x": -1, "y": -2}[dim]
    return (np.roll(field, -1, axis) - np.roll(field, 1, axis)) / 2


def dataset(**fields):
    arrays = {name: (SERIES, values) for name, values in fields.items()}
    return xr.Dataset(arrays, {"y": SIDE, "x": SIDE}, {"boundary": "periodic"})


def stepped(rate, *start):
    return np.stack([start, np.add(start, 0.1 * np.array(rate(*start)))], 2)


def waves(names=("h", "hu", "hv")):
    def rate(h, u, v):
        return -slope(u, "x") - slope(v, "y"), -slope(h, "x"), -slope(h, "y")

    return dataset(**dict(zip(names, stepped(rate, *smooth(3)), strict=True)))


def eddies():
    [stream] = smooth(1, frames=[1])
    return dataset(u=-slope(stream, "y"), v=slope(stream, "x"))


def unrelated(**attrs):
    """Fields of which the data tell nothing, each with the attributes given."""
    data = dataset(**dict(zip(attrs, smooth(len(attrs), frames=[2]), strict=True)))
    return data.assign({name: data[name].assign_attrs(own) for name, own in attrs.items()})


def found(data, **reading):
    description = open_source(data, **reading).description
    symmetries(description)
    return as_text(description.vectors, description)


def copies(data, **reading):
    """The first frames of each mirror image, as datasets on the data's own coordinates."""
    source = open_source(data, **reading)
    description, frame = source.description, source.frame(0, 0)
    for move in symmetries(description):
        fields = [s * move.move(frame[c]) for c, s in zip(move.sources, move.signs, strict=True)]
        named = zip(description.channel_names, fields, strict=True)
        yield xr.Dataset({n: (description.grid.dims, f) for n, f in named}, data.coords)


@pytest.mark.parametrize("names", [("h", "hu", "hv"), ("eta", "qx", "qy"), ("a", "c", "b")])
def test_the_dynamics_show_a_vector_whatever_its_name(names):
    assert found(waves(names)) == ":".join(names[1:])


def test_concentrations_called_u_and_v_stay_scalars():
    def rate(u, v):
        return 1 - u * v * v, u * v * v - 2 * v

    u, v = stepped(rate, *1 + 0.3 * smooth(2))
    assert found(dataset(u=u, v=v)) == "none"


def test_arrays_that_lie_otherwise_than_their_names_say():
    assert found(eddies()) == "u:v"
    assert found(eddies().rename(x="y", y="x")) == "v:u"
    assert found(waves().rename(x="y", y="x", hu="Vx", hv="Vy")) == "Vy:Vx"
    assert found(waves().isel(y=slice(None, None, -1)).drop_vars("y")) == "hu:-hv"


@pytest.mark.parametrize("reading", [{}, {"vectors": "u:v"}])
@pytest.mark.parametrize("falling", ["", "y", "xy"])
def test_mirror_images_keep_divergence_and_vorticity(falling, reading):
    def curl(flow):
        return flow.v.differentiate("x") - flow.u.differentiate("y")

    data = eddies().isel({dim: slice(None, None, -1) for dim in falling})
    images = list(copies(data.assign(zeta=curl(data)), **reading))
    assert len(images) == 8
    for image in images:
        np.testing.assert_allclose(curl(image), image.zeta, atol=1e-9)
        divergence = image.u.differentiate("x") + image.v.differentiate("y")
        np.testing.assert_allclose(divergence[1:-1, 1:-1], 0, atol=1e-9)


def standard(name):
    return {"standard_name": name}


@pytest.mark.parametrize(
    ("attrs", "wanted"),
    [
        ({"uo": standard("sea_water_x_velocity"), "vo": standard("sea_water_y_velocity")}, "uo:vo"),
        ({"b": standard("northward_wind"), "a": standard("eastward_wind")}, "a:b"),
        ({"u10": {"units": "m s**-1"}, "v10": {"units": "m s**-1"}}, "u10:v10"),
        ({"velocity_x": {}, "velocity_y": {}, "p": {}}, "velocity_x:velocity_y"),
        ({"u": standard("mass_fraction_of_a"), "v": standard("mass_fraction_of_b")}, "none"),
        ({"zeta": standard("sea_surface_height")}, "none"),
        ({"zeta": {"units": "m"}, "omega": {"units": "Pa/s"}}, "none"),
        ({"vorticity": {}, "vorticity_magnitude": {}}, "vorticity"),
        ({"vo": {"units": "s**-1"}}, "vo"),
        ({"u": {}, "density": {}, "velocity": {}, "wind_max": {}}, "none"),
        ({"eastward_velocity": {}}, "eastward_velocity:"),
        ({"x-momentum/data": {}, "y-momentum/data": {}}, "x-momentum/data:y-momentum/data"),
        ({"vel1": {}, "vel2": {}, "vel3": {}}, "vel1:vel2"),
    ],
)
def test_attributes_and_plain_names_settle_it(attrs, wanted):
    assert found(unrelated(**attrs)) == wanted


@pytest.mark.parametrize("names", [("u", "v"), ("kappa_x", "kappa_y"), ("zeta",)])
def test_what_nothing_settles_is_refused_until_the_option_does(names):
    data, typed = unrelated(**{name: {} for name in names}), ":".join(names)
    with pytest.raises(DataError, match=f"vectors='{typed}'"):
        found(data)
    assert (found(data, vectors=typed), found(data, vectors="None")) == (typed, "none")


def test_the_option_pairs_levels_and_refuses_what_is_no_vector():
    data = unrelated(a={}, b={}, c={}).expand_dims(level=[500, 850], axis=2)
    description = open_source(data, vectors=[("B", "a")]).description
    assert [v.components for v in description.vectors] == [
        {"x": f"b@{level}", "y": f"a@{level}"} for level in (500, 850)
    ]
    for typed, message in (("a:b@500", "same levels"), ("a:a", "twice"), ("a:z", "no variable")):
        with pytest.raises(DataError, match=message):
            open_source(data, vectors=typed)


def test_a_tensor_turns_with_both_indices_and_a_lone_component_is_only_flipped():
    stress = unrelated(s_xx={}, s_xy={}, s_yy={})
    flip, exchange = (symmetries(open_source(stress).description)[i] for i in (1, 4))
    assert (flip.signs, exchange.sources) == ((1, -1, 1), (2, 1, 0))
    lone = symmetries(open_source(unrelated(ua=standard("eastward_wind"))).description)
    assert [move.signs for move in lone] == [(1,), (1,), (-1,), (-1,)]
    assert symmetries(open_source(unrelated(a={}), vectors="a:").description) == lone


@pytest.mark.parametrize(
    ("family", "rank", "wanted"),
    [("burgers", 2, "u:v"), ("burgers-1d", 1, "u"), ("random-terms-1d", 1, "none")],
)
def test_the_simulators_declare_their_vectors(tmp_path, family, rank, wanted):
    simulate(family, tmp_path / "a.nc", resolution=16, frames=1)
    assert found(tmp_path / "a.nc", rank=rank) == wanted


def test_vectors_are_saved_and_older_stores_go_by_their_names(tmp_path):
    description = open_source(eddies().rename(x="y", y="x")).description
    description.save(tmp_path)
    assert symmetries(Description.load(tmp_path)) == symmetries(description)
    with pytest.warns(DataWarning, match="by their names"):
        older = symmetries(replace(description, vectors=None))
    assert (older[1].signs, symmetries(description)[1].signs) == ((-1, 1), (1, -1))
