"""What a model's or a store's card says of the data behind it."""

import re
from collections.abc import Mapping
from typing import Any

from phaedra_data import Description, Source
from phaedra_tokenizer import Provenance
from phaedra_tokenizer.sharing.privacy import file_name, public_text

_LICENCE_ATTRIBUTES = ("license", "licence")
_NON_COMMERCIAL = re.compile(r"\bnc\b|non.?commercial", re.IGNORECASE)


def terms_of(source: Source) -> Provenance:
    """From the files' `license` attribute, or from their being PDEgym's."""
    if source.layout == "PDEgym":
        return Provenance(non_commercial=["PDEgym (CC BY-NC 4.0)"])
    attrs = source.description.coordinates.attrs
    stated = [f"Data: {attrs[key]}" for key in attrs if key.lower() in _LICENCE_ATTRIBUTES]
    restricted = [text for text in stated if _NON_COMMERCIAL.search(text)]
    return Provenance(non_commercial=restricted, notices=[t for t in stated if t not in restricted])


def title_of(description: Description) -> str:
    """The data's title, or else the name of its first file, without any folder."""
    title = description.coordinates.attrs.get("title")
    return public_text(str(title)) if title else file_name(description.origins[0])


def variable_table(
    description: Description, scores: Mapping[str, Mapping[str, float | None]]
) -> list[dict[str, Any]]:
    """A row for each channel, with its statistics and any scores."""
    return [
        {
            "data": title_of(description),
            "variable": channel.name,
            "units": str(description.variables[channel.variable].attrs.get("units", "")),
            **description.statistics[channel.name]._asdict(),
            **scores.get(channel.name, {}),
        }
        for channel in description.channels
    ]
