"""A tokenizer applied to a description's channels, with their statistics, boundary and limits."""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from phaedra_data import DataWarning, Description
from phaedra_data.core.description import Channel
from phaedra_data.store.manifest import Row
from phaedra_stack.errors import UsageError
from phaedra_stack.stores.correcting import Corrector
from phaedra_stack.stores.dry import restore_dry
from phaedra_tokenizer import PhaedraTokenizer, PhaedraTokens, TokenizerError

Ids = Mapping[str, np.ndarray]
Channels = Sequence[Channel] | None
# Enough to keep every core busy, and little memory.
BATCH_POINTS = 2**20


@dataclass
class ChannelCodec:
    """Counts each channel's `clipped` patches, and the points that it decoded `negative`.

    The methods for frames take arrays [..., C, *grid] in physical units, and ids
    [..., C, *token grid]. `channels` says what C counts: by default, all of the description's.
    """

    tokenizer: PhaedraTokenizer
    description: Description
    clipped: Counter[str] = field(default_factory=Counter)
    negative: Counter[str] = field(default_factory=Counter)
    effort: int = 1

    def encode_frames(self, fields: np.ndarray, channels: Channels = None) -> Ids:
        return self._ids(self._applied(self.tokenizer.encode, fields, channels), channels)

    def round_trip_frames(
        self, fields: np.ndarray, channels: Channels = None
    ) -> tuple[Ids, np.ndarray]:
        """The ids, and what they decode to with the fields' holes but not their dry points."""
        tokens, restored = self._applied(self.tokenizer.round_trip, fields, channels)
        return self._ids(tokens, channels), self._bounded(restored.numpy(force=True), channels)

    def decode_frames(
        self,
        ids: Ids,
        channels: Channels = None,
        holes: np.ndarray | None = None,
        dry: np.ndarray | None = None,
    ) -> np.ndarray:
        """`holes` broadcasts against the fields, and `dry` has their shape."""
        fields = self.tokenizer.decode(self.tokens(ids, channels, holes)).numpy(force=True)
        fields = self._bounded(fields, channels)
        if dry is not None:
            restore_dry(fields, dry, len(self.description.grid.size))
        return fields

    def decode_rows(self, rows: Sequence[Row], channels: Channels = None) -> np.ndarray:
        """[T, C, *grid] of a store's rows, with their holes, dry points and corrections."""
        names = self.description.channel_names
        chosen = [names.index(channel.name) for channel in self._chosen(channels)]

        ids = {n: np.stack([row.streams[n][chosen] for row in rows]) for n in rows[0].streams}
        holes = stack_flags([None if row.holes is None else row.holes[chosen] for row in rows])
        dry = stack_flags([None if row.dry is None else row.dry[chosen] for row in rows])
        fields = self.decode_frames(ids, channels, holes, dry)
        for row, frame in zip(rows, fields, strict=True):
            for number, values in zip(chosen, frame, strict=True):
                self.apply_correction(row, number, values)
        return fields

    def apply_correction(self, row: Row, number: int, decoded: np.ndarray) -> None:
        """Corrects the row's decoded field of the channel of that number, in place."""
        if correction := row.corrections.get(number):
            corrector = Corrector(self.description, self.description.channels[number])
            dry = None if row.dry is None else row.dry[number]
            decoded[...] = corrector.apply(correction, decoded, dry)

    def tokens(
        self, ids: Ids, channels: Channels = None, holes: np.ndarray | None = None
    ) -> PhaedraTokens:
        """The ids with all that the tokenizer needs to decode them."""
        (mean, std), grid = self._statistics(channels), self.description.grid
        dtype = getattr(torch, self.dtype_of(self._chosen(channels)).name)
        return PhaedraTokens(
            ids,
            mean=mean,
            std=std,
            periodic=grid.periodic,
            size=grid.size,
            missing=holes,
            dtype=dtype,
        )

    def encode(self, channel: Channel, values: np.ndarray) -> Ids:
        """Of one field."""
        return one_channel(self.encode_frames(values[None], [channel]), 0)

    def decode(self, channel: Channel, ids: Ids, holes: np.ndarray | None = None) -> np.ndarray:
        return self.decode_frames({n: one[None] for n, one in ids.items()}, [channel], holes)[0]

    def round_trip(self, channel: Channel, values: np.ndarray) -> tuple[Ids, np.ndarray]:
        ids, restored = self.round_trip_frames(values[None], [channel])
        return one_channel(ids, 0), restored[0]

    def dtype_of(self, channels: Iterable[Channel]) -> np.dtype:
        return np.result_type(*{self.description.variables[c.variable].dtype for c in channels})

    def _chosen(self, channels: Channels) -> Sequence[Channel]:
        return self.description.channels if channels is None else channels

    def _statistics(self, channels: Channels) -> tuple[np.ndarray, np.ndarray]:
        moments = [self.description.statistics[channel.name] for channel in self._chosen(channels)]
        mean, std = np.transpose(moments).reshape(2, -1, *[1] * len(self.description.grid.size))
        return mean, std

    def _applied(self, encode: Callable[..., Any], fields: np.ndarray, channels: Channels) -> Any:
        chosen, grid = self._chosen(channels), self.description.grid
        options = {"warn": False, "effort": self.effort, "rank": len(grid.size)}
        try:
            return encode(fields, *self._statistics(channels), grid.periodic, **options)
        except TokenizerError as error:
            if len(chosen) == 1:
                raise UsageError(f"{chosen[0].name}: {error}") from error
            # Alone, the channel that is at fault gets named.
            for c, channel in enumerate(chosen):
                self._applied(encode, np.take(fields, [c], -1 - len(grid.size)), [channel])
            raise

    def _ids(self, tokens: PhaedraTokens, channels: Channels) -> Ids:
        if tokens.clipped and tokens.clipped_by_field is not None:
            chosen = self._chosen(channels)
            counts = tokens.clipped_by_field.reshape(-1, len(chosen)).sum(0).tolist()
            self.clipped.update({c.name: n for c, n in zip(chosen, counts, strict=True) if n})
        return {name: ids.numpy(force=True) for name, ids in tokens.streams.items()}

    def _bounded(self, fields: np.ndarray, channels: Channels) -> np.ndarray:
        by_channel = np.moveaxis(fields, -1 - len(self.description.grid.size), 0)
        for channel, values in zip(self._chosen(channels), by_channel, strict=True):
            self.negative[channel.name] += int(np.count_nonzero(values < 0))
            if np.isfinite(channel.bounds).any():
                np.clip(values, *channel.bounds, out=values)
        return fields


def batch_shape(description: Description) -> tuple[int, int]:
    """How many frames, and how many channels of each, to hand to the tokenizer at once."""
    fields = max(1, BATCH_POINTS // math.prod(description.grid.size))
    return max(1, fields // len(description.channels)), fields


def warn_of_clipping(clipped: Mapping[str, int]) -> None:
    for name, count in clipped.items():
        message = (
            f"{name} is out of range: {count:,} patches lie too many standard deviations from the "
            "mean, and were clipped. Give a larger std with $statistics, or encode the logarithm."
        )
        warnings.warn(DataWarning(message, statistics=...), stacklevel=3)


def stack_flags(flags: Sequence[np.ndarray | None]) -> np.ndarray | None:
    """Of rows' holes or dry points, where None stands for none."""
    if (known := next((one for one in flags if one is not None), None)) is None:
        return None
    return np.stack([np.zeros_like(known) if one is None else one for one in flags])


def one_channel(streams: Ids, index: int) -> Ids:
    return {name: ids[index] for name, ids in streams.items()}
