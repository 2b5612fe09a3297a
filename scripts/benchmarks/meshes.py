"""Meshes and downscaling.

    python -m scripts.benchmarks.meshes --out benchmark --series FOLDER

It needs the `vtk` and `grib` extras and the `benchmark` dependency group.
"""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from scipy.sparse.linalg import factorized
from scipy.spatial import Delaunay

from phaedra_data import open_source
from phaedra_data.core.regridding.cell_types import TETRAHEDRON, TRIANGLE, as_vtk
from scripts.benchmarks.bench import Bench
from scripts.measuring import print_header, print_row, run_python

TRAINING_HOURS, COARSENING, BODIES = 520, 4, 500
Rows = Iterator[tuple[str, str, str]]


def write_vtu(file: Path, points: np.ndarray, cells: np.ndarray, **on_nodes: np.ndarray) -> Path:
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridWriter

    types = np.full(len(cells), TRIANGLE if cells.shape[1] == 3 else TETRAHEDRON)
    nodes = np.pad(points, ((0, 0), (0, 3 - points.shape[1])))
    grid = as_vtk(nodes, types, np.arange(0, cells.size + 1, cells.shape[1]), cells.ravel())
    for name, values in on_nodes.items():
        (array := numpy_to_vtk(values.astype("f4"), deep=True)).SetName(name)
        grid.GetPointData().AddArray(array)
    file.parent.mkdir(parents=True, exist_ok=True)
    writer = vtkXMLUnstructuredGridWriter()
    writer.SetFileName(str(file))
    writer.SetInputData(grid)
    writer.Write()
    return file


def around_a_body(rng: np.random.Generator, count: int, wavy: bool) -> Any:
    """Linear elements in the unit square around a star-shaped body."""
    import skfem

    centre, size = (rng.uniform(0.42, 0.58, 2), rng.uniform(0.1, 0.18)) if wavy else (0.5, 0.15)
    heights, phases = rng.uniform(0, [0.2, 0.12, 0.06]) * wavy, rng.uniform(0, 2 * np.pi, 3)

    def radius(angles: np.ndarray) -> np.ndarray:
        return size * (1 + np.cos(angles[:, None] * [2, 3, 4] + phases) @ heights)

    def clearance(places: np.ndarray) -> np.ndarray:
        x, y = (places - centre).T
        return np.hypot(x, y) - radius(np.arctan2(y, x))

    side = np.linspace(0, 1, count)
    points = np.stack(np.meshgrid(side, side), -1).reshape(-1, 2)
    points += rng.uniform(-0.25, 0.25, points.shape) / count * (points % 1 > 0)
    angles = np.linspace(0, 2 * np.pi, round(8 * size * count), endpoint=False)
    ring = centre + radius(angles)[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    points = np.vstack([ring, points[clearance(points) > 0.5 / count]])
    cells = Delaunay(points).simplices
    mesh = skfem.MeshTri(points.T.copy(), cells[(cells >= len(ring)).any(1)].T.copy())
    return skfem.Basis(mesh, skfem.ElementTriP1())


def trained(
    data: Any, folder: Path, minutes: float, reading: Any, **options: Any
) -> tuple[Any, str]:
    import phaedra_stack as ps

    store = ps.encode(data, folder / "store", split=(0.9, 0.1, 0), overwrite=True, **reading)
    model = ps.train_ar(store, out=folder / "model", minutes=minutes, overwrite=True, **options)
    grid = " x ".join(map(str, store.description.grid.size))
    return model, f"{minutes:g} min, {model.training.steps:,} steps on {grid}"


def heat(out: Path, bench: Bench) -> Rows:
    """Heat is carried past a hole by a potential flow, and diffuses."""
    import skfem
    from skfem.helpers import dot, grad
    from skfem.models import laplace, mass

    import phaedra_stack as ps

    rng = np.random.default_rng(0)
    basis = around_a_body(rng, 40, wavy=False)
    points, cells = basis.mesh.p.T, basis.mesh.t.T
    stiffness, weights = laplace.assemble(basis), mass.assemble(basis)
    ends, inlet = np.flatnonzero(points[:, 0] % 1 == 0), np.flatnonzero(points[:, 0] == 0)
    potential = skfem.solve(*skfem.condense(stiffness, x=points[:, 0].copy(), D=ends))
    carrying = skfem.BilinearForm(lambda u, v, w: dot(grad(w.flow), grad(u)) * v)
    operator = 0.01 * stiffness + 0.5 * carrying.assemble(basis, flow=basis.interpolate(potential))
    solve = factorized(skfem.enforce(weights + 0.005 * operator, D=inlet).tocsc())
    for run in range(44):
        spots = np.linalg.norm(points[:, None] - rng.uniform(0.1, 0.9, (6, 2)), axis=2)
        u = np.exp(-((spots / rng.uniform(0.08, 0.2, 6)) ** 2)) @ rng.normal(size=6)
        for frame in range(13):
            for _ in range(4):
                u = solve((weights - 0.005 * operator) @ u * (points[:, 0] > 0))
            kind = "train" if run < 40 else "test"
            write_vtu(out / f"{kind}-runs/{run}/step_{frame}.vtu", points, cells, u=u)
    model, cost = trained(out / "train-runs", out, 2 * bench.time_share, {})
    scores = ps.evaluate(out / "test-runs", model=model, steps=8).sel(variable="u")
    ratios = (scores.rmse / scores.persistence_rmse).values
    result = f"{ratios[0]:.3f} of persistence's RMSE after one step, {ratios[-1]:.3f} after eight"
    yield f"Heat around a hole, 40 runs on {len(points):,} nodes", cost, result


def bodies(out: Path, bench: Bench) -> Rows:
    """Potential flow through a channel: its potential, and its velocity at the nodes."""
    import skfem
    from skfem.models import laplace

    import phaedra_stack as ps

    rng, count = np.random.default_rng(0), BODIES
    for number in range(count + 20):
        basis = around_a_body(rng, 48, wavy=True)
        points = basis.mesh.p.T
        ends = np.flatnonzero(points[:, 0] % 1 == 0)
        phi = skfem.solve(*skfem.condense(laplace.assemble(basis), x=points[:, 0] - 0.5, D=ends))
        u, v = (basis.project(slope) for slope in basis.interpolate(phi).grad)
        file = out / ("seen" if number < count else "unseen") / f"body_{number}.vtu"
        write_vtu(file, points, basis.mesh.t.T, phi=phi, u=u, v=v)
    options = {"task": "map", "given": "wall_distance"}
    model, cost = trained(out / "seen", out, 5 * bench.time_share, {}, **options)
    errors = ps.evaluate(out / "unseen", model=model).relative_l2.to_series()
    result = "Relative L2 of " + ", ".join(f"{name} {error:.1f}%" for name, error in errors.items())
    yield f"Potential flow around {count} bodies, 20 unseen", cost, result


def downscaling(out: Path, bench: Bench) -> Rows:
    import phaedra_stack as ps

    file = next(bench.series.glob("era5*.grib"))
    fine = xr.load_dataset(file, engine="cfgrib", indexpath="").t2m.reset_coords(drop=True)
    fine = fine[:, *(slice(size - size % COARSENING) for size in fine.shape[1:])]
    coarse = fine.coarsen(latitude=COARSENING, longitude=COARSENING).mean()
    early, late = slice(TRAINING_HOURS), slice(TRAINING_HOURS, None)
    for name, field in (("fine", fine), ("coarse", coarse)):
        field[early].to_dataset(name=name).to_netcdf(out / f"{name}.nc")
    files, options = (
        [out / "coarse.nc", out / "fine.nc"],
        {"task": "map", "given": "coarse,time_of_day"},
    )
    model, cost = trained(files, out, 3 * bench.time_share, {"regrid": files[1]}, **options)
    predicted = ps.predict(coarse[late].to_dataset(name="coarse"), model).fine
    places = {dim: fine[dim] for dim in fine.dims[1:]}
    wrong = coarse.interp(places, kwargs={"fill_value": None}) - fine
    baseline = wrong[late].groupby("time.hour") - wrong[early].groupby("time.hour").mean()
    ours, theirs = (float(np.sqrt((e**2).mean())) for e in (predicted - fine[late], baseline))
    result = f"{ours / theirs:.2f} of the baseline's RMSE ({ours:.3f} K against {theirs:.3f} K)"
    yield f"ERA5 from a grid four times as coarse, {TRAINING_HOURS} hours", cost, result


def size(out: Path, bench: Bench) -> Rows:
    """Each mesh is opened in a process of its own, which builds both maps and applies them."""
    import skfem

    for kind, count in (("Tri", 355), ("Tri", 709), ("Tet", 36), ("Tet", 56)):
        sides = [np.linspace(0, 1, count)] * (2 if kind == "Tri" else 3)
        mesh = getattr(skfem, f"Mesh{kind}").init_tensor(*sides)
        points = mesh.p.T
        points = points + np.random.default_rng(0).uniform(-0.2, 0.2, points.shape) / count * (
            points % 1 > 0
        )
        file = write_vtu(out / "large.vtu", points, mesh.t.T, u=np.sin(5 * points).sum(1))
        cost = run_python("-m", __spec__.name, "--open", file)
        seconds, error = json.loads(cost.output)
        result = f"{seconds:.1f} s of CPU, {cost.gigabytes:.2f} GB, largest error {error:.1e}"
        cells = "triangles" if kind == "Tri" else "tetrahedra"
        yield f"A mesh of {mesh.t.shape[1]:,} {cells}", "", result


def open_once(file: Path) -> None:
    started, source = time.process_time(), open_source(file)
    description = source.description
    back = description.at_own_points(description.channels[0], 0, source.field(0, 0, "u"))
    error = float(abs(back - source.own_field(0, 0, "u")).max())
    print(json.dumps([time.process_time() - started, error]))


def main() -> None:
    rows = {row.__name__: row for row in (heat, bodies, downscaling, size)}
    bench = Bench.from_arguments(__doc__, rows)
    print_header(["Data", "Training", "Result"])
    for name in bench.rows:
        (folder := bench.out / name).mkdir(exist_ok=True)
        found = bench.cached(name, lambda n=name, at=folder: {"rows": list(rows[n](at, bench))})
        for row in found["rows"]:
            print_row(*row)


if __name__ == "__main__":
    open_once(Path(sys.argv[2])) if sys.argv[1:2] == ["--open"] else main()
