"""Runs a codec over many planes, in float32: small ones in groups, and large ones tile by tile."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from phaedra_tokenizer.codecs.base import Codec, Named, no_worse
from phaedra_tokenizer.grid import Periodic, Shape
from phaedra_tokenizer.inference.holes import filled
from phaedra_tokenizer.inference.parallel import one_core_each
from phaedra_tokenizer.inference.precision import full_precision
from phaedra_tokenizer.inference.preparation import standardise
from phaedra_tokenizer.inference.tiling import Tile, tiles

# A group's activations fit a core's cache. A GPU needs far more to stay busy.
CPU_SITES, GPU_SITES = 4096, 2**16
GPU_TILE_FACTOR = 3
# Matrix products of fewer rows round differently, so such fields would depend on their group.
FEWEST_SITES = 4


class Planes(NamedTuple):
    """Values [..., H, W] in physical units, and their statistics, expanded to the same shape."""

    values: Tensor
    mean: Tensor
    std: Tensor

    def group(self, members: slice) -> "Planes":
        """As [B, H, W], counting through the leading axes."""
        return Planes(*(_planes_of(x, members) for x in self))


def _planes_of(x: Tensor, members: slice) -> Tensor:
    if x.is_contiguous():
        return x.view(-1, *x.shape[-2:])[members]
    index = np.unravel_index(np.arange(members.start, members.stop), (1, *x.shape[:-2]))
    if members.stop - members.start == 1:
        return x[None][tuple(int(i[0]) for i in index)][None]
    # An expanded statistic is picked before it is expanded again, which copies nothing large.
    rows, columns = (slice(None if stride else 1) for stride in x.stride()[-2:])
    picked = x[None][(*map(torch.from_numpy, index), rows, columns)]
    return picked.expand(-1, *x.shape[-2:])


class Encoded(NamedTuple):
    """Ids [B, h, w], and for each plane the patches that lie beyond the amplitude's range."""

    ids: Named
    clipped: Tensor


@dataclass
class Batcher:
    """For planes of one `size`. A `light` codec takes groups, and on a CPU one core for each."""

    codec: Codec
    patch: Shape
    size: Shape
    periodic: Periodic
    device: torch.device
    light: bool

    def __post_init__(self) -> None:
        axes = list(zip(self.size, self.patch, self.periodic, strict=True))
        self.grid = tuple(math.ceil(points / patch) for points, patch, _ in axes)
        # Tokens can only wrap around an axis that holds a whole number of patches.
        self.wraps = tuple(wraps and points % patch == 0 for points, patch, wraps in axes)
        self.on_cpu = self.device.type == "cpu"
        side = self.codec.tile * (GPU_TILE_FACTOR if self.light and not self.on_cpu else 1)
        self.tiles = list(tiles(self.grid, self.wraps, side, self.codec.halo))
        sites = math.prod(self.grid)
        grouped = self.light and len(self.tiles) == 1 and sites >= FEWEST_SITES
        self.group_size = max(1, grouped * (CPU_SITES if self.on_cpu else GPU_SITES) // sites)

    def encode(self, planes: Planes, effort: int, out: Encoded, decoded: Tensor | None) -> None:
        """Fills `out`, and `decoded` [..., H, W] unless it is None."""

        def encode_group(members: slice) -> None:
            group, target = planes.group(members), None
            if decoded is not None:
                target = group._replace(values=_planes_of(decoded, members))
            if len(self.tiles) == 1:
                result = self._encode_whole(group, effort, target)
            else:
                result = self._encode_tiled(group, effort)
                if target is not None:
                    self._decode_group(result.ids, target)
            out.clipped[members] = result.clipped
            for name, ids in result.ids.items():
                out.ids[name][members] = ids

        self._each_group(encode_group, len(out.clipped))

    def decode(self, ids: Named, out: Planes) -> None:
        """Fills `out.values`, which is contiguous, from ids [B, h, w]."""

        def decode_group(members: slice) -> None:
            self._decode_group(
                {n: stream[members] for n, stream in ids.items()}, out.group(members)
            )

        self._each_group(decode_group, math.prod(out.values.shape[:-2]))

    def _each(self, work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        def precisely(item: Any) -> Any:
            with torch.inference_mode(), full_precision(self.device):
                return work(item)

        if self.light and self.on_cpu:
            return one_core_each(precisely, items)
        return [precisely(item) for item in items]

    def _each_group(self, work: Callable[[slice], None], count: int) -> None:
        """The cores are shared out among the tiles of a large plane, or else among the groups."""
        cores = torch.get_num_threads() if self.on_cpu else 1
        parts = min(count, cores * math.ceil(count / self.group_size / cores))
        groups = [slice(count * i // parts, count * (i + 1) // parts) for i in range(parts)]
        if len(self.tiles) == 1:
            self._each(work, groups)
            return
        for group in groups:
            work(group)

    def _batch(self, x: Tensor) -> Tensor:
        """A GPU's rounding depends on the batch's size, so there every group has the same."""
        x = x.to(self.device)
        if self.on_cpu or len(x) == self.group_size:
            return x
        return torch.cat([x, x.new_zeros(self.group_size - len(x), *x.shape[1:])])

    def _window(self, group: Planes, tile: Tile) -> tuple[Tensor, Tensor]:
        window = standardise(*(tile.window(x, self.patch) for x in group))
        return filled(self._batch(window), self.patch, tile.periodic)

    def _clipped(self, window: Tensor, tile: Tile) -> Tensor:
        means = tile.trim(F.avg_pool2d(window, self.patch))
        return (means.abs() > self.codec.amplitude_limit).sum((1, 2))

    def _store(self, window: Tensor, tile: Tile, out: Planes) -> None:
        core, mean, std = (tile.core(x, self.patch) for x in out)
        values = tile.trim(window, self.patch)[: len(core), : core.shape[1], : core.shape[2]]
        core.copy_(values.to(core.device) * std + mean)

    def _encode_whole(self, group: Planes, effort: int, decoded: Planes | None) -> Encoded:
        [tile], count = self.tiles, len(group.values)
        window, valid = self._window(group, tile)
        if decoded is None:
            ids = self.codec.to_ids(
                self.codec.encode(window, valid, self.wraps, effort), self.wraps
            )
        else:
            ids, restored = self.codec.round_trip(window, valid, self.wraps, effort)
            self._store(restored, tile, decoded)
        return Encoded({n: x[:count] for n, x in ids.items()}, self._clipped(window, tile)[:count])

    def _encode_tiled(self, plane: Planes, effort: int) -> Encoded:
        plain = self._tile_by_tile(plane, 1)
        if effort == 1:
            return plain
        # Neighbouring tiles search their overlap apart, so only the whole plane shows the gain.
        found = self._tile_by_tile(plane, effort)
        return found if no_worse(*(self._errors(plane, e.ids) for e in (found, plain))) else plain

    def _tile_by_tile(self, plane: Planes, effort: int) -> Encoded:
        sites: Named = {}

        def encode_tile(tile: Tile) -> Tensor:
            window, valid = self._window(plane, tile)
            for name, values in self.codec.encode(window, valid, tile.periodic, effort).items():
                # Tiles run in threads, and setdefault keeps the first one's tensor.
                if name not in sites:
                    sites.setdefault(name, values.new_empty(1, *self.grid, *values.shape[3:]))
                tile.core(sites[name]).copy_(tile.trim(values))
            return self._clipped(window, tile)

        clipped = torch.stack(self._each(encode_tile, self.tiles)).sum(0)
        [ids] = self._each(lambda whole: self.codec.to_ids(whole, self.wraps), [sites])
        return Encoded(ids, clipped)

    def _errors(self, plane: Planes, ids: Named) -> Tensor:
        restored = torch.empty_like(plane.values, dtype=torch.float32)
        zero, one = (restored.new_full((), value).expand_as(restored) for value in (0, 1))
        self._decode_group(ids, Planes(restored, zero, one))
        for tile in self.tiles:
            truth = standardise(*(tile.core(x, self.patch) for x in plane))
            tile.core(restored, self.patch).sub_(truth).nan_to_num_()
        return restored

    def _decode_group(self, ids: Named, out: Planes) -> None:
        def decode_tile(tile: Tile) -> None:
            windows = {name: tile.window(values) for name, values in sites.items()}
            self._store(self.codec.decode(windows, tile.periodic), tile, out)

        batch = {name: self._batch(stream) for name, stream in ids.items()}
        [sites] = self._each(lambda whole: self.codec.from_ids(whole, self.wraps), [batch])
        self._each(decode_tile, self.tiles)
