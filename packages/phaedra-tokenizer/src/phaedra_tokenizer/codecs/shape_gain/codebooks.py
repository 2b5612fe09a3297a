"""Codebooks that adapt to each site: the decoder's state gives shapes, and a code their weights.

In both, near digits mean near shapes at the start of training. A surrogate relies on that when it
predicts a digit as a number.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import initialization

from phaedra_tokenizer.codecs.backbones.compact import ZeroLinear, product
from phaedra_tokenizer.codecs.fsq import to_digits
from phaedra_tokenizer.configuration import PhaedraConfig

MAX_DEGREE = 2
# Keeps a CPU's search in the cache.
_POINTS_AT_ONCE = 2048
_FIRST_COSINES = [(2, 2), (2, 1), (1, 2), (2, 0), (0, 2), (1, 1), (1, 0), (0, 1)]


class Shapes(nn.Module, ABC):
    """The patch of a code is `shapes @ terms`, of `count` terms."""

    count: int

    @abstractmethod
    def shapes(self, state: Tensor) -> Tensor:
        """Each term's patch, [..., points, terms]."""

    def patch_of(self, terms: Tensor, state: Tensor) -> Tensor:
        return (self.shapes(state) * terms[..., None, :]).sum(-1)


class AdaptiveCodebook(Shapes):
    """`terms` is [codes, terms]."""

    terms: Tensor

    @abstractmethod
    def distances(self, shapes: Tensor, wanted: Tensor) -> Tensor:
        """The squared distance of every code's patch from `wanted` [..., points], [..., codes]."""


def _cosines(points: int) -> np.ndarray:
    return np.cos(np.pi * np.outer(np.arange(max(4, points)), np.arange(points) + 0.5) / points)


def term_powers(levels: Sequence[int]) -> list[tuple[int, ...]]:
    """Each polynomial term's degree in each digit."""
    powers = sorted(itertools.product(*map(range, levels)), key=sum)
    return [p for p in powers if 0 < sum(p) <= MAX_DEGREE]


def _polynomials(levels: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Orthogonal polynomials of the digits [codes, terms], and each term's degree; linear first."""
    digits = to_digits(torch.arange(math.prod(levels), device="cpu"), levels).numpy()
    single = []
    for count, column in zip(levels, digits.T, strict=True):
        q, r = np.linalg.qr(np.vander(np.linspace(-1, 1, count), increasing=True))
        single.append((q * np.sign(np.diag(r)) * count**0.5)[column])
    powers = term_powers(levels)
    terms = [np.prod([s[:, k] for s, k in zip(single, p, strict=True)], 0) for p in powers]
    return np.stack(terms, 1), np.sum(powers, 1)


class PolynomialCodebook(AdaptiveCodebook):
    """The terms are polynomials of the digits. The linear ones' shapes start as cosines."""

    def __init__(self, config: PhaedraConfig, levels: Sequence[int]) -> None:
        super().__init__()
        width, patch = config.width, config.patch_size
        self.patch, self.levels = patch, tuple(levels)
        self.count = count = len(term_powers(levels))
        self.register_buffer("terms", torch.empty(math.prod(levels), count))
        self.typical = nn.Parameter(torch.empty(patch**2, count))
        self.adapt, self.log_size = ZeroLinear(width, count * patch**2), ZeroLinear(width, 1)

    def reset_parameters(self) -> None:
        terms, degrees = _polynomials(self.levels)
        initialization.copy_(self.terms, torch.tensor(terms * np.where(degrees == 1, 1, 0.4)))
        waves = _cosines(self.patch)
        typical = np.zeros(self.typical.shape)
        for term, (i, j) in enumerate(_FIRST_COSINES[: len(self.levels)]):
            typical[:, term] = 0.08 * np.outer(waves[i], waves[j]).ravel()
        initialization.copy_(self.typical, torch.tensor(typical))

    def shapes(self, state: Tensor) -> Tensor:
        bias = self.adapt.bias + self.typical.flatten()
        return F.linear(state, self.adapt.weight, bias).unflatten(-1, self.typical.shape)

    def distances(self, shapes: Tensor, wanted: Tensor) -> Tensor:
        # With the wanted patch as one more term, a single matrix product gives every code's miss.
        sites = torch.cat([shapes, wanted[..., None]], -1).flatten(0, -3)
        terms = F.pad(self.terms, (0, 1), value=-1)
        chunks = sites.split(max(1, _POINTS_AT_ONCE // sites.shape[1]) if sites.is_cpu else 2**14)
        squares = torch.cat([F.linear(chunk, terms).square_().sum(1) for chunk in chunks])
        return squares.view(*wanted.shape[:-1], -1)


class CosineShapes(Shapes):
    """They start as the smoothest cosines."""

    def __init__(self, config: PhaedraConfig, count: int) -> None:
        super().__init__()
        self.patch, self.count, points = config.patch, count, math.prod(config.patch)
        self.typical = nn.Parameter(torch.empty(count, points))
        self.adapt = ZeroLinear(config.width, count * points, bias=False)

    def reset_parameters(self) -> None:
        rows, columns = self.patch
        orders = itertools.cycle(sorted(np.ndindex(rows, columns), key=sum))
        waves = (np.outer(_cosines(rows)[i], _cosines(columns)[j]).ravel() for i, j in orders)
        typical = np.stack(list(itertools.islice(waves, self.count))) * 1.5 / self.count**0.5
        initialization.copy_(self.typical, torch.tensor(typical, dtype=torch.float32))

    def shapes(self, state: Tensor) -> Tensor:
        # With the points last in memory, sums over the terms vectorise.
        shapes = product(state, self.adapt.weight, self.typical.flatten())
        return shapes.unflatten(-1, self.typical.shape).mT


class LearnedCodebook(CosineShapes, AdaptiveCodebook):
    """The terms are learned, and start as a lattice of the digits."""

    def __init__(self, config: PhaedraConfig, levels: Sequence[int]) -> None:
        super().__init__(config, min(config.code_size, math.prod(config.patch)))
        self.levels = tuple(levels)
        self.terms = nn.Parameter(torch.empty(math.prod(levels), self.count))

    def reset_parameters(self) -> None:
        super().reset_parameters()
        codes, count = self.terms.shape
        digits = to_digits(torch.arange(codes, device="cpu"), self.levels).numpy()
        terms = np.random.default_rng(0).normal(0, 0.5, (codes, count))
        for term in range(min(count, len(self.levels))):
            line = np.ravel_multi_index(digits.T[term::count], self.levels[term::count])
            terms[:, term] = (line - line.mean()) / line.std()
        initialization.copy_(self.terms, torch.tensor(terms, dtype=torch.float32))

    def distances(self, shapes: Tensor, wanted: Tensor) -> Tensor:
        # A quadratic form in the terms, so its cost does not grow with the patch.
        sites = torch.cat([shapes.mT, wanted[..., None, :]], -2).flatten(0, -3)
        terms = F.pad(self.terms, (0, 1), value=-1)
        products = (terms[:, :, None] * terms[:, None]).flatten(1)
        squares = product((sites @ sites.mT).flatten(1), products)
        return squares.view(*wanted.shape[:-1], -1)
