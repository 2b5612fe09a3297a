"""A training function's keywords, written as the keys of a YAML file."""

import difflib
import inspect
from collections.abc import Callable, Collection, Mapping
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import yaml

from phaedra_stack.api.inputs import READING, as_list
from phaedra_stack.errors import UsageError
from phaedra_stack.words import SWITCHES, as_names, assignments, periodic_axes

Keywords = ParamSpec("Keywords")
Result = TypeVar("Result")

# What each entry under `sources` may set.
SOURCE_KEYS = ("files", *READING, "statistics", "weight")
_RIVALS = ({"minutes", "steps"}, {"preset", "from_"})
_ONLY_IN_PYTHON = ("config", "callbacks", "reading")


def _switch(words: list[str]) -> bool:
    return SWITCHES[",".join(words).lower()]


def _names(words: list[str]) -> list[str]:
    return as_names(",".join(words))


# How the keys that are not plain text are read, and what to write if that fails.
_READERS: list[tuple[Callable[[list[str]], Any], str, str]] = [
    (lambda w: float(",".join(w)), "Give a number", "minutes learning_rate context_noise weight"),
    (
        lambda w: int(",".join(w)),
        "Give a whole number",
        "steps batch_size save_steps seed context stride rank",
    ),
    (_switch, "Write true or false", "resume compile overwrite symmetries"),
    (_names, "", "variables dims parameters non_negative vectors given conserve"),
    (list, "", "files stores"),
    (lambda w: ",".join(w).lower(), "", "join mixed_precision report_to task network"),
    (lambda w: periodic_axes(",".join(w)), "", "periodic"),
    (assignments, "Write axis: values", "select"),
    (assignments, "Write variable: low:high", "bounds"),
    (lambda w: assignments(_names(w)), "Write old: new", "rename"),
]


class _TextLoader(yaml.BaseLoader):
    """Leaves values as text for their keys to parse: YAML reads 1e-4 as a word, and 010 as 8."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        keys = [_keyword(str(key.value)) for key, _ in node.value]
        if twice := [key for key in keys if keys.count(key) > 1]:
            raise yaml.YAMLError(f"{twice[0]} is given twice")
        return super().construct_mapping(node, deep)


def takes_settings_file(function: Callable[Keywords, Result]) -> Callable[Keywords, Result]:
    """Fills in the keywords that a call leaves out from the file that its `config` names."""

    @wraps(function)
    def filled(*args: Keywords.args, **kwargs: Keywords.kwargs) -> Result:
        given = inspect.signature(function).bind(*args, **kwargs).arguments
        given |= given.pop("reading", {})
        if given.get("config") is None:
            return function(*args, **kwargs)
        complete: Any = function
        return complete(**with_settings_file(Path(given["config"]), function, given))

    return filled


def with_settings_file(
    file: Path, function: Callable[..., Any], given: Mapping[str, Any]
) -> dict[str, Any]:
    """A keyword that is `given` replaces the file's, also in each of its `sources`."""
    taken = list(inspect.signature(function).parameters)
    known = [key for key in taken if key not in _ONLY_IN_PYTHON]
    known += ["files", *READING] if "sources" in taken else []
    table = _keyed(_load(file), known, file)
    entries = as_list(table.pop("sources", None))
    given = {key: value for key, value in given.items() if value is not None}
    replaced = set(given).union(*(rivals for rivals in _RIVALS if rivals & set(given)))
    keywords = _values(table, replaced, file)
    if entries and ("files" in keywords or "sources" in given):
        raise UsageError(f"{file} lists sources, each with its files. Name no other files.")
    if entries:
        keywords["sources"] = [_source(entry, replaced, file) for entry in entries]
    elif "files" in keywords:
        keywords["sources"] = keywords.pop("files")
    return keywords | given


def _load(file: Path) -> Any:
    try:
        table = yaml.load(file.read_bytes(), _TextLoader)
    except yaml.YAMLError as error:
        cause = " ".join(str(error).split())
        raise UsageError(f"{file} is not valid YAML ({cause}). Correct it.") from None
    return {} if table is None else table


def _source(entry: Any, replaced: Collection[str], file: Path) -> dict[str, Any]:
    table = _keyed({"files": entry} if isinstance(entry, str) else entry, SOURCE_KEYS, file)
    if "files" not in table:
        raise UsageError(f"{file} has a source without files. Add them.")
    return _values(table, replaced, file)


def _keyword(key: str) -> str:
    name = key.lower().replace("-", "_").strip("_")
    return "from_" if name == "from" else name


def _keyed(table: Any, known: Collection[str], file: Path) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise UsageError(
            f"{file} holds {table!r:.60} where keys belong. Write lines like  steps: 100"
        )
    spelled = [key.strip("_").replace("_", "-") for key in known]
    for key in (_keyword(key) for key in table if _keyword(key) not in known):
        close = difflib.get_close_matches(key.replace("_", "-"), spelled, 1)
        remedy = f"Did you mean {close[0]}?" if close else f"Use: {', '.join(spelled)}."
        raise UsageError(f"{file} has the unknown key {key!r}. {remedy}")
    return {_keyword(key): value for key, value in table.items()}


def _values(table: Mapping[str, Any], replaced: Collection[str], file: Path) -> dict[str, Any]:
    return {key: _value(key, text, file) for key, text in table.items() if key not in replaced}


def _value(key: str, text: Any, file: Path) -> Any:
    words = _words(key, text, file)
    for read, remedy, keys in _READERS:
        if key in keys.split():
            try:
                return read(words)
            except (KeyError, ValueError):
                raise UsageError(f"{file} has {key}: {text}. {remedy}.") from None
    return ",".join(words)


def _words(key: str, value: Any, file: Path) -> list[str]:
    """A mapping such as `level: [500, 850]` becomes `level=500,850`."""
    if isinstance(value, dict):
        return [f"{name}={','.join(_words(key, inner, file))}" for name, inner in value.items()]
    words = value if isinstance(value, list) else [value]
    if not all(isinstance(word, str) and word not in ("", "~", "null") for word in words):
        raise UsageError(f"{file} has {key} without a plain value. Give one, or remove the key.")
    return words
