"""A model's output names the model, and keeps nothing of its input that has become false."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from phaedra_data.core.description import Description

# Who made the input, when, and from which run of theirs. The licence and the title still hold.
_OF_THE_INPUT = re.compile(
    r"(?:GRIB_)?(?:dataType|step(?:Type|Units|Range)?|(?:total|perturbation)?number|(?:sub)?centre"
    r"(?:Description)?|(?:data|validity)(?:Date|Time)|forecastTime|(?:start|end)Step|expver)"
    r"|GRIB_(?:edition|missingValue|packingType|stream|class|type|experimentVersionNumber)"
    r"|institut(?:ion|e)(?:_id)?|source(?:_id|_type)?|history|references?|contact|authors?"
    r"|(?:creator|publisher|contributor)(?:_.*)?|date_(?:created|modified|issued)|creation_date"
    r"|time_coverage_.*|(?:start|end|stop)_(?:date|time)|(?:tracking_|uu)?id|doi|timeStamp"
    r"|product_version|processing_level|actual_range|split_.*_range"
    r"|(?:valid_|sim_|simulation_|current_)?time",
    re.IGNORECASE,
)
_OF_THE_RUN = ("step", "number", "expver", "valid_time", "time")
_OF_A_FORECAST = ("forecast_reference_time", "forecast_period")


def made_by(description: Description, model: str = "") -> Description:
    """`description` as that of fields which the model called `model` has predicted."""
    coordinates = description.coordinates.copy()
    stale = []
    for name, variable in coordinates.variables.items():
        of_a_forecast = variable.attrs.get("standard_name") in _OF_A_FORECAST
        if name in coordinates.sizes:
            if of_a_forecast:
                del variable.attrs["standard_name"]
        elif name not in description.parameters and (
            of_a_forecast or (name in _OF_THE_RUN and not variable.dims)
        ):
            stale.append(name)
    coordinates = coordinates.drop_vars(stale)
    source = f"Predicted by the Phaedra surrogate {model}".strip()
    coordinates.attrs = _still_true(coordinates.attrs) | {"source": source}
    variables = {
        n: replace(v, attrs=_still_true(v.attrs)) for n, v in description.variables.items()
    }
    return replace(description, variables=variables, coordinates=coordinates)


def _still_true(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    return {key: value for key, value in attrs.items() if not _OF_THE_INPUT.fullmatch(str(key))}
