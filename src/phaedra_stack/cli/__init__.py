"""The `phaedra` command."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from phaedra_stack.cli.parser import parse_arguments
from phaedra_stack.cli.spelling import with_flags

REFUSED, INTERRUPTED = 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    # Read by transformers when it loads. Its notices say nothing of the user's work.
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if argv is None:
        spare_the_collector()
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            options = parse_arguments(sys.argv[1:] if argv is None else argv)
            from phaedra_stack.cli import commands

            commands.run(**vars(options))
        except KeyboardInterrupt as interrupt:
            print("Interrupted.", *map(with_flags, interrupt.args), file=sys.stderr)
            return INTERRUPTED
        except OSError as error:
            print(
                f"error: {error}. Check the path, its permissions and the free space.",
                file=sys.stderr,
            )
            return REFUSED
        except ValueError as error:
            # By module, since importing each package's error would load torch for every command.
            if not type(error).__module__.startswith("phaedra_"):
                raise
            print(f"error: {with_flags(error)}", file=sys.stderr)
            return REFUSED
    return 0


def spare_the_collector() -> None:
    """Importing torch makes objects that never die, and sweeping them is a fifth of a short run.

    Only for a process that is ours: full sweeps become rare, and there is none at its exit.
    """
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    from phaedra_data.core.progress import is_first_process

    if is_first_process():
        print(f"warning: {with_flags(message)}", file=sys.stderr)
