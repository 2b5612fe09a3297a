"""Mixes a draft of an unknown source with two plain guesses, as far as they last did better."""

import torch
from torch import Tensor

# A rehearsal from fewer frames than three says little of the draft from all of them.
FEWEST_FRAMES = 4
# As a share of each guess's own term, so that one lucky frame does not decide.
_RIDGE = 0.3


def hedged(draft: Tensor, rehearsal: Tensor, frames: Tensor) -> Tensor:
    """`rehearsal` is the draft of the newest of `frames` [B, T, C, *grid], from those before it."""
    tried = _towards_guesses(rehearsal, frames[:, :-1]).flatten(2, -2).double()
    missed = (frames[:, -1] - rehearsal).nan_to_num().flatten(2)[..., None].double()
    gram = tried.mT @ tried
    ridge = torch.diag_embed(_RIDGE * gram.diagonal(0, -2, -1) + 1e-12)
    shares = torch.linalg.solve(gram + ridge, tried.mT @ missed).clamp(min=0).to(draft)
    shares = shares / shares.sum(-2, keepdim=True).clamp(min=1)
    return draft + (_towards_guesses(draft, frames).flatten(2, -2) @ shares).view_as(draft)


def _towards_guesses(draft: Tensor, frames: Tensor) -> Tensor:
    """To linear extrapolation and to persistence, [B, C, *grid, 2], and zero at holes."""
    before, last = frames[:, -2], frames[:, -1]
    return (torch.stack([2 * last - before, last], -1) - draft[..., None]).nan_to_num()
