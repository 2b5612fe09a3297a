"""Values as people type them: on the command line, in a settings file or as a keyword."""

from collections.abc import Sequence

SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def as_names(names: str | Sequence[str]) -> list[str]:
    """From "a, b", or from a list."""
    words = names.split(",") if isinstance(names, str) else names
    return [word.strip() for word in words if word.strip()]


def periodic_axes(text: str) -> bool | list[str]:
    return (SWITCHES | {"all": True, "none": False}).get(text.lower(), as_names(text))


def assignments(words: Sequence[str]) -> dict[str, str]:
    """From NAME=VALUE. The values of a name that comes twice are joined."""
    found: dict[str, str] = {}
    for word in words:
        name, _, value = (part.strip() for part in word.partition("="))
        if not (name and value):
            raise ValueError(word)
        found[name] = f"{found[name]},{value}" if name in found else value
    return found
