import math

import numpy as np
import pytest
import torch

from phaedra_tokenizer.codecs.fsq import ScalarQuantizer, to_digits, to_ids


@pytest.mark.parametrize(
    "levels", [[2], [1024], [5, 4, 4, 3, 3, 3, 2, 2], [8, 5, 5], [4] * 5, [7, 2, 6]]
)
def test_every_id_survives_the_trip_through_its_code(levels):
    quantizer, ids = ScalarQuantizer(levels, 10.0), torch.arange(math.prod(levels))
    codes = quantizer.codes(to_digits(ids, levels))
    middle = torch.tensor(levels) // 2
    assert torch.equal(to_ids((codes * 10 * middle + middle).round(), levels), ids)


def test_the_first_digit_is_the_least_significant():
    assert to_ids(torch.tensor([1, 2, 1]), [5, 4, 4]) == 1 + 2 * 5 + 20


def test_each_reachable_amplitude_lies_in_its_own_cell():
    quantizer, digits = ScalarQuantizer([1024], 0.1), torch.arange(1.0, 1023)[:, None]
    assert torch.equal(quantizer.digits(quantizer.latents(digits)), digits)
    assert quantizer.digits(torch.tensor([[-1e9], [1e9]])).flatten().tolist() == [1, 1022]


@pytest.mark.parametrize(
    ("name", "levels", "scale"),
    [("morphology", [5, 4, 4, 3, 3, 3, 2, 2], 10), ("amplitude", [1024], 0.1)],
)
def test_matches_the_authors_quantiser(reference, name, levels, scale):
    expected, quantizer = (
        np.load(reference / "quantizer.expected.npz"),
        ScalarQuantizer(levels, scale),
    )
    digits = quantizer.digits(torch.tensor(expected[f"{name}_latents"]).reshape(-1, len(levels)))
    np.testing.assert_array_equal(to_ids(digits, levels), expected[f"{name}_ids"])
    np.testing.assert_allclose(
        quantizer.codes(digits).ravel(), expected[f"{name}_codes"].ravel(), atol=1e-6
    )
