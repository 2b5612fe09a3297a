"""Turns a token store back into fields."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import xarray as xr

from phaedra_data import TokenStore
from phaedra_data.core.description import Channel
from phaedra_data.core.progress import progress
from phaedra_data.export.writer import Field
from phaedra_data.store.manifest import Row
from phaedra_stack import outputs
from phaedra_stack.errors import UsageError
from phaedra_stack.runtime import TOKENIZER_FOLDER, load_tokenizer
from phaedra_stack.stores.channels import ChannelCodec, batch_shape
from phaedra_stack.stores.choosing import finest_tokenizer
from phaedra_stack.stores.lazy import lazy_dataset
from phaedra_tokenizer import PhaedraTokenizer, TokenizerError


def tokenizer_of(
    store: TokenStore, tokenizer: str | Path | PhaedraTokenizer | None = None
) -> PhaedraTokenizer:
    """The tokenizer that made the store. One that is given instead must be the same."""
    name = store.manifest.tokenizer
    try:
        loaded = load_tokenizer(
            tokenizer or (store.path / name if name == TOKENIZER_FOLDER else name)
        )
    except TokenizerError as error:
        hint = "" if tokenizer else f" It made {store.path}: name its new place with $tokenizer."
        raise UsageError(f"{error}{hint}", tokenizer=...) from error
    if loaded.fingerprint != store.fingerprint:
        raise UsageError(
            f"{store.path} was made by another tokenizer ({name}, whose fingerprint is "
            f"{store.fingerprint[:8]} and not {loaded.fingerprint[:8]}). To decode it, use that "
            "one. Stores that train a GPT together need one tokenizer: encode each of them "
            "with the same, such as $tokenizer.",
            tokenizer=finest_tokenizer(store.description.grid.rank),
        )
    return loaded


def decode_store(
    store: TokenStore,
    out: str | Path,
    tokenizer: str | Path | PhaedraTokenizer | None = None,
    overwrite: bool = False,
) -> None:
    """Writes a file with the names, axes, coordinates, attributes and holes of the input."""
    with outputs.new_fields(out, overwrite, [store, tokenizer]) as write:
        codec = ChannelCodec(tokenizer_of(store, tokenizer), store.description)
        write(store.description, _fields(store, codec))


def decode_lazily(
    store: TokenStore, tokenizer: str | Path | PhaedraTokenizer | None = None
) -> xr.Dataset:
    """What `decode_store` writes. Only what is indexed gets decoded, so it may exceed memory."""
    codec = ChannelCodec(tokenizer_of(store, tokenizer), store.description)
    return lazy_dataset(store.description, partial(_read, store, codec))


def _read(
    store: TokenStore, codec: ChannelCodec, channel: Channel, frames: Sequence[tuple[int, int]]
) -> np.ndarray:
    rows = [store.row(*frame) for frame in frames]
    if channel in store.description.masks:
        return _masks(rows)[:, store.description.masks.index(channel)]
    return codec.decode_rows(rows, [channel])[:, 0]


def _masks(rows: Sequence[Row]) -> np.ndarray:
    return np.stack([row.masks for row in rows if row.masks is not None])


def _fields(store: TokenStore, codec: ChannelCodec) -> Iterator[Field]:
    description = store.description
    frames, step = batch_shape(description)
    remaining = iter(progress("Decoding", sum(description.lengths), store.rows(), unit="frame"))
    while rows := list(islice(remaining, frames)):
        for first in range(0, len(description.channels), step):
            channels = description.channels[first : first + step]
            yield from _named(rows, channels, codec.decode_rows(rows, channels))
        if description.masks:
            yield from _named(rows, description.masks, _masks(rows))


def _named(rows: Sequence[Row], channels: Sequence[Channel], fields: np.ndarray) -> Iterator[Field]:
    for row, frame in zip(rows, fields, strict=True):
        for channel, values in zip(channels, frame, strict=True):
            yield row.trajectory, row.frame, channel.name, values
