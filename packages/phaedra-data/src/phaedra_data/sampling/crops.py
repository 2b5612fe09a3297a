"""Random crops of single channels: what a tokenizer trains on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch.utils.data import Dataset

from phaedra_data.sampling.mixture import Mixture


class Fields(Protocol):
    """Standardised 2-D fields of one size."""

    @property
    def size(self) -> tuple[int, int]: ...

    @property
    def periodic(self) -> tuple[bool, bool]: ...

    def __len__(self) -> int: ...

    def crop(self, index: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class ArrayFields:
    """Fields that are already standardised, as one array [N, H, W]."""

    array: np.ndarray
    periodic: tuple[bool, bool] = (False, False)

    @property
    def size(self) -> tuple[int, int]:
        return self.array.shape[1], self.array.shape[2]

    def __len__(self) -> int:
        return len(self.array)

    def crop(self, index: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.array[index][rows][:, columns]


class CropMixture(Dataset[dict[str, torch.Tensor]]):
    """An endless dataset of crops `{"fields": [side, side]}`, mixed across sources by weight.

    Sample `i` depends only on `i` and the seed. A field smaller than the crop is padded with NaN.
    `augment` adds flips, transposition, and changes of sign, scale and offset.
    """

    def __init__(
        self,
        sources: Sequence[Fields],
        side: int,
        weights: Sequence[float] | None = None,
        seed: int = 0,
        augment: bool = True,
    ) -> None:
        self.sources, self.side, self.seed, self.augment = sources, side, seed, augment
        self.mixture = Mixture([len(source) for source in sources], weights, seed)

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        member, item = self.mixture[index]
        source, rng = self.sources[member], np.random.default_rng([self.seed, index])
        rows, columns = (
            (rng.integers(n if wraps else max(n - self.side, 0) + 1) + np.arange(min(n, self.side)))
            % n
            for n, wraps in zip(source.size, source.periodic, strict=True)
        )
        crop = source.crop(item, rows, columns)
        if self.augment:
            down, across, sign, turn = 2 * rng.integers(2, size=4) - 1
            crop = (crop.T if turn > 0 else crop)[::down, ::across]
            crop = crop * (sign * np.exp(0.3 * rng.normal())) + 0.2 * rng.normal()
        padded = np.full((self.side, self.side), np.nan, np.float32)
        padded[: crop.shape[0], : crop.shape[1]] = crop
        return {"fields": torch.from_numpy(padded)}
