"""The GPT, which reads the ids of earlier frames and predicts those of the next one.

    p(frame | context) = product over passes, sites and a site's tokens of p(token | earlier ones)

The frame transformer reads the context once, and says where each new amplitude lies and how sure
that is. Sites are then drawn from coarse to fine. Each sees how far the amplitudes around it fell
from phaedra_ar.grid.padding import windowed
from those first guesses, so that a sampled frame is coherent. The site transformer predicts the
site's own tokens in turn: for each variable the amplitude, and then the morphology.
"""

import math
from itertools import product

import torch
from einops import einsum, rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from phaedra_ar.blocks.frame import FrameTransformer
from phaedra_ar.blocks.layers import NameEmbedding, ZeroLinear, within_radius
from phaedra_ar.blocks.site import SiteTransformer
from phaedra_ar.configuration import PhaedraARConfig, places_of
from phaedra_ar.grid.padding import extended, windowed, with_margin
from phaedra_ar.grid.patches import from_patches, to_patches
from phaedra_ar.networks.base import SiteStates, TokenNetwork
from phaedra_ar.networks.conditions import as_conditions
from phaedra_ar.networks.distributions import Prediction
from phaedra_ar.networks.heads import AmplitudeHead, MorphologyHead, bounded
from phaedra_ar.tokens.layout import SequenceLayout
from phaedra_ar.tokens.order import drawn_neighbours, most_passes, neighbour_count

# Differences in space and time are small beside the amplitudes, and digits say little at first.
_DIFFERENCE_GAIN, _DIGIT_GAIN = 2.0, 0.1
# In deviations: the size of the change that an untrained network allows for.
_FIRST_SCALE = 0.1
# Weighted sums of the drawn neighbours' errors. Half read their signs, and half only their sizes.
_SUMMARIES = 4


class GPT(TokenNetwork):
    """Its `anchors` are each amplitude's expected value and the logarithm of its scale."""

    def __init__(self, config: PhaedraARConfig) -> None:
        super().__init__()
        self.config, width, narrow = config, config.hidden_size, config.site_size
        rank, names = len(config.grid), len(config.variable_names)
        self.heads = nn.ModuleList(
            (MorphologyHead if s else AmplitudeHead)(name, config.stream_levels[s], narrow)
            for s, name in enumerate(config.stream_names)
        )
        self.merged = config.merged_sites or [1] * rank
        sites, amplitudes = math.prod(self.merged), 3**rank + config.context
        inputs = sites * (amplitudes + sum(map(len, config.stream_levels[1:])))
        self.read = NameEmbedding(names, inputs, width, (inputs * len(config.variables)) ** -0.5)
        self.condition = NameEmbedding(len(config.parameter_names), 1, width, 0.3)
        self.gains = ZeroLinear(width, config.num_hidden_layers * width, bias=False)
        self.frame = FrameTransformer(config)
        self.stencil = NameEmbedding(names, amplitudes, 1, 0.0)
        self.guess = NameEmbedding(names, width + 1, 2 * sites, 0.0)
        self.narrowed = nn.Linear(width, sites * narrow)
        passes = most_passes(rank)
        self.summarise = NameEmbedding(names, passes, neighbour_count(rank) * _SUMMARIES, 0.02)
        features = narrow + _SUMMARIES + passes + 1
        self.write = NameEmbedding(names, features, len(self.heads) * narrow, features**-0.5)
        self.site = SiteTransformer(config)

    @property
    def amplitude(self) -> AmplitudeHead:
        return self.heads[0]  # type: ignore[return-value]

    def read_frames(
        self, context: Tensor, givens: Tensor, layout: SequenceLayout, parameters: Tensor | None
    ) -> SiteStates:
        names = self.config.rows_of(layout)
        amplitudes, digits = self._embedded(context, givens, layout)
        x = self._merged(torch.cat([amplitudes, *digits], -1), layout) @ self.read(names).flatten(
            0, 1
        )
        gains: tuple[Tensor, ...] = ()
        if layout.parameters:
            told = self._told(parameters, layout, context)
            overall = told.mean(tuple(range(1, 1 + layout.rank)), keepdim=True)
            x, gains = x + told, (1 + self.gains(overall)).split(x.shape[-1], -1)
        sides = zip(layout.periodic, layout.grid, self.merged, strict=True)
        x = self.frame(x[:, None], [wraps and n % side == 0 for wraps, n, side in sides], gains)
        # However far a rollout strays, the network then adds only a bounded change.
        x = within_radius(x, 1.0)
        guesses = einsum(
            F.pad(x, (0, 1), value=1.0), self.guess(names), "... D, C D G -> ... C G"
        ).flatten(-2)
        shift, log_scale = self._split(guesses.float(), layout).unflatten(-1, (-1, 2)).unbind(-1)
        linear = amplitudes[..., 0] + (amplitudes * self.stencil(names)[..., 0]).sum(-1)
        anchors = [
            linear + _FIRST_SCALE * shift,
            bounded(log_scale, 3) + math.log(_FIRST_SCALE),
        ]
        state = self._split(self.narrowed(x), layout)
        return SiteStates(layout.in_order(state), layout.in_order(torch.stack(anchors, -1)))

    def _embedded(
        self, context: Tensor, givens: Tensor, layout: SequenceLayout
    ) -> tuple[Tensor, list[Tensor]]:
        """Ids as numbers, [B, *grid, C, features]: the amplitudes', and each other stream's.

        The newest amplitude comes first, and then its differences to a new given, to the earlier
        frames and to its neighbours. Where frames are missing, the oldest stands in for them.
        """
        levels = self.amplitude.values[context[..., 0], 0]
        level, lags = levels[:, -1], range(2, self.config.context + 1)
        wide = with_margin(level.movedim(-1, 1), 1, layout.periodic).movedim(1, -1)
        others = [levels[:, -min(lag, levels.shape[1])] for lag in lags] + [
            wide[:, *(slice(a, a + n) for a, n in zip(corner, layout.grid, strict=True))]
            for corner in product(range(3), repeat=layout.rank)
            if set(corner) != {1}
        ]
        differences = _DIFFERENCE_GAIN * (torch.stack(others, -1) - level[..., None])
        count = givens.shape[-2]
        forcing = self.amplitude.values[givens[..., 0], 0] - level[..., :count]
        forcing = _DIFFERENCE_GAIN * F.pad(forcing, (0, level.shape[-1] - count))
        digits = [
            _DIGIT_GAIN * head.values[context[:, -1, ..., s]]
            for s, head in enumerate(self.streams)
            if s
        ]
        return torch.cat([level[..., None], forcing[..., None], differences], -1), digits

    def _told(self, parameters: Tensor | None, layout: SequenceLayout, like: Tensor) -> Tensor:
        """The parameters as vectors [B, *merged grid or ones, D]."""
        values = as_conditions(parameters, layout, self.config, like)
        values = windowed(values, (slice(None, None, side) for side in self.merged))
        directions = self.condition(places_of(layout.parameters, self.config.parameter_names))
        return values.movedim(1, -1).to(directions) @ directions[:, 0]

    def _merged(self, features: Tensor, layout: SequenceLayout) -> Tensor:
        """The frame transformer takes a few small patches as one, since that is much faster."""
        fields = features.flatten(-2).movedim(-1, 1)
        for axis, side in enumerate(self.merged):
            fields = extended(fields, 2 + axis, 0, -layout.grid[axis] % side, layout.periodic[axis])
        return to_patches(fields, self.merged).flatten(-2)

    def _split(self, x: Tensor, layout: SequenceLayout) -> Tensor:
        """Gives each of the merged sites its part of the last axis."""
        fields = from_patches(x.unflatten(-1, (-1, math.prod(self.merged))), self.merged)
        return windowed(fields, map(slice, layout.grid)).movedim(1, -1)

    def informed(
        self, sites: SiteStates, frame: Tensor, layout: SequenceLayout, chosen: Tensor | slice
    ) -> SiteStates:
        centre, log_scale = sites.anchors.unbind(-1)
        errors = self.amplitude.errors(frame[..., 0], sites.anchors.detach())
        near = drawn_neighbours(layout.grid, layout.periodic, layout.coarse_to_fine, frame.device)
        errors = F.pad(errors, (0, 0, 0, 1))[:, near[chosen]]
        passes = layout.order(frame.device).pass_numbers[chosen]
        table = self.summarise(self.config.rows_of(layout))
        signed, sized = rearrange(
            table[:, passes], "C n (k h S) -> h n k C S", h=2, k=near.shape[1]
        )
        summaries = [
            (values[..., None] * weights).sum(2)
            for values, weights in ((errors, signed), (errors.abs().log1p(), sized))
        ]
        # The first sum moves the centre at once, as kriging would. The network refines that.
        centre = centre[:, chosen] + log_scale[:, chosen].detach().exp() * summaries[0][..., 0]
        anchors = torch.stack([centre, log_scale[:, chosen]], -1)
        shared = [
            sites.state[:, chosen],
            F.one_hot(passes, table.shape[1]).expand(len(frame), -1, -1),
        ]
        own = [x[:, :, None].expand(-1, -1, centre.shape[-1], -1) for x in shared]
        state = torch.cat([*own, *map(torch.asinh, summaries), anchors[..., 1:].detach() / 2], -1)
        return SiteStates(state, anchors)

    def slots(self, state: Tensor, layout: SequenceLayout) -> Tensor:
        slots = einsum(state, self.write(self.config.rows_of(layout)), "N C F, C F E -> N C E")
        return slots.unflatten(-1, (len(self.heads), -1))

    def anchor(self, anchors: Tensor, stream: int) -> Tensor:
        return anchors

    def first_guesses(self, sites: SiteStates) -> Prediction:
        """The amplitudes' distributions before any site of their frame is known."""
        return self.amplitude.around(*sites.anchors.unbind(-1))
