"""Fields are made, looked at, and turned into tokens and back."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import xarray as xr

from phaedra_data import Source
from phaedra_data.sampling.splits import SplitLike
from phaedra_stack import outputs
from phaedra_stack.api.inputs import Data, StoreLike, TokenizerLike, opened, source_of, store_of
from phaedra_stack.api.quiet import without_loading_bars

if TYPE_CHECKING:
    from phaedra_stack.api.encoded_store import EncodedStore
    from phaedra_stack.stores.max_errors import MaxErrorLike
    from phaedra_stack.stores.statistics import StatisticsLike


def simulate(
    family: str,
    out: str | Path | None = None,
    *,
    trajectories: int = 1,
    seed: int = 0,
    resolution: int | None = None,
    frames: int = 21,
    conserved: bool = False,
    law: int | None = None,
    overwrite: bool = False,
) -> xr.Dataset | Path:
    """Simulates a family of PDE solutions on all cores. With `out`, streams to that file.

    Args:
        conserved: Give density, momentum and energy, for the compressible flows.
        law: Seeds the random coefficients and time step, which all trajectories then share.
    """
    from phaedra_data.simulate import simulate as solve

    if out is None:
        with TemporaryDirectory() as folder:
            file = Path(folder) / "runs.nc"
            solve(
                family, file, trajectories, seed, resolution, frames, conserved=conserved, law=law
            )
            return xr.load_dataset(file)
    with outputs.new_file(out, overwrite) as draft:
        solve(family, draft, trajectories, seed, resolution, frames, conserved=conserved, law=law)
    return Path(out)


def inspect(data: Data, **reading: Any) -> Source:
    """Opens the data as every other function would. Print the result to see how.

    Args:
        reading: The fields of `phaedra_data.ReadOptions`, here and in the other functions.
    """
    return opened(data, reading)


@without_loading_bars()
def encode(
    data: Data,
    out: str | Path,
    *,
    tokenizer: "TokenizerLike | None" = None,
    max_error: "MaxErrorLike" = None,
    statistics: "StatisticsLike | None" = None,
    split: SplitLike = None,
    augment: bool = False,
    effort: int = 1,
    resume: bool = False,
    overwrite: bool = False,
    **reading: Any,
) -> "EncodedStore":
    """Writes the token store `out`, and returns it.

    Args:
        tokenizer: By default, the smallest bundled one whose error on a sample is small beside the
            data's deviation and its change between frames.
        max_error: The largest error at any point, in the variable's units, such as {"u": 0.01}.
            One number holds for every variable.
        statistics: Means and deviations to use in place of those of the training split.
        split: Shares such as (0.8, 0.1, 0.1), or "train", "validation" or "test" for all frames.
        augment: Add flipped and transposed copies of the training frames.
        effort: 1 to 3. More searches longer, for ids that decode to better fields.
        resume: Continue an interrupted call.
    """
    source = source_of(data, reading)
    from phaedra_stack.api.encoded_store import EncodedStore
    from phaedra_stack.stores.encoding import encode_source

    errors = encode_source(
        source,
        out,
        tokenizer,
        statistics,
        split,
        augment,
        resume,
        overwrite,
        effort,
        [data],
        max_error,
    )
    return EncodedStore(out, tokenizer, errors)


@without_loading_bars()
def decode(
    store: StoreLike,
    out: str | Path | None = None,
    *,
    tokenizer: "TokenizerLike | None" = None,
    overwrite: bool = False,
) -> xr.Dataset | Path:
    """The store's fields, decoded as they are read. With `out`, streams them to that file.

    Args:
        tokenizer: Where the store's tokenizer is, if it has moved.
    """
    tokens = store_of(store)
    tokenizer = tokenizer or getattr(tokens, "tokenizer", None)
    from phaedra_stack.stores import decoding

    if out is None:
        return decoding.decode_lazily(tokens, tokenizer)
    decoding.decode_store(tokens, out, tokenizer, overwrite)
    return Path(out)
