"""A map or a fill, applied to every frame of an input."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from phaedra_ar.batch import Conditions
from phaedra_data import Description, Source
from phaedra_data.core.calendar_fields import valid_times, year_seconds
from phaedra_data.core.progress import progress
from phaedra_data.export.attribution import made_by
from phaedra_data.export.future import with_members
from phaedra_data.export.writer import Field
from phaedra_stack.forecasting.inputs import Frame, MatchedInput
from phaedra_stack.forecasting.regridded import points_for
from phaedra_stack.forecasting.stepping import stepped
from phaedra_stack.surrogate.sampling import Sampling
from phaedra_stack.surrogate.saved import TrainedModel


class Prediction(MatchedInput):
    """A map has holes where all its givens do. A fill keeps known points, and the mask's holes.

    Attributes:
        description: What `fields` yields.
    """

    def __init__(
        self, forecaster: TrainedModel, source: Source, members: int | None = None, seed: int = 0
    ) -> None:
        super().__init__(forecaster, source, "predict", members, seed, Sampling())
        given, names = self.source.description, [channel.name for channel in self.predicted]
        self.year = year_seconds(given) if self.trained.has_clock else None
        if self.task.reads_predicted:
            self.output_names = {name: self.input_names[name] for name in names}
            single = given.only(self.output_names.values())
        else:
            self.output_names = {name: name for name in names}
            single = _on_axes_of(given, self.trained.description.only(names))
            points = points_for(list(single.variables), self.trained.description, given)
            single = replace(single, regridding=points)
        single = made_by(single, forecaster.name)
        self.description = with_members(single, members) if members else single

    def frame(self, trajectory: int, frame: int) -> Frame:
        read = self.channels if self.task.reads_predicted else self.givens
        known = self.read(trajectory, [frame], read)
        trained = self.source_for(trajectory, {c.name: known[:, i] for i, c in enumerate(read)})
        whole = np.zeros((1, len(self.channels), *known.shape[2:]))
        whole[:, : len(read)] = known
        time = valid_times(self.source.description, trajectory)[[frame]] if self.year else None
        values = self.parameters_of(trained, [(trajectory, frame)])
        conditions = Conditions(trained.conditions(values, time, year=self.year))
        seeds = self.member_seeds(trajectory, frame)
        [[members]] = stepped(self, trained, whole[None], iter([conditions]), seeds)
        members = self.task.completed(torch.from_numpy(members), torch.from_numpy(whole)).numpy()
        if self.task.reads_predicted:
            fields = zip(self.predicted, known[0, trained.predicted], strict=True)
            self.alarms.empty |= {channel.name for channel, x in fields if np.isnan(x).all()}
            names = self.output_names.values()
            solid = np.stack([self.source.masked(trajectory, frame, name) for name in names])
            members[:, self.match.orientation.apply(solid)] = np.nan
        return self.as_frame(members)

    def fields(self) -> Iterator[Field]:
        total = sum(self.source.description.lengths)
        for trajectory, frame in progress("Predicting", total, self.source.frames(), unit="frame"):
            yield from self.written(
                self.frame(trajectory, frame), trajectory, frame, self.output_names
            )
        self.warn()


def _on_axes_of(given: Description, predicted: Description) -> Description:
    """The `predicted` variables, with their levels, on the samples, times and grid of `given`."""
    levels = {dim for channel in predicted.channels for dim in channel.index}
    outer = (*given.samples, *filter(None, [given.time_dim]))
    some_field = given.variables[given.channels[0].variable]
    space = tuple(dim for dim in some_field.dims if dim in given.grid.dims)
    variables = {
        name: replace(old, dims=(*outer, *(dim for dim in old.dims if dim in levels), *space))
        for name, old in predicted.variables.items()
    }
    of_levels = {
        dim: predicted.coordinates[dim].variable
        for dim in levels & set(predicted.coordinates.coords)
    }
    coordinates = given.coordinates.drop_dims(levels, errors="ignore").assign_coords(of_levels)
    return replace(
        given, variables=variables, channels=predicted.channels, masks=(), coordinates=coordinates
    )
