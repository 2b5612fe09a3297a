import pytest
import torch


@pytest.fixture(scope="session")
def smooth():
    """Makes random fields of deviation 1 that vary over a few points."""

    def make(*shape, rank=2, seed=0):
        noise = torch.randn(shape, generator=torch.manual_seed(seed))
        for dim in [*range(-rank, 0)] * 3:
            noise = (noise.roll(1, dim) + 2 * noise + noise.roll(-1, dim)) / 4
        return noise / noise.std()

    return make
