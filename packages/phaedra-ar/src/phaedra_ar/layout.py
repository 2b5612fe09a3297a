"""The order of a sequence: frame, then site, then variable, then stream."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import torch
from einops import rearrange
from torch import Tensor

from phaedra_ar.errors import SurrogateError

PHAEDRA_STREAMS = {"amplitude": 1024, "morphology": 8640}


@dataclass(frozen=True)
class SequenceLayout:
    """What each position of `input_ids` stands for.

    Attributes:
        grid: The token grid (h, w).
        variables: Every variable, in the order of the C axis. The givens come first.
        givens: The variables that are inputs, and are never predicted.
        periodic: Whether each axis wraps around.
        parameters: The names of the scalars that go with each sequence, in order.
        streams: Each stream's vocabulary size, in order. Each one's ids follow the one before.
    """

    grid: tuple[int, int]
    variables: tuple[str, ...]
    givens: tuple[str, ...] = ()
    periodic: tuple[bool, bool] = (False, False)
    parameters: tuple[str, ...] = ()
    streams: Mapping[str, int] = field(default_factory=PHAEDRA_STREAMS.copy)

    def __post_init__(self) -> None:
        if isinstance(self.periodic, bool):
            object.__setattr__(self, "periodic", (self.periodic,) * 2)
        for name in ("grid", "variables", "givens", "periodic", "parameters"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        count = len(self.givens)
        if set(self.variables[:count]) != set(self.givens) or len({*self.variables}) <= count:
            raise SurrogateError(
                f"The variables {self.variables} must start with the givens {self.givens}, and "
                "leave at least one to predict."
            )

    @property
    def site_length(self) -> int:
        return len(self.variables) * len(self.streams)

    @property
    def frame_length(self) -> int:
        return self.grid[0] * self.grid[1] * self.site_length

    def to_sites(self, input_ids: Tensor) -> Tensor:
        """[..., L] to [..., T, h, w, C, streams], with each stream's ids from 0."""
        if input_ids.shape[-1] % self.frame_length:
            raise SurrogateError(
                f"{input_ids.shape[-1]} ids are not whole frames of {self.frame_length}. "
                "Check the layout's grid and variables."
            )
        shape = (-1, *self.grid, len(self.variables), len(self.streams))
        return _checked(
            input_ids.unflatten(-1, shape) - _offsets(self.streams, input_ids), self.streams
        )

    def to_sequence(self, sites: Tensor) -> Tensor:
        return (sites + _offsets(self.streams, sites)).flatten(-5)


def _offsets(streams: Mapping[str, int], like: Tensor) -> Tensor:
    return like.new_tensor([*accumulate(streams.values(), initial=0)][:-1])


def _checked(sites: Tensor, streams: Mapping[str, int]) -> Tensor:
    wrong = (sites < 0) | (sites >= sites.new_tensor(list(streams.values())))
    if wrong.any():
        name = list(streams)[int(wrong.nonzero()[0, -1])]
        raise SurrogateError(
            f"A position of the {name} stream holds an id from outside it. Check that the streams "
            "are not swapped, and build sequences with interleave()."
        )
    return sites


def interleave(streams: Any, layout: SequenceLayout | None = None) -> Tensor:
    """Ids [..., T, C, h, w] from 0, by stream name, to one sequence [..., L] of vocabulary ids.

    `streams` is a mapping, or the tokenizer's tokens. Without a layout the streams are Phaedra's.
    """
    sizes, streams = (
        layout.streams if layout else PHAEDRA_STREAMS,
        getattr(streams, "streams", streams),
    )
    ids = [torch.as_tensor(streams[name]).long() for name in sizes if name in streams]
    shapes = {tuple(stream.shape) for stream in ids}
    wanted = (len(layout.variables), *layout.grid) if layout else ("C", "h", "w")
    if (
        len(ids) < len(sizes)
        or len(shapes) > 1
        or ids[0].ndim < 4
        or (layout and ids[0].shape[-3:] != wanted)
    ):
        raise SurrogateError(
            f"Expected {' and '.join(sizes)} ids [..., T, {', '.join(map(str, wanted))}], got "
            f"{sorted(shapes)}."
        )
    sites = rearrange(torch.stack(ids, -1), "... T C h w S -> ... T h w C S")
    return (_checked(sites, sizes) + _offsets(sizes, sites)).flatten(-5)


def deinterleave(input_ids: Tensor, layout: SequenceLayout) -> dict[str, Tensor]:
    """The inverse of `interleave`."""
    streams = rearrange(layout.to_sites(input_ids), "... T h w C S -> S ... T C h w")
    return dict(zip(layout.streams, streams, strict=True))
