"""Any writer, axis order, packing, calendar and division into files gives the clean source."""

import json
from itertools import pairwise

import h5py
import numpy as np
import pytest
import xarray as xr

from phaedra_data import DataError, Description, open_source, write_netcdf

pytestmark = pytest.mark.filterwarnings(
    "ignore:Consolidated metadata", "error::phaedra_data.DataWarning"
)
STEP = 0.125
PACKINGS = [
    {},
    {"dtype": "float64", "_FillValue": -9999.0},
    {"dtype": "int16", "scale_factor": STEP, "add_offset": 250.0, "_FillValue": -32768},
    {"dtype": "int32", "scale_factor": -STEP, "missing_value": 2**30},
]


def write_hdf5(dataset, path):
    """Plain HDF5, with dimension scales."""
    variables, _ = xr.conventions.cf_encoder(dict(dataset.variables), {})
    with h5py.File(path, "w") as file:
        for name, variable in variables.items():
            file.create_dataset(name, data=variable.values).attrs.update(variable.attrs)
        for name in dataset.sizes:
            file[name].make_scale(name)
        for name, array in dataset.items():
            for axis, dim in zip(file[name].dims, array.dims, strict=True):
                axis.attach_scale(file[dim])


WRITERS = [
    lambda dataset, path: dataset.to_netcdf(f"{path}.nc"),
    lambda dataset, path: dataset.to_netcdf(path, format="NETCDF3_64BIT", engine="netcdf4"),
    lambda dataset, path: dataset.to_zarr(f"{path}.zarr", zarr_format=2),
    lambda dataset, path: dataset.to_zarr(f"{path}.zarr", zarr_format=3),
    lambda dataset, path: write_hdf5(dataset, f"{path}.h5"),
]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def clean_dataset(rng, rank):
    calendar = pick(rng, ["standard", "noleap", "360_day", None])
    times = np.arange(7) / 4
    if calendar:
        times = xr.date_range(
            "2003-12-01", periods=7, freq=pick(rng, ["6h", "MS"]), calendar=calendar
        )
    sides = dict(zip("xyz"[:rank], rng.integers(3, 7, 3), strict=False))
    coords = {"time": times, "band": [2, 5]} | {dim: np.arange(n) / 2 for dim, n in sides.items()}
    dataset = xr.Dataset(coords=coords)
    for name, dims in (("a", list(coords)), ("b", ["time", *sides])):
        values = 250 + STEP * rng.integers(-99, 99, [dataset.sizes[dim] for dim in dims])
        values[rng.random(values.shape) < 0.05] = np.nan
        dataset[name] = dims, values, {"units": "K"}
    return dataset


def scatter(rng, clean, folder):
    """Each file has its own format, order and direction of axes, packing and spelling of units."""
    cuts = [0, *sorted(rng.choice(np.arange(1, 7), rng.integers(3), replace=False)), 7]
    groups, repeated = pick(rng, [["ab"], ["a", "b"]]), rng.integers(2)
    for names, (start, stop) in ((names, span) for names in groups for span in pairwise(cuts)):
        piece = clean[list(names)].isel(time=slice(start, stop + repeated)).copy(deep=True)
        flips = {dim: slice(None, None, pick(rng, [1, -1])) for dim in piece.sizes if dim != "time"}
        piece = piece.isel(flips).transpose(*rng.permutation(list(piece.sizes)).tolist())
        for array in piece.values():
            array.variable.encoding = dict(pick(rng, PACKINGS))
            array.attrs["units"] = pick(rng, ["K", "kelvin", "degK"])
        pick(rng, WRITERS)(piece, folder / "".join(rng.choice(list("abcdefgh"), 8)))


def assert_same(source, clean):
    names, orientation = clean.description.align(source.description, "The source")
    assert source.description.lengths == clean.description.lengths
    np.testing.assert_array_equal(source.description.times(0), clean.description.times(0))
    for at in clean.frames():
        found = [orientation.apply(source.field(*at, name)) for name in names]
        np.testing.assert_array_equal(found, clean.frame(*at))


@pytest.mark.parametrize("seed", range(24))
def test_scattered_files_give_the_clean_source_and_are_written_back(tmp_path, seed):
    rng, rank = np.random.default_rng(seed), 1 + seed % 3
    dataset = clean_dataset(rng, rank)
    (tmp_path / "in").mkdir()
    scatter(rng, dataset, tmp_path / "in")
    source, clean = open_source(tmp_path / "in", rank=rank), open_source(dataset, rank=rank)
    assert_same(source, clean)
    source.description.save(tmp_path)
    description = Description.load(tmp_path)
    names = description.channel_names
    fields = ((*at, name, source.field(*at, name)) for at in source.frames() for name in names)
    write_netcdf(tmp_path / "out.nc", description, fields)
    assert_same(open_source(tmp_path / "out.nc", rank=rank), clean)


def test_any_key_that_a_description_lacks_is_named(tmp_path, weather):
    open_source(weather).description.save(tmp_path)
    file = tmp_path / "description.json"
    record = json.loads(file.read_text())
    for holder in (record, record["grid"]["axes"][0], record["channels"][0], record["variables"]):
        for key in list(holder):
            value = holder.pop(key)
            file.write_text(json.dumps(record))
            with pytest.raises(DataError, match=f"lacks '{key}'"):
                Description.load(tmp_path)
            holder[key] = value
