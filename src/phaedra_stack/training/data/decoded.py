"""A store's frames as standardised fields, which are decoded when needed and then cached."""

import timeit
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from phaedra_ar.grid.padding import windowed
from phaedra_data.sampling.splits import Span
from phaedra_stack.stores.channels import ChannelCodec
from phaedra_stack.training.data.layouts import LaidOutStore
from phaedra_tokenizer import PhaedraTokenizer, PhaedraTokens

CACHED_BYTES = 2**31
# Small frames are decoded this many points at a time, or fewer where many would go unused.
_BLOCK_POINTS, _STREAMED_BLOCK_POINTS = 2**17, 2**14
_Key = tuple[int, int, int]


def cache_bytes(device: torch.device) -> int:
    on_gpu = device.type == "cuda"
    return torch.cuda.get_device_properties(device).total_memory // 4 if on_gpu else CACHED_BYTES


def points_a_second(tokenizer: PhaedraTokenizer, rank: int) -> float:
    """How fast this machine decodes, measured on a block of points."""
    size = (_BLOCK_POINTS // 4096, 4096) if rank == 1 else (_BLOCK_POINTS // 4096, 64, 64)
    grids = tokenizer.stream_grids(size[1:])
    ids = {name: torch.zeros(size[0], *grid, dtype=torch.long) for name, grid in grids.items()}
    seconds = timeit.repeat(lambda: tokenizer.decode(PhaedraTokens(ids)), repeat=2, number=1)
    return _BLOCK_POINTS / min(seconds)


class DecodedFrames:
    """Frames [C, *grid] in the layout's order, on the tokenizer's device, with NaN at the holes.

    Attributes:
        capacity: How many frames the cache holds.
        streams: Whether the store has more frames than that.
    """

    def __init__(self, data: LaidOutStore, tokenizer: PhaedraTokenizer, most_bytes: int) -> None:
        self.data, self.codec = data, ChannelCodec(tokenizer, data.store.description)
        points = data.store.description.frame_points
        spans = (span for split in data.store.manifest.splits.values() for span in split)
        self.keys = [key for span in spans for key in _keys(span)]
        self.numbers = {key: number for number, key in enumerate(self.keys)}
        # A window of frames must fit, however large they are.
        self.capacity = max(most_bytes // (4 * points), 2 * data.trained.context + 4)
        self.streams = len(self.keys) > self.capacity
        # A frame is always decoded with the same others, so its last digits are always the same.
        together = _STREAMED_BLOCK_POINTS if self.streams else _BLOCK_POINTS
        self.block = max(1, together * (16 if tokenizer.device.type == "cuda" else 1) // points)
        self._block = lru_cache(self.capacity // self.block + 2)(self._decoded)

    def runs(self, spans: Sequence[Span], window: Sequence[slice] = ()) -> tuple[Tensor, bool]:
        """Gives [B, T, C, *grid] of spans of one length, and whether any frame has holes."""
        places = [divmod(self.numbers[key], self.block) for span in spans for key in _keys(span)]
        found = [self._block(block)[place] for block, place in places]
        frames = torch.stack([windowed(frame, window) for frame, _ in found])
        return frames.unflatten(0, (len(spans), -1)), any(has_holes for _, has_holes in found)

    def physical(self, places: Sequence[tuple[int, int]], names: Sequence[str]) -> np.ndarray:
        """These channels of each trajectory's frame, in their own units."""
        frames = self.runs([Span(run, frame, frame + 1) for run, frame in places])[0][:, 0]
        mean, std = self.data.trained.moments
        chosen = [self.data.trained.layout.variables.index(name) for name in names]
        return (mean + std * frames.numpy(force=True))[:, chosen]

    def _decoded(self, block: int) -> list[tuple[Tensor, bool]]:
        keys = self.keys[block * self.block : (block + 1) * self.block]
        fields = self.codec.decode_rows([self.data.store.row(*one) for one in keys])
        standard = self.data.trained.standardised(fields[:, self.data.order])
        has_holes = np.isnan(fields.reshape(len(fields), -1).sum(1)).tolist()
        return list(zip(standard.to(self.codec.tokenizer.device), has_holes, strict=True))


def _keys(span: Span) -> list[_Key]:
    return [(span.trajectory, frame, span.symmetry) for frame in range(span.start, span.stop)]
