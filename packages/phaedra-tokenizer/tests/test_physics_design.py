"""The physics design, through its bundled weights."""

import json

import numpy as np
import pytest
import torch

from phaedra_tokenizer import OutOfRangeWarning, PhaedraConfig, PhaedraTokenizer, PhaedraTokens
from phaedra_tokenizer.codecs.backbones.compact import product
from phaedra_tokenizer.codecs.shape_gain.scaled_stages import kinks


def error(tokenizer, field, **options):
    return abs(tokenizer.decode(tokenizer.encode(field, **options)).numpy() - field)


def test_small_patches_keep_what_large_ones_lose(tokenizer, fine, smooth):
    coarse = smooth(128, 128)[::4, ::4]
    assert error(fine, coarse).mean() < error(tokenizer, coarse).mean() / 5


def test_the_bits_are_those_of_the_paper(tokenizer, fine):
    assert {n: s.size for n, s in fine.streams.items()} == {"amplitude": 256, "morphology": 34560}
    assert fine.bits_per_value() == pytest.approx(4 * tokenizer.bits_per_value())


def test_two_more_bits_of_shape_help_on_a_rough_field(tokenizer):
    tuned = PhaedraTokenizer.from_pretrained("physics-4x4")
    k = np.hypot(np.fft.fftfreq(64)[:, None], np.fft.fftfreq(64)) + 0.05
    field = np.fft.ifft2(np.fft.fft2(np.random.default_rng(0).normal(size=(64, 64))) / k**2).real
    assert tuned.bits_per_value() == pytest.approx(tokenizer.bits_per_value())
    assert error(tuned, field).mean() < 0.98 * error(tokenizer, field).mean()


def test_the_amplitude_is_the_nearest_level_to_the_patchs_mean(fine):
    levels = fine.streams["amplitude"].values[:, 0]
    assert levels[128] == 0 and (levels.diff() > 0).all() and levels[-1] > 30
    field = levels.repeat_interleave(2).expand(2, -1) + 0.005
    assert torch.equal(fine.encode(field, 0, 1, warn=False).amplitude[0], torch.arange(256))
    with pytest.warns(OutOfRangeWarning, match="more than 31"):
        fine.encode(np.full((2, 2), 40.0), 0, 1)


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("size", [(33, 47), (3, 3), (1, 64), (64, 1), (1, 1), (4, 8)])
def test_any_size_comes_back(fine, smooth, size, periodic):
    field = smooth(*size) if periodic else smooth(128, 240)[: size[0], : size[1]]
    assert error(fine, field, mean=0, std=1, periodic=periodic).mean() < 0.03


def test_holes_and_high_peaks_cost_little(fine, smooth):
    field = smooth()
    holed = np.where(smooth(seed=1) > 0.5, np.nan, field)
    assert np.nanmean(error(fine, holed, mean=0, std=1)) < 2 * error(fine, field).mean()
    x = np.arange(64) - 31
    assert error(fine, 20 * np.exp(-(x[:, None] ** 2 + x**2) / 50), mean=0, std=1).max() < 0.3


def test_any_ids_decode_to_a_finite_field(fine):
    ids = torch.randint(34560, (32, 32), generator=torch.Generator().manual_seed(0))
    assert fine.decode(PhaedraTokens(morphology=ids, amplitude=ids % 256)).isfinite().all()


@pytest.mark.parametrize("periodic", [False, True])
def test_tiles_give_the_tokens_and_the_field_of_one_pass(smooth, periodic):
    model, field = PhaedraTokenizer.from_pretrained("physics-2x2"), smooth(20, 160)
    whole = model.encode(field, periodic=periodic)
    expected, model.codec.tile = model.decode(whole), 40
    tiled = model.encode(field, periodic=periodic)
    assert (tiled.morphology == whole.morphology).float().mean() >= 0.99
    torch.testing.assert_close(model.decode(whole), expected, atol=1e-5, rtol=0)


def test_rolled_ids_decode_to_the_rolled_field(fine, smooth):
    tokens = fine.encode(smooth(16, 24), periodic=True)
    expected = fine.decode(tokens).roll((2, 6), (0, 1))
    tokens.streams = {name: ids.roll((1, 3), (0, 1)) for name, ids in tokens.streams.items()}
    torch.testing.assert_close(fine.decode(tokens), expected, atol=1e-5, rtol=0)


def test_a_product_is_the_same_with_and_without_gradients():
    x, weight, bias = (torch.randn(shape) for shape in ((2, 5, 7), (3, 7), 3))
    expected = (x @ weight.T + bias).clamp(min=0)
    for gradients in (False, True):
        with torch.set_grad_enabled(gradients):
            torch.testing.assert_close(product(x, weight, bias, relu=True), expected)


def test_kinks_ignore_a_cubic_and_show_a_spike():
    line = torch.arange(12.0) ** 3
    line[6] += 1
    [found] = kinks(line.view(1, 1, 3, 4), (1, 4), (False, False), rank=1)
    assert found.flatten().tolist() == [0, 0, 0, 0, 1, -4, 6, -4, 1, 0, 0, 0]


def test_only_what_format_1_cannot_hold_has_format_2():
    presets = map(PhaedraConfig.from_preset, ("compact-4x4", "physics-4x4"))
    assert [json.loads(c.to_json_string())["format_version"] for c in presets] == [1, 2]
