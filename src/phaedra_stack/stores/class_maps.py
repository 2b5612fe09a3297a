"""Recognises masks and class maps, whose values are labels and must come back exactly."""

from collections.abc import Mapping
from typing import Any

import numpy as np

# A field is taken for labels if it has at most this many whole numbers, or other values.
WHOLE_CLASSES, OTHER_CLASSES = 64, 16
# Any number of whole ones will do if this share repeat their neighbour. An image of doubled pixels
# has a half.
FLAT_SHARE = 0.7
_CF_FLAGS = {"flag_values", "flag_masks", "flag_meanings"}
_GLANCED_POINTS = 2**10


def is_class_map(field: np.ndarray, attrs: Mapping[str, Any]) -> bool:
    """True for CF flags, for a field of few values, and for whole numbers in flat regions."""
    if _CF_FLAGS & attrs.keys():
        return True
    values = field[~holes] if (holes := np.isnan(field)).any() else field.ravel()
    # A glance rules out most fields, without sorting all of their values.
    glance = values[:: values.size // _GLANCED_POINTS + 1]
    if (glance == np.rint(glance)).all() and (values == np.rint(values)).all():
        is_flat = int(np.count_nonzero(values[1:] == values[:-1])) >= FLAT_SHARE * values.size
        return is_flat or all(len(np.unique(some)) <= WHOLE_CLASSES for some in (glance, values))
    # On a tiny grid any field has few values, so they must also repeat.
    most = min(OTHER_CLASSES, values.size // 4)
    return all(len(np.unique(some)) <= most for some in (glance, values))
