"""Tests on the data of how channels behave in a mirror.

Each channel's change in time is regressed on the channels, their derivatives and their products,
as in the sparse identification of PDEs (Rudy et al. 2017, arXiv 1609.06401). If mirroring treats
the vectors rightly, one law fits the data and their mirror image as well as it fits each alone.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, combinations_with_replacement, product
from typing import Any

import numpy as np
from einops import rearrange

from phaedra_data.core.description import Vector
from phaedra_data.core.grid import Grid
from phaedra_data.core.mirrors import Symmetry, axis_directions, grid_moves, spacing, with_channels

# A large time step shows its law only on a coarse grid. These are its points a side, by rank.
_SIDES = {1: (256, 64), 2: (48, 16), 3: (16,)}
_MOST_POINTS, _POINTS_A_TERM = 4096, 4
# Residuals below this share of a target's variance count as a perfect fit.
_FLOOR, _RIDGE = 0.02, 1e-4
# A term is a kind, the channels that it multiplies, and the axes of its derivatives.
_Term = tuple[str, tuple[int, ...], tuple[int, ...]]


class MirrorTests:
    """`fields` are [pairs, frames, C, *grid], of the channels `names`."""

    def __init__(self, fields: np.ndarray, grid: Grid, names: Sequence[str]) -> None:
        self.grid, self.names = grid, list(names)
        self.laws = [_Law(*scale) for scale in _scales(fields, grid)]
        # Single flips and single exchanges make up all the rest.
        self.moves = [
            move
            for move in grid_moves(grid)
            if len(move.flips) + sum(i < old for i, old in enumerate(move.order)) == 1
            and move.handedness < 0
        ]

    def misfits(self, vectors: Sequence[Vector]) -> np.ndarray:
        """For each scale, move and target, the log of how much the mirror image spoils the fit."""
        found = []
        for law, move in product(self.laws, self.moves):
            symmetry = with_channels(move, self.grid, self.names, vectors)
            found.append(law.misfits(symmetry) if symmetry else np.zeros(len(law.targets)))
        return np.concatenate([np.zeros(1), *found])

    def is_balanced(self, vector: Vector, curl: bool = False) -> bool:
        """True if its divergence, or its `curl`, is small beside the terms that add up to it."""
        directions = axis_directions(self.grid)
        if self.grid.rank == 1 or not {vector.components.get(d) for d in directions} <= {
            *self.names
        }:
            return False
        channels = [self.names.index(vector.components[d]) for d in directions]
        axes = range(self.grid.rank)
        signs = [-1 if d in vector.backwards else 1 for d in directions]
        sums = [[(1, p, p) for p in axes]]
        if curl:
            sums = [[(1, p, q), (-1, q, p)] for p, q in combinations(axes, 2)]
        for law in (law for law in self.laws if law.differ(channels)):
            terms = np.array(
                [
                    [sign * signs[c] * law.slope(channels[c], p) for sign, c, p in one]
                    for one in sums
                ]
            )
            if np.square(terms.sum(1)).sum() < 0.1 * np.square(terms).sum():
                return True
        return False


def _scales(fields: np.ndarray, grid: Grid) -> Iterator[tuple[np.ndarray, list[float], bool]]:
    """The fields' middle, and their block means: with the steps, and whether they wrap around."""
    sizes, sides = np.array(grid.size), _SIDES[grid.rank]
    steps = np.array([spacing(axis) for axis in grid.axes])
    if (sizes >= 2 * sides[0]).any():
        middle = (slice(max(0, n // 2 - sides[0]), n // 2 + sides[0]) for n in sizes)
        yield _cropped(fields, middle), list(steps), False
    for factors in dict.fromkeys(tuple(np.maximum(sizes // side, 1)) for side in sides):
        counts = sizes // factors
        blocks = _cropped(fields, map(slice, counts * factors))
        blocks = blocks.reshape(*fields.shape[:3], *np.column_stack([counts, factors]).ravel())
        means = blocks.mean(tuple(range(4, blocks.ndim, 2)), dtype=float)
        yield means, list(steps * factors), all(grid.periodic)


def _cropped(fields: np.ndarray, parts: Iterable[slice]) -> np.ndarray:
    key: Any = (..., *parts)
    return fields[key]


class _Law:
    """The regressions at one scale, as the second moments of all their terms."""

    def __init__(self, fields: np.ndarray, steps: list[float], periodic: bool) -> None:
        self.steps, self._misfits = steps, dict[Symmetry, np.ndarray]()
        terms = dict(_terms(fields.astype(float), periodic))
        self.index = {term: i for i, term in enumerate(terms)}
        table = rearrange(list(terms.values()), "term ... -> term (...)")
        self.table = table[:, np.isfinite(table).all(0)]
        count = self.table.shape[1]
        self.targets = [i for (kind, *_), i in self.index.items() if kind in ("rate", "value")]
        self.enough = count >= _POINTS_A_TERM * len(terms)
        self.moments = self.table @ self.table.T / max(count, 1)
        self.means = self.table.sum(1) / max(count, 1)
        self.alone = self._residuals(self.moments, self.means)[0]

    def slope(self, channel: int, axis: int) -> np.ndarray:
        return self.table[self.index["slope", (channel,), (axis,)]] / self.steps[axis]

    def differ(self, channels: list[int]) -> bool:
        """False for too few points, and for fields that are nearly multiples of each other."""
        values = self.table[[self.index["value", (c,), ()] for c in channels]]
        if values.shape[1] < 24 or not values.std(1).all():
            return False
        return bool(np.linalg.det(np.corrcoef(values)) > 0.2)

    def misfits(self, symmetry: Symmetry) -> np.ndarray:
        if not self.enough:
            return np.zeros(len(self.targets))
        if symmetry not in self._misfits:
            order, signs = map(
                np.array, zip(*(self._moved(t, symmetry) for t in self.index), strict=True)
            )
            moments = self.moments + np.outer(signs, signs) * self.moments[np.ix_(order, order)]
            means = self.means + signs * self.means[order]
            together, variance = self._residuals(moments / 2, means / 2)
            alone, floor = (self.alone + self.alone[order]) / 2, _FLOOR * variance + 1e-300
            self._misfits[symmetry] = np.log((together + floor) / (alone + floor))[self.targets]
        return self._misfits[symmetry]

    def _moved(self, term: _Term, symmetry: Symmetry) -> tuple[int, int]:
        """The term of the data that this term of the mirror image equals, and its sign."""
        kind, channels, axes = term
        old_channels = tuple(symmetry.sources[c] for c in channels)
        old_axes = tuple(symmetry.order[axis] for axis in axes)
        sign = symmetry.handedness if kind == "self-advection" else 1
        for flipped in [symmetry.signs[c] < 0 for c in channels] + [
            a in symmetry.flips for a in old_axes
        ]:
            sign = -sign if flipped else sign
        if kind == "product":
            old_channels = tuple(sorted(old_channels))
        return self.index[kind, old_channels, old_axes], sign

    def _residuals(self, moments: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The variance of each term that its regression leaves, and its whole variance."""
        covariance = moments - np.outer(means, means)
        variance = np.maximum(covariance.diagonal(), 0)
        scale = np.sqrt(np.where(variance > 1e-12 * moments.diagonal(), variance, np.inf))
        correlation, left = covariance / np.outer(scale, scale), np.ones(len(scale))
        for targets, inputs in self._regressions():
            gram = correlation[np.ix_(inputs, inputs)] + _RIDGE * np.eye(len(inputs))
            cross = correlation[np.ix_(inputs, targets)]
            left[targets] -= (cross * np.linalg.solve(gram, cross)).sum(0)
        return np.maximum(left, 0) * variance, variance

    def _regressions(self) -> Iterator[tuple[list[int], list[int]]]:
        """The rates on all else, and each channel on the others' slopes, as vorticity is."""
        terms = self.index.items()
        rates = [i for (kind, *_), i in terms if kind == "rate"]
        if rates:
            yield rates, [i for _, i in terms if i not in rates]
        for own, target in ((c, i) for (kind, c, _), i in terms if kind == "value"):
            if others := [i for (kind, c, _), i in terms if kind == "slope" and c != own]:
                yield [target], others


def _terms(fields: np.ndarray, periodic: bool) -> Iterator[tuple[_Term, np.ndarray]]:
    """Each at some inner points, halfway between the two frames."""
    middle, size = fields.mean(1), fields.shape[3:]
    inner = (len(middle), *(max(n - 2, 0) for n in size))
    count = int(np.prod(inner))
    chosen = np.random.default_rng(0).choice(count, min(count, _MOST_POINTS), replace=False)
    pair, *point = np.unravel_index(chosen, inner) if count else [chosen] * len(inner)

    def at(values: np.ndarray, axis: int = 0, shift: int = 0) -> np.ndarray:
        moved = (index + 1 + shift * (i == axis) for i, index in enumerate(point))
        return np.moveaxis(values, 1, -1)[pair, *moved].T

    channels, axes, values = range(middle.shape[1]), range(len(size)), at(middle)
    ahead, behind = ([at(middle, axis, shift) for axis in axes] for shift in (1, -1))
    slopes = np.subtract(ahead, behind) / 2
    yield from ((("value", (c,), ()), values[c]) for c in channels)
    yield from ((("slope", (c,), (p,)), slopes[p, c]) for c, p in product(channels, axes))
    if fields.shape[1] < 2:
        return
    for c, rate in enumerate(at(fields[:, 1] - fields[:, 0])):
        yield ("rate", (c,), ()), rate
    for c, p in product(channels, axes):
        yield ("curvature", (c,), (p, p)), ahead[p][c] + behind[p][c] - 2 * values[c]
    for a, b in combinations_with_replacement(channels, 2):
        yield ("product", (a, b), ()), values[a] * values[b]
    for a, b, p in product(channels, channels, axes):
        yield ("advection", (a, b), (p,)), values[a] * slopes[p, b]
    if periodic and len(size) == 2 and np.isfinite(middle).all():
        stream = _stream_function(middle)
        across = [at(stream, axis, 1) - at(stream, axis, -1) for axis in axes]
        for c, jacobian in enumerate(across[0] * slopes[1] - across[1] * slopes[0]):
            yield ("self-advection", (c, c), ()), jacobian


def _stream_function(vorticity: np.ndarray) -> np.ndarray:
    """Of [..., H, W], but for a constant factor."""
    rows, columns = vorticity.shape[-2:]
    k2 = np.fft.fftfreq(rows)[:, None] ** 2 + np.fft.rfftfreq(columns) ** 2
    k2[0, 0] = np.inf
    return np.fft.irfft2(np.fft.rfft2(vorticity) / k2, (rows, columns))
