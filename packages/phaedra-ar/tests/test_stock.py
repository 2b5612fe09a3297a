from dataclasses import replace

import pytest
import torch

from phaedra_ar import (
    PhaedraARConfig,
    PhaedraForCausalLM,
    SequenceLayout,
    StreamLogitsProcessor,
    StreamTable,
    SurrogateError,
    Vocabulary,
    deinterleave,
    embed_as_numbers,
)
from phaedra_ar.networks import stock

LAYOUT = SequenceLayout(grid=(2, 2), variables=("f", "u"), givens=("f",))
PROMPT = torch.tensor([[500, 1024 + 7] * 8])


@pytest.mark.parametrize("name", ["llama", "gpt2"])
def test_a_stock_model_keeps_to_the_streams_and_takes_the_givens(name):
    torch.manual_seed(0)
    model = stock.stock_model(name, LAYOUT, context=1).eval()
    sampled = model.generate(
        PROMPT, max_new_tokens=16, do_sample=True, logits_processor=[StreamLogitsProcessor(LAYOUT)]
    )
    assert (sampled[:, 0::2] < 1024).all() and (sampled[:, 1::2] >= 1024).all()
    sites = stock.next_frame(
        model, LAYOUT.to_sites(PROMPT), LAYOUT, None, torch.full((1, 2, 2, 1, 2), 9)
    )
    frame = LAYOUT.to_sequence(sites[:, None])
    given, predicted = deinterleave(frame, LAYOUT)["amplitude"][0, 0]
    first = model(torch.cat([PROMPT, frame[:, :2]], 1)).logits[0, -1, :1024].softmax(-1)
    assert (given == 9).all() and predicted[0, 0] == (first.cumsum(0) < 0.5).sum()


def test_a_long_sequence_is_refused():
    with pytest.raises(SurrogateError, match="smaller grid"):
        stock.stock_model("llama", SequenceLayout((64, 64), ("u", "v")), context=1)


def test_the_large_preset_has_about_100_million_parameters():
    with torch.device("meta"):
        assert (
            90e6 < PhaedraForCausalLM(PhaedraARConfig.from_preset("large")).num_parameters() < 115e6
        )


def test_near_amplitudes_get_near_embeddings():
    model = stock.stock_model("gpt2", LAYOUT, context=1)
    amplitude = StreamTable.evenly_spaced("amplitude", [1024])
    embed_as_numbers(model, Vocabulary([replace(amplitude, values=4 * amplitude.values)]))
    for table in (model.get_input_embeddings().weight, model.get_output_embeddings().weight):
        distances = (table[501:600] - table[500]).norm(dim=1)
        assert (distances.diff() > 0).all() and distances[0] < 0.02 * distances[-1]
