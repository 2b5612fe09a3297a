"""Directions wrap around, so they are read as their sine and cosine."""

import pickle

import numpy as np
import pytest
import xarray as xr

from phaedra_data import Description, open_source
from phaedra_data.core.angles import Rejoined

AROUND_NORTH = np.linspace(-30, 30, 96).reshape(2, 6, 8)
WAVES = {"standard_name": "sea_surface_wave_from_direction", "units": "degree"}


def field(values=AROUND_NORTH % 360, name="q", **attrs):
    return xr.Dataset({name: (("time", "y", "x"), values, attrs)})


def every_field(source):
    names = source.description.channel_names
    return ((*at, name, source.field(*at, name)) for name in names for at in source.frames())


@pytest.mark.parametrize(
    ("values", "attrs"),
    [
        (AROUND_NORTH % 360, WAVES),
        (AROUND_NORTH, WAVES),
        (AROUND_NORTH % 360, {"standard_name": "wind_from_direction"}),
        (AROUND_NORTH % 360, {"units": "Degree true"}),
        (AROUND_NORTH % 360, {"units": "degrees"}),
        (np.radians(AROUND_NORTH % 360), {"long_name": "Wind direction", "units": "rad"}),
    ],
)
def test_a_direction_is_read_without_a_jump_and_comes_back(tmp_path, values, attrs):
    source = pickle.loads(pickle.dumps(open_source(field(values, **attrs))))
    radians = np.radians(AROUND_NORTH[1])
    np.testing.assert_allclose(source.frame(0, 1), [np.sin(radians), np.cos(radians)], atol=1e-9)
    source.description.save(tmp_path)
    rejoined = Rejoined(Description.load(tmp_path))
    assert rejoined.description.variables["q"].attrs == attrs
    back = [values for *_, values in rejoined.fields(every_field(source))]
    np.testing.assert_allclose(back, values, atol=1e-9)


@pytest.mark.parametrize(
    ("values", "attrs"),
    [
        (AROUND_NORTH + 30, {"long_name": "Directional spread", "units": "degree"}),
        (AROUND_NORTH + 30, {"long_name": "Slope", "units": "degree"}),
        (AROUND_NORTH, {"long_name": "Direct temperature", "units": "degrees_C"}),
        (100 * AROUND_NORTH, {"long_name": "Phase", "units": "degree"}),
    ],
)
def test_other_angles_stay_as_they_are(values, attrs):
    assert open_source(field(values, **attrs)).description.channel_names == ["q"]


def test_an_input_is_read_as_the_models_data_were():
    plain, split = open_source(field()), open_source(field(**WAVES))
    np.testing.assert_allclose(split.in_units_of(plain.description).frame(0, 0), plain.frame(0, 0))
    np.testing.assert_allclose(plain.in_units_of(split.description).frame(0, 0), split.frame(0, 0))
