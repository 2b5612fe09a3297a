"""What the benchmarks share: a process's time and peak memory, and Markdown tables."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from statistics import median
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    output: str
    cpu_seconds: float


def run_python(*arguments: object) -> Cost:
    """Runs a fresh interpreter, so that its peak memory is the job's own."""
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True
    ) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"Failed: python {' '.join(map(str, arguments))}")
    unit = 1 if sys.platform == "darwin" else 1024
    seconds, cpu_seconds = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    return Cost(seconds, usage.ru_maxrss * unit / 1e9, output, cpu_seconds)


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return median(times)


def print_row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells) + " |",
        flush=True,
    )


def print_header(titles: Sequence[str]) -> None:
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")
