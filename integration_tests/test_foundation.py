"""One surrogate for several sources, the bundled one, ensembles, and stock language models."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import xarray as xr
from transformers import AutoModelForCausalLM, LlamaForCausalLM

import phaedra_stack as ps
from phaedra_ar import interleave
from phaedra_data import DataError, DataWarning, open_source
from phaedra_data.simulate import simulate
from phaedra_stack import Forecaster, UsageError, evaluate_forecasts
from phaedra_stack.training.pretraining import corpus


@pytest.fixture(scope="module")
def flows():
    return Forecaster.from_pretrained("compact-flows")


@pytest.fixture(scope="module")
def vortices(tmp_path_factory):
    file = tmp_path_factory.mktemp("flows") / "ns.nc"
    simulate("ns-gauss", file, seed=9, frames=3)
    return xr.load_dataset(file)


def test_the_bundled_model_recognises_a_family_by_its_fields(flows, vortices):
    curves = evaluate_forecasts(flows, open_source(vortices)).curves()
    assert curves["forecast"][1] < 3 < 20 < curves["persistence"][1]
    edges = vortices.drop_attrs().assign_coords(x=np.arange(128) / 128)[["v", "u"]]
    np.testing.assert_array_equal(flows.forecast(edges, 1).u, flows.forecast(vortices, 1).u)


def test_the_foundation_model_knows_the_flows_and_reads_an_unseen_equation(phaedra, vortices):
    model = Forecaster.from_pretrained("compact-physics")
    curves = evaluate_forecasts(model, open_source(vortices)).curves()
    assert curves["forecast"][1] < 3 < 20 < curves["persistence"][1]
    simulate("shallow-water", "water.nc", seed=3, resolution=40, frames=5)
    with pytest.warns(DataWarning, match="read their dynamics from the context"):
        scores = ps.evaluate("water.nc", model=model)
    assert (scores.rmse < 0.5 * scores.persistence_rmse).all()


def test_the_bundled_network_is_a_language_model(flows, vortices):
    moments = np.array([flows.description.statistics[name] for name in "uv"]).T[..., None, None]
    fields = vortices[["u", "v"]].to_dataarray().transpose("sample", "time", ...).values
    ids = interleave(flows.tokenizer.encode(fields[:, :2], *moments, periodic=True))
    ids, first = ids.to(flows.model.device), flows.model.config.layout.frame_length
    with torch.no_grad():
        assert (
            flows.model(ids[:, : first + 400], ids[:, : first + 400]).loss
            < 0.7 * np.log(8640 * 1024) / 2
        )
    guess = flows.model.generate(ids[:, :first], max_new_tokens=8)
    assert (guess - ids[:, : first + 8])[:, first::2].abs().max() <= 3


def test_an_unfamiliar_flow_brings_its_own_statistics(flows, vortices):
    with pytest.warns(DataWarning, match="taken from its context"):
        forecast = flows.forecast(100 + 50 * vortices, 1)
    assert abs((forecast - 100) / 50 - vortices).u.mean() < 0.2 * vortices.u.std()


def test_inputs_that_fit_no_source_are_refused(flows, vortices):
    with pytest.raises(DataError, match="lacks p"):
        flows.forecast(vortices.assign(rho=vortices.u + 5), 1)
    with pytest.raises(UsageError, match=r"time step is 0\.1"):
        flows.forecast(vortices.isel(time=[0, 2]), 1)
    with pytest.raises(DataError, match="grids disagree"):
        flows.forecast(vortices.assign_coords(x=2 * vortices.x), 1)


def test_fine_tuning_on_new_variables_and_another_grid(phaedra, drifting):
    drifting(12).rename(u="ink").to_netcdf("in.nc")
    phaedra("encode in.nc --out store")
    phaedra("train-ar store --from compact-flows --out model --steps 4")
    tuned = Forecaster.from_pretrained("model")
    curves = evaluate_forecasts(tuned, open_source(drifting(2, seed=1).rename(u="ink"))).curves()
    assert curves["forecast"][0] < curves["persistence"][0] / 2
    assert (
        tuned.model.config.variable_names[-1] == "ink" and tuned.provenance.base == "compact-flows"
    )


def test_sources_differ_in_time_step_statistics_and_variables(phaedra, drifting):
    def kinds(count, seed):
        slow, back = (drifting(count, seed=seed, speed=speed)[["u"]] for speed in (1, -1))
        return {
            "slow": slow,
            "back": back.assign_coords(time=2 * back.time),
            "large": 100 + 10 * back,
            "other": drifting(count, seed=seed).isel(y=slice(12)),
        }

    for name, runs in kinds(12, 0).items():
        runs.to_netcdf(f"{name}.nc")
        phaedra(f"encode {name}.nc --out {name} --periodic x")
    phaedra("train-ar slow back large other --out model --steps 8")
    forecaster = Forecaster.from_pretrained("model")
    for name, runs in kinds(2, 1).items():
        curves = evaluate_forecasts(forecaster, open_source(runs), 1).curves()
        assert curves["forecast"][0] < 0.6 * curves["persistence"][0], name


@pytest.mark.slow
def test_pretraining_on_unnamed_data_forecasts_unknown_variables_from_their_context(
    phaedra, trained, drifting
):
    def moving(count, seed):
        return drifting(count, 8, seed, np.resize([-0.5, 0.5], count))[["u"]].isel(y=slice(8))

    unnamed = [ps.encode(moving(16, 0), "unnamed", split="train")]
    settings = ps.Settings(steps=60, batch_size=4)
    ps.train_surrogate(ps.TokenStore(trained / "tokens"), "model", settings, unnamed=unnamed)
    # More variables than the model reads at once, in other units and on another grid.
    ink = moving(2, 1).u.isel(y=slice(6))
    unseen = xr.Dataset(dict.fromkeys("abcde", 100 + 7 * ink), attrs={"boundary": "periodic"})
    with pytest.warns(DataWarning, match="read their dynamics from the context"):
        forecast = Forecaster.from_pretrained("model").forecast(unseen, 1)
    truth, last = (unseen.e.values[:, frame] for frame in (4, 3))
    assert abs(forecast.e.values[:, 0] - truth).mean() < 0.6 * abs(last - truth).mean()
    tuned = ps.train_ar(trained / "tokens", "tuned", from_="model", steps=1)
    with pytest.raises(DataError, match="lacks"):
        tuned.forecast(unseen, 1)


@pytest.mark.slow
def test_fine_tuning_starts_from_the_law_that_is_most_like_its_data(phaedra, trained, drifting):
    def bent(sign, seed):
        """Each step adds a square, which no linear path can."""
        runs = drifting(8, 3, seed, 0)[["u"]].isel(y=slice(8))
        return runs + sign * 2 * runs.time * runs**2

    laws = [ps.encode(bent(sign, 0), f"law{sign}", split="train") for sign in (1, -1)]
    settings = ps.Settings(steps=80, batch_size=4)
    ps.train_surrogate(ps.TokenStore(trained / "tokens"), "model", settings, laws=laws)
    pretrained = Forecaster.from_pretrained("model")
    assert len(pretrained.sources) == 1
    for number, sign in enumerate((1, -1)):
        store = ps.encode(bent(sign, 1).rename(u="ink"), f"ink{sign}", split="train")
        tuned = ps.train_ar(store, f"tuned{sign}", from_="model", steps=1, learning_rate=1e-9)
        start = tuned.model.drafting.drafter.source.weight[-1]
        torch.testing.assert_close(start, pretrained.model.drafting.drafter.laws.weight[number])


@pytest.mark.parametrize("ranks, expected", [(2, [[0, 2], [1]]), (4, [[0], [1], [2], [0]])])
def test_the_processes_of_a_pretraining_share_out_its_stores(monkeypatch, ranks, expected):
    for rank, stores in enumerate(expected):
        state = SimpleNamespace(process_index=rank, num_processes=ranks)
        monkeypatch.setattr(corpus, "processes", lambda state=state: state)
        assert corpus.own_share([0, 1, 2]) == stores


def test_the_other_model_keeps_its_warnings_and_takes_the_state(trained, drifting):
    runs, own = drifting(1, 6), Forecaster.from_pretrained(trained / "model")
    with pytest.warns(DataWarning, match="Of the other model: The model was not trained on these"):
        both = ps.evaluate(runs, model=own, against="compact-physics", state="tokens")
    with pytest.warns(DataWarning, match="^The model was not trained on these"):
        alone = ps.evaluate(runs, model="compact-physics", state="tokens")
    np.testing.assert_allclose(
        both.other_model_rmse.sel(variable="u"), alone.rmse.sel(variable="u")
    )


def test_an_ensemble_is_seeded_and_scored(phaedra, refused, trained):
    paths = {"DATA": trained / "test.nc", "MODEL": trained / "model"}
    for name, flags in {"a": "4 --seed 1", "b": "2 --seed 1", "c": "2 --seed 2"}.items():
        phaedra(f"forecast DATA --model MODEL --steps 2 --out {name}.nc --members {flags}", **paths)
    four, two, other = (xr.load_dataset(f"{name}.nc") for name in "abc")
    assert four.u.dims == ("sample", "member", "time", "x", "y")
    assert four.isel(member=[0, 1]).equals(two) and not two.equals(other)
    assert (four.u.std("member").mean(["x", "y"]) > 0).all()

    phaedra("evaluate DATA --model MODEL --steps 2 --members 4 --seed 1 --json s.json", **paths)
    scores = json.loads(Path("s.json").read_text())["variables"]["u"]
    error, others = four.u - xr.load_dataset(paths["DATA"]).u, ("sample", "x", "y")
    apart = abs(four.u - four.u.rename(member="other")).sum(["member", "other"]) / (2 * 4 * 3)
    np.testing.assert_allclose(scores["crps"], (abs(error).mean("member") - apart).mean(others))
    ratio = (
        1.25 * four.u.var("member", ddof=1).mean(others) / (error.mean("member") ** 2).mean(others)
    )
    np.testing.assert_allclose(scores["spread_to_error"], ratio**0.5)
    assert "--members" in refused(
        "forecast DATA --model MODEL --steps 1 --out d.nc --seed 1", **paths
    )


def test_an_input_that_has_members_keeps_them(trained, drifting):
    given = drifting(2).rename(sample="member")
    forecast = Forecaster.from_pretrained(trained / "model").forecast(given, 1, members=3)
    assert forecast.u.dims[:2] == ("member", "ensemble_member") and forecast.u.shape[:2] == (2, 3)


@pytest.mark.slow
def test_llama_trains_and_forecasts_through_the_same_commands(phaedra, drifting):
    runs = drifting(1, frames=3)[["u"]].isel(x=slice(8), y=slice(8))
    runs.to_netcdf("in.nc")
    phaedra("encode in.nc --out store")
    phaedra("train-ar store --preset llama --out model --steps 200 --learning-rate 0.01")
    assert isinstance(AutoModelForCausalLM.from_pretrained("model"), LlamaForCausalLM)
    phaedra("evaluate in.nc --model model --split all --members 2 --json s.json")
    # It has seen nothing else, and so knows these frames' amplitudes by heart.
    curves = json.loads(Path("s.json").read_text())["relative_l1"]
    assert all(np.array(curves["forecast"]) < 0.3 * np.array(curves["persistence"]))
