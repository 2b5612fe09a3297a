"""Tokens as a container, and the grids of each rank."""

import numpy as np
import pytest
import torch

from phaedra_tokenizer import PhaedraTokenizer, PhaedraTokens, TokenizerError
from phaedra_tokenizer.inference import preparation


@pytest.fixture(scope="module")
def stack(smooth):
    """[2, 3, 18, 24], each field with its own mean and deviation, and one hole."""
    fields = np.stack([(1 + i) * smooth(18, 24, i) + 10 * i for i in range(6)])
    fields[4, 5, 6] = np.nan
    return fields.reshape(2, 3, 18, 24)


@pytest.mark.parametrize("index", [1, (1, 1), np.s_[:, 1:], np.s_[..., 0], [1, 0], -1])
def test_indexed_tokens_decode_to_the_indexed_fields(tokenizer, stack, index):
    tokens = tokenizer.encode(stack, periodic=(False, True))
    whole = tokenizer.decode(tokens)
    expected = whole[:, 0] if index == np.s_[..., 0] else whole[index]
    torch.testing.assert_close(tokenizer.decode(tokens[index]), expected, equal_nan=True)


def test_tokens_count_move_and_describe_themselves(tokenizer, stack):
    tokens = tokenizer.encode(stack)
    assert [len(part) for part in tokens] == [3, 3]
    assert "morphology=[2, 3, 5, 6], size=(18, 24)" in repr(tokens)
    assert tokens.to("meta").amplitude.is_meta and not tokens.amplitude.is_meta
    with pytest.raises(IndexError, match="leading axes"):
        tokens[0, 0, 0]


def test_ids_that_know_their_boundary_pass_it_on():
    class Ids(np.ndarray):
        periodic = (False, True)

    ids = np.zeros((2, 2), int).view(Ids)
    assert PhaedraTokens(amplitude=ids, morphology=ids).periodic == (False, True)
    assert PhaedraTokens(amplitude=ids, morphology=ids, periodic=False).periodic == (False, False)


def test_a_round_trip_is_encoding_and_decoding(tokenizer, stack):
    tokens, restored = tokenizer.round_trip(stack, periodic=(False, True))
    assert torch.equal(tokens.morphology, tokenizer.encode(stack, periodic=(0, 1)).morphology)
    torch.testing.assert_close(restored, tokenizer.decode(tokens), equal_nan=True)


def test_a_volume_is_its_planes_with_one_mean_and_deviation(tokenizer, stack):
    tokens = tokenizer.encode(stack, periodic=(True, False, True), rank=3)
    assert tokens.amplitude.shape[1:] == tokenizer.token_grid((3, 18, 24)) == (3, 5, 6)
    np.testing.assert_allclose(tokens.std.flatten(), np.nanstd(stack, (1, 2, 3)))
    planes = tokenizer.encode(stack, tokens.mean, tokens.std, (False, True))
    assert torch.equal(tokens.morphology, planes.morphology)
    torch.testing.assert_close(
        tokenizer.decode(tokens[1]), tokenizer.decode(planes)[1], equal_nan=True
    )


@pytest.mark.parametrize("points", [1, 7, 64, 20_001])
def test_lines_of_any_length_come_back(points):
    model = PhaedraTokenizer.from_pretrained("physics-4")
    lines = np.sin(np.arange(points) / 20 + np.arange(2)[:, None])
    tokens, restored = model.round_trip(lines, 0, 1)
    assert tokens.amplitude.shape == (2, -(-points // 4))
    assert abs(restored.numpy() - lines).mean() < (0.03 if points < 10 else 0.001)


def test_another_rank_is_refused_with_the_tokenizer_that_takes_it(tokenizer):
    with pytest.raises(TokenizerError, match="physics-4 for lines"):
        tokenizer.encode(np.zeros((3, 8)), rank=1)
    with pytest.raises(TokenizerError, match="exceeds"):
        tokenizer.encode(np.broadcast_to(0.0, (2048, 2048, 2048)), rank=3)


def test_forward_takes_a_channel_axis(tokenizer, smooth):
    fields = torch.tensor(smooth(16, 16)).float().expand(2, 1, 16, 16)
    output = tokenizer(fields)
    assert torch.equal(output.reconstruction[:, 0], tokenizer(fields[:, 0]).reconstruction)


def test_float64_stays_on_the_cpu_where_a_device_has_none(monkeypatch, tokenizer, stack):
    monkeypatch.setattr(preparation, "WITHOUT_FLOAT64", ("meta",))
    moved = tokenizer.encode(stack).to("meta")
    assert moved.amplitude.is_meta and moved.mean.is_cpu and moved.std.is_cpu
