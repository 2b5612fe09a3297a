"""An endless, repeatable order over several collections, mixed by weight."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from phaedra_data.core.errors import DataError

# Draws before the pattern of collections repeats, for each collection. It rounds the weights.
_CYCLE = 200


class Mixture:
    """Draw `i` depends only on `i` and the seed. No item repeats within its collection's epoch.

    Each `run` of draws, such as a batch, comes from one collection. Collections of one weight take
    their turns one after another, unless they are `staggered` among the rest.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        weights: Sequence[float] | None,
        seed: int,
        run: int = 1,
        staggered: bool = False,
    ) -> None:
        shares = np.asarray(sizes if weights is None else weights, float)
        if shares.shape != (len(sizes),) or not (np.isfinite(shares) & (shares > 0)).all():
            raise DataError(
                f"Give one positive weight for each of {len(sizes)} sources, not {weights}."
            )
        self.sizes, self.seed, self.run = list(sizes), seed, run
        self.counts = np.ceil(shares / shares.sum() * _CYCLE * len(sizes)).astype(int)
        if weights is None and sum(sizes) <= 2**20:
            self.counts = np.array(sizes)
        members = np.repeat(np.arange(len(sizes)), self.counts)
        turns = np.concatenate([np.arange(count) for count in self.counts])
        phases = np.random.default_rng(seed).random(len(sizes))[members] if staggered else 0.5
        evenly = np.argsort((turns + phases) / self.counts[members], kind="stable")
        self.pattern = np.stack([members[evenly], turns[evenly]], 1)

    def __getitem__(self, index: int) -> tuple[int, int]:
        """The collection, and the item in it."""
        cycle, place = divmod(index // self.run, len(self.pattern))
        member, turn = map(int, self.pattern[place])
        drawn = (cycle * int(self.counts[member]) + turn) * self.run + index % self.run
        epoch, position = divmod(drawn, self.sizes[member])
        return member, int(_shuffled(self.sizes[member], self.seed, member, epoch)[position])


@lru_cache(maxsize=256)
def _shuffled(size: int, *seeds: int) -> np.ndarray:
    return np.random.default_rng(seeds).permutation(size)
