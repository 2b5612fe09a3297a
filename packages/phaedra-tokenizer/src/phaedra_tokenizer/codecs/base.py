"""What every network behind `PhaedraTokenizer` provides."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from phaedra_tokenizer.codecs.stream import Grids, Stream
from phaedra_tokenizer.grid import Periodic, Shape

Named = dict[str, Tensor]
EFFORTS = (1, 2, 3)


class Codec(nn.Module, ABC):
    """Works on standardised, filled fields [B, H, W] whose sides are whole patches.

    `encode` and `decode` run tile by tile, and have values [B, h, w, ...] for each site. `to_ids`
    and `from_ids` run on the whole token grid, since some streams have coarser grids.

    Attributes:
        sizes: The vocabulary size of each stream, or None where it holds real numbers.
        tile, halo: The largest window to run on, and the overlap of windows, in tokens.
        amplitude_limit: The largest patch mean that the tokens hold, where that is known.
        efforts: The efforts that `encode` takes.
    """

    sizes: dict[str, int | None]
    tile: int
    halo: int
    amplitude_limit: float = float("inf")
    efforts: tuple[int, ...] = EFFORTS[:1]

    @abstractmethod
    def streams(self) -> list[Stream]: ...

    @abstractmethod
    def encode(self, fields: Tensor, valid: Tensor, periodic: Periodic, effort: int = 1) -> Named:
        """At a higher effort, no field has a larger error than at 1."""

    @abstractmethod
    def decode(self, sites: Named, periodic: Periodic) -> Tensor: ...

    @abstractmethod
    def forward(self, fields: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        """The training loss over the `valid` points, and the reconstruction."""

    def round_trip(
        self, fields: Tensor, valid: Tensor, periodic: Periodic, effort: int = 1
    ) -> tuple[Named, Tensor]:
        """The ids and the decoded fields, where the fields fit one tile."""
        ids = self.to_ids(self.encode(fields, valid, periodic, effort), periodic)
        return ids, self.decode(self.from_ids(ids, periodic), periodic)

    def grids(self, grid: Shape) -> Grids:
        return dict.fromkeys(self.sizes, grid)

    def to_ids(self, sites: Named, periodic: Periodic) -> Named:
        return sites

    def from_ids(self, ids: Named, periodic: Periodic) -> Named:
        return ids


def no_worse(misses: Tensor, than: Tensor) -> Tensor:
    """For each field of [B, ...], whether neither its absolute nor its squared error is larger."""
    new, old = misses.flatten(1), than.flatten(1)
    return ((new.abs() - old.abs()).sum(1) <= 0) & ((new.square() - old.square()).sum(1) <= 0)
