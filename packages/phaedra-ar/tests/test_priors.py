"""The linear part of a step."""

import pytest
import torch

from phaedra_ar import SequenceLayout
from phaedra_ar.batch import Batch
from phaedra_ar.grid.poles import Poles
from phaedra_ar.prior import motion
from phaedra_ar.prior.climatology import fit_climatology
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


def fitted_gains(before, after):
    """By how much a prior that is fitted to be repeated multiplies each wave of a line."""
    prior, layout = LinearPrior(PriorShape((64,), 1)), SequenceLayout((16,), ("u",), periodic=True)
    Regression(prior, [batch_of(layout, before, after)]).fit(repeated=True)
    kernel = prior.stencil[0, 0, 0].clone()
    kernel[6] += 1
    return torch.fft.rfft(kernel, 64).abs()


def test_growth_so_fast_that_its_measure_overflows_is_damped():
    rates = torch.fft.rfftfreq(64)
    white = torch.fft.rfft(torch.randn(2, 1024, 1, 64, generator=torch.manual_seed(0)))
    before, other = torch.fft.irfft(white * torch.where(rates < 0.1, 2, 0.003))
    after = torch.fft.irfft(torch.fft.rfft(before) * (0.5 + 100 * (torch.pi * rates).sin() ** 8))
    assert fitted_gains(before, after + other).max() < 1.02


def test_waves_that_outrun_the_stencil_do_not_make_it_explode_and_true_growth_stays():
    white = torch.fft.rfft(torch.randn(256, 1, 64, generator=torch.manual_seed(0)))
    before = torch.fft.irfft(white * 2 * torch.exp(-((torch.fft.rfftfreq(64) / 0.06) ** 2)))
    assert fitted_gains(before, before.roll(8, -1)).max() < 2
    assert fitted_gains(before, 3 * before)[1] == pytest.approx(3, rel=0.05)


def test_slow_growth_of_what_the_data_lack_is_damped_too():
    """Six percent a step passes for nothing in training, and is 300-fold after 100 steps."""
    rates = torch.fft.rfftfreq(64)
    white = torch.fft.rfft(torch.randn(2, 1024, 1, 64, generator=torch.manual_seed(0)))
    before, other = torch.fft.irfft(white * torch.where(rates < 0.1, 2, 0.03))
    after = torch.fft.irfft(torch.fft.rfft(before) * (0.95 + 0.13 * (torch.pi * rates).sin() ** 2))
    gains = fitted_gains(before, after + 0.05 * other)
    assert gains.max() < 1.02 and gains[0] == pytest.approx(0.95, abs=0.01)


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


@pytest.mark.parametrize("periodic", [True, False])
def test_frames_are_moved_along_their_own_flow(smooth, periodic):
    speeds, first = [(2, -3), (-1, 0)], smooth(2, 1, 64, 48)
    runs = torch.stack(
        [
            torch.stack([one.roll((t * a, t * b), (1, 2)) for t in range(4)])
            for one, (a, b) in zip(first, speeds, strict=True)
        ]
    )
    flow = motion.optical_flow(runs[:, :3], (periodic,) * 2)
    torch.testing.assert_close(flow.mean((2, 3)), torch.tensor(speeds).float(), atol=0.1, rtol=0)
    errors = motion.moved(runs[:, :3], (periodic,) * 2) - runs[:, 3:]
    assert errors[..., 10:-10, 10:-10].abs().mean() < 0.05


@pytest.mark.parametrize("on_rows", [True, False])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_scalar_and_a_wind_continue_across_the_poles(on_rows, axis):
    def fields(rows):
        """A smooth scalar, and the eastward part of one vector, whose zero lies at 0.3."""
        latitude = (rows[:, None] + 0.5 * (not on_rows)) * torch.pi / (10 - on_rows) - torch.pi / 2
        longitude = torch.arange(12) * torch.pi / 6
        scalar = latitude.sin() + latitude.cos() * longitude.cos()
        both = torch.stack([scalar, (0.3 - longitude.sin()).expand_as(scalar)])[None]
        return both.mT if axis else both

    poles, globe = Poles(axis, on_rows, [None, 0.3], [on_rows] * 2), fields(torch.arange(10))
    torch.testing.assert_close(poles.across(globe, 3, "levels"), fields(torch.arange(-3, 13)))
    torch.testing.assert_close(poles.single_valued(globe), globe)
    noisy = poles.single_valued(torch.randn_like(globe)).movedim(2 + axis, 2)[0]
    assert (noisy[0, [0, -1]].std(-1) < 1e-6).all() == on_rows and noisy[0, 1].std() > 0.3


def test_a_climatology_keeps_a_real_cycle_and_drops_the_noise():
    phases, generator = torch.arange(49) * torch.pi / 6, torch.manual_seed(0)
    cycle = torch.randn(1, 1, 20, 20, generator=generator) * phases.sin().view(-1, 1, 1, 1)
    frames = 3 + cycle + torch.randn(49, 1, 20, 20, generator=generator)
    clock = torch.stack([phases.sin(), phases.cos()], 1)[1:, None, :, None, None]
    layout = SequenceLayout((5, 5), ("u",), parameters=("sin", "cos"))
    prior = LinearPrior(PriorShape((20, 20), 1, has_normals=True, season=(0, 1), year_share=1 / 12))
    fit_climatology(prior, [batch_of(layout, frames[:-1], frames[1:], clock)], 48, in_time=True)
    usual = torch.tensordot(prior.climatology_basis(clock[:, 0], 1)[:, 0], prior.normals, 1)
    # The mean and the true harmonic leave a variance of 2 / 48, and all nine terms 9 / 48.
    assert (usual - 3 - cycle[1:]).square().mean() < 3 / 48
