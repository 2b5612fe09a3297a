"""The rows of the surrogate's benchmark on our own flows, beside an FNO and a patch network."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import xarray as xr

from phaedra_ar import interleave
from phaedra_data.sampling.symmetries import Symmetry
from phaedra_stack.stores.channels import ChannelCodec
from scripts.benchmarks.bench import (
    STATES,
    Bench,
    Result,
    as_array,
    both_states,
    ensemble_scores,
    training_cell,
)
from scripts.benchmarks.operators import Operator, PatchNetwork, Peer
from scripts.measuring import print_header, print_row

FAMILIES, STEPS = ("ns-gauss", "ce-kh", "ce-crp"), 14
PEERS = {"FNO": Operator, "Patch network": PatchNetwork}
RATES = [0.0003, 0.001, 0.003, 0.01, 0.03]
# Of a full training.
TRIAL_SHARE = 0.25


def relative_l1(forecast: np.ndarray, runs: xr.Dataset) -> list[float]:
    """In percent, at each step."""
    truth = as_array(runs)[:, 1 : STEPS + 1]
    errors = 100 * abs(forecast - truth).mean((3, 4)) / abs(truth).mean((3, 4))
    return np.nan_to_num(errors.mean((0, 2)), nan=1e9).tolist()


def best_rate(error_at: Callable[[float], float]) -> tuple[float, dict[float, float]]:
    """Tries two middle rates, and goes on outwards until the error rises."""
    errors = {rate: error_at(rate) for rate in RATES[2:4]}
    while True:
        place = RATES.index(best := min(errors, key=errors.__getitem__))
        untried = [rate for rate in RATES[max(place - 1, 0) : place + 2] if rate not in errors]
        if not untried:
            return best, errors
        errors[untried[0]] = error_at(untried[0])


def peer(bench: Bench, family: str, name: str) -> Result:
    runs, minutes = as_array(bench.runs(family, "train")), 10 * bench.time_share
    train = partial(Peer, PEERS[name], runs, symmetries=[Symmetry.identity(runs.shape[2])])

    def errors(trained: Peer, kind: str) -> list[float]:
        held_out = bench.runs(family, kind)
        return relative_l1(trained.forecast(as_array(held_out)[:, 0], STEPS), held_out)

    rate, tried = best_rate(
        lambda r: float(np.mean(errors(train(r, minutes * TRIAL_SHARE), "validation")))
    )
    trained = train(rate, minutes)
    cost = {"minutes": minutes, "steps": trained.steps}
    return cost | {"errors": errors(trained, "test"), "rate": rate, "tried": tried}


def bits_a_token(model: Any, runs: xr.Dataset) -> float:
    """Of every fourth frame of two unseen runs, given the one before."""
    codec, layout = ChannelCodec(model.tokenizer, model.description), model.model.config.layout
    by_name = {channel.name: channel for channel in model.description.channels}
    pairs = [run[t : t + 2] for run in as_array(runs)[:2] for t in range(0, 20, 4)]
    ids = interleave(
        codec.encode_frames(np.stack(pairs), [by_name[n] for n in layout.variables]), layout
    )
    with torch.no_grad():
        losses = [
            model.model(one, one, logits_to_keep=1).loss
            for one in ids.to(model.model.device).split(1)
        ]
    return float(torch.stack(losses).mean() / np.log(2))


def surrogate(bench: Bench, family: str) -> Result:
    store, test = bench.store(family, bench.runs(family, "train")), bench.runs(family, "test")
    model, result = bench.trained(family, store, 10)
    for state in STATES:
        result[state] = relative_l1(as_array(model.forecast(test, STEPS, state=state)), test)
    return (
        result
        | ensemble_scores(model, test.isel(sample=slice(4)), STEPS)
        | {"bits": bits_a_token(model, test)}
    )


def flows(bench: Bench) -> None:
    def shown(errors: list[float]) -> str:
        return f"{errors[0]:.2f}, {errors[-1]:.2f}"

    ours = {family: bench.cached(family, partial(surrogate, bench, family)) for family in FAMILIES}
    print_header(["Relative L1 after 1 and 14 steps, %", "Training", *STATES, *PEERS])
    for family, result in ours.items():
        theirs = [bench.cached(f"{family}-{n}", partial(peer, bench, family, n)) for n in PEERS]
        cells = (f"{shown(one['errors'])} (rate {one['rate']:g})" for one in theirs)
        print_row(f"`{family}`", training_cell(result), *both_states(result, shown), *cells)
    print_header(["Eight members", "Spread / error, least and most", "CRPS / MAE, most"])
    for family, result in ours.items():
        print_row(
            f"`{family}`", "{:.2f} to {:.2f}".format(*result["spread"]), result["crps_to_mae"]
        )


def cross_entropy(bench: Bench, family: str = FAMILIES[0]) -> None:
    def reading_ids() -> Result:
        store = bench.store(family, bench.runs(family, "train"))
        model, result = bench.trained(f"{family}-ids", store, 10, drafts=False)
        return result | {"bits": bits_a_token(model, bench.runs(family, "test"))}

    ours = bench.cached(family, partial(surrogate, bench, family))
    print_header([f"`{family}`", "Training", "Bits a token"])
    for name, result in (
        ("Drafting", ours),
        ("Reading ids", bench.cached(f"{family}-ids", reading_ids)),
    ):
        print_row(name, training_cell(result), result["bits"])
