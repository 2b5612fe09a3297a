"""Which axes wrap around, where neither the file nor an option says."""

import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter

from phaedra_data import DataError, open_source
from phaedra_data.core.boundaries import wraps_around
from phaedra_data.ingest.combine.file_reader import PartReader

CENTRES = (np.arange(24) + 0.5) / 24


def smooth(modes="wrap", seed=0, shape=(24, 24), runs=6):
    noise = np.random.default_rng(seed).normal(size=(runs, 3, *shape))
    return gaussian_filter(noise, 2, mode=modes, axes=range(2, noise.ndim))


def dataset(u, **attrs):
    return xr.Dataset({"u": (("sample", "time", *"zyx"[5 - u.ndim :]), u)}, attrs=attrs)


def periodic(data, **reading):
    return open_source(data, **reading).description.grid.periodic


def sines(points, orders):
    modes = np.sin(np.pi * np.outer(orders, points))
    weights = np.random.default_rng(0).normal(size=(6, 3, len(orders), len(orders)))
    return modes.T @ weights @ modes


@pytest.mark.parametrize(
    ("modes", "wanted"),
    [("wrap", (True, True)), ("reflect", (False, False)), (("reflect", "wrap"), (False, True))],
)
def test_the_data_show_which_axes_wrap(modes, wanted):
    assert periodic(dataset(280 + smooth(modes))) == wanted


@pytest.mark.parametrize("shape", [(64,), (16, 16, 16)])
def test_lines_and_volumes_wrap_too(shape):
    u = smooth(shape=shape, runs=12)
    assert all(periodic(dataset(u), rank=len(shape)))
    assert not periodic(dataset(u[..., :-4]), rank=len(shape))[-1]


@pytest.mark.parametrize("seed", range(6))
def test_a_few_high_peaks_neither_hide_a_seam_nor_feign_one(seed):
    u = smooth(seed=seed, shape=(48, 32))
    u = np.exp(2.5 * u / u.std())
    assert periodic(dataset(u)) == (True, True)
    assert periodic(dataset(u[..., :32, :])) == (False, True)
    assert not periodic(dataset(u * np.sin(np.pi * (np.arange(32) + 0.5) / 32)))[1]


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("width", [0.03, 0.08])
def test_the_faint_tails_of_a_blob_are_no_sign_of_walls(rank, width):
    points = np.stack(np.meshgrid(*[CENTRES] * rank), -1)
    centres = np.random.default_rng(0).uniform(0.35, 0.65, (6, 3, *[1] * rank, rank))
    u = np.exp(-np.square(points - centres).sum(-1) / (2 * width**2))
    assert set(open_source(dataset(u), rank=rank).description.boundaries.values()) == {"unknown"}


@pytest.mark.parametrize("centre", np.linspace(10, 14, 6))
def test_ripples_that_fade_towards_the_seam_are_no_sign_of_walls(centre):
    """A spectral solver leaves them around a peak that it does not resolve."""
    ripples = np.fft.irfft(np.exp(-2j * np.pi * np.arange(9) * centre / 24), 24)
    heights = np.random.default_rng(0).normal(size=(40, 1))
    assert wraps_around([heights * ripples], -1) is not False


def test_holes_do_not_hide_the_seam():
    u = smooth()
    u[..., :5, :7] = np.nan
    assert periodic(dataset(u)) == (True, True)


@pytest.mark.parametrize(
    "u",
    [
        sines(CENTRES, [1, 2, 3, 4]),
        sines(CENTRES, [2, 4]),
        sines(np.linspace(0, 1, 24), [1, 2, 3]),
        smooth() * np.outer(*[np.sin(np.pi * CENTRES) ** 2] * 2),
        np.pad(smooth(), [(0, 0), (0, 0), (4, 4), (4, 4)]),
        np.random.default_rng(0).normal(size=(6, 3, 24, 24)),
        np.ones((2, 3, 24, 24)),
        np.full((2, 3, 24, 24), np.nan),
    ],
)
def test_walls_flat_edges_and_noise_are_not_periodic(u):
    assert periodic(dataset(u)) == (False, False)


def test_a_periodic_source_term_does_not_open_the_walls():
    data = dataset(sines(CENTRES, np.arange(1, 7))).assign(f=dataset(smooth()).u)
    assert periodic(data) == (False, False)


def test_the_file_and_the_option_come_before_the_data():
    assert periodic(dataset(smooth(), boundary="Wall")) == (False, False)
    assert periodic(dataset(smooth(), boundary="x: wall")) == (True, False)
    assert periodic(dataset(smooth(), boundary="doubly periodic")) == (True, True)
    for none in ("none", "None", ["none"], False, np.False_):
        assert periodic(dataset(smooth()), periodic=none) == (False, False)
    assert periodic(dataset(smooth("reflect")), periodic="all") == (True, True)
    with pytest.raises(DataError, match="Name the periodic axes"):
        periodic(dataset(smooth()), periodic=(True, False))


def test_the_finding_is_said_and_leaves_the_digest_of_older_checkpoints():
    found, off = (open_source(dataset(smooth()), periodic=p) for p in (None, False))
    assert "read as periodic" in repr(found) and "read as periodic" not in repr(off)
    assert found.description.digest() == off.description.digest()


def test_only_a_sample_is_read(monkeypatch):
    reads, read = [], PartReader.__call__
    monkeypatch.setattr(PartReader, "__call__", lambda *given: reads.append(1) or read(*given))
    assert periodic(dataset(smooth(runs=200))) == (True, True) and len(reads) == 16
