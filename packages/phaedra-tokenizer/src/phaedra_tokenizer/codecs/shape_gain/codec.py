"""The amplitude is the patch mean, and the morphology codes what the amplitudes leave unsaid."""

import math
from functools import cache
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from phaedra_tokenizer.codecs.backbones.compact import TILE, Blocks, ZeroLinear, fold, unfold
from phaedra_tokenizer.codecs.base import EFFORTS, Codec, Named, no_worse
from phaedra_tokenizer.codecs.fsq import ScalarQuantizer, to_digits, to_ids
from phaedra_tokenizer.codecs.shape_gain import stages
from phaedra_tokenizer.codecs.shape_gain.outlining import REACH, Outline, Outliner, WideOutliner
from phaedra_tokenizer.codecs.shape_gain.search import TRIALS, Search
from phaedra_tokenizer.codecs.shape_gain.stages import Progress
from phaedra_tokenizer.codecs.stream import Stream
from phaedra_tokenizer.configuration import PhaedraConfig
from phaedra_tokenizer.grid import OPEN, Periodic

LINE_TILE = 4096


class Design(NamedTuple):
    """The parts of a network, and the settings of its loss.

    Attributes:
        power, floor: A crop's error is divided by `(error + floor) ** power`, or the roughest
            crops would drown the rest.
        edge_weight: Of the outermost sites. Crops are mostly edge, and real fields are not.
    """

    outliner: type[Outliner]
    learned: type[stages.LearnedStage]
    searched: type[stages.SearchedStage]
    power: float
    floor: float
    edge_weight: float


DESIGNS = {
    "compact": Design(Outliner, stages.LearnedStage, stages.SearchedStage, 0.5, 1e-3, 0.3),
    "physics": Design(
        WideOutliner, stages.ScaledLearnedStage, stages.ScaledSearchedStage, 0.6, 1e-4, 0.5
    ),
}


class Choices(NamedTuple):
    """An encoding in progress: each stage's digits, and what the decoder has before each."""

    outline: Outline
    search: Search
    digits: list[Tensor]
    progress: list[Progress]


@cache
def _amplitude_cells(levels: int, scale: float, device: torch.device) -> Tensor:
    """The centre and the width of each amplitude id's cell, [levels, 2]."""
    with torch.inference_mode(False):
        digits, quantizer = torch.arange(float(levels))[:, None], ScalarQuantizer([levels], scale)
        centre, below, above = (quantizer.latents(digits + shift) for shift in (0, -0.5, 0.5))
        return torch.cat([centre, (above - below).clamp(min=1e-3)], 1).to(device)


class ShapeGain(Codec):
    """Keeps the paper's two streams and their sizes. Eq. 4, 7 and 9 do not apply to it."""

    efforts = EFFORTS

    def __init__(self, config: PhaedraConfig) -> None:
        super().__init__()
        self.patch, self.rank = config.patch, config.rank
        self.levels, self.design = tuple(config.morphology_levels), DESIGNS[config.design]
        self.amplitude = ScalarQuantizer(config.amplitude_levels, config.amplitude_scale)
        self.sizes = {"amplitude": config.amplitude_levels[0], "morphology": math.prod(self.levels)}
        self.amplitude_limit = (
            math.atanh(1 - 2 / config.amplitude_levels[0]) / config.amplitude_scale
        )
        self.groups = [slice(*ends) for ends in pairwise(accumulate(config.stages, initial=0))]
        self.outline = self.design.outliner(config.patch_size, config.rank)
        self.stem = nn.Linear(self.outline.feature_count, config.width)
        self.blocks = Blocks(config.width, 1, config.rank, self.design.learned.block)
        self.to_patch = ZeroLinear(config.width, math.prod(self.patch))
        *learned, searched = (self.levels[group] for group in self.groups)
        depth = config.decoder_depth
        self.stages: Any = nn.ModuleList(self.design.learned(config, s, depth) for s in learned)
        self.stages.append(self.design.searched(config, searched, depth))
        choosing = len(learned) * (config.encoder_depth + depth)
        self.halo = REACH + 1 + max(len(self.stages) * depth, choosing)
        side = min(TILE, TILE * 4 // config.patch_size) if self.rank == 2 else LINE_TILE
        self.tile = max(side, 6 * self.halo)

    def streams(self) -> list[Stream]:
        top = torch.tensor(self.levels) - 1
        return [
            Stream.from_levels("amplitude", self.amplitude.levels, self.amplitude.latents),
            Stream.from_levels("morphology", self.levels, lambda digits: 2 * digits / top - 1),
        ]

    def encode(self, fields: Tensor, valid: Tensor, periodic: Periodic, effort: int = 1) -> Named:
        if effort > 1:
            return self.round_trip(fields, valid, periodic, effort)[0]
        amplitude = self._amplitudes(fields)
        return _sites(
            amplitude, self._choose(fields, valid, amplitude, periodic).digits, self.levels
        )

    def round_trip(
        self, fields: Tensor, valid: Tensor, periodic: Periodic, effort: int = 1
    ) -> tuple[Named, Tensor]:
        amplitude = self._amplitudes(fields)
        outline, search, digits, progress = self._choose(fields, valid, amplitude, periodic)
        sites, final = _sites(amplitude, digits, self.levels), progress[-1]
        plain = self.stages[-1](final, digits[-1], periodic)
        if effort == 1:
            return sites, self._picture(outline, plain.detail)
        if len(self.stages) > 1:
            digits[-2] = search.vary(self.stages[-2], progress[-2], TRIALS[effort])
            final = self.stages[-2](progress[-2], digits[-2], periodic)
        digits[-1], found = search.finish(final)
        better = no_worse(*(search.error(p) * outline.gain for p in (found, plain)))[:, None, None]
        searched = _sites(amplitude, digits, self.levels)["morphology"]
        sites["morphology"] = torch.where(better, searched, sites["morphology"])
        detail = torch.where(better[..., None], found.detail, plain.detail)
        return sites, self._picture(outline, detail)

    def reconcile(self, fields: Tensor, valid: Tensor, periodic: Periodic, sites: Named) -> Named:
        outline, progress = self._begin(sites["amplitude"], periodic)
        digits = self._split(sites["morphology"])
        for stage, chosen in zip(self.stages[:-1], digits, strict=False):
            progress = stage(progress, chosen, periodic)
        digits[-1], _ = self._search(fields, valid, outline, periodic).finish(progress)
        return _sites(sites["amplitude"], digits, self.levels)

    def decode(self, sites: Named, periodic: Periodic) -> Tensor:
        outline, progress = self._begin(sites["amplitude"], periodic)
        for stage, digits in zip(self.stages, self._split(sites["morphology"]), strict=True):
            progress = stage(progress, digits, periodic)
        return self._picture(outline, progress.detail)

    def forward(self, fields: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        outline, search, digits, progress = self._choose(
            fields, valid, self._amplitudes(fields), OPEN
        )
        final = self.stages[-1](progress[-1], digits[-1], OPEN)
        misses = (final.detail - search.target).abs()
        for stage, after in zip(self.stages, [*progress[1:], final], strict=True):
            misses = misses + stage.draft_weight * (after.draft - search.target).abs()
        weights, inside = search.valid * self.design.edge_weight, slice(1, -1)
        weights[:, inside if self.rank == 2 else 0, inside] /= self.design.edge_weight
        errors = (misses * outline.gain * weights).sum((1, 2, 3))
        errors = errors / weights.sum((1, 2, 3)).clamp(min=1)
        loss = (errors * (errors.detach() + self.design.floor) ** -self.design.power).mean()
        return loss, self._picture(outline, final.detail)

    def _amplitudes(self, fields: Tensor) -> Tensor:
        return self.amplitude.digits(fold(fields, self.patch).mean(-1, keepdim=True))[..., 0].long()

    def _begin(self, amplitude: Tensor, periodic: Periodic) -> tuple[Outline, Progress]:
        """What the decoder knows before any morphology."""
        cells = _amplitude_cells(self.amplitude.levels[0], self.amplitude.scale, amplitude.device)
        outline = self.outline(*cells[amplitude].to(self.stem.weight.dtype).unbind(-1), periodic)
        state = self.blocks(self.stem(outline.features), periodic)
        detail = self.to_patch(state)
        return outline, Progress(state, detail, draft=detail)

    def _search(
        self, fields: Tensor, valid: Tensor, outline: Outline, periodic: Periodic
    ) -> Search:
        target = (fold(fields, self.patch) - outline.base) / outline.gain
        weights = fold(valid, self.patch).to(target.dtype)
        return Search(self.stages[-1], target, weights, outline.gain, periodic, self.rank)

    def _choose(
        self, fields: Tensor, valid: Tensor, amplitude: Tensor, periodic: Periodic
    ) -> Choices:
        outline, first = self._begin(amplitude, periodic)
        search, digits, progress = self._search(fields, valid, outline, periodic), [], [first]
        for stage in self.stages:
            state, error = progress[-1].state, search.error(progress[-1])
            digits.append(stage.choose(state, error, search.valid, periodic))
            if stage is not search.last:
                progress.append(stage(progress[-1], digits[-1], periodic))
        return Choices(outline, search, digits, progress)

    def _split(self, morphology: Tensor) -> list[Tensor]:
        digits = to_digits(morphology, self.levels)
        return [digits[..., group] for group in self.groups]

    def _picture(self, outline: Outline, detail: Tensor) -> Tensor:
        return unfold(outline.base + outline.gain * detail, self.patch)


def _sites(amplitude: Tensor, digits: list[Tensor], levels: tuple[int, ...]) -> Named:
    return {"amplitude": amplitude, "morphology": to_ids(torch.cat(digits, -1), levels)}
