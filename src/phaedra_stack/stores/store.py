"""A token store that can also decode and publish itself."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xarray as xr

import phaedra_data
from phaedra_data.store.manifest import Row
from phaedra_stack.errors import UsageError
from phaedra_stack.stores.channels import ChannelCodec, stack_flags
from phaedra_stack.stores.decoding import decode_lazily, tokenizer_of
from phaedra_stack.stores.dry import dry_thresholds, with_dry_points
from phaedra_stack.stores.lazy import lazy_dataset
from phaedra_stack.stores.publishing import push_store
from phaedra_tokenizer import PhaedraTokenizer, PhaedraTokens


class TokenStore(phaedra_data.TokenStore):
    """A folder that `encode` wrote, here or at `hf://datasets/ORG/NAME`, with its tokenizer.

    Args:
        tokenizer: Where the store's tokenizer is, if not where the store says.
    """

    def __init__(
        self, path: str | Path, tokenizer: str | Path | PhaedraTokenizer | None = None
    ) -> None:
        super().__init__(path)
        self._tokenizer = tokenizer

    @cached_property
    def tokenizer(self) -> PhaedraTokenizer:
        return tokenizer_of(self, self._tokenizer)

    @cached_property
    def codec(self) -> ChannelCodec:
        """For arrays and batches: `codec.decode_frames(ids)` and `codec.encode_frames(fields)`."""
        return ChannelCodec(self.tokenizer, self.description, effort=self.manifest.effort)

    def tokens(self, window: Mapping[str, Any]) -> PhaedraTokens:
        """A window's ids, with the statistics, boundary, size and holes that decoding needs."""
        ids, rows = self._ids_and_rows(window)
        tokens = self.codec.tokens(ids, holes=stack_flags([row.holes for row in rows]))
        tokens.fingerprint = self.fingerprint
        return tokens

    def decode(self, window: Mapping[str, Any] | None = None) -> xr.Dataset:
        """A window's fields, on their coordinates. Without one, the whole store's, lazily.

        The window's ids may have been changed, to a prediction's for instance. Such a field keeps
        its holes, gets no corrections, and is dry where it decodes below the store's
        threshold.
        """
        if window is None:
            return decode_lazily(self, self.tokenizer)
        (ids, rows), description = self._ids_and_rows(window), self.description
        holes, dry = (stack_flags([getattr(r, k) for r in rows]) for k in ("holes", "dry"))
        changed = np.zeros((len(rows), len(description.channels)), bool)
        for name, given in ids.items():
            differs = given != np.stack([row.streams[name] for row in rows])
            changed |= differs.reshape(*changed.shape, -1).any(2)
        if dry is not None:
            dry[changed] = False
        fields = self.codec.decode_frames(ids, holes=holes, dry=dry)
        for t, c in np.argwhere(~changed).tolist():
            self.codec.apply_correction(rows[t], c, fields[t, c])
        if changed.any():
            thresholds = dry_thresholds(self.manifest, description.channel_names)
            fields[changed] = with_dry_points(fields, thresholds, fields.ndim - 2)[changed]
        return self._as_dataset(fields, rows)

    def push_to_hub(self, repo_id: str, license: str | None = None, **options: Any) -> str:
        """Publishes the store with a card. See `phaedra_stack.push_to_hub`."""
        return push_store(self, repo_id, license, options)

    def _ids_and_rows(self, window: Mapping[str, Any]) -> tuple[dict[str, np.ndarray], list[Row]]:
        keys = [*self.manifest.streams, "trajectory", "start"]
        if not isinstance(window, Mapping) or not all(key in window for key in keys):
            raise UsageError(f"A window has {', '.join(keys)}. Pass an item of store.windows().")
        ids = {
            name: torch.as_tensor(window[name]).numpy(force=True) for name in self.manifest.streams
        }
        frames, channels = len(ids[keys[0]]), len(self.description.channels)
        for name, stream in self.manifest.streams.items():
            if ids[name].shape != (frames, channels, *stream.grid):
                raise UsageError(
                    f"The window's {name} is {list(ids[name].shape)}, and this store's windows are "
                    f"{['T', channels, *stream.grid]}. Decode a batch with "
                    "store.codec.decode_frames."
                )
        trajectory, start, symmetry = (int(window.get(k, 0)) for k in (*keys[-2:], "symmetry"))
        try:
            return ids, [self.row(trajectory, start + t, symmetry) for t in range(frames)]
        except IndexError as error:
            raise UsageError(f"{error} Decode other ids with store.codec.decode_frames.") from None

    def _as_dataset(self, fields: np.ndarray, rows: list[Row]) -> xr.Dataset:
        description, start = self.description, rows[0].frame
        if rows[0].symmetry:
            # A mirrored copy fits no mesh, so it stays on the grid.
            description = replace(description, regridding=None)
        arrays = dict(zip(description.channel_names, fields.swapaxes(0, 1), strict=True))
        for m, mask in enumerate(description.masks):
            arrays[mask.name] = np.stack([row.masks[m] for row in rows if row.masks is not None])

        def read(channel: Any, frames: Any) -> np.ndarray:
            # A variable without a time axis is asked for frame 0.
            return arrays[channel.name][[max(0, frame - start) for _, frame in frames]]

        sample = np.unravel_index(rows[0].trajectory, tuple(description.samples.values()) or (1,))
        place: dict[Any, Any] = dict(zip(description.samples, sample, strict=False))
        place[description.time_dim] = slice(start, start + len(rows))
        return lazy_dataset(description, read).isel(place, missing_dims="ignore").load()
