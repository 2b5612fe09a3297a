"""What `statistics` can name: a file, a token store, a surrogate, or a PDEgym set."""

from collections.abc import Mapping
from pathlib import Path

from phaedra_data import Description
from phaedra_data.core.description import DESCRIPTION_FILE, Statistics
from phaedra_data.core.names import find
from phaedra_data.ingest.paths import local_path
from phaedra_data.statistics.published import PDEGYM_STATISTICS, checked_moments, read_statistics
from phaedra_stack.errors import UsageError

StatisticsLike = str | Path | Mapping[str, tuple[float, float]]


def load_statistics(given: StatisticsLike) -> Statistics:
    if isinstance(given, Mapping):
        return {name: checked_moments(name, *pair) for name, pair in given.items()}
    path = local_path(given)
    if path.is_file():
        return read_statistics(path)
    if (path / DESCRIPTION_FILE).is_file():
        return Description.load(path).statistics
    if name := find(str(given), PDEGYM_STATISTICS):
        return PDEGYM_STATISTICS[name]
    raise UsageError(
        f"There are no statistics at {given}. Name a JSON or YAML file, a token store, a "
        f"surrogate's folder, or one of: {', '.join(PDEGYM_STATISTICS)}."
    )
