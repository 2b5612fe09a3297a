"""Real weather and climate series with no flags, beside the forecasts that their users would try.

    python -m scripts.benchmarks.weather --out benchmark --series FOLDER

It needs the `benchmark` dependency group and Debian's `ferret-datasets`. The folder holds a month
of hourly ERA5 temperature as GRIB, and rain radar as NetCDF.
"""

from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import scoringrules
import xarray as xr

import phaedra_stack as ps
from scripts.benchmarks.bench import (
    MEMBERS,
    Bench,
    Result,
    first_variable,
    member_scores,
    range_cell,
    training_cell,
)
from scripts.benchmarks.series_forecasts import simple_forecasts
from scripts.measuring import print_header, print_row

NAVY_WINDS = Path("/usr/share/ferret-vis/data/monthly_navy_winds.cdf")
MINUTES, DAY, WEEK = 3, 24, 168
# The hour at which each test week starts. The model trains on the hours before it.
WEEKS = {"era5-1": 744 - 3 * WEEK, "era5-2": 744 - 2 * WEEK, "era5-3": 744 - WEEK}


def trained(bench: Bench, name: str, data: xr.Dataset, **options: Any) -> tuple[Any, Result]:
    store = bench.store(name, data, split=None)
    model, result = bench.trained(name, store, MINUTES, **options)
    clocks, frames = model.training.chosen
    return model, result | {"chosen": f"{', '.join(clocks) or 'No clock'}; {frames}"}


def forecasts(model: Any, data: xr.Dataset, starts: Any, steps: int) -> np.ndarray:
    """[start, step, variable, *grid]."""
    time = model.description.time_dim
    each = (model.forecast(data, steps, int(start)) for start in starts)
    names = model.description.channel_names
    return np.stack([one[names].to_dataarray().transpose(time, ...) for one in each])


def navy(bench: Bench) -> Result:
    """The last 14 months are forecast from every start that leaves six of them."""
    data = xr.load_dataset(NAVY_WINDS)
    values, seen = data.to_dataarray().transpose("TIME", ...).values, data.sizes["TIME"] - 14
    model, result = trained(bench, "navy", data.isel(TIME=slice(seen)))
    starts = np.arange(seen - 1, len(values) - 6)
    months = starts[:, None] + np.arange(1, 7)
    usual = np.stack([values[month:seen:12].mean(0) for month in range(12)])
    weights = np.cos(np.radians(data.FNOCY.values))[:, None]

    def rmse(estimates: np.ndarray) -> list[float]:
        squares = np.square(estimates - values[months]) * weights / weights.mean()
        return np.sqrt(squares.mean((0, 2, 3, 4))).tolist()

    ours = rmse(forecasts(model, data, starts, 6))
    return result | {"ours": ours, "rivals": {"The monthly climatology": rmse(usual[months % 12])}}


def a1b(bench: Bench, forced: bool) -> Result:
    """The forcing is the logarithm of a smooth curve through the CO2 of the scenario."""
    import iris_sample_data
    from scipy.interpolate import PchipInterpolator

    data = xr.load_dataset(Path(iris_sample_data.path, "A1B_north_america.nc"))
    values, years = data.air_temperature.values, data.time.dt.year.values
    parts_a_million = {1860: 286, 1900: 296, 1950: 311, 1975: 331, 2000: 369, 2025: 436}
    parts_a_million |= {2050: 532, 2075: 630, 2100: 717}
    forcing = np.log(PchipInterpolator(*np.transpose([*parts_a_million.items()]))(years))
    data, seen = data.assign(co2=("time", forcing)), len(years) - 48
    given = {"given": "co2"} if forced else {}
    model, result = trained(bench, "a1b", data.isel(time=slice(seen)), **given)
    line = np.polynomial.polynomial.polyfit(forcing[:seen], values[:seen].reshape(seen, -1), 1)
    regressed = (line[0] + forcing[seen:, None] * line[1]).reshape(values[seen:].shape)

    def rmse(estimates: np.ndarray) -> list[float]:
        return np.sqrt(np.square(estimates - values[seen:]).mean((1, 2))).tolist()

    ours = rmse(forecasts(model, data, [seen - 1], 48)[0, :, 0])
    return result | {"ours": ours, "rivals": {"A regression on the forcing": rmse(regressed)}}


def era5(bench: Bench, name: str) -> Result:
    """Every fifth hour of the week starts a forecast of a day. The rivals get all earlier hours."""
    data, seen = first_variable(next(bench.series.glob("era5*.grib"))), WEEKS[name]
    [field] = data.values()
    model, result = trained(bench, name, data.isel(time=slice(seen)))
    values, starts = field.values.reshape(len(field), -1), np.arange(seen, seen + WEEK - DAY, 5)
    truth = values[starts[:, None] + np.arange(1, DAY + 1)]

    def rmse(estimates: np.ndarray) -> list[float]:
        return np.sqrt(np.square(estimates.reshape(truth.shape) - truth).mean((0, 2))).tolist()

    rivals = {
        n: rmse(x) for n, x in simple_forecasts(values.astype(float), seen, starts, DAY).items()
    }
    result |= member_scores(model, data.isel(time=slice(seen + WEEK)), DAY, start=seen, every=20)
    return result | {"ours": rmse(forecasts(model, data, starts, DAY)), "rivals": rivals}


def steps_members(frames: np.ndarray, steps: int) -> np.ndarray:
    """pysteps' STEPS from three frames in mm/h, as its manual sets it up."""
    with redirect_stdout(StringIO()):
        from pysteps import motion, nowcasts

        decibels = np.where(frames >= 0.1, 10 * np.log10(frames.clip(0.1)), -15)
        velocity = motion.get_method("LK")(decibels)
        settings = {"precip_thr": -10, "kmperpixel": 3, "timestep": 5, "seed": 0}
        # By default no rain flows in through the edges, which raises its CRPS by a third.
        settings["extrap_kwargs"] = {"map_coordinates_mode": "nearest"}
        members = nowcasts.get_method("steps")(decibels, velocity, steps, MEMBERS, **settings)
    return np.where(members >= -10, 10 ** (members / 10), 0)


def rain(bench: Bench) -> Result:
    """Every third frame of the last third starts an ensemble of an hour."""
    data = first_variable(next(bench.series.glob("*rain*.nc")))
    [(name, field)], seen = data.items(), 2 * data.sizes["time"] // 3
    model, result = trained(bench, "rain", data.isel(time=slice(seen)))
    values, starts = field.values, range(seen - 1, len(field) - 12, 3)
    hourly = 1 if "h" in field.attrs["units"] else 12
    truth = np.stack([values[start + 1 : start + 13] for start in starts])

    def scored(members: np.ndarray) -> Result:
        """Of [start, member, step, *grid]."""
        crps = scoringrules.crps_ensemble(truth, np.moveaxis(members, 1, -1), estimator="fair")
        variance = members.var(1, ddof=1).mean((0, 2, 3)) * (MEMBERS + 1) / MEMBERS
        spread = np.sqrt(variance / np.square(members.mean(1) - truth).mean((0, 2, 3)))
        return {"crps": (hourly * crps.mean((0, 2, 3))).tolist(), "spread": spread.tolist()}

    ours = [ps.forecast(data, model, 12, start=i, members=MEMBERS, seed=i)[name] for i in starts]
    theirs = [steps_members(hourly * values[i - 2 : i + 1], 12) / hourly for i in starts]
    result |= scored(np.stack([one.transpose("member", "time", ...) for one in ours]))
    single = hourly * abs(forecasts(model, data, starts, 12)[:, :, 0] - truth).mean((0, 2, 3))
    return result | {"share": (result["crps"] / single).tolist(), "STEPS": scored(np.stack(theirs))}


ROWS = {
    "navy": ("Navy winds, 6 months, m/s", navy),
    "a1b": ("A1B with its forcing, 48 years, K", partial(a1b, forced=True)),
    "a1b-plain": ("A1B without it", partial(a1b, forced=False)),
    **{
        name: (f"ERA5 from hour {hour}, 24 hours, K", partial(era5, name=name))
        for name, hour in WEEKS.items()
    },
    "rain": ("Rain radar, an hour", rain),
}


def main() -> None:
    bench = Bench.from_arguments(__doc__, ROWS)
    results = {ROWS[n][0]: bench.cached(n, partial(ROWS[n][1], bench)) for n in bench.rows}
    titles = ["RMSE at the first step", "Best rival", "Mean of all steps", "Best rival"]
    print_header(["Series", "Training", "Clocks; context", *titles, "Ratio at the worst step"])
    for title, one in ((title, one) for title, one in results.items() if "rivals" in one):
        ours, rivals = np.array(one["ours"]), np.array([*one["rivals"].values()])
        errors = (ours[0], rivals[:, 0].min(), ours.mean(), rivals.mean(1).min())
        cells = (*(f"{error:.3f}" for error in errors), (ours / rivals.min(0)).max())
        print_row(title, training_cell(one), one["chosen"], *cells)
    print_header(["Eight members", "CRPS", "CRPS / the single forecast's MAE", "Spread / error"])
    for title, one in ((title, one) for title, one in results.items() if "crps" in one):
        print_row(
            title, f"{np.mean(one['crps']):.3f}", np.mean(one["share"]), range_cell(one["spread"])
        )
        if rival := one.get("STEPS"):
            print_row(
                "The same by STEPS",
                f"{np.mean(rival['crps']):.3f}",
                "",
                range_cell(rival["spread"]),
            )


if __name__ == "__main__":
    main()
