"""One contract for every preset on every backbone, and each baseline's own arithmetic."""

import numpy as np
import pytest
import torch
from transformers import AutoModel

from phaedra_tokenizer import PRESETS, PhaedraConfig, PhaedraTokenizer, TokenizerError

LEARNED = [name for name in PRESETS if PRESETS[name].get("backbone") == "paper"]
MODELS = [(name, backbone) for name in LEARNED for backbone in ("paper", "compact")]


def small(preset, backbone="compact", **changes):
    torch.manual_seed(0)
    changes |= {"backbone": backbone, "width": 32, "encoder_depth": 1, "decoder_depth": 1}
    if backbone == "paper":
        changes["multipliers"] = [1] * len(PRESETS[preset]["multipliers"])
    return PhaedraTokenizer(PhaedraConfig.from_preset(preset, **changes))


@pytest.mark.parametrize(
    ("preset", "backbone"), [*MODELS, ("compact-8x8", "compact"), ("physics-2x2", "compact")]
)
def test_the_contract(tmp_path, smooth, preset, backbone):
    model, fields = small(preset, backbone), torch.tensor(smooth(22, 36)[None]).float()
    untrained, optimizer, losses = model.fingerprint, torch.optim.Adam(model.parameters(), 2e-4), []
    for _ in range(4):
        losses.append(model(fields).loss)
        model.zero_grad()
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0]
    assert all(parameter.grad is not None for parameter in model.parameters())

    tokens = model.encode(5 + 2 * fields, 5, 2)
    assert {n: ids.shape[1:] for n, ids in tokens.streams.items()} == model.stream_grids((22, 36))
    # Training sees what decoding gives, but for ids on the edge of a cell.
    difference = (model.decode(tokens) - 5) / 2 - model(fields).reconstruction
    assert difference.abs().median() < 1e-3

    model.save_pretrained(tmp_path)
    loaded = AutoModel.from_pretrained(tmp_path)
    assert loaded.fingerprint == model.fingerprint != untrained
    assert torch.equal(loaded.decode(loaded.encode(5 + 2 * fields, 5, 2)), model.decode(tokens))

    fields[0, 3:6, 4] = torch.nan
    assert torch.equal(model.decode(model.encode(fields)).isnan(), fields.isnan())
    for name, stream in list(model.streams.items())[:1]:
        tokens.streams[name][0, 0, 0] = stream.size
        with pytest.raises(TokenizerError, match="outside"):
            model.decode(tokens)


def test_whitening_charges_fsq_for_digits_that_repeat_each_other():
    bottleneck = small("fsq", whitening=2.0, morphology_scale=1.0).codec.bottleneck
    bottleneck.quant_conv.forward = lambda latents, periodic: latents
    unrelated = 0.7 * 8**0.5 * torch.eye(8).view(1, 8, 2, 4)
    assert bottleneck.quantize(unrelated, (False, False))[2] == pytest.approx(0, abs=1e-6)
    alike = unrelated[:, :1].expand_as(unrelated)
    assert bottleneck.quantize(alike, (False, False))[2] == pytest.approx(2 * 56 / 64)


def test_whitening_spreads_ibq_over_more_codes(smooth):
    fields, used = torch.tensor(smooth(32, 32)[None]).float(), []
    for whitening in (0.0, 10.0):
        torch.manual_seed(0)
        sizes = {"width": 16, "encoder_depth": 1, "decoder_depth": 1, "morphology_scale": 1.0}
        config = PhaedraConfig.from_preset("ibq", backbone="compact", whitening=whitening, **sizes)
        model = PhaedraTokenizer(config)
        optimizer = torch.optim.Adam(model.parameters(), 0.01)
        for _ in range(30):
            optimizer.zero_grad()
            model(fields).loss.backward()
            optimizer.step()
        used.append(len(model.encode(fields, 0, 1).streams["codes"].unique()))
    assert used[1] > 1.2 * used[0]
    with pytest.raises(TokenizerError, match="no whitening"):
        PhaedraConfig(whitening=1.0)


@pytest.mark.parametrize(
    ("preset", "count", "vocabulary"),
    [
        ("fsq", 1024, [8640]),
        ("ibq", 1024, [16384]),
        ("vq-vae", 1024, [16384]),
        ("vq-vae-2", 1280, [4096, 16384]),
        ("var-small", 1704, [8640] * 11),
        ("var-large", 2728, [8640] * 12),
        ("codebook-ablation", 2048, [1024, 8640]),
        ("residual-ablation", 2048, [1024, 8640]),
    ],
)
def test_token_counts_and_codebooks_are_table_6s(preset, count, vocabulary):
    model = small(preset)
    assert sum(h * w for h, w in model.stream_grids((128, 128)).values()) == count
    assert [stream.size for stream in model.streams.values()] == vocabulary


def test_bits_a_value():
    assert small("continuous").bits_per_value() == 8 * 32 / 16
    assert small("vq-vae-2").bits_per_value() == (14 + 12 / 4) / 16


@pytest.mark.parametrize("preset", ["var-small", "vq-vae-2"])
def test_tiles_give_the_tokens_of_one_pass(smooth, preset):
    model, field = small(preset), smooth(96, 80)
    for parameter in model.parameters():
        parameter.data.normal_(0, 0.1)
    whole = model.encode(field, periodic=(True, False))
    restored = model.decode(whole)
    model.codec.tile = 10
    for name, ids in model.encode(field, periodic=(True, False)).streams.items():
        assert (ids == whole.streams[name]).float().mean() > 0.99
    torch.testing.assert_close(model.decode(whole), restored, atol=1e-4, rtol=0)


def test_vq_takes_the_nearest_code_and_weighs_its_two_terms():
    codebook = small("vq-vae").codec.bottleneck.codebook
    latents = (0.2 * torch.randn(1, 8, 3, 5)).requires_grad_()
    ids, codes, loss = codebook(latents)
    sites = latents.permute(0, 2, 3, 1).flatten(0, 2)
    assert torch.equal(
        ids.flatten(), torch.cdist(sites.double(), codebook.codes.double()).argmin(1)
    )
    loss.backward()
    slope = 2 * (latents - codes).detach() / latents.numel()
    torch.testing.assert_close(latents.grad, 0.25 * slope)
    torch.testing.assert_close(codebook.codes.grad.sum(0), -slope.sum((0, 2, 3)))


def test_ibq_has_the_gradient_of_a_straight_through_softmax():
    codebook = small("ibq").codec.bottleneck.codebook
    latents, direction = torch.randn(1, 8, 2, 3, requires_grad=True), torch.randn(6, 8)
    soft = (latents.permute(0, 2, 3, 1).flatten(0, 2) @ codebook.codes.T).softmax(1)
    hard = torch.nn.functional.one_hot(soft.argmax(1), soft.shape[1])
    expected = (hard - soft.detach() + soft) @ codebook.codes
    chosen = codebook(latents)[1].permute(0, 2, 3, 1).flatten(0, 2)
    torch.testing.assert_close(chosen, expected)
    ours, theirs = (
        torch.autograd.grad((codes * direction).sum(), (latents, codebook.codes))
        for codes in (chosen, expected)
    )
    torch.testing.assert_close(ours, theirs)


def test_every_code_of_a_whitened_ibq_can_win():
    codebook = small("ibq", whitening=0.3).codec.bottleneck.codebook
    some = codebook.table[::64].detach()
    assert torch.equal(codebook.best(some.T[None, :, None], False)[0, 0], torch.arange(256) * 64)


def test_var_leaves_each_scale_only_the_residual():
    bottleneck = small("var-small").codec.bottleneck
    bottleneck.quant_conv.forward = lambda latents, periodic: latents
    latents = torch.zeros(1, 8, 32, 32)
    latents[:, 0] = 0.05
    ids, _, _ = bottleneck.quantize(latents, (False, False))
    zero = int(bottleneck.streams()[0].values.abs().sum(1).argmin())
    assert ids.pop("scale_0").item() == zero + 1
    assert all((finer == zero).all() for finer in ids.values())


def test_ids_do_not_depend_on_the_threads(tokenizer, smooth):
    fields, before = np.stack([smooth(seed=seed) for seed in range(3)]), torch.get_num_threads()
    results = []
    for threads in (1, 3, before):
        torch.set_num_threads(threads)
        tokens = tokenizer.encode(fields, 0, 1)
        results.append([tokens.morphology, tokenizer.decode(tokens)])
        assert torch.get_num_threads() == threads and not results[-1][1].is_inference()
    torch.testing.assert_close(results[0], results[1], atol=0, rtol=0)
