"""The amplitude is the patch mean, and the morphology codes what the amplitudes leave unsaid."""

import math
from itertools import accumulate, pairwise

import torch
from torch import Tensor, nn

from phaedra_tokenizer.backbones.compact import TILE, Blocks, ZeroLinear, fold, unfold
from phaedra_tokenizer.codec import Codec
from phaedra_tokenizer.configuration import PhaedraConfig
from phaedra_tokenizer.fsq import ScalarQuantizer, to_digits, to_ids
from phaedra_tokenizer.grid import OPEN, Periodic
from phaedra_tokenizer.shape_gain.outline import FEATURES, REACH, Outline, Sketch
from phaedra_tokenizer.shape_gain.stages import LearnedStage, Progress, SearchedStage
from phaedra_tokenizer.tokens import Stream

# A crop's error is divided by this power of itself, or the roughest crops drown the rest.
EQUALISING_POWER = 0.5
# Crops are mostly edge, and real fields are not.
EDGE_WEIGHT = 0.3


class ShapeGain(Codec):
    """Keeps the paper's two streams and their sizes. Eq. 4, 7 and 9 do not apply to it."""

    def __init__(self, config: PhaedraConfig) -> None:
        super().__init__()
        self.patch, self.levels = config.patch_size, tuple(config.morphology_levels)
        self.amplitude = ScalarQuantizer(config.amplitude_levels, config.amplitude_scale)
        self.sizes = {"amplitude": config.amplitude_levels[0], "morphology": math.prod(self.levels)}
        self.amplitude_limit = (
            math.atanh(1 - 2 / config.amplitude_levels[0]) / config.amplitude_scale
        )
        self.groups = [slice(*ends) for ends in pairwise(accumulate(config.stages, initial=0))]
        self.outline = Outline(self.patch)
        self.stem, self.blocks = nn.Linear(FEATURES, config.width), Blocks(config.width, 1)
        self.to_patch = ZeroLinear(config.width, self.patch**2)
        *learned, searched = (self.levels[group] for group in self.groups)
        stages = [*(LearnedStage(config, s) for s in learned), SearchedStage(config, searched)]
        self.stages = nn.ModuleList(stages)
        decoding, encoding = len(stages) * config.decoder_depth, config.encoder_depth
        choosing = len(learned) * (encoding + config.decoder_depth)
        self.halo = REACH + 1 + max(decoding, choosing)
        self.tile = max(TILE * 4 // self.patch, 6 * self.halo)

    def streams(self) -> list[Stream]:
        top = torch.tensor(self.levels) - 1
        return [
            Stream.from_levels("amplitude", self.amplitude.levels, self.amplitude.latents),
            Stream.from_levels("morphology", self.levels, lambda digits: 2 * digits / top - 1),
        ]

    def encode(self, fields: Tensor, valid: Tensor, periodic: Periodic) -> dict[str, Tensor]:
        patches, valid = fold(fields, self.patch), fold(valid, self.patch)
        amplitude = self.amplitude.digits(patches.mean(-1, keepdim=True))
        sketch, progress = self._begin(amplitude, periodic)
        target, digits = (patches - sketch.base) / sketch.gain, []
        stage: LearnedStage | SearchedStage
        for stage in self.stages:  # type: ignore[assignment]
            error = (target - progress.detail) * valid
            digits.append(stage.choose(progress.state, error, valid, periodic))
            if stage is not self.stages[-1]:
                progress = stage(progress, digits[-1], periodic)
        morphology = to_ids(torch.cat(digits, -1), self.levels)
        return {"amplitude": amplitude[..., 0].long(), "morphology": morphology}

    def decode(self, sites: dict[str, Tensor], periodic: Periodic) -> Tensor:
        sketch, progress = self._begin(sites["amplitude"][..., None], periodic)
        digits = to_digits(sites["morphology"], self.levels)
        for stage, group in zip(self.stages, self.groups, strict=True):
            progress = stage(progress, digits[..., group], periodic)
        return unfold(sketch.base + sketch.gain * progress.detail, self.patch)

    def forward(self, fields: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        patches, valid = fold(fields, self.patch), fold(valid, self.patch)
        sketch, progress = self._begin(self.amplitude.digits(patches.mean(-1, keepdim=True)), OPEN)
        target, misses = (patches - sketch.base) / sketch.gain, torch.zeros_like(patches)
        stage: LearnedStage | SearchedStage
        for stage in self.stages:  # type: ignore[assignment]
            digits = stage.choose(progress.state, (target - progress.detail) * valid, valid, OPEN)
            progress = stage(progress, digits, OPEN)
            misses = misses + stage.draft_weight * (progress.draft - target).abs()
        misses = (misses + (progress.detail - target).abs()) * sketch.gain
        weights = valid * EDGE_WEIGHT
        weights[:, 1:-1, 1:-1] /= EDGE_WEIGHT
        errors = (misses * weights).sum((1, 2, 3)) / weights.sum((1, 2, 3)).clamp(min=1)
        loss = (errors * (errors.detach() + 1e-3) ** -EQUALISING_POWER).mean()
        return loss, unfold(sketch.base + sketch.gain * progress.detail, self.patch)

    def _begin(self, amplitude: Tensor, periodic: Periodic) -> tuple[Sketch, Progress]:
        """What the decoder knows before any morphology, from amplitude digits [B, h, w, 1]."""
        means, below, above = (
            self.amplitude.latents(amplitude + shift)[..., 0].to(self.stem.weight.dtype)
            for shift in (0, -0.5, 0.5)
        )
        sketch = self.outline(means, (above - below).clamp(min=1e-3), periodic)
        state = self.blocks(self.stem(sketch.features), periodic)
        detail = self.to_patch(state)
        return sketch, Progress(state, detail, draft=detail)
