"""Trains a transformers model of your own on a token store, and predicts a frame with it.

    python examples/own_language_model.py tokens 2000

Two frames must fit in the model's context, so start with a small grid.
"""

import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel

from phaedra_ar import (
    SequenceLayout,
    StreamLogitsProcessor,
    Vocabulary,
    deinterleave,
    embed_as_numbers,
    interleave,
)
from phaedra_stack import TokenStore

store, steps = TokenStore(sys.argv[1]), int(sys.argv[2])
tokenizer, description = store.tokenizer, store.description
vocabulary = Vocabulary(tokenizer.streams.values())
layout = SequenceLayout(
    tokenizer.token_grid(description.grid.size),
    tuple(description.channel_names),
    periodic=description.grid.periodic,
    streams={name: stream.size for name, stream in tokenizer.streams.items()},
)
frame = layout.frame_length

sizes = {"n_embd": 64, "n_layer": 2, "n_head": 4, "n_positions": 2 * frame}
special = {"bos_token_id": None, "eos_token_id": None}
config = GPT2Config(vocab_size=len(vocabulary), tie_word_embeddings=False, **sizes, **special)
model = GPT2LMHeadModel(config)
embed_as_numbers(model, vocabulary)

windows, losses = store.windows(frames=2), []
optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
for index in torch.randint(len(windows), (steps,)).tolist():
    input_ids = interleave(windows[index], layout)[None]
    # Only the second frame is predicted.
    logits = model(input_ids[:, :-1], logits_to_keep=frame).logits
    loss = torch.nn.functional.cross_entropy(logits[0], input_ids[0, frame:])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
print(f"The loss went from {losses[0]:.2f} to {losses[-1]:.2f} nats a token.")

window = windows[0]
prompt = interleave(window, layout)[None, :frame]
generated = model.eval().generate(
    prompt,
    attention_mask=torch.ones_like(prompt),
    max_new_tokens=frame,
    logits_processor=[StreamLogitsProcessor(layout)],
)
window.update({name: ids.numpy() for name, ids in deinterleave(generated[0], layout).items()})
predicted = store.decode(window).isel({description.time_dim: [1]})
print(predicted)
