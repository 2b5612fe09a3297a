"""From flags to the sources and models that several commands open."""

from argparse import Namespace
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import phaedra_data
import phaedra_stack
from phaedra_stack.errors import UsageError

if TYPE_CHECKING:
    from phaedra_data import Source


def read_options(options: Namespace) -> dict[str, Any]:
    flags = {flag.name: getattr(options, flag.name) for flag in fields(phaedra_data.ReadOptions)}
    select: dict[str, str] = {}
    for axis, values in options.select:
        select[axis] = f"{select[axis]},{values}" if axis in select else values
    return flags | {"select": select, "rename": dict(options.rename)}


def open_input(options: Namespace, **changes: Any) -> "Source":
    return phaedra_data.open_source(options.files, **(read_options(options) | changes))


def quiet_models() -> None:
    from transformers.utils import logging

    logging.disable_progress_bar()


def forecaster_and_source(options: Namespace) -> tuple["phaedra_stack.Forecaster", "Source"]:
    quiet_models()
    forecaster = phaedra_stack.Forecaster.from_pretrained(options.model)
    return forecaster, open_input(
        options, parameters=list({*options.parameters, *forecaster.parameters})
    )


def ensemble_options(options: Namespace) -> dict[str, Any]:
    if options.seed is not None and options.members is None:
        raise UsageError("The default forecast is deterministic. Pass --members with --seed.")
    return {"start": options.start, "members": options.members, "seed": options.seed or 0}
