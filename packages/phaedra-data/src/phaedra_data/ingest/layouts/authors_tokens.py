"""The authors' token files: NetCDF with `<variable>_amp` and `<variable>_morph` ids."""

from dataclasses import dataclass, replace

import numpy as np

from phaedra_data.core.description import Channel, Description, Variable
from phaedra_data.core.errors import DataError
from phaedra_data.core.grid import Axis, Grid
from phaedra_data.core.source import Source

_SUFFIXES = {"amplitude": "_amp", "morphology": "_morph"}
TOKEN_DIMS = ("token_x", "token_y")


def holds_authors_tokens(description: Description) -> bool:
    names = description.channel_names
    return set(description.grid.dims) == set(TOKEN_DIMS) and all(
        n.endswith(("_amp", "_morph")) for n in names
    )


@dataclass(frozen=True)
class AuthorsTokens:
    """Reads the ids of a source for which `holds_authors_tokens` is true."""

    source: Source

    @property
    def names(self) -> list[str]:
        found = self.source.description.channel_names
        names = list(dict.fromkeys(name.rpartition("_")[0] for name in found))
        if len(found) != 2 * len(names):
            raise DataError("Each variable needs both its _amp and its _morph ids. Read both.")
        return names

    def describe_fields(self, patch: int) -> Description:
        """The fields that the ids decode to. The authors encode them with open edges."""
        tokens = self.source.description
        dims = (*tokens.samples, *filter(None, [tokens.time_dim]), "x", "y")
        sizes = dict(zip(tokens.grid.dims, tokens.grid.size, strict=True))
        x, y = (Axis(dim[-1], sizes[dim] * patch, dim[-1]) for dim in TOKEN_DIMS)
        return replace(
            tokens,
            variables=dict.fromkeys(self.names, Variable(dims)),
            channels=tuple(Channel(name, name) for name in self.names),
            grid=Grid((x, y)),
            coordinates=tokens.coordinates.drop_dims(TOKEN_DIMS, errors="ignore"),
        )

    def streams(self, trajectory: int, frame: int, sizes: dict[str, int]) -> dict[str, np.ndarray]:
        """Ids from 0, [C, h, w]."""
        description, streams = self.source.description, {}
        offset = int(description.coordinates.attrs.get("morphology_offset", 0))
        for stream, suffix in _SUFFIXES.items():
            ids = np.stack(
                [self.source.field(trajectory, frame, name + suffix) for name in self.names]
            )
            ids -= offset if stream == "morphology" else 0
            if not ((ids >= 0) & (ids < sizes[stream])).all():
                raise DataError(
                    f"{description.origins[trajectory]} has {stream} ids outside 0 to "
                    f"{sizes[stream] - 1} in trajectory {trajectory}, frame {frame}. Check its "
                    f"morphology_offset ({offset})."
                )
            streams[stream] = (
                ids if description.grid.dims == TOKEN_DIMS else ids.swapaxes(1, 2)
            ).astype(int)
        return streams
