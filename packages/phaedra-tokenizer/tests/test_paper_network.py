import runpy

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from phaedra_tokenizer import PhaedraConfig, PhaedraTokenizer


def narrow(**changes):
    torch.manual_seed(0)
    sizes = {"width": 32, "multipliers": [1, 1, 1], "encoder_depth": 1, "decoder_depth": 1}
    return PhaedraTokenizer(PhaedraConfig.from_preset("paper-4x4", **sizes, **changes))


@pytest.mark.parametrize(
    ("preset", "count"),
    [("paper-4x4", 97_842_126), ("paper-8x8", 127_359_054), ("paper-16x16", 148_634_702)],
)
def test_presets_have_the_papers_sizes(preset, count):
    with torch.device("meta"):
        assert PhaedraTokenizer(PhaedraConfig.from_preset(preset)).num_parameters() == count


@pytest.mark.parametrize(
    ("name", "subfolder"), [("narrow-4x4", ""), ("paper-4x4", "tokenizers/phaedra_4x4")]
)
def test_the_authors_weights_give_the_authors_outputs(reference, tmp_path, name, subfolder):
    fill_weights = runpy.run_path(str(reference / "fill_weights.py"))["fill_weights"]
    (tmp_path / subfolder).mkdir(parents=True, exist_ok=True)
    save_file(
        fill_weights(reference / f"{name}.layout.json"), tmp_path / subfolder / "model.safetensors"
    )
    tokenizer, expected = (
        PhaedraTokenizer.from_pretrained(tmp_path),
        np.load(reference / f"{name}.expected.npz"),
    )
    tokens = tokenizer.encode(expected["field"], mean=0, std=1)
    for stream, ids in tokens.streams.items():
        assert (ids.numpy() == expected[stream]).mean() >= 0.995
    tokens.morphology, tokens.amplitude = expected["morphology"], expected["amplitude"]
    np.testing.assert_allclose(tokenizer.decode(tokens), expected["reconstruction"], atol=1e-3)


def test_the_loss_is_equation_9(smooth):
    model, fields = narrow(), torch.tensor(smooth(16, 16), dtype=torch.float32)[None]
    output, bottleneck = model(fields), model.codec.bottleneck
    latents = bottleneck.split(model.codec.encoder(fields[:, None], (False, False)), (False, False))
    gaps = {
        n: (latents[n] - q.codes(q.digits(latents[n]))).square().mean()
        for n, q in bottleneck.quantizers.items()
    }
    expected = (
        (output.reconstruction - fields).abs().mean()
        + 0.25 * gaps["morphology"]
        + gaps["amplitude"]
    )
    torch.testing.assert_close(output.loss, expected)
    output.loss.backward()
    assert model.codec.encoder.conv_in.weight.grad.abs().sum() > 0


def test_rolling_a_periodic_axis_rolls_the_tokens(smooth):
    model, field = narrow(), smooth(32, 32)
    tokens, rolled = (model.encode(f, 0, 1, (False, True)) for f in (field, np.roll(field, 4, 1)))
    assert (tokens.morphology.roll(1, 1) == rolled.morphology).float().mean() > 0.98


def test_a_field_larger_than_the_resolution_is_tiled(smooth):
    model, field = narrow(resolution=32), smooth(70, 32)
    whole, first_tile = model.encode(field, 0, 1), model.encode(field[:28], 0, 1)
    # The bottleneck's convolution sees the next tile from the sixth row on.
    assert torch.equal(whole.morphology[:5], first_tile.morphology[:5])
    assert model.decode(whole).shape == (70, 32)
