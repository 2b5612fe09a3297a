"""GRIB's messages, each of which holds one field: what their headers say, and their values."""

import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from phaedra_data.ingest.formats.tree import optional_module

_GRID = (
    *("gridType", "numberOfPoints", "Nx", "latitudeOfFirstGridPoint", "longitudeOfFirstGridPoint"),
    *("latitudeOfLastGridPoint", "longitudeOfLastGridPoint"),
)
# ecCodes keeps a global state for messages with several fields.
_LOCK = threading.Lock()


class Quantity(NamedTuple):
    """What the messages of one variable share."""

    level_type: str
    parameter: int
    step_type: str
    grid: tuple[Any, ...]
    has_members: bool


class Position(NamedTuple):
    """Where a message lies in its variable, under cfgrib's names. Times are in seconds."""

    number: int | None
    time: int
    step: int
    level: float | None
    directionNumber: int | None
    frequencyNumber: int | None


class Header(NamedTuple):
    """`period` is the time in seconds that a sum, mean or extreme is taken over."""

    offset: Any
    quantity: Quantity
    position: Position
    period: int


def _stream(path: Path) -> Any:
    return optional_module("cfgrib", "grib").FileStream(str(path), errors="raise")


def headers(path: Path) -> Iterator[Header]:
    stream = _stream(path)
    from cfgrib import cfmessage

    for offset, message in stream.items():
        start = cfmessage.from_grib_date_time(message)
        try:
            lead = round(3600 * cfmessage.from_grib_step(message))
        except ValueError:  # Steps of months have no one length.
            lead = cfmessage.from_grib_date_time(message, "validityDate", "validityTime") - start
        first, last = message.get("startStep:int", 0), message["endStep:int"]
        keys = ("level:float", "directionNumber", "frequencyNumber")
        member = message.get("number")
        quantity = Quantity(
            level_type=message.get("typeOfLevel", "unknown"),
            parameter=message.get("paramId", 0),
            step_type=message.get("stepType", "instant"),
            grid=tuple(map(message.get, _GRID)),
            has_members=member is not None,
        )
        period = round(lead * (1 - first / last)) if last else 0
        yield Header(
            offset, quantity, Position(member, start, lead, *map(message.get, keys)), period
        )


def message_at(path: Path, offset: Any) -> Any:
    with _LOCK:
        return _stream(path)[offset]


def described(path: Path, offset: Any) -> Any:
    """cfgrib's dataset of one message, whose coordinates are those of `values_at`."""
    message = message_at(path, offset)
    for key in ("jPointsAreConsecutive", "alternativeRowScanning"):
        if message.get(key):
            message[key] = 0
    dataset = optional_module("cfgrib", "grib").open_fieldset([message], errors="raise")
    east = dataset.variables.get("longitude")
    if east and east.dimensions == ("longitude",) and message.get("iScansNegatively"):
        # cfgrib sorts the longitudes, and leaves the values as they are.
        row = message["longitudes"][: east.data.size]
        dataset.variables["longitude"] = type(east)(east.dimensions, row, east.attributes)
    return dataset


def values_at(path: Path, offset: Any, shape: tuple[int, ...] = (-1,)) -> np.ndarray:
    """Row by row, however the message scans its grid, and with NaN at the holes."""
    message = message_at(path, offset)
    by_columns = bool(message.get("jPointsAreConsecutive"))
    lines = np.array(message["values"], np.float32).reshape(shape[::-1] if by_columns else shape)
    lines[lines == np.float32(message["missingValue"])] = np.nan
    if lines.ndim == 2 and message.get("alternativeRowScanning"):
        lines[1::2] = lines[1::2, ::-1]
    return lines.T if by_columns else lines
