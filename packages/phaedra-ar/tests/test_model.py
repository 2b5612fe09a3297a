from dataclasses import replace

import pytest
import torch
from torch.nn import functional as F
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from phaedra_ar import (
    PhaedraARConfig,
    PhaedraForCausalLM,
    SequenceLayout,
    StreamTable,
    SurrogateError,
    Vocabulary,
    deinterleave,
    interleave,
)

LAYOUT = SequenceLayout(
    grid=(2, 3), variables=("u", "v"), periodic=(True, False), coarse_to_fine=True
)
FRAME = LAYOUT.frame_length


def random_model(layout=LAYOUT, vocabulary=None, **changes):
    """No weight is zero, so that every path that exists carries a signal."""
    torch.manual_seed(0)
    sizes = {"num_hidden_layers": 2, "attention_every": 1, "attention_group": 2} | changes
    model = PhaedraForCausalLM(PhaedraARConfig.from_preset("small", layout, **sizes), vocabulary)
    for parameter in model.parameters():
        parameter.data.normal_(0, 0.08)
    return model.eval()


def random_ids(frames, layout=LAYOUT, seed=0):
    generator, shape = torch.manual_seed(seed), (2, frames, len(layout.variables), *layout.grid)
    return interleave(
        {n: torch.randint(size, shape, generator=generator) for n, size in layout.streams.items()},
        layout,
    )


@pytest.mark.parametrize("context", [1, 2])
@torch.no_grad()
def test_no_logit_depends_on_a_later_token(context):
    model, ids, other = random_model(context=context), random_ids(3), random_ids(3, seed=1)
    logits = model(ids).logits
    for cut in range(1, ids.shape[1]):
        changed = model(torch.cat([ids[:, :cut], other[:, cut:]], 1)).logits
        assert torch.equal(changed[:, :cut], logits[:, :cut])
        assert not torch.equal(changed[:, cut:], logits[:, cut:])


@pytest.mark.parametrize("changes", [{}, {"context": 2}, {"network_version": 1}])
def test_whole_frames_are_generated_as_single_tokens_are(changes):
    model, prompt = random_model(**changes), random_ids(2)
    frames = model.rollout(prompt, 2, rule="mode")
    by_token = model.generate(prompt, max_new_tokens=2 * FRAME, return_dict_in_generate=True)
    assert torch.equal(by_token.sequences, frames)
    assert torch.equal(model.generate(prompt, max_new_tokens=2 * FRAME - 3), frames[:, :-3])
    assert torch.equal(model.rollout(prompt, 2), frames) == ("network_version" not in changes)


def test_generate_reads_the_context_once_and_obeys_its_config():
    model, prompt, calls = random_model(), random_ids(1), []
    model.network.frame.register_forward_hook(lambda *_: calls.append(1))
    greedy = model.generate(prompt, max_new_tokens=FRAME)
    assert len(calls) == 1
    for narrowed in ({"top_k": 1}, {"top_p": 1e-6}, {"temperature": 1e-7}):
        config = GenerationConfig(do_sample=True, max_new_tokens=FRAME, **narrowed)
        assert torch.equal(model.generate(prompt, config), greedy)


@torch.no_grad()
def test_a_site_sees_the_earlier_passes_and_not_its_own():
    layout = replace(LAYOUT, grid=(4, 4), variables=("u",))
    model, ids = random_model(layout), random_ids(2, layout)
    passes = layout.order(ids.device).passes
    assert [part.stop - part.start for part in passes] == [1, 1, 2, 4, 8]
    other, place = ids.clone(), layout.frame_length + 2 * passes[3].start
    other[:, place] = 1023 - ids[:, place]
    before, after = (
        model(x).logits[:, layout.frame_length - 1 : -1 : 2, :1024] for x in (ids, other)
    )
    differs = (before != after).any(2).any(0)
    assert not differs[: passes[3].stop].any() and differs[passes[4]].any()


@pytest.mark.parametrize("grid", [(7,), (3, 2, 5)])
@torch.no_grad()
def test_lines_and_volumes_are_causal_too(grid):
    layout = SequenceLayout(grid, ("u",), periodic=True, coarse_to_fine=True)
    model = random_model(layout, merged_sites=[2] * len(grid))
    ids = model.rollout(random_ids(1, layout), 1)
    chosen = model(ids).logits[:, layout.frame_length - 1 : -1].argmax(-1)
    assert torch.equal(chosen, ids[:, layout.frame_length :])


@torch.no_grad()
def test_the_first_version_takes_each_digits_median():
    model = random_model(network_version=1)
    ids = model.rollout(random_ids(1), 1)
    probabilities = model(ids).logits[:, FRAME - 1 : -1].double().softmax(-1)
    assert torch.equal((probabilities[:, 0::2].cumsum(-1) < 0.5).sum(-1), ids[:, FRAME::2])
    first_digit = probabilities[:, 1::2, 1024:9664].unflatten(-1, (-1, 5)).sum(-2)
    assert torch.equal((first_digit.cumsum(-1) < 0.5).sum(-1), (ids[:, FRAME + 1 :: 2] - 1024) % 5)


@torch.no_grad()
def test_the_loss_is_the_cross_entropy_of_the_logits():
    model, ids = random_model(), random_ids(3)[:, :-5]
    labels = ids.masked_fill(torch.rand(ids.shape) < 0.3, -100)
    output = model(ids, labels=labels)
    expected = F.cross_entropy(
        output.logits[:, FRAME - 1 : -1].flatten(0, 1), labels[:, FRAME:].flatten()
    )
    torch.testing.assert_close(output.loss, expected)
    totals = output.logits[:, FRAME - 1 :].logsumexp(-1)
    torch.testing.assert_close(totals, torch.zeros_like(totals), atol=1e-4, rtol=0)


def test_sampling_stays_in_the_right_stream():
    model, prompt = random_model(), random_ids(1)
    sampled = model.generate(prompt, max_new_tokens=FRAME, do_sample=True)
    assert (sampled[:, 0::2] < 1024).all() and (sampled[:, 1::2] >= 1024).all()
    assert not torch.equal(sampled, model.generate(prompt, max_new_tokens=FRAME))


def test_givens_are_copied_and_steer_the_rest():
    layout = replace(LAYOUT, givens=("u",))
    model, prompt = random_model(layout), random_ids(1)
    low, high = (
        deinterleave(
            model.rollout(prompt, 1, givens=iter([torch.full((2, 1, 2, 3, 2), value)])), layout
        )["amplitude"][:, 1]
        for value in (100, 900)
    )
    assert (low[:, 0] == 100).all() and (high[:, 0] == 900).all()
    assert not torch.equal(low[:, 1], high[:, 1])


def test_a_periodic_axis_has_no_preferred_place():
    layout = replace(LAYOUT, grid=(8, 4), coarse_to_fine=False)
    model, ids = random_model(layout), random_ids(1, layout)

    def rolled(sequence):
        return interleave(
            {name: x.roll(2, -2) for name, x in deinterleave(sequence, layout).items()}
        )

    assert (model.rollout(rolled(ids), 1) == rolled(model.rollout(ids, 1))).float().mean() > 0.995


def test_a_saved_model_reloads_with_its_vocabulary(tmp_path):
    amplitude = StreamTable.evenly_spaced("amplitude", [1024])
    tables = [
        replace(amplitude, values=amplitude.values**3),
        StreamTable.evenly_spaced("morphology", [5, 4, 4, 3, 3, 3, 2, 2]),
    ]
    model, ids = random_model(vocabulary=Vocabulary(tables)), random_ids(2)
    model.save_pretrained(tmp_path)
    loaded, words = (
        AutoModelForCausalLM.from_pretrained(tmp_path),
        AutoTokenizer.from_pretrained(tmp_path),
    )
    assert torch.equal(loaded(ids).logits, model(ids).logits)
    assert torch.equal(loaded.vocabulary.streams[0].values, amplitude.values**3)
    assert words("amplitude:7 morphology:0 <pad>")["input_ids"] == [7, 1024, 9664]
    assert len(words) == len(model.vocabulary) == model.config.vocab_size


def test_an_unknown_variable_is_refused():
    wider = replace(LAYOUT, variables=("p", "u", "v"))
    with pytest.raises(SurrogateError, match=r"does not know \['p'\]"):
        random_model()(random_ids(2, wider), layout=wider)
