import pytest
import torch

from phaedra_ar.hedging import hedged


@pytest.mark.parametrize("grid", [(400,), (20, 20), (8, 8, 8)])
def test_each_channel_leans_on_what_did_best_in_the_rehearsal(grid):
    torch.manual_seed(0)
    level, slope, *noise = torch.randn(4, 2, 1, *grid)
    times = torch.arange(5.0).view(1, -1, *[1] * len(grid))
    ramp, still, wild = level + times * slope, level + 0 * times, torch.randn(2, 5, *grid)
    frames = torch.stack([ramp, still, wild], 2)
    # The network misses the first two channels, and knows the third.
    misses = torch.tensor([1.0, 1.0, 0.0]).view(-1, *[1] * len(grid))
    rehearsal, draft = (frames[:, 3 + i] + misses * noise[i] for i in range(2))
    context = frames[:, :4].clone()
    context[..., 0] = torch.nan
    result = hedged(draft, rehearsal, context)
    errors = (result - frames[:, 4])[..., 1:].transpose(0, 1).flatten(1).std(1)
    assert errors[0] < 0.35 and errors[1] < 0.2 and errors[2] == 0
    assert torch.equal(result[..., 0], draft[..., 0])
