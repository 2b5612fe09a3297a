"""The GPT on tokens, trained and used through the same commands as the draft."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray as xr
from scipy.ndimage import gaussian_filter

import phaedra_stack as ps
from phaedra_ar.tokens.codec import StandardCodec

# For a random walk, persistence is the best single forecast.
pytestmark = pytest.mark.filterwarnings("ignore:The model is worse than")


def waves(*shape, seed=0):
    """Random smooth fields of deviation 1, along all but the first two axes."""
    noise = np.random.default_rng(seed).normal(size=shape)
    noise = gaussian_filter(noise, 6, mode="wrap", axes=range(2, len(shape)))
    return noise / noise.std()


def shaken(count, seed):
    """Each frame is the last one and a smooth shock that nothing foretells."""
    frames = list(waves(count, 5, 32, 32, seed=seed).swapaxes(0, 1))
    for t in range(1, 5):
        frames[t] = frames[t - 1] + 0.4 * frames[t]
    dims = ("sample", "time", "x", "y")
    return xr.Dataset({"u": (dims, np.stack(frames, 1))}, attrs={"boundary": "periodic"})


@pytest.fixture(scope="module")
def gpt(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpt")
    ps.encode(shaken(80, 0), folder / "store", tokenizer="compact-4x4")
    return ps.train_ar(folder / "store", folder / "model", network="gpt", steps=160)


def test_its_members_are_coherent_and_as_wide_as_the_shocks(gpt):
    test = shaken(6, 1)
    single, members = (gpt.forecast(test, 1, members=count).u for count in (None, 8))
    assert abs(single.values[:, 0] - test.u.values[:, 0]).mean() < 0.15
    shocks = (members - members.mean("member")).values
    assert shocks.std() == pytest.approx(0.4, rel=0.35) and not gpt.sources[0].correlations
    # Patches that were drawn by themselves would have no correlation four points apart.
    assert (shocks * np.roll(shocks, 4, -1)).mean() > 0.6 * shocks.var()


def test_temperature_and_top_p_narrow_the_members(gpt, refused, trained):
    test = shaken(1, 1)
    usual, *narrow = (
        gpt.forecast(test, 1, members=4, **options).u.std("member").mean()
        for options in ({}, {"temperature": 0.2}, {"top_p": 0.3})
    )
    assert all(spread < 0.6 * usual for spread in narrow)
    with pytest.raises(ps.UsageError, match="above 0"):
        gpt.forecast(test, 1, members=2, top_p=0)
    paths = {"MODEL": trained / "model", "DATA": trained / "test.nc"}
    command = "forecast DATA --model MODEL --steps 1 --members 2 --temperature 0.5 --out out.nc"
    assert "--network gpt" in refused(command, **paths)


def ids_of(model, frames):
    source = model.sources[0]
    fields = source.standardised(np.stack([frames[name] for name in source.layout.variables], 1))
    sites = StandardCodec(model.tokenizer).encode(fields, source.layout)
    return source.layout.to_sequence(sites[None])


def test_evaluate_gives_the_cross_entropy_of_both_networks(gpt, trained, drifting):
    for model, runs in (
        (gpt, shaken(1, 1)),
        (ps.Forecaster.from_pretrained(trained / "model"), drifting(1, seed=3)),
    ):
        ids = ids_of(model, runs.isel(sample=0, time=[0, 1]))
        nats = model.model(ids, labels=ids).loss.item()
        assert ps.evaluate(runs, model=model).bits_per_token == pytest.approx(
            nats / np.log(2), rel=0.01
        )


def test_a_draft_hands_on_the_tokens_that_rollout_gives(trained, drifting):
    model, runs = ps.Forecaster.from_pretrained(trained / "model"), drifting(1, seed=3)
    source, ids = model.sources[0], ids_of(model, runs.isel(sample=0, time=[0]))
    sites = source.layout.to_sites(model.model.rollout(ids, 3))[0, 1:]
    expected = source.physical(StandardCodec(model.tokenizer).decode(sites, source.layout, None))
    forecast = model.forecast(runs, 3, state="tokens")
    for c, name in enumerate(source.layout.variables):
        np.testing.assert_allclose(forecast[name][0], expected[:, c], atol=1e-5)


@pytest.mark.parametrize("size", [(64,), (4, 8, 8)])
@pytest.mark.slow
def test_it_takes_other_ranks_with_givens_parameters_and_uneven_steps(phaedra, size):
    rates, times = np.linspace(0.5, 1.5, 24), np.array([0, 1, 1.5, 3, 3.7, 4.7])
    source, dims = np.tanh(2 * waves(24, 1, *size)), ("sample", "time", *"xyz"[: len(size)])
    grown = source * np.multiply.outer(rates, times).reshape(24, -1, *[1] * len(size))
    fields = {
        "u": (dims, grown),
        "source": (dims[:1] + dims[2:], source[:, 0]),
        "rate": ("sample", rates),
    }
    data = xr.Dataset(fields, {"time": times}, {"boundary": "periodic"})
    with pytest.warns(UserWarning, match="uneven"):
        ps.encode(data, "store", rank=len(size), parameters="rate")
        model = ps.train_ar("store", "model", network="gpt", steps=200)
        after = model.forecast(data.isel(sample=slice(19)), leads=[1.4], start=2).u.values[:, 0]
    change = 1.4 * rates[:19].reshape(19, *[1] * len(size)) * source[:19, 0]
    assert abs(after - grown[:19, 2] - change).mean() < 0.4 * abs(change).mean()


@pytest.mark.slow
def test_the_example_trains_a_model_of_ones_own(trained, monkeypatch):
    script = Path(__file__).parents[1] / "examples/own_language_model.py"
    monkeypatch.setattr("sys.argv", [str(script), str(trained / "tokens"), "6"])
    torch.manual_seed(0)
    found = runpy.run_path(str(script))
    assert found["losses"][-1] < found["losses"][0]
    assert found["predicted"].u.shape == (1, 16, 24) and found["predicted"].u.notnull().all()
