"""Publishes what the working folder holds, and meets the Hub's refusals."""

import io
from contextlib import redirect_stderr

import pytest
from hub_server import TOKEN

from phaedra_stack import Forecaster
from phaedra_stack.cli import main
from phaedra_tokenizer import PhaedraTokenizer, TokenizerError


def refusal(command):
    with redirect_stderr(io.StringIO()) as message:
        assert main(command.split()) == 2
    return message.getvalue()


tokenizer = PhaedraTokenizer.from_pretrained("compact-4x4")
tokenizer.push_to_hub("org/phaedra-4x4", token=TOKEN, public=True)
forecaster = Forecaster.from_pretrained("model")
forecaster.push_to_hub("org/nested", revision="v2", subfolder="a/b", public=True)
for command in (
    "push model org/model --license Apache-2.0 --public",
    "push model org/secret",
    "push tokens org/tokens --public",
    "push compact-8x8 org/phaedra-4x4 --revision coarse --public",
    "train-tokenizer test.nc --from org/authors --steps 1 --out tuned",
    "push tuned org/tuned --public",
):
    assert main(command.split()) == 0, command

with pytest.raises(TokenizerError, match=r"refused the token.*hf auth login"):
    tokenizer.push_to_hub("org/other", token="hf_wrong")
assert "local files are unchanged" in refusal("push model org/broken --public")
assert "is public" in refusal("push tokens org/model --private")
assert "Write ORG/NAME" in refusal("push model a/b/c")
assert "authors' weights" in refusal("push tuned org/free --license mit")
