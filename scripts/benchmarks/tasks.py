"""A steady problem and gaps, each beside a peer.

    python -m scripts.benchmarks.tasks --out benchmark

The FNO needs the `benchmark` dependency group.
"""

from functools import partial

import numpy as np
import xarray as xr
from scipy.interpolate import griddata

from phaedra_data import open_source
from phaedra_data.sampling.symmetries import symmetries
from phaedra_stack.tasks.holes import blobs
from scripts.benchmarks.bench import Bench, Result, as_array, training_cell
from scripts.benchmarks.operators import TRIAL_SHARE, Peer, best_rate
from scripts.measuring import print_header, print_row

FLOW, HIDDEN_SHARE, BLOB_WIDTH = "ns-gauss", 0.3, 20


def relative_l2(estimate: np.ndarray, truth: np.ndarray) -> float:
    errors = np.linalg.norm(estimate - truth, axis=(1, 2)) / np.linalg.norm(truth, axis=(1, 2))
    return 100 * float(errors.mean())


def darcy(bench: Bench) -> None:
    counts = {"train": 1000, "validation": 50, "test": 100}
    train, validation, test = (bench.runs("darcy", *kind, 64) for kind in counts.items())

    def ours() -> Result:
        store = bench.store("darcy", train, split=(0.95, 0.05, 0))
        model, result = bench.trained("darcy", store, 5, task="map", given=["a"], symmetries=True)
        return result | {"error": relative_l2(model.predict(test[["a"]]).u.values, test.u.values)}

    def error(peer: Peer, samples: xr.Dataset) -> float:
        return relative_l2(peer.forecast(samples.a.values[:, None], 1)[:, 0, 0], samples.u.values)

    def operator() -> Result:
        mirrors, minutes = symmetries(open_source(train).description), 5 * bench.time_share
        fit = partial(Peer, as_array(train, 1)[:, :, None], symmetries=mirrors, steady=True)
        rate, tried = best_rate(lambda rate: error(fit(rate, minutes * TRIAL_SHARE), validation))
        peer = fit(rate, minutes)
        return {"minutes": minutes, "steps": peer.steps, "error": error(peer, test), "tried": tried}

    print_header(["Darcy flow", "Training", "Relative L2, %"])
    for name, measure in (("Surrogate", ours), ("FNO", operator)):
        result = bench.cached(f"darcy-{name}", measure)
        print_row(name, training_cell(result), result["error"])


def cubic(field: np.ndarray) -> np.ndarray:
    """SciPy's, on a periodic field with a margin, so that every hole has points all round."""
    wide, holes = np.pad(field, 2 * BLOB_WIDTH, "wrap"), np.isnan(field)
    known, filled = ~np.isnan(wide), field.copy()
    wanted = np.argwhere(holes) + 2 * BLOB_WIDTH
    filled[holes] = griddata(np.argwhere(known), wide[known], wanted, "cubic")
    return filled


def gaps(bench: Bench) -> None:
    def measure() -> Result:
        store = bench.store(f"{FLOW}-128", bench.runs(FLOW, "train", 40))
        model, result = bench.trained("fill", store, 5, task="fill", symmetries=True)
        truth, rng = bench.runs(FLOW, "test", 6).isel(time=[5, 15]), np.random.default_rng(0)
        size = truth.u.shape[2:]
        holes = [[blobs(size, rng, HIDDEN_SHARE, BLOB_WIDTH) for _ in run] for run in truth.u]
        holed = truth.where(~xr.DataArray(holes, dims=truth.u.dims))
        given = as_array(holed)
        estimates = {
            "Surrogate": as_array(model.predict(holed)),
            "Cubic interpolation": np.reshape(
                [cubic(x) for x in given.reshape(-1, *size)], given.shape
            ),
        }
        wrong = {name: (x - as_array(truth))[np.isnan(given)] for name, x in estimates.items()}
        std = float(as_array(truth).std())
        return result | {
            "errors": {n: 100 * float(np.sqrt(np.mean(x**2))) / std for n, x in wrong.items()}
        }

    result = bench.cached("fill", measure)
    print_header([f"`{FLOW}`, 30% hidden", "Training", "RMSE of the hidden points / deviation, %"])
    for name, error in result["errors"].items():
        print_row(name, training_cell(result) if name == "Surrogate" else "", error)


def main() -> None:
    rows = {"darcy": darcy, "gaps": gaps}
    bench = Bench.from_arguments(__doc__, rows)
    for name in bench.rows:
        rows[name](bench)


if __name__ == "__main__":
    main()
