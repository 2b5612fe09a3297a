"""The model that drafts: its language model, its linear path, its losses and its guard."""

import math
from dataclasses import replace

import pytest
import torch
from torch.nn import functional as F
from transformers import AutoModelForCausalLM

from phaedra_ar import (
    PhaedraARConfig,
    PhaedraForCausalLM,
    SequenceLayout,
    SurrogateError,
    interleave,
)
from phaedra_ar.fitting import Regression
from phaedra_ar.grids import Bands, fill_holes, inpaint
from phaedra_ar.guards import Guard, Limits
from phaedra_ar.losses import ERROR_FLOOR, draft_loss, rollout_loss
from phaedra_ar.networks.draft import Draft
from phaedra_ar.networks.heads import Prediction, ScalarHead
from phaedra_ar.networks.in_context import outline_from_context
from phaedra_ar.networks.linear import LinearPath, PathShape
from phaedra_ar.networks.patches import Patching
from phaedra_ar.rollouts import Rollout, Spread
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


def smooth(*shape, rank=2, seed=0):
    noise = torch.randn(shape, generator=torch.manual_seed(seed))
    for dim in [*range(-rank, 0)] * 3:
        noise = (noise.roll(1, dim) + 2 * noise + noise.roll(-1, dim)) / 4
    return noise / noise.std()


def ids_of(tokenizer, frames, seed=0):
    fields = smooth(1, frames, 2, 8, 12, seed=seed)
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


def test_parameters_in_the_datas_units_are_caught(tokenizer):
    layout = replace(LAYOUT, parameters=("nu", "speed"))
    model = drafting_model(tokenizer, layout, parameter_ranges=[["speed", 10, 30], ["nu", 0, 0.1]])
    ids, scaled = ids_of(tokenizer, 1), model.scale_parameters([15.0, 0.1])
    assert scaled.tolist() == [[1, -0.5]]
    assert torch.equal(model.scale_parameters({"nu": 0.1, "speed": 15}), scaled)
    model(ids, parameters=scaled)
    with pytest.raises(SurrogateError, match=r"speed is 15.*scale_parameters"):
        model(ids, parameters=torch.tensor([[-1, 15.0]]))
    with pytest.raises(SurrogateError, match="scale_parameters"):
        model(ids, parameters=scaled.numpy())
    with pytest.warns(UserWarning, match=r"nu is 0\.02"):
        model(ids, parameters=torch.tensor([[0.02, 0.0]]))


@pytest.mark.parametrize("size", [(7,), (8, 10), (4, 5, 6)])
@pytest.mark.parametrize("wraps", [True, False])
def test_patches_join_to_the_field_that_was_cut(size, wraps):
    fields = torch.randn(2, 3, *size)
    for offset in (0, 1):
        patching = Patching(size, [wraps] * len(size), [offset] * len(size))
        assert torch.equal(patching.join(patching.cut(fields)), fields)


@pytest.mark.parametrize("wraps", [True, False])
@torch.no_grad()
def test_each_axis_of_a_volume_has_its_own_boundary(tokenizer, wraps):
    for axis in range(3):
        periodic = tuple(wraps == (other == axis) for other in range(3))
        layout = SequenceLayout((8, 2, 2), ("u",), periodic=periodic, source=None)
        drafter, context = (
            drafting_model(tokenizer, layout).network.drafter,
            torch.randn(1, 1, 1, 8, 8, 8),
        )
        moved = drafter(context.roll(4, 3 + axis), layout).fields.roll(-4, 2 + axis)
        assert torch.allclose(moved, drafter(context, layout).fields, atol=1e-4) == wraps


def examples_of(before, after, parameters=None):
    parameters = torch.zeros(len(before), 1, 0, 1, 1) if parameters is None else parameters
    return {"context": before[:, None], "targets": after[:, None], "parameters": parameters}


def test_the_linear_path_finds_a_known_stencil_and_its_parameter():
    before, speed = torch.randn(8, 2, 16, 16), torch.linspace(-1, 1, 8).view(8, 1, 1, 1)
    after = 0.6 * before + 0.1 * speed * before.flip(1).roll(2, -1)
    layout = SequenceLayout((4, 4), ("u", "v"), periodic=True, parameters=("speed",))
    path = LinearPath(PathShape((16, 16), 2, modulators=(0,)))
    Regression(path, [examples_of(before, after, speed[:, None])], layout).fit(repeated=True)
    expected = torch.zeros_like(path.stencil)
    expected[[0, 1], 0, [0, 1], 3, 3], expected[[0, 1], 1, [1, 0], 3, 1] = -0.4, 0.1
    torch.testing.assert_close(path.stencil, expected, atol=2e-3, rtol=0)
    change = path(before[:, None], before[:, :0], speed, layout).change
    torch.testing.assert_close(before + change, after, atol=1e-2, rtol=0)


def test_a_path_that_is_to_be_repeated_does_not_amplify_what_the_data_lack():
    before, layout = smooth(8, 1, 32, 32), SequenceLayout((8, 8), ("u",), periodic=True)
    sharpened = before + 1.5 * (2 * before - before.roll(1, -1) - before.roll(-1, -1))

    # Most of a rough flow's change is beyond a stencil, so damping it costs next to nothing.
    after = 0.4 * sharpened + 0.5 * smooth(8, 1, 32, 32, seed=1)

    def growth(repeated):
        path = LinearPath(PathShape((32, 32), 1))
        Regression(path, [examples_of(before, after)], layout).fit(repeated)
        kernel = path.stencil[0, 0, 0].clone()
        kernel[3, 3] += 1
        return torch.fft.fft2(kernel, (32, 32)).abs().max()

    assert growth(repeated=True) < 1.2 < 2 < growth(repeated=False)


@pytest.mark.parametrize("frames", [2, 4])
@pytest.mark.parametrize("size", [(64,), (24, 20), (10, 8, 9)])
def test_each_unknown_sample_gets_the_stencil_of_its_own_context(size, frames):
    rank = len(size)
    layout = SequenceLayout(size, ("a", "b"), periodic=(True,) * rank, source=None)
    runs = [torch.randn(2, 2, *size, generator=torch.manual_seed(0))]
    for _ in range(frames):
        # The first sample moves forwards. The second moves back, and its channels swap.
        runs.append(torch.stack([runs[-1][0].roll(1, -1), runs[-1][1].roll(-1, 1).flip(0)]))
    change = outline_from_context(torch.stack(runs[:-1], 1), layout).change
    assert (runs[-2] + change - runs[-1]).abs().mean() < 0.05


def test_the_drafts_loss_by_hand():
    fields, log_error = (
        torch.zeros(1, 1, 4, requires_grad=True),
        torch.zeros(1, 1, 4, requires_grad=True),
    )
    target = torch.tensor([[[2.0, -4.0, 0.0, torch.nan]]])
    loss = draft_loss(Draft(fields, fields, log_error, torch.tensor(2.0)), target)
    size = (3 / 3 + math.sqrt(5 / 3)) / 2
    assert loss.item() == pytest.approx(math.log(1 + size / ERROR_FLOOR))
    loss.backward()
    # The expected error is right at the first point, too small at the second and too large next.
    assert log_error.grad.flatten().tolist() == pytest.approx([0, -0.1 / 3, 0.1 / 3, 0])
    assert fields.grad[0, 0, 3] == 0


def test_a_rollouts_loss_starts_each_step_from_the_draft_before(tokenizer):
    layout = SequenceLayout((2, 2), ("u",), periodic=True)
    model = drafting_model(tokenizer, layout, 0, linear_paths=[{"size": (8, 8), "channels": 1}])
    model.network.drafter.paths[0].point.fill_(1)
    targets = torch.tensor([3.0, 3.0]).view(1, 2, 1, 1, 1).expand(1, 2, 1, 8, 8)
    examples = {
        "context": 0 * targets[:, :1],
        "targets": targets,
        "parameters": torch.zeros(1, 2, 0, 1, 1),
    }
    expected = (math.log(1 + 2 / ERROR_FLOOR) + math.log(1 + 1 / ERROR_FLOOR)) / 2
    assert rollout_loss(model.network.drafter, examples, layout).item() == pytest.approx(expected)


def test_the_balanced_loss_of_an_amplitude_by_hand():
    head = ScalarHead("amplitude", [1024], 8)
    head.reset_parameters()
    prediction = Prediction(torch.tensor([[500.0]]), torch.zeros(1, 1), torch.tensor([1023]))
    nats = -math.log(1 / (1 + math.exp(-3.5)) - 1 / (1 + math.exp(-2.5)))
    losses = [
        head.token_loss(prediction, torch.tensor([503]), flag).item() for flag in (False, True)
    ]
    assert losses == pytest.approx([nats, 3 + 0.1 * nats])


def test_holes_are_filled_smoothly_and_known_points_stay():
    ramp = torch.linspace(0, 1, 32).expand(1, 1, 20, 32)
    holed = ramp.clone()
    holed[..., 6:12, 12:19] = torch.nan
    filled = fill_holes(holed, (False, False))
    assert torch.equal(filled[~holed.isnan()], ramp[~holed.isnan()])
    assert (filled - ramp).abs().max() < 0.08
    # A thin plate takes the shape of any cubic.
    assert (inpaint(holed**3, (False, False)) - ramp**3).abs().max() < 1e-3


@pytest.mark.parametrize("wraps", [True, False])
def test_the_guard_spares_a_likely_frame_and_a_trend_and_damps_an_unlikely_one(wraps):
    periodic, runs = (wraps, wraps), smooth(4, 16, 1, 24, 24)
    runs = runs - runs.mean((3, 4), keepdim=True) + 0.1 * torch.arange(4.0).view(4, 1, 1, 1, 1)
    limits, unseen = Limits.measured([runs], periodic), smooth(1, 1, 24, 24, seed=1)
    guard, unseen = Guard(limits, runs[-1:, :1], periodic), unseen - unseen.mean()
    # It ends far warmer than any training frame, at the rate that training had.
    for step in range(50):
        fields, acted = guard.steadied(unseen + 0.1 * (step + 1), unseen + 0.1 * step)
        assert torch.allclose(fields, unseen + 0.1 * (step + 1), atol=1e-4) and not acted
    fields, acted = guard.steadied(unseen + 3 * torch.randn_like(unseen) + 5, unseen)
    bands = Bands((24, 24), periodic, fields.device)
    assert acted and fields.mean() == pytest.approx(0.15, abs=0.02)
    assert (bands.energy(bands.spectrum(fields))[..., 1:] <= guard.energy[..., 1:] + 0.01).all()


def test_limits_from_few_frames_spare_a_run_that_is_half_as_strong_again():
    runs, periodic = smooth(8, 2, 1, 24, 24), (True, True)
    limits, weak, strong = Limits.measured([runs], periodic), 0.1 * runs[:1, :1], 1.5 * runs[0]

    def change(frames):
        guard = Guard(limits.widened(frames), weak, periodic)
        return (guard.steadied(strong, strong)[0] - strong).abs().max()

    assert change(60) < 1e-4 and change(10_000) > 0.1


def test_a_mean_that_only_wandered_in_training_cannot_drift_away():
    means = torch.tensor([[0.0, 0.1], [0.1, 0.0]]).view(2, 2, 1, 1)
    fields = smooth(1, 1, 16, rank=1)
    fields = fields - fields.mean()
    guard = Guard(Limits.measured([fields + means], (True,)), fields[:, None], (True,))
    for _ in range(20):
        fields, acted = guard.steadied(fields + 0.1, fields)
    assert acted and fields.mean() == pytest.approx(0.15, abs=1e-5)


def test_a_conserved_mean_is_weighted_and_survives_the_floor(tokenizer):
    layout = SequenceLayout((2, 2), ("rain", "u"))
    path = {"size": (8, 8), "channels": 2, "conserved": (0,)}
    model, context = (
        drafting_model(tokenizer, layout, linear_paths=[path]),
        smooth(1, 1, 2, 8, 8).relu(),
    )
    areas = model.network.drafter.paths[0].areas.copy_(torch.arange(1.0, 9)[:, None])
    limits = replace(
        Limits.measured([context], layout.periodic), floor=[0.0, None], dry=[0.1, None]
    )
    rollout = Rollout(model.network, context, layout, limits)
    with torch.no_grad():
        after = [rollout.step(None) for _ in range(3)][-1]
    drift = ((after - context[:, 0]) * areas).sum((0, 2, 3)) / areas.sum()
    assert abs(drift[0]) < 1e-6 and after[:, 0].min() == 0 > after[:, 1].min()


@pytest.mark.parametrize("wraps", [True, False])
def test_members_noise_has_the_size_and_the_memory_of_the_errors(wraps):
    errors = smooth(16, 1, 1, 32, 32)
    errors = torch.cat([errors, 0.6 * errors + 0.8 * smooth(16, 1, 1, 32, 32, seed=1)], 1)
    spread = Spread.fitted([2 * errors], (wraps, wraps))
    noises = spread.noises(errors[:, 0], (wraps, wraps), seed=0)
    first, second = next(noises), next(noises)
    assert first.std() == pytest.approx(2, rel=0.15)
    assert (first * second).mean() / first.var() == pytest.approx(0.6, abs=0.12)
    assert (first * first.roll(1, -1)).mean() / first.var() == pytest.approx(0.85, abs=0.12)
