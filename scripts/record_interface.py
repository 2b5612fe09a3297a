"""Prints what programs can lean on: python scripts/record_interface.py > FILE

Run it at each release, into integration_tests/released/VERSION.txt. A line is either a command
with its flags, or a name with its parameters: `=` marks those with a default, and those after
`*` are keywords only.
"""

import inspect
import re
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from importlib import import_module
from io import StringIO

from phaedra_stack.cli.parser import parse_arguments

PACKAGES = (
    "phaedra_ar",
    "phaedra_data",
    "phaedra_data.metrics",
    "phaedra_data.simulate",
    "phaedra_stack",
    "phaedra_tokenizer",
)


def parameter_words(thing: object) -> list[str]:
    positional, keywords = [], []
    with suppress(TypeError, ValueError):
        for name, parameter in inspect.signature(thing).parameters.items():
            word = name if parameter.default is parameter.empty else f"{name}="
            if parameter.kind is parameter.KEYWORD_ONLY:
                keywords.append(word)
            elif parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
                positional.append(word)
    return [*positional, "*", *keywords] if keywords else positional


def usage(*command: str) -> str:
    with redirect_stdout(StringIO()) as text, suppress(SystemExit):
        parse_arguments([*command, "--help"])
    return text.getvalue()


def flags_of(command: str) -> list[str]:
    synopsis = usage(command).partition("\n\n")[0]
    return sorted(set(re.findall(r"--[\w-]+", synopsis)))


def _is_ours(thing: object) -> bool:
    return str(getattr(thing, "__module__", "")).startswith("phaedra_")


def _exports(package: str) -> Iterator[tuple[str, object]]:
    module = import_module(package)
    for name in module.__all__:
        thing = getattr(module, name)
        yield f"{package}:{name}", thing
        if _is_ours(thing) and hasattr(import_module(thing.__module__), name):
            yield f"{thing.__module__}:{name}", thing
        for base in inspect.getmro(thing) if inspect.isclass(thing) else ():
            members = [m for m in vars(base) if not m.startswith("_")] if _is_ours(base) else []
            yield from ((f"{package}:{name}.{m}", getattr(thing, m)) for m in members)


if __name__ == "__main__":
    exports = dict(pair for package in PACKAGES for pair in _exports(package))
    for path in sorted(exports):
        print(path, *parameter_words(exports[path]))
    for command in re.findall(r"^ {4}([\w-]+)", usage(), re.MULTILINE):
        print("phaedra", command, *flags_of(command))
