import json

import pytest
from safetensors.torch import load_file, save_file

from phaedra_tokenizer import PhaedraConfig, PhaedraTokenizer, TokenizerError


def test_another_tokenizers_tokens_are_refused(tokenizer, smooth):
    with pytest.raises(TokenizerError, match="another tokenizer"):
        PhaedraTokenizer(PhaedraConfig()).decode(tokenizer.encode(smooth()))


def rename_a_tensor(folder):
    tensors = load_file(folder / "model.safetensors")
    tensors["other"] = tensors.pop("codec.stem.bias")
    save_file(
        {name: tensor.clone() for name, tensor in tensors.items()}, folder / "model.safetensors"
    )


def flip_a_bit(folder):
    data = bytearray((folder / "model.safetensors").read_bytes())
    data[-1000] ^= 1
    (folder / "model.safetensors").write_bytes(data)


def change_config(**changes):
    def change(folder):
        file = folder / "config.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | changes))

    return change


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (rename_a_tensor, "missing tensors"),
        (flip_a_bit, "model.safetensors is damaged"),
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
