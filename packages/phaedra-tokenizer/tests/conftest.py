from pathlib import Path

import numpy as np
import pytest

from phaedra_tokenizer import PhaedraTokenizer


@pytest.fixture(scope="session")
def tokenizer():
    return PhaedraTokenizer.from_pretrained("compact-4x4")


@pytest.fixture(scope="session")
def fine():
    return PhaedraTokenizer.from_pretrained("physics-2x2")


@pytest.fixture(scope="session")
def reference():
    folder = (Path(__file__).parent / "../../../../shared/reference").resolve()
    if not folder.is_dir():
        pytest.skip("the authors' expected outputs are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def smooth():
    """Makes a periodic field of mean 0 and deviation 1, with features some 25 points wide."""

    def make(height=64, width=64, seed=0):
        k2 = np.fft.fftfreq(height)[:, None] ** 2 + np.fft.fftfreq(width) ** 2
        noise = np.random.default_rng(seed).normal(size=(height, width))
        field = np.fft.ifft2(np.fft.fft2(noise) * np.exp(-k2 / 0.04**2)).real
        return (field - field.mean()) / max(field.std(), 1e-3)

    return make
