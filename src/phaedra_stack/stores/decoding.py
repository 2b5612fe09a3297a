"""Turns a token store back into fields."""

from collections.abc import Iterator
from pathlib import Path

from phaedra_data import TokenStore, write_netcdf
from phaedra_data.core.progress import progress
from phaedra_data.export.writer import Field
from phaedra_stack import outputs
from phaedra_stack.errors import UsageError
from phaedra_stack.runtime import TOKENIZER_FOLDER, load_tokenizer
from phaedra_stack.stores.channels import ChannelCodec, one_channel
from phaedra_tokenizer import PhaedraTokenizer, TokenizerError


def tokenizer_of(
    store: TokenStore, tokenizer: str | Path | PhaedraTokenizer | None = None
) -> PhaedraTokenizer:
    """The tokenizer that made the store. One that is given instead must be the same."""
    own = store.manifest.tokenizer
    try:
        loaded = load_tokenizer(tokenizer or (store.path / own if own == TOKENIZER_FOLDER else own))
    except TokenizerError as error:
        hint = "" if tokenizer else f" It made {store.path}: name its new place with --tokenizer."
        raise UsageError(f"{error}{hint}") from error
    if loaded.fingerprint != store.fingerprint:
        raise UsageError(
            f"{store.path} was made by another tokenizer (fingerprint {store.fingerprint[:8]}, "
            f"not {loaded.fingerprint[:8]}). Use the one that made it, or encode the data again "
            "with this one."
        )
    return loaded


def decode_store(
    store: TokenStore,
    out: str | Path,
    tokenizer: str | Path | PhaedraTokenizer | None = None,
    overwrite: bool = False,
) -> None:
    """Writes a NetCDF file with the names, axes, coordinates, attributes and holes of the input."""
    outputs.check_file(Path(out), overwrite, store.path.iterdir())
    codec = ChannelCodec(tokenizer_of(store, tokenizer), store.description)
    with outputs.new_file(Path(out)) as draft:
        write_netcdf(draft, store.description, _fields(store, codec))


def _fields(store: TokenStore, codec: ChannelCodec) -> Iterator[Field]:
    description = store.description
    for row in progress("Decoding", sum(description.lengths), store.rows(), unit="frame"):
        for c, channel in enumerate(description.channels):
            holes = None if row.holes is None else row.holes[c]
            yield (
                row.trajectory,
                row.frame,
                channel.name,
                codec.decode(channel, one_channel(row.streams, c), holes),
            )
        for m, mask in enumerate(description.masks):
            yield row.trajectory, row.frame, mask.name, row.masks[m]
