"""The random quantiles from which the members of a network that reads ids are drawn.

They are independent, but for the first version of the GPT. Its sites do not see each other, so
independent quantiles would give white noise and not other flows.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from phaedra_ar.networks.base import TokenNetwork
from phaedra_ar.tokens.layout import SequenceLayout

_LAGS = range(1, 7)
_LENGTHS = torch.cat([torch.zeros(1), torch.logspace(-1, 1.5, 101)])


@dataclass(frozen=True)
class Noise:
    """How alike one stream's errors are: `exp(-sites apart / length)`, and `memory` over a step."""

    length: float = 0.0
    memory: float = 0.0

    @classmethod
    def fitted(cls, scores: Iterable[Tensor]) -> "Noise":
        """From the errors of runs of frames, each as standard normal scores [T, h, w, ...]."""
        sums = torch.zeros(1 + len(_LAGS), 2)
        for run in scores:
            pairs = [(0, 0, 1)] + [(lag, dim, lag) for lag in _LAGS for dim in (1, 2)]
            for row, dim, lag in pairs:
                if (count := run.shape[dim] - lag) > 0:
                    a, b = run.narrow(dim, 0, count), run.narrow(dim, lag, count)
                    sums[row] += torch.stack([(a * b).sum(), (a * a + b * b).sum() / 2]).cpu()
        correlations, seen = (sums[:, 0] / sums[:, 1]).nan_to_num(), sums[1:, 1] > 0
        expected = torch.exp(-torch.tensor(_LAGS) / _LENGTHS[:, None])
        best = ((expected - correlations[1:]).square() * seen).sum(1).argmin()
        return cls(round(float(_LENGTHS[best]), 3), round(float(correlations[0].clamp(0, 0.99)), 3))

    def fields(self, layout: SequenceLayout, digits: int, seed: int) -> Iterator[Tensor]:
        """Standard normal fields [h, w, C, digits], one for each step."""
        generator, axes = torch.Generator().manual_seed(seed), tuple(range(-layout.rank, 0))
        while self == Noise():
            yield torch.randn(*layout.grid, len(layout.variables), digits, generator=generator)
        # Twice the size keeps an open edge from meeting the opposite one.
        size = [
            n if wraps else 2 * n for n, wraps in zip(layout.grid, layout.periodic, strict=True)
        ]
        apart = torch.meshgrid([torch.fft.fftfreq(n) * n for n in size], indexing="ij")
        covariance = torch.exp(-torch.stack(apart).norm(dim=0) / max(self.length, 1e-3))
        power = torch.fft.fftn(covariance).real.clamp(min=0)
        response = (power / power.mean()).sqrt()

        def draw() -> Tensor:
            white = torch.randn(len(layout.variables), digits, *size, generator=generator)
            smooth = torch.fft.ifftn(torch.fft.fftn(white, dim=axes) * response, dim=axes).real
            return smooth[(..., *map(slice, layout.grid))].movedim((0, 1), (-2, -1))

        state = draw()
        while True:
            yield state
            state = self.memory * state + (1 - self.memory**2) ** 0.5 * draw()


def member_quantiles(
    noises: Sequence[Noise], layout: SequenceLayout, digits: Sequence[int], seed: int
) -> Iterator[list[Tensor]]:
    """For each step, each stream's quantiles [1, h, w, C, digits], uniform from 0 to 1."""
    seeds = torch.randint(2**31, (len(noises),), generator=torch.Generator().manual_seed(seed))
    streams = [
        noise.fields(layout, count, int(stream_seed))
        for noise, count, stream_seed in zip(noises, digits, seeds, strict=True)
    ]
    for fields in zip(*streams, strict=True):
        yield [torch.special.ndtr(field)[None] for field in fields]


@torch.no_grad()
def normal_scores(
    network: TokenNetwork, sites: Tensor, layout: SequenceLayout, parameters: Tensor
) -> list[Tensor]:
    """Each stream's errors [B, h, w, predicted, d] in the last frame of `sites`, for `Noise`."""
    count, new = len(layout.givens), sites[:, -1].flatten(0, -3)
    states = network.read_frames(sites[:, :-1], sites[:, -1, ..., :count, :], layout, parameters)
    predictions = network.predict_sites(states.flattened(), new, layout)
    return [
        prediction.normal_scores(head.digits[ids]).unflatten(0, (-1, *layout.grid))[..., count:, :]
        for prediction, head, ids in zip(predictions, network.streams, new.unbind(-1), strict=True)
    ]
