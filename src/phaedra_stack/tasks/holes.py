"""Random holes, True where a point is hidden: clouds, dropped scan lines, missing sensors."""

from collections.abc import Sequence

import numpy as np

SHARES = (0.05, 0.6)
# In points. The widest is also at most half the grid.
WIDTHS = (3, 32)


def blobs(size: Sequence[int], rng: np.random.Generator, share: float, width: float) -> np.ndarray:
    """A `share` of the points, in patches that are about `width` points across."""
    rates = [*map(np.fft.fftfreq, size[:-1]), np.fft.rfftfreq(size[-1])]
    squares = sum(rate**2 for rate in np.meshgrid(*rates, indexing="ij", sparse=True))
    # Smoothed over a quarter of the width, the noise stays high for about the width.
    damping, axes = np.exp(-2 * (np.pi * width / 3.7) ** 2 * squares), tuple(range(len(size)))
    smooth = np.fft.irfftn(np.fft.rfftn(rng.standard_normal(size)) * damping, size, axes)
    return smooth > np.quantile(smooth, 1 - share)


def strips(size: Sequence[int], rng: np.random.Generator, share: float, width: float) -> np.ndarray:
    """Bands across the grid: half of the time along an axis, and else at a slant."""
    direction = rng.standard_normal(len(size))
    if rng.random() < 0.5:
        direction = np.eye(len(size))[rng.integers(len(size))]
    across = np.tensordot(direction / np.linalg.norm(direction), np.indices(size), 1)
    lines = (across - across.min()).round().astype(int)
    return blobs([lines.max() + 2], rng, share, width / 2)[lines]


def points(size: Sequence[int], rng: np.random.Generator, share: float, width: float) -> np.ndarray:
    """Sensors are often sparse, so up to nine in ten are missing."""
    return rng.random(size) < 1.5 * share


def random_holes(size: Sequence[int], rng: np.random.Generator) -> np.ndarray:
    """Of a random kind, share and width. Blobs, the hardest to fill, come most often."""
    kind = (blobs, blobs, blobs, strips, points)[rng.integers(5)]
    widest = max(WIDTHS[0], min(WIDTHS[1], max(size) / 2))
    return kind(size, rng, rng.uniform(*SHARES), rng.uniform(WIDTHS[0], widest))
