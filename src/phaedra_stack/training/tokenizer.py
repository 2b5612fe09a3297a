"""Trains or fine-tunes a tokenizer on crops of single channels."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from transformers import set_seed
from transformers.utils import SAFE_WEIGHTS_NAME

from phaedra_data import ChannelDataset, CropMixture, Source
from phaedra_stack.errors import UsageError
from phaedra_stack.runtime import DEFAULT_TOKENIZER, load_tokenizer
from phaedra_stack.statistics import StatisticsLike, load_statistics
from phaedra_stack.training import folder
from phaedra_stack.training.loop import Summary, train
from phaedra_stack.training.settings import Recipe, Settings
from phaedra_tokenizer import PhaedraConfig, PhaedraTokenizer

CROP_TOKENS = 12
FROM_SCRATCH = Recipe(batch_size=8, rate=0.003, matrix_rate=0.015)
FINE_TUNING = Recipe(batch_size=8, rate=0.0004, matrix_rate=0.002)
# Table 7's rate and batch for each GPU. This backbone has no matrices for Muon.
PAPER_BACKBONE = Recipe(batch_size=8, rate=1e-4, matrix_rate=0.0, mixed_precision=True)


def crop_side(config: PhaedraConfig, largest: int) -> int:
    """Many small crops train the compact backbone faster than a few large ones."""
    wanted = config.resolution if config.backbone == "paper" else CROP_TOKENS * config.patch_size
    return min(wanted, largest)


def train_tokenizer(
    sources: Source | Sequence[Source],
    out: str | Path,
    settings: Settings,
    start: PhaedraConfig | str | Path | None = None,
    weights: Sequence[float] | None = None,
    statistics: StatisticsLike | None = None,
    overwrite: bool = False,
) -> Summary:
    """Trains on the training split of each source, and saves the tokenizer in `out`.

    Args:
        start: A config to train from scratch, or the name of a tokenizer to fine-tune.
        weights: Each source's share of the crops. By default they share equally.
    """
    sources, out = [sources] if isinstance(sources, Source) else sources, Path(out)
    folder.check(out, settings.resume, overwrite)
    set_seed(settings.seed)
    start = start or PhaedraConfig.from_preset(DEFAULT_TOKENIZER)
    if isinstance(start, PhaedraConfig):
        model, recipe = PhaedraTokenizer(start), FROM_SCRATCH
    else:
        model, recipe = load_tokenizer(start), FINE_TUNING
    if statistics is not None:
        sources = [source.with_statistics(load_statistics(statistics)) for source in sources]
    fields = [ChannelDataset(source) for source in sources]
    if not all(fields):
        raise UsageError("The data has no training split. Add the dataset's training files.")
    side = crop_side(model.config, max(max(dataset.size) for dataset in fields))
    samples = CropMixture(fields, side, weights or [1.0] * len(fields), settings.seed)
    facts = [
        [dataset.source.description.digest() for dataset in fields],
        weights,
        model.config.settings(),
    ]
    recipe = PAPER_BACKBONE if model.config.backbone == "paper" else recipe
    summary = train(
        model, samples, out, settings, recipe, hashlib.sha256(repr(facts).encode()).hexdigest()[:12]
    )
    folder.save(model, out, SAFE_WEIGHTS_NAME)
    return summary
