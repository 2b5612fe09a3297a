"""What a store adds to a decoded field where its tokens are not exact enough, and its bytes."""

import math
import struct
import zlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

# A correction's channel, step, order, the bytes of each count and of each value, and its length.
_HEADER = struct.Struct("<IdBBBI")


@dataclass(frozen=True)
class Correction:
    """Corrects one field with a whole number of steps at each point, and some exact values.

    Attributes:
        step: What one count is worth, in the field's units.
        order: With 0 the counts are added to the decoded field. Otherwise they replace it, and
            are stored as their differences of this order along every axis.
        count_bytes, value_bytes: The size of one count and of one exact value, or 0 without any.
        data: The counts, a bit for each point that has an exact value, and those values, deflated.
    """

    step: float
    order: int
    count_bytes: int
    value_bytes: int
    data: bytes

    @classmethod
    def of(
        cls,
        field: np.ndarray,
        exact: np.ndarray,
        counts: np.ndarray | None = None,
        step: float = 0.0,
        order: int = 0,
    ) -> "Correction":
        """Keeps the `field` where `exact` is true. The `counts` are differences already."""
        parts, count_bytes, value_bytes = [], 0, 0
        if counts is not None:
            # Zigzag coding gives small numbers of either sign small codes.
            codes = (counts << 1) ^ (counts >> 63)
            codes = codes.astype(np.min_scalar_type(codes.max()))
            parts, count_bytes = _byte_planes(codes), codes.itemsize
        if exact.any():
            parts += [np.packbits(exact).tobytes(), *_byte_planes(field[exact])]
            value_bytes = field.itemsize
        packer = zlib.compressobj(wbits=-zlib.MAX_WBITS, strategy=zlib.Z_RLE)
        # Each part has its own statistics, and so gets its own Huffman tables.
        data = b"".join(packer.compress(part) + packer.flush(zlib.Z_BLOCK) for part in parts)
        return cls(step, order, count_bytes, value_bytes, data + packer.flush())

    @property
    def nbytes(self) -> int:
        return _HEADER.size + len(self.data)

    def unpacked(self, shape: tuple[int, ...]) -> tuple[np.ndarray | None, np.ndarray, np.ndarray]:
        """Returns the counts with their differences summed, the exact points and their values."""
        points, counts = math.prod(shape), None
        data = np.frombuffer(zlib.decompress(self.data, -zlib.MAX_WBITS), np.uint8)
        coded, flags, values = np.split(
            data, np.cumsum([points * self.count_bytes, -(-points // 8)])
        )
        if self.count_bytes:
            codes = _from_byte_planes(coded, f"<u{self.count_bytes}").astype(np.int64)
            counts = ((codes >> 1) ^ -(codes & 1)).reshape(shape)
            for axis in list(range(len(shape))) * self.order:
                np.cumsum(counts, axis, out=counts)
        if not self.value_bytes:
            return counts, np.zeros(shape, bool), np.zeros(0)
        exact = np.unpackbits(flags, count=points).view(bool).reshape(shape)
        return counts, exact, _from_byte_planes(values, f"<f{self.value_bytes}")


def differences(counts: np.ndarray, order: int) -> np.ndarray:
    """The errors of the Lorenzo predictor of this order, which cumulative sums undo exactly."""
    for axis in list(range(counts.ndim)) * order:
        counts = np.diff(counts, axis=axis, prepend=0)
    return counts


def to_bytes(corrections: Mapping[int, Correction]) -> bytes:
    """Joins one row's corrections, which are keyed by the channel's number."""
    return b"".join(
        _HEADER.pack(channel, c.step, c.order, c.count_bytes, c.value_bytes, len(c.data)) + c.data
        for channel, c in corrections.items()
    )


def from_bytes(data: bytes) -> dict[int, Correction]:
    corrections, start = {}, 0
    while start < len(data):
        channel, step, order, count_bytes, value_bytes, length = _HEADER.unpack_from(data, start)
        start += _HEADER.size + length
        packed = data[start - length : start]
        corrections[channel] = Correction(step, order, count_bytes, value_bytes, packed)
    return corrections


def _byte_planes(numbers: np.ndarray) -> list[bytes]:
    """The first bytes of all numbers, then their second bytes, and so on: these compress better."""
    little = np.ascontiguousarray(numbers, numbers.dtype.newbyteorder("<")).ravel()
    return [plane.tobytes() for plane in little.view(np.uint8).reshape(-1, little.itemsize).T]


def _from_byte_planes(data: np.ndarray, dtype: str) -> np.ndarray:
    return np.ascontiguousarray(data.reshape(np.dtype(dtype).itemsize, -1).T).view(dtype).ravel()
