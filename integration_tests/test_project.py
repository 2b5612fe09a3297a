import inspect
import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from help_text import usage

import phaedra_stack as ps
from phaedra_data.simulate import FAMILIES
from phaedra_stack.api.inputs import READING
from phaedra_stack.cli.parser import COMMANDS, parse_arguments
from scripts.benchmarks.regenerate import filled

ROOT = Path(__file__).parents[1]
MEMBERS = sorted((ROOT / "packages").glob("phaedra-*"))


def project(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]


def test_the_root_requires_what_the_members_do():
    theirs = {need for member in MEMBERS for need in project(member)["dependencies"]}
    assert theirs - {"phaedra-tokenizer"} <= set(project(ROOT)["dependencies"])
    extras = project(ROOT / "packages/phaedra-data")["optional-dependencies"]
    assert extras.items() <= project(ROOT)["optional-dependencies"].items()


def test_help_names_every_family(monkeypatch):
    monkeypatch.setenv("COLUMNS", "10000")
    assert set(FAMILIES) <= set(re.findall(r"[\w-]+", usage("simulate")))


@pytest.mark.parametrize("command", COMMANDS)
def test_each_flag_is_a_keyword_of_the_commands_function(command):
    taken = set(inspect.signature(getattr(ps, command.replace("-", "_"))).parameters)
    keywords = taken | set(READING) if "reading" in taken else taken
    flags = set(re.findall(r"--[\w-]+", usage(command).partition("\n\n")[0]))
    assert flags <= {f"--{k.strip('_').replace('_', '-')}" for k in keywords}


def test_help_loads_no_heavy_library():
    check = "import sys, phaedra_stack.cli; sys.exit(bool({'numpy', 'torch'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


PAGES = ["README.md", *sorted(f"docs/{p.name}" for p in ROOT.glob("docs/*.md"))]


def test_the_manuals_tables_are_those_of_the_results_file():
    results = json.loads((ROOT / "docs/results.json").read_text())
    for page in PAGES:
        assert filled(text := (ROOT / page).read_text(), results) == text


@pytest.mark.parametrize(
    "page", [pytest.param(p, marks=[pytest.mark.slow] * ("export" in p)) for p in PAGES]
)
def test_the_manuals_examples_run(page, trained, phaedra):
    """They name the files that the `trained` folder has."""
    shutil.copytree(trained, ".", dirs_exist_ok=True)
    text, variables = (ROOT / page).read_text(), {}
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example, variables)
    for command in re.findall(
        r"^(?:accelerate .* -m phaedra_stack|phaedra) (.*)", text, re.MULTILINE
    ):
        assert parse_arguments(shlex.split(command, comments=True)).command == command.split()[0]
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert ((ROOT / page).parent / link).exists()
