"""Reads a token store: in order for decoding, and in random windows for training."""

import math
from collections import OrderedDict, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow.parquet as pq
import xarray as xr

from phaedra_data.core.description import COORDINATES_FILE, DESCRIPTION_FILE, Description
from phaedra_data.core.errors import DataError
from phaedra_data.core.names import listing
from phaedra_data.ingest.paths import local_path
from phaedra_data.sampling.splits import Span, Windows
from phaedra_data.store import corrections
from phaedra_data.store.checksums import require_intact
from phaedra_data.store.manifest import MANIFEST_FILE, Manifest, Row, Shard
from phaedra_data.store.windows import StoredIds, TokenWindows

if TYPE_CHECKING:
    import datasets

CACHED_BYTES = 2**29
_WITH_A_TOKENIZER = ("decode", "tokens", "tokenizer", "codec", "push_to_hub")


class TokenStore:
    """A folder that `phaedra encode` wrote, here or at `hf://datasets/ORG/NAME`."""

    def __init__(self, path: str | Path) -> None:
        self.path = local_path(path)
        self.manifest = Manifest.load(self.path)
        for name in self.manifest.checksums.keys() & {DESCRIPTION_FILE, COORDINATES_FILE}:
            require_intact(self.path / name, self.manifest.checksums[name])
        self.description = Description.load(self.path)
        self._shards = {(shard.split, shard.number): shard for shard in self.manifest.shards}
        self._spans: dict[tuple[int, int], list[tuple[Span, str, int]]] = defaultdict(list)
        for split, spans in self.manifest.splits.items():
            first = 0
            for span in spans:
                self._spans[span.trajectory, span.symmetry].append((span, split, first))
                first += span.stop - span.start
        self._footers: dict[Shard, pq.FileMetaData] = {}
        self._groups: OrderedDict[tuple[Shard, int], list[Row]] = OrderedDict()
        self._cached_bytes = 0

    @property
    def fingerprint(self) -> str:
        return self.manifest.fingerprint

    @property
    def files(self) -> list[Path]:
        """Those that are read, besides any copy of the tokenizer."""
        shards = (shard.file for shard in self._shards.values())
        return [self.path / n for n in (MANIFEST_FILE, DESCRIPTION_FILE, COORDINATES_FILE, *shards)]

    @property
    def bits_per_value(self) -> dict[str, float]:
        """What the `tokens` take at their fixed rate, and the `corrections` on average."""
        streams, measured = self.manifest.streams.values(), self.manifest.fidelity.values()
        tokens = sum(math.prod(stream.grid) * math.log2(stream.size) for stream in streams)
        return {
            "tokens": tokens / math.prod(self.description.grid.size),
            "corrections": sum(one.correction_bits for one in measured) / max(1, len(measured)),
        }

    def __repr__(self) -> str:
        description, manifest = self.description, self.manifest
        frames = {
            split: sum(span.stop - span.start for span in spans if not span.symmetry)
            for split, spans in manifest.splits.items()
        }
        periodic = [axis.name for axis in description.grid.axes if axis.periodic]
        lines = {
            "Trajectories": f"{len(description.lengths):,}",
            "Frames": ", ".join(f"{count:,} {split}" for split, count in frames.items() if count),
            "Channels": listing(description.channel_names),
            "Grid": f"{description.grid}{', periodic in ' * bool(periodic)}{', '.join(periodic)}",
            "Parameters": ", ".join(description.parameters),
            "Tokenizer": f"{manifest.tokenizer} ({self.fingerprint[:8]}), effort {manifest.effort}",
            "Streams": ", ".join(f"{name} {list(s.grid)}" for name, s in manifest.streams.items()),
            "Bits a value": ", ".join(f"{b:.3g} {part}" for part, b in self.bits_per_value.items()),
        }
        rows = (f"  {title:<13}{text}" for title, text in lines.items() if text)
        return "\n".join([f"TokenStore({str(self.path)!r})", *rows])

    def __getstate__(self) -> dict[str, Any]:
        """A DataLoader's workers start without the cache."""
        return vars(self) | {"_groups": OrderedDict(), "_cached_bytes": 0}

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in _WITH_A_TOKENIZER and not hasattr(type(self), name):
                raise AttributeError(
                    f"phaedra_data reads ids, and has no tokenizer. For .{name}, open the store "
                    "with phaedra_stack.TokenStore."
                )
            return object.__getattribute__(self, name)

    def windows(self, frames: int, split: str = "train", even: bool = True) -> TokenWindows:
        """Every run of `frames` frames in a split. It serves as a torch dataset.

        Args:
            even: Leave out the runs whose frames are not one time step apart. Otherwise only each
                window's `time` tells how far apart they are.
        """
        if split not in self.manifest.splits:
            raise DataError(
                f"Unknown split {split!r}. Use one of: {', '.join(self.manifest.splits)}."
            )
        # Frames without times are numbered, and so evenly spaced.
        timed = self.description if even else replace(self.description, coordinates=xr.Dataset())
        return TokenWindows(self, Windows(timed, self.manifest.splits[split], frames))

    def row(self, trajectory: int, frame: int, symmetry: int = 0) -> Row:
        for span, split, first in self._spans.get((trajectory, symmetry), ()):
            if span.start <= frame < span.stop:
                number, place = divmod(first + frame - span.start, self.manifest.rows_per_shard)
                shard = self._shards[split, number]
                group, place = divmod(place, self._footer(shard).row_group(0).num_rows)
                return self._cached_group(shard, group)[place]
        raise IndexError(f"The store has no frame {frame} of trajectory {trajectory}.")

    def rows(self) -> Iterator[Row]:
        """Every frame of the source once, without the augmented copies."""
        for shard in self._shards.values():
            for number in range(self._footer(shard).num_row_groups):
                yield from (row for row in self._group(shard, number) if not row.symmetry)

    def digests(self) -> dict[tuple[int, int], np.ndarray]:
        """The digests [C] of the original fields, by trajectory and frame, if it has them."""
        found: dict[tuple[int, int], np.ndarray] = {}
        for shard in self._shards.values():
            with pq.ParquetFile(self.path / shard.file, metadata=self._footer(shard)) as file:
                if "digests" in file.schema_arrow.names:
                    columns = file.read(["trajectory", "frame", "digests"]).to_pydict().values()
                    rows = zip(*columns, strict=True)
                    found |= {(t, f): np.frombuffer(d, "<i8") for t, f, d in rows if d}
        return found

    def verify(self) -> None:
        """Names the first shard that is missing or damaged. Reading checks each one too."""
        for shard in self._shards.values():
            self._footer(shard)

    def to_datasets(self, **options: Any) -> "datasets.DatasetDict":
        """`datasets.load_dataset` on the store, after checking every shard."""
        import datasets

        self.verify()
        return datasets.load_dataset(str(self.path), **options)

    def _footer(self, shard: Shard) -> pq.FileMetaData:
        if shard not in self._footers:
            file = self.path / shard.file
            require_intact(file, self.manifest.checksums.get(shard.file))
            self._footers[shard] = pq.read_metadata(file)
        return self._footers[shard]

    def _group(self, shard: Shard, number: int) -> list[Row]:
        with pq.ParquetFile(self.path / shard.file, metadata=self._footer(shard)) as file:
            table = file.read_row_group(number, use_threads=False)
        grid, channels = self.description.grid, len(self.description.channels)
        streams = {}
        for name, stream in self.manifest.streams.items():
            ids = table[name].combine_chunks().flatten().to_numpy()
            streams[name] = StoredIds.of(ids.reshape(-1, channels, *stream.grid), grid.periodic)
        # Older versions lack some columns, and version 1 has nulls in place of empty bytes.
        keys = ("trajectory", "frame", "symmetry", "holes", "dry", "masks", "corrections")
        rows = table.select([key for key in keys if key in table.column_names]).to_pylist()
        for row in rows:
            row |= {key: self._unpacked(row.get(key)) for key in ("holes", "dry")}
            row["corrections"] = corrections.from_bytes(row.get("corrections", b""))
            masks = row["masks"]
            row["masks"] = np.frombuffer(masks, "<f8").reshape(-1, *grid.size) if masks else None
        return [
            Row(streams={n: ids[i] for n, ids in streams.items()}, **row)
            for i, row in enumerate(rows)
        ]

    def _unpacked(self, packed: bytes | None) -> np.ndarray | None:
        if not packed:
            return None
        bits = np.unpackbits(np.frombuffer(packed, np.uint8), count=self.description.frame_points)
        return bits.view(bool).reshape(-1, *self.description.grid.size)

    def _cached_group(self, shard: Shard, number: int) -> list[Row]:
        if (shard, number) not in self._groups:
            while self._cached_bytes > CACHED_BYTES:
                self._cached_bytes -= sum(row.nbytes for row in self._groups.popitem(last=False)[1])
            group = self._groups[shard, number] = self._group(shard, number)
            self._cached_bytes += sum(row.nbytes for row in group)
        return self._groups[shard, number]
