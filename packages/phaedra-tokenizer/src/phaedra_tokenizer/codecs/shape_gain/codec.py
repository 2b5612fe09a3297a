"""The amplitude is the patch mean, and the morphology codes what the amplitudes leave unsaid."""

import math
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from phaedra_tokenizer.codecs.backbones.compact import (
    TILE,
    Block,
    Blocks,
    ReluBlock,
    ZeroLinear,
    fold,
    unfold,
)
from phaedra_tokenizer.codecs.base import EFFORTS, Codec, Named, no_worse
from phaedra_tokenizer.codecs.fsq import to_digits, to_ids
from phaedra_tokenizer.codecs.shape_gain.amplitudes import (
    Amplitudes,
    SinhAmplitudes,
    TanhAmplitudes,
)
from phaedra_tokenizer.codecs.shape_gain.choosing import Progress
from phaedra_tokenizer.codecs.shape_gain.outlining import REACH, Outliner, WideOutliner
from phaedra_tokenizer.codecs.shape_gain.scaled_stages import (
    ScaledLearnedStage,
    ScaledSearchedStage,
)
from phaedra_tokenizer.codecs.shape_gain.search import Search
from phaedra_tokenizer.codecs.shape_gain.stages import LearnedStage, SearchedStage
from phaedra_tokenizer.codecs.stream import Stream
from phaedra_tokenizer.configuration import PhaedraConfig
from phaedra_tokenizer.grid import OPEN, Periodic

LINE_TILE = 4096


class Design(NamedTuple):
    """The parts of a network, and the settings of its loss.

    Attributes:
        seam_reach: How many sites further than its blocks a stage's decoder looks.
        power, floor: A crop's error is divided by `(error + floor) ** power`, or the roughest
            crops would drown the rest.
        edge_weight: Of the outermost sites. Crops are mostly edge, and real fields are not.
        trials: For each effort above 1, how many the search gives each of the last stages.
    """

    amplitudes: type[Amplitudes]
    outliner: type[Outliner]
    block: type[Block | ReluBlock]
    learned: type[LearnedStage | ScaledLearnedStage]
    searched: type[SearchedStage | ScaledSearchedStage]
    seam_reach: int
    power: float
    floor: float
    edge_weight: float
    trials: dict[int, tuple[int, ...]]


DESIGNS = {
    "compact": Design(
        *(TanhAmplitudes, Outliner, Block, LearnedStage, SearchedStage),
        seam_reach=0,
        power=0.5,
        floor=1e-3,
        edge_weight=0.3,
        trials={2: (2, 2), 3: (8, 5)},
    ),
    "physics": Design(
        *(SinhAmplitudes, WideOutliner, ReluBlock, ScaledLearnedStage, ScaledSearchedStage),
        seam_reach=1,
        power=0.55,
        floor=2e-4,
        edge_weight=0.5,
        trials={2: (1, 2, 1), 3: (2, 3, 5, 4)},
    ),
}


class ShapeGain(Codec):
    """Keeps the paper's two streams and their bits. Eq. 4, 7 and 9 do not apply to it."""

    efforts = EFFORTS

    def __init__(self, config: PhaedraConfig) -> None:
        super().__init__()
        self.patch, self.rank = config.patch, config.rank
        self.levels, self.design = tuple(config.morphology_levels), DESIGNS[config.design]
        self.amplitude = self.design.amplitudes(config.amplitude_levels[0], config.amplitude_scale)
        self.sizes = {"amplitude": config.amplitude_levels[0], "morphology": math.prod(self.levels)}
        self.amplitude_limit = self.amplitude.limit
        self.groups = [slice(*ends) for ends in pairwise(accumulate(config.stages, initial=0))]
        self.outline = self.design.outliner(config.patch_size, config.rank)
        self.stem = nn.Linear(self.outline.feature_count, config.width)
        self.blocks = Blocks(config.width, 1, config.rank, self.design.block)
        self.to_patch = ZeroLinear(config.width, math.prod(self.patch))
        learned = len(self.groups) - config.searched_stages
        self.stages: Any = nn.ModuleList(
            (self.design.learned if i < learned else self.design.searched)(config, self.levels[g])
            for i, g in enumerate(self.groups)
        )
        depth = config.decoder_depth + self.design.seam_reach
        choosing = learned * config.encoder_depth + (len(self.stages) - 1) * depth
        self.halo = REACH + 1 + max(len(self.stages) * depth, choosing)
        side = min(TILE, TILE * 4 // config.patch_size) if self.rank == 2 else LINE_TILE
        self.tile = max(side, 6 * self.halo)

    def streams(self) -> list[Stream]:
        top = torch.tensor(self.levels) - 1
        return [
            Stream.from_levels("amplitude", (self.amplitude.levels,), self.amplitude.means),
            Stream.from_levels("morphology", self.levels, lambda digits: 2 * digits / top - 1),
        ]

    def encode(self, fields: Tensor, valid: Tensor, periodic: Periodic, effort: int = 1) -> Named:
        if effort > 1:
            return self.round_trip(fields, valid, periodic, effort)[0]
        amplitude, start, search = self._search(fields, valid, periodic)
        return {"amplitude": amplitude, "morphology": self._joined(search.first_choices(start)[0])}

    def round_trip(
        self, fields: Tensor, valid: Tensor, periodic: Periodic, effort: int = 1
    ) -> tuple[Named, Tensor]:
        amplitude, start, search = self._search(fields, valid, periodic)
        digits, progress = search.first_choices(start)
        plain = self.stages[-1](progress[-1], digits[-1], periodic)
        morphology, picture = self._joined(digits), self._picture(plain)
        if effort > 1:
            digits, found = search.improved(digits, [*progress, plain], self.design.trials[effort])
            misses = (search.error(one) * start.outline.gain for one in (found, plain))
            better = no_worse(*misses)[:, None, None]
            morphology = torch.where(better, self._joined(digits), morphology)
            picture = torch.where(better, self._picture(found), picture)
        return {"amplitude": amplitude, "morphology": morphology}, picture

    def decode(self, sites: Named, periodic: Periodic) -> Tensor:
        progress = self._begin(sites["amplitude"], periodic)
        digits = to_digits(sites["morphology"], self.levels)
        for stage, group in zip(self.stages, self.groups, strict=True):
            progress = stage(progress, digits[..., group], periodic)
        return self._picture(progress)

    def forward(self, fields: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        _, start, search = self._search(fields, valid, OPEN)
        digits, progress = search.first_choices(start)
        final = self.stages[-1](progress[-1], digits[-1], OPEN)
        misses = (final.detail - search.target).abs()
        for stage, after in zip(self.stages, [*progress[1:], final], strict=True):
            misses = misses + stage.draft_weight * (after.draft - search.target).abs()
        weights, inside = search.valid * self.design.edge_weight, slice(1, -1)
        weights[:, inside if self.rank == 2 else 0, inside] /= self.design.edge_weight
        errors = (misses * start.outline.gain * weights).sum((1, 2, 3))
        errors = errors / weights.sum((1, 2, 3)).clamp(min=1)
        loss = (errors * (errors.detach() + self.design.floor) ** -self.design.power).mean()
        return loss, self._picture(final)

    def _begin(self, amplitude: Tensor, periodic: Periodic) -> Progress:
        """What the decoder knows before any morphology."""
        cells = self.amplitude.cells(amplitude.device)
        # The base picture can be a thousand gains large, so it needs all its digits.
        with torch.autocast(amplitude.device.type, enabled=False):
            means, spacing = cells[amplitude].to(self.stem.weight.dtype).unbind(-1)
            outline = self.outline(means, spacing, periodic)
        state = self.blocks(self.stem(outline.features), periodic)
        detail = self.to_patch(state)
        return Progress(outline, state, detail, draft=detail)

    def _search(
        self, fields: Tensor, valid: Tensor, periodic: Periodic
    ) -> tuple[Tensor, Progress, Search]:
        """The amplitude's ids, what they decode to, and the search for the rest."""
        patches = fold(fields, self.patch)
        amplitude = self.amplitude.ids(patches.mean(-1))
        start = self._begin(amplitude, periodic)
        target = (patches - start.outline.base) / start.outline.gain
        weights = fold(valid, self.patch).to(target.dtype)
        return amplitude, start, Search([*self.stages], target, weights, periodic, self.rank)

    def _joined(self, digits: list[Tensor]) -> Tensor:
        return to_ids(torch.cat(digits, -1), self.levels)

    def _picture(self, progress: Progress) -> Tensor:
        return unfold(progress.outline.base + progress.outline.gain * progress.detail, self.patch)
