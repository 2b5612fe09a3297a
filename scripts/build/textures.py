"""Random fields that stand in for weather, terrain and satellite data in tokenizer training.

Every maker takes a random generator and gives one periodic [SIZE, SIZE] field.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator
from scipy import fft, ndimage, special

SIZE = 128
Maker = Callable[[Generator], np.ndarray]
_KX, _KY = np.meshgrid(fft.fftfreq(SIZE, 1 / SIZE), fft.rfftfreq(SIZE, 1 / SIZE), indexing="ij")


def _standard(field: np.ndarray) -> np.ndarray:
    return (field - field.mean()) / (field.std() + 1e-12)


def _filtered(field: np.ndarray, response: np.ndarray) -> np.ndarray:
    return _standard(fft.irfft2(fft.rfft2(field) * response))


def power_law(rng: Generator, slope: float) -> np.ndarray:
    """Gaussian noise whose Fourier amplitudes fall as k^-slope, often stretched one way."""
    angle = rng.choice([0, rng.uniform(0, np.pi)])
    along = (_KX * np.cos(angle) + _KY * np.sin(angle)) * np.exp(0.4 * rng.normal())
    k = np.hypot(along, _KY * np.cos(angle) - _KX * np.sin(angle))
    return _filtered(rng.normal(size=(SIZE, SIZE)), np.hypot(k, rng.uniform(1, 5)) ** -slope)


def _warped(rng: Generator, field: np.ndarray) -> np.ndarray:
    shifts = rng.uniform(1, 8) * np.stack([power_law(rng, rng.uniform(2.5, 4)) for _ in "xy"])
    return ndimage.map_coordinates(field, np.indices(field.shape) + shifts, mode="grid-wrap")


def _blurred(rng: Generator, field: np.ndarray) -> np.ndarray:
    """Optics or a model's truncation: from no blur to about a point and a half."""
    width = rng.choice([rng.uniform(0, 0.7), rng.uniform(0.4, 1.5)])
    return _filtered(field, np.exp(-2 * (np.pi * width / SIZE) ** 2 * (_KX**2 + _KY**2)))


def gaussian(rng: Generator) -> np.ndarray:
    field = power_law(rng, rng.uniform(0, 3.5))
    return _blurred(rng, field) if rng.random() < 0.5 else field


def band_limited(rng: Generator) -> np.ndarray:
    k, peak = np.hypot(_KX, _KY), np.exp(rng.uniform(1, 3.5))
    band = np.exp(-(((k - peak) / (peak * rng.uniform(0.2, 1))) ** 2))
    return _filtered(rng.normal(size=(SIZE, SIZE)), band)


def intermittent(rng: Generator) -> np.ndarray:
    """Weather-like: large smooth structure, with small scales that come in stirred patches."""
    envelope = np.exp(rng.uniform(0.3, 1) * power_law(rng, rng.uniform(1.5, 3)))
    small = _standard(_warped(rng, power_law(rng, rng.uniform(1, 2.2))) * envelope)
    return _blurred(rng, small) + rng.uniform(0, 4) * power_law(rng, 3.5)


def heavy_tailed(rng: Generator) -> np.ndarray:
    return _blurred(rng, np.exp(rng.uniform(0.4, 1.5) * power_law(rng, rng.uniform(1.2, 3))))


def fronts(rng: Generator) -> np.ndarray:
    """Jumps of any sharpness, between flat, smooth or rough sides."""
    level = _warped(rng, power_law(rng, rng.uniform(2, 4))) + rng.normal(0, 0.5)
    jump = np.tanh(level * np.exp(rng.uniform(0.5, 5)))
    background = rng.choice([0, 0.1, 0.5]) * power_law(rng, rng.uniform(1.5, 3.5))
    return jump + background * (1 + rng.integers(2) * jump)


def clipped(rng: Generator) -> np.ndarray:
    """Rain, cloud or ice: exactly zero over much of the domain."""
    field = _blurred(rng, power_law(rng, rng.uniform(1.3, 3)))
    return np.maximum(field - np.quantile(field, rng.uniform(0.2, 0.9)), 0) ** rng.uniform(1, 2)


def terrain(rng: Generator) -> np.ndarray:
    """Ridges and valleys over several octaves, sometimes in whole units of height."""
    octaves = [abs(band_limited(rng)) * 0.15 * rng.random() for _ in range(2)]
    ridges = abs(_warped(rng, power_law(rng, rng.uniform(2.2, 3)))) + np.sum(octaves, axis=0)
    height = _blurred(rng, ridges + rng.uniform(0, 2) * power_law(rng, rng.uniform(2, 3)))
    return np.round(height * rng.uniform(15, 100)) if rng.random() < 0.3 else height


def land_cover(rng: Generator) -> np.ndarray:
    """Satellite-like: overlapping parcels, lines and specks, with texture and sensor noise."""
    x, y = np.indices((SIZE, SIZE)) - SIZE / 2
    field, heading = np.zeros((SIZE, SIZE)), rng.uniform(0, np.pi)
    for radius in np.sort(np.minimum(rng.uniform(0.7, 3) / rng.random(120), 45))[::-1]:
        angle = heading + rng.normal(0, 0.5)
        a, b = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        length, width = (40, 0.7) if rng.random() < 0.04 else radius * rng.uniform(0.5, 1.5, 2)
        cover = np.clip(np.minimum(length - abs(a), width - abs(b)) + 0.5, 0, 1)
        field += np.roll(cover, rng.integers(SIZE, size=2), (0, 1)) * (rng.laplace() - field)
    grain = power_law(rng, rng.uniform(0.5, 1.6)) * np.exp(0.5 * power_law(rng, 2))
    scene = _standard(field) + rng.uniform(0.1, 1) * grain
    return _blurred(rng, scene) + 0.04 * rng.random() * rng.normal(size=field.shape)


def resampled(rng: Generator) -> np.ndarray:
    """A coarse product put on a finer grid by repeating its points, as satellite bands are."""
    coarse = (land_cover, land_cover, intermittent, terrain)[rng.integers(4)](rng)
    nearest = np.arange(SIZE) // rng.choice([2, 2, 2, 3, 4, 6])
    return coarse[np.ix_(nearest, nearest)]


def zonal(rng: Generator) -> np.ndarray:
    """Jets and bands: much longer along one axis, by a factor that changes with latitude."""
    k = np.hypot(np.hypot(_KX, _KY * rng.uniform(1.5, 6)), 2)
    long = _filtered(rng.normal(size=(SIZE, SIZE)), k ** -rng.uniform(1.5, 3))
    tropics = np.sin(np.pi * np.arange(SIZE) / SIZE)[:, None] ** 2
    return long + rng.uniform(0, 0.7) * tropics * intermittent(rng)


def noisy(rng: Generator) -> np.ndarray:
    """White noise or radar speckle, alone or over a scene."""
    noise = _standard(rng.gamma(np.exp(rng.uniform(0, 4)), size=(SIZE, SIZE)))
    return noise + rng.choice([0, 1, 4, 12]) * intermittent(rng)


def few_modes(rng: Generator) -> np.ndarray:
    """The usual start of a benchmark's runs: equal waves up to a cut-off."""
    reach = np.maximum(abs(_KX), _KY) if rng.random() < 0.5 else np.hypot(_KX, _KY)
    return _filtered(rng.normal(size=(SIZE, SIZE)), reach <= np.exp(rng.uniform(0.3, 3.3)))


def steepened(rng: Generator) -> np.ndarray:
    """Waves that have run into shocks: a component of Burgers' flow, by Cole and Hopf."""
    potential = power_law(rng, rng.uniform(2.5, 5)) * np.exp(rng.uniform(0, 3.5))
    offsets = np.arange(-16, 17)
    spread = offsets[:, None, None] ** 2 / np.exp(rng.uniform(1.5, 4))
    for axis in (0, 1):
        terms = np.stack([np.roll(potential, offset, axis) for offset in offsets]) - spread
        potential = special.logsumexp(terms, 0)
    return np.tensordot(offsets, np.exp(terms - potential), 1)


def stirred(rng: Generator) -> np.ndarray:
    """A tracer or a vorticity, drawn into filaments by eddies."""
    points = np.indices((SIZE, SIZE)).astype(float)
    for _ in range(rng.integers(1, 4)):
        stream = power_law(rng, rng.uniform(2.8, 4))
        flow = _standard(np.stack([np.roll(stream, 1, a) - np.roll(stream, -1, a) for a in (1, 0)]))
        flow[1] *= -1
        for _ in range(6):
            points += [ndimage.map_coordinates(v, points, order=1, mode="grid-wrap") for v in flow]
    tracer = power_law(rng, rng.uniform(1.5, 3))
    return _blurred(rng, ndimage.map_coordinates(tracer, points, mode="grid-wrap"))


def phases(rng: Generator) -> np.ndarray:
    """Spots and stripes between two values, with edges from a point wide to soft."""
    level = (band_limited(rng) if rng.random() < 0.5 else gaussian(rng)) + rng.normal(0, 0.6)
    return np.tanh(level * np.exp(rng.uniform(0, 2.5))) if rng.random() < 0.6 else 1.0 * (level > 0)


def potentials(rng: Generator) -> np.ndarray:
    """Very smooth, with kinks: what an elliptic equation makes of a rough source."""
    source = (phases, heavy_tailed, fronts)[rng.integers(3)](rng)
    return _filtered(source, np.hypot(np.hypot(_KX, _KY), 1) ** -rng.uniform(1, 2.5))


def pulses(rng: Generator) -> np.ndarray:
    """A few blobs and rings on a flat background."""
    field, points = np.zeros((SIZE, SIZE)), np.indices((SIZE, SIZE)) - SIZE / 2
    for _ in range(rng.integers(1, 7)):
        distance = np.hypot(*points) - rng.choice([0, rng.uniform(5, 40)])
        pulse = np.exp(-((distance / np.exp(rng.uniform(0.3, 2.5))) ** 2))
        field += rng.normal() * np.roll(pulse, rng.integers(SIZE, size=2), (0, 1))
    return field


SOLVED = (few_modes, steepened, steepened, stirred, stirred, phases, potentials, pulses)
OBSERVED = (resampled, resampled, resampled, zonal, noisy)
MAKERS = (
    *(gaussian, gaussian, intermittent, intermittent, land_cover, land_cover),
    *(band_limited, heavy_tailed, fronts, clipped, terrain),
)


def textures(count: int, seed: int, makers: Sequence[Maker] = MAKERS) -> np.ndarray:
    """[count, SIZE, SIZE], each field standardised by itself."""
    fields = (makers[i % len(makers)](np.random.default_rng([seed, i])) for i in range(count))
    return np.stack([_standard(field).astype(np.float32) for field in fields])
