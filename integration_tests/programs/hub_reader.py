"""Loads what was published, without a token unless it names one. Then it does so offline."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray as xr
from hub_server import TOKEN
from huggingface_hub import constants, hf_hub_download
from transformers import AutoModel, AutoModelForCausalLM

from phaedra_ar import PhaedraForCausalLM
from phaedra_data import DataError, TokenStore, open_source
from phaedra_stack import Forecaster, UsageError
from phaedra_tokenizer import PhaedraTokenizer, TokenizerError

expected = Forecaster.from_pretrained("model").forecast("test.nc", 2)
bundled = {n: PhaedraTokenizer.from_pretrained(f"compact-{n}x{n}").fingerprint for n in (4, 8)}


def load_models():
    for name, options in {
        "org/model": {},
        "org/secret": {"token": TOKEN},
        "org/nested": {"revision": "v2", "subfolder": "a/b"},
    }.items():
        forecast = Forecaster.from_pretrained(name, **options).forecast("test.nc", 2)
        assert name in forecast.source
        xr.testing.assert_equal(forecast, expected)
        tokenizer = PhaedraTokenizer.from_pretrained(name, **options)
        assert tokenizer.fingerprint == TokenStore("tokens").fingerprint
    assert PhaedraTokenizer.from_pretrained("org/phaedra-4x4").fingerprint == bundled[4]
    assert AutoModel.from_pretrained("org/phaedra-4x4", revision="coarse").fingerprint == bundled[8]
    ours, theirs = (
        PhaedraForCausalLM.from_pretrained("model"),
        AutoModelForCausalLM.from_pretrained("org/model"),
    )
    torch.testing.assert_close(theirs.state_dict(), ours.state_dict(), rtol=0, atol=0)


load_models()
assert TokenStore("hf://datasets/org/tokens").manifest == TokenStore("tokens").manifest
for remote in ("hf://datasets/org/flows/runs/test.nc", "hf://datasets/org/flows/runs"):
    assert np.array_equal(open_source(remote).frame(1, 2), open_source("test.nc").frame(1, 2))
for card in (
    hf_hub_download("org/tuned", "README.md"),
    hf_hub_download("org/nested", "a/b/README.md", revision="v2"),
    hf_hub_download("org/tokens", "README.md", repo_type="dataset"),
):
    exec(re.search(r"```python\n(.*?)```", Path(card).read_text(), re.DOTALL)[1], {})

with pytest.raises(DataError, match="could not be fetched"):
    open_source("hf://datasets/org/absent/a.nc")
for kind, error in ((PhaedraTokenizer, TokenizerError), (Forecaster, UsageError)):
    with pytest.raises(error, match=r"org/absent.*no such repository"):
        kind.from_pretrained("org/absent")
    with pytest.raises(error, match="no such revision"):
        kind.from_pretrained("org/model", revision="v9")

constants.HF_HUB_OFFLINE = True
load_models()
