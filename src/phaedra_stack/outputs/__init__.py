"""Decides what may be replaced, for every command and function.

An output appears whole or not at all, and one run at a time writes it. Nothing is replaced unless
the caller says `overwrite`; then only the named file, or the files that an earlier output lists;
and never an input.
"""

from phaedra_stack.outputs.fields import new_fields
from phaedra_stack.outputs.files import check_file, new_file, new_files
from phaedra_stack.outputs.folders import (
    check_folder,
    claimed_folder,
    explaining_failed_writes,
    follow_umask,
    remove,
    remove_empty,
    replace_contents,
    restart_advice,
)
from phaedra_stack.outputs.listings import DEMO, MODEL, STORE, UNFINISHED_STORE, FolderKind
from phaedra_stack.outputs.locks import locked

__all__ = [
    "DEMO",
    "MODEL",
    "STORE",
    "UNFINISHED_STORE",
    "FolderKind",
    "check_file",
    "check_folder",
    "claimed_folder",
    "explaining_failed_writes",
    "follow_umask",
    "locked",
    "new_fields",
    "new_file",
    "new_files",
    "remove",
    "remove_empty",
    "replace_contents",
    "restart_advice",
]
