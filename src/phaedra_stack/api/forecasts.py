"""A trained surrogate is applied to fields."""

from pathlib import Path
from typing import Any

import xarray as xr

from phaedra_stack import outputs
from phaedra_stack.api.inputs import Data, ModelLike, ensemble_seed, forecaster_of, input_of


def forecast(
    data: Data,
    model: ModelLike,
    steps: int,
    out: str | Path | None = None,
    *,
    start: int | None = None,
    members: int | None = None,
    seed: int | None = None,
    overwrite: bool = False,
    **reading: Any,
) -> xr.Dataset | Path:
    """The frames that follow, on the input's axes. With `out`, streams them to that file.

    Args:
        start: The last frame that the model sees: by default the first possible; -1 is the newest.
        members: Sample an ensemble of this size, along a `member` axis.
    """
    options: dict[str, Any] = {"start": start, "members": members}
    options["seed"] = ensemble_seed(members, seed)
    if out is not None:
        outputs.check_file(Path(out), overwrite, [data, model])
    forecaster = forecaster_of(model)
    source = input_of(forecaster, data, reading)
    if out is None:
        return forecaster.forecast(source, steps, **options)
    outputs.check_file(Path(out), overwrite, [source])
    forecaster.forecast_to_file(source, steps, out, overwrite, **options)
    return Path(out)
