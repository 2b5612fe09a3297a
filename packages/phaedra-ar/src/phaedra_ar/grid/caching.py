"""Keeps what a step derives from its weights, for as long as those stay as they are.

On small grids, deriving it anew takes a good part of each step.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, wraps
from typing import Any, TypeVar

import torch

Result = TypeVar("Result")
Cache = dict[Callable[..., Any], Callable[..., Any]]
# Results of one function. A deep network has one for each of its blocks.
_MOST_RESULTS = 64
_ACTIVE: ContextVar[Cache | None] = ContextVar("cache", default=None)


@contextmanager
def caching(cache: Cache) -> Iterator[None]:
    """`derived` functions keep their results in `cache`. Drop it when a weight changes."""
    token = _ACTIVE.set(cache)
    try:
        yield
    finally:
        _ACTIVE.reset(token)


def is_caching() -> bool:
    return not torch.is_grad_enabled() and _ACTIVE.get() is not None


def derived(function: Callable[..., Result]) -> Callable[..., Result]:
    """Caches a function inside `caching`, without gradients. Tensors count by their identity."""

    @wraps(function)
    def cached(*arguments: Any) -> Result:
        if torch.is_grad_enabled() or (cache := _ACTIVE.get()) is None:
            return function(*arguments)
        if function not in cache:
            cache[function] = lru_cache(_MOST_RESULTS)(function)
        return cache[function](*arguments)

    return cached
