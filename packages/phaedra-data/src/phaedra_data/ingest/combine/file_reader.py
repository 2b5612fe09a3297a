"""Reads the fields of one file, and pairs any reader with its description."""

from dataclasses import dataclass

import numpy as np

from phaedra_data.core.description import Description
from phaedra_data.core.errors import Remark
from phaedra_data.core.source import Read
from phaedra_data.ingest.describe.one_file import Part
from phaedra_data.ingest.formats import reading
from phaedra_data.ingest.formats.block_cache import BlockCache

SEPARATELY = Remark(
    "Regrid the files to the grid of one of them, with $regrid, or read them separately.",
    regrid="FILE",
)


@dataclass
class Joined:
    description: Description
    read: Read


class PartReader:
    """Reads one file's fields, laid out as in the first file that has the same points."""

    def __init__(self, part: Part, first: Description, cache: BlockCache) -> None:
        self.description, self.cache, self.origin = part.description, cache, part.contents.origin
        self.arrays = {
            name: part.contents.dataset.variables[name] for name in self.description.variables
        }
        self.channels = {channel.name: channel for channel in self.description.channels}
        self.grid = part.contents.own_grid or self.description.grid
        points = self.description.own_points(self.description.channels[0].variable, 0)
        with reading(self.origin):
            self.orientation = (points or first).grid.orient(self.grid, SEPARATELY)

    def __call__(self, trajectory: int, frame: int, name: str) -> np.ndarray:
        channel = self.channels[name]
        array, place = (
            self.arrays[channel.variable],
            self.description.place(channel, trajectory, frame),
        )
        # A snapshot in a series has a time axis only in its description.
        index = {dim: i for dim, i in place.items() if dim in array.dims}
        with reading(self.origin):
            field = self.cache.field(channel.variable, array, index, self.grid.dims)
        return self.orientation.apply(field)
