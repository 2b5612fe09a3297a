"""Gives each small job one core. A 128x128 field is too little work to split among several."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from threading import Barrier
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")
# Past this, the threads only wait for Python's lock.
MAX_WORKERS = 8


def one_core_each(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Uses as many cores as torch would. The arithmetic is that of one thread, however many run."""
    if (threads := torch.get_num_threads()) == 1:
        return [work(item) for item in items]
    return list(_pool(threads, os.getpid()).map(work, items))


@lru_cache(maxsize=1)
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """`process` is in the key because a forked child inherits the pool without its threads."""
    workers = min(threads, MAX_WORKERS)
    pool, all_started = ThreadPoolExecutor(workers), Barrier(workers)

    def settle(_: int) -> None:
        # The first call makes torch set up this thread, which would otherwise undo the second.
        torch.get_num_threads()
        torch.set_num_threads(1)
        all_started.wait()

    list(pool.map(settle, range(workers)))
    # Each thread has its own count, but the last one that was set is the default of new threads.
    torch.set_num_threads(threads)
    return pool
