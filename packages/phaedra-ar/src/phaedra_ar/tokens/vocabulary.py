"""The tokens that a model knows: each stream's ids in turn, then the special tokens."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import Tensor
from transformers import PreTrainedTokenizerFast

SPECIAL_TOKENS = {"pad_token": "<pad>", "bos_token": "<bos>", "eos_token": "<eos>"}


@dataclass(frozen=True, eq=False)
class StreamTable:
    """One stream as its tokenizer exports it: each id's `digits` and `values`, both [size, d]."""

    name: str
    levels: tuple[int, ...]
    digits: Tensor
    values: Tensor

    @classmethod
    def evenly_spaced(cls, name: str, levels: Sequence[int]) -> "StreamTable":
        """Digits that stand for -1 to 1: the table of a model that was given no tokenizer."""
        ids = torch.arange(math.prod(levels), device="cpu")
        digits = torch.stack(torch.unravel_index(ids, tuple(levels[::-1]))[::-1], -1)
        return cls(name, tuple(levels), digits, 2 * digits / digits.amax(0) - 1)


class Vocabulary:
    def __init__(self, streams: Iterable[Any]) -> None:
        """`streams` have the fields of `StreamTable`, as `tokenizer.streams.values()` do."""
        self.streams = [StreamTable(s.name, tuple(s.levels), s.digits, s.values) for s in streams]

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """Maps ids to words such as `amplitude:512` and back. An unknown word is an error."""
        words = [f"{stream.name}:{i}" for stream in self.streams for i in range(len(stream.digits))]
        tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}))
        tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        tokenizer.add_special_tokens(list(SPECIAL_TOKENS.values()))
        return tokenizer

    def __len__(self) -> int:
        return int(self.tokenizer.get_vocab_size())

    def save_pretrained(self, folder: str | Path) -> None:
        """Writes what `AutoTokenizer` loads. The tables are saved among the model's tensors."""
        PreTrainedTokenizerFast(tokenizer_object=self.tokenizer, **SPECIAL_TOKENS).save_pretrained(
            folder
        )
