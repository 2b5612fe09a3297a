"""The linear part of a step."""

import pytest
import torch

from phaedra_ar import SequenceLayout
from phaedra_ar.batch import Batch
from phaedra_ar.prior.fitting import Regression
from phaedra_ar.prior.in_context import InContextPrior
from phaedra_ar.prior.stencil import LinearPrior, PriorShape
from phaedra_tokenizer.inference.precision import full_precision


def batch_of(layout, before, after, parameters=None):
    parameters = torch.zeros(len(before), 1, 0, 1, 1) if parameters is None else parameters
    return Batch(layout, before[:, None], after[:, None], parameters)


def test_the_prior_finds_a_known_stencil_and_its_parameter():
    before, speed = torch.randn(8, 2, 16, 16), torch.linspace(-1, 1, 8).view(8, 1, 1, 1)
    after = 0.6 * before + 0.1 * speed * before.flip(1).roll(2, -1)
    layout = SequenceLayout((4, 4), ("u", "v"), periodic=True, parameters=("speed",))
    prior = LinearPrior(PriorShape((16, 16), 2, modulators=(0,)))
    Regression(prior, [batch_of(layout, before, after, speed[:, None])]).fit(repeated=True)
    expected = torch.zeros_like(prior.stencil)
    expected[[0, 1], 0, [0, 1], 3, 3], expected[[0, 1], 1, [1, 0], 3, 1] = -0.4, 0.1
    torch.testing.assert_close(prior.stencil, expected, atol=2e-3, rtol=0)
    change = prior(before[:, None], before[:, :0], speed, layout.periodic).change
    torch.testing.assert_close(before + change, after, atol=1e-2, rtol=0)


def test_a_prior_that_is_to_be_repeated_does_not_amplify_what_the_data_lack(smooth):
    before, layout = smooth(8, 1, 32, 32), SequenceLayout((8, 8), ("u",), periodic=True)
    sharpened = before + 1.5 * (2 * before - before.roll(1, -1) - before.roll(-1, -1))

    # Most of a rough flow's change is beyond a stencil, so damping it costs next to nothing.
    after = 0.4 * sharpened + 0.5 * smooth(8, 1, 32, 32, seed=1)

    def growth(repeated):
        prior = LinearPrior(PriorShape((32, 32), 1))
        Regression(prior, [batch_of(layout, before, after)]).fit(repeated)
        kernel = prior.stencil[0, 0, 0].clone()
        kernel[3, 3] += 1
        return torch.fft.fft2(kernel, (32, 32)).abs().max()

    assert growth(repeated=True) < 1.2 < 2 < growth(repeated=False)


@pytest.mark.parametrize("frames", [2, 4])
@pytest.mark.parametrize("size", [(64,), (24, 20), (10, 8, 9)])
def test_each_unknown_sample_gets_the_stencil_of_its_own_context(size, frames):
    rank = len(size)
    layout = SequenceLayout(size, ("a", "b"), periodic=(True,) * rank, source=None)
    runs = [torch.randn(2, 2, *size, generator=torch.manual_seed(0))]
    for _ in range(frames):
        # The first sample moves forwards. The second moves back, and its channels swap.
        runs.append(torch.stack([runs[-1][0].roll(1, -1), runs[-1][1].roll(-1, 1).flip(0)]))
    change = InContextPrior(frames)(
        torch.stack(runs[:-1], 1), runs[0][:, :0], None, layout.periodic
    ).change
    assert (runs[-2] + change - runs[-1]).abs().mean() < 0.05


def test_a_stencil_turns_tf32_off_and_back_on_whatever_transformers_has_set():
    backends = (torch.backends.cudnn.conv, torch.backends.cuda.matmul)
    with torch.backends.flags(fp32_precision="tf32"):
        with full_precision(torch.device("cuda")):
            assert [backend.fp32_precision for backend in backends] == ["ieee"] * 2
        assert [backend.fp32_precision for backend in backends] == ["tf32"] * 2
