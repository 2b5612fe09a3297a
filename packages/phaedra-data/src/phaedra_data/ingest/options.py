"""How to read a source: the reading options, as data."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

from phaedra_data.core.errors import DataError
from phaedra_data.core.grid import RANKS
from phaedra_data.core.names import find

JOINS = ("auto", "time", "samples")
_EVERY_AXIS = dict.fromkeys(("all", "true", "yes", "on"), True)
_EVERY_AXIS |= dict.fromkeys(("none", "false", "no", "off"), False)


@dataclass(frozen=True)
class ReadOptions:
    """The keywords of `open_source`.

    Attributes:
        variables: The variables or channels to read. By default, every field on the main grid.
        dims: Names for the axes, in order, such as ("sample", "time", "x", "y").
        select: For each axis, the values to keep or "first:last" ranges, both ends included.
            An axis without coordinates is selected by position.
        stride: Keep every n-th frame.
        join: Whether files with the same variables follow each other in `time`, or are `samples`.
        rename: New names for variables, channels or axes. The other options use the new names.
        periodic: True or "all", False or "none", or the names of the periodic axes. By default,
            what the file says or else what the data show.
        mask: A variable that is above one half at the holes, or "NAME=VALUE" for holes at a value.
        parameters: Scalars of each trajectory, read from variables or attributes.
        non_negative: Variables that must not go below zero in decoding and in forecasts.
        bounds: For each variable, the limits that decoding and forecasts keep, as a pair or as
            "low:high". An end that is left out, or None, stays as the file declares it.
        vectors: Each vector's components along x, y and z, such as "u:v", or "none". A name by
            itself changes sign in a mirror. By default, what the file and the data show.
        rank: How many axes are space: 1 for lines, 2 for planes, 3 for volumes.
        regrid: The grid to read the fields on: the points along its longest side, those along
            each axis as in "64x32", or a file, store or model that has it. By default a mesh or a
            stretched grid gets one that suits its spacing. "none" keeps a stretched grid.
    """

    variables: Sequence[str] = ()
    dims: Sequence[str] = ()
    select: Mapping[str, Any] = field(default_factory=dict)
    stride: int = 1
    join: str = "auto"
    rename: Mapping[str, str] = field(default_factory=dict)
    periodic: bool | Sequence[str] | None = None
    mask: str | None = None
    parameters: Sequence[str] = ()
    non_negative: Sequence[str] = ()
    rank: int = 2
    bounds: Mapping[str, Any] = field(default_factory=dict)
    vectors: Sequence[str] = ()
    regrid: Any = None

    def __post_init__(self) -> None:
        for name in ("variables", "dims", "periodic", "parameters", "non_negative"):
            if isinstance(text := getattr(self, name), str):
                object.__setattr__(
                    self, name, [word.strip() for word in text.split(",") if word.strip()]
                )
        object.__setattr__(self, "vectors", _vectors(self.vectors))
        object.__setattr__(self, "periodic", _periodic(self.periodic))
        object.__setattr__(self, "bounds", _bounds(self.bounds))
        object.__setattr__(self, "regrid", _regrid(self.regrid))
        if self.stride < 1:
            raise DataError(f"$stride is {self.stride}. Give a whole number from 1.", stride=...)
        if self.join not in JOINS:
            raise DataError(f"$join is unknown. Use one of: {', '.join(JOINS)}.", join=self.join)
        if len(set(self.dims)) < len(self.dims):
            raise DataError(
                "$dims repeats a name. Give each axis its own.", dims=",".join(self.dims)
            )
        if self.rank not in RANKS:
            raise DataError(
                "$rank is unknown. Give 1 for lines, 2 for planes or 3 for volumes.", rank=self.rank
            )

    @property
    def mask_variable(self) -> str | None:
        return self.mask and self.mask.partition("=")[0]

    @property
    def hole_value(self) -> float | None:
        value = (self.mask or "").partition("=")[2]
        try:
            return float(value) if value else None
        except ValueError:
            raise DataError(
                f"In $mask, {value!r} is no number. Write NAME or NAME=0.", mask=self.mask
            ) from None

    def arrays_among(self, names: Iterable[object]) -> set[str]:
        """Those that `variables` asks for, with the mask. None stands for all."""
        known = [str(name) for name in names]
        asked = {found for name in self.variables if (found := find(name.partition("@")[0], known))}
        mask = asked and self.mask_variable and find(self.mask_variable, known)
        return asked | {mask} if mask else asked


def _periodic(given: Any) -> bool | list[str] | None:
    if given is None or not isinstance(given, Iterable):
        return None if given is None else bool(given)
    names = list(given)
    if not all(isinstance(name, str) for name in names):
        raise DataError(
            "$periodic is not a list of names. Name the periodic axes, or give True or False.",
            periodic=given,
        )
    return _EVERY_AXIS.get(",".join(names).lower(), names)


def _vectors(given: Any) -> list[str]:
    """From text such as "u:v,hu:hv", or from a list of such words or of tuples of names."""
    words = given.split(",") if isinstance(given, str) else ["none"] if given is False else given
    joined = (word if isinstance(word, str) else ":".join(word) for word in words or ())
    return [word.strip() for word in joined if word.strip()]


def _regrid(given: Any) -> Any:
    """Sizes become a tuple, and "none" becomes False. Anything else stands for a grid."""
    if isinstance(given, bool) or (isinstance(given, str) and given.strip().lower() in _EVERY_AXIS):
        return None if _EVERY_AXIS[str(given).strip().lower()] else False
    words = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(word, str | Real) for word in words):
        return given
    text = "x".join(map(str, words)).strip()
    if not re.fullmatch(r"[-+\d\s.,x\u00d7]*", text, re.IGNORECASE) or Path(text).is_file():
        return given
    sizes = [word.strip() for word in re.split(r"[xX,\u00d7]", text)]
    if len(sizes) > len(RANKS) or not all(n.isdecimal() and int(n) > 1 for n in sizes):
        raise DataError(
            "$regrid is no grid. Give whole numbers from 2, such as 128 or 128x64, or a file.",
            regrid=given,
        )
    return tuple(map(int, sizes))


def _bounds(given: Any) -> dict[str, tuple[float | None, float | None]]:
    """Reads a mapping, or text such as "ice=0:1,rain=0:"."""
    if not isinstance(given, Mapping):
        words = given.split(",") if isinstance(given, str) else given or ()
        given = dict(str(word).partition("=")[::2] for word in words)
    return {name: _ends(name, ends) for name, ends in given.items()}


def _ends(name: str, given: Any) -> tuple[float | None, float | None]:
    try:
        ends = re.split("[:,]", given) if isinstance(given, str) else given
        low, high = (None if end is None or not str(end).strip() else float(end) for end in ends)
        if (-math.inf if low is None else low) < (math.inf if high is None else high):
            return low, high
    except (TypeError, ValueError):
        pass
    raise DataError(
        f"The limits of {name} are {given!r}. Give a lower number and a higher one, as in "
        "$bounds. Either may be left out.",
        bounds={name: "0:1"},
    )
