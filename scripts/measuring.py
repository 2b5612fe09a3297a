"""What the benchmarks share: a process's time and peak memory, and Markdown tables."""

import io
import json
import os
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

ROOT = Path(__file__).parents[1]
RELEASE = "b98613f"


def released_checkout(out: Path) -> Path:
    """The last release's files, which are unpacked from git once."""
    if not (folder := out.resolve() / RELEASE).exists():
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return folder


def environment_of(checkout: Path) -> dict[str, str]:
    """That of a process which imports the checkout's packages, and today's scripts."""
    paths = [checkout / "src", *checkout.glob("packages/*/src"), ROOT]
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    output: str
    cpu_seconds: float


# A child's peak memory starts at its parent's, so a small process in between does the measuring.
_LAUNCHER = """
import json, resource, subprocess, sys, time
started = time.perf_counter()
job = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True)
seconds, usage = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
gigabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
json.dump([seconds, gigabytes, job.stdout, usage.ru_utime + usage.ru_stime], sys.stdout)
sys.exit(job.returncode != 0)
"""


def run_python(*arguments: object) -> Cost:
    """Runs a fresh interpreter, so that its peak memory is the job's own."""
    words = list(map(str, arguments))
    command = [sys.executable, "-c", _LAUNCHER, sys.executable, *words]
    launcher = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if launcher.returncode:
        raise SystemExit(f"Failed: python {' '.join(words)}")
    return Cost(*json.loads(launcher.stdout))


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return median(times)


def least_seconds(
    works: Sequence[Callable[[], object]],
    rounds: int,
    clock: Callable[[], float] = time.process_time,
) -> list[float]:
    """The best time of each. They take turns, so that a busy spell of the machine hits them all."""
    times = [[] for _ in works]
    for _ in range(rounds):
        for work, own in zip(works, times, strict=True):
            started = clock()
            work()
            own.append(clock() - started)
    return list(map(min, times))


def onnx_rollout(file: object, frames: Any, steps: int, threads: int = 1) -> Callable[[], None]:
    """Gives a function that takes `steps` steps of an exported model that reads one frame."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(file, options)

    def run() -> None:
        state = frames
        for _ in range(steps):
            state = session.run(None, {"frames": state})[0][:, None]

    return run


def print_row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells) + " |",
        flush=True,
    )


def print_header(titles: Sequence[str]) -> None:
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")
