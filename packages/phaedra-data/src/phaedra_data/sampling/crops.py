"""Random crops of single channels: what a tokenizer trains on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from torch.utils.data import Dataset

from phaedra_data.core.errors import DataError
from phaedra_data.sampling.mixture import Mixture


class Fields(Protocol):
    """Standardised fields of one size. `crop` takes the positions along each of their axes."""

    @property
    def size(self) -> tuple[int, ...]: ...

    @property
    def periodic(self) -> tuple[bool, ...]: ...

    def __len__(self) -> int: ...

    def crop(self, index: int, /, *positions: Any) -> np.ndarray: ...


@dataclass(frozen=True)
class ArrayFields:
    """Fields that are already standardised, as one array [N, *grid]."""

    array: np.ndarray
    periodic: tuple[bool, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "periodic", self.periodic or (False,) * len(self.size))

    @property
    def size(self) -> tuple[int, ...]:
        return self.array.shape[1:]

    def __len__(self) -> int:
        return len(self.array)

    def crop(self, index: int, *positions: np.ndarray) -> np.ndarray:
        return self.array[index][np.ix_(*positions)]


class CropMixture(Dataset[dict[str, torch.Tensor]]):
    """An endless dataset of crops `{"fields": [side] * rank}`, mixed across sources by weight.

    Sample `i` depends only on `i` and the seed. A field smaller than the crop is padded with NaN.
    `augment` adds flips, transposition, and changes of sign, scale and offset. `rank` is the
    lowest of the sources' by default; a source of a higher one gives slices, in any direction.
    """

    def __init__(
        self,
        sources: Sequence[Fields],
        side: int,
        weights: Sequence[float] | None = None,
        seed: int = 0,
        augment: bool = True,
        rank: int | None = None,
    ) -> None:
        self.sources, self.side, self.seed, self.augment = sources, side, seed, augment
        self.mixture = Mixture([len(source) for source in sources], weights, seed)
        lowest = min(len(source.size) for source in sources)
        self.rank = rank or lowest
        if not 1 <= self.rank <= lowest:
            raise DataError(f"Fields of rank {lowest} have no crops of rank {rank}. Ask for less.")

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        member, item = self.mixture[index]
        source, rng = self.sources[member], np.random.default_rng([self.seed, index])
        sides = np.minimum(source.size, self.side)
        surplus = len(sides) - self.rank
        flat = tuple(rng.permutation(len(sides))[:surplus].tolist()) if surplus else ()
        sides[list(flat)] = 1
        positions = (
            (rng.integers(n if wraps else n - side + 1) + np.arange(side)) % n
            for n, side, wraps in zip(source.size, sides, source.periodic, strict=True)
        )
        crop = source.crop(item, *positions).squeeze(flat)
        if self.augment:
            *directions, sign, turn = 2 * rng.integers(2, size=self.rank + 2) - 1
            crop = np.moveaxis(crop, 0, rng.integers(3)) if self.rank == 3 else crop
            crop = (crop.T if turn > 0 else crop)[tuple(slice(None, None, d) for d in directions)]
            crop = crop * (sign * np.exp(0.3 * rng.normal())) + 0.2 * rng.normal()
        padded = np.full((self.side,) * self.rank, np.nan, np.float32)
        padded[tuple(map(slice, crop.shape))] = crop
        return {"fields": torch.from_numpy(padded)}
