"""A linear map from the values at one set of points to those at another."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, diags_array

# A point is a hole if less than this share of its weight lies on known values.
_KNOWN_SHARE = 0.5 - 1e-9


def normalised(matrix: csr_array) -> csr_array:
    """Each row sums to one, or stays empty."""
    totals = matrix.sum(1)
    scaled = csr_array(diags_array(1 / np.where(totals, totals, 1)) @ matrix)
    scaled.eliminate_zeros()
    return scaled


@dataclass(frozen=True, eq=False)
class SparseMap:
    """Every row of weights sums to one. A point whose row is empty is a hole.

    Attributes:
        factors: One matrix for all points or, between two grids, one for each axis.
        shape: That of the result.
        monotone: No result leaves the range of the values that it is made of.
    """

    factors: tuple[csr_array, ...]
    shape: tuple[int, ...]
    monotone: bool = False

    @cached_property
    def covered(self) -> np.ndarray:
        """True at the points that get a value."""
        rows = [np.diff(factor.indptr) > 0 for factor in self.factors]
        return np.logical_and.reduce(np.meshgrid(*rows, indexing="ij")).reshape(self.shape)

    def __call__(self, values: np.ndarray, nearest: bool = False) -> np.ndarray:
        """Maps one field. With `nearest`, as for classes, each point takes its heaviest value."""
        holes = np.isnan(values)
        known = np.where(holes, 0, values).astype(float)
        low, high = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
        if nearest:
            result = self._product(self._nearest, values)
        else:
            result = self._product(self.factors, known)
        if holes.any() and not nearest:
            # Beside a hole the known values are averaged, since extrapolating them is unstable.
            share = self._product(self._positive, ~holes)
            touched = self._product([abs(factor) for factor in self.factors], holes) > 0
            means = self._product(self._positive, known) / np.maximum(share, _KNOWN_SHARE)
            result = np.where(share < _KNOWN_SHARE, np.nan, np.where(touched, means, result))
        if self.monotone:
            result = self._within_stencils(result, values.ravel())
        # Neither extrapolation nor rounding makes a positive field negative, or a uniform one vary.
        result = result.clip(low, high) if low == high else result
        result = result.clip(0) if low >= 0 else result
        return np.where(self.covered, result, np.nan).astype(values.dtype)

    def _product(self, factors: Sequence[csr_array], values: np.ndarray) -> np.ndarray:
        values = np.asarray(values, float).reshape([factor.shape[1] for factor in factors])
        for factor in factors:
            # Each turn maps the first axis and puts it last.
            values = (factor @ values.reshape(factor.shape[1], -1)).T
        return values.reshape(self.shape)

    def _within_stencils(self, result: np.ndarray, values: np.ndarray) -> np.ndarray:
        [matrix], limited = self.factors, result.copy()
        used, starts = values[matrix.indices], matrix.indptr[:-1][self.covered.ravel()]
        ends = (extreme.reduceat(used, starts) for extreme in (np.fmin, np.fmax))
        limited[self.covered] = result[self.covered].clip(*ends)
        return limited

    @cached_property
    def _positive(self) -> list[csr_array]:
        return [normalised(factor.maximum(0)) for factor in self.factors]

    @cached_property
    def _nearest(self) -> list[csr_array]:
        picks = []
        for factor in self.factors:
            rows = np.repeat(np.arange(factor.shape[0]), np.diff(factor.indptr))
            heaviest = np.lexsort((-factor.data, rows))[np.unique(factor.indptr)[:-1]]
            places = rows[heaviest], factor.indices[heaviest]
            picks.append(csr_array((np.ones(len(heaviest)), places), factor.shape))
        return picks
