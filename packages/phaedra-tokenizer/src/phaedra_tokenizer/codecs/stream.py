"""The description of one stream of tokens."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from phaedra_tokenizer.codecs.fsq import to_digits
from phaedra_tokenizer.grid import Shape

Grids = dict[str, Shape]


@dataclass(frozen=True, eq=False)
class Stream:
    """One kind of token, as data: a model can use these tables without the quantiser's formula.

    `digits` [size, d] gives each id's digits, and `values` [size, d] what each digit stands for.
    A learned codebook is not `ordered`: its one digit is a label, and its values are the codes.
    """

    name: str
    levels: tuple[int, ...]
    digits: Tensor
    values: Tensor
    ordered: bool = True

    @classmethod
    def from_levels(
        cls, name: str, levels: tuple[int, ...], value_of: Callable[[Tensor], Tensor]
    ) -> "Stream":
        digits = to_digits(torch.arange(math.prod(levels)), levels)
        return cls(name, levels, digits, value_of(digits))

    @property
    def size(self) -> int:
        return math.prod(self.levels)
