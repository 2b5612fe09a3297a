"""The simulated families: which start goes with which equation, and what is written."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from einops import reduce
from numpy.random import Generator

from phaedra_data.simulate import elliptic, starts, wave
from phaedra_data.simulate.allen_cahn import solve_allen_cahn
from phaedra_data.simulate.burgers import random_burgers
from phaedra_data.simulate.corpus import flows, patterns, transport, waves
from phaedra_data.simulate.corpus.problem import Problem, random_start, solve_random
from phaedra_data.simulate.euler import solve_euler, to_conserved, to_primitive
from phaedra_data.simulate.kuramoto_sivashinsky import chaotic_run
from phaedra_data.simulate.navier_stokes import solve_navier_stokes
from phaedra_data.simulate.shallow_water import adjusting_bumps
from phaedra_data.simulate.spectral import Torus

Start = Callable[[Generator, int], np.ndarray]
Fields = dict[str, np.ndarray]

# Shocks are solved at twice the resolution and averaged down, until the grid is this fine.
FINE_ENOUGH = 256
_UV = (("u", "v"),)


@dataclass(frozen=True)
class Family:
    """`solve(rng, size, times)` gives each variable as [T, *grid], or as [*grid] if it is steady.

    `periodic` is for all axes or for each, and `resolution` is the default. `vectors` gives the
    names of each vector's components, along x, y and z.
    """

    solve: Callable[[Generator, int, np.ndarray], Fields]
    final_time: float | None = 1.0
    periodic: bool | tuple[bool, ...] = True
    non_negative: tuple[str, ...] = ()
    rank: int = 2
    resolution: int = 128
    vectors: tuple[Sequence[str], ...] = ()


def _euler(
    start: Start, rng: Generator, size: int, times: np.ndarray, conserved: bool = False
) -> Fields:
    fine = size if size >= FINE_ENOUGH else 2 * size
    frames = solve_euler(to_conserved(start(rng, fine)), times)
    coarse = [reduce(f, "C (H a) (W b) -> C H W", "mean", H=size, W=size) for f in frames]
    state = np.stack(coarse, axis=1)
    if conserved:
        return dict(zip(("rho", "momentum_x", "momentum_y", "E"), state, strict=True))
    return dict(zip(("rho", "u", "v", "p"), to_primitive(state), strict=True))


def _navier_stokes(start: Start, rng: Generator, size: int, times: np.ndarray) -> Fields:
    u, v = np.stack(list(solve_navier_stokes(start(rng, size), times)), axis=1)
    return {"u": u, "v": v}


def _poisson(rng: Generator, size: int, times: np.ndarray) -> Fields:
    source = np.pi / 400 * elliptic.sine_series(rng, size, terms=20, decay=-0.5)
    return {"f": source, "u": elliptic.solve_poisson(source)}


def _darcy(rng: Generator, size: int, times: np.ndarray) -> Fields:
    medium = elliptic.two_phase_medium(rng, size)
    return {"a": medium, "u": elliptic.solve_darcy(medium, np.ones_like(medium))}


def _screened_poisson(rng: Generator, size: int, times: np.ndarray) -> Fields:
    absorption, ones = 40 * (1 + random_start(rng, Torus(size))), np.ones((size, size))
    return {"absorption": absorption, "u": elliptic.solve_darcy(ones, ones, absorption)}


def _allen_cahn(rng: Generator, size: int, times: np.ndarray) -> Fields:
    start = elliptic.sine_series(rng, size, int(rng.integers(16, 33)), rng.uniform(0.7, 1))
    return {"u": np.stack(list(solve_allen_cahn(start / abs(start).max(), times)))}


def _wave(rng: Generator, size: int, times: np.ndarray) -> Fields:
    speed, start = wave.layered_speed(rng, size), wave.gaussian_pulses(rng, size)
    return {"u": np.stack(list(wave.solve_wave(start, speed, times))), "c": speed}


def _compressible(start: Start, final_time: float = 1.0) -> Family:
    return Family(partial(_euler, start), final_time, non_negative=("rho", "p"), vectors=_UV)


def _incompressible(start: Start) -> Family:
    return Family(partial(_navier_stokes, start), vectors=_UV)


def _random(draw: Callable[[Generator, int], Problem], **options: Any) -> Family:
    return Family(partial(solve_random, draw), final_time=20.0, resolution=64, **options)


_OF_THE_PAPER = {
    "ce-rp": _compressible(starts.riemann),
    "ce-crp": _compressible(starts.curved_riemann),
    "ce-kh": _compressible(starts.kelvin_helmholtz, final_time=2.0),
    "ce-gauss": _compressible(starts.compressible_vortices),
    "ns-gauss": _incompressible(starts.gaussian_vortices),
    "ns-sines": _incompressible(starts.sines),
    "ce-rpui": _compressible(starts.rippled_riemann),
    "ns-svs": _incompressible(starts.vortex_sheet),
    "poisson": Family(_poisson, final_time=None, periodic=False),
    "darcy": Family(_darcy, final_time=None, periodic=False, non_negative=("a",)),
    "allen-cahn": Family(_allen_cahn, final_time=2e-4, periodic=False),
    "wave": Family(_wave, periodic=False, non_negative=("c",)),
}
_CHANNEL = (True, False)
_RANDOM = {
    "advection": _random(transport.advection),
    "frozen-flow": _random(transport.frozen_flow, vectors=(("flow_x", "flow_y"),)),
    "anisotropic-diffusion": _random(transport.anisotropic_diffusion),
    "heated-plate": _random(transport.heated_plate, periodic=False),
    "burgers": _random(transport.burgers, vectors=_UV),
    "random-terms": _random(transport.random_terms),
    "dispersion": _random(waves.dispersion),
    "zakharov-kuznetsov": _random(waves.zakharov_kuznetsov),
    "acoustics": _random(waves.acoustics, vectors=_UV),
    "sine-gordon": _random(waves.sine_gordon, periodic=_CHANNEL),
    "schroedinger": _random(waves.schroedinger),
    "fisher-kpp": _random(patterns.fisher_kpp, periodic=False),
    "fitzhugh-nagumo": _random(patterns.fitzhugh_nagumo),
    "predator-prey": _random(patterns.predator_prey),
    "swift-hohenberg": _random(patterns.swift_hohenberg),
    "cahn-hilliard": _random(patterns.cahn_hilliard),
    "ginzburg-landau": _random(patterns.ginzburg_landau),
    "forced-flow": _random(flows.forced_flow, vectors=(*_UV, ("force_x", "force_y"))),
    "boussinesq": _random(flows.boussinesq, periodic=_CHANNEL, vectors=_UV),
    "driven-tracer": _random(flows.driven_tracer),
    "obstacles": _random(flows.obstacles, vectors=_UV),
}
FAMILIES = {
    **_OF_THE_PAPER,
    **_RANDOM,
    "screened-poisson": Family(_screened_poisson, None, periodic=False, resolution=64),
    "shallow-water": Family(
        adjusting_bumps, 0.8, _CHANNEL, non_negative=("h",), resolution=64, vectors=_UV
    ),
    "kuramoto-sivashinsky": Family(chaotic_run, final_time=10.0, resolution=64),
    "burgers-1d": Family(
        partial(random_burgers, 1), final_time=0.4, rank=1, resolution=256, vectors=(("u",),)
    ),
    "random-terms-1d": _random(partial(transport.random_terms, rank=1), rank=1),
    "burgers-3d": Family(
        partial(random_burgers, 3),
        final_time=0.2,
        rank=3,
        resolution=32,
        vectors=(("u", "v", "w"),),
    ),
}
PAPER_FAMILIES, CORPUS_FAMILIES = tuple(_OF_THE_PAPER), tuple(_RANDOM)
TRAINING_FAMILIES = PAPER_FAMILIES[:6]


def with_conserved_variables(family: Family) -> Family:
    """A compressible family that gives density, momentum and energy."""
    solve = partial(family.solve, conserved=True)  # type: ignore[call-arg]
    momentum = "momentum_x", "momentum_y"
    return replace(family, solve=solve, non_negative=("rho", "E"), vectors=(momentum,))
