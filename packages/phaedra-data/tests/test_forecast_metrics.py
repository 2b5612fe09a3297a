"""The scores of forecasts, and every metric on lines and volumes."""

import sys

import numpy as np
import pytest

from phaedra_data.metrics import energy_spectrum, field_errors, local_variance_error
from phaedra_data.metrics.events import critical_success_index, event_sums, fractions_skill_score
from phaedra_data.metrics.forecasts import (
    anomaly_correlation,
    ensemble_scores,
    rank_histogram,
    vrmse,
)
from phaedra_data.metrics.spectral import variance_spectrum

SHAPES = [(48,), (16, 24), (16, 9, 12)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("count", [2, 8])
def test_crps_is_that_of_scoringrules(noise, shape, count, monkeypatch):
    # With numba, importing it compiles for ten seconds.
    monkeypatch.setitem(sys.modules, "numba", None)
    scoringrules = pytest.importorskip("scoringrules")
    truth, members = 280 + noise(*shape), 280.5 + 2 * noise(count, *shape)
    weights = np.random.default_rng(0).random(shape)
    weights.flat[3] = 0
    theirs = scoringrules.crps_ensemble(truth, members, 0, estimator="fair", backend="numpy")
    truth.flat[3], ours = np.nan, weights + (weights == 0)
    crps = ensemble_scores(truth, members, ours)["crps"]
    assert crps == pytest.approx(np.average(theirs, weights=weights), rel=1e-4)


def test_vrmse_ignores_the_mean_and_the_units():
    truth = np.array([1.0, 3, 5, np.nan])
    assert vrmse(truth, truth + 1) == pytest.approx(0.5)
    assert vrmse(1e-9 * (truth + 300), 1e-9 * (truth + 301)) == pytest.approx(0.5)
    assert np.isnan(vrmse(np.full(3, 0.1), np.ones(3)))


def test_anomaly_correlation_is_the_cosine_of_the_departures():
    normal = np.array([280.0, 290, 300])
    truth = normal + np.array([1, 0, np.nan])
    assert anomaly_correlation(truth, normal + 3, normal) == pytest.approx(0.5**0.5)
    assert anomaly_correlation(truth, normal + 3, normal, np.array([1, 3, 9])) == pytest.approx(0.5)
    assert np.isnan(anomaly_correlation(truth, normal, normal))


def test_ranks_share_their_ties():
    members = np.array([[0.0, 0, 1, 1], [0, 2, 2, 2]])
    shares = rank_histogram(np.array([0, 0, 5, np.nan]), members)
    np.testing.assert_allclose(3 * shares, [1 / 3 + 1 / 2, 1 / 3 + 1 / 2, 1 / 3 + 1])


@pytest.mark.parametrize("shape", SHAPES)
def test_the_metrics_of_a_damped_wave_in_any_rank(shape):
    wave = np.broadcast_to(np.sin(6 * np.pi * np.arange(shape[-1]) / shape[-1]), shape)
    assert energy_spectrum(wave)[3] == pytest.approx(0.5)
    assert variance_spectrum(wave + 9, [True] * len(shape)).sum() == pytest.approx(0.5)
    assert local_variance_error(wave, wave / 2) == pytest.approx(75)
    errors = field_errors(wave, wave / 2, 0.5**0.5)
    assert (errors["nrmse"], errors["min_coherence"]) == pytest.approx((50, 100))


def test_an_open_edge_adds_no_small_scales():
    ramp = np.linspace(0, 1, 128)
    tapered, wrapped = (variance_spectrum(ramp, [wraps])[20:].sum() for wraps in (False, True))
    assert tapered < 1e-5 * wrapped


def test_the_csi_is_hits_over_hits_misses_and_false_alarms():
    truth = np.array([1, 2, 3, 1, 0, 0.5, 0, np.nan])
    estimate = np.array([1, 5, 0, 0.9, 1, 0, 0, 4])
    [sums] = event_sums(truth, estimate, 1, [1], [False])
    assert critical_success_index(sums) == pytest.approx(2 / (2 + 2 + 1))
    assert np.isnan(critical_success_index(event_sums(truth, estimate, 9, [1], [False]))).all()


@pytest.mark.parametrize("shift", [1, 3, 11])
def test_the_fss_of_a_shifted_band_follows_the_overlap_of_the_windows(shift):
    """A band one point wide is in n windows of width n, and shares n - shift with its copy."""
    truth, windows = np.zeros((6, 64)), np.array([1, 5, 15])
    truth[:, 60] = 1
    sums = event_sums(truth, np.roll(truth, shift, 1), 0.5, windows, [True, True])
    np.testing.assert_allclose(
        fractions_skill_score(sums), (1 - shift / windows).clip(0), atol=1e-9
    )


def test_the_fss_finds_no_events_beyond_an_edge():
    # The fractions are 1, 1, 0, 0 and 1, 1, 1, 0 thirds.
    sums = event_sums(np.array([1.0, 0, 0, 0]), np.array([0.0, 1, 0, 0]), 1, [3], [False])
    assert fractions_skill_score(sums) == pytest.approx([1 - 1 / 5])
