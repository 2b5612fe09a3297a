"""The paper's baselines, recipe and report, through the commands."""

import json
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest
import torch
import xarray as xr
from safetensors.torch import load_file

from phaedra_stack.training.engine.paper_optimizer import AveragedAdEMAMix


def test_a_baseline_with_several_grids_goes_through_a_store(phaedra, refused, drifting):
    drifting(3).to_netcdf("in.nc")
    phaedra("train-tokenizer in.nc --preset var-small --backbone compact --steps 2 --out var")
    phaedra("encode in.nc --tokenizer var --out store --split train")
    phaedra("decode store --out back.nc")
    phaedra("evaluate in.nc --tokenizer var --reconstruction back.nc --json s.json")
    ours, decoded = json.loads(Path("s.json").read_text())["models"].values()
    for key in ("nmae", "nrmse", "local_variance_error", "min_coherence"):
        assert decoded[key] == pytest.approx(ours[key], rel=1e-4)
    assert list(ours["variables"]["u"]["entropy"]) == [f"scale_{i}" for i in range(11)]
    assert "several grids" in refused("train-ar store --out model --steps 1")


@pytest.mark.parametrize(("preset", "cause"), [("continuous", "no ids"), ("vq-vae", "no order")])
def test_tokens_that_cannot_be_forecast_are_refused(phaedra, refused, drifting, preset, cause):
    drifting(1).to_netcdf("in.nc")
    phaedra(f"train-tokenizer in.nc --preset {preset} --backbone compact --steps 1 --out t")
    command = "encode in.nc --tokenizer t --out store"
    if preset == "vq-vae":
        phaedra(command)
        command = "train-ar store --out model --steps 1"
    assert cause in refused(command)


def test_the_report_compares_and_keeps_names_as_text(phaedra, drifting):
    runs = drifting(1, frames=1).rename(u="u<img src=x>$\\b$")
    runs.rho.attrs["units"] = "<script>"
    runs.rho[..., 0, 0] = float("nan")
    runs.to_netcdf("in.nc")
    printed = phaedra(
        "evaluate in.nc --tokenizer compact-4x4 --tokenizer compact-8x8 --report r.html --json "
        "s.json"
    )
    assert "leave out the fields with holes, in rho" in printed.err
    page, tags = Path("r.html").read_text(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    sources = [attributes["src"] for tag, attributes in tags if tag == "img"]
    assert len(sources) == 3 + 2 + 1 and all(s.startswith("data:image/png") for s in sources)
    assert "script" not in dict(tags) and not re.search("https?:", page)
    for scores in json.loads(Path("s.json").read_text())["models"].values():
        assert f"<td>{scores['nmae']:.2f}</td>" in page
        assert scores["variables"]["rho"]["min_coherence"] is None


def test_the_papers_optimiser_takes_table_7s_steps():
    layer = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.ones_(layer.weight)
    optimizer, weight, slow, average = AveragedAdEMAMix(layer, 0.01), 1.0, 0.0, None
    for step in range(1, 301):
        layer.weight.grad = torch.ones(1, 1)
        optimizer.step()
        # With a constant gradient, the fast moment over the root of the second is 1.
        share = min(step / 250, 1)
        beta3 = 2.718281828 ** (1 / ((1 - share) / -0.69314718 + share / -0.01005034))
        slow = beta3 * slow + 1 - beta3
        weight = weight * (1 - 0.01 * 0.01) - 0.01 * (1 + 2 * share * slow)
        decay = (1 + step) / (10 + step)
        average = weight if average is None else decay * average + (1 - decay) * weight
    assert layer.weight.item() == pytest.approx(weight, rel=1e-4)
    optimizer.adopt_averages()
    assert layer.weight.item() == pytest.approx(average, rel=1e-4)


def test_the_papers_recipe_saves_the_averages_and_runs_in_bfloat16(phaedra, drifting):
    drifting(1).to_netcdf("in.nc")
    flags = "--preset fsq --backbone compact --recipe paper --steps 3 --learning-rate 0.1"
    phaedra(f"train-tokenizer in.nc {flags} --mixed-precision bf16 --out t")
    name = "codec.bottleneck.quant_conv.weight"
    saved, last = (load_file(f"{f}/model.safetensors")[name] for f in ("t", "t/checkpoint-3"))
    states = torch.load("t/checkpoint-3/optimizer.pt", "cpu")["state"]
    assert torch.equal(saved, states[0]["average"]) and not torch.equal(saved, last)
    phaedra(f"train-tokenizer in.nc {flags} --out t --resume")
    assert torch.equal(load_file("t/model.safetensors")[name], saved)
    history = json.loads(Path("t/checkpoint-3/trainer_state.json").read_text())["log_history"]
    assert history[0]["learning_rate"] == pytest.approx(0.1 / 250)


def test_the_pdegym_mix_trains_with_the_published_statistics(phaedra, drifting):
    """On small stand-ins in PDEgym's layout."""
    mix = (Path(__file__).parents[1] / "configs/pdegym.yaml").read_text()
    for name in re.findall(r"camlab-ethz/([\w-]+)", mix):
        variable, count = ("data", 5) if name.startswith("CE") else ("velocity", 3)
        values = xr.concat([drifting(2).u] * count, "channel").transpose("sample", "time", ...)
        Path(name).mkdir()
        xr.Dataset({variable: values.variable}).to_netcdf(f"{name}/{variable}_0.nc")
    Path("mix.yaml").write_text(mix.replace("hf://datasets/camlab-ethz/", ""))
    phaedra("train-tokenizer --config mix.yaml --backbone compact --steps 1 --out t")
    provenance = json.loads(Path("t/config.json").read_text())["provenance"]
    assert len(provenance["variables"]) == 20 and provenance["variables"][3]["mean"] == 2.51268
    assert provenance["non_commercial"] == ["PDEgym (CC BY-NC 4.0)"]
