"""A store's frames as standardised fields: decoded when they are first needed, and then kept."""

from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import Tensor

from phaedra_data.sampling.splits import Span
from phaedra_stack.stores.channels import ChannelCodec
from phaedra_stack.training.stores import LaidOutStore
from phaedra_tokenizer import PhaedraTokenizer

CACHED_BYTES = 2**31
# Small frames are decoded this many points at a time.
_BLOCK_POINTS = 2**17
_Key = tuple[int, int, int]


def cache_bytes(device: torch.device) -> int:
    on_gpu = device.type == "cuda"
    return torch.cuda.get_device_properties(device).total_memory // 4 if on_gpu else CACHED_BYTES


class DecodedFrames:
    """Frames [C, *grid] in the layout's order, on the tokenizer's device, with NaN at the holes."""

    def __init__(self, data: LaidOutStore, tokenizer: PhaedraTokenizer, most_bytes: int) -> None:
        self.data, self.codec = data, ChannelCodec(tokenizer, data.store.description)
        points = data.store.description.frame_points
        spans = (span for split in data.store.manifest.splits.values() for span in split)
        self.keys = [key for span in spans for key in _keys(span)]
        self.numbers = {key: number for number, key in enumerate(self.keys)}
        fits = 4 * points * len(self.keys) <= most_bytes
        # A frame is always decoded with the same others, so its last digits are always the same.
        together = _BLOCK_POINTS * (16 if tokenizer.device.type == "cuda" else 1)
        self.block = max(1, together // points) if fits else 1
        self.most_blocks = max(2, most_bytes // (4 * points * self.block) + 1)
        self.blocks: OrderedDict[int, Sequence[Tensor]] = OrderedDict()

    def runs(self, spans: Sequence[Span]) -> Tensor:
        """[B, T, C, *grid] of spans of one length."""
        frames = [self._frame(key) for span in spans for key in _keys(span)]
        return torch.stack(frames).unflatten(0, (len(spans), -1))

    def _frame(self, key: _Key) -> Tensor:
        block, place = divmod(self.numbers[key], self.block)
        if block not in self.blocks:
            keys = self.keys[block * self.block :][: self.block]
            fields = self.codec.decode_rows([self.data.store.row(*one) for one in keys])
            standard = self.data.trained.standardised(fields[:, self.data.order])
            self.blocks[block] = standard.to(self.codec.tokenizer.device).unbind()
            if len(self.blocks) > self.most_blocks:
                self.blocks.popitem(last=False)
        self.blocks.move_to_end(block)
        return self.blocks[block][place]


def _keys(span: Span) -> list[_Key]:
    return [(span.trajectory, frame, span.symmetry) for frame in range(span.start, span.stop)]
