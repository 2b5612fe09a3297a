"""The climatology that a model is scored beside, and the damped persistence that goes with it."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from phaedra_data import DataWarning, Description, Source
from phaedra_data.core.calendar_fields import year_seconds
from phaedra_data.core.progress import progress
from phaedra_stack.evaluation.comparison import CLIMATOLOGY, DAMPED, SEASONAL
from phaedra_stack.forecasting.forecaster import Forecaster
from phaedra_stack.surrogate.source import TrainedSource
from phaedra_stack.training_data.climatology import Climatology, Frames, frame_times, is_dated

# The seasonal means of a user's files take six bytes a value while they are made.
MOST_VALUES = 2**28


def climatology_of(source: Source, wanted: Description) -> Climatology:
    """Of every frame of `source`, with the names, units and grid of `wanted`."""
    source = source.in_units_of(wanted)
    known, places = source.description, list(source.frames())
    names, orientation = wanted.align(known, "The climatology")

    def read(numbers: Sequence[int]) -> Iterator[np.ndarray]:
        for number in progress("Averaging", len(numbers), numbers, unit="frame"):
            trajectory, frame = places[number]
            yield orientation.apply(np.stack([source.field(trajectory, frame, n) for n in names]))

    runs = range(len(known.lengths))
    follows = [~np.isin(range(known.lengths[i]), [0, *known.breaks(i)]) for i in runs]
    times = np.concatenate([frame_times(known, i) for i in runs])
    order = times, np.repeat(runs, known.lengths), np.concatenate(follows)
    frames = Frames(known, wanted.channel_names, wanted.grid.size, read, *order)
    return Climatology.of(frames, MOST_VALUES)


class Baselines:
    """Takes the climatology from `files`, or else from the model, and never from `scored`."""

    def __init__(
        self, forecaster: Forecaster, predicted: Description, scored: Source, files: Source | None
    ) -> None:
        self.forecaster, self.scored = forecaster, scored.description
        self.given = files and climatology_of(files, predicted)
        self.year = year_seconds(self.scored) if is_dated(self.scored) else None
        self.frame_count, self.unmatched_dates = 0, False

    def estimates(
        self,
        trained: TrainedSource,
        name: str,
        place: tuple[int, int],
        start: tuple[int, np.ndarray] | None = None,
    ) -> dict[str, np.ndarray]:
        """Each baseline's field at a trajectory and frame.

        Args:
            trained: The model's source that the trajectory is like.
            start: Of a forecast, the number of the last frame that it saw, and that field.
        """
        if (climatology := self.given or self._saved(trained)) is None:
            return {}
        self.frame_count, times = climatology.frame_count, frame_times(self.scored, place[0])
        found, now = {CLIMATOLOGY: climatology.mean(name)}, times[place[1]]
        if self.year and len(climatology.sizes):
            found[SEASONAL] = climatology.seasonal(name, now, self.year)
        if self.year:
            self.unmatched_dates |= bool(np.isnan(found.get(SEASONAL, np.nan)).all())
        if start and not np.isnan(climatology.autocorrelations).any():
            then, field = times[start[0]], start[1]
            # Frames without times are numbered, and lie one time step apart.
            lead = (now - then) * (1 if self.scored.time_step else climatology.time_step)
            anomaly = field - climatology.expected(name, then, self.year)
            kept = climatology.damping(name, lead) * anomaly
            damped = climatology.expected(name, now, self.year) + kept
            found[DAMPED] = np.where(np.isnan(damped), field, damped)
        return found

    def _saved(self, trained: TrainedSource) -> Climatology | None:
        if (record := self.forecaster.training_data) is None:
            return None
        sources = zip(self.forecaster.sources, record.climatologies, strict=True)
        place = trained.layout, trained.description.grid.size
        return next(
            (one for s, one in sources if (s.layout, s.description.grid.size) == place), None
        )

    def warn(self) -> None:
        if self.given and self.unmatched_dates:
            message = (
                "The climatology has no data for the season or hour of some scored frames, so the "
                "seasonal scores leave those out. Give $climatology dated files that cover them."
            )
            warnings.warn(DataWarning(message, climatology=...), stacklevel=3)
