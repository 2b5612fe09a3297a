"""One run at a time on each output."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from phaedra_stack.errors import UsageError


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Refuses at once if another run holds `path`. The system frees a killed run's lock.

    Meanwhile SIGTERM unwinds the stack, so that drafts are removed. Folders that were made on the
    way to `path`, and stayed empty, go at the end.
    """
    place = path.resolve()
    new_folders = [folder for folder in (place, *place.parents) if not folder.exists()]
    # A mounted volume is often the only folder that its user may write to.
    inside = place.is_dir() and not os.access(place.parent, os.W_OK)
    file = (place if inside else place.parent) / f".{place.name}.phaedra-lock"
    with ExitStack() as stack:
        stack.enter_context(_unwinding_on_sigterm())
        for folder in reversed(new_folders):
            stack.callback(_quietly, folder.rmdir)
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            stack.enter_context(FileLock(file, timeout=0))
        except Timeout:
            raise UsageError(
                f"Another run is writing {path}. Wait for it to end, or choose another name."
            ) from None
        stack.callback(_quietly, file.unlink)
        yield


def _quietly(removal: Any) -> None:
    with suppress(OSError):
        removal()


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """A handler that the program has set for itself stays."""

    def stop(number: int, _: Any) -> None:
        raise SystemExit(128 + number)

    on_main_thread = threading.current_thread() is threading.main_thread()
    if not on_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
