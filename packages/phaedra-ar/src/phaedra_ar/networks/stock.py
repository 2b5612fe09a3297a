"""Any causal language model of transformers as a surrogate, on the same interleaved ids."""

from itertools import accumulate
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    LogitsProcessor,
    LogitsProcessorList,
    PreTrainedModel,
)
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from phaedra_ar.errors import SurrogateError
from phaedra_ar.networks.generation import Warp, quantile_of
from phaedra_ar.tokens.layout import SequenceLayout
from phaedra_ar.tokens.vocabulary import SPECIAL_TOKENS, StreamTable, Vocabulary

# The logits of this many tokens take 0.6 GB, and their gradient as much again.
MAX_LENGTH = 2**14
SMALL = {"hidden_size": 64, "num_hidden_layers": 4, "num_attention_heads": 4}
SMALL |= {"intermediate_size": 192, "num_key_value_heads": 4, "head_dim": 16}
# In deviations. Short waves let a prediction be sharp, and long ones keep it to one place.
_WAVELENGTHS = (64, 24, 12, 8, 5, 3, 2)
# The sizes of the embeddings' parts. A large constant keeps a normalisation nearly linear.
_MARK, _WAVES, _DIGITS, _SHARPNESS = 3.0, 0.5, 0.1, 2.0


def is_stock(name: str) -> bool:
    return name in MODEL_FOR_CAUSAL_LM_MAPPING_NAMES or name.endswith(".json")


def stock_model(name: str, layout: SequenceLayout, context: int, **extra: Any) -> PreTrainedModel:
    """An untrained model: a small one of a type such as `llama`, or that of a `config.json`."""
    length, ids = (context + 1) * layout.frame_length, sum(layout.streams.values())
    if length > MAX_LENGTH:
        raise SurrogateError(
            f"{context + 1} frames are {length:,} tokens, and a stock language model takes up to "
            f"{MAX_LENGTH:,}. Use a smaller grid or a coarser tokenizer, or the preset small."
        )
    if name.endswith(".json"):
        if not Path(name).is_file():
            raise SurrogateError(f"{name} does not exist. Name a language model's config.json.")
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
    else:
        defaults = AutoConfig.for_model(name)
        small = {key: size for key, size in SMALL.items() if hasattr(defaults, key)}
        config = AutoConfig.for_model(name, **small)
    special = {f"{token}_id": ids + i for i, token in enumerate(SPECIAL_TOKENS)}
    sizes = {"vocab_size": ids + len(special), "max_position_embeddings": length}
    config.update(special | sizes | {"context": context, "dtype": torch.float32} | extra)
    config.tie_word_embeddings = False
    return AutoModelForCausalLM.from_config(config, trust_remote_code=False)


@torch.no_grad()
def embed_as_numbers(model: Any, vocabulary: Vocabulary) -> None:
    """Sets a language model's input and output embeddings so that near ids have near vectors.

    A fine digit becomes sines and cosines of its value, and a coarse one a vector for each level.
    """
    inputs, outputs = model.get_input_embeddings().weight, model.get_output_embeddings().weight
    generator, first = torch.Generator().manual_seed(0), 0
    for table in vocabulary.streams:
        read, written = _features(table)
        rows, first = slice(first, first + len(read)), first + len(read)
        for weights, features in ((inputs, read), (outputs, written)):
            directions = torch.empty(features.shape[1], weights.shape[1])
            weights[rows] = features @ torch.nn.init.orthogonal_(directions, generator=generator)


def _features(table: StreamTable) -> tuple[Tensor, Tensor]:
    """What is read of each id, and what its logit is linear in. The first marks the stream."""
    digits, values = table.digits.cpu(), table.values.cpu()
    ones = torch.ones_like(values[:, :1])
    if len(table.levels) > 1:
        columns = zip(digits.T, table.levels, strict=True)
        each = torch.cat([F.one_hot(column, levels) for column, levels in columns], 1).float()
        return torch.cat([_MARK * ones, _DIGITS * each], 1), torch.cat([4 * ones, each / 4], 1)
    angles = 2 * torch.pi * values / torch.tensor(_WAVELENGTHS)
    waves = torch.cat([angles.sin(), angles.cos()], 1)
    read = torch.cat([_MARK * ones, values.clamp(-6, 6), _WAVES * waves], 1)
    return read, torch.cat([4 * ones, _SHARPNESS * (waves - waves[len(waves) // 2])], 1)


class StreamLogitsProcessor(LogitsProcessor):
    """For `generate`: rules out every id that is not of the stream that comes next."""

    def __init__(self, layout: SequenceLayout) -> None:
        self.ends = list(accumulate(layout.streams.values(), initial=0))

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        stream = input_ids.shape[1] % (len(self.ends) - 1)
        ids = torch.arange(scores.shape[1], device=scores.device)
        outside = (ids < self.ends[stream]) | (ids >= self.ends[stream + 1])
        return scores.masked_fill(outside, -torch.inf)


class _Chooser(LogitsProcessor):
    """Leaves one id: a given, or a quantile. Without quantiles, the likeliest of many digits."""

    def __init__(
        self, layout: SequenceLayout, known: Tensor, quantiles: list[Tensor] | None
    ) -> None:
        self.layout, self.known, self.quantiles = layout, known, quantiles

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        position = input_ids.shape[1] % self.layout.frame_length
        token, stream = divmod(position, len(self.layout.streams))
        if token % len(self.layout.variables) < len(self.layout.givens):
            chosen = self.known[:, position]
        elif self.quantiles or list(self.layout.streams)[stream] == "amplitude":
            share = self.quantiles[stream].flatten(1, -2)[:, token, :1] if self.quantiles else 0.5
            chosen = quantile_of(scores, share)
        else:
            chosen = scores.argmax(-1)
        return torch.full_like(scores, -torch.inf).scatter(1, chosen[:, None], 0.0)


def next_frame(
    model: Any,
    context: Tensor,
    layout: SequenceLayout,
    parameters: Tensor | None,
    givens: Tensor | None,
    quantiles: list[Tensor] | None = None,
    warp: Warp | None = None,
) -> Tensor:
    """Does what `generation.next_frame` does, but token by token and without parameters."""
    input_ids, known = layout.to_sequence(context), context[:, -1:].clone()
    if givens is not None:
        known[:, 0, ..., : len(layout.givens), :] = givens
    chooser = _Chooser(layout, layout.to_sequence(known), quantiles)
    ids = model.generate(
        input_ids,
        attention_mask=torch.ones_like(input_ids),
        max_new_tokens=layout.frame_length,
        do_sample=False,
        use_cache=True,
        logits_processor=LogitsProcessorList(
            [StreamLogitsProcessor(layout), *filter(None, [warp]), chooser]
        ),
    )
    return layout.to_sites(ids[:, -layout.frame_length :])[:, 0]
