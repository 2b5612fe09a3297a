"""A tokenizer applied to a description's channels, with their statistics, boundary and sign."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice, starmap
from typing import Any

import numpy as np
import torch

from phaedra_data import DataWarning, Description
from phaedra_data.core.description import Channel
from phaedra_stack.errors import UsageError
from phaedra_tokenizer import PhaedraTokenizer, PhaedraTokens, TokenizerError
from phaedra_tokenizer.parallel import MAX_WORKERS, one_core_each

Ids = Mapping[str, np.ndarray]
# Larger fields are cut into tiles, which the tokenizer itself runs side by side.
SIDE_BY_SIDE = 384


@dataclass
class ChannelCodec:
    """Counts each channel's `clipped` patches, and the points that it decoded `negative`."""

    tokenizer: PhaedraTokenizer
    description: Description
    clipped: Counter[str] = field(default_factory=Counter)
    negative: Counter[str] = field(default_factory=Counter)

    def encode(self, channel: Channel, values: np.ndarray) -> Ids:
        mean, std = self.description.statistics[channel.name]
        periodic = self.description.grid.periodic
        try:
            tokens = self.tokenizer.encode(values, mean, std, periodic, warn=False)
        except TokenizerError as error:
            raise UsageError(f"{channel.name}: {error}") from error
        if tokens.clipped:
            self.clipped[channel.name] += tokens.clipped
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

    def each(self, work: Callable[..., Any], jobs: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        """`work(*job)` for one frame's channels, side by side where fields are small.

        The jobs are drawn in this thread, since file readers must not run in several.
        """
        tokenizer, remaining = self.tokenizer, iter(jobs)
        small = tokenizer.config.backbone == "compact" and tokenizer.device.type == "cpu"
        if not small or max(self.description.grid.size) > SIDE_BY_SIDE:
            yield from starmap(work, remaining)
        while group := list(islice(remaining, 2 * MAX_WORKERS)):
            yield from one_core_each(lambda job: work(*job), group)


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
