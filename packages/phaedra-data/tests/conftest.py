import h5py
import numpy as np
import pytest
import xarray as xr

from phaedra_data.export.writer import to_xarray


@pytest.fixture
def noise():
    rng = np.random.default_rng(0)
    return lambda *shape: rng.normal(size=shape).astype("float32")


@pytest.fixture
def series(noise):
    """Makes a dataset on (time, x, y)."""

    def make(times, names="u", **attrs):
        fields = {name: (("time", "x", "y"), noise(len(times), 6, 8)) for name in names}
        return xr.Dataset(fields, {"time": times, "x": np.arange(6.0), "y": np.arange(8.0)}, attrs)

    return make


@pytest.fixture
def weather(noise):
    coords = {
        "time": np.datetime64("2020-01-01", "ns") + np.arange(12) * np.timedelta64(6, "h"),
        "level": [500, 850],
        "latitude": np.linspace(90, -90, 7),
        "longitude": np.arange(12) * 30.0,
    }
    t = (tuple(coords), noise(12, 2, 7, 12), {"units": "K"})
    return xr.Dataset(
        {"t": t, "z": (("latitude", "longitude"), noise(7, 12))}, coords, {"title": "test"}
    )


@pytest.fixture
def save_hdf5():
    """Writes arrays, and attributes on them or on groups, by their paths."""

    def save(path, arrays, attrs=()):
        path.parent.mkdir(parents=True, exist_ok=True)
        with h5py.File(path, "w") as file:
            for name, values in arrays.items():
                file[name] = values
            for name, added in dict(attrs).items():
                (file[name] if name in file else file.create_group(name)).attrs.update(added)
        return path

    return save


@pytest.fixture
def save():
    """Writes each dataset as NetCDF under its name, and gives the folder."""

    def write(folder, **datasets):
        for name, dataset in datasets.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            dataset.to_netcdf(folder / f"{name}.nc")
        return folder

    return write


@pytest.fixture
def whole():
    """All of a source, as it would be written."""

    def read(source):
        names = source.description.channel_names
        fields = ((*at, n, source.field(*at, n)) for at in source.frames() for n in names)
        return to_xarray(source.description, fields)

    return read
