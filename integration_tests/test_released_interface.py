"""A call that worked with a release still binds, and to the same parameters."""

import inspect
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import pytest

import phaedra_stack as ps
from phaedra_stack.aliases import MOVED
from phaedra_stack.api.inputs import READING
from phaedra_stack.cli.parser import COMMANDS
from record_interface import flags_of, parameter_words

RECORDS = sorted(Path(__file__).with_name("released").glob("*.txt"))


def still_takes(old, new):
    def positional(words):
        return [word.rstrip("=") for word in words[: [*words, "*"].index("*")]]

    lost = {word.rstrip("=") for word in old} - {word.rstrip("=") for word in new} - {"*"}
    newly_required = {word for word in new if not word.endswith("=")} - {*old, "*"}
    moved = positional(new)[: len(positional(old))] != positional(old)
    return not (lost or newly_required or moved)


@pytest.mark.parametrize(
    ("new", "fine"),
    [("a= b= c= * d=", True), ("b= a", False), ("a b * c=", False), ("a b=", False)],
)
def test_what_counts_as_a_break(new, fine):
    assert still_takes(["a", "b=", "*", "c="], new.split()) == fine


@pytest.mark.parametrize("record", RECORDS, ids=lambda path: path.stem)
def test_every_released_name_and_flag_is_kept(record):
    broken = []
    for name, *words in map(str.split, record.read_text().splitlines()):
        if name == "phaedra":
            broken += [(words[0], flag) for flag in set(words[1:]) - set(flags_of(words[0]))]
        elif not still_takes(words, parameter_words(resolve_name(name))):
            broken.append(name)
    assert not broken


def test_an_old_path_gives_the_moved_module():
    for old, new in MOVED.items():
        assert import_module(f"phaedra_stack.{old}") is import_module(f"phaedra_stack.{new}")


@pytest.mark.parametrize("command", COMMANDS)
def test_each_flag_is_a_keyword_of_the_commands_function(command):
    taken = set(inspect.signature(getattr(ps, command.replace("-", "_"))).parameters)
    keywords = taken | set(READING) if "reading" in taken else taken
    assert set(flags_of(command)) <= {f"--{k.strip('_').replace('_', '-')}" for k in keywords}
