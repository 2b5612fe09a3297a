"""Finds the variables that are directions, whose values wrap around."""

import re

import numpy as np

from phaedra_data.core.angles import as_angle, direction_names, full_turn
from phaedra_data.core.description import Angle, Description
from phaedra_data.core.errors import Remark
from phaedra_data.ingest.describe.sample import Sample

_STANDARD_NAME = re.compile(r"\w+_(from|to)_direction(_\w+)?|direction_of_\w+|\w+_azimuth_angle")
_WORDS = re.compile(r"dir|azimuth|bearing|heading|phase|true")
_WIDTHS = re.compile(r"spread|width|deviation|std|error|uncertain|zenith|elevation")


def find_directions(description: Description, sample: Sample) -> list[Angle]:
    """Angles that are named as directions, or whose neighbouring values lie a turn apart."""
    found = []
    for channel in {channel.variable: channel for channel in description.channels}.values():
        name, attrs = channel.variable, description.variables[channel.variable].attrs
        standard = _STANDARD_NAME.fullmatch(str(attrs.get("standard_name")).strip().lower())
        turn = full_turn(attrs.get("units") or ("degree" if standard else ""))
        labels = (attrs.get(key, "") for key in ("standard_name", "long_name", "units"))
        text = " ".join(map(str, (name, *labels))).lower()
        if turn is None or _WIDTHS.search(text):
            continue
        fields = sample.fields(channel.name)
        # An angle that counts its turns has no jump.
        if (abs(fields) > 1.01 * turn).any():
            continue
        axes = range(1, fields.ndim)
        jumps = any((abs(np.diff(fields, axis=axis)) > 0.9 * turn).any() for axis in axes)
        if standard or _WORDS.search(text) or jumps:
            signed = -turn < channel.bounds[0] < 0 or bool((fields < -0.01 * turn).any())
            found.append(as_angle(name, attrs, turn, signed))
    return found


def direction_remarks(description: Description) -> list[Remark]:
    return [
        Remark(
            f"{name} is a direction, which wraps around. It is encoded, predicted and scored as "
            f"its sine and cosine, {name}_sin and {name}_cos, and written as an angle again."
        )
        for name in direction_names(description)
    ]
