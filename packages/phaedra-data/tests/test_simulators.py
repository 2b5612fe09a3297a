import numpy as np
import pytest
import xarray as xr
from scipy.optimize import brentq

from phaedra_data import DataError
from phaedra_data.simulate import PAPER_FAMILIES, simulate, starts
from phaedra_data.simulate.allen_cahn import solve_allen_cahn
from phaedra_data.simulate.elliptic import solve_darcy, solve_poisson
from phaedra_data.simulate.euler import solve_euler, to_conserved, to_primitive
from phaedra_data.simulate.navier_stokes import solve_navier_stokes, vorticity_of
from phaedra_data.simulate.wave import solve_wave

PI = np.pi


def mesh(size):
    return np.meshgrid(*[starts.cell_centres(size)] * 2, indexing="ij")


def sod_density(speed):
    """The exact solution along x / t, for gamma 1.4."""
    c = np.sqrt(1.4)

    def behind_fan(p):
        return 5 * c * (1 - p ** (1 / 7))

    p = brentq(
        lambda p: behind_fan(p) - (p - 0.1) * np.sqrt(2 / (2.4 * 0.125) / (p + 0.1 / 6)), 0.1, 1
    )
    u, shocked = behind_fan(p), 0.125 * (10 * p + 1 / 6) / (10 * p / 6 + 1)
    edges = [-c, u - c * p ** (1 / 7), u, u * shocked / (shocked - 0.125)]
    return np.select(
        [speed < e for e in edges],
        [1, (5 / 6 - speed / (6 * c)) ** 5, p ** (5 / 7), shocked],
        0.125,
    )


@pytest.mark.parametrize("axis", [0, 1])
def test_sods_tube(axis):
    x = mesh(256)[axis]
    start = np.stack([np.where(x < 0.5, 1, 0.125), 0 * x, 0 * x, np.where(x < 0.5, 1, 0.1)])
    (state,) = solve_euler(to_conserved(start), [0.1])
    assert abs(state[0] - sod_density((x - 0.5) / 0.1))[abs(x - 0.5) < 0.25].mean() < 0.005


def test_euler_converges_at_second_order_on_a_density_wave():
    def error(size):
        x, y = mesh(size)
        start = np.stack([1 + 0.2 * np.sin(2 * PI * (x + y)), 1 + 0 * x, -0.5 + 0 * x, 1 + 0 * x])
        (state,) = solve_euler(to_conserved(start), [0.5])
        return abs(state[0] - 1 - 0.2 * np.sin(2 * PI * (x + y - 0.25))).mean()

    assert error(64) < error(32) / 3.2


@pytest.mark.parametrize(
    "start",
    ["riemann", "curved_riemann", "kelvin_helmholtz", "compressible_vortices", "rippled_riemann"],
)
def test_euler_conserves_and_stays_positive(start):
    first, last = solve_euler(
        to_conserved(getattr(starts, start)(np.random.default_rng(3), 64)), [0, 1]
    )
    np.testing.assert_allclose(last.mean((1, 2)), first.mean((1, 2)), atol=1e-5)
    assert to_primitive(last)[[0, 3]].min() > 0
    assert abs(last - first).mean() > 0.01


@pytest.mark.parametrize(("k", "viscosity"), [(1, 0), (5, 0.05 / 32)])
def test_taylor_green_decays_only_above_the_cutoff(k, viscosity):
    x, y = (2 * PI * k * c for c in mesh(32))
    start = 0.1 * np.stack([np.sin(x) * np.cos(y), -np.cos(x) * np.sin(y)])
    (velocity,) = solve_navier_stokes(start, [0.3])
    np.testing.assert_allclose(
        velocity, start * np.exp(-2 * viscosity * (2 * PI * k) ** 2 * 0.3), atol=1e-5
    )


def test_vorticity_is_carried_by_the_flow():
    x, y = (2 * PI * c for c in mesh(32))
    start = np.stack([np.sin(y), np.sin(2 * x)])
    before, after = map(vorticity_of, solve_navier_stokes(start, [0, 1e-3]))
    exact = 4 * PI**2 * 3 * np.sin(y) * np.sin(2 * x)
    np.testing.assert_allclose((after - before) / 1e-3, exact, atol=0.02 * exact.max())


@pytest.mark.parametrize("start", ["gaussian_vortices", "sines", "vortex_sheet"])
def test_incompressible_flows_lose_energy_and_have_no_divergence(start):
    first, last = solve_navier_stokes(
        getattr(starts, start)(np.random.default_rng(0), 64), [0, 0.2]
    )
    k, (u, v) = np.fft.fftfreq(64), np.fft.fft2(last)
    assert abs(k[:, None] * u + k * v).max() < 1e-5 * abs(u).max()
    assert 0.3 < (last**2).mean() / (first**2).mean() <= 1


def test_the_vortex_sheet_lies_on_its_curve():
    x = starts.cell_centres(128)
    vorticity = vorticity_of(starts.vortex_sheet(np.random.default_rng(0), 128))
    np.testing.assert_allclose(x[vorticity.argmax(1)], 0.5 + 0.2 * np.sin(2 * PI * x), atol=0.03)


def test_poisson_and_darcy_recover_a_manufactured_solution():
    x, y = mesh(64)
    u = np.sin(PI * x) * np.sin(2 * PI * y)
    np.testing.assert_allclose(solve_poisson(5 * PI**2 * u), u, atol=1e-10)
    source = (1 + x) * 5 * PI**2 * u - PI * np.cos(PI * x) * np.sin(2 * PI * y)
    np.testing.assert_allclose(solve_darcy(1 + x, source), u, atol=2e-3)
    np.testing.assert_allclose(solve_darcy(1 + x, source + 90 * y * u, 90 * y), u, atol=2e-3)


def test_allen_cahn_relaxes_to_the_exact_front():
    x, _ = mesh(128)
    (u,) = solve_allen_cahn(np.sign(x - 0.5), [4e-3], rate=50)
    np.testing.assert_allclose(
        u[40:88, 64], np.tanh(50 * (x[40:88, 64] - 0.5) / np.sqrt(2)), atol=5e-3
    )


def test_a_standing_wave_has_its_exact_frequency():
    x, y = mesh(48)
    start = np.sin(PI * x) * np.sin(3 * PI * y)
    (u,) = solve_wave(start, np.full_like(x, 2), [0.7])
    np.testing.assert_allclose(u, start * np.cos(2 * PI * np.sqrt(10) * 0.7), atol=3e-3)


@pytest.mark.parametrize("family", [*PAPER_FAMILIES, "random-terms"])
def test_a_run_depends_only_on_its_seed_and_number(tmp_path, family):
    for count in (1, 2):
        simulate(family, tmp_path / f"{count}.nc", count, seed=4, resolution=16, frames=3)
    one, two = (xr.load_dataset(tmp_path / f"{count}.nc") for count in (1, 2))
    xr.testing.assert_equal(one.isel(sample=0), two.isel(sample=0))
    assert not two.u[0].equals(two.u[1]) and np.isfinite(two.to_dataarray()).all()


def test_conserved_variables_are_those_of_the_same_flow(tmp_path):
    for conserved in (False, True):
        simulate("ce-rp", tmp_path / f"{conserved}.nc", resolution=16, conserved=conserved)
    primitive, conserved = (xr.load_dataset(tmp_path / f"{flag}.nc") for flag in (False, True))
    np.testing.assert_allclose(conserved.momentum_y, primitive.rho * primitive.v, atol=1e-6)
    with pytest.raises(DataError, match="not a compressible"):
        simulate("wave", tmp_path / "wave.nc", conserved=True)
