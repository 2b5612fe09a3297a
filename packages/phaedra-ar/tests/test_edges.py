"""The prior beside walls."""

import pytest
import torch

from phaedra_ar import SequenceLayout
from phaedra_ar.batch import Batch
from phaedra_ar.prior.edge_fitting import EdgeRegression
from phaedra_ar.prior.fitting import Regression
from phaedra_ar.prior.stencil import LinearPrior, PriorShape


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.manual_seed(seed))


def stepped(fields, periodic):
    """Two coupled fields. Past the first wall of an axis they change sign; past the last, not."""
    after = 0.3 * fields.flip(1)
    for dim, wraps in enumerate(periodic, 2):
        behind, ahead = fields.roll(1, dim), fields.roll(-1, dim)
        if not wraps:
            behind.select(dim, 0).copy_(-fields.select(dim, 0))
            ahead.select(dim, -1).copy_(fields.select(dim, -2))
        after = after + (0.4 * behind + 0.2 * ahead) / len(periodic)
    return after


def fitted(before, after, periodic, edges):
    size, ones = before.shape[2:], [1] * len(periodic)
    layout = SequenceLayout(size, ("u", "v"), periodic=periodic)
    path, none = (
        LinearPrior(PriorShape(size, 2, edges=edges)),
        torch.zeros(len(before), 1, 0, *ones),
    )
    batch = Batch(layout, before[:, None], after[:, None], none)
    Regression(path, [batch]).fit(repeated=True)
    return path, lambda x: x + path(x[:, None], x[:, :0], none[: len(x), 0], periodic).change


@pytest.mark.parametrize(
    "samples, size, periodic",
    [
        (200, (24,), (False,)),
        (24, (12, 14), (True, False)),
        (24, (12, 14), (False, True)),
        (40, (14, 16), (False, False)),
        (12, (5, 6, 7), (False, True, False)),
    ],
)
def test_the_rule_at_each_wall_and_corner_is_found(samples, size, periodic):
    before, unseen = noise(samples, 2, *size), noise(2, 2, *size, seed=1)
    walls = tuple(axis for axis, wraps in enumerate(periodic) if not wraps)
    path, step = fitted(before, stepped(before, periodic), periodic, walls)
    torch.testing.assert_close(step(unseen), stepped(unseen, periodic), atol=5e-3, rtol=0)
    assert path.scale.max() < 2e-3
    _, plain = fitted(before, stepped(before, periodic), periodic, ())
    assert (plain(unseen) - stepped(unseen, periodic)).abs().max() > 0.3


def test_holes_at_a_wall_teach_nothing_and_spoil_nothing():
    periodic, before, unseen = (True, False), noise(24, 2, 12, 14), noise(1, 2, 12, 16, seed=1)
    after = stepped(before, periodic)
    after[:, 0, :, -1] = after[:, :, :4, 0] = torch.nan
    path, step = fitted(before, after, periodic, (1,))
    assert path.edges[0, 1, 0, 0].abs().max() < 1e-3
    # It serves a wider grid too.
    errors = step(unseen) - stepped(unseen, periodic)
    assert max(errors[..., :-1].abs().max(), errors[:, 1].abs().max()) < 5e-3


def test_an_edge_passes_on_nothing_of_an_input_that_is_all_noise():
    periodic, fields = (False, True), noise(1, 2, 12, 12)
    path = LinearPrior(PriorShape((12, 12), 2, edges=(0,)))
    path.stencil.copy_(noise(*path.stencil.shape))
    zeros = [torch.zeros(1100, 2, 12, 12)]
    path.edges[0] = EdgeRegression(path, 0, zeros, zeros, periodic).solved(zeros, noise=1.0)
    after = fields + path(fields[:, None], fields[:, :0], torch.zeros(1, 0, 1, 1), periodic).change
    assert after[:, :, [0, 1, 2, -3, -2, -1]].abs().max() < 1e-4 < after[:, :, 3].abs().min()
