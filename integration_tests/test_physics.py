"""What a user declares of the physics, and what a training and a forecast say of themselves."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray as xr
from transformers import Trainer, TrainerCallback, TrainingArguments

import phaedra_stack as ps
from phaedra_ar import PhaedraForCausalLM, interleave
from phaedra_data import DataError, DataWarning, open_source
from phaedra_stack.training.data.examples import StoreExamples
from phaedra_stack.training.data.layouts import Request, lay_out
from phaedra_stack.training.surrogate.validation import Validation


def test_symmetries_teach_the_directions_that_the_data_lack(phaedra):
    def blowing(count, seed, along_x):
        """A wind of one sign along one axis feeds a scalar where it converges."""
        phases = np.random.default_rng(seed).random((count, 1, 1, 1))
        wave = 2 * np.pi * (np.arange(16)[:, None] / 16 + phases) + np.zeros((1, 2, 1, 16))
        wind, gain = 2 + np.sin(wave), -np.cos(wave) * np.arange(2)[:, None, None]
        fields = {"u": wind, "v": 0.1 * np.cos(wave), "s": gain}
        if not along_x:
            fields = {"u": fields["v"].mT, "v": -wind.mT[..., ::-1], "s": gain.mT[..., ::-1]}
        dims = ("sample", "time", "x", "y")
        return xr.Dataset({n: (dims, x) for n, x in fields.items()}, attrs={"boundary": "periodic"})

    wide = {name: {"mean": 0.5, "std": 1.5} for name in "uvs"}
    Path("wide.json").write_text(json.dumps(wide))
    store, turned = (
        ps.encode(blowing(8, 0, True), "store", statistics="wide.json", vectors="u:v"),
        blowing(2, 1, False),
    )
    errors = {}
    for mirrored in (True, False):
        model = ps.train_ar(store, "model", steps=1, symmetries=mirrored, overwrite=True)
        fields = torch.tensor(turned.to_dataarray().transpose("sample", "time", ...).values)
        errors[mirrored] = float(
            (model.stepper()(fields[:, :1]) - fields[:, 1]).detach()[:, 2].abs().mean()
        )
    assert errors[True] < 0.1 and errors[False] > 0.4


def test_waves_between_walls_do_not_blow_up_after_a_few_runs(phaedra):
    for name, count, seed in (("seen", 3, 5), ("unseen", 2, 6)):
        ps.simulate("shallow-water", f"{name}.nc", trajectories=count, seed=seed, resolution=32)
    store = ps.encode("seen.nc", "store", tokenizer="physics-2x2", split="train")
    scores = ps.evaluate("unseen.nc", model=ps.train_ar(store, "model", steps=1), steps=14)
    assert (scores.rmse < 0.25 * scores.persistence_rmse).all()


def test_rain_stays_dry_where_it_was_and_keeps_its_total_on_the_sphere(phaedra, drifting):
    runs = drifting(6)[["u"]].rename(u="rain", x="lon", y="lat")
    runs = runs.assign_coords(lon=np.arange(16) * 22.5, lat=np.linspace(-80.5, 80.5, 24))
    runs["rain"] = 5 * (runs.rain - 0.3).clip(min=0)
    runs.attrs = {}
    runs.to_netcdf("in.nc")
    phaedra("encode in.nc --out store")
    phaedra("train-ar store --out model --steps 4 --conserve Rain")
    model, truth = ps.Forecaster.from_pretrained("model"), runs.rain.isel(sample=[-1])
    forecast = model.forecast(truth, 3).rain
    assert forecast.min() == 0 and (forecast.values[truth.values[:, 1:] == 0] == 0).mean() > 0.95
    weights = xr.DataArray(model.description.grid.cell_areas().ravel(), dims="lat")
    for rain in (forecast, model.forecast(truth, 3, members=3).rain):
        totals, first = (x.weighted(weights).mean(["lon", "lat"]) for x in (rain, truth[:, 0]))
        np.testing.assert_allclose(totals, float(first[0]), rtol=1e-5)


def test_a_forecast_that_runs_away_says_so_and_stops_when_it_is_not_finite(trained, drifting):
    model = ps.Forecaster.from_pretrained(trained / "model")
    stencil = model.model.network.drafter.paths[0].stencil
    stencil[1, 0, 1, 3, 3] += 0.5
    # The model's waves have an amplitude of 1.5, and so pass 3 in the second step of this growth.
    with pytest.warns(DataWarning, match="At step 2, u reaches"):
        model.forecast(drifting(1), 3)
    stencil[1, 0, 1, 3, 3] += 1e9
    with pytest.raises(
        ps.UsageError, match=r"At step ([3-5]), \w+ is no longer finite.*steps=[2-4]"
    ):
        model.forecast(drifting(1), 30)
    model = ps.Forecaster.from_pretrained(trained / "model")
    with pytest.warns(
        DataWarning, match=r"At step 1, a member of rho reaches 2\d.*1\.\d+ to 4\.\d+"
    ):
        model.forecast(drifting(1).assign(rho=lambda d: d.rho + 20), 1, members=2)


@pytest.mark.filterwarnings("ignore:.*The model is worse than")
def test_a_model_that_reads_ids_warns_of_a_runaway_too(phaedra, trained, drifting):
    store = ps.encode(drifting(6), "store", tokenizer="compact-4x4")
    model = ps.train_ar(store, "ids", steps=1, network="gpt")
    model.model.network.guess.weight.data[:, -1, 0] = 25
    with pytest.warns(DataWarning) as caught:
        model.forecast(drifting(1), 5)
    # Each step adds 25 tenths, which is 2.5 deviations. Waves reach 1.9 of them.
    assert any("At step 1, u reaches" in str(warning.message) for warning in caught)
    with pytest.raises(ps.UsageError, match="no gradient"):
        model.stepper()


def test_both_states_forecast_and_tokens_are_the_rounded_draft(trained, drifting):
    model, given = ps.Forecaster.from_pretrained(trained / "model"), drifting(1, seed=3)
    # Tokens start from the first frame's tokens.
    codec = ps.TokenStore(trained / "tokens").codec
    start = codec.decode_frames(codec.encode_frames(np.stack([given.u, given.rho], 2)))
    decoded = given.copy(data={"u": start[:, :, 0], "rho": start[:, :, 1]})
    fields, tokens = model.forecast(decoded, 1).u, model.forecast(given, 1, state="Tokens").u
    rounded = model.tokenizer.round_trip(fields.values, *model.description.statistics["u"], True)[1]
    assert abs(tokens - rounded.numpy()).mean() < 0.1 * abs(tokens - fields).mean()
    assert model.sources[0].state == "fields"


def test_other_units_are_converted_or_refused(trained, drifting):
    model, given = ps.Forecaster.from_pretrained(trained / "model"), drifting(1)
    faster = given.assign(u=(3.6 * given.u).assign_attrs(units="km/h"))
    forecast = model.forecast(faster, 1)
    np.testing.assert_allclose(forecast.u, model.forecast(given, 1).u, atol=1e-4)
    assert forecast.u.units == "m/s" and forecast.source.endswith("surrogate model")
    with pytest.raises(DataError, match="do not convert"):
        model.forecast(given.assign(u=given.u.assign_attrs(units="K")), 1)


@pytest.mark.parametrize(("runs", "repeats"), [(1, [1, 1, 1, 1]), (2, [9, 6, 4, 3])])
def test_the_first_steps_of_several_runs_are_trained_on_more_often(
    tmp_path, drifting, runs, repeats
):
    store = ps.encode(drifting(runs, 50).isel(y=slice(4)), tmp_path / "store", split="train")
    request = Request(store.tokenizer, (), {})
    examples = StoreExamples(lay_out([store], request)[0], None, request.task)
    counts = np.bincount([span.start for span in examples.with_starts(1)]) / runs
    assert counts[:4].tolist() == repeats and counts[8:].tolist() == [1] * 41


def test_a_series_whose_mean_swings_is_forecast_from_that_mean(phaedra):
    """Each point's own history is too noisy to tell the swing's phase."""
    rng, dims = np.random.default_rng(0), ("time", "x", "y")
    places, noise = 3 * rng.normal(size=(16, 16)), rng.normal(size=(160, 16, 16))
    swing = 2 * np.sin(np.arange(160))[:, None, None]
    series = xr.Dataset({"t": (dims, places + swing + noise)}, {"time": np.arange(160.0)})
    store = ps.encode(series.isel(time=slice(150)), "store", tokenizer="physics-2x2")
    forecast = ps.train_ar(store, "model", steps=1, context=2).forecast(series, 5, start=152)
    assert abs(forecast.t - (places + swing[153:158])).mean() < 0.25


class Spoiler(TrainerCallback):
    def on_step_end(self, args, state, control, model, **_):
        if state.global_step == 6:
            model.network.drafter.write.weight.data.normal_(0, 100)


def test_the_best_weights_are_kept_and_validation_is_logged(phaedra, trained):
    model = ps.train_ar(trained / "tokens", "model", steps=8, callbacks=[Spoiler()])
    history = json.loads(Path("model/checkpoint-8/trainer_state.json").read_text())["log_history"]
    scores = [row for row in history if "eval_error" in row]
    assert scores[-1]["eval_error"] > 10 * scores[0]["eval_error"]
    assert model.training.best_step < 6 and model.training.error <= scores[0]["eval_error"]
    assert model.training.baseline == scores[0]["eval_persistence"]
    assert model.model.network.drafter.write.weight.abs().max() < 1


@pytest.mark.warns("repeat the frame")
def test_a_model_that_loses_to_persistence_is_named(phaedra, drifting):
    # The held-out runs stand still, and the others do not.
    runs = drifting(10, speed=[2] * 8 + [0] * 2)
    with pytest.warns(DataWarning, match="worse than persistence"):
        ps.train_ar(ps.encode(runs, "store"), "model", steps=1)
    model = ps.Forecaster.from_pretrained("model")
    assert "worse than persistence" in repr(model)
    for use in (model.stepper, lambda: model.forecast(runs, 1)):
        with pytest.warns(DataWarning, match="worse than persistence"):
            use()


def test_a_damaged_validation_split_stops_a_training_before_it_starts(
    refused, drifting, monkeypatch
):
    ps.encode(drifting(10), "store")
    Path("store/data/validation-00000.parquet").write_bytes(b"")
    monkeypatch.setattr(Validation, "measure", lambda *_: pytest.fail("it began"))
    assert "validation-00000.parquet" in refused("train-ar store --out model --steps 1")


def test_the_stepper_is_the_forecast_and_has_true_gradients(phaedra, drifting):
    speeds = np.linspace(-1, 1, 10)
    runs = drifting(10, speed=speeds).assign(speed=("sample", 40 + 10 * speeds))
    store = ps.encode(runs, "store", parameters=["speed"], split="train")
    model = ps.train_ar(store, "model", steps=2, given=["speed"])
    frames = torch.tensor(runs[["u", "rho"]].to_dataarray().transpose("sample", "time", ...).values)
    step, speed = model.stepper(), torch.tensor([[45.0]], requires_grad=True)
    forecast = model.forecast(
        open_source(runs.isel(sample=[0]).assign(speed=45.0), parameters="speed"), 1
    )
    np.testing.assert_allclose(
        step(frames[:1, :1], speed)[:, 0].detach(), forecast.u[:, 0], atol=1e-5
    )

    def misfit(value):
        return (step(frames[:1, :1], value) - frames[:1, 1]).square().mean()

    [slope] = torch.autograd.grad(misfit(speed), speed)
    assert slope > 0 and slope.item() == pytest.approx(
        (misfit(speed + 0.5) - misfit(speed - 0.5)).item(), rel=0.02
    )
    window = store.windows(2)[0]
    assert model.model.scale_parameters(window["parameters"]).tolist() == [[-1]]


def test_a_plain_trainer_trains_the_surrogate_on_a_stores_windows(trained, tmp_path):
    model, windows = (
        PhaedraForCausalLM.from_pretrained(trained / "model"),
        ps.TokenStore(trained / "tokens").windows(2)[:1],
    )
    # The store has u before rho, and the model has them the other way round.
    ids = interleave(
        {name: windows[0][name][None, :, [1, 0]] for name in model.config.layout.streams},
        model.config.layout,
    )
    expected = model(ids, ids).loss.item()
    arguments = TrainingArguments(tmp_path, max_steps=1, use_cpu=True, save_strategy="no")
    assert Trainer(model, arguments, train_dataset=windows).train().training_loss == pytest.approx(
        expected
    )
    assert model(ids, ids).loss.item() != expected


def test_a_bundled_surrogate_loads_as_a_language_model():
    assert PhaedraForCausalLM.from_pretrained("compact-flows").config.variables == ["u", "v"]


@pytest.mark.filterwarnings("ignore:.*The model is worse than")
def test_a_checkpoint_of_the_network_that_reads_ids_goes_on_as_that(phaedra, trained):
    store = ps.TokenStore(trained / "tokens")
    ps.train_surrogate(store, "model", ps.Settings(steps=1), drafts=False)
    resumed = ps.train_ar(store, "model", steps=2, resume=True)
    assert resumed.training.steps == 2 and not resumed.drafts
    assert not ps.train_ar(store, "same", from_="model", steps=1).drafts
    assert ps.train_ar(store, "held", from_="model", steps=1, conserve=["rho"]).drafts


def test_fine_tuning_on_another_tokenizers_store_keeps_the_frame_level(phaedra, trained, drifting):
    store = ps.encode(drifting(4), "coarse", tokenizer="compact-8x8")
    base = ps.Forecaster.from_pretrained(trained / "model")
    tuned = ps.train_ar(store, "tuned", from_=trained / "model", steps=1, learning_rate=1e-9)
    assert tuned.tokenizer.fingerprint == store.fingerprint != base.tokenizer.fingerprint
    for ours, theirs in zip(
        *(m.model.network.drafter.frame.parameters() for m in (tuned, base)), strict=True
    ):
        torch.testing.assert_close(ours, theirs)
    assert tuned.training.error < tuned.training.baseline / 2
