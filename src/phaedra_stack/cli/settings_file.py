"""`--config FILE.yaml`: a training command's flags, written as keys."""

import difflib
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from phaedra_stack.errors import UsageError

_RIVALS = ({"minutes", "steps"}, {"preset", "from"})
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class _TextLoader(yaml.BaseLoader):
    """Leaves values as text for the flags to parse: YAML reads 1e-4 as a word, and 010 as 8."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        keys = [str(key.value).lower().replace("_", "-") for key, _ in node.value]
        if twice := [key for key in keys if keys.count(key) > 1]:
            raise yaml.YAMLError(f"{twice[0]} is given twice")
        return super().construct_mapping(node, deep)


def read_settings(file: Path) -> dict[str, Any]:
    try:
        table = yaml.load(file.read_bytes(), _TextLoader)
    except yaml.YAMLError as error:
        cause = " ".join(str(error).split())
        raise UsageError(f"{file} is not valid YAML ({cause}). Correct it.") from None
    return _keyed({} if table is None else table, file)


def _keyed(table: Any, file: Path) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise UsageError(
            f"{file} holds {table!r:.60} where keys belong. Write lines like  steps: 100"
        )
    return {key.lower().replace("_", "-").lstrip("-"): value for key, value in table.items()}


def parse_with_file(parser: ArgumentParser, typed: Sequence[str], file: Path) -> Namespace:
    """A typed flag replaces the file's. Each of the file's `sources` is parsed as a command is."""
    table = read_settings(file)
    entries = table.pop("sources", None) if parser.get_default("sources") is not None else None
    options = _parse(parser, table, typed, file)
    for entry in [] if entries is None else entries if isinstance(entries, list) else [entries]:
        own = _keyed({"files": entry} if isinstance(entry, str) else entry, file)
        weight = own.pop("weight", None)
        _check_keys(own, [*options.source_keys, "weight"], file)
        source = _parse(parser, table | own, typed, file)
        try:
            source.weight = None if weight is None else float(weight)
        except (TypeError, ValueError):
            raise UsageError(f"{file} has the weight {weight!r}. Give a number.") from None
        if source.files != _parse(parser, own, [], file).files or options.files:
            raise UsageError(f"{file} lists sources, each with its files. Name no other files.")
        options.sources = [*options.sources, source]
    return options


def _parse(
    parser: ArgumentParser, table: dict[str, Any], typed: Sequence[str], file: Path
) -> Namespace:
    actions = {
        (action.option_strings or [action.dest])[-1].lstrip("-"): action
        for action in parser._actions
        if action.dest not in ("help", "config")
    }
    _check_keys(table, list(actions), file)
    replaced = {word.partition("=")[0][2:] for word in typed if word.startswith("--")}
    replaced = replaced.union(*(rivals for rivals in _RIVALS if rivals & replaced))
    flags, inputs = [], {}
    for key, value in table.items():
        if key in replaced:
            continue
        words, action = _words(key, value, file), actions[key]
        if not action.option_strings:
            inputs[key] = words
        elif action.nargs == 0:
            if (switch := _SWITCHES.get(",".join(words).lower())) is None:
                raise UsageError(f"{file} has {key}: {value}. Write true or false.")
            flags += [f"--{key}"] * switch
        elif isinstance(action.default, list):
            flags += [f"--{key}={word}" for word in words]
        else:
            flags.append(f"--{key}={','.join(words)}")
    options = parser.parse_args([*flags, *typed])
    for key, words in inputs.items():
        setattr(options, key, getattr(options, key) or words)
    return options


def _check_keys(table: dict[str, Any], known: Sequence[str], file: Path) -> None:
    for key in (key for key in table if key not in known):
        close = difflib.get_close_matches(key, known, 1)
        remedy = f"Did you mean {close[0]}?" if close else f"Use: {', '.join(known)}."
        raise UsageError(f"{file} has the unknown key {key.replace('-', '_')!r}. {remedy}")


def _words(key: str, value: Any, file: Path) -> list[str]:
    """A mapping such as `level: [500, 850]` becomes `level=500,850`."""
    if isinstance(value, dict):
        return [f"{name}={','.join(_words(key, own, file))}" for name, own in value.items()]
    words = value if isinstance(value, list) else [value]
    if not all(isinstance(word, str) and word not in ("", "~", "null") for word in words):
        raise UsageError(f"{file} has {key} without a plain value. Give one, or remove the key.")
    return words
