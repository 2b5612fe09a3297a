"""Splits, statistics, symmetries, metrics, and the datasets built on them."""

from collections import Counter

import numpy as np
import pytest
import torch
import xarray as xr

from phaedra_data import (
    ChannelDataset,
    CropMixture,
    DataError,
    DataWarning,
    WindowDataset,
    measure_statistics,
    open_source,
    split_source,
)
from phaedra_data.metrics import Averages, pointwise_errors
from phaedra_data.sampling.mixture import Mixture
from phaedra_data.sampling.symmetries import symmetries
from phaedra_data.simulate import starts
from phaedra_data.simulate.navier_stokes import vorticity_of
from phaedra_data.statistics.published import read_statistics


@pytest.fixture
def runs(series):
    return xr.concat([series([0, 1, 2], "uv") for _ in range(10)], "sample").astype(float)


def test_every_split_uses_the_training_statistics(runs):
    runs.u[:] = 1e5 + 0.01 * runs.u
    runs.u[8:] += 0.5
    runs.v[0, 0, 0] = np.nan
    test = ChannelDataset(open_source(runs), "test")
    for name in "uv":
        expected = runs[name][:8].mean(), runs[name][:8].std()
        np.testing.assert_allclose(test.source.description.statistics[name], expected, rtol=1e-9)
    assert (len(test), test[0]["channel"]) == (6, "u")
    assert test[0]["fields"].mean() == pytest.approx(50, rel=0.1)


def test_a_single_series_splits_into_blocks_that_no_window_crosses(series):
    source = open_source(series(np.arange(20)))
    starts = {
        split: [w["start"] for w in WindowDataset(source, 2, split)]
        for split in ("train", "validation", "test")
    }
    assert starts == {"train": list(range(15)), "validation": [16], "test": [18]}
    with pytest.raises(DataError, match="three shares"):
        split_source(source.description, "0.8,0.3,0.1")


def test_faults_in_the_data_are_named(runs):
    runs.u[4, 2] *= 1e6
    with pytest.warns(DataWarning, match="Trajectory 4 .* blown up: u"):
        measure_statistics(open_source(runs))
    with pytest.warns(DataWarning, match=r"repeat the frame before them: \(0, 2\)"):
        measure_statistics(open_source(runs.isel(sample=0, time=[0, 1, 1]).drop_vars("time")))


@pytest.mark.parametrize(
    "text",
    [
        '{"u": {"mean": 1, "std": 2e-5}}',
        "\ufeffU:\r\n  Mean: 1\r\n  STD: 2E-5\r\n",
        "mean: {u: 1.0, w: [0, 0]}\nstd: {u: 2.0e-5, w: [1, 1]}",
    ],
)
def test_statistics_files(tmp_path, series, text):
    (tmp_path / "s.yaml").write_text(text, "utf-8")
    statistics = read_statistics(tmp_path / "s.yaml")
    assert open_source(series([0])).with_statistics(statistics).description.statistics == {
        "u": (1, 2e-5)
    }
    with pytest.raises(DataError, match="lack 'v'"):
        open_source(series([0], "uv")).with_statistics(statistics)


def test_a_mixture_follows_its_weights_and_repeats_nothing_early():
    mixture = Mixture([1000, 10], [3, 1], seed=0)
    draws = [mixture[i] for i in range(400)]
    assert Counter(member for member, _ in draws) == {0: 300, 1: 100}
    assert len({item for member, item in draws if member == 0}) == 300
    assert set(Counter(item for member, item in draws if member == 1).values()) == {10}


def test_a_staggered_mixture_does_not_take_its_like_collections_in_a_row():
    def longest_wait(staggered):
        mixture = Mixture([5] * 41, [40] + [1] * 40, seed=0, staggered=staggered)
        turns = [i for i in range(800) if mixture[i][0] == 0]
        assert len(turns) == pytest.approx(400, abs=5)
        return max(np.diff(turns))

    assert longest_wait(True) < 8 and longest_wait(False) > 40


def test_crops_come_from_the_fields_and_repeat_exactly(series):
    fields = ChannelDataset(open_source(series([0])))
    crop = CropMixture([fields], side=8, augment=False)[5]["fields"]
    assert torch.equal(crop[:6], fields[0]["fields"]) and crop[6:].isnan().all()
    first, second = (CropMixture([fields], side=4, seed=1) for _ in range(2))
    assert torch.equal(first[7]["fields"], second[7]["fields"])
    assert not torch.equal(first[7]["fields"], first[8]["fields"])


def test_datasets_objects_hold_the_same_samples(runs):
    import datasets

    source = open_source(runs)
    windows, channels = WindowDataset(source, 2), ChannelDataset(source)
    rows = list(windows.to_datasets())
    assert len(rows) == 16 and np.array_equal(rows[3]["fields"], windows[3]["fields"])
    mixed = datasets.interleave_datasets([channels.to_datasets()] * 2, [0.9, 0.1], seed=0)
    assert np.array_equal(next(iter(mixed))["fields"], channels[0]["fields"])


@pytest.mark.parametrize("names", [("u", "v"), ("momentum_x", "momentum_y"), ("Vx", "Vy")])
def test_symmetries_keep_velocity_and_vorticity_consistent(names):
    velocity = starts.gaussian_vortices(np.random.default_rng(0), 33)
    fields = np.array([*velocity, vorticity_of(velocity)])
    dataset = xr.Dataset(
        {n: (("x", "y"), f) for n, f in zip((*names, "vorticity"), fields, strict=True)}
    )
    found = symmetries(open_source(dataset).description)
    assert len(found) == 8
    for move in found:
        moved = np.array(
            [sign * move.move(fields[c]) for c, sign in zip(move.sources, move.signs, strict=True)]
        )
        np.testing.assert_allclose(vorticity_of(moved[:2]), moved[2], atol=1e-9)


def test_errors_of_a_known_case_skip_holes():
    errors = pointwise_errors(np.array([[3, -4, np.nan]]), np.array([[4, -1, 9.0]]), std=10)
    expected = {
        "nmae": 20,
        "nrmse": 10 * 5**0.5,
        "max_error": 30,
        "relative_l1": 400 / 7,
        "relative_l2": 20 * 10**0.5,
    }
    assert errors == pytest.approx(expected)


def test_a_constant_target_is_undefined():
    averages = Averages()
    averages.add("zero", pointwise_errors(np.zeros((2, 2)), np.ones((2, 2)), std=0))
    averages.add("one", pointwise_errors(np.ones((2, 2)), np.zeros((2, 2)), std=2))
    assert set(averages.by_channel()["zero"].values()) == {None}
    assert averages.overall()["nmae"] == 50


@pytest.mark.filterwarnings("error::phaedra_data.DataWarning")
def test_a_field_that_only_moves_is_no_repeated_frame():
    frames = np.stack([np.roll(np.eye(4), shift, 0) for shift in range(3)])
    source = open_source(xr.DataArray(frames, dims=("time", "x", "y")))
    assert measure_statistics(source)["data"].mean == 0.25


def test_a_few_trajectories_give_only_one_away(runs):
    splits = split_source(open_source(runs.isel(sample=slice(4))).description)
    assert [span[:3] for spans in splits.values() for span in spans] == [
        *((i, 0, 3) for i in range(3)),
        (3, 0, 2),
        (3, 2, 3),
    ]


def test_a_source_shows_itself_and_a_dict_is_refused(weather):
    text = repr(open_source(weather))
    assert "t@500 [K]" in text and "12, from 2020-01-01T00:00:00" in text
    with pytest.raises(DataError, match=r"xarray\.Dataset"):
        open_source({"u": np.zeros((4, 4))})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p: {mean: 0, std: 1}\nu: {mean: , std: 1}", "u has no mean"),
        ('{"u": {"mean": 0, "std": ""}}', "u has no std"),
        ("u:", "u has no mean"),
        ("mean: {u: 0, p: 1}\nstd: {u: 1}", "p has no std"),
        ("u: {mean: [0, 1], std: [1, null]}", "u has no std"),
        ("u: {mean: [0, 1], std: 1}", "u has 2 means and 1 stds"),
        ("u: {mean: n/a, std: 1}", "The mean of u is 'n/a'"),
    ],
)
def test_a_bad_value_in_statistics_is_reported_by_its_channel(tmp_path, text, message):
    (tmp_path / "s.yaml").write_text(text)
    with pytest.raises(DataError, match=rf"s\.yaml: {message}"):
        read_statistics(tmp_path / "s.yaml")


def test_parameters_in_other_units_are_converted(tmp_path, runs):
    for name, value, units in (("a", 500.0, "m"), ("b", 2.0, "km")):
        run = runs.isel(sample=[0]).assign(depth=((), value, {"units": units}))
        run.to_netcdf(tmp_path / f"{name}.nc")
    both = open_source(tmp_path, parameters="depth", join="samples")
    assert both.description.parameters == {"depth": (500, 2000)}
    once = both.in_units_of(open_source(tmp_path / "b.nc").description)
    assert once.in_units_of(once.description).description.parameters == {"depth": (0.5, 2)}
    with pytest.raises(DataError, match="depth has the units m"):
        both.in_units_of(open_source(runs.assign(depth=((), 1.0, {"units": "s"}))).description)
