"""Each metric on a case whose answer is known."""

import math

import numpy as np
import pytest

from phaedra_data import open_source
from phaedra_data.core.calendar_fields import clock_fields, year_seconds
from phaedra_data.metrics import (
    TokenUsage,
    energy_spectrum,
    field_errors,
    local_variance,
    local_variance_error,
    pointwise_errors,
    spectral_errors,
)
from phaedra_data.metrics.forecasts import ensemble_scores
from phaedra_data.sampling.mixture import Mixture

X = np.arange(64) * 2 * np.pi / 64


def wave(down, across):
    return np.cos(down * X[:, None] + across * X)


def test_pointwise_errors_skip_holes():
    truth, estimate = np.array([[3, -4, np.nan]]), np.array([[3.3, -4.4, 9]])
    expected = {"nmae": 17.5, "nrmse": 50 * 0.125**0.5, "max_error": 20}
    expected |= {"relative_l1": 10, "relative_l2": 10}
    assert pointwise_errors(truth, estimate, 2.0) == pytest.approx(expected)


def test_local_variance_is_that_of_every_whole_window(noise, monkeypatch):
    monkeypatch.setattr(local_variance, "_BLOCK_POINTS", 200)
    truth, estimate = noise(30, 20).astype(float), noise(30, 20).astype(float)
    truth[12, 5] = np.nan
    ours, theirs = (
        np.lib.stride_tricks.sliding_window_view(f, (7, 7)).var((2, 3)) for f in (truth, estimate)
    )
    expected = 100 * np.nanmax(abs(ours - theirs)) / np.nanmax(ours)
    assert local_variance_error(truth + 1e6, estimate + 1e6) == pytest.approx(expected)
    assert local_variance_error(truth, truth / 2) == pytest.approx(75)


def test_a_scaled_field_is_coherent_but_has_another_power(noise):
    field = noise(32, 48)
    perfect = {"min_coherence": 100, "log_spectral_fidelity": 100, "max_spectral_difference": 0}
    assert spectral_errors(field, field) == pytest.approx(perfect)
    scaled = spectral_errors(field, 10 * field)
    assert (scaled["min_coherence"], scaled["max_spectral_difference"]) == pytest.approx((100, 2))


def test_a_lost_wave():
    scores = spectral_errors(wave(8, 8) + 0.1 * wave(20, 20), wave(8, 8))
    # Above the floor, the two rings have 6 and 4 decades of power. The second is lost.
    assert scores["log_spectral_fidelity"] == pytest.approx(60, abs=0.01)
    assert scores["max_spectral_difference"] == pytest.approx(10)


def test_coherence_is_squared():
    # Of two like waves in one window, one is all but lost: |1|^2 / (2 * 1).
    truth, estimate = wave(8, 8) + wave(8, 9), wave(8, 8) + 1e-3 * wave(8, 9)
    assert spectral_errors(truth, estimate)["min_coherence"] == pytest.approx(50, abs=0.2)
    assert spectral_errors(truth, 0 * truth)["min_coherence"] == 0


def test_the_energy_spectrum_adds_up_to_the_mean_square():
    spectrum = energy_spectrum(2 + wave(3, 4))
    assert spectrum[[0, 5]] == pytest.approx([4, 0.5]) and spectrum.sum() == pytest.approx(4.5)


def test_what_is_undefined_is_nan(noise):
    holed = noise(9, 9)
    holed[4, 4] = np.nan
    undefined = {name for name, x in field_errors(holed, holed, 1.0).items() if math.isnan(x)}
    assert undefined == {"local_variance_error", *spectral_errors(holed, holed)}
    assert all(map(math.isnan, field_errors(np.zeros((8, 8)), np.ones((8, 8)), 0.0).values()))


def test_token_usage_streams():
    usage = TokenUsage({"a": 16})
    for ids in ([[0, 0]], [[1, 2]]):
        usage.add({"a": np.array(ids)})
    expected = {"utilization": {"a": 18.75}, "entropy": {"a": 1.5}, "redundancy": {"a": 62.5}}
    assert usage.scores() == expected


@pytest.mark.parametrize("members", [2, 10])
def test_a_calibrated_ensemble(noise, members):
    scores = ensemble_scores(noise(200, 200), noise(members, 200, 200))
    assert scores["crps"] == pytest.approx(1 / math.sqrt(math.pi), rel=0.02)
    assert scores["variance"] == pytest.approx(scores["squared_error"], rel=0.03)


def test_cell_areas_are_bands_of_the_sphere(weather, series):
    areas = open_source(weather).description.grid.cell_areas()
    edges = np.radians([90, 75, 45, 15, -15, -45, -75, -90])
    np.testing.assert_allclose(areas.ravel(), -np.diff(np.sin(edges)))
    assert open_source(series([0, 1])).description.grid.cell_areas() is None


def test_the_clock_is_local(weather):
    description = open_source(weather).description
    fields = clock_fields(description, description.times(0)[1], year_seconds(description))
    # At 06:00 in Greenwich, it is noon at 90 degrees east.
    assert fields["time_of_day"]["cos"].argmin() == 3
    assert fields["season"]["cos"].item() == pytest.approx(1, abs=1e-3)


def test_a_mixture_in_runs_keeps_each_run_in_one_collection():
    mixture = Mixture([6, 12], None, 0, run=3)
    draws = [mixture[i] for i in range(18)]
    assert len(set(draws)) == 18
    assert all(len({member for member, _ in draws[i : i + 3]}) == 1 for i in range(0, 18, 3))
