"""Steps standardised fields with a model that drafts, alone or as an ensemble's members."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import cycle

import torch
from torch import Tensor

from phaedra_ar.grids import Bands, grid_mean, per_channel
from phaedra_ar.guards import MARGIN, Guard, Limits
from phaedra_ar.hedging import FEWEST_FRAMES, hedged
from phaedra_ar.layout import SequenceLayout
from phaedra_ar.losses import advanced
from phaedra_ar.networks.draft import Draft
from phaedra_ar.networks.drafting import DraftingNetwork
from phaedra_ar.networks.patches import averaged_offsets


class State(StrEnum):
    """What one step hands to the next: the draft, or what its tokens decode to."""

    FIELDS = "fields"
    TOKENS = "tokens"


class Rollout:
    """After each `step`, `draft` is the network's own, and `guarded` says where the guard acted."""

    draft: Draft
    guarded: Tensor | None = None

    def __init__(
        self,
        network: DraftingNetwork,
        context: Tensor,
        layout: SequenceLayout,
        limits: Limits | None = None,
        state: State = State.FIELDS,
        margin: float = MARGIN,
        averaged: bool = True,
    ) -> None:
        """Unless it is `averaged` over the patches' offsets, its steps take them in turn."""
        self.offsets = cycle([None] if averaged else averaged_offsets(layout.rank))
        self.network, self.context, self.layout, self.state = network, context, layout, state
        self.path, self.count = network.drafter.path(layout), len(layout.givens)
        predicted = context[:, :, self.count :]
        self.guard = Guard(limits, predicted, layout.periodic, margin) if limits else None
        self.first = predicted[:, -1]
        # Holes that a fill is to close do not outlast its one step.
        self.in_time = network.config.task == "forecast"
        self.hedges = self.path is None and context.shape[1] >= FEWEST_FRAMES

    def step(
        self, parameters: Tensor | None, givens: Tensor | None = None, noise: Tensor | None = None
    ) -> Tensor:
        """The next frame's predicted channels. `noise` is in units of the expected error."""
        givens = self.context[:, -1, : self.count] if givens is None else givens
        drafter, offsets = self.network.drafter, next(self.offsets)
        self.draft = draft = drafter(self.context, self.layout, parameters, givens, offsets)
        fields = draft.fields
        if self.hedges:
            rehearsal = drafter(self.context[:, :-1], self.layout, parameters, givens, offsets)
            fields = hedged(fields, rehearsal.fields, self.context[:, :, self.count :])
            # Later steps have no true frame to rehearse on.
            self.hedges = False
        if noise is not None:
            fields = fields + noise * draft.log_error.exp() * draft.scale
        if self.guard and self.in_time:
            fields, self.guarded = self.guard.steadied(fields, self.context[:, -1, self.count :])
        if self.state is State.TOKENS:
            fields = self.network.codec.round_trip(fields, self.layout)[1]
        fields = self.constrained(fields)
        self.context = advanced(self.context, givens, fields)
        return self.context[:, -1, self.count :] if self.in_time else fields

    def constrained(self, fields: Tensor) -> Tensor:
        """With the physics that the user declared: signs, dry points and conserved means."""
        if self.guard:
            fields = self.guard.signed(fields)
        if not (self.path and self.path.shape.conserved):
            return fields
        holes = self.first.isnan()
        excess = self.path.mean_change((fields - self.first).nan_to_num(), holes)
        if not self.guard:
            return fields - excess
        # A channel that is never negative is scaled, which keeps its zeros.
        bounded = self.guard.zero.isfinite()
        amount = torch.where(bounded, fields - self.guard.zero.nan_to_num(neginf=0), 1.0)
        total = self.path.mean_change(amount.nan_to_num(), holes)
        return fields - excess * amount / total.clamp(min=1e-12)


@dataclass(frozen=True)
class Spread:
    """How an ensemble's members are drawn, as fitted on held-out runs.

    Each member is a rollout whose every step gets noise of the size that the network expects its
    error to have. What is handed out is its departure from the plain rollout, times `inflation`.

    Attributes:
        energy: Of each predicted channel's one-step errors by band, in units of the expected error.
        memory: The correlation of those errors from one step to the next.
        inflation: By step and predicted channel.
    """

    energy: Sequence[Sequence[float]]
    memory: float = 0.0
    inflation: Sequence[Sequence[float]] = ()

    @classmethod
    def fitted(cls, errors: Sequence[Tensor], periodic: Sequence[bool]) -> "Spread":
        """From one-step errors in units of the expected ones, each [B, steps, predicted, *grid]."""
        rank, runs = len(periodic), torch.cat(list(errors)).clamp(-8, 8)
        known = (~runs.isnan()).float().mean().clamp(min=1e-6)
        runs, bands = runs.nan_to_num(), Bands(runs.shape[-rank:], periodic, runs.device)
        energy = bands.energy(bands.spectrum(runs)).mean((0, 1)) / known
        alike = (runs[:, 1:] * runs[:, :-1]).mean() / runs.square().mean()
        return cls(energy.tolist(), round(float(alike.nan_to_num().clamp(0, 0.95)), 3))

    def noises(self, like: Tensor, periodic: Sequence[bool], seed: int) -> Iterator[Tensor]:
        """One for each step, of the shape of `like`."""
        generator = torch.Generator().manual_seed(seed)
        bands = Bands(like.shape[-len(periodic) :], periodic, like.device)
        # Every mode of white noise has the same power.
        modes = bands.band.flatten().bincount() / torch.tensor(bands.whole).prod()
        gains = (like.new_tensor(self.energy) / modes).sqrt()

        def draw() -> Tensor:
            white = torch.randn(like.shape, generator=generator).to(like.device)
            return bands.scaled(bands.spectrum(white), gains)

        state = draw()
        while True:
            yield state
            state = self.memory * state + (1 - self.memory**2) ** 0.5 * draw()

    def member(self, plain: Tensor, perturbed: Tensor, step: int) -> Tensor:
        """Past the fitted steps the inflation fades, as the rollouts part by themselves."""
        if not (fitted := len(self.inflation)):
            return perturbed
        factors = plain.new_tensor(self.inflation[min(step, fitted - 1)])
        factors = factors ** min(1, fitted / (step + 1))
        return plain + per_channel(factors, plain.ndim - 2) * (perturbed - plain)


def mean_squares(errors: Tensor, rank: int) -> Tensor:
    """Over the points of the grid that are not NaN."""
    return grid_mean(errors.square(), rank).flatten(-1 - rank)
