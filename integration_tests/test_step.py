"""A surrogate under default settings: nothing but the data's own physics shapes its forecasts."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray as xr
from scipy.ndimage import gaussian_filter
from transformers import TrainerCallback

import phaedra_stack as ps
from phaedra_ar.batch import Conditions
from phaedra_data import DataWarning
from phaedra_stack.surrogate.steps import draft_step
from phaedra_stack.training.data import batches, crops, decoded
from phaedra_stack.training.surrogate import stability


def blobs(runs, seed, shape=(16, 16)):
    """Random periodic fields of deviation 1, with features some five points wide."""
    noise = np.fft.fft2(np.random.default_rng(seed).standard_normal((runs, *shape)))
    rates = np.hypot(*np.meshgrid(*map(np.fft.fftfreq, shape), indexing="ij"))
    fields = np.fft.ifft2(noise * np.exp(-((rates / 0.15) ** 2)) * (rates > 0)).real
    return fields / fields.std()


def evolved(start, frames, law):
    states = [start]
    for _ in range(frames - 1):
        states.append(law(states[-1]))
    return np.stack(states, 1)


def as_runs(**fields):
    sizes = next(iter(fields.values())).shape[1:]
    places = {dim: np.arange(n) / 4 for dim, n in zip(("time", "x", "y"), sizes, strict=True)}
    variables = {name: (("sample", "time", "x", "y"), x) for name, x in fields.items()}
    return xr.Dataset(variables, places, {"boundary": "periodic"})


def model_of(runs, reading=None, **options):
    store = ps.encode(runs, "store", **{"tokenizer": "physics-2x2"} | (reading or {}))
    return ps.train_ar(store, "model", **{"steps": 2} | options)


def shifted(u):
    return np.roll(u, 1, -1)


def rms(x):
    return float(np.sqrt(np.mean(np.square(np.asarray(x)))))


def steepening(u):
    """Spreads, and carries itself along, which neither a stencil nor a reaction can do."""
    near = sum(np.roll(u, shift, axis) for shift in (1, -1) for axis in (-1, -2)) / 4
    return 0.8 * u + 0.2 * near + 0.1 * u * (np.roll(u, 1, -1) - np.roll(u, -1, -1))


@pytest.fixture(scope="module")
def nonlinear(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nonlinear")
    store = ps.encode(as_runs(u=evolved(blobs(60, 0), 3, steepening)), folder / "store")
    return ps.train_ar(store, folder / "model", steps=150)


def test_the_network_learns_what_the_prior_cannot(nonlinear):
    truth = torch.tensor(evolved(blobs(6, 1), 2, steepening))
    frames, step = truth[:, :1, None], nonlinear.stepper()
    writer = nonlinear.model.network.drafter.write.weight
    with torch.no_grad():
        learnt, kept = rms(step(frames)[:, 0] - truth[:, 1]), writer.clone()
        writer.zero_()
        linear = rms(step(frames)[:, 0] - truth[:, 1])
        writer.copy_(kept)
    assert learnt < 0.6 * linear


def test_far_beyond_the_training_data_the_correction_stops_growing(nonlinear):
    step, start = nonlinear.stepper(), torch.tensor(blobs(2, 1)[:, None, None])
    writer = nonlinear.model.network.drafter.write.weight
    with torch.no_grad():
        whole, kept = [step(factor * start) for factor in (1, 1000)], writer.clone()
        writer.zero_()
        usual, wild = (rms(x - step(k * start)) for x, k in zip(whole, (1, 1000), strict=True))
        writer.copy_(kept)
    # Products of fields would have grown a million times.
    assert wild < 100 * usual


def test_validation_has_the_limit_that_forecasts_have_and_training_has_none(phaedra):
    class Unlimited(TrainerCallback):
        def on_step_begin(self, *_, model, **__):
            assert model.config.largest_state is None

    u = evolved(blobs(20, 0), 3, steepening)
    u[18:] *= 8
    model = model_of(as_runs(u=u), {"split": (0.9, 0.1, 0)}, steps=40, callbacks=[Unlimited()])
    assert model.training.error == pytest.approx(model.sources[0].validation.error, rel=0.05)


def test_a_stiff_reaction_is_learnt_before_the_first_step_of_training(phaedra):
    def igniting(u):
        return np.tanh(4 * (u - 0.5)) + 0.2 * u

    runs = evolved(blobs(24, 0, (32, 32)) / 2, 2, igniting)
    model, test = model_of(as_runs(u=runs)), evolved(blobs(2, 1, (32, 32)) / 2, 2, igniting)
    line = np.polyval(np.polyfit(runs[:, 0].ravel(), runs[:, 1].ravel(), 1), test[:, 0])
    assert rms(model.forecast(as_runs(u=test), 1).u[:, 0] - test[:, 1]) < 0.3 * rms(
        line - test[:, 1]
    )


def test_the_stepper_a_batch_of_runs_and_each_run_alone_agree(nonlinear):
    given = as_runs(u=evolved(blobs(3, 1), 1, steepening))
    together, frames = nonlinear.forecast(given, 4).u, torch.tensor(given.u.values[:, :, None])
    np.testing.assert_allclose(
        nonlinear.forecast(given.isel(sample=[2]), 4).u[0], together[2], atol=1e-4
    )
    for step in range(4):
        frames = nonlinear.stepper()(frames)[:, None].detach()
        np.testing.assert_allclose(frames[:, 0, 0], together[:, step], atol=1e-4)


@pytest.mark.parametrize("shape", [(32, 48), (12, 16)])
def test_another_domain_with_the_same_spacing_has_the_usual_error(nonlinear, shape):
    errors = []
    for size in ((16, 16), shape):
        truth = as_runs(u=evolved(blobs(8, 2, size), 2, steepening))
        errors.append(float(ps.evaluate(truth, model=nonlinear).rmse.mean()))
    assert errors[1] < 1.25 * errors[0]
    flipped = nonlinear.forecast(truth.isel(x=slice(None, None, -1)).transpose(..., "y", "x"), 1)
    np.testing.assert_allclose(
        flipped.u.sortby("x").transpose(..., "x", "y"), nonlinear.forecast(truth, 1).u
    )


def test_a_model_that_knows_its_place_refuses_another_domain(phaedra):
    hills = 3 * blobs(1, 5)
    model = model_of(as_runs(u=hills + np.stack([blobs(10, seed) for seed in range(4)], 1)))
    with pytest.raises(ps.UsageError, match="knows the mean of each point"):
        model.forecast(as_runs(u=blobs(1, 0, (32, 16))[:, None]), 1)
    with pytest.raises(ps.UsageError, match="knows the mean of each point"):
        model.stepper()(torch.zeros(1, 1, 1, 32, 16))


@pytest.mark.parametrize(("mode", "other"), [("wrap", "wall"), ("reflect", "periodic")])
def test_a_start_need_not_obey_the_boundary(phaedra, mode, other):
    def spread(u):
        return gaussian_filter(u, 1, mode=mode, axes=(-2, -1))

    start = blobs(20, 0, (48, 48))[:, :24, :24] if mode == "wrap" else blobs(20, 0, (24, 24))
    runs = as_runs(u=evolved(start, 8, spread)).drop_attrs()
    model, first = model_of(runs, {"periodic": mode == "wrap"}), runs.isel(time=[0])
    assert rms(model.forecast(first, 1).u.values[:, 0] - spread(start)) < 0.03
    with pytest.raises(ps.PhaedraError, match="another boundary"):
        model.forecast(first.assign_attrs(boundary=other), 1)


def test_members_have_the_spread_of_what_cannot_be_foreseen(phaedra):
    def forced(runs, seed):
        pushes = iter(blobs(6 * runs, seed + 10).reshape(6, runs, 16, 16))
        return as_runs(
            u=evolved(blobs(runs, seed), 7, lambda u: 0.8 * shifted(u) + 0.6 * next(pushes))
        )

    scores = ps.evaluate(forced(8, 1), model=model_of(forced(40, 0), steps=40), members=8)
    assert (abs(scores.spread_to_error - 1) < 0.2).all()
    # The best members of a normal distribution have 0.71 of its mean's error.
    assert scores.crps.mean() < 0.75 * scores.mae.mean()


@pytest.mark.parametrize("factor", [0.9, 1.2])
def test_growth_and_decay_go_on_beyond_the_training_range(phaedra, factor):
    def law(u):
        return factor * shifted(u)

    model = model_of(as_runs(u=evolved(5 + blobs(12, 0), 6, law)), {"non_negative": "u"})
    truth = evolved(5 + blobs(1, 1), 21, law)
    with pytest.warns(DataWarning, match="far outside") if factor > 1 else np.errstate():
        last = model.forecast(as_runs(u=truth[:, :1]), 20).u[:, -1]
    assert rms(last - truth[:, -1]) < 0.1 * rms(truth[:, -1])


class Amplifier(TrainerCallback):
    def __init__(self, gain=0.1):
        self.gain = gain

    def on_train_begin(self, args, state, control, model, **_):
        model.network.drafter.paths[0].stencil[0, 0, 0, 3, 3] += self.gain


def test_an_envelope_is_chosen_only_where_long_rollouts_blow_up(phaedra):
    runs = as_runs(u=evolved(blobs(8, 0), 6, shifted))
    assert model_of(runs, {"split": "train"}, steps=20).sources[0].envelope is None
    model = ps.train_ar("store", "unstable", steps=20, learning_rate=1e-9, callbacks=[Amplifier()])
    last = model.forecast(runs, 200).u.isel(time=-1)
    assert 0 < last.var(["x", "y"]).max() <= 1.11 * runs.u.var(["x", "y"]).max()


def test_a_blow_up_from_the_start_is_found_where_later_frames_are_quiet(phaedra, monkeypatch):
    monkeypatch.setattr(stability, "_SITES", 1)  # one rollout, as on a large grid
    runs = as_runs(u=evolved(blobs(4, 0), 12, lambda u: u / 2))
    unstable = {"steps": 12, "learning_rate": 1e-9, "callbacks": [Amplifier(0.6)]}
    with pytest.warns(DataWarning, match="worse than persistence|far outside"):
        model = model_of(runs, {"split": "train"}, **unstable)
        last = model.forecast(runs.isel(time=[0]), 20).u.isel(time=-1)
    assert 0 < last.var(["x", "y"]).max() <= 1.11 * runs.u.var(["x", "y"]).max()


def test_no_envelope_holds_back_what_still_grows_when_the_runs_end(phaedra):
    """A large wave dies at once, so the variance first falls, while short ones go on growing."""
    phases, steps = np.random.default_rng(0).random((2, 8, 1, 1, 1)), np.arange(31)[:, None, None]
    long, short = (
        np.sin(2 * np.pi * (waves * np.arange(16) / 16 + phase)) * np.ones((16, 1))
        for waves, phase in zip((1, 3), phases, strict=True)
    )
    truth = 3 * 0.3**steps * long + 0.5 * 1.1**steps * short
    model = model_of(as_runs(u=truth[:, :10]), steps=60)
    assert model.sources[0].envelope is None


def test_a_held_mean_does_not_let_the_draft_drift(phaedra):
    """Tokens and the envelope are of the draft, from before its mean is held."""

    class Bias(TrainerCallback):
        def on_train_begin(self, args, state, control, model, **_):
            model.network.drafter.write.weight.data[:, -1] += 1

    runs = as_runs(u=evolved(5 + blobs(20, 0), 3, lambda u: 5 + steepening(u - 5)))
    model = model_of(runs, {"split": "train"}, steps=60, conserve="u", callbacks=[Bias()])
    source = model.sources[0]
    context = source.standardised(runs.u.values[:, :1, None])
    step = draft_step(model.model, source, has_holes=False)
    draft = step(context, Conditions(context.new_zeros(20, 0, 1, 1))).draft
    assert abs((draft.fields - context[:, 0]).mean() / draft.scale) < 0.1


def test_a_faint_plume_keeps_its_amount(phaedra):
    model = model_of(as_runs(c=evolved(blobs(12, 0).clip(0), 6, shifted)))
    faint = as_runs(c=0.02 * blobs(1, 1).clip(0)[:, None])
    kept = model.forecast(faint, 5).c.isel(time=-1).sum() / faint.c.sum()
    assert kept == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(("leak", "conserved"), [(0, [0]), (0.002, [])])
def test_a_mean_is_held_only_if_the_data_hold_it(phaedra, leak, conserved):
    start = blobs(10, 0) + np.linspace(-1, 1, 10)[:, None, None]
    model = model_of(as_runs(u=evolved(start, 12, lambda u: shifted(u) - leak)))
    assert model.model.config.linear_paths[0]["conserved"] == conserved


def test_declared_limits_hold_in_forecasts_and_members(phaedra):
    runs = as_runs(ice=evolved((0.5 + 0.5 * blobs(10, 0)).clip(0, 1), 3, shifted))
    model = model_of(runs, {"bounds": {"ice": "0:1"}})
    for members in (None, 3):
        ice = model.forecast(runs, 4, members=members).ice
        assert (ice.min(), ice.max()) == (0, 1)


@pytest.mark.filterwarnings("ignore:.*The model is worse than")
@pytest.mark.warns("tokens lose much")
def test_token_noise_is_not_counted_as_the_error_of_persistence(phaedra):
    runs = as_runs(u=evolved(blobs(10, 0), 2, lambda u: 0.97 * u + 0.03 * shifted(u)))
    model = model_of(runs, {"tokenizer": "compact-4x4"})
    true = rms(runs.u.diff("time")) / float(runs.u.std())
    assert model.training.baseline == pytest.approx(true, rel=0.1)


def test_empty_frames_and_variables_are_refused_or_stay_empty(phaedra):
    runs = as_runs(u=evolved(blobs(8, 0), 3, shifted), v=evolved(blobs(8, 1), 3, shifted))
    empty = runs.copy(deep=True)
    empty.v[0, 0] = np.nan
    with pytest.raises(ps.UsageError, match="Frame 0 of trajectory 0 is empty: v"):
        model_of(runs).forecast(empty, 1)
    fill = ps.train_ar("store", "fill", task="fill", steps=1)
    with pytest.warns(DataWarning, match="v has no value at all"):
        assert (fill.predict(empty).v.isnull() == empty.v.isnull()).all()
    with pytest.raises(ps.PhaedraError, match=r"\bv\b.* no value"):
        ps.train_ar(ps.encode(runs.assign(v=runs.v * np.nan), "none"), "never", steps=1)


def test_validation_runs_of_holes_give_no_perfect_score(phaedra):
    runs = as_runs(u=evolved(blobs(6, 0), 3, steepening))
    runs.u[4] = np.nan
    summary = model_of(runs, steps=3).training
    assert summary.error > 0.01 and summary.best_step == 3


def test_a_saved_model_has_no_history_and_notices_a_changed_description(phaedra):
    runs = as_runs(u=evolved(blobs(6, 0), 2, shifted))
    runs.attrs |= {"history": "ncks /home/me/secret.nc", "license": "CC-BY-4.0"}
    model = model_of(runs)
    assert not any(b"secret" in f.read_bytes() for f in Path("model").rglob("*") if f.is_file())
    assert model.description.coordinates.attrs["license"] == "CC-BY-4.0"
    record = json.loads((file := Path("model/description.json")).read_text())
    file.write_text(json.dumps(record | {"statistics": {"u": [9, 1]}}))
    with pytest.raises(ps.UsageError, match=r"description\.json is damaged"):
        ps.Forecaster.from_pretrained("model")


def test_a_forecaster_in_memory_is_fine_tuned(nonlinear, tmp_path):
    store = ps.encode(as_runs(u=evolved(blobs(20, 3), 2, steepening)), tmp_path / "store")
    tuned, fresh = (
        ps.train_ar(store, tmp_path / str(number), steps=1, from_=start)
        for number, start in enumerate((nonlinear, None))
    )
    assert tuned.training.error < 0.7 * fresh.training.error


def test_a_result_too_large_for_memory_is_sent_to_a_file(nonlinear):
    with pytest.raises(ps.UsageError, match=r"would take 2,0\d\d.* GB.*`out`"):
        nonlinear.forecast(as_runs(u=blobs(1, 0)[:, None]), 10**6, members=1000)


def test_large_frames_are_trained_on_in_crops_and_decoded_seldom(phaedra, monkeypatch):
    monkeypatch.setattr(crops, "_MOST_SITES", 64)
    monkeypatch.setitem(crops._SIDES, 2, 32)
    monkeypatch.setitem(crops._MARGINS, 2, 6)
    monkeypatch.setattr(decoded, "CACHED_BYTES", 2**17)
    sizes, loss = set(), batches.rollout_loss

    def noting(step, batch):
        sizes.add(batch.context.shape[3:])
        return loss(step, batch)

    monkeypatch.setattr(batches, "rollout_loss", noting)
    model = model_of(as_runs(u=evolved(blobs(6, 0, (64, 80)), 3, steepening)), steps=60)
    assert sizes == {(32, 32)}
    assert model.training.best_step > 0 and model.training.error < 0.6 * model.training.baseline
