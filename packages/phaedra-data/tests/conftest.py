import numpy as np
import pytest
import xarray as xr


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
