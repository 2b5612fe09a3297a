"""Runs a codec over whole fields: in float32, tile by tile, and one field at a time.

So the arithmetic, and with it the ids, cannot depend on the batch.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from phaedra_tokenizer.codec import Codec, Named
from phaedra_tokenizer.grid import Periodic
from phaedra_tokenizer.holes import fill_holes
from phaedra_tokenizer.parallel import one_core_each
from phaedra_tokenizer.preparation import standardise
from phaedra_tokenizer.tiling import Tile, tiles


def filled(fields: Tensor, patch: int, periodic: Periodic) -> tuple[Tensor, Tensor]:
    """[B, H, W] grown to whole patches and with its holes filled, and where it is real."""
    margins = (0, -fields.shape[2] % patch, 0, -fields.shape[1] % patch)
    fields = F.pad(fields, margins, value=torch.nan)
    valid = ~fields.isnan()
    return (fields if valid.all() else fill_holes(fields, patch, periodic)), valid


@dataclass
class Pass:
    """For fields of one `size`. A `small` codec gets one core for each field or tile."""

    codec: Codec
    patch: int
    size: tuple[int, int]
    periodic: Periodic
    device: torch.device
    small: bool

    def __post_init__(self) -> None:
        (height, width), patch = self.size, self.patch
        self.grid = math.ceil(height / patch), math.ceil(width / patch)
        # Tokens can only wrap around an axis that holds a whole number of patches.
        self.wraps = (
            self.periodic[0] and height % patch == 0,
            self.periodic[1] and width % patch == 0,
        )

    @cached_property
    def tiles(self) -> list[Tile]:
        return list(tiles(self.grid, self.wraps, self.codec.tile, self.codec.halo))

    def _each(self, work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        def precisely(item: Any) -> Any:
            with _full_precision(self.device):
                return work(item)

        if self.small and self.device.type == "cpu":
            return one_core_each(precisely, items)
        return [precisely(item) for item in items]

    def each_field(self, work: Callable[[Any], Any], indices: Iterable[Any]) -> list[Any]:
        """The cores are shared out among the tiles of a large field, or else among the fields."""
        return self._each(work, indices) if len(self.tiles) == 1 else [*map(work, indices)]

    def encode(self, field: Tensor, mean: Tensor, std: Tensor) -> tuple[Named, int]:
        """One field's ids, and how many patches lie beyond the amplitude's range."""
        sites: Named = {}

        def encode_tile(tile: Tile) -> int:
            window = standardise(*(tile.window(x, self.patch) for x in (field, mean, std)))
            whole, valid = filled(window.to(self.device)[None], self.patch, tile.periodic)
            for name, own in self.codec.encode(whole, valid, tile.periodic).items():
                # Tiles run in threads, and setdefault keeps the first one's tensor.
                if name not in sites:
                    sites.setdefault(name, own.new_empty(1, *self.grid, *own.shape[3:]))
                core = tile.core(sites[name][0], 1)
                core.copy_(tile.trim(own[0], core, 1))
            levels = tile.trim(F.avg_pool2d(whole, self.patch)[0], core, 1)
            return int((levels.abs() > self.codec.amplitude_limit).sum())

        beyond = sum(self._each(encode_tile, self.tiles))
        [ids] = self._each(lambda own: self.codec.to_ids(own, self.wraps), [sites])
        return {name: own[0] for name, own in ids.items()}, beyond

    def decode(self, ids: Named, mean: Tensor, std: Tensor, out: Tensor) -> None:
        batched = {name: own[None].to(self.device) for name, own in ids.items()}
        [sites] = self._each(lambda own: self.codec.from_ids(own, self.wraps), [batched])

        def decode_tile(tile: Tile) -> None:
            windows = {name: tile.window(own[0], 1)[None] for name, own in sites.items()}
            core, centre, scale = (tile.core(x, self.patch) for x in (out, mean, std))
            window = self.codec.decode(windows, tile.periodic)[0].to(out.device)
            core.copy_(tile.trim(window, core, self.patch) * scale + centre)

        self._each(decode_tile, self.tiles)


@contextmanager
def _full_precision(device: torch.device) -> Iterator[None]:
    """No gradients, no autocast, and on CUDA none of the TF32 that convolutions use by default."""
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode())
        stack.enter_context(torch.autocast(device.type, enabled=False))
        if device.type == "cuda":
            stack.enter_context(torch.backends.cudnn.flags(enabled=True, allow_tf32=False))
        yield
