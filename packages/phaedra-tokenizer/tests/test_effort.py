"""The longer searches give better tokens for the same decoder."""

import numpy as np
import pytest
import torch

from phaedra_tokenizer import PhaedraConfig, PhaedraTokenizer, TokenizerError


@pytest.fixture(scope="module")
def rough():
    """Three fields that differ in roughness, one with a hole."""
    noise = np.random.default_rng(0).normal(size=(3, 36, 40))
    k = np.hypot(np.fft.fftfreq(36)[:, None], np.fft.fftfreq(40)) + 0.05
    fields = np.fft.ifft2(np.fft.fft2(noise) * k ** -np.reshape([2.5, 3, 4], (3, 1, 1))).real
    fields[1, 10:15, 7:20] = np.nan
    return fields


def errors(tokenizer, tokens, fields):
    return np.nanmean(abs(tokenizer.decode(tokens).numpy() - fields), (-2, -1))


def test_each_effort_lowers_every_fields_error(tokenizer, rough):
    tokens = [tokenizer.encode(rough, periodic=True, effort=effort) for effort in (1, 2, 3)]
    plain, longer, longest = (errors(tokenizer, one, rough) for one in tokens)
    assert (longest < longer).all() and (longer < 0.98 * plain).all()
    assert (longest / plain).mean() < 0.93
    assert torch.equal(tokens[0].amplitude, tokens[2].amplitude)


def test_a_search_repeats_and_ignores_the_rest_of_the_batch(tokenizer, rough):
    together, restored = tokenizer.round_trip(rough, effort=3)
    assert torch.equal(tokenizer.encode(rough[1], effort=3).morphology, together.morphology[1])
    torch.testing.assert_close(restored, tokenizer.decode(together), equal_nan=True)


def test_a_search_in_tiles_gains_as_much(smooth):
    tokenizer, field = PhaedraTokenizer.from_pretrained("compact-4x4"), smooth(24, 200)
    whole = errors(tokenizer, tokenizer.encode(field, periodic=True, effort=2), field)
    tokenizer.codec.tile = 44
    tiled = errors(tokenizer, tokenizer.encode(field, periodic=True, effort=2), field)
    assert tiled == pytest.approx(whole, rel=0.01)


@pytest.mark.parametrize("size", [(1, 1), (3, 5), (8, 8)])
def test_tiny_fields_are_never_worse(tokenizer, size):
    fields = np.random.default_rng(1).normal(size=(8, *size))
    plain, longest = (
        errors(tokenizer, tokenizer.encode(fields, 0, 1, effort=e), fields) for e in (1, 3)
    )
    assert (longest <= plain + 1e-6).all()


@pytest.mark.parametrize("effort", [0, 4, True, "3"])
def test_other_efforts_are_refused(tokenizer, effort):
    with pytest.raises(TokenizerError, match="Use 1, 2 or 3"):
        tokenizer.encode(np.eye(4), effort=effort)


def test_a_baseline_has_no_search():
    baseline = PhaedraTokenizer(PhaedraConfig.from_preset("fsq", backbone="compact"))
    with pytest.raises(TokenizerError, match="no search"):
        baseline.encode(np.eye(4), effort=2)
