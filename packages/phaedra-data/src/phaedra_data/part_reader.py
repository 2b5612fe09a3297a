"""Reads the fields of one file, and pairs any reader with its description."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from phaedra_data.blocks import BlockCache
from phaedra_data.description import Description
from phaedra_data.part import Part
from phaedra_data.readers import reading

SEPARATELY = "Regrid the files to one grid, or read them separately."

# Takes a trajectory, a frame and a channel's name, and gives that field.
Read = Callable[[int, int, str], np.ndarray]


@dataclass
class Joined:
    description: Description
    read: Read


class PartReader:
    """Reads one file's fields, on the grid and under the channel names of the first file."""

    def __init__(self, part: Part, first: Description, cache: BlockCache) -> None:
        self.own, self.cache, self.origin = part.description, cache, part.contents.origin
        self.arrays = {name: part.contents.dataset.variables[name] for name in self.own.variables}
        self.channels = {channel.name: channel for channel in self.own.channels}
        with reading(self.origin):
            self.orientation = first.grid.orient(self.own.grid, SEPARATELY)

    def __call__(self, trajectory: int, frame: int, name: str) -> np.ndarray:
        channel = self.channels[name]
        array, index = self.arrays[channel.variable], self.own.place(channel, trajectory, frame)
        with reading(self.origin):
            field = self.cache.field(channel.variable, array, index, self.own.grid.dims)
        return self.orientation.apply(field)
