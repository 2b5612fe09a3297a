"""Encodes a source's frames as a store's rows, many fields at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice

import numpy as np

from phaedra_data import Source
from phaedra_data.core.digests import field_digest
from phaedra_data.sampling.symmetries import Symmetry
from phaedra_data.store.corrections import Correction
from phaedra_data.store.manifest import Row
from phaedra_stack.stores.channels import ChannelCodec, batch_shape
from phaedra_stack.stores.correcting import Corrector
from phaedra_stack.stores.dry import find_dry, restore_dry
from phaedra_stack.stores.fidelity import Tally

# A row's trajectory, frame and symmetry.
Place = tuple[int, int, int]


@dataclass
class RowEncoder:
    """`tally` measures the frames that are no augmented copies."""

    source: Source
    codec: ChannelCodec
    moves: Sequence[Symmetry]
    correctors: Sequence[Corrector]
    tally: Tally = field(default_factory=Tally)

    def rows(self, places: Iterable[Place]) -> Iterator[Row]:
        frames, channels = batch_shape(self.codec.description)
        by_number = {move.number: move for move in self.moves}
        for number, alike in groupby(places, lambda place: place[2]):
            while batch := [place[:2] for place in islice(alike, frames)]:
                yield from self._batch(batch, by_number[number], channels)

    def _batch(self, frames: list[tuple[int, int]], move: Symmetry, step: int) -> Iterator[Row]:
        """A frame too large for one batch goes through `step` channels at a time."""
        description, parts = self.codec.description, []
        # Pages that are never written to take no memory.
        holes, dry = np.zeros(
            (2, len(frames), len(description.channels), *description.grid.size), bool
        )
        digests = np.zeros((len(frames), len(description.channels)), np.int64)
        corrections: list[dict[int, Correction]] = [{} for _ in frames]
        for first in range(0, len(description.channels), step):
            chosen = slice(first, first + step)
            channels, fields = description.channels[chosen], self._read(frames, move, chosen)
            if (missing := np.isnan(fields)).any():
                holes[:, chosen] = missing
            if (zeros := find_dry(fields, channels, description.statistics)) is not None:
                dry[:, chosen] = zeros
            if not move.number:
                digests[:, chosen] = [[field_digest(one) for one in frame] for frame in fields]
            ids, restored = self.codec.round_trip_frames(fields, channels)
            parts.append(ids)
            for c, number in enumerate(range(first, first + len(channels))):
                arrays = fields[:, c], restored[:, c], dry[:, number]
                found = self._corrections(self.correctors[number], frames, move, *arrays)
                for i, correction in found.items():
                    corrections[i][number] = correction
        streams = {name: np.concatenate([ids[name] for ids in parts], 1) for name in parts[0]}
        for i, frame in enumerate(frames):
            masks = [move.move(self.source.field(*frame, mask.name)) for mask in description.masks]
            yield Row(
                *frame,
                {name: ids[i] for name, ids in streams.items()},
                holes=holes[i] if holes[i].any() else None,
                masks=np.stack(masks) if masks else None,
                symmetry=move.number,
                dry=dry[i] if dry[i].any() else None,
                corrections=corrections[i],
                digests=None if move.number else digests[i],
            )

    def _corrections(
        self,
        corrector: Corrector,
        frames: list[tuple[int, int]],
        move: Symmetry,
        fields: np.ndarray,
        restored: np.ndarray,
        dry: np.ndarray,
    ) -> dict[int, Correction]:
        """Those of one channel's fields [T, *grid], by their place. It measures the result."""
        name = corrector.channel.name
        std = self.codec.description.statistics[name].std
        if not move.number:
            corrector.check_limits(fields)
            self.tally.add_dry(name, std, fields, restored, dry)
        restore_dry(restored, dry, fields.ndim - 1)
        each = enumerate(map(corrector.correct, fields, restored, dry))
        found = {i: correction for i, correction in each if correction}
        if not move.number:
            size = sum(correction.nbytes for correction in found.values())
            self.tally.add(name, std, frames, fields, restored, size)
        return found

    def _read(self, frames: list[tuple[int, int]], move: Symmetry, chosen: slice) -> np.ndarray:
        """[T, C, *grid]."""
        description = self.codec.description
        origins = [description.channels[origin] for origin in move.sources[chosen]]
        shape = len(frames), len(origins), *description.grid.size
        fields = np.empty(shape, self.codec.dtype_of(origins))
        for values, frame in zip(fields, frames, strict=True):
            for c, (origin, sign) in enumerate(zip(origins, move.signs[chosen], strict=True)):
                np.multiply(move.move(self.source.field(*frame, origin.name)), sign, out=values[c])
        return fields
