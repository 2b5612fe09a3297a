from itertools import islice

import pytest
import torch

from phaedra_ar import SequenceLayout
from phaedra_ar.networks.distributions import Prediction, Truncated
from phaedra_ar.networks.gpt.members import Noise, member_quantiles

LAYOUT = SequenceLayout(grid=(24, 32), variables=("u", "v"), periodic=(True, False))


@pytest.mark.parametrize("noise", [Noise(), Noise(length=2.5, memory=0.6)])
def test_fitting_recovers_the_noise(noise):
    runs = [torch.stack([*islice(noise.fields(LAYOUT, 2, seed), 4)]) for seed in range(8)]
    fitted = Noise.fitted(runs)
    assert fitted.length == pytest.approx(noise.length, abs=0.3)
    assert fitted.memory == pytest.approx(noise.memory, abs=0.04)
    assert torch.stack(runs).std() == pytest.approx(1, abs=0.03)


def test_only_a_periodic_axis_joins_its_ends():
    field = next(Noise(length=3).fields(LAYOUT, 100, 0))
    assert (field[0] * field[-1]).mean() > 0.6 > 0.1 > abs((field[:, 0] * field[:, -1]).mean())


@pytest.mark.parametrize(("kind", "noise"), [(Prediction, Noise(length=0.5)), (Truncated, Noise())])
def test_members_follow_the_predicted_distribution(kind, noise):
    [quantiles] = next(member_quantiles([noise], LAYOUT, [30], 0))
    prediction = kind(torch.tensor([1.3]), torch.tensor([-0.2]), torch.tensor([4]))
    digits = prediction.quantile(quantiles.reshape(-1, 1))
    shares = digits.flatten().bincount() / digits.numel()
    torch.testing.assert_close(shares, prediction.every_level().exp()[:, 0], atol=0.01, rtol=0)
    assert prediction.mode() == prediction.every_level().argmax()
    if kind is Prediction:
        assert prediction.normal_scores(digits).mean() == pytest.approx(0, abs=0.03)
