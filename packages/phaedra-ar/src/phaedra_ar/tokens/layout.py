"""The order of a sequence: frame, then site, then variable, then stream."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from phaedra_ar.errors import SurrogateError
from phaedra_ar.tokens.order import SiteOrder, site_order

PHAEDRA_STREAMS = {"amplitude": 1024, "morphology": 8640}


@dataclass(frozen=True)
class SequenceLayout:
    """What each position of `input_ids` stands for.

    Attributes:
        grid: The token grid, such as (h, w). It has one to three axes.
        variables: Every variable, in the order of the C axis. The givens come first.
        givens: The variables that are inputs, and are never predicted.
        periodic: Whether each axis wraps around.
        parameters: The names of the scalars that go with each sequence, in order.
        streams: Each stream's vocabulary size, in order. Each one's ids follow the one before.
        source: Which of a drafting model's training sources the fields are of. None for an unknown
            one, whose scale of change is then read from the context.
        coarse_to_fine: A frame's sites come in passes of ever closer spacing, and not by rows.
    """

    grid: tuple[int, ...]
    variables: tuple[str, ...]
    givens: tuple[str, ...] = ()
    periodic: tuple[bool, ...] = (False, False)
    parameters: tuple[str, ...] = ()
    streams: Mapping[str, int] = field(default_factory=PHAEDRA_STREAMS.copy)
    source: int | None = 0
    coarse_to_fine: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.periodic, bool) or not any(self.periodic):
            object.__setattr__(self, "periodic", (self.periodic is True,) * self.rank)
        if len(self.periodic) != self.rank:
            raise SurrogateError(f"Give one periodic flag for each axis of the grid {self.grid}.")
        for name in ("grid", "variables", "givens", "periodic", "parameters"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        count = len(self.givens)
        if set(self.variables[:count]) != set(self.givens) or len({*self.variables}) <= count:
            raise SurrogateError(
                f"The variables {self.variables} must start with the givens {self.givens}, and "
                "leave at least one to predict."
            )

    @property
    def rank(self) -> int:
        return len(self.grid)

    @property
    def predicted(self) -> tuple[str, ...]:
        return self.variables[len(self.givens) :]

    @property
    def site_length(self) -> int:
        return len(self.variables) * len(self.streams)

    @property
    def frame_length(self) -> int:
        return math.prod(self.grid) * self.site_length

    def to_sites(self, input_ids: Tensor) -> Tensor:
        """[..., L] to [..., T, *grid, C, streams], with each stream's ids from 0."""
        if input_ids.shape[-1] % self.frame_length:
            raise SurrogateError(
                f"{input_ids.shape[-1]} ids are not whole frames of {self.frame_length}. "
                "Check the layout's grid and variables."
            )
        shape = (-1, math.prod(self.grid), len(self.variables), len(self.streams))
        ids = _checked(
            input_ids.unflatten(-1, shape) - _offsets(self.streams, input_ids), self.streams
        )
        return self.on_grid(ids, -3)

    def to_sequence(self, sites: Tensor) -> Tensor:
        ids = sites + _offsets(self.streams, sites)
        return self.in_order(ids, ids.ndim - 2 - self.rank).flatten(-4)

    def order(self, device: torch.device) -> SiteOrder:
        return site_order(self.grid, self.coarse_to_fine, device)

    def in_order(self, x: Tensor, dim: int = 1) -> Tensor:
        """Turns the grid's axes, of which `dim` is the first, into one in the sequence's order."""
        x = x.flatten(dim, dim + self.rank - 1)
        return x.index_select(dim, self.order(x.device).rows) if self.coarse_to_fine else x

    def on_grid(self, x: Tensor, dim: int = 1) -> Tensor:
        """The inverse of `in_order`."""
        x = x.index_select(dim, self.order(x.device).positions) if self.coarse_to_fine else x
        return x.unflatten(dim, self.grid)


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

    `streams` is a mapping, or the tokenizer's tokens. Without a layout the streams are Phaedra's
    and the sites come by rows, so pass that of the model that is to read the sequence.
    """
    rank = layout.rank if layout else getattr(streams, "rank", None) or 2
    sizes = layout.streams if layout else PHAEDRA_STREAMS
    streams = getattr(streams, "streams", streams)
    ids = [torch.as_tensor(streams[name]).long() for name in sizes if name in streams]
    shapes = {tuple(stream.shape) for stream in ids}
    wanted = (len(layout.variables), *layout.grid) if layout else ("C", *"dhw"[-rank:])
    if (
        len(ids) < len(sizes)
        or len(shapes) > 1
        or ids[0].ndim < rank + 2
        or (layout and ids[0].shape[-1 - rank :] != wanted)
    ):
        raise SurrogateError(
            f"Expected {' and '.join(sizes)} ids [..., T, {', '.join(map(str, wanted))}], got "
            f"{sorted(shapes)}."
        )
    sites = _checked(torch.stack(ids, -1).movedim(-2 - rank, -2), sizes)
    if layout:
        return layout.to_sequence(sites)
    return (sites + _offsets(sizes, sites)).flatten(-3 - rank)


def deinterleave(input_ids: Tensor, layout: SequenceLayout) -> dict[str, Tensor]:
    """The inverse of `interleave`."""
    streams = layout.to_sites(input_ids).movedim(-2, -2 - layout.rank).unbind(-1)
    return dict(zip(layout.streams, streams, strict=True))
