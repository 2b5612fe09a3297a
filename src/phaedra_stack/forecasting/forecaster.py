"""A trained surrogate in use: fields in, fields out."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import psutil
import xarray as xr

from phaedra_data import Description, Source, open_source
from phaedra_data.core.names import listing
from phaedra_data.export.writer import Field, axis_sizes, to_xarray
from phaedra_data.ingest.opening import SourceLike
from phaedra_stack import outputs
from phaedra_stack.errors import UsageError
from phaedra_stack.forecasting.forecast import Forecast
from phaedra_stack.forecasting.prediction import Prediction
from phaedra_stack.forecasting.publishing import push_surrogate
from phaedra_stack.forecasting.regridded import reading_defaults
from phaedra_stack.forecasting.stepper import Stepper
from phaedra_stack.surrogate.saved import TrainedModel

if TYPE_CHECKING:
    from phaedra_stack.training.engine.loop import Summary


class Forecaster(TrainedModel):
    """A trained surrogate. See `TrainedModel` for what it holds.

    Attributes:
        training: How its training went, if `train_ar` has just returned it.
    """

    training: "Summary | None" = None

    def __repr__(self) -> str:
        layout, grid = self.sources[0].layout, self.description.grid
        kind = "drafts fields" if self.drafts else "reads ids"
        lines = {
            "Task": f"{self.task}, from {self.context} frame{'s' * (self.context > 1)}",
            "Predicts": listing(layout.predicted),
            "Given": listing(self.sources[0].given_names),
            "Parameters": ", ".join(
                f"{n} ({self.ranges[n].low:g} to {self.ranges[n].high:g})" for n in self.parameters
            ),
            "Grid": str(grid),
            "Time step": f"{self.description.time_step:g}" if self.description.time_step else "",
            "Sources": listing(source.title for source in self.sources) * (len(self.sources) > 1),
            "Model": f"{self.model.num_parameters():,} weights, {kind}",
            "Warning": self.weakness(self.sources[0]),
        }
        rows = (f"  {title:<12}{text}" for title, text in lines.items() if text)
        return "\n".join([f"Forecaster({self.name!r})", *rows])

    def push_to_hub(self, repo_id: str, license: str | None = None, **options: Any) -> str:
        """Publishes all that a forecast needs, with a card. See `phaedra_stack.push_to_hub`."""
        return push_surrogate(self, repo_id, license, options)

    def example_input(self) -> Source:
        """Uniform fields at the training means: enough frames to try one step of a forecast."""
        known = self.description
        first = known.first_frames(self.context + 1)
        return Source(
            first, lambda _, __, name: np.full(known.grid.size, known.statistics[name].mean)
        )

    def forecast(
        self,
        dataset: Source | SourceLike,
        steps: int | None = None,
        start: int | None = None,
        members: int | None = None,
        seed: int = 0,
        state: str | None = None,
        leads: Sequence[Any] | None = None,
        temperature: float = 1.0,
        top_p: float = 1.0,
    ) -> xr.Dataset:
        """The `steps` frames after frame `start`, on the input's axes and with their valid times.

        Args:
            start: The last context frame: by default the first possible one, and -1 is the newest.
            members: Sample this many forecasts along a `member` axis, in place of the plain one.
            state: What one step hands to the next, `fields` or `tokens`: by default the first.
            leads: The times after the start to forecast for, in place of `steps`: numbers in the
                units of the time axis, or timedeltas.
            temperature, top_p: Shape the members of a model that reads ids, as in transformers.
        """
        options = (start, members, seed, state, leads, temperature, top_p)
        forecast = Forecast(self, self._opened(dataset), steps, *options)
        return _in_memory(forecast.description, forecast.fields())

    def forecast_to_file(
        self,
        dataset: Source | SourceLike,
        steps: int | None,
        out: str | Path,
        overwrite: bool = False,
        **options: Any,
    ) -> None:
        """Takes `forecast`'s options and streams to a file: memory does not grow with the steps."""
        with outputs.new_fields(out, overwrite, [dataset]) as write:
            forecast = Forecast(self, self._opened(dataset), steps, **options)
            write(forecast.description, forecast.fields())

    def predict(
        self, dataset: Source | SourceLike, members: int | None = None, seed: int = 0
    ) -> xr.Dataset:
        """For every frame: a map's variables from their givens, or a fill's without their holes."""
        prediction = Prediction(self, self._opened(dataset), members, seed)
        return _in_memory(prediction.description, prediction.fields())

    def predict_to_file(
        self, dataset: Source | SourceLike, out: str | Path, overwrite: bool = False, **options: Any
    ) -> None:
        """Takes `predict`'s options and streams to a file."""
        with outputs.new_fields(out, overwrite, [dataset]) as write:
            prediction = Prediction(self, self._opened(dataset), **options)
            write(prediction.description, prediction.fields())

    def stepper(self, source: int = 0) -> Stepper:
        """One step for the training source of that number, as a torch module."""
        if not self.drafts:
            raise UsageError(
                "This model rounds to ids at every step, so it has no gradient or export. Train a "
                "new one with $preset, which drafts fields.",
                preset="small",
            )
        self.warn_if_weak(self.sources[source])
        return Stepper(self, self.sources[source])

    def _opened(self, dataset: Source | SourceLike) -> Source:
        if isinstance(dataset, Source):
            return dataset
        return open_source(dataset, parameters=self.parameters, **reading_defaults(self))


def _in_memory(description: Description, fields: Iterable[Field]) -> xr.Dataset:
    sizes, variables = axis_sizes(description), description.variables.values()
    needed = sum(
        np.dtype(v.dtype).itemsize * math.prod(sizes[d] for d in v.dims) for v in variables
    )
    if needed > (free := psutil.virtual_memory().available):
        raise UsageError(
            f"The result would take {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB of memory are "
            "free. Stream it to a file with $out.",
            out=...,
        )
    return to_xarray(description, fields)
