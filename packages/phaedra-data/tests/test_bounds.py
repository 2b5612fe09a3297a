"""The limits that a channel declares, from attributes and from the reading option."""

import json
from math import inf

import numpy as np
import pytest
import xarray as xr

from phaedra_data import DataError, Description, open_source

RAMP = np.linspace(0, 1, 96).reshape(2, 6, 8)


def field(values=RAMP, times=(0, 1), **attrs):
    return xr.Dataset({"q": (("time", "y", "x"), values, attrs)}, {"time": list(times)})


def bounds(data, **reading):
    return open_source(data, **reading).description.channels[0].bounds


def packed(data, path):
    """Packed over the data's own range, as NCO does."""
    low, high = float(data.q.min()), float(data.q.max())
    packing = {"scale_factor": (high - low) / 65532, "add_offset": (high + low) / 2}
    data.to_netcdf(path, encoding={"q": packing | {"dtype": "i2", "_FillValue": -32767}})
    return path


@pytest.mark.parametrize(
    ("attrs", "wanted"),
    [
        ({}, (-inf, inf)),
        ({"valid_range": [-2, 3]}, (-2, 3)),
        ({"valid_max": 3}, (-inf, 3)),
        ({"valid_min": 0}, (0, inf)),
        ({"standard_name": "sea_ice_area_fraction"}, (0, 1)),
        ({"standard_name": "cloud_area_fraction", "units": "%"}, (0, 100)),
        ({"standard_name": "cloud_area_fraction", "units": "(0 - 1)", "valid_max": 9}, (0, 1)),
        ({"standard_name": "mass_fraction_of_ozone_in_air", "units": "g kg-1"}, (0, 1000)),
        ({"standard_name": "cloud_area_fraction", "units": "okta"}, (-inf, inf)),
        ({"standard_name": "tendency_of_sea_ice_area_fraction_due_to_dynamics"}, (-inf, inf)),
    ],
)
def test_attributes_declare_bounds(attrs, wanted):
    assert bounds(field(**attrs)) == wanted


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ({"q": (0, 2)}, (0, 2)),
        ({"Q": "0:"}, (0, 5)),
        ({"q": (None, 2)}, (-5, 2)),
        ("q=-1e1:inf", (-10, inf)),
    ],
)
def test_the_option_replaces_the_ends_that_it_gives(given, wanted):
    assert bounds(field(valid_range=[-5, 5]), bounds=given) == wanted


@pytest.mark.parametrize("ends", ["1:0", "1", "a:b", (0, 1, 2), 3, "nan:1"])
def test_bad_bounds_are_refused(ends):
    with pytest.raises(DataError, match="The limits of q"):
        open_source(field(), bounds={"q": ends})


def test_bounds_follow_units():
    kelvin = open_source(field(units="K"), non_negative="q", bounds={"q": ":300"})
    celsius = kelvin.in_units_of(open_source(field(units="degC")).description)
    assert celsius.description.channels[0].bounds == pytest.approx((-273.15, 26.85))


def test_files_with_different_limits_keep_the_widest(tmp_path):
    field(valid_range=[0, 1]).to_netcdf(tmp_path / "a.nc")
    field(3 * RAMP - 1, (2, 3), valid_range=[-1, 2]).to_netcdf(tmp_path / "b.nc")
    assert bounds(tmp_path) == (-1, 2)


@pytest.mark.parametrize(
    ("attrs", "wanted"),
    [
        ({"valid_range": np.float32([0, 100])}, (0, 100)),
        ({"valid_range": [0, 100]}, (0, 100)),
        ({"valid_min": 0.0}, (0, inf)),
        ({"valid_max": np.float32(100)}, (-inf, 100)),
        ({"valid_range": np.int16([-32766, 32767])}, (-inf, inf)),
    ],
)
def test_limits_on_packed_data_make_no_holes(tmp_path, attrs, wanted):
    source = open_source(packed(field(50 + 20 * RAMP, **attrs), tmp_path / "a.nc"))
    np.testing.assert_allclose([source.field(0, t, "q") for t in (0, 1)], 50 + 20 * RAMP, atol=1e-3)
    assert source.description.channels[0].bounds == wanted


def test_bounds_are_saved_and_older_descriptions_load(tmp_path):
    description = open_source(field(valid_range=[0, 2])).description
    description.save(tmp_path)
    assert Description.load(tmp_path).channels == description.channels
    record = json.loads((tmp_path / "description.json").read_text())
    del record["channels"][0]["limits"], record["boundaries"], record["vectors"]
    (tmp_path / "description.json").write_text(json.dumps(record))
    older = Description.load(tmp_path)
    assert older.channels[0].bounds == (0, inf) and older.digest() == description.digest()


@pytest.mark.parametrize(("values", "wanted"), [(100 * RAMP, (0, inf)), (RAMP - 0.5, (-inf, 1))])
def test_percentages_and_anomalies_with_a_fractions_name_are_not_clipped(values, wanted):
    assert bounds(field(values, standard_name="sea_ice_area_fraction", units="1")) == wanted
