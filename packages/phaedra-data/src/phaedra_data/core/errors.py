"""What the data package raises and warns, and how a message names the option that mends it."""

import re
from collections.abc import Callable
from typing import Any, Self

Spelling = Callable[[str, Any], str]


def as_keyword(name: str, value: Any) -> str:
    return f"`{name}`" if value is ... else f"{name}={value!r}"


class Advice:
    """A message in which `$name` stands for an option, which each interface spells its own way.

    `Advice("Pass $stride.", stride=2)` reads "Pass stride=2." in Python. The value `...` names an
    option without suggesting a value, and reads "Pass `stride`."
    """

    def __init__(self, message: str = "", /, **options: Any) -> None:
        self.message, self.options = message, options

    def spelled(self, spelling: Spelling) -> str:
        def spell(found: re.Match[str]) -> str:
            name = found[1]
            return spelling(name, self.options[name]) if name in self.options else found[0]

        return re.sub(r"\$(\w+)", spell, self.message)

    def prefixed(self, place: str) -> Self:
        return type(self)(f"{place}: {self.message}", **self.options)

    def followed_by(self, *others: str) -> Self:
        """The messages in a row. Where several suggest a value for one option, the first stays."""
        advised: list[Advice] = [self, *(o if isinstance(o, Advice) else Advice(o) for o in others)]
        options = {name: value for one in reversed(advised) for name, value in one.options.items()}
        return type(self)("".join(one.message for one in advised), **options)

    def __str__(self) -> str:
        return self.spelled(as_keyword)


class Remark(Advice, str):
    """Advice that is shown and not raised. As text it spells its options as Python does."""

    def __new__(cls, message: str = "", /, **options: Any) -> Self:
        return super().__new__(cls, str(Advice(message, **options)))

    def __getnewargs_ex__(self) -> tuple[tuple[str], dict[str, Any]]:
        return (self.message,), self.options


class RoutineRemark(Remark):
    """A remark on what nobody would expect otherwise, which only a full account shows."""


class PhaedraError(ValueError):
    """The base of `DataError`, `TokenizerError`, `SurrogateError` and `UsageError`."""


class DataError(Advice, PhaedraError):
    """Data that is refused. The message gives the cause and the remedy."""


class DataWarning(Advice, UserWarning):
    """Data that is read, but probably not what its owner expects."""
