"""The options that a message names, spelled as flags that can be pasted into a shell."""

import shlex
from collections.abc import Mapping
from typing import Any

from phaedra_data.core.errors import Advice


def with_flags(message: object) -> str:
    text = message.spelled(_as_flag) if isinstance(message, Advice) else str(message)
    return " ".join([text, *getattr(message, "__notes__", ())])


def _as_flag(name: str, value: Any) -> str:
    flag = f"--{name.strip('_').replace('_', '-')}"
    if value is True or value is ...:
        return flag
    if isinstance(value, Mapping):
        return " ".join(_as_flag(name, f"{key}={_text(inner)}") for key, inner in value.items())
    return f"{flag} {shlex.quote(_text(value))}"


def _text(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
