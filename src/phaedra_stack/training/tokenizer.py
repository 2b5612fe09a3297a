"""Trains or fine-tunes a tokenizer on crops of single channels."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from transformers import TrainerCallback, set_seed
from transformers.utils import SAFE_WEIGHTS_NAME

from phaedra_data import ChannelDataset, CropMixture, Source, split_source
from phaedra_data.metrics import pointwise_errors
from phaedra_data.sampling.splits import SplitLike
from phaedra_stack.errors import UsageError
from phaedra_stack.runtime import default_tokenizer, load_tokenizer
from phaedra_stack.stores.channels import ChannelCodec
from phaedra_stack.stores.provenance import terms_of, variable_table
from phaedra_stack.stores.statistics import StatisticsLike, load_statistics
from phaedra_stack.surrogate.older_formats import tokenizer_identity
from phaedra_stack.training.engine import folder
from phaedra_stack.training.engine.checkpoints import Identity
from phaedra_stack.training.engine.loop import Summary, train
from phaedra_stack.training.engine.settings import Recipe, Settings
from phaedra_tokenizer import PhaedraConfig, PhaedraTokenizer, Provenance

CROP_TOKENS, LINE_CROP_TOKENS = 12, 128
FROM_SCRATCH = Recipe(batch_size=8, rate=0.003, matrix_rate=0.015)
FINE_TUNING = Recipe(batch_size=8, rate=0.0004, matrix_rate=0.002)
# Table 7, whose batches are for each GPU.
PAPER = Recipe(batch_size=8, rate=1e-4, matrix_rate=None, mixed_precision=True)
PAPER_HIGH_RESOLUTION = Recipe(batch_size=1, rate=1e-4, matrix_rate=None, mixed_precision=True)
RECIPES = ("paper", "quick")
# The card's scores are of at most this many points of each source.
SCORED_POINTS = 2**17


def crop_side(config: PhaedraConfig, largest: int) -> int:
    """Many small crops train the compact backbone faster than a few large ones."""
    tokens = LINE_CROP_TOKENS if config.rank == 1 else CROP_TOKENS
    wanted = config.resolution if config.backbone == "paper" else tokens * config.patch_size
    return min(wanted, largest)


def train_tokenizer(
    sources: Source | Sequence[Source],
    out: str | Path,
    settings: Settings,
    start: PhaedraConfig | str | Path | None = None,
    weights: Sequence[float] | None = None,
    statistics: StatisticsLike | None = None,
    overwrite: bool = False,
    recipe: str | None = None,
    callbacks: Sequence[TrainerCallback] = (),
    split: SplitLike = None,
) -> Summary:
    """Trains on the training split of each source, and saves the tokenizer in `out`.

    Args:
        start: A config to train from scratch, or the name of a tokenizer to fine-tune.
        weights: Each source's share of the crops. By default they share equally, or with the
            paper's recipe by their sizes.
        recipe: `paper` is Table 7, without augmentation, and the default on the paper's backbone.
            `quick` is Muon with a decaying rate, and the default on the compact one.
        split: Shares such as (0.8, 0.1, 0.1), or "train" to train on every frame.
    """
    sources, out = [sources] if isinstance(sources, Source) else sources, Path(out)
    with folder.claimed(out, settings.resume, overwrite, [*sources, start, statistics]):
        set_seed(settings.seed)
        ranks = [source.description.grid.rank for source in sources]
        start = start or PhaedraConfig.from_preset(default_tokenizer(min(ranks)))
        fresh = isinstance(start, PhaedraConfig)
        model = (
            PhaedraTokenizer(start) if isinstance(start, PhaedraConfig) else load_tokenizer(start)
        )
        for rank in ranks:
            model.patch_shape(rank)  # Refuses the ranks that it could not encode.
        origin = model.provenance.inherited(None if isinstance(start, PhaedraConfig) else start)
        chosen = _recipe(recipe, model.config, fresh)
        if statistics is not None:
            sources = [source.with_statistics(load_statistics(statistics)) for source in sources]
        fields = [ChannelDataset(source, shares=split) for source in sources]
        if not all(fields):
            raise UsageError(
                "The data has no training split. Add the dataset's training files, or pass $split.",
                split="train",
            )
        side = crop_side(model.config, max(max(dataset.size) for dataset in fields))
        quick = chosen.matrix_rate is not None
        weights = weights or ([1.0] * len(fields) if quick else None)
        samples = CropMixture(fields, side, weights, settings.seed, quick, model.config.rank)
        digests = [dataset.source.description.digest() for dataset in fields]
        facts: dict[str, Any] = {
            "data": digests,
            "weights": weights,
            "model": model.config.settings(),
            "recipe": asdict(chosen),
            "splits": [split_source(s.description, split) for s in sources if split is not None],
        }
        identity = Identity(facts, tokenizer_identity(facts))
        summary = train(model, samples, out, settings, chosen, identity, callbacks=callbacks)
        measured = [dataset.source for dataset in fields]
        folder.save(
            lambda: _with_provenance(model, measured, origin, split), out, SAFE_WEIGHTS_NAME
        )
    return summary


def _recipe(name: str | None, config: PhaedraConfig, fresh: bool) -> Recipe:
    name = name or ("paper" if config.backbone == "paper" else "quick")
    if name not in RECIPES or (name, config.backbone) == ("quick", "paper"):
        raise UsageError(f"The {config.backbone} backbone has no recipe {name!r}. Use paper.")
    if name == "paper":
        return PAPER_HIGH_RESOLUTION if config.resolution > 128 else PAPER
    return FROM_SCRATCH if fresh else FINE_TUNING


def _with_provenance(
    model: PhaedraTokenizer, sources: Sequence[Source], origin: Provenance, split: SplitLike
) -> PhaedraTokenizer:
    for source in sources:
        origin = origin.joined(terms_of(source))
        scores = _validation_scores(model, source, split)
        origin.variables += variable_table(source.description, scores)
    model.config.provenance = asdict(origin)
    return model


def _validation_scores(
    model: PhaedraTokenizer, source: Source, split: SplitLike
) -> dict[str, dict[str, float]]:
    """Of one validation frame, for the card. Empty without a validation split."""
    description, scores = source.description, {}
    codec, points = ChannelCodec(model, description), math.prod(description.grid.size)
    for span in split_source(description, split)["validation"][:1]:
        for channel in description.channels[: max(1, SCORED_POINTS // points)]:
            values = source.field(span.trajectory, (span.start + span.stop) // 2, channel.name)
            std = description.statistics[channel.name].std
            error = pointwise_errors(values, codec.round_trip(channel, values)[1], std)["nmae"]
            scores[channel.name] = {"validation nMAE, %": error} if error == error else {}
    return scores
