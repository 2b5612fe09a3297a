"""Physical units, compared and converted by UDUNITS and not as text."""

import re
from functools import cache
from typing import Any, NamedTuple

import numpy as np

# What people write, and UDUNITS reads as something else (coulombs, millibarns) or not at all.
_SPELLINGS = {
    r"C|(?i:(?:deg(?:rees?)?\.?|°|º|o)[ _]*(?:c|celsius|centigrade))": "degC",
    r"F|(?i:(?:deg(?:rees?)?\.?|°|º)[ _]*(?:f|fahrenheit))": "degF",
    r"(?i:(?:deg(?:rees?)?\.?|°|º)?[ _]*(?:k|kelvins?))": "K",
    r"(?i:mb|hpa)": "hPa",
    r"gpm|m of water equivalent": "m",
    r"(?i:\(0 ?- ?1\)|0-1|fraction|dimensionless|unitless)": "1",
}
_UNSTATED = ("", "none", "unknown", "-", "~", "?", "n/a")


class Conversion(NamedTuple):
    """`scale * value + offset`."""

    scale: float = 1.0
    offset: float = 0.0

    @property
    def changes_values(self) -> bool:
        return self != (1, 0)

    def apply(self, values: Any) -> np.ndarray:
        return self.scale * np.asarray(values, float) + self.offset

    def undo(self, values: Any) -> np.ndarray:
        return (np.asarray(values, float) - self.offset) / self.scale


def unit_conversion(given: object, wanted: object) -> Conversion | None:
    """From `given` units to `wanted` ones; None if there is none. Unstated units fit any."""
    ours, theirs = (" ".join(str(units).split()) for units in (given, wanted))
    if ours == theirs or ours.lower() in _UNSTATED or theirs.lower() in _UNSTATED:
        return Conversion()
    return _between(ours, theirs)


@cache
def _between(given: str, wanted: str) -> Conversion | None:
    source, target = _parsed(given), _parsed(wanted)
    if source is None or target is None:
        return Conversion() if given.lower() == wanted.lower() else None
    if source == target:
        return Conversion()
    if not source.is_convertible(target):
        return None
    with np.errstate(all="ignore"):
        zero, one, many = source.convert(np.array([0.0, 1.0, 1000.0]), target).tolist()
    # UDUNITS also converts reciprocals and logarithms, which are other quantities.
    if not np.isfinite([zero, many]).all() or not np.isclose(many - zero, 1000 * (one - zero)):
        return None
    return Conversion(float(f"{(many - zero) / 1000:.14g}"), float(f"{zero:.14g}"))


def _parsed(text: str) -> Any:
    import cf_units

    spelt = next((unit for known, unit in _SPELLINGS.items() if re.fullmatch(known, text)), text)
    try:
        with cf_units.suppress_errors():
            return cf_units.Unit(spelt)
    except ValueError:
        return None
