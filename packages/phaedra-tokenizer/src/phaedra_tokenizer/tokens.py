"""Tokens, and the description of each stream of them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from phaedra_tokenizer.errors import TokenizerError
from phaedra_tokenizer.fsq import to_digits
from phaedra_tokenizer.grid import Periodic, as_periodic
from phaedra_tokenizer.preparation import as_tensor

Grids = dict[str, tuple[int, int]]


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


class PhaedraTokens:
    """Named streams of ids [..., h, w], and what decoding needs besides.

    Args:
        streams: Ids from 0, by stream name. `morphology` and `amplitude` are shortcuts.
        mean, std: The statistics that standardised the fields. They broadcast against the fields.
        periodic: One flag, or one for each of the last two axes.
        size: The fields' (H, W). By default, the token grid times the patch size.
        missing: True at the holes, which decode to NaN.
        dtype: The decoded fields' type.
        fingerprint: That of the tokenizer that made the ids. Any other refuses to decode them.
        clipped: How many patches lay beyond the amplitude's range.
    """

    def __init__(
        self,
        streams: Mapping[str, Any] | None = None,
        *,
        morphology: Any = None,
        amplitude: Any = None,
        mean: Any = 0.0,
        std: Any = 1.0,
        periodic: bool | Periodic = False,
        size: tuple[int, int] | None = None,
        missing: Any = None,
        dtype: torch.dtype = torch.float32,
        fingerprint: str | None = None,
        clipped: int = 0,
    ) -> None:
        named = {"amplitude": amplitude, "morphology": morphology} | dict(streams or {})
        self.streams = {name: as_tensor(ids) for name, ids in named.items() if ids is not None}
        self.mean, self.std = as_tensor(mean).double(), as_tensor(std).double()
        self.periodic = as_periodic(periodic)
        self.missing = None if missing is None else as_tensor(missing).bool()
        self.size, self.dtype, self.fingerprint = size, dtype, fingerprint
        self.clipped = clipped

    @property
    def morphology(self) -> Tensor:
        return self.streams["morphology"]

    @morphology.setter
    def morphology(self, ids: Any) -> None:
        self.streams["morphology"] = as_tensor(ids)

    @property
    def amplitude(self) -> Tensor:
        return self.streams["amplitude"]

    @amplitude.setter
    def amplitude(self, ids: Any) -> None:
        self.streams["amplitude"] = as_tensor(ids)

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name}={list(ids.shape)}" for name, ids in self.streams.items())
        return f"PhaedraTokens({shapes}, periodic={self.periodic})"


def id_type(size: int | None) -> torch.dtype:
    return torch.long if size else torch.float32


def checked_ids(tokens: PhaedraTokens, sizes: Mapping[str, int | None]) -> dict[str, Tensor]:
    """The streams as int64, after refusing anything that this vocabulary cannot have produced."""
    if set(tokens.streams) != set(sizes):
        raise TokenizerError(f"Expected the streams {list(sizes)}, got {list(tokens.streams)}.")
    checked = {}
    for name, size in sizes.items():
        if len(shape := tokens.streams[name].shape) < 2 or 0 in shape[-2:]:
            raise TokenizerError(f"The {name} ids have the shape {list(shape)}. Pass [..., h, w].")
        if size is None:
            checked[name] = tokens.streams[name].float()
            continue
        if tokens.streams[name].is_floating_point() or tokens.streams[name].dtype == torch.bool:
            raise TokenizerError(f"The {name} ids are {tokens.streams[name].dtype}. Pass integers.")
        ids = checked[name] = tokens.streams[name].long()
        if (outside := (ids < 0) | (ids >= size)).any():
            raise TokenizerError(
                f"{name} id {int(ids[outside][0])} is outside 0 to {size - 1}. Check that the "
                "streams are not swapped, and that no vocabulary offset is left on the ids."
            )
    return checked
