"""Removes from a description what should not leave the machine. Credit and licence stay."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from phaedra_data import Description
from phaedra_data.core.attributes import plain
from phaedra_tokenizer.sharing.privacy import file_name, public_text

# These are matched against an attribute's name, as lower-case words with spaces between them.
_PRIVATE = re.compile(
    r"histor(y|ies)|contact|e ?mail|phone|password|\b(mail|tel|fax|address|login|token|secret)\b"
    r"|\b(user|host|machine|computer) ?(name|id)?\b|\b(command|cmd) ?(line)?\b|\bargv\b"
)
_OF_A_PLACE = re.compile(r"(path|dir|directory|folder|cwd|pwd)s?$")
_CREDIT = re.compile(
    r"licen[cs]e|copyright|rights|terms|citation|reference|acknowledg|attribution|credit|author"
    r"|creator|contributor|publisher|institut|\bdoi\b|^(title|summary|long name|source)$"
)


def shareable(description: Description) -> Description:
    """Returns the description without folders, history, contact details or a study's meshes."""
    coordinates = description.coordinates.copy()
    coordinates.attrs = _public_attributes(coordinates.attrs)
    for name, variable in list(coordinates.variables.items()):
        variable.attrs = _public_attributes(variable.attrs)
        if variable.dtype.kind not in "OSU":
            continue
        if _is_private(name) and name not in coordinates.sizes:
            del coordinates[name]
        else:
            labels = variable.values.ravel().tolist()
            texts = plain(labels)
            if all(isinstance(one, str | bytes) for one in labels) and _public(texts) != texts:
                public = np.reshape(_public(texts), variable.shape)
                coordinates[name] = variable.dims, public, variable.attrs
    variables = {
        name: replace(variable, attrs=_public_attributes(variable.attrs))
        for name, variable in description.variables.items()
    }
    origins = tuple(map(file_name, description.origins))
    # A model needs none of the shapes that it learnt from.
    regridding = description.regridding
    regridding = regridding if regridding and len(regridding.meshes) < 2 else None
    return replace(
        description,
        variables=variables,
        coordinates=coordinates,
        origins=origins,
        regridding=regridding,
    )


def _public_attributes(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    """An attribute that holds a path or an address is dropped, unless it gives credit."""
    kept = {}
    for key, value in attrs.items():
        words, written = _words(key), plain(value)
        if _is_private(key) or (isinstance(written, str) and _OF_A_PLACE.search(words)):
            continue
        if words.endswith("units") or (public := _public(written)) == written or public != public:
            kept[key] = value
        elif _CREDIT.search(words):
            kept[key] = public
    return kept


def _words(name: object) -> str:
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(name))).lower()


def _is_private(name: object) -> bool:
    words = _words(name)
    return bool(_PRIVATE.search(words)) and not words.endswith(("license", "licence"))


def _public(value: Any) -> Any:
    if isinstance(value, dict):
        return _public_attributes(value)
    if isinstance(value, list):
        return [_public(item) for item in value]
    return public_text(value) if isinstance(value, str) else value
