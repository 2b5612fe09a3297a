"""Digests by which a field is recognised in any copy of its file."""

import hashlib

import numpy as np

# Float32 resolves a field whose range is at least this share of its largest value.
_RESOLVED_RANGE = 1e-4


def array_digest(values: np.ndarray) -> int:
    """The first 64 bits of the SHA-256 of the values' bytes, as a signed integer."""
    return int.from_bytes(hashlib.sha256(values.tobytes()).digest()[:8], "little", signed=True)


def field_digest(field: np.ndarray) -> int:
    """A digest that is the same for a float32 and a float64 copy of the field."""
    with np.errstate(all="ignore"):
        single = field.astype("<f4")
        low, high = np.fmin.reduce(single, None), np.fmax.reduce(single, None)
        resolved = high - low > _RESOLVED_RANGE * max(-low, high)
    # Zero and NaN each have several bit patterns.
    values = (single if resolved else field.astype("<f8")) + 0
    values[np.isnan(values)] = np.nan
    return array_digest(values)
