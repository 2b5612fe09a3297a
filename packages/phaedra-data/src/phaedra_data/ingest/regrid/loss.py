"""What regridding loses: a sample of the fields goes to the grid and back to its own points."""

import numpy as np

from phaedra_data.core.errors import DataError
from phaedra_data.core.source import Source

# In percent of a field's deviation.
LARGE_LOSS = 5.0
_FRAMES, _CHANNELS = 3, 32


def regridding_loss(source: Source) -> dict[str, float]:
    """Each regridded channel's RMS error over its own points, in percent of its deviation."""
    description, found = source.description, {}
    lengths, channels = description.lengths, description.channels
    runs = np.linspace(0, len(lengths) - 1, _FRAMES).astype(int).tolist()
    places = sorted({(i, (n + 1) * (lengths[i] - 1) // _FRAMES) for n, i in enumerate(runs)})
    squares: dict[str, list[tuple[float, float, float]]] = {}
    for trajectory, frame in places if description.regridding else ():
        for channel in channels[:: -(-len(channels) // _CHANNELS)]:
            points = description.own_points(channel.variable, trajectory)
            if points is None or description.is_categorical(channel):
                continue
            try:
                own = source.own_field(trajectory, frame, channel.name)
            except DataError:
                continue  # Whoever reads that frame gets the message.
            there = points.to_grid(description.grid)(own)
            errors = description.at_own_points(channel, trajectory, there).astype(float) - own
            if (known := ~np.isnan(errors)).any():
                values = own[known].astype(float)
                moments = np.mean(errors[known] ** 2), values.var(), values.mean()
                squares.setdefault(channel.name, []).append(moments)
    for name, each in squares.items():
        error, variance, means = np.transpose(each)
        total = variance.mean() + means.var()
        found[name] = 100 * float(np.sqrt(error.mean() / total)) if total else 0.0
    return found
