"""The model that drafts: its language model, its step, its losses and its noise."""

import math
from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch
from torch.nn import functional as F
from transformers import AutoModelForCausalLM, GenerationConfig

from phaedra_ar import (
    PhaedraARConfig,
    PhaedraForCausalLM,
    SequenceLayout,
    SurrogateError,
    interleave,
)
from phaedra_ar.batch import Batch, Conditions
from phaedra_ar.grid.caching import caching
from phaedra_ar.losses import ERROR_FLOOR, Scored, crps_loss, draft_loss, rollout_loss
from phaedra_ar.networks.distributions import Prediction
from phaedra_ar.networks.draft.drafter import Draft
from phaedra_ar.networks.draft.noise import BANDS, NoiseSpectrum
from phaedra_ar.networks.gpt.first_version import ScalarHead
from phaedra_ar.physics import Physics
from phaedra_ar.rollout import rollout
from phaedra_ar.step import DraftStep
from phaedra_tokenizer import PhaedraTokenizer

LAYOUT = SequenceLayout(grid=(2, 3), variables=("u", "v"), periodic=(True, False))
FRAME = LAYOUT.frame_length


@pytest.fixture(scope="module")
def tokenizer():
    return PhaedraTokenizer.from_pretrained("compact-4x4")


def drafting_model(tokenizer, layout=LAYOUT, spread=0.08, **changes):
    torch.manual_seed(0)
    sizes = {"num_hidden_layers": 2, "attention_every": 1, "attention_group": 2, "drafts": True}
    config = PhaedraARConfig.from_preset("small", layout, **sizes | changes)
    model = PhaedraForCausalLM(config, tokenizer=tokenizer)
    for parameter in model.parameters() if spread else ():
        parameter.data.normal_(0, spread)
    return model.eval()


def ids_of(tokenizer, frames, seed=0):
    coarse = torch.randn(frames, 2, 4, 6, generator=torch.manual_seed(seed))
    fields = F.interpolate(coarse, scale_factor=2, mode="bicubic")[None]
    return interleave(tokenizer.encode(fields, 0, 1, LAYOUT.periodic))


@torch.no_grad()
def test_it_is_a_causal_language_model(tokenizer):
    model, ids, other = drafting_model(tokenizer), ids_of(tokenizer, 3), ids_of(tokenizer, 3, 1)
    output = model(ids, labels=ids)
    expected = F.cross_entropy(output.logits[0, FRAME - 1 : -1], ids[0, FRAME:])
    torch.testing.assert_close(output.loss, expected)
    for cut in (3, FRAME, FRAME + 1, FRAME + 6, 2 * FRAME + 3):
        changed = model(torch.cat([ids[:, :cut], other[:, cut:]], 1)).logits
        assert torch.equal(changed[:, :cut], output.logits[:, :cut])
        assert not torch.equal(changed[:, cut:], output.logits[:, cut:])
    greedy = model.generate(ids[:, :FRAME], max_new_tokens=2 * FRAME)
    assert torch.equal(model.rollout(ids[:, :FRAME], 2, rule="mode"), greedy)


def test_untrained_it_predicts_the_tokens_of_the_last_frame(tokenizer):
    model, ids = drafting_model(tokenizer, spread=0), ids_of(tokenizer, 1)
    assert (model.rollout(ids, 1)[:, FRAME::2] - ids[:, ::2]).abs().max() <= 1


def test_the_tokens_loss_reaches_the_draft(tokenizer):
    model, ids = drafting_model(tokenizer).train(), ids_of(tokenizer, 2)
    model(ids, labels=ids).loss.backward()
    assert model.network.drafter.write.weight.grad.abs().sum() > 0


def test_it_is_saved_and_loaded_with_its_tokenizer(tokenizer, tmp_path):
    model, ids = drafting_model(tokenizer), ids_of(tokenizer, 2)
    model.save_pretrained(tmp_path)
    # Loaded weights are aligned otherwise in memory, which changes how some CPUs round.
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path)
    torch.testing.assert_close(loaded(ids).logits, model(ids).logits, rtol=1e-4, atol=1e-4)
    with pytest.raises(SurrogateError, match="Give it its tokenizer"):
        drafting_model(None)(ids)


def test_parameters_are_scaled_and_warned_of_outside_their_range(tokenizer):
    layout = replace(LAYOUT, parameters=("nu", "speed"))
    model = drafting_model(tokenizer, layout, parameter_ranges=[["speed", 10, 30], ["nu", 0, 0.1]])
    ids, scaled = ids_of(tokenizer, 1), model.scale_parameters([15.0, 0.1])
    assert scaled.tolist() == [[1, -0.5]]
    assert torch.equal(model.scale_parameters({"nu": 0.1, "speed": 15}), scaled)
    model(ids, parameters=scaled)
    with pytest.warns(UserWarning, match=r"speed is 15.*scale_parameters"):
        model(ids, parameters=torch.tensor([[-1, 15.0]]))
    with pytest.raises(SurrogateError, match="scale_parameters"):
        model(ids, parameters=scaled.numpy())


def test_a_generation_config_samples_from_the_whole_distribution(tokenizer):
    model, prompt = drafting_model(tokenizer), ids_of(tokenizer, 1)
    settings = {"do_sample": True, "max_new_tokens": 2, "return_dict_in_generate": True}
    config = GenerationConfig(**settings, output_scores=True)
    assert model.generate(prompt, generation_config=config).scores[1].isfinite().sum() > 1000


def nothing(runs, rank=2):
    return Conditions(torch.zeros(runs, 0, *[1] * rank))


def step_of(model, layout, has_holes=False, **options):
    drafter = model.network.drafter
    return DraftStep(drafter, drafter.dynamics(layout, has_holes), **options)


@pytest.mark.parametrize("wraps", [True, False])
@torch.no_grad()
def test_each_axis_of_a_volume_has_its_own_boundary(tokenizer, wraps):
    for axis in range(3):
        periodic = tuple(wraps == (other == axis) for other in range(3))
        layout = SequenceLayout((8, 2, 2), ("u",), periodic=periodic, source=None)
        step, context = (
            step_of(drafting_model(tokenizer, layout), layout),
            torch.randn(1, 1, 1, 8, 8, 8),
        )
        moved = step(context.roll(4, 3 + axis), nothing(1, 3)).fields.roll(-4, 2 + axis)
        assert torch.allclose(moved, step(context, nothing(1, 3)).fields, atol=1e-4) == wraps


@pytest.mark.parametrize("parameters", [(), ("nu",)])
@torch.no_grad()
def test_caching_changes_no_field_and_ends_with_its_block(tokenizer, parameters):
    layout = replace(LAYOUT, parameters=parameters, source=None)
    model = drafting_model(tokenizer, layout, gated_mlps=True, patches_overlap=True)
    step, context = step_of(model, layout), torch.randn(1, 1, 2, 8, 12)
    conditions = [Conditions(torch.randn(1, len(parameters), 1, 1)) for _ in range(3)]
    for _ in range(2):
        *_, plain = rollout(step, context, conditions)
        with caching(cache := {}):
            *_, cached = rollout(step, context, conditions)
        torch.testing.assert_close(cached.fields, plain.fields)
        assert all(function.cache_info().hits for function in cache.values()) != bool(parameters)
        for weights in model.parameters():
            weights.mul_(0.5)


def test_the_drafts_loss_by_hand():
    log_error, known = torch.zeros(1, 1, 4, requires_grad=True), torch.tensor([[[1, 1, 1, 0]]]) > 0
    draft = Draft(None, None, log_error, None)
    loss = draft_loss(Scored(draft, torch.tensor([[[-1.0, 2, 0, 0]]]), known))
    size = (3 / 3 + math.sqrt(5 / 3)) / 2
    assert loss.item() == pytest.approx(math.log(1 + size / ERROR_FLOOR))
    loss.backward()
    # The expected error is right at the first point, too small at the second and too large next.
    assert log_error.grad.flatten().tolist() == pytest.approx([0, -0.1 / 3, 0.1 / 3, 0])


PLANE = SequenceLayout((2, 2), ("u",), periodic=True)


def rising_model(tokenizer):
    """Adds 1 in every step."""
    model = drafting_model(tokenizer, PLANE, 0, linear_paths=[{"size": (8, 8), "channels": 1}])
    model.network.drafter.paths[0].point.fill_(1)
    return model


def test_a_rollouts_loss_starts_each_step_from_the_draft_before(tokenizer):
    targets = torch.full((1, 2, 1, 8, 8), 3.0)
    targets[..., 0, 0] = torch.nan
    batch = Batch(PLANE, torch.zeros(1, 1, 1, 8, 8), targets, torch.zeros(1, 2, 0, 1, 1))
    loss = rollout_loss(step_of(rising_model(tokenizer), PLANE), batch)
    expected = sum(math.log(1 + error / ERROR_FLOOR) for error in (2, 1)) / 2
    assert loss.item() == pytest.approx(expected)


def test_a_batch_whose_parts_do_not_fit_is_refused():
    with pytest.raises(SurrogateError, match="do not fit"):
        Batch(PLANE, torch.zeros(1, 1, 2, 8, 8), torch.zeros(1, 1, 2, 8, 8), torch.zeros(1, 1, 0))


@torch.no_grad()
def test_the_crps_is_least_for_noise_of_the_errors_size(tokenizer):
    targets = 1 + 2 * torch.randn(64, 1, 1, 8, 8, generator=torch.manual_seed(1))
    batch = Batch(PLANE, torch.zeros_like(targets), targets, torch.zeros(64, 1, 0, 1, 1))
    model, losses = rising_model(tokenizer), {}
    for size in (1, 2, 4):
        spectrum = NoiseSpectrum(torch.full((1, BANDS), math.log(size)), torch.tensor(0.0))
        losses[size] = crps_loss(step_of(model, PLANE, spectrum=spectrum), batch, range(2, 130))
    assert losses[2] < min(losses[1], losses[4])


@torch.no_grad()
def test_noise_weights_leave_the_single_forecast_as_it_is(tokenizer, smooth):
    model, context = drafting_model(tokenizer, PLANE), smooth(1, 1, 1, 8, 8)
    step = step_of(model, replace(PLANE, source=None))
    before = step(context, nothing(1)).fields
    step.drafter.add_noise_weights()
    step.drafter.read_noise.weight.normal_(), step.drafter.write_shift.weight.normal_()
    assert torch.equal(step(context, nothing(1)).fields, before)


@pytest.mark.parametrize("task", ["forecast", "fill"])
def test_a_step_never_looks_at_a_value(tokenizer, task, monkeypatch):
    """Tensors on the meta device have none, so a GPU would never wait for its host either."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    layout = SequenceLayout((4, 4), ("f", "u"), ("f",), (True, False), ("nu",))
    shape = {"size": (16, 16), "channels": 2, "givens": 1, "conserved": (0,), "edges": (1,)}
    shape |= {"modulators": (0,), "has_normals": True, "inpaints": task == "fill"}
    model = drafting_model(tokenizer, layout, linear_paths=[shape], task=task, reads_noise=True)
    spectrum = NoiseSpectrum(torch.zeros(1, BANDS), torch.zeros(())).to("meta")
    physics = Physics((0.0,), (1.0,), (0.1,))
    step = step_of(model.to("meta"), layout, True, physics=physics, spectrum=spectrum)
    frames, known = (
        torch.empty(3, 1, 2, 16, 16, device="meta"),
        torch.empty(3, 1, 1, 1, device="meta"),
    )
    after = step(frames, Conditions(known, frames[:, 0, :1]), frames[:, 0, 1:])
    assert after.state.shape == frames.shape and after.fields.requires_grad


def test_the_balanced_loss_of_an_amplitude_by_hand():
    head = ScalarHead("amplitude", [1024], 8)
    head.reset_parameters()
    prediction = Prediction(torch.tensor([[500.0]]), torch.zeros(1, 1), torch.tensor([1023]))
    nats = -math.log(1 / (1 + math.exp(-3.5)) - 1 / (1 + math.exp(-2.5)))
    losses = [
        head.token_loss(prediction, torch.tensor([503]), flag).item() for flag in (False, True)
    ]
    assert losses == pytest.approx([nats, 3 + 0.1 * nats])


@pytest.mark.parametrize("high", [None, 1.0])
def test_a_conserved_mean_is_weighted_and_survives_the_limits(tokenizer, smooth, high):
    layout = SequenceLayout((2, 2), ("rain", "u"))
    model = drafting_model(
        tokenizer, layout, linear_paths=[{"size": (8, 8), "channels": 2, "conserved": (0,)}]
    )
    context = smooth(1, 1, 2, 8, 8).clamp(0, 1)
    areas = model.network.drafter.paths[0].areas.copy_(torch.arange(1.0, 9)[:, None])
    step = step_of(model, layout, physics=Physics((0.0, None), (high, None), (0.1, None)))
    with torch.no_grad():
        *_, (_, after, _) = rollout(step, context, [nothing(1)] * 3)
    drift = ((after - context[:, 0]) * areas).sum((0, 2, 3)) / areas.sum()
    assert abs(drift[0]) < 1e-6 < abs(drift[1]) and after[:, 0].min() == 0 > after[:, 1].min()
    assert after[:, 0].max() <= (high or math.inf)


def test_the_dry_threshold_falls_with_a_faint_frames_strength():
    rain, physics = torch.tensor([[[0.05, 0.2, 3.0]]]), Physics((0.0,), (None,), (0.1,))
    assert (physics.applied(rain, rain) > 0).tolist() == [[[False, True, True]]]
    assert (physics.applied(rain / 100, rain / 100) > 0).tolist() == [[[False, False, True]]]


@pytest.mark.parametrize("wraps", [True, False])
def test_noise_gets_the_size_and_smoothness_of_the_errors_and_its_memory(smooth, wraps):
    errors, periodic = 2 * smooth(64, 1, 32, 32), (wraps, wraps)
    spectrum = replace(NoiseSpectrum.of_errors(errors, periodic), memory=torch.tensor(0.6))
    white = spectrum.in_time(torch.randn(2, 64, 1, 32, 32))
    first, second = (spectrum.in_space(draw, periodic) for draw in white)

    def alike(a, b):
        return float((a * b).mean() / a.square().mean())

    # The 64 frames have about 3,000 independent values, so a correlation is sure to about 0.02.
    assert first.std() == pytest.approx(2, rel=0.06)
    assert alike(first, second) == pytest.approx(0.6, abs=0.05)
    assert alike(first[..., 1:], first[..., :-1]) == pytest.approx(6 / 7, abs=0.05)
