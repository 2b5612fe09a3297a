"""Stores of version 2 and later still open. `test_stored_formats` has those of version 1."""

from pathlib import Path

import numpy as np
import pytest
from store_examples import BOUNDS, corrected, planes

import phaedra_stack as ps
from phaedra_data.core.digests import field_digest
from phaedra_data.store.manifest import FORMAT_VERSION

EXAMPLES = Path(__file__).parent / "store_formats"


def test_the_current_version_has_examples():
    store = ps.TokenStore(EXAMPLES / str(FORMAT_VERSION) / "planes")
    assert store.manifest.format_version == FORMAT_VERSION


@pytest.mark.parametrize(
    "file", sorted(EXAMPLES.glob("*/*.npz")), ids=lambda file: f"{file.parent.name}-{file.stem}"
)
def test_a_store_decodes_as_when_it_was_written(file):
    decoded = ps.TokenStore(file.with_suffix("")).decode()
    for name, expected in np.load(file).items():
        np.testing.assert_allclose(decoded[name], expected, atol=1e-4)


def test_what_version_2_added_is_read():
    store, given = ps.TokenStore(EXAMPLES / "2/planes"), planes()
    dry = (given.rain == 0) & (given.land == 0)
    np.testing.assert_array_equal(store.row(1, 1).dry[1], dry[1, 1])
    assert store.manifest.effort == 2 and 0 < store.manifest.fidelity["rain"].dry_below < 0.3
    assert store.windows(3, even=False)[0]["time"].tolist() == [0, 0.5, 1.25]


def test_what_version_3_added_is_read():
    store, given = ps.TokenStore(EXAMPLES / "3/corrected"), corrected()
    decoded, corrections = store.decode().load(), store.row(1, 1).corrections
    assert corrections[0].order == 0 < corrections[1].order and corrections[2].value_bytes == 4
    assert store.manifest.max_error == BOUNDS and decoded.capped.max() == 0.5
    for name in given:
        np.testing.assert_allclose(decoded[name], given[name], rtol=0, atol=BOUNDS.get(name, 0))
    assert store.digests()[1, 2][0] == field_digest(given.loose.values[1, 2])
