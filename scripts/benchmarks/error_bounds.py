"""The bits a value that `encode --max-error` takes, beside SZ3's and ZFP's at the same bound.

python -m scripts.benchmarks.error_bounds [--data FILES]

A bound is a share of each channel's range. Every codec gets one field at a time, as a store keeps
them, and the store's bound is checked at every point.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import xarray as xr

import phaedra_stack as ps
from phaedra_data import Source
from scripts.benchmarks.compressors import sz3_bytes, without_holes, zfp_bytes
from scripts.measuring import print_header, print_row

FAMILIES = ("ce-rp", "ns-sines", "allen-cahn")
SHARES = (1e-2, 1e-3, 1e-4)
TOKENIZERS = (None, "compact-4x4", "compact-16x16")
FRAMES, CHANNELS = 4, 4


def last_fields(source: Source) -> xr.Dataset:
    """A few frames and channels from the end of the first trajectory."""
    description = source.description
    frames, dims = range(description.lengths[0])[-FRAMES:], ("time", *description.grid.dims)
    channels = enumerate(description.channel_names[:CHANNELS])
    fields = {f"c{i}": [source.field(0, frame, name) for frame in frames] for i, name in channels}
    return xr.Dataset({name: (dims, np.float32(values)) for name, values in fields.items()})


def store_bits(data: xr.Dataset, bounds: dict[str, float], tokenizer: str | None) -> str:
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "store")
        store = ps.encode(data, out, tokenizer=tokenizer, max_error=bounds, split="train")
        errors = abs(store.decode().astype(float) - data).max()
    if any(errors[name] > bound for name, bound in bounds.items()):
        raise SystemExit(f"The bounds {bounds} do not hold: {errors}")
    tokens, corrections = store.bits_per_value.values()
    return f"{tokens + corrections:.2f}" + f" ({tokens:.2f})" * (tokenizer is None)


def compare(title: str, source: Source) -> None:
    data = last_fields(source)
    for share in SHARES:
        bounds = {str(name): share * float(one.max() - one.min()) for name, one in data.items()}
        fields = [(without_holes(x), bound) for n, bound in bounds.items() for x in data[n].values]
        peers = [
            float(
                np.mean([8 * len(compress(field, bound)) / field.size for field, bound in fields])
            )
            for compress in (sz3_bytes, zfp_bytes)
        ]
        print_row(title, f"{share:.0e}", *(store_bits(data, bounds, t) for t in TOKENIZERS), *peers)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", nargs="+", type=Path, default=[], help="besides the simulations")
    files = parser.parse_args().data
    warnings.simplefilter("ignore")
    named = (f"`{name}`" for name in TOKENIZERS[1:])
    print_header(["Data", "Bound", "Default (its tokens)", *named, "SZ3", "ZFP"])
    for family in FAMILIES:
        compare(family, ps.inspect(ps.simulate(family, frames=11)))
    for file in files:
        compare(file.stem, ps.inspect(file))


if __name__ == "__main__":
    main()
