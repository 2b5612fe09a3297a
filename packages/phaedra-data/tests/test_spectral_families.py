"""The spectral stepper and its families, against exact solutions."""

from dataclasses import replace

import numpy as np
import pytest

from phaedra_data import DataError, open_source
from phaedra_data.simulate import CORPUS_FAMILIES, FAMILIES, shallow_water, simulate
from phaedra_data.simulate.burgers import solve_burgers
from phaedra_data.simulate.corpus import flows, patterns, transport, waves
from phaedra_data.simulate.kuramoto_sivashinsky import solve_kuramoto_sivashinsky
from phaedra_data.simulate.spectral import Torus, solve_spectral

TURN = 2 * np.pi


def solved(problem, steps, step):
    start = np.stack(list(problem.start.values()))
    return solve_spectral(problem.torus, problem.linear, problem.nonlinear, start, steps, step)


@pytest.mark.parametrize(("rank", "size"), [(1, 64), (3, 24)])
def test_burgers_follows_cole_and_hopf(rank, size):
    """u = -2 nu grad(log(phi)), where phi solves the heat equation."""
    angles, viscosity = TURN * np.indices((size,) * rank) / size, 0.05

    def exact(time):
        height = 0.5 / rank * np.exp(-viscosity * TURN**2 * time)
        return 2 * viscosity * TURN * height * np.sin(angles) / (1 + height * np.cos(angles).sum(0))

    found = solve_burgers(exact(0), np.array([0, 0.3]), viscosity)
    np.testing.assert_allclose(found[:, 1], exact(0.3), atol=1e-4)


def test_a_soliton_of_korteweg_de_vries_keeps_its_shape():
    torus, x = Torus(128, 1, spacing=0.25), np.arange(128) / 4
    (k,) = torus.k

    def soliton(time):
        return 3 / np.cosh((x - 12 - time) / 2) ** 2

    def steepening(u):
        return -0.5j * k * torus.spectrum(torus.fields(u) ** 2)

    found = solve_spectral(torus, 1j * k**3, steepening, soliton(0)[None], [100], 0.05)
    np.testing.assert_allclose(found[0, 0], soliton(5), atol=2e-3)


def test_a_reaction_converges_at_fourth_order_to_the_logistic_curve():
    torus = Torus(8, 1)

    def error(steps):
        def crowding(u):
            return -torus.spectrum(torus.fields(u) ** 2)

        found = solve_spectral(torus, 1, crowding, np.full((1, 8), 0.1), [steps], 4 / steps)
        return abs(found.mean() - 1 / (1 + 9 * np.exp(-4)))

    assert error(16) < min(error(8) / 10, 1e-4)


def test_a_forced_flow_has_no_divergence_and_a_wave_function_keeps_its_norm():
    flow = flows.forced_flow(np.random.default_rng(0), 32)
    velocity = flow.torus.spectrum(solved(flow, [20], 0.5)[:, 0])
    assert abs((flow.torus.k * velocity).sum(0)).max() < 1e-4 * abs(velocity).max()
    first, last = solved(waves.schroedinger(np.random.default_rng(0), 32), [0, 40], 0.25)[0]
    assert (abs(last) ** 2).sum() == pytest.approx((abs(first) ** 2).sum(), rel=1e-3)
    assert abs(last - first).mean() > 0.05


def test_a_mode_between_walls_decays_at_its_exact_rate():
    plate = transport.heated_plate(np.random.default_rng(0), 16)
    x, y = np.pi * (np.indices((32, 32)) + 0.5) / 16
    mode = np.sin(x) * np.sin(2 * y)
    found = solved(replace(plate, start={"u": mode}, nonlinear=None), [4], 1.0)[0, 0]
    np.testing.assert_allclose(found, mode[:16, :16] * np.exp(-20 * (np.pi / 16) ** 2), atol=1e-5)


def test_no_random_sum_of_terms_is_unstable_as_kuramoto_sivashinsky_is():
    for seed in range(50):
        assert transport.random_terms(np.random.default_rng(seed), 16).linear.real.max() <= 0


def test_kuramoto_sivashinsky_steepens_a_growing_mode():
    x, k, small = TURN * np.indices((32, 32))[0] / 32, 0.5, 0.01
    growth, harmonic = k**2 - k**4, 4 * k**2 - 16 * k**4
    (u,) = solve_kuramoto_sivashinsky(small * np.cos(x), np.array([2.0]), TURN / k)
    fed = (
        (small * k) ** 2 / 4 * (np.exp(4 * growth) - np.exp(2 * harmonic)) / (2 * growth - harmonic)
    )
    np.testing.assert_allclose(
        u, small * np.exp(2 * growth) * np.cos(x) + fed * np.cos(2 * x), atol=2e-7
    )


def test_a_kelvin_wave_runs_along_the_wall_at_the_speed_of_gravity_waves():
    x, y = (np.indices((48, 48)) + 0.5) / 48

    def wave(position):
        return 1e-3 * np.exp(-shallow_water.CORIOLIS * y) * np.cos(TURN * position)

    start = np.stack([1 + wave(x), wave(x - 0.5 / 48), 0 * x])
    h, u, v = shallow_water.solve_shallow_water(start, np.array([0.3]), viscosity=0)[:, 0]
    np.testing.assert_allclose([h - 1, u, v], [wave(x - 0.3), wave(x - 0.3), 0 * x], atol=2e-5)


@pytest.mark.parametrize("family", CORPUS_FAMILIES)
def test_a_random_run_moves_and_stays_bounded(family):
    u, *_ = FAMILIES[family].solve(np.random.default_rng(1), 24, np.arange(4)).values()
    assert 0.002 < np.sqrt(np.mean((u[1] - u[0]) ** 2)) / u[0].std() < 1.5 and abs(u).max() < 10


@pytest.mark.parametrize("law", [None, 0, 5])
def test_the_runs_of_a_law_share_their_speed_and_not_their_start(tmp_path, law):
    simulate("advection", tmp_path / "a.nc", 2, resolution=16, frames=2, law=law)
    source = open_source(tmp_path / "a.nc")
    u = np.array([[source.field(run, frame, "u") for frame in (0, 1)] for run in (0, 1)])
    modes = np.fft.fft2(u)[..., [1, 0], [0, 1]]
    turns = modes[:, 1] / modes[:, 0]
    assert np.allclose(*turns, atol=1e-3) == (law is not None)
    assert abs(u[0, 0] - u[1, 0]).max() > 0.1


def test_a_family_with_fixed_coefficients_takes_no_law(tmp_path):
    with pytest.raises(DataError, match="Only a corpus family"):
        simulate("wave", tmp_path / "a.nc", law=1)


def test_predators_die_at_their_own_rate_without_prey_and_a_source_swings_its_tracer():
    def solved(problem, start, steps):
        fields = np.multiply.outer(start, np.ones(problem.torus.shape))
        parts = problem.torus, problem.linear, problem.nonlinear
        return solve_spectral(*parts, fields, np.array(steps), 0.1)[..., 0, 0]

    rng = np.random.default_rng(0)
    hunt = patterns.predator_prey(rng, 8)
    predators = solved(hunt, [0, 1], [10, 20])[1]
    assert np.exp(-0.6) < predators[0] < np.exp(-0.3)
    assert predators[1] == pytest.approx(predators[0] ** 2, rel=1e-4)
    assert solved(hunt, [0.2, 0], [10])[0, 0] == pytest.approx(1 / (1 + 4 / np.e), rel=1e-4)
    driven = flows.driven_tracer(rng, 8)
    *_, tracer, cosine, sine = solved(driven, [0, 0, 0, 1, 0], [10, 20])
    turning, relaxation = np.arctan2(sine[0], cosine[0]), -driven.linear[2, 0, 0]
    times, pole = np.array([1, 2]), relaxation + 1j * turning
    exact = ((np.exp(1j * turning * times) - np.exp(-relaxation * times)) / pole).real
    np.testing.assert_allclose(tracer / tracer[0], exact / exact[0], rtol=1e-4)


@pytest.mark.parametrize(
    ("family", "periodic"),
    [("shallow-water", (True, False)), ("burgers-1d", (True,)), ("burgers-3d", (True,) * 3)],
)
def test_a_simulated_file_states_its_boundaries(tmp_path, family, periodic):
    simulate(family, tmp_path / "a.nc", resolution=12, frames=2)
    assert open_source(tmp_path / "a.nc", rank=len(periodic)).description.grid.periodic == periodic
