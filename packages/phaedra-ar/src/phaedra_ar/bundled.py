"""The surrogates that come with phaedra-stack, if that is installed."""

from importlib.util import find_spec
from pathlib import Path


def bundled_folders() -> dict[str, Path]:
    package = find_spec("phaedra_stack")
    folders = package.submodule_search_locations if package else None
    configs = (
        file for folder in folders or () for file in Path(folder).glob("weights/*/config.json")
    )
    return {file.parent.name: file.parent for file in sorted(configs)}
