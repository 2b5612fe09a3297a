"""A tokenizer applied to a description's channels, with their statistics, boundary and sign."""

import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import torch

from phaedra_data import DataWarning, Description
from phaedra_data.description import Channel
from phaedra_stack.errors import UsageError
from phaedra_tokenizer import OutOfRangeWarning, PhaedraTokenizer, PhaedraTokens, TokenizerError

Ids = Mapping[str, np.ndarray]


@dataclass
class ChannelCodec:
    """Counts each channel's `clipped` patches, and the points that it decoded `negative`."""

    tokenizer: PhaedraTokenizer
    description: Description
    clipped: Counter[str] = field(default_factory=Counter)
    negative: Counter[str] = field(default_factory=Counter)

    def encode(self, channel: Channel, values: np.ndarray) -> Ids:
        mean, std = self.description.statistics[channel.name]
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                tokens = self.tokenizer.encode(values, mean, std, self.description.grid.periodic)
            except TokenizerError as error:
                raise UsageError(f"{channel.name}: {error}") from error
        for warning in caught or ():
            if isinstance(warning.message, OutOfRangeWarning):
                self.clipped[channel.name] += warning.message.count
        return {name: ids.numpy() for name, ids in tokens.streams.items()}

    def decode(self, channel: Channel, ids: Ids, holes: np.ndarray | None = None) -> np.ndarray:
        (mean, std), grid = self.description.statistics[channel.name], self.description.grid
        dtype = getattr(torch, self.description.variables[channel.variable].dtype)
        tokens = PhaedraTokens(
            ids,
            mean=mean,
            std=std,
            periodic=grid.periodic,
            size=grid.size,
            missing=holes,
            dtype=dtype,
        )
        values = self.tokenizer.decode(tokens).numpy()
        self.negative[channel.name] += int(np.count_nonzero(values < 0))
        return np.maximum(values, 0, out=values) if channel.non_negative else values

    def round_trip(self, channel: Channel, values: np.ndarray) -> tuple[Ids, np.ndarray]:
        ids = self.encode(channel, values)
        return ids, self.decode(channel, ids, np.isnan(values))


def warn_of_clipping(clipped: Mapping[str, int]) -> None:
    for name, count in clipped.items():
        message = (
            f"{name} is out of range: {count:,} patches lie too many standard deviations from the "
            "mean, and were clipped. Give a larger std with --statistics, or encode the logarithm."
        )
        warnings.warn(message, DataWarning, stacklevel=3)


def stack_channels(channels: list[Ids]) -> dict[str, np.ndarray]:
    """Each stream's ids [C, h, w]."""
    return {name: np.stack([ids[name] for ids in channels]) for name in channels[0]}


def one_channel(streams: Ids, index: int) -> Ids:
    return {name: ids[index] for name, ids in streams.items()}
