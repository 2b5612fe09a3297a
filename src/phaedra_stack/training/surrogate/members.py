"""Tunes what turns noise into an ensemble's members. The single forecast stays as it is."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from phaedra_ar.losses import crps_loss, scored_steps
from phaedra_ar.networks.draft.noise import NoiseSpectrum
from phaedra_ar.networks.gpt.members import Noise, normal_scores
from phaedra_stack.surrogate.steps import is_stock
from phaedra_stack.training.data.batches import batch_size_for
from phaedra_stack.training.data.examples import StoreExamples
from phaedra_stack.training.surrogate.validation import HeldOutRuns, held_out_drafts

# A rollout has up to this many steps, of which the last few are scored.
_LONGEST, _SCORED = 12, 2
# The network's errors are larger on held-out runs. So this last share of the tuning takes those,
# and sets only the noise's size and memory, which are too few numbers to learn them by heart.
_HELD_OUT_SHARE = 0.4
_WEIGHTS_RATE, _BANDS_RATE, _OVERALL_RATE = 0.004, 0.02, 0.05
_MOST_MEMORY, _CALIBRATIONS = 0.98, 2


class _TunedSpectrum(nn.Module):
    def __init__(self, start: NoiseSpectrum) -> None:
        super().__init__()
        self.bands = nn.Parameter(start.log_gains)
        self.overall = nn.Parameter(torch.zeros_like(start.log_gains[:, :1]))
        self.memory = nn.Parameter((start.memory / _MOST_MEMORY).logit() / 2)

    def forward(self) -> NoiseSpectrum:
        return NoiseSpectrum(self.bands + self.overall, _MOST_MEMORY * (2 * self.memory).sigmoid())


def tune_members(
    model: Any, sources: Sequence[StoreExamples], sites: int, progress: Iterable[float], seed: int
) -> list[StoreExamples]:
    """Lowers the CRPS of two members over the model's own rollouts, for each source in turn."""
    drafter, rng = model.requires_grad_(False).network.drafter, np.random.default_rng(seed)
    drafter.add_noise_weights()
    weights = [drafter.read_noise.weight, drafter.write_shift.weight, drafter.write_error.weight]
    spectra = [_TunedSpectrum(_like_errors(model, one, sites)) for one in sources]
    groups = [
        {"params": [x.requires_grad_() for x in weights], "peak": _WEIGHTS_RATE},
        {"params": [one.bands for one in spectra], "peak": _BANDS_RATE},
        {
            "params": [x for one in spectra for x in (one.overall, one.memory)],
            "peak": _OVERALL_RATE,
        },
    ]
    optimizer = torch.optim.Adam(groups, betas=(0.8, 0.99))
    for number, done in enumerate(progress):
        examples, spectrum = sources[number % len(sources)], spectra[number % len(sources)]
        is_late = done > 1 - _HELD_OUT_SHARE
        for place, group in enumerate(optimizer.param_groups):
            left = 1 - done if place else 1 - done / (1 - _HELD_OUT_SHARE)
            group["lr"] = group["peak"] * min(1, max(0, 3 * left))
        loss = _crps(model, examples, examples.held_out if is_late else "train", spectrum(), rng)
        optimizer.zero_grad()
        loss.backward()
        if nn.utils.clip_grad_norm_([x for g in groups for x in g["params"]], 1.0).isfinite():  # type: ignore[attr-defined]
            optimizer.step()
    with torch.no_grad():
        tuned = [_calibrated(model, *pair, sites) for pair in zip(sources, spectra, strict=True)]
    pairs = zip(sources, tuned, strict=True)
    return [one.of_source(replace(one.data.trained, spectrum=x)) for one, x in pairs]


def _like_errors(model: Any, examples: StoreExamples, sites: int) -> NoiseSpectrum:
    fields, expected, truth = held_out_drafts(model, examples, sites)
    errors = ((truth - fields) / expected).clamp(-8, 8)
    return NoiseSpectrum.of_errors(errors, examples.layout.periodic)


def _calibrated(
    model: Any, examples: StoreExamples, tuned: _TunedSpectrum, sites: int
) -> NoiseSpectrum:
    """Scales the noise so that the members' spread on held-out runs is their mean's error.

    The CRPS is least for narrower members than that wherever a few errors are very large.
    """
    batches = HeldOutRuns(examples, _LONGEST, sites).batches
    for _ in range(_CALIBRATIONS):
        sums = []
        for number, batch in enumerate(batches):
            step = replace(examples.step(model.network, batch), spectrum=tuned())
            seeds = range(2 * number * sites, 2 * number * sites + 2 * len(batch.context))
            pairs = [
                scored.error.chunk(2) for scored in scored_steps(step, batch.twice(), 0, seeds)
            ]
            a, b = (torch.stack(x).transpose(1, 2).flatten(2) for x in zip(*pairs, strict=True))
            # Two members' variance is (a - b)^2 / 2, and counts 3 / 2 times for their small number.
            sums.append(torch.stack([(a + b).square().sum(2) / 4, 0.75 * (a - b).square().sum(2)]))
        error, spread = torch.stack(sums).sum(0)
        ratios = (error / spread).log().nan_to_num(0, 0, 0).mean(0)
        tuned.overall.add_(ratios[:, None].clamp(-2, 2) / 2)
    return tuned().to(torch.device("cpu"))


def _crps(
    model: Any, examples: StoreExamples, split: str, spectrum: NoiseSpectrum, rng: Any
) -> Tensor:
    """Of a random batch, whose rollouts are as often short as long."""
    steps = examples.most_steps(int(np.exp(rng.uniform(0, np.log(_LONGEST + 1)))), split)
    count = max(1, batch_size_for([examples.size]) // 2)
    spans = examples.random_spans(count, steps, split, rng)
    batch = examples.batch(spans, rng.spawn(count), augmented=split == "train")
    step = replace(examples.step(model.network, batch), spectrum=spectrum)
    seeds = rng.integers(2**62, size=2 * count).tolist()
    return crps_loss(step, batch, seeds, max(0, steps - _SCORED))


def fitted_correlations(model: Any, examples: StoreExamples) -> list[Noise]:
    """How alike the errors of the first version of the GPT are. Other models need no such noise."""
    data, context, layout = examples.data, examples.context, examples.layout
    if is_stock(model) or not model.config.is_first_gpt:
        return []
    steps, scores = examples.most_steps(3, examples.held_out), []
    for span in examples.spread_spans(min(12, 2**20 // examples.points), steps, examples.held_out):
        rows = [data.store.row(span.trajectory, t, span.symmetry) for t in range(*span[1:3])]
        each = []
        for first in range(steps):
            *_, last, new = window = rows[first : first + context + 1]
            parameters = data.conditions([(new.trajectory, new.frame)], last.holes)
            sites = data.sites(window)[None].to(model.device)
            each.append(normal_scores(model.network, sites, layout, parameters))
        scores.append([torch.cat(stream) for stream in zip(*each, strict=True)])
    return [Noise.fitted(stream) for stream in zip(*scores, strict=True)]
