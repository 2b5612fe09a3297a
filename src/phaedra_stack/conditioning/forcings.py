"""The values of a model's forcing series at each frame of some data."""

from collections.abc import Sequence

import numpy as np

from phaedra_data import Description
from phaedra_data.core.forcings import forcing_values
from phaedra_stack.conditioning.parameters import CHANGE, FORCING
from phaedra_stack.errors import UsageError


def series_in(parameters: Sequence[str]) -> list[str]:
    """The forcing series behind these conditions."""
    changes = {name + CHANGE for name in parameters}
    chosen = (name for name in parameters if name.startswith(FORCING) and name not in changes)
    return [name.removeprefix(FORCING) for name in chosen]


class Forcings:
    """Reads the conditions `names` of a model that was trained on data `like` this."""

    def __init__(self, names: Sequence[str], description: Description, like: Description) -> None:
        self.names, self.tables = [name for name in names if name.startswith(FORCING)], {}
        for series in series_in(names):
            values = self.tables[FORCING + series] = forcing_values(description, series, like)
            self.tables[FORCING + series + CHANGE] = np.diff(values, prepend=values[:, :1])

    def at(self, places: Sequence[tuple[int, int]]) -> np.ndarray:
        """[places, names], for each trajectory and frame."""
        values = np.array([[self.tables[name][place] for name in self.names] for place in places])
        for row, column in np.argwhere(~np.isfinite(values))[:1]:
            trajectory, frame = places[row]
            raise UsageError(
                f"The forcing {self.names[column].removeprefix(FORCING)} has no value at frame "
                f"{frame} of trajectory {trajectory}. Fill the gaps in its series."
            )
        return values
