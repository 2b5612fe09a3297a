import json

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModel

from phaedra_tokenizer import PhaedraConfig, PhaedraTokenizer, TokenizerError

SMALL_PAPER = {"width": 32, "multipliers": [1, 1, 1], "encoder_depth": 1, "decoder_depth": 1}


@pytest.mark.parametrize(
    ("preset", "changes"),
    [("compact-8x8", {}), ("paper-4x4", {"backbone": "compact"}), ("paper-4x4", SMALL_PAPER)],
)
def test_a_trained_model_reloads_with_the_same_tokens(tmp_path, smooth, preset, changes):
    torch.manual_seed(0)
    model, fields = (
        PhaedraTokenizer(PhaedraConfig.from_preset(preset, **changes)),
        torch.tensor(smooth(24, 24)[None]).float(),
    )
    untrained, optimizer, losses = model.fingerprint, torch.optim.Adam(model.parameters(), 1e-4), []
    for _ in range(8):
        losses.append(model(fields).loss)
        model.zero_grad()
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0]
    model.save_pretrained(tmp_path)
    for loaded in (PhaedraTokenizer.from_pretrained(tmp_path), AutoModel.from_pretrained(tmp_path)):
        assert loaded.fingerprint == model.fingerprint != untrained
        assert torch.equal(loaded.decode(loaded.encode(fields)), model.decode(model.encode(fields)))


def test_another_tokenizers_tokens_are_refused(tokenizer, smooth):
    with pytest.raises(TokenizerError, match="another tokenizer"):
        PhaedraTokenizer(PhaedraConfig()).decode(tokenizer.encode(smooth()))


def rename_a_tensor(folder):
    tensors = load_file(folder / "model.safetensors")
    tensors["other"] = tensors.pop("codec.stem.bias")
    save_file(
        {name: tensor.clone() for name, tensor in tensors.items()}, folder / "model.safetensors"
    )


def change_config(**changes):
    def change(folder):
        file = folder / "config.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | changes))

    return change


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (rename_a_tensor, "missing tensors"),
        (change_config(width=48), "mismatched"),
        (change_config(format_version=99), "Upgrade"),
        (change_config(model_type="gpt2"), "gpt2"),
        (lambda folder: (folder / "config.json").unlink(), "no config.json"),
        (lambda folder: (folder / "model.safetensors").unlink(), "no model.safetensors"),
        (
            lambda folder: (folder / "model.safetensors").write_bytes(b"cut"),
            "safetensors is damaged",
        ),
    ],
)
def test_a_damaged_folder_is_refused(tokenizer, tmp_path, damage, cause):
    tokenizer.save_pretrained(tmp_path)
    damage(tmp_path)
    with pytest.raises(TokenizerError, match=cause):
        PhaedraTokenizer.from_pretrained(tmp_path)


def test_unknown_names_list_the_known_ones():
    with pytest.raises(TokenizerError, match="compact-4x4"):
        PhaedraTokenizer.from_pretrained("compact-5x5")
    with pytest.raises(TokenizerError, match="paper-8x8"):
        PhaedraConfig.from_preset("paper")
    with pytest.raises(TokenizerError, match="widht"):
        PhaedraConfig(widht=3)
