"""Which axes wrap around: as the attribute `boundary` says, and as the values show."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np

# How an axis's boundary is known. An option is an "override" where the file or the data say
# otherwise, and an axis is "unknown", and so not periodic, where neither tells. A model's is
# "after the start" if the first frames of its runs say otherwise.
Basis = Literal["option", "override", "file", "data", "unknown", "after the start"]

_WALLS = (
    r"walls?|open|closed|fixed|dirichlet|neumann|reflect\w*|(no|free)[ _-]?slip|non?[ _-]?periodic"
)
_FEWEST_POINTS, _FEWEST_LINES, _MOST_LINES = 8, 12, 4096
# Differences of the first order show a jump, and those of higher orders a kink.
_ORDERS = 1, 2, 3
# Across a periodic seam, differences exceed those beside it by at most the first factor. Across
# two edges they exceed each line's largest by the second.
_ALIKE, _BROKEN = 1.6, 2.0
# A deviation or a difference below this share of the usual one counts as none.
_FLAT = 0.3


def stated_periodic(attrs: Mapping[Any, Any], dim: str) -> bool | None:
    """Reads `boundary`, which is for all axes or for each, as in "x: periodic y: wall"."""
    text = str(attrs.get("boundary")).strip().lower()
    each = dict(re.findall(r"([^\s,;:=]+)\s*[:=]\s*([^\s,;]+)", text))
    kind = each.get(dim.lower(), "") if each else text
    return True if kind == "periodic" else False if re.fullmatch(_WALLS, kind) else None


def wraps_around(channels: Iterable[np.ndarray], axis: int) -> bool | None:
    """Whether fields [..., *grid] continue across the ends of an axis. None if they do not tell."""
    verdicts = {_seam_is_smooth(_lines(fields, axis)) for fields in channels} - {None}
    return verdicts.pop() if len(verdicts) == 1 else None


def _lines(fields: np.ndarray, axis: int) -> np.ndarray:
    """Some lines along the axis, [N, size], that have values near both ends."""
    lines = np.moveaxis(fields, axis, -1)
    count = lines[..., 0].size
    chosen = np.random.default_rng(0).choice(count, min(count, _MOST_LINES), replace=False)
    lines = lines[np.unravel_index(chosen, lines.shape[:-1])].astype(float)
    reach = min(max(_ORDERS) + 1, lines.shape[1])
    return lines[np.isfinite(lines[:, np.r_[-reach:reach]]).all(1)]


def _seam_is_smooth(lines: np.ndarray) -> bool | None:
    count, size = lines.shape
    if size < _FEWEST_POINTS or count < _FEWEST_LINES:
        return None
    flat, lines = _ends_are_level(lines), _without_peaks(lines)
    inside = [abs(np.diff(lines, order)) for order in _ORDERS]
    beside = np.array([max(sizes[:, 0].mean(), sizes[:, -1].mean()) for sizes in inside])
    seam = _across(lines, 0)
    usual = np.array([np.nanmean(sizes) for sizes in inside])
    stands_out = (seam > _ALIKE * np.maximum(beside, usual)).any()
    # Values that fall steeply to one level from both sides are held there by walls.
    if flat and stands_out and beside[0] > _FLAT * usual[0]:
        return False
    # Equal ends are a repeated point or a mirror image, and may lie at walls or not.
    if seam[0] <= _FLAT * beside[0]:
        return None
    if (seam > _BROKEN * np.array([np.nanmax(sizes, 1).mean() for sizes in inside])).any():
        return False
    false_seam = np.fmax.reduce([_across(lines, size // part) for part in (2, 3, 4)])
    # With few lines, chance makes larger ratios.
    telling = false_seam > min(2.0, 1.3 + 5 / count**0.5) * np.maximum(seam, beside)
    kinked = (seam > _ALIKE * beside).any()
    return True if telling.any() and not kinked and not flat else None


def _ends_are_level(lines: np.ndarray) -> bool:
    """Whether an end, or the mean of both, has about the same value in every line."""
    spreads = _mean(abs(lines - np.nanmedian(lines, 0)))
    ends = lines[:, 0], lines[:, -1], (lines[:, 0] + lines[:, -1]) / 2
    return min(abs(x - np.median(x)).mean() for x in ends) < _FLAT * np.nanmedian(spreads)


def _without_peaks(lines: np.ndarray) -> np.ndarray:
    """Compresses far values smoothly, or a few peaks would decide for all of a skewed field."""
    offsets = lines - np.nanmedian(lines)
    sizes = abs(offsets[abs(offsets) > 0])
    if not sizes.size:
        return lines
    # Around a lone blob the median lies in its faint tails, which must not be magnified.
    return np.arcsinh(offsets / max(3 * np.median(sizes), sizes.mean() / 3))


def _across(lines: np.ndarray, start: int) -> np.ndarray:
    """The mean difference of each order, where each line's end is joined to its point `start`."""
    joined = (np.hstack([lines[:, -n:], lines[:, start : start + n]]) for n in _ORDERS)
    return np.array([_mean(abs(np.diff(both, both.shape[1] // 2))).max() for both in joined])


def _mean(lines: np.ndarray) -> np.ndarray:
    """At each point, over the lines that have a value there."""
    with np.errstate(invalid="ignore"):
        return np.nansum(lines, 0) / np.isfinite(lines).sum(0)
